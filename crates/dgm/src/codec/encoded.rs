//! Data as a model sees it, converted one batch at a time.

use std::borrow::Cow;

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Dataset, Effort, Kind, Likelihood, Rng, Var, log_add_exp};
use dgm_data::{Data, Text, Values};
use dgm_table::Groups;

use super::targets::{keep_targets, targets};
use super::{Codec, Pipeline};
use crate::{Remedy, Result};

/// Dequantisations behind a flow's bound, unless more are asked for.
pub(crate) const DEQUANTISATIONS: usize = 16;

/// What the rows are for, which decides their noise.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// Fresh noise for every batch.
    Training,
    /// Noise fixed by the row's content. `draw` numbers independent dequantisations of the same bits.
    Scoring { seed: u64, draw: u64 },
    /// Noise fixed by the row's content, and the model is told which cells are empty.
    Imputing { seed: u64 },
    /// Each level is at the middle of its bin, so that its code decodes to it.
    Encoding { seed: u64 },
}

impl Purpose {
    /// The seed of noise that is fixed by the row's content.
    pub(super) fn seed(self) -> Option<u64> {
        match self {
            Self::Training => None,
            Self::Scoring { seed, .. } | Self::Imputing { seed } | Self::Encoding { seed } => {
                Some(seed)
            }
        }
    }

    /// The seed of this dequantisation, if it is fixed by the row's content.
    pub(super) fn dequantisation_key(self) -> Option<u64> {
        match self {
            Self::Scoring { seed, draw } => Some(seed.wrapping_add(draw)),
            _ => self.seed(),
        }
    }
}

pub(crate) struct Encoded<'a> {
    pipeline: &'a Pipeline,
    pub(super) codec: Box<dyn Codec + 'a>,
    /// The columns that are not conditions.
    pub data: Cow<'a, Data>,
    /// The conditioning columns, in their own units.
    pub given: Array2<f64>,
    /// Each row's class, if the model has classes.
    classes: Vec<Option<usize>>,
    /// Each row's label as a number, if the model predicts those.
    targets: Vec<Option<f64>>,
    /// How many steps come before each row in its sequence, if the model looks back.
    steps: Vec<usize>,
    groups: Groups,
    /// The images of any other domain.
    pub to: Option<Data>,
    /// The class of the rows that have no label; at first, that of the unlabelled training rows.
    pub assumed_class: usize,
    pub purpose: Purpose,
}

impl<'a> Encoded<'a> {
    pub(super) fn new(
        pipeline: &'a Pipeline,
        data: Cow<'a, Data>,
        given: Option<Array2<f64>>,
        purpose: Purpose,
    ) -> Result<Self> {
        let lengths = pipeline.sequences.iter().flat_map(|sequences| sequences.lengths(&data));
        let codec = pipeline.codec();
        Ok(Self {
            pipeline,
            given: given.unwrap_or_else(|| Array2::zeros((codec.rows_in(&data), 0))),
            codec,
            classes: pipeline.classes.of_rows(&data)?,
            targets: if pipeline.regresses { targets(&data)? } else { Vec::new() },
            steps: lengths.flat_map(|length| 0..length).collect(),
            data,
            groups: Groups::default(),
            to: None,
            assumed_class: pipeline.classes.find("").unwrap_or(0),
            purpose,
        })
    }

    /// The first row that the model needs a class for, and that has no label.
    pub fn first_unlabelled(&self) -> Option<usize> {
        self.classes.iter().position(Option::is_none).filter(|_| !self.pipeline.classifies)
    }

    /// Fails if a row has no label though every training row had one. The `remedy` is how to give them.
    pub fn require_labels(&self, remedy: Remedy) -> Result<()> {
        let problem = |row| {
            format!(
                "{} has no label, and the model is conditioned on one",
                self.data.describe_row(row)
            )
        };
        match self.first_unlabelled().filter(|_| self.pipeline.classes.find("").is_err()) {
            Some(row) => Err(remedy.for_fault(self.data.error(problem(row)))),
            None => Ok(()),
        }
    }

    /// Keeps only `count` labels, balanced over any classes.
    pub fn keep_labels(&mut self, count: usize, seed: u64) -> Result<()> {
        let rng = &mut Rng::seeded(seed).stream(0);
        match self.pipeline.regresses {
            true => keep_targets(&mut self.targets, count, rng),
            false => self.pipeline.classes.keep(&mut self.classes, count, rng),
        }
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
        if self.pipeline.regresses {
            context.set_targets(|row| self.targets[indices[row]]);
        }
        if let Some(order @ 1..) = self.pipeline.sequences.map(|sequences| sequences.order) {
            let earlier = Vec::from_iter(
                (1..=order).map(|lag| self.earlier(indices, lag, &mut context.clone())),
            );
            context.set_condition(Some(Var::concat(&Vec::from_iter(&earlier), 1)));
        } else if self.pipeline.given_classes() + self.given.ncols() > 0 {
            let given = self.given.select(Axis(0), indices);
            context.set_condition(Some(Var::from(
                &self.pipeline.encode_conditions(&self.given_classes(indices), given.view()),
            )));
        }
    }

