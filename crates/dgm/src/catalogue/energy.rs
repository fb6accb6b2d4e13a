//! The energy-based models of the catalogue.

use dgm_core::ndarray::Array2;
use dgm_core::{Dataset, Effort, Kind, Result, Rng};
use dgm_energy::{
    BoltzmannConfig, Chains, ConditionalRbm, ConditionalRbmConfig, ConvDbnConfig, DbmConfig,
    DbnConfig, DbnGpConfig, DeepAutoencoderConfig, EbmConfig, GaussianRbmConfig, HelmholtzConfig,
    LayerInput, MpDbmConfig, RbmConfig, ReplicatedSoftmax, ReplicatedSoftmaxConfig,
    ThreeWayRbmConfig,
};

use super::DataKind::{Binary, Counts, Image, Real, Sequence, Table};
use super::{
    DataStatistics, Entry, Family, LabelUse, OwnFigures, OwnMetrics, Preprocessing, Profile,
    SampleSequences, decayed,
};
use crate::recipe;

pub(super) fn entries() -> Vec<Entry> {
    let model = |data, preprocessing| {
        Profile::new(Family::Energy, data, preprocessing)
            .approximates(Kind::Estimate)
            .samples_slowly()
    };
    let (bits, reals) =
        (model(&[Binary, Table], Preprocessing::Bits), model(&[Real, Table], Preprocessing::Reals));
    let greys = model(&[Binary, Image, Table], Preprocessing::Shares);
    let classifier = greys.labels(LabelUse::Classify);
    let images = model(&[Binary, Image], Preprocessing::Shares).labels(LabelUse::Classify);
    vec![
        bits.entry(
            "rbm",
            "Restricted Boltzmann machine; Z is exact when a layer is small, and else by AIS",
            recipe!(rbm, decayed),
        ),
        bits.entry(
            "boltzmann",
            "The general Boltzmann machine, with connections inside each layer",
            recipe!(boltzmann, decayed),
        ),
        reals.entry(
            "gaussian-rbm",
            "RBM of real values, with learned variances",
            recipe!(gaussian_rbm, decayed),
        ),
        reals.entry(
            "three-way-rbm",
            "RBM whose hidden units set the covariance of real values, as in patches of photos",
            recipe!(three_way_rbm, decayed),
        ),
        model(&[Counts], Preprocessing::Counts).entry(
            "replicated-softmax",
            "RBM of word counts, whose hidden units are topics",
            recipe!(replicated_softmax, decayed),
        ),
        model(&[Sequence], Preprocessing::Bits).entry(
            "conditional-rbm",
            "RBM of each step of a sequence, given the steps before it",
            recipe!(|data| ConditionalRbmConfig::new(data.width).hidden(units(data)), decayed),
        ),
        classifier.entry(
            "dbn",
            "Deep belief net, pretrained layer by layer; with labels, fine-tuned as a classifier",
            recipe!(dbn, decayed),
        ),
        images.entry(
            "conv-dbn",
            "Convolutional deep belief net with probabilistic max pooling; with labels, a classifier",
            recipe!(conv_dbn, decayed),
        ),
        greys.labels(LabelUse::Regress).entry(
            "dbn-gp",
            "Gaussian process on the features of a deep belief net, for labels that are numbers",
            recipe!(dbn_gp),
        ),
        greys.entry(
            "deep-autoencoder",
            "A stack of RBMs, unrolled and fine-tuned to give short codes",
            recipe!(deep_autoencoder),
        ),
        classifier.entry(
            "dbm",
            "Deep Boltzmann machine, scored by its mean-field bound; with labels, also a classifier",
            recipe!(dbm, decayed),
        ),
        classifier.entry(
            "mp-dbm",
            "Deep Boltzmann machine that is trained to predict any values, or the label, from others",
            recipe!(mp_dbm, decayed),
        ),
        bits.approximates(Kind::Bound).entry(
            "helmholtz",
            "Sigmoid belief net, trained by reweighted wake-sleep",
            recipe!(helmholtz, decayed),
        ),
        reals.entry(
            "ebm",
            "A network as an energy, trained by score matching or NCE",
            recipe!(ebm),
        ),
    ]
}

fn units(data: &DataStatistics) -> usize {
    data.units(2, 16, 500)
}

/// Few rows make sharp modes, between which chains need more sweeps to move; and there is time for them.
fn sweeps(data: &DataStatistics) -> usize {
    (20_000 / data.rows).clamp(1, 5)
}

/// The `usual` temperatures of the annealing that ends a run, or fewer where they would take longer than half of its training may.
fn temperatures(data: &DataStatistics, usual: usize) -> usize {
    let share = 20.0 * data.nominal_seconds() / data.width as f64;
    (usual as f64 * data.seconds.map_or(share.clamp(0.1, 1.0), |_| 1.0)) as usize
}

