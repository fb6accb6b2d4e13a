use approx::assert_abs_diff_eq;
use dgm_core::dist::{DiagonalNormal, Output, OutputKind, StandardNormal};
use dgm_core::laws::{self, normal};
use dgm_core::ndarray::Array2;
use dgm_core::{Context, Density, Domain, Rng, Support, Var};
use proptest::prelude::*;

const OUTPUTS: [Output; 6] = [
    Output::Bernoulli,
    Output::Categorical { levels: 5 },
    Output::Gaussian { components: 1 },
    Output::Gaussian { components: 3 },
    Output::Logistic { levels: 7, components: 1 },
    Output::Logistic { levels: 20, components: 2 },
];

proptest! {
    #![proptest_config(crate::seeded(3))]

    #[test]
    fn outputs_are_normalised_and_sampled_as_they_say(seed: u64) {
        let rng = &mut Rng::seeded(seed);
        for output in OUTPUTS {
            let parameters: Var<f64> = normal([1, 2 * output.parameters()], rng) * 0.7;
            let domain = Domain::new(2, output.support());
            let of_batch = |x: &Var<f64>, _: &mut _| output.log_prob(&parameters.repeat_rows(x.rows()), x).values().to_vec();
            let log_prob = |rows: &Array2<f64>| Ok(domain.map_batches(rows, 1024, 0, of_batch)?.concat().into());
            let samples = output.draw(&parameters.repeat_rows(50_000), &mut Context::new(50_000, rng));
            laws::normalised(domain, log_prob)?;
            laws::frequencies(domain, log_prob, &samples.to_matrix())?;
            let x = samples.slice(0, 0..2);
            laws::derivatives(&|p| output.log_prob(&p[0], &x), &[parameters.repeat_rows(2)], 2)?;
        }
    }
}

#[test]
fn logits_of_a_hundred_give_a_finite_loss_and_gradient() {
    for output in OUTPUTS {
        let count = output.parameters();
        let patterns = 1 << count;
        let sign = |i: usize| if (i / count) >> (i % count) & 1 == 1 { 100.0 } else { -100.0 };
        let parameters = Var::<f32>::from_fn([patterns, count], sign).traced();
        for x in [0.0, 1.0] {
            let log_prob = output.log_prob(&parameters, &Var::full([patterns, 1], x));
            assert!(
                log_prob.is_finite() && log_prob.gradients(&[&parameters])[0].is_finite(),
                "{output:?}"
            );
        }
    }
}

#[test]
fn the_laws_catch_a_wrong_total_and_a_wrong_sampler() {
    let rng = &mut Rng::seeded(0);
    let standard = StandardNormal { width: 1 };
    laws::distribution(&standard, rng).unwrap();
    let domain = Domain::new(1, dgm_core::Support::Real);
    assert!(laws::normalised(domain, |rows| Ok(standard.log_prob(rows)? + 0.01)).is_err());
    let too_wide = (normal::<f64>([20_000, 1], rng) * 1.15).to_matrix();
    assert!(laws::frequencies(domain, |rows| standard.log_prob(rows), &too_wide).is_err());
}

#[test]
fn the_closed_form_kl_matches_monte_carlo() {
    let rng = &mut Rng::seeded(4);
    let posterior = DiagonalNormal::<f64>::from_halves(&(normal([1, 6], rng) * 0.5));
    let context = &mut Context::new(200_000, rng);
    let (z, log_q) = posterior.repeat_rows(200_000).draw_with_log_density(context);
    let estimate = (log_q - StandardNormal { width: 3 }.log_density(&z, context)).mean();
    assert_abs_diff_eq!(
        estimate.item(),
        posterior.kl_to_standard_by_unit().sum().item(),
        epsilon = 0.02
    );
}

#[test]
fn a_row_with_several_predictions_is_scored_as_its_copies_are() {
    let rng = &mut dgm_core::Rng::seeded(0);
    let outputs =
        [Output::Bernoulli, Output::Categorical { levels: 2 }, Output::Gaussian { components: 2 }];
    for output in outputs {
        let x = dgm_core::Var::<f64>::from_fn([2, 3], |cell| f64::from(cell % 4 == 0));
        let parameters = [dgm_core::laws::normal([6, 3 * output.parameters()], rng)];
        let [shared, copied] = [&x, &x.repeat_rows(3)].map(|x| output.log_prob(&parameters[0], x));
        assert_eq!(shared.values(), copied.values());
        dgm_core::laws::derivatives(&|all| output.log_prob(&all[0], &x).square(), &parameters, 2)
            .unwrap();
    }
}

#[test]
fn a_wide_row_of_bits_keeps_its_precision_whether_it_is_sure_or_not() {
    for (logit, each) in
        [(0.0, -std::f64::consts::LN_2), (20.0, -(-20_f64).exp()), (-3.0, -3_f64.exp().ln_1p())]
    {
        let found = dgm_core::Var::<f32>::full([1, 3001], logit)
            .bernoulli_log_prob(&dgm_core::Var::full([1, 3001], 1.0))
            .item();
        assert!((found / (3001.0 * each) - 1.0).abs() < 1e-5, "{logit}: {found}");
    }
}

#[test]
fn no_output_distribution_is_over_counts() {
    for kind in [OutputKind::Mixture, OutputKind::Categorical] {
        let error = Output::new(Support::Counts, kind, 1).unwrap_err();
        assert!(error.to_string().starts_with("setting `support` is counts"), "{error}");
    }
}