    /// The row `lag` steps before each of these, or zeros where its sequence had not begun.
    fn earlier(&self, indices: &[usize], lag: usize, context: &mut Context) -> Var {
        let begun =
            Var::from_fn([indices.len(), 1], |row| f64::from(self.steps[indices[row]] >= lag));
        let earlier = Vec::from_iter(indices.iter().map(|row| row.saturating_sub(lag)));
        self.codec.encode(self, &earlier, context) * begun
    }

    /// What `score` makes of the model's rows, in the data's own units. A level's probability is the mean density over its
    /// bin, so the log of a sample mean is a lower bound in expectation.
    pub fn in_own_units(
        &mut self,
        effort: Effort,
        score: impl Fn(&Self) -> Result<Likelihood>,
    ) -> Result<Likelihood> {
        let form = self.codec.form();
        let mut term = |draw: usize| {
            self.purpose = Purpose::Scoring { seed: effort.seed, draw: draw as u64 };
            let mut likelihood = score(self)?;
            likelihood.log_prob += &self.codec.log_jacobian(self);
            likelihood.measure = form.measure;
            Ok(likelihood)
        };
        let mut first = term(0)?;
        if !form.is_dequantised {
            return Ok(first);
        }
        if first.kind != Kind::Exact {
            // The effort has gone into the model's own bound or estimate.
            first.method += ", at one dequantisation";
            return Ok(first);
        }
        let draws = effort.samples.unwrap_or(DEQUANTISATIONS);
        let mut likelihood =
            sum_probabilities([Ok(first)].into_iter().chain((1..draws).map(term)))?;
        likelihood.log_prob -= (draws as f64).ln();
        (likelihood.kind, likelihood.method) =
            (Kind::Bound, format!("dequantisation, {draws} samples"));
        Ok(likelihood)
    }

    /// A checksum of the rows, to tell whether a run is resumed on the data that it began with.
    pub fn fingerprint(&self) -> u32 {
        let mix = |hash: u64, bits: u64| {
            (hash ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        let mix_cells = |hash: u64, table: &Data| {
            let hash = match table.values() {
                Values::Bytes(bytes) => {
                    bytes.iter().fold(hash, |hash, &byte| mix(hash, byte.into()))
                }
                Values::Reals(reals) => {
                    reals.iter().fold(hash, |hash, value| mix(hash, value.to_bits()))
                }
            };
            let keys = table
                .labels()
                .filter(|_| self.pipeline.hierarchy().is_some())
                .into_iter()
                .flatten();
            keys.flat_map(|key| key.bytes().chain([0]))
                .fold(hash, |hash, byte| mix(hash, byte.into()))
        };
        let others = self.data.children().iter().map(|child| &**child).chain(&self.to);
        let hash = others.fold(mix_cells(1, &self.data), mix_cells);
        let text = self.data.text().map_or("", Text::as_str);
        let hash = text.bytes().fold(hash, |hash, byte| mix(hash, byte.into()));
        let hash = self.given.iter().fold(hash, |hash, value| mix(hash, value.to_bits()));
        let hash = self.steps.iter().fold(hash, |hash, &step| mix(hash, step as u64));
        let hash = self
            .targets
            .iter()
            .fold(hash, |hash, target| mix(hash, target.map_or(1, f64::to_bits)));
        self.classes
            .iter()
            .fold(hash, |hash, class| mix(hash, class.map_or(0, |class| class as u64 + 1)))
            as u32
    }

    /// The data's own values in the rows at `indices`.
    pub(super) fn values(&self, indices: &[usize]) -> Var {
        values(&self.data, indices)
    }
}

pub(super) fn values(data: &Data, indices: &[usize]) -> Var {
    let mut batch = Var::scratch([indices.len(), data.width()]);
    for (mut out, &index) in batch.matrix_mut().outer_iter_mut().zip(indices) {
        match data.values() {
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

/// The first likelihood, with each other's probability of a row added to its own.
pub(crate) fn sum_probabilities(
    mut terms: impl Iterator<Item = Result<Likelihood>>,
) -> Result<Likelihood> {
    let first = terms.next().expect("at least one term")?;
    terms.try_fold(first, |mut all, term| {
        all.log_prob.zip_mut_with(&term?.log_prob, |all, &term| *all = log_add_exp(*all, term));
        Ok(all)
    })
}

impl Dataset<f32> for Encoded<'_> {
    fn rows(&self) -> usize {
        self.codec.rows_in(&self.data)
    }

    fn batch(&self, indices: &[usize], context: &mut Context) -> Var {
        if let Some((counterpart, to)) = self.pipeline.counterpart.zip(self.to.as_ref()) {
            return counterpart.batch(&self.data, to, indices, context);
        }
        self.set_condition(indices, context);
        let Some(changed) = self.pipeline.augmentation.apply(&self.data, indices, context) else {
            return self.codec.encode(self, indices, context);
        };
        let changed = Encoded::new(self.pipeline, Cow::Owned(changed), None, self.purpose);
        let changed = changed.expect("rows that have been encoded once");
        self.codec.encode(&changed, &Vec::from_iter(0..indices.len()), context)
    }

    fn label(&self, row: usize) -> Option<usize> {
        let class = self.classes.get(row).copied().flatten().filter(|_| self.pipeline.classifies);
        class.or(self.targets.get(row).copied().flatten().map(|_| 0))
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.codec.group(&self.data, row).or_else(|| self.groups.of(&self.data, row))
    }
}
