//! Germain, Gregor, Murray and Larochelle, "MADE: masked autoencoder for distribution estimation"
//! (2015).

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::MaskedMlp;
use dgm_core::train::Step;
use dgm_core::{
    Activation, Config, Context, Dataset, Density, Domain, Error, Init, Model, Persist, Real,
    Result, Sample, Support, TrainSettings, Trainable, Var, module, settings,
};

settings! {
    /// The settings of a [`Made`].
    pub struct MadeConfig(
        /// Cells in a row.
        width: usize,
        /// What a cell may hold.
        support: Support,
    ) {
        /// Units in each hidden layer.
        hidden: Vec<usize> = vec![500],
        /// `relu`, `leaky-relu`, `elu`, `tanh` or `sigmoid`.
        activation: Activation = Activation::Relu,
        /// Whether outputs also have linear connections from the earlier inputs.
        direct: bool = false,
        /// For cells that are not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each mixture.
        components: usize = 5,
    }
}

/// One masked network gives the parameters θᵢ(x₁ … xᵢ₋₁) of every conditional at once, and
///
/// ln p(x) = Σᵢ ln p(xᵢ | θᵢ).
#[derive(Clone, Debug)]
pub struct Made<T: Real = f32> {
    config: MadeConfig,
    network: MaskedMlp<T>,
    output: Output,
}

module!(Made { network: "network" });

impl Config for MadeConfig {
    type Model<T: Real> = Made<T>;
    const NAME: &str = "made";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Made<T>> {
        Error::require_count("width", self.width)?;
        let output = Output::new(self.support, self.output, self.components)?;
        let mut network = MaskedMlp::new(
            self.width,
            &self.hidden,
            output.parameters(),
            self.activation,
            self.direct,
            init,
        )?;
        network.output_layer().weight.0.values_mut().fill(T::zero());
        Ok(Made { config: self.clone(), network, output })
    }
}

impl<T: Real> Made<T> {
    /// θ, from `[n, d]` to `[n, d · p]`.
    pub fn conditionals(&self, x: &Var<T>) -> Var<T> {
        self.network.apply(&self.output.as_input(x))
    }

    /// The distribution that θ parameterises.
    pub fn output(&self) -> Output {
        self.output
    }
}

impl<T: Real> Model<T> for Made<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.output.support())
    }
}

impl<T: Real> Density<T> for Made<T> {
    fn log_density(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.output.log_prob(&self.conditionals(x), x)
    }
}

impl<T: Real> Sample<T> for Made<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let mut cursor = self.network.cursor(context.rows());
        let mut columns = Var::scratch([self.config.width, context.rows()]);
        for column in columns.values_mut().chunks_exact_mut(context.rows().max(1)) {
            let cells = self.output.draw(&cursor.outputs(), context);
            cursor.push(&self.output.as_input(&cells));
            column.copy_from_slice(cells.values());
        }
        columns.transpose()
    }
}

impl<T: Real> Trainable<T> for Made<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.maximise_likelihood(self, 1)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.network.output_layer().bias.0 = self.output.marginals(self.domain(), data, seed)?;
        Ok(())
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(2e-3).weight_decay(0.05)
    }
}

impl<T: Real> Persist<T> for Made<T> {
    type Config = MadeConfig;

    fn config(&self) -> Option<&MadeConfig> {
        Some(&self.config)
    }
}
