//! Hinton, Dayan, Frey and Neal, "The wake-sleep algorithm for unsupervised neural networks" (1995);
//! Bornschein and Bengio, "Reweighted wake-sleep" (2015).

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Config, Context, Dataset, Decode, Domain, Effort, Encode, EstimatedDensity, Init, Likelihood,
    Model, Param, Real, Result, Sample, Support, TrainSettings, Trainable, Var, module, persist,
    settings,
};
use serde::{Deserialize, Serialize};

use crate::machine::{Stack, base_logits};

const DEFAULT_SAMPLES: usize = 512;
const VALIDATION_SAMPLES: usize = 32;

/// How a [`Helmholtz`] machine learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WakeSleep {
    /// The generative weights learn from one recognised state, and the recognition weights from a dream.
    WakeSleep,
    /// Reweighted wake-sleep: both networks learn from several recognised states, weighted by importance,
    /// and the recognition weights from a dream too.
    Reweighted,
}

settings! {
    /// The settings of a [`Helmholtz`] machine.
    pub struct HelmholtzConfig(
        /// Visible units.
        width: usize => COUNT
    ) {
        /// Units in each hidden layer, from the lowest up.
        hidden: Vec<usize> = vec![150, 50, 10] => List(1..=64, COUNT),
        /// The training method: `reweighted` wake-sleep, or plain `wake-sleep`.
        train: WakeSleep = WakeSleep::Reweighted,
        /// For `reweighted`, the importance samples for each row of a step.
        k: usize = 5 => 1..=1024,
    }
}

/// A sigmoid belief net p(x, h) = p(x | h¹) ⋯ p(hᴸ), with a second one, q(h | x), that points up.
///
/// Its likelihood is bounded by importance sampling from q.
#[derive(Clone, Debug)]
pub struct Helmholtz<T: Real = f32> {
    config: HelmholtzConfig,
    stack: Stack<T>,
    /// The logits of the top layer.
    prior: Param<T>,
}
module!(Helmholtz { stack: "layers", prior: "prior" });
persist!(Helmholtz: HelmholtzConfig);

impl Config for HelmholtzConfig {
    type Model<T: Real> = Helmholtz<T>;
    const NAME: &str = "helmholtz";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Helmholtz<T>> {
        let mut stack = Stack::new(self.width, &self.hidden, false, init)?;
        stack.spread_weights();
        let prior = init.zeros([self.hidden[self.hidden.len() - 1]])?;
        Ok(Helmholtz { config: self.clone(), stack, prior })
    }
}

impl<T: Real> Helmholtz<T> {
    /// ln p(x, h) and ln q(h | x), for a draw of h for each of the context's rows.
    fn wake(&self, x: &Var<T>, context: &mut Context<T>) -> [Var<T>; 2] {
        let (states, log_q) =
            self.stack.recognise(&x.repeat_rows(context.rows() / x.rows()), context);
        let top = &states[states.len() - 1];
        let log_prior = self.prior.broadcast_to(top.shape()).bernoulli_log_prob(top);
        [self.stack.log_generation(&states) + log_prior, log_q]
    }

    fn dream(&self, context: &mut Context<T>) -> Vec<Var<T>> {
        let top = context.bernoulli(&self.prior.detach().sigmoid());
        self.stack.dream(&top, context)
    }

    fn samples(&self) -> usize {
        if self.config.train == WakeSleep::Reweighted { self.config.k } else { 1 }
    }

    fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let samples = self.samples();
        let [log_p, log_q] = self
            .wake(x, &mut context.repeated(samples))
            .map(|term| term.reshape([x.rows(), samples]));
        let log_weights = (&log_p - &log_q).detach();
        let sleep = self.stack.log_recognition(&self.dream(context));
        let gain = match self.config.train {
            WakeSleep::WakeSleep => log_p.sum_each_row() + sleep,
            WakeSleep::Reweighted => {
                (log_weights.log_softmax(1).exp() * (log_p + log_q * 0.5)).sum_each_row()
                    + sleep * 0.5
            }
        };
        Loss::mean(&-gain).with("bound", &((samples as f64).ln() - log_weights.log_sum_exp(1)))
    }
}

impl<T: Real> Model<T> for Helmholtz<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::BINARY)
    }
}

impl<T: Real> EstimatedDensity<T> for Helmholtz<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let samples = (effort.samples.unwrap_or(DEFAULT_SAMPLES), effort.seed);
        let weigh = |_: &(), x: &Var<T>, context: &mut Context<T>| {
            let [log_p, log_q] = self.wake(x, context);
            log_p - log_q
        };
        self.domain().importance_bound(data, samples, |_, _| (), weigh)
    }
}

impl<T: Real> Sample<T> for Helmholtz<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.dream(context).swap_remove(0)
    }
}

impl<T: Real> Encode<T> for Helmholtz<T> {
    /// The means of the last layer, each layer's from the means below.
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.stack.means(self.config.hidden.len(), x)
    }
}

impl<T: Real> Decode<T> for Helmholtz<T> {
    fn code_width(&self) -> usize {
        self.prior.rows()
    }

    fn decode_batch(&self, codes: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.stack.decode_batch(codes)
    }
}

impl<T: Real> Trainable<T> for Helmholtz<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let phase = Phase::new("wake-sleep").independent_rows(self.samples());
        step.minimise(phase, self, |all| all, Self::loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        Ok(self.estimate(data, Effort { samples: Some(VALIDATION_SAMPLES), seed })?.nll())
    }

    fn validation_name(&self) -> &'static str {
        "bound"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().batch(25).learning_rate(0.02).weight_decay(4e-4).validate_every(2000)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let logits = base_logits(self.domain(), data, seed, |x, _| x.clone())?;
        self.stack.machines[0].start_at(logits);
        Ok(())
    }
}
