//! SeqGAN against sums over every sequence.

use dgm_adversarial::prelude::*;
use dgm_adversarial::{SeqGan, SeqGanConfig, TokenGradient};
use dgm_core::language::{Tokens, token_batch};
use dgm_core::{Context, Dataset, Var, laws};

const KINDS: fn() -> [Tokens; 2] = || [Tokens::lines(2, 3), Tokens::stream(2, 3)];

fn small(tokens: Tokens) -> SeqGanConfig {
    SeqGanConfig::new(tokens).embedding(2).units(3).critic_kernels(vec![1, 2]).critic_channels(3)
}

fn random(config: SeqGanConfig) -> SeqGan<f64> {
    let rng = &mut Rng::seeded(3);
    let mut model = config.build_as(rng).unwrap();
    laws::randomise(&mut model, 0.8, rng);
    model
}

fn batch(sequences: &[Vec<usize>]) -> (Var<f64>, Context<f64>) {
    let mut context = Context::at(0, 0..sequences.len());
    (token_batch(sequences.into(), &mut context), context)
}

/// G(x) and D(x) of every sequence.
fn masses_and_rewards(model: &SeqGan<f64>, all: &Sequences<f64>) -> [Var<f64>; 2] {
    let (x, mut context) = batch(all.tokens());
    [model.log_density(&x, &mut context).exp(), model.reward(&context).detach()]
}

#[test]
fn the_generator_is_a_distribution_and_padding_changes_no_reward() {
    for tokens in KINDS() {
        let (model, all) = (random(small(tokens)), laws::all_sequences(tokens));
        let log_prob = |rows: &dyn Dataset<f64>| Ok(model.log_prob(rows)?.to_vec());
        laws::language_model(&model, log_prob, 1e-9, &mut Rng::seeded(0)).unwrap();
        let alone =
            Vec::from_iter(all.tokens().chunks(1).map(|row| model.reward(&batch(row).1).item()));
        laws::agree("rewards", masses_and_rewards(&model, &all)[1].values(), &alone, 1e-12)
            .unwrap();
    }
}

#[test]
fn a_prefix_is_worth_the_mean_reward_of_its_completions() {
    let (model, all) = (random(small(KINDS()[0]).rollouts(4000)), laws::all_sequences(KINDS()[0]));
    let [masses, rewards] = masses_and_rewards(&model, &all);
    let sequences = [vec![1, 0, 1], vec![0]];
    let values = model.values(&mut batch(&sequences).1);
    let of_empty = model.values(&mut batch(&[vec![]]).1);
    laws::agree("reward", &of_empty.values()[1..2], &rewards.values()[..1], 1e-12).unwrap();
    for ((row, step), &found) in values.matrix().indexed_iter() {
        let fits = |other: &Vec<usize>| match sequences[row].get(..step) {
            Some(prefix) => other.starts_with(prefix),
            None => *other == sequences[row],
        };
        let weights = Var::from_fn([15], |i| fits(&all.tokens()[i]).into()) * &masses;
        let expected = (&weights * &rewards).sum().item() / weights.sum().item();
        assert!(
            (found - expected).abs() < 0.01,
            "row {row}, step {step}: {found}, and not {expected}"
        );
    }
}

/// The generator's gradient from many samples is that of `exact`, which is given G and D of every sequence.
fn assert_gradient(mut model: SeqGan<f64>, exact: fn(&Var<f64>, &Var<f64>) -> Var<f64>) {
    let all = laws::all_sequences(model.config().unwrap().tokens);
    model.parameters_mut().into_iter().for_each(|array| *array = array.traced());
    let [masses, rewards] = masses_and_rewards(&model, &all);
    let sampled = model.generator_loss(&mut Context::at(1, 0..10_000)).value().clone();
    let [sampled, exact] = [sampled, exact(&masses, &rewards).sum()].map(|loss| {
        // The generator has the first five arrays.
        let parts = loss.gradients(&model.parameters()[..5]);
        Var::concat_all(parts.iter().map(|part| part.reshape([part.shape().size()])), 0)
    });
    let [error, size] = [sampled - &exact, exact].map(|all| all.square().sum().item().sqrt());
    assert!(error < 0.1 * size, "{error} of {size}");
}

#[test]
fn reinforce_gives_the_gradient_of_the_expected_reward() {
    for tokens in KINDS() {
        assert_gradient(random(small(tokens).rollouts(2)), |masses, rewards| -(masses * rewards));
    }
}

#[test]
fn a_baseline_takes_away_a_reward_that_every_sequence_gets() {
    let [with, without] = [true, false].map(|baseline| {
        let mut model = random(small(KINDS()[0]).baseline(baseline));
        // A discriminator of zeros gives every sequence a half.
        model
            .parameters_mut()
            .into_iter()
            .skip(5)
            .for_each(|array| *array = Var::zeros(array.shape()));
        let masses = masses_and_rewards(&model, &laws::all_sequences(KINDS()[0]))[0].clone();
        let loss = model.generator_loss(&mut Context::at(1, 0..4000)).value().item();
        loss / -(&masses * masses.ln()).sum().item()
    });
    assert!(with.abs() < 1e-9 && (without - 0.5).abs() < 0.02, "{with}, {without}");
}

#[test]
fn a_sharp_relaxation_gives_the_true_gradient_where_the_reward_is_linear_between_tokens() {
    let config = small(Tokens::stream(2, 1)).embedding(1).gradient(TokenGradient::Gumbel);
    let mut model = random(config.relaxation(0.2));
    model
        .parameters_mut()
        .into_iter()
        .skip(5)
        .for_each(|array| *array = Var::full(array.shape(), 0.1));
    // The two tokens are close, and the boundary wins no maximum.
    model.parameters_mut()[5].values_mut().copy_from_slice(&[0.5, 0.6, -5.0]);
    assert_gradient(model, |masses, rewards| -(masses * rewards.ln()));
}

#[test]
fn every_stage_shards_and_resumes() {
    let all = laws::all_sequences(KINDS()[0]);
    laws::sharding(|| Ok(random(small(KINDS()[0]))), &all).unwrap();
    for gradient in [TokenGradient::Reinforce, TokenGradient::Gumbel] {
        let config = small(KINDS()[0]).pretrain(7).critic_pretrain(3).gradient(gradient);
        laws::reproducible(|| Ok(random(config.clone())), &all, 7).unwrap();
    }
}

#[test]
fn the_game_alone_teaches_the_generator_a_sequence() {
    let rows = Sequences::of_tokens(vec![vec![2, 0, 1]; 72]);
    for gradient in [TokenGradient::Reinforce, TokenGradient::Gumbel] {
        let config =
            SeqGanConfig::new(Tokens::lines(3, 4)).embedding(4).units(8).critic_channels(4);
        let config = config.pretrain(0).critic_pretrain(5).generator_rate(1.0).critic_rate(1.0);
        let rng = &mut Rng::seeded(0);
        let mut model = config.gradient(gradient).build(rng).unwrap();
        let before = model.nll(&rows).unwrap();
        Trainer::new().epochs(300).fit(&mut model, &rows, rng).unwrap();
        let after = model.nll(&rows).unwrap();
        assert!(before > 4.0 && after < 1.0, "{gradient:?}: from {before} to {after}");
    }
}
