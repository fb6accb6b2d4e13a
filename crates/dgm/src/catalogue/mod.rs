//! The models that can be asked for by name.

mod autoregressive;
mod entries;
mod facts;
mod recipe;

use dgm_core::{ImageShape, Kind, Rng, Support};
use dgm_data::Data;
use serde::{Serialize, Serializer};

pub(crate) use facts::Facts;
use facts::{decayed, regularised};
pub(crate) use recipe::{AnyModel, Recipe};

use crate::pipeline::Intake;
use crate::{Error, Overrides, Result, Setting};

const SAMPLES: &[&str] = &["fit", "info", "eval", "sample"];
const SCORES: &[&str] = &["fit", "info", "eval", "score", "sample"];
const IMPUTES: &[&str] = &["fit", "info", "eval", "score", "sample", "impute"];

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
    /// Images with grey levels or colours.
    Image,
    /// WAV files.
    Audio,
}

/// What a model's rows must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs {
    Rows,
    Images,
    Sound,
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
    /// Whether it is conditioned on labels, when the data has them.
    pub labels: bool,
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
    /// The settings of the model and then of the trainer, with their defaults for 50,000 rows of
    /// 784 columns. Sizes adapt to other data, and to a time budget.
    pub fn settings(&self) -> Result<[Vec<Setting>; 2]> {
        let support = match self.data {
            [DataKind::Audio] => Support::Levels(256),
            _ if self.intake.takes_levels() => Support::BINARY,
            _ => Support::Real,
        };
        let shape = ImageShape { height: 28, width: 28, channels: 1 };
        let facts =
            Facts { width: shape.cells(), support, shape, classes: 0, rows: 50_000, seconds: None };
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
        _ => "made",
    };
    find(name).expect("a name in the catalogue")
}

pub(crate) fn names(wanted: impl Fn(&Entry) -> bool) -> Vec<&'static str> {
    all().iter().filter(|entry| wanted(entry)).map(|entry| entry.name).collect()
}
