//! MADE against the laws of an exact autoregressive model.

use dgm_ar::prelude::*;
use dgm_ar::{Made, MadeConfig};
use dgm_core::dist::OutputKind;
use dgm_core::{Context, Var, laws};
use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, Strategy, any, prop_oneof, proptest};
use proptest::test_runner::RngSeed;

fn random_made(config: &MadeConfig, seed: u64) -> Made<f64> {
    let rng = &mut Rng::seeded(seed);
    let mut made = config.build_as(rng).unwrap();
    laws::randomise(&mut made, 0.4, rng);
    made
}

fn configs() -> impl Strategy<Value = MadeConfig> {
    let shapes = prop_oneof![
        (1..7_usize).prop_map(|width| MadeConfig::new(width, Support::BINARY)),
        (1..4_usize).prop_map(
            |width| MadeConfig::new(width, Support::Levels(4)).output(OutputKind::Categorical)
        ),
        (1..4_usize).prop_map(|width| MadeConfig::new(width, Support::Levels(5)).components(2)),
        (1..3_usize).prop_map(|width| MadeConfig::new(width, Support::Real).components(2)),
    ];
    (shapes, vec(1..9_usize, 1..3), any::<bool>()).prop_map(|(config, hidden, direct)| {
        let direct = direct && config.support != Support::Real;
        config.hidden(hidden).direct(direct).activation(Activation::Tanh)
    })
}

/// A full pass for each cell.
fn plain_draw(made: &Made<f64>, context: &mut Context<f64>) -> Var<f64> {
    let (width, count) = (made.domain().width, made.output().parameters());
    (0..width).fold(Var::zeros([context.rows(), width]), |x, i| {
        let cells = made
            .output()
            .draw(&made.conditionals(&x).slice(1, i * count..(i + 1) * count), context);
        x + cells.pad(1, i, width - i - 1)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn made_obeys_every_law(config in configs(), seed: u64) {
        let (mut made, rng) = (random_made(&config, seed), &mut Rng::seeded(seed));
        laws::distribution(&made, rng)?;
        laws::persistence(&made)?;
        let context = Context::new(9, rng);
        let x = made.draw(&mut context.clone());
        laws::agree("cached sampler", x.values(), plain_draw(&made, &mut context.clone()).values(), 1e-10)?;
        laws::autoregressive(|x| made.conditionals(x), &x)?;
        laws::parameter_gradients(&mut made, |made| made.log_density(&x, &mut context.clone()))?;
        laws::sharding(|| Ok(random_made(&config, seed)), &x.to_matrix())?;
    }
}

#[test]
fn training_is_reproducible() {
    let rows = laws::normal::<f32>([300, 200], &mut Rng::seeded(0))
        .to_matrix()
        .mapv(|x| f32::from(x > 0.5));
    laws::reproducible(
        || MadeConfig::new(200, Support::BINARY).build(&mut Rng::seeded(0)),
        &rows,
        5,
    )
    .unwrap();
}

#[test]
fn a_value_outside_the_support_is_named() {
    let made = MadeConfig::new(2, Support::BINARY).build(&mut Rng::seeded(0)).unwrap();
    let error = made.log_prob(&ndarray::array![[0.0, 1.0], [1.0, 0.5]]).unwrap_err();
    assert_eq!(error.to_string(), "row 2, column 2 is 0.5, but the model takes only 0 and 1");
}

#[test]
fn sixteen_threads_score_as_one_does() {
    let made = std::sync::Arc::new(random_made(&MadeConfig::new(9, Support::BINARY), 0));
    let rows = laws::all_rows(9, 2);
    let expected = made.log_prob(&rows).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| assert_eq!(made.clone().log_prob(&rows).unwrap(), expected));
        }
    });
}
