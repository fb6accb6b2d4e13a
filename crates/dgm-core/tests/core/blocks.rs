//! The layers of modern networks, against their definitions.

use dgm_core::laws::{self, normal};
use dgm_core::ndarray::{Array4, ArrayView4, array, s};
use dgm_core::nn::*;
use dgm_core::{Activation, Context, ConvKernel, Init, Module, Network, Rng, Var};

type V = Var<f64>;

fn init() -> Init {
    Init::new(&mut Rng::seeded(0))
}

fn randomised<M: Module<f64>>(module: dgm_core::Result<M>) -> M {
    let mut module = module.unwrap();
    laws::randomise(&mut module, 0.5, &mut Rng::seeded(1));
    module
}

fn images(x: &V) -> ArrayView4<'_, f64> {
    x.view().into_dimensionality().unwrap()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[track_caller]
pub fn assert_same(found: &V, expected: &V) {
    assert_eq!(found.shape(), expected.shape());
    laws::agree("values", found.values(), expected.values(), 1e-10).unwrap();
}

/// Two orders of derivatives in the input, and the gradient of a gradient penalty in the weights.
#[track_caller]
pub fn obeys_the_laws<N: Network<f64>>(mut layer: N, x: &V, context: &Context<f64>) {
    let forward = |layer: &N, x: &V| layer.forward(x, &mut context.clone());
    laws::derivatives(&|x| forward(&layer, &x[0]), std::slice::from_ref(x), 2).unwrap();
    let direction = normal(forward(&layer, x).shape(), &mut Rng::seeded(2));
    let penalised = |layer: &N| {
        let x = x.traced();
        let score = (forward(layer, &x) * &direction).sum();
        score.traced_gradient(&x).square().mean() + score
    };
    laws::parameter_gradients(&mut layer, penalised).unwrap();
}

#[test]
fn silu_and_gelu_follow_their_formulas_in_both_precisions() {
    let gelu = |x: f64| {
        let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
        0.5 * x * (1.0 + inner.tanh())
    };
    let silu: fn(f64) -> f64 = |x| x * sigmoid(x);
    let at = |i: usize| (i as f64 - 400.0) / 32.0;
    for (activation, f) in [(Activation::Silu, silu), (Activation::Gelu, gelu)] {
        assert_same(&V::from_fn([800], at).activate(activation), &V::from_fn([800], |i| f(at(i))));
        let x = Var::<f32>::from_fn([800], at).traced();
        let (y, slope) = (x.activate(activation), |x| (f(x + 1e-6) - f(x - 1e-6)) / 2e-6);
        let slopes = y.gradients(&[&x]).remove(0);
        laws::agree("value", y.values(), Var::from_fn([800], |i| f(at(i))).values(), 1e-6).unwrap();
        laws::agree("slope", slopes.values(), Var::from_fn([800], |i| slope(at(i))).values(), 1e-5)
            .unwrap();
        let steepest = slopes.max_axis(0).item();
        assert!((0.0..0.002).contains(&(activation.lipschitz_bound() - steepest)), "{steepest}");

        let far = Var::from(&array![f32::MIN, -1e20, 1e20, f32::MAX]).traced();
        let y = far.activate(activation);
        laws::agree("far values", y.values(), far.relu().values(), 1e-20).unwrap();
        laws::agree("far slopes", y.gradients(&[&far])[0].values(), &[0.0, 0.0, 1.0, 1.0], 1e-20)
            .unwrap();
    }
    // Φ(1).
    assert!((V::scalar(1.0).gelu().item() - 0.841_344_746).abs() < 5e-4);
}

#[test]
fn a_fused_silu_or_gelu_gives_the_bits_of_a_traced_one() {
    let x: Var = normal([3, 6, 6, 16], &mut Rng::seeded(0));
    for activation in [Activation::Silu, Activation::Gelu] {
        for window in [ConvKernel::square(1), ConvKernel::square(3), ConvKernel::halving()] {
            let conv = Conv::new(16, 16, window, activation, &mut init()).unwrap();
            assert_eq!(conv.apply(&x).values(), conv.apply(&x.traced()).values());
        }
    }
}

#[test]
fn sequential_and_residual_compose_their_layers() {
    let (x, context) = (normal([3, 2], &mut Rng::seeded(0)), &mut Context::at(0, 0..3));
    let [square, wide, skip] = [(2, Activation::Gelu), (3, Activation::Tanh), (3, Activation::Elu)]
        .map(|(outputs, activation)| randomised(Dense::new(2, outputs, activation, &mut init())));
    let hidden = (square.apply(&x) + &x).silu();
    let expected = wide.apply(&hidden) + skip.apply(&hidden);
    let network = Sequential::new()
        .add(Residual::new(square))
        .add(Activation::Silu)
        .add_named("last", Residual::new(wide).with_skip(skip));
    assert_same(&network.forward(&x, context), &expected);
    let names = Vec::from_iter(network.weights().into_keys().filter(|name| name.ends_with("bias")));
    assert_eq!(names, ["0.deep.bias", "last.deep.bias", "last.skip.bias"]);
    obeys_the_laws(network, &x, context);

    let narrow = Residual::new(Dense::new(2, 1, Activation::Tanh, &mut init()).unwrap());
    let message = crate::panic_message(|| narrow.forward(&x, context));
    assert_eq!(message, "residual: the branch gives [3, 1], and the shortcut [3, 2]");
}

