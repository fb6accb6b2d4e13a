//! The adversarial autoencoder, in each posterior, prior and mode.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::train::TrainState;
use dgm_core::{Context, Dataset, Domain, Var, laws, module};
use dgm_latent::prelude::*;
use dgm_latent::{Aae, AaeConfig, AaeMode, AaePosterior, AaePrior};

use crate::{few, three_classes, train};

fn small(width: usize, support: Support, classes: usize) -> AaeConfig {
    AaeConfig::new(width, support, classes).latents(2).hidden(vec![32]).critic_hidden(vec![24, 24])
}

fn trained(config: AaeConfig, data: &dyn Dataset<f32>, epochs: u64) -> Aae {
    let mut aae = config.build(&mut Rng::seeded(0)).unwrap();
    train(&mut aae, data, 4e-3, epochs);
    aae
}

/// Three columns that follow from two uniform numbers.
fn sheet() -> Array2<f32> {
    Context::at(0, 0..1000)
        .uniform(2)
        .affine(2.0, -1.0)
        .matmul(&Var::from_fn([2, 3], |i| {
            [1.0, 0.0, 0.5][i % 3] * [1.0, -1.0][i / 3] + f64::from(i == 4)
        }))
        .to_matrix()
}

#[test]
fn every_posterior_matches_the_prior_and_reconstructs() {
    let rows = sheet();
    for posterior in [AaePosterior::Deterministic, AaePosterior::Gaussian, AaePosterior::Universal]
    {
        let aae =
            trained(small(3, Support::Real, 0).posterior(posterior).adversarial(2.0), &rows, 150);
        let (codes, diagnosis) = (aae.encode(&rows).unwrap(), aae.diagnose(&rows).unwrap());
        assert!(
            diagnosis.get("MMD² from the prior").unwrap() < 0.02,
            "{posterior:?}: {diagnosis:?}"
        );
        assert!(
            (aae.decode(&codes).unwrap() - &rows).pow2().mean().unwrap() < 0.05,
            "{posterior:?}"
        );
        let spreads = aae.sample(2000, &mut Rng::seeded(0)).unwrap().std_axis(Axis(0), 0.0)
            / rows.std_axis(Axis(0), 0.0);
        assert!(
            spreads.iter().all(|ratio| (0.75..1.3).contains(ratio)),
            "{posterior:?}: {spreads}"
        );
        laws::persistence(&aae).unwrap();
    }
}

/// N((3, 3), I/4).
struct Offset;
module!(Offset: {});

impl Model<f32> for Offset {
    fn domain(&self) -> Domain {
        Domain::new(2, Support::Real)
    }
}

impl Sample<f32> for Offset {
    fn draw(&self, context: &mut Context) -> Var {
        context.normal(2).affine(0.5, 3.0)
    }
}

#[test]
fn any_sampler_can_be_the_prior() {
    let (rows, config) = (sheet(), small(3, Support::Real, 0));
    let mut aae = config.build(&mut Rng::seeded(0)).unwrap().with_prior(Offset).unwrap();
    train(&mut aae, &rows, 4e-3, 150);
    approx::assert_abs_diff_eq!(aae.encode(&rows).unwrap().mean().unwrap(), 3.0, epsilon = 0.3);
    assert!(
        aae.to_file().is_err()
            && config.latents(3).build(&mut Rng::seeded(0)).unwrap().with_prior(Offset).is_err()
    );
}

fn assert_makes_the_class_asked_for(aae: &Aae, what: impl std::fmt::Debug) {
    let (rows, labels) = three_classes(300, 1);
    let error =
        (aae.sample_classes(&labels, &mut Rng::seeded(0)).unwrap() - rows).abs().mean().unwrap();
    assert!(error < 0.22, "{what:?}: {error}");
}

#[test]
fn labels_send_each_class_to_its_own_region_of_every_prior() {
    let (rows, labels) = three_classes(900, 0);
    for prior in [AaePrior::Gaussian, AaePrior::Mixture, AaePrior::SwissRoll] {
        let config = small(12, Support::Unit, 3).mode(AaeMode::LabelRegularised).prior(prior);
        assert_makes_the_class_asked_for(
            &trained(config, &Labelled::new(&rows, few(&labels, 300)).unwrap(), 150),
            prior,
        );
    }
}

#[test]
fn the_modes_that_use_classes_learn_them() {
    let ((rows, labels), (test, test_labels)) = (three_classes(900, 0), three_classes(300, 1));
    let (config, test) = (
        small(12, Support::Unit, 3).adversarial(2.0).categorical(2.0),
        Labelled::new(&test, test_labels).unwrap(),
    );
    assert_makes_the_class_asked_for(
        &trained(
            config.clone().mode(AaeMode::Supervised),
            &Labelled::new(&rows, labels.clone()).unwrap(),
            100,
        ),
        "supervised",
    );
    for mode in [AaeMode::SemiSupervised, AaeMode::Embedding] {
        let aae = trained(
            config.clone().mode(mode),
            &Labelled::new(&rows, few(&labels, 30)).unwrap(),
            100,
        );
        assert!(aae.error_rate(&test).unwrap() < 0.05 && !aae.is_clustering(), "{mode:?}");
        assert_makes_the_class_asked_for(&aae, mode);
    }
}

