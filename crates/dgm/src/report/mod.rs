//! One self-contained page on how good a model is.

mod anomalies;
mod charts;
mod checks;
mod columns;
mod fidelity;
mod hierarchy;
mod rules;
mod shares;
mod text;
mod utility;
mod verdict;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use dgm_core::train::Validation;
use dgm_core::{Rng, Work};
use dgm_data::Data;
use dgm_table::{People, Variables};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::codec::Purpose;
use crate::{CopyCheck, Fitted, Result, SampleMetrics, Scoring};
use charts::Axis;
use checks::{Findings, MOST_ROWS};
use columns::{COLUMNS, Columns};
pub use verdict::{Check, Verdict};

/// The most images that are scored, and the most cells of a table: scoring can take a pass for each column.
const SCORED_IMAGES: usize = 1000;
const SCORED_CELLS: usize = 50_000;
/// Scoring images gets so many nominal seconds for each that the data has, going by the first few. It gets up to the
/// most in all if it needs that for enough rows.
const SECONDS_AN_IMAGE: f64 = 5e-4;
const MOST_SECONDS: f64 = 8.0;
const ENOUGH_SCORED: f64 = 100.0;
const PROBED: usize = 8;
/// The fewest samples of images or of a wide table.
const LEAST_SAMPLES: usize = 500;
const PICTURED: usize = 64;
/// Samples of more columns are slow to draw, so no more are drawn than the metrics take.
const NARROW: usize = 64;

/// The options of [`Fitted::report_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Reporting<'a> {
    /// The training rows, for the check for copying and to train a model on.
    pub train: Option<&'a Data>,
    /// Whether to print the cells of real rows, and real images. Otherwise they are named by their line.
    pub show_rows: bool,
}

/// How good a model is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// An HTML page, with no scripts or links.
    pub page: String,
    /// What its first screen says.
    pub verdict: Verdict,
}

