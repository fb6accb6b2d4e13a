//! Sharing one computation among processes.
//!
//! Every rank runs the same program on the same data. Where the work is in independent parts, each takes some of
//! them, and they exchange the results in order. So each ends with the bits that it would have had alone.

use std::cell::Cell;
use std::ops::Range;

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Real, Result, Shape, Var, Work, parallel};

thread_local!(static CURRENT: Cell<Ranks> = const { Cell::new(Ranks::ALONE) });

/// How processes reach each other, as an MPI communicator does. It is called from any thread, but from one at a time.
pub trait Communicator: Sync {
    /// The number of this process, from 0.
    fn rank(&self) -> usize;

    /// How many processes there are.
    fn size(&self) -> usize;

    /// Copies the `bytes` of process `root` into those of every other. All call it, with the same length.
    fn broadcast(&self, root: usize, bytes: &mut [u8]);
}

struct Alone;

impl Communicator for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn broadcast(&self, _: usize, _: &mut [u8]) {}
}

/// The processes that [train a model together](crate::Trainer::ranks). All must call the same methods in the same order, so
/// a program that meets an error on one rank has to end the others.
#[derive(Clone, Copy)]
pub struct Ranks(&'static dyn Communicator);

impl Default for Ranks {
    fn default() -> Self {
        Self::ALONE
    }
}

impl Ranks {
    /// This process by itself.
    pub const ALONE: Self = Self(&Alone);

    /// The processes of `communicator`.
    pub fn new(communicator: &'static dyn Communicator) -> Self {
        Self(communicator)
    }

    /// The number of this process, from 0.
    pub fn rank(self) -> usize {
        self.0.rank()
    }

    /// How many processes there are.
    pub fn size(self) -> usize {
        self.0.size()
    }

    /// Runs `work`, whose shards and [passes over rows](crate::Domain::values_over) are divided among the ranks.
    /// What it does must not depend on the rank or on the clock.
    pub fn share<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Ranks);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _outer = Restore(CURRENT.replace(self));
        work()
    }

    /// The `value` of rank 0. It travels as JSON, so its numbers must be finite.
    pub fn first<V: Serialize + DeserializeOwned>(self, value: V) -> V {
        if self.size() == 1 { value } else { self.of(0, &value) }
    }

    /// The `value` of each rank, likewise.
    pub fn gather<V: Serialize + DeserializeOwned>(self, value: V) -> Vec<V> {
        match self.size() {
            1 => vec![value],
            size => (0..size).map(|root| self.of(root, &value)).collect(),
        }
    }

    /// Fails on every rank unless all have the same `value`. `what` names it in the message.
    pub fn require_same<V: Serialize + DeserializeOwned + PartialEq>(
        self,
        what: &str,
        value: V,
    ) -> Result<()> {
        let all = self.gather(value);
        match all.iter().position(|own| *own != all[0]) {
            Some(rank) => Err(Error::Unsupported(format!("ranks 0 and {rank} differ in {what}"))),
            None => Ok(()),
        }
    }

    fn of<V: Serialize + DeserializeOwned>(self, root: usize, value: &V) -> V {
        let mut bytes = match self.rank() == root {
            true => serde_json::to_vec(value).expect("plain data"),
            false => Vec::new(),
        };
        let mut length = (bytes.len() as u64).to_le_bytes();
        self.broadcast(root, &mut length);
        bytes.resize(u64::from_le_bytes(length) as usize, 0);
        self.broadcast(root, &mut bytes);
        serde_json::from_slice(&bytes).expect("the ranks are at the same place in the same program")
    }

    pub(crate) fn broadcast(self, root: usize, bytes: &mut [u8]) {
        self.0.broadcast(root, bytes);
    }

    /// Those that share this thread's work, if it is in so many `parts`. Each does a single part for itself.
    pub(crate) fn for_parts(parts: usize) -> Self {
        if parts > 1 { CURRENT.get() } else { Self::ALONE }
    }

    /// Which of so many `parts` are those of `rank`.
    pub(crate) fn parts_of(self, rank: usize, parts: usize) -> Range<usize> {
        rank * parts / self.size()..(rank + 1) * parts / self.size()
    }

    /// The array of each of these `shapes`, which one rank makes for all.
    pub(crate) fn map_arrays<T: Real>(
        shapes: &[Shape],
        make: impl Fn(usize) -> Var<T> + Sync,
    ) -> Vec<Var<T>> {
        let ranks = Self::for_parts(shapes.len());
        let mut arrays = ranks.map_own_ranges(shapes.len(), 1, |one| make(one.start));
        if ranks.size() > 1 {
            let mut own = std::mem::take(&mut arrays).into_iter();
            for root in 0..ranks.size() {
                for &shape in &shapes[ranks.parts_of(root, shapes.len())] {
                    let made = (root == ranks.rank()).then(|| own.next()).flatten();
                    let receive = || {
                        let mut array = made.unwrap_or_else(|| Var::scratch(shape));
                        ranks.broadcast(root, bytemuck::cast_slice_mut(array.values_mut()));
                        array
                    };
                    arrays.push(Work::of(receive).0);
                }
            }
        }
        arrays
    }

    /// This rank's results of [`map_ranges`](crate::map_ranges). The work of all is counted, as that can end a run.
    pub(crate) fn map_own_ranges<R: Send>(
        self,
        count: usize,
        size: usize,
        work: impl Fn(Range<usize>) -> R + Sync,
    ) -> Vec<R> {
        let parts = count.div_ceil(size.max(1));
        let own = || parallel::map_parts(count, parts, self.parts_of(self.rank(), parts), &work);
        if self.size() == 1 {
            return own();
        }
        let (results, Work { total, span }) = Work::of(|| Self::ALONE.share(own));
        let all = self.gather([total, span]).into_iter().map(|[total, span]| Work { total, span });
        all.fold(Work::NONE, Work::beside).count();
        results
    }
}
