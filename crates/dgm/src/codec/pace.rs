//! Doing as much as a deadline allows.

use std::time::Instant;

use crate::Result;

/// With fewer held-out rows than this, no p-value among them could be under 0.05.
const LEAST_ROWS: usize = 20;

/// What `score` makes of as many of `rows` as there is time for. Each part is sized by the pace of the one before.
pub(crate) fn in_parts<T, R>(
    mut rows: &[T],
    deadline: Option<Instant>,
    score: impl Fn(&[T]) -> Result<R>,
) -> Result<Vec<R>> {
    let (mut parts, mut count) = (Vec::new(), deadline.map_or(rows.len(), |_| LEAST_ROWS));
    while let Some(part @ [_, ..]) = rows.split_off(..count.min(rows.len())) {
        let started = Instant::now();
        parts.push(score(part)?);
        let left = deadline.unwrap_or(started).saturating_duration_since(Instant::now());
        count = part.len() * left.div_duration_f64(started.elapsed()).min(8.0) as usize;
    }
    Ok(parts)
}
