//! Data as a model sees it, converted one batch at a time.

use std::borrow::Cow;

use dgm_core::marginal::Marginal;
use dgm_core::ndarray::{Array1, Array2, Axis};
use dgm_core::{Context, Dataset, Measure, Rng, Support, Var};
use dgm_data::{Data, Values};

use super::groups::Groups;
use super::ranks::Ranks;
use super::{Cells, Intake, Pipeline, columns};
use crate::Result;

/// What the rows are for, which decides their noise.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// Fresh noise for every batch.
    Training,
    /// Noise fixed by the row's content. `draw` numbers independent dequantisations of the same bits.
    Scoring { seed: u64, draw: u64 },
    /// Likewise, but each level is at the middle of its bin, so that its code decodes to it.
    Encoding { seed: u64 },
}

pub(crate) struct Encoded<'a> {
    pub(super) pipeline: &'a Pipeline,
    /// The columns that are not given.
    pub data: Cow<'a, Data>,
    /// The columns that are, in their own units.
    pub given: Array2<f64>,
    /// Each row's class, if the model has classes.
    classes: Vec<Option<usize>>,
    /// How many steps come before each row in its sequence, if the model looks back.
    steps: Vec<usize>,
    groups: Groups,
    /// The class of the rows that have no label; at first, that of the unlabelled training rows.
    pub assumed_class: usize,
    pub purpose: Purpose,
    /// Whether scoring too tells the model which cells are empty.
    pub(super) with_gaps: bool,
}

impl<'a> Encoded<'a> {
    pub(super) fn new(
        pipeline: &'a Pipeline,
        data: Cow<'a, Data>,
        given: Option<Array2<f64>>,
        purpose: Purpose,
    ) -> Result<Self> {
        let lengths = pipeline.sequences.iter().flat_map(|sequences| sequences.lengths(&data));
        Ok(Self {
            pipeline,
            given: given.unwrap_or_else(|| Array2::zeros((pipeline.rows_in(&data), 0))),
            classes: pipeline.classes.of_rows(&data)?,
            steps: lengths.flat_map(|length| 0..length).collect(),
            data,
            groups: Groups::default(),
            assumed_class: pipeline.classes.find("").unwrap_or(0),
            purpose,
            with_gaps: false,
        })
    }

    /// The first row that the model needs a class for, and that has no label.
    pub fn first_unlabelled(&self) -> Option<usize> {
        self.classes.iter().position(Option::is_none).filter(|_| !self.pipeline.classifies)
    }

    /// Fails if a row has no label though every training row had one. `flag` is how to give them.
    pub fn require_labels(&self, flag: &str) -> Result<()> {
        let problem = |row| {
            format!(
                "{} has no label, and the model is conditioned on one; give {flag}",
                self.data.describe_row(row)
            )
        };
        match self.first_unlabelled().filter(|_| self.pipeline.classes.find("").is_err()) {
            Some(row) => Err(self.data.error(problem(row)).into()),
            None => Ok(()),
        }
    }

    /// Keeps only `count` labels, balanced over the classes.
    pub fn keep_labels(&mut self, count: usize, seed: u64) -> Result<()> {
        self.pipeline.classes.keep(&mut self.classes, count, &mut Rng::seeded(seed).stream(0))
    }

    /// The class that each of these rows is conditioned on.
    pub fn given_classes(&self, indices: &[usize]) -> Vec<usize> {
        let class =
            |&row: &usize| self.classes.get(row).copied().flatten().unwrap_or(self.assumed_class);
        indices.iter().map(class).collect()
    }

    pub fn set_condition(&self, indices: &[usize], context: &mut Context) {
        if self.pipeline.classifies && !self.classes.is_empty() {
            context.set_labels(|row| self.classes[indices[row]]);
        }
        if let Some(order @ 1..) = self.pipeline.sequences.map(|sequences| sequences.order) {
            let earlier = Vec::from_iter(
                (1..=order).map(|lag| self.earlier(indices, lag, &mut context.clone())),
            );
            context.set_condition(Some(Var::concat(&Vec::from_iter(&earlier), 1)));
        } else if self.pipeline.given_classes() + self.given.ncols() > 0 {
            let given = self.given.select(Axis(0), indices);
            context.set_condition(Some(Var::from(
                &self.pipeline.conditions(&self.given_classes(indices), given.view()),
            )));
        }
    }

    /// The row `lag` steps before each of these, or zeros where its sequence had not begun.
    fn earlier(&self, indices: &[usize], lag: usize, context: &mut Context) -> Var {
        let begun =
            Var::from_fn([indices.len(), 1], |row| f64::from(self.steps[indices[row]] >= lag));
        self.cells(&Vec::from_iter(indices.iter().map(|row| row.saturating_sub(lag))), context)
            * begun
    }

    /// Whether the model's density at these rows only bounds their probability.
    pub fn is_dequantised(&self) -> bool {
        matches!(self.pipeline.cells, Cells::Ranks(_))
            || self.pipeline.intake == Intake::Dequantised && self.pipeline.cells.levels().is_some()
    }

    /// What the likelihood of these rows is a likelihood of.
    pub fn measure(&self) -> Measure {
        match &self.pipeline.cells {
            Cells::Reals(columns) if columns.iter().all(|column| column.is_modelled()) => {
                Measure::Density
            }
            Cells::Reals(_) => Measure::Mixed,
            Cells::Ranks(ranks) => Marginal::measure_of(&ranks.marginals),
            Cells::Within(support) => (*support).into(),
            _ => Measure::Mass,
        }
    }

