//! The general machine, the replicated softmax and the conditional RBM.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::{Array1, Array2, Axis, array};
use dgm_core::{Domain, Kind, Var, laws};
use dgm_energy::prelude::*;
use dgm_energy::*;

use crate::{random, train};

/// ln Σₕ exp(−E(v, h)) for every v, straight from the energy.
fn marginals(machine: &Boltzmann<f64>) -> Array1<f64> {
    let (weights, width) = (machine.weights(), machine.domain().width);
    let (upper, bias) = (weights["weight"].to_matrix().triu(1), weights["bias"].to_matrix());
    let states = laws::all_rows(upper.nrows(), 2);
    let joint = ((states.dot(&upper) + bias) * &states).sum_axis(Axis(1)).exp();
    joint
        .into_shape_with_order((1 << width, states.nrows() >> width))
        .unwrap()
        .sum_axis(Axis(1))
        .ln()
}

#[test]
fn the_general_machine_matches_enumeration() {
    for hidden in [0, 3] {
        let machine = random(BoltzmannConfig::new(4).hidden(hidden).sample_steps(40), 1.0, 0);
        let (marginals, rows) = (marginals(&machine).to_vec(), Var::from(&laws::all_rows(4, 2)));
        laws::agree("marginal", machine.log_marginal(&rows).values(), &marginals, 1e-10).unwrap();
        crate::assert_is_a_distribution(&machine);
        crate::assert_fills_from_the_conditional(&machine, &marginals);
    }
    crate::assert_annealing_is_right(&random(
        BoltzmannConfig::new(6).hidden(3).sample_steps(50),
        1.0,
        0,
    ));
    assert!(
        (2.2..2.5).contains(&crate::nll_on_two_patterns(BoltzmannConfig::new(8).hidden(2).k(3)))
    );
}

#[test]
fn with_many_hidden_units_the_general_machine_gives_a_bound() {
    let (machine, rows) =
        (random(BoltzmannConfig::new(2).hidden(11), 0.4, 0), laws::all_rows(2, 2));
    let gaps = marginals(&machine)
        - Array1::from(machine.log_marginal(&Var::from(&rows)).values().to_vec());
    assert!(gaps.iter().all(|gap| (0.0..0.5).contains(gap)), "{gaps}");
    assert_eq!(machine.estimate(&rows, Effort::default()).unwrap().kind, Kind::Bound);
}

/// The counts of every sequence of `length` words.
fn documents(words: usize, length: usize) -> Array2<f64> {
    let sequences = laws::all_rows(length, words);
    Array2::from_shape_fn((sequences.nrows(), words), |(row, word)| {
        sequences.row(row).iter().filter(|&&at| at == word as f64).count() as f64
    })
}

#[test]
fn the_replicated_softmax_has_a_z_for_each_length() {
    let model = random(ReplicatedSoftmaxConfig::new(4).hidden(5), 0.7, 0);
    let weights = model.weights();
    let [w, b, c] = ["weight", "visible_bias", "hidden_bias"].map(|name| weights[name].to_matrix());
    for length in [1, 2, 5] {
        let (v, h) = (documents(4, length), laws::all_rows(5, 2));
        let marginals = (v.dot(&w).dot(&h.t()) + v.dot(&b.t()) + c.dot(&h.t()) * length as f64)
            .exp()
            .sum_axis(Axis(1));
        laws::agree(
            "free energy",
            (-model.free_energy(&Var::from(&v))).values(),
            &marginals.ln().to_vec(),
            1e-10,
        )
        .unwrap();
        assert_abs_diff_eq!(
            model.exact_log_z(length).unwrap().value,
            marginals.sum().ln(),
            epsilon = 1e-9
        );
    }
    for length in [1, 7, 200] {
        let (exact, annealed) = (
            model.exact_log_z(length).unwrap(),
            model.annealed_log_z(length, 200, 1000, 0).unwrap(),
        );
        let error = (annealed.value - exact.value).abs();
        assert!(error < 0.06 && error < 4.0 * annealed.stderr, "{annealed:?} against {exact:?}");
    }
    let too_large = random(ReplicatedSoftmaxConfig::new(4).hidden(50), 0.1, 0);
    assert!(too_large.exact_log_z(3).unwrap_err().to_string().contains("AIS"));
}

#[test]
fn the_probabilities_of_counts_sum_to_one_and_samples_follow_them() {
    let mut model = random(ReplicatedSoftmaxConfig::new(2).hidden(3).sample_steps(30), 0.7, 0);
    let mut weights = model.weights();
    weights.insert("lengths".into(), Var::from(&array![1.0, -2.0]));
    model.set_weights(&weights).unwrap();
    // Documents of more than 30 of a word have a probability of 10⁻⁸.
    let (domain, log_prob) = (Domain::new(2, Support::Levels(31)), |rows: &Array2<f64>| {
        Ok(model.estimate(rows, Effort::default())?.log_prob)
    });
    assert_abs_diff_eq!(log_prob(&laws::all_rows(2, 31)).unwrap().exp().sum(), 1.0, epsilon = 1e-6);
    laws::frequencies(domain, log_prob, &model.sample(5000, &mut Rng::seeded(0)).unwrap()).unwrap();
    laws::persistence(&model).unwrap();

    let [short, long] = [array![[3.0, 4.0]], array![[500.0, 301.0]]]
        .map(|rows| model.estimate(&rows, Effort::default()).unwrap().kind);
    assert_eq!((short, long), (Kind::Exact, Kind::Bound));
    let by_hand = model.free_energy(&Var::from(&array![[500.0, 301.0]])).item()
        + model.exact_log_z(801).unwrap().value;
    assert_abs_diff_eq!(
        model.perplexity(&array![[500.0, 301.0]], Effort::default()).unwrap().ln(),
        by_hand / 801.0,
        epsilon = 1e-5
    );
    assert!(
        model
            .estimate(&array![[0.5, 1.0]], Effort::default())
            .unwrap_err()
            .to_string()
            .contains("row 1, column 1")
    );
}

