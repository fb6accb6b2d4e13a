//! Lengths of time as people write them.

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

const DAY: u64 = 86_400;

/// The ways of writing a length of time. Where a column shows several, the last of them writes them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Layout {
    /// `31:46`, which may be hours and minutes or minutes and seconds. It is counted in the smaller.
    #[default]
    TwoFields,
    /// `31:46:09`.
    ThreeFields,
    /// `1 day 07:46:09`, as PostgreSQL has it.
    Days,
    /// `1 day, 7:46:09`.
    Python,
    /// `1 days 07:46:09`, and `0 days 07:46:09`.
    Pandas,
    /// `31h 46m 9s`.
    Units,
    /// `PT31H46M9S`.
    Iso,
}

/// How a column's lengths of time are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DurationStyle {
    layout: Layout,
    /// Whether the first field of the clock has a leading zero.
    padded: bool,
    /// The decimal places of a second.
    places: u8,
}

impl DurationStyle {
    /// As in `1 days 07:46:09`, with so many decimal `places` in a second.
    pub(crate) fn with_days(places: u8) -> Self {
        Self { layout: Layout::Pandas, padded: true, places }
    }

    /// The style that covers both.
    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            layout: self.layout.max(other.layout),
            padded: self.padded || other.padded,
            places: self.places.max(other.places),
        }
    }

    /// The seconds in a trimmed cell, and its style.
    pub(crate) fn parse(cell: &str) -> Option<(f64, Self)> {
        let places = |text: &str| {
            let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
            fraction.bytes().take_while(u8::is_ascii_digit).count().min(9) as u8
        };
        if !cell.contains(':') {
            let span: Span = cell.parse().ok()?;
            let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
            let layout = if cell.contains('P') { Layout::Iso } else { Layout::Units };
            return Some((
                length.as_secs_f64(),
                Self { layout, padded: false, places: places(cell) },
            ));
        }
        let (days, layout, clock) = match Vec::from_iter(cell.split(' '))[..] {
            [clock] => (0, Layout::TwoFields, clock),
            [days, word @ ("day" | "days" | "day," | "days,"), clock] => {
                let days: i32 = days.parse().ok()?;
                let is_pandas = word == "days" && days.abs() <= 1;
                let plain = if is_pandas { Layout::Pandas } else { Layout::Days };
                (days, if word.ends_with(',') { Layout::Python } else { plain }, clock)
            }
            _ => return None,
        };
        let fields = Vec::from_iter(clock.trim_start_matches(['-', '+']).split(':'));
        let mut seconds = 0.0;
        for (index, field) in fields.iter().enumerate() {
            let whole = if index + 1 == fields.len() { field.split('.').next()? } else { field };
            let value: f64 = field.parse().ok()?;
            let is_field =
                if index == 0 { whole.len() < 10 } else { whole.len() == 2 && value < 60.0 };
            if !is_field
                || !field.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
                || index > 2
                || index == 0 && field.contains('.')
            {
                return None;
            }
            seconds = 60.0 * seconds + value;
        }
        let layout = layout.max(if fields.len() == 3 { Layout::ThreeFields } else { layout });
        let padded = fields[0].len() == 2 && fields[0].starts_with('0');
        let seconds = if clock.starts_with('-') { -seconds } else { seconds };
        let style = Self { layout, padded, places: places(clock) };
        Some((style.round(f64::from(days) * DAY as f64 + seconds), style))
    }

    /// Whether `cell` can be nothing else. `5m` may be metres, and `2d` a kind of picture.
    pub(crate) fn is_certain(cell: &str) -> bool {
        let numbers = cell.split(|c: char| !c.is_ascii_digit() && c != '.');
        cell.starts_with("PT") || numbers.filter(|digits| !digits.is_empty()).count() > 1
    }

    /// The seconds between one value that it can write and the next.
    pub fn resolution(self) -> f64 {
        self.scale().recip()
    }

    fn scale(self) -> f64 {
        10_f64.powi(self.places.min(9).into())
    }

    pub(crate) fn round(self, seconds: f64) -> f64 {
        (seconds * self.scale()).round() / self.scale() + 0.0
    }

    pub(crate) fn spell(self, seconds: f64) -> String {
        let seconds = self.round(seconds.clamp(-1e15, 1e15));
        // Python and pandas count a negative length forwards from a whole number of days before zero.
        let days = match self.layout {
            Layout::Python | Layout::Pandas => (seconds / DAY as f64).floor(),
            Layout::Days => (seconds / DAY as f64).trunc(),
            Layout::TwoFields | Layout::ThreeFields => 0.0,
            Layout::Units | Layout::Iso => {
                let nanoseconds =
                    (seconds * self.scale()).round() as i128 * (1e9 / self.scale()) as i128;
                let length = SignedDuration::new(
                    (nanoseconds / 1_000_000_000) as i64,
                    (nanoseconds % 1_000_000_000) as i32,
                );
                return if self.layout == Layout::Iso {
                    format!("{length}")
                } else {
                    format!("{length:#}")
                };
            }
        };
        let rest = self.round(seconds - days * DAY as f64);
        let (whole, width) =
            (rest.abs() as u64, 1 + usize::from(self.padded || self.layout == Layout::Pandas));
        let clock = match self.layout {
            Layout::TwoFields => format!("{:0width$}:{:02}", whole / 60, whole % 60),
            _ => format!("{:0width$}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60),
        };
        let fraction = format!("{:.*}", self.places.min(9).into(), rest.abs().fract());
        let plural = if days.abs() == 1.0 { "" } else { "s" };
        let start = match self.layout {
            Layout::Pandas => format!("{} days {}", days + 0.0, if days < 0.0 { "+" } else { "" }),
            _ if days == 0.0 => String::new(),
            Layout::Python => format!("{days} day{plural}, "),
            _ => format!("{days} day{plural} "),
        };
        format!("{start}{}{clock}{}", if rest < 0.0 { "-" } else { "" }, &fraction[1..])
    }
}
