//! What one column's cells show about its type.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustc_hash::FxHashSet;

use super::times::Times;
use crate::identity::{self, Cells, Forms, Header, Identifies, Identity, StandIn, Topic};
use crate::notation::{Gaps, number};
use crate::{DatePattern, Decimals, MAX_LEVELS};

/// Up to this many different values are few.
const FEW: usize = 20;
/// Words of two letters or in capitals that are answers, and not codes.
const ANSWERS: [&str; 10] = ["no", "yes", "y", "n", "m", "f", "male", "female", "true", "false"];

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
    /// Whether such a number ends in a zero.
    pub padded: bool,
}

/// What the cells are, unless the user says otherwise.
pub enum Verdict {
    Numbers,
    Dates,
    Durations,
    Text,
    Identifiers(Identity),
}

/// It is aligned, so that two threads' tallies share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Tally {
    numbers: usize,
    /// The bits of each different number, up to a few unless they could be codes.
    different_numbers: FxHashSet<u64>,
    digits_seen: u16,
    /// Whether any has a fraction, a minus or a unit, and whether any occurs twice.
    is_quantity: bool,
    repeats: bool,
    first_and_last: Option<[f64; 2]>,
    largest: f64,
    /// The point, and the comma; and whether any number has neither.
    pub marks: [Mark; 2],
    pub has_bare_numbers: bool,
    texts: usize,
    /// A hash of each different text.
    different_texts: FxHashSet<u64>,
    has_digit_codes: bool,
    /// Whether any text is a short code such as `DE`, and whether any begins with a capital.
    has_letter_codes: bool,
    has_capitals: bool,
    /// How many cells are `NA`.
    pub nas: usize,
    pub times: Times,
    forms: Forms,
}

impl Tally {
    /// `known` is the pattern of the column's dates in training.
    pub fn new(known: Option<&DatePattern>) -> Self {
        Self { times: Times::new(known), ..Self::default() }
    }

    pub fn push(&mut self, cell: &str, line: u64, gaps: &Gaps) {
        match *cell.as_bytes() {
            [digit @ b'0'..=b'9'] if self.digits_seen & 1 << (digit - b'0') != 0 => {
                (self.numbers, self.repeats) = (self.numbers + 1, true);
                return;
            }
            _ if gaps.among_numbers(cell) => return self.nas += usize::from(cell == "NA"),
            [digit @ b'0'..=b'9'] => self.digits_seen |= 1 << (digit - b'0'),
            _ => {}
        }
        let is_code = number::is_code(cell);
        self.has_digit_codes |= is_code;
        match self.read_number(cell, line).filter(|_| !is_code) {
            Some(value) => self.push_number(|| cell.into(), value),
            None => self.push_text(cell),
        }
    }

