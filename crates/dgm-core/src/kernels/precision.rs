//! How exactly matrix products are taken, on this thread and in the tasks that it hands out.

use std::cell::Cell;

thread_local!(static CURRENT: Cell<Precision> = const { Cell::new(Precision::Full) });

/// The numbers that a large dense matrix product multiplies. Its sums and its result are always `f32`.
///
/// ```
/// use dgm_core::{Var, kernels::Precision};
///
/// let x = Var::<f32>::full([64, 64], 1.001);
/// let product = Precision::Bf16.apply(|| x.matmul(&x));
/// assert_eq!(product.values()[0] == 64.0, Precision::Bf16.is_available());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The factors as they are.
    Full,
    /// The factors rounded to bfloat16, which keeps 8 significant bits. Processors without AVX-512 BF16 use `Full`, as do masked products,
    /// attention, convolutions and `f64`.
    Bf16,
}

impl Precision {
    /// Whether the kernels in use have it.
    pub fn is_available(self) -> bool {
        self == Self::Full || super::instruction_set() == "avx512" && super::simd::has_bf16()
    }

    /// Runs `work` with this precision.
    pub fn apply<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Precision);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _outer = Restore(CURRENT.replace(self));
        work()
    }

    pub(crate) fn current() -> Self {
        CURRENT.get()
    }
}
