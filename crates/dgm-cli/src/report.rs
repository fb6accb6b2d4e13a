//! `dgm report`.

use anyhow::{Result, ensure};
use dgm::core::write_atomically;
use dgm::{Fitted, Reporting};
use serde_json::json;

use crate::args::ReportArgs;
use crate::console::{Console, Warnings};
use crate::input;
use crate::progress::watch;

pub fn run(console: Console, args: &ReportArgs) -> Result<()> {
    let extension = args.output.extension().unwrap_or_default();
    ensure!(
        ["html", "htm"].iter().any(|known| extension.eq_ignore_ascii_case(known)),
        "{}: the name of a report must end in .html",
        args.output.display()
    );
    let inputs =
        [&args.file, &args.data].into_iter().chain(&args.train).chain(&args.reading.label_file);
    let inputs = inputs.chain(&args.children.child).chain(&args.train_child);
    dgm::check_output(&args.output, &Vec::from_iter(inputs.map(|path| &**path)))?;
    let warnings = &mut Warnings::new(console);
    let fitted = input::model_by(|path| Fitted::load(path), &args.file, warnings)?;
    let reading = args.reading.with(&args.children);
    let data = input::rows_for(&fitted, &args.data, &reading, warnings)?;
    let read = |path| {
        input::rows_for(
            &fitted,
            path,
            &input::beside(&reading, &args.data, path, &args.train_child),
            warnings,
        )
    };
    let train = args.train.as_deref().map(read).transpose()?;
    let options = Reporting { train: train.as_ref(), show_rows: args.show_rows };
    let report = watch(console, "judging", false, |_| fitted.report_with(&data, options))?;
    write_atomically(&args.output, |out| out.write_all(report.page.as_bytes()))?;
    let verdict = &report.verdict;
    let lacks_copying =
        verdict.checks.iter().any(|check| check.name == "copying" && check.passed.is_none());
    if lacks_copying && train.is_none() && data.clips().is_none() {
        console.note("give --train to check that samples do not copy the training rows");
    }
    console.note(format_args!("wrote {}", args.output.display()));
    let summary = json!({
        "output": args.output.to_string_lossy(),
        "fit_to_use": verdict.fit_to_use(),
        "fit_to_share": verdict.fit_to_share(),
        "checks": verdict.checks,
    });
    console.result(&summary, &verdict.to_string())
}
