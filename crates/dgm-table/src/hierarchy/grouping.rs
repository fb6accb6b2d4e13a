//! Which rows each sequence has, and in what order.

use std::cmp::Ordering;
use std::ops::Range;

use dgm_data::{Data, Notation, Result};

const DAY: f64 = 86_400.0;
/// Headers of numbers that count time, each perhaps with one of the endings.
const TIMES: [&str; 15] = [
    "time",
    "timestamp",
    "ts",
    "t",
    "date",
    "step",
    "timestep",
    "tick",
    "period",
    "seq",
    "frame",
    "cycle",
    "wave",
    "visit",
    "season",
];
const ENDINGS: [&str; 7] = ["", "id", "idx", "index", "no", "num", "number"];
/// Those of numbers that tell the time together.
const CALENDAR: [&str; 7] = ["year", "quarter", "month", "week", "day", "hour", "minute"];

/// What puts the rows of a sequence, or the children of a parent, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The table's time, if it has one: a column of dates, or of numbers under a header such as `year` or `step`.
    #[default]
    ByTime,
    /// The column of this name.
    ByColumn(String),
    /// Their order in the file.
    AsGiven,
}

impl Order {
    /// The order that a user names: a column, or `none` for the file's own. With no name it is by time.
    pub fn named(name: Option<&str>) -> Self {
        match name {
            None => Self::ByTime,
            Some("none") => Self::AsGiven,
            Some(name) => Self::ByColumn(name.into()),
        }
    }

    /// The rows of each of the [sequences](Data::sequence_numbers) of `data`, in this order.
    pub fn sequences(&self, data: &Data) -> Result<Vec<Vec<usize>>> {
        let mut grouping = Grouping::of_sequences(data)?;
        grouping.sort(data, &grouping.ordering(data, self)?);
        Ok(grouping.each().map(Vec::from).collect())
    }
}

/// The rows of each sequence.
#[derive(Clone)]
pub struct Grouping {
    /// The number of each row in its table, a sequence at a time.
    pub rows: Vec<usize>,
    /// Where each sequence starts among those, and where the last ends.
    starts: Vec<usize>,
}

impl Grouping {
    /// From the sequence that each row is of, if any, among `count`. Rows keep their order.
    pub fn new(sequences: &[Option<usize>], count: usize) -> Self {
        let mut rows = Vec::from_iter((0..sequences.len()).filter(|&row| sequences[row].is_some()));
        rows.sort_by_key(|&row| sequences[row]);
        let starts =
            (0..=count).map(|number| rows.partition_point(|&row| sequences[row] < Some(number)));
        Self { starts: starts.collect(), rows }
    }

    /// Of the sequences that the labels of `data` name.
    pub fn of_sequences(data: &Data) -> Result<Self> {
        let numbers = Vec::from_iter(data.sequence_numbers()?.into_iter().map(Some));
        Ok(Self::new(&numbers, numbers.iter().flatten().max().map_or(0, |last| last + 1)))
    }