    /// Takes a cell that has a type, and concludes what [`push`](Self::push) would from its text.
    #[cfg(feature = "parquet")]
    pub fn push_typed(&mut self, cell: &crate::frame::Cell, line: u64, gaps: &Gaps) {
        match cell.number() {
            Some((value, _)) if gaps.names(value) => {}
            Some((value, decimals)) => {
                self.is_quantity |= !matches!(decimals, Decimals::Exactly(0 | 1));
                self.push_number(|| cell.text(), value);
            }
            // It is no text, and reading it will name it.
            None if matches!(cell, crate::frame::Cell::Real(_)) => {}
            None if self.times.push_typed(cell) => self.texts += 1,
            None => self.push(cell.text().trim(), line, gaps),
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
                let mark = &mut self.marks[usize::from(has_comma)];
                witness(&mut mark.doubtful, cell, line);
                mark.padded |= cell.trim_end_matches(|c: char| !c.is_ascii_digit()).ends_with('0');
            }
            (Some(number), None) | (None, Some(number)) if has_comma || cell.contains('.') => {
                let mark = &mut self.marks[usize::from(with_point.is_none())];
                witness(&mut mark.sure, cell, line);
                mark.grouped |= number.group.is_some();
            }
            (number, _) => {
                self.has_bare_numbers |= number.is_some_and(|number| number.value != 0.0)
            }
        }
        let number = with_point.or(with_comma)?;
        // A column of whole numbers with gaps is often written with `.0`.
        let has_decimals = !matches!(number.decimals, Decimals::Exactly(0 | 1));
        self.is_quantity |=
            number.unit.is_some() || has_decimals || number.group.is_some_and(|group| group != ' ');
        Some(number.value)
    }

    fn push_number<'a>(&mut self, text: impl Fn() -> Cow<'a, str>, value: f64) {
        self.numbers += 1;
        self.first_and_last.get_or_insert([value; 2])[1] = value;
        self.largest = self.largest.max(value);
        // −1 is a usual code for nobody.
        self.is_quantity |= value.fract() != 0.0 || value < -1.0;
        if self.different_numbers.len() <= if self.is_quantity { FEW } else { MAX_LEVELS } {
            let is_new = self.different_numbers.insert(value.to_bits());
            self.repeats |= !is_new;
            if is_new && !self.is_quantity && self.different_numbers.len() <= 5 * FEW {
                let cell = text();
                self.forms.push(cell.strip_suffix(".0").unwrap_or(&cell));
            }
        }
        if self.times.dates + 1 == self.numbers + self.texts {
            self.times.push(&text(), true);
        }
    }

    fn push_text(&mut self, cell: &str) {
        // Patterns are tried on the first few texts only, unless one fits.
        let is_time = self.times.push(cell, self.texts < FEW);
        self.texts += 1;
        let hash = || BuildHasherDefault::<DefaultHasher>::new().hash_one(cell.to_lowercase());
        if self.different_texts.len() > MAX_LEVELS
            || !self.different_texts.insert(hash())
            || is_time
        {
            return;
        }
        self.forms.push(cell);
        if !ANSWERS.iter().any(|answer| cell.eq_ignore_ascii_case(answer)) {
            let is_short = cell.len() == 2
                || (3..=5).contains(&cell.len()) && !cell.contains(char::is_lowercase);
            self.has_letter_codes |=
                is_short && cell.bytes().all(|byte| byte.is_ascii_alphabetic());
            self.has_capitals |= cell.starts_with(char::is_uppercase);
        }
    }

    /// Whether `NA` is a value in this text, where no column of numbers has more than `among_numbers` of them.
    /// To overwrite North America is worse than to leave a gap, so doubt makes it one.
    pub fn has_na_as_value(&self, among_numbers: usize) -> bool {
        match (self.has_letter_codes, among_numbers) {
            (true, 0) => true,
            (true, _) => self.nas > 3 * among_numbers,
            (false, 0) => self.nas > 0 && self.has_capitals,
            (false, _) => false,
        }
    }

    /// Numbers or dates with a few other cells among them are still numbers or dates, so that reading
    /// them names the first of those cells. Only `among_text`, or with a `name`, can numbers be codes.
    pub fn verdict(&self, name: Option<&str>, is_first: bool, among_text: bool) -> Verdict {
        let (header, cells) = (Header::of(name.unwrap_or_default()), self.numbers + self.texts);
        let may_be_codes = !self.is_quantity && (name.is_some() || among_text);
        if self.are_dates(&header) {
            return Verdict::Dates;
        }
        if self.texts > 0 && 4 * self.times.durations >= 3 * cells && self.times.are_durations {
            return Verdict::Durations;
        }
        let are_numbers = self.are_numbers();
        let found = identity::identify(&header, &self.cells(are_numbers, may_be_codes));
        let reason = match found {
            Some((identifies, reason)) => {
                return Verdict::Identifiers(self.identity(identifies, &reason));
            }
            None if !are_numbers => self.seldom_repeats().then_some("its text seldom repeats"),
            None if self.is_quantity || self.texts > 0 || cells < 2 => None,
            None if is_first && name.is_some_and(is_index) => Some("it is an index of the rows"),
            None if self.counts_rows() => Some("it counts the rows"),
            None if may_be_codes && self.are_codes(&header) => match self.different_numbers.len() {
                ..=MAX_LEVELS => return Verdict::Text,
                _ => Some("it has too many codes for a category"),
            },
            None => None,
        };
        match reason {
            Some(reason) => Verdict::Identifiers(self.identity(Identifies::Records, reason)),
            None if are_numbers => Verdict::Numbers,
            None => Verdict::Text,
        }
    }

    /// Whether the numbers are many, and have fractions, signs or units. Such text is a measurement that was stored wrongly.
    pub fn are_measures(&self) -> bool {
        self.is_quantity && self.different_numbers.len() > FEW
    }

    pub fn are_too_many_codes(&self) -> bool {
        !self.is_quantity && self.different_numbers.len() > MAX_LEVELS
    }

    pub fn are_numbers(&self) -> bool {
        let has_many_numbers = self.different_numbers.len() > FEW;
        let are_strays = self.texts < 3
            || has_many_numbers
                && (self.different_texts.len() <= 5 || 10 * self.texts <= self.numbers);
        !self.has_digit_codes && self.numbers >= self.texts && are_strays
    }

    /// Bare digits can be dates by chance, so they need a header that says so, or to be many and to have a day.
    fn are_dates(&self, header: &Header) -> bool {
        let (dates, cells) = (self.times.dates, self.numbers + self.texts);
        if self.texts > 0 {
            return 4 * dates >= 3 * cells && self.times.durations <= dates;
        }
        let are_many = self.different_numbers.len() >= FEW / 2 && self.largest > 1e7;
        let is_key = !matches!(header.topic, Topic::Measure | Topic::Unknown);
        dates > 0 && dates == cells && (header.is_time || header.is_birth || are_many && !is_key)
    }

    fn counts_rows(&self) -> bool {
        let counts = |[first, last]: [f64; 2]| {
            last - first + 1.0 == self.numbers as f64
                && (self.different_numbers.len() > FEW && first.abs() <= 1.0
                    || self.numbers >= 1000)
        };
        !self.repeats && self.first_and_last.is_some_and(counts)
    }

    /// Whether whole numbers name things, so that those between them do not exist. Without a header to say so, they
    /// are long, scattered and often repeated, and not round as prices are.
    fn are_codes(&self, header: &Header) -> bool {
        let values = || self.different_numbers.iter().map(|&bits| f64::from_bits(bits));
        let different = self.different_numbers.len();
        match header.topic {
            Topic::Postcode => self.forms.have_digits(3),
            Topic::ThingKey | Topic::UnknownKey | Topic::Code => different > 2,
            Topic::Unknown | Topic::Thing => {
                (FEW / 2..=MAX_LEVELS.min(self.numbers / 4)).contains(&different)
                    && self.forms.have_one_length()
                    && self.forms.have_digits(5)
                    && self.largest - values().fold(f64::MAX, f64::min) > 50.0 * different as f64
                    && 2 * values()
                        .filter(|value| value % 5.0 == 0.0 || value % 10.0 == 9.0)
                        .count()
                        < different
                    && self.largest < 1e9
            }
            _ => false,
        }
    }

    /// The different numbers are counted only so far, so the texts speak for all the cells.
    fn seldom_repeats(&self) -> bool {
        match self.different_texts.len() {
            different if different > MAX_LEVELS => true,
            different if different > 10 * FEW && !self.has_digit_codes => {
                2 * different > self.texts
            }
            different => different >= FEW && 5 * different > 4 * self.texts,
        }
    }

    fn cells(&self, are_numbers: bool, are_codes: bool) -> Cells<'_> {
        let (count, different) =
            (self.numbers + self.texts, self.different_numbers.len() + self.different_texts.len());
        let was_cut_short = different > MAX_LEVELS && !self.repeats;
        Cells {
            forms: &self.forms,
            count,
            different: if was_cut_short { count } else { different },
            are_numbers,
            are_codes,
        }
    }

    /// What is kept of the column, if it is an identifier.
    pub fn identity(&self, identifies: Identifies, reason: &str) -> Identity {
        let Cells { count, different, .. } = self.cells(false, false);
        let stand_in = match self.forms.stand_in() {
            // The first of the numbers that count rows are the shortest.
            StandIn::Pattern(pattern)
                if self.texts == 0 && pattern.bytes().all(|byte| byte == b'#') =>
            {
                StandIn::digits((self.largest as u64).to_string().len())
            }
            other => other,
        };
        Identity { identifies, reason: reason.into(), stand_in, unique: count == different }
    }
}

/// What pandas, R and Spark call the column of row labels that they write.
fn is_index(name: &str) -> bool {
    ["", "Unnamed: 0", "...1", "_c0", "__index_level_0__"].contains(&name)
}
