//! Watching a model work through batches of rows.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::map_ranges;

type Observer = Arc<dyn Fn(f64) + Send + Sync>;

thread_local!(static OBSERVER: Cell<Option<Observer>> = const { Cell::new(None) });

/// Runs `job`, and tells `observer` the fraction that is done of each pass that a model makes over rows, as when it scores,
/// samples or imputes them. A pass begins with 0, and any thread may report on it.
///
/// ```
/// use dgm_core::{Domain, Support, ndarray::Array2, observe_passes};
///
/// let (sender, fractions) = std::sync::mpsc::channel();
/// let (domain, rows) = (Domain::new(1, Support::Real), Array2::<f32>::zeros((8, 1)));
/// observe_passes(move |done| sender.send(done).unwrap(), || domain.map_batches(&rows, 2, 0, |_, _| ()))?;
/// let mut fractions = Vec::from_iter(fractions);
/// fractions.sort_by(f64::total_cmp);
/// assert_eq!(fractions, [0.0, 0.25, 0.5, 0.75, 1.0]);
/// # Ok::<(), dgm_core::Error>(())
/// ```
pub fn observe_passes<R>(
    observer: impl Fn(f64) + Send + Sync + 'static,
    job: impl FnOnce() -> R,
) -> R {
    let outer = OBSERVER.replace(Some(Arc::new(observer)));
    let result = job();
    OBSERVER.set(outer);
    result
}

/// [`map_ranges`] over batches of rows, as a pass that is observed. Passes within it are not.
pub(crate) fn map_pass<R: Send>(
    rows: usize,
    batch: usize,
    work: impl Fn(Range<usize>) -> R + Sync,
) -> Vec<R> {
    let (observer, done) = (OBSERVER.take(), AtomicUsize::new(0));
    observer.iter().for_each(|observer| observer(0.0));
    let results = map_ranges(rows, batch, |range| {
        let (count, result) = (range.len(), work(range));
        if let Some(observer) = &observer {
            observer((done.fetch_add(count, Relaxed) + count) as f64 / rows as f64);
        }
        result
    });
    OBSERVER.set(observer);
    results
}
