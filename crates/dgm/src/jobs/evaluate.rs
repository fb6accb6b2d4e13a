//! How well a fitted model does on some rows.

use std::f64::consts::LN_2;

use dgm_core::{Dataset, Kind, Measure, Subset};
use dgm_data::{Data, Text};
use serde::Serialize;

use super::predict::NORMAL_REACH;
use crate::catalogue::OwnFigures;
use crate::{Fitted, Result, SampleMetrics};

/// How well a model fits some rows.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// How many rows, clips of audio or lines of text.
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
    /// Where Z is annealed, the NLL by reverse annealing, which errs the other way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nll_reverse: Option<f64>,
    /// For images and audio, the NLL in bits for each value; for text, for each character.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits_per_dim: Option<f64>,
    /// For word counts, e to the NLL of a word, given each document's length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub perplexity: Option<f64>,
    /// For a classifier, the share of the labelled rows that it gets wrong. For clusters, the share whose
    /// label is not the commonest in their cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_rate: Option<f64>,
    /// For a model whose labels are numbers, the root mean squared error of its predictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmse: Option<f64>,
    /// For such a model, the share of the labels that lie within its 90% intervals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    /// For an autoencoder with no likelihood, the squared error of a reconstructed row, in the
    /// model's units: from 0 to 1 for grey levels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub squared_error: Option<f64>,
    /// For a VQ-VAE, the share of its codes that the rows use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub codebook_use: Option<f64>,
    /// For a model with no likelihood, how its samples compare with the rows.
    #[serde(flatten)]
    pub samples: Option<SampleMetrics>,
}

impl Fitted {
    /// The mean of [`score`](Self::score) or, for a model with no likelihood, [sample metrics](Self::judge_samples); and
    /// whatever else the model can be judged by.
    pub fn evaluate(&self, data: &Data, samples: Option<usize>) -> Result<Evaluation> {
        let encoded = self.for_scoring(data)?;
        let error_rate = self.error_rate(data)?;
        let own =
            self.model.own_metrics().map(|model| model.figures(&encoded, self.effort(samples)));
        let OwnFigures { perplexity, codebook_use } = own.transpose()?.unwrap_or_default();
        let residuals = match self.model.regressor() {
            Some(model) => Some(model.residuals(&self.for_encoding(data)?)?),
            None => None,
        };
        let mean = |term: fn(&[f64; 2]) -> f64| {
            residuals
                .as_ref()
                .filter(|all| !all.is_empty())
                .map(|all| all.iter().map(term).sum::<f64>() / all.len() as f64)
        };
        let rmse = mean(|[error, _]| error * error).map(f64::sqrt);
        let coverage = mean(|[error, deviation]| (error.abs() <= NORMAL_REACH * deviation).into());
        let shared = Evaluation {
            error_rate,
            rmse,
            coverage,
            perplexity,
            codebook_use,
            ..Evaluation::default()
        };
        if !self.model.has_likelihood() && data.clips().is_some() {
            let method = "the most probable label of each clip".into();
            return Ok(Evaluation { rows: data.examples(), method, ..shared });
        }
        if !self.model.has_likelihood() {
            return Ok(Evaluation {
                rows: data.rows(),
                method: "samples against the rows".into(),
                squared_error: self.squared_error(&encoded)?,
                samples: Some(self.judge_samples(data)?),
                ..shared
            });
        }
        let (likelihood, schema) = (self.score(data, samples)?, &self.manifest.pipeline.schema);

        let has_bits = likelihood.measure == Measure::Mass
            && (schema.image.is_some() || schema.sample_rate.is_some() || schema.text.is_some());
        let dimensions = data.text().map_or(data.rows() * schema.width(), Text::characters);
        Ok(Evaluation {
            rows: likelihood.log_prob.len(),
            nll: Some(likelihood.nll()),
            stderr: Some(likelihood.stderr()),
            kind: Some(likelihood.kind),
            measure: Some(likelihood.measure),
            nll_reverse: likelihood.reverse_gap.map(|gap| likelihood.nll() + gap),
            bits_per_dim: has_bits.then(|| -likelihood.log_prob.sum() / (dimensions as f64 * LN_2)),
            method: likelihood.method,
            ..shared
        })
    }

    fn error_rate(&self, data: &Data) -> Result<Option<f64>> {
        let labels = data.labels().unwrap_or_default().iter().enumerate();
        let (indices, labels): (Vec<_>, Vec<_>) =
            labels.filter(|(_, label)| !label.is_empty()).unzip();
        let Some(model) =
            self.model.classifier().filter(|model| model.classes() > 0 && !labels.is_empty())
        else {
            return Ok(None);
        };
        let rows = &self.for_encoding(data)?;
        Ok(Some(match model.is_clustering() {
            true => {
                1.0 - dgm_eval::clustering_accuracy(
                    &model.predict(&Subset { of: rows, indices: &indices })?,
                    &labels,
                )?
            }
            false => model.error_rate(rows)?,
        }))
    }

    fn squared_error(&self, rows: &dyn Dataset<f32>) -> Result<Option<f64>> {
        let Some((encoder, decoder)) = self.model.encoder().zip(self.model.decoder()) else {
            return Ok(None);
        };
        let error =
            self.model.domain().mean_over(rows, self.model.batch_rows(), 0, |x, context| {
                (decoder.decode_batch(&encoder.encode_batch(x, context), context) - x)
                    .square()
                    .sum_each_row()
            });
        Ok(Some(error?))
    }
}
