//! Doing as much as a budget allows.

use std::time::Instant;

use dgm_core::Work;

use crate::Result;

/// What scoring held-out rows may take.
#[derive(Clone, Copy)]
pub(crate) enum Budget {
    Until(Instant),
    /// So many nominal seconds of two cores, which are the same on every run.
    Nominal(f64),
}

/// What `score` makes of as many of `rows` as the budget allows. Each part is sized by the pace of the one before.
pub(crate) fn in_parts<T, R>(
    mut rows: &[T],
    mut budget: Budget,
    score: impl Fn(&[T]) -> Result<R>,
) -> Result<Vec<R>> {
    // It takes 20 rows for a p-value among them to be under 0.05, and 100 for one under 0.01.
    let mut count = if let Budget::Until(_) = budget { 20 } else { 100 };
    let mut parts = Vec::new();
    while let Some(part @ [_, ..]) = rows.split_off(..count.min(rows.len())) {
        let started = Instant::now();
        let (scores, work) = Work::of(|| score(part));
        parts.push(scores?);
        let repeats = match &mut budget {
            Budget::Until(deadline) => deadline
                .saturating_duration_since(Instant::now())
                .div_duration_f64(started.elapsed()),
            Budget::Nominal(left) => {
                *left -= work.seconds(2);
                *left / work.seconds(2)
            }
        };
        count = part.len() * repeats.min(8.0) as usize;
    }
    Ok(parts)
}
