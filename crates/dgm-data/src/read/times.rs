//! What one column's cells show about its dates or its lengths of time.

use jiff::{Timestamp, tz::Offset};

use crate::notation::date;
use crate::{DatePattern, DurationStyle};
use crate::{Error, Remedy};

/// Different dates that are kept, to see how they are padded.
const KEPT: usize = 200;
/// A column's years of two digits begin at most so far from now, and end at most so far.
const FURTHEST_START: i16 = 5;
const FURTHEST_END: i16 = 25;

/// A pattern that fits every date so far, with a hash of the values that it gives them.
struct Candidate {
    pattern: DatePattern,
    hash: u64,
}

#[derive(Default)]
pub struct Times {
    pub dates: usize,
    known: Option<DatePattern>,
    candidates: Vec<Candidate>,
    kept: Vec<String>,
    /// A cell that the candidates read differently.
    contested: Option<String>,
    places: usize,
    /// A bit for each year of two digits.
    years: u128,
    pub durations: usize,
    /// Whether any of those can be nothing else.
    pub are_durations: bool,
    pub style: DurationStyle,
    /// For cells that are stored as dates or times, the pattern that writes them all.
    typed: Option<&'static str>,
}

impl Times {
    /// `known` is the pattern of the training rows, which settles any doubt.
    pub fn new(known: Option<&DatePattern>) -> Self {
        Self { known: known.cloned(), ..Self::default() }
    }

    /// Says whether `cell` is a date or a length of time. If none has been, it is tried only if it `may_begin` them.
    pub fn push(&mut self, cell: &str, may_begin: bool) -> bool {
        let is_date = (self.dates > 0 || may_begin)
            && (date::might_be(cell) || self.known.is_some())
            && self.push_date(cell);
        let is_worth_trying =
            self.durations > 0 || may_begin && !is_date || is_date && self.are_times_of_day();
        let duration = is_worth_trying.then(|| DurationStyle::parse(cell)).flatten();
        if let Some((_, style)) = duration {
            (self.durations, self.style) = (self.durations + 1, self.style.merge(style));
            self.are_durations |= DurationStyle::is_certain(cell);
        }
        is_date || duration.is_some()
    }

    /// Says whether `cell` is stored as a date, a time or a length of time.
    #[cfg(feature = "parquet")]
    pub fn push_typed(&mut self, cell: &crate::frame::Cell) -> bool {
        use crate::frame::{Cell, DAY, places};
        let (since, pattern) = match *cell {
            Cell::Duration(length) => {
                self.style = self.style.merge(DurationStyle::with_days(places(length)));
                (self.durations, self.are_durations) = (self.durations + 1, true);
                return true;
            }
            Cell::Date(since) => (since, "%Y-%m-%d"),
            Cell::Timestamp(since, None) if since % DAY == 0 => (since, "%Y-%m-%d"),
            Cell::Timestamp(since, None) => (since, "%Y-%m-%d %H:%M:%S%.f"),
            Cell::Timestamp(since, Some(_)) => (since, "%Y-%m-%d %H:%M:%S%.f%:z"),
            Cell::Time(since) => (since, "%H:%M:%S%.f"),
            _ => return false,
        };
        self.typed = self.typed.filter(|so_far| so_far.len() > pattern.len()).or(Some(pattern));
        (self.dates, self.places) = (self.dates + 1, self.places.max(places(since).into()));
        true
    }

    fn are_times_of_day(&self) -> bool {
        self.candidates[0].pattern.as_str().starts_with("%H")
    }

