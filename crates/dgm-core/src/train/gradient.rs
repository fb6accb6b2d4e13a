//! The gradient of a loss in a model's parameters.

use std::ops::Add;

use super::optimiser::STRETCH;
use crate::{Module, Real, Var, map_ranges};

/// One array for each of a model's [parameters](Module::parameters), in their order. Gradients can
/// be added, to take one step on several batches.
#[derive(Clone, Debug)]
pub struct Gradient<T: Real = f32> {
    /// Terms from each shard of a batch. The optimiser's kernel sums them, always in this order.
    pub(super) shards: Vec<Vec<Var<T>>>,
}

impl<T: Real> Gradient<T> {
    /// The mean of the elements of `loss`, and its gradient.
    pub fn of<M: Module<T> + ?Sized>(
        model: &mut M,
        loss: impl FnOnce(&M) -> Var<T>,
    ) -> (f64, Self) {
        model.parameters_mut().into_iter().for_each(|var| *var = var.traced());
        let mean = loss(model).mean();
        let gradient = mean.gradients(&model.parameters()).into();
        model.parameters_mut().into_iter().for_each(|var| *var = var.detach());
        (mean.item(), gradient)
    }

    /// The array for each parameter.
    pub fn into_arrays(self) -> Vec<Var<T>> {
        self.shards.into_iter().reduce(add_arrays).unwrap_or_default()
    }

    /// The Euclidean norm of all the arrays together.
    pub fn norm(&self) -> f64 {
        let terms = self.terms();
        let starts = |shards: &Vec<&[T]>| (0..shards[0].len()).step_by(STRETCH);
        let tasks: Vec<_> =
            terms.iter().flat_map(|shards| starts(shards).map(move |at| (shards, at))).collect();
        let squared = |&(shards, start): &(&Vec<&[T]>, usize)| {
            T::kernels().squared_norm(shards, start, shards[0].len().min(start + STRETCH))
        };
        map_ranges(tasks.len(), 4, |some| tasks[some].iter().map(squared).sum::<f64>())
            .iter()
            .sum::<f64>()
            .sqrt()
    }

    /// The array for parameter number `index`.
    pub(super) fn array(&self, index: usize) -> Var<T> {
        self.shards[1..]
            .iter()
            .fold(self.shards[0][index].clone(), |sum, shard| sum + &shard[index])
    }

    /// For each parameter, its term from each shard.
    pub(super) fn terms(&self) -> Vec<Vec<&[T]>> {
        let of_parameter = |i: usize| self.shards.iter().map(|shard| shard[i].values()).collect();
        (0..self.shards[0].len()).map(of_parameter).collect()
    }
}

impl<T: Real> From<Vec<Var<T>>> for Gradient<T> {
    fn from(arrays: Vec<Var<T>>) -> Self {
        Self { shards: vec![arrays] }
    }
}

impl<T: Real> Add for Gradient<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        add_arrays(self.into_arrays(), other.into_arrays()).into()
    }
}

fn add_arrays<T: Real>(a: Vec<Var<T>>, b: Vec<Var<T>>) -> Vec<Var<T>> {
    assert!(a.iter().map(Var::shape).eq(b.iter().map(Var::shape)), "gradients of different models");
    a.into_iter().zip(b).map(|(a, b)| a + b).collect()
}
