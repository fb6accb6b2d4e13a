//! `dgm eval`.

use anyhow::Result;
use dgm::{CopyCheck, SampleMetrics};
use serde_json::json;

use crate::args::EvalArgs;
use crate::console::{Console, Warnings, table};
use crate::input;
use crate::progress::watch;

type Line = (&'static str, Option<String>);

pub fn run(console: Console, EvalArgs { rows: args, metrics, train }: &EvalArgs) -> Result<()> {
    let warnings = &mut Warnings::new(console);
    let fitted = input::model(&args.file, warnings)?;
    let reading = args.reading.with(&args.children);
    let data = input::rows_for(&fitted, &args.data, &reading, warnings)?;
    let read = |path| {
        input::rows_for(&fitted, path, &input::beside(&reading, &args.data, path, &[]), warnings)
    };
    let train = train.as_deref().map(read).transpose()?;
    let (evaluation, copying) = watch(console, "evaluating", false, |_| {
        let mut evaluation = fitted.evaluate(&data, args.samples.map(usize::from))?;
        if *metrics && evaluation.samples.is_none() {
            evaluation.samples = Some(fitted.judge_samples(&data)?);
        }
        anyhow::Ok((
            evaluation,
            train.map(|train| fitted.check_copying(&train, &data)).transpose()?,
        ))
    })?;
    let lines = [
        ("rows", Some(evaluation.rows.to_string())),
        (
            "nll",
            evaluation
                .nll
                .zip(evaluation.stderr)
                .map(|(nll, stderr)| format!("{nll:.4} ± {stderr:.4} nats a row")),
        ),
        (
            "reverse nll",
            evaluation
                .nll_reverse
                .map(|nll| format!("{nll:.4}, by reverse AIS, which errs the other way")),
        ),
        (
            if data.text().is_some() { "bits/char" } else { "bits/dim" },
            evaluation.bits_per_dim.map(|bits| format!("{bits:.4}")),
        ),
        ("perplexity", evaluation.perplexity.map(|perplexity| format!("{perplexity:.1}"))),
        ("error rate", evaluation.error_rate.map(|rate| format!("{:.2}%", 100.0 * rate))),
        ("rms error", evaluation.rmse.map(|error| format!("{error:.4}"))),
        (
            "coverage",
            evaluation.coverage.map(|share| {
                format!("{:.1}% of the labels lie in their 90% intervals", 100.0 * share)
            }),
        ),
        ("squared error", evaluation.squared_error.map(|error| format!("{error:.4} a row"))),
        ("codebook use", evaluation.codebook_use.map(|share| format!("{:.0}%", 100.0 * share))),
        ("kind", evaluation.kind.map(|kind| kind.to_string())),
        ("measure", evaluation.measure.map(|measure| measure.to_string())),
        ("method", Some(evaluation.method.clone())),
    ];
    let lines = lines
        .into_iter()
        .chain(evaluation.samples.iter().flat_map(of_samples))
        .chain(copying.into_iter().flat_map(of_copying));
    let mut json = json!(evaluation);
    copying.iter().for_each(|check| json["copying"] = json!(check));
    console.result(&json, &table(lines.filter_map(|(name, value)| Some([name.into(), value?]))))
}

fn of_samples(metrics: &SampleMetrics) -> [Line; 7] {
    let figure = |value: Option<f64>| value.map(|value| format!("{value:.3}"));
    let told_apart = metrics.two_sample_accuracy.zip(metrics.two_sample_p_value);
    [
        ("mmd²", Some(format!("{:.6}", metrics.mmd))),
        ("fréchet", figure(metrics.frechet)),
        ("precision", figure(metrics.precision)),
        ("recall", figure(metrics.recall)),
        ("classifier score", figure(metrics.classifier_score)),
        (
            "two-sample test",
            told_apart.map(|(accuracy, p)| {
                format!("{:.1}% told apart, where 50% is best; p = {p:.3}", 100.0 * accuracy)
            }),
        ),
        ("features", Some(metrics.features.into())),
    ]
}

fn of_copying(check: CopyCheck) -> [Line; 4] {
    let [nearer, copies, unseen, near, unseen_near] = [
        check.nearer,
        check.copies,
        check.unseen_copies,
        check.near_copies,
        check.unseen_near_copies,
    ]
    .map(|share| 100.0 * share);
    [
        (
            "nearer",
            Some(format!(
                "{nearer:.1}% of samples lie nearer to a training row than an unseen row does; 50% is best"
            )),
        ),
        ("copies", Some(format!("{copies:.2}% of samples, and {unseen:.2}% of unseen rows"))),
        (
            "near copies",
            Some(format!(
                "{near:.2}% of samples, and {unseen_near:.2}% of unseen rows, differ in one column at most"
            )),
        ),
        ("copying check", Some(if check.passed { "passed" } else { "failed" }.into())),
    ]
}
