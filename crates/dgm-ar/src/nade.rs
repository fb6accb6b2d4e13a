//! Larochelle and Murray, "The neural autoregressive distribution estimator" (2011); Uria, Murray
//! and Larochelle, "RNADE: the real-valued neural autoregressive density-estimator" (2013).

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::MaskedMlp;
use dgm_core::train::Step;
use dgm_core::{
    Activation, Config, Context, Dataset, Density, Domain, Error, Init, Initialised, Model, Param,
    Real, Result, Sample, Support, TrainSettings, Trainable, Var, module, persist, settings,
};
use serde::{Deserialize, Serialize};

use crate::sampling::draw_through;

/// Which weights a [`Nade`]'s conditionals have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sharing {
    /// One matrix W feeds the hidden layer for every conditional.
    Shared,
    /// One matrix W feeds the hidden layer, and is the output weights V too. For bits only.
    Tied,
    /// The hidden units are dealt out among the columns, each with weights of its own, and a
    /// conditional reads the inputs and the units before it (Bengio and Bengio, 2000).
    Untied,
}

settings! {
    /// The settings of a [`Nade`].
    pub struct NadeConfig(
        /// Features in a row.
        width: usize => COUNT,
        /// The values that the data may take.
        support: Support,
    ) {
        /// Hidden units.
        hidden: usize = 500 => COUNT,
        /// The hidden activation: `sigmoid`, `relu`, `leaky-relu`, `elu` or `tanh`.
        activation: Activation = Activation::Sigmoid,
        /// How the conditionals share weights: `shared`, `tied` (the decoder is the encoder, for bits) or `untied`.
        weights: Sharing = Sharing::Shared,
        /// Whether each conditional scales the hidden layer's input by a learned factor, as in RNADE.
        rescale: bool = false,
        /// The output distribution for data that is not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each output mixture.
        components: usize = 5,
    }
}

/// The conditional of feature i has the parameters
///
/// θᵢ = bᵢ + Vᵢ · activation(ρᵢaᵢ), where a₁ = c and aᵢ₊₁ = aᵢ + xᵢWᵢ.
///
/// The running sum makes a row cost O(dh), not O(d²h).
#[derive(Clone, Debug)]
pub struct Nade<T: Real = f32> {
    config: NadeConfig,
    output: Output,
    /// b, `[d · p]`.
    bias: Param<T>,
    initialised: Initialised,
    shared: Option<Shared<T>>,
    untied: Option<MaskedMlp<T>>,
}

module!(Nade { bias: "bias", initialised: "bias.initialised", shared: "", untied: "untied" });
persist!(Nade: NadeConfig);

#[derive(Clone, Debug)]
struct Shared<T: Real> {
    /// W, `[d, h]`.
    encoder: Param<T>,
    /// V, `[d · p, h]`, unless it is W.
    decoder: Option<Param<T>>,
    /// c, `[h]`.
    hidden_bias: Param<T>,
    /// ln ρ, `[d]`.
    log_rescale: Option<Param<T>>,
}

module!(Shared {
    encoder: "encoder",
    decoder: "decoder",
    hidden_bias: "hidden_bias",
    log_rescale: "log_rescale"
});

