//! Every model of the family against the laws of an exact autoregressive model.

use approx::assert_abs_diff_eq;
use dgm_ar::prelude::*;
use dgm_ar::*;
use dgm_core::dist::{Output, OutputKind};
use dgm_core::ndarray::{Array2, Axis, array};
use dgm_core::{Context, Distribution, Given, Var, laws};
use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, Strategy, any, prop_oneof, proptest};
use proptest::test_runner::RngSeed;

type V = Var<f64>;

fn random<C: Config>(config: &C, seed: u64) -> C::Model<f64> {
    let rng = &mut Rng::seeded(seed);
    let mut model = config.build_as(rng).unwrap();
    laws::randomise(&mut model, 0.35, rng);
    model
}

/// The laws that need no order. Returns some samples, with the noise that made them.
fn check_distribution<C>(config: &C, seed: u64) -> (V, Context<f64>)
where
    C: Config<Model<f64>: Distribution<f64> + Trainable<f64> + Persist<f64>>,
{
    let (mut model, rng) = (random(config, seed), &mut Rng::seeded(seed));
    laws::distribution(&model as &dyn Distribution<f64>, rng).unwrap();
    laws::persistence(&model).unwrap();
    let context = Context::new(5, rng);
    let x = model.draw(&mut context.clone());
    laws::parameter_gradients(&mut model as &mut dyn Distribution<f64>, |model| {
        model.log_density(&x, &mut context.clone())
    })
    .unwrap();
    laws::sharding(|| Ok(random(config, seed)), &x.to_matrix()).unwrap();
    (x, context)
}

/// No output sees its own or a later input, and `x`, from the cached sampler, is what a full pass
/// for each cell makes of the same noise.
fn check_order(
    conditionals: &dyn Fn(&V) -> V,
    output: Output,
    (x, mut context): (V, Context<f64>),
) {
    laws::autoregressive(conditionals, &x).unwrap();
    let (width, count) = (x.columns(), output.parameters());
    let plain = (0..width).fold(V::zeros(x.shape()), |x, i| {
        let cells =
            output.draw(&conditionals(&x).slice(1, i * count..(i + 1) * count), &mut context);
        x + cells.pad(1, i, width - i - 1)
    });
    laws::agree("cached sampler", x.values(), plain.values(), 1e-9).unwrap();
}

fn check_raster<C: Config<Model<f64> = Raster<f64, C>>>(config: &C, seed: u64, enumerable: bool) {
    let (model, context) = (random(config, seed), Context::at(seed, 0..5));
    let samples = if enumerable {
        check_distribution(config, seed)
    } else {
        (model.draw(&mut context.clone()), context.clone())
    };
    check_order(&|x| model.conditionals(x, &context), model.output(), samples);
}

/// `(width, support, output)`, small enough to enumerate.
fn rows() -> impl Strategy<Value = (usize, Support, OutputKind)> {
    use OutputKind::{Categorical, Mixture};
    prop_oneof![
        3 => (1..7_usize).prop_map(|width| (width, Support::BINARY, Mixture)),
        1 => (1..4_usize).prop_map(|width| (width, Support::Levels(4), Categorical)),
        1 => (1..4_usize).prop_map(|width| (width, Support::Levels(5), Mixture)),
        1 => (1..3_usize).prop_map(|width| (width, Support::Real, Mixture)),
    ]
}

