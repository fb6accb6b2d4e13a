//! Following a velocity from noise to a sample.

use dgm_core::{Context, Real, Var};
use serde::{Deserialize, Serialize};

/// How a sample is carried from one time to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    /// Along the present velocity. For a diffusion, that is exactly DDIM (Song, Meng and Ermon, 2021).
    #[serde(alias = "ddim")]
    #[doc(alias = "DDIM")]
    Euler,
    /// Along the mean of the velocities at both ends of an Euler step. The last step is Euler's.
    Heun,
    /// Adams–Bashforth: of second order like Heun's, but with the step before in place of a second evaluation.
    Multistep,
    /// By a draw from the Gaussian posterior given the estimated clean row (Ho, Jain and Abbeel, 2020).
    Ancestral,
}

/// The velocity at some rows and one time.
pub(crate) type Velocity<'a, T> = &'a dyn Fn(&Var<T>, f64) -> Var<T>;

impl Solver {
    /// Carries `x` through `times`. With `wide`, ancestral steps have the variance β.
    pub(crate) fn solve<T: Real>(
        self,
        velocity: Velocity<T>,
        mut x: Var<T>,
        times: &[f64],
        wide: bool,
        context: &mut Context<T>,
    ) -> Var<T> {
        let mut earlier: Option<(Var<T>, f64)> = None;
        for pair in times.windows(2) {
            let (from, to, step) = (pair[0], pair[1], pair[1] - pair[0]);
            let v = velocity(&x, from);
            x = match (self, earlier.replace((v.clone(), step))) {
                (Self::Ancestral, _) => ancestral(&x, &v, [from, to], wide, context),
                (Self::Heun, _) if to < 1.0 => {
                    &x + (velocity(&(&x + &v * step), to) + &v) * (step / 2.0)
                }
                (Self::Multistep, Some((before, length))) => {
                    x + (&v + (&v - before) * (step / (2.0 * length))) * step
                }
                _ => x + v * step,
            };
        }
        x
    }
}

/// The correlation between a row's noise at two times.
fn persistence([from, to]: [f64; 2]) -> f64 {
    from * (1.0 - to) / (to * (1.0 - from))
}

/// √(1 − ᾱ), for the point of a diffusion that is at time `t`.
fn noise_level(t: f64) -> f64 {
    (1.0 - t) / t.hypot(1.0 - t)
}

fn ancestral<T: Real>(
    x: &Var<T>,
    v: &Var<T>,
    [from, to]: [f64; 2],
    wide: bool,
    context: &mut Context<T>,
) -> Var<T> {
    let (clean, noise, kept) = (x + v * (1.0 - from), x - v * from, persistence([from, to]));
    let widening = if wide && to < 1.0 { noise_level(from) / noise_level(to) } else { 1.0 };
    let fresh = context.normal(x.columns()) * ((1.0 - kept * kept).sqrt() * widening);
    clean * to + (noise * kept + fresh) * (1.0 - to)
}

/// Draws the values of `x` that are not `known`, by RePaint (Lugmayr and others, 2022): each ancestral step has the known
/// values put back, and is undone and made again `rounds` times, so that the rest come to agree with them.
pub(crate) fn inpaint<T: Real>(
    velocity: Velocity<T>,
    [x, known]: [&Var<T>; 2],
    times: &[f64],
    rounds: usize,
    context: &mut Context<T>,
) -> Var<T> {
    let (mut state, unknown) = (context.normal(x.columns()), 1.0 - known);
    for pair in times.windows(2) {
        let (from, to) = (pair[0], pair[1]);
        for round in 0..if to < 1.0 { rounds } else { 1 } {
            if round > 0 {
                let spread = (1.0 - from) * (1.0 - persistence([from, to]).powi(2)).sqrt();
                state = state * (from / to) + context.normal(x.columns()) * spread;
            }
            let drawn = ancestral(&state, &velocity(&state, from), [from, to], false, context);
            state = drawn * &unknown + (x * to + context.normal(x.columns()) * (1.0 - to)) * known;
        }
    }
    state
}
