//! Ways in which flows are known to go wrong.

use approx::assert_abs_diff_eq;
use dgm_core::laws::{self, normal};
use dgm_core::{Bijection, Context, Init, Var};
use dgm_flow::prelude::*;
use dgm_flow::*;
use ndarray::Array2;

#[test]
fn doubling_three_dimensions_has_log_determinant_three_ln_two() {
    let mut double = Rescale::<f32>::new(3, &mut Init::new(&mut Rng::seeded(0))).unwrap();
    double.log_scale.0 = Var::full([3], 2_f64.ln());
    let (x, context) = (Var::full([1, 3], 1.5), &mut Context::at(0, 0..1));
    assert_abs_diff_eq!(double.forward(&x, context).1.item(), 2.079, epsilon = 1e-3);
    assert_abs_diff_eq!(double.inverse(&x, context).1.item(), -2.079, epsilon = 1e-3);
}

#[test]
fn a_spline_is_sound_at_its_knots_at_its_ends_and_far_outside() {
    const BINS: usize = 6;
    let (spline, rng) = (Spline::new(BINS, 3.0).unwrap(), &mut Rng::seeded(0));
    for scale in [0.0, 1.0, 1.0, 30.0] {
        let parameters = normal::<f32>([3 * BINS - 1, 1], rng) * scale;
        let widths =
            parameters.slice(0, 0..BINS).log_softmax(0).exp().affine(6.0 * (1.0 - 0.006), 0.006);
        let knots = widths
            .values()
            .iter()
            .scan(-3.0, |knot, width| Some(std::mem::replace(knot, *knot + width)));
        let points = knots
            .flat_map(|knot: f32| [knot.next_down(), knot, knot.next_up()])
            .chain([3.0, 1e6, -1e6]);
        let x =
            Var::from(&ndarray::Array1::from_iter(points).insert_axis(ndarray::Axis(0))).traced();
        let planes = parameters.broadcast_to([3 * BINS - 1, x.columns()]).traced();

        let (y, log_slope) = spline.forward(&x, &planes);
        let (back, inverse_log_slope) = spline.inverse(&y, &planes);
        for output in [&y, &log_slope, &back, &inverse_log_slope] {
            assert!(
                output.is_finite() && output.gradients(&[&x, &planes]).iter().all(Var::is_finite),
                "{scale}: {output:?}"
            );
        }
        assert_eq!(y.values()[x.columns() - 3..], [3.0, 1e6, -1e6]);
        assert_eq!(log_slope.values()[x.columns() - 3..], [0.0; 3]);
        if scale <= 1.0 {
            laws::agree("inverse", back.values(), x.values(), 1e-4).unwrap();
        }
    }
}

#[test]
fn a_spline_flow_finds_two_modes_in_one_column() {
    let rng = &mut Rng::seeded(0);
    let mut bimodal = || {
        (normal::<f32>([2000, 1], rng) * 0.5 + Context::new(2000, rng).signs(1) * 3.0).to_matrix()
    };
    let (train, test) = (bimodal(), bimodal());
    let mut flow = NsfConfig::new(1).build(rng).unwrap();
    Trainer::new().epochs(60).fit(&mut flow, &train, rng).unwrap();
    assert!(flow.nll(&test).unwrap() < 1.5);
}

fn is_as_saved_after_other_data<C: Config<Model<f32> = Flow<f32, C>>>(config: C) {
    let rng = &mut Rng::seeded(0);
    let (mut flow, rows) =
        (config.build(rng).unwrap(), normal([40, 16], rng).affine(3.0, 1.0).to_matrix());
    Trainer::new().epochs(3).fit(&mut flow, &rows, rng).unwrap();
    let (mut loaded, others) = (
        Flow::<f32, C>::from_bytes(&flow.to_file().unwrap().to_bytes().unwrap()).unwrap(),
        &rows * 50.0 - 7.0,
    );
    loaded.log_prob(&others).unwrap();
    loaded.prepare(&others, 0).unwrap();
    assert_eq!(loaded.log_prob(&rows).unwrap(), flow.log_prob(&rows).unwrap());
    assert_eq!(
        loaded.sample(3, &mut Rng::seeded(1)).unwrap(),
        flow.sample(3, &mut Rng::seeded(1)).unwrap()
    );
}

#[test]
fn actnorm_and_spectral_norm_do_not_change_after_loading() {
    let shape = ImageShape { height: 4, width: 4, channels: 1 };
    is_as_saved_after_other_data(GlowConfig::new(shape).layers(2).hidden(vec![8]));
    is_as_saved_after_other_data(
        IResNetConfig::new(shape).layers(1).hidden(vec![4]).exact_up_to(0),
    );
}