fn shape(height: usize, width: usize, channels: usize) -> ImageShape {
    ImageShape { height, width, channels }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn made_and_fvsbn((width, support, output) in rows(), hidden in vec(1..9_usize, 0..3), direct: bool, seed: u64) {
        // A linear map into ln σ gives tails too heavy for quadrature.
        let (hidden, direct) = if support == Support::Real { (vec![5], false) } else { (hidden, direct) };
        let config = MadeConfig::new(width, support).output(output).components(2).hidden(hidden).direct(direct).activation(Activation::Tanh);
        let made = random(&config, seed);
        check_order(&|x| made.conditionals(x), made.output(), check_distribution(&config, seed));
    }

    #[test]
    fn ensembles_of_masks_and_orders(width in 1..5_usize, levels in 2..4_usize, [shuffle, direct] in any::<[bool; 2]>(), seed: u64) {
        let config = MadeConfig::new(width, Support::Levels(levels)).components(1).hidden(vec![6, 5]).activation(Activation::Elu);
        check_distribution(&config.masks(3).shuffle(shuffle).direct(direct).dropout(0.2), seed);
    }

    #[test]
    fn nade_and_rnade((width, support, output) in rows(), sharing in 0..3_usize, rescale: bool, seed: u64) {
        let weights = match sharing {
            1 if support == Support::BINARY => Sharing::Tied,
            2 if support != Support::Real => Sharing::Untied,
            _ => Sharing::Shared,
        };
        let config = NadeConfig::new(width, support).hidden(7).output(output).components(2).weights(weights);
        let config = config.rescale(rescale && weights != Sharing::Untied);
        let nade = random(&config, seed);
        check_order(&|x| nade.conditionals(x), nade.output(), check_distribution(&config, seed));
    }

    #[test]
    fn orderless_nade_and_nade_k(width in 1..6_usize, hidden in vec(2..7_usize, 1..4), k in 1..3_usize, orders in 1..4_usize, seed: u64) {
        check_distribution(&OrderlessNadeConfig::new(width).hidden(hidden).activation(Activation::Tanh).k(k).orders(orders), seed);
    }
}

#[test]
fn conv_nade() {
    check_distribution(
        &ConvNadeConfig::new(shape(3, 2, 1)).channels(vec![2, 3]).dense(3).orders(2),
        0,
    );
}

#[test]
fn the_models_of_images() {
    let cases = [
        (shape(2, 3, 1), Support::BINARY, OutputKind::Mixture, true),
        (shape(2, 1, 2), Support::Levels(3), OutputKind::Mixture, true),
        (shape(1, 1, 3), Support::Levels(3), OutputKind::Categorical, true),
        (shape(7, 9, 1), Support::BINARY, OutputKind::Mixture, false),
        (shape(5, 4, 3), Support::Levels(256), OutputKind::Mixture, false),
    ];
    for (seed, (shape, support, output, small)) in (0..).zip(cases) {
        let (head, dilations) = (vec![3], vec![1, 2]);
        let plain = PixelCnnConfig::new(shape, support)
            .channels(3)
            .dilations(dilations.clone())
            .head(head.clone());
        check_raster(&plain.output(output).components(2).residual(seed % 2 == 0), seed, small);
        let gated = GatedPixelCnnConfig::new(shape, support, 0)
            .channels(2)
            .dilations(dilations)
            .head(head.clone());
        check_raster(&gated.output(output).components(2), seed, small);
        for recurrence in [Recurrence::Row, Recurrence::Diagonal] {
            let rnn = PixelRnnConfig::new(shape, support)
                .recurrence(recurrence)
                .channels(2)
                .units(3)
                .layers(2)
                .head(head.clone());
            check_raster(&rnn.output(output).components(2), seed, small);
        }
    }
}

fn small_wavenet(width: usize, levels: usize) -> WaveNetConfig {
    WaveNetConfig::new(width, Support::Levels(levels))
        .channels(2)
        .dilations(vec![1, 2, 4])
        .head(vec![3])
        .components(2)
}

#[test]
fn wavenet() {
    check_raster(&small_wavenet(4, 3), 0, true);
    check_raster(&small_wavenet(4, 3).output(OutputKind::Categorical), 1, true);
    check_raster(&small_wavenet(40, 256), 2, false);
}

#[test]
fn a_long_clip_scores_in_stretches_as_it_does_whole() {
    let (short, long) =
        (random(&small_wavenet(10, 256), 0), random(&small_wavenet(20_000, 256), 0));
    let clip = short.sample_clips(1, 20_000, &mut Rng::seeded(0)).unwrap();
    assert_abs_diff_eq!(
        short.clip_log_prob(clip.as_slice().unwrap()).unwrap(),
        long.log_prob(&clip).unwrap()[0],
        epsilon = 1e-6
    );
    assert!(short.clip_log_prob(&[256.0]).is_err());
}

/// How many earlier pixels the one at the bottom left of a wide image does not see.
fn blind_pixels<C: Config<Model<f64> = Raster<f64, C>>>(config: C) -> usize {
    let (model, x) = (random(&config, 0), laws::normal([1, 24], &mut Rng::seeded(0)));
    let jacobians = laws::jacobians(|x| model.conditionals(x, &Context::at(0, 0..1)), &x);
    (0..16).filter(|&pixel| jacobians[[0, 16, pixel]] == 0.0).count()
}

