//! `dgm eval`, `dgm score`, `dgm sample` and `dgm impute`.

use std::io;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use dgm::core::ndarray::Axis;
use dgm::data::{Decimals, Format, Schema};
use dgm::{Data, Fitted};
use serde_json::{Value, json};

use crate::args::{ImputeArgs, SampleArgs, ScoreArgs};
use crate::console::{Console, table};

pub fn eval(console: Console, args: &ScoreArgs) -> Result<()> {
    let fitted = Fitted::load(&args.file)?;
    let evaluation = fitted
        .evaluate(&args.labels.read(&args.data, Some(&fitted))?, args.samples.map(usize::from))?;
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
    ensure!(
        !matches!(format, Format::Png | Format::Wav),
        "scores are not images or sound; write them to .csv, .tsv or .npy"
    );
    let fitted = Fitted::load(&args.file)?;
    let likelihood = fitted
        .score(&args.labels.read(&args.data, Some(&fitted))?, args.samples.map(usize::from))?;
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
    let label_column = fitted.schema().label_column.as_ref().map(|column| column.name.as_str());
    let rows = match &args.given {
        None => fitted.sample(args.count, seed)?,
        Some((key, label)) if key == "label" || Some(key.as_str()) == label_column => {
            fitted.sample_given(args.count, label.trim(), seed)?
        }
        Some((key, _)) => {
            bail!("--given takes only a label, as in --given label=7, and `{key}` is not one")
        }
    };
    let rows = args.shape.into_iter().try_fold(rows, Data::with_shape)?;
    emit(console, &rows, args.output.as_deref(), json!({"seed": seed}))
}

pub fn impute(console: Console, args: &ImputeArgs, seed: Option<u64>) -> Result<()> {
    check(args.output.as_deref(), &[&args.file, &args.data])?;
    let fitted = Fitted::load(&args.file)?;
    let rows = args.labels.read_gapped(&args.data, &fitted)?;
    let seed = args.draws.map(|_| console.seed(seed));
    let filled = match args.draws.zip(seed) {
        Some((draws, seed)) => fitted.impute_draws(&rows, draws.get(), seed)?,
        None => fitted.impute(&rows)?,
    };
    let Some(path) = &args.output else { return Ok(filled.write_csv(io::stdout().lock())?) };
    filled.write(path)?;
    let gaps = rows.gaps_in(fitted.schema())?.iter().filter(|&&gap| gap).count();
    report(
        console,
        rows.zeroed().rows() * args.draws.map_or(1, usize::from),
        path,
        json!({"gaps": gaps, "seed": seed}),
    )
}

fn check(output: Option<&Path>, inputs: &[&Path]) -> Result<Format> {
    let Some(path) = output else { return Ok(Format::Csv) };
    let format = Format::of(path)?;
    dgm::check_output(path, inputs)?;
    Ok(format)
}

fn emit(console: Console, rows: &Data, output: Option<&Path>, summary: Value) -> Result<()> {
    let Some(path) = output else { return Ok(rows.write_csv(io::stdout().lock())?) };
    rows.write(path)?;
    report(console, rows.clips().map_or(rows.rows(), <[_]>::len), path, summary)
}

fn report(console: Console, rows: usize, path: &Path, mut summary: Value) -> Result<()> {
    console.note(format_args!("wrote {rows} rows to {}", path.display()));
    (summary["rows"], summary["output"]) = (rows.into(), path.to_string_lossy().into());
    console.result(&summary, "")
}
