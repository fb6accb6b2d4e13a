//! Refusing a request for memory that is past a stated limit, or that the allocator cannot meet.
//!
//! Nothing here asks the system what is free. A system that overcommits grants more than it has, so a
//! program that must not be killed for that has to watch its own memory, as the `dgm` command does.

use std::hint::black_box;
use std::io::{self, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result};

/// The most bytes that one request may ask for: 64 GB.
pub const MAX_BYTES: u64 = 1 << 36;
/// The allocator is asked again once this many more bytes have been claimed.
const CHECK_EVERY: usize = 16 << 20;
/// Kept back for what is allocated without being claimed.
const SPARE: usize = 48 << 20;

static UNCHECKED: AtomicUsize = AtomicUsize::new(0);
static HANDLER: OnceLock<fn(Error) -> !> = OnceLock::new();

/// Fails unless `bytes` more could be allocated now. Small claims cost almost nothing.
pub fn claim(bytes: usize) -> Result<()> {
    if bytes < CHECK_EVERY && UNCHECKED.fetch_add(bytes, Relaxed) + bytes < CHECK_EVERY {
        return Ok(());
    }
    UNCHECKED.store(0, Relaxed);
    // The trial's pages are never touched. Without `black_box` the compiler may leave it out.
    let mut trial = Vec::<u8>::new();
    let fits = bytes as u64 <= MAX_BYTES && trial.try_reserve(bytes.saturating_add(SPARE)).is_ok();
    black_box(trial);
    if fits { Ok(()) } else { Err(Error::Memory { needed: bytes }) }
}

/// An empty vector with room for `len` elements.
pub fn vec_with_capacity<E>(len: usize) -> Result<Vec<E>> {
    let (needed, mut vec) = (len.saturating_mul(size_of::<E>()), Vec::new());
    claim(needed)?;
    vec.try_reserve_exact(len).map_err(|_| Error::Memory { needed })?;
    Ok(vec)
}

/// All that `reader` has, unless that would not fit in memory twice over.
pub fn read_to_end(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while reader.by_ref().take(CHECK_EVERY as u64).read_to_end(&mut bytes)? == CHECK_EVERY {
        claim(2 * bytes.len()).map_err(io::Error::other)?;
    }
    Ok(bytes)
}

/// Says how the program ends if an op cannot have its array. Ops return no `Result`, so the default
/// is a panic with the error's message. Only the first call counts.
pub fn on_exhaustion(handler: fn(Error) -> !) {
    HANDLER.get_or_init(|| handler);
}

/// [`vec_with_capacity`], for a caller that cannot fail. It ends as [`on_exhaustion`] says.
pub fn vec_for_op<E>(len: usize) -> Vec<E> {
    vec_with_capacity(len).unwrap_or_else(|error| match HANDLER.get() {
        Some(handler) => handler(error),
        None => panic!("{error}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_past_the_limit_is_an_error_that_gives_its_size() {
        assert!(vec_with_capacity::<f32>(1 << 23).unwrap().capacity() >= 1 << 23);
        for len in [(1 << 34) + 1, usize::MAX] {
            let outcome = vec_with_capacity::<f32>(len);
            assert!(matches!(outcome, Err(Error::Memory { needed }) if needed > 1 << 36));
        }
    }

    #[test]
    #[should_panic(expected = "there is not enough memory")]
    fn an_op_that_lacks_memory_says_so() {
        crate::Var::<f32>::scratch([1 << 25, 1 << 25]);
    }
}
