//! Finding cells that do not apply, and values that one value of another column fixes.

use dgm_core::map_ranges;
use dgm_core::marginal::roundest_between;

use super::{Evidence, Found};
use crate::rules::{Implication, Rule, Test, pooled_level};

/// A premise must hold in so many rows to empty a cell, and in so many to fix its value.
const LEAST_EMPTIED: usize = 8;
const LEAST_FIXED: usize = 100;
/// A number with at most so many values is tested for each of them.
const FEW: usize = 12;
/// Values are fixed among so many categories.
const MOST_CATEGORIES: usize = 64;

/// A test of a key, how many rows pass it, and the share of gaps in the rows most like those.
type Premise = (Test, f64, usize, f64);

fn share_of_gaps(gaps: usize, rows: usize) -> f64 {
    (gaps as f64 + 0.5) / (rows as f64 + 1.0)
}

/// The values of `key` at which `result` is always empty.
fn emptying_values(key: usize, result: usize, evidence: &Evidence) -> Vec<Premise> {
    let (own, results) = (evidence.profile(key), &evidence.profile(result).cells);
    let common = |&index: &usize| own.counts[index].1 >= LEAST_EMPTIED;
    let (mut present, mut left) =
        (vec![0; own.counts.len()], (0..own.counts.len()).filter(common).count());
    for (cell, _) in
        own.cells.iter().zip(results).filter(|(cell, result)| !(*cell + *result).is_nan())
    {
        let index = own.counts.partition_point(|value| value.0 < *cell);
        left -= usize::from(present[index] == 0 && common(&index));
        present[index] += 1;
        if left == 0 {
            return Vec::new();
        }
    }
    let (empty, others): (Vec<_>, Vec<_>) =
        (0..present.len()).filter(common).partition(|&index| present[index] == 0);
    let shares = others
        .iter()
        .map(|&index| share_of_gaps(own.counts[index].1 - present[index], own.counts[index].1));
    let most = shares.reduce(f64::max).unwrap_or(1.0);
    let values = empty.into_iter().map(|index| own.counts[index]);
    let values = values.filter(|value| Some(value.0) != pooled_level(evidence.schema, key));
    values.map(|(value, count)| (Test::Is, value, count, most)).collect()
}

/// The ends of the range of `key` in which `result` is always empty.
fn emptying_ends(key: usize, result: usize, evidence: &Evidence) -> Vec<Premise> {
    let (own, results) = (evidence.profile(key), &evidence.profile(result).cells);
    let of_end = |(test, sign): (Test, f64)| {
        let rows =
            own.cells.iter().zip(results).map(|(cell, result)| (sign * cell, result.is_nan()));
        let rows = rows.filter(|row| !row.0.is_nan());
        let first =
            rows.clone().filter(|row| !row.1).fold(f64::INFINITY, |least, row| least.min(row.0));
        let count = Some(rows.clone().filter(|row| row.0 < first).count())
            .filter(|&count| count >= LEAST_EMPTIED)?;
        let mut sorted = Vec::from_iter(rows);
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (last, next) = (sorted[count - 1].0, &sorted[count..sorted.len().min(2 * count)]);
        let holders = evidence.data.cells(key).filter(|&cell| cell == sign * last).count();
        let is_public = evidence.people.may_keep(evidence.data.cells(key))(sign * last, holders);
        let threshold = if is_public { last } else { roundest_between(last, next.first()?.0) };
        let share = share_of_gaps(next.iter().filter(|row| row.1).count(), next.len());
        Some((test, sign * threshold + 0.0, count, share))
    };
    [(Test::AtMost, 1.0), (Test::AtLeast, -1.0)].into_iter().filter_map(of_end).collect()
}

/// Whether the rows at which `rule` applies are enough people for its value to be kept.
fn is_public(rule: &Implication, evidence: &Evidence) -> bool {
    let cells = evidence.data.cells(rule.key);
    let holders = cells.clone().filter(|&cell| cell == rule.threshold).count();
    rule.test != Test::Is || evidence.people.may_keep(cells)(rule.threshold, holders)
}

