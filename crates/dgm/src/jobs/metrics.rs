//! How a fitted model's samples compare with real rows.

use std::collections::BTreeSet;

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Layout, Rng};
use dgm_data::Data;
use dgm_eval::{FRECHET_COLUMNS, Features};
use dgm_table::Scale;
use serde::Serialize;

use crate::codec::Draw;
use crate::{Fitted, Result};

/// The most rows on each side of a comparison.
const COMPARED: usize = 2000;
/// A model that needs a long chain for each sample is judged on only this many.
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
    /// The chance of that by guessing.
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
    /// Whether none of these is clearly too high.
    pub passed: bool,
}

impl Fitted {
    /// Compares samples with `data`, which should not be the training rows.
    ///
    /// Images are compared by the [`Features`] of a classifier, or of an autoencoder if they have no labels. Those
    /// are trained on half of the images, or on more of many, and the rest are compared.
    pub fn judge_samples(&self, data: &Data) -> Result<SampleMetrics> {
        let (data, order) = (self.matched(data)?, Rng::seeded(0).permutation(data.rows()));
        let image = data.schema().image.filter(|_| data.rows() >= 2 * LEAST);
        let (compared, rest) = order
            .split_at((data.rows() / if image.is_some() { 2 } else { 1 }).min(self.most_samples()));
        let (real, taught) =
            (data.select_rows(compared), data.select_rows(&rest[..rest.len().min(TAUGHT)]));
        let scale = Scale::of(&real);
        let (mut samples, mut real) = (
            scale.apply(self.samples_like(&real, real.rows().max(LEAST))?.view()),
            scale.apply(real.to_array().view()),
        );

        let mut metrics =
            SampleMetrics { features: "the columns, on one scale", ..SampleMetrics::default() };
        if let Some(layout) = image.map(Layout::images) {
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
            let (shares, test) = (
                dgm_eval::precision_recall(real, samples, NEIGHBOURS)?,
                dgm_eval::two_sample_test(real, samples)?,
            );
            (metrics.precision, metrics.recall) = (Some(shares.precision), Some(shares.recall));
            (metrics.two_sample_accuracy, metrics.two_sample_p_value) =
                (Some(test.accuracy), Some(test.p_value));
            metrics.frechet = (real.ncols() <= FRECHET_COLUMNS)
                .then(|| dgm_eval::frechet_distance(real, samples))
                .transpose()?;
        }
        Ok(metrics)
    }

    /// Whether samples lie nearer to the `train` rows than `unseen` rows do.
    pub fn check_copying(&self, train: &Data, unseen: &Data) -> Result<CopyCheck> {
        let (train, mut order) = (self.matched(train)?, Rng::seeded(0).permutation(unseen.rows()));
        order.truncate(self.most_samples());
        let unseen = self.matched(unseen)?.select_rows(&order);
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
            [train.to_array(), unseen.to_array(), self.samples_like(&train, self.most_samples())?]
                .map(|rows| rows.select(Axis(1), &places));
        let dgm_eval::Copying {
            nearer,
            copies,
            unseen_copies,
            near_copies,
            unseen_near_copies,
            passed,
            ..
        } = dgm_eval::copying_by(train.view(), unseen.view(), samples.view(), |rows| {
            scale.apply(rows)
        })?;
        Ok(CopyCheck { nearer, copies, unseen_copies, near_copies, unseen_near_copies, passed })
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
            None => Ok(self
                .schema()
                .image
                .into_iter()
                .try_fold(self.manifest.pipeline.present(data)?.into_owned(), Data::with_shape)?),
        }
    }

    /// Samples in the units of `real`, whose white a binarized model gives as 1.
    fn samples_like(&self, real: &Data, count: usize) -> Result<Array2<f64>> {
        let levels =
            real.grey_levels().filter(|_| self.manifest.pipeline.is_binarized()).unwrap_or(2);
        Ok(self.draw_like(real, count)?.to_array() * (levels - 1) as f64)
    }

    /// Samples with the values of `real` in any given columns.
    pub(crate) fn draw_like(&self, real: &Data, count: usize) -> Result<Data> {
        let (pipeline, rng) = (&self.manifest.pipeline, &mut Rng::seeded(self.manifest.seed));
        let samples = match pipeline.conditions {
            None => self.sample(count, self.manifest.seed)?,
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
