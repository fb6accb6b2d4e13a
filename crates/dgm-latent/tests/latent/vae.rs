//! The VAE against linear-Gaussian models whose likelihood is known.

use approx::assert_abs_diff_eq;
use dgm_core::dist::{DiagonalNormal, Output, StandardNormal};
use dgm_core::ndarray::{Array1, Array2, array};
use dgm_core::nn::{BatchNorm, Dense, Sequential};
use dgm_core::train::TrainState;
use dgm_core::{Bijection, Context, Init, Kind, Var, laws, module};
use dgm_latent::prelude::*;
use dgm_latent::{Objective, Posterior, Vae, VaeConfig};

use crate::{random, three_classes, train};

/// The layer x ↦ N(slope · x + mean, variance).
fn line(slope: f64, mean: f64, variance: f64) -> Dense<f64> {
    let mut layer =
        Dense::new(1, 2, Activation::Identity, &mut Init::new(&mut Rng::seeded(0))).unwrap();
    (layer.weight.0, layer.bias.0) =
        (Var::from(&array![[slope, 0.0]]), Var::from(&array![mean, 0.5 * variance.ln()]));
    layer
}

/// z ~ N(0, 1) and x ~ N(z, 1), so that x ~ N(0, 2) and z | x ~ N(x/2, 1/2).
fn one_layer(encoder: Dense<f64>) -> Vae<f64> {
    Vae::from_parts(1, 1, encoder, line(1.0, 0.0, 1.0), Output::Gaussian { components: 1 })
}

/// z² ~ N(0, 1), z¹ ~ N(z², 1) and x ~ N(z¹, 1), so that x ~ N(0, 3).
fn two_layers(encoder: Dense<f64>, up: Dense<f64>, ladder: bool) -> Vae<f64> {
    one_layer(encoder).with_layer(1, up, line(1.0, 0.0, 1.0)).with_ladder(ladder)
}

fn truth(x: f64, variance: f64) -> f64 {
    -0.5 * (std::f64::consts::TAU * variance).ln() - 0.5 * x * x / variance
}

/// z ↦ 2z.
struct Double;
module!(Double: {});

impl Bijection<f64> for Double {
    fn forward(&self, z: &Var<f64>, _: &mut Context<f64>) -> (Var<f64>, Var<f64>) {
        (z * 2.0, Var::full([z.rows()], 2_f64.ln()))
    }

    fn inverse(&self, z: &Var<f64>, _: &mut Context<f64>) -> (Var<f64>, Var<f64>) {
        (z / 2.0, Var::full([z.rows()], -2_f64.ln()))
    }
}

#[test]
fn with_a_poor_encoder_the_bound_tightens_towards_the_truth() {
    let poor = || line(0.0, 1.0, 0.6_f64.exp());
    let models = [
        (one_layer(poor()), 2.0),
        (one_layer(poor()).with_prior(StandardNormal { width: 1 }), 2.0),
        (one_layer(line(0.0, 0.5, 0.5)).with_flow(Double), 2.0),
        (two_layers(poor(), line(0.2, 0.3, 1.5), false), 3.0),
        (two_layers(line(0.0, 1.0, 3.0), line(0.2, 0.3, 1.5), true), 3.0),
    ];
    for (index, (vae, variance)) in models.into_iter().enumerate() {
        let bound = |samples, runs: u64| {
            let run = |seed| {
                vae.estimate(&array![[0.0]], Effort { samples: Some(samples), seed })
                    .unwrap()
                    .log_prob[0]
            };
            (0..runs).map(run).sum::<f64>() / runs as f64
        };
        let elbo = -vae.validation_loss(&Array2::zeros((100_000, 1)), 0).unwrap();
        if index < 2 {
            assert_abs_diff_eq!(
                elbo,
                -0.918_938_5 - (1.0 + 0.6_f64.exp()) + 0.5 + 0.3,
                epsilon = 0.04
            );
        }
        assert_abs_diff_eq!(bound(1, 3000), elbo, epsilon = 0.15);
        let bounds = [elbo, bound(2, 2000), bound(8, 2000), truth(0.0, variance)];
        assert!(bounds.is_sorted(), "model {index}: {bounds:?}");
        assert_abs_diff_eq!(bound(100_000, 1), truth(0.0, variance), epsilon = 0.01);
    }
    assert_abs_diff_eq!(truth(0.0, 2.0), -1.2655, epsilon = 1e-4);
}

