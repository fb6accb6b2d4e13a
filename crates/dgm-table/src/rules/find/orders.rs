//! Finding columns that are never below others.

use dgm_core::map_ranges;

use super::{Evidence, Found, entropy};
use crate::modelled::precision;
use crate::rules::{Precedence, Relation, Rule, Sum};

/// The rows on which a pair is first tried. Shuffled, at least so many of them must be out of order.
const LOOKS: usize = 256;
const LEAST_SHUFFLED: usize = 4;
/// The share of rows that may be out of order, among dates and among numbers.
const MISTAKES: [f64; 2] = [0.005, 0.001];
/// Numbers that go closely together are often in order in fewer rows than this.
const LEAST_NUMBERS: usize = 40;
const MOST_ORDERS: usize = 512;
/// A total is compared with up to so many parts, each of which must save so many nats, in so many orders.
const MOST_PARTS: usize = 4;
const GAIN: f64 = 0.1;
const MOST_TOTALS: usize = 32;

fn order([low, high]: [usize; 2]) -> Sum {
    Sum::new(vec![(low, -1.0), (high, 1.0)], 0.0, Relation::AtLeast)
}

fn slacks(sum: &Sum, evidence: &Evidence) -> Vec<f64> {
    evidence.each_row().filter_map(|row| crate::layout::slack(sum, row, evidence.schema)).collect()
}

/// The median of high − low, if the first rows are in that order and shuffled ones are not.
fn screened(places: [usize; 2], evidence: &Evidence) -> Option<f64> {
    let [low, high] = places.map(|place| &evidence.profile(place).cells);
    let (low, high) = (&low[..low.len().min(LOOKS)], &high[..high.len().min(LOOKS)]);
    let wrong = |offset: usize| {
        low.iter().zip(high.iter().cycle().skip(offset)).filter(|(low, high)| low > high)
    };
    if wrong(0).nth(4).is_some() || wrong(1).count() < LEAST_SHUFFLED {
        return None;
    }
    let mut slacks = Vec::from_iter(
        low.iter().zip(high).map(|(low, high)| high - low).filter(|slack| !slack.is_nan()),
    );
    slacks.sort_by(f64::total_cmp);
    slacks.get(slacks.len() / 2).copied()
}

/// Whether the differences end at a wall, or far from zero. Those of numbers that merely go together thin out, and
/// the next row may be out of order.
fn has_wall(sum: &Sum, evidence: &Evidence) -> bool {
    let mut slacks = slacks(sum, evidence);
    slacks.sort_by(f64::total_cmp);
    let at = |share: f64| slacks[(share * slacks.len() as f64) as usize];
    slacks.len() >= LEAST_NUMBERS
        && (at(0.05) - at(0.0) <= 0.4 * (at(0.5) - at(0.05)) || 2.0 * at(0.0) >= at(0.5))
}

/// `sum` less the one more column that leaves the most regular remainder, as fare and tip leave a total's surcharges.
fn with_part(sum: &Sum, numbers: &[usize], evidence: &Evidence) -> Option<Sum> {
    let total = sum.terms[sum.terms.len() - 1].0;
    let cost = |sum: &Sum| {
        entropy(&slacks(sum, evidence), precision(&evidence.schema.columns[total].notation))
    };
    let is_part = |&&place: &&usize| {
        let own = evidence.profile(place);
        own.counts[0].0 >= 0.0
            && own.unit >= evidence.profile(total).unit
            && sum.terms.iter().all(|term| term.0 != place)
    };
    let longer = numbers.iter().filter(is_part).map(|&place| {
        let mut longer = sum.clone();
        longer.terms.insert(sum.terms.len() - 1, (place, -1.0));
        longer
    });
    let kept =
        longer.filter(|longer| evidence.tally(&Rule::Sum(longer.clone()), MISTAKES[1]).is_some());
    let (least, best) = kept
        .take(MOST_TOTALS)
        .map(|longer| (cost(&longer), longer))
        .min_by(|a, b| a.0.total_cmp(&b.0))?;
    (least < cost(sum) - GAIN && has_wall(&best, evidence)).then_some(best)
}

pub(super) fn find(found: &mut Found) {
    let (evidence, numbers) = (found.evidence, found.numbers());
    let kind = |place: usize| std::mem::discriminant(&evidence.schema.columns[place].notation);
    let places = [evidence.dates(), numbers.clone()].concat();
    let is_given = |place: usize| found.steps.is_some_and(|steps| steps.is_given(place));
    let parts = Vec::from_iter(numbers.iter().copied().filter(|&place| !is_given(place)));
    let mut pairs = map_ranges(places.len(), 1, |high| {
        let high = places[high.start];
        let lows = places.iter().filter(|&&low| low != high && kind(low) == kind(high));
        Vec::from_iter(
            lows.filter_map(|&low| Some((screened([low, high], evidence)?, [low, high]))),
        )
    })
    .concat();
    // The closest pairs come first, and the others then follow from them.
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let width = evidence.schema.width();
    let (mut below, mut tied) = (Precedence::new(width), Vec::from_iter(0..width));
    for places in found.list.iter().filter(|rule| rule.is_equation()).map(Rule::places) {
        let groups = Vec::from_iter(places.iter().map(|&place| tied[place]));
        tied.iter_mut().filter(|group| groups.contains(group)).for_each(|group| *group = groups[0]);
    }
    let (mut count, mut tried) = (0, 0);
    for (_, [low, high]) in pairs {
        // Numbers in one equation are in order because of the range of its other terms.
        let are_dates = evidence.pattern(low).is_some();
        if !are_dates && tied[low] == tied[high] || below.follows(&[high], low) {
            continue;
        }
        let mut sum = order([low, high]);
        tried += 1;
        if count == MOST_ORDERS || tried > 8 * MOST_ORDERS {
            break;
        }
        if !evidence.supports(&Rule::Sum(sum.clone()), MISTAKES[usize::from(!are_dates)])
            || !are_dates && !has_wall(&sum, evidence)
        {
            continue;
        }
        if !are_dates && count < MOST_TOTALS && evidence.profile(low).counts[0].0 >= 0.0 {
            let longer = std::iter::successors(Some(sum), |sum| with_part(sum, &parts, evidence));
            let is_own = found.steps.is_none_or(|steps| !steps.is_given(low.max(high)));
            sum =
                longer.take(if is_own { MOST_PARTS } else { 1 }).last().expect("the order itself");
        }
        let parts =
            Vec::from_iter(sum.terms.iter().map(|term| term.0).filter(|&place| place != high));
        let rule = Rule::Sum(sum);
        if found.steps.is_some_and(|steps| !steps.admits(&rule, evidence)) {
            continue;
        }
        count += usize::from(found.add(rule));
        // A column with gaps passes no order on to those above it.
        let is_whole =
            |place: usize| !evidence.profile(place).cells.iter().any(|cell| cell.is_nan());
        if parts.iter().all(|&part| is_whole(part)) {
            below.put(high, &parts);
        }
    }
}
