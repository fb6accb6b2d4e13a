//! Batched products, softmax, and the attention that is made of them.

use dgm_core::laws::{self, normal};
use dgm_core::ndarray::{Array2, ArrayD, Axis, Dimension, Ix2, IxDyn, s};
use dgm_core::nn::{GatedSelfAttention, MultiHeadAttention, attention};
use dgm_core::{Activation, Context, Heads, Init, Module, Network, Rng, Var};
use proptest::prelude::*;

use crate::blocks::{assert_same, obeys_the_laws};

type V = Var<f64>;

fn product_by_loops(a: &V, b: &V, leading: [usize; 2]) -> ArrayD<f64> {
    let ([m, k], n) = (*a.shape().last_chunk().unwrap(), b.columns());
    let (a, b, [p, q]) = (a.view(), b.view(), leading);
    let (a, b) = (a.broadcast([p, q, m, k]).unwrap(), b.broadcast([p, q, k, n]).unwrap());
    ArrayD::from_shape_fn(IxDyn(&[p, q, m, n]), |at| {
        (0..k).map(|i| a[[at[0], at[1], at[2], i]] * b[[at[0], at[1], i, at[3]]]).sum()
    })
}

proptest! {
    #![proptest_config(crate::seeded(20))]

    // Large enough to be divided among threads.
    #[test]
    fn batched_products_match_loops_and_broadcast([p, q] in [1..5_usize, 1..5], [m, k, n] in [1..50_usize, 1..70, 1..70], seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let shapes: [(&[usize], &[usize]); 3] =
            [(&[p, q, m, k], &[p, q, k, n]), (&[p, 1, m, k], &[q, k, n]), (&[m, k], &[p, q, k, n])];
        for (left, right) in shapes {
            let (a, b): (V, V) = (normal(left, rng), normal(right, rng));
            let expected = V::from(&product_by_loops(&a, &b, [p, q]));
            assert_same(&a.matmul(&b), &expected);
            assert_same(&a.matmul_transposed(&b.transpose()), &expected);
            let [a, b] = [a, b].map(|x| Var::<f32>::from_fn(x.shape(), |i| x.values()[i]).traced());
            let g = normal(expected.shape(), rng);
            let total = (a.matmul(&b) * &g).sum();
            laws::agree("single precision", a.matmul(&b).values(), Var::from_fn(expected.shape(), |i| expected.values()[i]).values(), 1e-4)?;
            // A bilinear form is the product of either argument with its gradient.
            for (x, gradient) in [&a, &b].into_iter().zip(total.gradients(&[&a, &b])) {
                laws::agree("adjoint", (x * gradient).sum().values(), total.values(), 1e-2)?;
            }
        }
    }

    #[test]
    fn fused_attention_is_its_definition(
        [n, heads, size, value_size] in [1..3_usize, 1..4, 1..20, 1..20], [t, earlier] in [1..80_usize, 0..40], span in proptest::option::of(1..100_usize), seed: u64,
    ) {
        let (rng, s) = (&mut Rng::seeded(seed), t + earlier);
        let shapes = [[n, t, heads * size], [n, s, heads * size], [n, s, heads * value_size]];
        let (inputs, g): ([V; 3], V) = (shapes.map(|shape| normal(shape, rng).traced()), normal([n, t, heads * value_size], rng));
        let [q, k, v] = inputs.each_ref().map(|x| x.reshape([n, x.shape()[1], heads, x.columns() / heads]).swap_axes(1));
        let sees = |query: usize, key: usize| span.is_none_or(|span| key <= query && query < key + span);
        let mask = V::from_fn([t, s], |i| if sees(earlier + i / s, i % s) { 0.0 } else { f64::NEG_INFINITY });
        let expected = attention(&q, &k, &v, Some(&mask)).swap_axes(1).reshape(g.shape());

        let single = |x: &V| Var::<f32>::from_fn(x.shape(), |i| x.values()[i]).traced();
        let narrow = inputs.each_ref().map(single);
        let found = narrow[0].attend(&narrow[1], &narrow[2], Heads { count: heads, span });
        laws::agree("value", found.values(), single(&expected).values(), 2e-5)?;
        let slopes = (expected * &g).gradients(&inputs.each_ref());
        for (found, expected) in (found * single(&g)).gradients(&narrow.each_ref()).iter().zip(&slopes) {
            laws::agree("gradient", found.values(), single(expected).values(), 2e-4)?;
        }
    }

    #[test]
    fn permute_and_softmax_are_those_of_any_axes(shape in [1..4_usize, 1..4, 1..4, 1..4], seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (x, axes): (V, [usize; 4]) = (normal(shape, rng), rng.permutation(4).try_into().unwrap());
        assert_same(&x.permute(axes), &V::from(&x.view().permuted_axes(IxDyn(&axes))));
        let (axis, powers) = (axes[0], x.view().mapv(f64::exp));
        let expected = &powers / &powers.sum_axis(Axis(axis)).insert_axis(Axis(axis));
        assert_same(&(&x + 1e3).softmax(axis), &V::from(&expected));
        laws::derivatives(&|x| x[0].softmax(axis).permute(axes), &[x], 2)?;
    }
}

#[test]
fn batched_products_have_three_orders_of_derivatives() {
    let rng = &mut Rng::seeded(0);
    let inputs = [normal([2, 1, 2, 3], rng), normal([2, 3, 2], rng)];
    laws::derivatives(&|x| x[0].matmul(&x[1]).square(), &inputs, 3).unwrap();
    laws::derivatives(&|x| x[0].matmul_transposed(&x[1].transpose()).square(), &inputs, 3).unwrap();
}

