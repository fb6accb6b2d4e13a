//! Salakhutdinov and Hinton, "Using deep belief nets to learn covariance kernels for Gaussian processes" (2007).

mod process;

use dgm_core::dist::DiagonalNormal;
use dgm_core::nn::Mlp;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Buffer, Config, Context, Dataset, Domain, Encode, Error, Init, Initialised, Model,
    Network, Real, Regress, Result, Sample, Subset, Support, TrainSettings, Trainable, Var, module,
    persist, settings,
};

use crate::{Chains, Dbn, DbnConfig, LayerInput, common};
use process::Process;

/// With fewer held-out targets than this, the process's own variances stand.
const LEAST_TO_CALIBRATE: usize = 10;
/// The share of a normal distribution within so many deviations.
const NORMAL_BAND: (f64, f64) = (0.9, 1.645);

settings! {
    /// The settings of a [`DbnGp`].
    pub struct DbnGpConfig(
        /// Visible units.
        width: usize => COUNT,
        /// What the data holds: `BINARY` or `Unit`.
        support: Support => common::BITS_OR_UNIT,
    ) {
        /// Units in each hidden layer.
        hidden: Vec<usize> = vec![500, 500] => List(1..=64, COUNT),
        /// Epochs of greedy pretraining for each layer, before the main training.
        pretrain: u64 = 10,
        /// Random frequencies that stand for the kernel.
        frequencies: usize = 192 => 1..=4096,
        /// The dropout rate of the features' network, on its inputs and its hidden units.
        dropout: f64 = 0.2 => FRACTION,
        /// Gibbs sweeps for each sample.
        sample_steps: usize = 1000 => COUNT,
    }
}

/// A Gaussian process on the features f(x) of a deep belief net, which predicts a number for each row:
///
/// k(x, x′) = a² exp(−‖f(x) − f(x′)‖² / 2ℓ²).
///
/// The net is pretrained on all the rows. A copy of its layers is then fine-tuned, with the kernel, on the marginal likelihood of each
/// batch of [rows with targets](dgm_core::Targeted). That leaves the process too sure, so its deviations are scaled until 90% bands cover 90% of
/// the held-out targets. Samples are the net's.
#[derive(Clone, Debug)]
pub struct DbnGp<T: Real = f32> {
    config: DbnGpConfig,
    dbn: Dbn<T>,
    kernel: Kernel<T>,
    /// The mean and the deviation of the targets.
    scale: Buffer<T>,
    /// The logarithm of the factor on predicted deviations.
    widening: Buffer<T>,
    initialised: Initialised,
}
module!(DbnGp {
    dbn: "dbn",
    kernel: "",
    scale: "scale",
    widening: "widening",
    initialised: "initialised"
});
persist!(DbnGp: DbnGpConfig);

#[derive(Clone, Debug)]
struct Kernel<T: Real> {
    network: Mlp<T>,
    process: Process<T>,
}
module!(Kernel { network: "features", process: "process" });

impl Config for DbnGpConfig {
    type Model<T: Real> = DbnGp<T>;
    const NAME: &str = "dbn-gp";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<DbnGp<T>> {
        let dbn = DbnConfig::new(self.width, self.support, 0).hidden(self.hidden.clone());
        let dbn =
            dbn.train(Chains::Cd).input(LayerInput::Means).sample_steps(self.sample_steps).trips(0);
        let (&top, below) = self.hidden.split_last().expect("a hidden layer");
        let mut network = Mlp::new(self.width, below, top, Activation::Sigmoid, init)?
            .with_dropout(self.dropout)?;
        network.output_layer().activation = Activation::Sigmoid;
        Ok(DbnGp {
            config: self.clone(),
            dbn: dbn.build_with(init)?,
            kernel: Kernel { network, process: Process::new(top, self.frequencies, init)? },
            scale: init.state([2], 1.0)?,
            widening: init.state([1], 0.0)?,
            initialised: Initialised::default(),
        })
    }
}

/// The targets of a batch of labelled rows, `[n, 1]`.
fn targets<T: Real>(context: &Context<T>) -> Var<T> {
    Var::from_fn([context.rows(), 1], |row| context.target(row).unwrap_or(f64::NAN))
}

impl<T: Real> DbnGp<T> {
    /// ln p(targets | x) of a batch whose rows all have targets, which are standardised.
    pub fn log_marginal_likelihood(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.kernel
            .process
            .log_marginal(&self.encode_batch(x, context), &self.standard_targets(context))
    }

    fn standard_targets(&self, context: &Context<T>) -> Var<T> {
        let (mean, deviation) = self.scale.split_columns(1);
        (targets(context) - mean) / deviation
    }

