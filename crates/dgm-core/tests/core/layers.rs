use approx::assert_abs_diff_eq;
use dgm_core::laws::{self, normal};
use dgm_core::ndarray::{Array4, Axis, Ix4, array};
use dgm_core::nn::{BatchNorm, Embedding, LayerNorm, LstmCell};
use dgm_core::train::{Loss, Phase, Step, TrainState};
use dgm_core::{
    Activation, Context, ConvKernel, Dataset, Domain, Init, Model, Module, Network, Result, Rng,
    Support, TrainSettings, Trainable, Var, module,
};
use proptest::collection::vec;
use proptest::prelude::{Strategy, proptest};

type V = Var<f64>;

fn windows() -> impl Strategy<Value = ConvKernel> {
    (vec([-2..=2_isize, -2..=2_isize], 1..6), 1..3_usize, 1..4_usize).prop_map(
        |(taps, dilation, stride)| ConvKernel::new(taps).dilated(dilation).strided(stride),
    )
}

fn by_loops(x: &V, w: &V, window: &ConvKernel) -> Array4<f64> {
    let (x, w, stride) =
        (x.view().into_dimensionality::<Ix4>().unwrap(), w.matrix(), window.stride());
    let (n, height, width, channels) = x.dim();
    Array4::from_shape_fn(
        (n, height.div_ceil(stride), width.div_ceil(stride), w.ncols()),
        |(image, y, column, output)| {
            let term = |row: usize| {
                let [down, across] = window.taps()[row / channels];
                let at = [
                    image,
                    (y * stride).checked_add_signed(down)?,
                    (column * stride).checked_add_signed(across)?,
                    row % channels,
                ];
                Some(x.get(at)? * w[[row, output]])
            };
            (0..w.nrows()).filter_map(term).sum()
        },
    )
}

fn check_convolution(
    window: &ConvKernel,
    [n, height, width, inputs, outputs]: [usize; 5],
    seed: u64,
) -> dgm_core::laws::Verdict {
    let rng = &mut Rng::seeded(seed);
    let x: V = normal([n, height, width, inputs], rng).traced();
    let w: V = normal([window.taps().len() * inputs, outputs], rng).traced();
    let y = x.conv(&w, None, Activation::Identity, window);
    assert_abs_diff_eq!(y.view(), by_loops(&x, &w, window).into_dyn(), epsilon = 1e-9);
    // A linear map's value at any probe is that probe's product with its gradient.
    let (g, x_probe, w_probe) =
        (normal(y.shape(), rng), normal(x.shape(), rng), normal(w.shape(), rng));
    let gradients = (y * &g).gradients(&[&x, &w]);
    let paired = |x: &V, w: &V| (V::from(&by_loops(x, w, window)) * &g).sum().item();
    assert_abs_diff_eq!(
        (&gradients[0] * &x_probe).sum().item(),
        paired(&x_probe, &w),
        epsilon = 1e-7
    );
    assert_abs_diff_eq!(
        (&gradients[1] * &w_probe).sum().item(),
        paired(&x, &w_probe),
        epsilon = 1e-7
    );
    laws::agree(
        "transposed",
        g.conv_transposed(&w, window, [height, width]).values(),
        gradients[0].values(),
        1e-12,
    )
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    // Large enough for several blocks, and for threads.
    #[test]
    fn convolutions_match_loops_and_their_gradients_are_adjoint(
        window in windows(), [n, height, width] in [1..6_usize, 1..40, 1..40], [inputs, outputs] in [1..40_usize, 1..20], seed: u64,
    ) {
        check_convolution(&window, [n, height, width, inputs, outputs], seed)?;
    }
}

