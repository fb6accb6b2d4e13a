//! The deep models: their bounds against sums over every hidden state, and their stages of training.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::{Array1, Array2, ArrayView1, Axis};
use dgm_core::{Dataset, Kind, Var, Weights, laws};
use dgm_energy::prelude::*;
use dgm_energy::*;
use proptest::prelude::proptest;

use crate::{nll_on_two_patterns, random, train, two_patterns};

type Layers<'a> = [ArrayView1<'a, f64>];

/// ln p(x) for every x, from the unnormalised ln p of the states of all the layers.
fn enumerate(sizes: &[usize], log_joint: impl Fn(&Layers) -> f64) -> Array1<f64> {
    let joint = laws::all_rows(sizes.iter().sum(), 2).map_axis(Axis(1), |mut rest| {
        let layers = sizes.iter().map(|&size| {
            let layer;
            (layer, rest) = rest.split_at(Axis(0), size);
            layer
        });
        log_joint(&Vec::from_iter(layers)).exp()
    });
    let (total, rest) = (joint.sum(), joint.len() >> sizes[0]);
    (joint.into_shape_with_order((1 << sizes[0], rest)).unwrap().sum_axis(Axis(1)) / total).ln()
}

fn vector(weights: &Weights<f64>, name: String) -> Array1<f64> {
    weights[&name].values().to_vec().into()
}

/// −E of the RBM called `name`.
fn harmony(weights: &Weights<f64>, name: &str, pair: &Layers) -> f64 {
    let [b, c] = ["visible", "hidden"].map(|side| vector(weights, format!("{name}.{side}_bias")));
    pair[0].dot(&weights[&format!("{name}.weight")].matrix()).dot(&pair[1])
        + b.dot(&pair[0])
        + c.dot(&pair[1])
}

fn log_bernoulli(logits: Array1<f64>, bits: ArrayView1<f64>) -> f64 {
    logits.dot(&bits) - logits.exp().ln_1p().sum()
}

/// ln p of each layer given the one above, through untied generative weights.
fn log_downwards(weights: &Weights<f64>, layers: &Layers) -> f64 {
    let term = |(level, pair): (usize, &Layers)| {
        let logits = pair[1].dot(&weights[&format!("layers.generative.{level}")].matrix());
        log_bernoulli(logits + vector(weights, format!("layers.{level}.visible_bias")), pair[0])
    };
    layers.windows(2).enumerate().map(term).sum()
}

/// For every row, the mean bound from one sample is below the truth and below that from five, and that
/// from thousands is the truth. Samples follow the truth too.
fn assert_bounds(
    model: &(impl EstimatedDensity<f64> + Sample<f64> + Persist<f64>),
    truth: &Array1<f64>,
) {
    let rows = laws::all_rows(3, 2);
    let estimate =
        |samples, seed| model.estimate(&rows, Effort { samples: Some(samples), seed }).unwrap();
    let [one, five] = [1, 5].map(|samples| {
        (0..300)
            .fold(Array1::zeros(8), |sum: Array1<f64>, seed| sum + estimate(samples, seed).log_prob)
            / 300.0
    });
    assert!(
        (&five - &one).iter().chain(&(truth - &five)).all(|&gap| gap > 0.0),
        "{one}, {five} and {truth}"
    );
    assert_abs_diff_eq!(estimate(50_000, 0).log_prob, truth, epsilon = 0.1);
    assert_eq!(estimate(1, 0).kind, Kind::Bound);
    laws::frequencies(
        model.domain(),
        |_| Ok(truth.clone()),
        &model.sample(5000, &mut Rng::seeded(0)).unwrap(),
    )
    .unwrap();
    laws::row_independence(|rows| Ok(model.estimate(rows, Effort::default())?.log_prob), &rows)
        .unwrap();
    laws::persistence(model).unwrap();
}

#[test]
fn the_dbns_bound_lies_below_its_likelihood() {
    let config = DbnConfig::new(3, Support::BINARY, 0)
        .hidden(vec![3, 2, 3])
        .fine_tune(FineTuning::UpDown)
        .sample_steps(60);
    let dbn = random(config, 0.8, 0);
    let weights = dbn.weights();
    assert_bounds(
        &dbn,
        &enumerate(&[3, 3, 2, 3], |layers| {
            log_downwards(&weights, &layers[..3]) + harmony(&weights, "top", &layers[2..])
        }),
    );
}

