//! How probable each step is given those before it, and how anomalous.

use dgm_core::marginal::LOG_UNSEEN;
use dgm_core::ndarray::{Array1, Array2, Axis};
use dgm_core::{Kind, Likelihood, Measure, Result};
use dgm_data::Data;

use super::rows::Summed;
use super::steps::Ending;
use super::{Hierarchical, Levels, PART, unusable};
use crate::Tabular;
use crate::copies::digest;

/// Adds the log-probabilities of `part` to those of these `rows` of `all`.
fn add(
    all: &mut Option<Likelihood>,
    count: usize,
    part: &Likelihood,
    rows: impl Iterator<Item = usize>,
) {
    let all = all.get_or_insert_with(|| {
        Likelihood::new(Array1::zeros(count), part.kind, part.measure, &part.method)
    });
    rows.zip(&part.log_prob).for_each(|(row, log_prob)| all.log_prob[row] += log_prob);
    if part.kind != Kind::Exact {
        (all.kind, all.method) = (part.kind, part.method.clone());
    }
    all.measure = match (all.measure, part.measure) {
        (a, b) if a == b => a,
        _ => Measure::Mixed,
    };
}

/// Each row with the member that its content picks.
fn by_content(rows: &Data) -> Vec<(usize, usize)> {
    let member = |row: usize| digest((0..rows.width()).map(|place| rows.cell(row, place))) >> 32;
    (0..rows.rows()).map(|row| (row, member(row) as usize)).collect()
}

