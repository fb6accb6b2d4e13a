//! The priors that an adversarial autoencoder's codes are matched to. It needs only draws from them.

use std::f64::consts::{PI, TAU};

use dgm_core::{Context, Domain, Model, Real, Sample, Support, Var, module};
use serde::{Deserialize, Serialize};

/// The prior of an [`Aae`](super::Aae). The mixture and the Swiss roll are in the plane of the first two units, and Gaussian in any others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AaePrior {
    /// N(0, I). Each class has a sector of the plane.
    Gaussian,
    /// Long Gaussians like the petals of a flower, one for each class, or else ten.
    Mixture,
    /// A spiral of one and a half turns, with a stretch for each class.
    SwissRoll,
}

/// A prior divided into `regions` of equal mass. A row with a label is drawn from that region.
pub struct Regions {
    pub shape: AaePrior,
    pub width: usize,
    pub regions: usize,
}
module!(Regions: {});

impl<T: Real> Model<T> for Regions {
    fn domain(&self) -> Domain {
        Domain::new(self.width, Support::Real)
    }
}

impl<T: Real> Sample<T> for Regions {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let (mut codes, within) = (context.normal(self.width), context.uniform(1));
        let regions = context
            .labels_or_draws(self.regions)
            .matmul(&Var::from_fn([self.regions, 1], |region| region as f64));
        for (row, code) in codes.values_mut().chunks_exact_mut(self.width).enumerate() {
            let [x, y, ..] = code else { continue };
            let (region, noise) = (regions.values()[row].widen(), [x.widen(), y.widen()]);
            let along = (region + within.values()[row].widen()) / self.regions as f64;
            let (angle, [out, across]) = match self.shape {
                AaePrior::Gaussian => (TAU * along, [noise[0].hypot(noise[1]), 0.0]),
                AaePrior::Mixture => {
                    (TAU * region / self.regions as f64, [2.0 + 0.6 * noise[0], 0.12 * noise[1]])
                }
                AaePrior::SwissRoll => (
                    3.0 * PI * along.sqrt(),
                    [3.0 * along.sqrt() + 0.12 * noise[0], 0.12 * noise[1]],
                ),
            };
            let (sin, cos) = angle.sin_cos();
            (*x, *y) = (T::of(out * cos - across * sin), T::of(out * sin + across * cos));
        }
        codes
    }
}