impl Config for NadeConfig {
    type Model<T: Real> = Nade<T>;
    const NAME: &str = "nade";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Nade<T>> {
        let Self { width, hidden, activation, weights, .. } = *self;
        let output = Output::new(self.support, self.output, self.components)?;
        let can_tie = weights != Sharing::Tied || output == Output::Bernoulli;
        Error::require(can_tie, "weights", "tied", "another, unless features are bits")?;
        let can_rescale = weights != Sharing::Untied || !self.rescale;
        Error::require(can_rescale, "rescale", true, "false with untied weights")?;
        let outputs = width * output.parameters();
        let mut nade = Nade {
            config: self.clone(),
            output,
            bias: init.zeros([outputs])?,
            initialised: Initialised::default(),
            shared: None,
            untied: None,
        };
        if weights == Sharing::Untied {
            let untied =
                MaskedMlp::new(width, &[hidden], output.parameters(), activation, true, init)?;
            nade.untied.insert(untied).zero_masked_weights();
            return Ok(nade);
        }
        let bound = if weights == Sharing::Tied { 0.01 } else { (3.0 / width as f64).sqrt() };
        nade.shared = Some(Shared {
            encoder: init.uniform([width, hidden], bound)?,
            decoder: (weights == Sharing::Shared)
                .then(|| init.zeros([outputs, hidden]))
                .transpose()?,
            hidden_bias: init.uniform([hidden], 0.1)?,
            log_rescale: self.rescale.then(|| init.zeros([width])).transpose()?,
        });
        Ok(nade)
    }
}

impl<T: Real> Nade<T> {
    /// θ, from `[n, d]` to `[n, d · p]`.
    pub fn conditionals(&self, x: &Var<T>) -> Var<T> {
        let x = self.output.as_input(x);
        match (&self.shared, &self.untied) {
            (Some(Shared { encoder, decoder, hidden_bias, log_rescale: None }), _)
                if self.output == Output::Bernoulli =>
            {
                let decoder = decoder.as_ref().unwrap_or(encoder);
                x.prefix_network(encoder, decoder, hidden_bias, self.config.activation)
                    + &*self.bias
            }
            (Some(shared), _) => {
                self.scan(shared, x.rows(), |i, parameters| (x.slice(1, i..i + 1), parameters))
            }
            (_, untied) => untied.as_ref().expect("one kind of weights").apply(&x) + &*self.bias,
        }
    }

    /// The distribution that θ parameterises.
    pub fn output(&self) -> Output {
        self.output
    }

    /// Goes through the features. `visit` is given i and θᵢ, and returns xᵢ and something to keep.
    fn scan(
        &self,
        shared: &Shared<T>,
        rows: usize,
        mut visit: impl FnMut(usize, Var<T>) -> (Var<T>, Var<T>),
    ) -> Var<T> {
        let (count, decoder) =
            (self.output.parameters(), shared.decoder.as_ref().unwrap_or(&shared.encoder));
        let mut sum = shared.hidden_bias.broadcast_to([rows, self.config.hidden]);
        let feature = |i| {
            let rescaled = |log: &Param<T>| &sum * log.slice(0, i..i + 1).exp();
            let input = shared.log_rescale.as_ref().map_or(sum.clone(), rescaled);
            let (hidden, own) =
                (input.activate(self.config.activation), i * count..(i + 1) * count);
            let parameters = hidden.matmul_transposed(&decoder.slice(0, own.clone()));
            let (feature, kept) = visit(i, parameters + self.bias.slice(0, own));
            sum = &sum + feature.matmul(&shared.encoder.slice(0, i..i + 1));
            kept
        };
        Var::concat_all((0..self.config.width).map(feature), 1)
    }
}

impl<T: Real> Model<T> for Nade<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.output.support())
    }
}

impl<T: Real> Density<T> for Nade<T> {
    fn log_density(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.output.log_prob(&self.conditionals(x), x)
    }
}

impl<T: Real> Sample<T> for Nade<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        if let Some(shared) = &self.shared {
            return self.scan(shared, context.rows(), |_, parameters| {
                let features = self.output.draw(&parameters, context);
                (self.output.as_input(&features), features)
            });
        }
        let mut network = self.untied.clone().expect("one kind of weights");
        let layer = network.output_layer();
        layer.bias.0 = &*layer.bias + &*self.bias;
        draw_through(&network, self.output, self.config.width, context)
    }
}

impl<T: Real> Trainable<T> for Nade<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.maximise_likelihood(self, 1)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if self.initialised.set() {
            self.bias.0 = self.output.marginals(self.domain(), data, seed)?;
        }
        Ok(())
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(2e-3).weight_decay(0.02)
    }
}
