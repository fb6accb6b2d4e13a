//! Finding a column that others fix: a functional dependency.

use std::collections::HashMap;

use dgm_core::map_ranges;
use dgm_data::Field;

use super::{Evidence, Found};
use crate::copies::digest;
use crate::rules::{Lookup, Operand, Rule, compare, pooled_level};

/// The pairs of rows with one key on which a candidate is tried.
const LOOKS: usize = 2048;
/// Two keys together are tried among so many columns.
const MOST_PAIRED: usize = 24;
/// The share of rows that may disagree with their key's value, of those that would by chance.
const MISTAKES: f64 = 0.005;
const FIELDS: [Field; 6] =
    [Field::Year, Field::Month, Field::Day, Field::Week, Field::Weekday, Field::Hour];

/// Pairs of rows that have the same `keys`, and how many different keys there are.
fn alike(keys: &[Operand], evidence: &Evidence) -> (Vec<[usize; 2]>, usize) {
    let pooled = Vec::from_iter(keys.iter().map(|key| pooled_level(evidence.schema, key.place)));
    let (mut last, mut pairs) = (HashMap::new(), Vec::new());
    for (index, row) in evidence.each_row().enumerate() {
        let values = keys.iter().map(|key| key.of(row[key.place], evidence.schema));
        if values
            .clone()
            .zip(&pooled)
            .all(|(value, pooled)| !value.is_nan() && Some(value) != *pooled)
        {
            pairs.extend(last.insert(digest(values), index).map(|earlier| [earlier, index]));
        }
    }
    pairs.truncate(LOOKS);
    (pairs, last.len())
}

/// Whether `result` is the same in each of these `pairs` of rows, and would not be by chance.
fn agrees(
    result: usize,
    pairs: &[[usize; 2]],
    columns: usize,
    evidence: &Evidence,
    coincidence: f64,
) -> bool {
    let cells = &evidence.profile(result).cells;
    let (mut same, mut different) = (0.0, 0.0);
    for [a, b] in
        pairs.iter().map(|pair| pair.map(|row| cells[row])).filter(|[a, b]| !(a + b).is_nan())
    {
        *(if a == b { &mut same } else { &mut different }) += 1.0;
        if different > 3.0 + 4.0 * MISTAKES * same * (1.0 - coincidence) {
            return false;
        }
    }
    let surprise = -same * coincidence.max(1e-3).ln() - different * (same + different).ln();
    same >= 10.0 && evidence.is_significant(surprise, columns)
}

/// The usual `result` for each value of the `keys` that enough people have, from all the rows. With it come how many rows
/// have such keys, and how many of those have another result.
pub(super) fn tabulated(
    keys: Vec<Operand>,
    result: usize,
    evidence: &Evidence,
) -> (Lookup, [usize; 2]) {
    let (data, schema) = (evidence.data, evidence.schema);
    let operands = Vec::from_iter(keys.iter().copied().chain([result.into()]));
    let values =
        |row: usize| operands.iter().map(move |own| own.of(data.cell(row, own.place), schema));
    let pooled =
        Vec::from_iter(keys.iter().map(|key| pooled_level(schema, key.place)).chain([None]));
    let id = |row: usize| {
        let is_whole = values(row)
            .zip(&pooled)
            .all(|(value, pooled)| !value.is_nan() && Some(value) != *pooled);
        if is_whole { (digest(values(row)) >> 11) as f64 } else { f64::NAN }
    };
    let ids = Vec::from_iter((0..data.rows()).map(id));
    let mut counts = HashMap::new();
    for (row, id) in ids.iter().enumerate().filter(|(_, id)| !id.is_nan()) {
        counts.entry(id.to_bits()).or_insert((row, 0)).1 += 1;
    }
    let mut all = Vec::from_iter(
        counts.into_values().map(|(row, count)| (Vec::from_iter(values(row)), count, ids[row])),
    );
    all.sort_by(|a, b| compare(&a.0, b.0.iter().copied()));
    let may_keep = evidence.people.may_keep(ids.iter().copied());
    let (mut entries, mut covered, mut others) = (Vec::new(), 0, 0);
    for alike in all.chunk_by(|a, b| a.0[..keys.len()] == b.0[..keys.len()]) {
        let (entry, count, id) = alike.iter().max_by_key(|own| own.1).expect("a row");
        if *count > 1 && may_keep(*id, *count) {
            let total = alike.iter().map(|own| own.1).sum::<usize>();
            (covered, others) = (covered + total, others + total - count);
            entries.push(entry.clone());
        }
    }
    (Lookup { keys, result, entries }, [covered, others])
}

pub(super) fn find(found: &mut Found) {
    let evidence = found.evidence;
    let coincidences =
        Vec::from_iter(found.places.iter().map(|&place| evidence.profile(place).coincidence()));
    let recurring = Vec::from_iter(found.places.iter().copied().filter(|&place| {
        let own = evidence.profile(place);
        10 * own.counts.len() < 9 * own.counts.iter().map(|value| value.1).sum::<usize>()
    }));
    let parts = evidence
        .dates()
        .into_iter()
        .flat_map(|place| FIELDS.map(|field| vec![Operand { place, field: Some(field) }]));
    let mut paired = recurring.clone();
    paired.sort_by_key(|&place| !evidence.is_category(place));
    paired.truncate(MOST_PAIRED);
    let pairs = (0..paired.len())
        .flat_map(|b| (0..b).map(move |a| [a, b]))
        .map(|pair| pair.map(|index| paired[index].into()).into());
    let keys: Vec<Vec<Operand>> =
        recurring.iter().map(|&place| vec![place.into()]).chain(parts).chain(pairs).collect();
    let mut candidates = map_ranges(keys.len(), 1, |index| {
        let (own, (pairs, count)) = (&keys[index.start], alike(&keys[index.start], evidence));
        let is_fixed = |&(&result, &coincidence): &(&usize, &f64)| {
            own.iter().all(|key| key.place != result)
                && agrees(result, &pairs, own.len() + 1, evidence, coincidence)
        };
        // The simplest explanation of a column comes first: one key, a category, and few values.
        let is_number = |key: &Operand| !evidence.is_category(key.place) && key.field.is_none();
        let rank = (own.len(), own.iter().any(is_number), count, index.start);
        Vec::from_iter(
            found
                .places
                .iter()
                .zip(&coincidences)
                .filter(is_fixed)
                .map(|(&result, _)| (rank, result)),
        )
    })
    .concat();
    candidates.sort_unstable();
    for ((_, by_number, _, index), result) in candidates {
        let places = Vec::from_iter(keys[index].iter().map(|key| key.place));
        if found.precedence.is_result[result] || found.precedence.follows(&places, result) {
            continue;
        }
        let (lookup, [covered, others]) = tabulated(keys[index].clone(), result, evidence);
        let chance = 1.0 - evidence.profile(result).coincidence();
        let is_whole = |&row: &usize| {
            places.iter().chain([&result]).all(|&place| !evidence.data.cell(row, place).is_nan())
        };
        let present = (0..evidence.data.rows()).filter(is_whole).count();
        let varies = lookup.entries.iter().any(|entry| entry.last() != lookup.entries[0].last());
        // A number tells much of any column that goes with it, so it must tell all, and of nearly every row.
        let (least, mistakes) = if by_number { (0.95, 0.0) } else { (0.5, MISTAKES) };
        if varies
            && covered as f64 >= least * present as f64
            && others as f64 <= mistakes * chance * covered as f64
        {
            found.add(Rule::Lookup(lookup));
        }
    }
}
