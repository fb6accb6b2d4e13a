//! Runs that have no validation, are interrupted, or fail on the way.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use approx::assert_abs_diff_eq;
use dgm_core::prelude::*;
use dgm_core::train::{Loss, Outcome, Phase, Step, TrainState};
use dgm_core::{
    Context, Dataset, Domain, Error, ModelFile, Param, Result, Var, Weights, Work, map_ranges,
    module,
};

use crate::trainer::rows;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Validation {
    Error,
    Constant,
    /// The distance from the untrained weights, which training can only make worse.
    Worsening,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    BetweenPhases,
    Validation,
    Checkpoint,
    Finish,
}

/// Fits the rows' mean, which is 1, from 0, in two phases.
struct Centre {
    mean: Param,
    validation: Validation,
    fault: Option<Fault>,
    steps: AtomicU64,
}
module!(Centre<f32> { mean: "mean" });

fn centre(validation: Validation) -> Centre {
    Centre { mean: Param(Var::zeros([2])), validation, fault: None, steps: 0.into() }
}

impl Centre {
    fn is_failing(&self, fault: Fault) -> bool {
        self.fault == Some(fault) && self.steps.load(Relaxed) > 70
    }

    fn fail(&self, fault: Fault) -> Result<()> {
        if self.is_failing(fault) { Err(Error::Unsupported("a fault".into())) } else { Ok(()) }
    }

    fn errors(&self, x: &Var) -> Var {
        (x - &*self.mean).square().sum_each_row()
    }
}

impl Model<f32> for Centre {
    fn domain(&self) -> Domain {
        Domain::new(2, Support::Real)
    }
}

