//! The networks inside couplings and residual blocks.

use dgm_core::nn::{Builder, ConditionBias, Conditioned, LinearMap, Normalisation};
use dgm_core::range::{Range, Where};
use dgm_core::{Activation, ConvKernel, ImageShape, Init, Layout, Real, Result};

/// Spectral norms are estimated from below, so the constant needs a margin.
pub(crate) const LIPSCHITZ: Where<f64> =
    Where(|constant| *constant > 0.0 && *constant <= 0.98, "above 0 and at most 0.98");

/// The sizes of a network inside a flow. It is dense on plain rows. On images its first and last layers
/// are 3×3 convolutions, and those between are 1×1.
#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    /// The rows that the flow's layer takes, and the width of their condition.
    pub layout: Layout,
    /// Units or channels in each hidden layer.
    pub hidden: &'a [usize],
    /// The activation of every hidden layer.
    pub activation: Activation,
}

impl Plan<'_> {
    /// The network of a [`Coupling`](crate::Coupling), from `inputs` columns or channels to `outputs`. It starts by giving
    /// zeros, so that the coupling starts as the identity and a deep flow trains as easily as a shallow one.
    pub fn conditioner<T: Real>(
        self,
        inputs: usize,
        outputs: usize,
        init: &mut Init,
    ) -> Result<Conditioned<T>> {
        self.network([inputs, outputs], Normalisation::None, 0.0, init)
    }

    /// The branch of a [`Residual`](crate::Residual) block. It keeps the shape of its rows, and spectral norms
    /// hold its Lipschitz constant to at most `lipschitz`.
    pub fn contraction<T: Real>(self, lipschitz: f64, init: &mut Init) -> Result<Conditioned<T>> {
        LIPSCHITZ.check("lipschitz", &lipschitz)?;
        let (depth, channels) = (self.hidden.len() as f64, self.layout.shape().channels);
        let of_weights = lipschitz / self.activation.lipschitz_bound().powf(depth);
        let normalisation = Normalisation::SpectralAtMost(of_weights.powf(1.0 / (depth + 1.0)));
        self.network([channels; 2], normalisation, 0.1, init)
    }

    /// The last layer's starting weights are multiplied by `gain`.
    fn network<T: Real>(
        self,
        [inputs, outputs]: [usize; 2],
        normalisation: Normalisation,
        gain: f64,
        init: &mut Init,
    ) -> Result<Conditioned<T>> {
        let Self { layout, hidden, activation } = self;
        let map = |size, units| match layout.image {
            Some(_) => LinearMap::Conv(ConvKernel::square(size), units),
            None => LinearMap::Dense(units),
        };
        // A condition is added before the first activation, which then cannot be part of its layer.
        let (fused, after_condition) = match layout.conditions > 0 && !hidden.is_empty() {
            true => (Activation::Identity, activation),
            false => (activation, Activation::Identity),
        };
        let shape = ImageShape { channels: inputs, ..layout.shape() };
        let mut net = Builder::new(shape, activation, init);
        net.normalisation = normalisation;
        for (index, &units) in hidden.iter().enumerate() {
            let (size, activation) = if index == 0 { (3, fused) } else { (1, activation) };
            net.linear(map(size, units), activation)?;
        }
        net.gain = gain;
        let layers = net.linear(map(3, outputs), Activation::Identity)?.finish();
        let bias =
            ConditionBias::new(layout.conditions, *hidden.first().unwrap_or(&outputs), init)?;
        Ok(Conditioned::new(layers, bias, after_condition))
    }
}
