//! What a network is told of the steps around one: the means of their features over some windows, and its position.

use dgm_core::marginal::{Marginal, SCORE_DEVIATION, Values, logit};
use dgm_data::{Field, Schema};

use super::steps::{Ending, Steps};
use crate::copies::digest;
use crate::layout::Source;

/// Features are whole numbers, in units of 1 / `SCALE`. Their running sums wrap round, and yet their differences are
/// exact over the `FARTHEST` steps.
const SCALE: f64 = 256.0;
pub const FARTHEST: usize = 255;
/// No input is larger than this.
const LARGEST: f64 = 5.0;
/// A level that is missing, and so is taken to be the one before.
const MISSING: i32 = i32::MIN;
/// A category has a feature for each level if it has at most so many, and otherwise a random code of as many signs.
const CODE: usize = 16;
/// The first steps and the last ones that each have an input, and the bins of a later position or of its logarithm.
const FIRST: usize = 8;
const LAST: usize = 3;
const BINS: usize = 10;
const POSITION: usize = FIRST + LAST + BINS + 2;
/// So many steps after the next are summed up for imputing.
pub const LATER: usize = 4;

/// Where a step is in its sequence.
#[derive(Clone, Copy)]
pub struct Position {
    pub index: usize,
    /// How many steps the sequence has. It is shown only if it is [counted](Ending::Counted).
    pub length: usize,
    /// Whether the step of an [open](Ending::Open) sequence is told about how far along it is. New sequences then have
    /// the seasons and trends of the training ones, which a forecast must not count on.
    pub is_placed: bool,
}

/// The features of the steps of one table.
pub struct History<'a> {
    steps: &'a Steps,
    columns: Vec<(Source, Marginal)>,
    /// The place of each number that is drawn as a change, and the usual size of that. Their levels are the first
    /// features, and are shown against the last level, so that they say the same however far it has drifted.
    levels: Vec<(usize, f64)>,
    /// Whether the first of those is the time, which is shown as the logarithm of the mean wait.
    has_pace: bool,
    /// The features that say more than how high a number is.
    details: Vec<usize>,
    /// How many features a step has.
    pub width: usize,
}

fn width_of(marginal: &Marginal) -> usize {
    usize::from(marginal.gaps > 0.0)
        + match &marginal.values {
            Values::Levels(counts) if counts.len() <= 2 => 1,
            Values::Levels(counts) => counts.len().min(CODE),
            Values::Numbers(_) => 2,
        }
}

impl<'a> History<'a> {
    /// `marginals` are those of the network's columns.
    pub fn new(steps: &'a Steps, marginals: &[Marginal]) -> Self {
        let (layout, stepping) = (&steps.layout, steps.layout.stepping());
        let is_feature = |(source, _): &(Source, Marginal)| {
            layout.places_of(*source).last().is_some_and(|&place| place < stepping.own)
                && !stepping.is_dated(*source)
                && !matches!(source, Source::Part(_, field) if *field != Field::Time)
        };
        let columns = Vec::from_iter(
            layout.sources.iter().copied().zip(marginals.iter().cloned()).filter(is_feature),
        );
        let level = |(source, marginal): &(Source, Marginal)| {
            let (place, unit) = match *source {
                Source::Days(place) => (place, 86_400.0),
                Source::Change(place) if !layout.sources.contains(&Source::Days(place)) => {
                    (place, 1.0)
                }
                _ => return None,
            };
            let changes =
                (0..200).map(|node| marginal.value_at(logit((f64::from(node) + 0.5) / 200.0)));
            let size = (changes.map(|change| change * change).sum::<f64>() / 200.0).sqrt();
            (size > 0.0).then_some((place, unit * size))
        };
        let mut levels = Vec::from_iter(columns.iter().filter_map(level));
        levels.sort_by_key(|level| stepping.time != Some(level.0));
        let has_pace = levels.first().is_some_and(|level| stepping.time == Some(level.0));
        let (mut width, mut details) = (levels.len(), Vec::new());
        for (source, marginal) in &columns {
            let is_level =
                matches!((source, &marginal.values), (Source::Cell(_), Values::Numbers(_)));
            let (start, score) = (width, width + usize::from(marginal.gaps > 0.0));
            width += width_of(marginal);
            details.extend((start..width).filter(|&feature| !is_level || feature != score));
        }
        Self { steps, columns, levels, has_pace, details, width }
    }

    /// Numbers in a condition. Children are never imputed, and so are told nothing of later ones.
    pub fn conditions(&self) -> usize {
        let ahead = if self.steps.ending == Ending::Counted { 0 } else { 1 + 2 * self.width };
        POSITION + self.steps.windows.len() * self.width + ahead
    }