    /// What to add to the model's log-likelihood of each row, to have it in the data's own units.
    pub fn log_corrections(&self) -> Array1<f64> {
        if let Cells::Ranks(ranks) = &self.pipeline.cells {
            let of_batch = |rows: std::ops::Range<usize>| {
                self.ranks(ranks, &Vec::from_iter(rows.clone()), &mut Context::at(0, rows)).1
            };
            return dgm_core::map_ranges(self.data.rows(), 256, of_batch).concat().into();
        }
        let Cells::Reals(columns) = &self.pipeline.cells else {
            let levels =
                self.pipeline.cells.levels().filter(|_| self.is_dequantised()).unwrap_or(1);
            return Array1::from_elem(
                self.data.rows(),
                -(levels as f64).ln() * self.data.width() as f64,
            );
        };
        let mut row = vec![0.0; self.data.width()];
        Array1::from_shape_fn(self.data.rows(), |index| {
            self.data.copy_row(index, &mut row);
            columns::log_correction(columns, &row)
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
        let hash = self.given.iter().fold(hash, |hash, value| mix(hash, value.to_bits()));
        let hash = self.steps.iter().fold(hash, |hash, &step| mix(hash, step as u64));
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
            if let Purpose::Scoring { seed, .. } | Purpose::Encoding { seed } = self.purpose {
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
        let Some(levels) = self.pipeline.cells.levels() else { return x };
        let place = match (self.pipeline.intake, self.purpose) {
            (Intake::Dequantised, Purpose::Encoding { .. }) => Var::scalar(0.5),
            (Intake::Dequantised, purpose) => {
                if let Purpose::Scoring { seed, draw } = purpose {
                    context.key_by_content(seed.wrapping_add(draw), &x);
                }
                context.uniform(self.data.width())
            }
            (intake, _) if intake.of_levels(levels) == Support::Unit => {
                return (x / (levels - 1) as f64).clamp(0.0, 1.0);
            }
            _ => return x,
        };
        ((x + place) / levels as f64).clamp(0.0, 1.0)
    }

    /// The rows by their ranks, and the correction of each one's log-likelihood.
    fn ranks(&self, ranks: &Ranks, indices: &[usize], context: &mut Context) -> (Var, Vec<f64>) {
        let mut rows = Var::<f64>::scratch([indices.len(), self.data.width()]);
        rows.values_mut()
            .chunks_exact_mut(self.data.width())
            .zip(indices)
            .for_each(|(row, &index)| self.data.copy_row(index, row));
        let noise: Vec<f64> = match self.purpose {
            Purpose::Training => {
                context.uniform(ranks.count()).values().iter().map(|&u| u.into()).collect()
            }
            Purpose::Encoding { .. } => vec![0.5; indices.len() * ranks.count()],
            Purpose::Scoring { seed, draw } => {
                // Identifiers and ignored columns may be empty or absent, which must change nothing.
                let content = rows
                    .matrix()
                    .select(Axis(1), ranks.places())
                    .mapv(|value| if value.is_nan() { f64::MAX } else { value });
                let mut keyed = Context::at(0, 0..indices.len());
                keyed.key_by_content(seed.wrapping_add(draw), &Var::from(&content));
                keyed.uniform(ranks.count()).values().to_vec()
            }
        };
        let (width, with_gaps) =
            (ranks.domain().0, self.with_gaps || !matches!(self.purpose, Purpose::Scoring { .. }));
        let mut batch = Var::scratch([indices.len(), width]);
        let inputs =
            rows.values().chunks_exact(self.data.width()).zip(noise.chunks_exact(ranks.count()));
        let corrections = inputs
            .zip(batch.values_mut().chunks_exact_mut(width))
            .map(|((row, noise), out)| ranks.encode(row, noise, with_gaps, out))
            .collect();
        (batch, corrections)
    }

    /// The rows, without their conditions.
    pub(super) fn cells(&self, indices: &[usize], context: &mut Context) -> Var {
        if let Cells::Ranks(ranks) = &self.pipeline.cells {
            return self.ranks(ranks, indices, context).0;
        }
        let Cells::Reals(columns) = &self.pipeline.cells else {
            return self.levels(indices, context);
        };
        let width = self.pipeline.domain().width;
        let mut batch = match self.purpose {
            Purpose::Training => context.uniform(width) - 0.5,
            _ => Var::zeros([indices.len(), width]),
        };
        let mut row = vec![0.0; self.data.width()];
        for (out, &index) in batch.values_mut().chunks_exact_mut(width).zip(indices) {
            self.data.copy_row(index, &mut row);
            let modelled = columns.iter().zip(&row).filter(|(column, _)| column.is_modelled());
            out.iter_mut()
                .zip(modelled)
                .for_each(|(out, (column, &value))| *out = column.encode(value, f64::from(*out)));
        }
        batch
    }
}

impl Dataset<f32> for Encoded<'_> {
    fn rows(&self) -> usize {
        self.pipeline.rows_in(&self.data)
    }

    fn batch(&self, indices: &[usize], context: &mut Context) -> Var {
        self.set_condition(indices, context);
        self.cells(indices, context)
    }

    fn label(&self, row: usize) -> Option<usize> {
        self.classes.get(row).copied().flatten().filter(|_| self.pipeline.classifies)
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.groups.of(&self.data, row)
    }
}
