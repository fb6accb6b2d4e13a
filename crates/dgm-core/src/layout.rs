//! What a config must know about the rows.

use serde::{Deserialize, Serialize};

use crate::{Domain, Error, ImageShape, IntoFact, Result, Support};

/// How wide rows are, whether they are images, and what they are conditioned on.
///
/// A config that takes one also takes a bare width, or an [`ImageShape`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Features in a row.
    pub width: usize,
    /// The shape of a row, if it is to be treated as an image.
    pub image: Option<ImageShape>,
    /// Numbers in a row's condition; 0 for none.
    pub conditions: usize,
}

impl Layout {
    /// Plain rows of `width` features.
    pub fn rows(width: usize) -> Self {
        Self { width, image: None, conditions: 0 }
    }

    /// Images of `shape`.
    pub fn images(shape: ImageShape) -> Self {
        Self { image: Some(shape), ..Self::rows(shape.cells()) }
    }

    /// The same rows, each with a condition of this many numbers.
    #[must_use]
    pub fn given(self, conditions: usize) -> Self {
        Self { conditions, ..self }
    }

    /// The image that a row is; a plain row is one pixel with a channel for each feature.
    pub fn shape(self) -> ImageShape {
        self.image.unwrap_or(ImageShape { height: 1, width: 1, channels: self.width })
    }

    /// These rows, with features in `support`.
    pub fn domain(self, support: Support) -> Domain {
        Domain::new(self.width, support).given([self.conditions])
    }

    /// Fails unless the sizes are within limits and agree.
    pub fn check(self) -> Result<()> {
        Error::require_count("width", self.width)?;
        Error::require_count("conditions", self.conditions.max(1))?;
        let expected = format_args!("of {} values", self.width);
        Error::require(self.shape().cells() == self.width, "shape", self.shape(), expected)
    }
}

impl IntoFact<Layout> for usize {
    fn into_fact(self) -> Layout {
        Layout::rows(self)
    }
}

impl IntoFact<Layout> for ImageShape {
    fn into_fact(self) -> Layout {
        Layout::images(self)
    }
}
