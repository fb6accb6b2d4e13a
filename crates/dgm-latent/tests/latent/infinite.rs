//! The infinite VAE.

use dgm_core::{Var, laws};
use dgm_latent::InfiniteVaeConfig;
use dgm_latent::prelude::*;

use crate::{assert_is_a_distribution, few, random, three_classes, train};

fn with_shares<M: Module<T>, T: dgm_core::Real>(mut model: M, shares: &[f64]) -> M {
    let mut weights = model.weights();
    *weights.get_mut("shares").unwrap() = Var::from_fn([shares.len()], |number| shares[number]);
    model.set_weights(&weights).unwrap();
    model
}

#[test]
fn it_is_the_mixture_of_the_components_that_are_alive() {
    let config =
        InfiniteVaeConfig::new(3, Support::BINARY, 0).components(3).latents(1).hidden(vec![2]);
    let model = with_shares(random(config, 0.4), &[0.7, 0.0, 0.3]);
    assert_eq!(model.alive(), [(0, 0.7), (2, 0.3)]);
    assert_is_a_distribution(&model);
}

#[test]
fn components_are_born_and_their_experts_classify_from_a_few_labels() {
    let ((rows, labels), (test, test_labels)) = (three_classes(900, 0), three_classes(300, 1));
    let config = InfiniteVaeConfig::new(12, Support::BINARY, 3)
        .shared(vec![8])
        .smoothing(10.0)
        .components(6)
        .latents(1)
        .hidden(vec![8]);
    let (mut model, data) = (
        config.build(&mut Rng::seeded(0)).unwrap(),
        Labelled::new(&rows, few(&labels, 12)).unwrap(),
    );
    assert_eq!(model.alive().len(), 1);
    train(&mut model, &data, 0.01, 200);
    let error = model.error_rate(&Labelled::new(&test, test_labels).unwrap()).unwrap();
    assert!(model.alive().len() >= 3 && error < 0.03, "{:?}, {error}", model.alive());
    laws::reproducible(|| config.clone().concentration(50.0).build(&mut Rng::seeded(0)), &data, 2)
        .unwrap();
}

#[test]
fn a_component_that_explains_no_row_dies() {
    let config = InfiniteVaeConfig::new(12, Support::BINARY, 0)
        .components(2)
        .latents(2)
        .hidden(vec![8])
        .concentration(0.0);
    let (mut model, rows) = (config.build(&mut Rng::seeded(0)).unwrap(), three_classes(900, 0).0);
    let mut weights = model.weights();
    *weights.get_mut("components.1.decoder.1.bias").unwrap() = Var::full([12], 20.0);
    model.set_weights(&weights).unwrap();
    model = with_shares(model, &[0.5, 0.5]);
    train(&mut model, &rows, 0.01, 70);
    assert_eq!(model.alive(), [(0, 1.0)]);
}
