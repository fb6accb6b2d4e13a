//! `cargo xtask reproduce`: the rows of `results.toml`, into `docs/results.md`.

mod data;
mod features;
mod made;
mod measure;
mod oracle;
mod poses;
mod samples;
mod sequences;
mod text;
mod translation;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dgm::core::write_atomically;
use dgm::{Fit, Overrides};
use serde::Deserialize;

use data::DataSet;
use measure::{Figure, Measure};

/// Train and test the rows of docs/results.md, rewriting each one's line as it finishes.
#[derive(clap::Args)]
pub struct Args {
    /// The folder of data sets, laid out as docs/results.md says
    #[arg(long, value_name = "DIR", default_value = "data")]
    data: PathBuf,
    /// Threads to use [default: all cores]
    #[arg(long)]
    threads: Option<usize>,
    /// Keep each row's model in this folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// To tune: measure on the validation rows, or else the training rows, with these settings, `epochs` or `seconds`, and record nothing
    #[arg(long = "try", value_name = "KEY=VALUE", num_args = 0..)]
    trial: Option<Vec<String>>,
    /// Rows by name, or by a prefix that ends in `*` [default: those with no result yet]
    rows: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    data: BTreeMap<String, DataSet>,
    row: Vec<Row>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    name: String,
    /// `None` for the model that `dgm fit` picks.
    model: Option<String>,
    data: String,
    #[serde(default)]
    measure: Measure,
    published: Option<f64>,
    /// `None` for a baseline, from which other rows have theirs.
    floor: Option<f64>,
    /// The most seconds of training on two cores.
    budget: f64,
    /// With several, the median result is reported; or the mean, where each draws its own labels.
    seeds: Vec<u64>,
    /// `None` to stop when validation does.
    epochs: Option<u64>,
    /// Whether it trains for its whole budget, by the clock.
    #[serde(default)]
    timed: bool,
    /// For a row that trains by the clock for less than that, how long.
    seconds: Option<f64>,
    /// Whether the labels are only for measuring.
    #[serde(default)]
    unlabelled: bool,
    samples: Option<usize>,
    /// How many labels to keep.
    labelled: Option<usize>,
    /// Train on only this many rows, the first.
    train_rows: Option<usize>,
    /// Use only this many of the validation or the test rows, chosen at random.
    valid_rows: Option<usize>,
    test_rows: Option<usize>,
    #[serde(default)]
    settings: toml::Table,
}

const PAGE: &str = "docs/results.md";

pub fn plan() -> Result<Plan> {
    Ok(toml::from_str(&std::fs::read_to_string(crate::root().join("xtask/results.toml"))?)?)
}

impl Args {
    /// The rows that are asked for.
    pub fn rows<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a Row>> {
        select(&plan.row, &self.rows, &std::fs::read_to_string(crate::root().join(PAGE))?)
    }
}

pub fn run(args: &Args) -> Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(args.threads.unwrap_or(0)).build_global()?;
    let (plan, page) = (plan()?, crate::root().join(PAGE));
    for row in args.rows(&plan)? {
        let data = plan
            .data
            .get(&row.data)
            .with_context(|| format!("{}: no data set `{}`", row.name, row.data))?;
        let mut figures =
            row.seeds.iter().map(|&seed| row.run(data, seed, args)).collect::<Result<Vec<_>>>()?;
        figures.sort_by(|a, b| a.0.rank.total_cmp(&b.0.rank));
        let line = row.line(&row.summary(figures)?);
        println!("{line}");
        if args.trial.is_some() {
            continue;
        }
        let text = with_line(&std::fs::read_to_string(&page)?, &row.name, &line)?;
        write_atomically(&page, |out| out.write_all(text.as_bytes()))?;
    }
    Ok(())
}

fn select<'a>(rows: &'a [Row], patterns: &[String], page: &str) -> Result<Vec<&'a Row>> {
    if patterns.is_empty() {
        let is_pending = |row: &&Row| {
            page.lines().any(|line| is_line_of(&row.name, line) && line.contains("not run"))
        };
        return Ok(rows.iter().filter(is_pending).collect());
    }
    let mut chosen = Vec::new();
    for pattern in patterns {
        let matches = |row: &&Row| {
            pattern
                .strip_suffix('*')
                .map_or(row.name == *pattern, |prefix| row.name.starts_with(prefix))
        };
        if !rows.iter().any(|row| matches(&row)) {
            bail!(
                "there is no row `{pattern}`; there are {}",
                Vec::from_iter(rows.iter().map(|row| &*row.name)).join(", ")
            );
        }
        chosen.extend(rows.iter().filter(matches));
    }
    Ok(chosen)
}

fn is_line_of(name: &str, line: &str) -> bool {
    line.starts_with(&format!("| `{name}` |"))
}

fn with_line(page: &str, name: &str, new: &str) -> Result<String> {
    if !page.lines().any(|line| is_line_of(name, line)) {
        bail!("docs/results.md has no line for `{name}`");
    }
    Ok(page
        .lines()
        .flat_map(|line| [if is_line_of(name, line) { new } else { line }, "\n"])
        .collect())
}

