//! Finding signed sums, and the parts of a whole.

use std::collections::BTreeSet;

use dgm_core::{Rng, laws, map_ranges};

use super::evidence::count_each;
use super::{Evidence, Found, MISTAKES};
use crate::rules::{Relation, Rule, Sum};

/// Sums of two columns that are sorted, over all the rounds.
const WORK: usize = 3_000_000;
const MOST_ROUNDS: usize = 96;
/// The rows that each round probes, in turn. Many rows tell small whole numbers apart, and few get past gaps and rounding.
const PROBES: [usize; 6] = [32, 4, 8, 4, 4, 4];
/// Sums that agree with more than so many others say nothing.
const MOST_ALIKE: usize = 12;
const MOST_CANDIDATES: usize = 1000;
/// The rows on which a candidate is first tried.
const LOOKS: usize = 48;

/// Columns in rising order, each with its sign. The first is positive.
type Signed = Vec<(usize, i8)>;

fn signed(mut terms: Signed) -> Signed {
    terms.sort_unstable();
    let sign = terms[0].1;
    terms.into_iter().map(|(place, own)| (place, own * sign)).collect()
}

/// The sums of up to four columns that are constant over one round's rows. Each column is projected on a direction
/// that ignores constants, and then sums of two meet in the middle (Horowitz and Sahni, 1974).
fn meeting(round: usize, numbers: &[usize], evidence: &Evidence) -> Vec<Signed> {
    let rng = &mut Rng::seeded(round as u64);
    let rows = rng.choose(PROBES[round % PROBES.len()], evidence.rows.nrows());
    let direction = laws::normal::<f64>([rows.len()], rng);
    let project = |&place: &usize| {
        let cells = &evidence.profile(place).cells;
        let terms = rows
            .iter()
            .zip(direction.values())
            .map(|(&row, weight)| weight * (cells[row] - cells[rows[0]]));
        (terms.sum::<f64>(), place as u32)
    };
    let columns = Vec::from_iter(numbers.iter().map(project).filter(|column| column.0.is_normal()));
    let mut halves = Vec::new();
    for (index, &(x, a)) in columns.iter().enumerate() {
        halves.push((x, a, a, 0_i8));
        halves.extend(
            columns[..index].iter().flat_map(|&(y, b)| [(x + y, a, b, 1), (x - y, a, b, -1)]),
        );
    }
    halves.sort_unstable_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
    let terms = |&(value, a, b, sign): &(f64, u32, u32, i8), side: i8| {
        let side = if value < 0.0 { -side } else { side };
        [(a as usize, side), (b as usize, side * sign)].into_iter().filter(|term| term.1 != 0)
    };
    let alike = halves.chunk_by(|a, b| b.0.abs() - a.0.abs() <= 1e-9 * b.0.abs());
    let pairs = alike.filter(|alike| (2..=MOST_ALIKE).contains(&alike.len())).flat_map(|alike| {
        (1..alike.len())
            .flat_map(move |second| (0..second).map(move |first| [&alike[first], &alike[second]]))
    });
    let sums =
        pairs.map(|[first, second]| signed(terms(first, 1).chain(terms(second, -1)).collect()));
    let sums = sums.filter(|terms| terms.is_sorted_by(|a, b| a.0 < b.0));
    sums.take(20 * MOST_CANDIDATES)
        .filter(|terms| tried(terms, evidence).is_some())
        .take(MOST_CANDIDATES)
        .collect()
}

