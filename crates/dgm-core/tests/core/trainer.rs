use std::ops::ControlFlow;
use std::sync::Mutex;
use std::time::Duration;

use approx::assert_abs_diff_eq;
use dgm_core::laws::{self, normal};
use dgm_core::ndarray::{Array2, array};
use dgm_core::prelude::*;
use dgm_core::train::{Loss, Optimiser, Outcome, Phase, Schedule, Step, TrainState};
use dgm_core::{Context, Dataset, Domain, Error, Init, Param, Real, Result, Var, module, settings};

settings! {
    /// Independent Gaussians.
    pub struct BellConfig(
        /// Columns.
        width: usize
    ) {}
}

pub struct Bell<T: Real> {
    config: BellConfig,
    mean: Param<T>,
    log_std: Param<T>,
}

module!(Bell { mean: "mean", log_std: "log_std" });

impl Config for BellConfig {
    type Model<T: Real> = Bell<T>;
    const NAME: &str = "bell";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Bell<T>> {
        Ok(Bell {
            config: self.clone(),
            mean: init.uniform([1, self.width], 0.1)?,
            log_std: init.zeros([self.width])?,
        })
    }
}

impl<T: Real> Persist<T> for Bell<T> {
    type Config = BellConfig;

    fn config(&self) -> Option<&BellConfig> {
        Some(&self.config)
    }
}

impl<T: Real> Model<T> for Bell<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::Real)
    }
}

impl<T: Real> Density<T> for Bell<T> {
    fn log_density(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        (((x - &*self.mean) / self.log_std.exp()).square() * -0.5 - &*self.log_std).sum_each_row()
    }
}

impl<T: Real> Trainable<T> for Bell<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let loss =
            |bell: &Self, x: &Var<T>, cx: &mut Context<T>| Loss::mean(&-bell.log_density(x, cx));
        step.minimise(Phase::new("nll").independent_rows(1), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        self.nll(data)
    }
}

pub fn bell<T: Real>(width: usize) -> Bell<T> {
    BellConfig::new(width).build_as(&mut Rng::seeded(0)).unwrap()
}

pub fn rows<T: Real>(count: usize) -> Array2<T> {
    normal([count, 2], &mut Rng::seeded(1)).affine(0.5, 1.0).to_matrix()
}

#[test]
fn each_optimiser_stops_by_itself_at_the_maximum_likelihood() {
    let data = rows::<f32>(1000);
    for optimiser in [Optimiser::Sgd, Optimiser::RmsProp, Optimiser::Adam] {
        let (mut model, settings) =
            (bell(2), TrainSettings::new().optimiser(optimiser).learning_rate(0.01));
        let history = Trainer::new()
            .settings(settings)
            .valid(&data)
            .fit(&mut model, &data, &mut Rng::seeded(2))
            .unwrap();
        assert_eq!(
            (history.outcome, history.best),
            (Outcome::Converged, model.nll(&data).unwrap())
        );
        assert_abs_diff_eq!(
            model.mean.values()[0],
            data.column(0).mean().unwrap(),
            epsilon = 0.005
        );
        assert_abs_diff_eq!(
            model.log_std.values()[1].exp(),
            data.column(1).std(0.0),
            epsilon = 0.005
        );
    }
}

/// The mean after some steps on the one row x = 3, from a mean of 1 and σ = 1.
fn mean_after(settings: TrainSettings, steps: usize) -> f64 {
    let (mut model, mut state) = (bell::<f64>(1), TrainState::new(settings.learning_rate(0.1), 0));
    model.mean.0 = Var::full([1, 1], 1.0);
    for _ in 0..steps {
        model.log_std.0 = Var::zeros([1]);
        state.step(&mut model, &array![[3.0]], &[0], 1.0).unwrap();
    }
    model.mean.item()
}

