//! The GAN's losses against closed forms and finite differences.

use approx::assert_abs_diff_eq;
use dgm_adversarial::prelude::*;
use dgm_adversarial::{Gan, GanConfig, gradient_penalty};
use dgm_core::laws::{self, normal};
use dgm_core::ndarray::array;
use dgm_core::nn::Dense;
use dgm_core::train::TrainState;
use dgm_core::{Context, Init, Var};

fn small(support: Support) -> GanConfig {
    GanConfig::new(3, support)
        .latents(2)
        .hidden(vec![5, 4])
        .activation(Activation::Tanh)
        .critic_steps(1)
}

fn random_gan(config: &GanConfig) -> Gan<f64> {
    let rng = &mut Rng::seeded(0);
    let mut gan = config.build_as(rng).unwrap();
    laws::randomise(&mut gan, 0.6, rng);
    gan
}

fn linear(inputs: usize) -> Dense<f64> {
    Dense::new(inputs, 1, Activation::Identity, &mut Init::new(&mut Rng::seeded(0))).unwrap()
}

#[test]
fn the_penalty_of_a_linear_critic_has_its_closed_form() {
    let (mut critic, rng) = (linear(2), &mut Rng::seeded(0));
    critic.weight.0 = Var::from(&array![[3.0], [4.0]]).traced();
    let penalty = gradient_penalty(
        &critic,
        &normal([5, 2], rng),
        &normal([5, 2], rng),
        &mut Context::new(5, rng),
    )
    .mean();
    assert_abs_diff_eq!(penalty.item(), 16.0, epsilon = 1e-9);
    assert_abs_diff_eq!(
        penalty.gradients(&[&critic.weight])[0].to_matrix(),
        array![[4.8], [6.4]],
        epsilon = 1e-9
    );
}

#[test]
fn the_losses_match_finite_differences() {
    let rng = &mut Rng::seeded(1);
    let (real, fake, context) = (normal([4, 3], rng), normal([4, 3], rng), Context::new(4, rng));
    for activation in [Activation::Tanh, Activation::LeakyRelu, Activation::Elu] {
        let mut critic =
            dgm_core::nn::Mlp::new(3, &[5, 4], 1, activation, &mut Init::new(rng)).unwrap();
        laws::randomise(&mut critic, 0.6, rng);
        laws::parameter_gradients(&mut critic, |critic| {
            gradient_penalty(critic, &real, &fake, &mut context.clone())
        })
        .unwrap();
    }
    let mut gan = random_gan(&small(Support::Real));
    laws::parameter_gradients(&mut gan, |gan| gan.generator_loss(&mut context.clone())).unwrap();
    laws::parameter_gradients(&mut gan, |gan| gan.critic_loss(&real, &mut context.clone()).0)
        .unwrap();
}

#[test]
fn the_critic_reaches_its_optimum_and_leaves_the_generator_alone() {
    // Fakes lie near 0 and real rows near 2, so the best slope w minimises −2w + 10(w − 1)².
    let config = GanConfig::new(1, Support::Real).latents(1).critic_steps(1_000_000);
    let mut critic = linear(1);
    critic.weight.0 = Var::full([1, 1], 0.1);
    let mut gan = Gan::from_parts(&config, linear(1), critic).unwrap();
    let before = gan.weights();
    let (rows, indices) = (
        normal([500, 1], &mut Rng::seeded(0)).affine(0.01, 2.0).to_matrix(),
        Vec::from_iter(0..500),
    );
    let mut state = TrainState::new(gan.train_settings(), 0);
    (0..2000).for_each(|_| assert!(state.step(&mut gan, &rows, &indices, 1.0).unwrap()));
    let after = gan.weights();
    assert_abs_diff_eq!(after["critic.weight"].item(), 1.1, epsilon = 0.01);
    assert_eq!(after["generator.weight"].item(), before["generator.weight"].item());
}

#[test]
fn the_gan_obeys_every_law() {
    for config in [small(Support::Real), small(Support::Unit)] {
        let rows = Context::new(9, &mut Rng::seeded(0)).uniform(3).to_matrix();
        laws::persistence(&random_gan(&config)).unwrap();
        laws::sharding(|| Ok(random_gan(&config)), &rows).unwrap();
    }
}

#[test]
fn training_is_reproducible() {
    let rows = normal::<f32>([200, 4], &mut Rng::seeded(0)).affine(0.3, 2.0).to_matrix();
    laws::reproducible(
        || GanConfig::new(4, Support::Real).critic_steps(2).build(&mut Rng::seeded(0)),
        &rows,
        4,
    )
    .unwrap();
}
