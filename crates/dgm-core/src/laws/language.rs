//! Laws about sequences of tokens.

use std::collections::HashMap;

use ndarray::s;

use super::{Verdict, Violation, agree};
use crate::language::{LanguageModel, Tokens};
use crate::{Batches, Dataset, Result, Rng, Sample, Sequences, Var};

/// Every sequence whose probability is part of the total: those of any length if they end, and otherwise the longest.
pub fn all_sequences(tokens: Tokens) -> Sequences<f64> {
    let of_length = |length: usize| {
        let digit = move |row: usize, place| row / tokens.vocabulary.pow(place) % tokens.vocabulary;
        let spell = move |row| Vec::from_iter((0..length as u32).map(|place| digit(row, place)));
        (0..tokens.vocabulary.pow(length as u32)).map(spell)
    };
    let shortest = if tokens.ends { 0 } else { tokens.longest };
    Sequences::of_tokens((shortest..=tokens.longest).flat_map(of_length))
}

/// The probabilities that `log_prob` gives to [`all_sequences`] sum to 1 within `tolerance`, and the model's samples follow
/// them. A sequence scores the same alone as in a batch, and its reader gives the same logits however it is fed.
pub fn language_model(
    model: &(impl LanguageModel<f64> + Sample<f64>),
    log_prob: impl Fn(&dyn Dataset<f64>) -> Result<Vec<f64>>,
    tolerance: f64,
    rng: &mut Rng,
) -> Verdict {
    const SAMPLES: usize = 10_000;
    let all = all_sequences(model.tokens());
    let scores = log_prob(&all)?;
    agree("total probability", &[scores.iter().map(|score| score.exp()).sum()], &[1.0], tolerance)?;

    let (samples, mut counts) = (model.sample_sequences(SAMPLES, None, rng)?, HashMap::new());
    samples.tokens().iter().for_each(|sample| *counts.entry(sample).or_insert(0.0) += 1.0);
    for (sequence, score) in all.tokens().iter().zip(&scores) {
        let (found, expected) =
            (*counts.get(sequence).unwrap_or(&0.0), SAMPLES as f64 * score.exp());
        // The constant allows for the skew of small counts.
        if f64::abs(found - expected) > 5.0 * expected.sqrt() + 4.0 + tolerance * expected {
            let text = format!("{sequence:?} has {found} samples, not about {expected:.1}");
            return Err(Violation(text));
        }
    }
    for row in rng.choose(5, scores.len()) {
        let alone = log_prob(&Sequences::of_tokens([all.tokens()[row].clone()]))?;
        agree("score in a batch", &scores[row..=row], &alone, 1e-10)?;
    }

    let (_, context) = all.batches(scores.len(), rng).next().expect("one batch");
    let inputs = model.tokens().inputs(&context);
    let at_once = model.reader(&mut context.clone())(inputs.view());
    let mut read = model.reader(&mut context.clone());
    let steps = (0..inputs.ncols()).map(|step| read(inputs.slice(s![.., step..=step])));
    agree("logits of a cached reader", Var::concat_all(steps, 1).values(), at_once.values(), 1e-10)
}
