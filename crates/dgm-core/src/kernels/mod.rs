//! Loops over numbers, written once against a vector trait and compiled for each instruction set.
//!
//! The widest set that the processor has is chosen on first use. The environment variable
//! `DGM_KERNELS` (`avx512`, `avx2`, `neon` or `portable`) asks for a narrower one.

pub(crate) mod bernoulli;
mod bits;
pub(crate) mod elementwise;
pub(crate) mod gather;
mod gemm;
mod mask;
mod math;
mod mixture;
pub(crate) mod norm;
pub(crate) mod operand;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod pair;
mod portable;
mod precision;
pub(crate) mod prefix;
pub(crate) mod random;
pub(crate) mod rows;
#[allow(unsafe_code)]
pub(crate) mod simd;
mod single_row;
pub(crate) mod softmax;
#[cfg(test)]
mod tests;
pub(crate) mod update;
mod vector;
pub(crate) mod winograd;

pub use bits::BitProduct;
pub(crate) use gemm::GRAIN;
pub use gemm::{Gemm, Masked};
pub use mask::AutoregressiveMask;
pub use mixture::{IntervalComponent, IntervalMixtures};
pub use precision::Precision;
pub(crate) use simd::Kernels;

/// The instruction set in use for `f32`: `avx512`, `avx2`, `neon` or `portable`.
pub fn instruction_set() -> &'static str {
    simd::chosen().name()
}

/// Runs `rounds` rounds of independent vector multiply-adds, and returns how many floating-point
/// operations that was. Timed, it gives the peak that matrix products are measured against.
pub fn multiply_add_loop(rounds: usize) -> f64 {
    simd::chosen().multiply_add_loop(rounds)
}
