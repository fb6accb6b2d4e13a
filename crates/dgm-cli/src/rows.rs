//! The commands that use a fitted model.

use std::io;
use std::path::Path;

use anyhow::{Result, ensure};
use dgm::core::{Likelihood, write_atomically};
use dgm::data::{Format, Schema, Source, describe_gap_marks};
use dgm::{
    Data, Destination, Fitted, Forecasting, Imputing, Overrides, Reading, Sampling, Scoring,
};
use serde_json::{Value, json};

use crate::args::{ForecastArgs, ImputeArgs, RowArgs, SampleArgs, ScoreArgs};
use crate::console::{Console, Warnings};
use crate::input;
use crate::progress::{Meter, watch};

pub fn score(
    console: Console,
    args: &ScoreArgs,
    explain: bool,
    output: Option<&Path>,
) -> Result<()> {
    let inputs = [&args.file, &args.data]
        .into_iter()
        .chain(&args.reading.label_file)
        .chain(&args.children.child);
    let format = check(output, &Vec::from_iter(inputs.map(|path| &**path)))?;
    ensure!(
        !matches!(format, Format::Png | Format::Wav | Format::Folder),
        "scores are not images or audio; write them to .csv, .tsv, .parquet, .xlsx or .npy"
    );
    ensure!(
        !explain || format != Format::Npy,
        "--explain gives text; write it to .csv, .tsv, .parquet or .xlsx"
    );
    let (fitted, options) = (
        input::model(&args.file, &mut Warnings::new(console))?,
        Scoring { samples: args.samples.map(usize::from), explain },
    );
    let reading = args.reading.with(&args.children);
    if !reading.children.is_empty() {
        let parents = input::rows_for(&fitted, &args.data, &reading, &mut Warnings::new(console))?;
        let anomalies = watch(console, "scoring", false, |_| fitted.anomalies(&parents, options))?;
        let Likelihood { kind, measure, method, .. } = &anomalies.likelihood;
        let summary = json!({"kind": kind, "measure": measure, "method": method, "finished": fitted.is_finished()});
        return emit(console, &anomalies.to_data()?, output, summary);
    }
    let input = reading.input(Source::at(&args.data), fitted.schema());
    let scored = watch(console, "scoring", output.is_none(), |_| {
        fitted.score_file(
            input,
            options,
            output.map_or(Destination::Text(&mut io::stdout().lock()), Destination::File),
        )
    })?;
    Warnings::new(console).extend(&scored.notes);
    let mut summary = json!(scored);
    summary["finished"] = fitted.is_finished().into();
    output.map_or(Ok(()), |path| report(console, scored.rows, path, summary))
}

pub fn sample(console: Console, args: &SampleArgs, seed: Option<u64>) -> Result<()> {
    let format = check(
        args.output.as_deref(),
        &Vec::from_iter([&args.file].into_iter().chain(&args.from).map(|path| &**path)),
    )?;
    let warnings = &mut Warnings::new(console);
    let fitted = input::model(&args.file, warnings)?.with_sampler(&overrides(&args.set))?;
    ensure!(
        fitted.children().is_empty() || format == Format::Folder,
        "linked tables need a file each; give -o FOLDER/, with a / at its end"
    );
    let seed = console.seed(seed);
    let options =
        Sampling::default().temperature(args.temperature).noise(args.noise).size(args.size);
    let options = options.prompt(args.prompt.as_deref().unwrap_or_default()).length(args.length);
    let options = args.given.iter().try_fold(options, |options, text| options.condition(text))?;
    let rows = match &args.from {
        _ if args.steps.is_empty() => watch(console, "sampling", false, |observer| {
            fitted.sample_observed(args.count, &options, seed, observer)
        })?,
        None => {
            watch(console, "sampling", false, |_| fitted.chains(args.count, &args.steps, seed))?
        }
        Some(path) => {
            let reading = Reading {
                array: args.array.clone(),
                sheet: args.sheet.clone(),
                ..Reading::default()
            };
            let starts = input::rows_for(&fitted, path, &reading, warnings)?;
            watch(console, "sampling", false, |_| {
                fitted.chains_from(
                    &starts.select_rows(&Vec::from_iter(0..starts.rows().min(args.count))),
                    &args.steps,
                    seed,
                )
            })?
        }
    };
    let rows = args.shape.into_iter().try_fold(rows, Data::with_shape)?;
    let across = Some(args.steps.len()).filter(|&steps| steps > 0);
    emit_lines(console, &rows, across, args.output.as_deref(), json!({"seed": seed}))
}

