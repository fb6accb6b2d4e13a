//! The steps of some sequences, laid out for a network a few at a time.

use dgm_ar::Table;
use dgm_core::ndarray::{Array2, ArrayViewMut1, Axis};
use dgm_core::{Context, Dataset, Var, map_ranges};
use dgm_data::{Data, Result, Schema};

use super::grouping::Grouping;
use super::history::{History, LATER, Position};
use super::steps::{Ending, Steps, schema_of};
use crate::People;

/// The shares of the training steps that are shown what comes after them, for imputing, and that are not shown their
/// dates, for forecasting.
const LOOKING_AHEAD: f64 = 0.2;
const UNDATED: f64 = 0.4;
/// The share that are [placed](Position::is_placed), for sampling.
const PLACED: f64 = 0.35;
/// Steps whose features are found together.
const PART: usize = 4096;

/// Steps are numbered as the [`Grouping`] lists them.
pub struct StepRows {
    /// That of a [`Stepping`](crate::layout::Stepping).
    pub schema: Schema,
    pub grouping: Grouping,
    /// `[steps, own columns]`, and the same as neighbours see them, with gaps filled.
    pub own: Array2<f64>,
    pub filled: Option<Array2<f64>>,
    /// The columns that are [carried](Steps::carried) over gaps, each with its last value up to each step.
    carried: Vec<(usize, Vec<f64>)>,
    /// `[sequences, constants]`.
    pub heads: Array2<f64>,
    ending: Ending,
}

/// The cells of a [`Stepping`](crate::layout::Stepping). Those that are absent are NaN.
pub fn lay_out<'a>(
    width: usize,
    own: impl IntoIterator<Item = &'a f64>,
    previous: impl IntoIterator<Item = &'a f64>,
    head: impl IntoIterator<Item = &'a f64>,
) -> Vec<f64> {
    let mut cells = Vec::from_iter(own.into_iter().copied());
    cells.resize(width + 1, f64::NAN);
    cells.extend(previous);
    cells.resize(2 * width + 1, f64::NAN);
    cells.extend(head);
    cells
}

/// Fills each run of gaps: along a line between its ends if `is_linear`, and otherwise from the nearer.
fn interpolate(mut cells: ArrayViewMut1<f64>, is_linear: bool) {
    let known = Vec::from_iter((0..cells.len()).filter(|&step| !cells[step].is_nan()));
    for step in (0..cells.len()).filter(|_| !known.is_empty()) {
        let Err(next) = known.binary_search(&step) else { continue };
        let [a, b] = [known[next.saturating_sub(1)], known[next.min(known.len() - 1)]];
        let share = if a == b { 0.0 } else { (step - a) as f64 / (b - a) as f64 };
        cells[step] =
            cells[a] + if is_linear { share } else { share.round() } * (cells[b] - cells[a]);
    }
}

impl StepRows {
    pub fn new(
        data: &Data,
        grouping: &Grouping,
        heads: &Data,
        places: &[usize],
        ending: Ending,
    ) -> Self {
        let shape = (grouping.rows.len(), places.len());
        Self {
            schema: schema_of(places, data.schema(), heads.schema()),
            own: Array2::from_shape_fn(shape, |(step, own)| {
                data.cell(grouping.rows[step], places[own])
            }),
            filled: None,
            carried: Vec::new(),
            heads: heads.to_array(),
            grouping: grouping.clone(),
            ending,
        }
    }

    /// The same, in which a step after a gap in one of these `columns` is given the last value that there was.
    pub fn carrying(mut self, columns: Vec<usize>) -> Self {
        for own in
            columns.into_iter().filter(|&own| self.own.column(own).iter().any(|cell| cell.is_nan()))
        {
            let mut cells = self.own.column(own).to_vec();
            for step in self.grouping.spans().flat_map(|span| span.skip(1)) {
                cells[step] = if cells[step].is_nan() { cells[step - 1] } else { cells[step] };
            }
            self.carried.push((own, cells));
        }
        self
    }

