//! Rezende and Mohamed, "Variational inference with normalizing flows" (2015).

use std::f64::consts::E;

use dgm_core::nn::ConditionBias;
use dgm_core::{Bijection, Context, Init, IntoFact, Layout, Param, Real, Result, Var, module};

/// w·û stays at least this far above −1.
const MARGIN: f64 = 1e-3;

/// y = x + û tanh(w·x + b), whose determinant is 1 + (w·û) sech²(w·x + b).
///
/// û is u moved along w until w·û > −1, which makes the map invertible. The inverse is found by
/// bisection. A condition moves w, u and b.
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
            condition: ConditionBias::new(conditions, 2 * width + 1, init)?,
        })
    }

    /// The plane of each of the context's rows, or one for them all if there is no condition.
    fn planes(&self, context: &Context<T>) -> Planes<T> {
        let (width, mut all) =
            (self.normal.rows(), Var::concat(&[&self.normal, &self.push, &self.offset], 0));
        all = all.reshape([1, all.rows()]);
        if self.condition.conditions() > 0 {
            // A tenth, so that it starts near the identity.
            all = &all
                + self.condition.apply(&Var::zeros([context.rows(), all.columns()]), context) * 0.1;
        }
        let (normal, u) = (all.slice(1, 0..width), all.slice(1, width..2 * width));
        let free = dot(&normal, &u);
        let allowed = ((&free + (E - 1.0).ln()).softplus() - 1.0) * (1.0 - MARGIN);
        let push = u + &normal * ((allowed - free) / (dot(&normal, &normal) + 1e-12));
        let offset = all.slice(1, 2 * width..2 * width + 1);
        Planes { gain: dot(&normal, &push), normal, push, offset }
    }
}

/// w, û, b and w·û.
struct Planes<T: Real> {
    normal: Var<T>,
    push: Var<T>,
    offset: Var<T>,
    gain: Var<T>,
}

/// The dot product of each pair of rows, `[n, 1]`.
fn dot<T: Real>(a: &Var<T>, b: &Var<T>) -> Var<T> {
    let products = a * b;
    products.sum_each_row().reshape([products.rows(), 1])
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
        let Planes { normal, push, offset, gain } = self.planes(context);
        let tanh = (dot(x, &normal) + offset).tanh();
        (x + &tanh * push, determinant(&gain, &tanh).ln().sum_each_row())
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let Planes { normal, push, offset, gain } = self.planes(context);
        let target = dot(y, &normal) + offset;
        let gains = gain.broadcast_to(target.shape());
        let root = Var::from_fn(target.shape(), |row| {
            bisect(gains.values()[row].widen(), target.values()[row].widen())
        });
        // Two of Newton's steps from the root leave it there, and give it three orders of derivatives.
        let newton =
            |a: Var<T>| &a - (&a + &gain * a.tanh() - &target) / determinant(&gain, &a.tanh());
        let tanh = newton(newton(root)).tanh();
        (y - &tanh * push, -determinant(&gain, &tanh).ln().sum_each_row())
    }
}