fn figure(value: f64) -> String {
    match value.abs() {
        size if size == 0.0 || (1e-3..1e6).contains(&size) => {
            format!("{value:.*}", (3.0 - size.max(1e-3).log10().floor()).clamp(0.0, 4.0) as usize)
        }
        _ => format!("{value:.1e}"),
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn picture(title: &str, images: &Data, across: usize) -> Result<Markup> {
    let source = format!("data:image/png;base64,{}", STANDARD.encode(images.to_png(across)?));
    Ok(html! { figure { figcaption { (title) } img src=(source) alt=(title); } })
}

/// The first `count` rows.
fn first(rows: &Data, count: usize) -> Data {
    rows.select_rows(&Vec::from_iter(0..rows.rows().min(count)))
}

/// Up to `count` rows, at random.
fn some(rows: &Data, count: usize) -> Data {
    rows.select_rows(&Rng::seeded(0).choose(count, rows.rows()))
}

/// Such as "1 pair" or "2 pairs".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Fitted {
    /// An HTML page, with no scripts or links, that judges the model on `data`. Those had best be rows that it
    /// has not seen. The copying check needs the training rows: `train`, or else `data` if that is what they are.
    pub fn report(&self, data: &Data, train: Option<&Data>) -> Result<String> {
        Ok(self.report_with(data, Reporting { train, show_rows: false })?.page)
    }

    /// The same page, perhaps with real rows, and its [`Verdict`].
    pub fn report_with(
        &self,
        data: &Data,
        Reporting { train, show_rows }: Reporting,
    ) -> Result<Report> {
        let (info, is_audio) = (self.info(), data.clips().is_some());
        let encoded = self.manifest.pipeline.encode(data, Purpose::Training)?;
        let is_training = self.manifest.fingerprints.first() == Some(&encoded.fingerprint());
        let order = Rng::seeded(0).permutation(data.rows());
        let (mut findings, mut sections) = (Findings::of_audio(), Vec::new());
        if let Some(real) = data.text() {
            let train = if is_training { Some(real) } else { train.and_then(Data::text) };
            let (found, section) = self.judge_text(real, train)?;
            (findings, sections) = (found, vec![section]);
        } else if !is_audio {
            let (real, train) =
                (self.matched(data)?, train.map(|train| self.matched(train)).transpose()?);
            let train = if is_training { Some(&real) } else { train.as_ref() };
            let count = match self.entry.samples_slowly {
                true => self.most_samples(),
                false if self.is_of_a_table() && info.columns <= NARROW => {
                    real.rows().clamp(self.most_samples(), MOST_ROWS)
                }
                false => real.rows().clamp(LEAST_SAMPLES, self.most_samples()),
            };
            let hierarchy = self.manifest.pipeline.hierarchy();
            let (samples, wholes);
            if let Some(hierarchy) =
                hierarchy.filter(|own| own.children().len() == real.children().len())
            {
                let all = self.whole_samples(hierarchy, &real)?;
                (findings, wholes) =
                    self.judge_hierarchy(hierarchy, [&all, &real], train, show_rows)?;
                samples = some(&all, MOST_ROWS);
            } else {
                samples = self.samples_like(&some(train.unwrap_or(&real), MOST_ROWS), count)?;
                (findings, wholes) = (Findings::of(&samples, &real, train)?, None);
                let unjudged = hierarchy.map(|_| {
                    Check::unmade("links", "It needs the tables of children, which were not given.")
                });
                findings
                    .checks
                    .splice(findings.checks.len() - 1..findings.checks.len() - 1, unjudged);
            }
            let metrics =
                findings.metrics.take().map_or_else(|| SampleMetrics::of(&samples, &real), Ok)?;
            sections.extend([
                rules::section(&findings.rules, &self.rules()),
                self.samples_section(&samples, &some(&real, MOST_ROWS), show_rows)?,
                wholes.unwrap_or_default(),
                distances_section(&metrics, findings.copying),
            ]);
        }
        let verdict = self.verdict(findings.checks);
        let mut likelihood = None;
        if self.model.has_likelihood() {
            let most = if is_audio || !self.manifest.pipeline.rows_are_independent() {
                usize::MAX
            } else if self.is_of_a_table() {
                (SCORED_CELLS / info.columns.max(1)).max(200)
            } else if data.text().is_some() {
                SCORED_IMAGES
            } else {
                self.affordable_rows(data)?
            };
            let mut rows = order[..data.rows().min(most)].to_vec();
            rows.sort_unstable();
            let scored = if is_audio {
                data.clone()
            } else if data.text().is_some() {
                self.start_of_text(data)?
            } else {
                data.select_rows(&rows)
            };
            let anomalies = self.anomalies(&scored, Scoring::default())?;
            if !is_audio && data.text().is_none() {
                sections.push(self.anomalies_section(data, &rows, &anomalies, show_rows)?);
            }
            likelihood = Some(anomalies.likelihood);
        }
        let (count, example) = match data.text() {
            Some(text) => (text.lines().count(), "line"),
            None => (data.examples(), if is_audio { "clip" } else { "row" }),
        };
        let title = format!(
            "{} on {}",
            info.model,
            data.source().rsplit(['/', '\\']).next().unwrap_or_default()
        );
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (title) }
                    p.note {
                        "Judged against " (counted(count, &format!("real {example}"))) "."
                        @if is_training { " They are the training rows, so these figures flatter the model." }
                        @else if findings.were_seen { " Many are training rows, so these figures flatter the model." }
                    }
                    (verdict.section())
                    @for section in sections { (section) }
                    h2 { "Training" }
                    dl {
                        dt { "Model" } dd { (self.entry.about) }
                        dt { "Run" } dd { (info.parameters) " parameters, " (info.epochs) " epochs, " (format!("{:.0}", info.seconds)) " s, seed " (info.seed) }
                        @if let Some(likelihood) = &likelihood {
                            dt { "NLL" }
                            dd { (figure(likelihood.nll())) " ± " (figure(likelihood.stderr())) " nats a " (example) " (" (likelihood.kind) ", " (likelihood.measure) "; " (likelihood.method) ")"
                                @if likelihood.log_prob.len() < count { ", on " (likelihood.log_prob.len()) " of the " (example) "s" } }
                        }
                    }
                    (self.curves())
                }
            }
        };
        Ok(Report { page: page.into_string(), verdict })
    }

    /// How many rows of `data` there is time to score.
    fn affordable_rows(&self, data: &Data) -> Result<usize> {
        let some = first(data, PROBED);
        let (scored, work) = Work::of(|| self.score(&some, None));
        scored?;
        let each = work.seconds(2) / some.rows() as f64;
        let seconds = (SECONDS_AN_IMAGE * data.rows() as f64).max(ENOUGH_SCORED * each);
        Ok(((seconds.min(MOST_SECONDS) / each) as usize).clamp(PROBED, SCORED_IMAGES))
    }

    /// The `checks` of its samples, and those of the model itself.
    fn verdict(&self, mut checks: Vec<Check>) -> Verdict {
        let ending = match self.is_finished() {
            true => "Training came to its end.",
            false => {
                "The model is unfinished: its training was interrupted, so it may be poor, and gives no p-values."
            }
        };
        checks.insert(checks.len() - 1, Check::made("finished", self.is_finished(), ending));
        checks.extend(match self.sharing_risk() {
            Some(risk) => Some(Check::made("shareable", false, verdict::sentence(risk))),
            None => self.is_of_a_table().then(|| {
                Check::made("shareable", true, "The model holds no identifier that was recognised, and no value that fewer than five people have.")
            }),
        });
        Verdict { checks }
    }

    fn curves(&self) -> Markup {
        // The untrained model's loss would flatten the rest.
        let all = self.training.as_ref().map_or(&[][..], |state| state.validations());
        let shown = &all[usize::from(all.len() > 3)..];
        let curve = |title: String, value: &dyn Fn(&Validation) -> Option<f64>| {
            let points =
                Vec::from_iter(shown.iter().filter_map(|at| Some([at.step as f64, value(at)?])));
            let range = |axis: usize| {
                [f64::min, f64::max]
                    .map(|pick| points.iter().map(|point| point[axis]).reduce(pick).unwrap_or(0.0))
            };
            let steps =
                Axis { range: range(0), labels: range(0).map(|step| format!("step {step}")) };
            charts::curve(
                &title,
                &[steps, Axis { range: range(1), labels: range(1).map(figure) }],
                &points,
            )
        };
        html! {
            @match shown {
                [_, .., last] => div.charts {
                    (curve(format!("validation {}", self.model.validation_name()), &|at| Some(at.loss)))
                    @for name in last.training.keys() { (curve(format!("training {name}"), &|at| at.training.get(name).copied())) }
                },
                _ => p.note { "There are no curves: the run was too short, or the file was saved without its training state." },
            }
        }
    }

    fn samples_section(&self, samples: &Data, real: &Data, show_rows: bool) -> Result<Markup> {
        if real.schema().image.is_some() {
            return Ok(html! {
                h2 { "Images" }
                div.charts.wide {
                    @if show_rows { (picture("Real", &first(real, PICTURED), 8)?) }
                    (picture("Sampled", &first(samples, PICTURED), 8)?)
                }
            });
        }
        self.columns_section("Columns", samples, real, show_rows)
    }

    fn columns_section(
        &self,
        title: &str,
        samples: &Data,
        real: &Data,
        show_rows: bool,
    ) -> Result<Markup> {
        let variables = Variables::of(real, samples)?;
        let columns = Columns::new(&variables, People::of(real), self.sharing_risk().is_none());
        // The columns that a model is given are real cells, in its samples too.
        let modelled = self.manifest.pipeline.modelled_places();
        let pairs = columns.pairs(show_rows, |index| {
            show_rows
                || self.manifest.pipeline.conditions.is_none()
                || variables.sources[index].iter().all(|place| modelled.contains(place))
        });
        Ok(html! {
            h2 { (title) }
            p { b.real { "Real rows" } " beside " b.made { "samples" } ". The end bins hold whatever lies beyond them."
                @if variables.sources.len() > COLUMNS { " These are the first " (COLUMNS) " columns." } }
            div.charts { @for chart in columns.each() { (chart) } }
            @if !pairs.is_empty() {
                h2 { "Pairs" }
                p { "The numbers that depend most on each other: " b.real { "real rows" } " and " b.made { "samples" } "."
                    @if !show_rows { " Real rows are shaded squares, drawn only where five or more people are." } }
                div.charts.wide { @for chart in pairs { (chart) } }
            }
        })
    }
}

fn distances_section(metrics: &SampleMetrics, copying: Option<CopyCheck>) -> Markup {
    html! {
            h2 { "Distances" }
            dl {
                @if let Some((precision, recall)) = metrics.precision.zip(metrics.recall) {
                    dt { "Precision" } dd { (percent(precision)) " of samples lie among the rows." }
                    dt { "Recall" } dd { (percent(recall)) " of rows lie among the samples." }
                }
                dt { "MMD²" } dd { (figure(metrics.mmd)) ", where 0 is best." }
            @if let Some(check) = copying {
                dt { "Exact copies" } dd { (percent(check.copies)) " of samples equal a training row, as do " (percent(check.unseen_copies)) " of other real rows." }
            }
        }
    }
}
