//! Real rows against samples: each column, and the pairs that depend most on each other.

use dgm_core::marginal::roundest_between;
use dgm_data::{Data, Notation};
use dgm_table::{People, Variables};
use maud::Markup;

use super::charts::{self, Axis};
use super::fidelity::ranks;

/// The most columns, pairs, dots, bins and categories that are drawn.
pub const COLUMNS: usize = 60;
const PAIRS: usize = 9;
const DOTS: usize = 500;
const BINS: usize = 24;
const CATEGORIES: usize = 8;

struct Column {
    place: usize,
    name: String,
    /// Its real cells, and its sampled ones.
    sides: [Vec<f64>; 2],
}

pub struct Columns<'a> {
    real: &'a Data,
    people: People<'a>,
    /// Whether a level that samples have may be named, as the model holds only those that enough people have.
    trusts_samples: bool,
    columns: Vec<Column>,
}

impl Column {
    fn shares(&self, counts: impl Fn(f64) -> bool) -> [f64; 2] {
        self.sides.each_ref().map(|cells| {
            cells.iter().filter(|&&cell| counts(cell)).count() as f64 / cells.len() as f64
        })
    }

    /// The real values that are there, in order.
    fn sorted(&self) -> Vec<f64> {
        let mut values =
            Vec::from_iter(self.sides[0].iter().copied().filter(|value| !value.is_nan()));
        values.sort_by(f64::total_cmp);
        values
    }
}

impl<'a> Columns<'a> {
    /// `people` are those of the real rows.
    pub fn new(variables: &'a Variables, people: People<'a>, trusts_samples: bool) -> Self {
        let [real, made] = &variables.sides;
        let column = |place| Column {
            place,
            name: real.schema().name(place),
            sides: [real, made].map(|rows| rows.column(place)),
        };
        Self {
            real,
            people,
            trusts_samples,
            columns: (0..real.width())
                .map(column)
                .filter(|column| !column.sorted().is_empty())
                .take(COLUMNS)
                .collect(),
        }
    }

    fn is_category(&self, column: &Column) -> bool {
        matches!(self.real.schema().columns[column.place].notation, Notation::Category(_))
    }

    /// Whether a value may be printed, as enough people have it.
    fn may_name(&self, column: &Column) -> impl Fn(f64) -> bool {
        let [real, made] = &column.sides;
        let may_keep = self.people.may_keep(real.iter().copied());
        move |value| {
            may_keep(value, real.iter().filter(|&&cell| cell == value).count())
                || self.trusts_samples && self.is_category(column) && made.contains(&value)
        }
    }

    /// Without the outermost values, which would squeeze the rest.
    fn axis(&self, column: &Column) -> Axis {
        let values = column.sorted();
        let ends = [values[values.len() / 200], values[values.len() - 1 - values.len() / 200]];
        let (is_named, notation) =
            (self.may_name(column), &self.real.schema().columns[column.place].notation);
        // An end that is one person's number moves out to a round one that nobody has.
        let end = |value: f64, outwards: f64| {
            let step = outwards * (ends[1] - ends[0]).max(1e-3 * value.abs()) / 40.0;
            let is_free = |end: &f64| {
                is_named(*end) || values.binary_search_by(|own| own.total_cmp(end)).is_err()
            };
            let round = |steps: i32| {
                let [near, far] = [steps, steps + 1].map(|steps| value + f64::from(steps) * step);
                notation.round(roundest_between(near.min(far), near.max(far)))
            };
            [value].into_iter().chain((0..100).map(round)).find(is_free).unwrap_or(value + step)
        };
        let range = [end(ends[0], -1.0), end(ends[1], 1.0)];
        let label = |value: f64| match self.real.schema().spell(column.place, value) {
            text if text.len() > 8 && text.parse::<f64>().is_ok() => super::figure(value),
            text => text,
        };
        Axis { range, labels: range.map(label) }
    }

    pub fn each(&self) -> Vec<Markup> {
        self.columns.iter().map(|column| self.one(column)).collect()
    }

