//! Taking a date apart by its column's own calendar and clock, and putting it together again.

use jiff::civil;
use serde::{Deserialize, Serialize};

use super::DatePattern;
use super::date::{DAY, MONTH};

/// One part of a date or a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Field {
    /// The year.
    Year,
    /// The month, from 1.
    Month,
    /// The day of the month, from 1.
    Day,
    /// The year that its ISO 8601 week belongs to.
    WeekYear,
    /// That week, from 1.
    Week,
    /// The day of the week, from 0 for Monday.
    Weekday,
    /// Days since 1970 began.
    Date,
    /// The hour of the day.
    Hour,
    /// Seconds since midnight.
    Time,
}

impl DatePattern {
    fn offset_at(&self, seconds: f64) -> f64 {
        let offset = || self.offsets.at(None, self.civil(seconds).month()).into();
        if self.offsets.are_utc() { 0.0 } else { offset() }
    }

    /// One part of the date at `seconds`, in the offset that its column usually has. A gap gives NaN.
    pub fn field(&self, seconds: f64, field: Field) -> f64 {
        if seconds.is_nan() {
            return seconds;
        }
        let local = seconds + self.offset_at(seconds);
        let date = || self.civil(local).date();
        match field {
            Field::Year => date().year().into(),
            Field::Month => date().month().into(),
            Field::Day => date().day().into(),
            Field::WeekYear => date().iso_week_date().year().into(),
            Field::Week => date().iso_week_date().week().into(),
            Field::Weekday => date().weekday().to_monday_zero_offset().into(),
            Field::Date => (local / DAY).floor(),
            Field::Hour => (local.rem_euclid(DAY) / 3600.0).floor(),
            Field::Time => self.round(local.rem_euclid(DAY)),
        }
    }

    /// The date with these `parts`: a year, a month and a day; an ISO year, week and weekday; or a [`Field::Date`]; each
    /// with any [`Field::Time`]. A day past the end of its month is the last.
    pub fn compose(&self, parts: &[(Field, f64)]) -> f64 {
        let part =
            |wanted| parts.iter().find(|(field, _)| *field == wanted).map(|&(_, value)| value);
        let first_of = |year: f64, month: f64| {
            civil::date(year.clamp(0.0, 9999.0) as i16, (month as i8).clamp(1, 12), 1)
        };
        let number =
            |date: civil::Date| date.duration_since(civil::date(1970, 1, 1)).as_secs_f64() / DAY;
        let day = match (part(Field::Year), part(Field::WeekYear)) {
            (Some(year), _) => {
                let month = part(Field::Month).unwrap_or(1.0);
                if self.resolution() >= MONTH {
                    return ((year - 1970.0) * 12.0 + month - 1.0) * MONTH;
                }
                let first = first_of(year, month);
                number(first) + part(Field::Day).unwrap_or(1.0).min(first.days_in_month().into())
                    - 1.0
            }
            (_, Some(year)) => {
                // The first week is the one with 4 January, and 1970 began on a Thursday.
                let fourth = number(first_of(year, 1.0)) + 3.0;
                let monday = fourth - (fourth + 3.0).rem_euclid(7.0);
                monday
                    + 7.0 * (part(Field::Week).unwrap_or(1.0) - 1.0)
                    + part(Field::Weekday).unwrap_or(0.0)
            }
            _ => part(Field::Date).unwrap_or(0.0),
        };
        let local = day * DAY + part(Field::Time).unwrap_or(0.0);
        local - self.offset_at(local - self.offset_at(local))
    }
}

#[test]
fn a_date_is_its_parts_put_together() {
    use Field::{Date, Day, Month, Time, Week, WeekYear, Weekday, Year};

    let mut pattern = DatePattern::of("%F %T%:z");
    pattern.offsets = super::Offsets::fixed(9 * 3600);
    let sunday = pattern.parse("2021-01-03 07:30:05+09:00").unwrap();
    let parts = [WeekYear, Week, Weekday, Time].map(|field| pattern.field(sunday, field));
    assert_eq!(parts, [2020.0, 53.0, 6.0, 27_005.0]);
    for seconds in (-2000..2000).map(|step| f64::from(step) * 987_654.0) {
        for scheme in
            [&[Year, Month, Day, Time][..], &[WeekYear, Week, Weekday, Time], &[Date, Time]]
        {
            let parts =
                Vec::from_iter(scheme.iter().map(|&field| (field, pattern.field(seconds, field))));
            assert_eq!(pattern.compose(&parts), seconds);
        }
    }
}
