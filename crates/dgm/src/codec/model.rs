//! A model of any type, and what it can do.

use std::any::Any;
use std::borrow::Borrow;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use std::sync::OnceLock;

use dgm_ar::Table;
use dgm_core::language::LanguageModel;
use dgm_core::ndarray::Array2;
use dgm_core::{
    Classify, Context, Dataset, Decode, Density, Effort, Encode, EstimatedDensity, Impute,
    Likelihood, MarkovChain, Regress, Result, Rng, Sample, SampleClass, Trainable, Translate, Var,
};
use dgm_table::Reference;

/// Any model of the catalogue.
pub trait Generative: Trainable<f32> + Any {}

impl<M: Trainable<f32> + Any> Generative for M {}

/// A model whose samples are decoded from standard normal codes, which a temperature can scale.
pub trait NormalCodes: Decode<f32> {}

/// A variational autoencoder, whose decoder gives each feature a distribution and not a value.
pub trait Variational: Sync {
    /// A new row for each of the context's: with `noise` a draw from the decoder, and otherwise its mean.
    fn draw_with(&self, noise: bool, context: &mut Context) -> Var;

    /// Whether the prior of its codes is the standard normal.
    fn has_normal_codes(&self) -> bool {
        false
    }
}

/// A model that makes whole sequences, such as clips of audio.
pub trait SampleSequences {
    /// `count` sequences of `length` steps, one after another: `[count × length, width]`. If it is slow, it tells
    /// `observer` the fraction that is done.
    fn sequences(
        &self,
        count: usize,
        length: usize,
        rng: &mut Rng,
        observer: &(dyn Fn(f64) + Sync),
    ) -> Result<Array2<f32>>;
}

/// A model that draws images of any size.
pub trait SampleSized: Sync {
    /// A new image of this `[height, width]` for each of the context's rows: `[n, height, width, channels]`.
    fn draw_sized(&self, size: [usize; 2], context: &mut Context) -> Var;
}

/// A model with an exact likelihood for a sequence of any length.
pub trait SequenceDensity: Sync {
    /// ln p(steps), in nats.
    fn sequence_log_prob(&self, steps: &[f32]) -> Result<f64>;
}

/// A model with figures of merit that only its kind has.
pub trait OwnMetrics {
    /// Those figures, on `rows`.
    fn figures(&self, rows: &dyn Dataset<f32>, effort: Effort) -> Result<OwnFigures>;
}

/// The figures of [`OwnMetrics`].
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnFigures {
    /// e to the NLL of a word, given each document's length.
    pub perplexity: Option<f64>,
    /// The share of a codebook that the rows use.
    pub codebook_use: Option<f64>,
}

/// Finds the traits that a model of type `M` implements, for [`recipe!`](crate::recipe). Where `M` has one, a method
/// of the probe's own records it; otherwise the call falls through to [`Lacks`].
#[doc(hidden)]
pub struct Probe<M>(pub(crate) Capabilities, PhantomData<M>);

impl<M> Default for Probe<M> {
    fn default() -> Self {
        Self(Capabilities::default(), PhantomData)
    }
}

/// A model, with a view of it as each trait that it implements.
pub(crate) struct AnyModel {
    pub model: Box<dyn Generative>,
    pub capabilities: Capabilities,
    /// A table's samples to measure distances from, until its weights may have changed.
    pub reference: OnceLock<Option<Reference>>,
}

macro_rules! capabilities {
    ($($name:ident: $capability:path,)*) => {
        /// For each trait that a type of model implements, how to see a model of that type as one.
        #[derive(Clone, Copy, Default)]
        pub(crate) struct Capabilities {
            $(pub $name: Option<fn(&dyn Any) -> &dyn $capability>,)*
        }

        #[doc(hidden)]
        pub trait Lacks: Sized {
            $(fn $name(self) -> Self { self })*
        }

        impl<M> Lacks for Probe<M> {}

        $(impl<M: $capability + Any> Probe<M> {
            pub fn $name(mut self) -> Self {
                self.0.$name = Some(|model| model.downcast_ref::<M>().expect("the type that was probed"));
                self
            }
        })*

        impl AnyModel {
            $(pub fn $name(&self) -> Option<&dyn $capability> {
                Some(self.capabilities.$name?(&*self.model))
            })*
        }
    };
}

capabilities! {
    sampler: Sample<f32>,
    sized_sampler: SampleSized,
    translator: Translate<f32>,
    density: Density<f32>,
    estimator: EstimatedDensity<f32>,
    imputer: Impute<f32>,
    encoder: Encode<f32>,
    decoder: Decode<f32>,
    classifier: Classify<f32>,
    regressor: Regress<f32>,
    class_sampler: SampleClass<f32>,
    markov_chain: MarkovChain<f32>,
    normal_codes: NormalCodes,
    sequence_sampler: SampleSequences,
    sequence_density: SequenceDensity,
    language_model: LanguageModel<f32>,
    own_metrics: OwnMetrics,
    variational: Variational,
    table: Borrow<Table>,
}

impl AnyModel {
    /// The model, unless it draws nothing from nothing.
    pub fn required_sampler(&self) -> crate::Result<&dyn Sample<f32>> {
        let problem = "this model draws no images of its own, so it has no samples to give or to judge; it translates the images that it is given";
        self.sampler().ok_or_else(|| crate::Error::Request(problem.into()))
    }

    pub fn has_likelihood(&self) -> bool {
        self.density().is_some()
            || self.table().is_some()
            || self.estimator().is_some_and(EstimatedDensity::can_estimate)
    }

    /// Whether the prior of its codes is the standard normal.
    pub fn has_normal_codes(&self) -> bool {
        self.normal_codes().is_some()
            || self.variational().is_some_and(Variational::has_normal_codes)
    }

    /// In the model's own units.
    pub fn likelihood(&self, rows: &dyn Dataset<f32>, effort: Effort) -> crate::Result<Likelihood> {
        match (self.density(), self.estimator()) {
            (Some(model), _) => Ok(model.likelihood(rows)?),
            (_, Some(model)) => Ok(model.estimate(rows, effort)?),
            _ => Err(crate::Error::Request("the model has no likelihood for these rows".into())),
        }
    }

    /// The model, if its classes are clusters that it found.
    pub fn clusterer(&self) -> Option<&dyn Classify<f32>> {
        self.classifier().filter(|model| model.is_clustering())
    }
}

impl Deref for AnyModel {
    type Target = dyn Generative;

    fn deref(&self) -> &Self::Target {
        &*self.model
    }
}

impl DerefMut for AnyModel {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.reference.take();
        &mut *self.model
    }
}
