//! With a Gaussian mixture's own velocity, every sampler and likelihood has a known answer.

use std::f64::consts::TAU;

use approx::assert_abs_diff_eq;
use dgm_diffusion::core::ndarray::{Array1, Array2, Axis, array};
use dgm_diffusion::core::{Context, Init, Result, Var, laws, module};
use dgm_diffusion::prelude::*;
use dgm_diffusion::*;

/// Components as (weight, mean in every dimension, variance). A row's condition, unless withheld, picks one.
#[derive(Clone)]
struct Mixture(Vec<[f64; 3]>);
module!(Mixture<f64> {});

fn two() -> Mixture {
    Mixture(vec![[0.3, -1.0, 0.09], [0.7, 0.8, 0.25]])
}

impl Mixture {
    /// For each component at time `t`: ln(weight × density), `[n, 1]`, and its velocity.
    fn parts(&self, x: &Var<f64>, t: &Var<f64>) -> (Vec<Var<f64>>, Vec<Var<f64>>) {
        let part = |&[weight, mean, variance]: &[f64; 3]| {
            let (centred, total) = (x - t * mean, t.square() * variance + (1.0 - t).square());
            let terms = (centred.square() / &total + (&total * TAU).ln()) * -0.5;
            let log_joint = terms.sum_each_row().reshape([x.rows(), 1]) + weight.ln();
            (log_joint, centred * (t * variance - (1.0 - t)) / total + mean)
        };
        self.0.iter().map(part).unzip()
    }

    fn log_prob(&self, rows: &Array2<f64>) -> Result<Array1<f64>> {
        let joints = self.parts(&Var::from(rows), &Var::full([rows.nrows(), 1], 1.0)).0;
        Ok(Var::concat(&Vec::from_iter(&joints), 1).log_sum_exp(1).values().to_vec().into())
    }

    fn model<P: Process + dgm_diffusion::core::Settings>(&self, config: P) -> Diffusion<f64, P> {
        Diffusion::from_parts(config, self.clone(), &mut Init::new(&mut Rng::seeded(0))).unwrap()
    }
}

impl VectorField<f64> for Mixture {
    fn at(&self, x: &Var<f64>, t: &Var<f64>, context: &mut Context<f64>) -> Var<f64> {
        let (joints, velocities) = self.parts(x, t);
        let mut shares = Var::concat(&Vec::from_iter(&joints), 1).softmax(1);
        if let Some(condition) = context.condition() {
            let (picked, is_given) = condition.split_columns(self.0.len());
            shares = picked + shares * (1.0 - is_given);
        }
        velocities
            .iter()
            .enumerate()
            .fold(x * 0.0, |sum, (k, v)| sum + v * shares.slice(1, k..k + 1))
    }

    /// The velocity of a unit Gaussian.
    fn crude(&self, x: &Var<f64>, t: &Var<f64>) -> Option<Var<f64>> {
        Self(vec![[1.0, 0.0, 1.0]]).parts(x, t).1.pop()
    }
}

fn flow(width: usize) -> FlowMatchingConfig {
    FlowMatchingConfig::new(width, Support::Real)
}

fn ddpm(width: usize) -> DdpmConfig {
    DdpmConfig::new(width, Support::Real)
}

fn follows(model: &dyn Sample<f64>, truth: &Mixture) -> laws::Verdict {
    let samples = model.sample(10_000, &mut Rng::seeded(1)).unwrap();
    laws::frequencies(model.domain(), |rows| truth.log_prob(rows), &samples)?;
    let variance = truth
        .0
        .iter()
        .map(|[weight, mean, variance]| weight * (variance + mean * mean))
        .sum::<f64>();
    laws::agree("mean square", &[samples.pow2().mean().unwrap()], &[variance], 0.015)
}

#[test]
fn every_solver_of_both_models_draws_the_mixture() {
    for (solver, steps) in [
        (Solver::Euler, 200),
        (Solver::Heun, 24),
        (Solver::Multistep, 32),
        (Solver::Ancestral, 400),
    ] {
        follows(&two().model(flow(1).solver(solver).sample_steps(steps)), &two()).unwrap();
        follows(&two().model(ddpm(1).solver(solver).sample_steps(steps)), &two()).unwrap();
    }
    follows(&two().model(flow(1).crowding(1.3)), &two()).unwrap();
    let coarse = |crowding| {
        two()
            .model(flow(1).sample_steps(4).crowding(crowding))
            .sample(5, &mut Rng::seeded(1))
            .unwrap()
    };
    assert_ne!(coarse(1.0), coarse(1.3));
    let short = ddpm(1).noise_schedule(NoiseSchedule::Linear).timesteps(200).sample_steps(200);
    follows(&two().model(short.solver(Solver::Ancestral).variance(Variance::Posterior)), &two())
        .unwrap();
    assert!(follows(&two().model(flow(1).solver(Solver::Euler).sample_steps(3)), &two()).is_err());
}

