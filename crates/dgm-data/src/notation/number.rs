//! Numbers as people write them.

use serde::{Deserialize, Serialize};

/// Beyond this, decimal places are the noise of floating point and not a column's style.
pub(crate) const MAX_PLACES: usize = 9;
const UNITS: [char; 9] = ['$', '€', '£', '¥', '₹', '₩', '₽', '¢', '%'];
const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];

/// How many decimal places a column's numbers have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decimals {
    /// Always this many.
    Exactly(u8),
    /// At most this many, and no trailing zeros.
    UpTo(u8),
    /// As many as the number needs.
    #[default]
    Any,
}

impl Decimals {
    /// The style that covers both.
    pub(crate) fn merge(self, other: Self) -> Self {
        match (self.places(), other.places()) {
            _ if self == other => self,
            (Some(a), Some(b)) => Self::UpTo(a.max(b)),
            _ => Self::Any,
        }
    }

    /// The most decimal places, if there is a limit.
    pub fn places(self) -> Option<u8> {
        match self {
            Self::Exactly(places) | Self::UpTo(places) => Some(places),
            Self::Any => None,
        }
    }

    /// The nearest number that this style can write.
    pub fn round(self, value: f64) -> f64 {
        let Some(places) = self.places() else { return value };
        let scale = 10_f64.powi(places.into());
        // Adding zero turns −0 into 0.
        Some((value * scale).round() / scale + 0.0)
            .filter(|rounded| rounded.is_finite())
            .unwrap_or(value)
    }
}

/// How a column's numbers are written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NumberStyle {
    /// The decimal places.
    pub decimals: Decimals,
    /// What stands between thousands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<char>,
    /// A currency or `%`, with any space: what comes before the digits, and what comes after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<[String; 2]>,
    /// Whether the user has said that the numbers are continuous, however coarse they look.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continuous: bool,
}

impl NumberStyle {
    pub(crate) fn spell(&self, value: f64, decimal_comma: bool) -> String {
        let size = value.abs();
        let text = match self.decimals {
            Decimals::Exactly(places @ 1..) => format!("{size:.*}", places.into()),
            _ if size >= 1e16 || (size != 0.0 && size < 1e-9) => format!("{size:e}"),
            style => style.round(size).to_string(),
        };
        let mark = if decimal_comma { ',' } else { '.' };
        let (whole, rest) = text.split_at(text.find(['.', 'e']).unwrap_or(text.len()));
        let [before, after] =
            self.unit.as_ref().map_or(["", ""], |[before, after]| [before, after]);
        let mut cell =
            String::from(if self.decimals.round(value) < 0.0 { "-" } else { "" }) + before;
        for (place, digit) in whole.chars().enumerate() {
            let begins_group = place > 0 && (whole.len() - place).is_multiple_of(3);
            cell.extend(self.group.filter(|&group| begins_group && group != mark));
            cell.push(digit);
        }
        cell.extend(rest.chars().map(|c| if c == '.' { mark } else { c }));
        cell + after
    }
}

/// One cell that is a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Number<'a> {
    pub value: f64,
    pub decimals: Decimals,
    pub group: Option<char>,
    pub unit: Option<[&'a str; 2]>,
}

/// Reads a trimmed cell as a finite number.
pub(crate) fn parse(cell: &str, decimal_comma: bool) -> Option<Number<'_>> {
    let is_plain = |byte: u8| {
        byte.is_ascii_digit() || b"-+eE".contains(&byte) || (byte == b'.' && !decimal_comma)
    };
    let mark = if decimal_comma { ',' } else { '.' };
    // Ledgers put the minus last. Without decimals it means something else: `2-` is a grade, and `12.-` a round price.
    let minus_last = cell.strip_suffix('-').filter(|rest| {
        rest.contains(mark) && rest.ends_with(|c: char| c.is_ascii_digit()) && !sign(rest).0
    });
    if minus_last.is_none() && cell.bytes().all(is_plain) {
        return plain(cell);
    }
    let owed = minus_last.or_else(|| cell.strip_prefix('(')?.strip_suffix(')'));
    let (negative, cell) = sign(owed.unwrap_or(cell));
    let after_unit = cell.strip_prefix(UNITS).map_or(cell, |rest| rest.trim_start_matches(SPACES));
    let signed =
        after_unit.strip_suffix(UNITS).map_or(after_unit, |rest| rest.trim_end_matches(SPACES));
    let unit = [&cell[..cell.len() - after_unit.len()], &after_unit[signed.len()..]];
    let (negative_inside, digits) = if negative { (false, signed) } else { sign(signed) };

    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let group = whole
        .chars()
        .find(|c| !c.is_ascii_digit())
        .filter(|c| ".,'’".contains(*c) || SPACES.contains(c));
    if group.is_some_and(|group| !is_grouped(whole, group)) || whole.starts_with(['-', '+']) {
        return None;
    }
    let mut text =
        String::from(if negative || negative_inside || owed.is_some() { "-" } else { "" });
    text.extend(whole.chars().filter(|&c| Some(c) != group));
    if !fraction.is_empty() {
        text = text + "." + fraction;
    }
    Some(Number { group, unit: (unit != ["", ""]).then_some(unit), ..plain(&text)? })
}

/// Reads a cell with either decimal mark, trying the `likely` one first.
pub(crate) fn parse_either(cell: &str, likely_comma: bool) -> Option<Number<'_>> {
    parse(cell, likely_comma).or_else(|| parse(cell, !likely_comma))
}

/// Whether digits are text: a postcode with a leading zero, or too long a number to keep whole.
pub(crate) fn is_code(cell: &str) -> bool {
    (cell.len() > 1 && cell.starts_with('0') || cell.len() > 15)
        && cell.bytes().all(|byte| byte.is_ascii_digit())
}

fn sign(text: &str) -> (bool, &str) {
    (text.starts_with(['-', '−']), text.strip_prefix(['-', '−', '+']).unwrap_or(text))
}

fn is_grouped(whole: &str, group: char) -> bool {
    whole.split(group).enumerate().all(|(place, digits)| match place {
        0 => (1..=3).contains(&digits.len()) && !digits.starts_with('0'),
        _ => digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit()),
    })
}

fn plain<'a>(text: &str) -> Option<Number<'a>> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite())?;
    let bytes = text.as_bytes();
    let end = bytes.iter().position(|byte| byte.eq_ignore_ascii_case(&b'e'));
    let exponent = end.map_or(0, |end| text[end + 1..].parse().unwrap_or(i64::MIN));
    let fraction = bytes[..end.unwrap_or(bytes.len())].iter().rev().position(|&byte| byte == b'.');
    let decimals = match (fraction.unwrap_or(0) as i64).saturating_sub(exponent).max(0) as usize {
        places @ ..=MAX_PLACES => Decimals::Exactly(places as u8),
        _ if value == 0.0 || end.is_some() && f64::fract(value) == 0.0 => Decimals::Exactly(0),
        _ => Decimals::Any,
    };
    Some(Number { value, decimals, group: None, unit: None })
}
