//! A normaliser, how it was found, and its place in a model file.

use std::fmt;

use dgm_core::{Datum, Kind, Likelihood, Metadata, Module, Real, Weights, log_add_exp};
use serde::{Deserialize, Serialize};

/// How a Z was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// By summing over every state, exactly.
    Enumeration,
    /// By numerical integration on a grid.
    Quadrature,
    /// By annealed importance sampling.
    Annealing {
        /// How many chains were annealed.
        chains: usize,
        /// How many temperatures each chain passed through.
        temperatures: usize,
    },
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Enumeration => write!(f, "enumeration"),
            Self::Quadrature => write!(f, "quadrature"),
            Self::Annealing { chains, temperatures } => {
                write!(f, "AIS, {chains} chains of {temperatures} temperatures")
            }
        }
    }
}

/// ln Z, and how far it can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogZ {
    /// The logarithm of the partition function Z.
    pub value: f64,
    /// The standard error of the value; 0 if it is exact.
    pub stderr: f64,
    /// How the value was found.
    pub method: Method,
    /// ln Z by [reverse annealing](super::Partition::reverse_log_z) from training rows, if that was run.
    pub reverse: Option<f64>,
}

impl LogZ {
    pub(crate) fn enumerated(value: f64) -> Self {
        Self { value, stderr: 0.0, method: Method::Enumeration, reverse: None }
    }

    /// The mean of importance weights, each an unbiased estimate of Z. The standard error is the
    /// relative one of that mean. It cannot see a mode that no chain found.
    pub(crate) fn from_log_weights(log_weights: &[f64], temperatures: usize) -> Self {
        let chains = log_weights.len() as f64;
        let value = log_weights.iter().copied().fold(f64::NEG_INFINITY, log_add_exp) - chains.ln();
        let squares: f64 = log_weights.iter().map(|weight| (weight - value).exp_m1().powi(2)).sum();
        let method = Method::Annealing { chains: log_weights.len(), temperatures };
        Self { value, stderr: (squares / (chains * (chains - 1.0))).sqrt(), method, reverse: None }
    }

    /// Divides an unnormalised likelihood by this Z. A bound that rests on an estimate is an estimate.
    pub(crate) fn normalise(self, mut likelihood: Likelihood) -> Likelihood {
        likelihood.log_prob -= self.value;
        if self.method != Method::Enumeration {
            likelihood.kind = Kind::Estimate;
        }
        likelihood.method += &format!("; Z by {}", self.method);
        likelihood.shared_error = self.stderr;
        likelihood.reverse_gap = self.reverse.map(|reverse| reverse - self.value);
        likelihood
    }
}

/// The values of ln Z that were found when training ended, kept in the model and its file.
pub type Stored = Metadata<Estimates>;

/// Values of ln Z, and the checksum of the weights that they are true of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Estimates {
    checksum: u32,
    values: Vec<LogZ>,
}

impl Estimates {
    /// `values`, for the weights that `model` has now. If one is not finite, none is kept.
    pub fn new<T: Real>(model: &impl Module<T>, mut values: Vec<LogZ>) -> Self {
        if values.iter().any(|z| !(z.value + z.stderr + z.reverse.unwrap_or(0.0)).is_finite()) {
            values.clear();
        }
        Self { checksum: model.weights().checksum(""), values }
    }

    /// The values, or none if `model`'s weights have changed since they were found.
    pub fn valid_for<T: Real>(self, model: &impl Module<T>) -> Vec<LogZ> {
        let is_valid = !self.values.is_empty() && self.checksum == model.weights().checksum("");
        if is_valid { self.values } else { Vec::new() }
    }
}

impl Datum for Estimates {
    /// Earlier files have a tensor of this name, with eight numbers for each ln Z.
    fn migrate<T: Real>(name: &str, weights: &mut Weights<T>) -> Self {
        let Some(table) = weights.remove(name) else { return Self::default() };
        let read = |numbers: &[T; 8]| {
            let [method, whole, fraction, stderr, chains, temperatures, reversed, gap] =
                numbers.map(T::widen);
            let (chains, temperatures) = (chains as usize, temperatures as usize);
            let annealing = Method::Annealing { chains, temperatures };
            let methods =
                [None, Some(Method::Enumeration), Some(Method::Quadrature), Some(annealing)];
            let (method, value) = ((*methods.get(method as usize)?)?, whole + fraction);
            Some(LogZ { value, stderr, method, reverse: (reversed > 0.0).then_some(value + gap) })
        };
        let values: Option<_> = table.values().as_chunks().0.iter().map(read).collect();
        let model = &name[..name.rfind('.').map_or(0, |dot| dot + 1)];
        Self { checksum: weights.checksum(model), values: values.unwrap_or_default() }
    }
}