#[test]
fn group_and_instance_norm_follow_their_formula() {
    let x = normal::<f64>([2, 2, 3, 6], &mut Rng::seeded(0)).affine(3.0, 4.0);
    let context = &mut Context::at(0, 0..2);
    let layers: [(usize, Box<dyn Network<f64>>); 3] = [
        (6, Box::new(randomised(GroupNorm::new(1, 6, &mut init())))),
        (2, Box::new(randomised(GroupNorm::new(3, 6, &mut init())))),
        (1, Box::new(randomised(InstanceNorm::new(6, &mut init())))),
    ];
    for (size, norm) in layers {
        let (weights, all) = (norm.weights(), images(&x));
        let expected = Array4::from_shape_fn(all.dim(), |(n, i, j, c)| {
            let group = all.slice(s![n, .., .., c / size * size..(c / size + 1) * size]);
            let standard =
                (all[[n, i, j, c]] - group.mean().unwrap()) / (group.var(0.0) + 1e-5).sqrt();
            standard * (1.0 + weights["gain"].values()[c]) + weights["shift"].values()[c]
        });
        assert_same(&norm.forward(&x, context), &V::from(&expected));
        obeys_the_laws(norm, &x, context);
    }
    obeys_the_laws(randomised(LayerNorm::new(6, &mut init())), &x, context);
    let error = GroupNorm::<f32>::new(4, 6, &mut init()).unwrap_err().to_string();
    assert_eq!(error, "setting `groups` is 4, but must be a divisor of the channels, 6");
}

#[test]
fn conditional_batch_norm_scales_and_shifts_each_row_by_its_condition() {
    let rng = &mut Rng::seeded(0);
    let (x, condition): (V, V) = (normal([3, 2, 1, 2], rng), normal([3, 4], rng));
    let norm = randomised(ConditionalBatchNorm::new(4, 2, &mut init()));
    let (weights, all) = (norm.weights(), images(&x));
    let modulation = condition.matrix().dot(&weights["weight"].matrix()) + weights["bias"].matrix();
    let mut scoring = Context::at(0, 0..3);
    scoring.set_condition(Some(condition.clone()));
    for mut context in [scoring.clone(), scoring.for_training()] {
        let expected = Array4::from_shape_fn(all.dim(), |(n, i, j, c)| {
            let channel = all.slice(s![.., .., .., c]);
            let (mean, variance) = match context.is_training() {
                true => (channel.mean().unwrap(), channel.var(0.0)),
                false => (0.0, 1.0),
            };
            let standard = (all[[n, i, j, c]] - mean) / (variance + 1e-5).sqrt();
            standard * (1.0 + modulation[[n, c]]) + modulation[[n, 2 + c]]
        });
        assert_same(&norm.forward(&x, &mut context), &V::from(&expected));
        obeys_the_laws(norm.clone(), &x, &context);
        let given = |inputs: &[V]| norm.apply(&inputs[0], &inputs[1], &mut context.clone());
        laws::derivatives(&given, &[x.clone(), condition.clone()], 2).unwrap();
    }
}

#[test]
fn pooling_and_resizing_follow_their_definitions() {
    let x: V = normal([2, 5, 4, 8], &mut Rng::seeded(0));
    let (all, context) = (images(&x), &mut Context::at(0, 0..2));
    let square = |(n, i, j, c): (usize, usize, usize, usize)| {
        all.slice(s![n, 2 * i..2 * i + 2, 2 * j..2 * j + 2, c])
    };
    let cases: [(Box<dyn Network<f64>>, _); 4] = [
        (Box::new(AvgPool(2)), Array4::from_shape_fn((2, 2, 2, 8), |at| square(at).sum() / 4.0)),
        (
            Box::new(MaxPool(2)),
            Array4::from_shape_fn((2, 2, 2, 8), |at| square(at).fold(f64::MIN, |a, &b| a.max(b))),
        ),
        (
            Box::new(Upsample(3)),
            Array4::from_shape_fn((2, 15, 12, 8), |(n, i, j, c)| all[[n, i / 3, j / 3, c]]),
        ),
        (
            Box::new(PixelShuffle(2)),
            Array4::from_shape_fn((2, 10, 8, 2), |(n, i, j, c)| {
                all[[n, i / 2, j / 2, 4 * c + 2 * (i % 2) + j % 2]]
            }),
        ),
    ];
    let small = x.slice(0, 0..1).slice(1, 0..3).slice(2, 0..2);
    for (layer, expected) in cases {
        assert_same(&layer.forward(&x, context), &V::from(&expected));
        obeys_the_laws(Sequential::new().add(layer).add(Activation::Tanh), &small, context);
    }
    assert_same(&PixelUnshuffle(2).forward(&x.pixel_shuffle(2), context), &x);
    let message = crate::panic_message(|| x.pixel_unshuffle(2));
    assert_eq!(message, "pixel_unshuffle: shape [2, 5, 4, 8] by 2");
}

