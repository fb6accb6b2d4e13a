//! The likelihood of each row under a fitted model.

use dgm_core::range::{COUNT, Each, Range};
use dgm_core::{Effort, Likelihood};
use dgm_data::Data;

use crate::codec::{AnyModel, Codec, Encoded, Purpose, Scores, sum_probabilities};
use crate::{Error, Fitted, Result, catalogue};

impl Fitted {
    /// The log-likelihood of each row or clip, in nats and in the data's own units. `samples` sets
    /// the effort behind a bound or an estimate. A row's score depends on that row alone.
    ///
    /// A model that is conditioned on labels gives ln p(x | label) for a row that has one, and
    /// ln Σ p(label) p(x | label) for a row that has none.
    pub fn score(&self, data: &Data, samples: Option<usize>) -> Result<Likelihood> {
        Ok(self
            .scores_by(data, samples, |codec, model, rows, effort| {
                codec.score(model, rows, effort)
            })?
            .likelihood)
    }

    /// The likelihoods, with every anomaly score.
    pub(super) fn scores(&self, data: &Data, samples: Option<usize>) -> Result<Scores> {
        self.scores_by(data, samples, |codec, model, rows, effort| {
            codec.anomalies(model, rows, effort)
        })
    }

    fn scores_by(
        &self,
        data: &Data,
        samples: Option<usize>,
        method: impl Fn(&dyn Codec, &AnyModel, &mut Encoded, Effort) -> Result<Scores>,
    ) -> Result<Scores> {
        Each(COUNT).check("samples", &samples)?;
        let mut rows = self.for_scoring(data)?;
        if self.entry.likelihood.is_none() {
            let others = catalogue::names(|entry| entry.likelihood.is_some());
            return Err(Error::Request(format!(
                "`{}` learns to make rows, and not how probable they are, so it has no likelihood to score rows by; evaluating it judges its samples, and these models have one: {others}",
                self.entry.name
            )));
        }
        let (effort, pipeline) = (self.effort(samples), &self.manifest.pipeline);
        let score = |rows: &mut Encoded| method(&*pipeline.codec(), &self.model, rows, effort);
        if rows.first_unlabelled().is_none() {
            let mut scores = score(&mut rows)?;
            scores.likelihood.method +=
                if pipeline.given_classes() == 0 { "" } else { ", given the label" };
            return Ok(scores);
        }
        let term = |class: usize| {
            rows.assumed_class = class;
            let mut likelihood = score(&mut rows)?.likelihood;
            likelihood.log_prob += pipeline.classes.share(class).ln();
            Ok(likelihood)
        };
        let mut likelihood = sum_probabilities((0..pipeline.classes.len()).map(term))?;
        likelihood.method += ", summed over the labels where a row has none";
        Ok(likelihood.into())
    }

    pub(super) fn effort(&self, samples: Option<usize>) -> Effort {
        Effort { samples, seed: self.manifest.seed }
    }

    pub(crate) fn for_scoring<'a>(&'a self, data: &'a Data) -> Result<Encoded<'a>> {
        self.manifest.pipeline.encode(data, Purpose::Scoring { seed: self.manifest.seed, draw: 0 })
    }
}