    /// Starts the features as the pretrained layers, and the kernel at the scale of their differences.
    fn start_kernel(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let layers =
            self.kernel.network.layers_mut().iter_mut().filter(|_| self.config.pretrain > 0);
        for (layer, machine) in layers.zip(self.dbn.machines()) {
            (layer.weight, layer.bias) = (machine.weight.clone(), machine.hidden_bias.clone());
        }
        let (rows, domain) = (Subset { of: data, indices: &data.labelled_rows() }, self.domain());
        let both = |x: &Var<T>, context: &mut Context<T>| {
            Var::concat(&[&targets(context), &self.encode_batch(x, context)], 1)
        };
        let means = domain.column_means(&rows, seed, both)?;
        let variances =
            domain.column_means(&rows, seed, |x, context| (both(x, context) - &means).square())?;
        let (of_targets, of_features) = variances.split_columns(1);
        self.scale.0 = Var::concat(&[&means.slice(0, 0..1), &(of_targets + 1e-30).sqrt()], 0);
        self.kernel.process.start((2.0 * of_features.sum().item()).sqrt().max(1e-3), seed);
        Ok(())
    }
}

impl<T: Real> Model<T> for DbnGp<T> {
    fn domain(&self) -> Domain {
        self.dbn.domain()
    }
}

impl<T: Real> Sample<T> for DbnGp<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.dbn.draw(context)
    }
}

impl<T: Real> Encode<T> for DbnGp<T> {
    /// The fine-tuned features f(x).
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.kernel.network.forward(&context.dropout(x, self.config.dropout), context)
    }
}

impl<T: Real> Regress<T> for DbnGp<T> {
    fn predictive(&self, x: &Var<T>, context: &mut Context<T>) -> DiagonalNormal<T> {
        let [mean, variance] = self.kernel.process.predict(&self.encode_batch(x, context));
        let (centre, deviation) = self.scale.split_columns(1);
        DiagonalNormal {
            mean: mean * &deviation + centre,
            log_std: variance.ln() * 0.5 + deviation.ln() + &*self.widening,
        }
    }
}

impl<T: Real> Trainable<T> for DbnGp<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if step.stage() < self.config.hidden.len() {
            return self.dbn.step(step);
        }
        step.keep_to_labelled_rows()?;
        // A row that came twice would seem to have no noise.
        step.drop_repeated_rows();
        let loss = |model: &Self, x: &Var<T>, context: &mut Context<T>| {
            Loss::mean(&(model.log_marginal_likelihood(x, context) / -(x.rows() as f64)))
        };
        step.minimise(Phase::new("evidence"), self, |model| &mut model.kernel, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        let residuals = self.residuals(data)?;
        if residuals.is_empty() {
            return Err(Error::Unsupported(
                "no validation row has a target; give more of them".into(),
            ));
        }
        Ok((residuals.iter().map(|[error, _]| error * error).sum::<f64>() / residuals.len() as f64)
            .sqrt())
    }

    fn validation_name(&self) -> &'static str {
        "RMS error"
    }

    fn train_settings(&self) -> TrainSettings {
        common::contrastive_settings().learning_rate(3e-3).validate_every(100)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let (rows, context) = (data.labelled_rows(), &mut Context::at(seed, 0..1));
        if rows
            .first()
            .and_then(|&row| (data.batch(&[row], context), context.target(0)).1)
            .is_none()
        {
            return Err(Error::Unsupported(
                "this model predicts a number, and no training row has one as its label".into(),
            ));
        }
        self.dbn.enter_stage(0, data, seed)
    }

    fn pretraining(&self) -> Vec<u64> {
        vec![self.config.pretrain; self.config.hidden.len()]
    }

    fn enter_stage(&mut self, stage: usize, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.dbn.enter_stage(stage, data, seed)?;
        match stage == self.config.hidden.len() && self.initialised.set() {
            true => self.start_kernel(data, seed),
            false => Ok(()),
        }
    }

    /// Conditions the process on every row that has a target.
    fn recalibrate(&mut self, data: &dyn Dataset<T>, seed: u64) {
        let rows = Subset { of: data, indices: &data.labelled_rows() };
        let sums = self.domain().map_batches(
            &rows,
            rows.rows().div_ceil(64).max(256),
            seed,
            |x, context| {
                let features = self.kernel.process.features(&self.encode_batch(x, context));
                let both = Var::concat(&[&features, &self.standard_targets(context)], 1);
                Var::from(&both.outer_sum(&both).matrix().mapv(T::widen))
            },
        );
        if let Some(moments) = sums.into_iter().flatten().reduce(|all, part| all + part) {
            self.kernel.process.condition(&moments);
        }
    }

    fn calibrate(&mut self, held_out: &dyn Dataset<T>) -> Result<()> {
        let mut sizes = Vec::from_iter(
            self.residuals(held_out)?.iter().map(|[error, deviation]| error.abs() / deviation),
        );
        sizes.sort_by(f64::total_cmp);
        if sizes.len() >= LEAST_TO_CALIBRATE {
            let (share, deviations) = NORMAL_BAND;
            let edge = sizes[(share * (sizes.len() + 1) as f64).ceil() as usize - 1];
            self.widening.0 = &*self.widening + (edge / deviations).max(1e-6).ln();
        }
        Ok(())
    }
}
