//! What the named flows share: scales of an image, and couplings that take turns.

use dgm_core::range::Where;
use dgm_core::{ImageShape, Init, Layout, Real, Result};

use crate::{
    ActNorm, Affine, Chain, Checkerboard, Coupling, FactorOut, Permutation, Plan, Spline, Squeeze,
    Transform, Warp,
};

pub(super) const WARP: Where<usize> =
    Where(|bins| *bins != 1 && *bins <= 256, "0, or from 2 to 256");

/// How an image is taken apart into scales. Plain rows have one.
#[derive(Clone, Copy)]
pub(super) struct Scales {
    pub levels: usize,
    /// Whether each level's hidden layers are twice as wide as those of the level before.
    pub widen: bool,
    /// Units in each of the two hidden layers of a last level that takes the smallest image as a plain row; 0 for none.
    pub dense: usize,
}

/// Adds one level's layers to a chain.
type Level<'a, T> = &'a mut dyn FnMut(Chain<T>, Plan) -> Result<Chain<T>>;

impl Scales {
    /// Squeezes, adds a `level`, sets half of the channels aside, and goes on with the other half for
    /// as long as there are levels and a side is even.
    pub fn build<T: Real>(self, chain: Chain<T>, plan: Plan, level: Level<T>) -> Result<Chain<T>> {
        let Some(shape) = plan.layout.image.filter(|&shape| can_squeeze(shape)) else {
            return level(chain, plan);
        };
        let on = |shape| Layout::images(shape).given(plan.layout.conditions);
        let squeezed = Squeeze { shape }.output();
        let chain = level(chain.then(Squeeze { shape }), Plan { layout: on(squeezed), ..plan })?;
        if self.levels == 1 || !can_squeeze(squeezed) {
            let layout = Layout::rows(squeezed.cells()).given(plan.layout.conditions);
            let flat = Plan { layout, hidden: &[self.dense; 2], ..plan };
            return if self.dense > 0 { level(chain, flat) } else { Ok(chain) };
        }
        let rest = ImageShape { channels: squeezed.channels / 2, ..squeezed };
        let hidden =
            Vec::from_iter(plan.hidden.iter().map(|units| units << usize::from(self.widen)));
        let below = Self { levels: self.levels - 1, ..self };
        let below =
            below.build(Chain::new(), Plan { layout: on(rest), hidden: &hidden, ..plan }, level)?;
        Ok(chain.then(FactorOut::new(squeezed.channels, rest.channels, below)))
    }
}

fn can_squeeze(shape: ImageShape) -> bool {
    Squeeze { shape }.output() != shape
}

/// Adds coupling number `index` of a level. Each pair changes one half and then the other, and the
/// next pair divides the channels anew.
pub(super) fn couple<T: Real>(
    mut chain: Chain<T>,
    plan: Plan,
    index: usize,
    transform: impl Transform<T> + 'static,
    init: &mut Init,
) -> Result<Chain<T>> {
    let (shape, parameters) = (plan.layout.shape(), transform.parameters());
    // Only an image that could not be squeezed has so few channels.
    if plan.layout.image.is_some() && shape.channels < 4 {
        let network = plan.conditioner(shape.channels + 1, shape.channels * parameters, init)?;
        return Ok(chain.then(Checkerboard::new(shape, index % 2, transform, network)));
    }
    let kept = (shape.channels + index % 2) / 2 % shape.channels;
    let network = plan.conditioner(kept, (shape.channels - kept) * parameters, init)?;
    if index.is_multiple_of(2) {
        chain = chain.then(match plan.layout.image {
            Some(_) => Permutation::turned_quarters(shape.channels),
            None => Permutation::evens_first(shape.channels),
        });
    }
    Ok(chain.then(Coupling::new(plan.layout, kept, transform, network)))
}

/// Adds a spline of `bins` pieces on each standardised value, unless `bins` is 0.
pub(super) fn warp<T: Real>(chain: Chain<T>, bins: usize, init: &mut Init) -> Result<Chain<T>> {
    if bins == 0 {
        return Ok(chain);
    }
    Ok(chain.then(ActNorm::new(1, init)?).then(Warp::new(Spline::new(bins, 5.0)?, init)?))
}

/// Adds a shift and a scale for each feature that follow the condition, if there is one. Layers that can
/// only move a row a little need it.
pub(super) fn follow_condition<T: Real>(
    chain: Chain<T>,
    plan: Plan,
    init: &mut Init,
) -> Result<Chain<T>> {
    let Layout { width, conditions, image } = plan.layout;
    if conditions == 0 || image.is_some() {
        return Ok(chain);
    }
    Ok(chain.then(Coupling::new(width, 0, Affine, plan.conditioner(0, 2 * width, init)?)))
}
