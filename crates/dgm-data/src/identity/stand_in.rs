//! Made-up identifiers.

use std::net::{Ipv4Addr, Ipv6Addr};

use dgm_core::Rng;
use serde::{Deserialize, Serialize};

use super::Form;

/// No more digits than this come from a stand-in's number, which an `f64` must hold. The others are a hash of it.
const NUMBERED_DIGITS: usize = 9;
const LONGEST: usize = 64;

/// The form of what samples have in place of an identifier. It is drawn without regard to the real values.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StandIn {
    /// `new-1`, `new-2` and so on.
    #[default]
    Numbered,
    /// An address under `example.com`.
    Email,
    /// An address in the reserved block 240.0.0.0/4.
    Ipv4,
    /// An address in 2001:db8::/32, which is kept for examples.
    Ipv6,
    /// Text with a digit for each `#`, and a hexadecimal one for each `?`.
    Pattern(String),
}

impl StandIn {
    pub(crate) fn like(cell: &str, form: Option<Form>) -> Self {
        let digits = cell.bytes().filter(u8::is_ascii_digit).count();
        // Letters are masked, so that a made-up code cannot pass for a real one.
        let mask = |c: char| match c {
            _ if matches!(form, Some(Form::Hash | Form::Mac)) && c.is_ascii_hexdigit() => '?',
            '0'..='9' => '#',
            'X' => 'Z',
            _ if c.is_uppercase() => 'X',
            'x' => 'z',
            _ if c.is_alphanumeric() => 'x',
            _ => c,
        };
        match form {
            Some(Form::Email) => Self::Email,
            Some(Form::Ip) if cell.contains('.') => Self::Ipv4,
            Some(Form::Ip) => Self::Ipv6,
            Some(Form::Street) => Self::Numbered,
            _ if cell.contains(' ') && cell.matches(char::is_lowercase).count() > 2 => {
                Self::Numbered
            }
            _ if digits == 0
                || cell.len() > LONGEST
                || 4 * digits < cell.len()
                || cell.starts_with(['=', '@']) =>
            {
                Self::Numbered
            }
            _ => Self::Pattern(cell.chars().map(mask).collect()),
        }
    }

    /// Whole numbers of this many digits.
    pub(crate) fn digits(count: usize) -> Self {
        Self::Pattern("#".repeat(count))
    }

    /// How many there are before they must grow longer.
    fn capacity(&self) -> usize {
        match self {
            Self::Numbered | Self::Email | Self::Ipv6 => 1 << 30,
            Self::Ipv4 => 1 << 28,
            Self::Pattern(pattern) => {
                let slots = pattern.matches(['#', '?']).count().clamp(1, NUMBERED_DIGITS);
                9 * 10_usize.pow(slots as u32 - 1)
            }
        }
    }

    /// The numbers, from 1, of `count` of them. None repeats while there are others left, nor at all if they must be `unique`.
    pub fn draw(&self, count: usize, unique: bool, rng: &mut Rng) -> Vec<f64> {
        let (capacity, order) = (self.capacity(), rng.shuffle(self.capacity()));
        let number = |row: usize| match self {
            Self::Numbered => row,
            _ if unique && row >= capacity => row,
            _ => order.at(row % capacity),
        };
        (0..count).map(|row| number(row) as f64 + 1.0).collect()
    }

    /// The text of the one with this `number`.
    pub fn spell(&self, number: f64) -> String {
        let index = (number as u64).saturating_sub(1).min(1 << 48);
        let pattern = match self {
            Self::Numbered => return format!("new-{number}"),
            Self::Email => return format!("user{index}@example.com"),
            Self::Ipv4 => return Ipv4Addr::from(0xf000_0000 | index as u32).to_string(),
            Self::Ipv6 => return Ipv6Addr::from(0x2001_0db8 << 96 | u128::from(index)).to_string(),
            Self::Pattern(pattern) => pattern,
        };
        // The first digit is never a zero, which a spreadsheet would drop.
        let digits = (index + self.capacity() as u64 / 9).to_string();
        let (mut digits, mut rng) = (digits.chars(), Rng::seeded(index));
        let mut fill = |c: char| match c {
            '#' | '?' => digits.next().unwrap_or_else(|| {
                let radix = if c == '#' { 10 } else { 16 };
                char::from_digit(rng.seed() as u32 % radix, radix).expect("a digit")
            }),
            _ => c,
        };
        let filled = String::from_iter(pattern.chars().map(&mut fill));
        filled + digits.as_str()
    }
}
