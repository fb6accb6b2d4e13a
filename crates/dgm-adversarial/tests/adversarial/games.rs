//! Losses, constraints and the two players' steps.

use approx::assert_abs_diff_eq;
use dgm_adversarial::prelude::*;
use dgm_adversarial::{Architecture, Constraint, Gan, GanConfig, GanLoss, gradient_penalty};
use dgm_core::laws::{self, normal};
use dgm_core::ndarray::array;
use dgm_core::nn::{BatchNorm, Dense, Mlp, Sequential};
use dgm_core::train::TrainState;
use dgm_core::{Context, Init, Var, Weights};

use crate::{IMAGE, random, small, unconstrained, uniform};

/// y = `slope` · x.
fn line(slope: f64) -> Dense<f64> {
    let mut line =
        Dense::new(1, 1, Activation::Identity, &mut Init::new(&mut Rng::seeded(0))).unwrap();
    line.weight.0 = Var::full([1, 1], slope);
    line
}

/// Steps of the critic alone, with a falling learning rate.
fn train_critic(gan: &mut Gan<f64>, rows: &Var<f64>, steps: usize) {
    let (mut state, rows) =
        (TrainState::new(TrainSettings::new().learning_rate(0.03), 0), rows.to_matrix());
    for step in 0..steps {
        let batch = Vec::from_iter((0..500).map(|row| (500 * step + row) % rows.nrows()));
        assert!(state.step(gan, &rows, &batch, 1.0 - step as f64 / steps as f64).unwrap());
    }
}

#[test]
fn against_a_fixed_generator_the_critic_reaches_each_loss_s_optimum() {
    // Real rows are N(1, 1) and fakes N(0, 1), so ln p/q = x − ½.
    let rows = normal([50_000, 1], &mut Rng::seeded(0)) + 1.0;
    type Optimum = fn(f64) -> f64;
    let optima: [(GanLoss, Optimum); 9] = [
        (GanLoss::Minimax, f64::ln),
        (GanLoss::NonSaturating, f64::ln),
        (GanLoss::JensenShannon, f64::ln),
        (GanLoss::ReverseKl, f64::ln),
        (GanLoss::Kl, |ratio| 1.0 + ratio.ln()),
        (GanLoss::Hellinger, |ratio| 0.5 * ratio.ln()),
        (GanLoss::Pearson, |ratio| 2.0 * (ratio - 1.0)),
        (GanLoss::LeastSquares, |ratio| ratio / (1.0 + ratio)),
        (GanLoss::Hinge, |ratio| (ratio - 1.0).signum()),
    ];
    for (loss, optimum) in optima {
        let config = GanConfig::new(1, Support::Real)
            .latents(1)
            .loss(loss)
            .constraint(Constraint::None)
            .critic_steps(1_000_000);
        let critic =
            Mlp::new(1, &[12, 12], 1, Activation::Tanh, &mut Init::new(&mut Rng::seeded(0)))
                .unwrap();
        let mut gan = Gan::from_parts(&config, line(1.0), critic).unwrap();
        train_critic(&mut gan, &rows, 800);
        for x in [-0.7, -0.2, 1.0, 1.4_f64] {
            let (score, best) = (
                gan.critic_score(&Var::full([1, 1], x), &mut Context::at(0, 0..1)).item(),
                optimum((x - 0.5).exp()),
            );
            assert!(
                (score - best).abs()
                    < 0.06 * best.abs().max(1.0) * if loss == GanLoss::Pearson { 2.5 } else { 1.0 },
                "{loss:?} at {x}: {score} and not {best}"
            );
        }
    }
}

#[test]
fn a_wasserstein_critic_s_slope_is_what_its_constraint_allows() {
    // The means differ by 2, so under the penalty the best slope w minimises −2w + 10(w − 1)².
    let rows = normal([5000, 1], &mut Rng::seeded(0)) + 2.0;
    let config = GanConfig::new(1, Support::Real).latents(1).critic_steps(1_000_000);
    for (constraint, slope) in [(Constraint::GradientPenalty, 1.1), (Constraint::Clipping, 0.05)] {
        let mut gan =
            Gan::from_parts(&config.clone().constraint(constraint), line(1.0), line(0.01)).unwrap();
        train_critic(&mut gan, &rows, 300);
        assert_abs_diff_eq!(gan.weights()["critic.weight"].item(), slope, epsilon = 0.005);
    }
}

#[test]
fn the_penalty_of_a_linear_critic_has_its_closed_form() {
    let (weight, rng) = (Var::from(&array![[3.0], [4.0]]).traced(), &mut Rng::seeded(0));
    let penalty = gradient_penalty(
        |x, _| x.matmul(&weight),
        &normal([5, 2], rng),
        &normal([5, 2], rng),
        &mut Context::new(5, rng),
    )
    .mean();
    assert_abs_diff_eq!(penalty.item(), 16.0, epsilon = 1e-9);
    assert_abs_diff_eq!(
        penalty.gradients(&[&weight])[0].to_matrix(),
        array![[4.8], [6.4]],
        epsilon = 1e-9
    );
}

