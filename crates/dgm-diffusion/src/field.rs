//! What a diffusion model learns.

use dgm_core::{Context, Module, Real, Var};

/// A function of a noisy row and of its time.
///
/// As a model's field it is the velocity v = E[x − ε | xₜ], where xₜ = t·x + (1 − t)·ε and x is standardised. The
/// estimate of the clean row is then xₜ + (1 − t)·v, and that of the noise xₜ − t·v.
pub trait VectorField<T: Real>: Module<T> {
    /// Its value at the rows `x`, `[n, d]`, and the times `t`, `[n, 1]`: `[n, d]`.
    ///
    /// For a model with conditions, the context's condition has each row's, and then a 1. It is all zeros where
    /// the row's condition is withheld.
    fn at(&self, x: &Var<T>, t: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// The value of a cruder field of the same data, if there is one. Autoguidance pushes samples away from it (Karras and
    /// others, "Guiding a diffusion model with a bad version of itself", 2024).
    fn crude(&self, _x: &Var<T>, _t: &Var<T>) -> Option<Var<T>> {
        None
    }

    /// Sets whatever depends on the data from some clean rows, `[n, d]`, before training begins.
    fn prepare(&mut self, _rows: &Var<T>) {}
}
