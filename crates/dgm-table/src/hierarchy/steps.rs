//! One table of steps: what is learned of it before any network is trained.

use dgm_core::marginal::{Marginal, Precision, Values};
use dgm_data::{Column, Data, Decimals, Notation, Result, Schema};
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::grouping::Grouping;
use super::history::FARTHEST;
use super::rows::StepRows;
use crate::layout::{Source, Stepping};
use crate::{Layout, People, RuleOptions};

const DAY: f64 = 86_400.0;
const YEAR: f64 = 365.2425 * DAY;
/// With fewer sequences than this, there is no learning how they end, nor holding any out.
pub const FEW: usize = 20;
/// The windows of earlier steps whose means a network is told, most useful first. A season's is put third.
const WINDOWS: [[usize; 2]; 8] =
    [[1, 1], [1, FARTHEST], [2, 2], [3, 3], [4, 4], [5, 8], [9, 16], [17, 64]];
/// Each window after the second takes so many rows for each column.
const ROWS_FOR_A_WINDOW: usize = 25;
/// A window has all its features if the rows hold so many separate ones for each column.
const STRETCHES: usize = 200;
/// A number drifts unless it comes back to its mean at least so many times in all: n(1 − ρ), at the 5% level of Dickey and Fuller (1979).
const RETURNS: f64 = 14.0;

/// How a sequence comes to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// Each step says whether it is the last.
    Drawn,
    /// Its parent says how many steps it has.
    Counted,
    /// It does not: new ones have the usual length.
    Open,
}

/// How the steps of one table reach a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    /// The places of the columns that order the steps, and of those that the network draws at each.
    pub order: Vec<usize>,
    pub places: Vec<usize>,
    pub clock: Option<Clock>,
    pub layout: Layout,
    /// The nearest and the farthest lag of each window of earlier steps.
    pub windows: Vec<[usize; 2]>,
    /// The farthest lag of a window with all its features. A few long sequences have few separate stretches as long as
    /// the others, and a network would tell those apart and learn each by heart.
    pub detailed: usize,
    pub ending: Ending,
    /// Whether there were too [few](FEW) sequences.
    pub are_few: bool,
    /// If they are [open](Ending::Open), the time and each number that drifts, with about the least and the greatest rank at which it starts.
    pub starts: Vec<(usize, [f64; 2])>,
    /// The median length, and the most that a new sequence has.
    pub usual: usize,
    pub longest: usize,
}

/// The columns of a [`Stepping`], from those at `places` of the steps' `source` and from those of the `heads`.
pub fn schema_of(places: &[usize], source: &Schema, heads: &Schema) -> Schema {
    let own = places.iter().map(|&place| (source.name(place), source.columns[place].clone()));
    let end = ("last step".into(), Column::from(Notation::from(Decimals::Exactly(0))));
    let previous = own.clone().map(|(name, column)| (format!("previous {name}"), column));
    let of_heads = (0..heads.width()).map(|place| {
        let name = heads.name(place);
        let is_taken = places.iter().any(|&own| source.find(&name) == Ok(own));
        (if is_taken { format!("parent {name}") } else { name }, heads.columns[place].clone())
    });
    let (names, columns) = own.clone().chain([end]).chain(previous).chain(of_heads).unzip();
    let mut schema = Schema::plain(0, Decimals::Any);
    (schema.names, schema.columns, schema.decimal_comma) =
        (Some(names), columns, source.decimal_comma);
    schema
}

