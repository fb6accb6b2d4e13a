//! Kernels that treat each element alone.

use ndarray::ArrayViewMut2;

use super::math;
use super::vector::{Vector, for_each_span};
use crate::{Activation, Real};

#[derive(Clone, Copy, Debug)]
pub enum Unary {
    Affine {
        scale: f64,
        shift: f64,
    },
    Clamp {
        low: f64,
        high: f64,
    },
    /// bound · tanh(x / bound).
    SoftClamp {
        bound: f64,
    },
    /// 0 below `rate`, and 1 / (1 − rate) from there on.
    Keep {
        rate: f64,
    },
    Activate(Activation),
    Exp,
    ExpM1,
    Ln,
    Sqrt,
    NormalQuantile,
}

#[derive(Clone, Copy, Debug)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// a · eᵇ.
    TimesExp,
    /// 1 where a < b, else 0.
    Below,
    /// a + weight · (b − a).
    Lerp(f64),
    /// a times the activation's slope where its output is b; for SiLU and GELU, where its input is.
    Slope(Activation),
}

/// SiLU and GELU are x · σ(ax + bx³), with these `[a, b]`. GELU's a is √(8/π).
pub const SILU_GATE: [f64; 2] = [1.0, 0.0];
pub const GELU_GATE: [f64; 2] = [1.595_769_121_605_730_8, 1.595_769_121_605_730_8 * 0.044_715];

/// Expands `$each!(x => …)` with the formula of an activation, outside the loop that `$each` holds.
macro_rules! with_activation {
    ($activation:expr, $each:ident) => {{
        let zero = V::of(0.0);
        match $activation {
            Activation::Identity => $each!(x => x),
            Activation::Relu => $each!(x => x.at_least(zero)),
            Activation::LeakyRelu => $each!(x => x.at_least(x * V::of(Activation::LEAK))),
            Activation::Elu => $each!(x => x.if_below(zero, x.exp_m1(), x)),
            Activation::Softplus => $each!(x => math::softplus(x)),
            Activation::Tanh => $each!(x => math::tanh(x)),
            Activation::Sigmoid => $each!(x => math::sigmoid(x)),
            Activation::Silu => $each!(x => math::gated(x, SILU_GATE)),
            Activation::Gelu => $each!(x => math::gated(x, GELU_GATE)),
        }
    }};
}

#[inline(always)]
pub fn unary<T: Real, V: Vector<T>>(op: Unary, input: &[T], out: &mut [T]) {
    assert_eq!(input.len(), out.len());
    macro_rules! each {
        ($x:ident => $value:expr) => {
            for_each_span(
                out.len(),
                V::LANES,
                #[inline(always)]
                |start, end| {
                    let $x = V::load(&input[start..end]);
                    $value.store(&mut out[start..end]);
                },
            )
        };
    }
    match op {
        Unary::Affine { scale, shift } => each!(x => x.mul_add(V::of(scale), V::of(shift))),
        Unary::Clamp { low, high } => each!(x => x.at_least(V::of(low)).at_most(V::of(high))),
        Unary::SoftClamp { bound } => {
            each!(x => math::tanh(x * V::of(bound.recip())) * V::of(bound))
        }
        Unary::Keep { rate } => {
            each!(x => x.if_below(V::of(rate), V::of(0.0), V::of(1.0 / (1.0 - rate))))
        }
        Unary::Activate(activation) => with_activation!(activation, each),
        Unary::Exp => each!(x => x.exp()),
        Unary::ExpM1 => each!(x => x.exp_m1()),
        Unary::Ln => each!(x => x.ln()),
        Unary::Sqrt => each!(x => x.sqrt()),
        Unary::NormalQuantile => each!(x => math::normal_quantile(x)),
    }
}

/// Applies an activation in place to a block whose rows are contiguous.
#[inline(always)]
pub fn activate<T: Real, V: Vector<T>>(activation: Activation, mut block: ArrayViewMut2<T>) {
    macro_rules! each {
        ($x:ident => $value:expr) => {
            for row in block.outer_iter_mut() {
                let row = row.into_slice().expect("contiguous rows");
                for_each_span(
                    row.len(),
                    V::LANES,
                    #[inline(always)]
                    |start, end| {
                        let $x = V::load(&row[start..end]);
                        $value.store(&mut row[start..end]);
                    },
                );
            }
        };
    }
    if activation != Activation::Identity {
        with_activation!(activation, each);
    }
}

#[inline(always)]
pub fn binary<T: Real, V: Vector<T>>(op: Binary, left: &[T], right: &[T], out: &mut [T]) {
    assert!(left.len() == out.len() && right.len() == out.len());
    macro_rules! each {
        ($a:ident, $b:ident => $value:expr) => {
            for_each_span(
                out.len(),
                V::LANES,
                #[inline(always)]
                |start, end| {
                    let ($a, $b) = (V::load(&left[start..end]), V::load(&right[start..end]));
                    $value.store(&mut out[start..end]);
                },
            )
        };
    }
    let (zero, one) = (V::of(0.0), V::of(1.0));
    match op {
        Binary::Add => each!(a, b => a + b),
        Binary::Sub => each!(a, b => a - b),
        Binary::Mul => each!(a, b => a * b),
        Binary::Div => each!(a, b => a / b),
        Binary::TimesExp => each!(a, b => a * b.exp()),
        Binary::Below => each!(a, b => a.if_below(b, one, zero)),
        Binary::Lerp(weight) => each!(a, b => (b - a).mul_add(V::of(weight), a)),
        Binary::Slope(Activation::Identity) => out.copy_from_slice(left),
        Binary::Slope(Activation::Relu) => each!(g, y => zero.if_below(y, g, zero)),
        Binary::Slope(Activation::LeakyRelu) => {
            each!(g, y => zero.if_below(y, g, g * V::of(Activation::LEAK)))
        }
        Binary::Slope(Activation::Elu) => each!(g, y => y.if_below(zero, g.mul_add(y, g), g)),
        Binary::Slope(Activation::Softplus) => each!(g, y => zero - g * (zero - y).exp_m1()),
        Binary::Slope(Activation::Tanh) => each!(g, y => g * (one - y * y)),
        Binary::Slope(Activation::Sigmoid) => each!(g, y => g * y * (one - y)),
        Binary::Slope(Activation::Silu) => each!(g, x => g * math::gated_slope(x, SILU_GATE)),
        Binary::Slope(Activation::Gelu) => each!(g, x => g * math::gated_slope(x, GELU_GATE)),
    }
}

/// Twelve chains hide the latency of two multiply-add units and fit in sixteen registers.
#[inline(always)]
pub fn multiply_add_loop<T: Real, V: Vector<T>>(rounds: usize) -> f64 {
    use std::hint::black_box;
    const CHAINS: usize = 12;
    let (factor, term) = (V::of(black_box(0.5)), V::of(black_box(1.0)));
    let mut chains = [term; CHAINS];
    for chain in &mut chains {
        *chain = V::of(black_box(1.0));
    }
    for _ in 0..rounds {
        for chain in &mut chains {
            *chain = chain.mul_add(factor, term);
        }
    }
    for chain in chains {
        black_box(chain.sum());
    }
    (2 * CHAINS * V::LANES) as f64 * rounds as f64
}