#[test]
fn the_solvers_have_their_orders() {
    let sample = |solver, steps| {
        two()
            .model(flow(1).solver(solver).sample_steps(steps))
            .sample(50, &mut Rng::seeded(1))
            .unwrap()
    };
    let truth = sample(Solver::Heun, 4000);
    for (solver, order) in [(Solver::Euler, 1.0), (Solver::Heun, 2.0), (Solver::Multistep, 2.0)] {
        let error = |steps| (sample(solver, steps) - &truth).abs().sum();
        assert_abs_diff_eq!((error(100) / error(200)).log2(), order, epsilon = 0.15);
    }
}

#[test]
fn euler_steps_are_those_of_ddim_between_the_chosen_steps() {
    let (variance, config) = (0.25, ddpm(1).timesteps(100).solver(Solver::Euler).sample_steps(4));
    let (alpha_bars, context) = (config.alpha_bars(), Context::at(3, 0..1));
    let by_the_paper =
        [100, 75, 50, 25].into_iter().fold(context.clone().normal(1).item(), |x, k| {
            let (now, next) = (alpha_bars[k], alpha_bars[k - 25]);
            let noise = (1.0 - now).sqrt() * x / (now * variance + 1.0 - now);
            next.sqrt() * (x - (1.0 - now).sqrt() * noise) / now.sqrt()
                + (1.0 - next).sqrt() * noise
        });
    let drawn = Mixture(vec![[1.0, 0.0, variance]]).model(config).draw(&mut context.clone());
    assert_abs_diff_eq!(drawn.item(), by_the_paper, epsilon = 1e-9);
}

#[test]
fn a_chain_of_any_length_ends_in_noise_and_with_beta_keeps_a_unit_gaussian() {
    for (schedule, steps) in
        [(NoiseSchedule::Linear, 10), (NoiseSchedule::Linear, 1000), (NoiseSchedule::Cosine, 10)]
    {
        assert!(ddpm(1).noise_schedule(schedule).timesteps(steps).alpha_bars()[steps] < 1e-4);
    }
    // The last step adds no noise, and so leaves the variance of the estimate.
    let config = ddpm(1).timesteps(5).solver(Solver::Ancestral);
    let expected = config.alpha_bars()[1];
    let samples =
        Mixture(vec![[1.0, 0.0, 1.0]]).model(config).sample(100_000, &mut Rng::seeded(1)).unwrap();
    assert_abs_diff_eq!(samples.var(0.0), expected, epsilon = 0.012);
}

#[test]
fn the_flows_likelihood_is_the_mixtures() {
    let rows = laws::normal([20, 2], &mut Rng::seeded(1)).to_matrix();
    let found = two().model(flow(2)).estimate(&rows, Effort::default()).unwrap();
    assert_abs_diff_eq!(found.log_prob, two().log_prob(&rows).unwrap(), epsilon = 2e-3);

    let overlapping = Mixture(vec![[0.3, -0.2, 0.5], [0.7, 0.1, 0.7]]);
    let (model, rows) = (
        overlapping.model(flow(20)),
        laws::normal([300, 20], &mut Rng::seeded(1)).to_matrix() * 0.8,
    );
    let probed = |rows: &Array2<f64>| Ok(model.estimate(rows, Effort::default())?.log_prob);
    let errors = probed(&rows).unwrap() - overlapping.log_prob(&rows).unwrap();
    assert!(
        errors.std(0.0) > 0.02
            && errors.mean().unwrap().abs() < 3.0 * errors.std(0.0) / 300_f64.sqrt()
    );
    laws::row_independence(probed, &rows.select(Axis(0), &[0, 1, 2])).unwrap();
}

#[test]
fn the_variational_bound_is_the_likelihood_when_the_chain_is_exact_and_lower_otherwise() {
    let gap = |truth: Mixture, config: DdpmConfig| {
        let rows = truth.model(flow(1)).sample(4000, &mut Rng::seeded(1)).unwrap();
        let bound = truth.model(config).estimate(&rows, Effort::samples(3)).unwrap();
        assert_eq!(bound.kind, Kind::Bound);
        bound.nll() + truth.log_prob(&rows).unwrap().mean().unwrap()
    };
    let unit = || Mixture(vec![[1.0, 0.0, 1.0]]);
    assert_abs_diff_eq!(gap(unit(), ddpm(1).timesteps(7)), 0.0, epsilon = 0.01);
    assert_abs_diff_eq!(gap(two(), ddpm(1)), 0.0, epsilon = 0.035);

    // With β̃, a step of a unit Gaussian has the wrong variance by a known ratio.
    let narrow = ddpm(1).timesteps(20).variance(Variance::Posterior);
    let divergence = |pair: &[f64]| {
        let ratio = (1.0 - pair[1]) / (1.0 - pair[0]);
        0.5 * (ratio - 1.0 - ratio.ln())
    };
    let expected: f64 = narrow.alpha_bars()[1..].windows(2).map(divergence).sum();
    assert_abs_diff_eq!(gap(unit(), narrow), expected, epsilon = 0.03);
}

