//! A partly known row, and what the rules make of the rest: constraint propagation over intervals.

use dgm_data::Notation;

use super::plan::Plan;
use crate::rules::{Interval, Relation, Rule};

/// Bounds are narrowed in at most so many sweeps through the rules.
const SWEEPS: usize = 16;
/// A number that breaks a rule is moved by at most so many steps.
const REACH: i32 = 400;

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    /// It is open, or has a value that was drawn or computed.
    Free,
    /// Likewise, but it may not be empty.
    Required,
    /// It had its value from the start.
    Fixed,
    /// It stays empty.
    Empty,
    /// It is this sentinel, which is a gap to the rules.
    Sentinel(f64),
}

#[derive(Clone)]
pub struct Row<'a> {
    pub plan: &'a Plan<'a>,
    /// For each place. NaN is open, unless the status says otherwise.
    pub values: Vec<f64>,
    pub statuses: Vec<Status>,
    /// The rules that the first cells broke, which nothing can mend.
    pub broken: Vec<usize>,
    /// The rules about a given cell that is empty, as those of the step before a first one are.
    moot: Vec<usize>,
    /// The proxies that have been drawn and have left their cells open, by the network's column.
    pub parts: Vec<(usize, f64)>,
    /// What the network is told besides its cells.
    pub condition: &'a [f32],
}

impl<'a> Row<'a> {
    /// A row with these `cells` and all that follows from them. Each NaN is open, with its status in `open`.
    pub fn new(plan: &'a Plan<'a>, cells: &[f64], open: &[(usize, Status)]) -> Self {
        let (tabular, rules) = (plan.tabular, &plan.tabular.layout.rules);
        let (values, statuses) = (vec![f64::NAN; cells.len()], vec![Status::Free; cells.len()]);
        let mut row = Self {
            plan,
            values,
            statuses,
            broken: Vec::new(),
            moot: Vec::new(),
            parts: Vec::new(),
            condition: &[],
        };
        if let Some(steps) = &tabular.layout.steps {
            let absent = (steps.end()..cells.len()).filter(|&place| cells[place].is_nan());
            absent.for_each(|place| row.statuses[place] = Status::Empty);
            let lacks = |place: usize| steps.is_given(place) && cells[place].is_nan();
            row.moot.extend(
                (0..rules.list.len())
                    .filter(|&rule| rules.list[rule].places().into_iter().any(lacks)),
            );
        }
        open.iter().for_each(|&(place, status)| row.statuses[place] = status);
        let fix = |row: &mut Self| {
            let known = row.values.iter().zip(&mut row.statuses).filter(|cell| !cell.0.is_nan());
            known.for_each(|(_, status)| *status = Status::Fixed);
        };
        cells
            .iter()
            .enumerate()
            .filter(|cell| !cell.1.is_nan())
            .for_each(|(place, &cell)| row.write(place, cell));
        fix(&mut row);
        plan.sets().for_each(|set| row.derive(set));
        fix(&mut row);
        row.broken = rules.broken_by(&row.values, tabular.schema).collect();
        row
    }

    /// The same, with the condition of the row at `index`.
    pub fn at(self, index: usize) -> Self {
        Self { condition: self.plan.tabular.condition(index), ..self }
    }

    /// The cell at `place`, which is NaN if it stays empty, or `None` while it is open.
    pub fn get(&self, place: usize) -> Option<f64> {
        match self.statuses[place] {
            Status::Empty => Some(f64::NAN),
            Status::Sentinel(value) => Some(value),
            _ => Some(self.values[place]).filter(|value| !value.is_nan()),
        }
    }

    /// All the cells, with NaN for those that are open.
    pub fn cells(&self) -> impl Iterator<Item = f64> + use<'_, 'a> {
        (0..self.values.len()).map(|place| self.get(place).unwrap_or(f64::NAN))
    }