#[test]
fn max_pooling_gives_the_gradient_to_the_first_of_equal_values() {
    let x = V::from(&array![0.0, 1.0, 1.0, 1.0]).reshape([1, 2, 2, 1]).traced();
    assert_eq!(x.max_pool(2).gradients(&[&x])[0].values(), [0.0, 1.0, 0.0, 0.0]);
}

#[test]
fn a_gru_step_follows_its_formula() {
    let mut gru = GruCell::<f64>::new(1, 1, &mut init()).unwrap();
    let weights = [[1.0, 2.0, 3.0], [0.1, 0.2, 0.3], [-1.0, 0.5, 2.0], [0.0, 0.0, 0.4]];
    for (parameter, values) in gru.parameters_mut().into_iter().zip(weights) {
        parameter.values_mut().copy_from_slice(&values);
    }
    let [x, h] = [0.3, -0.6].map(|value| V::full([1, 1], value));
    let (reset, update) = (sigmoid(0.4 + 0.6), sigmoid(0.8 - 0.3));
    let expected = (1.0 - update) * (1.2 - reset * 0.8).tanh() - update * 0.6;
    assert_same(&gru.step(&x, &h), &V::full([1, 1], expected));
    laws::parameter_gradients(&mut gru, |gru| gru.step(&x, &gru.step(&x, &h))).unwrap();
    laws::derivatives(&|x| gru.step(&x[0], &x[1]), &[x, h], 2).unwrap();
}

/// The 3×3 neighbourhood of each pixel, side by side.
fn patches(x: &V) -> V {
    let (padded, shape) = (x.pad(1, 1, 1).pad(2, 1, 1), x.shape());
    let tap = |i: usize| padded.slice(1, i / 3..i / 3 + shape[1]).slice(2, i % 3..i % 3 + shape[2]);
    V::concat(&std::array::from_fn::<_, 9, _>(tap).each_ref(), 3)
}

#[test]
fn a_convolutional_lstm_is_an_lstm_on_each_patch() {
    let rng = &mut Rng::seeded(0);
    let [x, h, c] = [1, 2, 2].map(|channels| normal([1, 2, 3, channels], rng));
    let mut conv = randomised(ConvLstmCell::new(3, 2, 3, &mut init()));
    let mut dense = LstmCell::new(27, 2, &mut init()).unwrap();
    dense.set_weights(&conv.weights()).unwrap();
    let found = conv.step(&[&x, &h], &c);
    let expected = dense.step(&[&patches(&V::concat(&[&x, &h], 3))], &c);
    assert_same(&found.hidden, &expected.hidden);
    assert_same(&found.cell, &expected.cell);
    laws::parameter_gradients(&mut conv, |conv| conv.step(&[&x, &h], &c).hidden).unwrap();
    laws::derivatives(&|x| conv.step(&[&x[0], &x[1]], &x[2]).hidden, &[x, h, c], 2).unwrap();
}

#[test]
fn a_convolutional_gru_gates_by_each_patch() {
    let rng = &mut Rng::seeded(0);
    let [x, h] = [1, 2].map(|channels| normal([1, 2, 3, channels], rng));
    let mut gru = randomised(ConvGruCell::new(1, 2, 3, &mut init()));
    let weights = gru.weights();
    let [[r, z, n], [own_r, own_z, own_n]] = [("input", &x), ("hidden", &h)].map(|(name, x)| {
        let [w, b] = ["weight", "bias"].map(|part| &weights[&format!("{name}.{part}")]);
        [0, 2, 4].map(|start| (patches(x).matmul(w) + b).slice(3, start..start + 2))
    });
    let update = (z + own_z).sigmoid();
    let expected = (1.0 - &update) * (n + (r + own_r).sigmoid() * own_n).tanh() + update * &h;
    assert_same(&gru.step(&x, &h), &expected);
    laws::parameter_gradients(&mut gru, |gru| gru.step(&x, &h)).unwrap();
    laws::derivatives(&|x| gru.step(&x[0], &x[1]), &[x, h], 2).unwrap();
}
