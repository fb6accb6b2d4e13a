//! Energies of real rows, against quadrature and a known Gaussian.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::{Array2, Axis, array};
use dgm_core::train::Schedule;
use dgm_core::{Context, Kind, Network, Param, Var, laws, module};
use dgm_energy::prelude::*;
use dgm_energy::*;

use crate::{random, train};

#[test]
fn the_gaussian_rbms_free_energy_is_the_marginal_of_its_energy() {
    let rbm = random(GaussianRbmConfig::new(3).hidden(4), 0.7, 0);
    let weights = rbm.weights();
    let [w, b, c, log_std] =
        ["weight", "visible_bias", "hidden_bias", "log_std"].map(|name| weights[name].to_matrix());
    let (v, h) = (laws::normal([5, 3], &mut Rng::seeded(0)), laws::all_rows(4, 2));
    let u = (v.to_matrix() - b) / log_std.exp();
    let marginals = (u.dot(&w).dot(&h.t()) + c.dot(&h.t())).exp().sum_axis(Axis(1)).ln()
        - u.pow2().sum_axis(Axis(1)) * 0.5;
    laws::agree("free energy", (-rbm.free_energy(&v)).values(), &marginals.to_vec(), 1e-10)
        .unwrap();
    let by_autodiff = score_matching(&mut |v| rbm.free_energy(v), &v);
    laws::agree(
        "score matching",
        rbm.score_matching_loss(&v).values(),
        by_autodiff.values(),
        1e-10,
    )
    .unwrap();
}

#[test]
fn the_gaussian_rbm_is_normalised_and_annealing_finds_its_z() {
    crate::assert_is_a_distribution(&random(
        GaussianRbmConfig::new(2).hidden(3).sample_steps(100),
        0.7,
        0,
    ));
    crate::assert_annealing_is_right(&random(
        GaussianRbmConfig::new(6).hidden(8).sample_steps(200),
        0.5,
        0,
    ));
}

/// Rows with this precision matrix and mean.
const PRECISION: [[f64; 2]; 2] = [[2.0, -1.0], [-1.0, 1.0]];
const MEAN: [f64; 2] = [1.0, -2.0];

fn gaussian_rows(count: usize) -> Array2<f64> {
    laws::normal([count, 2], &mut Rng::seeded(1)).to_matrix().dot(&array![[1.0, 1.0], [0.0, 1.0]])
        + ndarray::arr1(&MEAN)
}

#[test]
fn every_way_of_training_teaches_the_gaussian_rbm_a_correlation() {
    let rows = gaussian_rows(2000).mapv(|value| value as f32);
    for how in [GaussianTraining::Cd, GaussianTraining::Pcd, GaussianTraining::ScoreMatching] {
        let rbm = train(
            GaussianRbmConfig::new(2)
                .hidden(6)
                .train(how)
                .sample_steps(1000)
                .build(&mut Rng::seeded(0))
                .unwrap(),
            &rows,
            0.02,
            60,
        );
        // The entropy is 2.84, and independent columns give 3.18.
        assert_abs_diff_eq!(
            rbm.estimate(&rows, Effort::default()).unwrap().nll(),
            2.84,
            epsilon = 0.08
        );
        let guesses = rbm
            .impute(&Array2::from_shape_fn((20, 2), |(row, cell)| {
                [2.0 + row as f32 * 1e-3, f32::NAN][cell]
            }))
            .unwrap();
        assert_abs_diff_eq!(guesses.column(1).mean().unwrap(), -1.0, epsilon = 0.3);
    }
}

/// f(u) = ½uᵀAu + b·u.
struct Quadratic {
    matrix: Param<f64>,
    vector: Param<f64>,
}
module!(Quadratic<f64> { matrix: "matrix", vector: "vector" });

impl Network<f64> for Quadratic {
    fn forward(&self, u: &Var<f64>, _: &mut Context<f64>) -> Var<f64> {
        (u * (u.matmul(&self.matrix) * 0.5 + &*self.vector)).sum_each_row().reshape([u.rows(), 1])
    }
}

#[test]
fn score_matching_in_each_form_and_nce_recover_a_known_gaussian() {
    let rows = gaussian_rows(20_000);
    for how in
        [EbmTraining::ScoreMatching, EbmTraining::Sliced, EbmTraining::Denoising, EbmTraining::Nce]
    {
        let network =
            Quadratic { matrix: Param(Var::zeros([2, 2])), vector: Param(Var::full([2], 0.5)) };
        let mut ebm =
            Ebm::from_network(&EbmConfig::new(2).train(how).noise(0.05), network).unwrap();
        let settings = ebm
            .train_settings()
            .learning_rate(0.05)
            .schedule(Schedule::Cosine)
            .validate_every(10_000);
        Trainer::new()
            .settings(settings)
            .epochs(10)
            .fit(&mut ebm, &rows, &mut Rng::seeded(0))
            .unwrap();

        // The energy's gradient is precision · (x − mean).
        let x = Var::from(&(array![[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]] + ndarray::arr1(&MEAN)))
            .traced();
        let expected = [[0.0; 2], PRECISION[0], PRECISION[1]].concat();
        laws::agree(
            &format!("{how:?}"),
            ebm.energy(&x).gradients(&[&x])[0].values(),
            &expected,
            0.04,
        )
        .unwrap();
        assert_abs_diff_eq!(
            ebm.estimate(&rows, Effort::default()).unwrap().nll(),
            2.838,
            epsilon = 0.02
        );
    }
}

fn random_ebm(width: usize) -> Ebm<f64> {
    random(
        EbmConfig::new(width).hidden(vec![5]).activation(Activation::Tanh).sample_steps(200),
        0.8,
        2,
    )
}

#[test]
fn a_network_energy_is_normalised_and_langevin_steps_sample_it() {
    for ebm in [random_ebm(1), random_ebm(2)] {
        let log_prob = |rows: &Array2<f64>| Ok(ebm.estimate(rows, Effort::default())?.log_prob);
        let samples = ebm.sample(3000, &mut Rng::seeded(0)).unwrap();
        laws::normalised(ebm.domain(), log_prob).unwrap();
        laws::frequencies(ebm.domain(), log_prob, &samples).unwrap();
        assert_eq!(ebm.estimate(&samples, Effort::default()).unwrap().kind, Kind::Estimate);
        laws::persistence(&ebm).unwrap();
    }
    crate::assert_annealing_is_right(&random_ebm(2));
    assert!(random_ebm(3).exact_log_z().unwrap_err().to_string().contains("AIS"));
}

#[test]
fn every_objective_has_the_gradient_of_its_value_and_can_be_sharded() {
    let (x, context) = (laws::normal([4, 2], &mut Rng::seeded(0)), Context::at(0, 0..4));
    let loss = |ebm: &Ebm<f64>| {
        let (energy, context) = (&mut |x: &Var<f64>| ebm.energy(x), &mut context.clone());
        score_matching(energy, &x)
            + sliced_score_matching(energy, &x, context)
            + denoising_score_matching(energy, &x, 0.3, context)
    };
    laws::parameter_gradients(&mut random_ebm(2), loss).unwrap();
    laws::sharding(|| Ok(random_ebm(2)), &gaussian_rows(9)).unwrap();
    assert!(
        EbmConfig::new(2)
            .train(EbmTraining::Sliced)
            .activation(Activation::Relu)
            .build(&mut Rng::seeded(0))
            .is_err()
    );
}