#[test]
fn clusters_are_found_with_no_labels() {
    let (rows, labels) = three_classes(900, 0);
    for mode in [AaeMode::Clustering, AaeMode::Embedding] {
        let aae = trained(
            small(12, Support::Unit, 0).mode(mode).clusters(6).adversarial(2.0).categorical(2.0),
            &rows,
            100,
        );
        let mut counts = Array2::<usize>::zeros((6, 3));
        aae.predict(&rows)
            .unwrap()
            .into_iter()
            .zip(&labels)
            .for_each(|(cluster, &label)| counts[[cluster, label]] += 1);
        let pure: usize =
            counts.outer_iter().filter_map(|cluster| cluster.iter().max().copied()).sum();
        assert!(aae.is_clustering() && pure > 810, "{mode:?}: {counts}");
    }
}

fn smoothed(rows: &Array2<f32>, clusters: usize, smoothing: f64) -> Aae {
    let config =
        small(12, Support::Unit, 0).mode(AaeMode::Clustering).clusters(clusters).noise(0.1);
    trained(config.adversarial(2.0).categorical(2.0).smoothing(smoothing).radius(0.7), rows, 40)
}

#[test]
fn smoothing_keeps_each_class_a_cluster_of_its_own() {
    let (rows, labels) = three_classes(900, 0);
    let mut counts = Array2::<usize>::zeros((3, 3));
    let clusters = smoothed(&rows, 3, 10.0).predict(&rows).unwrap();
    clusters.into_iter().zip(labels).for_each(|(cluster, label)| counts[[cluster, label]] += 1);
    assert!(
        counts.outer_iter().all(|cluster| cluster.iter().any(|&count| count > 290)),
        "{counts}"
    );
}

#[test]
fn smoothing_makes_spare_clusters_steadier_without_merging_classes() {
    let (rows, _) = three_classes(900, 0);
    let moved = &rows + laws::normal::<f32>([900, 12], &mut Rng::seeded(1)).to_matrix() * 0.2;
    let [rough, smooth] = [0.0, 10.0].map(|smoothing| {
        let aae = smoothed(&rows, 6, smoothing);
        let clusters = aae.predict(&rows).unwrap();
        let size = |cluster| clusters.iter().filter(|&&own| own == cluster).count();
        assert!((0..6).map(size).all(|size| size < 310), "{smoothing}");
        let log_posterior =
            |x: &Array2<f32>| aae.log_posterior(&Var::from(x), &mut Context::at(0, 0..900));
        let (here, there) = (log_posterior(&rows), log_posterior(&moved));
        (here.exp() * (here - there)).sum().item()
    });
    assert!(smooth < 0.3 * rough, "{smooth} and {rough}");
}

#[test]
fn each_phase_changes_its_own_weights_alone_and_can_be_sharded() {
    let (rows, labels) = three_classes(330, 0);
    let (config, wide) = (
        small(12, Support::Unit, 3)
            .mode(AaeMode::Embedding)
            .posterior(AaePosterior::Universal)
            .smoothing(1.0)
            .noise(0.1),
        rows.mapv(f64::from),
    );
    laws::sharding(
        || Ok(crate::random(config.clone(), 0.2)),
        &Labelled::new(&wide, few(&labels, 30)).unwrap(),
    )
    .unwrap();
    laws::reproducible(
        || config.build(&mut Rng::seeded(0)),
        &Labelled::new(&rows, few(&labels, 30)).unwrap(),
        3,
    )
    .unwrap();

    // The critic's step comes first, so a weight that only the autoencoder's loss has must not reach it.
    let [low, high] = [1.0, 100.0].map(|weight| {
        let mut aae =
            small(12, Support::Unit, 0).adversarial(weight).build(&mut Rng::seeded(0)).unwrap();
        TrainState::new(TrainSettings::new(), 0).step(&mut aae, &rows, &[0, 1, 2], 1.0).unwrap();
        aae.weights()
    });
    assert!(low["critic.styles.0.weight"].values() == high["critic.styles.0.weight"].values());
    assert!(low["encoder.0.weight"].values() != high["encoder.0.weight"].values());
}

#[test]
fn a_mode_that_needs_labels_says_so() {
    let ((rows, labels), rng) = (three_classes(30, 0), &mut Rng::seeded(0));
    assert!(
        small(12, Support::Unit, 0)
            .mode(AaeMode::Supervised)
            .build(rng)
            .err()
            .unwrap()
            .to_string()
            .contains("labels")
    );
    let mut aae = small(12, Support::Unit, 3).mode(AaeMode::Supervised).build(rng).unwrap();
    let error = Trainer::new()
        .fit(&mut aae, &Labelled::new(&rows, few(&labels, 12)).unwrap(), rng)
        .unwrap_err();
    assert!(error.to_string().contains("a label on every row"));
}
