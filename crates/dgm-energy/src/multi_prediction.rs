//! Goodfellow, Mirza, Courville and Bengio, "Multi-prediction deep Boltzmann machines" (2013).

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Classify, Config, Context, Dataset, Domain, Encode, Impute, Init, Model, Real, Result, Sample,
    Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::machine::{Machine, Stack, base_logits};
use crate::{classifier, common};

/// Labelled rows that are added to each step, for each row that has no label.
const LABELLED_SHARE: f64 = 0.25;

settings! {
    /// The settings of an [`MpDbm`].
    pub struct MpDbmConfig(
        /// Visible units.
        width: usize => COUNT,
        /// What the data holds: `BINARY` or `Unit`.
        support: Support => common::BITS_OR_UNIT,
        /// Classes to predict; 0 for none.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// Units in each hidden layer.
        hidden: Vec<usize> = vec![500, 250] => List(1..=64, COUNT),
        /// Rounds of mean field, which training backpropagates through.
        mean_field: usize = 4 => COUNT,
        /// The chance that a visible unit, or the label, is masked in training.
        masked: f64 = 0.5 => 0.01..=0.99,
        /// α, the weight of a masked label's loss beside a masked unit's.
        alpha: f64 = 30.0 => NOT_NEGATIVE,
        /// How many times a sample has some of its units redrawn given the others. Imputation takes a fifth as many.
        sample_steps: usize = 100 => COUNT,
    }
}

/// A deep Boltzmann machine, with a softmax for the label beside its top layer, that is trained through its own inference.
/// Each row gets a fresh mask, mean field predicts the masked variables from the others, and the loss is
///
/// −Σ over masked i of ln Q(vᵢ | the variables that are not masked).
///
/// There are no chains in training, no pretraining, and no likelihood.
#[derive(Clone, Debug)]
pub struct MpDbm<T: Real = f32> {
    config: MpDbmConfig,
    stack: Stack<T>,
    /// The classes, as the visible units of a machine whose hidden ones are the top layer.
    labels: Option<Machine<T>>,
}
module!(MpDbm { stack: "layers", labels: "labels" });
persist!(MpDbm: MpDbmConfig);

impl Config for MpDbmConfig {
    type Model<T: Real> = MpDbm<T>;
    const NAME: &str = "mp-dbm";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<MpDbm<T>> {
        let mut stack = Stack::new(self.width, &self.hidden, true, init)?;
        stack.spread_weights();
        let top = self.hidden[self.hidden.len() - 1];
        let labels =
            (self.classes > 0).then(|| Machine::new(self.classes, top, init)).transpose()?;
        Ok(MpDbm { config: self.clone(), stack, labels })
    }
}

/// Where mean field has got to.
pub struct Beliefs<T: Real> {
    /// The logits of the visible units, `[n, width]`.
    pub visible: Var<T>,
    /// The means of the top layer, `[n, units]`.
    pub top: Var<T>,
    /// ln Q of each class, `[n, classes]`.
    pub log_classes: Var<T>,
}

impl<T: Real> MpDbm<T> {
    /// Mean field, with the units of `x` clamped where `known` is 1, and the label wherever a row of `labels` is one-hot and
    /// not all zeros. Where `known` is a fraction, a unit is that share of `x` and the rest its own prediction.
    pub fn infer(&self, x: &Var<T>, known: &Var<T>, labels: &Var<T>) -> Beliefs<T> {
        let (machines, depth) = (&self.stack.machines, self.stack.machines.len());
        let (clamped, free) = (x * known, 1.0 - known);
        let unlabelled = (1.0 - labels.sum_each_row()).reshape([x.rows(), 1]);
        let log_classes = |top: &Var<T>| match &self.labels {
            Some(machine) => machine.visible_inputs(top).log_softmax(1),
            None => labels.clone(),
        };
        let mut visible = machines[0].visible_bias.0.clone();
        let (mut layers, mut classes) =
            (vec![x.clone()], labels + &unlabelled / self.config.classes.max(1) as f64);
        for _ in 0..self.config.mean_field {
            layers[0] = &clamped + visible.sigmoid() * &free;
            for level in 1..=depth {
                let mut inputs = self.stack.inputs(&layers, level);
                if let Some(machine) = self.labels.as_ref().filter(|_| level == depth) {
                    inputs = inputs + machine.hidden_inputs(&classes);
                }
                match layers.get_mut(level) {
                    Some(layer) => *layer = inputs.sigmoid(),
                    // In the first round there is nothing above yet, so the input from below is doubled.
                    None => layers.push((inputs * if level < depth { 2.0 } else { 1.0 }).sigmoid()),
                }
            }
            visible = self.stack.inputs(&layers, 0);
            classes = labels + log_classes(&layers[depth]).exp() * &unlabelled;
        }
        Beliefs {
            visible,
            log_classes: log_classes(&layers[depth]),
            top: layers.swap_remove(depth),
        }
    }