/// Between them they have every layer, constraint and kind of coupling.
fn variety() -> Vec<GanConfig> {
    let (dense, images) = (
        small(Layout::rows(3), Support::Real),
        small(Layout::images(IMAGE), Support::Unit).channels(vec![2, 3]),
    );
    vec![
        dense.clone(),
        dense.clone().loss(GanLoss::Mmd),
        dense.clone().pack(3),
        unconstrained(dense.clone()).minibatch(true).feature_matching(true),
        unconstrained(dense.clone()).classes(3).codes(2),
        dense.loss(GanLoss::Pearson).constraint(Constraint::SpectralNorm),
        images.clone().pack(2),
        images.clone().architecture(Architecture::Resnet).attention(true),
        images.clone().loss(GanLoss::Kl).constraint(Constraint::SpectralNorm).attention(true),
        unconstrained(images)
            .batch_norm(true)
            .critic_batch_norm(true)
            .architecture(Architecture::Resnet),
    ]
}

fn part(weights: &Weights<f64>, player: &str) -> Vec<Vec<f64>> {
    let is_trained = |name: &str| {
        name.starts_with(player) && !name.ends_with("mean") && !name.ends_with("variance")
    };
    weights
        .iter()
        .filter(|(name, _)| is_trained(name))
        .map(|(_, array)| array.values().to_vec())
        .collect()
}

/// The critic of a GAN, as the module that finite differences move.
struct CriticOf(Gan<f64>);

impl Module<f64> for CriticOf {
    fn visit<'a>(
        &'a self,
        name: dgm_core::Name,
        visitor: &mut dyn FnMut(dgm_core::Name, dgm_core::Role, &'a Var<f64>),
    ) {
        self.0.visit(name, &mut |name, role, var| {
            if name.to_string().starts_with("critic") {
                visitor(name, role, var)
            }
        });
    }

    fn visit_mut<'a>(
        &'a mut self,
        name: dgm_core::Name,
        visitor: &mut dyn FnMut(dgm_core::Name, dgm_core::Role, &'a mut Var<f64>),
    ) {
        self.0.visit_mut(name, &mut |name, role, var| {
            if name.to_string().starts_with("critic") {
                visitor(name, role, var)
            }
        });
    }
}

#[test]
fn both_losses_match_finite_differences_through_every_layer_and_the_penalty() {
    for config in variety() {
        let (x, context) =
            (Var::from(&uniform(4, config.layout.width)), Context::at(0, 0..4).for_training());
        let mut gan = random(&config);
        let of_generator = laws::parameter_gradients(&mut gan, |gan| {
            gan.generator_loss(&x, &mut context.clone()).value().clone()
        });
        let of_critic = laws::parameter_gradients(&mut CriticOf(gan), |gan| {
            gan.0.critic_loss(&x, &mut context.clone()).value().clone()
        });
        of_generator.and(of_critic).unwrap_or_else(|violation| panic!("{violation}: {config:?}"));
    }
}

#[test]
fn one_player_s_step_leaves_the_other_s_weights_alone() {
    for config in variety() {
        let (rows, mut after) = (uniform(6, config.layout.width), Vec::new());
        // With the same noise, the second run differs only in that the generator steps after the critic.
        for critic_steps in [2, 1] {
            let mut gan = random(&config.clone().critic_steps(critic_steps));
            TrainState::new(TrainSettings::new().weight_decay(0.1), 0)
                .step(&mut gan, &rows, &[0, 1, 2, 3, 4, 5], 1.0)
                .unwrap();
            after.push(gan.weights());
        }
        let before = random(&config).weights();
        assert!(
            part(&after[0], "generator") == part(&before, "generator")
                && part(&after[0], "critic") != part(&before, "critic")
        );
        assert!(
            part(&after[1], "critic") == part(&after[0], "critic")
                && part(&after[1], "generator") != part(&before, "generator")
        );
    }
}

#[test]
fn every_gan_is_saved_whole_and_shards_only_where_that_changes_nothing() {
    for config in variety() {
        laws::persistence(&random(&config)).unwrap();
        let GanConfig { objective, discriminator, generator, .. } = &config;
        let couples_rows = objective.loss == GanLoss::Mmd
            || discriminator.pack > 1
            || discriminator.minibatch
            || generator.batch_norm;
        match laws::sharding(|| Ok(random(&config)), &uniform(9, config.layout.width)) {
            Ok(()) => assert!(!couples_rows),
            Err(fault) => assert!(
                couples_rows && fault.to_string().contains("nothing was sharded"),
                "{fault}"
            ),
        }
        let [one, many] =
            [1, 40].map(|count| random(&config).sample(count, &mut Rng::seeded(0)).unwrap());
        assert_abs_diff_eq!(one.row(0), many.row(0), epsilon = 1e-12);
    }
}

