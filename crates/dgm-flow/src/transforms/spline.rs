//! Durkan, Bekasov, Murray and Papamakarios, "Neural spline flows" (2019).

use std::ops::RangeInclusive;

use dgm_core::range::Range;
use dgm_core::{Real, Result, Var};

use super::Transform;

pub(crate) const BINS: RangeInclusive<usize> = 2..=256;
pub(crate) const BOUND: RangeInclusive<f64> = 1e-3..=1e3;

/// The least fraction of the range that a bin takes, and the least slope at a knot.
const LEAST: f64 = 1e-3;

/// A monotonic rational-quadratic spline on [−B, B], and the identity outside it.
///
/// Its 3K − 1 parameters are logits of the bins' widths, logits of their heights, and the slopes at
/// the inner knots before a softplus. In a bin of mean slope s, whose ends have slopes δ₀ and δ₁, the
/// fraction ξ of the width maps to this fraction of the height:
///
/// (sξ² + δ₀ξ(1 − ξ)) / (s + (δ₀ + δ₁ − 2s) ξ(1 − ξ)).
#[derive(Clone, Copy, Debug)]
pub struct Spline {
    bins: usize,
    bound: f64,
}

/// The bin that each number falls in. Index 0 is along x, and 1 along y.
struct Bin<T: Real> {
    start: [Var<T>; 2],
    size: [Var<T>; 2],
    mean_slope: Var<T>,
    end_slopes: [Var<T>; 2],
}

impl Spline {
    /// A spline of K = `bins` pieces, from −`bound` to `bound`.
    pub fn new(bins: usize, bound: f64) -> Result<Self> {
        BINS.check("bins", &bins)?;
        BOUND.check("bound", &bound)?;
        Ok(Self { bins, bound })
    }

    /// The bin of each of `values`, which are in range and lie along `axis`.
    fn locate<T: Real>(self, values: &Var<T>, axis: usize, planes: &Var<T>) -> Bin<T> {
        let (bins, range) = (self.bins, 2.0 * self.bound);
        let sizes = [0, 1].map(|axis| {
            let fractions = planes.slice(0, axis * bins..(axis + 1) * bins).log_softmax(0).exp();
            fractions.affine(range * (1.0 - LEAST * bins as f64), range * LEAST)
        });
        let running_sum = Var::from_fn([bins - 1, bins], |i| f64::from(i % bins <= i / bins));
        let passed = running_sum.matmul(&sizes[axis].detach()).below(&(values + self.bound));
        let (passed, reached) =
            (passed.pad(0, 0, 1), Var::concat(&[&Var::full(values.shape(), 1.0), &passed], 0));
        let within = reached - &passed;
        let total =
            |mask: &Var<T>, planes: &Var<T>| (mask * planes).sum_axis(0).reshape(values.shape());

        let size = sizes.each_ref().map(|sizes| total(&within, sizes));
        let knots = planes.slice(0, 2 * bins..3 * bins - 1);
        // The shift makes a raw slope of zero, which both ends of the range have, a slope of 1.
        let slope = |raw: Var<T>| (raw + (1.0 - LEAST).exp_m1().ln()).softplus() + LEAST;
        Bin {
            start: sizes.each_ref().map(|sizes| total(&passed, sizes) - self.bound),
            mean_slope: &size[1] / &size[0],
            size,
            end_slopes: [1..bins, 0..bins - 1]
                .map(|bins| slope(total(&within.slice(0, bins), &knots))),
        }
    }

    /// Applies `inside` to the values that are in range, and leaves the others exactly as they are.
    fn within_range<T: Real>(
        self,
        x: &Var<T>,
        inside: impl FnOnce(&Var<T>) -> (Var<T>, Var<T>),
    ) -> (Var<T>, Var<T>) {
        let clamped = x.clamp(-self.bound, self.bound);
        let is_inside = x.detach().square().below(&Var::scalar(self.bound * self.bound));
        let (y, log_slope) = inside(&clamped);
        (x + (y - clamped) * &is_inside, log_slope * is_inside)
    }
}

/// Undoes rounding that has carried a fraction past 0 or 1, and keeps its derivatives.
fn in_unit<T: Real>(fraction: Var<T>) -> Var<T> {
    let value = fraction.detach();
    fraction + (value.clamp(0.0, 1.0) - value)
}

impl<T: Real> Bin<T> {
    fn fraction(&self, values: &Var<T>, axis: usize) -> Var<T> {
        in_unit((values - &self.start[axis]) / &self.size[axis])
    }

    /// The fraction of the height at the fraction `xi` of the width, and the log-slope there.
    fn rise(&self, xi: &Var<T>) -> (Var<T>, Var<T>) {
        let (s, [first, last], rest) = (&self.mean_slope, &self.end_slopes, 1.0 - xi);
        let (ahead, both, behind) = (xi.square(), xi * &rest, rest.square());
        let numerator = s * &ahead + first * &both;
        let denominator = &numerator + s * &behind + last * &both;
        let slope = (last * ahead + s * both * 2.0 + first * behind) * (s / &denominator).square();
        (numerator / denominator, slope.ln())
    }

    /// ξ at the fraction `eta` of the height: a quadratic's root, with a discriminant that cannot cancel.
    fn run(&self, eta: &Var<T>) -> Var<T> {
        let (twice, [first, last], rest) = (&self.mean_slope * 2.0, &self.end_slopes, 1.0 - eta);
        let (lean, numerator) = (first * &rest - last * eta, &twice * eta);
        let root = (lean.square() + &numerator * twice * rest).sqrt();
        in_unit(&numerator / (&numerator + (lean + root)))
    }
}

impl<T: Real> Transform<T> for Spline {
    fn parameters(&self) -> usize {
        3 * self.bins - 1
    }

    fn forward(&self, x: &Var<T>, planes: &Var<T>) -> (Var<T>, Var<T>) {
        self.within_range(x, |x| {
            let bin = self.locate(x, 0, planes);
            let (eta, log_slope) = bin.rise(&bin.fraction(x, 0));
            (&bin.start[1] + &bin.size[1] * eta, log_slope)
        })
    }

    fn inverse(&self, y: &Var<T>, planes: &Var<T>) -> (Var<T>, Var<T>) {
        self.within_range(y, |y| {
            let bin = self.locate(y, 1, planes);
            let xi = bin.run(&bin.fraction(y, 1));
            (&bin.start[0] + &bin.size[0] * &xi, -bin.rise(&xi).1)
        })
    }
}
