//! The rank transform of a table.

use dgm_core::marginal::{
    LOG_UNSEEN, Marginal, SCORE_DEVIATION, Span, log_logistic, logit, sigmoids,
};
use dgm_core::ndarray::{Array2, ArrayView1};
use dgm_core::{Context, Measure, Support, Work};
use dgm_data::{Data, Result, Schema};
use serde::{Deserialize, Serialize};

use crate::{Modelled, People};

/// For a model of bits, a rank is cut to this many, in a Gray code so that neighbours differ by one.
const BITS: usize = 5;
/// Finding a rank takes as long as so many multiply-adds.
const RANK_COST: usize = 4000;

/// A table with text or gaps, for a model that takes only real numbers or only bits.
///
/// Each cell becomes a rank drawn evenly from those that its value covers in its column. That is a
/// dequantisation, so the model's density bounds the row's probability. A gap gets a rank from the whole column, and
/// a column with gaps gets a second one that says where they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranks {
    modelled: Modelled,
    marginals: Vec<Marginal>,
    as_bits: bool,
}

impl Ranks {
    /// Fits each column of `data`. A rank becomes five bits if `as_bits`, and otherwise a logistic score.
    pub fn learn(data: &Data, people: &People, as_bits: bool) -> Result<Self> {
        let modelled = Modelled::learn(data)?;
        Ok(Self { marginals: modelled.marginals(data, people)?, modelled, as_bits })
    }

    /// Whether it can be of `width` columns. It can, unless its file was damaged.
    pub fn is_consistent(&self, width: usize) -> bool {
        self.modelled.is_consistent(width)
            && self.modelled.places().len() == self.marginals.len()
            && self.marginals.iter().all(Marginal::is_valid)
    }

    /// What a likelihood of its rows is a likelihood of.
    pub fn measure(&self) -> Measure {
        Marginal::measure_of(&self.marginals)
    }

    /// The places of the modelled columns.
    pub fn places(&self) -> &[usize] {
        self.modelled.places()
    }

    /// The distribution of each of those columns, unless ranks become bits.
    pub fn scored(&self) -> &[Marginal] {
        if self.as_bits { &[] } else { &self.marginals }
    }

    /// How many ranks a row has.
    pub fn count(&self) -> usize {
        self.marginals.len() + self.marginals.iter().filter(|marginal| marginal.gaps > 0.0).count()
    }

    fn cells_each(&self) -> usize {
        if self.as_bits { BITS } else { 1 }
    }

    /// The width and the support of the model's rows.
    pub fn domain(&self) -> (usize, Support) {
        let support = if self.as_bits { Support::BINARY } else { Support::Real };
        (self.count() * self.cells_each(), support)
    }

    fn columns(&self) -> impl Iterator<Item = (usize, &Marginal)> {
        self.modelled.places().iter().copied().zip(&self.marginals)
    }

    /// For each of the model's cells, the column whose value it stands for, if any.
    pub fn sources(&self) -> impl Iterator<Item = Option<usize>> {
        let ranks = self.columns().flat_map(|(place, marginal)| {
            [Some(place)].into_iter().chain((marginal.gaps > 0.0).then_some(None))
        });
        ranks.flat_map(|source| std::iter::repeat_n(source, self.cells_each()))
    }

    /// The span of each rank of a row. Unless `with_gaps`, which cells are empty is left open, and so is summed over.
    fn spans(&self, row: &[f64], with_gaps: bool) -> impl Iterator<Item = Span> {
        let any = Span::between(0.0, 1.0);
        self.columns().flat_map(move |(place, marginal)| {
            let (value, present) = (row[place], 1.0 - marginal.gaps);
            let unseen = Span { log_scale: if value.is_nan() { 0.0 } else { LOG_UNSEEN }, ..any };
            let gap = (marginal.gaps > 0.0).then(|| match value.is_nan() {
                _ if !with_gaps => any,
                true => Span::between(present, 1.0),
                false => Span::between(0.0, present),
            });
            [marginal.span(value).unwrap_or(unseen)].into_iter().chain(gap)
        })
    }

    /// Writes the model's row, with a uniform number of `noise` for each rank. Unless `with_gaps`, which cells are empty is left open.
    pub fn encode(&self, row: &[f64], noise: &[f64], with_gaps: bool, out: &mut [f32]) {
        Work::charge(RANK_COST * noise.len());
        let ranks = self.spans(row, with_gaps).zip(noise);
        for ((span, &noise), out) in ranks.zip(out.chunks_exact_mut(self.cells_each())) {
            let score = span.score_at(noise);
            if self.as_bits {
                let bin = ((sigmoids(score).0 * (1 << BITS) as f64) as usize).min((1 << BITS) - 1);
                out.iter_mut()
                    .enumerate()
                    .for_each(|(bit, out)| *out = ((bin ^ bin >> 1) >> bit & 1) as f32);
            } else {
                out[0] = (score / SCORE_DEVIATION) as f32;
            }
        }
    }

    /// What to add to the model's log-likelihood of that row.
    pub fn log_jacobian(&self, row: &[f64], noise: &[f64], with_gaps: bool) -> f64 {
        let term = |(span, &noise): (Span, &f64)| {
            let of_rank = match self.as_bits {
                true => BITS as f64 * std::f64::consts::LN_2,
                false => -SCORE_DEVIATION.ln() - log_logistic(span.score_at(noise)),
            };
            of_rank + span.log_mass() + span.log_scale
        };
        self.spans(row, with_gaps).zip(noise).map(term).sum()
    }

    /// The model's `rows` as whole rows of `schema`.
    pub fn decode(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64> {
        let within_bins = Context::<f64>::at(0, 0..rows.nrows()).uniform(self.count()).to_matrix();
        let mut values = Array2::zeros((rows.nrows(), self.marginals.len()));
        let score = |(cells, within): (ArrayView1<f32>, &f64)| {
            if !self.as_bits {
                return f64::from(cells[0]) * SCORE_DEVIATION;
            }
            let bits = cells.iter().map(|&bit| usize::from(bit > 0.5));
            let bin = bits.rfold(0, |bin, bit| bin << 1 | (bin & 1) ^ bit);
            logit((bin as f64 + within) / (1 << BITS) as f64)
        };
        let inputs = rows.outer_iter().zip(within_bins.outer_iter());
        for (mut out, (row, within)) in values.outer_iter_mut().zip(inputs) {
            let mut scores = row.exact_chunks(self.cells_each()).into_iter().zip(within).map(score);
            let mut next = || scores.next().expect("a score for each rank");
            for (out, marginal) in out.iter_mut().zip(&self.marginals) {
                let value = marginal.value_at(next());
                let is_gap = marginal.gaps > 0.0 && sigmoids(next()).1 < marginal.gaps;
                *out = if is_gap { f64::NAN } else { value };
            }
        }
        self.modelled.scatter(values.view(), schema)
    }
}
