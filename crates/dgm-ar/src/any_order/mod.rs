//! Uria, Murray and Larochelle, "A deep and tractable density estimator" (2014).

mod conv;
mod dense;

use std::sync::Arc;

use dgm_core::dist::Output;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Context, Dataset, Density, Domain, Impute, Init, Initialised, Model, Module, Param, Real,
    Result, Rng, Sample, Support, TrainSettings, Trainable, Var, module, persist,
};

pub use conv::{ConvNade, ConvNadeConfig};
pub use dense::{OrderlessNade, OrderlessNadeConfig};

use crate::sampling::{choose_members, mix};

/// A validation draws at least this many masks in all, so that a few rows give a steady figure.
const VALIDATION_MASKS: usize = 4000;

/// A network that predicts every feature from any others.
trait Predictor<T: Real>: Module<T> {
    /// Logits, `[n, d]`, to add to `bias`. It sees `known`, which is 1 where a feature is known, and
    /// `signs`, which is ±1 there; both are 0 elsewhere.
    fn logits(
        &self,
        signs: &Var<T>,
        known: &Var<T>,
        bias: &Var<T>,
        context: &mut Context<T>,
    ) -> Var<T>;

    /// The logit of feature `columns[r]` of each row r, `[n, 1]`.
    fn logits_of(
        &self,
        columns: &[usize],
        [signs, known, bias]: [&Var<T>; 3],
        context: &mut Context<T>,
    ) -> Var<T> {
        features(&self.logits(signs, known, bias, context), columns)
    }

    /// Starts revealing features one at a time.
    fn reveal<'a>(
        &'a self,
        signs: Var<T>,
        known: Var<T>,
        bias: &'a Var<T>,
    ) -> Box<dyn Revealing<T> + 'a> {
        Box::new(FullPasses { predictor: self, signs, known, bias })
    }
}

/// Rows whose features are becoming known. `columns` names one feature of each row.
trait Revealing<T: Real> {
    /// The logit of each of those features, less its bias: `[n, 1]`.
    fn logits(&self, columns: &Arc<[usize]>, context: &mut Context<T>) -> Var<T>;

    /// Adds `signs` and `known`, each `[n, 1]`, to what is seen of those features.
    fn show(&mut self, columns: &Arc<[usize]>, signs: &Var<T>, known: &Var<T>);
}

/// One pass through the whole network for each feature.
struct FullPasses<'a, T: Real, P: ?Sized> {
    predictor: &'a P,
    signs: Var<T>,
    known: Var<T>,
    bias: &'a Var<T>,
}

impl<T: Real, P: Predictor<T> + ?Sized> Revealing<T> for FullPasses<'_, T, P> {
    fn logits(&self, columns: &Arc<[usize]>, context: &mut Context<T>) -> Var<T> {
        self.predictor.logits_of(columns, [&self.signs, &self.known, self.bias], context)
    }

    fn show(&mut self, columns: &Arc<[usize]>, signs: &Var<T>, known: &Var<T>) {
        for (all, change) in [(&mut self.signs, signs), (&mut self.known, known)] {
            add_to_features(all, columns, change);
        }
    }
}

/// Feature `columns[r]` of each row r: `[n, 1]`.
fn features<T: Real>(x: &Var<T>, columns: &[usize]) -> Var<T> {
    let places =
        columns.iter().enumerate().map(|(row, column)| row * x.columns() + column).collect();
    x.reshape([x.shape().size(), 1]).select(0, &places)
}

fn add_to_features<T: Real>(x: &mut Var<T>, columns: &[usize], changes: &Var<T>) {
    let mut x = x.matrix_mut();
    for (row, (&column, &change)) in columns.iter().zip(changes.values()).enumerate() {
        x[[row, column]] += change;
    }
}

/// A model of bits that can take them in any order, and so can impute any features from any others.
///
/// It trains to predict the hidden features of a row from a random subset of them, which minimises the
/// NLL averaged over all orders. Its conditionals need not agree between orders, so its likelihood
/// is defined as the mean p(x) under a fixed list of random orders. That takes a pass for each feature
/// and order. `C` is the config that it was built from.
pub struct AnyOrder<T: Real, C> {
    config: C,
    predictor: Box<dyn Predictor<T>>,
    bias: Param<T>,
    initialised: Initialised,
    orders: usize,
    /// Positions at which the weights are applied to one row.
    passes: usize,
}

module!(AnyOrder[C] { predictor: "network", bias: "bias", initialised: "bias.initialised" });
persist!(AnyOrder[C]);

impl<T: Real, C> AnyOrder<T, C> {
    fn new(
        config: C,
        predictor: impl Predictor<T> + 'static,
        [width, orders, passes]: [usize; 3],
        init: &mut Init,
    ) -> Result<Self> {
        let (predictor, bias) = (Box::new(predictor), init.zeros([width])?);
        Ok(Self { config, predictor, bias, initialised: Initialised::default(), orders, passes })
    }

    /// Order number `index` of those that define the likelihood. It follows from the number, and so
    /// need not be saved.
    pub fn order(&self, index: usize) -> Vec<usize> {
        Rng::seeded(index as u64).permutation(self.bias.rows())
    }

