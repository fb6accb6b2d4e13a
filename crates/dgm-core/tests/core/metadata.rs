//! State that is not an array, through training, files and migration.

use dgm_core::prelude::*;
use dgm_core::train::{Loss, Phase, Step, TrainState};
use dgm_core::{Dataset, Domain, Initialised, ModelFile, Param, Result, Var, Weights, module};

use crate::trainer::rows;

/// Starts at 5, and then falls to 0.
struct Start {
    bias: Param,
    initialised: Initialised,
}
module!(Start<f32> { bias: "bias", initialised: "bias.initialised" });

fn fresh() -> Start {
    Start { bias: Param(Var::zeros([2])), initialised: Initialised::default() }
}

impl Model<f32> for Start {
    fn domain(&self) -> Domain {
        Domain::new(2, Support::Real)
    }
}

impl Trainable<f32> for Start {
    fn step(&mut self, step: &mut Step<f32>) -> Result<()> {
        step.minimise(
            Phase::new("size"),
            self,
            |all| all,
            |all, _, _| Loss::mean(&all.bias.square()),
        )
    }

    fn prepare(&mut self, _: &dyn Dataset<f32>, _: u64) -> Result<()> {
        if self.initialised.set() {
            self.bias.0 = Var::full([2], 5.0);
        }
        Ok(())
    }
}

fn is_initialised_again(mut model: Start) -> bool {
    Trainer::new().epochs(1).fit(&mut model, &rows(10), &mut Rng::seeded(0)).unwrap();
    model.bias.values()[0] > 4.0
}

fn reloaded(weights: Weights) -> Start {
    let (bytes, mut model) = (ModelFile::of_weights(weights).to_bytes().unwrap(), fresh());
    ModelFile::from_bytes(&bytes).unwrap().load_into(&mut model).unwrap();
    model
}

#[test]
fn a_model_is_initialised_once_even_if_training_leaves_its_bias_at_zero() {
    assert!(is_initialised_again(reloaded(fresh().weights())));
    let mut trained = fresh();
    Adam::new(0.1).step(&mut trained, |model| model.bias.square()).unwrap();
    assert!(trained.bias.is_zero() && !is_initialised_again(reloaded(trained.weights())));
}

#[test]
fn a_file_with_no_flag_is_initialised_if_its_bias_is_not_zero() {
    let old = |bias| Weights::from_iter([("bias".into(), Var::full([2], bias))]);
    assert!(is_initialised_again(reloaded(old(0.0))) && !is_initialised_again(reloaded(old(1.0))));
}

#[test]
fn a_saved_run_keeps_metadata_that_differs_from_the_models() {
    let (mut model, mut state) = (fresh(), TrainState::new(TrainSettings::new(), 0));
    Trainer::new().epochs(1).resume(&mut model, &rows(10), &mut state).unwrap();
    let mut file = ModelFile::of_weights(fresh().weights());
    file.training = Some(state);
    let file = ModelFile::<f32>::from_bytes(&file.to_bytes().unwrap()).unwrap();
    model.set_weights(&file.weights).unwrap();
    assert!(!model.initialised.is_set());
    model.set_weights(file.training.unwrap().best_weights()).unwrap();
    assert!(model.initialised.is_set());
}

#[test]
fn metadata_of_another_type_or_name_is_refused_and_changes_nothing() {
    let mut bytes = ModelFile::of_weights(fresh().weights()).to_bytes().unwrap();
    let at = bytes.windows(5).position(|text| text == b"false").unwrap();
    bytes[at..at + 5].copy_from_slice(b"12345");
    let (file, mut model) = (ModelFile::<f32>::from_bytes(&bytes).unwrap(), fresh());
    model.initialised.set();
    let error = model.set_weights(&file.weights).unwrap_err().to_string();
    assert!(error.contains("`bias.initialised` is damaged") && model.initialised.is_set());
    let error = Param(Var::<f32>::zeros([2])).set_weights(&{
        let mut weights = fresh().weights();
        let bias = weights.remove("bias").unwrap();
        weights.insert(String::new(), bias);
        weights
    });
    assert!(error.unwrap_err().to_string().contains("`bias.initialised` is no part"));
}
