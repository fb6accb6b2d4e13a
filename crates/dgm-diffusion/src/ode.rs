//! The deterministic path between a row and its noise, by the classical Runge–Kutta method.

use dgm_core::{Real, Var};

/// Steps are even in s, where the time left to the data goes as (1 − s) to this power: the field changes fastest there.
const CROWDING: i32 = 3;

#[derive(Clone, Copy)]
pub(crate) enum Towards {
    Data,
    Noise,
}

/// Integrates d`state`/dt = `slope`(state, t) from one end of `span` to the other.
pub(crate) fn integrate<T: Real>(
    slope: impl Fn(&Var<T>, f64) -> Var<T>,
    state: Var<T>,
    [first, last]: [f64; 2],
    towards: Towards,
    steps: usize,
) -> Var<T> {
    let rate = |state: &Var<T>, s: f64| {
        let pace = (last - first) * f64::from(CROWDING) * (1.0 - s).powi(CROWDING - 1);
        slope(state, last - (last - first) * (1.0 - s).powi(CROWDING)) * pace
    };
    let (start, h) = match towards {
        Towards::Data => (0.0, 1.0 / steps as f64),
        Towards::Noise => (1.0, -1.0 / steps as f64),
    };
    (0..steps).fold(state, |y, step| {
        let s = start + h * step as f64;
        let k1 = rate(&y, s);
        let k2 = rate(&(&y + &k1 * (h / 2.0)), s + h / 2.0);
        let k3 = rate(&(&y + &k2 * (h / 2.0)), s + h / 2.0);
        let k4 = rate(&(&y + &k3 * h), s + h);
        y + (k1 + (k2 + k3) * 2.0 + k4) * (h / 6.0)
    })
}
