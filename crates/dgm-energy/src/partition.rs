//! The normaliser of an energy-based model.

use dgm_core::ndarray::Array1;
use dgm_core::{Kind, Likelihood, Measure, log_add_exp};

/// ln Z, and how it was found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogZ {
    /// ln Z.
    pub value: f64,
    /// Its standard error; 0 if it is exact.
    pub stderr: f64,
    /// `[chains, temperatures]` of the annealing behind it; `None` if it is exact.
    pub annealing: Option<[usize; 2]>,
}

impl LogZ {
    /// The mean of importance weights, each an unbiased estimate of Z. The standard error is the
    /// relative one of that mean. It cannot see a mode that no chain found, so the estimate errs
    /// low more often than high, which flatters the model.
    pub(crate) fn from_log_weights(log_weights: &[f64], temperatures: usize) -> Self {
        let chains = log_weights.len() as f64;
        let value = log_weights.iter().copied().fold(f64::NEG_INFINITY, log_add_exp) - chains.ln();
        let squares: f64 = log_weights.iter().map(|weight| (weight - value).exp_m1().powi(2)).sum();
        let stderr = (squares / (chains * (chains - 1.0))).sqrt();
        Self { value, stderr, annealing: Some([log_weights.len(), temperatures]) }
    }

    /// The likelihood of rows whose unnormalised log-probabilities are given.
    pub(crate) fn normalise(self, unnormalised: Array1<f64>, measure: Measure) -> Likelihood {
        let (kind, method) = match self.annealing {
            None => (Kind::Exact, "Z by enumeration".into()),
            Some([chains, temperatures]) => (
                Kind::Estimate,
                format!("Z by AIS, {chains} chains of {temperatures} temperatures"),
            ),
        };
        Likelihood {
            log_prob: unnormalised - self.value,
            kind,
            measure,
            method,
            shared_error: self.stderr,
        }
    }
}
