//! The layers that several trunks have.

use std::ops::RangeInclusive;

use dgm_core::nn::Conv;
use dgm_core::range::List;
use dgm_core::{
    Activation, Context, ConvKernel, ImageShape, Init, Param, Real, Result, Var, module,
};

use super::history::{History, Position};

/// The first layer of a trunk: a 7×7 convolution with mask A, which hides the centre and all after
/// it, and perhaps a learned offset for each position.
pub(super) struct FirstLayer<T: Real> {
    pub conv: Conv<T>,
    /// `[H, W, f]`.
    positions: Option<Param<T>>,
}

module!(FirstLayer { conv: "", positions: "positions" });

impl<T: Real> FirstLayer<T> {
    pub fn new(
        shape: ImageShape,
        features: usize,
        activation: Activation,
        positions: bool,
        init: &mut Init,
    ) -> Result<Self> {
        shape.check()?;
        let conv =
            Conv::masked(shape.channels, features, 24, ConvKernel::square(7), activation, init)?;
        let positions = positions.then(|| init.zeros([shape.height, shape.width, features]));
        Ok(Self { conv, positions: positions.transpose()? })
    }

    pub fn apply(&self, pixels: &Var<T>) -> Var<T> {
        self.positions.iter().fold(self.conv.apply(pixels), |h, positions| h + &**positions)
    }

    pub fn apply_at(&self, pixels: &History<T>, [y, x]: Position) -> Var<T> {
        let own =
            |positions: &Param<T>| positions.slice(0, y..y + 1).slice(1, x..x + 1).flatten_rows();
        self.positions
            .iter()
            .fold(pixels.convolve(&self.conv, [y, x]), |h, positions| h + own(positions))
    }
}

pub(super) const DILATIONS: List<RangeInclusive<usize>> = List(1..=256, 1..=1 << 16);

/// tanh(a) ⊙ σ(b), where (a, b) is a convolution plus a linear function of the condition.
pub(super) struct GatedConv<T: Real> {
    pub conv: Conv<T>,
    /// `[conditions, 2f]`.
    condition: Option<Param<T>>,
}

module!(GatedConv { conv: "", condition: "condition" });

impl<T: Real> GatedConv<T> {
    pub fn new(
        features: usize,
        kernel: ConvKernel,
        conditions: usize,
        init: &mut Init,
    ) -> Result<Self> {
        let condition =
            (conditions > 0).then(|| init.zeros([conditions, 2 * features])).transpose()?;
        let conv = Conv::new(features, 2 * features, kernel, Activation::Identity, init)?;
        Ok(Self { conv, condition })
    }

    /// The gate on the convolution's output, `[n, …, 2f]`.
    pub fn gate(&self, mut input: Var<T>, context: &Context<T>) -> Var<T> {
        if let Some((weight, condition)) = self.condition.as_ref().zip(context.condition()) {
            let shape =
                (1..input.shape().len() - 1).fold(input.shape(), |shape, axis| shape.with(axis, 1));
            input = input + condition.matmul(weight).reshape(shape);
        }
        let (content, gate) = input.split_columns(input.columns() / 2);
        content.tanh() * gate.sigmoid()
    }
}