#[test]
fn fused_attention_has_higher_derivatives_even_when_its_inputs_are_one() {
    let (x, heads) = (normal([1, 3, 4], &mut Rng::seeded(0)), Heads { count: 2, span: Some(2) });
    laws::derivatives(&|x| x[0].attend(&x[0], &x[0], heads), &[x], 3).unwrap();
}

#[test]
fn a_batched_product_takes_empty_axes_and_names_shapes_that_do_not_fit() {
    let product = |a: [usize; 3], b: [usize; 3]| Var::<f32>::zeros(a).matmul(&Var::zeros(b));
    assert_eq!(product([0, 2, 3], [1, 3, 4]).shape()[..], [0, 2, 4]);
    assert_eq!(product([2, 2, 0], [2, 0, 1]).values(), [0.0; 4]);
    for b in [[3, 3, 4], [2, 4, 3]] {
        let message = crate::panic_message(|| product([2, 2, 3], b));
        assert_eq!(message, format!("matmul: shapes [2, 2, 3] and {b:?}"));
    }
}

fn layer(is_causal: bool) -> MultiHeadAttention<f64> {
    let rng = &mut Rng::seeded(1);
    let mut layer = MultiHeadAttention::new(6, 2, &mut Init::new(rng)).unwrap();
    laws::randomise(&mut layer, 0.5, rng);
    if is_causal { layer.causal() } else { layer }
}

#[test]
fn attention_follows_its_formula() {
    let x: V = normal([2, 4, 6], &mut Rng::seeded(0));
    for is_causal in [false, true] {
        let (layer, context) = (layer(is_causal), &mut Context::at(0, 0..2));
        let (weights, found) = (layer.weights(), layer.forward(&x, context));
        let affine = |name: &str, x: &Array2<f64>| {
            let [w, b] = ["weight", "bias"].map(|part| weights[&format!("{name}.{part}")].matrix());
            x.dot(&w) + b
        };
        for (row, x) in x.view().outer_iter().enumerate() {
            let x = x.into_dimensionality::<Ix2>().unwrap().to_owned();
            let [q, k, v] = ["query", "key", "value"].map(|name| affine(name, &x));
            let mixed = Array2::from_shape_fn(x.raw_dim().into_pattern(), |(t, column)| {
                let head = column / 3 * 3..column / 3 * 3 + 3;
                let dot = |j| q.slice(s![t, head.clone()]).dot(&k.slice(s![j, head.clone()]));
                let power = |j: usize| (dot(j) / 3.0_f64.sqrt()).exp();
                let seen = 0..if is_causal { t + 1 } else { 4 };
                seen.clone().map(|j| power(j) * v[[j, column]]).sum::<f64>()
                    / seen.map(power).sum::<f64>()
            });
            let expected = V::from(&affine("output", &mixed)).reshape([1, 4, 6]);
            assert_same(&found.slice(0, row..row + 1), &expected);
        }
        obeys_the_laws(layer, &x, context);
    }
}

#[test]
fn causal_attention_has_no_gradient_to_later_positions() {
    let (layer, x) = (layer(true), normal([1, 24], &mut Rng::seeded(0)));
    let forward = |x: &V| layer.forward(&x.reshape([1, 4, 6]), &mut Context::at(0, 0..1));
    for ((_, output, input), &slope) in
        laws::jacobians(|x| forward(x).flatten_rows(), &x).indexed_iter()
    {
        assert_eq!(slope != 0.0, input / 6 <= output / 6, "{output} and {input}");
    }
}

#[test]
fn masked_keys_count_for_nothing_and_few_queries_are_the_last() {
    let x: V = normal([2, 4, 6], &mut Rng::seeded(0));
    let padding = V::from_fn([4], |key| if key < 3 { 0.0 } else { f64::NEG_INFINITY });
    let (plain, causal) = (layer(false), layer(true));
    let unpadded = plain.attend(&x, &x.slice(1, 0..3), None);
    assert_same(&plain.attend(&x, &x, Some(&padding)), &unpadded);
    let whole = causal.attend(&x, &x, None);
    assert_same(&causal.attend(&x.slice(1, 2..4), &x, None), &whole.slice(1, 2..4));
}

#[test]
fn heads_must_divide_the_width() {
    for heads in [0, 4] {
        let layer = MultiHeadAttention::<f32>::new(6, heads, &mut Init::new(&mut Rng::seeded(0)));
        let expected = format!("setting `heads` is {heads}, but must be a divisor of the width, 6");
        assert_eq!(layer.unwrap_err().to_string(), expected);
    }
}

#[test]
fn gated_self_attention_starts_as_the_identity_and_then_adds_attention() {
    let (rng, context) = (&mut Rng::seeded(0), &mut Context::at(0, 0..2));
    let (x, init): (V, _) = (normal([2, 2, 2, 3], rng), &mut Init::new(rng));
    let (queries, keys, values) = (Activation::Tanh, Activation::Identity, Activation::Sigmoid);
    let mut layer = GatedSelfAttention::new(queries, keys, values, init).unwrap();
    assert_same(&layer.forward(&x, context), &x);
    *layer.parameters_mut()[0] = V::full([1], 0.5);
    let sequence = x.reshape([2, 4, 3]);
    let mixed = attention(&sequence.tanh(), &sequence, &sequence.sigmoid(), None);
    assert_same(&layer.forward(&x, context), &(&x + mixed.reshape(x.shape()) * 0.5));
    obeys_the_laws(layer, &x, context);
}
