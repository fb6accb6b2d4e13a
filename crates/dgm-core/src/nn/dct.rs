//! The discrete cosine transform of images.

use std::f64::consts::PI;

use crate::{Buffer, ImageShape, Init, Real, Result, Var, module};

/// The orthonormal DCT-II along an image's height, width and channels, on flat rows `[n, H · W · c]`.
///
/// The coefficients of photographs are nearly uncorrelated, so dividing each by its deviation whitens them.
#[derive(Clone, Debug)]
pub struct Dct<T: Real = f32> {
    /// The transform down an image, `[H, H]`, and that along its lines and channels, `[W·c, W·c]`.
    down: Buffer<T>,
    along: Buffer<T>,
}
module!(Dct { down: "down", along: "along" });

fn cosine(size: usize, place: usize, frequency: usize) -> f64 {
    let norm = if frequency == 0 { 1.0 } else { 2.0 } / size as f64;
    norm.sqrt() * (PI * (place as f64 + 0.5) * frequency as f64 / size as f64).cos()
}

impl<T: Real> Dct<T> {
    /// The transform of images of `shape`.
    pub fn new(shape: ImageShape, init: &mut Init) -> Result<Self> {
        let (ImageShape { height, width, channels }, line) = (shape, shape.width * shape.channels);
        let (mut down, mut along) =
            (init.state([height, height], 0.0)?, init.state([line, line], 0.0)?);
        down.0 = Var::from_fn(down.shape(), |i| cosine(height, i / height, i % height));
        along.0 = Var::from_fn(along.shape(), |i| {
            let (place, frequency) = (i / line, i % line);
            cosine(width, place / channels, frequency / channels)
                * cosine(channels, place % channels, frequency % channels)
        });
        Ok(Self { down, along })
    }

    /// The coefficients of the images `x`.
    pub fn analyse(&self, x: &Var<T>) -> Var<T> {
        self.down.transpose().matmul(&self.lines(x).matmul(&self.along)).flatten_rows()
    }

    /// The images that have these `coefficients`.
    pub fn synthesise(&self, coefficients: &Var<T>) -> Var<T> {
        self.down.matmul(&self.lines(coefficients).matmul_transposed(&self.along)).flatten_rows()
    }

    fn lines(&self, x: &Var<T>) -> Var<T> {
        x.reshape([x.rows(), self.down.rows(), self.along.rows()])
    }
}