#[test]
fn the_helmholtz_machines_bound_lies_below_its_likelihood() {
    let machine = random(HelmholtzConfig::new(3).hidden(vec![4, 2]), 0.8, 0);
    let weights = machine.weights();
    let log_joint = |layers: &Layers| {
        log_downwards(&weights, layers) + log_bernoulli(vector(&weights, "prior".into()), layers[2])
    };
    assert_bounds(&machine, &enumerate(&[3, 4, 2], log_joint));
}

fn random_dbm(sizes: &[usize], scale: f64, seed: u64) -> (Dbm<f64>, Array1<f64>) {
    let dbm = random(
        DbmConfig::new(sizes[0], Support::BINARY, 0).hidden(sizes[1..].into()).sample_steps(400),
        scale,
        seed,
    );
    let weights = dbm.weights();
    let log_joint = |layers: &Layers| {
        layers
            .windows(2)
            .enumerate()
            .map(|(level, pair)| harmony(&weights, &format!("layers.{level}"), pair))
            .sum()
    };
    (dbm, enumerate(sizes, log_joint))
}

proptest! {
    #![proptest_config(crate::seeded(10))]

    #[test]
    fn mean_field_never_lowers_the_dbms_bound_which_lies_below_its_likelihood(sizes in proptest::collection::vec(1..4_usize, 3..6), seed: u64) {
        let ((dbm, truth), rows) = (random_dbm(&sizes, 1.0, seed), laws::all_rows(sizes[0], 2));
        let bounds = Vec::from_iter((0..8).map(|rounds| dbm.bound(&dbm.mean_field(&Var::from(&rows), rounds))));
        assert!(bounds.windows(2).all(|pair| (&pair[1] - &pair[0]).values().iter().all(|&gain| gain > -1e-12)));
        let bound = dbm.estimate(&rows, Effort::default())?;
        assert!(bound.kind == Kind::Bound && (&truth - bound.log_prob).iter().all(|gap| (0.0..1.5).contains(gap)));
    }
}

#[test]
fn the_dbms_bound_is_tight_when_its_hidden_layers_are_independent() {
    let (mut dbm, rows) = (random_dbm(&[3, 3, 2], 1.0, 0).0, laws::all_rows(3, 2));
    *dbm.parameters_mut()[3] = Var::zeros([3, 2]);
    assert_abs_diff_eq!(
        dbm.estimate(&rows, Effort::default()).unwrap().log_prob.exp().sum(),
        1.0,
        epsilon = 1e-9
    );
}

#[test]
fn the_dbms_annealing_and_chains_match_enumeration() {
    for sizes in [&[4, 5, 4][..], &[4, 3, 3, 3]] {
        let (dbm, truth) = random_dbm(sizes, 1.0, 1);
        crate::assert_annealing_is_right(&dbm);
        laws::frequencies(
            dbm.domain(),
            |_| Ok(truth.clone()),
            &dbm.sample(2000, &mut Rng::seeded(0)).unwrap(),
        )
        .unwrap();
        crate::assert_fills_from_the_conditional(&dbm, &truth.to_vec());
        laws::persistence(&dbm).unwrap();
    }
}

fn small_dbn(classes: usize) -> DbnConfig {
    DbnConfig::new(8, Support::BINARY, classes).hidden(vec![4, 4]).pretrain(50).k(5).dropout(0.0)
}

fn small_dbm(classes: usize) -> DbmConfig {
    DbmConfig::new(8, Support::BINARY, classes).hidden(vec![4, 3]).pretrain(30).k(10).dropout(0.0)
}

#[test]
fn each_learns_two_patterns() {
    let helmholtz = HelmholtzConfig::new(8).hidden(vec![4, 2]);
    let all = [
        nll_on_two_patterns(small_dbn(0)),
        nll_on_two_patterns(
            small_dbn(0).fine_tune(FineTuning::UpDown).input(LayerInput::Means).train(Chains::Cd),
        ),
        nll_on_two_patterns(small_dbm(0)),
        nll_on_two_patterns(small_dbm(0).pretrain(0)),
        nll_on_two_patterns(helmholtz.clone()),
        nll_on_two_patterns(helmholtz.train(WakeSleep::WakeSleep)),
    ];
    assert!(all.iter().all(|nll| (2.2..2.9).contains(nll)), "{all:?}");
}