#[test]
fn the_first_updates_are_those_of_the_papers() {
    let (adam, sgd) = (TrainSettings::new(), TrainSettings::new().optimiser(Optimiser::Sgd));
    // The gradients are −2 for the mean and −3 for ln σ.
    assert_abs_diff_eq!(mean_after(sgd.clone(), 2), 1.2 + 0.1 * (0.9 * 2.0 + 1.8), epsilon = 1e-12);
    assert_abs_diff_eq!(mean_after(sgd.clip(1.0), 1), 1.0 + 0.2 / 13_f64.sqrt(), epsilon = 1e-12);
    let (m, v) = ((0.09 * 2.0 + 0.1 * 1.9) / 0.19, (0.999 * 4.0 + 1.9 * 1.9) / 1.999_f64);
    assert_abs_diff_eq!(mean_after(adam.clone(), 2), 1.1 + 0.1 * m / v.sqrt(), epsilon = 1e-8);
    assert_abs_diff_eq!(mean_after(adam.weight_decay(0.5), 1), 0.95 + 0.1, epsilon = 1e-8);
}

struct Spy(Array2<f32>, Mutex<Vec<usize>>);

impl Dataset<f32> for Spy {
    fn rows(&self) -> usize {
        self.0.nrows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context) -> Var {
        if context.is_training() {
            self.1.lock().unwrap().extend(indices);
        }
        self.0.batch(indices, context)
    }
}

#[test]
fn an_epoch_meets_every_row_once() {
    for count in [1, 7, 500, 501] {
        let (spy, valid) = (Spy(rows(count), Mutex::default()), rows(5));
        let trainer =
            Trainer::new().settings(TrainSettings::new().batch(500)).valid(&valid).epochs(1);
        trainer.fit(&mut bell(2), &spy, &mut Rng::seeded(0)).unwrap();
        let mut seen = spy.1.into_inner().unwrap();
        seen.sort_unstable();
        assert_eq!(seen, (0..count).collect::<Vec<_>>());
    }
}

#[test]
fn a_tenth_is_held_out_and_never_trained_on() {
    let spy = Spy(rows(200), Mutex::default());
    let history = Trainer::new().epochs(3).fit(&mut bell(2), &spy, &mut Rng::seeded(0)).unwrap();
    let seen: std::collections::HashSet<_> = spy.1.into_inner().unwrap().into_iter().collect();
    assert_eq!((seen.len(), history.train_rows, history.valid_rows), (180, 180, 20));
}

#[test]
fn training_obeys_its_laws() {
    laws::sharding(|| Ok(bell(2)), &rows(50)).unwrap();
    laws::reproducible(|| Ok(bell::<f32>(2)), &rows(700), 6).unwrap();
}

#[test]
fn an_extended_run_equals_a_longer_one() {
    let data = rows::<f32>(300);
    let train = |stages: &[u64]| {
        let (mut model, mut state) =
            (bell(2), TrainState::new(TrainSettings::new().validate_every(7), 5));
        for &epochs in stages {
            assert_eq!(
                Trainer::new().epochs(epochs).resume(&mut model, &data, &mut state).unwrap().epochs,
                epochs
            );
        }
        model.mean.values().to_vec()
    };
    assert_eq!(train(&[4, 11, 70]), train(&[70]));
}

#[test]
fn a_huge_learning_rate_is_recovered_from_or_refused() {
    let data = rows::<f32>(1000);
    let fit = |rate: f64, model: &mut Bell<f32>| {
        let settings = TrainSettings::new().optimiser(Optimiser::Sgd).learning_rate(rate);
        Trainer::new().settings(settings).fit(model, &data, &mut Rng::seeded(0))
    };
    let mut model = bell(2);
    assert!(fit(10.0, &mut model).unwrap().recoveries > 0);
    assert_abs_diff_eq!(model.mean.values()[0], 1.0, epsilon = 0.1);
    assert!(matches!(fit(1e30, &mut bell(2)), Err(Error::Diverged(_))));
}

