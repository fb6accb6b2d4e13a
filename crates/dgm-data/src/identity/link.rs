//! Columns that identify people only in that they go one to one with a column that is known to.

use std::collections::HashSet;

use super::Keys;
use super::{Forms, Header, Identity, Topic};
use crate::{Data, Notation};

/// So many rows are compared.
const MOST_ROWS: usize = 100_000;
/// One value in so many may break the pairing, as when two people share a name.
const EXCEPTIONS: usize = 10;
/// Numbers go one to one by chance unless people recur, at least so often in all.
const LEAST_REPEATS: usize = 5;

fn count(cells: impl Iterator<Item = [f64; 2]>) -> usize {
    HashSet::<_>::from_iter(cells.map(|pair| pair.map(f64::to_bits))).len()
}

/// How many different values there are, gaps aside.
pub fn count_different(cells: &[f64]) -> usize {
    count(cells.iter().filter(|cell| !cell.is_nan()).map(|&cell| [cell; 2]))
}

/// Whether nearly every value of each goes with one value of the other, for most of the people.
pub fn are_one_to_one(people: &[f64], other: &[f64], least_repeats: usize) -> bool {
    let people = &people[..people.len().min(MOST_ROWS)];
    let pairs = || {
        people.iter().zip(other).map(|(&a, &b)| [a, b]).filter(|pair| !(pair[0] + pair[1]).is_nan())
    };
    let [both, left, right] = [[0, 1], [0, 0], [1, 1]]
        .map(|sides| count(pairs().map(|pair| sides.map(|side| pair[side]))));
    left > 1
        && 2 * left > count_different(people)
        && EXCEPTIONS * (both - left.min(right)) <= both
        && pairs().count() >= both + least_repeats
}

/// Makes an identifier of each such column among those at `open`, whose types nobody has given.
pub fn link(data: &mut Data, open: impl Iterator<Item = usize>) {
    let known = data.keys.len();
    for place in open.filter(|_| known > 0) {
        let name = data.schema.name(place);
        let (topic, cells) =
            (Header::of(&name).topic, Vec::from_iter(data.cells(place).take(MOST_ROWS)));
        let mut forms = Forms::default();
        let present = || cells.iter().copied().filter(|cell| !cell.is_nan());
        let (column, different) = (&data.schema.columns[place], count_different(&cells));
        present().take(100).for_each(|cell| forms.push(&data.schema.spell(place, cell)));
        let least_repeats = match &column.notation {
            Notation::Category(_) => 0,
            // A salary goes one to one too. A key counts the people, or has a fixed number of digits.
            Notation::Number(style) if style.unit.is_none() && topic != Topic::Measure => {
                let is_dense = present().fold(0.0, f64::max) <= 2.0 * different as f64;
                let is_key = is_dense || forms.have_one_length() && forms.have_digits(3);
                if !is_key || present().any(|cell| cell < 0.0 || cell.fract() != 0.0) {
                    continue;
                }
                LEAST_REPEATS
            }
            _ => continue,
        };
        let is_partner = |keys: &&Keys| are_one_to_one(&keys.cells, &cells, least_repeats);
        let Some(partner) =
            data.keys[..known].iter().filter(is_partner).max_by_key(|keys| keys.identifies)
        else {
            continue;
        };
        let (identifies, unique) = (partner.identifies, different == present().count());
        let reason = format!("it goes one to one with `{}`", partner.name);
        data.keys.push(Keys { name, identifies, is_label: false, cells: data.column(place) });
        data.values.renumber(place, |_| 0);
        let column = &mut data.schema.columns[place];
        column.identity = Some(Identity { identifies, reason, stand_in: forms.stand_in(), unique });
        column.notation = Notation::Id;
    }
}
