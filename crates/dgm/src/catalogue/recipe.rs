//! Hiding each model's type behind one interface.

use dgm_ar::{ConvNade, GatedPixelCnn, Made, Nade, OrderlessNade, PixelCnn, PixelRnn, WaveNet};
use dgm_core::{
    Config, Dataset, Density, Effort, EstimatedDensity, Impute, Likelihood, ModelFile, Rng, Sample,
    Settings, TrainSettings, Trainable,
};
use serde_json::Value;

use super::Facts;
use crate::settings::to_json;
use crate::{Overrides, Result, Setting};

type Scored = Option<dgm_core::Result<Likelihood>>;

/// What every model of the catalogue can do, and ways to ask for what only some can.
pub(crate) trait AnyModel: Trainable<f32> + Sample<f32> {
    fn score(&self, _data: &dyn Dataset<f32>, _effort: Effort) -> Scored {
        None
    }

    fn as_imputer(&self) -> Option<&dyn Impute<f32>> {
        None
    }

    fn as_wavenet(&self) -> Option<&WaveNet> {
        None
    }
}

/// Implements [`AnyModel`] for each model, with the methods for its capabilities.
macro_rules! capabilities {
    ($($model:ty: [$($capability:ident),*];)+) => {
        $(impl AnyModel for $model { $(capabilities!(@ $capability);)* })+
    };
    (@ exact) => {
        fn score(&self, data: &dyn Dataset<f32>, _: Effort) -> Scored {
            Some(self.likelihood(data))
        }
    };
    (@ estimated) => {
        fn score(&self, data: &dyn Dataset<f32>, effort: Effort) -> Scored {
            Some(self.estimate(data, effort))
        }
    };
    (@ impute) => {
        fn as_imputer(&self) -> Option<&dyn Impute<f32>> {
            Some(self)
        }
    };
    (@ sound) => {
        fn as_wavenet(&self) -> Option<&WaveNet> {
            Some(self)
        }
    };
}

capabilities! {
    dgm_energy::Rbm: [estimated];
    Made: [exact];
    Nade: [exact];
    OrderlessNade: [exact, impute];
    ConvNade: [exact, impute];
    PixelCnn: [exact, impute];
    GatedPixelCnn: [exact, impute];
    PixelRnn: [exact, impute];
    WaveNet: [sound];
    dgm_flow::RealNvp: [exact];
    dgm_latent::Vae: [estimated];
    dgm_adversarial::Gan: [];
}

/// A new model, ready to train.
pub(crate) struct Built {
    pub model: Box<dyn AnyModel>,
    pub config: Value,
    pub training: TrainSettings,
}

pub(crate) trait Recipe: Sync {
    /// The config's tag in model files.
    fn tag(&self) -> &'static str;
    fn setting_names(&self) -> Vec<&'static str>;
    fn describe(&self, config: &Value) -> Vec<Setting>;
    fn build(&self, facts: &Facts, overrides: &Overrides, rng: &mut Rng) -> Result<Built>;
    fn load(&self, file: &ModelFile) -> dgm_core::Result<Box<dyn AnyModel>>;
    /// Whether the overrides leave `config` as it is.
    fn agrees(&self, config: &Value, overrides: &Overrides) -> Result<bool>;
}

/// A config, and changes to the model's own training settings, that suit some data.
pub(super) struct Defaults<C> {
    pub config: fn(&Facts) -> C,
    pub training: fn(&Facts, TrainSettings) -> TrainSettings,
}

fn parse<C: Config>(config: &Value) -> C {
    C::deserialize(config).expect("a model has been built from this config")
}

impl<C: Config<Model<f32>: AnyModel + 'static>> Recipe for Defaults<C> {
    fn tag(&self) -> &'static str {
        C::NAME
    }

    fn setting_names(&self) -> Vec<&'static str> {
        C::HELP.iter().chain(TrainSettings::HELP).map(|&(name, _)| name).collect()
    }

    fn describe(&self, config: &Value) -> Vec<Setting> {
        Setting::list(&parse::<C>(config))
    }

    fn build(&self, facts: &Facts, overrides: &Overrides, rng: &mut Rng) -> Result<Built> {
        let config = overrides.apply((self.config)(facts))?;
        let model = config.build(rng)?;
        let training = overrides.apply((self.training)(facts, model.train_settings()))?;
        Ok(Built { model: Box::new(model), config: to_json(&config), training })
    }

    fn load(&self, file: &ModelFile) -> dgm_core::Result<Box<dyn AnyModel>> {
        Ok(Box::new(file.build::<C>()?))
    }

    fn agrees(&self, config: &Value, overrides: &Overrides) -> Result<bool> {
        Ok(to_json(&overrides.apply(parse::<C>(config))?) == to_json(&parse::<C>(config)))
    }
}
