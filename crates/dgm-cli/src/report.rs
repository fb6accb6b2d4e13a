//! `dgm report`.

use anyhow::{Result, ensure};
use dgm::Fitted;
use dgm::core::write_atomically;
use serde_json::json;

use crate::args::ReportArgs;
use crate::console::{Console, Warnings};
use crate::input;

pub fn run(console: Console, args: &ReportArgs) -> Result<()> {
    let extension = args.output.extension().unwrap_or_default();
    ensure!(
        ["html", "htm"].iter().any(|known| extension.eq_ignore_ascii_case(known)),
        "{}: the name of a report must end in .html",
        args.output.display()
    );
    let inputs =
        [&args.file, &args.data].into_iter().chain(&args.train).chain(&args.reading.label_file);
    dgm::check_output(&args.output, &Vec::from_iter(inputs.map(|path| &**path)))?;
    let warnings = &mut Warnings::new(console);
    let fitted = input::model_by(|path| Fitted::load(path), &args.file, warnings)?;
    let data = args.reading.read(&args.data, fitted.schema(), warnings)?;
    let read = |path| {
        input::rows(path, args.reading.columns_beside(&args.data, path, fitted.schema()), warnings)
    };
    let page = fitted.report(&data, args.train.as_deref().map(read).transpose()?.as_ref())?;
    write_atomically(&args.output, |out| out.write_all(page.as_bytes()))?;
    console.note(format_args!("wrote {}", args.output.display()));
    console.result(&json!({"output": args.output.to_string_lossy()}), "")
}
