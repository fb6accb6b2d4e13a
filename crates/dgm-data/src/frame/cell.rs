//! One value of a table whose cells have types.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use crate::notation::date::EPOCH;
use crate::notation::number::MAX_PLACES;
use crate::{Decimals, DurationStyle};

/// In nanoseconds.
pub const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;
/// Longer whole numbers are codes, whose every digit matters.
const LARGEST: u128 = 10_u128.pow(15) - 1;

/// A value, just as it is stored. Times are in nanoseconds.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Gap,
    Text(Cow<'a, str>),
    Boolean(bool),
    Integer(i128),
    Real(f64),
    /// Its digits, and how many of them follow the point.
    Decimal(i128, i8),
    /// A midnight, since 1970 began.
    Date(i128),
    /// Since 1970 began in UTC and, if it has a zone, the seconds by which that is ahead.
    Timestamp(i128, Option<i32>),
    /// Since midnight.
    Time(i128),
    Duration(i128),
}

impl<'a> Cell<'a> {
    /// NaN is a gap.
    pub fn real(value: f64) -> Self {
        if value.is_nan() { Self::Gap } else { Self::Real(value) }
    }

    /// The decimal that an `f32` stands for: 0.1, and not 0.100000001.
    pub fn single(value: f32) -> Self {
        let decimal = shortest(value.into(), |decimal| decimal as f32 == value);
        Self::real(decimal.map_or(value.into(), |(decimal, _)| decimal))
    }

    /// A timestamp with no zone.
    pub fn civil(time: DateTime) -> Self {
        Self::Timestamp(time.duration_since(EPOCH).as_nanos(), None)
    }

    /// Its value and decimal places, if it is a number that an `f64` holds.
    pub fn number(&self) -> Option<(f64, Decimals)> {
        match *self {
            Self::Integer(value) if value.unsigned_abs() <= LARGEST => {
                Some((value as i64 as f64, Decimals::Exactly(0)))
            }
            Self::Real(value) if value.is_finite() => {
                let places = shortest(value, |decimal| decimal == value).map(|(_, places)| places);
                let places = places.or((value.fract() == 0.0).then_some(0));
                Some((value, places.map_or(Decimals::Any, Decimals::Exactly)))
            }
            Self::Decimal(digits, 0) => Self::Integer(digits).number(),
            Self::Decimal(digits, scale @ 1..=9) if digits.unsigned_abs() <= LARGEST => Some((
                digits as i64 as f64 / 10_f64.powi(scale.into()),
                Decimals::Exactly(scale as u8),
            )),
            // Spark's default has 18 places, whatever the numbers need.
            Self::Decimal(..) => Self::Real(self.text().parse().ok()?).number(),
            _ => None,
        }
    }

    /// As a CSV file has it.
    pub fn text(&self) -> Cow<'a, str> {
        let time = |nanoseconds, pattern| civil(nanoseconds).strftime(pattern).to_string();
        Cow::Owned(match *self {
            Self::Gap => return "".into(),
            Self::Text(ref text) => return text.clone(),
            Self::Boolean(truth) => return if truth { "True" } else { "False" }.into(),
            Self::Integer(value) => value.to_string(),
            Self::Real(value) if value != 0.0 && !(1e-9..1e16).contains(&value.abs()) => {
                format!("{value:e}")
            }
            Self::Real(value) => value.to_string(),
            Self::Decimal(digits, scale @ ..=0) => {
                digits.to_string() + &"0".repeat(scale.unsigned_abs().into())
            }
            Self::Decimal(digits, scale) => {
                let (sign, places) = (if digits < 0 { "-" } else { "" }, scale as usize);
                let digits = format!("{:01$}", digits.unsigned_abs(), places + 1);
                let (whole, fraction) = digits.split_at(digits.len() - places);
                format!("{sign}{whole}.{fraction}")
            }
            Self::Date(since) => time(since, "%F"),
            Self::Timestamp(since, None) => time(since, "%F %T%.f"),
            Self::Timestamp(since, Some(offset)) => {
                let local = time(since + i128::from(offset) * SECOND, "%F %T%.f");
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
                format!("{local}{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
            Self::Time(since) => time(since, "%T%.f"),
            Self::Duration(length) => {
                DurationStyle::with_days(places(length)).spell(seconds(length))
            }
        })
    }
}

/// The decimal with the fewest places that `is_same` as `value`, and those places.
fn shortest(value: f64, is_same: impl Fn(f64) -> bool) -> Option<(f64, u8)> {
    let scales = std::iter::successors(Some(1.0), |scale| Some(scale * 10.0));
    let scales = scales.take(MAX_PLACES + 1).take_while(|scale| value.abs() * scale < 4e15);
    let decimals =
        scales.map(|scale| (value * scale + 0.5_f64.copysign(value)) as i64 as f64 / scale);
    decimals.zip(0..).find(|&(decimal, _)| is_same(decimal))
}

fn civil(nanoseconds: i128) -> DateTime {
    let (whole, fraction) = (nanoseconds / SECOND, nanoseconds % SECOND);
    EPOCH.saturating_add(SignedDuration::new(whole as i64, fraction as i32))
}

/// To the microsecond, as dates in text are read.
pub fn seconds(nanoseconds: i128) -> f64 {
    let whole = nanoseconds.div_euclid(SECOND);
    whole as i64 as f64 + f64::from((nanoseconds - whole * SECOND) as u32 / 1000) / 1e6
}

/// Likewise, the other way.
pub fn nanoseconds(seconds: f64) -> i128 {
    let whole = seconds.floor();
    i128::from(whole as i64) * SECOND + i128::from(((seconds - whole) * 1e6).round() as i32 * 1000)
}

/// The decimal places of the seconds.
pub fn places(nanoseconds: i128) -> u8 {
    let fraction = (nanoseconds % SECOND) as i32;
    (0..9).find(|&places| fraction % 10_i32.pow(9 - u32::from(places)) == 0).unwrap_or(9)
}

#[test]
fn a_number_has_the_value_and_the_places_of_its_text() {
    let reals = [0.1, -2.5, 1e-9, 12_345_678.91, 0.1 + 0.2, 3.0, 1e20, -1e-12].map(Cell::Real);
    let decimals =
        [(-5, 2), (1250, 2), (7, 0), (7, -2)].map(|(digits, scale)| Cell::Decimal(digits, scale));
    for cell in reals.iter().chain(&decimals) {
        let text = cell.text();
        let read = crate::notation::number::parse(&text, false).unwrap();
        assert_eq!(cell.number(), Some((read.value, read.decimals)), "{text}");
    }
    assert_eq!(Cell::Decimal(-5, 2).text(), "-0.05");
    assert_eq!(Cell::Decimal(25 * 10_i128.pow(17), 18).number(), Some((2.5, Decimals::Exactly(1))));
    assert_eq!([0.1, 1234.56].map(Cell::single), [0.1, 1234.56].map(Cell::Real));
    assert_eq!(Cell::Integer(10_i128.pow(15)).number(), None);
}

#[test]
fn times_before_1970_keep_their_fractions() {
    let since = -SECOND - SECOND / 4;
    assert_eq!((seconds(since), nanoseconds(-1.25), places(since)), (-1.25, since, 2));
    assert_eq!(Cell::Timestamp(since, Some(-12_600)).text(), "1969-12-31 20:29:58.75-03:30");
}
