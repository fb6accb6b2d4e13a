//! Numbers as people write them.

use crate::Decimals;

/// Beyond this, decimal places are the noise of floating point and not a column's style.
const MAX_PLACES: usize = 9;

/// The mark inside a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
    /// A comma that could as well group thousands, as in `1,234`.
    DoubtfulComma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub value: f64,
    pub decimals: Decimals,
    pub mark: Option<Mark>,
}

/// Reads a trimmed cell as a finite number, taking a comma for a decimal mark.
pub fn parse(cell: &str) -> Option<Number> {
    let plain;
    let text = if cell.contains([',', '−']) {
        plain = cell.replace(',', ".").replace('−', "-");
        &plain
    } else {
        cell
    };
    let value = text.parse().ok().filter(|value: &f64| value.is_finite())?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let places = (fraction.len() as i64).saturating_sub(exponent.parse().unwrap_or(i64::MIN)).max(0)
        as usize;
    let decimals = match places {
        ..=MAX_PLACES => Decimals::Exactly(places as u8),
        _ if value == 0.0 || text.contains(['e', 'E']) && f64::fract(value) == 0.0 => {
            Decimals::Exactly(0)
        }
        _ => Decimals::Any,
    };
    let digits = whole.trim_start_matches(['-', '+']);
    let groups = fraction.len() == 3
        && (1..=3).contains(&digits.len())
        && !digits.starts_with('0')
        && mantissa == text;
    let mark = match cell.contains(',') {
        true => Some(if groups { Mark::DoubtfulComma } else { Mark::Comma }),
        false => cell.contains('.').then_some(Mark::Point),
    };
    Some(Number { value, decimals, mark })
}

/// Whether a trimmed cell stands for a missing value.
pub fn is_gap(cell: &str) -> bool {
    ["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"]
        .iter()
        .any(|gap| cell.eq_ignore_ascii_case(gap))
}
