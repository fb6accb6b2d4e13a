//! Laws about derivatives.

use ndarray::{Array3, s};

use super::{Verdict, Violation, agree, is_close, normal};
use crate::{Module, Rng, Var};

/// The shorter steps are for where a function is steep, or near a kink.
const STEPS: [f64; 4] = [1e-6, 1e-7, 1e-8, 1e-9];
const TOLERANCE: f64 = 1e-5;

type Function<'a> = &'a dyn Fn(&[Var<f64>]) -> Var<f64>;

/// The derivatives of `f` at `inputs`, up to `order`, agree with central differences.
pub fn derivatives(f: Function, inputs: &[Var<f64>], order: usize) -> Verdict {
    if order == 0 {
        return Ok(());
    }
    let direction = normal(f(inputs).shape(), &mut Rng::seeded(order as u64));
    let traced: Vec<_> = inputs.iter().map(Var::traced).collect();
    let gradients = (f(&traced) * &direction).gradients(&traced.iter().collect::<Vec<_>>());
    for (index, gradient) in gradients.iter().enumerate() {
        let expected = differences(&inputs[index], gradient, |moved| {
            let mut inputs = inputs.to_vec();
            inputs[index] = moved;
            (f(&inputs) * &direction).sum().item()
        });
        let what = format!("gradient of input {index}, with {} orders to go", order - 1);
        agree(&what, gradient.values(), &expected, TOLERANCE)?;
    }
    // The gradient is in turn a function, of the inputs and of the direction.
    let gradient = |all: &[Var<f64>]| {
        let (direction, inputs) = all.split_last().expect("the direction");
        let inputs: Vec<_> =
            inputs.iter().map(|x| if x.is_traced() { x.clone() } else { x.traced() }).collect();
        let projected = f(&inputs) * direction;
        let flat = |x: &Var<f64>| projected.traced_gradient(x).reshape([x.shape().size()]);
        Var::concat_all(inputs.iter().map(flat), 0)
    };
    derivatives(&gradient, &[inputs, &[direction]].concat(), order - 1)
}

/// The gradient of the sum of `loss` in every parameter agrees with central differences. The loss
/// must use the same noise on each call.
pub fn parameter_gradients<M: Module<f64> + ?Sized>(
    module: &mut M,
    loss: impl Fn(&M) -> Var<f64>,
) -> Verdict {
    module.parameters_mut().into_iter().for_each(|parameter| *parameter = parameter.traced());
    let gradients = loss(module).gradients(&module.parameters());
    module.parameters_mut().into_iter().for_each(|parameter| *parameter = parameter.detach());
    for (index, gradient) in gradients.iter().enumerate() {
        let original = module.parameters()[index].clone();
        let expected = differences(&original, gradient, |moved| {
            *module.parameters_mut()[index] = moved;
            loss(module).sum().item()
        });
        *module.parameters_mut()[index] = original;
        agree(&format!("gradient of parameter {index}"), gradient.values(), &expected, TOLERANCE)?;
    }
    Ok(())
}

/// The central difference in each element, by the first step that bears out `gradient`, or else the longest.
fn differences(x: &Var<f64>, gradient: &Var<f64>, mut f: impl FnMut(Var<f64>) -> f64) -> Vec<f64> {
    let mut at = |index: usize, change: f64| {
        let mut moved = x.detach();
        moved.values_mut()[index] += change;
        f(moved)
    };
    let of_element = |(index, &claimed): (usize, &f64)| {
        let mut slope = |step: f64| (at(index, step) - at(index, -step)) / (2.0 * step);
        let close =
            STEPS.into_iter().map(&mut slope).find(|&slope| is_close(claimed, slope, TOLERANCE));
        close.unwrap_or_else(|| slope(STEPS[0]))
    };
    gradient.values().iter().enumerate().map(of_element).collect()
}

/// ∂f(x)ᵢ/∂xⱼ for each row of `x`, by autodiff: `[n, outputs, inputs]`.
pub fn jacobians(f: impl FnOnce(&Var<f64>) -> Var<f64>, x: &Var<f64>) -> Array3<f64> {
    let x = x.traced();
    let y = f(&x);
    let mut jacobians = Array3::zeros((x.rows(), y.columns(), x.columns()));
    for output in 0..y.columns() {
        let gradient = y.slice(1, output..output + 1).gradients(&[&x]).remove(0);
        jacobians.slice_mut(s![.., output, ..]).assign(&gradient.matrix());
    }
    jacobians
}

/// The outputs that `f` gives for input i, which are adjacent, have zero gradient to the inputs
/// from i on.
pub fn autoregressive(f: impl FnOnce(&Var<f64>) -> Var<f64>, x: &Var<f64>) -> Verdict {
    let jacobians = jacobians(f, x);
    let per_input = jacobians.dim().1 / x.columns();
    for ((_, output, input), &slope) in jacobians.indexed_iter() {
        if input >= output / per_input && slope != 0.0 {
            return Err(Violation(format!("output {output} sees input {input}")));
        }
    }
    Ok(())
}
