//! Standing in for values that must not be stored, because few people have them.

/// A value may be stored if at least this many people have it: the threshold rule of statistical disclosure control.
pub const MIN_PEOPLE: usize = 5;

/// The number strictly between `low` and `high` with the fewest digits, and of those the nearest to the middle.
/// Unlike a midpoint, it cannot be solved for either end.
pub fn roundest_between(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    let coarsest = (high - low).log10().clamp(-300.0, 300.0) as i32 + 1;
    let rounded = |power: i32| match 10_f64.powi(power.abs()) {
        unit if power < 0 => (middle * unit).round() / unit,
        unit => (middle / unit).round() * unit + 0.0,
    };
    (coarsest - 3..=coarsest).rev().map(rounded).find(|&x| low < x && x < high).unwrap_or(middle)
}

/// A round number to store in place of the one at `index` among different `values` in rising order. It is none of
/// them, and such numbers keep their order. An extreme moves to just past its neighbour, so an outlier leaves no trace.
pub(super) fn stand_in(values: &[(f64, usize)], index: usize) -> f64 {
    let (at, last) = (|index: usize| values[index].0, values.len() - 1);
    let between = |from: f64, to: f64| roundest_between(from.min(to), from.max(to));
    let value = at(index);
    if last == 0 {
        return between(value / 2.0, value);
    }
    if last == 1 {
        return between(value, value.midpoint(at(1 - index)));
    }
    if index == 0 || index == last {
        let inward = |steps: usize| at(index.abs_diff(steps.min(last)));
        let (gap, spread) = (value - inward(1), (inward(1) - inward(1 + MIN_PEOPLE)).abs());
        let reach = gap.clamp(-spread, spread);
        return between(inward(1) + reach / 2.0, inward(1) + reach);
    }
    // Towards the wider gap, so that a cluster of values keeps its edges.
    let (below, above) = (value - at(index - 1), at(index + 1) - value);
    between(value, if above > below { value + below / 2.0 } else { value - above / 2.0 })
}
