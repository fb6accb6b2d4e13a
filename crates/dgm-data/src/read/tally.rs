//! What one column's cells show about its type.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::notation::{Gaps, date, number};
use crate::{DatePattern, MAX_LEVELS};

/// Up to this many different values are few.
const FEW: usize = 20;
/// Different dates that are kept, to see how they are padded and whether day and month can be told apart.
const KEPT_DATES: usize = 200;

/// A cell, for a message to name.
#[derive(Clone, Debug)]
pub struct Witness {
    pub line: u64,
    pub shown: String,
}

fn witness(slot: &mut Option<Witness>, cell: &str, line: u64) {
    slot.get_or_insert_with(|| Witness { line, shown: super::shown(cell) });
}

/// The evidence for one decimal mark.
#[derive(Clone, Default)]
pub struct Mark {
    /// A number that can be read only with this mark.
    pub sure: Option<Witness>,
    /// Whether such a number also has its thousands grouped.
    pub grouped: bool,
    /// A number in which this mark could as well group thousands, as in `1,234`.
    pub doubtful: Option<Witness>,
}

/// What the cells are, unless the user says otherwise.
pub enum Verdict {
    Numbers,
    Dates,
    Text,
    Identifiers,
}

#[derive(Default)]
pub struct Tally {
    numbers: usize,
    /// The bits of each different number, while they are few or are whole and have never repeated.
    different_numbers: HashSet<u64>,
    digits_seen: u16,
    is_quantity: bool,
    first_and_last: Option<[f64; 2]>,
    /// The point, and the comma.
    pub marks: [Mark; 2],
    texts: usize,
    /// A hash of each different text.
    different_texts: HashSet<u64>,
    pub first_text: Option<Witness>,
    has_digit_codes: bool,
    pub has_letter_codes: bool,
    dates: usize,
    /// The patterns that fit every date so far.
    pub patterns: Vec<&'static DatePattern>,
    pub kept_dates: Vec<String>,
    /// The ways in which gaps are marked.
    pub gap_marks: Vec<String>,
}

impl Tally {
    pub fn push(&mut self, cell: &str, line: u64, gaps: &Gaps) {
        match *cell.as_bytes() {
            [digit @ b'0'..=b'9'] if self.digits_seen & 1 << (digit - b'0') != 0 => {
                (self.numbers, self.is_quantity) = (self.numbers + 1, true);
                return;
            }
            _ if gaps.among_numbers(cell) => {
                if self.gap_marks.len() < FEW && !self.gap_marks.iter().any(|mark| mark == cell) {
                    self.gap_marks.push(cell.into());
                }
                return;
            }
            [digit @ b'0'..=b'9'] => self.digits_seen |= 1 << (digit - b'0'),
            _ => {}
        }
        let is_code = number::is_code(cell);
        self.has_digit_codes |= is_code;
        match self.read_number(cell, line).filter(|_| !is_code) {
            Some(value) => self.push_number(value),
            None => self.push_text(cell, line),
        }
    }

    fn read_number(&mut self, cell: &str, line: u64) -> Option<f64> {
        let with_point = number::parse(cell, false);
        let has_comma = cell.contains(',');
        // A point can group thousands only if three digits follow it.
        let may_differ = has_comma
            || cell
                .split('.')
                .nth(1)
                .is_some_and(|rest| rest.bytes().take_while(u8::is_ascii_digit).count() == 3);
        let with_comma = if may_differ { number::parse(cell, true) } else { None };
        match (with_point, with_comma) {
            (Some(_), Some(_)) => {
                witness(&mut self.marks[usize::from(has_comma)].doubtful, cell, line)
            }
            (Some(number), None) | (None, Some(number)) if has_comma || cell.contains('.') => {
                let mark = &mut self.marks[usize::from(with_point.is_none())];
                witness(&mut mark.sure, cell, line);
                mark.grouped |= number.group.is_some();
            }
            _ => {}
        }
        with_point.or(with_comma).map(|number| number.value)
    }

