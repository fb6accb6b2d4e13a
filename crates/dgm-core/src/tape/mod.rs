//! Reverse-mode automatic differentiation, to any order.
//!
//! A traced [`Var`] holds the tape entry of the op that made it, and each entry holds its inputs,
//! so the tape is a linked list that lives exactly as long as its results. There is no global
//! state: an op is recorded if, and only if, one of its inputs is traced.
//!
//! ```
//! use dgm_core::Var;
//!
//! let x = Var::<f64>::scalar(3.0).traced();
//! let cube = &x * x.square();
//! let slope = cube.traced_gradient(&x);
//! assert_eq!(slope.item(), 27.0);
//! assert_eq!(slope.gradients(&[&x])[0].item(), 18.0);
//! ```

mod backward;
pub(crate) mod pool;
mod shape;
mod var;

pub use backward::Adjoint;
pub use shape::Shape;
pub use var::Var;
