//! Hamiltonian Monte Carlo (Duane and others, 1987), along p*(u; β) = base(u) · e^(−βf(u)). With one leapfrog
//! step it is the Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996).

use std::f64::consts::TAU;

use dgm_core::{Context, Real, Var, log_add_exp, map_ranges};

use super::{LogZ, Method, Path};

/// Each step's size is drawn anew, log-uniformly from this range, so that none has to be tuned. Longer paths take shorter steps.
const STEP_SIZES: [f64; 2] = [0.02, 2.0];
/// Quadrature is over t from −`REACH` to `REACH`, where u = sinh t, at this many points on each axis.
const REACH: f64 = 3.7;
const POINTS: usize = 300;

/// An energy E(u) = f(u) + ‖u‖² / 2s² of standardised rows u, whose second term is a Gaussian base.
pub trait Tilted<T: Real>: Sync {
    /// s.
    const SPREAD: f64;

    fn width(&self) -> usize;

    /// ln |det ∂x/∂u|.
    fn log_volume(&self) -> f64;

    /// f(u), from `[n, width]` to `[n]`.
    fn tilt(&self, u: &Var<T>) -> Var<T>;

    fn base_energy(u: &Var<T>) -> Var<T> {
        u.square().sum_each_row() / (2.0 * Self::SPREAD * Self::SPREAD)
    }

    fn standard_energy(&self, u: &Var<T>) -> Var<T> {
        self.tilt(u) + Self::base_energy(u)
    }
}

pub struct Hamiltonian<T: Real, M> {
    pub model: M,
    /// Leapfrog steps in each move.
    pub leaps: usize,
    /// 1 for the features that may move.
    pub free: Var<T>,
}

/// Standardised rows, with f and its gradient there.
pub struct Points<T: Real> {
    u: Var<T>,
    tilt: Var<T>,
    slope: Var<T>,
}

impl<T: Real, M: Tilted<T>> Hamiltonian<T, M> {
    pub fn new(model: M, leaps: usize) -> Self {
        Self { model, leaps, free: Var::scalar(1.0) }
    }

    /// ln ∫ e^(−E) du by the midpoint rule.
    fn quadrature(&self, points: usize) -> f64 {
        let (width, spacing) = (self.model.width(), 2.0 * REACH / points as f64);
        let parts = map_ranges(points.pow(width as u32), 512, |cells| {
            let t = |i: usize| {
                let step = (cells.start + i / width) / points.pow((i % width) as u32) % points;
                step as f64 * spacing + 0.5 * spacing - REACH
            };
            let [u, lengths] = [f64::sinh, f64::cosh]
                .map(|function| Var::<T>::from_fn([cells.len(), width], |i| function(t(i))));
            let log_volumes = (lengths * spacing).ln().sum_each_row();
            (log_volumes - self.model.standard_energy(&u)).log_sum_exp(0).item()
        });
        parts.into_iter().fold(f64::NEG_INFINITY, log_add_exp)
    }
}

impl<T: Real, M: Tilted<T>> Path<T> for Hamiltonian<T, M> {
    type Chains = Points<T>;

    fn base_log_z(&self) -> f64 {
        self.model.log_volume()
            + 0.5 * self.model.width() as f64 * (TAU * M::SPREAD * M::SPREAD).ln()
    }

    fn start(&self, context: &mut Context<T>) -> Var<T> {
        context.normal(self.model.width()) * M::SPREAD
    }

    fn enter(&self, u: Var<T>) -> Points<T> {
        let probe = u.traced();
        let tilt = self.model.tilt(&probe);
        Points { u, slope: tilt.gradients(&[&probe]).remove(0), tilt: tilt.detach() }
    }

    fn log_ratio(&self, points: &Points<T>, from: f64, to: f64) -> Var<T> {
        &points.tilt * (from - to)
    }

    fn sweep(&self, here: &Points<T>, beta: f64, context: &mut Context<T>) -> Var<T> {
        self.advance(here, beta, context).u
    }

    /// Leapfrog steps from fresh momentum, kept if the total energy allows.
    fn advance(&self, here: &Points<T>, beta: f64, context: &mut Context<T>) -> Points<T> {
        let [least, most] =
            [STEP_SIZES[0], STEP_SIZES[1] / (self.leaps as f64).sqrt()].map(f64::ln);
        let size = context
            .uniform(1)
            .affine(most - least, least - (self.model.width() as f64).ln() / 6.0)
            .exp();
        let kick = |points: &Points<T>| {
            (&points.slope * beta + &points.u / (M::SPREAD * M::SPREAD)) * &self.free * &size * -0.5
        };
        let total = |points: &Points<T>, momentum: &Var<T>| {
            &points.tilt * beta + M::base_energy(&points.u) + momentum.square().sum_each_row() * 0.5
        };
        let momentum = context.normal(self.model.width()) * &self.free;
        let mut halfway = &momentum + kick(here);
        let mut there = self.enter(&here.u + &halfway * &size);
        for _ in 1..self.leaps {
            halfway = halfway + kick(&there) * 2.0;
            there = self.enter(&there.u + &halfway * &size);
        }
        let log_odds = total(here, &momentum) - total(&there, &(halfway + kick(&there)));
        let kept = context.uniform(1).ln().below(&log_odds.reshape([context.rows(), 1]));
        let choose = |old: &Var<T>, mut new: Var<T>| {
            let width = old.shape().without(0).size();
            let rows =
                new.values_mut().chunks_exact_mut(width).zip(old.values().chunks_exact(width));
            let rejected = rows.zip(kept.values()).filter(|(_, kept)| kept.is_zero());
            rejected.for_each(|((new, old), _)| new.copy_from_slice(old));
            new
        };
        Points {
            u: choose(&here.u, there.u),
            tilt: choose(&here.tilt, there.tilt),
            slope: choose(&here.slope, there.slope),
        }
    }

    fn terms(&self) -> f64 {
        if self.model.width() <= 2 {
            200.0 * POINTS.pow(self.model.width() as u32) as f64
        } else {
            f64::INFINITY
        }
    }

    /// Its error is taken to be the change from a grid half as fine.
    fn exact(&self) -> LogZ {
        let (fine, coarse) = (self.quadrature(POINTS), self.quadrature(POINTS / 2));
        let value = fine + self.model.log_volume();
        LogZ { value, stderr: (fine - coarse).abs(), method: Method::Quadrature, reverse: None }
    }
}
