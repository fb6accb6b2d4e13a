//! `dgm fit` and `dgm info`.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use dgm::catalogue::LabelUse;
use dgm::core::train::{History, Outcome};
use dgm::data::Notation;
use dgm::{Data, Fit, Fitted, Info, Overrides, catalogue};
use serde_json::json;

use crate::args::FitArgs;
use crate::console::{Console, plain, table};
use crate::progress::Meter;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn run(console: Console, args: &FitArgs, seed: Option<u64>) -> Result<()> {
    let started = Instant::now();
    // What can be checked before the data is read is checked first.
    args.model.as_deref().map(catalogue::find).transpose()?;
    let inputs: Vec<&Path> = [&args.rows.data]
        .into_iter()
        .chain(&args.valid)
        .chain(&args.config)
        .chain(&args.rows.labels.label_file)
        .chain(&args.valid_labels)
        .map(|path| &**path)
        .collect();
    dgm::check_output(&args.output, &inputs)?;
    let from_file = args.config.as_ref().map(Overrides::read).transpose()?.unwrap_or_default();
    let overrides =
        args.set.iter().fold(from_file, |overrides, (key, value)| overrides.set(key, value));
    ensure!(
        !args.resume || args.output.exists(),
        "{}: there is no such file to resume from; leave out --resume to begin",
        args.output.display()
    );
    let resumed = args.resume.then(|| Fitted::load(&args.output)).transpose()?;
    // The column that names sequences is read as labels are.
    let mut rows = args.rows.clone();
    rows.labels.column = args.sequence.clone().or(rows.labels.column);
    let data = rows.read(resumed.as_ref().map(Fitted::schema))?;
    let read_valid = |path| {
        let valid =
            rows.shaped(Data::read_with(path, rows.labels.columns(Some(data.schema())))?)?;
        anyhow::Ok(args.valid_labels.iter().try_fold(valid, Data::with_labels_from)?)
    };
    let valid = args.valid.as_deref().map(read_valid).transpose()?;

    let (mut meter, mut validation_name) = (Meter::new(console), "loss");
    let fit = args.condition.iter().fold(Fit::new(&data), |fit, column| fit.condition(column));
    let fit =
        fit.binarize(args.binarize).sequences(args.sequence.is_some()).labelled(args.labelled);
    let fit =
        fit.valid(valid.as_ref()).model(args.model.as_deref()).settings(overrides).resume(resumed);
    let entry = fit.entry()?;
    if args.rows.labels.are_given() && entry.labels == LabelUse::None {
        let able = catalogue::all().iter().filter(|entry| entry.labels != LabelUse::None);
        let able = Vec::from_iter(able.map(|entry| entry.name)).join(", ");
        bail!(
            "`{}` makes no use of labels; leave them out, or choose one of {able} with -m",
            entry.name
        );
    }

    for place in
        (0..data.width()).filter(|&place| data.schema().columns[place].notation == Notation::Id)
    {
        let column = data.schema().describe_column(place);
        console.note(format_args!(
            "{column} is taken for an identifier, and is not modelled; --column can overrule that"
        ));
    }

    // A second Ctrl-C does not wait; the file is whole at every moment anyway.
    ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(1);
        }
    })?;
    let fit = fit
        .seed(seed)
        .epochs(args.epochs)
        .time(args.time.map(|time| time.saturating_sub(started.elapsed())));
    let fit = fit.output(&args.output).observe(|progress| {
        validation_name = progress.validation_name;
        meter.show(entry.name, progress);
        if INTERRUPTED.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    let (fitted, history) = fit.run()?;
    drop(meter);
    if history.outcome == Outcome::Interrupted {
        bail!(
            "interrupted after {} epochs; {} is saved, and --resume goes on from it",
            history.epochs,
            args.output.display()
        );
    }
    report(console, &fitted.info(), &history, validation_name)
}

fn report(console: Console, info: &Info, history: &History, validation_name: &str) -> Result<()> {
    let History { best, train_rows, valid_rows, recoveries, outcome, .. } = *history;
    if recoveries > 0 {
        console.note(format_args!("training diverged, and went on from its best weights with smaller steps (retries: {recoveries})"));
    }
    if history.validations.first().is_some_and(|untrained| untrained.loss <= best) {
        console.note("training did not improve on the starting weights; try longer, or another `learning_rate`");
    }
    history
        .diagnosis
        .warnings
        .iter()
        .for_each(|warning| console.note(format_args!("warning: {warning}")));
    let mut json = json!(info);
    let more = json!({"outcome": outcome, "train_rows": train_rows, "valid_rows": valid_rows, "validation_loss": best});
    json.as_object_mut().expect("an object").extend(more.as_object().cloned().expect("an object"));
    json["warnings"] = json!(history.diagnosis.warnings);
    let mut lines = summary(info);
    lines.push(["rows".into(), format!("{train_rows} to train, {valid_rows} to validate")]);
    lines.push(["validation".into(), format!("{validation_name} {best:.4}")]);
    for &(name, value) in &history.diagnosis.figures {
        json["diagnosis"][name] = value.into();
        lines.push([name.into(), format!("{}", (value * 1e4).round() / 1e4)]);
    }
    console.result(&json, &table(lines))
}

pub fn info(console: Console, file: &Path) -> Result<()> {
    let info = Fitted::load(file)?.info();
    let mut lines = summary(&info);
    let shape = info.shape.map_or(String::new(), |shape| format!(", as images of {shape}"));
    lines.push(["columns".into(), format!("{}{shape}", info.columns)]);
    lines.extend((!info.labels.is_empty()).then(|| ["labels".into(), info.labels.join(", ")]));
    lines.extend(
        (!info.conditions.is_empty()).then(|| ["conditions".into(), info.conditions.join(", ")]),
    );
    lines.push(["resumable".into(), if info.resumable { "yes" } else { "no" }.into()]);
    let settings =
        table(info.settings.iter().map(|(name, value)| [format!("  {name}"), plain(value)]));
    console.result(&json!(info), &format!("{}settings\n{settings}", table(lines)))
}

fn summary(info: &Info) -> Vec<[String; 2]> {
    vec![
        ["model".into(), info.model.into()],
        ["parameters".into(), info.parameters.to_string()],
        ["epochs".into(), info.epochs.to_string()],
        ["seconds".into(), format!("{:.1}", info.seconds)],
        ["seed".into(), info.seed.to_string()],
    ]
}
