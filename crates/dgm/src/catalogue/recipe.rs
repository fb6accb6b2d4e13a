//! Hiding each model's type behind one interface.

use dgm_core::{
    Config, Dataset, Density, Effort, EstimatedDensity, Likelihood, ModelFile, Rng, Sample,
    Settings, Support, TrainSettings, Trainable,
};
use serde_json::Value;

use crate::settings::to_json;
use crate::{Overrides, Result, Setting};

/// What defaults may depend on.
pub(crate) struct Facts {
    pub width: usize,
    pub support: Support,
    pub rows: usize,
    pub seconds: Option<f64>,
}

/// What every model of the catalogue can do.
pub(crate) trait AnyModel: Trainable<f32> + Sample<f32> {
    /// `None` for a model that has no likelihood.
    fn score(
        &self,
        data: &dyn Dataset<f32>,
        effort: Effort,
    ) -> Option<dgm_core::Result<Likelihood>>;
}

macro_rules! any_model {
    ($($model:ty),+ => |$this:pat_param, $data:pat_param, $effort:pat_param| $score:expr) => {$(
        impl AnyModel for $model {
            fn score(&self, $data: &dyn Dataset<f32>, $effort: Effort) -> Option<dgm_core::Result<Likelihood>> {
                let $this = self;
                $score
            }
        }
    )+};
}

any_model!(dgm_ar::Made, dgm_flow::RealNvp => |model, data, _| Some(model.likelihood(data)));
any_model!(dgm_energy::Rbm, dgm_latent::Vae => |model, data, effort| Some(model.estimate(data, effort)));
any_model!(dgm_adversarial::Gan => |_, _, _| None);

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