fn find_absent(found: &mut Found) {
    let evidence = found.evidence;
    let has_gaps = |place: &usize| {
        let gaps = evidence.profile(*place).cells.iter().filter(|cell| cell.is_nan());
        gaps.count() >= LEAST_EMPTIED && evidence.sentinels.iter().all(|own| own.0 != *place)
    };
    let (keys, results) =
        (found.places.clone(), Vec::from_iter(found.places.iter().copied().filter(has_gaps)));
    let of_result = |result: usize| {
        let mut candidates = Vec::new();
        for &key in keys.iter().filter(|&&key| key != result) {
            let premises =
                match evidence.is_category(key) || evidence.profile(key).counts.len() <= FEW {
                    true => emptying_values(key, result, evidence),
                    false => emptying_ends(key, result, evidence),
                };
            let sure = premises.into_iter().filter(|&(.., count, share)| {
                evidence.is_significant(-(count as f64) * share.ln(), 2)
            });
            candidates.extend(sure.map(|(test, threshold, count, _)| {
                (count, Implication { key, test, threshold, result, value: None })
            }));
        }
        candidates.sort_by_key(|(count, rule)| {
            (std::cmp::Reverse(*count), !evidence.is_category(rule.key))
        });
        candidates
    };
    for candidates in map_ranges(results.len(), 1, |index| of_result(results[index.start])) {
        let mut kept: Vec<Implication> = Vec::new();
        for (count, rule) in candidates {
            let new = evidence.each_row().filter(|row| {
                rule.applies(row)
                    && !kept.iter().any(|own| own.applies(row) || row[own.key].is_nan())
            });
            if 10 * new.count() > count
                && is_public(&rule, evidence)
                && found.add(Rule::Implication(rule.clone()))
            {
                kept.push(rule);
            }
        }
    }
}

/// Whether the `kept` rules lead from the premise of `rule` to its conclusion.
fn follows(rule: &Implication, kept: &[Implication]) -> bool {
    let mut known = vec![(rule.key, Some(rule.threshold))];
    while let Some(next) = kept.iter().find(|own| {
        known.contains(&(own.key, Some(own.threshold))) && !known.contains(&(own.result, own.value))
    }) {
        known.push((next.result, next.value));
    }
    known.contains(&(rule.result, rule.value))
}

fn find_fixed(found: &mut Found) {
    let evidence = found.evidence;
    let is_free =
        |&place: &usize| evidence.is_category(place) && !found.precedence.is_result[place];
    let categories =
        Vec::from_iter(found.places.iter().copied().filter(is_free).take(MOST_CATEGORIES));
    let mut kept = Vec::new();
    // Pairs with the first category come first, so that it is the hub of those that mirror each other.
    let pairs = (0..categories.len())
        .flat_map(|a| (a + 1..categories.len()).flat_map(move |b| [[a, b], [b, a]]));
    for [key, result] in Vec::from_iter(pairs.map(|pair| pair.map(|index| categories[index]))) {
        let (keys, results) = (evidence.profile(key), evidence.profile(result));
        for &(threshold, _) in keys.counts.iter().filter(|own| own.1 >= LEAST_FIXED) {
            let both = evidence.data.cells(key).zip(evidence.data.cells(result));
            let mut values = both
                .filter(|&(cell, value)| cell == threshold && !value.is_nan())
                .map(|(_, value)| value);
            let (Some(value), mut count) = (values.next(), 1) else { continue };
            if !values.all(|other| {
                count += 1;
                other == value
            }) {
                continue;
            }
            let share = results.marginal.log_prob(value).exp();
            let rule = Implication { key, test: Test::Is, threshold, result, value: Some(value) };
            let is_pooled = [(key, threshold), (result, value)]
                .iter()
                .any(|&(place, level)| pooled_level(evidence.schema, place) == Some(level));
            let is_sure = count >= LEAST_FIXED
                && share < 0.6
                && evidence.is_significant(-(count as f64) * share.ln(), 4);
            if is_sure
                && !is_pooled
                && !follows(&rule, &kept)
                && is_public(&rule, evidence)
                && found.add(Rule::Implication(rule.clone()))
            {
                kept.push(rule);
            }
        }
    }
}

pub(super) fn find(found: &mut Found) {
    find_absent(found);
    find_fixed(found);
}
