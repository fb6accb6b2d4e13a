//! The sentence VAE against quadrature over its code.

use dgm_core::language::{Tokens, token_batch};
use dgm_core::ndarray::Array1;
use dgm_core::{Context, Dataset, Var, laws};
use dgm_latent::prelude::*;
use dgm_latent::{SentenceVae, SentenceVaeConfig};

use crate::random;

fn small() -> SentenceVaeConfig {
    let config = SentenceVaeConfig::new(Tokens::lines(2, 3)).latents(1).embedding(2);
    config.encoder_units(2).units(3).word_dropout(0.5).kl_warmup(10).free_bits(0.0)
}

/// ln p(x) of each row, by a sum over a grid of codes.
fn by_quadrature(model: &SentenceVae<f64>, rows: &dyn Dataset<f64>) -> dgm_core::Result<Vec<f64>> {
    let z = Var::from_fn([401, 1], |i| (i as f64 - 200.0) / 20.0);
    let log_mass = z.square().reshape([401]) * -0.5 - (20.0 * std::f64::consts::TAU.sqrt()).ln();
    model.domain().map_batches(rows, 1, 0, |_, context| {
        (model.log_likelihood(&z, &mut context.repeated(401)) + &log_mass).log_sum_exp(0).item()
    })
}

fn batch() -> Context<f64> {
    let mut context = Context::at(0, 0..3);
    token_batch(vec![vec![0, 1, 1], vec![], vec![1, 0]], &mut context);
    context
}

#[test]
fn probabilities_sum_to_one_and_the_bound_tightens_to_them() {
    let (model, all) = (random(small(), 0.5), laws::all_sequences(small().tokens));
    laws::language_model(&model, |rows| by_quadrature(&model, rows), 1e-6, &mut Rng::seeded(0))
        .unwrap();
    let exact = Array1::from(by_quadrature(&model, &all).unwrap());
    let estimate = model.estimate(&all, Effort::samples(20_000)).unwrap();
    approx::assert_abs_diff_eq!(estimate.log_prob, exact, epsilon = 0.1);
    let terms = model.domain().map_rows(&all, 15, |_, context| {
        model.bound_terms(&context.repeated(500)).reshape([15, 1000]).sum_axis(1) / -500.0
    });
    assert!(terms.unwrap().iter().zip(&exact).all(|(elbo, exact)| elbo < exact));
}

#[test]
fn word_dropout_and_annealing_change_training_and_no_score() {
    let (model, plain) =
        (random(small(), 0.5), random(small().word_dropout(0.0).kl_warmup(0), 0.5));
    let all = laws::all_sequences(small().tokens);
    assert_eq!(
        model.estimate(&all, Effort::default()).unwrap(),
        plain.estimate(&all, Effort::default()).unwrap()
    );
    assert_eq!(model.validation_loss(&all, 0).unwrap(), plain.validation_loss(&all, 0).unwrap());

    let (context, training) = (batch(), batch().for_training());
    assert_ne!(model.bound_terms(&training).values(), plain.bound_terms(&training).values());
    let means = model.bound_terms(&context).column_sums() / 3.0;
    let [reconstruction, kl] = means.values()[..] else { panic!("two terms") };
    for (step, weight) in [(0, 0.0), (5, 0.5), (10, 1.0), (99, 1.0)] {
        let loss = model.loss(step, &context).value().item();
        approx::assert_abs_diff_eq!(loss, reconstruction + weight * kl, epsilon = 1e-12);
    }
    let free = random(small().free_bits(1e3), 0.5).loss(99, &context).value().item();
    approx::assert_abs_diff_eq!(free, reconstruction, epsilon = 1e-12);
}

#[test]
fn with_every_token_hidden_the_decoder_sees_only_the_code() {
    let (model, z) = (random(small().word_dropout(1.0), 0.5), Var::full([4, 1], 0.3));
    let context = &mut Context::at(0, 0..4).for_training();
    token_batch(vec![vec![0, 0], vec![1, 1], vec![0, 1], vec![1, 0]], context);
    let [a, b, c, d] = model.log_likelihood(&z, context).values()[..] else { panic!("four rows") };
    approx::assert_abs_diff_eq!(a + b, c + d, epsilon = 1e-12);
}

#[test]
fn it_obeys_the_laws_of_training() {
    let (all, context) = (laws::all_sequences(small().tokens), batch().for_training());
    let loss = |model: &SentenceVae<f64>| model.loss(5, &context).value().clone();
    laws::parameter_gradients(&mut random(small(), 0.5), loss).unwrap();
    laws::sharding(|| Ok(random(small().kl_warmup(0), 0.5)), &all).unwrap();
    laws::reproducible(|| Ok(random(small(), 0.5)), &all, 12).unwrap();
}

#[test]
fn the_code_carries_the_sentence_only_with_the_remedies_for_collapse() {
    let sentences = [vec![0, 1, 2], vec![2, 2], vec![1, 0, 0, 1], vec![2, 0, 1]];
    let rows = Sequences::of_tokens(sentences.iter().cycle().take(320).cloned());
    let config = SentenceVaeConfig::new(Tokens::lines(3, 5))
        .latents(2)
        .embedding(4)
        .encoder_units(8)
        .units(12);
    let fit = |config: SentenceVaeConfig| {
        let rng = &mut Rng::seeded(0);
        let mut model = config.build(rng).unwrap();
        let settings = model.train_settings().learning_rate(0.02).validate_every(1000).steps(400);
        let figures = Trainer::new()
            .settings(settings)
            .fit(&mut model, &rows, rng)
            .unwrap()
            .diagnosis
            .figures;
        (model, figures.iter().find(|(name, _)| *name == "kl").unwrap().1)
    };
    let (_, collapsed) = fit(config.clone().word_dropout(0.0).kl_warmup(0).free_bits(0.0));
    let (model, kl) = fit(config.word_dropout(0.3).kl_warmup(200).free_bits(3.0));
    assert!(collapsed < 0.1 && kl > 4_f64.ln(), "{collapsed} and {kl}");
    let decoded =
        model.decode(&model.encode(&Sequences::of_tokens(sentences.clone())).unwrap()).unwrap();
    for (decoded, sentence) in decoded.outer_iter().zip(sentences) {
        assert!(
            decoded.iter().map(|&token| token as usize).take_while(|&token| token < 3).eq(sentence)
        );
    }
}
