//! Choosing the network's columns. A proxy is worth having if the rows are cheaper to describe by it.

use dgm_core::marginal::Precision;
use dgm_data::Field::{self, Date, Day, Month, Time, Week, WeekYear, Weekday, Year};
use dgm_data::{Data, Result};

use super::{Layout, Source, Stepping, slack};
use crate::modelled::precision;
use crate::rules::{Evidence, Relation, Rule, entropy};
use crate::{Modelled, People, RuleOptions, Rules};

const DAY: f64 = 86_400.0;
/// The ways to take a date apart. Each has the days that the dates must span, and the nats that it may lose to the
/// whole date, as its parts are independent only until the network joins them.
const CALENDARS: [(&[Field], f64, f64); 3] = [
    (&[WeekYear, Week, Weekday], 14.0, 0.7),
    (&[Year, Month, Day], 60.0, 0.5),
    (&[Date], 2.0, 0.3),
];
/// The nats that a difference must save.
const GAIN: f64 = 0.1;
/// A number is a placeholder if it is so many ranges away from the others. All of them may be in this share of the rows.
const FAR: f64 = 3.0;
const PLACEHOLDERS: f64 = 0.035;
/// Distances are measured from at most so many samples, and about so many cells.
pub const MOST_NEIGHBOURS: usize = 4096;
const NEIGHBOURING_CELLS: usize = 300_000;

/// The parts by which the date at `place` is drawn, if any.
fn parts_of(place: usize, evidence: &Evidence) -> Vec<Field> {
    let (own, pattern) = (evidence.profile(place), evidence.pattern(place).expect("a date"));
    let days = (own.counts[own.counts.len() - 1].0 - own.counts[0].0) / DAY;
    let step = own.numbers().and_then(|numbers| numbers.step()).unwrap_or(own.unit);
    let cost = |&field: &Field| {
        let values = Vec::from_iter(own.cells.iter().map(|&cell| pattern.field(cell, field)));
        entropy(
            &values,
            if field == Time { Precision::Unit(own.unit) } else { Precision::Inferred },
        )
    };
    let calendars = CALENDARS.iter().filter(|calendar| days >= calendar.1).filter_map(
        |&(fields, _, allowance)| {
            let fields = match fields {
                [Year, ..] if (28.0 * DAY..32.0 * DAY).contains(&own.unit) => vec![Year, Month],
                // Parts would not keep to a step of ten days, or of five hours.
                _ if step != 7.0 * DAY && (DAY / step - (DAY / step).round()).abs() > 1e-6 => {
                    return None;
                }
                _ if own.unit < DAY => [fields, &[Time]].concat(),
                [Date] => return None,
                _ => fields.into(),
            };
            Some((fields.iter().map(cost).sum::<f64>() - allowance, fields))
        },
    );
    let best = calendars.min_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|best| best.0 < own.entropy).map_or(Vec::new(), |best| best.1)
}

/// The orders whose difference is drawn in place of their result, best first, each after its cost and before its result.
fn slacks(layout: &Layout, evidence: &Evidence) -> Vec<(f64, usize, usize)> {
    let precedence = layout.precedence(evidence.schema.width());
    let cost = |(rule, own): (usize, &Rule)| {
        let Rule::Sum(sum) = own else { return None };
        let (&(result, weight), others) = sum.terms.split_last()?;
        let profile = evidence.profile(result);
        let step = |place: usize| {
            let own = evidence.profile(place);
            own.numbers().and_then(|numbers| numbers.step()).unwrap_or(own.unit)
        };
        // Every difference must lead to a value that the result can have.
        let fits = |&(other, own): &(usize, f64)| {
            let steps = step(other) / step(result);
            own.abs() == 1.0
                && precedence.after[result].contains(&other)
                && (step(result) == 0.0 || steps > 0.5 && (steps - steps.round()).abs() < 1e-6)
        };
        let is_order = sum.relation != Relation::Equal && weight.abs() == 1.0 && !others.is_empty();
        let is_change =
            layout.steps.as_ref().is_some_and(|steps| steps.is_of_one_column(&own.places()));
        if !is_order || is_change || precedence.is_result[result] || !others.iter().all(fits) {
            return None;
        }
        let values =
            Vec::from_iter(evidence.each_row().filter_map(|row| slack(sum, row, evidence.schema)));
        let cost = entropy(&values, precision(&evidence.schema.columns[result].notation));
        (cost < profile.entropy - GAIN).then_some((cost, rule, result))
    };
    let mut all = Vec::from_iter(layout.rules.list.iter().enumerate().filter_map(cost));
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    // A second difference is needed only where the first has gaps.
    let mut served = Vec::new();
    all.retain(|&(_, rule, result)| {
        let is_needed = !served.contains(&result);
        let is_whole = |&(place, _): &(usize, f64)| {
            place == result || !evidence.profile(place).cells.iter().any(|cell| cell.is_nan())
        };
        served.extend(layout.order(rule).terms.iter().all(is_whole).then_some(result));
        is_needed
    });
    all
}

