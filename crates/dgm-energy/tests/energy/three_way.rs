//! The three-way RBM.

use dgm_core::ndarray::Array2;
use dgm_core::{Context, Var, laws};
use dgm_energy::ThreeWayRbmConfig;
use dgm_energy::prelude::*;

use crate::{assert_annealing_is_right, random, train};

#[test]
fn it_integrates_to_one_and_its_hamiltonian_chains_follow_it() {
    let mut model = random(ThreeWayRbmConfig::new(2).hidden(3).means(2).leaps(4), 0.7, 0);
    let correlated = laws::normal::<f64>([200, 2], &mut Rng::seeded(0))
        .to_matrix()
        .dot(&ndarray::array![[1.0, 0.6], [0.0, 0.5]]);
    model.prepare(&correlated, 0).unwrap();
    let log_prob = |rows: &Array2<f64>| Ok(model.estimate(rows, Effort::default())?.log_prob);
    laws::normalised(model.domain(), log_prob).unwrap();
    laws::frequencies(model.domain(), log_prob, &model.sample(5000, &mut Rng::seeded(0)).unwrap())
        .unwrap();
    laws::row_independence(
        log_prob,
        &correlated.slice_axis(ndarray::Axis(0), (0..3).into()).into_owned(),
    )
    .unwrap();
    laws::persistence(&model).unwrap();
    assert_annealing_is_right(&model);
    laws::parameter_gradients(&mut model, |model| {
        model.free_energy(&Var::from(&correlated).slice(0, 0..4))
    })
    .unwrap();
}

#[test]
fn its_gates_see_only_squares_and_its_filters_have_one_length() {
    let model = random(ThreeWayRbmConfig::new(4).hidden(3).means(0), 1.0, 0);
    let x = laws::normal::<f64>([5, 4], &mut Rng::seeded(0)).to_matrix();
    let codes = model.encode(&x).unwrap();
    assert_eq!(codes, model.encode(&-&x).unwrap());
    assert!(codes.std(0.0) > 0.05);
    let lengths = model.filters().square().sum_axis(0);
    laws::agree("lengths", lengths.values(), &[lengths.values()[0]; 3], 1e-9).unwrap();
}

#[test]
fn it_learns_a_covariance_that_changes_from_row_to_row() {
    // Each row lies along one diagonal or the other, so the rows are uncorrelated, and a Gaussian gives 2.85 nats.
    let crosses = |seed| {
        let noise = Context::<f32>::at(seed, 0..2000).normal(2).to_matrix();
        Array2::from_shape_fn((2000, 2), |(row, axis)| {
            noise[[row, 0]] * [1.0, -1.0][row % 2 * axis]
                + 0.1 * noise[[row, 1]] * [1.0, -1.0][(row + 1) % 2 * axis]
        })
    };
    let config = ThreeWayRbmConfig::new(2).hidden(6).means(0).leaps(5);
    let model = train(config.build(&mut Rng::seeded(0)).unwrap(), &crosses(0), 0.03, 60);
    let nll = model.estimate(&crosses(1), Effort::default()).unwrap().nll();
    assert!(nll < 2.4, "{nll}");
    laws::reproducible(|| config.build(&mut Rng::seeded(0)), &crosses(0), 1).unwrap();
}
