//! The likelihood of each row under a fitted model.

use dgm_ar::WaveNet;
use dgm_core::{Effort, Kind, Likelihood, Measure, log_add_exp};
use dgm_data::Data;

use crate::pipeline::{Encoded, Purpose};
use crate::{Error, Fitted, Result, catalogue};

/// Dequantisations behind a flow's bound, unless more are asked for.
pub(crate) const DEQUANTISATIONS: usize = 16;

impl Fitted {
    /// The log-likelihood of each row or clip, in nats and in the data's own units. `samples` sets
    /// the effort behind a bound or an estimate. A row's score depends on that row alone.
    ///
    /// A model that is conditioned on labels gives ln p(x | label) for a row that has one, and
    /// ln Σ p(label) p(x | label) for a row that has none.
    pub fn score(&self, data: &Data, samples: Option<usize>) -> Result<Likelihood> {
        dgm_core::Error::require_count("samples", samples.unwrap_or(1))?;
        let mut encoded = self.for_scoring(data)?;
        if let Some((table, modelled)) = self.table() {
            return Ok(table.score(modelled.gather(&encoded.data).view())?.likelihood);
        }
        if let Some(wavenet) = self.model::<WaveNet>() {
            return score_clips(wavenet, data);
        }
        let (effort, pipeline) =
            (Effort { samples, seed: self.manifest.seed }, &self.manifest.pipeline);
        let score = |encoded: &Encoded| self.score_encoded(encoded, effort);
        let mut likelihood;
        if encoded.first_unlabelled().is_some() {
            let term = |class: usize| {
                encoded.assumed_class = class;
                let mut likelihood = in_own_units(&mut encoded, effort, score)?;
                likelihood.log_prob += pipeline.classes.share(class).ln();
                Ok(likelihood)
            };
            likelihood = sum((0..pipeline.classes.len()).map(term))?;
            likelihood.method += ", summed over the labels where a row has none";
        } else {
            likelihood = in_own_units(&mut encoded, effort, score)?;
            likelihood.method +=
                if pipeline.given_classes() == 0 { "" } else { ", given the label" };
        }
        Ok(likelihood)
    }

    pub(crate) fn for_scoring<'a>(&'a self, data: &'a Data) -> Result<Encoded<'a>> {
        self.manifest.pipeline.encode(data, Purpose::Scoring { seed: self.manifest.seed, draw: 0 })
    }

    pub(crate) fn score_encoded(&self, encoded: &Encoded, effort: Effort) -> Result<Likelihood> {
        let refusal = || {
            let others = catalogue::names(|entry| entry.likelihood.is_some()).join(", ");
            Error::Request(format!(
                "`{}` learns to make rows, and not how probable they are, so it has no likelihood to score rows by; `dgm eval` judges its samples, and these models have one: {others}",
                self.entry.name
            ))
        };
        Ok(self.model.score(encoded, effort).ok_or_else(refusal)??)
    }
}

/// What `score` makes of the model's rows, in the data's own units. A level's probability is the mean density over its
/// bin, so the log of a sample mean is a lower bound in expectation.
pub(crate) fn in_own_units(
    encoded: &mut Encoded,
    effort: Effort,
    score: impl Fn(&Encoded) -> Result<Likelihood>,
) -> Result<Likelihood> {
    let is_dequantised = encoded.is_dequantised();
    let mut term = |draw: usize| {
        encoded.purpose = Purpose::Scoring { seed: effort.seed, draw: draw as u64 };
        let mut likelihood = score(encoded)?;
        likelihood.log_prob += &encoded.log_corrections();
        likelihood.measure = encoded.measure();
        Ok(likelihood)
    };
    if !is_dequantised {
        return term(0);
    }
    let mut first = term(0)?;
    if first.kind != Kind::Exact {
        // The effort has gone into the model's own bound or estimate.
        first.method += ", at one dequantisation";
        return Ok(first);
    }
    let draws = effort.samples.unwrap_or(DEQUANTISATIONS);
    let mut likelihood = sum([Ok(first)].into_iter().chain((1..draws).map(term)))?;
    likelihood.log_prob -= (draws as f64).ln();
    (likelihood.kind, likelihood.method) =
        (Kind::Bound, format!("dequantisation, {draws} samples"));
    Ok(likelihood)
}

/// The first likelihood, with each other's probability of a row added to its own.
fn sum(mut terms: impl Iterator<Item = Result<Likelihood>>) -> Result<Likelihood> {
    let first = terms.next().expect("at least one term")?;
    terms.try_fold(first, |mut all, term| {
        all.log_prob.zip_mut_with(&term?.log_prob, |all, &term| *all = log_add_exp(*all, term));
        Ok(all)
    })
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
    Ok(Likelihood::new(log_prob, Kind::Exact, Measure::Mass, "closed form, of μ-law levels"))
}
