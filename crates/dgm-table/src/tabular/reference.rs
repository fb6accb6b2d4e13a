//! How far rows are from a model's own samples, in the data's own scale. A network that ranks each column is blind to
//! that distance, and nearest neighbours are blind to sharp laws, so each finds what the other misses.

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Neighbours, Result, Rng, Var};
use dgm_data::Data;

use super::{Filling, Tabular};
use crate::Scale;

/// A row's distance is its mean distance from so many of the nearest samples.
const NEAREST: usize = 5;

/// Samples to measure distances from. They are drawn anew from a fixed seed, so no row is stored.
pub struct Reference {
    scale: Scale,
    samples: Neighbours,
}

impl Tabular<'_> {
    /// These whole rows with a best guess in every gap, which would otherwise lie far from everything.
    fn completed(&self, values: Array2<f64>) -> Result<Data> {
        let mut schema = self.schema.clone();
        // A later file may have new levels.
        for (column, values) in schema.columns.iter_mut().zip(values.axis_iter(Axis(1))) {
            if let dgm_data::Notation::Category(levels) = &mut column.notation {
                let count = values.fold(0.0, |most: f64, &level| most.max(level + 1.0)) as usize;
                levels.names.resize(count.max(levels.names.len()), String::new());
            }
        }
        let fault = |error: dgm_data::Error| dgm_core::Error::Unsupported(error.to_string());
        let rows = Data::new("rows", schema, values).map_err(fault)?;
        let lacks = |&place: &usize| rows.cells(place).any(f64::is_nan);
        match self.layout.modelled.places().iter().any(lacks) {
            true => rows
                .with_values(self.impute(&rows, Filling { all: true, draw: None }))
                .map_err(fault),
            false => Ok(rows),
        }
    }

    /// The samples that anomalies are measured from, unless its file is of format 1. They take a moment, so
    /// keep them for as long as the weights stay the same.
    pub fn reference(&self) -> Result<Option<Reference>> {
        if self.layout.neighbours == 0 {
            return Ok(None);
        }
        let samples =
            self.completed(self.sample(self.layout.neighbours, &[], &mut Rng::seeded(0))?)?;
        let scale = Scale::of(&samples);
        let points = scale.apply(samples.as_array().view()).mapv(|value| value as f32);
        Ok(Some(Reference { scale, samples: Neighbours::new(&Var::from(&points)) }))
    }

    /// The distance of each of these whole rows.
    pub(super) fn distances(&self, values: Array2<f64>, reference: &Reference) -> Result<Vec<f64>> {
        let points = reference.scale.apply(self.completed(values)?.as_array().view());
        Ok(reference
            .samples
            .mean_distances(&Var::from(&points.mapv(|value| value as f32)), NEAREST))
    }
}
