//! `dgm compare`.

use std::time::Instant;

use anyhow::{Result, ensure};
use dgm::{Comparing, Standing};
use serde_json::json;

use crate::args::CompareArgs;
use crate::console::{Console, Warnings, table};
use crate::progress::Meter;

const LEGEND: &str = "\
NLL is in nats for each held-out row; lower is better. Ranks hold within one measure.
A bound is no lower than the true NLL, in expectation.";

pub fn run(console: Console, args: &CompareArgs, seed: Option<u64>) -> Result<()> {
    let started = Instant::now();
    ensure!(
        args.rows.reading.label_file.is_none(),
        "models are compared on the rows alone; leave out --labels"
    );
    let data =
        args.rows.read(None, (args.time, Default::default()), &mut Warnings::new(console))?;
    let (seed, mut meter) = (console.seed(seed), Meter::new(console));
    let options = Comparing {
        models: args.models.iter().map(|name| name.trim()).collect(),
        time: args.time.map(|time| time.saturating_sub(started.elapsed())),
        seed,
        sequences: args.rows.sequence.is_some(),
        order: args.rows.order(),
    };
    let all = dgm::compare(&data, &options, |model, progress| meter.show(model, progress))?;
    drop(meter);
    let line = |standing: &Standing| {
        let nll = standing
            .nll
            .zip(standing.stderr)
            .map(|(nll, stderr)| format!("{nll:9.3} ± {stderr:.3}"));
        [
            standing.rank.map_or("-".into(), |rank| rank.to_string()),
            standing.model.into(),
            nll.or(standing.mmd.map(|mmd| format!("MMD² {mmd:.5}"))).unwrap_or_default(),
            standing.kind.map_or("none".into(), |kind| kind.to_string()),
            standing.measure.map(|measure| measure.to_string()).unwrap_or_default(),
            format!("{:7.1}", standing.seconds),
            if standing.barely_trained { "barely trained".into() } else { String::new() },
        ]
    };
    let header = ["rank", "model", "      NLL", "kind", "measure", "seconds", ""].map(String::from);
    let mut text =
        format!("{}\n{LEGEND}\n", table([header].into_iter().chain(all.iter().map(line))));
    if all.iter().any(|standing| standing.barely_trained) {
        text += "A model that is barely trained may rank far higher with a longer --time.\n";
    }
    console.result(&json!({"seed": seed, "models": all}), &text)
}