#[test]
fn with_the_true_posterior_one_sample_is_exact() {
    let models = [
        (one_layer(line(0.5, 0.0, 0.5)), 2.0, 0.5),
        (one_layer(line(0.25, 0.0, 0.125)).with_flow(Double), 2.0, 0.5),
        // z¹ | x ~ N(2x/3, 2/3), and z² | z¹ ~ N(z¹/2, 1/2).
        (two_layers(line(2.0 / 3.0, 0.0, 2.0 / 3.0), line(0.5, 0.0, 0.5), false), 3.0, 2.0 / 3.0),
        // z² | x ~ N(x/3, 2/3), and the data's own say about z¹ is N(x, 1).
        (two_layers(line(1.0, 0.0, 1.0), line(1.0 / 3.0, 0.0, 2.0 / 3.0), true), 3.0, 2.0 / 3.0),
    ];
    for (vae, variance, slope) in models {
        let (rows, truth) = (array![[0.0], [1.5], [-3.0]], |rows: &Array2<f64>| {
            rows.column(0).mapv(|x| truth(x, variance))
        });
        let likelihood = vae.estimate(&rows, Effort::samples(1)).unwrap();
        assert_abs_diff_eq!(likelihood.log_prob, truth(&rows), epsilon = 1e-10);
        assert_abs_diff_eq!(vae.encode(&rows).unwrap(), &rows * slope, epsilon = 1e-10);
        laws::frequencies(
            vae.domain(),
            |rows| Ok(truth(rows)),
            &vae.sample(20_000, &mut Rng::seeded(0)).unwrap(),
        )
        .unwrap();
        assert!(
            likelihood.kind == Kind::Bound && vae.to_file().is_err(),
            "a model of parts has no config"
        );
    }
}

#[test]
fn closed_form_kls_match_monte_carlo() {
    let rng = &mut Rng::seeded(0);
    let [q, p] =
        [(); 2].map(|_| DiagonalNormal::<f64>::from_halves(&(laws::normal([1, 6], rng) * 0.4)));
    let z = q.repeat_rows(200_000).draw(&mut Context::new(200_000, rng));
    for (p, closed) in
        [(&p, q.kl_by_unit(&p)), (&DiagonalNormal::standard(), q.kl_to_standard_by_unit())]
    {
        let sampled =
            (q.log_density_by_unit(&z) - p.log_density_by_unit(&z)).sum_axis(0) / 200_000.0;
        laws::agree("KL", sampled.values(), closed.values(), 0.01).unwrap();
    }
    // With categories, the closed form is in the ELBO and the sampled one in an estimate from one sample.
    let (vae, row) = (random(small(Support::BINARY).categories(3), 0.6), array![[1.0, 0.0, 1.0]]);
    let sampled = (0..5000)
        .map(|seed| vae.estimate(&row, Effort { samples: Some(1), seed }).unwrap().nll())
        .sum::<f64>()
        / 5000.0;
    assert_abs_diff_eq!(
        vae.validation_loss(&Var::from(&row).repeat_rows(20_000).to_matrix(), 0).unwrap(),
        sampled,
        epsilon = 0.06
    );
}

