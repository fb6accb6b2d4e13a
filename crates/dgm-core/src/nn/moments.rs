//! Standardising channels by their statistics over many positions, as batch and group normalisation do.

use crate::{Real, Var};

/// What is added to a variance.
pub const EPSILON: f64 = 1e-5;

/// Which values share their statistics.
#[derive(Clone, Copy)]
pub enum Over {
    /// Those of a channel. Statistics are `[c]`.
    Batch,
    /// Those of a row of `[n, positions, c]`, in each of so many groups of adjacent channels. Statistics are `[n, c]`.
    Groups(usize),
}

impl Over {
    /// Each channel's sum.
    fn sums<T: Real>(self, x: &Var<T>) -> Var<T> {
        match self {
            Self::Batch => x.column_sums(),
            Self::Groups(_) => x.sum_axis(1),
        }
    }

    /// Each channel's sum of products.
    fn dots<T: Real>(self, x: &Var<T>, y: &Var<T>) -> Var<T> {
        match self {
            Self::Batch => x.column_dots(y),
            Self::Groups(_) => x.column_dots_by_row(y),
        }
    }

    /// The means that come of such `sums` of an array like `x`.
    fn means<T: Real>(self, sums: &Var<T>, x: &Var<T>) -> Var<T> {
        let Self::Groups(groups) = self else { return sums / x.matrix().nrows() as f64 };
        let size = x.columns() / groups;
        let of_groups = sums.reshape([x.rows() * groups, size]).sum_axis(1);
        (of_groups / (x.shape()[1] * size) as f64).repeat_rows(size).reshape(sums.shape())
    }
}

/// The statistics of an array.
pub struct Moments<T: Real> {
    pub mean: Var<T>,
    pub variance: Var<T>,
    centred: Var<T>,
    over: Over,
}

impl<T: Real> Moments<T> {
    pub fn of(x: &Var<T>, over: Over) -> Self {
        let mean = over.means(&over.sums(x), x);
        let centred = x.scale_columns(&Var::full(mean.shape(), 1.0), &-&mean);
        let variance = over.means(&over.dots(&centred, &centred), x);
        Self { mean, variance, centred, over }
    }

    /// (x − mean) / deviation · (1 + gain) + shift, where these are the untraced moments of x.
    pub fn normalise(self, x: &Var<T>, [gain, shift]: [&Var<T>; 2]) -> Var<T> {
        let scale = (gain.detach() + 1.0) * self.inverse_deviation();
        let y = self.centred.scale_columns(&scale, &shift.detach().broadcast_to(scale.shape()));
        y.with_rule(&[x, gain, shift], move |back, input| {
            let (g, gain) = (back.gradient, &back.input(1));
            let gradients = || match back.is_traced() {
                true => Self::of(&back.input(0), self.over).gradients(g, gain),
                false => self.gradients(g, gain),
            };
            back.jointly(gradients)[input].clone()
        })
    }

    fn inverse_deviation(&self) -> Var<T> {
        1.0 / (&self.variance + EPSILON).sqrt()
    }

    /// The gradients of the input, the gain and the shift, from that of the output.
    fn gradients(&self, g: &Var<T>, gain: &Var<T>) -> Vec<Var<T>> {
        let (over, inverse) = (self.over, self.inverse_deviation());
        let (of_shift, of_gain) = (over.sums(g), over.dots(g, &self.centred) * &inverse);
        let scale = (gain + 1.0) * &inverse;
        let through_mean = g.scale_columns(&scale, &-over.means(&(&scale * &of_shift), g));
        let slope = -over.means(&(&scale * &of_gain), g) * inverse;
        let through_variance = self.centred.scale_columns(&slope, &Var::zeros(scale.shape()));
        vec![through_mean + through_variance, of_gain.column_sums(), of_shift.column_sums()]
    }
}
