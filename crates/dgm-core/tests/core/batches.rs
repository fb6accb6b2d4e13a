//! Tokens, lengths, shapes, conditions and a second data set, from the data to a trained model.

use approx::assert_abs_diff_eq;
use dgm_core::ndarray::{Array, Array2, Array4, Axis, array};
use dgm_core::prelude::*;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{Context, Dataset, Domain, Param, Result, Var, laws, module};

/// Tokens 0 and 1. The number 2 stands for the start, and for the end.
const EDGE: usize = 2;
const LONGEST: usize = 3;

/// A Markov chain of tokens, which must end after `LONGEST` of them.
struct Bigram {
    logits: Param<f64>,
}
module!(Bigram<f64> { logits: "logits" });

fn bigram(seed: u64) -> Bigram {
    Bigram { logits: Param(laws::normal([EDGE + 1, EDGE + 1], &mut Rng::seeded(seed))) }
}

impl Model<f64> for Bigram {
    fn domain(&self) -> Domain {
        Domain::tokens(LONGEST, EDGE)
    }
}

impl Density<f64> for Bigram {
    fn log_density(&self, x: &Var<f64>, context: &mut Context<f64>) -> Var<f64> {
        let (rows, steps) = (x.rows(), x.shape()[1]);
        let tokens = context.one_hot_tokens(EDGE + 1);
        let edge = Var::from_fn([EDGE + 1], |token| f64::from(token == EDGE));
        let before = Var::concat(&[&edge.broadcast_to([rows, 1, EDGE + 1]), &tokens], 1);
        let past_end = (1.0 - context.mask(steps + 1)).reshape([rows, steps + 1, 1]);
        let is_free = Var::from_fn([steps + 1, 1], |step| f64::from(step < LONGEST));
        let next = (tokens.pad(1, 0, 1) + past_end * edge) * is_free;
        (before.matmul(&self.logits.log_softmax(1)) * next).sum_each_row()
    }
}

impl Sample<f64> for Bigram {
    fn draw(&self, context: &mut Context<f64>) -> Var<f64> {
        let (noise, odds) = (context.uniform(LONGEST), self.logits.log_softmax(1).exp());
        let mut tokens = Array2::zeros((context.rows(), LONGEST));
        let mut lengths = vec![0; context.rows()];
        for (row, length) in lengths.iter_mut().enumerate() {
            let mut last = EDGE;
            for (step, &u) in noise.matrix().row(row).iter().enumerate() {
                let [zero, one] = [0, 1].map(|token| odds.matrix()[[last, token]]);
                last = usize::from(u > zero) + usize::from(u > zero + one);
                if last == EDGE {
                    break;
                }
                (tokens[[row, step]], *length) = (last, step + 1);
            }
        }
        context.set_tokens(tokens);
        context.set_lengths(lengths);
        Var::zeros([context.rows(), LONGEST, 0])
    }
}

impl Trainable<f64> for Bigram {
    fn step(&mut self, step: &mut Step<f64>) -> Result<()> {
        step.maximise_likelihood(self, LONGEST)
    }

    fn validation_loss(&self, data: &dyn Dataset<f64>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(0.05).shards(2)
    }
}

fn every_sequence() -> Sequences<f64> {
    let of_length = |length: usize| {
        (0..1_usize << length).map(move |bits| Vec::from_iter((0..length).map(|t| bits >> t & 1)))
    };
    Sequences::of_tokens((0..=LONGEST).flat_map(of_length))
}

#[test]
fn the_probabilities_of_all_sequences_sum_to_one_whatever_their_padding_and_samples_follow_them() {
    let (model, all) = (bigram(0), every_sequence());
    let probabilities = model.log_prob(&all).unwrap().exp();
    assert_abs_diff_eq!(probabilities.sum(), 1.0, epsilon = 1e-12);
    let samples = model.sample_sequences(20_000, None, &mut Rng::seeded(1)).unwrap();
    for (tokens, probability) in all.tokens().iter().zip(probabilities) {
        let alone = model.log_prob(&Sequences::of_tokens([tokens.clone()])).unwrap()[0];
        assert_abs_diff_eq!(alone.exp(), probability, epsilon = 1e-12);
        let count = samples.tokens().iter().filter(|sample| *sample == tokens).count();
        assert_abs_diff_eq!(count as f64 / 20_000.0, probability, epsilon = 0.012);
    }
}

