use std::sync::Arc;

use approx::assert_abs_diff_eq;
use dgm_core::kernels::AutoregressiveMask;
use dgm_core::laws::{self, normal};
use dgm_core::ndarray::{Array2, Axis, array, concatenate, s};
use dgm_core::{Activation, Mmd, Rng, Var};
use proptest::prelude::*;

type V = Var<f64>;

const ACTIVATIONS: [Activation; 9] = {
    use Activation::*;
    [Identity, Relu, LeakyRelu, Elu, Softplus, Tanh, Sigmoid, Silu, Gelu]
};

fn positive(x: &V) -> V {
    x.square() + 0.5
}

proptest! {
    #![proptest_config(crate::seeded(6))]

    #[test]
    fn every_op_has_three_orders_of_derivatives(n in 1..4_usize, d in 2..5_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let inputs = [normal([n, d], rng), normal([n, d], rng)];
        type Op = fn(&V, &V) -> V;
        let ops: [(&str, Op); 43] = [
            ("add", |a, b| (a + b) * a),
            ("sub", |a, b| (a - b) * a),
            ("mul", |a, b| a * b),
            ("div", |a, b| a / positive(b)),
            ("numbers", |a, b| (2.0 - a) * (b / 3.0 + 1.0) * (2.0 / positive(a)) * (-b - 0.5)),
            ("broadcast row", |a, b| a * b.sum_axis(0)),
            ("broadcast column", |a, b| a * b.slice(1, 0..1)),
            ("broadcast both", |a, b| a.slice(0, 0..1) * b.slice(1, 0..1) * a.mean()),
            ("scale columns", |a, b| a.scale_columns(&b.column_sums(), &a.column_sums()) * a),
            ("scale by row", |a, b| {
let stack = Var::concat(&[a, &b.square()], 1).reshape([a.rows(), 2, a.columns()]);
stack.scale_columns(b, a).square().sum_axis(1)
}),
("column dots", |a, b| a.column_dots(&a.square()) * a.column_dots(b)),
            ("sqrt", |a, _| positive(a).sqrt()),
            ("exp", |a, _| a.exp()),
            ("exp_m1", |a, _| a.exp_m1()),
            ("cos", |a, _| a.cos()),
            ("ln", |a, _| positive(a).ln()),
            ("softplus", |a, _| a.softplus()),
            ("soft_clamp", |a, b| a.soft_clamp(0.7) * b),
            ("times_exp", |a, b| a.times_exp(b)),
            ("clamp", |a, b| a.clamp(-0.5, 0.7) * b),
            ("sum", |a, _| a.sum().square()),
            ("sum_each_row", |a, _| a.sum_each_row().square()),
            ("repeat_rows", |a, _| a.repeat_rows(3).square()),
            ("log_sum_exp 0", |a, _| a.log_sum_exp(0)),
            ("log_sum_exp 1", |a, _| a.log_sum_exp(1)),
            ("log_softmax", |a, _| a.log_softmax(1)),
            ("softmax 0", |a, b| a.softmax(0) * b),
            ("softmax 1", |a, b| a.softmax(1) * b),
            ("reshape", |a, b| a.reshape([a.columns(), a.rows()]).matmul(b)),
            ("transpose", |a, b| a.transpose().matmul(b)),
            ("swap_axes", |a, b| (a.reshape([1, a.rows(), a.columns(), 1]) * b.slice(0, 0..1)).swap_axes(1).square()),
            ("slice", |a, b| a.slice(1, 1..2) * b.slice(1, 0..1)),
            ("empty slice", |a, b| V::concat(&[&a.slice(1, 1..1), b], 1).square()),
            ("pad", |a, _| a.pad(1, 1, 2).exp().pad(0, 2, 0)),
            ("concat 0", |a, b| V::concat(&[a, b, a], 0).square()),
            ("concat 1", |a, b| V::concat(&[a, &b.slice(1, 0..1)], 1).square()),
            ("select 0", |a, _| a.select(0, &[0, 0].into()).square()),
            ("select 1", |a, _| a.select(1, &[1, 0, 1].into()).square()),
            ("matmul_transposed", |a, b| a.matmul_transposed(b).square()),
            ("outer_sum", |a, b| a.outer_sum(b).square()),
            ("bernoulli", |a, b| a.bernoulli_log_prob(b)),
            ("bernoulli, repeated", |a, b| a.repeat_rows(2).bernoulli_log_prob(b).square()),
            ("bernoulli squared", |a, b| a.bernoulli_log_prob(b).square()),
        ];
        for (name, op) in ops {
            laws::derivatives(&|x| op(&x[0], &x[1]), &inputs, 3).map_err(|e| TestCaseError::fail(format!("{name}: {e}")))?;
        }
    }

    #[test]
    fn fused_layers_have_three_orders_of_derivatives(n in 1..3_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let inputs = [normal([n, 3], rng), normal([3, 4], rng), normal([4], rng)];
        let mask = Arc::new(AutoregressiveMask::new(&[1, 2, 3], &[0, 1, 1, 3]));
        for activation in ACTIVATIONS {
            laws::derivatives(&|x| x[0].activate(activation) * &x[0], &inputs[..1], 3)?;
            for mask in [None, Some(&mask)] {
                laws::derivatives(&|x| x[0].dense(&x[1], Some(&x[2]), activation, mask).square(), &inputs, 3)?;
            }
        }
    }

    // Large enough to be divided among threads.
    #[test]
    fn ops_give_what_ndarray_gives(n in 1..700_usize, d in 3..300_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (x, y, w): (V, V, V) = (normal([n, d], rng), normal([n, d], rng), normal([d, 5], rng));
        let (a, b) = (x.to_matrix(), y.to_matrix());
        let row = |values: dgm_core::ndarray::Array1<f64>| values.insert_axis(Axis(0));
        let cases: [(V, Array2<f64>); 12] = [
            (&x * &y - x.exp(), &a * &b - a.exp()),
            (&x / y.slice(0, 0..1), &a / &b.row(0)),
            (&x + y.slice(1, 2..3), &a + &b.slice(s![.., 2..3])),
            (x.sum_axis(0), row(a.sum_axis(Axis(0)))),
            (x.sum_each_row(), row(a.sum_axis(Axis(1)))),
            (x.log_sum_exp(1), row(a.exp().sum_axis(Axis(1)).ln())),
            (x.transpose(), a.t().to_owned()),
            (V::concat(&[&x, &y.slice(1, 1..d)], 1), concatenate![Axis(1), a, b.slice(s![.., 1..])]),
            (x.select(1, &[2, 0].into()), a.select(Axis(1), &[2, 0])),
            (x.repeat_rows(2), a.select(Axis(0), &(0..2 * n).map(|i| i / 2).collect::<Vec<_>>())),
            (x.matmul(&w), a.dot(&w.matrix())),
            (x.bernoulli_log_prob(&y), row((&a * &b - a.exp().ln_1p()).sum_axis(Axis(1)))),
        ];
        for (found, expected) in cases {
            assert_abs_diff_eq!(found.to_matrix(), expected, epsilon = 1e-7);
        }
    }
}

