//! What the catalogue knows of one model.

use dgm_core::marginal::Marginal;
use dgm_core::{ImageShape, Kind, Rng, Support};
use dgm_data::Framing;
use serde::{Serialize, Serializer};

use super::{
    DataKind, DataStatistics, LabelUse, Overrides, Pairing, Preprocessing, Recipe, Setting,
};
use crate::Result;
use crate::codec::{Augmentation, Requirements};

/// A way of defining a distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Family {
    /// By an unnormalised energy.
    Energy,
    /// Autoregressively, one dimension at a time.
    Ar,
    /// By an invertible map.
    Flow,
    /// Through latent variables.
    Latent,
    /// By a sampler alone.
    Adversarial,
    /// By undoing noise, a little at a time.
    Diffusion,
}

/// What a model's traits cannot say of it: the data that it takes, and how.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Profile {
    family: Family,
    data: &'static [DataKind],
    preprocessing: Preprocessing,
    labels: LabelUse,
    approximation: Kind,
    samples_slowly: bool,
    sampler_settings: &'static [&'static str],
    pairing: Option<Pairing>,
    framing: Framing,
}

impl Profile {
    /// Of a model that takes these kinds of `data` and ignores labels. One that lists images, but neither reals nor
    /// tables, takes only rows that are images.
    pub fn new(family: Family, data: &'static [DataKind], preprocessing: Preprocessing) -> Self {
        Self {
            family,
            data,
            preprocessing,
            labels: LabelUse::None,
            approximation: Kind::Bound,
            samples_slowly: false,
            sampler_settings: &[],
            pairing: None,
            framing: Framing::Cropped,
        }
    }

    /// Sets what it does with labels.
    pub fn labels(self, labels: LabelUse) -> Self {
        Self { labels, ..self }
    }

    /// Sets what its likelihood usually is, if it is not exact. The default is a bound.
    pub fn approximates(self, approximation: Kind) -> Self {
        Self { approximation, ..self }
    }

    /// Says that each sample takes a long Markov chain or many passes, so that metrics ask for few.
    pub fn samples_slowly(self) -> Self {
        Self { samples_slowly: true, ..self }
    }

    /// Names the settings that affect only sampling, and so [may change](crate::Fitted::with_sampler) after training.
    pub fn sampler_settings(self, sampler_settings: &'static [&'static str]) -> Self {
        Self { sampler_settings, ..self }
    }

    /// Says that it learns to translate into [another domain](crate::Fit::to), whose images are its rows.
    pub fn translates_to(self, pairing: Pairing) -> Self {
        Self { pairing: Some(pairing), ..self }
    }

    /// Sets how files of images had best be read for it.
    pub fn framing(self, framing: Framing) -> Self {
        Self { framing, ..self }
    }

    /// The entry of such a model. What it can do follows from the traits that `recipe` has found.
    pub fn entry(self, name: &'static str, about: &'static str, recipe: Recipe) -> Entry {
        let Self { family, data, preprocessing, labels, approximation, .. } = self;
        let has = recipe.capabilities;
        let likelihood = match has.density.is_some() || has.table.is_some() {
            true => Some(Kind::Exact),
            false => has.estimator.map(|_| approximation),
        };
        let classifies = match labels {
            LabelUse::None | LabelUse::Regress => false,
            LabelUse::Condition => likelihood.is_some(),
            LabelUse::Classify | LabelUse::Cluster => has.classifier.is_some(),
        };
        let jobs = [
            ("eval", has.sampler.is_some() || likelihood.is_some()),
            ("sample", has.sampler.is_some()),
            ("translate", has.translator.is_some()),
            ("score", likelihood.is_some()),
            // A file of audio has no way to mark a missing value.
            ("impute", (has.imputer.is_some() || has.table.is_some()) && data != [DataKind::Audio]),
            ("predict", has.table.is_some() || has.regressor.is_some()),
            ("forecast", has.table.is_some()),
            ("encode", has.encoder.is_some()),
            ("decode", has.decoder.is_some()),
            ("reconstruct", has.encoder.is_some() && has.decoder.is_some()),
            ("interpolate", has.encoder.is_some() && has.decoder.is_some()),
            ("classify", classifies),
        ];
        let jobs = jobs.into_iter().filter_map(|(job, is_able)| is_able.then_some(job));
        let can = ["fit", "info"].into_iter().chain(jobs).collect();
        Entry {
            name,
            family,
            data,
            likelihood,
            can,
            about,
            labels,
            pairing: self.pairing,
            framing: self.framing,
            preprocessing,
            samples_slowly: self.samples_slowly,
            sampler_settings: self.sampler_settings,
            recipe,
        }
    }
}