#[test]
fn the_trainer_recovers_a_model_of_tokens_in_shards_and_over_a_resume() {
    let (truth, rng) = (bigram(0), &mut Rng::seeded(2));
    let (data, mut model) = (truth.sample_sequences(3000, None, rng).unwrap(), bigram(1));
    let history = Trainer::new().epochs(15).fit(&mut model, &data, rng).unwrap();
    assert_eq!(history.valid_rows, 300);
    let [found, expected] = [&model, &truth].map(|m| m.log_prob(&every_sequence()).unwrap().exp());
    assert_abs_diff_eq!(found, expected, epsilon = 0.03);
    laws::sharding(|| Ok(bigram(1)), &every_sequence()).unwrap();
    laws::reproducible(|| Ok(bigram(1)), &truth.sample_sequences(400, None, rng).unwrap(), 3)
        .unwrap();
}

#[test]
fn a_sequence_keeps_its_fields_and_its_noise_in_any_batch() {
    let events = Sequences::of_values([array![[0.5], [1.5], [2.5]], array![[7.0]], array![[7.0]]]);
    let events = events.unwrap().with_tokens([vec![1, 0, 2], vec![2], vec![0]]).unwrap();
    let fetch = |rows: &[usize]| {
        let mut context = Context::<f64>::at(0, 0..rows.len());
        let x = events.batch(rows, &mut context);
        context.key_by_content(3, &x);
        (x, context)
    };
    let (x, mut context) = fetch(&[0, 1, 2]);
    assert_eq!(x.flatten_rows().matrix().row(1), array![7.0, 0.0, 0.0]);
    let (noise, alone) = (context.uniform(1), fetch(&[1]).1.uniform(1).item());
    assert!(noise.values()[1] == alone && noise.values()[2] != alone);
    let derived = context.repeated(2).select(&[3, 0]);
    assert_eq!(derived.tokens().unwrap(), array![[2, 0, 0], [1, 0, 2]]);
    assert_eq!(derived.mask(3).values(), [1.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
}

/// Unit Gaussians on 2×3 images of two channels, whose means are a grey image times `colour`.
struct Tint {
    colour: Param<f64>,
}
module!(Tint<f64> { colour: "colour" });

fn tint(colour: [f64; 2]) -> Tint {
    Tint { colour: Param(Var::from_fn([2], |channel| colour[channel])) }
}

impl Tint {
    fn mean(&self, context: &Context<f64>) -> Var<f64> {
        context.condition().unwrap() * &*self.colour
    }
}

impl Model<f64> for Tint {
    fn domain(&self) -> Domain {
        Domain::shaped([2, 3, 2], Support::Real).given([2, 3, 1])
    }
}

impl Density<f64> for Tint {
    fn log_density(&self, x: &Var<f64>, context: &mut Context<f64>) -> Var<f64> {
        (x - self.mean(context))
            .square()
            .affine(-0.5, -0.5 * std::f64::consts::TAU.ln())
            .sum_each_row()
    }
}

impl Sample<f64> for Tint {
    fn draw(&self, context: &mut Context<f64>) -> Var<f64> {
        self.mean(context) + context.normal(12).reshape([context.rows(), 2, 3, 2])
    }
}

impl Trainable<f64> for Tint {
    fn step(&mut self, step: &mut Step<f64>) -> Result<()> {
        step.maximise_likelihood(self, 6)
    }

    fn validation_loss(&self, data: &dyn Dataset<f64>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(0.1)
    }
}

fn images(count: usize, channels: usize, seed: u64) -> Array4<f64> {
    let values = laws::normal::<f64>([count, 2, 3, channels], &mut Rng::seeded(seed));
    values.view().into_dimensionality().unwrap().to_owned()
}

#[test]
fn a_model_of_images_given_images_takes_them_shaped_flat_or_strided() {
    let (greys, rng) = (images(1000, 1, 0), &mut Rng::seeded(1));
    let flat = tint([2.0, -1.0]).sample_conditional(&greys, 1, rng).unwrap();
    let (mut model, data) = (tint([0.0; 2]), Given::new(&flat, &greys).unwrap());
    Trainer::new().epochs(20).fit(&mut model, &data, rng).unwrap();
    assert_abs_diff_eq!(model.colour.values(), &[2.0, -1.0][..], epsilon = 0.06);
    let shaped = flat.to_shape((1000, 2, 3, 2)).unwrap();
    let strided = shaped.t().as_standard_layout().into_owned().reversed_axes();
    let flat_greys = greys.to_shape((1000, 6)).unwrap();
    for other in [Given::new(&shaped, &greys), Given::new(&strided, &flat_greys)] {
        assert_eq!(model.log_prob(&other.unwrap()).unwrap(), model.log_prob(&data).unwrap());
    }
    laws::sharding(|| Ok(tint([0.0; 2])), &Given::new(&shaped, &greys).unwrap()).unwrap();
}

#[test]
fn one_condition_broadcasts_and_the_gradient_of_a_gaussian_points_to_its_mean() {
    let (model, x, grey) = (tint([2.0, -1.0]), images(300, 2, 0), images(1, 1, 1));
    let mean = (&grey * &array![2.0, -1.0]).flatten().into_owned();
    let expected = &mean - &x.to_shape((300, 12)).unwrap();
    let one_axis = grey.flatten();
    for data in [Given::new(&x, &grey), Given::new(&x, &one_axis)] {
        assert_abs_diff_eq!(
            model.grad_log_prob(&data.unwrap()).unwrap(),
            expected,
            epsilon = 1e-12
        );
    }
    let samples = model.sample_conditional(&grey, 5000, &mut Rng::seeded(2)).unwrap();
    assert_abs_diff_eq!(samples.mean_axis(Axis(0)).unwrap(), mean, epsilon = 0.06);
}

/// Moves the rows of a second data set onto those of the first, by matching their means.
struct Shift {
    by: Param<f64>,
}
module!(Shift<f64> { by: "by" });

impl Model<f64> for Shift {
    fn domain(&self) -> Domain {
        Domain::new(1, Support::Real).given([1])
    }
}

impl Trainable<f64> for Shift {
    fn step(&mut self, step: &mut Step<f64>) -> Result<()> {
        let loss = |model: &Self, x: &Var<f64>, context: &mut Context<f64>| {
            Loss::mean(&(context.condition().unwrap() + &*model.by - x).square())
        };
        step.minimise(Phase::new("distance").independent_rows(1), self, |all| all, loss)
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(0.05).batch(64)
    }
}

#[test]
fn a_step_draws_on_a_second_data_set_of_another_size_reproducibly() {
    let column =
        |rows, first: f64| Array::from_shape_fn((rows, 1), |(row, _)| first + (row % 2) as f64);
    let (targets, sources) = (column(300, 3.0), column(14, 1.0));
    let data = Given::unpaired(&targets, &sources).unwrap();
    let build = || Ok(Shift { by: Param(Var::zeros([1])) });
    let mut model = build().unwrap();
    Trainer::new().epochs(60).fit(&mut model, &data, &mut Rng::seeded(0)).unwrap();
    assert_abs_diff_eq!(model.by.item(), 2.0, epsilon = 0.08);
    laws::sharding(build, &data).unwrap();
    laws::reproducible(build, &data, 4).unwrap();

    // One row meets each of the others about as often.
    let context = &mut Context::at(0, 0..4000);
    data.batch(&[0; 4000], context);
    assert_abs_diff_eq!(context.condition().unwrap().mean().item(), 1.5, epsilon = 0.03);
}

#[test]
fn a_batch_that_a_model_cannot_take_is_refused_with_the_reason() {
    let (words, colours, rng) = (bigram(0), tint([0.0; 2]), &mut Rng::seeded(0));
    let (x, grey) = (images(4, 2, 0), images(4, 1, 0));
    let turned = [&x, &grey].map(|all| all.view().permuted_axes([0, 2, 1, 3]));
    let steps = |features| Sequences::of_values([Array2::zeros((2, features))]).unwrap();
    let refusals = [
        (words.log_prob(&Sequences::of_tokens([[0, 1], [1, 2]])).err(), "row 2, step 2 is token 2"),
        (
            words.log_prob(&Sequences::of_tokens([[0; 4]])).err(),
            "4 steps, but the model takes at most 3",
        ),
        (words.log_prob(&steps(0)).err(), "takes tokens, but the rows have none"),
        (words.log_prob(&x).err(), "the sequences have shape [2, 3, 2]"),
        (words.sample(1, rng).err(), "`sample_sequences`"),
        (words.grad_log_prob(&every_sequence()).err(), "no gradient"),
        (colours.log_prob(&steps(6)).err(), "takes no sequences"),
        (colours.sample_sequences(1, None, rng).err(), "makes no sequences"),
        (colours.log_prob(&x).err(), "0 conditions, but the model takes 6"),
        (
            colours.log_prob(&Given::new(&turned[0], &grey).unwrap()).err(),
            "rows have shape [3, 2, 2]",
        ),
        (colours.sample_conditional(&turned[1], 1, rng).err(), "conditions have shape [3, 2, 1]"),
        (colours.sample_conditional(&grey, usize::MAX, rng).err(), "not enough memory"),
        (Given::new(&x, &images(2, 1, 0)).err(), "or one for all"),
        (Given::unpaired(&x, &array![[1.0], [f64::NAN]]).err(), "row 2, column 1 is NaN"),
        (steps(1).with_tokens([[0]]).err(), "needs one token"),
        (Sequences::of_values([array![[1.0]], array![[1.0, 2.0]]]).err(), "another have 2"),
    ];
    for (error, expected) in refusals {
        let error = error.expect(expected).to_string();
        assert!(error.contains(expected), "{error}");
    }
}
