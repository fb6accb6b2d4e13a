//! Generators that follow a label or a condition, where labels are few or the condition is any vector.

mod cgmmn;
mod s3gan;
mod ssgan;
mod stack;

pub use cgmmn::{Cgmmn, CgmmnConfig, conditional_mmd};
pub use s3gan::{S3Gan, S3GanConfig};
pub use ssgan::{SsGan, SsGanConfig};
pub use stack::{StackGan, StackGanConfig, colour_penalty};

use dgm_core::{Real, Var};

/// Gives a model with a `config` of `latents` and `classes`, and a method `generate` from those to a row, its samples.
macro_rules! samples_by_class {
    ($model:ident) => {
        impl<T: Real> dgm_core::Sample<T> for $model<T> {
            fn draw(&self, context: &mut Context<T>) -> Var<T> {
                let classes = context.labels_or_draws(self.config.classes.max(1));
                Scale::UNIT.outward(&self.generate(&classes, context))
            }
        }

        impl<T: Real> dgm_core::SampleClass<T> for $model<T> {
            fn drawn_classes(&self) -> usize {
                self.config.classes
            }
        }
    };
}
use samples_by_class;

/// `images`, `[n, H, W, c]`, after so many quarter turns. Oblong ones take only whole half turns.
pub(crate) fn turned<T: Real>(images: &Var<T>, quarters: usize) -> Var<T> {
    let images = if quarters % 4 >= 2 { mirrored(&mirrored(images, 1), 2) } else { images.clone() };
    match quarters % 2 == 1 && images.shape()[1] == images.shape()[2] {
        true => mirrored(&images, 1).permute([0, 2, 1, 3]),
        false => images,
    }
}

pub(crate) fn mirrored<T: Real>(images: &Var<T>, axis: usize) -> Var<T> {
    images.select(axis, &(0..images.shape()[axis]).rev().collect())
}