    /// The logit of every feature, given the features of `x` where `known` is 1: all `[n, d]`.
    pub fn conditionals(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.predictor.logits(&(x.affine(2.0, -1.0) * known), known, &self.bias, context)
            + &*self.bias
    }

    /// An unbiased estimate of each row's NLL, averaged over all orders: `[n]`.
    ///
    /// Each feature is known with a chance that is uniform on (0, 1), which makes the number k of known
    /// features uniform on 0..=d. Each of the d − k others is as likely to come next.
    pub fn order_averaged_nll(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let chance = context.uniform(1);
        let known = context.uniform(x.columns()).below(&chance);
        let (logits, hidden) = (self.conditionals(x, &known, context), 1.0 - known);
        let losses = (logits.softplus() - x * logits) * &hidden;
        losses.sum_each_row() / hidden.sum_each_row().clamp(1.0, f64::INFINITY)
            * (x.columns() + 1) as f64
    }

    fn log_density_in(&self, order: &[usize], x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let mut revealing =
            self.predictor.reveal(Var::zeros(x.shape()), Var::zeros(x.shape()), &self.bias);
        let ones = Var::full([x.rows(), 1], 1.0);
        order.iter().fold(Var::zeros([x.rows()]), |total, &column| {
            let (columns, feature) =
                (vec![column; x.rows()].into(), x.slice(1, column..column + 1));
            let logits =
                revealing.logits(&columns, context) + self.bias.slice(0, column..column + 1);
            revealing.show(&columns, &feature.affine(2.0, -1.0), &ones);
            total + logits.bernoulli_log_prob(&feature)
        })
    }
}

impl<T: Real, C: Send + Sync> Model<T> for AnyOrder<T, C> {
    fn domain(&self) -> Domain {
        Domain::new(self.bias.rows(), Support::BINARY)
    }

    fn batch_rows(&self) -> usize {
        if self.passes > 1 { 8 } else { 96 }
    }
}

impl<T: Real, C: Send + Sync> Density<T> for AnyOrder<T, C> {
    fn log_density(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        mix(self.orders, |index| self.log_density_in(&self.order(index), x, context))
    }
}

impl<T: Real, C: Send + Sync> Sample<T> for AnyOrder<T, C> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let nothing = Var::zeros([context.rows(), self.bias.rows()]);
        self.impute_batch(&nothing, &nothing, context)
    }
}

impl<T: Real, C: Send + Sync> Impute<T> for AnyOrder<T, C> {
    /// Each row takes its missing values in one of the model's orders.
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let missing_of = |(known, index): (&[T], usize)| {
            Vec::from_iter(self.order(index).into_iter().filter(|&i| known[i].is_zero()))
        };
        let rows =
            known.values().chunks_exact(x.columns()).zip(choose_members(self.orders, context));
        let missing: Vec<Vec<usize>> = rows.map(missing_of).collect();
        let mut revealing =
            self.predictor.reveal(x.affine(2.0, -1.0) * known, known.clone(), &self.bias);
        let (mut imputed, noise) = (x * known, context.uniform(x.columns()));
        for turn in 0..missing.iter().map(Vec::len).max().unwrap_or(0) {
            let columns: Arc<[usize]> =
                missing.iter().map(|missing| missing.get(turn).copied().unwrap_or(0)).collect();
            let active = Var::from_fn([x.rows(), 1], |row| f64::from(turn < missing[row].len()));
            let logits = revealing.logits(&columns, context)
                + self.bias.select(0, &columns).reshape([x.rows(), 1]);
            let bits = features(&noise, &columns).below(&logits.sigmoid());
            revealing.show(&columns, &(bits.affine(2.0, -1.0) * &active), &active);
            add_to_features(&mut imputed, &columns, &(bits * active));
        }
        imputed
    }

    /// The more probable bit for each missing value, from one pass.
    fn best_imputation(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        x * known + Var::scalar(0.0).below(&self.conditionals(x, known, context)) * (1.0 - known)
    }
}

impl<T: Real, C: Send + Sync> Trainable<T> for AnyOrder<T, C> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let loss = |model: &Self, x: &Var<T>, context: &mut Context<T>| {
            Loss::mean(&model.order_averaged_nll(x, context))
        };
        step.minimise(Phase::new("nll").independent_rows(self.passes), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let masks = VALIDATION_MASKS.div_ceil(data.rows().max(1));
        self.domain().mean_over(data, self.batch_rows().div_ceil(masks), seed, |x, context| {
            self.order_averaged_nll(&x.repeat_rows(masks), &mut context.repeated(masks))
                / masks as f64
        })
    }

    fn validation_name(&self) -> &'static str {
        "one-order NLL"
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if self.initialised.set() {
            self.bias.0 = Output::Bernoulli.marginals(self.domain(), data, seed)?;
        }
        Ok(())
    }

    fn train_settings(&self) -> TrainSettings {
        let batch = if self.passes > 1 { 32 } else { 128 };
        TrainSettings::new()
            .batch(batch)
            .learning_rate(2e-3)
            .weight_decay(0.02)
            .validate_every(400)
            .warmup(100)
    }
}
