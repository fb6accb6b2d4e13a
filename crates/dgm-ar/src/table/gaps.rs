//! Telling gaps that mean something from those that fall at random.

use dgm_core::marginal::{Marginal, Values, sigmoids};
use dgm_core::{Context, Dataset, Model, Real, Result, Subset, Var};

use super::column::{Cell, Column};
use super::output::Output;
use super::rows::cells_of;
use super::{BATCH, Table, fetch};

/// A number's ranks are cut into this many classes, and a category has this many at most.
const RANKS: usize = 8;
const CLASSES: usize = 64;
/// The most cells that are compared in all, and the most rows.
const MOST_WORK: usize = 200_000_000;
const MOST_ROWS: usize = 1 << 17;

/// A gap is meant if the row's other cells make a value this many times less likely than it is in general.
const MEANT: f64 = 5.0;
/// Whether gaps are meant is checked on the held-out rows among at most so many.
const CHECKED_ROWS: usize = 100_000;

/// The columns whose gaps depend on some other column's values or gaps, by a G-test of each pair that a thousandth
/// of tables would fail by chance.
pub fn linked_gaps(rows: &dyn Dataset<f64>, marginals: &[Marginal]) -> Vec<usize> {
    let gapped =
        Vec::from_iter((0..marginals.len()).filter(|&column| marginals[column].gaps > 0.0));
    if gapped.is_empty() {
        return gapped;
    }
    let pairs = gapped.len() * marginals.len();
    let stride =
        (rows.rows() * pairs).div_ceil(MOST_WORK).max(rows.rows().div_ceil(MOST_ROWS)).max(1);
    let class = |marginal: &Marginal, value: f64| match (&marginal.values, marginal.span(value)) {
        (_, None) => CLASSES,
        (Values::Levels(_), _) => value as usize % CLASSES,
        (_, Some(span)) => (sigmoids(span.score_at(0.5)).0 * RANKS as f64) as usize,
    };
    let mut classes = vec![Vec::new(); marginals.len()];
    for some in Vec::from_iter((0..rows.rows()).step_by(stride)).chunks(BATCH) {
        let batch = fetch(rows, some);
        for ((classes, marginal), values) in
            classes.iter_mut().zip(marginals).zip(batch.matrix().columns())
        {
            classes.extend(values.iter().map(|&value| class(marginal, value) as u8));
        }
    }
    let surprise = (1000.0 * pairs as f64).ln();
    let is_linked = |&column: &usize| {
        (0..marginals.len()).any(|other| {
            other != column && are_dependent(&classes[column], &classes[other], surprise)
        })
    };
    gapped.into_iter().filter(is_linked).collect()
}

/// The tail of χ² is bounded as by Laurent and Massart (2000).
fn are_dependent(gapped: &[u8], other: &[u8], surprise: f64) -> bool {
    let mut counts = [[0.0_f64; 2]; CLASSES + 1];
    gapped.iter().zip(other).for_each(|(&own, &class)| {
        counts[usize::from(class)][usize::from(usize::from(own) == CLASSES)] += 1.0
    });
    let log_likelihood = |[a, b]: [f64; 2]| {
        let term = |count: f64| if count > 0.0 { count * (count / (a + b)).ln() } else { 0.0 };
        term(a) + term(b)
    };
    let totals = [0, 1].map(|side| counts.iter().map(|class| class[side]).sum());
    let g = 2.0 * (counts.into_iter().map(log_likelihood).sum::<f64>() - log_likelihood(totals));
    let freedom = counts.iter().filter(|class| **class != [0.0; 2]).count() as f64 - 1.0;
    g > freedom + 2.0 * (freedom * surprise).sqrt() + 2.0 * surprise
}

fn seems_meant(column: &Column, chance_of_gap: f64) -> bool {
    (1.0 - chance_of_gap) * MEANT < 1.0 - column.marginal.gaps
}

impl<T: Real> Table<T> {
    pub(super) fn is_meant(&self, index: usize, chance_of_gap: f64) -> bool {
        !self.meant.values()[index].is_zero() && seems_meant(&self.columns[index], chance_of_gap)
    }

    /// A network can learn by heart where its own rows have gaps, and would then never fill them. So it is believed
    /// only in columns where the held-out cells that it takes for meant gaps are indeed seldom there.
    pub(super) fn find_meant_gaps(&self, data: &dyn Dataset<T>, number: usize) -> Result<Var<T>> {
        let network = self.networks().nth(number).expect("one of the networks");
        let count = |x: &Var<T>, context: &mut Context<T>| {
            let (x, context) = self.part_of_batch(number, x, context);
            network.count_meant_gaps(&x, &context)
        };
        let rows =
            Vec::from_iter((0..data.rows()).step_by(data.rows().div_ceil(CHECKED_ROWS).max(1)));
        let indices = if network.config.linked_gaps.is_empty() { &[] } else { &rows[..] };
        let rows = Subset { of: data, indices };
        let batches = self.domain().map_batches(&rows, 8 * BATCH, 0, count)?;
        Ok(Var::from_fn([network.columns.len()], |index| {
            let [empty, there] =
                [0, 1].map(|side| batches.iter().map(|counts| counts[index][side]).sum::<f64>());
            let usual = (empty + there) * (1.0 - network.columns[index].marginal.gaps);
            f64::from(empty > 0.0 && there * MEANT / 2.0 < usual)
        }))
    }

    /// For each column, how many of a batch's held-out cells that seem to be meant gaps are empty, and how many are there.
    fn count_meant_gaps(&self, x: &Var<T>, context: &Context<T>) -> Vec<[f64; 2]> {
        let width = self.columns.len();
        let mut counts = vec![[0.0; 2]; width];
        for (fold, member) in self.members.iter().enumerate() {
            let own = Vec::from_iter((0..x.rows()).filter(|&row| context.label(row) == Some(fold)));
            if own.is_empty() {
                continue;
            }
            let show = |(cell, column): (Cell, &Column)| {
                if cell.has_value() || column.outputs.is_empty() { cell } else { Cell::Unknown }
            };
            let shown = Vec::from_iter(
                cells_of(x, &own).into_iter().zip(self.columns.iter().cycle()).map(show),
            );
            let all = member.see(&self.columns, &shown, context.select(&own).condition());
            for &index in self.graph.free.iter().filter(|&&index| self.columns[index].has_gaps) {
                let (column, cells) = (&self.columns[index], shown[index..].iter().step_by(width));
                let outputs =
                    member.predict_column(&self.without(member, &all, &shown, index), column);
                for (output, cell) in Output::of_rows(column, &outputs).zip(cells) {
                    let is_meant = seems_meant(column, output.chance_of_gap());
                    counts[index][usize::from(cell.has_value())] += f64::from(is_meant);
                }
            }
        }
        counts
    }
}
