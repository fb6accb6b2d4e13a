//! The VAE against a linear-Gaussian model whose likelihood is known.

use approx::assert_abs_diff_eq;
use dgm_core::dist::{Output, StandardNormal};
use dgm_core::ndarray::{Array2, array};
use dgm_core::nn::Dense;
use dgm_core::{Context, Init, Kind, Var, laws};
use dgm_latent::prelude::*;
use dgm_latent::{Vae, VaeConfig};

/// The layer x ↦ (slope · x + mean, log_std).
fn line(slope: f64, mean: f64, log_std: f64) -> Dense<f64> {
    let mut layer =
        Dense::new(1, 2, Activation::Identity, &mut Init::new(&mut Rng::seeded(0))).unwrap();
    (layer.weight.0, layer.bias.0) =
        (Var::from(&array![[slope, 0.0]]), Var::from(&array![mean, log_std]));
    layer
}

/// z ~ N(0, 1) and x ~ N(z, 1), so that x ~ N(0, 2) and z | x ~ N(x/2, 1/2).
fn linear_gaussian(encoder: Dense<f64>) -> Vae<f64> {
    Vae::from_parts(1, 1, encoder, line(1.0, 0.0, 0.0), Output::Gaussian { components: 1 })
}

fn truth(x: f64) -> f64 {
    -1.265_512_123_484_645 - x * x / 4.0
}

#[test]
fn with_a_poor_encoder_the_bound_tightens_towards_the_truth() {
    let (vae, zero) = (linear_gaussian(line(0.0, 1.0, 0.3)), array![[0.0]]);
    let bound = |samples, runs: u64| {
        let run = |seed| {
            vae.estimate(&zero, Effort { samples: Some(samples), seed }).unwrap().log_prob[0]
        };
        (0..runs).map(run).sum::<f64>() / runs as f64
    };
    let zeros = Array2::zeros((100_000, 1));
    let elbo = -vae.validation_loss(&zeros, 0).unwrap();
    let by_hand = -0.918_938_5 - (1.0 + 0.6_f64.exp()) + 0.5 + 0.3;
    assert_abs_diff_eq!(elbo, by_hand, epsilon = 0.02);
    let sampled_kl = linear_gaussian(line(0.0, 1.0, 0.3)).with_prior(StandardNormal { width: 1 });
    assert_abs_diff_eq!(-sampled_kl.validation_loss(&zeros, 0).unwrap(), by_hand, epsilon = 0.04);
    let bounds = [elbo, bound(2, 2000), bound(8, 2000), truth(0.0)];
    assert!(bounds.is_sorted(), "{bounds:?}");
    assert_abs_diff_eq!(bound(100_000, 1), -1.2655, epsilon = 0.01);
}

#[test]
fn with_the_true_posterior_one_sample_is_exact() {
    let vae = linear_gaussian(line(0.5, 0.0, 0.5 * 0.5_f64.ln()));
    let rows = array![[0.0], [1.5], [-3.0]];
    let likelihood = vae.estimate(&rows, Effort::samples(1)).unwrap();
    assert_abs_diff_eq!(likelihood.log_prob, rows.column(0).mapv(truth), epsilon = 1e-10);
    assert_eq!((likelihood.kind, vae.encode(&rows).unwrap()), (Kind::Bound, &rows / 2.0));
    let samples = vae.sample(20_000, &mut Rng::seeded(0)).unwrap();
    laws::frequencies(vae.domain(), |rows| Ok(rows.column(0).mapv(truth)), &samples).unwrap();
    assert!(vae.to_file().is_err(), "a model of parts has no config");
}

fn random_vae(support: Support) -> Vae<f64> {
    let rng = &mut Rng::seeded(1);
    let mut vae = VaeConfig::new(3, support).latents(2).hidden(vec![4]).build_as(rng).unwrap();
    laws::randomise(&mut vae, 0.3, rng);
    vae
}

#[test]
fn a_binary_vae_sums_to_one_and_samples_as_it_scores() {
    let vae = random_vae(Support::BINARY);
    let log_prob = |rows: &Array2<f64>| Ok(vae.estimate(rows, Effort::samples(50_000))?.log_prob);
    assert_abs_diff_eq!(log_prob(&laws::all_rows(3, 2)).unwrap().exp().sum(), 1.0, epsilon = 0.01);
    laws::frequencies(vae.domain(), log_prob, &vae.sample(20_000, &mut Rng::seeded(0)).unwrap())
        .unwrap();
}

#[test]
fn the_vae_obeys_every_law() {
    for support in [Support::BINARY, Support::Levels(9), Support::Real] {
        let mut vae = random_vae(support);
        let context = Context::new(7, &mut Rng::seeded(2));
        let x = vae.draw(&mut context.clone());
        for samples in [3, 300] {
            laws::row_independence(
                |rows| Ok(vae.estimate(rows, Effort::samples(samples))?.log_prob),
                &x.to_matrix(),
            )
            .unwrap();
        }
        laws::persistence(&vae).unwrap();
        laws::sharding(|| Ok(random_vae(support)), &x.to_matrix()).unwrap();
        let bound = |vae: &Vae<f64>| {
            let (reconstruction, kl) = vae.reconstruction_and_kl(&x, &mut context.clone());
            reconstruction + kl
        };
        laws::parameter_gradients(&mut vae, bound).unwrap();
    }
}

#[test]
fn training_is_reproducible() {
    let rows = laws::normal::<f32>([300, 20], &mut Rng::seeded(0)).to_matrix();
    laws::reproducible(|| VaeConfig::new(20, Support::Real).build(&mut Rng::seeded(0)), &rows, 5)
        .unwrap();
}