/// The rarest first, until they are too many to be anomalies.
fn placeholders(evidence: &Evidence) -> Vec<(usize, f64)> {
    let of_column = |&place: &usize| {
        let own = evidence.profile(place);
        let numbers =
            own.numbers().filter(|_| evidence.pattern(place).is_none() && own.counts.len() > 10);
        numbers.into_iter().flat_map(move |numbers| {
            let [low, high] = numbers.ordinary_range();
            let far = numbers
                .sentinels()
                .into_iter()
                .filter(move |value| (value - value.clamp(low, high)).abs() > FAR * (high - low));
            far.map(move |value| {
                (evidence.data.cells(place).filter(|&cell| cell == value).count(), place, value)
            })
        })
    };
    let (mut all, mut rows) = (Vec::from_iter(evidence.places.iter().flat_map(of_column)), 0);
    all.sort_by_key(|own| own.0);
    let rare = all.into_iter().take_while(|own| {
        rows += own.0;
        rows as f64 <= PLACEHOLDERS * evidence.data.rows() as f64
    });
    rare.map(|(_, place, value)| (place, value)).collect()
}

impl Layout {
    /// Finds the rules of `data`, and the columns that suit them. It keeps no value that too few `people` have.
    pub fn learn(data: &Data, people: &People, options: &RuleOptions) -> Result<Self> {
        Self::learn_steps(data, people, options, None)
    }

    /// Likewise, for rows that may be `steps`.
    pub(crate) fn learn_steps(
        data: &Data,
        people: &People,
        options: &RuleOptions,
        steps: Option<Stepping>,
    ) -> Result<Self> {
        let evidence = &Evidence::new(data, people)?;
        let mut layout = Self {
            modelled: Modelled::learn(data)?,
            sources: Vec::new(),
            rules: Rules::with(evidence, options, steps.as_ref())?,
            is_searched: !options.only_stated,
            placeholders: placeholders(evidence),
            neighbours: (8 * data.rows())
                .clamp(512, MOST_NEIGHBOURS)
                .min((NEIGHBOURING_CELLS / data.width()).max(64)),
            steps,
        };
        if let Some(steps) = &layout.steps {
            layout.placeholders.retain(|own| !steps.is_given(own.0));
        }
        let rules = layout.rules.list.iter().enumerate();
        let groups = Vec::from_iter(
            rules
                .filter(|own| matches!(own.1, Rule::OneHot { .. }))
                .map(|own| Source::OneHot(own.0)),
        );
        let bits = Vec::from_iter(groups.iter().flat_map(|&group| layout.places_of(group)));
        let cells = layout
            .modelled
            .places()
            .iter()
            .filter(|place| !bits.contains(place))
            .map(|&place| Source::Cell(place));
        let sentinels = layout.rules.sentinels.iter().map(|own| Source::Sentinel(own.0));
        let dates = evidence.dates().into_iter().filter(|_| layout.is_searched);
        let parts = Vec::from_iter(dates.flat_map(|place| {
            parts_of(place, evidence).into_iter().map(move |field| Source::Part(place, field))
        }));
        let (slacks, precedence) = (slacks(&layout, evidence), layout.precedence(data.width()));
        let is_drawn = |place: &&usize| !precedence.is_result[**place] && !bits.contains(place);
        let changes = layout.steps.iter().flat_map(|steps| {
            let own = evidence.places.iter().filter(is_drawn).filter(|&&place| place < steps.own);
            own.flat_map(|&place| {
                let cost = slacks
                    .iter()
                    .find(|slack| slack.2 == place)
                    .map_or(f64::INFINITY, |slack| slack.0);
                steps.proxies(place, cost, parts.contains(&Source::Part(place, Time)), evidence)
            })
        });
        let proxies =
            sentinels.chain(changes).chain(slacks.iter().map(|slack| Source::Slack(slack.1)));
        let start = layout.steps.as_ref().and_then(|steps| steps.time).map(Source::Start);
        layout.sources =
            cells.chain(groups).chain(proxies).chain(start).chain(parts.iter().copied()).collect();
        // A proxy that serves only first steps, or only waits within a day, may have too few values.
        let mut sources = layout.sources.clone();
        sources.retain(|&source| {
            let least = match source {
                Source::Start(_) => crate::hierarchy::FEW,
                Source::Slack(_) | Source::Change(_) if layout.steps.is_some() => 1,
                _ => return true,
            };
            layout.column(source, data).iter().filter(|value| !value.is_nan()).count() >= least
        });
        Ok(Self { sources, ..layout })
    }
}
