//! All of the workspace's `unsafe` code: vector instructions, and the choice among them.
//!
//! The vector types of `native` are private to this module, and are named only by kernel sets that
//! [`available`] hands out after asking the processor. That is what makes their methods safe.

/// Unrolled by hand, so that a square of vectors is sure to stay in registers.
macro_rules! unrolled {
    ($i:ident < $end:expr => $body:expr) => {
        unrolled!($i, $end, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($i:ident, $end:expr, $body:expr, $($index:literal)+) => {{$(
        let $i = $index % $end;
        if $index < $end {
            $body;
        }
    )+}};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ident: $($trait:ident $method:ident $instruction:ident),+) => {$(
        impl $trait for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(unsafe { $instruction(self.0, other.0) })
            }
        }
    )+};
}

mod basis;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod packing;
mod reference;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod sparse;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod tile;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod tiled;

use std::sync::OnceLock;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::bernoulli::{self, Predictions};
use super::elementwise::{self, Binary, Unary};
use super::mixture::{self, IntervalMixtures};
use super::norm::{self, Standardisation};
use super::portable::Portable;
use super::prefix::{self, Prefix, PrefixGradients};
use super::softmax::{self, Scores};
use super::update::{self, Stretch, Update};
use super::vector::Register;
use super::winograd::Tiles;
use super::{Gemm, bits, gather, random, rows, single_row};
use crate::Activation;

/// An instruction set's register, or the vector that it names as `$form`.
macro_rules! vector {
    ($register:ty) => {
        $register
    };
    ($register:ty, $form:ident) => {
        <$register as Register<T>>::$form
    };
}

/// Declares [`Kernels`] with one method for each generic kernel, and implements it for each
/// instruction set.
macro_rules! kernels {
    ($($module:ident::$name:ident$(<$form:ident>)?($($arg:ident: $type:ty),*) $(-> $result:ty)?;)+) => {
        /// The kernels of one instruction set.
        pub trait Kernels<T>: Sync {
            fn name(&self) -> &'static str;
            fn multiply(&self, product: &Gemm<T>, c: ArrayViewMut2<T>);
            $(fn $name(&self, $($arg: $type),*) $(-> $result)?;)+
        }

        macro_rules! implement {
            ($set:ty, $label:literal, $real:ty, $vector:ty, $multiply:path, #[$features:meta]) => {
                const _: () = {
                    type T = $real;
                    impl Kernels<T> for $set {
                        fn name(&self) -> &'static str {
                            $label
                        }

                        fn multiply(&self, product: &Gemm<T>, mut c: ArrayViewMut2<T>) {
                            #[$features]
                            unsafe fn run(product: &Gemm<T>, c: ArrayViewMut2<T>) -> Activation {
                                $multiply(product, c)
                            }
                            // SAFETY: see the module's comment.
                            let yet_to_apply = unsafe { run(product, c.view_mut()) };
                            self.activate(yet_to_apply, c);
                        }

                        $(fn $name(&self, $($arg: $type),*) $(-> $result)? {
                            #[$features]
                            unsafe fn run($($arg: $type),*) $(-> $result)? {
                                $module::$name::<T, vector!($vector $(, $form)?)>($($arg),*)
                            }
                            // SAFETY: see the module's comment.
                            unsafe { run($($arg),*) }
                        })+
                    }
                };
            };
        }
    };
}

kernels! {
    elementwise::unary<Interleaved>(op: Unary, input: &[T], out: &mut [T]);
    elementwise::binary(op: Binary, left: &[T], right: &[T], out: &mut [T]);
    elementwise::activate<Interleaved>(activation: Activation, block: ArrayViewMut2<T>);
    elementwise::multiply_add_loop(rounds: usize) -> f64;
    rows::sum_each_row(x: &[T], width: usize, out: &mut [T]);
    rows::add_rows(x: &[T], out: &mut [T]);
    rows::max_rows(x: &[T], out: &mut [T]);
    rows::copy_block(from: &[T], from_stride: usize, to: &mut [T], to_stride: usize, size: [usize; 2]);
    rows::add_block(from: &[T], from_stride: usize, to: &mut [T], to_stride: usize, size: [usize; 2]);
    rows::transpose_block(from: &[T], from_stride: usize, to: &mut [T], to_stride: usize, size: [usize; 2]);
    rows::compact(a: ArrayView2<T>, out: &mut [T]);
    norm::standardise(how: Standardisation, x: &[T], out: &mut [T]);
    norm::standardise_gradient(how: Standardisation, x_and_g: [&[T]; 2], out: &mut [T]);
    norm::scale_columns(x: &[T], scale_and_shift: [&[T]; 2], out: &mut [T]);
    norm::column_dots(factors: [&[T]; 2], out: &mut [T]);
    softmax::softmax_columns(layout: Scores, scores: &mut [T]);
    softmax::softmax_gradient(layout: Scores, weights: &[T], gradient: &mut [T]);
    bernoulli::bernoulli_log_prob<Interleaved>(rows: Predictions<T>, out: &mut [T]);
    bernoulli::bernoulli_residual<Interleaved>(rows: Predictions<T>, weights: &[T], out: &mut [T]);
    mixture::interval_log_likelihood<Interleaved>(mixtures: IntervalMixtures<T>, gradient: &mut [T]) -> f64;
    bits::add_bit_product(x: &[T], width: usize, panels: &[T], sums: &mut [T]) -> bool;
    gather::gather_sums(from: &[T], offsets: &[usize], terms: usize, width: usize, out: &mut [T]);
    basis::to_points(tiles: Tiles, cells: &[T], points: &mut [T]);
    basis::to_cells(tiles: Tiles, points: &[T], cells: &mut [T]);
    single_row::add_row_product(a: &[T], b: &[T], first_reader: Option<&[usize]>, out: &mut [T]);
    prefix::prefix_forward(inputs: Prefix<T>, out: &mut [T]);
    prefix::prefix_backward(inputs: Prefix<T>, gradient: &[T], sums: PrefixGradients<T>);
    random::uniform(key: u64, draw: u32, out: &mut [T]);
    update::update(update: Update, stretch: Stretch<T>);
    update::squared_norm(shards: &[&[T]], start: usize, end: usize) -> f64;
}

pub struct PortableKernels;
implement!(PortableKernels, "portable", f32, Portable<f32>, reference::multiply_f32, #[inline]);
implement!(PortableKernels, "portable", f64, Portable<f64>, reference::multiply_f64, #[inline]);

/// A processor with no tuned kernels.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod native {
    pub fn sets() -> Vec<&'static dyn super::Kernels<f32>> {
        Vec::new()
    }
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arm.rs")]
mod native;

/// Whether the processor multiplies bfloat16.
pub fn has_bf16() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The kernel sets that this processor can run, widest first.
pub fn available() -> Vec<&'static dyn Kernels<f32>> {
    [native::sets(), vec![&PortableKernels]].concat()
}

/// The set that `DGM_KERNELS` names if it is available, or else the widest.
pub fn chosen() -> &'static dyn Kernels<f32> {
    static CHOSEN: OnceLock<&'static dyn Kernels<f32>> = OnceLock::new();
    *CHOSEN.get_or_init(|| {
        let (sets, wanted) = (available(), std::env::var("DGM_KERNELS").unwrap_or_default());
        *sets.iter().find(|set| set.name() == wanted).unwrap_or(&sets[0])
    })
}
