//! Bringing skewed and heavy-tailed columns nearer to a Gaussian.

use dgm_core::{Buffer, Init, Real, Result, Var, module};

/// The rows that a warp is fitted to.
const FITTED_ROWS: usize = 2000;
/// No warped value is larger than this, so that its inverse is finite.
const LARGEST: f64 = 30.0;

/// y = asinh((x − a) / b) for each column (Johnson's Sᵤ transform). It is nearly linear for a large b, and nearly a
/// logarithm for a small b and an a below the data.
pub(crate) struct Warp<T: Real> {
    location: Buffer<T>,
    scale: Buffer<T>,
}
module!(Warp { location: "location", scale: "scale" });

impl<T: Real> Warp<T> {
    pub fn new(width: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { location: init.state([width], 0.0)?, scale: init.state([width], 1.0)? })
    }

    pub fn forward(&self, x: &Var<T>) -> Var<T> {
        let u = (x - &*self.location) / &*self.scale;
        // The formula cancels for negative values, so those go by symmetry.
        let sign = u.below(&Var::scalar(0.0)).affine(-2.0, 1.0);
        (&u * &sign + (u.square() + 1.0).sqrt()).ln() * sign
    }

    pub fn inverse(&self, y: &Var<T>) -> Var<T> {
        let y = y.clamp(-LARGEST, LARGEST);
        ((y.exp_m1() - (-y).exp_m1()) * 0.5).scale_columns(&self.scale, &self.location)
    }

    /// ln dy/dx for each value.
    pub fn log_slopes(&self, x: &Var<T>) -> Var<T> {
        ((x - &*self.location).square() + self.scale.square()).ln() * -0.5
    }

    /// Chooses for each column the a and b under which a Gaussian fits best. They come from a coarse grid around the column's
    /// `mean` and `deviation`, so they are no one row's values.
    pub fn fit(&mut self, rows: &Var<T>, [mean, deviation]: &[Var<T>; 2]) {
        let (rows, mut least) =
            (rows.slice(0, 0..rows.rows().min(FITTED_ROWS)), vec![T::infinity(); rows.columns()]);
        for (offset, octave) in
            (-12..=12).flat_map(|offset| (-4..=4).map(move |octave| (offset, octave)))
        {
            let (location, scale) =
                (mean + deviation * (f64::from(offset) / 4.0), deviation * 2_f64.powi(octave));
            let trial = Self { location: Buffer(location), scale: Buffer(scale) };
            let [_, spread] = moments(&trial.forward(&rows));
            let nll = spread.ln() - trial.log_slopes(&rows).sum_axis(0) / rows.rows() as f64;
            for (column, (&nll, least)) in nll.values().iter().zip(&mut least).enumerate() {
                if nll < *least {
                    *least = nll;
                    self.location.0.values_mut()[column] = trial.location.values()[column];
                    self.scale.0.values_mut()[column] = trial.scale.values()[column];
                }
            }
        }
    }
}

/// Each column's mean and standard deviation. A constant column keeps its own unit.
pub(crate) fn moments<T: Real>(rows: &Var<T>) -> [Var<T>; 2] {
    let mean = rows.sum_axis(0) / rows.rows() as f64;
    let variances = (rows - &mean).square().sum_axis(0) / rows.rows() as f64;
    [mean, (variances.below(&Var::scalar(1e-30)) + variances).sqrt()]
}