proptest! {
    #![proptest_config(crate::seeded(6))]

    #[test]
    fn halving_convolutions_of_many_channels_match_loops(
        [n, height, width] in [1..24_usize, 5..22, 5..22], [inputs, outputs] in [16..28_usize, 16..28], seed: u64,
    ) {
        check_convolution(&ConvKernel::halving(), [n, height, width, inputs, outputs], seed)?;
    }

    #[test]
    fn square_convolutions_of_many_channels_match_loops(
        [n, height, width] in [1..24_usize, 3..15, 3..15], [inputs, outputs] in [12..40_usize, 12..40], seed: u64,
    ) {
        check_convolution(&ConvKernel::square(3), [n, height, width, inputs, outputs], seed)?;
    }

    #[test]
    fn convolutions_have_three_orders_of_derivatives(window in windows(), outputs in 1..4_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let inputs = [normal([1, 3, 2, 2], rng), normal([window.taps().len() * 2, outputs], rng) * 0.3, normal([outputs], rng)];
        let there_and_back = |x: &[V]| x[0].conv(&x[1], Some(&x[2]), Activation::Tanh, &window).conv_transposed(&x[1], &window, [3, 2]);
        laws::derivatives(&there_and_back, &inputs, 3)?;
    }

    #[test]
    fn the_fused_prefix_network_is_its_definition(n in 1..130_usize, width in 1..30_usize, hidden in 1..50_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let x: V = normal([n, width], rng).relu();
        let [w, v, c] = [normal([width, hidden], rng), normal([width, hidden], rng), normal([hidden], rng)].map(|var: V| var.traced());
        let g = normal([n, width], rng);
        for activation in [Activation::Sigmoid, Activation::Relu] {
            let [fused, plain] = [x.clone(), x.traced()].map(|x| x.prefix_network(&w, &v, &c, activation) * &g);
            laws::agree("value", fused.values(), plain.values(), 1e-9)?;
            for (found, expected) in fused.gradients(&[&w, &v, &c]).iter().zip(plain.gradients(&[&w, &v, &c])) {
                laws::agree("gradient", found.values(), expected.values(), 1e-9)?;
            }
            laws::autoregressive(|x| x.prefix_network(&w, &v, &c, activation), &x.slice(0, 0..1))?;
        }
    }
}

/// The relative errors in `f32` of a convolution of images of `size`, and of its two gradients.
fn rounding_errors(kernel: &ConvKernel, [height, width]: [usize; 2]) -> [f64; 3] {
    let rng = &mut Rng::seeded(0);
    let [x, w, bias]: [Var<f32>; 3] = [
        normal([5, height, width, 35], rng),
        normal([kernel.taps().len() * 35, 41], rng),
        normal([41], rng),
    ];
    let g = normal::<f32>(
        [5, height.div_ceil(kernel.stride()), width.div_ceil(kernel.stride()), 41],
        rng,
    );
    fn results<T: dgm_core::Real>(arrays: [&Var<f32>; 4], kernel: &ConvKernel) -> [Vec<f64>; 3] {
        let [x, w, bias, g] =
            arrays.map(|var| Var::<T>::from_fn(var.shape(), |i| var.values()[i].into()).traced());
        let y = x.conv(&w, Some(&bias), Activation::LeakyRelu, kernel);
        let gradients = (&y * g).gradients(&[&x, &w]);
        [&y, &gradients[0], &gradients[1]]
            .map(|var| var.values().iter().map(|value| value.widen()).collect())
    }
    let arrays = [&x.relu(), &w, &bias, &g];
    let (single, double) = (results::<f32>(arrays, kernel), results::<f64>(arrays, kernel));
    [0, 1, 2].map(|i| {
        let squares: f64 = single[i].iter().zip(&double[i]).map(|(a, b)| (a - b).powi(2)).sum();
        (squares / double[i].iter().map(|b| b * b).sum::<f64>()).sqrt()
    })
}

#[test]
fn convolutions_in_winograds_bases_and_their_gradients_are_accurate_to_a_few_ulps() {
    let (halving, square) = (ConvKernel::halving(), ConvKernel::square(3));
    for (kernel, size, bound) in [(&halving, [15, 16], 4e-7), (&square, [15, 16], 1.5e-6)] {
        let errors = rounding_errors(kernel, size);
        assert!(errors.iter().all(|&error| error < bound), "{size:?}: {errors:?}");
    }
}

#[test]
fn a_tiled_convolution_adds_its_bias_once_and_gives_an_image_the_same_bits_alone() {
    let rng = &mut Rng::seeded(0);
    for kernel in [ConvKernel::halving(), ConvKernel::square(3)] {
        let [x, w, bias]: [Var<f32>; 3] = [
            normal([20, 7, 8, 32], rng).relu(),
            normal([kernel.taps().len() * 32, 64], rng),
            normal([64], rng),
        ];
        let conv = |x: &Var<f32>, bias, activation| x.conv(&w, bias, activation, &kernel);
        let all = conv(&x, Some(&bias), Activation::Relu);
        let apart = (conv(&x, None, Activation::Identity) + &bias).relu();
        laws::agree("bias", all.values(), apart.values(), 1e-4).unwrap();
        let alone = conv(&x.slice(0, 13..14), Some(&bias), Activation::Relu);
        assert_eq!(alone.values(), all.slice(0, 13..14).values());
        assert_eq!(conv(&x.slice(0, 0..0), None, Activation::Relu).shape(), all.shape().with(0, 0));
    }
}

