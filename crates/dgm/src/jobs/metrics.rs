//! How a fitted model's samples compare with real rows.

use std::collections::BTreeSet;

use dgm_core::ndarray::Axis;
use dgm_core::{Layout, Rng};
use dgm_data::Data;
use dgm_eval::{FRECHET_COLUMNS, Features, TwoSample};
use dgm_table::{People, Scale, Variables};
use serde::Serialize;

use crate::codec::Draw;
use crate::{Fitted, Result};

/// The most rows on each side of a comparison.
const COMPARED: usize = 2000;
/// A model that needs a long chain or many passes for each sample is judged on only this many.
const CHAINS: usize = 256;
/// Fewer rows than this give only the MMD.
const LEAST: usize = 20;
/// The most images that features are trained on.
const TAUGHT: usize = 10_000;
const NEIGHBOURS: usize = 3;

/// Samples against real rows. See [`dgm_eval`] for each metric; those that are `None` need more rows.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SampleMetrics {
    /// What the metrics are computed on. It depends on the real rows alone, so models can be compared.
    pub features: &'static str,
    /// The squared maximum mean discrepancy; 0 is best.
    pub mmd: f64,
    /// The Fréchet distance; 0 is best.
    pub frechet: Option<f64>,
    /// The share of the samples that lie among the rows.
    pub precision: Option<f64>,
    /// The share of the rows that lie among the samples.
    pub recall: Option<f64>,
    /// For labelled images: from 1 up to the number of classes, which is best.
    pub classifier_score: Option<f64>,
    /// How often a classifier tells samples from rows; ½ is best.
    pub two_sample_accuracy: Option<f64>,
    /// The chance that it rates a real row as more real than a sample; ½ is best.
    pub two_sample_auroc: Option<f64>,
    /// The chance of so high an accuracy by guessing.
    pub two_sample_p_value: Option<f64>,
}

/// The figures of [`dgm_eval::Copying`].
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct CopyCheck {
    /// The chance that a sample lies nearer to a training row than an unseen row does; ½ is best.
    pub nearer: f64,
    /// The share of the samples that equal a training row.
    pub copies: f64,
    /// The share of the unseen rows that do.
    pub unseen_copies: f64,
    /// The share of the samples that equal one in all columns but one, at most.
    pub near_copies: f64,
    /// The share of the unseen rows that do.
    pub unseen_near_copies: f64,
    /// Whether `nearer` is clearly too high. Blurred samples make it so too, and may still pass.
    pub too_near: bool,
    /// Whether there is no clear sign of copying.
    pub passed: bool,
}

/// The places of the rows of `data` that are compared with at most `samples` samples, and of those that features are
/// trained on, if they are images.
fn divide(data: &Data, samples: usize) -> [Vec<usize>; 2] {
    let mut compared = Rng::seeded(0).permutation(data.rows());
    let has_features = data.schema().image.is_some() && data.rows() >= 2 * LEAST;
    let mut rest = compared
        .split_off((data.rows() / if has_features { 2 } else { 1 }).min(samples).min(COMPARED));
    rest.truncate(if has_features { TAUGHT } else { 0 });
    [compared, rest]
}

