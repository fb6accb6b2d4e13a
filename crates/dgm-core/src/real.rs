//! The two number types.

use std::fmt::{Debug, Display};
use std::iter::Sum;
use std::thread::LocalKey;

use ndarray::{LinalgScalar, ScalarOperand};
use num_traits::{Float, NumAssign};

use crate::kernels::{Kernels, simd};
use crate::tape::pool::{AtHand, Pools};

/// `f32`, to train, or `f64`, to check the mathematics.
pub trait Real:
    Float + NumAssign + Sum + LinalgScalar + ScalarOperand + Default + Debug + Display + Backend
{
    /// The nearest value to `value`.
    fn of(value: f64) -> Self;

    /// The same value as an `f64`.
    fn widen(self) -> f64;
}

/// What is compiled once for each number type. Being unnameable outside, it seals [`Real`].
pub trait Backend: bytemuck::Pod + Send + Sync {
    fn kernels() -> &'static dyn Kernels<Self>;
    fn pools() -> &'static Pools<Self>
    where
        Self: Real;
    fn at_hand() -> &'static LocalKey<AtHand<Self>>
    where
        Self: Real;
}

macro_rules! real {
    ($type:ty, $kernels:expr) => {
        impl Real for $type {
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }
        }

        impl Backend for $type {
            fn kernels() -> &'static dyn Kernels<Self> {
                $kernels
            }

            #[inline]
            fn at_hand() -> &'static LocalKey<AtHand<Self>> {
                thread_local!(static AT_HAND: AtHand<$type> = const { AtHand::new() });
                &AT_HAND
            }

            fn pools() -> &'static Pools<Self> {
                static POOLS: Pools<$type> = Pools::new();
                &POOLS
            }
        }
    };
}

real!(f32, simd::chosen());
real!(f64, &simd::PortableKernels);