#[test]
fn a_tiled_convolution_follows_its_weights_when_they_change_in_place_or_their_buffer_is_reused() {
    let (rng, kernel) = (&mut Rng::seeded(0), ConvKernel::square(3));
    let x: V = normal([1, 8, 8, 32], rng);
    let check = |w: &V| {
        let y = x.conv(w, None, Activation::Identity, &kernel);
        assert_abs_diff_eq!(y.view(), by_loops(&x, w, &kernel).into_dyn(), epsilon = 1e-9);
    };
    for _ in 0..2 {
        let mut both: V = normal([2 * 9 * 32, 32], rng);
        for _ in 0..2 {
            [0, 9 * 32].into_iter().for_each(|top| check(&both.slice(0, top..top + 9 * 32)));
            both.values_mut()[5] += 1.0;
        }
    }
}

#[test]
fn a_tap_that_lies_far_outside_the_image_reads_zeros() {
    let kernel = ConvKernel::new([[0, 0], [-1 << 40, 1], [1, 1 << 40], [-3, -4]]);
    check_convolution(&kernel, [2, 3, 4, 2, 3], 0).unwrap();
}

#[test]
fn standardising_follows_its_formula_in_either_precision() {
    let rng = &mut Rng::seeded(0);
    for (width, centres) in [(3, true), (21, false), (130, true)] {
        let [x, g]: [V; 2] =
            [normal([300, width], rng).affine(2.0, 5.0).traced(), normal([300, width], rng)];
        let mean = |x: &V| x.sum_axis(1).reshape([300, 1]) / width as f64;
        let centred = if centres { &x - mean(&x) } else { x.clone() };
        let expected = &centred / (mean(&centred.square()) + 0.1).sqrt();
        let single = |x: &V| Var::<f32>::from_fn(x.shape(), |i| x.values()[i]);
        let narrow = single(&x).traced();
        let y = if centres { narrow.standardise(0.1) } else { narrow.rms_norm(0.1) };
        laws::agree("value", y.values(), single(&expected).values(), 1e-5).unwrap();
        let slope = single(&(expected * &g).gradients(&[&x])[0]);
        laws::agree(
            "gradient",
            (y * single(&g)).gradients(&[&narrow])[0].values(),
            slope.values(),
            1e-5,
        )
        .unwrap();
    }
    laws::derivatives(&|x| x[0].rms_norm(0.1) * x[0].standardise(0.2), &[normal([2, 3], rng)], 3)
        .unwrap();
}

#[test]
fn scaling_columns_is_broadcast_arithmetic_at_any_width() {
    let rng = &mut Rng::seeded(0);
    for width in 1..20 {
        let [x, scale, shift]: [Var<f32>; 3] =
            [normal([2003, width], rng), normal([width], rng), normal([width], rng)];
        assert_eq!(x.scale_columns(&scale, &shift).values(), (&x * &scale + &shift).values());
    }
}

#[test]
fn the_prefix_network_has_higher_derivatives_even_when_tied() {
    let rng = &mut Rng::seeded(0);
    let (x, inputs) = (normal([2, 3], rng), [normal([3, 2], rng), normal([2], rng)]);
    laws::derivatives(&|w| x.prefix_network(&w[0], &w[0], &w[1], Activation::Sigmoid), &inputs, 3)
        .unwrap();
}

fn init() -> Init {
    Init::new(&mut Rng::seeded(0))
}

#[test]
fn an_lstm_step_follows_its_formula() {
    let mut lstm = LstmCell::<f64>::new(2, 1, &mut init()).unwrap();
    *lstm.parameters_mut()[0] = V::from(&array![[1.0, 2.0, 3.0, 4.0], [0.5, 0.5, 0.5, 0.5]]);
    let [x, h, c] = [0.1, -0.4, 0.7].map(|value| V::full([1, 1], value));
    let (next, sigmoid) = (lstm.step(&[&x, &h], &c), |a: f64| 1.0 / (1.0 + (-a).exp()));
    let cell = 0.5 * 0.7 + sigmoid(-0.1) * 0.2_f64.tanh();
    assert_abs_diff_eq!(next.cell.item(), cell, epsilon = 1e-12);
    assert_abs_diff_eq!(next.hidden.item(), sigmoid(0.1) * cell.tanh(), epsilon = 1e-12);
    laws::derivatives(&|x| lstm.step(&[&x[0], &x[1]], &x[2]).hidden, &[x, h, c], 2).unwrap();
}