impl SampleMetrics {
    /// Compares `samples` with `data` of the same columns. A table's two-sample test is left out.
    pub(crate) fn of(samples: &Data, data: &Data) -> Result<Self> {
        let [real, taught] = divide(data, samples.rows()).map(|rows| data.select_rows(&rows));
        let samples =
            samples.select_rows(&Vec::from_iter(0..samples.rows().min(real.rows().max(LEAST))));
        let (scale, image) = (Scale::of(&real), data.schema().image);
        let [mut samples, mut real] =
            [samples, real].map(|rows| scale.apply(rows.as_array().view()));

        let mut metrics =
            SampleMetrics { features: "the columns, on one scale", ..SampleMetrics::default() };
        if let Some(layout) = image.filter(|_| taught.rows() > 0).map(Layout::images) {
            let (features, classifies) = features(&taught, layout, &scale)?;
            metrics.features = match classifies {
                true => {
                    "of a small classifier trained on the rows, so not comparable with published Inception figures"
                }
                false => {
                    "of a small autoencoder trained on the rows, so not comparable with published Inception figures"
                }
            };
            if classifies {
                metrics.classifier_score = Some(dgm_eval::classifier_score(
                    features.probabilities(samples.view())?.view(),
                )?);
            }
            (real, samples) = (features.of(real.view())?, features.of(samples.view())?);
        }
        let (real, samples) = (real.view(), samples.view());
        metrics.mmd = dgm_eval::mmd_squared(real, samples)?;
        if real.nrows() >= LEAST {
            let shares = dgm_eval::precision_recall(real, samples, NEIGHBOURS)?;
            (metrics.precision, metrics.recall) = (Some(shares.precision), Some(shares.recall));
            if image.is_some() {
                metrics.record(dgm_eval::two_sample_test(real, samples)?);
            }
            metrics.frechet = (real.ncols() <= FRECHET_COLUMNS)
                .then(|| dgm_eval::frechet_distance(real, samples))
                .transpose()?;
        }
        Ok(metrics)
    }

    fn record(&mut self, test: TwoSample) {
        [self.two_sample_accuracy, self.two_sample_auroc, self.two_sample_p_value] =
            [test.accuracy, test.auroc, test.p_value].map(Some);
    }
}

impl CopyCheck {
    /// Whether `samples` lie nearer to the `train` rows than `unseen` rows do. All have the same columns.
    pub(crate) fn of(samples: &Data, unseen: &Data, train: &Data) -> Result<Self> {
        let [samples, unseen] = [samples, unseen].map(|rows| {
            let order = Rng::seeded(0).permutation(rows.rows());
            rows.select_rows(&order[..rows.rows().min(COMPARED)])
        });
        // Identifiers are made up, and so would hide every copy.
        let places = Vec::from_iter(
            (0..train.width()).filter(|&place| train.schema().columns[place].notation.has_values()),
        );
        let scale = Scale::of(&if places.len() < train.width() {
            train.select_columns(&places)
        } else {
            train.clone()
        });
        let [train, unseen, samples] =
            [train, &unseen, &samples].map(|rows| rows.as_array().select(Axis(1), &places));
        let dgm_eval::Copying {
            nearer,
            copies,
            unseen_copies,
            near_copies,
            unseen_near_copies,
            too_near,
            passed,
            ..
        } = dgm_eval::copying_by(train.view(), unseen.view(), samples.view(), |rows| {
            scale.apply(rows)
        })?;
        Ok(Self {
            nearer,
            copies,
            unseen_copies,
            near_copies,
            unseen_near_copies,
            too_near,
            passed,
        })
    }
}

impl Fitted {
    /// Compares samples with `data`, which should not be the training rows.
    ///
    /// Images are compared by the [`Features`] of a classifier, or of an autoencoder if they have no labels. Those
    /// are trained on half of the images, or on more of many, and the rest are compared. The two-sample test of a table
    /// is [`dgm_eval::detect`] on its [`Variables`].
    pub fn judge_samples(&self, data: &Data) -> Result<SampleMetrics> {
        let data = self.matched(data)?;
        let real = data.select_rows(&divide(&data, self.most_samples())[0]);
        let samples = self.samples_like(&real, real.rows().max(LEAST))?;
        let mut metrics = SampleMetrics::of(&samples, &data)?;
        if data.schema().image.is_none() && real.rows() >= LEAST {
            let [of_real, of_samples] =
                Variables::of(&real, &samples)?.sides.map(|rows| rows.to_array());
            metrics.record(
                dgm_eval::detect(
                    of_real.view(),
                    of_samples.view(),
                    [People::of(&real).groups(), None],
                )?
                .test,
            );
        }
        Ok(metrics)
    }

