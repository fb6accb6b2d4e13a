//! Chains in models whose modes are far apart.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Var, laws};
use dgm_energy::prelude::*;
use dgm_energy::{Chains, Dbm, DbmConfig, RbmConfig, RbmTraining, ReplicatedSoftmaxConfig};

use crate::random;

/// The share of `rows` that are mostly ones.
fn share_on<T: dgm_core::Real>(rows: &Array2<T>) -> f64 {
    rows.outer_iter().filter(|row| row.sum().widen() > 0.5 * row.len() as f64).count() as f64
        / rows.nrows() as f64
}

/// That share under a model of eight bits.
fn exact_share_on<T: dgm_core::Real>(model: &impl EstimatedDensity<T>) -> f64 {
    let rows = laws::all_rows(8, 2);
    let odds = model.estimate(&rows.mapv(T::of), Effort::default()).unwrap().log_prob.exp();
    (rows.sum_axis(Axis(1)).mapv(|ones| f64::from(ones > 4.0)) * &odds).sum() / odds.sum()
}

#[test]
fn trips_give_each_mode_its_weight_where_annealing_alone_does_not() {
    // Off is the broader mode, and so the likelier until it is too cold to leave it.
    let machine = |trips| -> Dbm<f64> {
        let mut dbm = DbmConfig::new(8, Support::BINARY, 0)
            .hidden(vec![2, 1])
            .trips(trips)
            .sample_steps(800)
            .build_as(&mut Rng::seeded(0))
            .unwrap();
        let mut weights = dbm.weights();
        for (name, value) in [
            ("0.weight", 8.0),
            ("0.visible_bias", -8.0),
            ("0.hidden_bias", -31.0),
            ("1.weight", 0.0),
        ] {
            let array = weights.get_mut(&format!("layers.{name}")).unwrap();
            *array = Var::full(array.shape(), value);
        }
        dbm.set_weights(&weights).unwrap();
        dbm
    };
    let [annealed, mixed] =
        [0, 20].map(|trips| share_on(&machine(trips).sample(3000, &mut Rng::seeded(0)).unwrap()));
    let exact = exact_share_on(&machine(0));
    assert!(
        (annealed - exact).abs() > 0.1 && (mixed - exact).abs() < 0.03,
        "{annealed} and {mixed}, against {exact}"
    );
}

#[test]
fn tempered_chains_learn_the_weights_of_modes_better_than_persistent_ones() {
    let odds = Var::from_fn([2000, 8], |i| if i / 8 % 4 == 0 { 0.995 } else { 0.005 });
    let rows = Context::<f32>::at(0, 0..2000).bernoulli(&odds).to_matrix();
    fn miss<C: Config<Model<f32>: Trainable<f32> + EstimatedDensity<f32>>>(
        config: C,
        rows: &Array2<f32>,
    ) -> f64 {
        let of_seed = |seed| {
            let rng = &mut Rng::seeded(seed);
            let mut model = config.build(rng).unwrap();
            // A loop with no validation, which would pick whichever weights were right by luck.
            let mut state =
                dgm_core::train::TrainState::new(model.train_settings().learning_rate(0.015), seed);
            for step in 0..2000 {
                state
                    .step(
                        &mut model,
                        rows,
                        &Vec::from_iter(step % 20 * 100..step % 20 * 100 + 100),
                        (2.0 - step as f64 / 1000.0).min(1.0),
                    )
                    .unwrap();
            }
            (exact_share_on(&model) - 0.25).abs()
        };
        (0..3).map(of_seed).sum::<f64>() / 3.0
    }
    // A coupled chain wanders up and down the ladder, and so needs more sweeps for one trip.
    let rbm = |(train, k)| {
        miss(RbmConfig::new(8).hidden(4).replicas(8).hottest(0.1).train(train).k(k), &rows)
    };
    let [plain, transitions, cast] =
        [(RbmTraining::Pcd, 30), (RbmTraining::TemperedTransitions, 1), (RbmTraining::Cast, 30)]
            .map(rbm);
    assert!(transitions.max(cast) < plain.min(0.03), "{plain}, {transitions}, {cast}");
}

#[test]
fn a_dbm_with_tempered_chains_learns_and_resumes_to_the_same_bits() {
    for chains in [Chains::Tempering, Chains::TemperedTransitions, Chains::Cast] {
        let config = DbmConfig::new(8, Support::BINARY, 0)
            .hidden(vec![6, 3])
            .train(chains)
            .replicas(4)
            .hottest(0.3);
        let nll = crate::nll_on_two_patterns(config.clone().joint_rate(1.0).pretrain(0));
        assert!(nll < 2.5, "{chains:?}: {nll}");
        laws::reproducible(
            || config.clone().pretrain(1).build(&mut Rng::seeded(0)),
            &crate::two_patterns(330, 0).0,
            3,
        )
        .unwrap();
    }
}

#[test]
fn reverse_annealing_of_word_counts_errs_upwards_and_converges() {
    let model = random(ReplicatedSoftmaxConfig::new(6).hidden(4), 0.7, 0);
    let documents = model.sample(600, &mut Rng::seeded(0)).unwrap();
    let short =
        Vec::from_iter((0..600).filter(|&row| (2.0..30.0).contains(&documents.row(row).sum())));
    let [few, many] = [2, 300].map(|temperatures| {
        let found =
            model.reverse_log_z(&documents.select(Axis(0), &short), temperatures, 0).unwrap();
        let excess = |&(length, log_z): &(f64, f64)| {
            log_z - model.exact_log_z(length as usize).unwrap().value
        };
        found.iter().map(excess).sum::<f64>() / found.len() as f64
    });
    assert!(few > 0.3 && many.abs() < 0.05, "{few} and {many} too high");
}