#[test]
fn an_embedding_looks_up_rows() {
    let mut embedding = Embedding::<f64>::new(3, 2, 1.0, &mut init()).unwrap();
    embedding.table.0 = V::from_fn([3, 2], |i| i as f64);
    let symbols = V::from(&array![[2.0, 0.0], [2.0, 1.0]]);
    assert_eq!(
        embedding.apply(&symbols).to_matrix(),
        array![[4.0, 5.0, 0.0, 1.0], [4.0, 5.0, 2.0, 3.0]]
    );
    let tokens = symbols.to_matrix().mapv(|symbol| symbol as usize);
    assert_eq!(embedding.embed(tokens.view()).values(), embedding.apply(&symbols).values());
    laws::parameter_gradients(&mut embedding, |embedding| embedding.apply(&symbols).square())
        .unwrap();
}

#[test]
fn an_embedding_refuses_what_is_no_row_of_its_table() {
    let embedding = Embedding::<f64>::new(3, 2, 1.0, &mut init()).unwrap();
    for symbol in [-1.0, f64::NAN, 0.5, 3.0, f64::INFINITY] {
        let symbols = V::from(&array![[2.0, symbol]]);
        let expected =
            format!("row 1, column 2 is {symbol}, but the model takes whole numbers from 0 to 2");
        assert_eq!(embedding.lookup(&symbols).unwrap_err().to_string(), expected);
        if symbol != 0.5 {
            assert!(crate::panic_message(|| embedding.apply(&symbols)).ends_with(&expected));
        }
    }
}

#[test]
fn layer_norm_standardises_each_position() {
    let (norm, x) = (
        LayerNorm::new(5, &mut init()).unwrap(),
        normal::<f64>([2, 3, 5], &mut Rng::seeded(0)).affine(9.0, 4.0),
    );
    let forward = |x: &[V]| norm.forward(&x[0], &mut Context::at(0, 0..2));
    let y = forward(std::slice::from_ref(&x)).to_matrix();
    assert!(
        y.sum_axis(Axis(1))
            .iter()
            .chain(&(y.var_axis(Axis(1), 0.0) - 1.0))
            .all(|error| error.abs() < 1e-5)
    );
    laws::derivatives(&forward, &[x], 2).unwrap();
}

struct Normalised {
    norm: BatchNorm<f64>,
    phase: Phase,
}

module!(Normalised<f64> { norm: "norm" });

impl Model<f64> for Normalised {
    fn domain(&self) -> Domain {
        Domain::new(1, Support::Real)
    }
}

impl Trainable<f64> for Normalised {
    fn step(&mut self, step: &mut Step<f64>) -> Result<()> {
        step.minimise(
            self.phase,
            self,
            |all| all,
            |model, x, context| {
                let y = model.norm.forward(x, context);
                assert_abs_diff_eq!(y.square().mean().item(), 1.0, epsilon = 1e-4);
                Loss::mean(&(y * 0.0))
            },
        )
    }

    fn validation_loss(&self, _: &dyn Dataset<f64>, _: u64) -> Result<f64> {
        Ok(0.0)
    }
}

fn trained_batch_norm(phase: Phase) -> BatchNorm<f64> {
    let mut model = Normalised { norm: BatchNorm::new(1, &mut init()).unwrap(), phase };
    let mut state = TrainState::new(TrainSettings::new().shards(2), 0);
    (0..200).for_each(|_| {
        assert!(state.step(&mut model, &array![[1.0], [5.0]], &[0, 1, 0, 1], 1.0).unwrap())
    });
    model.norm
}

#[test]
fn batch_norm_scores_with_the_statistics_that_it_trained_on() {
    let y = trained_batch_norm(Phase::new("loss"))
        .forward(&V::full([1, 1], 7.0), &mut Context::at(0, 0..1));
    assert_abs_diff_eq!(y.item(), 2.0, epsilon = 1e-4);
}

#[test]
#[should_panic(expected = "independent")]
fn batch_norm_cannot_be_sharded() {
    trained_batch_norm(Phase::new("loss").independent_rows(1));
}

#[test]
fn batch_norm_has_the_derivatives_of_its_formula() {
    let rng = &mut Rng::seeded(0);
    let (mut norm, x, weights) =
        (BatchNorm::new(3, &mut init()).unwrap(), normal([2, 2, 3], rng), normal([2, 2, 3], rng));
    norm.parameters_mut().into_iter().for_each(|parameter| *parameter = normal([3], rng));
    let forward = |norm: &BatchNorm<f64>, x: &V| {
        (norm.forward(x, &mut Context::at(0, 0..2).for_training()) * &weights).tanh()
    };
    laws::derivatives(&|x| forward(&norm, &x[0]), std::slice::from_ref(&x), 2).unwrap();
    laws::parameter_gradients(&mut norm, |norm| forward(norm, &x)).unwrap();
}