/// The epochs in which a layer takes about this many steps.
fn epochs(data: &DataStatistics, steps: usize) -> u64 {
    (100 * steps).div_ceil(data.rows).min(100) as u64
}

/// Tempered transitions are accepted only in narrow models.
fn trips(data: &DataStatistics) -> usize {
    if data.width <= 100 { 20 } else { 0 }
}

fn rbm(data: &DataStatistics) -> RbmConfig {
    let config = RbmConfig::new(data.width).hidden(units(data)).k(sweeps(data));
    config.temperatures(temperatures(data, 10_000)).trips(trips(data))
}

fn boltzmann(data: &DataStatistics) -> BoltzmannConfig {
    BoltzmannConfig::new(data.width).temperatures(temperatures(data, 2000))
}

fn gaussian_rbm(data: &DataStatistics) -> GaussianRbmConfig {
    GaussianRbmConfig::new(data.width)
        .hidden(data.units(4, 16, 500))
        .temperatures(temperatures(data, 10_000))
}

fn three_way_rbm(data: &DataStatistics) -> ThreeWayRbmConfig {
    let config = ThreeWayRbmConfig::new(data.width)
        .hidden(data.units(2, 16, 256))
        .means(data.units(1, 16, 64));
    config.whiten(data.width <= 1024).temperatures(temperatures(data, 5000))
}

fn replicated_softmax(data: &DataStatistics) -> ReplicatedSoftmaxConfig {
    ReplicatedSoftmaxConfig::new(data.width).hidden((data.width / 8).clamp(4, 50))
}

fn ebm(data: &DataStatistics) -> EbmConfig {
    EbmConfig::new(data.width)
        .hidden(vec![data.units(4, 64, 256); 2])
        .temperatures(temperatures(data, 5000))
}

fn conv_dbn(data: &DataStatistics) -> ConvDbnConfig {
    let config =
        ConvDbnConfig::new(data.shape, data.support, data.classes).pretrain(epochs(data, 200));
    if data.is_large_image() { config } else { config.kernels(vec![3, 3]) }
}

fn dbn_gp(data: &DataStatistics) -> DbnGpConfig {
    DbnGpConfig::new(data.width, data.support)
        .hidden(vec![data.units(4, 64, 500); 2])
        .pretrain(epochs(data, 2000))
}

fn mp_dbm(data: &DataStatistics) -> MpDbmConfig {
    MpDbmConfig::new(data.width, data.support, data.classes)
        .hidden(vec![data.units(4, 32, 500), data.units(2, 16, 250)])
}

fn dbn(data: &DataStatistics) -> DbnConfig {
    let config =
        DbnConfig::new(data.width, data.support, data.classes).hidden(vec![units(data); 2]);
    let config = config.temperatures(temperatures(data, 10_000)).trips(trips(data));
    match data.classes {
        0 => config
            .hidden(vec![units(data), units(data).max(data.width)])
            .pretrain(epochs(data, 10_000))
            .k(sweeps(data)),
        _ => config.pretrain(epochs(data, 3000)).train(Chains::Cd).input(LayerInput::Means),
    }
}

fn dbm(data: &DataStatistics) -> DbmConfig {
    let config = DbmConfig::new(data.width, data.support, data.classes)
        .hidden(vec![units(data), units(data) / 2]);
    let chains = if data.classes > 0 { Chains::Cd } else { Chains::Pcd };
    config
        .temperatures(temperatures(data, 10_000))
        .trips(trips(data))
        .train(chains)
        .pretrain(epochs(data, 3000))
        .joint(epochs(data, 500))
}

fn deep_autoencoder(data: &DataStatistics) -> DeepAutoencoderConfig {
    let config =
        DeepAutoencoderConfig::new(data.width, data.support).latents((data.width / 8).clamp(2, 30));
    config.hidden(vec![data.units(2, 32, 512), data.units(1, 16, 256)]).pretrain(epochs(data, 1000))
}

fn helmholtz(data: &DataStatistics) -> HelmholtzConfig {
    let first = data.units(1, 16, 200);
    HelmholtzConfig::new(data.width).hidden(vec![first, first / 2, first / 8])
}

impl<C: Send + Sync> SampleSequences for ConditionalRbm<f32, C> {
    fn sequences(
        &self,
        count: usize,
        length: usize,
        rng: &mut Rng,
        _: &(dyn Fn(f64) + Sync),
    ) -> Result<Array2<f32>> {
        let steps = self.sample_sequences(count, length, rng)?;
        let shape = (count * length, steps.dim().2);
        Ok(steps.to_shape(shape).expect("as many values").into_owned())
    }
}

impl OwnMetrics for ReplicatedSoftmax {
    fn figures(&self, rows: &dyn Dataset<f32>, effort: Effort) -> Result<OwnFigures> {
        Ok(OwnFigures { perplexity: Some(self.perplexity(rows, effort)?), ..OwnFigures::default() })
    }
}
