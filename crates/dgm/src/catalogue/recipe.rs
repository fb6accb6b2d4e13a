//! How to build and load a model, whatever its type.

use std::sync::Arc;

use dgm_core::{Config, ModelFile, Rng, Settings, TrainSettings, Trainable};
use serde_json::Value;

use super::{DataStatistics, Generative, Overrides, Probe, Setting, to_json};
use crate::Result;
use crate::codec::{AnyModel, Capabilities};

/// Makes the [`Recipe`] of a model from a function that gives its default config for some [`DataStatistics`]. A
/// second function may adapt the model's own training settings to them.
///
/// It finds the traits that the model implements, so they need no declaring: `Sample`, `Translate`, `Density` or `EstimatedDensity`, `Impute`,
/// `Encode`, `Decode`, `Classify`, `Regress`, `SampleClass`, `MarkovChain`, `LanguageModel`, and those of the [`catalogue`](crate::catalogue).
///
/// ```
/// use dgm::catalogue::{DataKind, Family, Preprocessing, Profile};
/// use dgm::{ar::MadeConfig, recipe};
///
/// let recipe = recipe!(
///     |data| MadeConfig::new(data.width, data.support).hidden(vec![data.width; 4]),
///     |_, settings| settings.batch(32)
/// );
/// let bits = Profile::new(Family::Ar, &[DataKind::Binary], Preprocessing::Bits);
/// let entry = bits.entry("deep-made", "MADE with four hidden layers", recipe);
/// assert!(entry.can.contains(&"score") && !entry.can.contains(&"encode"));
/// dgm::catalogue::register(entry)?;
/// # Ok::<(), dgm::Error>(())
/// ```
#[macro_export]
macro_rules! recipe {
    ($config:expr $(,)?) => {
        $crate::recipe!($config, |_, settings| settings)
    };
    ($config:expr, $training:expr $(,)?) => {{
        use $crate::catalogue::Lacks as _;
        let (defaults, probe) = $crate::catalogue::Defaults::with_probe($config, $training);
        let probe = probe.density().estimator().imputer().encoder().decoder().classifier();
        let probe = probe.class_sampler().markov_chain().normal_codes().own_metrics();
        let probe = probe.language_model().regressor().sampler().sized_sampler().translator();
        defaults.recipe(probe.sequence_sampler().sequence_density().table().variational())
    }};
}

/// A model's default settings for any data, and the traits that it implements. Make one with [`recipe!`](crate::recipe).
#[derive(Clone)]
pub struct Recipe {
    pub(crate) config: Arc<dyn AnyConfig>,
    pub(crate) capabilities: Capabilities,
}

impl Recipe {
    /// A `model` that this recipe has built or loaded, with its capabilities.
    pub(crate) fn serve(&self, model: Box<dyn Generative>) -> AnyModel {
        AnyModel { model, capabilities: self.capabilities, reference: Default::default() }
    }
}

/// A new model, ready to train.
pub(crate) struct Built {
    pub model: Box<dyn Generative>,
    pub config: Value,
    pub training: TrainSettings,
}

/// A type of config, behind one interface.
pub(crate) trait AnyConfig: Send + Sync {
    /// The config's tag in model files.
    fn tag(&self) -> &'static str;
    fn setting_names(&self) -> Vec<&'static str>;
    fn describe(&self, config: &Value) -> Vec<Setting>;
    fn build(&self, data: &DataStatistics, overrides: &Overrides, rng: &mut Rng) -> Result<Built>;
    fn load(&self, file: &ModelFile) -> dgm_core::Result<Box<dyn Generative>>;
    /// `config` in full, with the overrides.
    fn changed(&self, config: &Value, overrides: &Overrides) -> Result<Value>;

    /// Whether the overrides leave `config` as it is.
    fn agrees(&self, config: &Value, overrides: &Overrides) -> Result<bool> {
        Ok(self.changed(config, overrides)? == self.changed(config, &Overrides::default())?)
    }
}

/// A config, and changes to the model's own training settings, that suit some data.
#[doc(hidden)]
pub struct Defaults<C> {
    config: fn(&DataStatistics) -> C,
    training: fn(&DataStatistics, TrainSettings) -> TrainSettings,
}

impl<C: Config<Model<f32>: Generative>> Defaults<C> {
    pub fn with_probe(
        config: fn(&DataStatistics) -> C,
        training: fn(&DataStatistics, TrainSettings) -> TrainSettings,
    ) -> (Self, Probe<C::Model<f32>>) {
        (Self { config, training }, Probe::default())
    }

    pub fn recipe(self, probe: Probe<C::Model<f32>>) -> Recipe {
        Recipe { config: Arc::new(self), capabilities: probe.0 }
    }
}

fn parse<C: Config>(config: &Value) -> C {
    C::deserialize(config).expect("a model has been built from this config")
}

impl<C: Config<Model<f32>: Generative>> AnyConfig for Defaults<C> {
    fn tag(&self) -> &'static str {
        C::NAME
    }

    fn setting_names(&self) -> Vec<&'static str> {
        C::HELP.iter().chain(TrainSettings::HELP).map(|&(name, _)| name).collect()
    }

    fn describe(&self, config: &Value) -> Vec<Setting> {
        Setting::list(&parse::<C>(config))
    }

    fn build(&self, data: &DataStatistics, overrides: &Overrides, rng: &mut Rng) -> Result<Built> {
        let config = overrides.apply((self.config)(data))?;
        let model = config.build(rng)?;
        let own = model.train_settings().nominal_seconds(data.nominal_seconds());
        let training = overrides.apply((self.training)(data, own))?;
        Ok(Built { model: Box::new(model), config: to_json(&config), training })
    }

    fn load(&self, file: &ModelFile) -> dgm_core::Result<Box<dyn Generative>> {
        Ok(Box::new(file.build::<C>()?))
    }

    fn changed(&self, config: &Value, overrides: &Overrides) -> Result<Value> {
        let changed = overrides.apply(parse::<C>(config))?;
        changed.check()?;
        Ok(to_json(&changed))
    }
}
