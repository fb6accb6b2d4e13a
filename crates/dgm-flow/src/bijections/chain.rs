//! Composition and inversion.

use dgm_core::{Bijection, Context, Real, Var, module};

/// Bijections applied one after another. Their log-determinants add.
#[derive(Default)]
pub struct Chain<T: Real = f32> {
    links: Vec<Box<dyn Bijection<T>>>,
}

module!(Chain { links: "" });

impl<T: Real> Chain<T> {
    /// An empty chain, which is the identity.
    pub fn new() -> Self {
        Self::default()
    }

    /// This chain and then `link`.
    #[must_use]
    pub fn then(mut self, link: impl Bijection<T> + 'static) -> Self {
        self.links.push(Box::new(link));
        self
    }
}

/// Many links keep volume, and need no op.
fn add<T: Real>(total: Var<T>, log_det: Var<T>) -> Var<T> {
    if !log_det.is_traced() && log_det.is_zero() { total } else { total + log_det }
}

impl<T: Real> Bijection<T> for Chain<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.links.iter().fold((x.clone(), Var::zeros([x.rows()])), |(x, total), link| {
            let (y, log_det) = link.forward(&x, context);
            (y, add(total, log_det))
        })
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.links.iter().rfold((y.clone(), Var::zeros([y.rows()])), |(y, total), link| {
            let (x, log_det) = link.inverse(&y, context);
            (x, add(total, log_det))
        })
    }

    fn is_exact(&self) -> bool {
        self.links.iter().all(|link| link.is_exact())
    }

    fn prepare(&mut self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.links.iter_mut().fold(x.clone(), |x, link| link.prepare(&x, context))
    }
}

/// A bijection run the other way. It turns a layer that is quick to score into one that is quick to
/// sample.
pub struct Inverse<T: Real = f32> {
    of: Box<dyn Bijection<T>>,
}
module!(Inverse { of: "" });

impl<T: Real> Inverse<T> {
    /// The inverse of `bijection`.
    pub fn of(bijection: impl Bijection<T> + 'static) -> Self {
        Self { of: Box::new(bijection) }
    }
}

impl<T: Real> Bijection<T> for Inverse<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.of.inverse(x, context)
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.of.forward(y, context)
    }

    fn is_exact(&self) -> bool {
        self.of.is_exact()
    }
}