#[test]
fn the_losses_are_the_errors_in_the_velocity_the_noise_and_v() {
    let (unit, rows) =
        (Mixture(vec![[1.0, 0.0, 1.0]]), laws::normal([200_000, 1], &mut Rng::seeded(1)));
    let context = || Context::at(2, 0..200_000);
    // ∫ dt / (t² + (1 − t)²) = π/2. Of ε a share ᾱ cannot be told, and of v nothing can.
    assert_abs_diff_eq!(
        unit.model(flow(1)).loss(&rows, &mut context()).mean().item(),
        TAU / 4.0,
        epsilon = 0.015
    );
    let mean_alpha_bar = ddpm(1).alpha_bars()[1..].iter().sum::<f64>() / 1000.0;
    for (prediction, expected) in [(Prediction::Noise, mean_alpha_bar), (Prediction::V, 1.0)] {
        let loss = unit.model(ddpm(1).prediction(prediction)).loss(&rows, &mut context());
        assert_abs_diff_eq!(loss.mean().item(), expected, epsilon = 0.01);
    }
}

#[test]
fn guidance_pushes_samples_from_the_other_class_and_leaves_scores_alone() {
    let model = |guidance| {
        two().model(
            FlowMatchingConfig::new(Layout::rows(1).given(2), Support::Real).guidance(guidance),
        )
    };
    let (second, rows) = (array![0.0, 1.0], array![[0.3], [1.1]]);
    let samples =
        |guidance| model(guidance).sample_conditional(&second, 5000, &mut Rng::seeded(1)).unwrap();
    assert_abs_diff_eq!(samples(0.0).mean().unwrap(), 0.8, epsilon = 0.02);
    let strays = |guidance| samples(guidance).iter().filter(|&&x| x < 0.0).count();
    assert!(strays(0.0) > 200 && strays(2.0) < 20);
    let scores =
        model(2.0).estimate(&Given::new(&rows, &second).unwrap(), Effort::default()).unwrap();
    assert_abs_diff_eq!(
        scores.log_prob,
        Mixture(vec![[1.0, 0.8, 0.25]]).log_prob(&rows).unwrap(),
        epsilon = 1e-3
    );
}

#[test]
fn autoguidance_extrapolates_from_the_crude_field() {
    // The field of N(0, σ²) scales noise by σ, so (1 + w) of it less w of a unit Gaussian's scales noise by σ^(1 + w).
    let model = Mixture(vec![[1.0, 0.0, 0.25]])
        .model(flow(1).autoguidance(1.0).solver(Solver::Heun).sample_steps(200));
    let context = Context::at(3, 0..1);
    assert_abs_diff_eq!(
        model.draw(&mut context.clone()).item(),
        0.25 * context.clone().normal(1).item(),
        epsilon = 1e-3
    );
}

#[test]
fn codes_are_the_noise_whose_path_ends_at_the_row() {
    let (gaussian, rows) = (Mixture(vec![[1.0, 2.0, 0.25]]), array![[1.0], [2.5]]);
    assert_abs_diff_eq!(
        gaussian.model(flow(1)).encode(&rows).unwrap(),
        array![[-2.0], [1.0]],
        epsilon = 1e-3
    );
    let (model, rows) = (two().model(ddpm(2)), array![[-1.1, -0.8], [0.4, 1.0]]);
    assert_abs_diff_eq!(model.decode(&model.encode(&rows).unwrap()).unwrap(), rows, epsilon = 1e-3);
}

#[test]
fn inpainting_draws_from_the_component_that_the_known_values_show() {
    let rows =
        Array2::from_shape_fn((2000, 4), |(_, column)| if column < 3 { -1.0 } else { f64::NAN });
    let filled = two()
        .model(flow(4).sample_steps(100))
        .impute_at_random(&rows, &mut Rng::seeded(1))
        .unwrap();
    assert!(filled.column(0).iter().all(|&known| known == -1.0));
    assert_abs_diff_eq!(filled.column(3).mean().unwrap(), -1.0, epsilon = 0.04);
    assert_abs_diff_eq!(filled.column(3).std(0.0), 0.3, epsilon = 0.04);
}
