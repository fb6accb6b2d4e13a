//! The optimisers' arithmetic, fused with the sum over shards into one pass over memory.

use super::vector::{Vector, for_each_span};
use crate::Real;

/// How a gradient g becomes a direction, given running moments m and v.
#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// g.
    Plain,
    /// m ← βm + g; the direction is m.
    Momentum { beta: f64 },
    /// v ← βv + (1 − β)g²; the direction is g / (√v + ε).
    RmsProp { beta: f64, epsilon: f64 },
    /// m ← β₁m + (1 − β₁)g and v as above; the direction is m / (√v + ε).
    Adam { beta1: f64, beta2: f64, epsilon: f64 },
}

/// w ← keep · w − rate · direction(gradient_scale · Σ shards).
#[derive(Clone, Copy, Debug)]
pub struct Update {
    pub direction: Direction,
    pub rate: f64,
    pub keep: f64,
    pub gradient_scale: f64,
}

/// A stretch of one parameter. The moments are empty where the direction has no use for them.
pub struct Stretch<'a, T> {
    pub weights: &'a mut [T],
    pub first: &'a mut [T],
    pub second: &'a mut [T],
    /// Each shard's gradient of the whole parameter, in which the stretch begins at `offset`.
    pub shards: &'a [&'a [T]],
    pub offset: usize,
}

#[inline(always)]
fn summed<T: Real, V: Vector<T>>(shards: &[&[T]], start: usize, end: usize) -> V {
    let mut sum = V::load(&shards[0][start..end]);
    for shard in &shards[1..] {
        sum = sum + V::load(&shard[start..end]);
    }
    sum
}

/// Sets `moment` to `beta · moment + term`. A moment that decays for long would turn subnormal,
/// and slow, so it is flushed to zero first.
#[inline(always)]
fn accumulate<T: Real, V: Vector<T>>(moment: &mut [T], beta: f64, term: V) -> V {
    let value = V::load(moment).mul_add(V::of(beta), term);
    let value = value.abs().if_below(V::of(1e-30), V::of(0.0), value);
    value.store(moment);
    value
}

#[inline(always)]
pub fn update<T: Real, V: Vector<T>>(update: Update, stretch: Stretch<T>) {
    let Stretch { weights, first, second, shards, offset } = stretch;
    let (keep, step, scale) =
        (V::of(update.keep), V::of(-update.rate), V::of(update.gradient_scale));
    macro_rules! each {
        ($g:ident, $span:ident => $direction:expr) => {
            for_each_span(
                weights.len(),
                V::LANES,
                #[inline(always)]
                |start, end| {
                    let $g = summed::<T, V>(shards, offset + start, offset + end) * scale;
                    let $span = start..end;
                    let kept = V::load(&weights[start..end]) * keep;
                    $direction.mul_add(step, kept).store(&mut weights[start..end]);
                },
            )
        };
    }
    match update.direction {
        Direction::Plain => each!(g, _span => g),
        Direction::Momentum { beta } => each!(g, span => accumulate(&mut first[span], beta, g)),
        Direction::RmsProp { beta, epsilon } => each!(g, span => {
            let v = accumulate(&mut second[span], beta, V::of(1.0 - beta) * g * g);
            g / (v.sqrt() + V::of(epsilon))
        }),
        Direction::Adam { beta1, beta2, epsilon } => each!(g, span => {
            let m = accumulate(&mut first[span.clone()], beta1, V::of(1.0 - beta1) * g);
            let v = accumulate(&mut second[span], beta2, V::of(1.0 - beta2) * g * g);
            m / (v.sqrt() + V::of(epsilon))
        }),
    }
}

/// ‖Σ shards‖² over the elements `start..end`.
#[inline(always)]
pub fn squared_norm<T: Real, V: Vector<T>>(shards: &[&[T]], start: usize, end: usize) -> f64 {
    let mut total = V::of(0.0);
    for_each_span(
        end - start,
        V::LANES,
        #[inline(always)]
        |from, to| {
            let g = summed::<T, V>(shards, start + from, start + to);
            total = g.mul_add(g, total);
        },
    );
    total.sum().widen()
}
