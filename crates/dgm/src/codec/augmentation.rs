//! Random changes to the images of a training batch.

use dgm_core::{Context, settings};
use dgm_data::Data;

use super::Pipeline;
use crate::{Error, Remedy, Result};

settings! {
    /// How images are changed at random in training steps. Validation and scoring see them as they are.
    pub struct Augmentation() {
        /// Whether training images are mirrored left to right at random; validation and scoring never are.
        flip: bool = false,
    }
}

impl Augmentation {
    pub fn is_none(&self) -> bool {
        *self == Self::new()
    }

    /// Fails unless it can be applied to the rows of `pipeline`.
    pub(crate) fn check_suits(&self, pipeline: &Pipeline) -> Result<()> {
        if self.flip && pipeline.counterpart.is_some() {
            return Err(Error::Request("setting `flip` is not for a model of two domains".into()));
        }
        if self.is_none() || pipeline.schema.image.is_some() {
            return Ok(());
        }
        let fault = Error::Request("setting `flip` is for images, and these rows are not".into());
        Err(Remedy::Reading(dgm_data::Remedy::Shape).for_fault(fault))
    }

    /// The `images` at `indices` as a training step should see them, if that is not as they are.
    pub(super) fn apply(
        &self,
        images: &Data,
        indices: &[usize],
        context: &mut Context,
    ) -> Option<Data> {
        let coins = (self.flip && context.is_training()).then(|| context.indices_below(2))?;
        Some(images.select_mirrored(indices, |place| coins[place] == 1))
    }
}