    /// Whether it is settled that the rules get no value from `place`.
    pub fn lacks(&self, place: usize) -> bool {
        matches!(self.statuses[place], Status::Empty | Status::Sentinel(_))
    }

    pub fn write(&mut self, place: usize, value: f64) {
        let is_sentinel = self.plan.tabular.layout.rules.sentinels_of(place).contains(&value);
        self.values[place] = if is_sentinel { f64::NAN } else { value };
        if is_sentinel || value.is_nan() {
            self.statuses[place] =
                if is_sentinel { Status::Sentinel(value) } else { Status::Empty };
        }
    }

    fn rules(&self, set: &'a [usize]) -> impl Iterator<Item = (usize, &'a Rule)> + use<'_, 'a> {
        let list = &self.plan.tabular.layout.rules.list;
        set.iter()
            .filter(|rule| !self.broken.contains(rule) && !self.moot.contains(rule))
            .map(move |&rule| (rule, &list[rule]))
    }

    /// Fills, or empties, each cell that the `set` of rules fixes.
    fn derive(&mut self, set: &'a [usize]) {
        let tabular = self.plan.tabular;
        let next = |row: &Self| {
            row.rules(set).find_map(|(_, rule)| match rule {
                Rule::Implication(own) if own.value.is_none() => {
                    (row.statuses[own.result] == Status::Free && own.applies(&row.values))
                        .then_some((rule, own.result, f64::NAN))
                }
                _ => rule
                    .solve(&row.values, tabular.schema)
                    .filter(|cell| !row.lacks(cell.0) && cell.1.is_finite())
                    .map(|cell| (rule, cell.0, cell.1)),
            })
        };
        while let Some((rule, place, exact)) = next(self) {
            self.write(place, tabular.round(place, exact));
            // The column's usual step is no reason to break a rule.
            if rule.holds(&self.values, tabular.schema) == Some(false) {
                self.write(place, tabular.schema.columns[place].notation.round(exact));
            }
        }
    }

    /// What the cell at `asked` may be, if it has a value, as far as intervals can tell; `None` if the rules around it
    /// cannot all hold. If `is_usual`, the cells must also be within the ranges that training saw.
    fn narrowed(&self, asked: usize, is_usual: bool) -> Option<Interval> {
        let plan = self.plan;
        let start = |place: usize| {
            let allowed =
                plan.given[place].meet(if is_usual { plan.usual[place] } else { Interval::ALL });
            match self.values[place] {
                value if value.is_nan() => allowed,
                value if self.statuses[place] == Status::Fixed => {
                    plan.given[place].meet(Interval::point(value))
                }
                value => allowed.meet(Interval::point(value)),
            }
        };
        let (set, mut bounds) =
            (plan.rules_around(asked), Vec::from_iter((0..self.values.len()).map(start)));
        // An order says nothing while one of its cells may yet be empty.
        let is_sure = |&(place, _): &(usize, f64)| {
            let is_promised =
                place == asked || self.statuses[place] == Status::Required || !plan.may_lack(place);
            !self.values[place].is_nan() || is_promised && !self.lacks(place)
        };
        let is_empty = |bounds: &[Interval]| {
            let mut own = bounds.iter().enumerate().filter(|(_, own)| own.is_empty());
            own.any(|(place, _)| {
                place == asked || !set.is_empty() && plan.rules_around(place) == set
            })
        };
        for _ in 0..SWEEPS {
            if is_empty(&bounds) {
                return None;
            }
            let before = bounds.clone();
            for (index, rule) in self.rules(set) {
                match rule {
                    Rule::Sum(sum)
                        if sum.relation == Relation::Equal || sum.terms.iter().all(is_sure) =>
                    {
                        let usual = if is_usual { plan.usual_slacks[index] } else { Interval::ALL };
                        sum.narrow(&mut bounds, sum.range().meet(usual));
                    }
                    Rule::Product(product) => product.narrow(&mut bounds),
                    _ => {}
                }
            }
            if before == bounds {
                break;
            }
        }
        (!is_empty(&bounds)).then_some(bounds[asked])
    }

