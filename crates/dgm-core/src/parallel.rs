//! Handing work to rayon. All of it goes through one function that is not generic, so that rayon's
//! machinery is compiled once, and not again for every closure of every crate.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;

use crate::kernels::Precision;
use crate::{Ranks, Work};

/// The result of `task`, and its cost.
///
/// A task takes the `precision` of the thread that handed it out. That thread runs others' tasks while it waits, so it
/// sets its own precision, ranks and count of work aside.
fn run<R>(precision: Precision, task: impl FnOnce() -> R) -> (R, Work) {
    Work::of(|| Ranks::ALONE.share(|| precision.apply(task)))
}

#[inline(never)]
fn for_each_index(count: usize, work: &(dyn Fn(usize) + Sync)) {
    match count {
        // Without waking the pool, for the latency of a small job.
        1 => work(0),
        _ => {
            let precision = Precision::current();
            let each = (0..count).into_par_iter().map(|index| run(precision, || work(index)).1);
            run(Precision::Full, || each.reduce(|| Work::NONE, Work::beside)).0.count();
        }
    }
}

/// Applies `work` to each item, in parallel.
pub(crate) fn for_each<I: Send>(items: impl IntoIterator<Item = I>, work: &(dyn Fn(I) + Sync)) {
    let slots: Vec<_> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
    for_each_index(slots.len(), &|index| {
        let item = slots[index].lock().ok().and_then(|mut slot| slot.take());
        work(item.expect("each index comes once"));
    });
}

/// Runs both, in parallel if a thread is free.
#[inline(never)]
pub fn join(first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send)) {
    let precision = Precision::current();
    let ((first, second), _) = run(Precision::Full, || {
        rayon::join(|| run(precision, first).1, || run(precision, second).1)
    });
    first.beside(second).count();
}

/// Runs `work` on a thread of the pool, from where handing work to the others needs no system call.
#[inline(never)]
pub(crate) fn within_pool(work: &mut (dyn FnMut() + Send)) {
    rayon::scope(|_| work());
}

/// Applies `work`, in parallel, to consecutive ranges of at most `size` that cover `0..count`, and
/// returns the results in order.
pub fn map_ranges<R: Send>(
    count: usize,
    size: usize,
    work: impl Fn(Range<usize>) -> R + Sync,
) -> Vec<R> {
    let parts = count.div_ceil(size.max(1));
    map_parts(count, parts, 0..parts, &work)
}

/// The same for `some` of so many `parts`.
pub(crate) fn map_parts<R: Send>(
    count: usize,
    parts: usize,
    some: Range<usize>,
    work: &(impl Fn(Range<usize>) -> R + Sync),
) -> Vec<R> {
    map_each(some, |i| work(i * count / parts..(i + 1) * count / parts))
}

/// Applies `work` to each item, in parallel, and returns the results in order.
pub fn map_each<I: Send, R: Send>(
    items: impl ExactSizeIterator<Item = I>,
    work: impl Fn(I) -> R + Sync,
) -> Vec<R> {
    let mut results = Vec::from_iter((0..items.len()).map(|_| None));
    for_each(items.zip(&mut results), &|(item, result)| *result = Some(work(item)));
    results.into_iter().flatten().collect()
}
