//! Reverse-mode automatic differentiation, to any order.

mod backward;
pub(crate) mod pool;
mod shape;
mod var;

pub use backward::Adjoint;
pub use shape::Shape;
pub use var::Var;
