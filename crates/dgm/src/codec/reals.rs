//! Real numbers, each column on its own scale.

use dgm_core::ndarray::{Array1, Array2, ArrayView1};
use dgm_core::{Context, Measure, Support, Var};
use dgm_data::{Data, Schema};
use dgm_table::Standardiser;

use super::checks::check_numbers;
use super::{Codec, Encoded, Form, Purpose};
use crate::Result;

impl Codec for &Standardiser {
    fn form(&self) -> Form {
        let width = self.modelled().count();
        let measure = if Standardiser::is_whole(self) { Measure::Density } else { Measure::Mixed };
        Form { width, support: Support::Real, measure, is_dequantised: false }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], context: &mut Context) -> Var {
        let width = self.form().width;
        let mut batch = match rows.purpose {
            Purpose::Training => context.uniform(width) - 0.5,
            _ => Var::zeros([indices.len(), width]),
        };
        let mut row = vec![0.0; rows.data.width()];
        for (jitters, &index) in batch.values_mut().chunks_exact_mut(width).zip(indices) {
            rows.data.copy_row(index, &mut row);
            for (jitter, (place, column)) in jitters.iter_mut().zip(self.modelled()) {
                *jitter = column.encode(row[place], f64::from(*jitter));
            }
        }
        batch
    }

    fn decode(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64> {
        Standardiser::decode(self, rows, schema)
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        let mut row = vec![0.0; rows.data.width()];
        Array1::from_shape_fn(rows.data.rows(), |index| {
            rows.data.copy_row(index, &mut row);
            Standardiser::log_jacobian(self, &row)
        })
    }

    fn is_consistent(&self, width: usize) -> bool {
        Standardiser::is_consistent(self, width)
    }

    fn check(&self, data: &Data, _: Purpose) -> Result<()> {
        check_numbers(data)
    }

    /// A missing value is known after all if a copy of its column has it.
    fn mask(&self, rows: &Encoded, row: usize, missing: ArrayView1<bool>, features: &mut [f32]) {
        let mut values = vec![0.0; rows.data.width()];
        rows.data.copy_row(row, &mut values);
        for (feature, (place, _)) in features.iter_mut().zip(self.modelled()) {
            if missing[place] {
                let copy = self.copies_of(place).find(|&(copy, ..)| !missing[copy]);
                *feature = copy.map_or(f32::NAN, |(copy, sign, column)| {
                    sign as f32 * column.encode(values[copy], 0.0)
                });
            }
        }
    }
}
