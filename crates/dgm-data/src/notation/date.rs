//! Dates and times as people write them.

use jiff::SignedDuration;
use jiff::civil::{self, Date, DateTime, Time, Weekday};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use super::Offsets;
use crate::frame::{self, Cell};

const DAYS: [&str; 24] = [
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
    "%d-%m-%y",
    "%m-%d-%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %y",
    "%d%b%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%d/%b/%Y",
];
const JOINS: [&str; 4] = [" ", "T", ", ", ":"];
const TIMES: [&str; 4] = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S%.f %p"];
const ZONES: [&str; 9] = ["", "Z", " UTC", " GMT", "%:z", "%z", "%:::z", " %:z", " %z"];
const OTHERS: [&str; 15] = [
    "%Y-%m",
    "%Y/%m",
    "%m/%Y",
    "%b %Y",
    "%B %Y",
    "%b-%Y",
    "%G-W%V",
    "%a %b %d %H:%M:%S %Y",
    "%Y%m",
    "%Y%m%d",
    "%Y%m%d%H%M",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%S",
    "%Y%m%dT%H%M%SZ",
    "%Y%m%d_%H%M%S",
];

pub(crate) const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
pub(crate) const DAY: f64 = 86_400.0;
/// The mean Gregorian month. Dates with no day are whole multiples of it, so that they are evenly spaced.
pub(crate) const MONTH: f64 = 2_629_746.0;
/// Seconds since 1970 hold microseconds, and no more, in an `f64`.
const MAX_PLACES: usize = 6;

/// How dates or times of day are written, in the manner of `strftime`: `%Y-%m-%d`, say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct DatePattern {
    pattern: String,
    /// The first of the hundred years that `%y` can be; by default 1969.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) first_year: Option<i16>,
    #[serde(skip_serializing_if = "Offsets::are_utc")]
    pub(crate) offsets: Offsets,
}

/// Model files of format 1 have the pattern alone.
#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Bare(String),
    Whole {
        pattern: String,
        first_year: Option<i16>,
        #[serde(default)]
        offsets: Offsets,
    },
}

impl From<Stored> for DatePattern {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Bare(pattern) => Self::of(pattern),
            Stored::Whole { pattern, first_year, offsets } => Self { pattern, first_year, offsets },
        }
    }
}

impl DatePattern {
    /// Fails unless a date that is written in `pattern` can be read again. Fields that it lacks are at their start,
    /// and a time alone is a time of day.
    pub fn new(pattern: &str) -> Result<Self, String> {
        let pattern = Self::of(pattern);
        let [early, late] = [0.0, 1e9].map(|seconds| pattern.spell(seconds));
        let is_read_back = pattern.parse(&late).is_some_and(|value| pattern.spell(value) == late);
        match is_read_back && early != late {
            true => Ok(pattern),
            false => Err(format!(
                "`{}` must give the fields of a date or a time, as %d/%m/%Y, %Y-%m and %H:%M do",
                pattern.pattern
            )),
        }
    }

