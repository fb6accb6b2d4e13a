//! Germain, Gregor, Murray and Larochelle, "MADE: masked autoencoder for distribution estimation"
//! (2015).

use std::borrow::Cow;
use std::sync::Arc;

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::MaskedMlp;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Config, Context, Dataset, Density, Domain, Init, Initialised, Model, Network, Real,
    Result, Rng, Sample, Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::sampling::{choose_members, draw_through, inverse, mix};

settings! {
    /// The settings of a [`Made`].
    pub struct MadeConfig(
        /// Features in a row.
        width: usize => COUNT,
        /// The values that the data may take.
        support: Support,
    ) {
        /// Units in each hidden layer; `[]` for the fully visible sigmoid belief network.
        hidden: Vec<usize> = vec![500] => Each(COUNT),
        /// The hidden activation: `relu`, `leaky-relu`, `elu`, `softplus`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// The dropout rate of the hidden units.
        dropout: f64 = 0.0 => FRACTION,
        /// Whether outputs also have linear connections from the earlier inputs.
        direct: bool = false,
        /// How many autoregressive masks share the weights. Training takes them in turn, and the model is their ensemble.
        masks: usize = 1 => 1..=1024,
        /// Whether each mask after the first also has the columns in an order of its own.
        shuffle: bool = false,
        /// The output distribution for data that is not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each output mixture.
        components: usize = 5,
    }
}

/// One masked network gives the parameters θᵢ(x₁ … xᵢ₋₁) of every conditional at once, and
///
/// ln p(x) = Σᵢ ln p(xᵢ | θᵢ).
///
/// With several masks, p(x) is the mean of each one's p(x).
#[derive(Clone, Debug)]
pub struct Made<T: Real = f32> {
    config: MadeConfig,
    network: MaskedMlp<T>,
    output: Output,
    initialised: Initialised,
}

module!(Made { network: "network", initialised: "initialised" });
persist!(Made: MadeConfig);

impl Config for MadeConfig {
    type Model<T: Real> = Made<T>;
    const NAME: &str = "made";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Made<T>> {
        let output = Output::new(self.support, self.output, self.components)?;
        let Self { width, activation, direct, .. } = *self;
        let network =
            MaskedMlp::new(width, &self.hidden, output.parameters(), activation, direct, init)?;
        let mut network = network.with_dropout(self.dropout)?;
        network.output_layer().weight.0.values_mut().fill(T::zero());
        if self.masks == 1 {
            network.zero_masked_weights();
        }
        Ok(Made { config: self.clone(), network, output, initialised: Initialised::default() })
    }
}

/// The network under one mask, and the order in which it takes the columns.
struct Member<'a, T: Real> {
    network: Cow<'a, MaskedMlp<T>>,
    order: Option<Arc<[usize]>>,
}

impl<T: Real> Made<T> {
    /// θ under the first mask, from `[n, d]` to `[n, d · p]`.
    pub fn conditionals(&self, x: &Var<T>) -> Var<T> {
        self.network.apply(&self.output.as_input(x))
    }

    /// The distribution that θ parameterises.
    pub fn output(&self) -> Output {
        self.output
    }

    /// Dealing the degrees out anew is the same as reordering the units. The orders follow from the
    /// mask's number, and so need not be saved.
    fn member(&self, mask: usize) -> Member<'_, T> {
        if mask == 0 {
            return Member { network: Cow::Borrowed(&self.network), order: None };
        }
        let rng = &mut Rng::seeded(mask as u64);
        let order = self.config.shuffle.then(|| rng.permutation(self.config.width).into());
        let hidden: Vec<_> =
            self.config.hidden.iter().map(|&units| rng.permutation(units).into()).collect();
        Member { network: Cow::Owned(self.network.reordered(order.as_ref(), &hidden)), order }
    }

    fn member_log_density(&self, mask: usize, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let Member { network, order } = self.member(mask);
        let x = order.map_or(x.clone(), |order| x.select(1, &order));
        self.output.log_prob(&network.forward(&self.output.as_input(&x), context), &x)
    }

    fn member_draw(&self, mask: usize, context: &mut Context<T>) -> Var<T> {
        let Member { network, order } = self.member(mask);
        let x = draw_through(&network, self.output, self.config.width, context);
        order.map_or(x.clone(), |order| x.select(1, &inverse(&order).into()))
    }
}

impl<T: Real> Model<T> for Made<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.output.support())
    }

    fn batch_rows(&self) -> usize {
        if self.config.masks > 1 { 512 } else { 128 }
    }
}

impl<T: Real> Density<T> for Made<T> {
    fn log_density(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        match self.config.masks {
            1 => self.member_log_density(0, x, context),
            masks => mix(masks, |mask| self.member_log_density(mask, x, context)),
        }
    }
}

impl<T: Real> Sample<T> for Made<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        if self.config.masks == 1 {
            return self.member_draw(0, context);
        }
        let masks = choose_members(self.config.masks, context);
        let mut rows = Vec::from_iter(0..masks.len());
        rows.sort_by_key(|&row| masks[row]);
        let groups = rows.chunk_by(|&a, &b| masks[a] == masks[b]);
        let drawn = groups.map(|rows| self.member_draw(masks[rows[0]], &mut context.select(rows)));
        Var::concat_all(drawn, 0).select(0, &inverse(&rows).into())
    }
}

impl<T: Real> Trainable<T> for Made<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let mask = step.number() as usize % self.config.masks;
        let loss = |made: &Self, x: &Var<T>, context: &mut Context<T>| {
            Loss::mean(&-made.member_log_density(mask, x, context))
        };
        step.minimise(Phase::new("nll").independent_rows(1), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if self.initialised.set() {
            self.network.output_layer().bias.0 =
                self.output.marginals(self.domain(), data, seed)?;
        }
        Ok(())
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(2e-3).weight_decay(0.05)
    }
}