#[test]
fn the_doubly_reparameterised_gradient_has_the_plain_ones_mean_and_less_noise() {
    let [plain, double] = [false, true].map(|dreg| {
        let mut vae = one_layer(line(0.3, 0.4, 0.9))
            .with_objective(Objective::new().k(5).dreg(dreg))
            .unwrap();
        vae.parameters_mut().into_iter().for_each(|parameter| *parameter = parameter.traced());
        let gradient = |seed| {
            let loss = vae.loss(&Var::full([500, 1], 1.5), 0, &mut Context::at(seed, 0..500));
            Array1::from_iter(
                loss.value()
                    .gradients(&vae.parameters())
                    .iter()
                    .flat_map(|part| part.values().to_vec()),
            )
        };
        let gradients = Vec::from_iter((0..200).map(gradient));
        ndarray::stack(ndarray::Axis(0), &Vec::from_iter(gradients.iter().map(|row| row.view())))
            .unwrap()
    });
    let [means, spreads] = [
        |all: &Array2<f64>| all.mean_axis(ndarray::Axis(0)).unwrap(),
        |all: &Array2<f64>| all.std_axis(ndarray::Axis(0), 1.0),
    ];
    assert_abs_diff_eq!(means(&double), means(&plain), epsilon = 0.01);
    // The encoder's weights come first.
    assert!(
        (0..4)
            .all(|i| means(&plain)[i].abs() > 0.005
                && spreads(&double)[i] < 0.5 * spreads(&plain)[i]),
        "{}",
        means(&plain)
    );
}

fn small(support: Support) -> VaeConfig {
    VaeConfig::new(3, support).latents(vec![2]).hidden(vec![4]).between(vec![3])
}

fn variants(support: Support) -> [VaeConfig; 8] {
    let image = VaeConfig::new(ImageShape { height: 1, width: 3, channels: 1 }, support);
    [
        small(support).beta(3.0).kl_warmup(7),
        small(support).k(3).dreg(false),
        small(support).latents(vec![2, 2, 1]),
        small(support).latents(vec![2, 2, 1]).ladder(true),
        small(support).prior_components(3),
        small(support).categories(3),
        small(support).categories(3).k(2),
        image.latents(vec![2]).channels(vec![2, 3]).hidden(Vec::new()),
    ]
}

#[test]
fn every_variant_sums_to_one_and_samples_as_it_scores() {
    variants(Support::BINARY)
        .into_iter()
        .for_each(|config| crate::assert_is_a_distribution(&random(config, 0.3)));
}

#[test]
fn every_variant_has_the_gradient_of_its_loss_and_can_be_sharded() {
    for support in [Support::BINARY, Support::Levels(9), Support::Real] {
        for config in variants(support).into_iter().chain([small(support).free_bits(0.05).mmd(2.0)])
        {
            let (mut vae, context) =
                (random(config.clone(), 0.3), Context::new(5, &mut Rng::seeded(2)));
            let x = vae.draw(&mut context.clone());
            match laws::sharding(|| Ok(random(config.clone(), 0.3)), &x.to_matrix()) {
                Ok(()) => assert_eq!(config.objective.mmd, 0.0),
                Err(fault) => assert!(
                    config.objective.mmd > 0.0 && fault.to_string().contains("nothing was sharded"),
                    "{fault}"
                ),
            }
            let loss = |vae: &Vae<f64>| {
                vae.loss(&x, 2, &mut context.clone().for_training()).value().clone()
            };
            laws::parameter_gradients(&mut vae, loss).unwrap_or_else(|e| panic!("{config:?}: {e}"));
        }
    }
}

#[test]
fn the_weight_of_the_kl_changes_training_and_never_the_bound() {
    let (x, context) = (Var::from(&laws::all_rows(3, 2)), Context::at(0, 0..8));
    let [plain, weighted, free] = [
        small(Support::BINARY),
        small(Support::BINARY).beta(4.0).kl_warmup(10),
        small(Support::BINARY).free_bits(9.0),
    ]
    .map(|config| random(config, 0.5));
    let (reconstruction, kl) = plain.reconstruction_and_kl(&x, &mut context.clone());
    for (vae, step, charged) in
        [(&weighted, 4, &kl * 2.0), (&weighted, 99, &kl * 4.0), (&free, 0, Var::scalar(18.0))]
    {
        assert_abs_diff_eq!(
            vae.loss(&x, step, &mut context.clone()).value().item(),
            (&reconstruction + charged).mean().item(),
            epsilon = 1e-10
        );
        assert_eq!(
            vae.validation_loss(&x.to_matrix(), 0).unwrap(),
            plain.validation_loss(&x.to_matrix(), 0).unwrap()
        );
    }
}

