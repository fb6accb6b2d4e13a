//! Matrix products and the fused dense layer.

use std::sync::Arc;

use super::bilinear::{self, Bilinear};
use crate::kernels::{Gemm, Masked, Staircase};
use crate::{Activation, Real, Shape, Var};

/// x·w along the last axis of x, with w masked or not.
#[derive(Clone)]
struct MatMul(Option<Arc<Staircase>>);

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
        let product = Gemm::new(x.matrix(), w.matrix()).bias(bias).activation(activation);
        evaluate(product.masked(self.0.as_deref().map(Masked::B)), with_columns(x, w.columns()))
    }

    fn input_gradient(&self, g: &Var<T>, w: &Var<T>) -> Var<T> {
        let product = Gemm::new(g.matrix(), w.matrix().reversed_axes());
        evaluate(
            product.masked(self.0.as_deref().map(Masked::BTransposed)),
            with_columns(g, w.rows()),
        )
    }

    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T> {
        let product = Gemm::new(x.matrix().reversed_axes(), g.matrix());
        evaluate(
            product.masked(self.0.as_deref().map(Masked::C)),
            [x.columns(), g.columns()].into(),
        )
    }
}

impl<T: Real> Var<T> {
    /// x·w, for x of shape `[…, k]` and w of shape `[k, n]`.
    pub fn matmul(&self, w: &Self) -> Self {
        bilinear::plain(&MatMul(None), self, w)
    }

    /// x·wᵀ, for x of shape `[…, k]` and w of shape `[n, k]`.
    pub fn matmul_transposed(&self, w: &Self) -> Self {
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
        mask: Option<&Arc<Staircase>>,
    ) -> Self {
        bilinear::layer(&MatMul(mask.cloned()), [self, w], bias, activation)
    }
}
