//! `dgm demo`.

use std::path::Path;

use anyhow::Result;
use dgm::demo::{self, Figures, Pixels};
use serde_json::json;

use crate::console::{Console, table};
use crate::progress::Meter;

const LEGEND: &str = "\
NLL is in nats for each held-out image, and MMD² compares samples with those images. Lower is
better, within one table. A bound is no lower than the true NLL, in expectation.";

pub fn run(console: Console, folder: &Path, seed: Option<u64>) -> Result<()> {
    let (seed, mut meter) = (console.seed(seed), Meter::new(console));
    let all = demo::run(folder, seed, |model, progress| meter.show(model, progress))?;
    drop(meter);
    let row = |figures: &Figures| {
        [
            format!("  {}", figures.model),
            figures.nll.map_or("     -".into(), |nll| format!("{nll:6.1}")),
            figures.kind.map_or("none".into(), |kind| kind.to_string()),
            format!("{:7.4}", figures.mmd),
            format!("{:7.1}", figures.seconds),
            figures.picture.display().to_string(),
        ]
    };
    let section = |pixels| {
        let header = ["  model      ", "   NLL", "kind    ", "   MMD²", "seconds", "samples"]
            .map(String::from);
        table(
            [header]
                .into_iter()
                .chain(all.iter().filter(|figures| figures.pixels == pixels).map(row)),
        )
    };
    let (grey, binary) = (section(Pixels::Grey), section(Pixels::Binary));
    let text = format!(
        "8×8 digits with 17 grey levels\n{grey}\nThe same in black and white\n{binary}\n{LEGEND}\n"
    );
    console.result(&json!({"seed": seed, "models": all}), &text)
}
