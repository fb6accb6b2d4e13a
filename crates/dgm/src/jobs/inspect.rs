//! What was understood of some rows, before any training.

use dgm_data::{ColumnSummary, ImageShape};
use serde::Serialize;

use crate::{Fit, Result};

/// How rows were read, and what a model would make of them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The rules that samples would keep.
    pub rules: Vec<String>,
    /// For sequences or linked tables, what orders their rows and which columns they share, in sentences.
    pub structure: Vec<String>,
    /// How many rows there are.
    pub rows: usize,
    /// Each column's type, gaps and typical values.
    pub columns: Vec<ColumnSummary>,
    /// The shape of an image, if rows are images.
    pub shape: Option<ImageShape>,
    /// The model that would be trained.
    pub model: &'static str,
    /// What reading changed or passed over.
    pub notes: Vec<String>,
    /// What would not reach the model, and why.
    pub held_back: Vec<String>,
}

impl Fit<'_> {
    /// What it understands of its rows.
    pub fn inspect(&self) -> Result<Inspection> {
        let (data, model) = (self.data, self.entry()?.name);
        // Rows that no model can take are still worth showing.
        let (rules, structure) =
            if model == "table" { self.findings().unwrap_or_default() } else { Default::default() };
        Ok(Inspection {
            rules,
            structure,
            rows: data.rows(),
            columns: data.summary(),
            shape: data.schema().image,
            model,
            notes: data.notes().into(),
            held_back: self.held_back()?,
        })
    }
}
