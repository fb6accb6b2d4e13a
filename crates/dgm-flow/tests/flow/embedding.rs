//! Embedding networks for a flow's condition.

use approx::assert_abs_diff_eq;
use dgm_core::laws::{self, normal};
use dgm_core::nn::Dense;
use dgm_core::{Context, Init, ModelFile, Var};
use dgm_flow::prelude::*;
use dgm_flow::{Flow, IResNetConfig, IafConfig, MafConfig};
use ndarray::{Array2, Axis};

const MEASUREMENTS: usize = 48;

/// θ ~ N(0, 1), and measurements that are each θ with noise of variance 16. So θ | x ~ N(Σx / 64, 1/4).
fn simulate(count: usize, rng: &mut Rng) -> (Array2<f32>, Array2<f32>) {
    let thetas = normal([count, 1], rng);
    let measurements = normal([count, MEASUREMENTS], rng) * 4.0 + &thetas;
    (thetas.to_matrix(), measurements.to_matrix())
}

fn learns_the_posterior<C: Send + Sync>(flow: &mut Flow<f32, C>) {
    let rng = &mut Rng::seeded(0);
    let ((thetas, x), (test_thetas, test_x)) = (simulate(20_000, rng), simulate(2000, rng));
    let settings = flow.train_settings().learning_rate(3e-3);
    let data = Given::new(&thetas, &x).unwrap();
    Trainer::new().settings(settings).epochs(15).fit(flow, &data, rng).unwrap();

    let means = test_x.sum_axis(Axis(1)) / 64.0;
    let truth =
        (&test_thetas.column(0) - &means).pow2() * -2.0 - 0.5 * (std::f32::consts::TAU / 4.0).ln();
    let found = flow.log_prob(&Given::new(&test_thetas, &test_x).unwrap()).unwrap();
    // The prior's divergence is ln 2.
    let divergence = (truth - found).mean().unwrap();
    assert!((-0.01..0.04).contains(&divergence), "{divergence}");
    let errors = &flow.sample_given(test_x.view(), rng).unwrap().column(0) - &means;
    assert_abs_diff_eq!(errors.mean().unwrap(), 0.0, epsilon = 0.05);
    assert_abs_diff_eq!(errors.std(0.0), 0.5, epsilon = 0.05);

    // For one observation, the score is −4 (θ − mean).
    let (observed, around) = (test_x.row(0).to_owned(), ndarray::array![[-0.5], [0.5]] + means[0]);
    let scores = flow.grad_log_prob(&Given::new(&around, &observed).unwrap()).unwrap();
    assert_abs_diff_eq!(scores, ndarray::array![[2.0], [-2.0]], epsilon = 0.7);
}

fn maf(conditions: usize) -> MafConfig {
    MafConfig::new(Layout::rows(1).given(conditions)).layers(2).hidden(vec![16])
}

#[test]
fn a_flow_with_an_embedding_learns_a_posterior_and_is_saved_whole() {
    let (config, rng) =
        (maf(MEASUREMENTS).embedding(2).embedding_hidden(vec![8]), &mut Rng::seeded(0));
    let mut flow = config.build(rng).unwrap();
    assert_eq!(flow.weights()["bijection.embedding.0.weight"].shape()[..], [MEASUREMENTS, 8]);
    learns_the_posterior(&mut flow);
    let loaded =
        dgm_flow::Maf::<f32>::from_bytes(&flow.to_file().unwrap().to_bytes().unwrap()).unwrap();
    let (thetas, x) = simulate(5, rng);
    let data = Given::new(&thetas, &x).unwrap();
    assert_eq!(loaded.log_prob(&data).unwrap(), flow.log_prob(&data).unwrap());
}

#[test]
fn a_user_s_own_embedding_learns_the_sufficient_statistic() {
    let build = |conditions, outputs| {
        let rng = &mut Rng::seeded(0);
        let network = Dense::new(MEASUREMENTS, outputs, Activation::Identity, &mut Init::new(rng))?;
        maf(conditions).build(rng)?.with_embedding(MEASUREMENTS, network)
    };
    let (mut flow, mut again) = (build(1, 1).unwrap(), build(1, 1).unwrap());
    learns_the_posterior(&mut flow);
    ModelFile::of_weights(flow.weights()).load_into(&mut again).unwrap();
    let weights = again.weights()["bijection.embedding.weight"].to_matrix();
    assert!(weights.std(0.0) < 0.2 * weights.mean().unwrap().abs(), "{weights}");

    let error = build(2, 1).err().unwrap().to_string();
    assert!(error.contains("[1, 1], but the flow takes a condition of width 2"), "{error}");
    let error = maf(0).embedding(2).build(&mut Rng::seeded(0)).err().unwrap().to_string();
    assert_eq!(error, "setting `embedding` is 2, but must be 0 for rows with no condition");
}

#[test]
fn gradients_reach_the_embedding_in_both_directions_and_the_context_keeps_its_condition() {
    fn check<C: Config<Model<f64> = Flow<f64, C>>>(config: C) {
        let rng = &mut Rng::seeded(0);
        let (mut flow, mut context) = (config.build_as::<f64>(rng).unwrap(), Context::new(3, rng));
        laws::randomise(&mut flow, 0.3, rng);
        let (x, condition): (Var<f64>, _) = (normal([3, 2], rng), normal([3, 5], rng));
        context.set_condition(Some(condition.clone()));
        laws::bijection(flow.bijection(), &x, &context).unwrap();
        laws::parameter_gradients(&mut flow, |flow| flow.log_density(&x, &mut context.clone()))
            .unwrap();
        laws::parameter_gradients(&mut flow, |flow| flow.draw(&mut context.clone())).unwrap();
        flow.draw_with_log_density(&mut context);
        assert_eq!(context.condition().unwrap().values(), condition.values());
    }
    let (layout, smooth) = (Layout::rows(2).given(5), Activation::Tanh);
    let iaf = IafConfig::new(layout).layers(1).hidden(vec![4]).activation(smooth);
    check(iaf.embedding(2).embedding_hidden(vec![3]));
    let iresnet = IResNetConfig::new(layout).layers(1).hidden(vec![3]).lipschitz(0.5);
    check(iresnet.embedding(2).embedding_hidden(Vec::new()));
}
