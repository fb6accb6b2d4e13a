//! The RBM against enumeration.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::{Array1, Array2, Axis};
use dgm_core::{Context, Kind, Var, laws};
use dgm_energy::prelude::*;
use dgm_energy::{HiddenUnits, Rbm, RbmConfig, RbmTraining};
use proptest::prelude::proptest;

use crate::{random, train, two_patterns};

/// ln Σₕ exp(−E(v, h)) for every v, straight from the energy.
fn marginals(rbm: &Rbm<f64>) -> Array1<f64> {
    let weights = rbm.weights();
    let [w, b, c] = ["weight", "visible_bias", "hidden_bias"].map(|name| weights[name].to_matrix());
    let (v, h) = (laws::all_rows(w.nrows(), 2), laws::all_rows(w.ncols(), 2));
    (v.dot(&w).dot(&h.t()) + v.dot(&b.t()) + c.dot(&h.t())).exp().sum_axis(Axis(1)).ln()
}

proptest! {
    #![proptest_config(crate::seeded(6))]

    #[test]
    fn free_energy_and_z_are_the_sums_of_the_energy(width in 1..11_usize, hidden in 1..11_usize, seed: u64) {
        let rbm = random(RbmConfig::new(width).hidden(hidden), 1.0, seed);
        let (marginals, rows) = (marginals(&rbm), laws::all_rows(width, 2));
        laws::agree("free energy", (-rbm.free_energy(&Var::from(&rows))).values(), &marginals.to_vec(), 1e-10)?;
        assert_abs_diff_eq!(rbm.exact_log_z()?.value, marginals.exp().sum().ln(), epsilon = 1e-9);
    }

    #[test]
    fn probabilities_sum_to_one_and_samples_follow_them(width in 1..6_usize, hidden in 1..5_usize, seed: u64) {
        crate::assert_is_a_distribution(&random(RbmConfig::new(width).hidden(hidden).sample_steps(60), 1.0, seed));
    }
}

#[test]
fn enumeration_is_right_past_one_task() {
    let rbm = random(RbmConfig::new(18).hidden(17), 0.5, 0);
    let over_visible = (-rbm.free_energy(&Var::from(&laws::all_rows(18, 2)))).log_sum_exp(0).item();
    assert_abs_diff_eq!(rbm.exact_log_z().unwrap().value, over_visible, epsilon = 1e-9);
}

#[test]
fn annealing_finds_and_brackets_the_enumerated_z() {
    for seed in 0..2 {
        crate::assert_annealing_is_right(&random(
            RbmConfig::new(12).hidden(8).sample_steps(200),
            1.0,
            seed,
        ));
    }
}

#[test]
fn a_hopeless_enumeration_is_refused_at_once() {
    let error = random(RbmConfig::new(100).hidden(80), 0.1, 0).exact_log_z().unwrap_err();
    assert!(error.to_string().contains("AIS"));
}

#[test]
fn gibbs_and_clamped_chains_reach_the_exact_distribution() {
    let rbm = random(RbmConfig::new(4).hidden(3).sample_steps(800), 1.0, 0);
    let (log_prob, context) = (
        |rows: &Array2<f64>| Ok(rbm.estimate(rows, Effort::default())?.log_prob),
        &mut Context::at(0, 0..5000),
    );
    let chains = (0..50).fold(Var::zeros([5000, 4]), |visible, _| rbm.gibbs(&visible, context));
    laws::frequencies(rbm.domain(), log_prob, &chains.to_matrix()).unwrap();
    crate::assert_fills_from_the_conditional(&rbm, &marginals(&rbm).to_vec());
}

#[test]
fn tempered_chains_reach_it_where_gibbs_chains_are_stuck() {
    let mut rbm = random(RbmConfig::new(5).hidden(3), 0.3, 0);
    // All on and all off are two deep modes.
    let deepened = [Var::full([5, 3], 6.0), Var::full([5], -9.0), Var::full([3], -15.0)];
    rbm.parameters_mut()
        .into_iter()
        .zip(deepened)
        .for_each(|(parameter, deep)| *parameter = &*parameter + deep);
    let (log_prob, context) = (
        |rows: &Array2<f64>| Ok(rbm.estimate(rows, Effort::default())?.log_prob),
        &mut Context::at(0, 0..1500),
    );
    let stuck = (0..120).fold(Var::zeros([1500, 5]), |visible, _| rbm.gibbs(&visible, context));
    assert!(laws::frequencies(rbm.domain(), log_prob, &stuck.to_matrix()).is_err());
    let (betas, mut replicas) = ([1.0, 0.5, 0.25, 0.12, 0.0], vec![Var::zeros([1500, 5]); 5]);
    (0..120).for_each(|_| rbm.temper(&mut replicas, &betas, context).unwrap());
    laws::frequencies(rbm.domain(), log_prob, &replicas[0].to_matrix()).unwrap();
}

#[test]
fn every_way_of_training_learns_two_patterns() {
    use RbmTraining::*;
    for (train, centering) in [
        (Cd, true),
        (Pcd, true),
        (Pcd, false),
        (Fpcd, true),
        (Tempering, true),
        (RatioMatching, true),
        (Nce, true),
    ] {
        let nll = crate::nll_on_two_patterns(
            RbmConfig::new(8).hidden(3).train(train).centering(centering).hottest(0.2).k(3),
        );
        assert!((2.2..2.6).contains(&nll), "{train:?}: {nll}");
    }
}

