//! The RTRBM and the RNN-RBM against their equations.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::train::{Optimiser, Schedule};
use dgm_core::{Var, laws};
use dgm_energy::prelude::*;
use dgm_energy::{RecurrentRbm, RecurrentRbmConfig};

use crate::{random, train};

fn small(state: usize) -> RecurrentRbmConfig {
    RecurrentRbmConfig::new(2).hidden(3).state(state).order(4).k(3).sample_steps(40)
}

fn log_probs(model: &RecurrentRbm<f64>, sequence: &Array2<f64>) -> Vec<f64> {
    let history = model.history(sequence.view());
    model
        .estimate(&Given::new(sequence, &history).unwrap(), Effort::default())
        .unwrap()
        .log_prob
        .to_vec()
}

/// The NLL of each step by the papers' equations, with Z summed over the four visible states.
fn by_the_equations(model: &RecurrentRbm<f64>, sequence: &Array2<f64>) -> Vec<f64> {
    let (w, all) = (model.weights(), Var::from(&laws::all_rows(2, 2)));
    let mut u = w["recurrence.start"].reshape([1, w["recurrence.start"].rows()]);
    let of_step = |step: usize| {
        let v = Var::from(sequence).slice(0, step..step + 1);
        let [b, c] = ["visible", "hidden"]
            .map(|side| u.matmul(&w[&format!("to_{side}")]) + &w[&format!("{side}_bias")]);
        let harmony = |v: &Var<f64>| {
            (v * &b).sum_each_row() + (v.matmul(&w["weight"]) + &c).softplus().sum_each_row()
        };
        let log_prob = harmony(&v).item() - harmony(&all).log_sum_exp(0).item();
        u = match model.config().unwrap().state {
            0 => (v.matmul(&w["weight"]) + &c).sigmoid(),
            _ => (Var::concat(&[&v, &u], 1).matmul(&w["recurrence.cell.weight"])
                + &w["recurrence.cell.bias"])
                .tanh(),
        };
        log_prob
    };
    (0..sequence.nrows()).map(of_step).collect()
}

#[test]
fn the_state_is_a_mean_and_each_step_has_its_own_z() {
    let sequence = Array2::from(vec![[0.0, 1.0], [0.0, 0.0], [1.0, 1.0], [1.0, 0.0], [0.0, 1.0]]);
    for state in [0, 5] {
        let model = random(small(state), 1.0, 0);
        laws::agree(
            "steps",
            &log_probs(&model, &sequence),
            &by_the_equations(&model, &sequence),
            1e-10,
        )
        .unwrap();
    }
}

#[test]
fn whole_sequences_sum_to_one_and_samples_follow_them() {
    for state in [0, 5] {
        let model = random(small(state).order(2), 1.0, 1);
        let log_prob = |rows: &Array2<f64>| {
            let steps = |row: ndarray::ArrayView1<f64>| row.to_shape((3, 2)).unwrap().into_owned();
            Ok(rows.map_axis(Axis(1), |row| log_probs(&model, &steps(row)).iter().sum()))
        };
        let domain = dgm_core::Domain::new(6, Support::BINARY);
        let samples = model.sample_sequences(4000, 3, &mut Rng::seeded(0)).unwrap();
        laws::normalised(domain, log_prob).unwrap();
        laws::frequencies(domain, log_prob, &samples.to_shape((4000, 6)).unwrap().into_owned())
            .unwrap();
        let loaded =
            RecurrentRbm::<f64>::from_bytes(&model.to_file().unwrap().to_bytes().unwrap()).unwrap();
        assert_eq!(loaded.sample_sequences(4000, 3, &mut Rng::seeded(0)).unwrap(), samples);
    }
}

#[test]
fn a_step_with_long_chains_follows_the_gradient_through_time() {
    let sequence = Array2::from(vec![[1.0, 0.0], [0.0, 1.0], [1.0, 1.0], [0.0, 1.0]]);
    for state in [0, 2] {
        let build = || random(small(state).k(10), 0.8, 2);
        let (mut model, mut moved) = (build(), build());
        let history = model.history(sequence.view());
        let (last, history) = (sequence.select(Axis(0), &[3; 20_000]), history.row(3));
        let data = Given::new(&last, &history).unwrap();
        let settings =
            TrainSettings::new().optimiser(Optimiser::Sgd).momentum(0.0).learning_rate(1.0);
        let mut training =
            dgm_core::train::TrainState::new(settings.schedule(Schedule::Constant), 0);
        training.step(&mut moved, &data, &Vec::from_iter(0..20_000), 1.0).unwrap();
        for (index, moved) in moved.parameters().into_iter().enumerate() {
            for place in 0..moved.shape().size() {
                let start = model.parameters()[index].values()[place];
                let [above, below, _] = [1e-5, -1e-5, 0.0].map(|change| {
                    model.parameters_mut()[index].values_mut()[place] = start + change;
                    by_the_equations(&model, &sequence)[3]
                });
                let (step, slope) = (moved.values()[place] - start, (above - below) / 2e-5);
                assert!((step - slope).abs() < 0.02, "array {index}: {step}, and not {slope}");
            }
        }
        let few = sequence.select(Axis(0), &[0, 1, 2, 3]);
        laws::sharding(|| Ok(build()), &Given::new(&few, &history).unwrap()).unwrap();
    }
}

#[test]
fn both_learn_to_count_the_rests_between_notes() {
    let sequence =
        Array2::from_shape_fn((400, 2), |(step, cell)| f32::from(step % 4 == 0 && cell == 0));
    for state in [0, 8] {
        let model = small(state).hidden(24).build(&mut Rng::seeded(0)).unwrap();
        let history = model.history(sequence.view());
        let data = Given::new(&sequence, &history).unwrap();
        // Given only the step before, the best NLL is 0.48.
        let nll = train(model, &data, 0.05, 150).estimate(&data, Effort::default()).unwrap().nll();
        assert!(nll < 0.1, "{state}: {nll}");
    }
}
