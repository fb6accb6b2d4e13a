//! The laws of an invertible map.

use std::ops::Deref;

use ndarray::{Array2, s};

use super::{Verdict, Violation, agree, derivatives, jacobians, normal, parameter_gradients};
use crate::{Bijection, Context, Rng, Var};

const TOLERANCE: f64 = 1e-5;

/// A `&` or a `&mut` to a part. A law can vary the part's parameters only through a `&mut`.
pub trait Reference: Deref {
    /// The part, if it may be changed.
    fn mutable(&mut self) -> Option<&mut Self::Target>;
}

impl<P: ?Sized> Reference for &P {
    fn mutable(&mut self) -> Option<&mut P> {
        None
    }
}

impl<P: ?Sized> Reference for &mut P {
    fn mutable(&mut self) -> Option<&mut P> {
        Some(self)
    }
}

/// At the rows of `x`, the inverse undoes the forward map; each direction's log-determinant is `[n]`, and
/// is that of its autodiff Jacobian; and all four results have the right gradient in their input.
///
/// Pass the map as a `&mut` to have their gradients in its parameters checked too. It is left as it was.
pub fn bijection<B: Bijection<f64> + ?Sized>(
    mut map: impl Reference<Target = B>,
    x: &Var<f64>,
    context: &Context<f64>,
) -> Verdict {
    let (y, log_det) = map.forward(x, &mut context.clone());
    has_shapes("forward", x, &y, &log_det)?;
    let (back, inverse_log_det) = map.inverse(&y, &mut context.clone());
    has_shapes("inverse", x, &back, &inverse_log_det)?;
    agree("inverse after forward", back.values(), x.values(), TOLERANCE)?;
    let jacobians = jacobians(|x| map.forward(x, &mut context.clone()).0, x);
    let expected: Vec<_> =
        jacobians.outer_iter().map(|jacobian| log_abs_det(jacobian.to_owned())).collect();
    agree("log-determinant", log_det.values(), &expected, TOLERANCE)?;
    agree("inverse log-determinant", (-inverse_log_det).values(), &expected, TOLERANCE)?;

    let weights = normal([x.rows(), x.columns() + 1], &mut Rng::seeded(0));
    let directions = [("forward", B::forward as Direction<B>, x), ("inverse", B::inverse, &y)];
    directions.into_iter().try_for_each(|(name, direction, input)| {
        let results = |map: &B, input: &Var<f64>| {
            let (output, log_det) = direction(map, input, &mut context.clone());
            Var::concat(&[&output, &log_det.reshape([x.rows(), 1])], 1) * &weights
        };
        let input = input.detach();
        derivatives(&|inputs| results(&map, &inputs[0]), std::slice::from_ref(&input), 1)
            .and_then(|()| {
                map.mutable()
                    .map_or(Ok(()), |map| parameter_gradients(map, |map| results(map, &input)))
            })
            .map_err(|fault| Violation(format!("{name} map or its log-determinant: {fault}")))
    })
}

type Direction<B> = fn(&B, &Var<f64>, &mut Context<f64>) -> (Var<f64>, Var<f64>);

/// A log-determinant of `[n, 1]` has the right values, but added to log-densities it broadcasts to `[n, n]`.
fn has_shapes(direction: &str, x: &Var<f64>, output: &Var<f64>, log_det: &Var<f64>) -> Verdict {
    let parts = [("map", output, x.shape()), ("log-determinant", log_det, [x.rows()].into())];
    match parts.into_iter().find(|(_, found, expected)| found.shape() != *expected) {
        Some((part, found, expected)) => Err(Violation(format!(
            "{direction} {part}: the shape is {:?}, not {expected:?}",
            found.shape()
        ))),
        None => Ok(()),
    }
}

/// By Gaussian elimination with partial pivoting.
fn log_abs_det(mut matrix: Array2<f64>) -> f64 {
    let (size, mut log_det) = (matrix.nrows(), 0.0);
    for column in 0..size {
        let larger = |&a: &usize, &b: &usize| {
            matrix[[a, column]].abs().total_cmp(&matrix[[b, column]].abs())
        };
        let pivot = (column..size).max_by(larger).expect("a row is left");
        (0..size).for_each(|j| matrix.swap([pivot, j], [column, j]));
        let top = matrix.row(column).to_owned();
        for mut row in matrix.slice_mut(s![column + 1.., ..]).outer_iter_mut() {
            let factor = row[column] / top[column];
            row.scaled_add(-factor, &top);
        }
        log_det += top[column].abs().ln();
    }
    log_det
}
