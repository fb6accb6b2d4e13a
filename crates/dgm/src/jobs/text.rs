//! What jobs need of text: a split, a baseline, and a count of copies.

use std::collections::HashMap;

use dgm_core::{Kind, Likelihood, Measure};
use dgm_data::{Copies, Data, Text, TextMode};

use crate::codec::{UNICODE, boundary};
use crate::{Fitted, Result};

/// The most bytes of a stream that models are compared on.
const TEST_BYTES: usize = 100_000;

/// If `data` is a stream, its last fifth or less, and the text before that.
pub(super) fn hold_out_end(data: &Data) -> Result<Option<[Data; 2]>> {
    let Some(text) = data.text().filter(|text| text.mode() == TextMode::Whole) else {
        return Ok(None);
    };
    let all = text.as_str();
    let (train, test) = all.split_at(boundary(all, all.len() - (all.len() / 5).min(TEST_BYTES)));
    if test.chars().nth(9).is_none() {
        return Err(data.error("it is too short for a comparison").into());
    }
    let passage = |text| Data::from_text(data.source(), TextMode::Whole, [text]);
    Ok(Some([passage(test)?, passage(train)?]))
}

/// The likelihood of each line of `test` if its characters are independent, and as frequent as in `train`. One more
/// count is shared among all of Unicode.
pub(super) fn independent_characters(train: &Text, test: &Text) -> Likelihood {
    let mut counts = HashMap::new();
    train.as_str().chars().for_each(|character| *counts.entry(character).or_insert(0.0) += 1.0);
    let total = train.characters() as f64 + 1.0;
    let log_prob =
        |character| ((counts.get(&character).unwrap_or(&0.0) + 1.0 / UNICODE as f64) / total).ln();
    let lines = test.lines().map(|line| line.chars().map(log_prob).sum());
    Likelihood::new(lines.collect(), Kind::Exact, Measure::Mass, "closed form")
}

impl Fitted {
    /// For a model of text, how many of the lines of `count` samples are lines of `train`. To see what share is natural,
    /// count those of unseen text with [`Text::copies_of`].
    pub fn count_copies(&self, train: &Data, count: usize, seed: u64) -> Result<Copies> {
        let train = train.matching(self.schema())?;
        let refusal = || train.error("copies of lines are counted only in text");
        let training = train.text().ok_or_else(refusal)?;
        Ok(self.sample(count, seed)?.text().ok_or_else(refusal)?.copies_of(training))
    }
}
