//! Shared, cache-aligned buffers that are recycled instead of freed.
//!
//! Each thread takes from a pool of its own. A buffer goes back to the pool that it came from,
//! whichever thread drops it, so a steady computation soon stops allocating arrays. The
//! smallest are kept by the thread that drops them.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ndarray::Array1;

use super::{Shape, Var};
use crate::{Real, memory};

const POOLS: usize = 128;
const CACHE_LINE: usize = 64;
/// Once a pool has allocated this many bytes, and a quarter of those that are idle, it frees what has been idle since the last time.
const SWEEP_BYTES: usize = 32 << 20;
/// Buffers above this size are too rare to be worth keeping.
const MAX_POOLED_BYTES: usize = 64 << 20;

/// The capacity of the smallest class, of which each thread keeps a few at hand, behind no lock.
pub(crate) const SMALLEST: usize = 128;
const MAX_AT_HAND: usize = 64;

pub struct AtHand<T: Real>(RefCell<Vec<Arc<Storage<T>>>>);

impl<T: Real> AtHand<T> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }
}

pub struct Pools<T: Real>([Slot<T>; POOLS]);

#[repr(align(128))]
struct Slot<T: Real>(Mutex<Pool<T>>);

struct Pool<T: Real> {
    /// Each buffer with the number of sweeps before it came back.
    idle_by_class: Vec<Vec<(Arc<Storage<T>>, u64)>>,
    idle_bytes: usize,
    sweeps: u64,
    /// Bytes allocated since the last sweep.
    new_bytes: usize,
}

impl<T: Real> Pool<T> {
    const fn new() -> Self {
        Self { idle_by_class: Vec::new(), idle_bytes: 0, sweeps: 0, new_bytes: 0 }
    }

    /// What a loop uses in each round is never freed, however much that is.
    fn make_room(&mut self, bytes: usize) {
        self.new_bytes += bytes;
        if self.new_bytes > SWEEP_BYTES.max(self.idle_bytes / 4) {
            let classes = self.idle_by_class.iter_mut();
            classes.for_each(|idle| idle.retain(|(_, sweeps)| *sweeps == self.sweeps));
            self.idle_bytes = self.idle_by_class.iter().flatten().map(|idle| idle.0.bytes()).sum();
            (self.sweeps, self.new_bytes) = (self.sweeps + 1, 0);
        }
    }
}

struct Storage<T: Real> {
    array: Array1<T>,
    first_aligned: usize,
    class: usize,
    home: usize,
    derived: Mutex<Vec<Derived<T>>>,
}

/// An array that has been worked out from a window on a buffer, by its purpose and the window's offset and shape.
pub type Derived<T> = ((usize, usize, Shape), Var<T>);

impl<T: Real> Pools<T> {
    pub(crate) const fn new() -> Self {
        Self([const { Slot(Mutex::new(Pool::new())) }; POOLS])
    }

    fn lock(&self, index: usize) -> MutexGuard<'_, Pool<T>> {
        self.0[index].0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Real> Storage<T> {
    fn bytes(&self) -> usize {
        self.array.len() * size_of::<T>()
    }
}

/// The size class of `len`, and its capacity. There are four classes to an octave.
#[inline]
fn size_class(len: usize) -> (usize, usize) {
    let len = len.max(SMALLEST) - 1;
    let shift = len.ilog2() as usize - 2;
    (4 * shift + (len >> shift), ((len >> shift) + 1) << shift)
}

#[inline]
fn own_pool() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static INDEX: usize = THREADS.fetch_add(1, Ordering::Relaxed) % POOLS);
    INDEX.with(|index| *index)
}

/// A shared buffer. It is `None` only while it is dropped.
#[derive(Clone)]
pub struct Allocation<T: Real>(Option<Arc<Storage<T>>>);

impl<T: Real> Allocation<T> {
    /// Room for at least `len` values, holding whatever was left there.
    #[inline]
    pub fn new(len: usize) -> Self {
        let at_hand = || T::at_hand().try_with(|all| all.0.borrow_mut().pop()).ok()?;
        match (len <= SMALLEST).then(at_hand).flatten() {
            None => Self::from_pool(len),
            storage => Self(storage),
        }
    }

