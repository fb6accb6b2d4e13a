//! Data sets that need no file. The synthetic ones have 10,000 points in the plane, always the same.

use std::f64::consts::{PI, TAU};

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Rng};

use crate::{Data, Decimals, Error, ImageShape, Result, Schema};

/// The names that [`Data::read`] knows.
pub const NAMES: [&str; 5] = ["@digits", "@moons", "@ring", "@grid", "@spiral"];
const POINTS: usize = 10_000;

pub(crate) fn named(name: &str) -> Result<Data> {
    match name {
        "@digits" => Ok(digits()),
        "@moons" => Ok(moons()),
        "@ring" => Ok(Modes::ring().scatter(name)),
        "@grid" => Ok(Modes::grid().scatter(name)),
        "@spiral" => Ok(spiral()),
        _ => Err(Error::new(
            name,
            format!("there is no such file or built-in set; the sets are {}", NAMES.join(", ")),
        )),
    }
}

/// 1,797 handwritten digits of 8×8 pixels, with grey levels from 0 to 16, labelled `0` to `9`.
///
/// From E. Alpaydin and C. Kaynak, "Optical Recognition of Handwritten Digits" (UCI Machine Learning
/// Repository, 1998), under CC BY 4.0.
pub fn digits() -> Data {
    let load = || {
        let table = Data::from_reader("@digits", &include_bytes!("../data/digits.csv.gz")[..])?;
        let pixels =
            Data::from_array("@digits", table.to_array().select(Axis(1), &Vec::from_iter(0..64)))?;
        let labels = table.column(64).iter().map(f64::to_string).collect();
        pixels.with_shape(ImageShape { height: 8, width: 8, channels: 1 })?.with_labels(labels)
    };
    load().expect("the bundled file is valid")
}

/// Two interlocking half circles of radius 1, with noise of σ = 0.1.
fn moons() -> Data {
    scatter("@moons", 0.1, |u| {
        let (sin, cos) = (TAU * u).sin_cos();
        if u < 0.5 { [cos, sin] } else { [cos + 1.0, sin + 0.5] }
    })
}

/// Two arms of one and a half turns out to radius 2, with noise of σ = 0.05.
fn spiral() -> Data {
    scatter("@spiral", 0.05, |u| {
        let (along, side) = ((2.0 * u).fract().sqrt(), if u < 0.5 { 2.0 } else { -2.0 });
        let (sin, cos) = (3.0 * PI * along).sin_cos();
        [side * along * cos, side * along * sin]
    })
}

/// An equal mixture of round Gaussians.
#[derive(Clone, Debug)]
pub struct Modes {
    /// Their means, `[modes, 2]`.
    pub centres: Array2<f64>,
    /// Their standard deviation.
    pub sigma: f64,
}

impl Modes {
    /// `@ring`: 8 modes with σ = 0.02 on a circle of radius 2.
    pub fn ring() -> Self {
        let centre = |(mode, axis): (usize, usize)| {
            2.0 * (TAU * (mode as f64 / 8.0 - axis as f64 / 4.0)).cos()
        };
        Self { centres: Array2::from_shape_fn((8, 2), centre), sigma: 0.02 }
    }

    /// `@grid`: 25 modes with σ = 0.05 at the even coordinates from −4 to 4.
    pub fn grid() -> Self {
        let centre = |(mode, axis): (usize, usize)| 2.0 * [mode / 5, mode % 5][axis] as f64 - 4.0;
        Self { centres: Array2::from_shape_fn((25, 2), centre), sigma: 0.05 }
    }

    fn scatter(&self, name: &str) -> Data {
        scatter(name, self.sigma, |u| {
            [0, 1].map(|axis| self.centres[[(u * self.centres.nrows() as f64) as usize, axis]])
        })
    }
}

/// Points `curve(u)` for uniform u, plus Gaussian noise.
fn scatter(name: &str, sigma: f64, curve: impl Fn(f64) -> [f64; 2]) -> Data {
    let mut context = Context::<f64>::new(POINTS, &mut Rng::seeded(0));
    let centres: Array2<f64> =
        context.uniform(1).values().iter().map(|&u| curve(u)).collect::<Vec<_>>().into();
    let style = Decimals::Exactly(5);
    let points = (centres + (context.normal(2) * sigma).matrix()).mapv(|value| style.round(value));
    Data::new(name, Schema::plain(2, style).named(&["x", "y"]), points).expect("finite points")
}
