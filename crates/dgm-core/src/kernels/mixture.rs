//! The log-likelihood of intervals under mixtures, with its gradient, a mixture to each lane.

use super::vector::{Vector, for_each_span};
use crate::Real;

/// One mixture for each of n observed intervals.
///
/// A mixture has some *components*, each with a location μ and a scale s, and then some fixed distributions that
/// do not overlap. With no components it is a softmax. A component's cumulative distribution is σ(αz + βz³), with
/// z = (x − μ) / s: the logistic for `[α, β] = [1, 0]`.
#[derive(Clone, Copy)]
pub struct IntervalMixtures<'a, T> {
    /// `[parameters, n]`: the logit of each component and fixed distribution, then each μ, then each ln s.
    pub parameters: &'a [T],
    /// A number to add to each row of the parameters.
    pub offsets: &'a [T],
    /// The components, with the intervals as each measures them.
    pub components: &'a [IntervalComponent<'a, T>],
    /// The limits within which ln s is held.
    pub log_scales: [f64; 2],
    /// `[n]`: the row of the logit of the fixed distribution that holds the interval, or −1 for none.
    pub holders: &'a [T],
    /// `[n]`: the log-probability of the interval under that distribution.
    pub log_shares: &'a [T],
    /// `[n]`: the weight of each interval.
    pub weights: &'a [T],
}

/// A component of [`IntervalMixtures`].
#[derive(Clone, Copy)]
pub struct IntervalComponent<'a, T> {
    /// `[α, β]`.
    pub shape: [f64; 2],
    /// `[n]`: where each interval starts.
    pub lows: &'a [T],
    /// `[n]`: the width of each interval, above zero.
    pub widths: &'a [T],
}

impl<T: Real> IntervalMixtures<'_, T> {
    /// Σ weight · ln p(interval). It writes the gradient in the parameters to `gradient`.
    ///
    /// # Panics
    /// If the lengths do not agree.
    pub fn log_likelihood(self, gradient: &mut [T]) -> f64 {
        T::kernels().interval_log_likelihood(self, gradient)
    }
}

/// σ(z), σ(−z) and the larger of the two.
#[inline(always)]
fn sigmoids<T: Real, V: Vector<T>>(z: V) -> [V; 3] {
    let (zero, one) = (V::of(0.0), V::of(1.0));
    let small = (zero - z.abs()).at_least(V::of(-40.0)).moderate_exp();
    let large = one / (one + small);
    [z.if_below(zero, small * large, large), z.if_below(zero, large, small * large), large]
}

/// ln p of the interval from `b` to `b + reach`, and its slopes in the interval's position and in ln of its stretch.
/// With A and B the ends' logits, p = σ(A)·σ(−B)·(1 − eᴮ⁻ᴬ), which never cancels.
#[inline(always)]
fn component<T: Real, V: Vector<T>>(b: V, reach: V, [alpha, beta]: [f64; 2]) -> [V; 3] {
    let (zero, a, alpha) = (V::of(0.0), b + reach, V::of(alpha));
    let (beta, triple, mixed) = (V::of(beta), V::of(3.0 * beta), a * (a + b) + b * b);
    let [of_a, of_b] = [a * (a * a).mul_add(beta, alpha), b * (b * b).mul_add(beta, alpha)];
    let rise = (reach * mixed.mul_add(beta, alpha)).at_least(V::of(1e-30));
    let inside = zero - (zero - rise.at_most(V::of(40.0))).moderate_exp_m1();
    let ([_, above_a, large_a], [below_b, _, large_b]) = (sigmoids(of_a), sigmoids(of_b));
    let log_mass = of_a.at_most(zero) - of_b.at_least(zero) + (inside * large_a * large_b).ln();
    let at_a = above_a * (a * a).mul_add(triple, alpha);
    let at_b = below_b * (b * b).mul_add(triple, alpha);
    let outside = reach * (V::of(1.0) - inside) / inside;
    [
        log_mass,
        at_a - at_b + outside * triple * (a + b),
        a * at_a - b * at_b + outside * mixed.mul_add(triple, alpha),
    ]
}

/// eˣ, or zero where it is too small to matter and would only make slow, subnormal numbers.
#[inline(always)]
fn share<T: Real, V: Vector<T>>(x: V) -> V {
    x.if_below(V::of(-27.0), V::of(0.0), x.at_least(V::of(-27.0)).moderate_exp())
}

#[inline(always)]
pub fn interval_log_likelihood<T: Real, V: Vector<T>>(
    mixtures: IntervalMixtures<T>,
    gradient: &mut [T],
) -> f64 {
    let IntervalMixtures { parameters, offsets, components, log_scales, .. } = mixtures;
    let (n, count) = (mixtures.weights.len(), components.len());
    let (choices, mut sum) = (offsets.len() - 2 * count, 0.0);
    let (zero, half, never) = (V::of(0.0), V::of(0.5), V::of(-1e30));
    for_each_span(
        n,
        V::LANES,
        #[inline(always)]
        |start, end| {
            let at = |row: usize| row * n + start..row * n + end;
            macro_rules! parameter {
                ($row:expr) => {
                    V::load(&parameters[at($row)]) + V::splat(offsets[$row])
                };
            }
            let holder = V::load(&mixtures.holders[start..end]);
            let (mut top, mut top_logit) = (never, never);
            // The gradient's rows hold each choice's log-term and slopes until the totals are known.
            for choice in 0..choices {
                let log_mass = if let Some(own) = components.get(choice) {
                    let [mean, spread] = [choices + choice, choices + count + choice];
                    let free = parameter!(spread);
                    let held = free.at_least(V::of(log_scales[0])).at_most(V::of(log_scales[1]));
                    let precision = (zero - held).moderate_exp();
                    let b = (V::load(&own.lows[start..end]) - parameter!(mean)) * precision;
                    let reach = V::load(&own.widths[start..end]) * precision;
                    let [log_mass, by_position, by_stretch] = component(b, reach, own.shape);
                    (by_position * precision).store(&mut gradient[at(mean)]);
                    zero.if_below((free - held).abs(), zero, by_stretch)
                        .store(&mut gradient[at(spread)]);
                    log_mass
                } else {
                    let log_share = V::load(&mixtures.log_shares[start..end]);
                    (holder - V::of(choice as f64)).abs().if_below(half, log_share, never)
                };
                let logit = parameter!(choice);
                (top, top_logit) = (top.at_least(logit + log_mass), top_logit.at_least(logit));
                (logit + log_mass).store(&mut gradient[at(choice)]);
            }
            let (mut total, mut normaliser) = (zero, zero);
            for choice in 0..choices {
                let term = share(V::load(&gradient[at(choice)]) - top);
                term.store(&mut gradient[at(choice)]);
                total = total + term;
                normaliser = normaliser + share(parameter!(choice) - top_logit);
            }
            let weight = V::load(&mixtures.weights[start..end]);
            sum += (weight * (top - top_logit + (total / normaliser).ln())).sum().widen();
            let (of_term, of_chance) = (weight / total, weight / normaliser);
            for choice in 0..choices {
                let posterior = V::load(&gradient[at(choice)]) * of_term;
                let prior = share(parameter!(choice) - top_logit) * of_chance;
                (posterior - prior).store(&mut gradient[at(choice)]);
                if choice < count {
                    for row in [choices + choice, choices + count + choice] {
                        let slope = zero - posterior * V::load(&gradient[at(row)]);
                        slope
                            .abs()
                            .if_below(V::of(1e-12), zero, slope)
                            .store(&mut gradient[at(row)]);
                    }
                }
            }
        },
    );
    sum
}