#[test]
fn the_checker_catches_a_wrong_rule_and_one_that_stops_at_first_order() {
    let x = [normal([3], &mut Rng::seeded(0))];
    let wrong =
        |x: &[V]| x[0].detach().exp().with_rule(&[&x[0]], |back, _| back.gradient * back.input(0));
    let shallow = |x: &[V]| {
        x[0].detach().exp().with_rule(&[&x[0]], |back, _| back.gradient * back.output().detach())
    };
    assert!(laws::derivatives(&wrong, &x, 1).is_err());
    assert!(laws::derivatives(&shallow, &x, 1).is_ok());
    assert!(laws::derivatives(&shallow, &x, 2).is_err());
}

#[test]
fn nothing_is_recorded_or_computed_unless_it_is_wanted() {
    let (x, unused) = (V::scalar(2.0).traced(), V::scalar(5.0).traced());
    assert!(!(x.detach() * 3.0).exp().is_traced());
    let y = V::scalar(1.0).with_rule(&[&x, &unused], |back, input| {
        assert_eq!(input, 0);
        back.gradient * 7.0
    });
    let gradient = y.gradients(&[&x]).remove(0);
    assert_eq!((gradient.item(), gradient.is_traced()), (7.0, false));
    assert_eq!(x.square().gradients(&[&unused])[0].item(), 0.0);
}

#[test]
fn a_long_tape_does_not_overflow_the_stack() {
    let x = V::scalar(0.0).traced();
    let y = (0..100_000).fold(x.clone(), |y, _| y + &x);
    assert_eq!(y.gradients(&[&x])[0].item(), 100_001.0);
}

#[test]
fn changing_a_shared_array_leaves_the_other_copy_alone() {
    let original = V::from(&array![[1.0, 2.0], [3.0, 4.0]]);
    let mut row = original.slice(0, 1..2);
    row.values_mut()[0] = 9.0;
    assert_eq!((original.values(), row.values()), (&[1.0, 2.0, 3.0, 4.0][..], &[9.0, 4.0][..]));
}

#[test]
fn log_sum_exp_takes_extremes() {
    let x = Var::from(&array![[1000.0_f32, 1000.0], [f32::NEG_INFINITY, f32::NEG_INFINITY]]);
    assert_eq!(x.log_sum_exp(1).values(), [1000.0 + 2.0_f32.ln(), f32::NEG_INFINITY]);
}

#[test]
#[should_panic(expected = "add: shapes [2, 3] and [2]")]
fn a_mismatch_names_the_op_and_both_shapes() {
    let _ = V::zeros([2, 3]) + V::zeros([2]);
}

#[test]
fn mmd_matches_its_closed_form_for_two_gaussians() {
    let rng = &mut Rng::seeded(3);
    let (x, y): (V, V) = (normal([1500, 1], rng), normal([1500, 1], rng));
    // E exp(−γ(x − y)²) for unit Gaussians whose means are δ apart, with s = 2.
    let kernel = |delta: f64| {
        let term = |gamma: f64| {
            (-gamma * delta * delta / (1.0 + 4.0 * gamma)).exp() / (1.0 + 4.0 * gamma).sqrt()
        };
        [0.5, 2.0, 8.0, 32.0, 128.0].map(term).iter().sum::<f64>() / 5.0
    };
    let mmd = Mmd::scaled_to(&x);
    assert_abs_diff_eq!(mmd.squared(&x, &y).item(), 0.0, epsilon = 2e-3);
    assert_abs_diff_eq!(
        mmd.squared(&x, &(y + 1.5)).item(),
        2.0 * (kernel(0.0) - kernel(1.5)),
        epsilon = 0.02
    );
}

#[test]
fn swapping_axes_is_what_ndarray_does() {
    for shape in [[2, 3, 4, 5], [3, 2, 7, 1], [3, 7, 2, 1], [2, 9, 11, 1], [2, 1, 3, 2]] {
        let x: V = normal(shape, &mut Rng::seeded(0));
        let mut expected = x.view();
        expected.swap_axes(1, 2);
        assert_eq!(x.swap_axes(1).view(), expected);
    }
}
