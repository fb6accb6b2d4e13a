use approx::assert_abs_diff_eq;
use dgm_core::ndarray::array;
use dgm_core::{Context, Rng, Var};

#[test]
fn normal_draws_have_the_right_moments_and_no_correlation() {
    let mut context = Context::<f64>::new(2000, &mut Rng::seeded(1));
    let (x, y) = (context.normal(100), context.normal(100));
    let pairs = [
        (x.clone(), 0.0),
        (x.square(), 1.0),
        (x.square().square() / 5.0, 0.6),
        (&x * &y, 0.0),
        (x.slice(0, 1..2000) * x.slice(0, 0..1999), 0.0),
        (x.slice(1, 16..100) * x.slice(1, 0..84), 0.0),
    ];
    for (values, mean) in pairs {
        assert_abs_diff_eq!(values.mean().item(), mean, epsilon = 0.015);
    }
}

#[test]
fn a_row_has_the_same_noise_in_any_part_of_a_batch() {
    let draw = |rows| Context::<f32>::at(5, rows).repeated(3).uniform(40);
    assert_eq!(draw(0..10).slice(0, 12..21).values(), draw(4..7).values());
    assert_ne!(draw(0..1).slice(0, 0..1).values(), draw(0..1).slice(0, 1..2).values());
}

#[test]
fn noise_keyed_by_content_follows_the_row() {
    let mut context = Context::at(0, 0..3);
    context.key_by_content(9, &Var::from(&array![[0.0_f32, 1.0], [1.0, 0.0], [-0.0, 1.0]]));
    let noise = context.uniform(4).to_matrix();
    assert_eq!(noise.row(0), noise.row(2));
    assert_ne!(noise.row(0), noise.row(1));
}

#[test]
fn every_permutation_is_as_likely() {
    let (mut rng, mut counts) = (Rng::seeded(2), std::collections::HashMap::new());
    (0..6000).for_each(|_| *counts.entry(rng.permutation(3)).or_insert(0) += 1);
    assert!(
        counts.len() == 6 && counts.values().all(|count| (880..1120).contains(count)),
        "{counts:?}"
    );
}