/// One model of the catalogue. A [`Profile`] makes it.
#[derive(Clone, Serialize)]
pub struct Entry {
    /// The name by which it is asked for, and by which its files know it.
    pub name: &'static str,
    /// Its family.
    pub family: Family,
    /// The data that it takes.
    pub data: &'static [DataKind],
    /// What its likelihood usually is, if it has one.
    #[serde(serialize_with = "kind_or_none")]
    pub likelihood: Option<Kind>,
    /// The jobs that it serves.
    pub can: Vec<&'static str>,
    /// A line about it.
    pub about: &'static str,
    /// What it does with labels.
    pub labels: LabelUse,
    /// How its images go with those of another domain, if it needs one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairing: Option<Pairing>,
    /// How files of images had best be [read](dgm_data::Columns::framing) for it.
    #[serde(skip)]
    pub framing: Framing,
    #[serde(skip)]
    preprocessing: Preprocessing,
    #[serde(skip)]
    pub(crate) samples_slowly: bool,
    #[serde(skip)]
    pub(crate) sampler_settings: &'static [&'static str],
    #[serde(skip)]
    pub(crate) recipe: Recipe,
}

fn kind_or_none<S: Serializer>(kind: &Option<Kind>, serializer: S) -> Result<S::Ok, S::Error> {
    kind.map_or("none".into(), |kind| kind.to_string()).serialize(serializer)
}

impl Entry {
    /// The entry as JSON, with the default of each of its `settings`.
    pub fn describe(&self) -> Result<serde_json::Value> {
        let (mut json, [own, trainer]) = (super::to_json(self), self.settings()?);
        let all = own.into_iter().chain(trainer).chain(self.image_settings());
        json["settings"] =
            serde_json::Map::from_iter(all.map(|setting| (setting.name.into(), setting.value)))
                .into();
        Ok(json)
    }

    pub(crate) fn requirements(&self) -> Requirements {
        let Self { name, data, labels, preprocessing, .. } = *self;
        Requirements { name, data, labels, preprocessing }
    }

    /// The names of its settings, of the trainer's, and of those for images.
    pub fn setting_names(&self) -> Vec<&'static str> {
        let for_images = self.image_settings().into_iter().map(|setting| setting.name);
        self.recipe.config.setting_names().into_iter().chain(for_images).collect()
    }

    /// The settings that apply when its rows are images, with their defaults; none if it never takes images.
    pub fn image_settings(&self) -> Vec<Setting> {
        let others = [DataKind::Audio, DataKind::Sequence, DataKind::Text];
        let is_of_rows = !self.data.iter().any(|kind| others.contains(kind));
        match is_of_rows && self.preprocessing != Preprocessing::Table {
            true => Setting::list(&Augmentation::new()),
            false => Vec::new(),
        }
    }

    /// The settings of the model and then of the trainer, with their defaults for 50,000 rows of
    /// 784 columns. Sizes adapt to other data, and to a time budget.
    pub fn settings(&self) -> Result<[Vec<Setting>; 2]> {
        let support = match (self.data, self.preprocessing) {
            ([DataKind::Audio], _) => Support::Levels(256),
            (_, Preprocessing::Dequantised | Preprocessing::Stretched) => Support::Real,
            (_, preprocessing) => preprocessing.of_levels(2),
        };
        let shape = ImageShape { height: 28, width: 28, channels: 1 };
        let bit = Marginal::of_levels([0.0, 1.0]);
        let data = DataStatistics {
            width: shape.cells(),
            support,
            shape,
            counterpart: None,
            conditions: 0,
            classes: 0,
            rows: 50_000,
            characters: 2_000_000,
            longest_line: Some(80),
            seconds: None,
            linked_gaps: Vec::new(),
            links: Vec::new(),
            are_series: false,
            linked: Vec::new(),
            marginals: bit.into_iter().cycle().take(shape.cells()).collect(),
        };
        let built = self.recipe.config.build(&data, &Overrides::default(), &mut Rng::seeded(0))?;
        Ok([self.recipe.config.describe(&built.config), Setting::list(&built.training)])
    }
}