    /// The own cells of a `step`, as the next one is given them.
    pub fn as_previous(&self, step: usize) -> Vec<f64> {
        let mut cells = self.seen().row(step).to_vec();
        for (own, carried) in &self.carried {
            cells[*own] = if cells[*own].is_nan() { carried[step] } else { cells[*own] };
        }
        cells
    }

    /// The steps as their neighbours see them.
    pub fn seen(&self) -> &Array2<f64> {
        self.filled.as_ref().unwrap_or(&self.own)
    }

    /// Has the neighbours of each gap in the column at `own` see a value from the steps around it.
    pub fn interpolate(&mut self, own: usize, is_linear: bool) {
        if self.own.column(own).iter().any(|cell| cell.is_nan()) {
            let filled = self.filled.get_or_insert_with(|| self.own.clone());
            self.grouping.spans().for_each(|span| {
                interpolate(filled.column_mut(own).slice_axis_move(Axis(0), span.into()), is_linear)
            });
            filled
                .column_mut(own)
                .mapv_inplace(|cell| self.schema.columns[own].notation.round(cell));
        }
    }

    /// The cells of a `step`, with its own from `source`, and with the one so many `back` as the step before.
    fn cells_from(&self, source: &Array2<f64>, step: usize, back: usize) -> Vec<f64> {
        let sequence = self.grouping.sequence_of(step);
        let previous = (step >= self.grouping.span(sequence).start + back)
            .then(|| self.as_previous(step - back));
        lay_out(
            self.own.ncols(),
            source.row(step),
            previous.iter().flatten(),
            self.heads.row(sequence),
        )
    }

    /// The cells of a `step`, which say whether it is the last only if that `is_known`.
    pub fn cells(&self, step: usize, is_known: bool) -> Vec<f64> {
        let (mut cells, at) = (self.cells_from(&self.own, step, 1), self.position(step));
        if is_known && self.ending == Ending::Drawn {
            cells[self.own.ncols()] = f64::from(at.index + 1 == at.length);
        }
        cells
    }

    pub fn position(&self, step: usize) -> Position {
        let span = self.grouping.span(self.grouping.sequence_of(step));
        Position { index: step - span.start, length: span.len(), is_placed: false }
    }

    /// Those [`cells`](Self::cells) of some `steps`, as a table.
    pub fn table(
        &self,
        steps: impl ExactSizeIterator<Item = usize>,
        is_known: bool,
        source: &str,
    ) -> Result<Data> {
        let shape = (steps.len(), self.schema.width());
        let mut values = Vec::with_capacity(shape.0 * shape.1);
        steps.for_each(|step| values.extend(self.cells(step, is_known)));
        Data::new(
            source,
            self.schema.clone(),
            Array2::from_shape_vec(shape, values).expect("whole rows"),
        )
    }

    /// All of them, which are of the people that the rows of their `data` are of.
    pub fn all(&self, data: &Data) -> Result<Data> {
        Ok(self
            .table(0..self.own.nrows(), true, data.source())?
            .with_keys_of(data, &self.grouping.rows))
    }
}

/// Steps, with the running sums of their features.
pub struct Summed<'a> {
    pub steps: &'a Steps,
    pub rows: StepRows,
    pub history: History<'a>,
    /// A row of zeros, and then a row for each step.
    sums: Vec<i32>,
}

impl<'a> Summed<'a> {
    /// A gap of a kind that `network` never saw is hidden from its neighbours.
    pub fn new(steps: &'a Steps, mut rows: StepRows, network: &Table) -> Self {
        for (own, column) in steps
            .layout
            .columns_by_place(rows.schema.width())
            .into_iter()
            .enumerate()
            .take(steps.places.len())
        {
            if column.is_some_and(|column| network.marginals()[column].gaps == 0.0) {
                rows.interpolate(own, steps.is_smooth(own));
            }
        }
        let mut summed = Self {
            steps,
            rows,
            history: History::new(steps, network.marginals()),
            sums: Vec::new(),
        };
        summed.refresh();
        summed
    }