    fn from_pool(len: usize) -> Self {
        let ((class, capacity), home) = (size_class(len), own_pool());
        let mut pool = T::pools().lock(home);
        if let Some((storage, _)) = pool.idle_by_class.get_mut(class).and_then(Vec::pop) {
            pool.idle_bytes -= storage.bytes();
            return Self(Some(storage));
        }
        pool.make_room(capacity * size_of::<T>());
        drop(pool);
        Self::allocate(capacity, class, home)
    }

    #[cold]
    fn allocate(capacity: usize, class: usize, home: usize) -> Self {
        let len = capacity + CACHE_LINE / size_of::<T>();
        let mut values = memory::vec_for_op(len);
        values.resize(len, T::zero());
        let array = Array1::from(values);
        let first_aligned = array.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Self(Some(Arc::new(Storage {
            array,
            first_aligned,
            class,
            home,
            derived: Mutex::default(),
        })))
    }

    #[inline]
    pub fn values(&self) -> &[T] {
        let storage = self.0.as_ref().expect("a live buffer");
        &storage.array.as_slice().expect("a contiguous array")[storage.first_aligned..]
    }

    /// `None` if the buffer is shared.
    #[inline]
    pub fn values_mut(&mut self) -> Option<&mut [T]> {
        let storage = Arc::get_mut(self.0.as_mut()?)?;
        storage.derived.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
        Some(&mut storage.array.as_slice_mut()?[storage.first_aligned..])
    }

    /// What has been derived from the values since they last changed.
    pub fn derived(&self) -> MutexGuard<'_, Vec<Derived<T>>> {
        let storage = self.0.as_ref().expect("a live buffer");
        storage.derived.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.0.as_ref().is_some_and(|storage| Arc::strong_count(storage) > 1)
    }
}

impl<T: Real> Drop for Allocation<T> {
    fn drop(&mut self) {
        if self.is_shared() {
            return;
        }
        // That frees whatever was derived from it.
        self.values_mut();
        if self.0.as_ref().is_some_and(|storage| storage.class == size_class(SMALLEST).0) {
            let _ = T::at_hand().try_with(|all| {
                let mut all = all.0.borrow_mut();
                if all.len() < MAX_AT_HAND {
                    all.extend(self.0.take());
                }
            });
        }
        let Some(storage) = self.0.take().filter(|s| s.bytes() <= MAX_POOLED_BYTES) else { return };
        let mut pool = T::pools().lock(storage.home);
        if pool.idle_by_class.len() <= storage.class {
            pool.idle_by_class.resize_with(storage.class + 1, Vec::new);
        }
        pool.idle_bytes += storage.bytes();
        let sweeps = pool.sweeps;
        pool.idle_by_class[storage.class].push((storage, sweeps));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::real::Backend;

    #[test]
    fn a_class_has_one_capacity_which_wastes_at_most_a_quarter() {
        for len in SMALLEST..5000 {
            let (class, capacity) = size_class(len);
            assert!(len <= capacity && capacity <= len + len / 4 + 1, "{len} in {capacity}");
            assert_eq!(size_class(capacity), (class, capacity));
            assert_eq!(size_class(capacity + 1).0, class + 1);
        }
    }

    #[test]
    fn a_pool_keeps_what_a_loop_uses_and_frees_what_it_has_outgrown() {
        let round = |first: usize| {
            for len in [first, first * 3 / 2] {
                drop([(); 10].map(|()| Allocation::<f64>::new(len)));
            }
            let pool = f64::pools().lock(own_pool());
            (pool.sweeps, pool.new_bytes, pool.idle_bytes)
        };
        let rounds = [(); 6].map(|()| round(1 << 19));
        assert!(rounds[4] == rounds[5] && rounds[5].2 > 3 * SWEEP_BYTES, "{rounds:?}");
        round(1 << 20);
        assert!(f64::pools().lock(own_pool()).idle_by_class[size_class(1 << 19).0].is_empty());
    }

    #[test]
    fn a_buffer_is_aligned_and_comes_home_from_another_thread() {
        let buffer = Allocation::<f32>::new(12_345);
        let address = buffer.values().as_ptr().addr();
        assert_eq!(address % CACHE_LINE, 0);
        std::thread::spawn(move || drop(buffer)).join().unwrap();
        assert_eq!(Allocation::<f32>::new(12_345).values().as_ptr().addr(), address);
    }
}