    /// Puts each sequence in the order of its cells at `places`. A row that lacks one stays behind the row before it.
    pub fn sort(&mut self, data: &Data, places: &[usize]) {
        for &place in places.iter().rev() {
            for ends in self.starts.windows(2) {
                let (rows, mut last) = (&mut self.rows[ends[0]..ends[1]], f64::NEG_INFINITY);
                let mut keyed = Vec::from_iter(rows.iter().map(|&row| {
                    last =
                        Some(data.cell(row, place)).filter(|cell| !cell.is_nan()).unwrap_or(last);
                    (last, row)
                }));
                keyed.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal));
                rows.iter_mut().zip(keyed).for_each(|(row, own)| *row = own.1);
            }
        }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where the sequence of this `number` is among the [`rows`](Self::rows).
    pub fn span(&self, number: usize) -> Range<usize> {
        self.starts[number]..self.starts[number + 1]
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        (0..self.count()).map(|number| self.span(number))
    }

    /// The rows of each sequence.
    pub fn each(&self) -> impl Iterator<Item = &[usize]> + Clone {
        self.spans().map(|span| &self.rows[span])
    }

    /// The sequence of the `step`th of the [`rows`](Self::rows).
    pub fn sequence_of(&self, step: usize) -> usize {
        self.starts.partition_point(|&start| start <= step) - 1
    }

    /// Whether some row's `cell` stands in this `relation` to the one before it in its sequence, gaps aside.
    fn any_pair(&self, cell: impl Fn(usize) -> f64, relation: fn(&f64, &f64) -> bool) -> bool {
        self.each().any(|rows| {
            let cells = rows.iter().map(|&row| cell(row)).filter(|cell| !cell.is_nan());
            cells.clone().skip(1).zip(cells).any(|(now, before)| relation(&now, &before))
        })
    }

    /// Whether the rows of some sequence differ in their `cell`.
    pub fn varies(&self, cell: impl Fn(usize) -> f64) -> bool {
        self.any_pair(cell, f64::ne)
    }

    /// Whether each sequence has one value at `place`, or none, and they do not all have the same. A value that only
    /// a few steps have is theirs.
    pub fn is_constant(&self, data: &Data, place: usize) -> bool {
        let present =
            |rows: &[usize]| rows.iter().filter(|&&row| !data.cell(row, place).is_nan()).count();
        let counts =
            self.each().map(|rows| [present(rows), rows.len()]).filter(|counts| counts[0] > 0);
        let [present, rows] = counts.fold([0; 2], |[a, b], [c, d]| [a + c - 1, b + d - 1]);
        let mut values = data.cells(place).filter(|cell| !cell.is_nan());
        let differs = values.next().is_some_and(|first| values.any(|cell| cell != first));
        let is_whole =
            present == rows && self.each().any(|rows| data.cell(rows[0], place).is_nan());
        !self.varies(|row| data.cell(row, place)) && (differs && 2 * present > rows || is_whole)
    }

    /// The places of the columns that put each sequence in this `order`, of which the first is the time.
    pub fn ordering(&self, data: &Data, order: &Order) -> Result<Vec<usize>> {
        let (schema, varies) =
            (data.schema(), |&place: &usize| self.varies(|row| data.cell(row, place)));
        let is_unsorted = |place: usize| self.any_pair(|row| data.cell(row, place), f64::lt);
        match order {
            Order::AsGiven => return Ok(Vec::new()),
            Order::ByTime => {}
            Order::ByColumn(name) => {
                let place = schema.find(name).map_err(|problem| data.error(problem))?;
                return match schema.columns[place].notation {
                    Notation::Number(_) | Notation::Date(_) | Notation::Duration(_) => {
                        Ok(Vec::from_iter(Some(place).filter(varies)))
                    }
                    _ => Err(data.error(format!(
                        "{} is not of numbers or dates, so it orders nothing",
                        schema.describe_column(place)
                    ))),
                };
            }
        }
        let header = |place: usize| {
            schema.name(place).to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
        };
        let gaps = |place: usize| data.cells(place).filter(|cell| cell.is_nan()).count();
        let places = (0..data.width()).filter(|&place| 4 * gaps(place) < data.rows());
        let dates = places.clone().filter(|&place| {
            matches!(schema.columns[place].notation, Notation::Date(_))
                && !["birth", "dob"].iter().any(|word| header(place).contains(word))
        });
        let is_clock = |&place: &usize| !data.cells(place).any(|cell| cell.abs() >= DAY);
        let (clocks, dates): (Vec<_>, Vec<_>) = dates.filter(varies).partition(is_clock);
        if let Some(&date) =
            dates.iter().min_by_key(|&&place| (100 * gaps(place) / data.rows(), is_unsorted(place)))
        {
            let is_day = matches!(&schema.columns[date].notation, Notation::Date(pattern) if pattern.resolution() >= DAY);
            return Ok([date]
                .into_iter()
                .chain(clocks.first().copied().filter(|_| is_day))
                .collect());
        }
        let named = |word: &str| {
            let is_named = |&place: &usize| {
                matches!(
                    schema.columns[place].notation,
                    Notation::Number(_) | Notation::Duration(_)
                ) && header(place)
                    .strip_prefix(word)
                    .is_some_and(|ending| ENDINGS.contains(&ending))
            };
            places.clone().filter(is_named).find(varies)
        };
        let calendar = Vec::from_iter(CALENDAR.into_iter().filter_map(named));
        // Without a year, the days or the hours may come round again.
        let is_once = |rows: &[usize]| {
            let times = rows.iter().map(|&row| {
                crate::copies::digest(calendar.iter().map(|&place| data.cell(row, place)))
            });
            std::collections::HashSet::<_>::from_iter(times).len() == rows.len()
        };
        Ok(match TIMES.into_iter().find_map(named) {
            _ if named("year").is_some() => calendar,
            Some(time) => vec![time],
            None if !calendar.is_empty() && self.each().all(is_once) => calendar,
            None => Vec::from_iter(clocks.into_iter().find(|&place| !is_unsorted(place))),
        })
    }
}