/// The runs of five or more neighbouring columns that often add up to a constant, or to the column at either end.
fn runs(numbers: &[usize], evidence: &Evidence) -> Vec<Signed> {
    let rows = Vec::from_iter(evidence.each_row().take(LOOKS / 2));
    let from = |first: usize| {
        let (mut sums, mut runs) = (vec![0.0; rows.len()], Vec::new());
        for last in first..numbers.len() {
            sums.iter_mut().zip(&rows).for_each(|(sum, row)| *sum += row[numbers[last]]);
            for total in [None, Some(first), Some(last)].into_iter().filter(|_| last >= first + 4) {
                let less = |row: &[f64]| total.map_or(0.0, |total| 2.0 * row[numbers[total]]);
                let values = sums.iter().zip(&rows).map(|(sum, row)| (sum - less(row)) as f32);
                let values = values.filter(|value| !value.is_nan());
                let repeats = values
                    .clone()
                    .zip(values.clone().skip(1))
                    .filter(|(a, b)| (a - b).abs() < 1e-6);
                if 8 * repeats.count() >= values.count().max(1) {
                    let sign = |index: usize| if Some(index) == total { -1 } else { 1 };
                    runs.push(signed(
                        (first..=last).map(|index| (numbers[index], sign(index))).collect(),
                    ));
                }
            }
            if runs.len() > MOST_ALIKE {
                break;
            }
        }
        runs
    };
    map_ranges(numbers.len(), 1, |first| from(first.start)).concat()
}

/// `terms`, with their commonest sum as the constant, if a quarter of the first rows have it.
fn tried(terms: &Signed, evidence: &Evidence) -> Option<Sum> {
    let terms = Vec::from_iter(terms.iter().map(|&(place, sign)| (place, f64::from(sign))));
    let roundings = terms.iter().map(|term| evidence.profile(term.0));
    let unit = roundings.map(|own| if own.unit > 0.0 { own.unit } else { 20.0 * own.rounding() });
    let scale = unit.fold(f64::INFINITY, f64::min).recip();
    let mut sum = Sum::new(terms, 0.0, Relation::Equal);
    let values =
        evidence.each_row().take(16 * LOOKS).map(|row| (sum.value(row)[0] * scale).round());
    let counts = count_each(values.filter(|value| !value.is_nan()).take(LOOKS));
    let &(commonest, count) = counts.iter().max_by_key(|own| own.1)?;
    (sum.constant, sum.tolerance) = (0.0 - commonest / scale, 0.5 / scale);
    (4 * count >= counts.iter().map(|own| own.1).sum::<usize>().max(12)).then_some(sum)
}

/// `sum` with one more column that mends most of the rows that break it. A column that is mostly zero is found so.
fn extended(sum: &Sum, numbers: &[usize], evidence: &Evidence) -> Option<Sum> {
    let breaking =
        Vec::from_iter(evidence.each_row().filter(|row| sum.holds(row) == Some(false)).take(16));
    let values = Vec::from_iter(breaking.iter().map(|row| sum.value(row)[0]));
    let mends = |&(place, sign): &(usize, f64)| {
        let errors = breaking.iter().zip(&values).map(|(row, value)| value + sign * row[place]);
        errors.filter(|error| error.abs() <= sum.tolerance).count()
    };
    let others = numbers.iter().filter(|&&place| sum.terms.iter().all(|term| term.0 != place));
    let best = others.flat_map(|&place| [(place, 1.0), (place, -1.0)]).max_by_key(mends)?;
    let mut longer = sum.clone();
    longer.terms.push(best);
    longer.terms.sort_by_key(|term| term.0);
    let breaks =
        |sum: &Sum| evidence.each_row().filter(|row| sum.holds(row) == Some(false)).count();
    (mends(&best) >= (breaking.len() / 3).max(2) && breaks(&longer) < breaks(sum)).then_some(longer)
}

/// Whether shuffling any one of its columns breaks the rule. One that is nearly always zero could ride on a shorter rule.
pub(super) fn needs_each_column(rule: &Rule, evidence: &Evidence) -> bool {
    let usual = evidence.breaks_by_chance(rule, &[]);
    rule.places().iter().all(|&place| evidence.breaks_by_chance(rule, &[place]) >= 2.0 * usual)
}

