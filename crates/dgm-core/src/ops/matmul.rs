//! Matrix products and the fused dense layer.

use std::sync::Arc;

use ndarray::{Axis, aview_mut1};

use super::batched::{self, Batched};
use super::bilinear::{self, Bilinear};
use crate::kernels::{AutoregressiveMask, GRAIN, Gemm, Masked};
use crate::{Activation, Real, Shape, Var};

/// x·w along the last axis of x, with w masked or not.
#[derive(Clone)]
struct MatMul(Option<Arc<AutoregressiveMask>>);

fn with_columns<T: Real>(x: &Var<T>, columns: usize) -> Shape {
    x.shape().with(x.shape().len() - 1, columns)
}

fn evaluate<T: Real>(product: Gemm<T>, shape: Shape) -> Var<T> {
    let mut result = Var::scratch(shape);
    product.write(result.matrix_mut());
    result
}

impl<T: Real> Bilinear<T> for MatMul {
    fn apply(&self, x: &Var<T>, w: &Var<T>, bias: Option<&[T]>, activation: Activation) -> Var<T> {
        let (row, weights, columns) = (x.values(), w.values(), w.columns());
        // For one small row, making and checking the views would cost a tenth of the whole.
        if let Some(bias) = bias.filter(|_| row.len() == x.columns() && row.len() == w.rows())
            && (1..=GRAIN).contains(&weights.len())
            && (bias.len(), w.shape().len()) == (columns, 2)
            && self.0.as_ref().is_none_or(|mask| mask.shape() == [row.len(), columns])
        {
            return Var::filled_by(with_columns(x, columns), |out| {
                out.copy_from_slice(bias);
                let first_reader = self.0.as_deref().map(AutoregressiveMask::first_reader);
                T::kernels().add_row_product(row, weights, first_reader, out);
                T::kernels().activate(activation, aview_mut1(out).insert_axis(Axis(0)));
            });
        }
        let product = Gemm::new(x.matrix(), w.matrix()).bias(bias).activation(activation);
        evaluate(product.masked(self.0.as_deref().map(Masked::B)), with_columns(x, w.columns()))
    }

    fn input_gradient(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        let product = Gemm::new(g.matrix(), w.matrix().reversed_axes());
        let mask = self.0.as_deref().map(Masked::BTransposed);
        evaluate(product.masked(mask), with_columns(g, w.rows()))
    }

    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T> {
        let product = Gemm::new(x.matrix().reversed_axes(), g.matrix());
        let mask = self.0.as_deref().map(Masked::C);
        evaluate(product.masked(mask), [x.columns(), g.columns()].into())
    }
}

impl<T: Real> Var<T> {
    /// Matrix multiplication x·w, for x of shape `[…, k]` and w of shape `[k, n]`. If w has more axes, this is a batched
    /// multiplication of `[…, m, k]` and `[…, k, n]`, whose leading axes broadcast as in NumPy.
    #[doc(alias = "bmm")]
    pub fn matmul(&self, w: &Self) -> Self {
        if let rank @ 3.. = w.shape().len() {
            let [x, w] = batched::broadcast("matmul", [self, w], rank - 2);
            return bilinear::plain(&Batched, &x, &w);
        }
        bilinear::plain(&MatMul(None), self, w)
    }

    /// x·wᵀ, for x of shape `[…, k]` and w of shape `[n, k]`, or batched as in
    /// [`matmul`](Self::matmul). The transpose is not copied.
    pub fn matmul_transposed(&self, w: &Self) -> Self {
        if let rank @ 3.. = w.shape().len() {
            let [x, w] = batched::broadcast("matmul_transposed", [self, w], rank - 1);
            return bilinear::transposed(&Batched, &x, &w);
        }
        bilinear::transposed(&MatMul(None), self, w)
    }

    /// xᵀ·y, the sum of the outer products of the rows of x, `[…, m]`, and of y, `[…, n]`.
    pub fn outer_sum(&self, y: &Self) -> Self {
        bilinear::outer(&MatMul(None), self, y)
    }

    /// activation(x·(w ⊙ mask) + bias) as one op, for x of shape `[…, k]`, w of shape `[k, n]` and
    /// a bias of shape `[n]`. Masked weights are never read, and their gradient is zero.
    pub fn dense(
        &self,
        w: &Self,
        bias: Option<&Self>,
        activation: Activation,
        mask: Option<&Arc<AutoregressiveMask>>,
    ) -> Self {
        bilinear::layer(&MatMul(mask.cloned()), [self, w], bias, activation)
    }
}
