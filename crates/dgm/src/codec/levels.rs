//! Bits, and the grey levels of images.

use dgm_core::ndarray::{Array1, Array2};
use dgm_core::{Context, Dataset, Measure, Support, Var};
use dgm_data::{Data, Schema};

use super::checks::{check_cells, check_numbers};
use super::{Codec, Encoded, Form, Preprocessing, Purpose};
use crate::Result;

/// Rows of whole numbers below `levels`.
pub(super) struct Levels {
    pub levels: usize,
    /// If the levels are bits that are drawn from grey, the grey whose bit is always 1.
    pub white: Option<f64>,
    pub width: usize,
    pub preprocessing: Preprocessing,
}

impl Levels {
    /// The model's rows for the data's values `x`.
    fn preprocess(&self, mut x: Var, purpose: Purpose, context: &mut Context) -> Var {
        if let Some(white) = self.white {
            if let Some(seed) = purpose.seed() {
                context.key_by_content(!seed, &x);
            }
            // A row that is bits already, such as one of the model's own samples, stays as it is.
            for row in x.values_mut().chunks_exact_mut(self.width) {
                if row.iter().all(|&value| value <= 1.0) {
                    row.iter_mut().for_each(|value| *value *= white as f32);
                }
            }
            x = context.bernoulli(&(x / white));
        }
        let place = match (self.preprocessing, purpose) {
            (Preprocessing::Dequantised, Purpose::Encoding { .. }) => Var::scalar(0.5),
            (Preprocessing::Dequantised, _) => {
                if let Some(key) = purpose.dequantisation_key() {
                    context.key_by_content(key, &x);
                }
                context.uniform(self.width)
            }
            _ if self.form().support == Support::Unit => {
                return (x / (self.levels - 1) as f64).clamp(0.0, 1.0);
            }
            _ => return x,
        };
        ((x + place) / self.levels as f64).clamp(0.0, 1.0)
    }
}

impl Codec for Levels {
    fn form(&self) -> Form {
        Form {
            width: self.width,
            support: self.preprocessing.of_levels(self.levels),
            measure: Measure::Mass,
            is_dequantised: self.preprocessing == Preprocessing::Dequantised,
        }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], context: &mut Context) -> Var {
        self.preprocess(rows.values(indices), rows.purpose, context)
    }

    fn decode(&self, rows: &Array2<f32>, _: &Schema) -> Array2<f64> {
        let (form, top) = (self.form(), (self.levels - 1) as f64);
        rows.mapv(f64::from).mapv_into(|value| match form.support {
            _ if form.is_dequantised => (value * (top + 1.0)).floor().min(top),
            Support::Unit => (value * top).round(),
            _ => value.round(),
        })
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        let bins = if self.form().is_dequantised { self.levels } else { 1 };
        Array1::from_elem(rows.rows(), -(bins as f64).ln() * self.width as f64)
    }

    fn is_consistent(&self, _: usize) -> bool {
        (2..=256).contains(&self.levels) && self.white.is_none_or(|white| white > 0.0)
    }

    fn check(&self, data: &Data, purpose: Purpose) -> Result<()> {
        check_numbers(data)?;
        let ([low, high], are_whole) = (data.range(), data.grey_levels().is_some());
        match self.white {
            None if !are_whole || high >= self.levels as f64 => {
                let support = Support::Levels(self.levels);
                check_cells(
                    data,
                    |value| support.holds(value),
                    &format!("the model was fitted on {support}"),
                )
            }
            // Its bits would be on the wrong scale among grey levels.
            Some(_) if matches!(purpose, Purpose::Imputing { .. }) => {
                let advice = "a model of binarized rows fills in only rows of 0 and 1";
                check_cells(data, |value| Support::BINARY.holds(value), advice)
            }
            Some(white) if low < 0.0 || high > white || (white > 1.0 && !are_whole) => {
                let advice = match white > 1.0 {
                    true => format!("the model binarizes whole numbers from 0 to {white}"),
                    false => "binarizing takes numbers from 0 to 1, or bytes in training and afterwards alike".into(),
                };
                let allowed = |value: f64| {
                    (0.0..=white).contains(&value) && (white == 1.0 || value.fract() == 0.0)
                };
                check_cells(data, allowed, &advice)
            }
            _ => Ok(()),
        }
    }

    /// Means are grey where the model's bits came from grey.
    fn decode_means(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64> {
        match self.white.filter(|_| !self.form().is_dequantised) {
            Some(white) => rows.mapv(|mean| (f64::from(mean) * white).round()),
            None => self.decode(rows, schema),
        }
    }
}
