//! The models that are Markov chains.

use approx::assert_abs_diff_eq;
use dgm_adversarial::prelude::*;
use dgm_adversarial::{Constraint, DiscriminatorConfig, GsnConfig, MarkovGanConfig, Operator};
use dgm_core::ndarray::{Array2, Axis, array};
use dgm_core::train::Schedule;
use dgm_core::{Context, Var, laws};

use crate::{IMAGE, fractions, random, two_modes, uniform};

/// How often each row of `levels` levels occurs.
fn frequencies(rows: &Array2<f32>, levels: usize) -> Vec<f64> {
    let mut counts = vec![0.0; levels.pow(rows.ncols() as u32)];
    rows.outer_iter().for_each(|row| {
        counts[row.fold(0, |number, &cell| number * levels + cell as usize)] +=
            1.0 / rows.nrows() as f64
    });
    counts
}

#[test]
fn walkback_has_the_data_as_its_stationary_distribution() {
    // One cell's reconstruction can be exact. Several cells are drawn independently, which is right only if two
    // are seldom corrupted at once. A deep chain trains from a resting state, and so is only near.
    let one_cell = Array2::from_shape_fn((2000, 1), |(row, _)| {
        [0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 3.0, 3.0, 3.0, 4.0][row % 10]
    });
    let patterns = array![
        [0.0, 0.0],
        [0.0, 0.0],
        [0.0, 0.0],
        [0.0, 0.0],
        [0.0, 0.0],
        [1.0, 1.0],
        [1.0, 1.0],
        [1.0, 1.0],
        [0.0, 1.0],
        [1.0, 0.0]
    ];
    let two_cells = patterns.select(Axis(0), &Vec::from_iter((0..2000).map(|row| row % 10)));
    for (rows, levels, hidden, corruption, tolerance) in [
        (&one_cell, 5, vec![32], 0.4, 0.02),
        (&two_cells, 2, vec![32], 0.05, 0.04),
        (&one_cell, 5, vec![32, 4], 0.4, 0.08),
    ] {
        let (rng, config) =
            (&mut Rng::seeded(0), GsnConfig::new(rows.ncols(), Support::Levels(levels)));
        let mut gsn = config
            .hidden(hidden)
            .corruption(corruption)
            .walkback(2)
            .sample_steps((12.0 / corruption) as usize)
            .build(rng)
            .unwrap();
        let settings = gsn
            .train_settings()
            .learning_rate(0.02)
            .batch(200)
            .validate_every(100_000)
            .schedule(Schedule::Cosine);
        Trainer::new().settings(settings).valid(rows).epochs(200).fit(&mut gsn, rows, rng).unwrap();
        let (found, expected) =
            (frequencies(&gsn.sample(10_000, rng).unwrap(), levels), frequencies(rows, levels));
        assert!(
            found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < tolerance),
            "{found:?} and not {expected:?}"
        );
    }
}

#[test]
fn a_deep_gsn_obeys_every_law() {
    for support in [Support::Unit, Support::BINARY] {
        let config = GsnConfig::new(3, support).hidden(vec![4, 3, 2]).walkback(3).sample_steps(3);
        let rows = uniform(9, 3).mapv(f64::round);
        laws::parameter_gradients(&mut random(&config), |gsn| {
            gsn.walkback_loss(&Var::from(&rows), &mut Context::at(0, 0..9))
        })
        .unwrap();
        laws::persistence(&random(&config)).unwrap();
        laws::sharding(|| Ok(random(&config)), &rows).unwrap();
    }
}

#[test]
fn each_operator_obeys_every_law_and_a_sample_is_its_chain_s_last_step() {
    for operator in [Operator::Dcgan, Operator::Conv, Operator::Mlp] {
        let config = MarkovGanConfig::new(IMAGE, Support::Unit)
            .operator(operator)
            .latents(2)
            .hidden(3)
            .channels(1);
        let (config, rows) = (
            config.critic_hidden(vec![3]).critic_steps(1).sample_steps(5),
            uniform(9, IMAGE.cells()),
        );
        let mut gan = random(&config);
        laws::parameter_gradients(&mut gan, |gan| {
            gan.operator_loss(&Var::from(&rows), &mut Context::at(0, 0..9)).value().clone()
        })
        .unwrap();
        laws::persistence(&gan).unwrap();
        laws::sharding(|| Ok(random(&config)), &rows).unwrap();
        let chains = gan.chains(3, &[1, 5], &mut Rng::seeded(0)).unwrap();
        assert_eq!(chains.index_axis(Axis(1), 1), gan.sample(3, &mut Rng::seeded(0)).unwrap());
        let chains = gan.chains_from(&rows, &[0, 2], &mut Rng::seeded(0)).unwrap();
        assert_abs_diff_eq!(chains.index_axis(Axis(1), 0), rows, epsilon = 1e-12);
        assert!(
            gan.chains(1, &[2, 2], &mut Rng::seeded(0)).is_err()
                && gan.chains(1, &[], &mut Rng::seeded(0)).is_err()
        );
    }
}

#[test]
fn a_markov_gan_stays_on_the_data_long_after_its_training_steps_and_moves_between_modes() {
    let (rows, rng) = (two_modes(1000), &mut Rng::seeded(0));
    let config = MarkovGanConfig::new(2, Support::Real)
        .latents(4)
        .hidden(32)
        .critic_hidden(vec![32, 32])
        .penalty(0.1)
        .sample_steps(20);
    let mut gan = config.build(rng).unwrap();
    Trainer::new()
        .settings(gan.train_settings().validate_every(300))
        .epochs(300)
        .fit(&mut gan, &rows, rng)
        .unwrap();
    let first_mode = rows.select(Axis(0), &Vec::from_iter((0..1000).step_by(2)));
    let late = fractions(&gan.chains_from(&first_mode, &[200], rng).unwrap().remove_axis(Axis(1)));
    assert!(late.iter().all(|&fraction| fraction > 0.25), "{late:?}");
}

#[test]
fn a_markov_gan_takes_any_discriminator() {
    let discriminator = DiscriminatorConfig::new().critic_hidden(vec![3, 3]).pack(2);
    let config = MarkovGanConfig::new(2, Support::Real).latents(2).hidden(3);
    let config = config.discriminator(discriminator.critic_batch_norm(true));
    assert!(config.build(&mut Rng::seeded(0)).err().unwrap().to_string().contains("penalty"));
    let config = config.constraint(Constraint::Clipping);
    assert_eq!(random(&config).weights()["critic.2.weight"].shape()[..], [4, 3]);
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &two_modes(100), 3).unwrap();
}
