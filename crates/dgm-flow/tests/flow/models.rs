//! Every named flow against the laws of an exact model.

use std::panic::{AssertUnwindSafe, catch_unwind};

use dgm_core::laws::{self, normal};
use dgm_core::{Context, Init, Kind, ModelFile};
use dgm_flow::prelude::*;
use dgm_flow::*;

fn random<C: Config<Model<f64> = Flow<f64, C>>>(config: &C) -> Flow<f64, C> {
    let rng = &mut Rng::seeded(1);
    let mut flow = config.build_as::<f64>(rng).unwrap();
    laws::randomise(&mut flow, 0.25, rng);
    flow
}

fn obeys_every_law<C: Config<Model<f64> = Flow<f64, C>>>(config: impl Fn(Layout) -> C) {
    let rng = &mut Rng::seeded(0);
    for width in [1, 2] {
        laws::distribution(&random(&config(Layout::rows(width))), rng).unwrap();
    }
    let images = [[4, 4, 1], [3, 3, 1], [2, 3, 2]]
        .map(|[height, width, channels]| Layout::images(ImageShape { height, width, channels }));
    for layout in
        [Layout::rows(5), images[0], images[1], images[2].given(2), Layout::rows(3).given(2)]
    {
        let Ok(_) = config(layout).build(rng) else { continue };
        let (flow, mut context) = (random(&config(layout)), Context::new(6, rng));
        let conditions = normal([6, layout.conditions], rng);
        context.set_condition(Some(conditions.clone()));
        let (x, log_density) = flow.draw_with_log_density(&mut context.clone());
        laws::agree(
            "density of a draw",
            flow.log_density(&x, &mut context).values(),
            log_density.values(),
            1e-8,
        )
        .unwrap();
        laws::bijection(flow.bijection(), &x, &context).unwrap();
        let (rows, conditions) = (x.to_matrix(), conditions.to_matrix());
        let data = Given::new(&rows, &conditions).unwrap();
        let codes = flow.encode(&data).unwrap();
        approx::assert_abs_diff_eq!(
            flow.decode(&Given::new(&codes, &conditions).unwrap()).unwrap(),
            rows,
            epsilon = 1e-8
        );
        laws::sharding(|| Ok(random(&config(layout))), &data).unwrap();
        if layout.conditions == 0 {
            laws::persistence(&flow).unwrap();
        } else {
            let others = &conditions + 1.0;
            assert_ne!(
                flow.log_prob(&data).unwrap(),
                flow.log_prob(&Given::new(&rows, &others).unwrap()).unwrap()
            );
            assert!(flow.log_prob(&rows).is_err());
            for condition in [None, Some(normal([6, 1], rng))] {
                context.set_condition(condition);
                let attempt = AssertUnwindSafe(|| flow.log_density(&x, &mut context.clone()));
                let message = catch_unwind(attempt).unwrap_err().downcast::<String>().unwrap();
                assert!(message.contains("takes a condition of width 2"), "{message}");
            }
        }
    }
}

const SMOOTH: Activation = Activation::Tanh;

#[test]
fn nice() {
    obeys_every_law(|layout| NiceConfig::new(layout).layers(2).hidden(vec![4]).activation(SMOOTH));
}

#[test]
fn realnvp() {
    obeys_every_law(|layout| {
        RealNvpConfig::new(layout).layers(3).hidden(vec![4]).activation(SMOOTH).widen(true)
    });
    let on_the_unit_square =
        RealNvpConfig::new(2).layers(2).hidden(vec![4]).activation(SMOOTH).logit(1e-7);
    laws::distribution(&random(&on_the_unit_square), &mut Rng::seeded(0)).unwrap();
}

#[test]
fn glow() {
    obeys_every_law(|layout| {
        GlowConfig::new(layout)
            .layers(2)
            .hidden(vec![4])
            .activation(SMOOTH)
            .warp(if layout.width > 2 { 3 } else { 0 })
    });
    obeys_every_law(|layout| {
        GlowConfig::new(layout).layers(2).hidden(vec![4]).activation(SMOOTH).dense(3)
    });
}

#[test]
fn iresnet() {
    obeys_every_law(|layout| IResNetConfig::new(layout).layers(1).hidden(vec![4]).lipschitz(0.7));
}

#[test]
fn maf() {
    obeys_every_law(|layout| MafConfig::new(layout).layers(2).hidden(vec![6]).activation(SMOOTH));
}

#[test]
fn iaf() {
    obeys_every_law(|layout| IafConfig::new(layout).layers(2).hidden(vec![6]).activation(SMOOTH));
}

#[test]
fn planar() {
    obeys_every_law(|layout| PlanarConfig::new(layout).layers(3));
}

#[test]
fn radial() {
    obeys_every_law(|layout| RadialConfig::new(layout).layers(3));
}