#[test]
fn the_replicated_softmax_finds_two_topics() {
    // Each document spreads its words over one half of the vocabulary: a perplexity near 4, and not 8.
    let rows = Array2::from_shape_fn((400, 8), |(row, word)| {
        if word / 4 == row % 2 { ((row / 2 + word) % 5) as f32 + 1.0 } else { 0.0 }
    });
    for chains in [Chains::Pcd, Chains::Cd] {
        let model = train(
            ReplicatedSoftmaxConfig::new(8)
                .hidden(1)
                .train(chains)
                .build(&mut Rng::seeded(0))
                .unwrap(),
            &rows,
            0.02,
            150,
        );
        let perplexity = model.perplexity(&rows, Effort::default()).unwrap();
        assert!(perplexity < 5.5, "{chains:?}: {perplexity}");
    }
}

#[test]
fn the_conditional_rbm_is_normalised_in_each_context() {
    let (rows, rng) = (laws::all_rows(3, 2), &mut Rng::seeded(0));
    let model = random(ConditionalRbmConfig::new(3).hidden(4).order(1).sample_steps(40), 1.0, 0);
    let given =
        |context: [f64; 3], count| Array2::from_shape_fn((count, 3), |(_, cell)| context[cell]);
    let log_prob = |context| {
        model
            .estimate(&Given::new(&rows, &given(context, 8)).unwrap(), Effort::default())
            .unwrap()
            .log_prob
    };
    for context in [[0.0; 3], [1.0, 0.0, 1.0]] {
        laws::normalised(model.domain(), |_| Ok(log_prob(context))).unwrap();
        laws::frequencies(
            model.domain(),
            |_| Ok(log_prob(context)),
            &model.sample_given(given(context, 5000).view(), rng).unwrap(),
        )
        .unwrap();
    }
    assert_ne!(log_prob([0.0; 3]), log_prob([1.0; 3]));
}

#[test]
fn annealing_each_rows_z_agrees_with_enumerating_it() {
    let (model, rng) =
        (random(ConditionalRbmConfig::new(14).hidden(14).order(1), 0.5, 0), &mut Rng::seeded(0));
    let sequence = model.sample_sequences(1, 6, rng).unwrap().remove_axis(Axis(0));
    let (history, weights) = (model.history(sequence.view()), model.weights());
    let annealed =
        model.estimate(&Given::new(&sequence, &history).unwrap(), Effort::samples(64)).unwrap();
    assert!(annealed.kind == Kind::Estimate && annealed.reverse_gap.unwrap().abs() < 0.3);
    for step in 0..6 {
        let (mut rbm, earlier) = (
            random(RbmConfig::new(14).hidden(14), 0.0, 0),
            Var::from(&history).slice(0, step..step + 1),
        );
        let moved = |side: &str| {
            &weights[&format!("{side}_bias")]
                + earlier.matmul(&weights[&format!("to_{side}")]).reshape([14])
        };
        rbm.parameters_mut()
            .into_iter()
            .zip([weights["weight"].clone(), moved("visible"), moved("hidden")])
            .for_each(|(to, from)| *to = from);
        assert_abs_diff_eq!(
            annealed.log_prob[step],
            rbm.estimate(&sequence, Effort::default()).unwrap().log_prob[step],
            epsilon = 0.15
        );
    }
}

#[test]
fn the_conditional_rbm_learns_a_rule_that_needs_two_earlier_steps() {
    // One bit goes round three places, and each place lasts two steps.
    let (sequence, rng) = (
        Array2::from_shape_fn((600, 3), |(step, cell)| f32::from(step / 2 % 3 == cell)),
        &mut Rng::seeded(0),
    );
    let model = ConditionalRbmConfig::new(3).hidden(4).k(2).sample_steps(20).build(rng).unwrap();
    let history = model.history(sequence.view());
    assert_eq!(history.row(2).to_vec(), [1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);
    let data = Given::new(&sequence, &history).unwrap();
    let model = train(model, &data, 0.05, 100);
    assert!(model.estimate(&data, Effort::default()).unwrap().nll() < 0.1);
    let made = model.sample_sequences(20, 16, rng).unwrap();
    let repeats = (0..20).filter(|&sequence| {
        (0..3).all(|cell| made[[sequence, 9, cell]] == made[[sequence, 15, cell]])
    });
    assert!(repeats.count() >= 15);
}
