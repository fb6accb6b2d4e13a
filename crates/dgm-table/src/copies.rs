//! Rows that are copies of each other, as a join or a second export leaves them.

use dgm_data::{Data, Notation};
use rustc_hash::FxHashMap;

/// A row that has this many times the usual number of copies is a common case in its own right.
const COMMON: usize = 5;

/// A hash of some cells. All gaps are alike.
pub(crate) fn digest(cells: impl Iterator<Item = f64>) -> u64 {
    let bits = cells.map(|cell| if cell.is_nan() { 1 } else { (cell + 0.0).to_bits() });
    bits.fold(1, |hash: u64, bits| {
        let wide = u128::from(hash ^ bits ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
        (wide >> 64) as u64 ^ wide as u64
    })
}

/// For each row, a number from zero that it shares with its copies; `None` if there are no copies. Equal rows are
/// copies if their numbers are too detailed to be equal by chance, and no category names them as a product's code does.
pub(crate) fn groups(data: &Data) -> Option<Vec<usize>> {
    let columns = &data.schema().columns;
    let places =
        Vec::from_iter((0..data.width()).filter(|&place| columns[place].notation.has_values()));
    let hash = |row: usize| digest(places.iter().map(|&place| data.cell(row, place)));
    let mut rows = Vec::from_iter((0..data.rows()).map(|row| (hash(row), row)));
    rows.sort_unstable();
    let mut sets = Vec::from_iter(rows.chunk_by(|a, b| a.0 == b.0));
    let distinct = sets.len();
    if distinct == data.rows() {
        return None;
    }
    let most = COMMON * sets.select_nth_unstable_by_key(distinct / 2, |set| set.len()).1.len();
    // A large table is read far faster in its own order.
    sets.sort_unstable_by_key(|set| set[0].1);
    let repeated = Vec::from_iter(sets.iter().filter(|set| (2..=most).contains(&set.len())));
    let mut details = vec![0.0; repeated.len()];
    for &place in &places {
        let key = |set: &[(u64, usize)]| digest([data.cell(set[0].1, place)].into_iter());
        let mut counts = FxHashMap::from_iter(repeated.iter().map(|set| (key(set), 0_usize)));
        sets.iter().for_each(|set| *counts.get_mut(&key(set)).unwrap_or(&mut 0) += 1);
        for (detail, set) in details.iter_mut().zip(&repeated) {
            *detail += match (&columns[place].notation, counts[&key(set)]) {
                (Notation::Category(_), 1) => f64::NEG_INFINITY,
                (Notation::Category(_), _) => 0.0,
                (_, count) => (distinct as f64 / count as f64).ln(),
            };
        }
    }
    let copied =
        repeated.iter().zip(details).filter(|(_, detail)| *detail > 2.0 * (distinct as f64).ln());
    let firsts = FxHashMap::from_iter(
        copied.flat_map(|(set, _)| set[1..].iter().map(|copy| (copy.1, set[0].1))),
    );
    let (mut groups, mut next) = (Vec::with_capacity(data.rows()), 0..);
    for row in 0..data.rows() {
        groups.push(
            firsts.get(&row).map_or_else(|| next.next().unwrap_or(0), |&first| groups[first]),
        );
    }
    (!firsts.is_empty()).then_some(groups)
}

/// The rows that are not copies of earlier ones; `None` if that is all of them.
pub(crate) fn originals(data: &Data) -> Option<Vec<usize>> {
    let (groups, mut originals) = (groups(data)?, Vec::new());
    for (row, &group) in groups.iter().enumerate() {
        originals.extend((group == originals.len()).then_some(row));
    }
    Some(originals)
}