fn overrides(pairs: &[(String, String)]) -> Overrides {
    pairs.iter().fold(Overrides::default(), |settings, (key, value)| settings.set(key, value))
}

pub fn translate(console: Console, args: &RowArgs, settings: &[(String, String)]) -> Result<()> {
    let fitted = load(console, args)?.with_sampler(&overrides(settings))?;
    let reading = args.reading.options();
    let Some(output) = &args.output else {
        let images = input::rows_for(&fitted, &args.data, &reading, &mut Warnings::new(console))?;
        return emit(
            console,
            &watch(console, "translating", true, |_| fitted.translate(&images))?,
            None,
            json!({}),
        );
    };
    let done = watch(console, "translating", false, |observer| {
        fitted.translate_files(&args.data, reading.columns(Some(fitted.schema())), output, observer)
    })?;
    Warnings::new(console).extend(&done.notes);
    report(console, done.images, output, json!({}))
}

pub fn forecast(console: Console, args: &ForecastArgs, seed: Option<u64>) -> Result<()> {
    let (output, warnings) = (args.output.as_deref(), &mut Warnings::new(console));
    let format = check(output, &[&args.file, &args.data])?;
    ensure!(
        format.is_table() || matches!(format, Format::Npy | Format::Png),
        "a forecast is a table or a picture; write it to .csv, .tsv, .parquet, .xlsx, .npy or .png"
    );
    let fitted = input::model(&args.file, warnings)?;
    let reading = Reading { sheet: args.sheet.clone(), ..Reading::default() };
    let history = input::rows_for(&fitted, &args.data, &reading, warnings)?;
    let (seed, observer) = (console.seed(seed), Meter::observer(console, "forecasting"));
    let options =
        Forecasting::steps(args.steps.get()).draws(args.draws.map(usize::from)).observe(&observer);
    let mut summary = json!({"seed": seed, "steps": args.steps});
    let Some(path) = output.filter(|_| format == Format::Png) else {
        let rows = fitted.forecast(&history, options, seed)?;
        drop(observer);
        return emit(console, &rows, output, summary);
    };
    let picture = fitted.forecast_picture(&history, options, seed)?;
    drop(observer);
    write_atomically(path, |out| out.write_all(&picture))?;
    console.note(format_args!("wrote {}", path.display()));
    summary["output"] = path.to_string_lossy().into();
    console.result(&summary, "")
}

pub fn encode(console: Console, args: &RowArgs) -> Result<()> {
    let format = check(args.output.as_deref(), &[])?;
    ensure!(
        format != Format::Folder,
        "codes are not images; write them to .csv, .tsv, .parquet, .xlsx or .npy"
    );
    let fitted = load(console, args)?;
    let input = read(console, args, fitted.schema())?;
    let codes = watch(console, "encoding", false, |_| fitted.encode(&input))?;
    emit(console, &codes, args.output.as_deref(), json!({}))
}

pub fn decode(console: Console, args: &RowArgs) -> Result<()> {
    let fitted = load(console, args)?;
    let input = read(console, args, &fitted.code_schema()?)?;
    let rows = watch(console, "decoding", false, |_| fitted.decode(&input))?;
    emit(console, &rows, args.output.as_deref(), json!({}))
}

pub fn reconstruct(console: Console, args: &RowArgs) -> Result<()> {
    let fitted = load(console, args)?;
    let input = read(console, args, fitted.schema())?;
    let rows = watch(console, "reconstructing", false, |_| fitted.reconstruct(&input))?;
    emit(console, &rows, args.output.as_deref(), json!({}))
}

pub fn interpolate(console: Console, args: &RowArgs, steps: usize) -> Result<()> {
    let fitted = load(console, args)?;
    let input =
        input::rows_for(&fitted, &args.data, &args.reading.options(), &mut Warnings::new(console))?;
    let rows = watch(console, "interpolating", false, |_| fitted.interpolate(&input, steps))?;
    let summary = json!({"paths": rows.rows() / steps, "steps": steps});
    emit_lines(console, &rows, Some(steps), args.output.as_deref(), summary)
}

pub fn classify(console: Console, args: &RowArgs) -> Result<()> {
    let format = check(args.output.as_deref(), &[])?;
    ensure!(format.is_table(), "labels are text; write them to .csv, .tsv, .parquet or .xlsx");
    let fitted = load(console, args)?;
    let input = read(console, args, fitted.schema())?;
    let labels = watch(console, "classifying", false, |_| fitted.classify(&input))?;
    emit(console, &labels, args.output.as_deref(), json!({}))
}