    /// Whether samples lie nearer to the `train` rows than `unseen` rows do.
    pub fn check_copying(&self, train: &Data, unseen: &Data) -> Result<CopyCheck> {
        let (train, unseen) = (self.matched(train)?, self.matched(unseen)?);
        CopyCheck::of(&self.samples_like(&train, self.most_samples())?, &unseen, &train)
    }

    pub(crate) fn most_samples(&self) -> usize {
        if self.entry.samples_slowly { CHAINS } else { COMPARED }
    }

    /// `data` with the model's columns and shape, if the model can take it.
    pub(crate) fn matched(&self, data: &Data) -> Result<Data> {
        self.for_scoring(data)?;
        match data.clips() {
            _ if data.rows() == 0 => Err(dgm_core::Error::NoRows.into()),
            Some(_) => Err(data.error("there are no sample metrics for audio").into()),
            _ if data.text().is_some() => {
                Err(data.error("there are no sample metrics for text").into())
            }
            None => {
                let pipeline = &self.manifest.pipeline;
                let rows = pipeline.present(data)?.into_owned();
                // Samples are of the time that training saw, and next year's rows must not differ just by that.
                let moved = pipeline.codec().brought_back(&self.model, &rows);
                let rows = moved.map(|values| rows.with_values(values)).unwrap_or(Ok(rows))?;
                Ok(self.schema().image.into_iter().try_fold(rows, Data::with_shape)?)
            }
        }
    }

    /// Samples in the units of `real`, whose white a binarized model gives as 1.
    pub(crate) fn samples_like(&self, real: &Data, count: usize) -> Result<Data> {
        let (pipeline, samples) = (&self.manifest.pipeline, self.draw_like(real, count)?);
        Ok(match real.grey_levels().filter(|_| pipeline.is_binarized()) {
            Some(levels) => samples.with_values(samples.to_array() * (levels - 1) as f64)?,
            // The labels of sequences only tell one from the next.
            None if !pipeline.rows_are_independent() => samples.without_labels(),
            None => samples,
        })
    }

    /// Samples with the values of `real` in any given columns.
    pub(crate) fn draw_like(&self, real: &Data, count: usize) -> Result<Data> {
        let (pipeline, rng) = (&self.manifest.pipeline, &mut Rng::seeded(self.manifest.seed));
        let samples = match pipeline.conditions {
            None => self.sample(count.div_ceil(pipeline.rows_in_a_sample()), self.manifest.seed)?,
            Some(_) => {
                let (encoded, rows) = (
                    self.for_scoring(real)?,
                    Vec::from_iter(rng.permutation(real.rows()).into_iter().cycle().take(count)),
                );
                self.draw_rows(
                    &encoded.given_classes(&rows),
                    encoded.given.select(Axis(0), &rows).view(),
                    Draw::default(),
                    rng,
                )?
            }
        };
        Ok(samples)
    }
}

/// And whether they are a classifier's.
fn features(images: &Data, layout: Layout, scale: &Scale) -> Result<(Features, bool)> {
    let labelled = images
        .labels()
        .unwrap_or_default()
        .iter()
        .enumerate()
        .filter(|(_, label)| !label.is_empty());
    let (rows, labels): (Vec<_>, Vec<_>) = labelled.unzip();
    let names = Vec::from_iter(BTreeSet::from_iter(&labels));
    if names.len() < 2 || rows.len() < LEAST {
        return Ok((
            Features::of_autoencoder(scale.apply(images.to_array().view()).view(), layout)?,
            false,
        ));
    }
    let classes =
        Vec::from_iter(labels.iter().map(|label| names.partition_point(|name| *name < label)));
    Ok((
        Features::of_classifier(
            scale.apply(images.select_rows(&rows).to_array().view()).view(),
            layout,
            &classes,
        )?,
        true,
    ))
}