    /// Whether the rules around `place` can hold within the ranges that training saw.
    pub fn is_usual(&self, place: usize) -> bool {
        self.narrowed(place, true).is_some()
    }

    /// The values that the open number at `place` may have.
    pub fn bounds_of(&self, place: usize) -> Interval {
        let plan = self.plan;
        if plan.rules_around(place).is_empty() {
            let usual =
                Some(plan.given[place].meet(plan.usual[place])).filter(|own| !own.is_empty());
            return usual.unwrap_or(plan.given[place]);
        }
        self.narrowed(place, true)
            .or_else(|| self.narrowed(place, false))
            .unwrap_or(plan.given[place])
    }

    /// The row with `value` at `place`, if the rules can then still hold.
    pub fn with(&self, place: usize, value: f64, is_usual: bool) -> Option<Self> {
        let (mut row, set, schema) =
            (self.clone(), self.plan.rules_around(place), self.plan.tabular.schema);
        row.write(place, value);
        row.derive(set);
        let can_hold = |(_, rule): (usize, &Rule)| {
            rule.holds(&row.values, schema) != Some(false)
                && match rule {
                    Rule::Lookup(lookup) => {
                        // A number that is moved off the lookup's list would keep it only by saying nothing.
                        let is_number = self.plan.tabular.numbers(place).is_some();
                        let is_asked = is_usual
                            && is_number
                            && lookup.keys == [place.into()]
                            && !self.values[lookup.result].is_nan();
                        lookup.can_hold(&row.values, schema)
                            && !(is_asked && lookup.get(&row.values, schema).is_none())
                    }
                    Rule::Implication(own) if own.applies(&row.values) => {
                        own.value.is_some() || row.statuses[own.result] == Status::Empty
                    }
                    _ => true,
                }
        };
        let is_sound = self.plan.given[place].contains(value)
            && row.rules(set).all(can_hold)
            && row.narrowed(place, is_usual).is_some();
        is_sound.then_some(row)
    }

    /// Gives the open cell at `place` the nearest value to `value` that keeps the rules.
    pub fn settle(&mut self, place: usize, value: f64) {
        let (plan, tabular) = (self.plan, self.plan.tabular);
        if plan.rules_around(place).is_empty() && plan.given[place] == Interval::ALL {
            return self.write(place, value);
        }
        let is_sentinel = tabular.layout.rules.sentinels_of(place).contains(&value);
        let bounds = if is_sentinel { Interval::ALL } else { self.bounds_of(place) };
        let (centre, step) = (value.max(bounds.low).min(bounds.high), tabular.step(place));
        // A date keeps its minutes as it moves into its calendar, and then its time of day.
        let (strides, most) = match &tabular.schema.columns[place].notation {
            Notation::Date(_) => {
                (vec![(step, 2), (step.max(3600.0), 72), (step.max(86_400.0), REACH)], f64::MAX)
            }
            Notation::Category(levels) => {
                (vec![(1.0, levels.names.len() as i32)], levels.names.len() as f64)
            }
            _ => (vec![(step, REACH)], f64::MAX),
        };
        let moves = strides.iter().flat_map(|&(stride, reach)| {
            (1..=reach).flat_map(move |k| [k, -k]).map(move |k| f64::from(k) * stride)
        });
        let values = [0.0].into_iter().chain(moves).map(|by| tabular.round(place, centre + by));
        let values = values.filter(|value| most == f64::MAX || (0.0..most).contains(value));
        let near = values.clone().filter(|&value| bounds.contains(value));
        let found = near.clone().find_map(|value| self.with(place, value, true));
        match found.or_else(|| values.clone().find_map(|value| self.with(place, value, false))) {
            Some(row) => *self = row,
            None => {
                self.write(place, tabular.round(place, centre));
                self.derive(plan.rules_around(place));
            }
        }
    }
}