#[test]
fn nsf_with_couplings() {
    obeys_every_law(|layout| {
        NsfConfig::new(layout).layers(2).hidden(vec![4]).activation(SMOOTH).bins(3)
    });
}

#[test]
fn nsf_with_autoregressive_layers() {
    obeys_every_law(|layout| {
        NsfConfig::new(layout)
            .layers(1)
            .hidden(vec![4])
            .activation(SMOOTH)
            .bins(3)
            .kind(SplineLayers::Autoregressive)
    });
}

#[test]
fn without_linear_maps_every_feature_still_moves_with_the_others() {
    fn check<C: Config<Model<f64> = Flow<f64, C>>>(config: impl Fn(Layout) -> C) {
        let flow = random(&config(Layout::rows(4)));
        assert!(flow.weights().keys().all(|name| !name.ends_with("factors")));
        let x = normal([1, 4], &mut Rng::seeded(0));
        let jacobian = laws::jacobians(|x| flow.encode_batch(x, &mut Context::at(0, 0..1)), &x);
        let mut outputs = jacobian.lanes(ndarray::Axis(2)).into_iter();
        assert!(outputs.all(|slopes| slopes.iter().filter(|&&slope| slope != 0.0).count() > 2));
        obeys_every_law(config);
    }
    check(|layout| {
        GlowConfig::new(layout).layers(2).hidden(vec![4]).activation(SMOOTH).linear(false)
    });
    for kind in [SplineLayers::Coupling, SplineLayers::Autoregressive] {
        let nsf = |layout| NsfConfig::new(layout).layers(2).hidden(vec![4]).activation(SMOOTH);
        check(|layout| nsf(layout).bins(3).kind(kind).linear(false));
    }
}

#[test]
fn an_iaf_is_the_inverse_of_the_maf_with_its_weights() {
    let (maf, iaf) =
        (random(&MafConfig::new(4).hidden(vec![6])), random(&IafConfig::new(4).hidden(vec![6])));
    let rows = normal([5, 4], &mut Rng::seeded(0)).to_matrix();
    assert_eq!(maf.encode(&rows).unwrap(), iaf.decode(&rows).unwrap());
}

#[test]
fn an_estimated_likelihood_says_so_and_depends_on_the_row_alone() {
    let config = IResNetConfig::new(3).layers(2).hidden(vec![4]);
    let (exact, estimated) = (random(&config), random(&config.clone().exact_up_to(0)));
    let rows = exact.sample(3000, &mut Rng::seeded(0)).unwrap();
    let [exactly, roughly] = [&exact, &estimated].map(|flow| flow.likelihood(&rows).unwrap());
    assert_eq!((exactly.kind, roughly.kind), (Kind::Exact, Kind::Estimate));
    approx::assert_abs_diff_eq!(exactly.nll(), roughly.nll(), epsilon = 0.02);
    laws::row_independence(
        |rows| estimated.log_prob(rows),
        &rows.select(ndarray::Axis(0), &[0, 1, 2]),
    )
    .unwrap();
}

#[test]
fn a_temperature_scales_the_codes() {
    let flow = random(&GlowConfig::new(3).layers(2).hidden(vec![4]));
    let codes = flow.encode(&flow.sample_at(0.5, 4000, &mut Rng::seeded(0)).unwrap()).unwrap();
    approx::assert_abs_diff_eq!(codes.std(0.0), 0.5, epsilon = 0.02);
}

#[test]
fn a_flow_of_parts_trains_and_is_saved_as_weights() {
    let rng = &mut Rng::seeded(0);
    let build =
        || Flow::<f32>::new(1, Rescale::new(1, &mut Init::new(&mut Rng::seeded(0))).unwrap());
    let (mut flow, rows) = (build(), normal::<f32>([2000, 1], rng).affine(0.5, 1.0).to_matrix());
    Trainer::new().fit(&mut flow, &rows, rng).unwrap();
    let mut again = build();
    let bytes = ModelFile::of_weights(flow.weights()).to_bytes().unwrap();
    ModelFile::from_bytes(&bytes).unwrap().load_into(&mut again).unwrap();
    let entropy = 0.5 * (std::f64::consts::TAU * std::f64::consts::E * 0.25).ln();
    approx::assert_abs_diff_eq!(again.nll(&rows).unwrap(), entropy, epsilon = 0.04);
}

#[test]
fn training_is_reproducible() {
    let rows = normal::<f32>([100, 16], &mut Rng::seeded(0)).square().to_matrix();
    let (shape, rng) = (ImageShape { height: 4, width: 4, channels: 1 }, || Rng::seeded(0));
    laws::reproducible(
        || GlowConfig::new(shape).layers(2).hidden(vec![8]).build(&mut rng()),
        &rows,
        4,
    )
    .unwrap();
    laws::reproducible(
        || IResNetConfig::new(shape).layers(1).hidden(vec![4]).exact_up_to(0).build(&mut rng()),
        &rows,
        3,
    )
    .unwrap();
}
