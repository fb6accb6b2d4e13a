//! `dgm inspect`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::args::TableArgs;
use crate::console::{Console, Warnings, table};

/// Images have more columns than anyone wants listed.
const LISTED_PIXELS: usize = 5;

const HOW_TO_ORDER: &str = "--order-by COLUMN or none chooses another order";
const HOW_TO_OVERRULE: &str =
    "every sample keeps them; `dgm fit` adds one with --rule, and finds none with --no-rules";
pub const HOW_TO_KEEP: &str = "--column NAME=category keeps a column that identifies nobody, and --keep-rare keeps rare values";

pub fn run(console: Console, args: &TableArgs, time: Option<Duration>) -> Result<()> {
    let data = args.read(None, (time, Default::default()), &mut Warnings::new(console))?;
    let fit = dgm::Fit::new(&data).sequences(args.sequence.is_some()).order(args.order());
    let (schema, found) = (data.schema(), fit.inspect()?);
    let mut facts = vec![
        ["rows".into(), data.rows().to_string()],
        ["columns".into(), data.width().to_string()],
    ];
    facts.extend(schema.image.map(|shape| ["images".into(), shape.to_string()]));
    facts.extend(schema.sample_rate.map(|rate| ["audio".into(), format!("{rate} Hz")]));
    facts.extend(schema.decimal_comma.then(|| ["decimal mark".into(), "comma".into()]));
    facts.push(["default model".into(), found.model.into()]);
    let listed =
        found.columns.iter().take(if schema.image.is_some() { LISTED_PIXELS } else { usize::MAX });
    let lines = listed.map(|column| {
        [
            column.name.replace(char::is_control, " "),
            column.kind.to_string(),
            column.missing.to_string(),
            column.values.clone(),
        ]
    });
    let lines = [["name", "type", "missing", "values"].map(String::from)].into_iter().chain(lines);
    let mut text = format!("{}\n{}", table(facts), table(lines));
    for (title, lines, advice) in [
        ("structure", &found.structure, HOW_TO_ORDER),
        ("rules", &found.rules, HOW_TO_OVERRULE),
        ("held back", &found.held_back, HOW_TO_KEEP),
    ] {
        if !lines.is_empty() {
            let lines =
                lines.iter().map(|line| format!("  {}\n", line.replace(char::is_control, " ")));
            text += &format!("\n{title}\n{}{advice}\n", String::from_iter(lines));
        }
    }
    console.result(&json!(found), &text)
}
