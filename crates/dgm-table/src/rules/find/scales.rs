//! Finding a column that is another in other units, or the time between two dates.

use dgm_core::map_ranges;

use super::sums::add_with_tolerance;
use super::{Evidence, Found};
use crate::rules::{Relation, Sum};

/// The rows on which a candidate is first tried.
const LOOKS: usize = 16;
/// A second, a minute, an hour, a day, a week and a year.
const TIMES: [f64; 6] = [1.0, 60.0, 3600.0, 86_400.0, 604_800.0, 31_557_600.0];
const MOST_DATES: usize = 32;

fn pairs<'a>(
    evidence: &'a Evidence,
    [x, y]: [usize; 2],
) -> impl Iterator<Item = [f64; 2]> + Clone + 'a {
    let both = evidence.profile(x).cells.iter().zip(&evidence.profile(y).cells);
    both.map(|(&x, &y)| [x, y]).filter(|[x, y]| !(x + y).is_nan())
}

/// The slope and the intercept of the least-squares line.
fn line(points: impl Iterator<Item = [f64; 2]> + Clone) -> [f64; 2] {
    let count = points.clone().count() as f64;
    let mean = |of: &dyn Fn([f64; 2]) -> f64| points.clone().map(of).sum::<f64>() / count;
    let (x0, y0) = (mean(&|[x, _]| x), mean(&|[_, y]| y));
    let slope = mean(&|[x, y]| (x - x0) * (y - y0)) / mean(&|[x, _]| (x - x0).powi(2));
    [slope, y0 - slope * x0]
}

/// The line through the points of two columns, if the first few lie on one to within their rounding.
fn fitted(evidence: &Evidence, places: [usize; 2]) -> Option<[f64; 2]> {
    let [x_rounding, y_rounding] = places.map(|place| evidence.profile(place).rounding());
    let is_near = |[slope, intercept]: [f64; 2], reach: f64| {
        move |&[x, y]: &[f64; 2]| {
            (slope * x + intercept - y).abs() <= reach * (y_rounding + slope.abs() * x_rounding)
        }
    };
    // Either of two sets of rows may hold a mistake.
    let mut firsts =
        [0, LOOKS].into_iter().map(|skipped| pairs(evidence, places).skip(skipped).take(LOOKS));
    let rough = firsts.find_map(|points| {
        let rough = line(points.clone());
        let is_steep = points.clone().any(|point| !is_near([0.0, rough[1]], 8.0)(&point))
            && rough[0].is_normal();
        (is_steep && points.clone().all(|point| is_near(rough, 2.0)(&point))).then_some(rough)
    })?;
    Some(line(pairs(evidence, places).filter(is_near(rough, 16.0))))
}

fn with_digits(value: f64, digits: usize) -> f64 {
    format!("{value:.0$e}", digits - 1).parse().unwrap_or(value)
}

fn find_lines(found: &mut Found) {
    let (evidence, numbers) = (found.evidence, found.numbers());
    let lines = map_ranges(numbers.len(), 1, |last| {
        let earlier = numbers[..last.start].iter().map(|&x| [x, numbers[last.start]]);
        earlier
            .filter_map(|places| Some((places, fitted(evidence, places)?)))
            .take(2)
            .collect::<Vec<_>>()
    });
    for ([x, y], [slope, intercept]) in lines.concat() {
        let ways = [([x, y], slope, intercept), ([y, x], slope.recip(), -intercept / slope)];
        // The fewer its digits, the likelier it is to be the law that made the column.
        let rounded = (1..=10).flat_map(|digits| ways.map(|way| (way, digits)));
        let sums = rounded.flat_map(|(([x, y], slope, intercept), digits)| {
            let constants =
                [0.0, with_digits(intercept, digits), with_digits(intercept, digits + 4)];
            constants.map(|constant| {
                Sum::new(
                    vec![(x, -with_digits(slope, digits)), (y, 1.0)],
                    0.0 - constant,
                    Relation::Equal,
                )
            })
        });
        let mut usable = sums.filter(|sum| sum.terms[0].1.is_normal() && sum.constant.is_finite());
        usable.any(|sum| add_with_tolerance(found, sum));
    }
}

fn find_waits(found: &mut Found) {
    let (evidence, numbers) = (found.evidence, found.numbers());
    let dates = Vec::from_iter(evidence.dates().into_iter().take(MOST_DATES));
    let ends = dates.iter().flat_map(|&start| {
        dates.iter().filter(move |&&end| end != start).map(move |&end| [start, end])
    });
    for ([start, end], &wait) in ends.flat_map(|ends| numbers.iter().map(move |wait| (ends, wait)))
    {
        let finest = evidence.profile(start).unit.min(evidence.profile(end).unit);
        for time in TIMES {
            // It may be rounded to the nearest, down or up, or count both its first day and its last.
            let step = time * evidence.profile(wait).unit;
            let half = (step - finest).max(0.0) / 2.0;
            let sum = |constant| {
                Sum::new(vec![(start, 1.0), (end, -1.0), (wait, time)], constant, Relation::Equal)
            };
            let plain = sum(0.0);
            let errors = evidence.each_row().take(16 * LOOKS).map(|row| plain.value(row)[0].abs());
            let mut far = errors
                .filter(|error| !error.is_nan())
                .take(LOOKS)
                .filter(|&error| error > step + finest);
            if far.nth(1).is_none() {
                [0.0, half, -half, -step]
                    .into_iter()
                    .any(|constant| add_with_tolerance(found, sum(constant)));
            }
        }
    }
}

pub(super) fn find(found: &mut Found) {
    find_lines(found);
    find_waits(found);
}
