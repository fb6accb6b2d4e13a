//! Likelihoods and sample metrics of a fitted model.

use std::f64::consts::LN_2;

use dgm_ar::WaveNet;
use dgm_core::{Context, Dataset, Effort, Kind, Likelihood, Measure, Rng, log_add_exp};
use dgm_data::Data;
use serde::Serialize;

use crate::pipeline::{Encoded, Purpose};
use crate::{Error, Fitted, Result, catalogue};

/// Dequantisations behind a flow's bound, unless more are asked for.
const DEQUANTISATIONS: usize = 16;

/// How well a model fits some rows.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// How many rows, or clips of sound.
    pub rows: usize,
    /// The mean negative log-likelihood in nats, unless the model has none.
    pub nll: Option<f64>,
    /// Its standard error.
    pub stderr: Option<f64>,
    /// How far it can be trusted.
    pub kind: Option<Kind>,
    /// What it is a likelihood of.
    pub measure: Option<Measure>,
    /// How the figures were computed.
    pub method: String,
    /// For images and sound, the NLL in bits for each value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits_per_dim: Option<f64>,
    /// For a model with no likelihood, the squared maximum mean discrepancy of its samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mmd: Option<f64>,
}

impl Fitted {
    /// The log-likelihood of each row or clip, in nats and in the data's own units. `samples` sets
    /// the effort behind a bound or an estimate. A row's score depends on that row alone.
    ///
    /// A model that is conditioned on labels gives ln p(x | label) for a row that has one, and
    /// ln Σ p(label) p(x | label) for a row that has none.
    pub fn score(&self, data: &Data, samples: Option<usize>) -> Result<Likelihood> {
        dgm_core::Error::require_count("samples", samples.unwrap_or(1))?;
        let (mut encoded, seed) = (self.for_scoring(data)?, self.manifest.seed);
        if let Some(wavenet) = self.model.as_wavenet() {
            return score_clips(wavenet, data);
        }
        let (effort, classes) = (Effort { samples, seed }, &self.manifest.pipeline.classes);
        let mut likelihood;
        if encoded.is_dequantised() {
            // A level's probability is the mean density over its bin, so the log of a sample mean
            // is a lower bound in expectation.
            let draws = samples.unwrap_or(DEQUANTISATIONS);
            likelihood = self.mixture(
                &mut encoded,
                effort,
                &vec![1.0 / draws as f64; draws],
                |encoded, draw| {
                    encoded.purpose = Purpose::Scoring { seed, draw: draw as u64 };
                },
            )?;
            (likelihood.kind, likelihood.method) =
                (Kind::Bound, format!("dequantisation, {draws} samples"));
        } else if encoded.first_unlabelled().is_some() {
            let shares = Vec::from_iter((0..classes.len()).map(|class| classes.share(class)));
            likelihood = self.mixture(&mut encoded, effort, &shares, |encoded, class| {
                encoded.assumed_class = class
            })?;
            likelihood.method += ", summed over the labels where a row has none";
        } else {
            likelihood = self.score_encoded(&encoded, effort)?;
            likelihood.method += if classes.is_empty() { "" } else { ", given the label" };
        }
        likelihood.log_prob += &encoded.log_corrections();
        Ok(Likelihood { measure: encoded.measure(), ..likelihood })
    }

    /// The mean of [`score`](Self::score) or, for a model with no likelihood, a sample metric.
    pub fn evaluate(&self, data: &Data, samples: Option<usize>) -> Result<Evaluation> {
        if self.entry.likelihood.is_none() {
            let method = "unbiased MMD² of samples against the rows".into();
            return Ok(Evaluation {
                rows: data.rows(),
                method,
                mmd: Some(self.mmd(data)?),
                ..Evaluation::default()
            });
        }
        let (likelihood, schema) = (self.score(data, samples)?, self.schema());
        let has_bits = likelihood.measure == Measure::Mass
            && (schema.image.is_some() || schema.sample_rate.is_some());
        Ok(Evaluation {
            rows: likelihood.log_prob.len(),
            nll: Some(likelihood.nll()),
            stderr: Some(likelihood.stderr()),
            kind: Some(likelihood.kind),
            measure: Some(likelihood.measure),
            bits_per_dim: has_bits.then(|| {
                -likelihood.log_prob.sum() / ((data.rows() * schema.width()) as f64 * LN_2)
            }),
            method: likelihood.method,
            mmd: None,
        })
    }

    pub(crate) fn for_scoring<'a>(&'a self, data: &'a Data) -> Result<Encoded<'a>> {
        self.manifest.pipeline.encode(data, Purpose::Scoring { seed: self.manifest.seed, draw: 0 })
    }

    fn score_encoded(&self, encoded: &Encoded, effort: Effort) -> Result<Likelihood> {
        let refusal = || {
            let others = catalogue::names(|entry| entry.likelihood.is_some()).join(", ");
            Error::Request(format!(
                "`{}` only makes samples, and has no likelihood to score rows by; these have one: {others}",
                self.entry.name
            ))
        };
        Ok(self.model.score(encoded, effort).ok_or_else(refusal)??)
    }

    /// ln Σᵢ weightᵢ · p(the rows as `vary` presents them for i).
    fn mixture(
        &self,
        encoded: &mut Encoded,
        effort: Effort,
        weights: &[f64],
        vary: impl Fn(&mut Encoded, usize),
    ) -> Result<Likelihood> {
        let mut term = |index: usize| {
            vary(encoded, index);
            let likelihood = self.score_encoded(encoded, effort)?;
            Ok::<_, Error>(Likelihood {
                log_prob: likelihood.log_prob + weights[index].ln(),
                ..likelihood
            })
        };
        let mut sum = term(0)?;
        for index in 1..weights.len() {
            sum.log_prob
                .zip_mut_with(&term(index)?.log_prob, |sum, &term| *sum = log_add_exp(*sum, term));
        }
        Ok(sum)
    }

    /// In the model's units, where columns have one scale.
    fn mmd(&self, data: &Data) -> Result<f64> {
        let some_of = |data: &Data| {
            let mut rows = Rng::seeded(0).permutation(data.rows());
            rows.truncate(dgm_eval::MMD_ROWS);
            let batch = self.for_scoring(data)?.batch(&rows, &mut Context::at(0, 0..rows.len()));
            Ok::<_, Error>(batch.matrix().mapv(f64::from))
        };
        let (real, samples) =
            (some_of(data)?, some_of(&self.sample(dgm_eval::MMD_ROWS, self.manifest.seed)?)?);
        Ok(dgm_eval::mmd_squared(real.view(), samples.view())?)
    }
}

fn score_clips(wavenet: &WaveNet, data: &Data) -> Result<Likelihood> {
    let levels = Vec::from_iter(data.column(0).into_iter().map(|level| level as f32));
    let (mut rest, mut clips) = (&levels[..], Vec::new());
    for &length in data.clips().unwrap_or(&[levels.len()]) {
        clips.extend(rest.split_off(..length));
    }
    let scores =
        dgm_core::map_ranges(clips.len(), 1, |clip| wavenet.clip_log_prob(clips[clip.start]));
    let log_prob = scores.into_iter().collect::<Result<_, _>>()?;
    Ok(Likelihood {
        log_prob,
        kind: Kind::Exact,
        measure: Measure::Mass,
        method: "closed form, of μ-law levels".into(),
        shared_error: 0.0,
    })
}