impl Row {
    /// The figure, and the seconds of training behind it.
    fn run(&self, set: &DataSet, seed: u64, args: &Args) -> Result<(Figure, f64)> {
        let mut splits = set.splits(&args.data, self.valid_rows, self.test_rows)?;
        let (mut settings, mut epochs) = (Overrides::from(self.settings.clone()), self.epochs);
        let mut seconds = self.seconds.or(self.timed.then_some(self.budget));
        if let Some(trial) = &args.trial {
            let images = splits.patches.as_ref().map(|patches| &patches.images);
            splits.test = splits.valid.as_ref().or(images).unwrap_or(&splits.train).clone();
            for pair in trial {
                match pair.split_once('=').context("write a setting as KEY=VALUE")? {
                    ("epochs", count) => epochs = Some(count.parse()?),
                    ("seconds", count) => seconds = Some(count.parse()?),
                    (key, value) => settings = settings.set(key, value),
                }
            }
        }
        // The labels that are kept are all that training may see.
        let valid = splits
            .valid
            .clone()
            .map(|valid| if self.labelled.is_some() { valid.without_labels() } else { valid });
        let without_labels = self.unlabelled.then(|| splits.train.clone().without_labels());
        let valid = valid.map(|valid| if self.unlabelled { valid.without_labels() } else { valid });
        let few = self.train_rows.map(|count| splits.train.select_rows(&Vec::from_iter(0..count)));
        let (sources, to) = splits
            .task
            .map(|task| task.domains(&splits.train))
            .transpose()?
            .map(<(_, _)>::from)
            .unzip();
        let fit = Fit::new(
            sources.as_ref().or(few.as_ref()).or(without_labels.as_ref()).unwrap_or(&splits.train),
        )
        .to(to.as_ref())
        .time(seconds.map(Duration::from_secs_f64))
        .labelled(self.labelled)
        .valid(valid.as_ref().filter(|_| to.is_none()))
        .binarize(set.binarize)
        .sequences(set.sequence.is_some() && !self.unlabelled);
        let fit = fit.model(self.model.as_deref()).settings(settings.clone());
        let mut shown = Instant::now();
        let fit = fit.epochs(epochs).seed(seed).observe(|progress| {
            if shown.elapsed().as_secs() >= 30 {
                let training = Vec::from_iter(progress.training());
                let validation = progress.validations.last().map_or(f64::NAN, |latest| latest.loss);
                eprintln!(
                    "{}: epoch {:.1}, {training:.2?}, validation {validation:.3}",
                    self.name, progress.epochs
                );
                shown = Instant::now();
            }
            ControlFlow::Continue(())
        });
        let (fitted, history) = fit.run()?;
        let fitted = fitted.without_training_state();
        if let Some(folder) = &args.keep {
            std::fs::create_dir_all(folder)?;
            fitted.save(folder.join(format!("{}.safetensors", self.name)))?;
        }
        let floor = self.floor.unwrap_or(f64::NAN);
        let figure = match &self.measure {
            Measure::Oracle => oracle::gain(&fitted, &splits, settings, floor),
            measure => measure.take(&fitted, &splits, self.samples, floor),
        };
        let mut figure = figure.context(self.name.clone())?;
        if let Measure::NllAndKl = self.measure {
            let kl = history.diagnosis.figures.iter().find(|(name, _)| *name == "kl");
            figure.text += &format!("; KL {:.1}", kl.context("the model has no KL term")?.1);
        }
        Ok((figure, history.seconds))
    }

    /// The figure that stands for those of every seed, which are in order.
    fn summary(&self, mut figures: Vec<(Figure, f64)>) -> Result<(Figure, f64)> {
        ensure!(!figures.is_empty(), "a row needs a seed");
        let rates = Vec::from_iter(figures.iter().map(|(figure, _)| figure.rank));
        let (median, seconds) = figures.swap_remove(figures.len() / 2);
        let (&[least, .., most], Some(_)) = (&rates[..], self.labelled) else {
            return Ok((median, seconds));
        };
        let rank = rates.iter().sum::<f64>() / rates.len() as f64;
        let text = format!("{rank:.2}% wrong, from {least:.2} to {most:.2}");
        Ok((
            Figure { rank, text, meets_floor: self.floor.is_some_and(|floor| rank <= floor) },
            seconds,
        ))
    }

    fn line(&self, (figure, seconds): &(Figure, f64)) -> String {
        let published = self
            .published
            .map_or(String::new(), |published| self.measure.show_published(published));
        let (floor, verdict) = self.floor.map_or_else(Default::default, |floor| {
            (self.measure.show(floor), if figure.meets_floor { "yes" } else { "**no**" })
        });
        let time = format!("{seconds:.0} s on {}", rayon::current_num_threads());
        format!(
            "| `{}` | {} | {published} | {floor} | {verdict} | {time} | {} s |",
            self.name, figure.text, self.budget
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = include_str!("../../../docs/results.md");

    #[test]
    fn every_row_has_a_data_set_a_model_and_one_line() {
        let plan: Plan = toml::from_str(include_str!("../../results.toml")).unwrap();
        for row in &plan.row {
            assert!(plan.data.contains_key(&row.data), "{}", row.name);
            row.model.as_deref().map(dgm::catalogue::find).transpose().unwrap();
            assert_eq!(
                PAGE.lines().filter(|line| is_line_of(&row.name, line)).count(),
                1,
                "{}",
                row.name
            );
        }
    }

    #[test]
    fn a_result_replaces_its_own_line_alone() {
        let page = "# Title\n| `a` | not run |\n| `a-b` | not run |\n";
        assert_eq!(
            with_line(page, "a", "| `a` | 1 |").unwrap(),
            "# Title\n| `a` | 1 |\n| `a-b` | not run |\n"
        );
        assert!(with_line(page, "b", "").is_err());
    }
}