#[test]
fn sparsity_draws_the_hidden_units_to_its_target() {
    let (rows, config) =
        (two_patterns(500, 0).0, RbmConfig::new(8).hidden(6).sparsity(0.05).sparsity_cost(2.0));
    let mut state = dgm_core::train::TrainState::new(TrainSettings::new().learning_rate(0.02), 0);
    let mut rbm = config.build(&mut Rng::seeded(0)).unwrap();
    (0..400)
        .for_each(|_| assert!(state.step(&mut rbm, &rows, &Vec::from_iter(0..100), 1.0).unwrap()));
    assert_abs_diff_eq!(rbm.encode(&rows).unwrap().mean().unwrap(), 0.05, epsilon = 0.03);
}

#[test]
fn noisy_relu_units_learn_features_and_have_no_likelihood() {
    let (rows, config) = (
        two_patterns(500, 0).0,
        RbmConfig::new(8).hidden(4).units(HiddenUnits::NoisyRelu).train(RbmTraining::Cd),
    );
    let rbm = train(
        config.clone().sample_steps(50).build(&mut Rng::seeded(0)).unwrap(),
        &rows,
        0.02,
        100,
    );
    let codes = rbm.encode(&rows).unwrap();
    assert!(
        codes.iter().any(|&code| code > 1.0)
            && (rbm.decode(&codes).unwrap() - &rows).pow2().mean().unwrap() < 0.06
    );
    assert!(
        !rbm.can_estimate()
            && rbm.estimate(&rows, Effort::default()).unwrap_err().to_string().contains("binary")
    );
    assert!(config.train(RbmTraining::Nce).build(&mut Rng::seeded(0)).is_err());
}

fn wide_config() -> RbmConfig {
    RbmConfig::new(40).hidden(40).temperatures(60)
}

fn wide_rows() -> Array2<f32> {
    laws::normal::<f32>([300, 40], &mut Rng::seeded(0)).to_matrix().mapv(|x| f32::from(x > 0.5))
}

#[test]
fn validation_follows_the_true_likelihood_where_z_is_too_dear_to_enumerate() {
    let (rbm, rows) = (random(RbmConfig::new(40).hidden(19), 0.5, 0), wide_rows().mapv(f64::from));
    assert_abs_diff_eq!(
        rbm.validation_loss(&rows, 0).unwrap(),
        rbm.estimate(&rows, Effort::default()).unwrap().nll(),
        epsilon = 0.3
    );
}

#[test]
fn z_is_kept_in_the_file_and_dropped_when_the_weights_change() {
    let (rows, rng) = (wide_rows(), &mut Rng::seeded(0));
    let mut rbm = wide_config().build(rng).unwrap();
    Trainer::new().epochs(2).fit(&mut rbm, &rows, rng).unwrap();
    let with_seed = |rbm: &Rbm, seed| rbm.estimate(&rows, Effort { samples: None, seed }).unwrap();
    let loaded = Rbm::from_bytes(&rbm.to_file().unwrap().to_bytes().unwrap()).unwrap();
    let likelihood = with_seed(&rbm, 1);
    assert_eq!(likelihood, with_seed(&loaded, 2));
    assert!(
        likelihood.kind == Kind::Estimate
            && likelihood.shared_error > 0.0
            && likelihood.reverse_gap.is_some()
    );
    assert!(likelihood.stderr() > likelihood.log_prob.std(1.0) / 300_f64.sqrt());

    // Only a change voids it, and not the mere chance of one.
    rbm.parameters_mut();
    assert_eq!(likelihood, with_seed(&rbm, 3));
    *rbm.parameters_mut()[2] = Var::full([40], 3.0);
    assert!(
        rbm.log_z(Effort::default()).unwrap().value
            > loaded.log_z(Effort::default()).unwrap().value + 50.0
    );
}

#[test]
fn training_is_reproducible() {
    for train in [RbmTraining::Pcd, RbmTraining::Fpcd, RbmTraining::Tempering] {
        laws::reproducible(
            || wide_config().train(train).build(&mut Rng::seeded(0)),
            &wide_rows(),
            3,
        )
        .unwrap();
    }
}

#[test]
fn z_in_an_earlier_files_tensor_is_read_in_either_precision_and_saved_as_metadata() {
    let rbm = wide_config().build(&mut Rng::seeded(0)).unwrap();
    let mut file = rbm.to_file().unwrap();
    let packed = [3.0, 123_456.0, 0.125, 0.5, 96.0, 7.0, 1.0, 2.0];
    let tensor = ("log_z".into(), Var::from_fn([1, 8], |i| packed[i]));
    file.weights = rbm.weights().into_iter().chain([tensor]).collect();
    let migrated = Rbm::<f32>::from_bytes(&file.to_bytes().unwrap()).unwrap();
    assert!(!migrated.weights().contains_key("log_z"));
    let wider = Rbm::<f64>::from_bytes(&migrated.to_file().unwrap().to_bytes().unwrap()).unwrap();
    for z in [migrated.log_z(Effort::default()), wider.log_z(Effort::default())] {
        let z = z.unwrap();
        assert_eq!((z.value, z.stderr, z.reverse), (123_456.125, 0.5, Some(123_458.125)));
        assert_eq!(z.method, dgm_energy::Method::Annealing { chains: 96, temperatures: 7 });
    }
}
