//! Softmax down the columns of a block of attention's scores, in which each query has a lane.

use super::vector::{MAX_LANES, Vector};
use crate::Real;

/// Rows are padded to a multiple of this, which is whole vectors on every instruction set.
pub const PADDING: usize = 16;

/// The scores of some keys, a row each, for so many `queries`, which are at the last of their positions.
#[derive(Clone, Copy)]
pub struct Scores {
    pub queries: usize,
    /// If attention is causal, how many positions a query sees, up to its own.
    pub span: Option<usize>,
}

impl Scores {
    pub fn width(self) -> usize {
        self.queries.next_multiple_of(PADDING)
    }
}

/// Turns each query's scores into weights. Keys that it does not see get zero.
#[inline(always)]
pub fn softmax_columns<T: Real, V: Vector<T>>(layout: Scores, scores: &mut [T]) {
    let (width, hidden) = (layout.width(), V::of(f64::NEG_INFINITY));
    let places = V::load(&std::array::from_fn::<T, MAX_LANES, _>(|lane| T::of(lane as f64)));
    let earlier = (scores.len() / width) as f64 - layout.queries as f64;
    for left in (0..layout.queries).step_by(V::LANES) {
        let (mut largest, mut lag) = (hidden, places + V::of(earlier + left as f64));
        for row in scores.chunks_exact_mut(width) {
            let lanes = &mut row[left..][..V::LANES];
            let mut score = V::load(lanes);
            if let Some(span) = layout.span {
                score = lag.if_below(
                    V::of(0.0),
                    hidden,
                    lag.if_below(V::of(span as f64), score, hidden),
                );
                score.store(lanes);
                lag = lag - V::of(1.0);
            }
            largest = largest.at_least(score);
        }
        let mut sum = V::of(0.0);
        for row in scores.chunks_exact_mut(width) {
            let lanes = &mut row[left..][..V::LANES];
            // Below e⁻⁴⁰ a weight is lost in any sum, and its products would be subnormal.
            let (exponent, least) = (V::load(lanes) - largest, V::of(-40.0));
            let power =
                exponent.if_below(least, V::of(0.0), exponent.at_least(least).moderate_exp());
            power.store(lanes);
            sum = sum + power;
        }
        let scale = V::of(1.0) / sum;
        for row in scores.chunks_exact_mut(width) {
            let lanes = &mut row[left..][..V::LANES];
            (V::load(lanes) * scale).store(lanes);
        }
    }
}

/// Turns the gradient g of the `weights` p into that of the scores, p ⊙ (g − Σ pg).
#[inline(always)]
pub fn softmax_gradient<T: Real, V: Vector<T>>(layout: Scores, weights: &[T], gradient: &mut [T]) {
    let width = layout.width();
    for left in (0..layout.queries).step_by(V::LANES) {
        let mut mean = V::of(0.0);
        for (p, g) in weights.chunks_exact(width).zip(gradient.chunks_exact(width)) {
            mean = V::load(&p[left..][..V::LANES]).mul_add(V::load(&g[left..][..V::LANES]), mean);
        }
        for (p, g) in weights.chunks_exact(width).zip(gradient.chunks_exact_mut(width)) {
            let g = &mut g[left..][..V::LANES];
            (V::load(&p[left..][..V::LANES]) * (V::load(g) - mean)).store(g);
        }
    }
}
