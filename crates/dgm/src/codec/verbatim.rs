//! Counts, and numbers from 0 to 1.

use dgm_core::ndarray::{Array1, Array2};
use dgm_core::{Context, Dataset, Support, Var};
use dgm_data::{Data, Schema};

use super::checks::{check_cells, check_numbers};
use super::{Codec, Encoded, Form, Purpose};
use crate::Result;

/// Rows that the model takes as they are.
pub(super) struct Verbatim {
    pub width: usize,
    pub support: Support,
}

impl Codec for Verbatim {
    fn form(&self) -> Form {
        let Self { width, support } = *self;
        Form { width, support, measure: support.into(), is_dequantised: false }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], _: &mut Context) -> Var {
        rows.values(indices)
    }

    fn decode(&self, rows: &Array2<f32>, _: &Schema) -> Array2<f64> {
        rows.mapv(f64::from)
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        Array1::zeros(rows.rows())
    }

    fn is_consistent(&self, _: usize) -> bool {
        matches!(self.support, Support::Counts | Support::Unit)
    }

    fn check(&self, data: &Data, _: Purpose) -> Result<()> {
        check_numbers(data)?;
        let advice = format!("the model was fitted on {}", self.support);
        check_cells(data, |value| self.support.holds(value), &advice)
    }
}
