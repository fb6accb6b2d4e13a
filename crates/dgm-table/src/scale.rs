//! Rows as points, for metrics of distance.

use dgm_core::ndarray::{Array2, ArrayView2};
use dgm_data::{Data, Notation};

/// A category's rarer values are not told apart.
const MOST_LEVELS: usize = 32;

enum Feature {
    /// A gap is at the mean, and has a feature of its own.
    Number {
        mean: f64,
        std: f64,
    },
    IsLevel(f64),
    IsGap,
}

/// Puts columns on one scale: images as a whole from 0 to 1, each number of a table by its own spread, and each
/// category as 0 or 1 for each of its values.
pub struct Scale(Vec<(usize, Feature)>);

impl Scale {
    /// The scale that suits `rows`.
    pub fn of(rows: &Data) -> Self {
        if rows.schema().image.is_some() {
            let std = rows.grey_levels().map_or(1.0, |levels| (levels - 1) as f64);
            let feature = |place| (place, Feature::Number { mean: 0.0, std });
            return Self((0..rows.width()).map(feature).collect());
        }
        let mut features = Vec::new();
        let columns = rows.schema().columns.iter().enumerate();
        for (place, column) in columns.filter(|(_, column)| column.notation.has_values()) {
            let mut values = rows.column(place);
            values.retain(|value| !value.is_nan());
            features.extend((values.len() < rows.rows()).then_some((place, Feature::IsGap)));
            if let Notation::Category(_) = column.notation {
                values.sort_by(f64::total_cmp);
                let mut levels = Vec::from_iter(values.chunk_by(|a, b| a == b));
                levels.sort_by_key(|same| std::cmp::Reverse(same.len()));
                features.extend(
                    levels.iter().take(MOST_LEVELS).map(|same| (place, Feature::IsLevel(same[0]))),
                );
            } else if !values.is_empty() {
                let values = dgm_core::ndarray::Array1::from(values);
                let std = Some(values.std(0.0)).filter(|std| std.is_normal()).unwrap_or(1.0);
                let mean = values.sum() / values.len() as f64;
                features.push((place, Feature::Number { mean, std }));
            }
        }
        Self(features)
    }

    /// `[n, columns]` rows as `[n, features]` points.
    pub fn apply(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        Array2::from_shape_fn((rows.nrows(), self.0.len()), |(row, index)| {
            match (rows[[row, self.0[index].0]], &self.0[index].1) {
                (value, Feature::IsGap) => value.is_nan().into(),
                (value, Feature::IsLevel(level)) => (value == *level).into(),
                (value, _) if value.is_nan() => 0.0,
                (value, Feature::Number { mean, std }) => ((value - mean) / std).clamp(-1e6, 1e6),
            }
        })
    }
}
