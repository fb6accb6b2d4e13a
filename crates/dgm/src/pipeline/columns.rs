//! Columns of real numbers.

use dgm_core::ndarray::Array2;
use dgm_data::{Data, Schema};
use serde::{Deserialize, Serialize};

use crate::Result;

/// A column with at most this many distinct values, each often repeated, is sampled among them.
const MAX_LISTED: usize = 32;
/// Standardised values are held within this: a network says nothing sensible so far from its data.
const MAX_STANDARD: f64 = 1e3;
/// The log-probability that a constant column ever differs.
const LOG_SURPRISE: f64 = -50.0;

/// How one column is standardised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Column {
    mean: f64,
    /// Zero for a constant column, which the model never sees.
    std: f64,
    /// The usual gap between neighbouring values, if there are ties. Training spreads each value
    /// over this width, or the density would grow without limit at every repeated value.
    resolution: f64,
    /// Whether no value was below zero.
    non_negative: bool,
    /// Every value, if there are few.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    listed: Vec<f64>,
}

impl Column {
    pub fn learn_all(data: &Data) -> Result<Vec<Self>> {
        let columns: Vec<Self> =
            dgm_core::map_ranges(data.width(), 1, |column| Self::learn(data.column(column.start)));
        if let Some(index) = columns.iter().position(|column| !column.std.is_finite()) {
            return Err(data
                .error(format!(
                    "the values of {} are too large; rescale them",
                    data.schema().describe_column(index)
                ))
                .into());
        }
        if !columns.iter().any(Self::varies) {
            return Err(data
                .error("all its rows are the same, so there is nothing to learn")
                .into());
        }
        Ok(columns)
    }

    fn learn(mut values: Vec<f64>) -> Self {
        let count = values.len();
        let mean = values.iter().sum::<f64>() / count as f64;
        let std =
            (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count as f64).sqrt();
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        let non_negative = values[0] >= 0.0;
        if let [only] = values[..] {
            return Self {
                mean: only,
                std: 0.0,
                resolution: 0.0,
                non_negative,
                listed: Vec::new(),
            };
        }
        let mut gaps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let middle = (gaps.len() - 1) / 2;
        let resolution = if values.len() < count {
            *gaps.select_nth_unstable_by(middle, f64::total_cmp).1
        } else {
            0.0
        };
        let listed = if values.len() <= MAX_LISTED.min(count / 4) { values } else { Vec::new() };
        Self { mean, std, resolution, non_negative, listed }
    }

    pub fn varies(&self) -> bool {
        self.std > 0.0
    }

    /// The value as the model sees it, moved by `jitter` times the resolution.
    pub fn encode(&self, value: f64, jitter: f64) -> f32 {
        ((value + jitter * self.resolution - self.mean) / self.std)
            .clamp(-MAX_STANDARD, MAX_STANDARD) as f32
    }

    /// What to add to the model's log-density to have the value's own: the Jacobian. Beyond what
    /// the model is shown, the density falls off as the inverse square of the distance.
    pub fn log_correction(&self, value: f64) -> f64 {
        let distance = (value - self.mean).abs().min(f64::MAX);
        if self.varies() {
            -self.std.ln() - 2.0 * (distance.ln() - (MAX_STANDARD * self.std).ln()).max(0.0)
        } else if distance > 0.0 {
            LOG_SURPRISE - 2_f64.ln() - 2.0 * distance.ln_1p()
        } else {
            0.0
        }
    }

    fn decode(&self, standard: f32) -> f64 {
        let value = self.mean + self.std * f64::from(standard);
        let nearest =
            self.listed.iter().min_by(|a, b| (*a - value).abs().total_cmp(&(*b - value).abs()));
        nearest.copied().unwrap_or(if self.non_negative && value < 0.0 { 0.0 } else { value })
    }
}

pub(super) fn decode(columns: &[Column], schema: &Schema, rows: &Array2<f32>) -> Array2<f64> {
    let mut values = Array2::zeros((rows.nrows(), columns.len()));
    for (mut out, row) in values.outer_iter_mut().zip(rows.outer_iter()) {
        let mut modelled = row.iter();
        for ((out, column), decimals) in out.iter_mut().zip(columns).zip(&schema.decimals) {
            *out = match column.varies() {
                true => decimals.round(
                    column.decode(*modelled.next().expect("a value for each varying column")),
                ),
                false => column.mean,
            };
        }
    }
    values
}
