//! How probable whole rows are, how anomalous, and which cell is to blame.

use dgm_ar::{AnomalyScore, Observed};
use dgm_core::marginal::LOG_UNSEEN;
use dgm_core::ndarray::{Array2, ArrayView1};
use dgm_core::{Likelihood, Result, map_ranges};
use dgm_data::{Data, Field};

use super::fill::cells_of;
use super::plan::Plan;
use super::row::Row;
use super::{Reference, Tabular};
use crate::copies::digest;
use crate::layout::Source;
use crate::rules::Rule;

/// What a [`Tabular`] makes of some rows.
pub struct Scores {
    /// Of the cells that no rule fixes. Each rule that a row breaks costs it 20 nats.
    pub likelihood: Likelihood,
    /// `[rows, 2]`: how badly a row's cells go together, and its distance from a [`Reference`] or else how extreme they are. The higher a score, the more anomalous the row.
    pub anomaly: Array2<f64>,
}

/// Some rows in the network's columns, with each gap filled that the rules fix.
struct Prepared<'a> {
    conditions: &'a [f32],
    values: Array2<f64>,
    implied: Array2<bool>,
    faults: Vec<Faults>,
}

/// What the rules make of one row.
struct Faults {
    /// The place of each broken rule's result, and then of each placeholder.
    places: Vec<usize>,
    /// What to add to its log-probability.
    log_prob: f64,
}

impl Prepared<'_> {
    fn observed(&self) -> Observed<'_> {
        Observed {
            values: self.values.view(),
            implied: Some(self.implied.view()),
            conditions: self.conditions,
        }
    }
}