#[test]
fn training_reports_active_units_and_says_when_the_posterior_has_collapsed() {
    let (rows, config) = (
        three_classes(600, 0).0,
        VaeConfig::new(12, Support::BINARY).latents(vec![4]).hidden(vec![16]),
    );
    let [sound, collapsed] = [1.0, 50.0].map(|beta| {
        train(&mut config.clone().beta(beta).build(&mut Rng::seeded(0)).unwrap(), &rows, 0.02, 100)
    });
    assert!(
        sound.diagnosis.get("active units").unwrap() >= 1.0 && sound.diagnosis.warnings.is_empty()
    );
    assert!(
        sound.validations[1].training.contains_key("reconstruction")
            && sound.diagnosis.get("kl").unwrap() > 0.5
    );
    assert!(
        collapsed.diagnosis.get("active units") == Some(0.0)
            && collapsed.diagnosis.warnings[0].contains("collapsed")
    );
}

#[test]
fn a_conditional_vae_makes_the_class_that_it_is_given() {
    let ((rows, labels), rng) = (three_classes(600, 0), &mut Rng::seeded(0));
    let classes = Array2::from_shape_fn((600, 3), |(row, class)| f32::from(labels[row] == class));
    let mut vae = VaeConfig::new(Layout::rows(12).given(3), Support::BINARY)
        .latents(vec![2])
        .hidden(vec![16])
        .build(rng)
        .unwrap();
    train(&mut vae, &Given::new(&rows, &classes).unwrap(), 0.02, 60);
    assert!((vae.sample_given(classes.view(), rng).unwrap() - rows).abs().mean().unwrap() < 0.16);
}

#[test]
fn settings_that_cannot_go_together_are_refused() {
    let config = || small(Support::Real);
    let refused = [
        (config().posterior(Posterior::Iaf), "dgm-flow"),
        (config().latents(vec![2, 2]).categories(3), "latents"),
        (config().k(5).free_bits(0.1), "`k`"),
        (config().beta(f64::NAN), "`beta`"),
        (config().latents(Vec::new()), "`latents` is [], but must be a list of 1 to 64 values"),
        (config().channels(vec![8]), "not images"),
    ];
    for (config, cause) in refused {
        assert!(
            config.build(&mut Rng::seeded(0)).err().unwrap().to_string().contains(cause),
            "{cause}"
        );
    }
}

#[test]
fn training_is_reproducible() {
    let rows = laws::normal::<f32>([300, 20], &mut Rng::seeded(0)).to_matrix();
    laws::reproducible(
        || {
            VaeConfig::new(20, Support::Real)
                .hidden(vec![32])
                .k(3)
                .kl_warmup(4)
                .build(&mut Rng::seeded(0))
        },
        &rows,
        5,
    )
    .unwrap();
}

#[test]
fn training_starts_from_the_marginals_and_leaves_a_trained_decoder_alone() {
    let rows =
        laws::normal::<f32>([500, 6], &mut Rng::seeded(0)).affine(8.0, 200.0).to_matrix().round();
    let image = ImageShape { height: 2, width: 3, channels: 1 };
    for channels in [vec![], vec![4]] {
        let config =
            VaeConfig::new(image, Support::Levels(256)).latents(vec![2]).channels(channels);
        let mut vae = config.build(&mut Rng::seeded(0)).unwrap();
        vae.prepare(&rows, 0).unwrap();
        // The entropy is 3.5 nats a cell, and even odds cost 5.5.
        let loss = vae.validation_loss(&rows, 0).unwrap();
        assert!(loss / 6.0 < 3.9, "{loss}");
        vae.prepare(&(&rows - 100.0), 0).unwrap();
        assert_eq!(vae.validation_loss(&rows, 0).unwrap(), loss);
    }
}

#[test]
fn settings_are_checked_on_every_way_to_a_model() {
    let init = &mut Init::new(&mut Rng::seeded(0));
    let config = small(Support::Real).latents(Vec::new());
    assert!(config.assemble_with::<f64>(&|_, _| Ok(Box::new(Double)), init).is_err());
    assert!(one_layer(line(0.0, 0.0, 1.0)).with_objective(Objective::new().k(0)).is_err());
}

