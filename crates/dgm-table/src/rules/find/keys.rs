//! Finding columns that are a key together.

use dgm_core::Rng;

use super::Found;
use crate::rules::{Rule, repeats};

/// Keys of two columns are looked for among so many, and of three among so many.
const MOST_PAIRED: usize = 40;
const MOST_TRIPLED: usize = 14;

pub(super) fn find(found: &mut Found) {
    let evidence = found.evidence;
    let is_whole =
        |&place: &usize| evidence.pattern(place).is_some() || evidence.profile(place).unit == 1.0;
    let is_free = |&place: &usize| is_whole(&place) && !found.precedence.is_result[place];
    let mut places = Vec::from_iter(found.places.iter().copied().filter(is_free));
    places.sort_by_key(|&place| !evidence.is_category(place) && evidence.pattern(place).is_none());
    let upto = |most: usize| 0..places.len().min(most);
    let singles = upto(MOST_PAIRED).map(|a| vec![a]);
    let pairs = upto(MOST_PAIRED).flat_map(|b| (0..b).map(move |a| vec![a, b]));
    let triples = upto(MOST_TRIPLED)
        .flat_map(|c| (0..c).flat_map(move |b| (0..b).map(move |a| vec![a, b, c])));
    let (rows, order) = (evidence.data.rows() as f64, Rng::seeded(0).shuffle(evidence.data.rows()));
    let coincidences =
        Vec::from_iter(places.iter().map(|&place| evidence.profile(place).coincidence()));
    let is_key = |indices: &Vec<usize>| {
        let (key, own) = (
            Vec::from_iter(indices.iter().map(|&index| places[index])),
            evidence.profile(places[indices[0]]),
        );
        let chance = match (&key[..], own.numbers()) {
            // A column that never repeats would have, if it fills much of its range.
            (&[place], Some(numbers)) if evidence.pattern(place).is_some() => {
                let [low, high] = numbers.ordinary_range();
                numbers.step().map_or(0.0, |step| step / (high - low + step))
            }
            ([_], _) => 0.0,
            _ => indices.iter().map(|&index| coincidences[index]).product(),
        };
        let present =
            key.iter().map(|&place| 1.0 - evidence.profile(place).marginal.gaps).product::<f64>();
        let expected = chance * (rows * present).powi(2) / 2.0;
        let is_key = evidence.is_significant(expected, key.len())
            && repeats(evidence.data, &key, order.iter()).next().is_none();
        is_key.then_some(key)
    };
    let is_stated = found.list.iter().any(|rule| matches!(rule, Rule::Key(_)));
    if let Some(mut key) = singles
        .chain(pairs)
        .chain(triples)
        .filter(|_| !is_stated)
        .find_map(|indices| is_key(&indices))
    {
        key.sort_unstable();
        found.add(Rule::Key(key));
    }
}
