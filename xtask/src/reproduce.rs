//! `cargo xtask reproduce`: the rows of `results.toml`, into `docs/results.md`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use dgm::core::{Rng, write_atomically};
use dgm::data::builtin::Modes;
use dgm::{Data, Fit, Fitted};
use serde::Deserialize;

const MODE_SAMPLES: usize = 5000;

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
    /// Rows by name, or by a prefix that ends in `*` [default: those with no result yet]
    rows: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    data: BTreeMap<String, DataSet>,
    row: Vec<Row>,
}

/// Paths within the data folder, or built-in sets. `{}` stands for `train`, `valid` or `test`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DataSet {
    files: String,
    /// For a set whose test file is named otherwise; it then has no validation file.
    test: Option<String>,
    shape: Option<String>,
    #[serde(default)]
    binarize: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    name: String,
    /// `None` for the model that `dgm fit` picks.
    model: Option<String>,
    data: String,
    #[serde(default)]
    measure: Measure,
    published: Option<f64>,
    floor: f64,
    /// The most seconds of training on two cores.
    budget: f64,
    /// With several, the median result is reported.
    seeds: Vec<u64>,
    /// `None` to stop when validation does.
    epochs: Option<u64>,
    samples: Option<usize>,
    /// Use only this many of the validation or the test rows, chosen at random.
    valid_rows: Option<usize>,
    test_rows: Option<usize>,
    #[serde(default)]
    settings: toml::Table,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Measure {
    #[default]
    Nll,
    BitsPerDim,
    /// Modes found, where `near` of the samples must also lie within 3σ of one.
    Modes {
        near: f64,
    },
}

struct Figure {
    /// Lower is better.
    rank: f64,
    text: String,
    meets_floor: bool,
    seconds: f64,
}

pub fn run(args: &Args) -> Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(args.threads.unwrap_or(0)).build_global()?;
    let plan: Plan =
        toml::from_str(&std::fs::read_to_string(crate::root().join("xtask/results.toml"))?)?;
    let page = crate::root().join("docs/results.md");
    for row in select(&plan.row, &args.rows, &std::fs::read_to_string(&page)?)? {
        let data = plan
            .data
            .get(&row.data)
            .with_context(|| format!("{}: no data set `{}`", row.name, row.data))?;
        let mut figures =
            row.seeds.iter().map(|&seed| row.run(data, seed, args)).collect::<Result<Vec<_>>>()?;
        figures.sort_by(|a, b| a.rank.total_cmp(&b.rank));
        let line = row.line(figures.get(figures.len() / 2).context("a row needs a seed")?);
        println!("{line}");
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

fn some_rows(data: Data, count: Option<usize>) -> Data {
    let Some(count) = count.filter(|&count| count < data.rows()) else { return data };
    data.select_rows(&Rng::seeded(0).permutation(data.rows())[..count])
}

impl DataSet {
    fn read(&self, folder: &Path, pattern: &str, split: &str) -> Result<Data> {
        let name = pattern.replace("{}", split);
        let data = Data::read(if name.starts_with('@') { name.into() } else { folder.join(name) });
        let data = data.context("reading a data set; --data says where they are")?;
        let shape =
            self.shape.as_deref().map(str::parse).transpose().map_err(anyhow::Error::msg)?;
        Ok(shape.into_iter().try_fold(data, Data::with_shape)?)
    }
}

impl Row {
    fn run(&self, set: &DataSet, seed: u64, args: &Args) -> Result<Figure> {
        let train = set.read(&args.data, &set.files, "train")?;
        let has_valid = set.test.is_none() && set.files.contains("{}");
        let valid = has_valid.then(|| set.read(&args.data, &set.files, "valid")).transpose()?;
        let valid = valid.map(|valid| some_rows(valid, self.valid_rows));
        let mut shown = std::time::Instant::now();
        let fit = Fit::new(&train)
            .valid(valid.as_ref())
            .model(self.model.as_deref())
            .binarize(set.binarize);
        let fit =
            fit.settings(self.settings.clone().into()).epochs(self.epochs).seed(seed).observe(
                |progress| {
                    if shown.elapsed().as_secs() >= 30 {
                        let (training, latest) = (
                            Vec::from_iter(progress.training()),
                            &progress.validations[progress.validations.len() - 1],
                        );
                        eprintln!(
                            "{}: epoch {:.1}, {training:.2?}, validation {:.2}",
                            self.name, progress.epochs, latest.loss
                        );
                        shown = std::time::Instant::now();
                    }
                    ControlFlow::Continue(())
                },
            );
        let (fitted, history) = fit.run()?;
        let fitted = fitted.without_training_state();
        if let Some(folder) = &args.keep {
            std::fs::create_dir_all(folder)?;
            fitted.save(folder.join(format!("{}.safetensors", self.name)))?;
        }
        let test = set.read(&args.data, set.test.as_ref().unwrap_or(&set.files), "test")?;
        self.measure(&fitted, &some_rows(test, self.test_rows), history.seconds)
    }

    fn measure(&self, fitted: &Fitted, test: &Data, seconds: f64) -> Result<Figure> {
        if let Measure::Modes { near } = self.measure {
            let modes = if test.source() == "@ring" { Modes::ring() } else { Modes::grid() };
            let samples = fitted.sample(MODE_SAMPLES, 0)?.to_array();
            let coverage =
                dgm::eval::mode_coverage(samples.view(), modes.centres.view(), modes.sigma)?;
            let (found, text) = (
                coverage.found as f64,
                format!("{} modes, {:.0}% within 3σ", coverage.found, 100.0 * coverage.near),
            );
            return Ok(Figure {
                rank: -found - coverage.near,
                text,
                meets_floor: found >= self.floor && coverage.near >= near,
                seconds,
            });
        }
        let evaluation = fitted.evaluate(test, self.samples)?;
        let ((nll, stderr), kind) =
            evaluation.nll.zip(evaluation.stderr).zip(evaluation.kind).context("no likelihood")?;
        let (rank, text) = match (self.measure, evaluation.bits_per_dim) {
            (Measure::BitsPerDim, Some(bits)) => (bits, format!("{bits:.3} bits, {kind}")),
            (Measure::BitsPerDim, None) => {
                bail!("{}: bits per dimension need images or sound", self.name)
            }
            _ => (nll, format!("{nll:.2} ± {stderr:.2}, {kind}")),
        };
        Ok(Figure { rank, text, meets_floor: rank <= self.floor, seconds })
    }

    fn line(&self, figure: &Figure) -> String {
        let published = self.published.map_or(String::new(), |published| published.to_string());
        let floor = match self.measure {
            Measure::Modes { near } => format!("{}, {:.0}%", self.floor, 100.0 * near),
            Measure::Nll | Measure::BitsPerDim => self.floor.to_string(),
        };
        let verdict = if figure.meets_floor { "yes" } else { "**no**" };
        let threads = rayon::current_num_threads();
        let time = format!("{:.0} s on {threads}", figure.seconds);
        format!(
            "| `{}` | {} | {published} | {floor} | {verdict} | {time} | {} s |",
            self.name, figure.text, self.budget
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = include_str!("../../docs/results.md");

    #[test]
    fn every_row_has_a_data_set_a_model_and_one_line() {
        let plan: Plan = toml::from_str(include_str!("../results.toml")).unwrap();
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
