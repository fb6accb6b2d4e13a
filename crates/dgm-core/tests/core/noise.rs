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

#[test]
fn a_shuffle_holds_each_number_once() {
    for count in (0..70).chain([999, 1024, 10_007]) {
        let mut order = Vec::from_iter(Rng::seeded(count as u64).shuffle(count).iter());
        order.sort_unstable();
        assert!(order.into_iter().eq(0..count), "{count}");
    }
}

#[test]
fn shuffles_put_every_pair_of_numbers_first_equally_often() {
    const EACH: usize = 100;
    for count in [2, 3, 5, 16, 17, 30] {
        let (pairs, rng) = (count * (count - 1), &mut Rng::seeded(0));
        let mut seen = vec![0.0; count * count];
        for _ in 0..EACH * pairs {
            let two = rng.choose(2, count);
            seen[two[0] * count + two[1]] += 1.0;
        }
        let different = seen.iter().enumerate().filter(|(pair, _)| pair / count != pair % count);
        let chi_squared: f64 =
            different.map(|(_, seen)| (seen - EACH as f64).powi(2) / EACH as f64).sum();
        let (mean, deviation) = (pairs as f64, (2.0 * pairs as f64).sqrt());
        assert!(chi_squared < mean + 4.0 * deviation, "{count}: {chi_squared}");
    }
}

#[test]
fn batches_of_a_long_shuffle_are_as_mixed_as_random_ones() {
    let (count, batch) = (100_000, 100);
    let order = Rng::seeded(0).shuffle(count);
    let uniform =
        Var::<f64>::from_fn([count / batch, batch], |place| order.at(place) as f64 / count as f64);
    let deviations = (uniform - 0.5).sum_each_row();
    assert_abs_diff_eq!(
        deviations.square().mean().item() * 12.0 / batch as f64,
        1.0,
        epsilon = 0.15
    );
}
