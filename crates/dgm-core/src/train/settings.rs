//! The trainer's settings.

use serde::{Deserialize, Serialize};

use crate::settings;

/// How gradients become changes of the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Optimiser {
    /// Gradient descent with heavy-ball momentum.
    Sgd,
    /// RMSProp: each step is divided by the root of the mean squared gradient (Tieleman and Hinton, 2012).
    RmsProp,
    /// Adam: RMSProp with momentum and bias correction (Kingma and Ba, 2015). With weight decay it is AdamW (Loshchilov and Hutter, 2019).
    Adam,
    /// Muon (Jordan and others, 2024) for hidden matrices, and Adam for all else. An n × n matrix costs
    /// 30n³ operations a step, so it pays where weights are shared among positions.
    Muon,
    /// PSGD with Kronecker preconditioners (Li, 2018) for matrices, and Adam for all else. It whitens the momentum
    /// on both sides. An n × n matrix costs 5n³ operations a step, so it pays where a batch has several times n rows.
    Kron,
}

/// How the learning rate falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    /// The rate halves whenever validation stalls, and falls to zero over the second half of a time
    /// budget. A number of epochs has no effect on it, so an extended run equals a longer one.
    Plateau,
    /// The rate follows half a cosine wave, down to zero at the last epoch or second.
    Cosine,
    /// The rate stays the same throughout.
    Constant,
}

settings! {
    /// How a model is trained. Each model has defaults of its own.
    pub struct TrainSettings() {
        /// The batch size: the most rows in a step.
        batch: usize = 100 => COUNT,
        /// The learning rate, before the schedule scales it.
        learning_rate: f64 = 1e-3 => POSITIVE,
        /// The optimiser: `adam`, `muon`, `kron`, `rmsprop` or `sgd`.
        optimiser: Optimiser = Optimiser::Adam,
        /// The decay of the mean gradient: SGD's momentum, or Adam's β₁.
        momentum: f64 = 0.9 => FRACTION,
        /// The decay of the mean squared gradient, in Adam and RMSProp.
        beta2: f64 = 0.999 => FRACTION,
        /// Each step shrinks weight matrices by this times the learning rate.
        weight_decay: f64 = 0.0 => NOT_NEGATIVE,
        /// Whether the weight decay rises, up to 16-fold, while the training loss falls and the validation loss does not.
        adaptive_decay: bool = false,
        /// Gradients with a larger norm are scaled down to this; 0 for no limit.
        clip: f64 = 0.0 => NOT_NEGATIVE,
        /// How the learning rate falls: `plateau`, `cosine` or `constant`.
        schedule: Schedule = Schedule::Plateau,
        /// With no epochs given, training ends after this many steps, and `plateau` falls to zero over their second half; 0 for no limit.
        steps: u64 = 0,
        /// With no epochs or time given, training ends after the arithmetic that two cores do in about this many seconds, with the schedule fitted to it; 0 for no limit. It is counted and not timed, so a seed gives the same weights anywhere.
        nominal_seconds: f64 = 0.0 => NOT_NEGATIVE,
        /// Steps over which the learning rate first rises from zero.
        warmup: u64 = 0,
        /// The weights kept are an average over about this share of the latest steps; 0 for none.
        average: f64 = 0.05 => FRACTION,
        /// The fewest steps between validations, which come at the ends of epochs; in the first 100 steps they come sooner.
        validate_every: u64 = 100,
        /// Validations without progress that make a stall. Three stalls in a row end training.
        patience: u64 = 4 => Where(|count| *count > 0, "at least 1"),
        /// If fewer rows than this have labels and others have none, only the others are held out for validation.
        few_labels: usize = 0,
        /// Whether training rounds the factors of dense layers' products to bfloat16, on processors with AVX-512 BF16. Weights, sums, validation and likelihoods stay in `f32`.
        bf16: bool = false,
        /// Parts that a batch is divided into for threads; 0 chooses by the shapes.
        shards: usize = 0,
    }
}
