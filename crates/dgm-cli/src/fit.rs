//! `dgm fit`.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use dgm::core::Ranks;
use dgm::core::train::{History, Outcome};
use dgm::data::Source;
use dgm::{Fit, Fitted, Overrides, Reading, catalogue};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::args::FitArgs;
use crate::console::{Console, Warnings, table};
use crate::info::summary;
use crate::input;
use crate::progress::Meter;

/// A shorter run would gain little from more cores.
const ADVICE_AFTER: Duration = Duration::from_secs(10);

pub fn run(console: Console, args: &FitArgs, seed: Option<u64>, ranks: Ranks) -> Result<()> {
    let started = Instant::now();
    // What can be checked before the data is read is checked first.
    if let Some(entry) = args.model.as_deref().map(catalogue::find).transpose()?
        && entry.data == [catalogue::DataKind::Text]
        && args.rows.text.is_none()
        && !args.resume
    {
        bail!("`{}` takes text; give --text lines or --text whole", entry.name);
    }
    let inputs: Vec<&Path> = [&args.rows.data]
        .into_iter()
        .chain(&args.rows.child)
        .chain(&args.valid)
        .chain(&args.to)
        .chain(&args.config)
        .chain(&args.rows.reading.label_file)
        .chain(&args.valid_labels)
        .map(|path| &**path)
        .collect();
    if ranks.size() > 1 && inputs.contains(&Path::new("-")) {
        bail!("standard input reaches only one rank; give a file that all can read");
    }
    let outputs = [&args.output].into_iter().chain(&args.log).chain(&args.preview);
    for output in outputs.filter(|_| ranks.rank() == 0) {
        dgm::check_output(output, &inputs)?;
    }
    let from_file = args.config.as_ref().map(Overrides::read).transpose()?.unwrap_or_default();
    let overrides =
        args.set.iter().fold(from_file, |overrides, (key, value)| overrides.set(key, value));
    let resumed = args.resume.then(|| resume(console, &args.output)).transpose()?;
    let mut warnings = Warnings::new(console);
    let rows = &args.rows;
    let name = resumed.as_ref().map(|fitted| fitted.info().model).or(args.model.as_deref());
    let framing =
        name.map(catalogue::find).transpose()?.map(|entry| entry.framing).unwrap_or_default();
    let data = rows.read(resumed.as_ref(), (args.time, framing), &mut warnings)?;
    let read_to = |path| {
        input::rows(&mut warnings, |observer| {
            Reading::other_domain(&Source::at(path), &data, observer)
        })
    };
    let to = args.to.as_ref().map(read_to).transpose()?;
    let of_valid = Reading { labels: args.valid_labels.as_ref().map(Source::at), ..rows.options() };
    let read_valid = |path| {
        input::rows(&mut warnings, |observer| {
            of_valid.like(&Source::at(path), data.schema(), framing, observer)
        })
    };
    let valid = args.valid.as_ref().map(read_valid).transpose()?;

    let (mut meter, mut validation_name) = (Meter::new(console), "loss");
    let fit = args.condition.iter().fold(Fit::new(&data), |fit, column| fit.condition(column));
    let fit = fit
        .binarize(args.binarize)
        .sequences(rows.sequence.is_some())
        .order(rows.order())
        .labelled(args.labelled);
    let fit = fit
        .valid(valid.as_ref())
        .to(to.as_ref())
        .model(args.model.as_deref())
        .settings(overrides)
        .resume(resumed);
    let fit =
        fit.keep_rare(args.keep_rare).log(args.log.as_deref()).preview(args.preview.as_deref());
    let fit = args.rule.iter().fold(fit, |fit, rule| fit.rule(rule)).find_rules(!args.no_rules);
    let entry = fit.entry()?;
    let fit = if args.rows.reading.has_labels() { fit.using_labels()? } else { fit };
    let held_back = if args.resume { Vec::new() } else { fit.held_back()? };
    warnings.extend(&held_back);
    if !held_back.is_empty() {
        console.note(crate::inspect::HOW_TO_KEEP);
    }

    let (interrupted, mut has_advised) = (watch_for_interruption()?, false);
    let fit = fit
        .ranks(ranks)
        .seed(seed)
        .epochs(args.epochs)
        .time(args.time.map(|time| time.saturating_sub(started.elapsed())));
    let fit = fit.output(&args.output).observe(|progress| {
        validation_name = progress.validation_name;
        meter.show(entry.name, progress);
        if started.elapsed() > ADVICE_AFTER
            && !has_advised
            && let Some(advice) = idle_cores(progress.speed_up, progress.cores)
        {
            meter.note(&advice);
            has_advised = true;
        }
        if interrupted.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    let (fitted, history) = fit.run()?;
    drop(meter);
    if ranks.rank() > 0 {
        return Ok(());
    }
    if history.outcome == Outcome::Time && args.time.is_none() && !args.resume {
        console.note("training ended at its limit of `nominal_seconds`; to go on, add --resume --time SECONDS");
    }
    if fitted.is_finished() {
        return report(console, &fitted, &history, validation_name, warnings);
    }
    if console.json {
        report(console, &fitted, &history, validation_name, warnings)?;
    }
    bail!(
        "interrupted after {} epochs; {} is saved, and --resume goes on from it",
        history.epochs,
        dgm::resume_point(&args.output)?.display()
    )
}

/// A note, if a step with this `speed_up` leaves most of the `cores` idle.
fn idle_cores(speed_up: f64, cores: usize) -> Option<String> {
    (cores >= 4 && speed_up < cores as f64 / 2.0).then(|| {
        format!("a step keeps about {speed_up:.0} of the {cores} cores busy; a larger --set batch=ROWS can use more")
    })
}

fn resume(console: Console, output: &Path) -> Result<Fitted> {
    let path = dgm::resume_point(output)?;
    if path != output {
        console.note(format_args!("going on from {}", path.display()));
    }
    Ok(Fitted::load(path)?)
}

/// A flag that Ctrl-C sets. A second one does not wait, as the files are whole at every moment.
/// A hang-up is left alone, so that `nohup` works.
fn watch_for_interruption() -> Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, flag.clone())?;
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

fn report(
    console: Console,
    fitted: &Fitted,
    history: &History,
    validation_name: &str,
    mut warnings: Warnings,
) -> Result<()> {
    let (History { best, train_rows, valid_rows, outcome, .. }, info) = (history, &fitted.info());
    warnings.extend(fitted.warnings_after(history));
    let mut json = json!(info);
    let more = json!({"outcome": outcome, "train_rows": train_rows, "valid_rows": valid_rows, "validation_loss": best});
    json.as_object_mut().expect("an object").extend(more.as_object().cloned().expect("an object"));
    json["warnings"] = warnings.to_json();
    let mut lines = summary(info);
    lines.push(["rows".into(), format!("{train_rows} to train, {valid_rows} to validate")]);
    if *valid_rows > 0 {
        lines.push(["validation".into(), format!("{validation_name} {best:.4}")]);
    }
    for &(name, value) in &history.diagnosis.figures {
        json["diagnosis"][name] = value.into();
        lines.push([name.into(), format!("{}", (value * 1e4).round() / 1e4)]);
    }
    console.result(&json, &table(lines))
}

#[test]
fn only_many_idle_cores_get_advice() {
    let advice = idle_cores(5.2, 64).unwrap();
    assert!(advice.contains("about 5 of the 64 cores") && advice.contains("batch"));
    assert_eq!(
        [idle_cores(9.0, 16), idle_cores(1.0, 2), idle_cores(f64::NAN, 8)],
        [None, None, None]
    );
}
