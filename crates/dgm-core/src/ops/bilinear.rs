//! The derivatives that every product of an input and a weight shares.
//!
//! For y = f(x, w), linear in each, the number ⟨g, f(x, w)⟩ is linear in x, in w and in g. Its three
//! partial gradients are f, the input's gradient and the weight's, and each one's derivatives are
//! the other two. So three kernels give derivatives of every order.

use crate::{Activation, Real, Var};

pub(super) trait Bilinear<T: Real>: Clone + Send + Sync + 'static {
    /// activation(f(x, w) + bias), with the bias along the last axis.
    fn apply(&self, x: &Var<T>, w: &Var<T>, bias: Option<&[T]>, activation: Activation) -> Var<T>;
    fn input_gradient(&self, g: &Var<T>, w: &Var<T>) -> Var<T>;
    fn weight_gradient(&self, x: &Var<T>, g: &Var<T>) -> Var<T>;
}

pub(super) fn layer<T: Real>(
    f: &impl Bilinear<T>,
    [x, w]: [&Var<T>; 2],
    bias: Option<&Var<T>>,
    activation: Activation,
) -> Var<T> {
    let inputs = &[x, w, bias.unwrap_or(w)][..2 + usize::from(bias.is_some())];
    if activation.gate().is_some() && inputs.iter().any(|input| input.is_traced()) {
        // Its slope needs the sums, which a fused activation would overwrite.
        return layer(f, [x, w], bias, Activation::Identity).activate(activation);
    }
    let y = f.apply(x, w, bias.map(Var::values), activation);
    let f = f.clone();
    let y = y.with_rule(inputs, move |back, input| match input {
        0 => transposed(&f, back.gradient, &back.input(1)),
        1 => outer(&f, &back.input(0), back.gradient),
        _ => back.gradient.column_sums(),
    });
    y.already_activated(activation)
}

pub(super) fn plain<T: Real>(f: &impl Bilinear<T>, x: &Var<T>, w: &Var<T>) -> Var<T> {
    layer(f, [x, w], None, Activation::Identity)
}

pub(super) fn transposed<T: Real>(f: &impl Bilinear<T>, g: &Var<T>, w: &Var<T>) -> Var<T> {
    let f = f.clone();
    f.input_gradient(g, w).with_rule(&[g, w], move |back, input| match input {
        0 => plain(&f, back.gradient, &back.input(1)),
        _ => outer(&f, back.gradient, &back.input(0)),
    })
}

pub(super) fn outer<T: Real>(f: &impl Bilinear<T>, x: &Var<T>, g: &Var<T>) -> Var<T> {
    let f = f.clone();
    f.weight_gradient(x, g).with_rule(&[x, g], move |back, input| match input {
        0 => transposed(&f, &back.input(1), back.gradient),
        _ => plain(&f, &back.input(0), back.gradient),
    })
}