#[test]
fn a_few_labels_are_enough_to_classify_and_leave_the_density_as_it_was() {
    let ((rows, labels), (test, test_labels), rng) =
        (two_patterns(600, 0), two_patterns(500, 1), &mut Rng::seeded(0));
    let few = Labelled::new(
        &rows,
        labels.iter().enumerate().map(|(row, &label)| (row < 20).then_some(label)),
    )
    .unwrap();
    let labelled_test = Labelled::new(&test, test_labels).unwrap();
    let (dbn, dbm) = (
        train(small_dbn(2).build(rng).unwrap(), &few, 0.02, 30),
        train(small_dbm(2).joint(30).build(rng).unwrap(), &few, 0.02, 30),
    );
    for model in [&dbn as &dyn Classify<f32>, &dbm] {
        assert!(model.error_rate(&labelled_test).unwrap() < 0.02);
        assert_abs_diff_eq!(model.classify(&test).unwrap().sum(), 500.0, epsilon = 1e-2);
    }
    assert!(dbn.estimate(&test, Effort::default()).unwrap().nll() < 3.2);
}

#[test]
fn labels_that_do_not_fit_the_classes_are_refused() {
    let (rows, labels) = two_patterns(20, 0);
    let refusal = |classes, data: &dyn Dataset<f32>| {
        let mut dbn = small_dbn(classes).build(&mut Rng::seeded(0)).unwrap();
        Trainer::new().fit(&mut dbn, data, &mut Rng::seeded(0)).unwrap_err().to_string()
    };
    let labelled = Labelled::new(&rows, labels).unwrap();
    assert!(
        refusal(3, &labelled).contains("class 2")
            && refusal(1, &labelled).contains("label 1")
            && refusal(2, &rows).contains("class 0")
    );
    assert!(small_dbn(0).build(&mut Rng::seeded(0)).unwrap().classify(&rows).is_err());
}

#[test]
fn the_autoencoder_finds_a_curve_that_one_linear_code_cannot() {
    // A bump at a random place.
    let rows = Array2::from_shape_fn((500, 12), |(row, cell)| {
        (-(cell as f32 - (row % 100) as f32 * 0.11).powi(2) / 4.0).exp()
    });
    let (config, rng) = (
        DeepAutoencoderConfig::new(12, Support::Unit).hidden(vec![24]).latents(2).pretrain(20),
        &mut Rng::seeded(0),
    );
    let model = train(config.build(rng).unwrap(), &rows, 0.02, 200);
    let codes = model.encode(&rows).unwrap();
    assert!(
        (model.decode(&codes).unwrap() - &rows).pow2().sum() / 500.0
            < 0.02 * rows.var_axis(Axis(0), 0.0).sum()
    );
    let spread = model.sample(500, rng).unwrap().var_axis(Axis(0), 0.0).sum()
        / rows.var_axis(Axis(0), 0.0).sum();
    assert!((0.5..1.5).contains(&spread), "{spread}");
    laws::persistence(&model).unwrap();
}

#[test]
fn a_run_stopped_in_any_stage_resumes_to_the_same_weights() {
    let ((rows, labels), rng) = (two_patterns(330, 0), || Rng::seeded(0));
    laws::reproducible(
        || small_dbn(0).pretrain(3).fine_tune(FineTuning::UpDown).build(&mut rng()),
        &rows,
        3,
    )
    .unwrap();
    let some = Labelled::new(
        &rows,
        labels.iter().enumerate().map(|(row, &label)| (row % 3 == 0).then_some(label)),
    )
    .unwrap();
    laws::reproducible(|| small_dbm(2).pretrain(2).build(&mut rng()), &some, 3).unwrap();
    laws::sharding(
        || Ok(random(HelmholtzConfig::new(8).hidden(vec![3]), 0.5, 0)),
        &rows.mapv(f64::from),
    )
    .unwrap();
}
