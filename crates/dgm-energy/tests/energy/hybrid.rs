//! The DBN-HMM against planted states, and against sums over every path.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Dataset, Var, laws};
use dgm_energy::prelude::*;
use dgm_energy::{DbnHmm, DbnHmmConfig};

fn small() -> DbnHmmConfig {
    DbnHmmConfig::new(3, 30, 2).states(3).neighbours(1).hidden(vec![8, 8]).pretrain(2).dropout(0.0)
}

/// Both classes have the same three sounds, in opposite orders, for lengths that are far from even. With each, its states.
fn planted(rows: usize, seed: u64) -> (Sequences<f64>, Vec<Vec<usize>>) {
    let rng = &mut Rng::seeded(seed);
    let path = |row: usize| {
        let lengths = [1, 6, 2].map(|least| least + rng.choose(1, 3)[0]);
        Vec::from_iter((0..3).flat_map(|state| vec![row % 2 * 3 + state; lengths[state]]))
    };
    let paths = Vec::from_iter((0..rows).map(path));
    let frames = |path: &Vec<usize>| {
        let is_on =
            |(time, band): (usize, usize)| f64::from([0, 1, 2, 2, 1, 0][path[time]] == band);
        Array2::from_shape_fn((path.len(), 3), is_on)
            + laws::normal::<f64>([path.len(), 3], rng).to_matrix() * 0.1
    };
    (Sequences::of_values(paths.iter().map(frames)).unwrap(), paths)
}

fn labelled(rows: &Sequences<f64>) -> Labelled<'_, f64> {
    Labelled::new(rows, (0..rows.rows()).map(|row| row % 2)).unwrap()
}

fn trained(epochs: u64) -> DbnHmm<f64> {
    let rng = &mut Rng::seeded(0);
    let mut model = small().build_as(rng).unwrap();
    let settings = model.train_settings().learning_rate(0.03);
    Trainer::new()
        .settings(settings)
        .epochs(epochs)
        .fit(&mut model, &labelled(&planted(60, 0).0), rng)
        .unwrap();
    model
}

fn batch(rows: &dyn Dataset<f64>) -> (Var<f64>, Context<f64>) {
    let mut context = Context::at(0, 0..rows.rows());
    (rows.batch(&Vec::from_iter(0..rows.rows()), &mut context), context)
}

#[test]
fn forced_alignment_finds_the_planted_states_and_the_order_of_sounds_tells_the_class() {
    let (model, (rows, paths)) = (trained(30), planted(20, 1));
    let (x, mut context) = batch(&labelled(&rows));
    assert_eq!(Vec::from_iter(model.forced_alignment(&x, &context).into_iter().flatten()), paths);
    assert_eq!(model.error_rate(&labelled(&rows)).unwrap(), 0.0);
    let by_gaussians = model.classify_by_gaussians(&rows).unwrap();
    assert!((0..20).all(|row| by_gaussians[[row, row % 2]] > 0.99));
    // The network predicts states, which within a sound it can tell only up to the two that have that sound.
    let posteriors = model.state_log_posteriors(&x, &mut context).exp().to_matrix();
    let of_sound = |(frame, state): (usize, &usize)| {
        posteriors[[frame, *state]] + posteriors[[frame, 5 - state]]
    };
    assert!(
        paths.concat().iter().enumerate().map(of_sound).sum::<f64>()
            > 0.9 * posteriors.nrows() as f64
    );
}

#[test]
fn a_class_scores_by_its_best_path_through_posteriors_over_priors() {
    let (model, (rows, _)) = (trained(1), planted(2, 2));
    let (x, mut context) = batch(&rows);
    let (weights, frames) = (model.weights(), rows.values()[0].nrows());
    let [stay, log_priors] = ["hmm.stay", "hmm.log_priors"].map(|name| weights[name].values());
    assert!(log_priors[1] > log_priors[0] + 1.0);
    let log_posteriors = model.state_log_posteriors(&x, &mut context).to_matrix();
    let best = |class: usize| {
        let cuts = (1..frames)
            .flat_map(|first| (first + 1..frames).map(move |second| [0, first, second, frames]));
        let of_state = |(state, span): (usize, &[usize])| {
            let emitted: f64 = (span[0]..span[1])
                .map(|time| log_posteriors[[time, state]] - log_priors[state])
                .sum();
            emitted + (span[1] - span[0] - 1) as f64 * stay[state].ln() + (1.0 - stay[state]).ln()
        };
        cuts.map(|cuts| (3 * class..).zip(cuts.windows(2)).map(of_state).sum())
            .fold(f64::MIN, f64::max)
    };
    let expected = Var::<f64>::from_fn([2], best).log_softmax(0);
    laws::agree(
        "classes",
        &model.log_posterior(&x, &mut context).values()[..2],
        expected.values(),
        1e-9,
    )
    .unwrap();
}

#[test]
fn samples_have_the_planted_lengths_and_sounds_and_any_length_is_classified() {
    let model = trained(1);
    let samples = model.sample_sequences(1000, None, &mut Rng::seeded(0)).unwrap();
    let frames = ndarray::concatenate(
        Axis(0),
        &Vec::from_iter(samples.values().iter().map(|frames| frames.view())),
    )
    .unwrap();
    approx::assert_abs_diff_eq!(frames.nrows() as f64 / 1000.0, 12.0, epsilon = 0.8);
    approx::assert_abs_diff_eq!(frames.column(1).mean().unwrap(), 7.0 / 12.0, epsilon = 0.04);
    let short = Sequences::of_values([0, 1, 2].map(|frames| Array2::ones((frames, 3)))).unwrap();
    assert!(model.classify(&short).unwrap().iter().all(|share| share.is_finite()));
    let loaded = DbnHmm::<f64>::from_bytes(&model.to_file().unwrap().to_bytes().unwrap()).unwrap();
    assert_eq!(loaded.classify(&samples).unwrap(), model.classify(&samples).unwrap());
}

#[test]
fn every_stage_resumes() {
    let build = || small().dropout(0.1).build_as::<f64>(&mut Rng::seeded(0));
    laws::reproducible(build, &labelled(&planted(30, 0).0), 3).unwrap();
}