#[test]
fn batch_norm_in_an_iwae_s_decoder_learns_the_statistics_of_its_codes() {
    for dreg in [false, true] {
        let norm = BatchNorm::new(1, &mut Init::new(&mut Rng::seeded(0))).unwrap();
        let decoder = Sequential::new().add(norm).add(line(1.0, 0.0, 1.0));
        let output = Output::Gaussian { components: 1 };
        let vae = Vae::from_parts(1, 1, line(0.0, 3.0, 4.0), decoder, output);
        let mut vae = vae.with_objective(Objective::new().k(50).dreg(dreg)).unwrap();
        let (rows, batch) = (Array2::zeros((200, 1)), Vec::from_iter(0..200));
        TrainState::new(TrainSettings::new(), 0).step(&mut vae, &rows, &batch, 1.0).unwrap();
        // Codes are N(3, 4), and a step goes a tenth of the way there from N(0, 1).
        assert_abs_diff_eq!(vae.weights()["decoder.0.mean"].item(), 0.3, epsilon = 0.01);
        assert_abs_diff_eq!(vae.weights()["decoder.0.variance"].item(), 1.3, epsilon = 0.02);
    }
}

#[test]
fn a_decoder_starts_from_the_data_once_only_whatever_its_bias_holds() {
    fn check<C: Config<Model<f64>: Trainable<f64>>>(config: C, bias: &str) {
        let (rows, mut model) = (array![[1.0], [3.0], [5.0]], random(config, 0.3));
        model.prepare(&rows, 0).unwrap();
        assert_abs_diff_eq!(model.weights()[bias].values()[0], 3.0, epsilon = 1e-6);
        model.parameters_mut().into_iter().for_each(|array| *array = Var::zeros(array.shape()));
        model.prepare(&rows, 0).unwrap();
        assert!(model.weights()[bias].is_zero());
    }
    check(VaeConfig::new(1, Support::Real).hidden(vec![2]), "decoder.1.bias");
    let config = dgm_latent::SemiSupervisedConfig::new(1, Support::Real, 0);
    check(config.hidden(vec![2]), "p_x.0.bias");
}

/// Two ramps of random slope, a grey level apart, in images whose sides are odd.
fn ramps() -> (VaeConfig, Array2<f32>) {
    let (shape, rng) = (ImageShape { height: 5, width: 7, channels: 2 }, &mut Rng::seeded(0));
    let ramp = Var::from_fn([1, 70], |cell| (cell / 2 % 7 + cell / 14) as f64 - 5.0);
    let rows =
        (laws::normal::<f32>([400, 1], rng) * ramp * 6.0 + 128.0).to_matrix().mapv(f32::round);
    (VaeConfig::new(shape, Support::Levels(256)).latents(vec![2]).hidden(vec![8]), rows)
}

#[test]
fn a_refiner_changes_the_score_and_leaves_the_codes_alone() {
    let (config, rows) = ramps();
    let [plain, refined] = [0, 4].map(|refiner| {
        let mut vae = config.clone().refiner(refiner).build(&mut Rng::seeded(0)).unwrap();
        let settings = vae.train_settings().batch(20).validate_every(100_000);
        let mut state = TrainState::new(settings, 0);
        vae.prepare(&rows, 0).unwrap();
        state.step(&mut vae, &rows, &Vec::from_iter(0..20), 1.0).unwrap();
        let codes = vae.encode(&rows).unwrap();
        train(&mut vae, &rows, 0.003, 10);
        (codes, vae)
    });
    assert_eq!(plain.0, refined.0);
    let nll = |vae: &Vae| vae.estimate(&rows, Effort::samples(2)).unwrap().nll();
    assert!(nll(&refined.1) < nll(&plain.1) - 20.0, "{} {}", nll(&refined.1), nll(&plain.1));
    laws::persistence(&refined.1).unwrap();
    laws::sharding(
        || Ok(random(config.clone().refiner(2), 0.1)),
        &rows.mapv(f64::from).select(ndarray::Axis(0), &[0, 1, 2, 3]),
    )
    .unwrap();
    assert!(small(Support::Levels(256)).refiner(4).build(&mut Rng::seeded(0)).is_err());
}
