//! Models that [translate](dgm_core::Translate) an image into another.

mod cycle;
mod paired;
mod pose;
mod resolution;
mod unet;

pub use cycle::{CycleGan, CycleGanConfig};
pub use paired::{Pix2Pix, Pix2PixConfig};
pub use pose::{DrGan, DrGanConfig};
pub use resolution::{SrGan, SrGanConfig};

use dgm_core::{Context, Domain, ImageShape, Real, Support, Var};

use crate::scale::Scale;

/// Flat images of `shape`, each given one of that size with so many `channels`.
fn given_images(shape: ImageShape, channels: usize) -> Domain {
    Domain::new(shape.cells(), Support::Unit).given([ImageShape { channels, ..shape }.cells()])
}

/// The sources of such a batch and its rows `x`, both as images from −1 to 1.
fn both_sides<T: Real>(
    x: &Var<T>,
    shape: ImageShape,
    channels: usize,
    context: &mut Context<T>,
) -> [Var<T>; 2] {
    let source = ImageShape { channels, ..shape };
    let sources =
        context.required_condition(source.cells()).expect("a source of some size").clone();
    context.set_condition(None);
    [source.unflatten(&sources), shape.unflatten(x)].map(|images| Scale::UNIT.inward(&images))
}
