//! Checkers for the laws that every op, part and model must obey.
//!
//! They hold this workspace's own code to account, and are public so that yours can be held to the
//! same. They work in `f64`, on small sizes. Call [`randomise`] first: a freshly built flow is the
//! identity, and passes anything.

mod bijection;
mod calculus;
mod language;
mod probability;
mod training;

pub use bijection::{Reference, bijection};
pub use calculus::{autoregressive, derivatives, jacobians, parameter_gradients};
pub use language::{all_sequences, language_model};
pub use probability::{all_rows, distribution, frequencies, normalised, row_independence};
pub use training::{persistence, reproducible, sharding};

use crate::{Context, Module, Real, Rng, Shape, Var};

/// A broken law, with the evidence.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

impl From<crate::Error> for Violation {
    fn from(error: crate::Error) -> Self {
        Self(error.to_string())
    }
}

/// Whether a law holds.
pub type Verdict = Result<(), Violation>;

/// Draws every parameter from N(0, `scale`²).
pub fn randomise<T: Real>(module: &mut (impl Module<T> + ?Sized), scale: f64, rng: &mut Rng) {
    for parameter in module.parameters_mut() {
        *parameter = normal(parameter.shape(), rng) * scale;
    }
    module.refresh(10 * crate::module::SETTLED);
}

/// An array of standard normal draws.
pub fn normal<T: Real>(shape: impl Into<Shape>, rng: &mut Rng) -> Var<T> {
    let shape = shape.into();
    Context::new(1, rng).normal(shape.size()).reshape(shape)
}

/// Checks that each number found is the one expected, within `tolerance` · (1 + |expected|).
pub fn agree<T: Real>(what: &str, found: &[T], expected: &[T], tolerance: f64) -> Verdict {
    if found.len() != expected.len() {
        let (found, expected) = (found.len(), expected.len());
        return Err(Violation(format!("{what}: {found} numbers, where {expected} were expected")));
    }
    match found.iter().zip(expected).position(|(a, b)| !is_close(a.widen(), b.widen(), tolerance)) {
        Some(i) => {
            Err(Violation(format!("{what}: element {i} is {}, not {}", found[i], expected[i])))
        }
        None => Ok(()),
    }
}

fn is_close(found: f64, expected: f64, tolerance: f64) -> bool {
    found == expected || (found - expected).abs() <= tolerance * (1.0 + expected.abs())
}