    fn push_date(&mut self, cell: &str) -> bool {
        if self.dates == 0 {
            let patterns = self.known.iter().cloned().chain(DatePattern::fitting(cell));
            self.candidates = patterns.map(|pattern| Candidate { pattern, hash: 0 }).collect();
        }
        let is_known = |pattern: &DatePattern| self.known.as_ref() == Some(pattern);
        let read = |Candidate { pattern, .. }: &Candidate| match is_known(pattern) {
            true => pattern.parse(cell),
            false => pattern.recognise(cell),
        };
        let values = Vec::from_iter(self.candidates.iter().map(read));
        let Some(first) = values.iter().copied().flatten().next() else { return false };
        let (before, mut values) = (self.candidates.len(), values.into_iter());
        let mut is_contested = false;
        self.candidates.retain_mut(|candidate| {
            let Some(value) = values.next().flatten() else { return false };
            candidate.hash = (candidate.hash ^ value.to_bits())
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29);
            is_contested |= value != first;
            true
        });
        if is_contested && (self.contested.is_none() || self.candidates.len() < before) {
            self.contested = Some(cell.into());
        }
        let pattern = &self.candidates[0].pattern;
        if pattern.as_str().contains("%y") {
            self.years |= 1 << (pattern.civil(first).year() % 100);
        }
        (self.dates, self.places) = (self.dates + 1, self.places.max(date::places_in(cell)));
        if self.kept.len() < KEPT
            && self.dates < 50 * KEPT
            && !self.kept.iter().any(|kept| kept == cell)
        {
            self.kept.push(cell.into());
        }
        true
    }

    /// The pattern of the dates in `column`, whose header is `name`. Nobody `is_birth` in the future.
    pub fn pattern(&self, column: &str, name: &str, is_birth: bool) -> Result<DatePattern, Error> {
        let remedy = |pattern: &str| Remedy::column_type(name, format_args!("date:{pattern}"));
        if let Some(typed) = self.typed {
            let own = DatePattern::of(typed).styled_like(&[], self.places);
            // A pattern that is too coarse for the cells would lose some of each.
            let suits = |known: &DatePattern| {
                known.resolution() <= own.resolution() && known.has_zone() == own.has_zone()
            };
            return Ok(self.known.clone().filter(suits).unwrap_or(own));
        }
        let first = self.candidates.first().filter(|_| self.dates > 0);
        if let Some(known) =
            self.known.as_ref().filter(|&known| first.is_none_or(|first| first.pattern == *known))
        {
            return Ok(known.clone());
        }
        let Some(first) = first else {
            let problem = format!("{column} has no dates in a known pattern; give theirs");
            return Err(Error::unplaced(problem).mended_by([remedy("%d %m %Y")]));
        };
        if let Some(other) = self.candidates.iter().find(|other| other.hash != first.hash) {
            let cell = self.contested.as_deref().unwrap_or_default();
            let problem = format!(
                "`{cell}` in {column} could have its day or its month first; write dates as 2024-03-01, or give their pattern"
            );
            let remedies = [first, other].map(|it| remedy(it.pattern.as_str()));
            return Err(Error::unplaced(problem).mended_by(remedies));
        }
        Ok(self.in_its_century(first.pattern.styled_like(&self.kept, self.places), is_birth))
    }

    /// Years of two digits are taken to span as little time as they can, as lately as is likely.
    pub fn in_its_century(&self, mut pattern: DatePattern, is_birth: bool) -> DatePattern {
        let years = Vec::from_iter((0..100_i16).filter(|year| self.years >> year & 1 == 1));
        let now = Offset::UTC.to_datetime(Timestamp::now()).year();
        let ends = years.iter().zip(years.iter().cycle().skip(1));
        let shortest = ends.map(|(last, first)| ((last - first).rem_euclid(100), *first)).min();
        pattern.first_year = shortest.map(|(span, first)| {
            let latest = (now + FURTHEST_START).min(now + FURTHEST_END - span);
            let start = latest - (latest - first).rem_euclid(100);
            // Later files may reach further on either side. Decades say less than years about who was the oldest.
            let room = (99 - span) / 2;
            if is_birth { now - 99 } else { start - room + (room - start).rem_euclid(10).min(room) }
        });
        pattern
    }
}
