//! Convolutional layers on NHWC images.

use super::Dense;
use crate::{Activation, Context, ConvKernel, Init, Network, Param, Real, Result, Var, module};

/// y = activation(x ∗ W + b), from `[n, H, W, inputs]` to `[n, ⌈H/s⌉, ⌈W/s⌉, outputs]`.
#[derive(Clone, Debug)]
#[doc(alias = "Conv2d")]
pub struct Conv<T: Real = f32> {
    /// The layer on one patch: its weight is `[taps · inputs, outputs]`.
    pub patch: Dense<T>,
    kernel: ConvKernel,
    inputs: usize,
}

module!(Conv { patch: "" });

impl<T: Real> Conv<T> {
    /// A layer with zero biases, and weights that keep the variance of rectified inputs. A number
    /// for `kernel` is the size of a square kernel.
    pub fn new(
        inputs: usize,
        outputs: usize,
        kernel: impl Into<ConvKernel>,
        activation: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        let kernel = kernel.into();
        Self::masked(inputs, outputs, kernel.taps().len(), kernel, activation, init)
    }

    /// A layer that uses only the first `live` taps of `kernel`. The others' weights are zero, and
    /// are never read.
    pub fn masked(
        inputs: usize,
        outputs: usize,
        live: usize,
        kernel: ConvKernel,
        activation: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        let rectifies =
            matches!(activation, Activation::Relu | Activation::Silu | Activation::Gelu);
        let gain = if rectifies { 6.0 } else { 3.0 };
        let bound = (gain / (live * inputs) as f64).sqrt();
        let mut weight = init.uniform([kernel.taps().len() * inputs, outputs], bound)?;
        weight.0.values_mut()[live * inputs * outputs..].fill(T::zero());
        let patch = Dense { weight, bias: init.zeros([outputs])?, activation, mask: None };
        Ok(Self { patch, kernel: kernel.first(live), inputs })
    }

    /// The channels that it takes.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The kernel, without any masked taps.
    pub fn kernel(&self) -> &ConvKernel {
        &self.kernel
    }

    /// The layer's output.
    pub fn apply(&self, x: &Var<T>) -> Var<T> {
        x.conv(&self.live_weight(), Some(&self.patch.bias), self.patch.activation, &self.kernel)
    }

    /// The output at one position of each image, from the inputs at its taps: `[n, taps · inputs]`
    /// to `[n, outputs]`.
    pub fn apply_to_patch(&self, patch: &Var<T>) -> Var<T> {
        patch.dense(&self.live_weight(), Some(&self.patch.bias), self.patch.activation, None)
    }

    fn live_weight(&self) -> Var<T> {
        self.patch.weight.slice(0, 0..self.kernel.taps().len() * self.inputs)
    }
}

impl<T: Real> Network<T> for Conv<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.apply(x)
    }
}

/// The adjoint of a strided convolution, plus a bias: it enlarges images.
#[derive(Clone, Debug)]
#[doc(alias = "ConvTranspose2d")]
pub struct ConvTransposed<T: Real = f32> {
    /// The weights, `[taps · outputs, inputs]`.
    pub weight: Param<T>,
    /// The biases, `[outputs]`.
    pub bias: Param<T>,
    /// The activation of the output.
    pub activation: Activation,
    kernel: ConvKernel,
    size: Option<[usize; 2]>,
}

module!(ConvTransposed { weight: "weight", bias: "bias" });

impl<T: Real> ConvTransposed<T> {
    /// A layer with zero biases, and weights that keep the variance of its inputs.
    pub fn new(
        inputs: usize,
        outputs: usize,
        kernel: ConvKernel,
        activation: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        let (taps, stride) = (kernel.taps().len(), kernel.stride() as f64);
        let bound = (3.0 * stride * stride / (taps * inputs) as f64).sqrt();
        let weight = init.uniform([taps * outputs, inputs], bound)?;
        Ok(Self { weight, bias: init.zeros([outputs])?, activation, kernel, size: None })
    }

    /// The same layer, making images of `size` = `[H, W]`, which may be odd, as a [`Network`].
    #[must_use]
    pub fn with_output_size(self, size: [usize; 2]) -> Self {
        Self { size: Some(size), ..self }
    }

    /// From `[n, ⌈H/s⌉, ⌈W/s⌉, inputs]` to `[n, H, W, outputs]`, for `size` = `[H, W]`.
    pub fn apply(&self, x: &Var<T>, size: [usize; 2]) -> Var<T> {
        x.conv_transposed(&self.weight, &self.kernel, size).biased(&self.bias, self.activation)
    }
}

impl<T: Real> Network<T> for ConvTransposed<T> {
    /// Makes images the stride times as large, unless it has been given their size.
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let enlarged = || [1, 2].map(|axis| x.shape()[axis] * self.kernel.stride());
        self.apply(x, self.size.unwrap_or_else(enlarged))
    }
}
