//! The models that can be asked for by name.

mod adversarial;
mod autoregressive;
mod energy;
mod entries;
mod facts;
mod flows;
mod latent;
mod recipe;
mod table;

use dgm_core::marginal::Marginal;
use dgm_core::{ImageShape, Kind, Rng, Support};
use dgm_data::Data;
use serde::{Serialize, Serializer};

pub(crate) use facts::Facts;
use facts::{as_they_are, decayed, regularised};
pub(crate) use recipe::{AnyModel, Recipe};

use crate::pipeline::Intake;
use crate::{Error, Overrides, Result, Setting};

/// The commands that every model serves, and these.
macro_rules! can {
    ($($command:literal),*) => {
        &["fit", "info", "eval", "sample", $($command),*]
    };
}
use can;

/// A way of defining a distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// By an unnormalised energy.
    Energy,
    /// One cell at a time.
    Ar,
    /// By an invertible map.
    Flow,
    /// Through hidden causes.
    Latent,
    /// By a sampler alone.
    Adversarial,
}

/// A kind of data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DataKind {
    /// Rows of 0 and 1.
    Binary,
    /// Rows of any numbers.
    Real,
    /// Rows of whole numbers from 0 up, such as word counts.
    Counts,
    /// Images with grey levels or colours.
    Image,
    /// WAV files.
    Audio,
    /// Rows of 0 and 1 that are the steps of sequences.
    Sequence,
    /// Numbers, categories and dates, with gaps.
    Table,
}

/// What a model does with labels, when the data has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LabelUse {
    /// Nothing.
    None,
    /// It is conditioned on them, as it can be on columns.
    Condition,
    /// It learns to predict them.
    Classify,
}

/// What a model's rows must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs {
    Rows,
    Images,
    Sound,
    Sequences,
}

/// One model of the catalogue.
#[derive(Serialize)]
pub struct Entry {
    /// What `-m` calls it.
    pub name: &'static str,
    /// Its family.
    pub family: Family,
    /// The data that it takes.
    pub data: &'static [DataKind],
    /// What its likelihood usually is, if it has one.
    #[serde(serialize_with = "kind_or_none")]
    pub likelihood: Option<Kind>,
    /// The commands that it serves.
    pub can: &'static [&'static str],
    /// A line about it.
    pub about: &'static str,
    /// What it does with labels.
    pub labels: LabelUse,
    #[serde(skip)]
    pub(crate) needs: Needs,
    #[serde(skip)]
    pub(crate) intake: Intake,
    #[serde(skip)]
    pub(crate) recipe: &'static dyn Recipe,
}

fn kind_or_none<S: Serializer>(kind: &Option<Kind>, serializer: S) -> Result<S::Ok, S::Error> {
    kind.map_or("none".into(), |kind| kind.to_string()).serialize(serializer)
}

impl Entry {
    /// The names of its settings, and of the trainer's.
    pub fn setting_names(&self) -> Vec<&'static str> {
        self.recipe.setting_names()
    }

    /// The settings of the model and then of the trainer, with their defaults for 50,000 rows of
    /// 784 columns. Sizes adapt to other data, and to a time budget.
    pub fn settings(&self) -> Result<[Vec<Setting>; 2]> {
        let support = match self.data {
            [DataKind::Audio] => Support::Levels(256),
            _ if matches!(self.intake, Intake::Dequantised | Intake::Stretched) => Support::Real,
            _ => self.intake.of_levels(2),
        };
        let shape = ImageShape { height: 28, width: 28, channels: 1 };
        let facts = Facts {
            width: shape.cells(),
            support,
            shape,
            conditions: 0,
            classes: 0,
            rows: 50_000,
            seconds: None,
            linked_gaps: Vec::new(),
            marginals: Marginal::of_levels([0.0, 1.0])
                .into_iter()
                .cycle()
                .take(shape.cells())
                .collect(),
        };
        let built = self.recipe.build(&facts, &Overrides::default(), &mut Rng::seeded(0))?;
        Ok([self.recipe.describe(&built.config), Setting::list(&built.training)])
    }
}

/// Every model.
pub fn all() -> &'static [Entry] {
    entries::ENTRIES
}

/// The model called `name`.
pub fn find(name: &str) -> Result<&'static Entry> {
    let unknown = || Error::Unknown { what: "model", name: name.into(), known: names(|_| true) };
    all().iter().find(|entry| entry.name == name).ok_or_else(unknown)
}

/// The model that suits `data` when none is asked for.
pub fn default_for(data: &Data, binarize: bool) -> &'static Entry {
    let name = match data.grey_levels() {
        _ if data.schema().sample_rate.is_some() => "wavenet",
        Some(3..) if data.schema().image.is_some() && !binarize => "pixelcnn",
        _ if !data.is_plain() && !binarize => "table",
        Some(2) => "made",
        // A `table` takes a pass for each column.
        _ if binarize || data.schema().image.is_some() || data.width() > 128 => "made",
        _ => "table",
    };
    find(name).expect("a name in the catalogue")
}

pub(crate) fn names(wanted: impl Fn(&Entry) -> bool) -> Vec<&'static str> {
    all().iter().filter(|entry| wanted(entry)).map(|entry| entry.name).collect()
}
