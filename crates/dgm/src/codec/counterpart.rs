//! The images that a model translates the rows into.

use dgm_core::{Context, ImageShape, Var};
use dgm_data::{Data, Size};
use serde::{Deserialize, Serialize};

use super::encoded::values;
use crate::Result;

/// How the images that a model learns to make go with those that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pairing {
    /// Each has its partner.
    Paired,
    /// They are two domains, of any sizes.
    Unpaired,
}

/// The other domain. Its images are the model's rows, and the data's own are their conditions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counterpart {
    pub pairing: Pairing,
    pub shape: ImageShape,
    /// The byte that stands for 1 in the data's own images, and in these.
    pub whites: [u8; 2],
}

impl Counterpart {
    /// The other domain of the images `data`, and the images `to` as training takes them: at the same size, and in the order of any partners.
    pub fn learn(
        data: &Data,
        shape: ImageShape,
        to: &Data,
        pairing: Pairing,
    ) -> Result<(Self, Data)> {
        let own = to
            .schema()
            .image
            .or(ImageShape::square(to.width()))
            .filter(|_| to.grey_levels().is_some() && to.rows() > 0);
        let own = own.ok_or_else(|| {
            to.error("the other domain must be images of whole numbers from 0 to 255")
        })?;
        let to = if pairing == Pairing::Paired { to.paired_with(data)? } else { to.clone() };
        let size = Size::new(shape.height, shape.width)
            .ok_or_else(|| data.error("its images are too large"))?;
        let (whites, shape) =
            ([data.white(), to.white()], ImageShape { channels: own.channels, ..shape });
        Ok((Self { pairing, shape, whites }, to.with_shape(own)?.resized(size)?))
    }

    /// The images of `to`, given those of `data` at `indices`. Both are from 0 to 1.
    pub(super) fn batch(
        self,
        data: &Data,
        to: &Data,
        indices: &[usize],
        context: &mut Context,
    ) -> Var {
        let rows = if self.pairing == Pairing::Paired {
            indices.into()
        } else {
            context.indices_below(to.rows())
        };
        let shades = |images: Var, white: u8| images / f64::from(white);
        context.set_condition(Some(shades(values(data, indices), self.whites[0])));
        shades(values(to, &rows), self.whites[1]).clamp(0.0, 1.0)
    }
}