    /// Appends the features of the step with these `cells`. A number has its score and how far out that is.
    pub fn features(&self, cells: &[f64], schema: &Schema, out: &mut Vec<i32>) {
        let level = |&(place, size): &(usize, f64)| (cells[place] / size * SCALE).round();
        out.extend(
            self.levels
                .iter()
                .map(level)
                .map(|level| if level.is_nan() { MISSING } else { level as i64 as i32 }),
        );
        for (source, marginal) in &self.columns {
            let (value, start) = (self.steps.layout.value(*source, cells, schema), out.len());
            let mut push =
                |feature: f64| out.push((feature.clamp(-LARGEST, LARGEST) * SCALE).round() as i32);
            if let Some(span) = marginal.span(value) {
                (marginal.gaps > 0.0).then(|| push(1.0));
                match &marginal.values {
                    Values::Levels(counts) if counts.len() <= 2 => push(2.0 * value),
                    Values::Levels(counts) if counts.len() <= CODE => {
                        (0..counts.len())
                            .for_each(|level| push(2.0 * f64::from(level == value as usize)));
                    }
                    Values::Levels(_) => {
                        let code = digest([value].into_iter());
                        (0..CODE).for_each(|bit| push((code >> bit & 1) as f64 - 0.5));
                    }
                    Values::Numbers(_) => {
                        let score = span.score_at(0.5) / SCORE_DEVIATION;
                        [score, score.abs() - 0.8]
                            .into_iter()
                            .filter(|own| !own.is_nan())
                            .for_each(push);
                    }
                }
            }
            out.resize(start + width_of(marginal), 0);
        }
    }

    /// Turns the features from `start` on into running sums. Those before it are such sums, of which the first are zeros.
    pub fn accumulate(&self, sums: &mut [i32], start: usize) {
        for at in start..sums.len() {
            let before = sums[at - self.width];
            let last = || {
                at.checked_sub(2 * self.width)
                    .map_or(0, |earlier| before.wrapping_sub(sums[earlier]))
            };
            sums[at] = before.wrapping_add(if sums[at] == MISSING { last() } else { sums[at] });
        }
    }

    /// The sum of each feature over the last `count` steps that the `sums` run through.
    fn totals<'s>(&self, sums: &'s [i32], count: usize) -> impl Iterator<Item = i32> + use<'s> {
        let (through, before) = (sums.len() - self.width, sums.len() - (count + 1) * self.width);
        sums[through..].iter().zip(&sums[before..]).map(|(a, b)| a.wrapping_sub(*b))
    }

    /// Appends the means of some `totals` over `count` steps, which are about `lag` steps from the `last` levels.
    fn show(
        &self,
        totals: impl Iterator<Item = i32>,
        count: usize,
        (last, lag): (&[i32], usize),
        out: &mut Vec<f32>,
    ) {
        let scale = (SCALE as f32 * count.max(1) as f32).recip();
        let (start, of_levels) = (out.len(), scale / (lag.max(1) as f32).sqrt());
        out.extend(totals.enumerate().map(|(feature, total)| match last.get(feature) {
            Some(last) if total != MISSING => {
                total.wrapping_sub(last.wrapping_mul(count as i32)) as f32 * of_levels
            }
            _ if feature < self.levels.len() => 0.0,
            _ => total as f32 * scale,
        }));
        if self.has_pace && !last.is_empty() && count > 0 && lag > 1 {
            out[start] = (out[start].abs() / (lag as f32).sqrt() + 0.02).ln() + 1.0;
        }
        out[start..][..last.len()]
            .iter_mut()
            .for_each(|own| *own = own.clamp(-LARGEST as f32, LARGEST as f32));
    }

    /// Appends the condition of the step that follows those that the `sums` run through. It may be told what lies `ahead`: the
    /// features of the next step, and the sums through some more and how many those are.
    pub fn condition(
        &self,
        sums: &[i32],
        at: Position,
        ahead: Option<(&[i32], &[i32], usize)>,
        out: &mut Vec<f32>,
    ) {
        let (start, ending, longest) = (out.len(), self.steps.ending, self.steps.longest);
        let height = |count: usize| (count as f32).ln_1p() / (longest as f32).ln_1p();
        let left = match ending {
            Ending::Counted => Some(at.length - 1 - at.index),
            Ending::Drawn => (at.index + 1 == longest).then_some(0),
            Ending::Open => None,
        };
        out.extend((0..FIRST).map(|index| 2.0 * f32::from(at.index == index)));
        out.extend((0..LAST).map(|count| 2.0 * f32::from(left == Some(count))));
        let share = match ending {
            Ending::Open => at.is_placed.then_some(at.index as f32 / self.steps.usual as f32),
            _ => Some(height(at.index)),
        };
        out.extend(share.into_iter().flat_map(|share| {
            (0..BINS).map(move |bin| (share * BINS as f32 - bin as f32).clamp(0.0, 1.0) - 0.5)
        }));
        if let (Ending::Counted, Some(left)) = (ending, left) {
            out.extend([2.0 * height(left), 2.0 * at.index as f32 / at.length as f32]);
        }
        out.resize(start + POSITION, 0.0);
        let last = Vec::from_iter(
            self.totals(sums, at.index.min(1)).take(self.levels.len() * at.index.min(1)),
        );
        for &[nearest, farthest] in &self.steps.windows {
            let [skipped, reach] = [nearest - 1, farthest].map(|lag| lag.min(at.index));
            let totals = self.totals(&sums[..sums.len() - skipped * self.width], reach - skipped);
            self.show(totals, reach - skipped, (&last, (skipped + reach) / 2), out);
            if farthest > self.steps.detailed && farthest > nearest {
                let start = out.len() - self.width;
                self.details.iter().for_each(|feature| out[start + feature] = 0.0);
            }
        }
        if let Some((next, sums, count)) = ahead {
            out.push(2.0);
            self.show(next.iter().copied(), 1, (&last, 2), out);
            self.show(self.totals(sums, count), count, (&last, 2 + count / 2), out);
        }
        out.resize(start + self.conditions(), 0.0);
    }
}
