//! Dates and times as people write them.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Serialize};

const DAYS: [&str; 17] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
];
const TIMES: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];
const ISO_TIMES: [&str; 5] =
    ["T%H:%M", "T%H:%M:%S%.f", "T%H:%M:%S%.fZ", "T%H:%M:%S%.f%:z", " %H:%M:%S%.f%:z"];
const DAY: f64 = 86_400.0;

/// The patterns that are recognised without being named.
pub(crate) static KNOWN: LazyLock<Vec<DatePattern>> = LazyLock::new(|| {
    let plain = DAYS.iter().flat_map(|day| TIMES.map(|time| format!("{day}{time}")));
    plain.chain(ISO_TIMES.map(|time| format!("{}{time}", DAYS[0]))).map(DatePattern).collect()
});

/// How dates are written, in the manner of `strftime`: `%Y-%m-%d`, say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatePattern(String);

impl DatePattern {
    /// Fails unless a date that is written in `pattern` can be read again.
    pub fn new(pattern: &str) -> Result<Self, String> {
        let (pattern, day) = (Self(pattern.into()), 11_000.0 * DAY);
        match pattern.parse(&pattern.spell(day)) == Some(day) {
            true => Ok(pattern),
            false => Err(format!(
                "`{}` must give a year, a month and a day, as %d/%m/%Y does",
                pattern.0
            )),
        }
    }

    /// The pattern.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The seconds between one value that it can write and the next, fractions aside.
    pub fn resolution(&self) -> f64 {
        let has = |fields: &[&str]| fields.iter().any(|field| self.0.contains(field));
        match (has(&["%S", "%T", "%s"]), has(&["%M", "%R"])) {
            (true, _) => 1.0,
            (_, true) => 60.0,
            _ => DAY,
        }
    }

    pub(crate) fn parse(&self, cell: &str) -> Option<f64> {
        let fields = strtime::parse(&self.0, cell).ok()?;
        // Otherwise a year of two digits would pass for one in the first century.
        let date = fields.to_date().ok().filter(|date| date.year() >= 1000)?;
        let moment = date.to_datetime(fields.to_time().unwrap_or(Time::midnight()));
        let moment = fields.offset().unwrap_or(Offset::UTC).to_timestamp(moment).ok()?;
        Some(moment.as_millisecond() as f64 / 1000.0)
    }

    pub(crate) fn spell(&self, seconds: f64) -> String {
        let moment = Timestamp::from_millisecond((seconds * 1000.0).round() as i64);
        moment
            .and_then(|moment| strtime::format(&self.0, &moment.to_zoned_datetime(TimeZone::UTC)))
            .unwrap_or_default()
    }

    /// The same pattern with leading zeros or without, whichever writes most of `cells` as they are.
    pub(crate) fn padded_like(&self, cells: &[String]) -> Self {
        let without = |fields: &str| {
            Self(fields.chars().fold(self.0.clone(), |text, field| {
                text.replace(&format!("%{field}"), &format!("%-{field}"))
            }))
        };
        let same = |pattern: &Self| {
            cells
                .iter()
                .filter(|cell| self.parse(cell).is_some_and(|value| pattern.spell(value) == **cell))
                .count()
        };
        ["dmHI", "dm", "HI", ""].map(without).into_iter().max_by_key(same).expect("four patterns")
    }
}

/// Whether a cell is worth trying patterns on.
pub(crate) fn might_be(cell: &str) -> bool {
    (6..48).contains(&cell.len()) && cell.bytes().filter(u8::is_ascii_digit).count() >= 3
}
