//! Loops without the trainer, and the moments in model files.

use std::collections::HashMap;

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::Array2;
use dgm_core::nn::BatchNorm;
use dgm_core::prelude::*;
use dgm_core::train::{Gradient, GradientDescent, Loss, Optimiser, Phase, Step, TrainState};
use dgm_core::{Domain, Init, ModelFile, Network, Param, Result, Var, module};
use safetensors::SafeTensors;

/// Parameters whose order is not that of their names. The first may be absent.
#[derive(Clone)]
struct Bowl {
    late: Option<Param<f64>>,
    steep: Param<f64>,
    gentle: Param<f64>,
}
module!(Bowl<f64> { late: "late", steep: "steep", gentle: "gentle" });

fn one() -> Param<f64> {
    Param(Var::full([1], 1.0))
}

impl Bowl {
    fn new() -> Self {
        Self { late: None, steep: one(), gentle: one() }
    }

    fn loss(&self) -> Var<f64> {
        let own = self.steep.square() * 5.0 + self.gentle.square() * 0.5;
        self.late.iter().fold(own, |sum, late| sum + late.square())
    }

    fn values(&self) -> Vec<f64> {
        self.parameters().into_iter().map(Var::item).collect()
    }
}

impl Model<f64> for Bowl {
    fn domain(&self) -> Domain {
        Domain::new(1, Support::Real)
    }
}

impl Trainable<f64> for Bowl {
    fn step(&mut self, step: &mut Step<f64>) -> Result<()> {
        if step.number() == 5 {
            self.late = Some(one());
        }
        step.minimise(Phase::new("loss"), self, |all| all, |bowl, _, _| Loss::mean(&bowl.loss()))
    }
}

/// Algorithm 1 of Kingma and Ba on curvature · w², from w = 1, at a rate of 0.1.
fn by_the_paper(curvature: f64, steps: i32) -> f64 {
    let (mut w, mut m, mut v) = (1.0, 0.0, 0.0);
    for t in 1..=steps {
        let g = 2.0 * curvature * w;
        (m, v) = (0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g);
        w -= 0.1 * m / (1.0 - 0.9_f64.powi(t)) / ((v / (1.0 - 0.999_f64.powi(t))).sqrt() + 1e-8);
    }
    w
}

#[track_caller]
fn assert_eight_steps(bowl: &Bowl) {
    let expected = [by_the_paper(1.0, 3), by_the_paper(5.0, 8), by_the_paper(0.5, 8)];
    assert_abs_diff_eq!(bowl.values()[..], expected[..], epsilon = 1e-12);
}

#[test]
fn adam_follows_the_paper_for_each_parameter_of_a_growing_model() {
    let (mut bowl, mut adam) = (Bowl::new(), Adam::new(0.1));
    assert_eq!(adam.step(&mut bowl, Bowl::loss).unwrap(), 5.5);
    for step in 1..8 {
        if step == 5 {
            bowl.late = Some(one());
        }
        adam.step(&mut bowl, Bowl::loss).unwrap();
    }
    assert_eight_steps(&bowl);
    assert!(!bowl.loss().is_traced());
}

fn train(bowl: &mut Bowl, state: &mut TrainState<f64>, steps: usize) -> Result<()> {
    (0..steps).try_for_each(|_| state.step(bowl, &Array2::zeros((1, 1)), &[0], 1.0).map(drop))
}

fn saved_after(steps: usize) -> (Bowl, Vec<u8>) {
    let settings = TrainSettings::new().learning_rate(0.1);
    let (mut bowl, mut state) = (Bowl::new(), TrainState::new(settings, 0));
    train(&mut bowl, &mut state, steps).unwrap();
    let mut file = ModelFile::of_weights(bowl.weights());
    file.training = Some(state);
    (bowl, file.to_bytes().unwrap())
}

fn resume(bowl: &mut Bowl, bytes: &[u8], steps: usize) -> Result<()> {
    train(bowl, &mut ModelFile::from_bytes(bytes)?.training.unwrap(), steps)
}

