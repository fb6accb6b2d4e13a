//! Telling a header from a first row of data. To take either for the other would lose a row, or spoil a column.

use super::csv::Line;
use crate::notation::{Gaps, date, number};
use crate::schema::same_name;
use crate::{Decimals, Notation, Schema};

/// `rest` is some of the lines after `first`.
pub fn is_header(first: &Line, rest: &[&Line], like: Option<&Schema>) -> bool {
    if let Some(like) = like {
        let names = Vec::from_iter(first.cells().map(same_name));
        if like
            .names
            .as_ref()
            .is_some_and(|wanted| wanted.iter().all(|name| names.contains(&same_name(name))))
        {
            return true;
        }
    }
    let (mut numbers, mut has_name) = (Vec::new(), false);
    for (place, cell) in first.cells().enumerate() {
        let recurs = || {
            let is_known = |like: &Schema| matches!(like.columns.get(place).map(|column| &column.notation), Some(Notation::Category(levels)) if levels.find(cell).is_some());
            let is_same = |line: &&Line| {
                place < line.len && line.cell(place) == cell && !line.cells().eq(first.cells())
            };
            like.is_some_and(is_known) || rest.iter().any(is_same)
        };
        match number::parse_either(cell, false) {
            Some(number) if number.decimals != Decimals::Exactly(0) => return false,
            Some(number) => numbers.push(number.value),
            None if Gaps::default().among_numbers(cell) || cell.parse::<f64>().is_ok() => {}
            None if date::might_be(cell)
                && date::KNOWN.iter().any(|pattern| pattern.parse(cell).is_some()) => {}
            None => has_name |= !recurs(),
        }
    }
    has_name && could_be_names(&numbers)
}

/// Years, or a count from zero, or a series.
fn could_be_names(numbers: &[f64]) -> bool {
    let is_monotonic = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
    match numbers {
        _ if numbers.iter().all(|number| (1800.0..2200.0).contains(number)) => is_monotonic,
        [only] => *only == 0.0,
        [first, second] => first + 1.0 == *second,
        _ => is_monotonic,
    }
}
