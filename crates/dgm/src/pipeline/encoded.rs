//! Data as a model sees it, converted one batch at a time.

use std::borrow::Cow;

use dgm_core::ndarray::Array1;
use dgm_core::{Context, Dataset, Measure, Var};
use dgm_data::{Data, Values};

use super::{Cells, Intake, Pipeline};
use crate::Result;

/// What the rows are for, which decides their noise.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// Fresh noise for every batch.
    Training,
    /// Noise fixed by the row's content. `draw` numbers independent dequantisations of the same bits.
    Scoring { seed: u64, draw: u64 },
}

pub(crate) struct Encoded<'a> {
    pipeline: &'a Pipeline,
    data: Cow<'a, Data>,
    /// Each row's class, if the model is conditioned on labels.
    classes: Vec<Option<usize>>,
    /// The class of the rows that have no label; at first, that of the unlabelled training rows.
    pub assumed_class: usize,
    pub purpose: Purpose,
}

impl<'a> Encoded<'a> {
    pub(super) fn new(
        pipeline: &'a Pipeline,
        data: Cow<'a, Data>,
        purpose: Purpose,
    ) -> Result<Self> {
        let classes = pipeline.classes.of_rows(&data)?;
        Ok(Self {
            pipeline,
            data,
            classes,
            assumed_class: pipeline.classes.find("").unwrap_or(0),
            purpose,
        })
    }

    /// The first row that the model needs a class for, and that has no label.
    pub fn first_unlabelled(&self) -> Option<usize> {
        self.classes.iter().position(Option::is_none)
    }

    /// Fails if a row has no label though every training row had one. `flag` is how to give them.
    pub fn require_labels(&self, flag: &str) -> Result<()> {
        match self.first_unlabelled().filter(|_| self.pipeline.classes.find("").is_err()) {
            Some(row) => Err(self
                .data
                .error(format!(
                    "row {} has no label, and the model is conditioned on one; give {flag}",
                    row + 1
                ))
                .into()),
            None => Ok(()),
        }
    }

    pub fn set_condition(&self, indices: &[usize], context: &mut Context) {
        if !self.pipeline.classes.is_empty() {
            let classes = Vec::from_iter(
                indices.iter().map(|&row| self.classes[row].unwrap_or(self.assumed_class)),
            );
            context.set_condition(Some(Var::from(&self.pipeline.classes.one_hot(&classes))));
        }
    }

    /// Whether the model's density at these rows only bounds their probability.
    pub fn is_dequantised(&self) -> bool {
        self.pipeline.intake == Intake::Dequantised && self.pipeline.levels().is_some()
    }

    /// What the likelihood of these rows is a likelihood of.
    pub fn measure(&self) -> Measure {
        match &self.pipeline.cells {
            Cells::Reals(columns) if columns.iter().all(|column| column.varies()) => {
                Measure::Density
            }
            Cells::Reals(_) => Measure::Mixed,
            _ => Measure::Mass,
        }
    }

    /// What to add to the model's log-likelihood of each row, to have it in the data's own units.
    pub fn log_corrections(&self) -> Array1<f64> {
        let Cells::Reals(columns) = &self.pipeline.cells else {
            let levels = self.pipeline.levels().filter(|_| self.is_dequantised()).unwrap_or(1);
            return Array1::from_elem(
                self.data.rows(),
                -(levels as f64).ln() * self.data.width() as f64,
            );
        };
        let mut row = vec![0.0; self.data.width()];
        Array1::from_shape_fn(self.data.rows(), |index| {
            self.data.copy_row(index, &mut row);
            columns.iter().zip(&row).map(|(column, &value)| column.log_correction(value)).sum()
        })
    }

    /// A checksum of the rows, to tell whether a run is resumed on the data that it began with.
    pub fn fingerprint(&self) -> u32 {
        let mix = |hash: u64, bits: u64| {
            (hash ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        let hash = match self.data.values() {
            Values::Bytes(bytes) => bytes.iter().fold(1, |hash, &byte| mix(hash, byte.into())),
            Values::Reals(reals) => reals.iter().fold(1, |hash, value| mix(hash, value.to_bits())),
        };
        self.classes
            .iter()
            .fold(hash, |hash, class| mix(hash, class.map_or(0, |class| class as u64 + 1)))
            as u32
    }

    fn raw(&self, indices: &[usize]) -> Var {
        if let (Some(sound), Values::Bytes(levels)) = (self.pipeline.sound, self.data.values()) {
            // The clips run on from each other, and the last row wraps round to the first.
            let sample = |i: usize| {
                (indices[i / sound.window] * sound.window + i % sound.window) % levels.len()
            };
            return Var::from_fn([indices.len(), sound.window], |i| levels[[sample(i), 0]].into());
        }
        let mut batch = Var::scratch([indices.len(), self.data.width()]);
        for (mut out, &index) in batch.matrix_mut().outer_iter_mut().zip(indices) {
            match self.data.values() {
                Values::Bytes(bytes) => {
                    out.zip_mut_with(&bytes.row(index), |out, &byte| *out = byte.into())
                }
                Values::Reals(reals) => {
                    out.zip_mut_with(&reals.row(index), |out, &value| *out = value as f32)
                }
            }
        }
        batch
    }

    fn levels(&self, indices: &[usize], context: &mut Context) -> Var {
        let mut x = self.raw(indices);
        if let Cells::Binarized { white } = self.pipeline.cells {
            if let Purpose::Scoring { seed, .. } = self.purpose {
                context.key_by_content(!seed, &x);
            }
            // A row that is bits already, such as one of the model's own samples, stays as it is.
            for row in x.values_mut().chunks_exact_mut(self.data.width()) {
                if row.iter().all(|&value| value <= 1.0) {
                    row.iter_mut().for_each(|value| *value *= white as f32);
                }
            }
            x = context.bernoulli(&(x / white));
        }
        let levels = self.pipeline.levels().expect("the cells are levels") as f64;
        match self.pipeline.intake {
            Intake::Bits | Intake::Any => x,
            Intake::Stretched => (x / (levels - 1.0)).clamp(0.0, 1.0),
            Intake::Dequantised => {
                if let Purpose::Scoring { seed, draw } = self.purpose {
                    context.key_by_content(seed.wrapping_add(draw), &x);
                }
                ((x + context.uniform(self.data.width())) / levels).clamp(0.0, 1.0)
            }
        }
    }
}

impl Dataset<f32> for Encoded<'_> {
    fn rows(&self) -> usize {
        self.pipeline.rows_in(&self.data)
    }

    fn batch(&self, indices: &[usize], context: &mut Context) -> Var {
        self.set_condition(indices, context);
        let Cells::Reals(columns) = &self.pipeline.cells else {
            return self.levels(indices, context);
        };
        let width = self.pipeline.domain().width;
        let mut batch = match self.purpose {
            Purpose::Training => context.uniform(width) - 0.5,
            Purpose::Scoring { .. } => Var::zeros([indices.len(), width]),
        };
        let mut row = vec![0.0; self.data.width()];
        for (out, &index) in batch.values_mut().chunks_exact_mut(width).zip(indices) {
            self.data.copy_row(index, &mut row);
            let modelled = columns.iter().zip(&row).filter(|(column, _)| column.varies());
            out.iter_mut()
                .zip(modelled)
                .for_each(|(out, (column, &value))| *out = column.encode(value, f64::from(*out)));
        }
        batch
    }
}
