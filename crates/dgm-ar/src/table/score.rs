//! How probable rows are, how anomalous, and which cells are to blame.

use dgm_core::marginal::{LOG_UNSEEN, Marginal};
use dgm_core::ndarray::{Array1, Array2, ArrayView2, Axis};
use dgm_core::{Context, Dataset, Kind, Likelihood, Real, Result, Var, log_add_exp, map_ranges};

use super::column::{Cell, Column};
use super::member::Member;
use super::output::Output;
use super::{BATCH, Table, fetch};

/// Two ways in which a row can be anomalous, each 0 or more. Unlike a density, neither depends on units or on which
/// values are point masses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AnomalyScore {
    /// How badly the row's cells go together: the root of the sum of their squared surprises, each given those before it in one order.
    pub jointly: f64,
    /// How extreme the row's cells are in their own columns: the root of the sum of their squared −ln tail probabilities.
    pub singly: f64,
}

/// What a [`Table`] makes of some rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// The likelihood of the observed cells, given that they are observed.
    /// It is exact if no row has a gap. Gaps are skipped, which
    /// only estimates a sum over their values.
    pub likelihood: Likelihood,
    /// Each row's anomaly score by one member, which the row's content picks, so that it can be compared with
    /// [that of held-out rows](Table::anomaly_scores_by).
    pub anomaly_scores: Vec<AnomalyScore>,
}

impl<T: Real> Table<T> {
    /// The likelihood and the anomaly score of each row, which depend on that row alone.
    pub fn score(&self, rows: ArrayView2<f64>) -> Result<Scores> {
        self.check(rows)?;
        let of_batch = |batch: std::ops::Range<usize>| {
            let rows = rows.slice_axis(Axis(0), batch.into());
            let (cells, corrections) = self.encode(rows);
            let chains = Vec::from_iter((0..self.orders()).map(|order| self.chain(order, &cells)));
            let mut context = Context::<f64>::at(0, 0..rows.nrows());
            let content = rows.mapv(|value| if value.is_nan() { f64::MAX } else { value });
            context.key_by_content(0, &Var::from(&content));
            let picks = context.uniform(1) * self.members.len() as f64;
            let of_row = |row: usize| {
                let log_sum =
                    chains.iter().map(|chain| chain[row][0]).fold(f64::NEG_INFINITY, log_add_exp);
                let jointly = chains[picks.values()[row] as usize][row][1];
                let log_prob = log_sum - (chains.len() as f64).ln() + corrections[row];
                (log_prob, self.anomaly_score(rows.row(row), jointly))
            };
            Vec::from_iter((0..rows.nrows()).map(of_row))
        };
        let (log_prob, anomaly_scores): (Vec<_>, _) =
            map_ranges(rows.nrows(), BATCH, of_batch).into_iter().flatten().unzip();
        let (kind, method) = match rows.iter().any(|value| value.is_nan()) {
            true => (Kind::Estimate, "closed form, of the cells that are there"),
            false => (Kind::Exact, "closed form"),
        };
        let measure = Marginal::measure_of(self.marginals());
        let likelihood = Likelihood::new(Array1::from(log_prob), kind, measure, method);
        Ok(Scores { likelihood, anomaly_scores })
    }

    /// The anomaly score of some of the `rows`, each by the member that it is paired with, as
    /// [`TableRows::held_out`](super::TableRows::held_out) pairs them.
    pub fn anomaly_scores_by(
        &self,
        rows: &dyn Dataset<f64>,
        pairs: &[(usize, usize)],
    ) -> Result<Vec<AnomalyScore>> {
        let mut all = vec![AnomalyScore::default(); pairs.len()];
        for member in 0..self.members.len() {
            let places = Vec::from_iter(
                (0..pairs.len()).filter(|&place| pairs[place].1 % self.members.len() == member),
            );
            let own = fetch(rows, &Vec::from_iter(places.iter().map(|&place| pairs[place].0)))
                .to_matrix();
            self.check(own.view())?;
            let chains = map_ranges(places.len(), BATCH, |batch| {
                self.chain(member, &self.encode(own.slice_axis(Axis(0), batch.into())).0)
            });
            for ((place, row), [_, jointly]) in
                places.into_iter().zip(own.outer_iter()).zip(chains.concat())
            {
                all[place] = self.anomaly_score(row, jointly);
            }
        }
        Ok(all)
    }