impl Steps {
    /// `data` has the steps, in this `grouping` and `order`, with any `clock`. They differ at `places`, and share their `heads`.
    pub fn learn(
        (data, grouping, heads): (&Data, &Grouping, &Data),
        (order, places, clock): (Vec<usize>, Vec<usize>, Option<Clock>),
        is_counted: bool,
        (options, keep_rare): (&RuleOptions, bool),
    ) -> Result<Self> {
        let lengths = Vec::from_iter(
            grouping.each().map(|rows| rows.len() as f64).filter(|&length| length > 0.0),
        );
        let are_few = lengths.len() < FEW;
        let ending = match () {
            () if is_counted => Ending::Counted,
            () if are_few => Ending::Open,
            () => Ending::Drawn,
        };
        if places.is_empty() && ending != Ending::Drawn {
            return Err(data.error("it has only keys and identifiers, or columns that never change, so there is nothing to learn"));
        }
        let is_private = !keep_rare && People::of(data).count() < data.rows();
        let may_keep = |_, count: usize| !is_private || count >= dgm_core::marginal::MIN_PEOPLE;
        let marginal = Marginal::of_numbers_keeping(&lengths, Precision::Inferred, may_keep)
            .expect("a sequence");
        let Values::Numbers(numbers) = &marginal.values else { unreachable!("numbers") };
        let [usual, longest] = [marginal.value_at(0.0), numbers.range()[1]]
            .map(|length| (length.round() as usize).max(1));

        let rows = StepRows::new(data, grouping, heads, &places, ending);
        let time = order.first().and_then(|time| places.iter().position(|own| own == time));
        let notation = |own: usize| &data.schema().columns[places[own]].notation;
        let is_dated = |&own: &usize| match notation(own) {
            _ if time == Some(own) => true,
            Notation::Date(_) => rows.own.column(own).iter().any(|date| date.abs() >= DAY),
            Notation::Number(_) | Notation::Duration(_) => {
                ending == Ending::Open && drifts(&rows, own)
            }
            _ => false,
        };
        let dates = time.filter(|&time| matches!(notation(time), Notation::Date(_)));
        let span = |time: usize| {
            let [first, last] = [f64::min, f64::max]
                .map(|pick| rows.own.column(time).fold(f64::NAN, |a, &b| pick(a, b)));
            last - first
        };
        let stepping = Stepping {
            own: places.len(),
            time,
            dated: (0..places.len()).filter(is_dated).collect(),
            is_seasonal: dates.is_some_and(|time| span(time) >= 2.0 * YEAR),
        };
        let start = |&own: &usize| {
            let cells = rows.own.column(own);
            let firsts = grouping
                .spans()
                .filter_map(|span| span.map(|step| cells[step]).find(|cell| !cell.is_nan()));
            let rank = |first: f64| {
                cells.iter().filter(|&&cell| cell < first).count() as f64 / cells.len() as f64
            };
            let ends = [f64::min, f64::max].map(|pick| firsts.clone().fold(f64::NAN, pick));
            (own, ends.map(|first| (20.0 * rank(first)).round() / 20.0))
        };
        let is_started = |own: &&usize| {
            ending == Ending::Open
                && (time == Some(**own) || !matches!(notation(**own), Notation::Date(_)))
        };
        let starts = stepping.dated.iter().filter(is_started).map(start).collect();
        let mut windows = Vec::from(WINDOWS);
        windows.splice(2..2, dates.and_then(|time| season(&rows, time)).map(|lag| [lag; 2]));
        windows.retain(|window| window[0] < longest.max(2));
        windows.truncate(2 + grouping.rows.len() / (ROWS_FOR_A_WINDOW * places.len().max(1)));

        let detailed =
            if are_few { grouping.rows.len() / (STRETCHES * places.len()) } else { FARTHEST };

        let table = rows.all(data)?;
        let layout = Layout::learn_steps(
            &table,
            &People::of(&table).keeping_rare(keep_rare),
            options,
            Some(stepping),
        )?;
        Ok(Self {
            order,
            places,
            clock,
            layout,
            windows,
            detailed,
            ending,
            are_few,
            starts,
            usual,
            longest,
        })
    }

    /// Whether its column `own` is drawn as a change from the step before.
    pub fn is_smooth(&self, own: usize) -> bool {
        [Source::Change(own), Source::Days(own)]
            .iter()
            .any(|source| self.layout.sources.contains(source))
    }

    /// The columns whose change is from their last value, however long ago that was. An equation would not hold across the gap.
    pub fn carried(&self) -> Vec<usize> {
        let equations = self.layout.rules.list.iter().filter(|rule| rule.is_equation());
        let tied = Vec::from_iter(equations.flat_map(|rule| rule.places()));
        let is_carried = |&own: &usize| {
            self.is_smooth(own) && !tied.contains(&self.layout.stepping().previous(own))
        };
        (0..self.places.len()).filter(is_carried).collect()
    }

    /// Whether it can be of the columns of `source`, beside `heads`. It can, unless its file was damaged.
    pub fn is_consistent(&self, source: &Schema, heads: &Schema) -> bool {
        let has_values =
            |&place: &usize| source.columns.get(place).is_some_and(|own| own.notation.has_values());
        self.order.iter().chain(&self.places).all(has_values)
            && self.clock.as_ref().is_none_or(|clock| clock.is_consistent(source))
            && self.layout.steps.as_ref().is_some_and(|steps| steps.own == self.places.len())
            && self.layout.is_consistent(&schema_of(&self.places, source, heads))
            && self.windows.iter().all(|&[nearest, farthest]| {
                1 <= nearest && nearest <= farthest && farthest <= FARTHEST
            })
            && self.starts.iter().all(|start| start.0 < self.places.len())
            && self.usual.min(self.longest) > 0
    }
}

/// Whether the number at `own` wanders or trends, so that its level says when a step is and not what comes next.
fn drifts(rows: &StepRows, own: usize) -> bool {
    let of_sequence = |span: std::ops::Range<usize>| {
        let cells =
            Vec::from_iter(span.map(|step| rows.own[[step, own]]).filter(|cell| !cell.is_nan()));
        let squares = cells.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum::<f64>();
        let spread = if cells.len() > 1 { dgm_core::ndarray::aview1(&cells).var(0.0) } else { 0.0 };
        [squares / 2.0, spread, cells.len() as f64]
    };
    let all = Vec::from_iter(rows.grouping.spans().map(of_sequence));
    let [squares, spread, cells] =
        [0, 1, 2].map(|part| all.iter().map(|own| own[part]).sum::<f64>() / all.len() as f64);
    squares < spread * RETURNS.min(cells / 5.0)
}

/// The steps in a day, a week or a year, if they are evenly spaced and those are few.
fn season(rows: &StepRows, time: usize) -> Option<usize> {
    let waits = rows.grouping.spans().flat_map(|span| span.skip(1));
    let mut waits = Vec::from_iter(
        waits.map(|step| rows.own[[step, time]] - rows.own[[step - 1, time]]).take(10_000),
    );
    waits.sort_by(f64::total_cmp);
    let [short, usual, long] = [1, 4, 5].map(|eighth| waits.get(eighth * waits.len() / 8).copied());
    let usual = usual.filter(|_| long <= short.map(|short| 1.15 * short))?;
    let lags = [DAY, 7.0 * DAY, YEAR].map(|cycle| (cycle / usual).round() as usize);
    lags.into_iter().find(|lag| (5..=FARTHEST).contains(lag))
}
