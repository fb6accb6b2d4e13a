//! Bijections and flows against their laws.

use approx::assert_abs_diff_eq;
use dgm_core::laws::{self, normal};
use dgm_core::nn::Mlp;
use dgm_core::{Bijection, Context, Init, ModelFile, Var};
use dgm_flow::prelude::*;
use dgm_flow::{AffineCoupling, Chain, Flow, Logit, Permutation, RealNvp, RealNvpConfig, Rescale};
use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, proptest};
use proptest::test_runner::RngSeed;

fn random_chain(width: usize, links: &[usize], rng: &mut Rng) -> Chain<f64> {
    let init = &mut Init::new(rng);
    let mut chain = links.iter().fold(Chain::new(), |chain, &link| match link {
        0 => chain.then(Rescale::new(width, init).unwrap()),
        1 => chain.then(Permutation::new(rng.permutation(width)).unwrap()),
        _ => {
            let kept = link % (width + 1);
            chain.then(AffineCoupling::new(
                kept,
                Mlp::new(kept, &[5], 2 * (width - kept), Activation::Tanh, init).unwrap(),
            ))
        }
    });
    laws::randomise(&mut chain, 0.5, rng);
    chain
}

fn random_realnvp(config: RealNvpConfig, seed: u64) -> RealNvp<f64> {
    let rng = &mut Rng::seeded(seed);
    let mut flow =
        config.layers(3).hidden(vec![6]).activation(Activation::Tanh).build_as(rng).unwrap();
    laws::randomise(&mut flow, 0.3, rng);
    flow
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_composition_is_a_bijection(width in 1..7_usize, links in vec(0..5_usize, 1..5), seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (chain, mut context) = (random_chain(width, &links, rng), Context::new(3, rng));
        laws::bijection(&chain, &normal([3, width], rng), &context)?;
        laws::bijection(&Chain::new().then(Logit { margin: 0.05 }).then(chain), &context.uniform(width), &context)?;
    }
}

#[test]
fn realnvp_obeys_every_law() {
    for (width, logit) in [(1, 0.0), (2, 0.0), (2, 1e-7), (5, 0.0)] {
        let build = || random_realnvp(RealNvpConfig::new(width).logit(logit), width as u64);
        let (mut flow, rng) = (build(), &mut Rng::seeded(0));
        if width <= 2 {
            laws::distribution(&flow, rng).unwrap();
        }
        let context = Context::new(6, rng);
        let x = flow.draw(&mut context.clone());
        laws::bijection(flow.bijection(), &x, &context).unwrap();
        laws::persistence(&flow).unwrap();
        laws::parameter_gradients(&mut flow, |flow| flow.log_density(&x, &mut context.clone()))
            .unwrap();
        laws::sharding(|| Ok(build()), &x.to_matrix()).unwrap();
    }
}

#[test]
fn doubling_three_dimensions_has_log_determinant_three_ln_two() {
    let mut double = Rescale::<f32>::new(3, &mut Init::new(&mut Rng::seeded(0))).unwrap();
    double.log_scale.0 = Var::full([3], 2_f64.ln());
    let (x, context) = (Var::full([1, 3], 1.5), &mut Context::at(0, 0..1));
    assert_abs_diff_eq!(double.forward(&x, context).1.item(), 2.079, epsilon = 1e-3);
    assert_abs_diff_eq!(double.inverse(&x, context).1.item(), -2.079, epsilon = 1e-3);
}

#[test]
fn a_row_scores_the_same_among_wild_outliers() {
    let flow = random_realnvp(RealNvpConfig::new(2), 0);
    laws::row_independence(
        |rows| flow.log_prob(rows),
        &ndarray::array![[0.1, 0.2], [1e12, -1e9], [-1e15, 3.0]],
    )
    .unwrap();
}

#[test]
fn a_flow_of_parts_trains_and_is_saved_as_weights() {
    let rng = &mut Rng::seeded(0);
    let build =
        || Flow::<f32>::new(1, Rescale::new(1, &mut Init::new(&mut Rng::seeded(0))).unwrap());
    let (mut flow, rows) = (build(), normal::<f32>([2000, 1], rng).affine(0.5, 1.0).to_matrix());
    Trainer::new().fit(&mut flow, &rows, rng).unwrap();
    let mut again = build();
    let bytes = ModelFile::of_weights(flow.weights()).to_bytes().unwrap();
    ModelFile::from_bytes(&bytes).unwrap().load_into(&mut again).unwrap();
    let entropy = 0.5 * (std::f64::consts::TAU * std::f64::consts::E * 0.25).ln();
    assert_abs_diff_eq!(again.nll(&rows).unwrap(), entropy, epsilon = 0.04);
}

#[test]
fn training_is_reproducible() {
    let rows = normal::<f32>([500, 5], &mut Rng::seeded(0)).square().to_matrix();
    laws::reproducible(|| RealNvpConfig::new(5).build(&mut Rng::seeded(0)), &rows, 4).unwrap();
}

#[test]
fn an_order_that_is_no_permutation_is_refused() {
    assert!(Permutation::new(vec![0, 0, 1]).is_err() && Permutation::new(vec![1, 2]).is_err());
}