    fn one(&self, column: &Column) -> Markup {
        let title = match column.shares(f64::is_nan).map(|share| 100.0 * share) {
            [0.0, 0.0] => column.name.clone(),
            [real, made] => format!("{} (empty in {real:.1}% and {made:.1}%)", column.name),
        };
        let sorted = column.sorted();
        let mut different = Vec::from_iter(sorted.chunk_by(|a, b| a == b));
        if !self.is_category(column) && different.len() > CATEGORIES {
            let axis = self.axis(column);
            // Bins of whole numbers must each hold as many of them, or they would look like a comb.
            let span = axis.range[1] - axis.range[0] + 1.0;
            let step = sorted
                .iter()
                .all(|value| value.fract() == 0.0)
                .then(|| (span / BINS as f64).ceil());
            let count = step.map_or(BINS, |step| (span / step).ceil() as usize);
            let bin = |value: f64| {
                step.map_or(axis.place(value) * BINS as f64, |step| (value - axis.range[0]) / step)
                    as usize
            };
            let bins = (0..count).map(|index| {
                column.shares(|value| !value.is_nan() && bin(value).min(count - 1) == index)
            });
            return charts::histogram(&title, &axis, &Vec::from_iter(bins));
        }
        let is_named = self.may_name(column);
        different.retain(|same| is_named(same[0]));
        let listed = Vec::from_iter(different.iter().take(CATEGORIES).map(|same| same[0]));
        let bar = |&value: &f64| {
            (self.real.schema().spell(column.place, value), column.shares(|cell| cell == value))
        };
        let others = Some((
            "(the rest)".into(),
            column.shares(|cell| !cell.is_nan() && !listed.contains(&cell)),
        ));
        charts::bars(
            &title,
            &Vec::from_iter(
                listed.iter().map(bar).chain(others.filter(|(_, shares)| *shares != [0.0; 2])),
            ),
        )
    }

    /// The pairs of numbers with the highest rank correlation, among the variables that `may_plot` allows. Real rows are
    /// dots with `show_rows`, and otherwise squares that each hold enough people.
    pub fn pairs(&self, show_rows: bool, may_plot: impl Fn(usize) -> bool) -> Vec<Markup> {
        let numbers = Vec::from_iter(
            self.columns
                .iter()
                .filter(|column| {
                    may_plot(column.place)
                        && !self.is_category(column)
                        && column.sorted().chunk_by(|a, b| a == b).count() > CATEGORIES
                })
                .map(|column| (column, ranks(&column.sides[0]))),
        );
        let strength =
            |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>().abs();
        let mut pairs = Vec::new();
        for (index, (y, of_y)) in numbers.iter().enumerate() {
            pairs.extend(numbers[..index].iter().map(|(x, of_x)| (strength(of_x, of_y), [*x, *y])));
        }
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let chart = |&(_, [x, y]): &(f64, [&Column; 2])| {
            let dots = |side: usize| {
                let all = x.sides[side].iter().zip(&y.sides[side]).map(|(&x, &y)| [x, y]);
                let most = match show_rows {
                    true => DOTS.min(self.real.rows()),
                    false => DOTS * side,
                };
                all.filter(|dot| !dot.iter().any(|value| value.is_nan())).take(most).collect()
            };
            let (axes, grid) =
                ([self.axis(x), self.axis(y)], (self.people.count() / 4).isqrt().clamp(2, BINS));
            let squares = if show_rows { Vec::new() } else { self.squares([x, y], &axes, grid) };
            charts::scatter(
                &format!("{} against {}", y.name, x.name),
                &axes,
                &[0, 1].map(dots),
                grid,
                &squares,
            )
        };
        pairs.iter().take(PAIRS).map(chart).collect()
    }

    /// The squares of a `grid` over two columns that hold enough people, each with its share of the real rows.
    fn squares(
        &self,
        columns: [&Column; 2],
        axes: &[Axis; 2],
        grid: usize,
    ) -> Vec<([usize; 2], f64)> {
        let square = |row: usize| {
            let [x, y] = [0, 1].map(|at| {
                (axes[at].place(columns[at].sides[0][row]) * (grid as f64).next_down()).floor()
            });
            x * grid as f64 + y
        };
        let squares = Vec::from_iter((0..self.real.rows()).map(square));
        let (may_keep, mut counts) =
            (self.people.may_keep(squares.iter().copied()), vec![0; grid * grid]);
        squares
            .iter()
            .filter(|square| !square.is_nan())
            .for_each(|&square| counts[square as usize] += 1);
        let kept = counts
            .into_iter()
            .enumerate()
            .filter(|&(square, count)| may_keep(square as f64, count));
        kept.map(|(square, count)| {
            ([square / grid, square % grid], count as f64 / squares.len() as f64)
        })
        .collect()
    }
}
