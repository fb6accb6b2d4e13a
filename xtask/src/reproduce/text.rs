//! Figures of models of text.

use std::collections::HashSet;

use anyhow::{Context, Result};
use dgm::Fitted;

use super::data::Splits;
use super::measure::Figure;

const SAMPLES: usize = 10_000;

/// The percentage of sampled lines that are distinct, and that copy a training line.
pub fn distinct(fitted: &Fitted, splits: &Splits, floor: f64) -> Result<Figure> {
    let samples = fitted.sample(SAMPLES, 0)?;
    let (samples, train) = samples.text().zip(splits.train.text()).context("it is not text")?;
    let [distinct, copies] =
        [HashSet::<_>::from_iter(samples.rows()).len(), samples.copies_of(train).copies]
            .map(|count| 100.0 * count as f64 / SAMPLES as f64);
    let text = format!("{distinct:.1}% distinct ↑, {copies:.0}% are training lines");
    Ok(Figure { rank: -distinct, text, meets_floor: distinct >= floor })
}
