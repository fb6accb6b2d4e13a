//! Finding the weekdays, hours, days and months that a column of dates keeps to.

use dgm_core::marginal::MIN_PEOPLE;
use dgm_data::Field;

use super::Found;
use super::evidence::count_each;
use crate::rules::{Calendar, Operand, Rule};

/// The share of rows that may be outside the calendar.
const MISTAKES: f64 = 0.005;
const DAY: f64 = 86_400.0;

pub(super) fn find(found: &mut Found) {
    let evidence = found.evidence;
    for place in evidence.dates() {
        let own = evidence.profile(place);
        let span = own.counts[own.counts.len() - 1].0 - own.counts[0].0;
        for (field, first, last) in Calendar::FIELDS {
            // The length of one value, and of a cycle of them all.
            let [length, cycle] = match field {
                Field::Hour => [3600.0, DAY],
                Field::Weekday => [DAY, 7.0 * DAY],
                Field::Day => [DAY, 31.0 * DAY],
                _ => [31.0 * DAY, 365.0 * DAY],
            };
            if own.unit > length || span < 2.0 * cycle {
                continue;
            }
            let part = Operand { place, field: Some(field) };
            let counts = count_each(own.cells.iter().map(|&cell| part.of(cell, evidence.schema)));
            let (common, rare): (Vec<_>, Vec<_>) =
                counts.into_iter().partition(|own| own.1 >= MIN_PEOPLE);
            let rows =
                |values: &[(f64, usize)]| values.iter().map(|own| own.1).sum::<usize>() as f64;
            // Rows of one day are one piece of evidence for its weekday.
            let occasions = own
                .counts
                .chunk_by(|a, b| (a.0 / length).floor() == (b.0 / length).floor())
                .count() as f64;
            let each = (f64::from(last - first + 1) / common.len() as f64).ln();
            // Values that thin out towards those that are missing would reach them in more rows.
            let least = common.iter().map(|own| own.1).min().unwrap_or(0) as f64;
            let is_sharp = 5.0 * least * common.len() as f64 >= rows(&common);
            if rows(&rare) <= MISTAKES * rows(&common)
                && is_sharp
                && evidence.is_significant(occasions * each, 3)
            {
                found.add(Rule::Calendar(Calendar {
                    part,
                    values: common.iter().map(|own| own.0 as u8).collect(),
                }));
            }
        }
    }
}