#[test]
fn a_spectral_critic_has_the_norm_of_an_svd() {
    // With no hidden layer the critic is one linear map, here to the features of an MMD loss.
    let config = small(Layout::images(IMAGE), Support::Real)
        .loss(GanLoss::Mmd)
        .constraint(Constraint::SpectralNorm)
        .spectral_bound(3.0);
    let dense = random(&config.critic_hidden(Vec::new()));
    let context = &mut Context::at(0, 0..IMAGE.cells());
    let map = (dense.critic_score(&Var::identity(IMAGE.cells()), context)
        - dense.critic_score(&Var::zeros([1, IMAGE.cells()]), context))
    .to_matrix();
    let singular =
        nalgebra::DMatrix::from_fn(map.nrows(), map.ncols(), |row, column| map[[row, column]])
            .singular_values();
    assert_abs_diff_eq!(singular.max(), 3.0, epsilon = 1e-4);
}

#[test]
fn an_unsound_combination_is_refused_with_the_reason() {
    let config = GanConfig::new(3, Support::Real);
    for (config, reason) in [
        (
            config.clone().critic_batch_norm(true),
            "with `critic_batch_norm` a row's score depends on the other rows",
        ),
        (config.clone().minibatch(true), "with `minibatch`"),
        (config.clone().constraint(Constraint::None), "grows without limit"),
        (config.clone().constraint(Constraint::SpectralNorm).critic_batch_norm(true), "would undo"),
        (config.clone().pack(2).classes(2), "set `pack` to 1"),
        (config.clone().attention(true), "`channels`"),
        (config.clone().pack(65), "`pack` is 65, but must be from 1 to 64"),
        (config.clone().supervised(true), "unless the rows have labels"),
        (config.channels(vec![4]), "not images"),
        (GanConfig::new(3, Support::BINARY), "gradients must pass"),
    ] {
        let error = config.build(&mut Rng::seeded(0)).err().unwrap().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_gan_of_parts_checks_its_settings_too() {
    let config = GanConfig::new(1, Support::Real).latents(1).penalty(f64::NAN);
    let error = Gan::from_parts(&config, line(1.0), line(1.0)).err().unwrap();
    assert_eq!(error.to_string(), "setting `penalty` is NaN, but must be above 0");
}

#[test]
fn a_discriminator_s_running_statistics_are_those_of_real_rows_in_its_own_step() {
    // Real rows are 5 and fakes are 0, and a step moves a running mean a tenth of the way.
    let (rows, init) = (Var::full([6, 1], 5.0).to_matrix(), &mut Init::new(&mut Rng::seeded(0)));
    let config = unconstrained(GanConfig::new(1, Support::Real)).latents(1).critic_steps(1);
    let config = config.critic_batch_norm(true);
    for config in [
        config.clone(),
        config.clone().batch_norm(true),
        config.clone().feature_matching(true),
        config.pack(2),
    ] {
        let pack = config.discriminator.pack;
        let last = Dense::new(pack, 1, Activation::Identity, init).unwrap();
        let critic = Sequential::new().add(BatchNorm::new(pack, init).unwrap()).add(last);
        let mut gan = Gan::from_parts(&config, line(0.0), critic).unwrap();
        let mut state = TrainState::new(TrainSettings::new(), 0);
        state.step(&mut gan, &rows, &[0, 1, 2, 3, 4, 5], 1.0).unwrap();
        assert_abs_diff_eq!(gan.weights()["critic.0.mean"].mean().item(), 0.5, epsilon = 1e-12);
    }
}

#[test]
fn a_generator_s_running_statistics_move_once_in_each_step() {
    let (rows, init) = (uniform(4, 1), &mut Init::new(&mut Rng::seeded(0)));
    for critic_steps in [1, 2] {
        let config = unconstrained(GanConfig::new(1, Support::Real)).latents(1).batch_norm(true);
        let mut constant = line(0.0);
        constant.bias.0 = Var::full([1], 3.0);
        let generator = Sequential::new().add(constant).add(BatchNorm::new(1, init).unwrap());
        let mut gan =
            Gan::from_parts(&config.critic_steps(critic_steps), generator, line(1.0)).unwrap();
        TrainState::new(TrainSettings::new(), 0).step(&mut gan, &rows, &[0, 1, 2, 3], 1.0).unwrap();
        assert_abs_diff_eq!(gan.weights()["generator.1.mean"].item(), 0.3, epsilon = 1e-12);
    }
}

#[test]
fn grouped_settings_are_listed_and_saved_under_flat_names() {
    let config = GanConfig::new(3, Support::Real).latents(7).loss(GanLoss::Hinge);
    let mut file = random(&config).to_file().unwrap();
    let help = <GanConfig as dgm_core::Settings>::HELP;
    assert!(help.len() == 28 && help.iter().all(|(name, _)| !file.settings[name].is_null()));
    assert!(file.settings["latents"] == 7 && file.settings["loss"] == "hinge");
    file.settings.as_object_mut().unwrap().remove("penalty").unwrap();
    assert_eq!(file.build::<GanConfig>().unwrap().config(), Some(&config));
    file.settings["generator"] = 1.into();
    let error = file.build::<GanConfig>().err().unwrap().to_string();
    assert!(error.contains("unknown field `generator`"), "{error}");
}