/// Keeps `sum` with the least tolerance that the rows bear out: the rounding of its result, or else that of every term.
pub(super) fn add_with_tolerance(found: &mut Found, mut sum: Sum) -> bool {
    let evidence = found.evidence;
    let roundings = Vec::from_iter(
        sum.terms.iter().map(|&(place, weight)| weight.abs() * evidence.profile(place).rounding()),
    );
    let (own, all) = (roundings[roundings.len() - 1], roundings.iter().sum::<f64>());
    let (&(result, weight), others) = sum.terms.split_last().expect("a term");
    let is_whole = others.iter().all(|term| term.1 == weight);
    let is_rounded = evidence.profile(result).unit > 0.0;
    for tolerance in [own, all] {
        sum.tolerance = tolerance;
        sum.choices = if is_rounded { (tolerance / own).round() } else { 1.0 };
        let rule = Rule::Sum(sum.clone());
        // A wide tolerance must not pass off a close relation between coarse numbers as an exact one.
        let least = if is_whole { 0.4 } else { 0.9 };
        // If most rows are half-way between two values, the rule does not say which they have.
        let closer = Rule::Sum(Sum { tolerance: 0.98 * tolerance, ..sum.clone() });
        if evidence.supports(&rule, MISTAKES)
            && evidence.tally(&closer, 0.6).is_some()
            && (tolerance == own || evidence.breaks_by_chance(&rule, &[result]) > least)
            && needs_each_column(&rule, evidence)
        {
            return found.add(rule);
        }
    }
    false
}

/// The ways to solve `sum`, best first. The result is a column with fine and varied values, which has no point masses
/// to lose; and of those, the last.
pub(super) fn solutions(sum: &Sum, evidence: &Evidence) -> Vec<Sum> {
    let profiles = Vec::from_iter(sum.terms.iter().map(|term| evidence.profile(term.0)));
    let finest = profiles.iter().fold(f64::INFINITY, |least, own| least.min(own.unit));
    let most = profiles.iter().fold(0, |most, own| most.max(own.counts.len()));
    let mut order = Vec::from_iter((0..profiles.len()).rev());
    order.sort_by_key(|&index| {
        (profiles[index].unit > finest, 4 * profiles[index].counts.len() < 3 * most)
    });
    order.into_iter().map(|index| sum.solved_for(index)).collect()
}

pub(super) fn find(found: &mut Found) {
    let (evidence, numbers) = (found.evidence, found.numbers());
    let rounds = (WORK / numbers.len().max(1).pow(2)).clamp(3, MOST_ROUNDS);
    let met = map_ranges(rounds, 1, |round| meeting(round.start, &numbers, evidence));
    let all = met.into_iter().flatten().chain(runs(&numbers, evidence));
    let candidates = BTreeSet::from_iter(all.map(|terms| (terms.len(), terms)));
    let candidates = Vec::from_iter(candidates.into_iter().map(|(_, terms)| terms));
    let lengthened = map_ranges(candidates.len(), 64, |some| {
        let lengthened = candidates[some].iter().filter_map(|terms| {
            let sum = tried(terms, evidence)?;
            // Rounding leaves a quarter of the rows exact, but small whole numbers do so by chance.
            let keeps = |offset: usize| {
                let (mut row, count) = (vec![0.0; evidence.rows.ncols()], evidence.rows.nrows());
                let kept = (0..4 * LOOKS).filter(|first| {
                    for (index, &(place, _)) in sum.terms.iter().enumerate() {
                        row[place] = evidence.rows[[(first + offset * index) % count, place]];
                    }
                    sum.holds(&row) == Some(true)
                });
                kept.count()
            };
            let is_promising = keeps(0) > 2 * keeps(1)
                || evidence.tally(&Rule::Sum(sum.clone()), MISTAKES).is_some();
            let longer = |sum: &Sum| extended(sum, &numbers, evidence);
            is_promising
                .then(|| Vec::from_iter(std::iter::successors(Some(sum.clone()), longer).take(8)))
        });
        Vec::from_iter(lengthened)
    });
    for versions in lengthened.into_iter().flatten().take(MOST_CANDIDATES) {
        for sum in versions.iter().rev() {
            let is_free = |sum: &Sum| found.precedence.clone().add(&Rule::Sum(sum.clone()));
            let Some(sum) = solutions(sum, evidence).into_iter().find(is_free) else { break };
            if add_with_tolerance(found, sum) {
                break;
            }
        }
    }
}
