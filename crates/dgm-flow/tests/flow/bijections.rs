//! Every bijection, alone and in random compositions, with random weights.

use dgm_core::laws::{self, normal};
use dgm_core::{Bijection, Context, Init, Result, Var};
use dgm_flow::prelude::*;
use dgm_flow::*;
use proptest::collection::vec;
use proptest::prelude::{Strategy, any, proptest};

const KINDS: usize = 21;

fn plan(layout: Layout) -> Plan<'static> {
    Plan { layout, hidden: &[4, 3], activation: Activation::Tanh }
}

fn residual(layout: Layout, log_det: LogDet, init: &mut Init) -> Result<Residual<f64>> {
    Ok(Residual::new(layout, plan(layout).contraction(0.7, init)?, log_det))
}

fn coupling(
    layout: Layout,
    transform: impl Transform<f64> + 'static,
    rng: &mut Rng,
) -> Result<Coupling<f64>> {
    let (channels, least) = (layout.shape().channels, usize::from(layout.image.is_some()));
    let kept = (rng.seed() as usize % channels).max(least);
    let network = plan(layout).conditioner(
        kept,
        (channels - kept) * transform.parameters(),
        &mut Init::new(rng),
    )?;
    Ok(Coupling::new(layout, kept, transform, network))
}

/// `chain`, and then a bijection of this kind.
fn extended(chain: Chain<f64>, kind: usize, layout: Layout, rng: &mut Rng) -> Result<Chain<f64>> {
    let (init, shape, spline) = (&mut Init::new(rng), layout.shape(), Spline::new(4, 2.0)?);
    let (channels, plain) = (shape.channels, Layout { image: None, ..layout });
    let (halves, images) =
        (if channels > 1 { layout } else { plain }, Layout { image: Some(shape), ..layout });
    Ok(match kind {
        0 => chain.then(Rescale::new(channels, init)?),
        1 => chain.then(ActNorm::new(channels, init)?),
        2 => chain.then(Warp::new(spline, init)?),
        3 => chain.then(Permutation::new(rng.permutation(channels))?),
        4 => chain.then(Permutation::turned_quarters(channels)),
        5 => chain.then(Lu::new(channels, init)?),
        6 => chain.then(Squeeze { shape }),
        7 => chain.then(coupling(halves, Additive, rng)?),
        8 => chain.then(coupling(halves, Affine, rng)?),
        9 => chain.then(coupling(halves, spline, rng)?),
        10 => chain.then(Checkerboard::new(
            shape,
            0,
            Affine,
            plan(images).conditioner(channels + 1, 2 * channels, init)?,
        )),
        11 => chain.then(Checkerboard::new(
            shape,
            1,
            spline,
            plan(images).conditioner(channels + 1, 11 * channels, init)?,
        )),
        12 => chain.then(Autoregressive::new(plain, Affine, &[7, 5], Activation::Tanh, init)?),
        13 => chain.then(Autoregressive::new(plain, spline, &[7], Activation::Elu, init)?),
        14 => chain.then(Inverse::of(Autoregressive::new(
            plain,
            Gated,
            &[7],
            Activation::Tanh,
            init,
        )?)),
        15 => chain.then(Planar::new(layout, init)?),
        16 => chain.then(Radial::new(layout, init)?),
        17 => chain.then(residual(layout, LogDet::Exact, init)?),
        18 => chain.then(Inverse::of(
            Chain::new()
                .then(Planar::new(layout, init)?)
                .then(Radial::new(layout, init)?)
                .then(Lu::new(channels, init)?),
        )),
        19 => chain.then(Whiten::new(shape, init)?),
        _ if channels > 1 => chain.then(FactorOut::new(
            channels,
            1,
            Planar::new(layout.width / channels * (channels - 1), init)?,
        )),
        _ => chain.then(Inverse::of(residual(layout, LogDet::Exact, init)?)),
    })
}

fn random_chain(kinds: &[usize], layout: Layout, rng: &mut Rng) -> Chain<f64> {
    let mut chain = kinds
        .iter()
        .try_fold(Chain::new(), |chain, &kind| extended(chain, kind, layout, rng))
        .unwrap();
    laws::randomise(&mut chain, 0.4, rng);
    chain
}

