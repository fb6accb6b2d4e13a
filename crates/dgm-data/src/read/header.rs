//! Telling a header from a first row of data. To take either for the other would lose a row, spoil a column, or
//! put someone's name above every sample.

use std::cmp::Ordering;

use super::Problem;
use super::csv::Line;
use crate::identity::{Form, Header};
use crate::notation::{Gaps, date, number};
use crate::schema::same_name;
use crate::{DatePattern, Decimals, Notation, Schema};

/// With fewer cells below it, a column's habits are not known.
const HABIT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Date,
    Identifier,
    Text,
}

fn kind_of(cell: &str) -> Kind {
    if number::parse_either(cell, false).is_some() || cell.parse::<f64>().is_ok() {
        Kind::Number
    } else if date::might_be(cell) && !DatePattern::fitting(cell).is_empty() {
        Kind::Date
    } else if Form::of(cell).is_some_and(|form| form < Form::Street) {
        Kind::Identifier
    } else {
        Kind::Text
    }
}

/// Whether it begins with a capital, has several words, and has digits.
fn shape_of(cell: &str) -> [bool; 3] {
    [
        cell.starts_with(char::is_uppercase),
        cell.contains(' '),
        cell.contains(|c: char| c.is_ascii_digit()),
    ]
}

/// `rest` is some of the lines after `first`. It fails if there is as much to be said for either.
pub fn is_header(first: &Line, rest: &[&Line], like: Option<&Schema>) -> Result<bool, Problem> {
    let names = Vec::from_iter(first.cells().map(same_name));
    let wanted = like.and_then(|like| like.names.as_ref());
    if wanted.is_some_and(|wanted| wanted.iter().all(|name| names.contains(&same_name(name)))) {
        return Ok(true);
    }
    let rest = Vec::from_iter(rest.iter().copied().filter(|line| !line.cells().eq(first.cells())));
    if is_numbered(first, &rest) {
        return Ok(true);
    }
    let (mut numbers, mut has_name, mut stands_out) = (Vec::new(), false, false);
    let (mut for_header, mut for_row) = (0, 0);
    let is_gap = |cell: &str| Gaps::default().among_numbers(cell);
    for (place, cell) in first.cells().enumerate().filter(|(_, cell)| !is_gap(cell)) {
        if let Some(number) = number::parse_either(cell, false) {
            if number.decimals != Decimals::Exactly(0) {
                return Ok(false);
            }
            numbers.push(number.value);
            continue;
        }
        let below = rest.iter().filter(|line| place < line.len).map(|line| line.cell(place));
        let below = Vec::from_iter(below.filter(|cell| !is_gap(cell)));
        let is_known = |like: &Schema| matches!(like.columns.get(place).map(|column| &column.notation), Some(Notation::Category(levels)) if levels.find(cell).is_some());
        if like.is_some_and(is_known) || below.contains(&cell) {
            for_row += 1;
            continue;
        }
        // One column that stands out is enough, and the others may be very many.
        let (kind, few) =
            (kind_of(cell), &below[..below.len().min(if stands_out { 0 } else { HABIT })]);
        let alike = few.iter().filter(|cell| kind_of(cell) == kind).count();
        match kind {
            Kind::Identifier => return Ok(false),
            Kind::Number | Kind::Date => {
                for_row += if 2 * alike > few.len() { first.len } else { 0 }
            }
            Kind::Text if stands_out => {}
            Kind::Text => {
                let [header, row] = votes(cell, &below);
                (for_header, for_row, has_name) = (for_header + header, for_row + row, true);
                stands_out = 5 * alike < few.len();
            }
        }
    }
    if !has_name || !could_be_names(&numbers) {
        return Ok(false);
    }
    // Names that are numbers come in runs, and one alone is like the cells below it.
    for_row += usize::from(numbers.len() == 1);
    match for_header.cmp(&for_row) {
        _ if stands_out || for_row == 0 => Ok(true),
        Ordering::Equal => Err(format!(
            "line {} could be a header or a row; if it is a row, put a header above it, and if not, give the columns plainer names, such as `name` and `type`",
            first.number
        )
        .into()),
        order => Ok(order.is_gt()),
    }
}

/// How much a text that is not among those `below` it speaks for a header, and how much for a row.
fn votes(cell: &str, below: &[&str]) -> [usize; 2] {
    let header = Header::of(cell);
    if header.is_known && header.is_familiar {
        return [3, 0];
    }
    let is_named = matches!(Form::of(cell), Some(Form::Name | Form::GivenName | Form::Street));
    let own = [usize::from(header.is_familiar && !is_named), 2 * usize::from(is_named)];
    if below.len() < HABIT {
        return own;
    }
    let singles =
        below.iter().filter(|cell| below.iter().filter(|other| other == cell).count() == 1);
    let (is_closed, shape) = (10 * singles.count() <= below.len(), shape_of(cell));
    let alike = below.iter().filter(|cell| shape_of(cell) == shape).count();
    let is_like_them = !is_closed && 2 * alike > below.len() && (shape[1] || shape[2]);
    [own[0] + usize::from(is_closed || alike == 0), own[1] + 2 * usize::from(is_like_them)]
}

/// Whether the line is `0,1,2` or `,0,1,2`, as pandas names columns that have no names, over rows that are not like it.
fn is_numbered(first: &Line, rest: &[&Line]) -> bool {
    let start = usize::from(first.len > 1 && first.cell(0).is_empty());
    let counts = |line: &Line, from: usize| {
        line.cells().skip(start).zip(from..).all(|(cell, number)| cell == number.to_string())
    };
    if !counts(first, 0) || rest.is_empty() {
        return false;
    }
    let column = |place: usize| {
        rest.iter().map(move |line| if place < line.len { line.cell(place) } else { "" })
    };
    let is_unlike =
        |place| column(place).all(|cell| !cell.is_empty() && cell.parse::<i64>().is_err());
    let is_index = || {
        std::collections::HashSet::<&str>::from_iter(column(0).filter(|cell| !cell.is_empty()))
            .len()
            == rest.len()
    };
    match (start, first.len) {
        (1, _) => is_index() && (rest.len() > 2 || first.len > 2),
        // A curve may well begin at (0, 1).
        (_, ..=2) => {
            (0..first.len).all(is_unlike) && column(0).all(|cell| kind_of(cell) != Kind::Number)
        }
        (_, width) => {
            (0..width).any(is_unlike) || width > 4 && !counts(rest[0], width) && !counts(rest[0], 1)
        }
    }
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