    /// Each row's loss under a fresh mask, which covers the label that the context gives it.
    pub fn masked_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let [known, is_label_known] = [x.columns(), 1].map(|columns| self.mask(columns, context));
        let labels = context.one_hot_labels(self.config.classes);
        let Beliefs { visible, log_classes, .. } =
            self.infer(x, &known, &(&labels * &is_label_known));
        let of_units = ((visible.softplus() - x * &visible) * (1.0 - known)).sum_each_row();
        of_units
            - (log_classes * labels * (1.0 - is_label_known)).sum_each_row() * self.config.alpha
    }

    /// 1 for the variables that are not masked.
    fn mask(&self, columns: usize, context: &mut Context<T>) -> Var<T> {
        context.bernoulli(&Var::full([columns], 1.0 - self.config.masked))
    }

    fn without_labels(&self, x: &Var<T>, known: &Var<T>) -> Beliefs<T> {
        self.infer(x, known, &Var::zeros([x.rows(), self.config.classes]))
    }

    /// The paper's multi-inference trick, which stands in for an average over all masks.
    fn multi_inference(&self, x: &Var<T>) -> Beliefs<T> {
        self.without_labels(x, &Var::full([x.columns()], 1.0 - self.config.masked))
    }

    /// Redraws masked units given the others, `steps` times, except where `known` is 1. Grey levels end as their means.
    fn redraw(&self, x: &Var<T>, known: &Var<T>, steps: usize, context: &mut Context<T>) -> Var<T> {
        let (mut state, mut kept, mut means) = (x.clone(), known.clone(), x.clone());
        for _ in 0..steps {
            means = self.without_labels(&state, &kept).visible.sigmoid();
            state = &state * &kept + context.bernoulli(&means) * (1.0 - &kept);
            kept = known + self.mask(x.columns(), context) * (1.0 - known);
        }
        if self.config.support == Support::Unit { x * known + means * (1.0 - known) } else { state }
    }
}

impl<T: Real> Model<T> for MpDbm<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.config.support)
    }
}

impl<T: Real> Sample<T> for MpDbm<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let nothing = Var::zeros([context.rows(), self.config.width]);
        self.redraw(&nothing, &nothing, self.config.sample_steps, context)
    }
}

impl<T: Real> Impute<T> for MpDbm<T> {
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.redraw(x, known, self.config.sample_steps.div_ceil(5), context)
    }

    /// One run of mean field, which is what it was trained for.
    fn best_imputation(&self, x: &Var<T>, known: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let logits = self.without_labels(x, known).visible;
        let guess = if self.config.support == Support::Unit {
            logits.sigmoid()
        } else {
            Var::scalar(0.0).below(&logits)
        };
        x * known + guess * (1.0 - known)
    }
}

impl<T: Real> Encode<T> for MpDbm<T> {
    /// The means of the last layer.
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.multi_inference(x).top
    }
}

impl<T: Real> Classify<T> for MpDbm<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.multi_inference(x).log_classes
    }
}

impl<T: Real> Trainable<T> for MpDbm<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if self.labels.is_some() {
            step.add_labelled_rows(LABELLED_SHARE)?;
        }
        let phase = Phase::new("loss").independent_rows(2 * self.config.mean_field);
        step.minimise(
            phase,
            self,
            |all| all,
            |dbm, x, context| Loss::mean(&dbm.masked_loss(x, context)),
        )
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        match self.labels {
            Some(_) => classifier::brier_score(self, data),
            None => self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
                self.masked_loss(x, context)
            }),
        }
    }

    fn validation_name(&self) -> &'static str {
        if self.labels.is_some() { "Brier score" } else { "masked loss" }
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .learning_rate(4e-3)
            .beta2(0.99)
            .weight_decay(0.02)
            .warmup(50)
            .validate_every(200)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        data.check_labels(self.config.classes)?;
        let logits = base_logits(self.domain(), data, seed, |x, _| x.clone())?;
        self.stack.machines[0].start_at(logits);
        Ok(())
    }
}
