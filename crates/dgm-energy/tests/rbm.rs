//! The RBM against enumeration.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::{Array1, Array2, Axis};
use dgm_core::{Kind, Var, laws};
use dgm_energy::prelude::*;
use dgm_energy::{Rbm, RbmConfig, RbmTraining};
use proptest::prelude::{ProptestConfig, proptest};
use proptest::test_runner::RngSeed;

fn random_rbm(config: RbmConfig, scale: f64, seed: u64) -> Rbm<f64> {
    let rng = &mut Rng::seeded(seed);
    let mut rbm = config.build_as(rng).unwrap();
    laws::randomise(&mut rbm, scale, rng);
    rbm
}

/// ln Σₕ exp(−E(v, h)) for every v, straight from the energy.
fn marginals(rbm: &Rbm<f64>) -> Array1<f64> {
    let weights = rbm.weights();
    let [w, b, c] = ["weight", "visible_bias", "hidden_bias"].map(|name| weights[name].to_matrix());
    let (v, h) = (laws::all_rows(w.nrows(), 2), laws::all_rows(w.ncols(), 2));
    (v.dot(&w).dot(&h.t()) + v.dot(&b.t()) + c.dot(&h.t())).exp().sum_axis(Axis(1)).ln()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn free_energy_and_z_are_the_sums_of_the_energy(width in 1..11_usize, hidden in 1..11_usize, seed: u64) {
        let rbm = random_rbm(RbmConfig::new(width).hidden(hidden), 1.0, seed);
        let (marginals, rows) = (marginals(&rbm), laws::all_rows(width, 2));
        laws::agree("free energy", (-rbm.free_energy(&Var::from(&rows))).values(), &marginals.to_vec(), 1e-10)?;
        assert_abs_diff_eq!(rbm.exact_log_z()?.value, marginals.exp().sum().ln(), epsilon = 1e-9);
    }

    #[test]
    fn probabilities_sum_to_one_and_samples_follow_them(width in 1..6_usize, hidden in 1..5_usize, seed: u64) {
        let rbm = random_rbm(RbmConfig::new(width).hidden(hidden).sample_sweeps(60), 1.0, seed);
        let log_prob = |rows: &Array2<f64>| Ok(rbm.estimate(rows, Effort::default())?.log_prob);
        laws::normalised(rbm.domain(), log_prob)?;
        laws::frequencies(rbm.domain(), log_prob, &rbm.sample(5000, &mut Rng::seeded(seed))?)?;
        laws::row_independence(log_prob, &laws::all_rows(width, 2))?;
        laws::persistence(&rbm)?;
    }
}

#[test]
fn enumeration_is_right_past_its_table_of_low_bits() {
    let rbm = random_rbm(RbmConfig::new(17).hidden(16), 0.5, 0);
    let over_visible = (-rbm.free_energy(&Var::from(&laws::all_rows(17, 2)))).log_sum_exp(0).item();
    assert_abs_diff_eq!(rbm.exact_log_z().unwrap().value, over_visible, epsilon = 1e-9);
}

#[test]
fn ais_finds_the_enumerated_z_within_its_own_error() {
    for seed in 0..3 {
        let mut rbm = random_rbm(RbmConfig::new(12).hidden(8), 1.0, seed);
        let mut weights = rbm.weights();
        weights.insert("base_logits".into(), laws::normal([12], &mut Rng::seeded(seed)));
        rbm.set_weights(&weights).unwrap();
        let (exact, annealed) =
            (rbm.exact_log_z().unwrap(), rbm.annealed_log_z(200, 2000, seed).unwrap());
        let error = (annealed.value - exact.value).abs();
        assert!(error < 0.05 && error < 4.0 * annealed.stderr, "{annealed:?} against {exact:?}");
    }
}

#[test]
fn a_hopeless_enumeration_is_refused_at_once() {
    let error = random_rbm(RbmConfig::new(100).hidden(80), 0.1, 0).exact_log_z().unwrap_err();
    assert!(error.to_string().contains("annealed_log_z"));
}

#[test]
fn cd_and_pcd_learn_a_known_machine() {
    let mut teacher = random_rbm(RbmConfig::new(6).hidden(2).sample_sweeps(100), 2.5, 3);
    // Biases that keep every unit on half of the time make the correlations strong.
    let coupling = teacher.weights()["weight"].clone();
    *teacher.parameters_mut()[1] = coupling.sum_axis(1) * -0.5;
    *teacher.parameters_mut()[2] = coupling.sum_axis(0) * -0.5;
    let rows = teacher.sample(3000, &mut Rng::seeded(0)).unwrap();
    let best = teacher.estimate(&rows, Effort::default()).unwrap().nll();
    for (train, k) in [(RbmTraining::Pcd, 1), (RbmTraining::Cd, 3)] {
        let rng = &mut Rng::seeded(1);
        let mut rbm = RbmConfig::new(6).hidden(6).train(train).k(k).build_as::<f64>(rng).unwrap();
        let settings = rbm.train_settings().learning_rate(0.01);
        let history =
            Trainer::new().settings(settings).epochs(100).fit(&mut rbm, &rows, rng).unwrap();
        assert!(history.validations[0].loss > best + 0.1, "independent units must not be enough");
        assert_abs_diff_eq!(
            rbm.estimate(&rows, Effort::default()).unwrap().nll(),
            best,
            epsilon = 0.03
        );
    }
}

fn wide_config() -> RbmConfig {
    RbmConfig::new(40).hidden(40).temperatures(60)
}

fn wide_rows() -> Array2<f32> {
    laws::normal::<f32>([300, 40], &mut Rng::seeded(0)).to_matrix().mapv(|x| f32::from(x > 0.5))
}

#[test]
fn validation_follows_the_true_likelihood_where_z_is_too_dear_to_enumerate() {
    let rbm = random_rbm(RbmConfig::new(40).hidden(20), 0.5, 0);
    let rows = wide_rows().mapv(f64::from);
    assert_eq!(rbm.validation_name(), "estimated NLL");
    assert_abs_diff_eq!(
        rbm.validation_loss(&rows, 0).unwrap(),
        rbm.estimate(&rows, Effort::default()).unwrap().nll(),
        epsilon = 0.2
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
    assert!(likelihood.kind == Kind::Estimate && likelihood.shared_error > 0.0);

    *rbm.parameters_mut()[2] = Var::full([40], 3.0);
    assert!(
        rbm.log_z(Effort::default()).unwrap().value
            > loaded.log_z(Effort::default()).unwrap().value + 50.0
    );
}

#[test]
fn training_is_reproducible() {
    laws::reproducible(|| wide_config().build(&mut Rng::seeded(0)), &wide_rows(), 5).unwrap();
}