fn batch(rows: usize, layout: Layout, rng: &mut Rng) -> (Var<f64>, Context<f64>) {
    let mut context = Context::new(rows, rng);
    context.set_condition((layout.conditions > 0).then(|| normal([rows, layout.conditions], rng)));
    (normal([rows, layout.width], rng) * 1.3, context)
}

fn layouts() -> impl Strategy<Value = Layout> {
    ([1..4_usize, 1..5, 1..4], any::<bool>(), 0..3_usize).prop_map(
        |([height, width, channels], is_image, conditions)| {
            let layout = if is_image {
                Layout::images(ImageShape { height, width, channels })
            } else {
                Layout::rows(height + width - 1)
            };
            layout.given(conditions)
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded(12))]

    #[test]
    fn every_bijection_inverts_and_has_its_jacobians_log_determinant(layout in layouts(), seed: u64) {
        let rng = &mut Rng::seeded(seed);
        for kind in 0..KINDS {
            let (x, context) = batch(3, layout, rng);
            laws::bijection(&random_chain(&[kind], layout, rng), &x, &context).unwrap_or_else(|e| panic!("kind {kind}: {e}"));
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn so_does_any_composition(layout in layouts(), kinds in vec(0..KINDS, 2..6), seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (chain, (x, mut context)) = (random_chain(&kinds, layout, rng), batch(2, layout, rng));
        laws::bijection(&chain, &x, &context)?;
        laws::bijection(&Chain::new().then(Logit { margin: 0.05 }).then(chain), &context.uniform(layout.width), &context)?;
    }
}

#[test]
fn every_bijection_has_the_right_gradients_in_both_directions() {
    let rng = &mut Rng::seeded(0);
    let image = Layout::images(ImageShape { height: 2, width: 1, channels: 2 });
    for (kind, layout) in
        (0..KINDS).flat_map(|kind| [(kind, Layout::rows(3).given(1)), (kind, image)])
    {
        let (mut chain, (x, context)) =
            (random_chain(&[0, kind], layout, rng), batch(2, layout, rng));
        for direction in [Chain::forward, Chain::inverse] {
            let loss = |chain: &Chain<f64>| {
                let (y, log_det) = direction(chain, &x, &mut context.clone());
                y.tanh().sum_each_row() + log_det
            };
            laws::parameter_gradients(&mut chain, loss)
                .unwrap_or_else(|e| panic!("kind {kind}, {layout:?}: {e}"));
        }
    }
}

#[test]
fn a_density_through_any_bijection_integrates_to_one_and_is_what_is_sampled() {
    let rng = &mut Rng::seeded(1);
    for kind in 0..KINDS {
        let flow = Flow::new(1, random_chain(&[0, kind], Layout::rows(1), rng));
        laws::distribution(&flow, rng).unwrap_or_else(|e| panic!("kind {kind}: {e}"));
    }
}

#[test]
fn a_planar_layer_stays_invertible_whatever_its_weights() {
    let (rng, layout) = (&mut Rng::seeded(0), Layout::rows(2));
    let mut planar = Planar::<f64>::new(layout, &mut Init::new(rng)).unwrap();
    // Unconstrained, w·u would be −8.
    *planar.parameters_mut()[0] = Var::full([2], 2.0);
    *planar.parameters_mut()[1] = Var::full([2], -2.0);
    let (x, context) = batch(200, layout, rng);
    laws::bijection(&planar, &x, &context).unwrap();
}

/// The mean of each column is within five standard errors of what is `expected`, and those are small.
fn assert_unbiased(draws: &ndarray::Array2<f64>, expected: &[f64], largest_error: f64) {
    for (column, expected) in draws.columns().into_iter().zip(expected) {
        let (mean, error) =
            (column.mean().unwrap(), column.std(1.0) / (column.len() as f64).sqrt());
        assert!(
            (mean - expected).abs() <= 5.0 * error + 1e-9 && error < largest_error,
            "{mean} ± {error}, not {expected}"
        );
    }
}

#[test]
fn the_series_and_its_gradient_are_unbiased_in_training_and_out_of_it() {
    const DRAWS: usize = 40_000;
    let rng = &mut Rng::seeded(0);
    for layout in [Layout::rows(3), Layout::images(ImageShape { height: 2, width: 2, channels: 1 })]
    {
        let [exact, series] = [LogDet::Exact, LogDet::Series].map(|log_det| {
            let plan = Plan { layout, hidden: &[2], activation: Activation::Tanh };
            let mut block = Residual::new(
                layout,
                plan.contraction(0.8, &mut Init::new(&mut Rng::seeded(0))).unwrap(),
                log_det,
            );
            laws::randomise(&mut block, 0.5, &mut Rng::seeded(3));
            // Weights of one sign make a large trace.
            block
                .parameters_mut()
                .into_iter()
                .for_each(|array| *array = array.square() * 0.3 + 0.3);
            block.refresh(200);
            block
        });
        let x = normal([1, layout.width], rng) * 0.3;
        // Each row's log-determinant, and its gradient in that row.
        let run = |block: &Residual<f64>, mut context: Context<f64>| {
            let x = x.repeat_rows(context.rows()).traced();
            let log_det = block.forward(&x, &mut context).1;
            Var::concat(&[&log_det.reshape([x.rows(), 1]), &log_det.gradients(&[&x])[0]], 1)
                .to_matrix()
        };
        let expected = run(&exact, Context::new(1, rng)).row(0).to_vec();
        assert!(expected[0].abs() > 0.05, "{expected:?}");
        assert_unbiased(&run(&series, Context::new(DRAWS, rng)), &expected, 0.01);
        assert_unbiased(&run(&series, Context::new(DRAWS, rng).for_training()), &expected, 0.01);
    }
}

#[test]
fn a_convolutional_branch_is_a_contraction_as_an_operator() {
    let (rng, layout) =
        (&mut Rng::seeded(0), Layout::images(ImageShape { height: 6, width: 5, channels: 1 }));
    let plan = Plan { layout, hidden: &[], activation: Activation::Elu };
    let mut branch = plan.contraction::<f64>(0.9, &mut Init::new(rng)).unwrap();
    // This kernel has norm 3 as a matrix, and nearly 9 as an operator.
    *branch.parameters_mut()[0] = Var::full([9, 1], 1.0);
    branch.refresh(200);
    let apply = |x: &Var<f64>| dgm_core::Network::forward(&branch, x, &mut Context::at(0, 0..1));
    let length = |x: &Var<f64>| x.square().sum().item().sqrt();
    let worst = (0..100).fold(normal([1, 6, 5, 1], rng), |x, _| apply(&x) / length(&apply(&x)));
    approx::assert_abs_diff_eq!(length(&apply(&worst)), 0.9, epsilon = 1e-6);
}

#[test]
fn squeezing_and_turning_quarters_gives_a_checkerboard() {
    let (shape, context) =
        (ImageShape { height: 2, width: 4, channels: 1 }, &mut Context::<f64>::at(0, 0..1));
    let squeezed = Squeeze { shape }.forward(&Var::from_fn([1, 8], |i| i as f64), context).0;
    assert_eq!(squeezed.values(), [0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0]);
    assert_eq!(
        Permutation::turned_quarters(4).forward(&squeezed, context).0.values()[..4],
        [0.0, 5.0, 1.0, 4.0]
    );
}

#[test]
fn an_order_that_is_no_permutation_is_refused() {
    assert!(Permutation::new(vec![0, 0, 1]).is_err() && Permutation::new(vec![1, 2]).is_err());
}

#[test]
fn a_branch_allows_for_an_activation_that_is_steeper_than_1() {
    for activation in [Activation::Silu, Activation::Gelu] {
        let plan = Plan { layout: Layout::rows(1), hidden: &[1, 1], activation };
        let mut branch = plan.contraction(0.95, &mut Init::new(&mut Rng::seeded(0))).unwrap();
        let weights = branch.parameters_mut().into_iter().filter(|array| array.shape().len() == 2);
        weights.for_each(|weight| *weight = Var::full([1, 1], 5.0));
        branch.refresh(10);
        let x = Var::<f64>::from_fn([100, 1], |i| i as f64 / 20.0).traced();
        let y = dgm_core::Network::forward(&branch, &x, &mut Context::at(0, 0..100));
        let steepest = y.gradients(&[&x])[0].max_axis(0).item();
        assert!((0.9..=0.95).contains(&steepest), "{activation:?}: {steepest}");
    }
}
