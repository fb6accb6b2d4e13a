//! Hiding each model's type behind one interface.

use std::any::Any;

use dgm_ar::{ConvNade, GatedPixelCnn, Made, Nade, OrderlessNade, PixelCnn, PixelRnn, WaveNet};
use dgm_core::{
    Classify, Config, Dataset, Decode, Density, Effort, Encode, EstimatedDensity, Impute,
    Likelihood, MarkovChain, ModelFile, Rng, Sample, SampleClass, Settings, TrainSettings,
    Trainable,
};
use serde_json::Value;

use super::Facts;
use crate::pipeline::Pipeline;
use crate::settings::to_json;
use crate::{Overrides, Result, Setting};

type Scored = Option<dgm_core::Result<Likelihood>>;

/// What every model of the catalogue can do, and ways to ask for what only some can.
pub(crate) trait AnyModel: Trainable<f32> + Sample<f32> + Any {
    /// Whether it takes the rows that `pipeline` gives.
    fn takes(&self, pipeline: &Pipeline) -> bool {
        pipeline.modelled().is_none() && pipeline.domain() == self.domain()
    }

    fn has_likelihood(&self) -> bool {
        false
    }

    fn score(&self, _data: &dyn Dataset<f32>, _effort: Effort) -> Scored {
        None
    }

    fn as_imputer(&self) -> Option<&dyn Impute<f32>> {
        None
    }

    fn as_encoder(&self) -> Option<&dyn Encode<f32>> {
        None
    }

    fn as_decoder(&self) -> Option<&dyn Decode<f32>> {
        None
    }

    fn as_classifier(&self) -> Option<&dyn Classify<f32>> {
        None
    }

    fn as_chain(&self) -> Option<&dyn MarkovChain<f32>> {
        None
    }

    fn as_class_sampler(&self) -> Option<&dyn SampleClass<f32>> {
        None
    }
}

/// The methods of [`AnyModel`] for these capabilities.
macro_rules! able {
    ($($capability:ident),*) => { $(able!(@ $capability);)* };
    (@ exact) => {
        fn has_likelihood(&self) -> bool {
            true
        }

        fn score(&self, data: &dyn Dataset<f32>, _: Effort) -> Scored {
            Some(self.likelihood(data))
        }
    };
    (@ estimated) => {
        fn has_likelihood(&self) -> bool {
            self.can_estimate()
        }

        fn score(&self, data: &dyn Dataset<f32>, effort: Effort) -> Scored {
            Some(self.estimate(data, effort))
        }
    };
    (@ impute) => { able!(@ as_imputer: Impute); };
    (@ encode) => { able!(@ as_encoder: Encode); };
    (@ decode) => { able!(@ as_decoder: Decode); };
    (@ classify) => { able!(@ as_classifier: Classify); };
    (@ sample_class) => { able!(@ as_class_sampler: SampleClass); };
    (@ chain) => { able!(@ as_chain: MarkovChain); };
    (@ $method:ident: $trait:ident) => {
        fn $method(&self) -> Option<&dyn $trait<f32>> {
            Some(self)
        }
    };
}

macro_rules! capabilities {
    ($($model:ty: [$($capability:ident),*];)+) => {
        $(impl AnyModel for $model { able!($($capability),*); })+
    };
}

capabilities! {
    dgm_energy::Rbm: [estimated, impute, encode, decode];
    dgm_energy::Boltzmann: [estimated, impute, encode];
    dgm_energy::GaussianRbm: [estimated, impute, encode, decode];
    dgm_energy::ReplicatedSoftmax: [estimated, encode];
    dgm_energy::ConditionalRbm: [estimated, encode];
    dgm_energy::Dbn: [estimated, encode, decode, classify];
    dgm_energy::DeepAutoencoder: [encode, decode];
    dgm_energy::Dbm: [estimated, impute, encode, classify];
    dgm_energy::Helmholtz: [estimated, encode, decode];
    dgm_energy::Ebm: [estimated, impute];
    Made: [exact];
    Nade: [exact];
    OrderlessNade: [exact, impute];
    ConvNade: [exact, impute];
    PixelCnn: [exact, impute];
    GatedPixelCnn: [exact, impute];
    PixelRnn: [exact, impute];
    WaveNet: [exact];
    dgm_latent::Vae: [estimated, encode, decode];
    dgm_latent::SemiSupervised: [estimated, encode, decode, classify, sample_class];
    dgm_latent::VqVae: [encode, decode];
    dgm_latent::Aae: [encode, decode, classify, sample_class];
    dgm_adversarial::Gan: [decode, classify, sample_class];
    dgm_adversarial::MarkovGan: [chain];
    dgm_adversarial::Gmmn: [decode];
    dgm_adversarial::Gsn: [chain];
}

/// It is scored and sampled on the data's own values, and not through these.
impl AnyModel for dgm_ar::Table {
    fn takes(&self, pipeline: &Pipeline) -> bool {
        pipeline
            .modelled()
            .is_some_and(|modelled| modelled.places().len() == self.marginals().len())
            && pipeline.givens.is_none()
    }

    fn has_likelihood(&self) -> bool {
        true
    }
}

impl<C: Send + Sync + 'static> AnyModel for dgm_flow::Flow<f32, C> {
    able!(exact, encode, decode);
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
