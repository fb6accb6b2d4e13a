//! The next rows of sequences.

use std::borrow::Cow;

use dgm_core::Rng;
use dgm_core::range::{COUNT, Each, Range};
use dgm_data::{Data, FanChart, Notation, fan_charts};
use dgm_table::{Hierarchical, Hierarchy};

use crate::codec::{Purpose, check_count};
use crate::{Error, Fitted, Remedy, Result};

/// A picture has the first so many sequences and numbers, and bands from so many draws unless others are asked for.
const PICTURED: [usize; 2] = [3, 8];
const DRAWS: usize = 200;
/// It shows this many times as far back as ahead, and at least so many steps.
const LOOKING_BACK: [usize; 2] = [3, 20];

/// The options of [`Fitted::forecast`].
#[derive(Clone, Copy)]
#[must_use]
pub struct Forecasting<'a> {
    steps: usize,
    draws: Option<usize>,
    observer: &'a dyn Fn(f64),
}

impl<'a> Forecasting<'a> {
    /// The next so many rows of each sequence. Each cell is a median, or a category's likeliest value.
    pub fn steps(steps: usize) -> Self {
        Self { steps, draws: None, observer: &|_| () }
    }

    /// Gives this many random continuations instead, one after another, numbered in a first column `draw`.
    pub fn draws(self, draws: impl Into<Option<usize>>) -> Self {
        Self { draws: draws.into(), ..self }
    }

    /// Tells `observer` the fraction that is done.
    pub fn observe(self, observer: &'a dyn Fn(f64)) -> Self {
        Self { observer, ..self }
    }
}

impl Fitted {
    /// The hierarchy of its sequences, and `rows` in its columns.
    fn sequences_of<'a>(&self, rows: &'a Data) -> Result<(&Hierarchy, Cow<'a, Data>)> {
        let Some(hierarchy) = self.manifest.pipeline.hierarchy().filter(|own| !own.is_linked())
        else {
            let problem = format!(
                "a forecast needs a `table` that was fitted on sequences, and this `{}` is not one",
                self.entry.name
            );
            return Err(Remedy::Sequence.for_fault(Error::Request(problem)));
        };
        self.manifest.pipeline.codec().check(rows, Purpose::Training)?;
        if rows.rows() == 0 {
            return Err(dgm_core::Error::NoRows.into());
        }
        Ok((hierarchy, rows.matching(self.schema())?))
    }

    /// The rows that come next in each sequence of `history`, given that it goes on. They have its keys and its
    /// constants, and its times run on.
    pub fn forecast(&self, history: &Data, options: Forecasting, seed: u64) -> Result<Data> {
        let rows = self.continuations(history, options, seed)?;
        let each = rows.rows() / options.draws.unwrap_or(1);
        Ok(if options.draws.is_some() {
            rows.numbered_by("draw", |row| row / each + 1)
        } else {
            rows
        })
    }

    fn continuations(
        &self,
        history: &Data,
        Forecasting { steps, draws, observer }: Forecasting,
        seed: u64,
    ) -> Result<Data> {
        COUNT.check("steps", &steps)?;
        Each(COUNT).check("draws", &draws)?;
        let (hierarchy, history) = self.sequences_of(history)?;
        let sequences = history.sequence_numbers()?.into_iter().max().map_or(0, |last| last + 1);
        check_count(
            "steps",
            steps,
            sequences.saturating_mul(draws.unwrap_or(1)).max(DRAWS).saturating_mul(history.width()),
        )?;
        let table = self.model.table().expect("a model that suits sequences").borrow();
        Ok(Hierarchical::new(table, hierarchy, self.schema()).forecast(
            &history,
            steps,
            draws,
            &mut Rng::seeded(seed),
            observer,
        )?)
    }

    /// The bytes of a PNG of that forecast, for the first three sequences and the first eight numbers: the last few
    /// values, and then the median with bands for 50% and 90% of the draws.
    pub fn forecast_picture(
        &self,
        history: &Data,
        options: Forecasting,
        seed: u64,
    ) -> Result<Vec<u8>> {
        let (hierarchy, history) = self.sequences_of(history)?;
        let (mut sequences, (time, mut places)) =
            (hierarchy.sequences(&history)?, hierarchy.varying());
        places.retain(|&place| {
            matches!(
                self.schema().columns[place].notation,
                Notation::Number(_) | Notation::Duration(_)
            )
        });
        if places.is_empty() {
            return Err(Error::Request(
                "a picture of a forecast needs a column of numbers; write its rows to .csv".into(),
            ));
        }
        sequences.truncate(PICTURED[0]);
        let (steps, draws) = (options.steps, options.draws.unwrap_or(DRAWS));
        let all = self.continuations(
            &history.select_rows(&sequences.concat()),
            options.draws(draws),
            seed,
        )?;
        let levels = |sequence: usize, step: usize, place: usize| {
            let cells = (0..draws)
                .map(|draw| all.cell((draw * sequences.len() + sequence) * steps + step, place));
            let mut cells = Vec::from_iter(cells.filter(|cell| !cell.is_nan()));
            cells.sort_by(f64::total_cmp);
            FanChart::LEVELS.map(|level| {
                cells.get((level * cells.len() as f64) as usize).copied().unwrap_or(f64::NAN)
            })
        };
        let chart = |place: usize, sequence: usize, rows: &[usize]| {
            let past =
                &rows[rows.len().saturating_sub((LOOKING_BACK[0] * steps).max(LOOKING_BACK[1]))..];
            let key = history.labels().map(|keys| format!(", {}", keys[rows[0]]));
            let ends = match time {
                Some(time) => [history.cell(past[0], time), levels(sequence, steps - 1, time)[2]]
                    .map(|at| all.schema().spell(time, at)),
                None => [rows.len() - past.len() + 1, rows.len() + steps]
                    .map(|step| format!("step {step}")),
            };
            FanChart {
                title: self.schema().name(place) + &key.unwrap_or_default(),
                past: past.iter().map(|&row| history.cell(row, place)).collect(),
                future: (0..steps).map(|step| levels(sequence, step, place)).collect(),
                ends,
            }
        };
        let of_place = |&place: &usize| {
            sequences.iter().enumerate().map(move |(sequence, rows)| chart(place, sequence, rows))
        };
        let (charts, mut bytes) =
            (Vec::from_iter(places.iter().take(PICTURED[1]).flat_map(of_place)), Vec::new());
        fan_charts(
            &charts,
            if sequences.len() > 1 { sequences.len() } else { charts.len().min(2) },
            &mut bytes,
        )?;
        Ok(bytes)
    }
}
