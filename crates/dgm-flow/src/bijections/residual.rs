//! Behrmann and others, "Invertible residual networks" (2019); Chen, Behrmann, Duvenaud and Jacobsen,
//! "Residual flows for invertible generative modeling" (2019).

use dgm_core::{Bijection, Context, IntoFact, Layout, Module, Network, Real, Var, module};
use serde::{Deserialize, Serialize};

use super::implicit::{iterate, through_fixed_point};
use super::shaped;

/// Enough for a Lipschitz constant of 0.99 in `f32`.
const MOST_ITERATIONS: usize = 1500;
/// Terms of the series that are always summed: in training, and otherwise.
const FIXED_TERMS: [usize; 2] = [2, 20];

/// How ln det(I + J) is found, where J is the Jacobian of the residual branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogDet {
    /// From J itself, at the cost of a backward pass for each feature.
    Exact,
    /// Σₖ (−1)ᵏ⁺¹ vᵀJᵏv / k, for random signs v. After some fixed terms, Russian roulette decides whether
    /// to go on and each term is divided by its chance, so the estimate is unbiased. So is its gradient,
    /// which comes from the Neumann series of (I + J)⁻¹. It has no higher derivatives.
    Series,
}

/// y = x + g(x), which is invertible if g has a Lipschitz constant below 1.
///
/// The inverse is found by the iteration x ← y − g(x), and has first derivatives only.
pub struct Residual<T: Real = f32> {
    layout: Layout,
    network: Box<dyn Network<T>>,
    log_det: LogDet,
}
module!(Residual { network: "network" });

impl<T: Real> Residual<T> {
    /// `network` is g: it keeps the shape of its rows or images, and must be a
    /// [contraction](crate::Plan::contraction).
    pub fn new(
        layout: impl IntoFact<Layout>,
        network: impl Network<T> + 'static,
        log_det: LogDet,
    ) -> Self {
        Self { layout: layout.into_fact(), network: Box::new(network), log_det }
    }

    fn branch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.network.forward(&shaped(self.layout, x), context).flatten_rows()
    }
}

/// g at a traced x.
struct Linearised<T: Real> {
    x: Var<T>,
    g: Var<T>,
    /// Whether the log-determinant is to be differentiated.
    recorded: bool,
}

impl<T: Real> Linearised<T> {
    /// vᵀJ for each row.
    fn pull_back(&self, v: &Var<T>, traced: bool) -> Var<T> {
        let projected = &self.g * v;
        if traced {
            projected.traced_gradient(&self.x)
        } else {
            projected.gradients(&[&self.x]).remove(0)
        }
    }

    fn exact(&self) -> Var<T> {
        let (rows, width) = (self.x.rows(), self.x.columns());
        let identity = Var::identity(width);
        let row = |i| self.pull_back(&identity.slice(0, i..i + 1), self.recorded);
        let jacobians = Var::concat_all((0..width).map(row), 1).reshape([rows, width, width]);
        (jacobians + identity).slogdet().1
    }

    fn series(&self, context: &mut Context<T>) -> Var<T> {
        let fixed = FIXED_TERMS[usize::from(!context.is_training())];
        let signs = context.signs(self.x.columns());
        let uniform = context.uniform(1);
        let (mut power, mut logarithm, mut inverse) =
            (signs.clone(), Var::zeros(signs.shape()), signs.clone());
        for k in 1_usize.. {
            let chance = 0.5_f64.powi(k.saturating_sub(fixed) as i32);
            let reached = uniform.below(&Var::scalar(chance));
            if reached.is_zero() {
                break;
            }
            power = -self.pull_back(&power, false);
            let term = &power * (reached / chance);
            (logarithm, inverse) = (logarithm - &term / k as f64, inverse + term);
        }
        let estimate = (logarithm * &signs).sum_each_row();
        if !self.recorded {
            return estimate;
        }
        // With vᵀ(I + J)⁻¹ held fixed, vᵀ(I + J)⁻¹Jv has the gradient of the log-determinant.
        let surrogate = (self.pull_back(&inverse, true) * signs).sum_each_row();
        estimate.with_rule(&[&surrogate], |back, _| {
            assert!(!back.is_traced(), "a log-determinant by series has first derivatives only");
            back.gradient.clone()
        })
    }
}

impl<T: Real> Bijection<T> for Residual<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let recorded = self.records(x, context);
        let probe = if x.is_traced() { x * 1.0 } else { x.traced() };
        let branch = Linearised { g: self.branch(&probe, context), x: probe, recorded };
        let log_det = match self.log_det {
            LogDet::Exact => branch.exact(),
            LogDet::Series => branch.series(context),
        };
        (x + if recorded { branch.g } else { branch.g.detach() }, log_det)
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let mut x = iterate(y, MOST_ITERATIONS, |x| y - self.branch(x, context));
        if self.records(y, context) {
            x = through_fixed_point(&x, MOST_ITERATIONS, |x| y - self.branch(x, context));
        }
        let log_det = -self.forward(&x, context).1;
        (x, log_det)
    }

    fn is_exact(&self) -> bool {
        self.log_det == LogDet::Exact
    }

    fn prepare(&mut self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        x + self.branch(x, context)
    }
}
