//! The energy-based models of the catalogue.

use dgm_core::Kind;
use dgm_energy::{
    BoltzmannConfig, Chains, ConditionalRbmConfig, DbmConfig, DbnConfig, DeepAutoencoderConfig,
    EbmConfig, GaussianRbmConfig, HelmholtzConfig, LayerInput, RbmConfig, ReplicatedSoftmaxConfig,
};

use super::DataKind::{Binary, Counts, Image, Real, Sequence, Table};
use super::recipe::Defaults;
use super::{Entry, Facts, Family, LabelUse, Needs, as_they_are, can, decayed};
use crate::pipeline::Intake;

pub(super) const RBM: Entry = Entry {
    name: "rbm",
    family: Family::Energy,
    data: &[Binary, Table],
    likelihood: Some(Kind::Estimate),
    can: can!["score", "impute", "encode", "decode"],
    about: "Restricted Boltzmann machine; Z is exact when a layer is small, and else by AIS",
    labels: LabelUse::None,
    needs: Needs::Rows,
    intake: Intake::Bits,
    recipe: &Defaults {
        config: |facts| RbmConfig::new(facts.width).hidden(units(facts)).k(sweeps(facts)),
        training: decayed,
    },
};

pub(super) const BOLTZMANN: Entry = Entry {
    name: "boltzmann",
    can: can!["score", "impute", "encode"],
    about: "The general Boltzmann machine, with connections inside each layer",
    recipe: &Defaults { config: |facts| BoltzmannConfig::new(facts.width), training: decayed },
    ..RBM
};

pub(super) const GAUSSIAN_RBM: Entry = Entry {
    name: "gaussian-rbm",
    data: &[Real, Table],
    about: "RBM of real values, with learned variances",
    intake: Intake::Reals,
    recipe: &Defaults {
        config: |facts| GaussianRbmConfig::new(facts.width).hidden(facts.units(4, 16, 500)),
        training: decayed,
    },
    ..RBM
};

pub(super) const REPLICATED_SOFTMAX: Entry = Entry {
    name: "replicated-softmax",
    data: &[Counts],
    can: can!["score", "encode"],
    about: "RBM of word counts, whose hidden units are topics",
    intake: Intake::Counts,
    recipe: &Defaults {
        config: |facts| {
            ReplicatedSoftmaxConfig::new(facts.width).hidden((facts.width / 8).clamp(4, 50))
        },
        training: decayed,
    },
    ..RBM
};

pub(super) const CONDITIONAL_RBM: Entry = Entry {
    name: "conditional-rbm",
    data: &[Sequence],
    can: can!["score", "encode"],
    about: "RBM of each step of a sequence, given the steps before it",
    needs: Needs::Sequences,
    recipe: &Defaults {
        config: |facts| ConditionalRbmConfig::new(facts.width).hidden(units(facts)),
        training: decayed,
    },
    ..RBM
};

pub(super) const DBN: Entry = Entry {
    name: "dbn",
    data: &[Binary, Image, Table],
    can: can!["score", "encode", "decode", "classify"],
    about: "Deep belief net, pretrained layer by layer; with labels, fine-tuned as a classifier",
    labels: LabelUse::Classify,
    intake: Intake::Shares,
    recipe: &Defaults { config: dbn, training: decayed },
    ..RBM
};

pub(super) const DEEP_AUTOENCODER: Entry = Entry {
    name: "deep-autoencoder",
    likelihood: None,
    can: can!["encode", "decode"],
    about: "A stack of RBMs, unrolled and fine-tuned to give short codes",
    labels: LabelUse::None,
    recipe: &Defaults { config: deep_autoencoder, training: as_they_are },
    ..DBN
};

pub(super) const DBM: Entry = Entry {
    name: "dbm",
    can: can!["score", "impute", "encode", "classify"],
    about: "Deep Boltzmann machine, scored by its mean-field bound; with labels, also a classifier",
    recipe: &Defaults { config: dbm, training: decayed },
    ..DBN
};

pub(super) const HELMHOLTZ: Entry = Entry {
    name: "helmholtz",
    likelihood: Some(Kind::Bound),
    can: can!["score", "encode", "decode"],
    about: "Sigmoid belief net, trained by reweighted wake-sleep",
    recipe: &Defaults { config: helmholtz, training: decayed },
    ..RBM
};

pub(super) const EBM: Entry = Entry {
    name: "ebm",
    can: can!["score", "impute"],
    about: "A network as an energy, trained by score matching or NCE",
    recipe: &Defaults {
        config: |facts| EbmConfig::new(facts.width).hidden(vec![facts.units(4, 64, 256); 2]),
        training: as_they_are,
    },
    ..GAUSSIAN_RBM
};

fn units(facts: &Facts) -> usize {
    facts.units(2, 16, 500)
}

/// Few rows make sharp modes, between which chains need more sweeps to move; and there is time for them.
fn sweeps(facts: &Facts) -> usize {
    (20_000 / facts.rows).clamp(1, 5)
}

/// The epochs in which a layer takes about this many steps.
fn epochs(facts: &Facts, steps: usize) -> u64 {
    (100 * steps).div_ceil(facts.rows).min(100) as u64
}

fn dbn(facts: &Facts) -> DbnConfig {
    let config =
        DbnConfig::new(facts.width, facts.support, facts.classes).hidden(vec![units(facts); 2]);
    match facts.classes {
        0 => config
            .hidden(vec![units(facts), units(facts).max(facts.width)])
            .pretrain(epochs(facts, 10_000))
            .k(sweeps(facts)),
        _ => config.pretrain(epochs(facts, 3000)).train(Chains::Cd).input(LayerInput::Means),
    }
}

fn dbm(facts: &Facts) -> DbmConfig {
    let config = DbmConfig::new(facts.width, facts.support, facts.classes)
        .hidden(vec![units(facts), units(facts) / 2]);
    let chains = if facts.classes > 0 { Chains::Cd } else { Chains::Pcd };
    config.train(chains).pretrain(epochs(facts, 3000)).joint(epochs(facts, 500))
}

fn deep_autoencoder(facts: &Facts) -> DeepAutoencoderConfig {
    let config = DeepAutoencoderConfig::new(facts.width, facts.support)
        .latents((facts.width / 8).clamp(2, 30));
    config
        .hidden(vec![facts.units(2, 32, 512), facts.units(1, 16, 256)])
        .pretrain(epochs(facts, 1000))
}

fn helmholtz(facts: &Facts) -> HelmholtzConfig {
    let first = facts.units(1, 16, 200);
    HelmholtzConfig::new(facts.width).hidden(vec![first, first / 2, first / 8])
}