impl Tabular<'_> {
    /// Which of the network's `values` for `row` follow from those before them, and the log-probability of those.
    fn implied(&self, row: &Row, values: &[f64]) -> (Vec<bool>, f64) {
        let (mut is_known, mut log_prob) = (vec![false; row.values.len()], 0.0);
        for rule in &self.layout.rules.list {
            if (rule.is_equation() || matches!(rule, Rule::Lookup(_)))
                && rule.holds(&row.values, self.schema).is_some()
            {
                is_known[rule.places().pop().expect("a result")] = true;
                log_prob -= rule.choices(&row.values).ln();
            }
        }
        let mut implied = vec![false; values.len()];
        // The proxies come in the order of their drawing. The first that fixes a cell leaves the others nothing to say.
        let (sources, mut parted, mut dated) =
            (self.layout.sources.iter().enumerate(), Vec::new(), None);
        for (column, &source) in sources.clone().filter(|(column, _)| !values[*column].is_nan()) {
            let (place, fixes) = match source {
                Source::Cell(_) | Source::OneHot(_) => continue,
                Source::Sentinel(place) | Source::Repeats(place) => (place, values[column] > 0.0),
                Source::Change(place) => (place, true),
                Source::Start(place) if !self.layout.has_clock(place) => (place, true),
                Source::Days(place) | Source::Start(place) => (*dated.insert(place), false),
                Source::Slack(rule) => {
                    (self.layout.order(rule).terms.last().expect("a result").0, true)
                }
                Source::Part(place, _) => {
                    parted.push(place);
                    (place, false)
                }
            };
            let is_of_day = matches!(source, Source::Part(_, field) if field != Field::Time);
            implied[column] = is_known[place] || is_of_day && dated == Some(place);
            is_known[place] |= fixes;
        }
        for (column, &source) in sources {
            if let Source::Cell(place) = source {
                implied[column] = is_known[place] || parted.contains(&place);
            }
        }
        (implied, log_prob)
    }

    fn prepare(&self, count: usize, cells: impl Fn(usize) -> Vec<f64> + Sync) -> Prepared<'_> {
        let (plan, layout) = (Plan::new(self, true), self.layout);
        let of_row = |index: usize| {
            let row = Row::new(&plan, &cells(index), &[]).fill_groups();
            let cells = Vec::from_iter(row.cells());
            let values = layout.values(&cells, self.schema, self.is_undated);
            let values = Vec::from_iter(values);
            let (implied, log_prob) = self.implied(&row, &values);
            let results =
                row.broken.iter().filter_map(|&rule| layout.rules.list[rule].places().pop());
            let placeholders =
                layout.placeholders.iter().filter(|own| cells[own.0] == own.1).map(|own| own.0);
            let log_prob = log_prob + LOG_UNSEEN * row.broken.len() as f64;
            (values, implied, Faults { places: results.chain(placeholders).collect(), log_prob })
        };
        let (mut values, mut implied, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for row in
            map_ranges(count, 1024, |some| Vec::from_iter(some.map(of_row))).into_iter().flatten()
        {
            values.extend(row.0);
            implied.extend(row.1);
            faults.push(row.2);
        }
        let shape = (count, layout.width());
        let whole = "whole rows";
        Prepared {
            conditions: self.conditions,
            values: Array2::from_shape_vec(shape, values).expect(whole),
            implied: Array2::from_shape_vec(shape, implied).expect(whole),
            faults,
        }
    }

    /// The network's scores and any distances of the rows with these `cells`. A fault counts in each, so that none hides it.
    fn measures(
        &self,
        scores: &[AnomalyScore],
        faults: &[Faults],
        reference: Option<&Reference>,
        cells: impl Fn(usize) -> Vec<f64>,
    ) -> Result<Array2<f64>> {
        let values = || {
            let values = Vec::from_iter((0..scores.len()).flat_map(cells));
            Array2::from_shape_vec((scores.len(), self.schema.width()), values).expect("whole rows")
        };
        let distances =
            reference.map(|reference| self.distances(values(), reference)).transpose()?;
        Ok(Array2::from_shape_fn((scores.len(), 2), |(row, measure)| {
            let second = distances.as_ref().map_or(scores[row].singly, |distances| distances[row]);
            [scores[row].jointly, second][measure] - LOG_UNSEEN * faults[row].places.len() as f64
        }))
    }

    /// The likelihood and the anomaly scores of each row, which depend on that row alone. With a `reference`,
    /// its distance from those samples is among the scores.
    pub fn score(&self, rows: &Data, reference: Option<&Reference>) -> Result<Scores> {
        let prepared = self.prepare(rows.rows(), |row| cells_of(rows, row));
        let dgm_ar::Scores { mut likelihood, mut anomaly_scores } =
            self.table.score(prepared.observed())?;
        likelihood
            .log_prob
            .iter_mut()
            .zip(&prepared.faults)
            .for_each(|(own, faults)| *own += faults.log_prob);
        let clocks = self.clocks();
        let later = (0..rows.rows()).filter(|_| !clocks.is_empty()).filter_map(|row| {
            let mut cells = cells_of(rows, row);
            self.bring_back(&mut cells, &clocks).then_some((row, cells))
        });
        let later = Vec::from_iter(later);
        let moved = self.prepare(later.len(), |index| later[index].1.clone());
        let members = Vec::from_iter(
            moved.values.outer_iter().map(|row| (digest(row.iter().copied()) >> 32) as usize),
        );
        for ((row, _), score) in
            later.iter().zip(self.table.anomaly_scores_by(moved.observed(), &members)?)
        {
            anomaly_scores[*row] = score;
        }
        let cells = |row: usize| match later.binary_search_by_key(&row, |own| own.0) {
            Ok(index) => later[index].1.clone(),
            Err(_) => cells_of(rows, row),
        };
        Ok(Scores {
            likelihood,
            anomaly: self.measures(&anomaly_scores, &prepared.faults, reference, cells)?,
        })
    }

    /// The anomaly scores of some of the training `rows`, each by the member that it is paired with, as
    /// [`TableRows::held_out`](dgm_ar::TableRows::held_out) pairs them.
    pub fn held_out_scores(
        &self,
        rows: &Data,
        pairs: &[(usize, usize)],
        reference: Option<&Reference>,
    ) -> Result<Array2<f64>> {
        let cells = |index: usize| cells_of(rows, pairs[index].0);
        let (prepared, members) =
            (self.prepare(pairs.len(), cells), Vec::from_iter(pairs.iter().map(|pair| pair.1)));
        self.measures(
            &self.table.anomaly_scores_by(prepared.observed(), &members)?,
            &prepared.faults,
            reference,
            cells,
        )
    }

    /// The place of the cell that is most to blame in each row: one that breaks a rule, or else the most surprising.
    pub fn blame(&self, rows: &Data) -> Result<Vec<Option<usize>>> {
        let clocks = self.clocks();
        let faults = self.prepare(rows.rows(), |row| cells_of(rows, row)).faults;
        let prepared = self.prepare(rows.rows(), |row| {
            let mut cells = cells_of(rows, row);
            self.bring_back(&mut cells, &clocks);
            cells
        });
        let worst = |(row, surprises): (usize, ArrayView1<f64>)| {
            let column =
                (0..surprises.len()).max_by(|&a, &b| surprises[a].total_cmp(&surprises[b]))?;
            let places = self.layout.places_of(self.layout.sources[column]);
            let hot = places.iter().find(|&&place| rows.cell(row, place) == 1.0).or(places.last());
            faults[row].places.first().or(hot.filter(|_| surprises[column] > 0.0)).copied()
        };
        Ok(self.table.surprises(prepared.observed())?.outer_iter().enumerate().map(worst).collect())
    }
}