#[test]
fn the_gated_and_diagonal_models_have_no_blind_spot() {
    let (shape, bits) = (shape(3, 8, 1), Support::BINARY);
    assert!(blind_pixels(PixelCnnConfig::new(shape, bits).dilations(vec![1; 8])) > 0);
    assert!(blind_pixels(PixelRnnConfig::new(shape, bits)) > 0);
    assert_eq!(
        blind_pixels(GatedPixelCnnConfig::new(shape, bits, 0).channels(4).dilations(vec![1; 4])),
        0
    );
    assert_eq!(
        blind_pixels(
            PixelRnnConfig::new(shape, bits)
                .recurrence(Recurrence::Diagonal)
                .channels(4)
                .units(4)
                .layers(1)
        ),
        0
    );
}

#[test]
fn each_class_has_a_distribution_of_its_own() {
    let model = random(
        &GatedPixelCnnConfig::new(shape(2, 2, 1), Support::BINARY, 2)
            .channels(4)
            .dilations(vec![1, 1]),
        0,
    );
    let given = |class: usize, rows: usize| {
        Array2::from_shape_fn((rows, 2), |(_, column)| f64::from(column == class))
    };
    let log_prob =
        |class, rows: &Array2<f64>| model.log_prob(&Given::new(rows, &given(class, rows.nrows()))?);
    for class in 0..2 {
        let samples = model.sample_given(given(class, 20_000).view(), &mut Rng::seeded(0)).unwrap();
        laws::normalised(model.domain(), |rows| log_prob(class, rows)).unwrap();
        laws::frequencies(model.domain(), |rows| log_prob(class, rows), &samples).unwrap();
        assert!(
            laws::frequencies(model.domain(), |rows| log_prob(1 - class, rows), &samples).is_err()
        );
    }
    assert!(model.sample(1, &mut Rng::seeded(0)).unwrap_err().to_string().contains("conditions"));
}

#[test]
fn an_image_is_completed_from_its_conditional_and_only_at_its_end() {
    let model = random(&PixelCnnConfig::new(shape(2, 2, 1), Support::BINARY).channels(4), 0);
    let top = Array2::from_shape_fn((20_000, 4), |(_, cell)| [1.0, 0.0, f64::NAN, f64::NAN][cell]);
    let completed = model.impute_at_random(&top, &mut Rng::seeded(0)).unwrap();
    let conditional = |rows: &Array2<f64>| {
        let joint =
            model.log_prob(rows)?.exp() * rows.map_axis(Axis(1), |row| row[0] * (1.0 - row[1]));
        Ok((&joint / joint.sum()).ln())
    };
    laws::frequencies(model.domain(), conditional, &completed).unwrap();
    let error = model.impute(&array![[1.0, f64::NAN, 0.0, 1.0]]).unwrap_err().to_string();
    assert!(error.contains("row 1, column 2") && error.contains("orderless-nade"));
}

#[test]
fn the_any_order_loss_is_the_nll_averaged_over_all_orders() {
    let (model, x) = (
        random(&OrderlessNadeConfig::new(3).hidden(vec![6]), 0),
        V::from(&array![[1.0, 0.0, 1.0]]),
    );
    let nll = |order: [usize; 3]| -> f64 {
        let term = |turn: usize| {
            let known = V::from_fn([1, 3], |cell| f64::from(order[..turn].contains(&cell)));
            let [logit, cell] =
                [model.conditionals(&x, &known, &mut Context::at(0, 0..1)), x.clone()]
                    .map(|all| all.slice(1, order[turn]..order[turn] + 1));
            -logit.bernoulli_log_prob(&cell).item()
        };
        (0..3).map(term).sum()
    };
    let mean = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]
        .map(nll)
        .iter()
        .sum::<f64>()
        / 6.0;
    let estimate = model
        .order_averaged_nll(&x.repeat_rows(200_000), &mut Context::at(0, 0..200_000))
        .mean()
        .item();
    assert_abs_diff_eq!(estimate, mean, epsilon = 0.01);
    // The ensemble averages the probabilities of whole rows.
    let mixed =
        (0..8).map(|index| (-nll(model.order(index).try_into().unwrap())).exp()).sum::<f64>() / 8.0;
    assert_abs_diff_eq!(model.log_prob(&x.to_matrix()).unwrap()[0], mixed.ln(), epsilon = 1e-10);
}

