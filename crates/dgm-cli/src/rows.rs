//! `dgm eval`, `dgm score` and `dgm sample`.

use std::io;
use std::path::Path;

use anyhow::{Result, ensure};
use dgm::core::ndarray::Axis;
use dgm::data::{Decimals, Format, Schema};
use dgm::{Data, Fitted};
use serde_json::{Value, json};

use crate::args::{SampleArgs, ScoreArgs};
use crate::console::{Console, table};

pub fn eval(console: Console, args: &ScoreArgs) -> Result<()> {
    let evaluation = Fitted::load(&args.file)?
        .evaluate(&Data::read(&args.data)?, args.samples.map(usize::from))?;
    let lines = [
        ("rows", Some(evaluation.rows.to_string())),
        (
            "nll",
            evaluation
                .nll
                .zip(evaluation.stderr)
                .map(|(nll, stderr)| format!("{nll:.4} ± {stderr:.4} nats a row")),
        ),
        ("bits/dim", evaluation.bits_per_dim.map(|bits| format!("{bits:.4}"))),
        ("mmd²", evaluation.mmd.map(|mmd| format!("{mmd:.6}"))),
        ("kind", evaluation.kind.map(|kind| kind.to_string())),
        ("measure", evaluation.measure.map(|measure| measure.to_string())),
        ("method", Some(evaluation.method.clone())),
    ];
    console.result(
        &json!(evaluation),
        &table(lines.into_iter().filter_map(|(name, value)| Some([name.into(), value?]))),
    )
}

pub fn score(console: Console, args: &ScoreArgs, output: Option<&Path>) -> Result<()> {
    let format = check(output, &[&args.file, &args.data])?;
    ensure!(format != Format::Png, "scores are not images; write them to .csv, .tsv or .npy");
    let likelihood =
        Fitted::load(&args.file)?.score(&Data::read(&args.data)?, args.samples.map(usize::from))?;
    let summary = json!({"kind": likelihood.kind, "measure": likelihood.measure, "method": likelihood.method});
    let schema = Schema::plain(1, Decimals::Exactly(6)).named(&["log_prob"]);
    emit(
        console,
        &Data::new("scores", schema, likelihood.log_prob.insert_axis(Axis(1)))?,
        output,
        summary,
    )
}

pub fn sample(console: Console, args: &SampleArgs, seed: Option<u64>) -> Result<()> {
    check(args.output.as_deref(), &[&args.file])?;
    let fitted = Fitted::load(&args.file)?;
    let seed = console.seed(seed);
    let rows =
        args.shape.into_iter().try_fold(fitted.sample(args.count, seed)?, Data::with_shape)?;
    emit(console, &rows, args.output.as_deref(), json!({"seed": seed}))
}

fn check(output: Option<&Path>, inputs: &[&Path]) -> Result<Format> {
    let Some(path) = output else { return Ok(Format::Csv) };
    let format = Format::of(path)?;
    dgm::check_output(path, inputs)?;
    Ok(format)
}

fn emit(console: Console, rows: &Data, output: Option<&Path>, mut summary: Value) -> Result<()> {
    let Some(path) = output else { return Ok(rows.write_csv(io::stdout().lock())?) };
    rows.write(path)?;
    console.note(format_args!("wrote {} rows to {}", rows.rows(), path.display()));
    (summary["rows"], summary["output"]) = (rows.rows().into(), path.to_string_lossy().into());
    console.result(&summary, "")
}
