//! Inverses that are found by iteration, and their gradients by the implicit function theorem.

use dgm_core::{Real, Var};

/// Repeats `map` from `start` until no feature changes by more than rounding, or `most` times.
pub(super) fn iterate<T: Real>(
    start: &Var<T>,
    most: usize,
    mut map: impl FnMut(&Var<T>) -> Var<T>,
) -> Var<T> {
    let mut x = start.detach();
    for _ in 0..most {
        let next = map(&x).detach();
        let change = (&next - &x).square().max_axis(1);
        let rounding = next.square().max_axis(1) * (8.0 * T::epsilon().widen()).powi(2);
        x = next;
        if rounding.below(&change).is_zero() {
            break;
        }
    }
    x
}

/// `solution`, which is a fixed point x = F(x), traced as a function of all else that F depends on.
///
/// A gradient g in x is the gradient λ in F's output, where λ = g + λ ∂F/∂x. That is found in at most
/// `most` rounds, and so memory does not grow with their number.
pub(super) fn through_fixed_point<T: Real>(
    solution: &Var<T>,
    most: usize,
    mut map: impl FnMut(&Var<T>) -> Var<T>,
) -> Var<T> {
    let probe = solution.traced();
    let image = map(&probe);
    solution.detach().with_rule(&[&image.clone()], move |back, _| {
        assert!(
            !back.is_traced(),
            "an inverse that is found by iteration has first derivatives only"
        );
        iterate(back.gradient, most, |lambda| {
            back.gradient + &(&image * lambda).gradients(&[&probe])[0]
        })
    })
}