#[test]
fn overfitting_at_once_is_not_divergence_and_the_weights_from_before_it_are_kept() {
    let fit = |valid: Array2<f64>| {
        let settings = TrainSettings::new().learning_rate(0.1);
        let trainer = Trainer::new().settings(settings).valid(&valid);
        trainer.fit(&mut bell(1), &array![[-0.01], [0.01]], &mut Rng::seeded(0)).unwrap()
    };
    // The best deviation for ±¼ is ¼, which training passes on its way to a hundredth.
    let passing = fit(array![[-0.25], [0.25]]);
    assert_eq!(passing.recoveries, 0);
    assert_abs_diff_eq!(passing.best, 0.5 + 0.25_f64.ln(), epsilon = 0.1);
    let nothing_to_gain = fit(array![[-2.0], [2.0]]);
    assert_eq!(
        (nothing_to_gain.recoveries, nothing_to_gain.best),
        (0, nothing_to_gain.validations[0].loss)
    );
}

#[test]
fn a_run_too_short_to_recover_from_a_huge_learning_rate_is_refused() {
    let settings = TrainSettings::new().optimiser(Optimiser::Sgd).learning_rate(10.0);
    let trainer = Trainer::new().settings(settings).epochs(1);
    let outcome = trainer.fit(&mut bell::<f64>(2), &rows(50), &mut Rng::seeded(0));
    assert!(matches!(outcome, Err(Error::Diverged(1))), "{outcome:?}");
}

#[test]
fn a_time_budget_ends_the_run_and_checkpoints_come_on_the_way() {
    let (data, mut checkpoints) = (rows::<f32>(100), 0);
    let trainer = Trainer::new()
        .settings(TrainSettings::new().schedule(Schedule::Cosine))
        .time(Duration::from_millis(200));
    let trainer = trainer.checkpoint(Duration::ZERO, |state| {
        checkpoints += usize::from(!state.best_weights().is_empty());
        Ok(())
    });
    let history = trainer.fit(&mut bell(2), &data, &mut Rng::seeded(0)).unwrap();
    assert_eq!((history.outcome, checkpoints as u64), (Outcome::Time, history.steps));
}

#[test]
fn a_tight_budget_validates_on_fewer_rows_and_an_ample_one_on_all() {
    let (train, valid) = (rows::<f32>(100), rows(3000));
    let valid_rows = |time| {
        let trainer = Trainer::new().valid(&valid).epochs(1).time(time);
        trainer.fit(&mut bell(2), &train, &mut Rng::seeded(0)).unwrap().valid_rows
    };
    assert_eq!([Duration::ZERO, Duration::from_secs(1 << 20)].map(valid_rows), [500, 3000]);
}

#[test]
fn an_observer_interrupts() {
    let trainer = Trainer::new().observe(|_| ControlFlow::Break(()));
    let history = trainer.fit(&mut bell::<f32>(2), &rows(500), &mut Rng::seeded(0)).unwrap();
    assert_eq!((history.outcome, history.steps), (Outcome::Interrupted, 1));
}

#[test]
fn bad_data_and_settings_are_named() {
    let message = |data: Array2<f32>, settings| {
        Trainer::new()
            .settings(settings)
            .fit(&mut bell(2), &data, &mut Rng::seeded(0))
            .unwrap_err()
            .to_string()
    };
    let sound = TrainSettings::new;
    assert_eq!(message(Array2::zeros((0, 2)), sound()), "the data has no rows");
    assert_eq!(
        message(Array2::zeros((4, 3)), sound()),
        "the rows have 3 columns, but the model takes 2"
    );
    assert!(
        message(array![[0.0, 1.0], [f32::NAN, 0.0]], sound()).starts_with("row 2, column 1 is NaN")
    );
    assert_eq!(
        message(rows(9), sound().learning_rate(f64::NAN)),
        "setting `learning_rate` is NaN, but must be above 0"
    );
}
