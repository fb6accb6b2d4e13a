//! One update of a set of parameters.

use super::{Optimiser, TrainSettings};
use crate::kernels::update::{Direction, Stretch, Update};
use crate::{Error, Real, Result, Var, map_ranges, parallel};

/// Elements of a parameter in one task.
const STRETCH: usize = 1 << 13;
const EPSILON: f64 = 1e-8;

/// Gradients of the same parameters from each shard of a batch; the true gradient is their sum.
/// That sum is taken here and nowhere else, always in the shards' order.
pub(super) type ShardGradients<T> = [Vec<Var<T>>];

/// Makes update number `count`, counted from 1. `moments` holds two arrays for each parameter, and
/// is filled in if it is empty.
pub(super) fn apply<T: Real>(
    settings: &TrainSettings,
    (rate, count): (f64, u64),
    mut parameters: Vec<&mut Var<T>>,
    moments: &mut Vec<Var<T>>,
    shards: &ShardGradients<T>,
) -> Result<()> {
    let gradients: Vec<Vec<&[T]>> = (0..parameters.len())
        .map(|index| shards.iter().map(|shard| shard[index].values()).collect())
        .collect();
    let (direction, correction) = direction(settings, count);
    prepare_moments(direction, &parameters, moments)?;
    let gradient_scale =
        if settings.clip > 0.0 { (settings.clip / norm(&gradients)).min(1.0) } else { 1.0 };

    let mut tasks = Vec::new();
    for ((parameter, [first, second]), shards) in
        parameters.iter_mut().zip(moments.as_chunks_mut().0).zip(&gradients)
    {
        let keep =
            if parameter.shape().len() > 1 { 1.0 - rate * settings.weight_decay } else { 1.0 };
        let update = Update { direction, rate: rate * correction, keep, gradient_scale };
        let (mut first, mut second) =
            (first.values_mut().chunks_mut(STRETCH), second.values_mut().chunks_mut(STRETCH));
        for (index, weights) in parameter.values_mut().chunks_mut(STRETCH).enumerate() {
            let (first, second) =
                (first.next().unwrap_or_default(), second.next().unwrap_or_default());
            tasks.push((
                update,
                Stretch { weights, first, second, shards, offset: index * STRETCH },
            ));
        }
    }
    let size: usize = gradients.iter().map(|shards| shards[0].len()).sum();
    let run = |(update, stretch)| T::kernels().update(update, stretch);
    if size < 2 * STRETCH {
        tasks.into_iter().for_each(run);
    } else {
        parallel::for_each(tasks, &run);
    }
    Ok(())
}

/// The direction, and the factor on the rate that corrects the moments' bias towards zero.
fn direction(settings: &TrainSettings, count: u64) -> (Direction, f64) {
    let (beta1, beta2) = (settings.momentum, settings.beta2);
    let filled = |beta: f64| 1.0 - beta.powf(count as f64);
    let root = filled(beta2).sqrt();
    let epsilon = EPSILON * root;
    match settings.optimiser {
        Optimiser::Sgd if beta1 == 0.0 => (Direction::Plain, 1.0),
        Optimiser::Sgd => (Direction::Momentum { beta: beta1 }, 1.0),
        Optimiser::Adam if beta1 > 0.0 => {
            (Direction::Adam { beta1, beta2, epsilon }, root / filled(beta1))
        }
        Optimiser::Adam | Optimiser::RmsProp => (Direction::RmsProp { beta: beta2, epsilon }, root),
    }
}

fn prepare_moments<T: Real>(
    direction: Direction,
    parameters: &[&mut Var<T>],
    moments: &mut Vec<Var<T>>,
) -> Result<()> {
    let used = match direction {
        Direction::Plain => [0, 0],
        Direction::Momentum { .. } => [1, 0],
        Direction::RmsProp { .. } => [0, 1],
        Direction::Adam { .. } => [1, 1],
    };
    let sizes =
        parameters.iter().flat_map(|parameter| used.map(|used| used * parameter.shape().size()));
    if moments.is_empty() {
        moments.extend(sizes.map(|size| Var::zeros([size])));
    } else if !sizes.eq(moments.iter().map(|moment| moment.shape().size())) {
        return Err(Error::ModelFile(
            "the saved optimiser state does not fit this model and `optimiser`".into(),
        ));
    }
    Ok(())
}

fn norm<T: Real>(gradients: &[Vec<&[T]>]) -> f64 {
    let starts = |shards: &Vec<&[T]>| (0..shards[0].len()).step_by(STRETCH);
    let tasks: Vec<_> = gradients
        .iter()
        .flat_map(|shards| starts(shards).map(move |start| (shards, start)))
        .collect();
    let squared = |&(shards, start): &(&Vec<&[T]>, usize)| {
        T::kernels().squared_norm(shards, start, shards[0].len().min(start + STRETCH))
    };
    map_ranges(tasks.len(), 4, |some| tasks[some].iter().map(squared).sum::<f64>())
        .iter()
        .sum::<f64>()
        .sqrt()
}
