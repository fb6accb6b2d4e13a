//! Counting arithmetic, as a measure of time that is the same on every run.
//!
//! Ops count what they do on their own thread, and `parallel` adds up the counts of the tasks that it hands out.

use std::cell::Cell;
use std::time::Instant;

/// The multiply-adds that one core does in a nominal second.
const RATE: f64 = 45e9;
/// What making an array costs, and writing each of its elements, in multiply-adds.
pub(crate) const ARRAY: usize = 25_000;
pub(crate) const ELEMENT: usize = 12;

thread_local!(static DONE: Cell<Work> = const { Cell::new(Work::NONE) });
thread_local!(static IS_TIMED: Cell<bool> = const { Cell::new(false) });

/// The cost of a computation, in multiply-adds or what takes as long. It follows from shapes, and not from the machine or the threads.
///
/// ```
/// use dgm_core::{Var, Work};
///
/// let x = Var::<f32>::zeros([512, 512]);
/// let (_, work) = Work::of(|| x.matmul(&x));
/// assert!(work.total >= 512 * 512 * 512 && work.seconds(4) < 0.5 * work.seconds(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// The cost of all its parts.
    pub total: u64,
    /// The cost of the longest chain of parts that each wait for the last.
    pub span: u64,
}

impl Work {
    pub(crate) const NONE: Self = Self { total: 0, span: 0 };

    /// The result of `run`, and the cost of its ops, which counts towards no enclosing measurement.
    pub fn of<R>(run: impl FnOnce() -> R) -> (R, Self) {
        let (outer, started) = (DONE.replace(Self::NONE), IS_TIMED.get().then(Instant::now));
        let result = run();
        let counted = DONE.replace(outer);
        (result, started.map_or(counted, |started| counted.lasting_since(started)))
    }

    /// The same by the clock, which also sees what no op counts. The current pool must be this thread alone, so that
    /// tasks run one after another. Nominal seconds are then real ones.
    pub fn timed<R>(run: impl FnOnce() -> R) -> (R, Self) {
        assert!(rayon::current_num_threads() == 1 && rayon::current_thread_index().is_some());
        let was_timed = IS_TIMED.replace(true);
        let measured = Self::of(run);
        IS_TIMED.set(was_timed);
        measured
    }

    /// An op adds as much to the span as to the total, so their difference is the time of the tasks that are off the longest chain.
    fn lasting_since(self, started: Instant) -> Self {
        let total = (started.elapsed().as_secs_f64() * RATE) as u64;
        Self { total, span: total.saturating_sub(self.total - self.span) }
    }

    /// How many times as fast it is on so many `cores` as on one.
    pub fn speed_up(self, cores: usize) -> f64 {
        self.seconds(1) / self.seconds(cores)
    }

    /// The nominal seconds that it takes on so many `cores`, by Brent's bound: span + (total − span) / cores.
    pub fn seconds(self, cores: usize) -> f64 {
        (self.span as f64 + (self.total - self.span) as f64 / cores as f64) / RATE
    }

    /// Counts work on this thread that no op does, as so many `multiply_adds`.
    pub fn charge(multiply_adds: usize) {
        count(multiply_adds);
    }

    /// The cost of both, done side by side.
    pub(crate) fn beside(self, other: Self) -> Self {
        Self { total: self.total + other.total, span: self.span.max(other.span) }
    }

    /// Counts it as the next thing that this thread has done.
    #[inline]
    pub(crate) fn count(self) {
        let Self { total, span } = DONE.get();
        DONE.set(Self {
            total: total.wrapping_add(self.total),
            span: span.wrapping_add(self.span),
        });
    }
}

/// Counts so many multiply-adds on this thread.
#[inline]
pub(crate) fn count(cost: usize) {
    Work { total: cost as u64, span: cost as u64 }.count();
}

#[test]
fn timed_work_has_the_longest_task_and_what_is_between_tasks_on_its_span() {
    let wait = |milliseconds| std::thread::sleep(std::time::Duration::from_millis(milliseconds));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (_, work) = pool.install(|| {
        Work::timed(|| {
            wait(20);
            crate::map_ranges(4, 1, |task| wait(10 + 10 * task.start as u64))
        })
    });
    // A sleep can only be late.
    let (total, span) = (work.seconds(1), work.seconds(usize::MAX));
    assert!(span >= 0.0599 && total - span >= 0.0599, "{total} {span}");
}
