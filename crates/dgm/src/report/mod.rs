//! One self-contained page on how good a model is.

mod anomalies;
mod charts;
mod checks;
mod columns;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use dgm_core::Rng;
use dgm_core::train::Validation;
use dgm_data::Data;
use dgm_table::People;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::codec::Purpose;
use crate::{CopyCheck, Fitted, Result, Scoring};
use charts::Axis;
pub use checks::Check;
use columns::{COLUMNS, Columns};

/// The most rows that are drawn, or scored if they are images or a table.
const DRAWN: usize = 2000;
const SCORED: [usize; 2] = [1000, 100_000];
const PICTURED: usize = 64;
/// The options of [`Fitted::report_with`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Reporting<'a> {
    /// The training rows, for the check for copying.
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
    /// The verdicts at its top.
    pub checks: Vec<Check>,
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

impl Fitted {
    /// An HTML page, with no scripts or links, that judges the model on `data`. Those had best be rows that it
    /// has not seen. The copying check needs the training rows: `train`, or else `data` if that is what they are.
    pub fn report(&self, data: &Data, train: Option<&Data>) -> Result<String> {
        Ok(self.report_with(data, Reporting { train, show_rows: false })?.page)
    }

    /// The same page, perhaps with real rows, and its verdicts.
    pub fn report_with(
        &self,
        data: &Data,
        Reporting { train, show_rows }: Reporting,
    ) -> Result<Report> {
        let (info, is_audio) = (self.info(), data.clips().is_some());
        let encoded = self.manifest.pipeline.encode(data, Purpose::Training)?;
        let is_training = self.manifest.fingerprints.first() == Some(&encoded.fingerprint());
        let order = Rng::seeded(0).permutation(data.rows());
        let copying = if is_audio { None } else { self.copying(data, train, is_training)? };
        let checks = checks::of(self, copying);
        let mut sections = vec![checks::section(&checks), self.training_section()];
        if !is_audio {
            let real = self.matched(&data.select_rows(&order[..data.rows().min(DRAWN)]))?;
            sections.extend([
                self.samples_section(&real, show_rows)?,
                self.tests_section(data, copying)?,
            ]);
        }
        let mut likelihood = None;
        if self.model.has_likelihood() {
            let most = if is_audio || !self.manifest.pipeline.rows_are_independent() {
                usize::MAX
            } else {
                SCORED[usize::from(info.columns < 256)]
            };
            let mut rows = order[..data.rows().min(most)].to_vec();
            rows.sort_unstable();
            let scored = if is_audio { data.clone() } else { data.select_rows(&rows) };
            let anomalies = self.anomalies(&scored, Scoring::default())?;
            if !is_audio {
                sections.push(self.anomalies_section(data, &rows, &anomalies, show_rows)?);
            }
            likelihood = Some(anomalies.likelihood);
        }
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
                    dl {
                        dt { "Model" } dd { (self.entry.about) }
                        dt { "Training" } dd { (info.parameters) " parameters, " (info.epochs) " epochs, " (format!("{:.0}", info.seconds)) " s, seed " (info.seed) }
                        dt { "Rows" } dd { (data.rows()) @if is_training { ". They are the training rows, so these figures flatter the model." } }
                        @if let Some(likelihood) = &likelihood {
                            dt { "NLL" }
                            dd { (figure(likelihood.nll())) " ± " (figure(likelihood.stderr())) " nats a row (" (likelihood.kind) ", " (likelihood.measure) "; " (likelihood.method) ")" }
                        }
                    }
                    @for section in sections { (section) }
                }
            }
        };
        Ok(Report { page: page.into_string(), checks })
    }

    fn training_section(&self) -> Markup {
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
            h2 { "Training" }
            @match shown {
                [_, .., last] => div.charts {
                    (curve(format!("validation {}", self.model.validation_name()), &|at| Some(at.loss)))
                    @for name in last.training.keys() { (curve(format!("training {name}"), &|at| at.training.get(name).copied())) }
                },
                _ => p.note { "There are no curves: the run was too short, or the file was saved without its training state." },
            }
        }
    }

    fn samples_section(&self, real: &Data, show_rows: bool) -> Result<Markup> {
        if real.schema().image.is_some() {
            return Ok(html! {
                h2 { "Images" }
                div.charts.wide {
                    @if show_rows { (picture("Real", &first(real, PICTURED), 8)?) }
                    (picture("Sampled", &self.draw_like(real, PICTURED)?, 8)?)
                }
            });
        }
        let columns =
            Columns::new(real, &self.draw_like(real, self.most_samples())?, self.schema());
        let pairs = columns.pairs();
        Ok(html! {
            h2 { "Columns" }
            p { b.real { "Real rows" } " beside " b.made { "samples" } ". The end bins hold whatever lies beyond them."
                @if real.width() > COLUMNS { " These are the first " (COLUMNS) " columns." } }
            div.charts { @for chart in columns.each() { (chart) } }
            @if !pairs.is_empty() {
                h2 { "Pairs" }
                p { "The numbers that depend most on each other: " b.real { "real rows" } " and " b.made { "samples" } "." }
                div.charts.wide { @for chart in pairs { (chart) } }
            }
        })
    }

    fn copying(
        &self,
        data: &Data,
        train: Option<&Data>,
        is_training: bool,
    ) -> Result<Option<CopyCheck>> {
        match train.filter(|_| !is_training) {
            Some(train) => self.check_copying(train, data).map(Some),
            // With only the training rows at hand, a few people are set aside to show how near real rows lie to the rest.
            None if is_training && data.rows() >= 20 => {
                let [few, rest] =
                    People::of(data).hold_out((data.rows() / 5).min(DRAWN), &mut Rng::seeded(0));
                self.check_copying(&data.select_rows(&rest), &data.select_rows(&few)).map(Some)
            }
            None => Ok(None),
        }
    }

    fn tests_section(&self, data: &Data, copying: Option<CopyCheck>) -> Result<Markup> {
        let metrics = self.judge_samples(data)?;
        Ok(html! {
            h2 { "Two-sample test" }
            dl {
                @if let Some((accuracy, p_value)) = metrics.two_sample_accuracy.zip(metrics.two_sample_p_value) {
                    dt { "Told apart" } dd { "A small classifier is right about " (percent(accuracy)) " of rows and samples, where 50% is best; p = " (figure(p_value)) "." }
                }
                @if let Some((precision, recall)) = metrics.precision.zip(metrics.recall) {
                    dt { "Precision" } dd { (percent(precision)) " of samples lie among the rows." }
                    dt { "Recall" } dd { (percent(recall)) " of rows lie among the samples." }
                }
                dt { "MMD²" } dd { (figure(metrics.mmd)) ", where 0 is best." }
            }
            h2 { "Copying" }
            @match copying {
                Some(check) => dl {
                    dt { "Exact copies" } dd { (percent(check.copies)) " of samples equal a training row, as do " (percent(check.unseen_copies)) " of other real rows." }
                    dt { "Near copies" } dd { (percent(check.near_copies)) " of samples differ from one in a column at most, as do " (percent(check.unseen_near_copies)) " of other real rows." }
                    dt { "Nearness" } dd { "A sample is nearer than a real row to the training rows " (percent(check.nearer)) " of the time. Much over 50% means copying." }
                },
                None => p { "This needs the training rows, which were not given." },
            }
            p.note { "Passing these checks is no formal guarantee of privacy." }
        })
    }
}
