//! The transformer against enumeration, finite differences and its own uncached pass.

use dgm_ar::core::language::{LanguageModel, Prompt, Tokens, token_batch};
use dgm_ar::core::ndarray::{Array2, Axis};
use dgm_ar::core::{Context, Dataset, Var, laws};
use dgm_ar::prelude::*;
use dgm_ar::{Transformer, TransformerConfig};

fn small(tokens: Tokens, span: usize) -> TransformerConfig {
    TransformerConfig::new(tokens).channels(4).heads(2).layers(2).span(span)
}

fn random(config: &TransformerConfig) -> Transformer<f64> {
    let rng = &mut Rng::seeded(1);
    let mut model = config.build_as(rng).unwrap();
    laws::randomise(&mut model, 0.5, rng);
    model
}

fn symbols(steps: usize) -> Array2<usize> {
    Array2::from_shape_fn((2, steps), |(row, step)| (step * step / 3 + row) % 3)
}

fn logits(model: &Transformer<f64>, symbols: &Array2<usize>) -> Var<f64> {
    model.reader(&mut Context::at(0, 0..symbols.nrows()))(symbols.view())
}

/// Lengths that make several groups, and one that is empty.
fn ragged() -> Sequences<f64> {
    Sequences::of_tokens([3, 0, 150, 1, 70].map(|length| symbols(length).row(length % 2).to_vec()))
}

#[test]
fn probabilities_sum_to_one_and_samples_follow_them() {
    for tokens in [Tokens::lines(2, 4), Tokens::stream(3, 3)] {
        let model = random(&small(tokens, 2));
        let log_prob = |rows: &dyn Dataset<f64>| Ok(model.log_prob(rows)?.to_vec());
        laws::language_model(&model, log_prob, 1e-9, &mut Rng::seeded(2)).unwrap();
    }
}

#[test]
fn a_prediction_sees_its_receptive_field_and_nothing_else() {
    let (model, plain) = (random(&small(Tokens::stream(3, 8), 5)), symbols(70));
    for place in [0, 30, 69] {
        let mut changed = plain.clone();
        changed[[0, place]] = (plain[[0, place]] + 1) % 3;
        let difference = (logits(&model, &plain) - logits(&model, &changed)).square().sum_axis(2);
        let moved = Vec::from_iter((0..140).filter(|&i| difference.values()[i] > 0.0));
        let end = (place + model.receptive_field().unwrap()).min(70);
        assert_eq!(moved, Vec::from_iter(place..end));
    }
}

#[test]
fn cached_keys_and_values_give_the_plain_logits_past_the_window() {
    let all = symbols(100);
    for span in [1, 7, 40, 200] {
        let model = random(&small(Tokens::stream(3, 8), span));
        let mut read = model.reader(&mut Context::at(0, 0..2));
        let parts = [0..1, 1..2, 2..45, 45..46, 46..99, 99..100]
            .map(|steps| read(all.slice_axis(Axis(1), steps.into())));
        let plain = logits(&model, &all);
        laws::agree("logits", Var::concat_all(parts, 1).values(), plain.values(), 1e-10).unwrap();
    }
}

#[test]
fn cached_sampling_equals_sampling_with_a_whole_pass_for_each_token() {
    let (tokens, context) = (Tokens::stream(3, 8), Context::at(5, 0..3));
    let model = random(&small(tokens, 4));
    let prompt = Prompt { tokens: vec![2, 0], length: Some(40), ..Prompt::default() };
    let mut so_far = Array2::zeros((3, 0));
    let uncached = |new: ndarray::ArrayView2<usize>| {
        so_far.append(Axis(1), new).unwrap();
        logits(&model, &so_far).slice(1, so_far.ncols() - new.ncols()..so_far.ncols())
    };
    let first = Array2::from(vec![[3, 2, 0]; 3]);
    let plain = tokens.continuations(first, 38, &prompt, uncached, &mut context.clone());
    for (cached, plain) in model.draw_after(&prompt, &mut context.clone()).iter().zip(plain) {
        assert_eq!(*cached, [vec![2, 0], plain].concat());
    }
}

#[test]
fn only_the_distance_between_positions_matters() {
    let (model, all) = (random(&small(Tokens::stream(3, 8), 4)), symbols(60));
    let late = logits(&model, &all.slice_axis(Axis(1), (37..).into()).to_owned()).slice(1, 22..23);
    laws::agree("logits", late.values(), logits(&model, &all).slice(1, 59..60).values(), 1e-10)
        .unwrap();
}

#[test]
fn gradients_agree_with_finite_differences() {
    let context = &mut Context::at(0, 0..2).for_training();
    let x = token_batch(vec![symbols(35).row(0).to_vec(), vec![1]], context);
    let mut model = random(&small(Tokens::lines(3, 50), 3).layers(1).dropout(0.2));
    laws::parameter_gradients(&mut model, |model| model.log_density(&x, &mut context.clone()))
        .unwrap();
}

#[test]
fn padding_and_grouping_change_no_score() {
    let (model, rows) = (random(&small(Tokens::lines(3, 200), 4)), ragged());
    let alone = |row: &Vec<usize>| model.log_prob(&Sequences::of_tokens([row.clone()])).unwrap()[0];
    let alone = Vec::from_iter(rows.tokens().iter().map(alone));
    laws::agree("scores", &model.log_prob(&rows).unwrap().to_vec(), &alone, 1e-10).unwrap();
}

#[test]
fn it_shards_resumes_and_loads_unchanged() {
    let config = small(Tokens::lines(3, 200), 4).layers(1).dropout(0.1);
    laws::sharding(|| Ok(random(&config)), &ragged()).unwrap();
    laws::reproducible(|| Ok(random(&config)), &ragged(), 6).unwrap();
    let model = random(&config);
    let loaded =
        Transformer::<f64>::from_bytes(&model.to_file().unwrap().to_bytes().unwrap()).unwrap();
    let sample =
        |model: &Transformer<f64>| model.sample_sequences(5, None, &mut Rng::seeded(0)).unwrap();
    assert_eq!(sample(&loaded), sample(&model));
}

#[test]
fn a_prompt_is_checked_and_excluded_tokens_are_never_drawn() {
    let (model, rng) = (random(&small(Tokens::lines(3, 6), 4)), &mut Rng::seeded(0));
    let refusal = |prompt| model.complete(&prompt, 1, &mut Rng::seeded(0)).unwrap_err().to_string();
    assert!(refusal(Prompt { tokens: vec![3], ..Prompt::default() }).contains("token 3"));
    assert!(refusal(Prompt { length: Some(7), ..Prompt::default() }).contains("`length`"));
    assert!(
        refusal(Prompt { temperature: f64::NAN, ..Prompt::default() }).contains("`temperature`")
    );
    let drawn =
        model.complete(&Prompt { excluded: vec![1], ..Prompt::default() }, 200, rng).unwrap();
    assert_eq!(std::collections::BTreeSet::from_iter(drawn.tokens().concat()), [0, 2].into());
}