    fn push_number(&mut self, value: f64) {
        self.numbers += 1;
        self.first_and_last.get_or_insert([value; 2])[1] = value;
        self.is_quantity |= value.fract() != 0.0;
        if self.different_numbers.len() <= if self.is_quantity { FEW } else { MAX_LEVELS } {
            self.is_quantity |= !self.different_numbers.insert(value.to_bits());
        }
    }

    fn push_text(&mut self, cell: &str, line: u64) {
        // Patterns are tried on the first few texts only, unless one fits.
        if date::might_be(cell) && (self.dates > 0 || self.texts < FEW) && self.push_date(cell) {
            return;
        }
        self.texts += 1;
        witness(&mut self.first_text, cell, line);
        self.has_letter_codes |=
            cell.len() == 2 && cell != "NO" && cell.bytes().all(|byte| byte.is_ascii_uppercase());
        self.note_text(cell);
    }

    fn note_text(&mut self, cell: &str) {
        if self.different_texts.len() <= MAX_LEVELS {
            self.different_texts
                .insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(cell.to_lowercase()));
        }
    }

    fn push_date(&mut self, cell: &str) -> bool {
        let fits = |pattern: &&DatePattern| pattern.parse(cell).is_some();
        let fitting = match self.dates {
            0 => Vec::from_iter(date::KNOWN.iter().filter(fits)),
            _ => Vec::from_iter(self.patterns.iter().copied().filter(fits)),
        };
        if fitting.is_empty() {
            return false;
        }
        (self.patterns, self.dates) = (fitting, self.dates + 1);
        if self.kept_dates.len() < KEPT_DATES && !self.kept_dates.iter().any(|kept| kept == cell) {
            self.kept_dates.push(cell.into());
        }
        self.note_text(cell);
        true
    }

    pub fn has_dates(&self) -> bool {
        self.dates > 0
    }

    /// Numbers or dates with a few other cells among them are still numbers or dates, so that reading
    /// them names the first of those cells.
    pub fn verdict(&self, name: &str) -> Verdict {
        let (others, cells) = (self.texts + self.dates, self.numbers + self.texts + self.dates);
        let has_many_numbers = self.different_numbers.len() > FEW;
        let are_strays = others < 3
            || has_many_numbers && (self.different_texts.len() <= 5 || 10 * others <= self.numbers);
        if !self.has_digit_codes && self.numbers >= others && are_strays {
            let counts_rows = |[first, last]: [f64; 2]| {
                last - first + 1.0 == cells as f64
                    && (has_many_numbers && first.abs() <= 1.0 || cells >= 1000)
            };
            let is_id = !self.is_quantity
                && cells > 1
                && (is_named_as_id(name) || self.first_and_last.is_some_and(counts_rows));
            return if is_id && others == 0 { Verdict::Identifiers } else { Verdict::Numbers };
        }
        if self.dates > 0 && 4 * self.dates >= 3 * cells {
            return Verdict::Dates;
        }
        // The different numbers are counted only so far, so the texts speak for all the cells.
        let different = self.different_texts.len();
        let is_id = match different {
            _ if different > MAX_LEVELS => true,
            _ if different > 10 * FEW && !self.has_digit_codes => 2 * different > others,
            _ if different >= FEW => 5 * different > 4 * others,
            _ => different == others && cells > 1 && is_named_as_id(name),
        };
        if is_id { Verdict::Identifiers } else { Verdict::Text }
    }
}

/// `id`, `customer_id`, `PassengerId` and the like.
fn is_named_as_id(name: &str) -> bool {
    let last_word = name.rsplit(['_', ' ', '-', '.']).next().unwrap_or_default();
    last_word.eq_ignore_ascii_case("id")
        || name.ends_with("Id")
        || name.strip_suffix("ID").is_some_and(|rest| rest.ends_with(char::is_lowercase))
}
