//! Rezende and Mohamed, "Variational inference with normalizing flows" (2015).

use std::f64::consts::E;

use dgm_core::nn::ConditionBias;
use dgm_core::{Bijection, Context, Init, IntoFact, Layout, Param, Real, Result, Var, module};

/// w·û stays at least this far above −1.
const MARGIN: f64 = 1e-3;

/// y = x + û tanh(w·x + b), whose determinant is 1 + (w·û) sech²(w·x + b).
///
/// û is u moved along w until w·û > −1, which makes the map invertible. The inverse is found by
/// bisection. A condition moves b.
#[derive(Clone, Debug)]
pub struct Planar<T: Real = f32> {
    normal: Param<T>,
    push: Param<T>,
    offset: Param<T>,
    condition: ConditionBias<T>,
}
module!(Planar { normal: "w", push: "u", offset: "b", condition: "condition" });

impl<T: Real> Planar<T> {
    /// The identity, with a random plane.
    pub fn new(layout: impl IntoFact<Layout>, init: &mut Init) -> Result<Self> {
        let Layout { width, conditions, .. } = layout.into_fact();
        Ok(Self {
            normal: init.uniform([width], (3.0 / width as f64).sqrt())?,
            push: init.zeros([width])?,
            offset: init.uniform([1], 1.0)?,
            condition: ConditionBias::new(conditions, 1, init)?,
        })
    }

    /// û and w·û.
    fn constrained_push(&self) -> (Var<T>, Var<T>) {
        let (w, u) = (&*self.normal, &*self.push);
        let free = (w * u).sum();
        let allowed = ((&free + (E - 1.0).ln()).softplus() - 1.0) * (1.0 - MARGIN);
        let push = u + w * ((allowed - free) / (w.square().sum() + 1e-12));
        let gain = (w * &push).sum();
        (push, gain)
    }

    /// w·x + b, `[n, 1]`.
    fn height(&self, x: &Var<T>, context: &Context<T>) -> Var<T> {
        let height = (x * &*self.normal).sum_each_row().reshape([x.rows(), 1]) + &*self.offset;
        self.condition.apply(&height, context)
    }
}

fn determinant<T: Real>(gain: &Var<T>, tanh: &Var<T>) -> Var<T> {
    gain * (1.0 - tanh.square()) + 1.0
}

/// The a at which a + gain · tanh a is `target`.
fn bisect(gain: f64, target: f64) -> f64 {
    let halve = |middle: f64, step: i32| {
        let excess = middle + gain * middle.tanh() - target;
        middle - (gain.abs() * 0.5_f64.powi(step)).copysign(excess)
    };
    (1..=40).fold(target, halve)
}

impl<T: Real> Bijection<T> for Planar<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let ((push, gain), tanh) = (self.constrained_push(), self.height(x, context).tanh());
        (x + &tanh * push, determinant(&gain, &tanh).ln().sum_each_row())
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let ((push, gain), target) = (self.constrained_push(), self.height(y, context));
        let root =
            Var::from_fn(target.shape(), |row| bisect(gain.item(), target.values()[row].widen()));
        // Two of Newton's steps from the root leave it there, and give it three orders of derivatives.
        let newton =
            |a: Var<T>| &a - (&a + &gain * a.tanh() - &target) / determinant(&gain, &a.tanh());
        let tanh = newton(newton(root)).tanh();
        (y - &tanh * push, -determinant(&gain, &tanh).ln().sum_each_row())
    }
}