    pub(crate) fn of(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), ..Self::default() }
    }

    /// The patterns that fit `cell`, of those that are recognised without being named.
    pub(crate) fn fitting(cell: &str) -> Vec<Self> {
        let begins = |part: &&&str| BrokenDownTime::parse_prefix(part, cell).is_ok();
        let clocks = || TIMES.iter().flat_map(|time| ZONES.map(|zone| format!("{time}{zone}")));
        let with_times = |day: &&str| {
            let joined =
                JOINS.iter().flat_map(|join| clocks().map(move |time| format!("{join}{time}")));
            Vec::from_iter(
                [String::new()].into_iter().chain(joined).map(|time| format!("{day}{time}")),
            )
        };
        let dates = DAYS.iter().filter(begins).flat_map(with_times);
        let all = dates.chain(OTHERS.iter().chain(&TIMES).map(|&pattern| pattern.into()));
        all.map(Self::of).filter(|pattern| pattern.recognise(cell).is_some()).collect()
    }

    /// Like [`parse`](Self::parse), but bare digits must fill every field, and give a likely year.
    pub(crate) fn recognise(&self, cell: &str) -> Option<f64> {
        let is_likely = |value: f64| (-2.3e9..4.2e9).contains(&value) && self.spell(value) == cell;
        let is_digits = cell.bytes().all(|byte| byte.is_ascii_digit());
        // Otherwise a ratio such as 1:2 would pass for a time.
        let is_padded = cell
            .split(':')
            .skip(1)
            .all(|rest| rest.bytes().take(2).filter(u8::is_ascii_digit).count() == 2);
        self.parse(cell)
            .filter(|&value| is_padded && (!is_digits || cell == "99991231" || is_likely(value)))
    }

    /// The pattern.
    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    /// The letter of each field, with any number of decimal places that it asks for.
    fn fields(&self) -> impl Iterator<Item = (char, Option<u32>)> {
        self.pattern.split('%').skip(1).filter_map(|field| {
            let letter = field.find(char::is_alphabetic)?;
            let places = field[..letter].chars().last().and_then(|digit| digit.to_digit(10));
            Some((field[letter..].chars().next()?, places))
        })
    }

    pub(crate) fn has_any(&self, letters: &str) -> bool {
        self.fields().any(|(letter, _)| letters.contains(letter))
    }

    pub(crate) fn is_time_of_day(&self) -> bool {
        !self.has_any("YyGFDsmbBhdej")
    }

    pub(crate) fn has_zone(&self) -> bool {
        self.has_any("z") || ["Z", " UTC", " GMT"].iter().any(|zone| self.pattern.ends_with(zone))
    }

    /// The typed cell for `seconds`, in the offset that [`spell_at`](Self::spell_at) would write.
    pub(crate) fn cell(&self, seconds: f64, site: Option<usize>) -> Cell<'static> {
        let time = self.civil(seconds);
        match time.duration_since(EPOCH).as_nanos() {
            since if self.resolution() >= DAY => Cell::Date(since - since.rem_euclid(frame::DAY)),
            since if self.is_time_of_day() => Cell::Time(since.rem_euclid(frame::DAY)),
            since => {
                Cell::Timestamp(since, self.has_zone().then(|| self.offsets.at(site, time.month())))
            }
        }
    }

    /// The seconds between one value that it can write and the next.
    pub fn resolution(&self) -> f64 {
        let step = |(letter, places): (char, Option<u32>)| match letter {
            'f' => 1.0 / 10_f64.powi(places.unwrap_or(0).min(MAX_PLACES as u32) as i32),
            'S' | 'T' | 's' => 1.0,
            'M' | 'R' => 60.0,
            'H' | 'I' | 'k' | 'l' => 3600.0,
            'd' | 'e' | 'j' | 'F' | 'D' | 'u' => DAY,
            'V' => 7.0 * DAY,
            'm' | 'b' | 'B' | 'h' => MONTH,
            _ => 12.0 * MONTH,
        };
        self.fields().map(step).fold(12.0 * MONTH, f64::min)
    }

    /// The nearest value that it can write.
    pub(crate) fn round(&self, seconds: f64) -> f64 {
        match self.resolution() {
            step if step < 1.0 => (seconds * step.recip().round()).round() / step.recip().round(),
            step => (seconds / step).round() * step,
        }
    }

    pub(crate) fn parse(&self, cell: &str) -> Option<f64> {
        Some(self.parse_with_offset(cell)?.0)
    }

    /// Seconds since 1970 began in UTC, and the seconds by which the cell's clock is ahead of that.
    pub(crate) fn parse_with_offset(&self, cell: &str) -> Option<(f64, i32)> {
        let mut fields = strtime::parse(&self.pattern, cell).ok()?;
        if let Some(timestamp) = fields.timestamp() {
            return Some((timestamp.as_second() as f64, 0));
        }
        let time = if fields.hour().is_some() { fields.to_time().ok()? } else { Time::midnight() };
        let (date, offset) =
            (self.date_of(&mut fields, cell)?, fields.offset().map_or(0, Offset::seconds));
        if fields.year().is_some() && fields.day().is_none() && fields.day_of_year().is_none() {
            let months = (f64::from(date.year()) - 1970.0) * 12.0 + f64::from(date.month()) - 1.0;
            return Some((months * MONTH, 0));
        }
        let microseconds = date.to_datetime(time).duration_since(EPOCH).as_micros() as i64;
        let (whole, fraction) =
            (microseconds.div_euclid(1_000_000), microseconds.rem_euclid(1_000_000));
        Some(((whole - i64::from(offset)) as f64 + fraction as f64 / 1e6, offset))
    }

    fn date_of(&self, fields: &mut BrokenDownTime, cell: &str) -> Option<Date> {
        let Some(mut year) = fields.year() else {
            if fields.iso_week_year().is_none() {
                return Date::new(1970, fields.month().unwrap_or(1), fields.day().unwrap_or(1))
                    .ok();
            }
            // 1970 began on a Thursday, so Thursdays are whole numbers of weeks.
            fields.set_weekday(fields.weekday().or(Some(Weekday::Thursday)));
            return fields.to_date().ok();
        };
        if let Some(first) = self.first_year.filter(|_| self.has_any("yD")) {
            year = first.checked_add((year % 100 - first % 100).rem_euclid(100))?;
            fields.set_year(Some(year)).ok()?;
        }
        // Otherwise a year of two digits would pass for one in the first century.
        if year < 1000 && !cell.contains(&format!("{year:04}")) {
            return None;
        }
        match fields.day().is_some() || fields.day_of_year().is_some() {
            true => fields.to_date().ok(),
            false => Date::new(year, fields.month().unwrap_or(1), 1).ok(),
        }
    }

    /// The calendar and clock at `seconds`, within the years 0 to 9999.
    pub(crate) fn civil(&self, seconds: f64) -> DateTime {
        if self.resolution() >= MONTH {
            let months = ((seconds / MONTH).round() + 1970.0 * 12.0).clamp(0.0, 119_999.0) as i32;
            return civil::date((months / 12) as i16, (months % 12 + 1) as i8, 1).into();
        }
        let seconds = seconds.clamp(-62_167_219_200.0, 253_402_300_800.0);
        let microseconds =
            seconds.floor() as i64 * 1_000_000 + ((seconds - seconds.floor()) * 1e6).round() as i64;
        EPOCH.saturating_add(SignedDuration::from_micros(microseconds))
    }

    pub(crate) fn spell(&self, seconds: f64) -> String {
        self.spell_at(seconds, None)
    }

    /// With the offset from UTC that the `site` has, or else the column's own.
    pub(crate) fn spell_at(&self, seconds: f64, site: Option<usize>) -> String {
        let offset =
            if self.has_any("z") { self.offsets.at(site, self.civil(seconds).month()) } else { 0 };
        let local = self.civil(seconds + f64::from(offset));
        let mut fields = BrokenDownTime::from(local);
        fields.set_offset(Offset::from_seconds(offset).ok());
        fields.set_timestamp(Offset::UTC.to_timestamp(self.civil(seconds)).ok());
        // jiff writes two digits only for the years 1969 to 2068.
        let pattern = self.pattern.replace("%D", "%m/%d/%y");
        fields
            .to_string(pattern.replace("%y", &format!("{:02}", local.year() % 100)))
            .unwrap_or_default()
    }

    /// The same pattern with so many `places` in a second, and with leading zeros or without, whichever writes most of
    /// `cells` as they are.
    pub(crate) fn styled_like(&self, cells: &[String], places: usize) -> Self {
        let fraction = if places > 0 { format!("%.{places}f") } else { "%.f".into() };
        let pattern = self.pattern.replace("%.f", &fraction);
        let without = |fields: &str| {
            let unpadded =
                |text: String, field| text.replace(&format!("%{field}"), &format!("%-{field}"));
            Self { pattern: fields.chars().fold(pattern.clone(), unpadded), ..self.clone() }
        };
        let same = |pattern: &Self| {
            let is_same = |cell: &&String| {
                self.parse_with_offset(cell).is_some_and(|(value, offset)| {
                    Self { offsets: Offsets::fixed(offset), ..pattern.clone() }.spell(value)
                        == **cell
                })
            };
            cells.iter().filter(is_same).count()
        };
        ["dmHI", "dm", "HI", "d", ""]
            .map(without)
            .into_iter()
            .max_by_key(same)
            .expect("five patterns")
    }
}

/// Whether a cell is worth trying patterns on.
pub(crate) fn might_be(cell: &str) -> bool {
    (4..48).contains(&cell.len()) && cell.bytes().filter(u8::is_ascii_digit).count() >= 3
}

/// The decimal places of the seconds in a time.
pub(crate) fn places_in(cell: &str) -> usize {
    let fraction = cell.split_once(':').and_then(|(_, rest)| rest.split_once(['.', ',']));
    fraction.map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count().min(9))
}