#[test]
fn an_orderless_nade_fills_any_cell_from_the_others() {
    // The third bit is the exclusive-or of the first two.
    let rows = Array2::from_shape_fn((400, 3), |(row, cell)| {
        [row & 1, row >> 1 & 1, (row ^ row >> 1) & 1][cell] as f32
    });
    let rng = &mut Rng::seeded(0);
    let mut model = OrderlessNadeConfig::new(3).hidden(vec![32]).build(rng).unwrap();
    Trainer::new().epochs(600).fit(&mut model, &rows, rng).unwrap();
    let holed = |gaps: fn(usize, usize) -> bool| {
        Array2::from_shape_fn(rows.dim(), |(row, cell)| {
            if gaps(row, cell) { f32::NAN } else { rows[[row, cell]] }
        })
    };
    assert_eq!(model.impute(&holed(|row, cell| cell == row % 3)).unwrap(), rows);
    let drawn = model.impute_at_random(&holed(|row, cell| cell != row % 3), rng).unwrap();
    let consistent = drawn.outer_iter().filter(|row| row.sum() % 2.0 == 0.0).count();
    assert!(
        consistent > 380
            && drawn != rows
            && (0..400).all(|row| drawn[[row, row % 3]] == rows[[row, row % 3]])
    );
}

fn bits(rows: usize, width: usize) -> Array2<f32> {
    laws::normal::<f32>([rows, width], &mut Rng::seeded(0)).to_matrix().mapv(|x| f32::from(x > 0.5))
}

#[test]
fn masked_weights_stay_zero_through_weight_decay_and_loading() {
    let rng = &mut Rng::seeded(0);
    let mut model = PixelCnnConfig::new(shape(4, 4, 1), Support::BINARY)
        .channels(4)
        .dilations(vec![1])
        .build(rng)
        .unwrap();
    Trainer::new()
        .settings(TrainSettings::new().weight_decay(1.0))
        .epochs(20)
        .fit(&mut model, &bits(50, 16), rng)
        .unwrap();
    let weights = PixelCnn::<f32>::from_bytes(&model.to_file().unwrap().to_bytes().unwrap())
        .unwrap()
        .weights();
    let (live, masked) = weights["trunk.layers.0.weight"].values().split_at(5 * 4 * 4);
    assert!(live.iter().all(|&weight| weight != 0.0) && masked.iter().all(|&weight| weight == 0.0));

    let mut made = MadeConfig::new(5, Support::BINARY).hidden(vec![4]).build(rng).unwrap();
    Trainer::new().epochs(20).fit(&mut made, &bits(50, 5), rng).unwrap();
    let first = made.weights()["network.0.weight"].to_matrix();
    assert!(first.indexed_iter().all(|((input, unit), &weight)| (weight == 0.0) == (input > unit)));
}

#[test]
fn training_is_reproducible() {
    fn check<C: Config<Model<f32>: Trainable<f32>>>(config: C, rows: usize) {
        let build = || config.build(&mut Rng::seeded(0));
        laws::reproducible(build, &bits(rows, build().unwrap().domain().width), 4).unwrap();
    }
    check(MadeConfig::new(200, Support::BINARY).masks(2).shuffle(true).dropout(0.1), 300);
    check(NadeConfig::new(50, Support::BINARY).hidden(40), 300);
    check(OrderlessNadeConfig::new(20).hidden(vec![16]), 300);
    check(
        GatedPixelCnnConfig::new(shape(14, 14, 1), Support::BINARY, 0)
            .channels(8)
            .dilations(vec![1]),
        150,
    );
}

#[test]
fn a_value_outside_the_support_is_named() {
    let made = MadeConfig::new(2, Support::BINARY).build(&mut Rng::seeded(0)).unwrap();
    let error = made.log_prob(&array![[0.0, 1.0], [1.0, 0.5]]).unwrap_err();
    assert_eq!(error.to_string(), "row 2, column 2 is 0.5, but the model takes only 0 and 1");
}

#[test]
fn sixteen_threads_score_as_one_does() {
    let (made, rows) = (
        std::sync::Arc::new(random(&MadeConfig::new(9, Support::BINARY), 0)),
        laws::all_rows(9, 2),
    );
    let expected = made.log_prob(&rows).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| assert_eq!(made.clone().log_prob(&rows).unwrap(), expected));
        }
    });
}
