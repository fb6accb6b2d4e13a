//! Log-likelihoods that say what they mean.

use std::fmt;

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use crate::Support;

/// How far a likelihood can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The model's true likelihood, to rounding.
    Exact,
    /// A lower bound: in expectation the true likelihood is no lower.
    Bound,
    /// An estimate, which may err either way.
    Estimate,
}

/// What a likelihood is a likelihood of. A mass and a density cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// The probability of discrete values.
    Mass,
    /// The density at real values.
    Density,
    /// A mass in some columns and a density in the others.
    Mixed,
}

impl From<Support> for Measure {
    fn from(support: Support) -> Self {
        if support.is_discrete() { Self::Mass } else { Self::Density }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// The log-likelihood of some rows, in nats.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Likelihood {
    /// The log-likelihood of each row.
    pub log_prob: Array1<f64>,
    /// Whether the values are exact, bounds or estimates.
    pub kind: Kind,
    /// Whether the values are of a probability mass or of a density.
    pub measure: Measure,
    /// How the values were computed, in words.
    pub method: String,
    /// The standard error of a term that all rows share, such as an estimated log Z.
    pub shared_error: f64,
    /// Where ln Z is annealed, how much higher reverse annealing puts it. The one errs low and the
    /// other high, so the true NLL should lie between [`nll`](Self::nll) and that plus this.
    pub reverse_gap: Option<f64>,
}

impl Likelihood {
    /// A likelihood whose rows share no error.
    pub fn new(
        log_prob: Array1<f64>,
        kind: Kind,
        measure: Measure,
        method: impl Into<String>,
    ) -> Self {
        let method = method.into();
        Self { log_prob, kind, measure, method, shared_error: 0.0, reverse_gap: None }
    }

    /// The mean negative log-likelihood.
    pub fn nll(&self) -> f64 {
        -self.log_prob.sum() / self.log_prob.len() as f64
    }

    /// The standard error of [`nll`](Self::nll), from the choice of rows and from the shared term.
    pub fn stderr(&self) -> f64 {
        let rows = self.log_prob.len() as f64;
        let of_rows = if rows > 1.0 { self.log_prob.var(1.0) / rows } else { 0.0 };
        (of_rows + self.shared_error.powi(2)).sqrt()
    }
}

/// How an estimate is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    /// Importance samples or annealing chains; `None` leaves it to the model.
    pub samples: Option<usize>,
    /// With a row's content, this fixes the noise in its score.
    pub seed: u64,
}

impl Effort {
    /// An estimate from this many samples.
    pub fn samples(samples: usize) -> Self {
        Self { samples: Some(samples), seed: 0 }
    }
}

/// ln(eᵃ + eᵇ).
pub fn log_add_exp(a: f64, b: f64) -> f64 {
    let (high, low) = if a < b { (b, a) } else { (a, b) };
    if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}