    /// Sums the features again, as the steps are now [seen](StepRows::seen).
    pub fn refresh(&mut self) {
        let (rows, history) = (&self.rows, &self.history);
        self.sums = Vec::with_capacity((rows.own.nrows() + 1) * history.width);
        self.sums.resize(history.width, 0);
        for first in (0..rows.own.nrows()).step_by(16 * PART) {
            let parts = map_ranges((rows.own.nrows() - first).min(16 * PART), PART, |some| {
                let mut features = Vec::new();
                some.for_each(|step| {
                    history.features(
                        &rows.cells_from(rows.seen(), first + step, 1),
                        &rows.schema,
                        &mut features,
                    )
                });
                features
            });
            self.sums.extend(parts.into_iter().flatten());
        }
        history.accumulate(&mut self.sums, history.width);
    }

    /// The sums through the steps before this one.
    pub fn sums_before(&self, step: usize) -> &[i32] {
        &self.sums[..(step + 1) * self.history.width]
    }

    /// Appends the condition of a `step`. If it `looks_ahead`, the next step is shown as if it had followed the one
    /// before, since its change from this one would give this one away.
    fn condition(&self, step: usize, [looks_ahead, is_placed]: [bool; 2], out: &mut Vec<f32>) {
        let (at, mut next) = (Position { is_placed, ..self.rows.position(step) }, Vec::new());
        let later = (at.length - at.index).checked_sub(2).filter(|_| looks_ahead).map(|count| {
            self.history.features(
                &self.rows.cells_from(self.rows.seen(), step + 1, 2),
                &self.rows.schema,
                &mut next,
            );
            count.min(LATER)
        });
        let ahead = later.map(|count| (&next[..], self.sums_before(step + 2 + count), count));
        self.history.condition(self.sums_before(step), at, ahead, out);
    }

    /// The conditions of some `steps`, one after another.
    pub fn conditions(&self, steps: impl Iterator<Item = usize>, looks_ahead: bool) -> Vec<f32> {
        let mut all = Vec::new();
        steps.for_each(|step| self.condition(step, [looks_ahead, false], &mut all));
        all
    }

    /// The steps as a data set for a network with so many `folds`. They are from `data`.
    pub fn for_training(self, data: &Data, folds: usize) -> Training<'a> {
        let (people, grouping) = (People::of(data), &self.rows.grouping);
        let group = |(number, rows): (usize, &[usize])| {
            people.groups().zip(rows.first()).map_or(number, |(groups, &row)| groups[row])
        };
        Training { groups: grouping.each().enumerate().map(group).collect(), summed: self, folds }
    }
}

/// Steps to train on.
pub struct Training<'a> {
    pub summed: Summed<'a>,
    /// Each sequence's person, or else its number.
    groups: Vec<usize>,
    folds: usize,
}

impl Dataset<f64> for Training<'_> {
    fn rows(&self) -> usize {
        self.summed.rows.own.nrows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context<f64>) -> Var<f64> {
        let (Summed { steps, rows, history, .. }, noise) = (&self.summed, context.uniform(2));
        let [looking_ahead, undated] = match steps.ending {
            Ending::Drawn => [LOOKING_AHEAD, UNDATED],
            Ending::Counted => [0.0; 2],
            Ending::Open => [LOOKING_AHEAD, 1.0],
        };
        let (mut values, mut conditions) =
            (Vec::new(), Vec::with_capacity(indices.len() * history.conditions()));
        for (&step, noise) in indices.iter().zip(noise.values().chunks_exact(2)) {
            values.extend(steps.layout.values(
                &rows.cells(step, true),
                &rows.schema,
                noise[0] <= undated,
            ));
            self.summed.condition(
                step,
                [noise[1] < looking_ahead, noise[0] < PLACED],
                &mut conditions,
            );
        }
        context.set_condition(Some(Var::from_fn([indices.len(), history.conditions()], |at| {
            conditions[at].into()
        })));
        Var::from_fn([indices.len(), steps.layout.width()], |at| values[at])
    }

    /// Whole sequences are held out or, if they are few, a stretch of each: first its end, and then those before.
    fn group(&self, step: usize) -> Option<usize> {
        let at = self.summed.rows.position(step);
        Some(match self.summed.steps.are_few {
            true => (at.length - 1 - at.index) * self.folds / at.length,
            false => self.groups[self.summed.rows.grouping.sequence_of(step)],
        })
    }
}