pub fn predict(console: Console, args: &RowArgs, target: &str) -> Result<()> {
    let output = args.output.as_deref();
    let format = check(output, &[])?;
    ensure!(
        format.is_table() || format == Format::Npy,
        "predictions are a table; write them to .csv, .tsv, .parquet, .xlsx or .npy"
    );
    let fitted = load(console, args)?;
    let predicted = watch(console, "predicting", output.is_none(), |_| {
        fitted.predict_file(
            args.reading.options().input(Source::at(&args.data), &fitted.schema_without(target)?),
            target,
            output.map_or(Destination::Text(&mut io::stdout().lock()), Destination::File),
        )
    })?;
    Warnings::new(console).extend(&predicted.notes);
    output.map_or(Ok(()), |path| report(console, predicted.rows, path, json!(predicted)))
}

pub fn impute(
    console: Console,
    ImputeArgs { rows: args, draws, all }: &ImputeArgs,
    seed: Option<u64>,
) -> Result<()> {
    let fitted = load(console, args)?;
    let (reading, output) = (args.reading.options(), args.output.as_deref());
    let input = reading.input(Source::at(&args.data), fitted.schema());
    let draws = draws.map(|draws| (draws.get(), console.seed(seed)));
    let imputed = watch(console, "imputing", output.is_none(), |_| {
        fitted.impute_file_with(
            input,
            Imputing { draws, all: *all },
            output.map_or(Destination::Text(&mut io::stdout().lock()), Destination::File),
        )
    })?;
    Warnings::new(console).extend(imputed.notes.iter().chain(&describe_gap_marks(&imputed.marks)));
    if imputed.left > 0 {
        let advice = if *all { "" } else { "; --all fills them" };
        console.note(format_args!(
            "{} of {} gaps stay empty, as such cells were in training{advice}",
            imputed.left, imputed.gaps
        ));
    }
    let mut summary = json!(imputed);
    summary["seed"] = json!(draws.map(|(_, seed)| seed));
    output.map_or(Ok(()), |path| report(console, imputed.rows, path, summary))
}

/// The model, once it is clear that the output can be written and is none of the inputs.
fn load(console: Console, args: &RowArgs) -> Result<Fitted> {
    let inputs = [&args.file, &args.data].into_iter().chain(&args.reading.label_file);
    check(args.output.as_deref(), &Vec::from_iter(inputs.map(|path| &**path)))?;
    input::model(&args.file, &mut Warnings::new(console))
}

fn read(console: Console, args: &RowArgs, like: &Schema) -> Result<Data> {
    input::rows(&mut Warnings::new(console), |observer| {
        args.reading.options().row_by_row(&Source::at(&args.data), like, observer)
    })
}

fn check(output: Option<&Path>, inputs: &[&Path]) -> Result<Format> {
    let Some(path) = output else { return Ok(Format::Csv) };
    let format = Format::of(path)?;
    dgm::check_output(path, inputs)?;
    Ok(format)
}

fn emit(console: Console, rows: &Data, output: Option<&Path>, summary: Value) -> Result<()> {
    let Some(path) = output else {
        return Ok(match rows.text() {
            Some(text) => text.write(io::stdout().lock()),
            None => rows.write_csv(io::stdout().lock()),
        }?);
    };
    rows.write(path)?;
    report(console, rows.clips().map_or(rows.rows(), <[_]>::len), path, summary)
}

/// Like [`emit`], but a picture has this many images `across`, if that is given.
fn emit_lines(
    console: Console,
    rows: &Data,
    across: Option<usize>,
    output: Option<&Path>,
    summary: Value,
) -> Result<()> {
    match output.filter(|path| matches!(Format::of(path), Ok(Format::Png))).zip(across) {
        Some((path, across)) if rows.schema().is_numeric() => {
            rows.write_picture(path, across)?;
            report(console, rows.rows(), path, summary)
        }
        _ => emit(console, rows, output, summary),
    }
}

fn report(console: Console, rows: usize, path: &Path, mut summary: Value) -> Result<()> {
    console.note(format_args!("wrote {rows} rows to {}", path.display()));
    (summary["rows"], summary["output"]) = (rows.into(), path.to_string_lossy().into());
    console.result(&summary, "")
}
