//! Finding one-hot groups.

use dgm_data::{Data, Notation};

use super::Found;
use crate::rules::Rule;

/// Groups are looked for among the first so many columns of 0 and 1.
const MOST_COLUMNS: usize = 4096;
/// Independent columns would have had two 1s in this many rows, at least, for each column of a group that may be
/// empty, and in a group as a whole.
const CLASHES_EACH: f64 = 10.0;
const CLASHES: f64 = 14.0;

/// Some rows, as bits.
#[derive(Clone)]
struct RowSet(Vec<u64>);

impl RowSet {
    fn of(cells: impl Iterator<Item = bool>, rows: usize) -> Self {
        let mut words = vec![0; rows.div_ceil(64)];
        cells
            .enumerate()
            .for_each(|(row, is_in)| words[row / 64] |= u64::from(is_in) << (row % 64));
        Self(words)
    }

    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(own, theirs)| own & theirs != 0)
    }

    fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, theirs)| *own |= theirs);
    }

    fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }
}

/// A column of 0 and 1.
struct Bits {
    place: usize,
    ones: RowSet,
    /// The rows that have a 1 or a gap.
    not_zeros: RowSet,
}

/// The groups of columns in which no row has two 1s, each with whether some row has none.
pub fn one_hot_groups(data: &Data) -> Vec<(Vec<usize>, bool)> {
    let rows = data.rows();
    let is_binary = |&place: &usize| {
        matches!(data.schema().columns[place].notation, Notation::Number(_))
            && data.cells(place).all(|cell| cell == 0.0 || cell == 1.0 || cell.is_nan())
            && [0.0, 1.0].iter().all(|bit| data.cells(place).any(|cell| cell == *bit))
    };
    let read = |place: usize| Bits {
        place,
        ones: RowSet::of(data.cells(place).map(|cell| cell == 1.0), rows),
        not_zeros: RowSet::of(data.cells(place).map(|cell| cell != 0.0), rows),
    };
    let mut left = Vec::from_iter((0..data.width()).filter(is_binary).take(MOST_COLUMNS).map(read));
    let (mut groups, tried) = (Vec::new(), (left.len() as f64).ln());
    while !left.is_empty() {
        // Neighbours are tried first, so a whole group is complete before a rare column of another can join it.
        let (mut members, mut ones, mut covered) =
            (vec![0], left[0].ones.clone(), left[0].not_zeros.clone());
        for (index, bits) in left.iter().enumerate().skip(1) {
            if !ones.meets(&bits.ones) {
                members.push(index);
                ones.join(&bits.ones);
                covered.join(&bits.not_zeros);
            }
        }
        let is_optional = covered.count() < rows;
        let clashes = |index: usize, total: usize| {
            let own = left[index].ones.count();
            (own * (total - own)) as f64 / rows as f64
        };
        let mut total = ones.count();
        while let Some(weak) = members
            .iter()
            .rposition(|&index| is_optional && clashes(index, total) < CLASHES_EACH + tried)
        {
            total -= left[members.remove(weak)].ones.count();
        }
        let surprise = members.iter().map(|&index| clashes(index, total)).sum::<f64>()
            / if is_optional { 2.0 } else { 1.0 };
        if members.len() < 2 || surprise < CLASHES + tried {
            members = vec![0];
        } else {
            groups.push((members.iter().map(|&index| left[index].place).collect(), is_optional));
        }
        members.iter().rev().for_each(|&index| drop(left.remove(index)));
    }
    groups
}

pub(super) fn find(found: &mut Found) {
    let stated = Vec::from_iter(found.list.iter().flat_map(Rule::places));
    for (places, is_optional) in one_hot_groups(found.evidence.data) {
        if !places.iter().any(|place| stated.contains(place)) {
            found.add(Rule::OneHot { places, is_optional });
        }
    }
}
