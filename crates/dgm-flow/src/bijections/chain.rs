//! Composition.

use dgm_core::{Bijection, Context, Real, Var, module};

/// Bijections applied one after another. Their log-determinants add.
#[derive(Default)]
pub struct Chain<T: Real = f32> {
    links: Vec<Box<dyn Bijection<T>>>,
}

module!(Chain { links: "" });

impl<T: Real> Chain<T> {
    /// The identity.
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

impl<T: Real> Bijection<T> for Chain<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.links.iter().fold((x.clone(), Var::zeros([x.rows()])), |(x, total), link| {
            let (y, log_det) = link.forward(&x, context);
            (y, total + log_det)
        })
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.links.iter().rfold((y.clone(), Var::zeros([y.rows()])), |(y, total), link| {
            let (x, log_det) = link.inverse(&y, context);
            (x, total + log_det)
        })
    }
}