#[test]
fn actnorm_starts_by_standardising_each_channel() {
    let rng = &mut Rng::seeded(0);
    let (mut layer, x) = (
        ActNorm::<f64>::new(2, &mut Init::new(rng)).unwrap(),
        normal([50, 6], rng).affine(4.0, 9.0),
    );
    let y = layer.prepare(&x, &mut Context::new(50, rng)).reshape([150, 2]);
    laws::agree("means", y.sum_axis(0).values(), &[0.0; 2], 1e-9).unwrap();
    laws::agree("squares", y.square().sum_axis(0).values(), &[150.0; 2], 1e-6).unwrap();
}

#[test]
fn a_row_scores_the_same_among_wild_outliers() {
    let rng = &mut Rng::seeded(0);
    let mut flow = GlowConfig::new(2).build_as::<f64>(rng).unwrap();
    laws::randomise(&mut flow, 0.1, rng);
    laws::row_independence(
        |rows| flow.log_prob(rows),
        &ndarray::array![[0.1, 0.2], [1e12, -1e9], [-1e15, 3.0]],
    )
    .unwrap();
}

#[test]
fn a_constant_column_and_a_copy_train_to_a_finite_likelihood() {
    let rng = &mut Rng::seeded(0);
    let column = normal::<f32>([300], rng);
    let rows = Array2::from_shape_fn(
        (300, 3),
        |(row, place)| if place == 2 { 4.0 } else { column.values()[row] },
    );
    let mut flow = GlowConfig::new(3).layers(4).build(rng).unwrap();
    Trainer::new().epochs(100).fit(&mut flow, &rows, rng).unwrap();
    assert!(
        flow.nll(&rows).unwrap().is_finite()
            && flow.sample(100, rng).unwrap().iter().all(|value| value.is_finite())
    );
}

#[test]
fn scoring_one_row_allocates_nothing_once_warm() {
    fn check<C: Config<Model<f32> = Flow<f32, C>>>(config: C) {
        let rng = &mut Rng::seeded(0);
        let (mut flow, rows) =
            (config.build(rng).unwrap(), normal::<f32>([20, 43], rng).to_matrix());
        laws::randomise(&mut flow, 0.05, rng);
        let score_each = |scores: &mut [f32]| {
            for (score, row) in scores.iter_mut().zip(rows.outer_iter()) {
                *score = flow.log_prob_of(row.as_slice().unwrap()).unwrap();
            }
        };
        let mut scores = [0.0; 20];
        score_each(&mut scores);
        assert_eq!(
            allocation_counter::measure(|| score_each(&mut scores)).count_total,
            0,
            "{}",
            C::NAME
        );
        laws::agree("one at a time", &scores, &flow.log_prob(&rows).unwrap().to_vec(), 1e-5)
            .unwrap();
    }
    check(MafConfig::new(43).hidden(vec![128, 128]));
    check(RealNvpConfig::new(43));
}

#[test]
fn an_untrained_flow_that_whitens_is_the_gaussian_with_the_datas_spectrum() {
    let (shape, rng) = (ImageShape { height: 4, width: 2, channels: 3 }, &mut Rng::seeded(0));
    let log_scales = Var::from_fn([24], |frequency| 1.0 - 0.2 * frequency as f64);
    let dct = dgm_core::nn::Dct::new(shape, &mut Init::new(rng)).unwrap();
    let rows =
        dct.synthesise(&(normal::<f32>([4000, 24], rng) * log_scales.exp() + 1.0)).to_matrix();
    let mut flow =
        RealNvpConfig::new(shape).layers(1).hidden(vec![2]).whiten(true).build(rng).unwrap();
    flow.prepare(&rows, 0).unwrap();
    assert_abs_diff_eq!(
        flow.nll(&rows).unwrap(),
        24.0 * 1.418_939 + log_scales.sum().item(),
        epsilon = 0.15
    );
    assert!(RealNvpConfig::new(24).whiten(true).build(rng).is_err());
}

#[test]
fn only_a_dense_level_joins_the_far_ends_of_an_image() {
    let reach = |dense| {
        let (shape, rng) = (ImageShape { height: 2, width: 64, channels: 1 }, &mut Rng::seeded(0));
        let config = RealNvpConfig::new(shape)
            .layers(2)
            .levels(1)
            .hidden(vec![4])
            .activation(Activation::Tanh);
        let mut flow = config.dense(dense).build_as::<f64>(rng).unwrap();
        laws::randomise(&mut flow, 0.2, rng);
        let x = normal([1, 128], rng).traced();
        let slope = flow.log_density(&x, &mut Context::at(0, 0..1)).sum().traced_gradient(&x);
        slope.slice(1, 0..1).sum().gradients(&[&x])[0].values()[127]
    };
    assert!(reach(0) == 0.0 && reach(4) != 0.0);
}