#[test]
fn the_trainer_takes_the_same_steps_wherever_it_is_saved_and_resumed() {
    for steps in [3, 6] {
        let (mut bowl, bytes) = saved_after(steps);
        resume(&mut bowl, &bytes, 8 - steps).unwrap();
        assert_eight_steps(&bowl);
    }
}

/// The file with only the moments called `names`, numbered in that order.
fn with_moments_by_position(bytes: &[u8], names: &[&str]) -> Vec<u8> {
    let tensors = SafeTensors::deserialize(bytes).unwrap();
    let moments = names.iter().flat_map(|name| {
        ["first", "second"].map(|part| format!("training/optimiser.loss/{name}/{part}"))
    });
    let numbered = moments.enumerate().map(|(index, name)| {
        (format!("training/moments.loss/{index:06}"), tensors.tensor(&name).unwrap())
    });
    let metadata: Option<HashMap<_, _>> =
        SafeTensors::read_metadata(bytes).unwrap().1.metadata().clone();
    safetensors::serialize(numbered, metadata).unwrap()
}

#[test]
fn moments_that_were_saved_by_position_find_their_parameters() {
    let (bowl, bytes) = saved_after(3);
    let old = with_moments_by_position(&bytes, &["steep", "gentle"]);
    // A file may be saved again before its next step.
    for bytes in [ModelFile::<f64>::from_bytes(&old).unwrap().to_bytes().unwrap(), old] {
        let mut bowl = bowl.clone();
        resume(&mut bowl, &bytes, 5).unwrap();
        assert_eight_steps(&bowl);
    }
    let too_few = with_moments_by_position(&bytes, &["steep"]);
    let error = resume(&mut bowl.clone(), &too_few, 1).unwrap_err();
    assert_eq!(error.to_string(), "the saved optimiser state does not fit this model");
}

#[test]
fn gradients_add_and_any_optimiser_applies_them() {
    let mut bowl = Bowl::new();
    let [a, b] = [(); 2].map(|()| Gradient::of(&mut bowl, Bowl::loss).1);
    let sum = a + b;
    assert_abs_diff_eq!(sum.norm(), 20.0_f64.hypot(2.0), epsilon = 1e-12);
    let settings = TrainSettings::new().optimiser(Optimiser::Sgd).learning_rate(0.01);
    GradientDescent::new(settings).apply(&mut bowl, &sum).unwrap();
    assert_abs_diff_eq!(bowl.values()[..], [0.8, 0.98][..], epsilon = 1e-12);
}

