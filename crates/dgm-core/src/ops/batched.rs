//! Matrix multiplication of two stacks of matrices.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::bilinear::Bilinear;
use crate::kernels::Gemm;
use crate::{Activation, Real, Shape, Var};

/// About this many multiply-adds of a matrix multiplication cost as much as one element of a plain loop.
const MULTIPLY_ADDS_PER_ELEMENT: usize = 16;

/// Each matrix of x times the matching one of w. A matrix is the last two axes.
#[derive(Clone)]
pub(super) struct Batched;

impl<T: Real> Bilinear<T> for Batched {
    fn apply(&self, x: &Var<T>, w: &Var<T>, bias: Option<&[T]>, activation: Activation) -> Var<T> {
        debug_assert!(bias.is_none() && activation == Activation::Identity);
        multiply([x, w], [false, false])
    }

    fn input_gradient(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        multiply([g, w], [false, true])
    }

    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T> {
        multiply([x, g], [true, false])
    }
}

/// Both stacks with the same leading axes. The last axis of x must be as long as `inner_axis` of w.
pub(super) fn broadcast<T: Real>(op: &str, [x, w]: [&Var<T>; 2], inner_axis: usize) -> [Var<T>; 2] {
    let (a, b) = (x.shape(), w.shape());
    let leading = |shape: Shape| Shape::from(&shape[..shape.len() - 2]);
    let fits = a.len() >= 2 && x.columns() == b[inner_axis];
    let common = fits.then(|| leading(a).broadcast(leading(b))).flatten();
    let common = common.unwrap_or_else(|| panic!("{op}: shapes {a:?} and {b:?}"));
    [x, w].map(|var| {
        var.broadcast_to(Shape::from_iter(common.iter().copied().chain(matrix_size(var))))
    })
}

fn matrix_size<T: Real>(stack: &Var<T>) -> [usize; 2] {
    *stack.shape().last_chunk().expect("a stack of matrices")
}

fn matrix<T: Real>(stack: &Var<T>, index: usize, transposed: bool) -> ArrayView2<'_, T> {
    let [rows, columns] = matrix_size(stack);
    let values = &stack.values()[index * rows * columns..][..rows * columns];
    let view = ArrayView2::from_shape((rows, columns), values).expect("a whole matrix");
    if transposed { view.reversed_axes() } else { view }
}

fn multiply<T: Real>([a, b]: [&Var<T>; 2], transposed: [bool; 2]) -> Var<T> {
    let [first, second] = transposed.map(usize::from);
    let (m, k, n) = (matrix_size(a)[first], matrix_size(a)[1 - first], matrix_size(b)[1 - second]);
    let rank = a.shape().len();
    let cost = m * n * k.div_ceil(MULTIPLY_ADDS_PER_ELEMENT);
    let shape = a.shape().with(rank - 2, m).with(rank - 1, n);
    Var::filled_in_pieces(shape, [m * n, cost], |start, out| {
        for (index, out) in (start..).zip(out.chunks_exact_mut(m * n)) {
            Gemm::new(matrix(a, index, transposed[0]), matrix(b, index, transposed[1]))
                .write(ArrayViewMut2::from_shape((m, n), out).expect("a whole matrix"));
        }
    })
}
