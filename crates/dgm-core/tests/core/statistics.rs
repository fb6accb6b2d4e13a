//! Running statistics reach the model from any context.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::Array2;
use dgm_core::nn::BatchNorm;
use dgm_core::train::{Loss, Phase, Step, TrainState};
use dgm_core::{
    Context, Domain, Init, Model, Module, Network, Result, Rng, Support, TrainSettings, Trainable,
    Var, module,
};

type Derive = fn(&Var<f64>, &mut Context<f64>) -> (Var<f64>, Context<f64>);

/// The second layer is a clone of the first, and is never used.
struct Twins {
    norms: Vec<BatchNorm<f64>>,
    derive: Derive,
}
module!(Twins<f64> { norms: "" });

impl Model<f64> for Twins {
    fn domain(&self) -> Domain {
        Domain::new(1, Support::Real)
    }
}

impl Trainable<f64> for Twins {
    fn step(&mut self, step: &mut Step<f64>) -> Result<()> {
        let loss = |model: &Self, x: &Var<f64>, context: &mut Context<f64>| {
            let (x, mut derived) = (model.derive)(x, context);
            Loss::mean(&model.norms[0].forward(&x, &mut derived))
        };
        step.minimise(Phase::new("loss").independent_rows(1), self, |all| all, loss)
    }
}

fn batch_norm() -> BatchNorm<f64> {
    BatchNorm::new(1, &mut Init::new(&mut Rng::seeded(0))).unwrap()
}

#[test]
fn the_whole_batchs_statistics_reach_their_own_layer_from_any_context() {
    let ways: [Derive; 4] = [
        |x, context| (x.clone(), context.clone()),
        |x, context| (x.repeat_rows(3), context.repeated(3)),
        |x, context| (x.clone(), context.select(&Vec::from_iter(0..x.rows()))),
        |x, _| (x.clone(), Context::at(0, 0..x.rows()).for_training()),
    ];
    // Enough rows for two shards, whose own means would be 1 and 5.
    let rows = Array2::from_shape_fn((128, 1), |(row, _)| if row < 64 { 1.0 } else { 5.0 });
    for derive in ways {
        let mut model = Twins { norms: vec![batch_norm(); 2], derive };
        let mut state = TrainState::new(TrainSettings::new(), 0);
        state.step(&mut model, &rows, &Vec::from_iter(0..128), 1.0).unwrap();
        let weights = model.weights();
        for (name, expected) in [("0.mean", 0.3), ("0.variance", 1.3), ("1.mean", 0.0)] {
            assert_abs_diff_eq!(weights[name].item(), expected, epsilon = 1e-12);
        }
    }
}

#[test]
fn an_update_waits_to_be_applied_can_be_declined_and_does_not_outlive_new_weights() {
    let (mut norm, x) = (batch_norm(), Var::full([2, 1], 5.0));
    let (fresh, context) = (norm.weights(), &mut Context::at(0, 0..2).for_training());
    let mean = |norm: &BatchNorm<f64>| norm.weights()["mean"].item();
    norm.forward(&x, context);
    assert_eq!(mean(&norm), 0.0);
    norm.apply_updates();
    assert_eq!(mean(&norm), 0.5);
    norm.forward(&x, &mut context.clone().without_updates().repeated(1));
    norm.apply_updates();
    assert_eq!(mean(&norm), 0.5);
    norm.forward(&x, context);
    norm.set_weights(&fresh).unwrap();
    norm.apply_updates();
    assert_eq!(mean(&norm), 0.0);
}
