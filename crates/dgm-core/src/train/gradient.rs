//! The gradient of a loss in a model's parameters.

use std::ops::Add;

use super::optimiser::STRETCH;
use crate::{Module, Ranks, Real, Shape, Var, Work, map_ranges, parallel, work};

/// One array for each of a model's [parameters](Module::parameters), in their order. Gradients can
/// be added, to take one step on several batches.
#[derive(Clone, Debug)]
pub struct Gradient<T: Real = f32> {
    /// Terms from each shard of a batch. The optimiser's kernel sums them, always in this order.
    pub(super) shards: Vec<Vec<Var<T>>>,
    /// How many terms there were before ranks summed them, so that a step's work is the same on any number of those.
    pub(super) shard_count: usize,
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

    /// The sum of so many shards, in order, of which each rank has its `own`. A running sum goes from each rank to the next.
    pub(super) fn across(
        ranks: Ranks,
        shard_count: usize,
        own: Vec<Vec<Var<T>>>,
        shapes: &[Shape],
    ) -> Self {
        if ranks.size() == 1 {
            return Self { shards: own, shard_count };
        }
        let uncounted = || {
            let sizes = Vec::from_iter(shapes.iter().map(|shape| shape.size()));
            // Adding to −0 changes no bit, even of a zero.
            let mut sum = Var::<T>::full([sizes.iter().sum::<usize>()], -0.0);
            let has_shards = |&rank: &usize| !ranks.parts_of(rank, shard_count).is_empty();
            for root in (0..ranks.size()).filter(has_shards) {
                if root == ranks.rank() {
                    add_shards(sum.values_mut(), &own);
                }
                ranks.broadcast(root, bytemuck::cast_slice_mut(sum.values_mut()));
            }
            let starts =
                sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)));
            starts.zip(shapes).map(|(start, &shape)| sum.window(start, shape)).collect()
        };
        Self { shards: vec![Work::of(uncounted).0], shard_count }
    }

    /// The array for parameter number `index`.
    pub(super) fn array(&self, index: usize) -> Var<T> {
        let terms = Vec::from_iter(self.shards.iter().map(|shard| shard[index].clone()));
        let shape = terms[0].shape();
        work::count((self.shard_count - 1) * shape.size() * work::ELEMENT);
        Work::of(|| Var::sum_of(shape, &terms)).0
    }

    /// For each parameter, its term from each shard.
    pub(super) fn terms(&self) -> Vec<Vec<&[T]>> {
        let of_parameter = |i: usize| self.shards.iter().map(|shard| shard[i].values()).collect();
        (0..self.shards[0].len()).map(of_parameter).collect()
    }
}

impl<T: Real> From<Vec<Var<T>>> for Gradient<T> {
    fn from(arrays: Vec<Var<T>>) -> Self {
        Self { shards: vec![arrays], shard_count: 1 }
    }
}

impl<T: Real> Add for Gradient<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        add_arrays(self.into_arrays(), other.into_arrays()).into()
    }
}

/// Adds each shard in turn to `sum`, which holds every parameter's array, one after another.
fn add_shards<T: Real>(mut sum: &mut [T], shards: &[Vec<Var<T>>]) {
    let mut stretches = Vec::new();
    for (index, array) in shards[0].iter().enumerate() {
        let own = sum.split_off_mut(..array.shape().size()).expect("room for every array");
        stretches.extend(own.chunks_mut(STRETCH).enumerate().map(|stretch| (index, stretch)));
    }
    parallel::for_each(stretches, &|(index, (place, sum))| {
        for shard in shards {
            let terms = &shard[index].values()[place * STRETCH..];
            sum.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
        }
    });
}

fn add_arrays<T: Real>(a: Vec<Var<T>>, b: Vec<Var<T>>) -> Vec<Var<T>> {
    assert!(a.iter().map(Var::shape).eq(b.iter().map(Var::shape)), "gradients of different models");
    a.into_iter().zip(b).map(|(a, b)| a + b).collect()
}