#[test]
fn a_step_that_cannot_work_says_why_and_changes_nothing() {
    let (mut bowl, mut adam) = (Bowl::new(), Adam::new(0.1));
    let errors = [
        (adam.step(&mut bowl, |bowl| bowl.loss() * f64::NAN), "the loss is NaN"),
        (adam.step(&mut bowl, |bowl| (&*bowl.steep - 1.0).sqrt()), "the gradient's norm is inf"),
        (Adam::new(-0.1).step(&mut bowl, Bowl::loss), "setting `learning_rate` is -0.1"),
    ];
    for (result, expected) in errors {
        let message = result.unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
    assert_eq!(bowl.values(), [1.0, 1.0]);
    adam.step(&mut bowl, Bowl::loss).unwrap();
    assert_abs_diff_eq!(bowl.steep.item(), by_the_paper(5.0, 1), epsilon = 1e-12);
    bowl.steep = Param(Var::zeros([2]));
    let message = adam.step(&mut bowl, Bowl::loss).unwrap_err().to_string();
    assert!(message.starts_with("the optimiser state of `steep` does not fit"), "{message}");
}

#[test]
fn an_epoch_has_each_row_once_with_its_condition_and_its_own_noise() {
    let rows = Array2::from_shape_fn((10, 1), |(row, _)| row as f64);
    let (conditions, rng) = (&rows * 2.0, &mut Rng::seeded(0));
    let data = Given::new(&rows, &conditions).unwrap();
    let [first, second] = [(); 2].map(|()| {
        let (mut seen, mut sizes, mut noise) = (Vec::new(), Vec::new(), Vec::new());
        for (x, mut context) in data.batches(4, rng) {
            assert_eq!(context.condition().unwrap().values(), (&x * 2.0).values());
            seen.extend(x.values().iter().map(|&row| row as usize));
            sizes.push(x.rows());
            noise.push(context.uniform(1).values()[0]);
        }
        assert!(sizes == [4, 4, 2] && noise[0] != noise[1]);
        assert!((0..10).all(|row| seen.contains(&row)));
        seen
    });
    assert_ne!(first, second);
}

#[test]
fn a_plain_loop_updates_running_statistics() {
    let rng = &mut Rng::seeded(0);
    let (mut norm, mut adam) = (BatchNorm::new(1, &mut Init::new(rng)).unwrap(), Adam::new(0.1));
    for (x, mut context) in Array2::from_elem((4, 1), 5.0).batches(2, rng) {
        adam.step(&mut norm, |norm| norm.forward(&x, &mut context)).unwrap();
    }
    assert_abs_diff_eq!(Module::<f64>::weights(&norm)["mean"].item(), 0.95, epsilon = 1e-12);
}

#[test]
fn muon_moves_a_hidden_matrix_evenly_in_every_direction_and_leaves_masked_entries() {
    let init = &mut Init::new(&mut Rng::seeded(0));
    let mut matrices: Vec<Param<f64>> =
        [[16, 16], [16, 25], [25, 16], [16, 16]].map(|shape| init.zeros(shape).unwrap()).into();
    // Singular values from 1 to 16 along a diagonal, and one more entry that orthogonalising would spread.
    let slope = |matrix: &Param<f64>| {
        let width = matrix.columns();
        Var::from_fn(matrix.shape(), |i| {
            if i / width == i % width { (1 + i % width) as f64 } else { f64::from(i == 1) }
        })
    };
    let loss = |all: &Vec<Param<f64>>| {
        all.iter().fold(Var::scalar(0.0), |sum, matrix| sum + (slope(matrix) * &**matrix).sum())
    };
    let mut muon =
        GradientDescent::new(TrainSettings::new().optimiser(Optimiser::Muon).learning_rate(1.0));
    muon.step(&mut matrices, loss).unwrap();
    for hidden in &matrices[1..3] {
        // 0.2 · √25 times singular values that five iterations bring within about 0.3 of 1.
        assert!(
            hidden.matrix().diag().iter().all(|&step| (-1.25..-0.6).contains(&step)),
            "{hidden:?}"
        );
        assert_eq!(hidden.values().iter().filter(|&&value| value != 0.0).count(), 17);
        assert!(hidden.values()[1].abs() < 0.5);
    }
    for end in [&matrices[0], &matrices[3]] {
        assert_abs_diff_eq!(end.values()[1], -1.0, epsilon = 1e-6);
    }
}

#[test]
fn kron_whitens_a_gradient_and_leaves_masked_entries() {
    // Two bands of rows, each with singular values from 1 to 16, and one entry that whitening would spread.
    let slope = Var::from_fn([400, 16], |i| match (i / 16 % 200, i % 16) {
        (row, column) if row == column => (1 + row) as f64,
        place => f64::from(place == (0, 1)),
    });
    let mut matrix: Param<f64> = Init::new(&mut Rng::seeded(0)).zeros([400, 16]).unwrap();
    let mut kron = GradientDescent::new(TrainSettings::new().optimiser(Optimiser::Kron));
    for _ in 0..200 {
        matrix.0 = Var::zeros([400, 16]);
        kron.step(&mut matrix, |matrix| (&slope * &**matrix).sum()).unwrap();
    }
    for first in [0, 200] {
        let step = |index: usize| -matrix.matrix()[[first + index, index]];
        assert!(step(3) > 0.0 && (0.9..1.1).contains(&(step(15) / step(3))), "{matrix:?}");
    }
    assert_eq!(matrix.values().iter().filter(|&&value| value != 0.0).count(), 34);
}