impl Hierarchical<'_> {
    /// For each row of a sequence, ln p of it given the rows before it. The first also has that of the constants, and each that
    /// of going on or of ending, so that a sequence's sum is its own. For each parent, ln p of it and of any children that `data` has.
    pub fn likelihood(&self, data: &Data) -> Result<Likelihood> {
        let (levels, mut all) = (self.hierarchy.levels(data).map_err(unusable)?, None);
        let is_linked = self.hierarchy.is_linked();
        for number in 0..levels.tables.len() {
            let (summed, schema) =
                (self.summed(&levels, number), self.hierarchy.step_schemas(number, self.schema).1);
            let (grouping, is_undated) =
                (&summed.rows.grouping, summed.steps.ending == Ending::Open);
            for some in Vec::from_iter(0..grouping.rows.len()).chunks(PART) {
                let table = summed
                    .rows
                    .table(some.iter().copied(), true, data.source())
                    .map_err(unusable)?;
                let conditions = summed.conditions(some.iter().copied(), false);
                let part = self
                    .steps(number, &schema)
                    .of_steps(&conditions, is_undated)
                    .score(&table, None)?;
                let rows = some.iter().map(|&step| {
                    if is_linked { grouping.sequence_of(step) } else { grouping.rows[step] }
                });
                add(&mut all, data.rows(), &part.likelihood, rows);
            }
        }
        if let Some(tabular) = self.heads(&self.hierarchy.head_schema(self.schema)) {
            let first = |head: usize| {
                if is_linked {
                    head
                } else {
                    levels.tables[0].1.rows[levels.tables[0].1.span(head).start]
                }
            };
            add(
                &mut all,
                data.rows(),
                &tabular.score(&levels.heads, None)?.likelihood,
                (0..levels.heads.rows()).map(first),
            );
        }
        let mut all = all.ok_or(dgm_core::Error::NoRows)?;
        self.faults(data, &levels).into_iter().for_each(|(row, _)| all.log_prob[row] += LOG_UNSEEN);
        all.method += match levels.tables.len() {
            _ if !is_linked => ", given the rows before it",
            0 => "",
            _ => ", with its children",
        };
        Ok(all)
    }

    /// Each row of a sequence, with its place, whose cell there is not its sequence's constant or disagrees with its time.
    fn faults(&self, data: &Data, levels: &Levels) -> Vec<(usize, usize)> {
        let (mut cells, mut faults) = (vec![0.0; data.width()], Vec::new());
        for (head, rows) in levels
            .tables
            .iter()
            .filter(|_| !self.hierarchy.is_linked())
            .flat_map(|own| own.1.each().enumerate())
        {
            for &row in rows {
                data.copy_row(row, &mut cells);
                let differs = |&place: &usize| {
                    !cells[place].is_nan() && cells[place] != levels.heads.cell(head, place)
                };
                let clock = self.hierarchy.steps[0].clock.as_ref();
                let disagrees = || {
                    clock.and_then(|clock| {
                        clock.offset_in(&cells, clock.offsets[0], self.schema).err()
                    })
                };
                faults.extend(
                    self.hierarchy
                        .given()
                        .iter()
                        .copied()
                        .find(differs)
                        .or_else(disagrees)
                        .map(|place| (row, place)),
                );
            }
        }
        faults
    }

    /// Joins what `job` makes of some `steps`, a part at a time. It is shown neither their dates nor which is the last, since a file may stop anywhere.
    fn of_undated<R>(
        &self,
        summed: &Summed,
        steps: &[usize],
        mut job: impl FnMut(&Tabular, &Data) -> Result<R>,
    ) -> Result<Vec<R>> {
        let schema = self.hierarchy.step_schemas(0, self.schema).1;
        let of_part = |some: &[usize]| {
            let (table, conditions) = (
                summed.rows.table(some.iter().copied(), false, "steps").map_err(unusable)?,
                summed.conditions(some.iter().copied(), false),
            );
            job(&self.steps(0, &schema).of_steps(&conditions, true), &table)
        };
        steps.chunks(PART).map(of_part).collect()
    }

    /// `[rows, 2]`, as in [`Scores::anomaly`](crate::Scores::anomaly): of each step given those before it, or of each parent by itself.
    pub fn anomaly_scores(&self, data: &Data) -> Result<Array2<f64>> {
        if self.hierarchy.is_linked() {
            let (heads, schema) = (
                self.hierarchy.heads(data, &[]).map_err(unusable)?,
                self.hierarchy.head_schema(self.schema),
            );
            return Ok(self.heads(&schema).expect("parents").score(&heads, None)?.anomaly);
        }
        let levels = self.hierarchy.levels(data).map_err(unusable)?;
        let (summed, mut all) = (self.summed(&levels, 0), Array2::zeros((data.rows(), 2)));
        let job =
            |tabular: &Tabular, rows: &Data| tabular.held_out_scores(rows, &by_content(rows), None);
        let parts = self.of_undated(&summed, &Vec::from_iter(0..data.rows()), job)?;
        for (&row, scores) in
            summed.rows.grouping.rows.iter().zip(parts.iter().flat_map(|part| part.outer_iter()))
        {
            all.row_mut(row).assign(&scores);
        }
        self.faults(data, &levels)
            .into_iter()
            .for_each(|(row, _)| all.row_mut(row).mapv_inplace(|score| score - LOG_UNSEEN));
        Ok(all)
    }

    /// Those scores for up to `most` rows of the `train` data, each by a member that held it out.
    pub fn held_out_scores(&self, train: &Data, most: usize) -> Result<Array2<f64>> {
        let (levels, schema) = (
            self.hierarchy.levels(train).map_err(unusable)?,
            self.hierarchy.head_schema(self.schema),
        );
        if let Some((layout, tabular)) = self.hierarchy.parents().zip(self.heads(&schema)) {
            let pairs = self
                .network(self.hierarchy.steps.len())
                .rows(&layout.of(&levels.heads))?
                .held_out(most);
            return tabular.held_out_scores(
                &self.hierarchy.heads(train, &[]).map_err(unusable)?,
                &pairs,
                None,
            );
        }
        let rows = self.summed(&levels, 0).for_training(train, self.table.folds());
        let (steps, members): (Vec<_>, Vec<_>) =
            self.table.rows(&rows)?.held_out(most).into_iter().unzip();
        let mut members = members.into_iter();
        let job = |tabular: &Tabular, rows: &Data| {
            tabular.held_out_scores(
                rows,
                &Vec::from_iter((0..rows.rows()).zip(members.by_ref())),
                None,
            )
        };
        let parts = self.of_undated(&rows.summed, &steps, job)?;
        Ok(dgm_core::ndarray::concatenate(
            Axis(0),
            &Vec::from_iter(parts.iter().map(|part| part.view())),
        )
        .unwrap_or_default())
    }

    /// The place of the cell that is most to blame in each row.
    pub fn blame(&self, data: &Data) -> Result<Vec<Option<usize>>> {
        if self.hierarchy.is_linked() {
            let (heads, schema) = (
                self.hierarchy.heads(data, &[]).map_err(unusable)?,
                self.hierarchy.head_schema(self.schema),
            );
            let places = self.heads(&schema).expect("parents").blame(&heads)?;
            return Ok(places
                .into_iter()
                .map(|place| place.filter(|&place| place < data.width()))
                .collect());
        }
        let levels = self.hierarchy.levels(data).map_err(unusable)?;
        let (summed, mut all) = (self.summed(&levels, 0), vec![None; data.rows()]);
        let parts =
            self.of_undated(&summed, &Vec::from_iter(0..data.rows()), |tabular, rows| {
                tabular.blame(rows)
            })?;
        for (&row, own) in summed.rows.grouping.rows.iter().zip(parts.into_iter().flatten()) {
            // A rule between two steps may name the earlier one's cell.
            let count = summed.steps.places.len();
            all[row] = own
                .filter(|&own| own <= 2 * count)
                .and_then(|own| summed.steps.places.get(own % (count + 1)).copied());
        }
        self.faults(data, &levels).into_iter().for_each(|(row, place)| all[row] = Some(place));
        Ok(all)
    }
}
