//! The shape of images.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Real, Result, Var};

/// The size of an image, whose values run by row, then column, then channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageShape {
    /// Rows of pixels.
    pub height: usize,
    /// Columns of pixels.
    pub width: usize,
    /// Channels of a pixel: 1 for grey, and 3 for colour.
    pub channels: usize,
}

impl ImageShape {
    /// The square grey image of this many `pixels`, if there is one.
    pub fn square(pixels: usize) -> Option<Self> {
        let side = pixels.isqrt();
        (side * side == pixels).then_some(Self { height: side, width: side, channels: 1 })
    }

    /// Fails unless every length is at least 1, and an image has at most 2²⁴ values.
    pub fn check(self) -> Result<()> {
        let fits = (1..=1 << 24).contains(&self.cells());
        Error::require(fits, "shape", self, "of 1 to 16777216 values")
    }

    /// Flat rows, `[n, H · W · C]`, as images, `[n, H, W, C]`.
    pub fn unflatten<T: Real>(self, rows: &Var<T>) -> Var<T> {
        rows.reshape([rows.rows(), self.height, self.width, self.channels])
    }

    /// How many values an image has.
    pub fn cells(self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(self.channels)
    }
}

impl FromStr for ImageShape {
    type Err = String;

    /// `HxWxC`, or `HxW` for one channel.
    fn from_str(text: &str) -> Result<Self, String> {
        let lengths: Option<Vec<usize>> = text
            .split(['x', 'X', '×'])
            .map(|part| part.trim().parse().ok().filter(|&n| n > 0))
            .collect();
        match lengths.as_deref() {
            Some(&[height, width]) => Ok(Self { height, width, channels: 1 }),
            Some(&[height, width, channels]) => Ok(Self { height, width, channels }),
            _ => Err("write it as height x width x channels, such as 28x28x1".into()),
        }
    }
}

impl fmt::Display for ImageShape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}x{}", self.height, self.width, self.channels)
    }
}