impl Trainable<f32> for Centre {
    fn step(&mut self, step: &mut Step<f32>) -> Result<()> {
        self.steps.fetch_add(1, Relaxed);
        let loss = |centre: &Self, x: &Var, _: &mut Context| Loss::mean(&centre.errors(x));
        step.minimise(Phase::new("first"), self, |all| all, loss)?;
        self.fail(Fault::BetweenPhases)?;
        step.minimise(Phase::new("second"), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<f32>, _: u64) -> Result<f64> {
        self.fail(Fault::Validation)?;
        match self.validation {
            Validation::Error => self.domain().mean_over(data, 100, 0, |x, _| self.errors(x)),
            Validation::Constant => Ok(3.0),
            Validation::Worsening => Ok(10.0 + self.mean.square().sum().item()),
            Validation::None => panic!("there is no validation"),
        }
    }

    fn has_validation(&self) -> bool {
        self.validation != Validation::None
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().batch(50).validate_every(8).patience(2).learning_rate(2e-3)
    }

    fn finish(
        &mut self,
        _: &dyn Dataset<f32>,
        _: u64,
        _: Option<std::time::Instant>,
    ) -> Result<()> {
        self.fail(Fault::Finish)
    }
}

fn mean_in(weights: &Weights<f32>) -> Vec<f32> {
    weights["mean"].values().to_vec()
}

fn reloaded(state: &TrainState) -> TrainState {
    let mut file = ModelFile::of_weights(state.best_weights().clone());
    file.training = Some(state.clone());
    ModelFile::from_bytes(&file.to_bytes().unwrap()).unwrap().training.unwrap()
}

#[test]
fn a_run_with_nothing_to_rank_its_weights_keeps_the_last_and_does_not_slow_down() {
    for (validation, split) in [(Validation::Constant, (180, 20)), (Validation::None, (200, 0))] {
        let mut model = centre(validation);
        let history =
            Trainer::new().epochs(150).fit(&mut model, &rows(200), &mut Rng::seeded(0)).unwrap();
        assert_eq!((history.train_rows, history.valid_rows), split);
        assert_abs_diff_eq!(model.mean.mean().item(), 1.0, epsilon = 0.08);
    }
}

#[test]
fn with_no_end_given_a_constant_loss_stops_the_run_and_no_validation_is_refused() {
    let fit = |model: &mut Centre| Trainer::new().fit(model, &rows(200), &mut Rng::seeded(0));
    let mut model = centre(Validation::Constant);
    assert_eq!(fit(&mut model).unwrap().outcome, Outcome::Converged);
    assert!(model.mean.mean().item() > 0.1);
    let error = fit(&mut centre(Validation::None)).unwrap_err();
    assert!(error.to_string().contains("for a model with no validation"), "{error}");
}

#[test]
fn checkpoints_and_interrupted_runs_never_offer_untrained_weights_and_resume_exactly() {
    use Validation::*;
    let data = rows(400);
    for validation in [Error, Constant, Worsening, None] {
        let (mut model, mut offered) = (centre(validation), Vec::new());
        let mut state = TrainState::new(model.train_settings(), 0);
        let mut whole = (centre(validation), state.clone());
        let trainer = Trainer::new().epochs(5).checkpoint(Duration::ZERO, |state| {
            offered.push(mean_in(state.best_weights()));
            Ok(())
        });
        trainer.resume(&mut whole.0, &data, &mut whole.1).unwrap();
        for _ in 0..20 {
            let trainer = Trainer::new().epochs(5).observe(|_| ControlFlow::Break(()));
            trainer.resume(&mut model, &data, &mut state).unwrap();
            offered.extend([mean_in(state.best_weights()), mean_in(&model.weights())]);
            state = reloaded(&state);
        }
        assert!(offered.len() == 80 && offered.iter().all(|mean| mean[0] > 0.0), "{validation:?}");
        Trainer::new().resume(&mut model, &data, &mut state).unwrap();
        assert_eq!(model.mean.values(), whole.0.mean.values());
        assert_eq!(mean_in(state.best_weights()), mean_in(whole.1.best_weights()));
    }
}

#[test]
fn a_nominal_limit_ends_a_run_at_one_step_on_any_threads_and_after_any_interruption() {
    let (data, model) = (rows(200), || centre(Validation::Constant));
    let start = |seconds| {
        let settings = model().train_settings().nominal_seconds(seconds).patience(1000);
        (model(), TrainState::new(settings, 0))
    };
    let whole = |seconds, threads| {
        let (mut model, mut state) = start(seconds);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let history =
            pool.install(|| Trainer::new().resume(&mut model, &data, &mut state)).unwrap();
        assert_eq!(history.outcome, Outcome::Time);
        (history.steps, mean_in(&model.weights()))
    };
    let expected = whole(1e-3, 1);
    assert_eq!(whole(1e-3, 3), expected);
    assert_abs_diff_eq!(whole(4e-3, 1).0 as f64 / expected.0 as f64, 4.0, epsilon = 0.2);

    let (mut model, mut state) = start(1e-3);
    for _ in 0..20 {
        let trainer = Trainer::new().observe(|_| ControlFlow::Break(()));
        trainer.resume(&mut model, &data, &mut state).unwrap();
        state = reloaded(&state);
    }
    let steps = Trainer::new().resume(&mut model, &data, &mut state).unwrap().steps;
    assert_eq!((steps, mean_in(&model.weights())), expected);
    // Epochs or a time overrule it.
    assert_eq!(
        Trainer::new().epochs(100).resume(&mut model, &data, &mut state).unwrap().steps,
        400
    );
}

#[test]
fn the_work_of_parallel_parts_is_their_sum_and_its_span_their_longest() {
    let x = Var::<f32>::zeros([40, 40]);
    let repeat = |times: usize| (0..times).for_each(|_| drop(x.matmul(&x)));
    let (_, once) = Work::of(|| repeat(1));
    let (_, all) = Work::of(|| {
        repeat(2);
        map_ranges(50, 1, |part| repeat(part.start % 5))
    });
    assert!(once.total >= 40 * 40 * 40 && once.span == once.total);
    assert_eq!([all.total, all.span], [102 * once.total, 6 * once.total]);
}

#[test]
fn after_an_error_a_run_goes_on_as_if_there_had_been_none() {
    let (data, mut expected) = (rows(200), centre(Validation::Error));
    let start = TrainState::new(expected.train_settings(), 0);
    Trainer::new().epochs(25).resume(&mut expected, &data, &mut start.clone()).unwrap();
    for fault in [Fault::BetweenPhases, Fault::Validation, Fault::Checkpoint, Fault::Finish] {
        let mut model = Centre { fault: Some(fault), ..centre(Validation::Error) };
        let (mut state, mut trainer) = (start.clone(), Trainer::new().epochs(25));
        if fault == Fault::Checkpoint {
            trainer = trainer.checkpoint(Duration::ZERO, |state| match state.epochs() {
                ..17 => Ok(()),
                _ => Err(Error::Unsupported("the disk is full".into())),
            });
        }
        trainer.resume(&mut model, &data, &mut state).unwrap_err();
        assert!(state.epochs() >= 16 && !model.mean.is_traced(), "{fault:?}");
        for mut state in [reloaded(&state), state] {
            model.fault = None;
            Trainer::new().resume(&mut model, &data, &mut state).unwrap();
            assert_eq!(model.mean.values(), expected.mean.values(), "{fault:?}");
        }
    }
}

#[test]
fn a_wrong_model_or_setting_leaves_the_state_as_it_was() {
    let (data, mut model) = (rows(200), centre(Validation::Error));
    let mut state = TrainState::new(model.train_settings(), 0);
    Trainer::new().epochs(1).resume(&mut model, &data, &mut state).unwrap();
    Trainer::new().resume(&mut crate::trainer::bell(2), &data, &mut state).unwrap_err();
    let unsound = Trainer::new().settings(TrainSettings::new().batch(0));
    unsound.resume(&mut model, &data, &mut state).unwrap_err();
    assert_eq!(Trainer::new().epochs(2).resume(&mut model, &data, &mut state).unwrap().epochs, 2);
}
