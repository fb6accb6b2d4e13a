//! The networks inside couplings and residual blocks. Each is dense on plain rows. On images its
//! first and last layers are 3×3 convolutions, and those between are 1×1.

use dgm_core::nn::{ConditionBias, Conv, Dense, SpectralNorm};
use dgm_core::{
    Activation, Context, ConvKernel, Error, Init, Layout, Network, Real, Result, Var, module,
};

/// The sizes of a network.
#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    /// The rows. Only their conditions, and the height and width of any image, matter.
    pub layout: Layout,
    /// Units or channels in each hidden layer.
    pub hidden: &'a [usize],
    /// Applied after each hidden layer.
    pub activation: Activation,
}

/// Layers in sequence, with a row's condition added to the first one's sums.
struct Stack<T: Real> {
    layers: Vec<Box<dyn Network<T>>>,
    condition: ConditionBias<T>,
    /// The first layer's activation, if the condition comes before it.
    deferred: Activation,
}
module!(Stack { layers: "", condition: "condition" });

/// One layer of a [`Stack`], before any constraint.
enum Layer<T: Real> {
    Dense(Dense<T>),
    Conv(Conv<T>, [usize; 2]),
}

impl Plan<'_> {
    /// The last layer's starting weights are multiplied by `gain`.
    fn stack<T: Real>(
        self,
        [inputs, outputs]: [usize; 2],
        gain: f64,
        init: &mut Init,
        wrap: impl Fn(Layer<T>, &mut Init) -> Result<Box<dyn Network<T>>>,
    ) -> Result<Stack<T>> {
        self.hidden.iter().try_for_each(|&units| Error::require_count("hidden", units))?;
        let (sizes, last) = ([&[inputs], self.hidden, &[outputs]].concat(), self.hidden.len());
        let defers = self.layout.conditions > 0 && last > 0;
        let layer = |index: usize| {
            let is_linear = index == last || (index == 0 && defers);
            let activation = if is_linear { Activation::Identity } else { self.activation };
            let ((from, to), gain) =
                ((sizes[index], sizes[index + 1]), if index == last { gain } else { 1.0 });
            let layer = match self.layout.image {
                None => {
                    let mut dense = Dense::new(from, to, activation, init)?;
                    dense.weight.0 = &*dense.weight * gain;
                    Layer::Dense(dense)
                }
                Some(image) => {
                    let window =
                        ConvKernel::square(if index == 0 || index == last { 3 } else { 1 });
                    let mut conv = Conv::new(from, to, window, activation, init)?;
                    conv.patch.weight.0 = &*conv.patch.weight * gain;
                    Layer::Conv(conv, [image.height, image.width])
                }
            };
            wrap(layer, init)
        };
        Ok(Stack {
            layers: (0..=last).map(layer).collect::<Result<_>>()?,
            condition: ConditionBias::new(self.layout.conditions, sizes[1], init)?,
            deferred: if defers { self.activation } else { Activation::Identity },
        })
    }
}

impl<T: Real> Network<T> for Stack<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let sums = self.layers[0].forward(x, context);
        let first = self.condition.apply(&sums, context).activate(self.deferred);
        self.layers[1..].iter().fold(first, |h, layer| layer.forward(&h, context))
    }
}

/// The network of a coupling. It starts by giving zeros, so that the coupling starts as the identity
/// and a deep flow trains as easily as a shallow one.
pub struct Conditioner<T: Real = f32> {
    stack: Stack<T>,
}
module!(Conditioner { stack: "" });

impl<T: Real> Conditioner<T> {
    /// A network from `inputs` columns or channels to `outputs`.
    pub fn new(plan: Plan, inputs: usize, outputs: usize, init: &mut Init) -> Result<Self> {
        let stack = plan.stack([inputs, outputs], 0.0, init, |layer, _| match layer {
            Layer::Dense(dense) => Ok(Box::new(dense)),
            Layer::Conv(conv, _) => Ok(Box::new(conv)),
        });
        Ok(Self { stack: stack? })
    }
}

impl<T: Real> Network<T> for Conditioner<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.stack.forward(x, context)
    }
}

/// The branch of a [`Residual`](crate::Residual) block: a network whose every layer has a bounded
/// [spectral norm](SpectralNorm).
pub struct Contraction<T: Real = f32> {
    stack: Stack<T>,
}
module!(Contraction { stack: "" });

impl<T: Real> Contraction<T> {
    /// A network that keeps the shape of its rows, and whose Lipschitz constant is at most `lipschitz`.
    pub fn new(plan: Plan, lipschitz: f64, init: &mut Init) -> Result<Self> {
        // The norms are estimates from below, so the constant needs a margin.
        Error::require(
            lipschitz > 0.0 && lipschitz <= 0.98,
            "lipschitz",
            lipschitz,
            "above 0 and at most 0.98",
        )?;
        let bound = lipschitz.powf(1.0 / (plan.hidden.len() + 1) as f64);
        let stack =
            plan.stack([plan.layout.shape().channels; 2], 0.1, init, |layer, init| match layer {
                Layer::Dense(dense) => Ok(Box::new(SpectralNorm::dense(dense, bound, init)?)),
                Layer::Conv(conv, size) => {
                    Ok(Box::new(SpectralNorm::conv(conv, size, bound, init)?))
                }
            });
        Ok(Self { stack: stack? })
    }
}

impl<T: Real> Network<T> for Contraction<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.stack.forward(x, context)
    }
}
