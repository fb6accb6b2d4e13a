//! How probable rows are, how anomalous, and which cells are to blame.

use dgm_core::marginal::{LOG_UNSEEN, Marginal};
use dgm_core::ndarray::{Array1, Array2, ArrayView2, Axis};
use dgm_core::{Context, Kind, Likelihood, Real, Result, Var, log_add_exp, map_ranges};

use super::column::{Cell, Column, WITHHELD};
use super::member::Member;
use super::output::Output;
use super::{BATCH, Table};

/// Rows to score. An array of values converts to it.
#[derive(Clone, Copy, Debug)]
pub struct Observed<'a> {
    /// `[rows, columns]`, with NaN for a gap.
    pub values: ArrayView2<'a, f64>,
    /// The cells that follow from those before them in every order. The network sees them, and they cost nothing.
    pub implied: Option<ArrayView2<'a, bool>>,
    /// The [condition](super::TableConfig::conditions) of each row, one after another.
    pub conditions: &'a [f32],
}

impl<'a> From<ArrayView2<'a, f64>> for Observed<'a> {
    fn from(values: ArrayView2<'a, f64>) -> Self {
        Self { values, implied: None, conditions: &[] }
    }
}

/// Some rows, as the network takes them.
struct Batch<T: Real> {
    cells: Vec<Cell>,
    conditions: Option<Var<T>>,
    is_implied: Vec<bool>,
    /// What to add to each row's log-probability to have it in its own units.
    corrections: Vec<f64>,
}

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
    pub fn score<'a>(&self, rows: impl Into<Observed<'a>>) -> Result<Scores> {
        let observed = rows.into();
        let rows = observed.values;
        self.check(rows)?;
        let of_batch = |range: std::ops::Range<usize>| {
            let batch = self.batch(observed, range.clone());
            let rows = rows.slice_axis(Axis(0), range.into());
            let chains = Vec::from_iter((0..self.orders()).map(|order| self.chain(order, &batch)));
            let mut context = Context::<f64>::at(0, 0..rows.nrows());
            let content = rows.mapv(|value| if value.is_nan() { f64::MAX } else { value });
            context.key_by_content(0, &Var::from(&content));
            let picks = context.uniform(1) * self.members.len() as f64;
            let of_row = |row: usize| {
                let log_sum =
                    chains.iter().map(|chain| chain[row][0]).fold(f64::NEG_INFINITY, log_add_exp);
                let jointly = chains[picks.values()[row] as usize][row][1];
                let log_prob = log_sum - (chains.len() as f64).ln() + batch.corrections[row];
                (log_prob, self.anomaly_score(rows.row(row), jointly))
            };
            Vec::from_iter((0..rows.nrows()).map(of_row))
        };
        let (log_prob, anomaly_scores): (Vec<_>, _) =
            map_ranges(rows.nrows(), BATCH, of_batch).into_iter().flatten().unzip();
        let free = self.graph.free.iter();
        let (kind, method) = match free
            .clone()
            .flat_map(|&column| rows.column(column))
            .any(|value| value.is_nan())
        {
            true => (Kind::Estimate, "closed form, of the cells that are there"),
            false => (Kind::Exact, "closed form"),
        };
        let measure = Marginal::measure_of(&Vec::from_iter(
            free.map(|&column| self.marginals()[column].clone()),
        ));
        let likelihood = Likelihood::new(Array1::from(log_prob), kind, measure, method);
        Ok(Scores { likelihood, anomaly_scores })
    }

    /// The anomaly score of each row by its own one of these `members`, such as
    /// [the one that held it out](super::TableRows::held_out).
    pub fn anomaly_scores_by(
        &self,
        rows: Observed,
        members: &[usize],
    ) -> Result<Vec<AnomalyScore>> {
        self.check(rows.values)?;
        let mut all = vec![AnomalyScore::default(); members.len()];
        for member in 0..self.members.len() {
            let is_own = |row: &usize| members[*row] % self.members.len() == member;
            let own = Vec::from_iter((0..members.len()).filter(is_own));
            let chains = map_ranges(own.len(), BATCH, |range| {
                self.chain(member, &self.batch(rows, own[range].iter().copied()))
            });
            for (row, [_, jointly]) in own.into_iter().zip(chains.concat()) {
                all[row] = self.anomaly_score(rows.values.row(row), jointly);
            }
        }
        Ok(all)
    }

    /// How surprising each cell is: about −ln of the chance of so unusual a value given the others in its row, plus the same
    /// by itself. The second term keeps a wild cell from shifting the blame to those that it makes look unusual.
    /// A proxy's surprise goes to its last source.
    pub fn surprises<'a>(&self, rows: impl Into<Observed<'a>>) -> Result<Array2<f64>> {
        let (rows, width) = (rows.into(), self.columns.len());
        self.check(rows.values)?;
        let of_batch = |range: std::ops::Range<usize>| {
            let Batch { cells, conditions, is_implied, .. } = self.batch(rows, range.clone());
            let values = rows.values.slice_axis(Axis(0), range.into());
            let singly = |(&value, column)| novelty(column, value) + extremity(column, value);
            let mut surprises =
                Vec::from_iter(values.iter().zip(self.columns.iter().cycle()).map(singly));
            for member in &self.members {
                let all = member.see(&self.columns, &cells, conditions.as_ref());
                for &index in &self.graph.free {
                    let first = self.without(member, &all, &cells, index);
                    for step in self.graph.route(index).filter(|&step| self.owner(step) == index) {
                        let outputs = member.predict_column(&first, &self.columns[step]);
                        let outputs = Output::of_rows(&self.columns[step], &outputs);
                        for (output, at) in outputs.zip((step..).step_by(width)) {
                            let share = f64::from(!is_implied[at]) / self.members.len() as f64;
                            surprises[at] += share * output.surprise(cells[at]);
                        }
                    }
                }
            }
            for row in surprises.chunks_exact_mut(width) {
                for proxy in self.graph.plain()..width {
                    let surprise = std::mem::take(&mut row[proxy]);
                    row[self.owner(proxy)] = row[self.owner(proxy)].max(surprise);
                }
            }
            surprises
        };
        let all = map_ranges(rows.values.nrows(), BATCH, of_batch).concat();
        Ok(Array2::from_shape_vec(rows.values.dim(), all).expect("a number for each cell"))
    }

    fn owner(&self, column: usize) -> usize {
        self.graph.links[column].sources.last().copied().unwrap_or(column)
    }

    /// The `first` layer for rows of `cells`, less all that tells of one column.
    pub(super) fn without(
        &self,
        member: &Member<T>,
        first: &Var<T>,
        cells: &[Cell],
        column: usize,
    ) -> Var<T> {
        self.graph.telltales(column).into_iter().fold(first.clone(), |first, other| {
            let own = cells[other..].iter().step_by(self.columns.len()).copied();
            first - member.see_column(&self.columns[other], own)
        })
    }

    fn batch(&self, rows: Observed, indices: impl Iterator<Item = usize>) -> Batch<T> {
        let (indices, width) = (Vec::from_iter(indices), self.config.conditions);
        let of_row = |row: usize| rows.conditions.get(indices[row] * width..).unwrap_or_default();
        let conditions = self.conditions_of(indices.len(), of_row);
        let mut batch = Batch {
            cells: Vec::new(),
            conditions,
            is_implied: Vec::new(),
            corrections: Vec::new(),
        };
        for row in indices {
            let mut total = 0.0;
            for (index, column) in self.columns.iter().enumerate() {
                let (cell, correction) = column.encode(rows.values[[row, index]]);
                let is_implied = column.outputs.is_empty()
                    || rows.implied.is_some_and(|implied| implied[[row, index]]);
                total += if is_implied { 0.0 } else { correction };
                // A given cell that is empty is known to be, as in training.
                let is_gap = column.outputs.is_empty() && rows.values[[row, index]].is_nan();
                batch.cells.push(if is_gap { Cell::Gap } else { cell });
                batch.is_implied.push(is_implied);
            }
            batch.corrections.push(total);
        }
        batch
    }

    /// Each row's log-probability in one order, and its squared surprises if that is its member's first order.
    fn chain(
        &self,
        order: usize,
        Batch { cells, conditions, is_implied, .. }: &Batch<T>,
    ) -> Vec<[f64; 2]> {
        let (member, width) = (self.member_of(order), self.columns.len());
        let mut totals = vec![[0.0; 2]; cells.len() / width];
        // If nothing is given, all rows are alike at first, and so one pass serves them.
        let are_alike = conditions.is_none() && self.graph.free.len() == self.graph.plain();
        let given = cells.iter().zip(self.graph.links.iter().cycle());
        let given = given.map(|(&cell, links)| if links.is_given { cell } else { Cell::Unknown });
        let given = Vec::from_iter(given.take(if are_alike { width } else { cells.len() }));
        let mut first = member.see(&self.columns, &given, conditions.as_ref());
        for index in self.graph.with_proxies(&self.order(order)) {
            let (column, places) = (&self.columns[index], (index..cells.len()).step_by(width));
            if places.clone().any(|at| !is_implied[at]) {
                let outputs = member.predict_column(&first, column);
                let outputs = Output::of_rows(column, &outputs).cycle();
                for (at, output) in places.clone().zip(outputs).filter(|(at, _)| !is_implied[*at]) {
                    let [log_prob, squares] = &mut totals[at / width];
                    *log_prob += output.log_prob(cells[at]);
                    if order < self.members.len() {
                        *squares += output.surprise(cells[at]).powi(2);
                    }
                }
            }
            first = member.see_column(column, places.map(|at| cells[at])) + first;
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

fn is_judged(column: &Column, value: f64) -> bool {
    !value.is_nan() && value != WITHHELD && !column.outputs.is_empty()
}

/// The surprise of a new level. One that was seen once was new then, which keeps held-out rows comparable with fresh ones.
fn novelty(column: &Column, value: f64) -> f64 {
    let is_new =
        is_judged(column, value) && column.marginal.count(value).is_some_and(|count| count < 2);
    if is_new { -LOG_UNSEEN } else { 0.0 }
}

/// About −ln of the chance of so extreme or so rare a value, in its column by itself.
fn extremity(column: &Column, value: f64) -> f64 {
    match column.marginal.count(value) {
        _ if !is_judged(column, value) => 0.0,
        Some(count) => (column.counts[0] / count.max(1) as f64).ln().max(0.0),
        None => column.marginal.span(value).map_or(0.0, |span| span.extremity()),
    }
}
