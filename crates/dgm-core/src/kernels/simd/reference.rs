//! The portable matrix product, by `matrixmultiply`. It returns the activation, which is yet to be applied.

use std::cell::OnceCell;

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut2};

use crate::kernels::Gemm;
use crate::{Activation, Real, Var};

#[rustfmt::skip]
type Routine<T> = unsafe fn(
    usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize,
);

pub fn multiply_f32(product: &Gemm<f32>, c: ArrayViewMut2<f32>) -> Activation {
    multiply(matrixmultiply::sgemm, product, c);
    product.activation
}

pub fn multiply_f64(product: &Gemm<f64>, c: ArrayViewMut2<f64>) -> Activation {
    multiply(matrixmultiply::dgemm, product, c);
    product.activation
}

fn multiply<T: Real>(routine: Routine<T>, product: &Gemm<T>, mut c: ArrayViewMut2<T>) {
    let ((m, n), k, copy) = (c.dim(), product.b.nrows(), OnceCell::new());
    let a = product
        .a
        .view()
        .map_or_else(|| copy.get_or_init(|| product.a.to_var()).matrix(), ArrayView2::reborrow);
    let mut masked;
    let b: ArrayView2<T> = if product.masks_b() {
        masked = Var::from(&product.b);
        product.mask_panel(masked.values_mut(), n, [0, 0]);
        masked.matrix()
    } else {
        product.b.reborrow()
    };
    if let Some(bias) = product.bias {
        c.assign(&ArrayView1::from(bias));
    }
    let beta = if product.accumulate || product.bias.is_some() { T::one() } else { T::zero() };
    assert!(a.dim() == (m, k) && b.dim() == (k, n));
    let [sa, sb, sc] = [a.strides(), b.strides(), c.strides()].map(|s| [s[0], s[1]]);
    let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
    // SAFETY: pointers and strides come from live views of the sizes just checked, and `c`, being
    // a mutable view, overlaps neither itself nor the others.
    unsafe { routine(m, k, n, T::one(), a, sa[0], sa[1], b, sb[0], sb[1], beta, c, sc[0], sc[1]) }
}
