//! Tables with text or gaps, for models that take only real numbers or only bits.

use dgm_core::marginal::Marginal;
use dgm_core::ndarray::{Array1, Array2, ArrayView1, Axis};
use dgm_core::{Context, Var, map_ranges};
use dgm_data::Schema;
use dgm_table::Ranks;

use super::{Codec, Encoded, Form, Purpose};

impl Codec for &Ranks {
    fn form(&self) -> Form {
        let (width, support) = self.domain();
        Form { width, support, measure: self.measure(), is_dequantised: true }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], context: &mut Context) -> Var {
        let (mut batch, width) = (Var::scratch([indices.len(), self.domain().0]), self.domain().0);
        let mut out = batch.values_mut().chunks_exact_mut(width);
        for_each_row(self, rows, indices, context, |row, noise, with_gaps| {
            Ranks::encode(self, row, noise, with_gaps, out.next().expect("room for each row"));
        });
        batch
    }

    fn decode(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64> {
        Ranks::decode(self, rows, schema)
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        let of_batch = |batch: std::ops::Range<usize>| {
            let (indices, context) = (Vec::from_iter(batch.clone()), &mut Context::at(0, batch));
            for_each_row(self, rows, &indices, context, |row, noise, with_gaps| {
                Ranks::log_jacobian(self, row, noise, with_gaps)
            })
        };
        map_ranges(rows.data.rows(), 256, of_batch).concat().into()
    }

    fn is_consistent(&self, width: usize) -> bool {
        Ranks::is_consistent(self, width)
    }

    fn scored(&self) -> &[Marginal] {
        Ranks::scored(self)
    }

    fn mask(&self, _: &Encoded, _: usize, missing: ArrayView1<bool>, features: &mut [f32]) {
        for (feature, source) in features.iter_mut().zip(self.sources()) {
            if source.is_some_and(|place| missing[place]) {
                *feature = f32::NAN;
            }
        }
    }
}

/// What `work` makes of each row's values, its noise, and whether the model is to see its gaps.
fn for_each_row<R>(
    ranks: &Ranks,
    rows: &Encoded,
    indices: &[usize],
    context: &mut Context,
    mut work: impl FnMut(&[f64], &[f64], bool) -> R,
) -> Vec<R> {
    let (columns, count) = (rows.data.width(), ranks.count());
    let mut values = Var::<f64>::scratch([indices.len(), columns]);
    for (row, &index) in values.values_mut().chunks_exact_mut(columns).zip(indices) {
        rows.data.copy_row(index, row);
    }
    let noise: Vec<f64> = match (rows.purpose, rows.purpose.dequantisation_key()) {
        (Purpose::Encoding { .. }, _) => vec![0.5; indices.len() * count],
        (_, None) => context.uniform(count).values().iter().map(|&u| u.into()).collect(),
        (_, Some(key)) => {
            // Identifiers and ignored columns may be empty or absent, which must change nothing.
            let content = values.matrix().select(Axis(1), ranks.places());
            let content = content.mapv(|value| if value.is_nan() { f64::MAX } else { value });
            let mut keyed = Context::at(0, 0..indices.len());
            keyed.key_by_content(key, &Var::from(&content));
            keyed.uniform(count).values().to_vec()
        }
    };
    let with_gaps = !matches!(rows.purpose, Purpose::Scoring { .. });
    let inputs = values.values().chunks_exact(columns).zip(noise.chunks_exact(count));
    inputs.map(|(row, noise)| work(row, noise, with_gaps)).collect()
}