    /// How surprising each cell is: about −ln of the chance of so unusual a value given the others in its row, plus the same
    /// by itself. The second term keeps a wild cell from shifting the blame to those that it makes look unusual.
    pub fn surprises(&self, rows: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.check(rows)?;
        let width = self.columns.len();
        let of_batch = |batch: std::ops::Range<usize>| {
            let rows = rows.slice_axis(Axis(0), batch.into());
            let cells = self.encode(rows).0;
            let singly = |(&value, column)| novelty(column, value) + extremity(column, value);
            let mut surprises =
                Vec::from_iter(rows.iter().zip(self.columns.iter().cycle()).map(singly));
            for member in &self.members {
                let all = member.see(&self.columns, &cells);
                for (index, column) in self.columns.iter().enumerate() {
                    let own = || cells[index..].iter().step_by(width).copied();
                    let outputs =
                        member.predict_column(&(&all - member.see_column(column, own())), column);
                    for (row, (output, cell)) in
                        Output::of_rows(column, &outputs).zip(own()).enumerate()
                    {
                        surprises[row * width + index] +=
                            output.surprise(cell) / self.members.len() as f64;
                    }
                }
            }
            surprises
        };
        Ok(Array2::from_shape_vec(rows.dim(), map_ranges(rows.nrows(), BATCH, of_batch).concat())
            .expect("a number for each cell"))
    }

    /// The cells of `rows`, and what to add to each row's log-probability to have it in its own units.
    pub(super) fn encode(&self, rows: ArrayView2<f64>) -> (Vec<Cell>, Vec<f64>) {
        let encoded =
            rows.iter().zip(self.columns.iter().cycle()).map(|(&x, column)| column.encode(x));
        let (cells, corrections): (Vec<_>, Vec<f64>) = encoded.unzip();
        (cells, corrections.chunks_exact(self.columns.len()).map(|row| row.iter().sum()).collect())
    }

    /// Each row's log-probability in one order, and its squared surprises if that is its member's first order.
    fn chain(&self, order: usize, cells: &[Cell]) -> Vec<[f64; 2]> {
        let (member, width): (&Member<T>, _) = (self.member_of(order), self.columns.len());
        let mut totals = vec![[0.0; 2]; cells.len() / width];
        let mut first = member.see(&self.columns, &vec![Cell::Unknown; width]);
        for index in self.order(order) {
            let (column, own) =
                (&self.columns[index], || cells[index..].iter().step_by(width).copied());
            // At first all rows are alike, and so one pass serves them.
            let outputs = member.predict_column(&first, column);
            let outputs = Output::of_rows(column, &outputs).cycle();
            for ((total, output), cell) in totals.iter_mut().zip(outputs).zip(own()) {
                total[0] += output.log_prob(cell, None);
                total[1] +=
                    if order < self.members.len() { output.surprise(cell).powi(2) } else { 0.0 };
            }
            first = member.see_column(column, own()) + first;
        }
        totals
    }

    fn anomaly_score(&self, row: dgm_core::ndarray::ArrayView1<f64>, jointly: f64) -> AnomalyScore {
        let squares = |of: fn(&Column, f64) -> f64| {
            self.columns.iter().zip(row).map(|(column, &x)| of(column, x).powi(2)).sum::<f64>()
        };
        let (jointly, singly) = (jointly + squares(novelty), squares(extremity));
        AnomalyScore { jointly: jointly.sqrt(), singly: singly.sqrt() }
    }
}

/// The surprise of a new level. One that was seen once was new then, which keeps held-out rows comparable with fresh ones.
fn novelty(column: &Column, value: f64) -> f64 {
    let is_new = !value.is_nan() && column.marginal.count(value).is_some_and(|count| count < 2);
    if is_new { -LOG_UNSEEN } else { 0.0 }
}

/// About −ln of the chance of so extreme or so rare a value, in its column by itself.
fn extremity(column: &Column, value: f64) -> f64 {
    match column.marginal.count(value) {
        _ if value.is_nan() => 0.0,
        Some(count) => (column.counts[0] / count.max(1) as f64).ln().max(0.0),
        None => column.marginal.span(value).map_or(0.0, |span| span.extremity()),
    }
}
