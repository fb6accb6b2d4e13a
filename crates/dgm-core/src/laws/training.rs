//! Laws about training and saving.

use std::ops::ControlFlow;

use super::{Verdict, Violation, agree};
use crate::train::{Optimiser, TrainState, Trainable, Trainer};
use crate::{Dataset, ModelFile, Persist, Real, Result, Rng, Sample, Var, Weights};

fn same_weights<T: Real>(
    what: &str,
    found: &Weights<T>,
    expected: &Weights<T>,
    tolerance: f64,
) -> Verdict {
    expected.require_same_layout(found)?;
    if found.metadata != expected.metadata && tolerance == 0.0 {
        return Err(Violation(format!("the metadata {what} is {:?}", found.metadata)));
    }
    expected.iter().try_for_each(|(name, var)| {
        agree(&format!("`{name}` {what}"), found[name].values(), var.values(), tolerance)
    })
}

/// Saved and loaded, a model has the same weights and gives the same samples, bit for bit.
pub fn persistence<T: Real, M: Persist<T> + Sample<T>>(model: &M) -> Verdict {
    let loaded = M::from_bytes(&model.to_file()?.to_bytes()?)?;
    same_weights("after loading", &loaded.weights(), &model.weights(), 0.0)?;
    let sample = |model: &M| {
        Ok::<_, Violation>(model.sample(5, &mut Rng::seeded(0))?.into_iter().collect::<Vec<_>>())
    };
    agree("samples after loading", &sample(&loaded)?, &sample(model)?, 0.0)
}

/// A step on all of `data` in three shards has the gradient of the step in one piece. `build` must
/// give the same model each time. It fails if there is nothing to compare, because no phase has
/// [`independent_rows`](crate::train::Phase::independent_rows) or there is only one row.
pub fn sharding<M: Trainable<f64>>(
    build: impl Fn() -> Result<M>,
    data: &dyn Dataset<f64>,
) -> Verdict {
    let stepped = |shards| {
        let mut model = build()?;
        let settings = model.train_settings().optimiser(Optimiser::Sgd).weight_decay(0.0);
        let mut state = TrainState::new(settings.learning_rate(0.1).shards(shards), 0);
        state.step(&mut model, data, &Vec::from_iter(0..data.rows()), 1.0)?;
        Ok::<_, Violation>((model.weights(), state.has_sharded))
    };
    let ((whole, _), (in_parts, has_sharded)) = (stepped(1)?, stepped(3)?);
    if whole.values().map(Var::values).eq(build()?.weights().values().map(Var::values)) {
        return Err(Violation("a step changed nothing".into()));
    }
    if !has_sharded {
        let text =
            "nothing was sharded: that takes several rows, and a phase with `independent_rows`";
        return Err(Violation(text.into()));
    }
    same_weights("after a sharded step", &in_parts, &whole, 1e-10)
}

/// Training for `epochs` gives the same bits on 1, 2 and 7 threads, and when it is stopped every few
/// steps, saved, loaded and resumed. `build` must give the same model each time.
pub fn reproducible<T: Real, M: Trainable<T>>(
    build: impl Fn() -> Result<M> + Sync,
    data: &dyn Dataset<T>,
    epochs: u64,
) -> Verdict {
    let train = |steps_at_a_time: u64| {
        let mut state =
            TrainState::new(build()?.train_settings().validate_every(4).average(0.9), 1);
        loop {
            let mut model = build()?;
            let stop = |steps: u64| match steps % steps_at_a_time {
                0 => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            };
            let trainer = Trainer::new().epochs(epochs).observe(|progress| stop(progress.steps));
            let history = trainer.resume(&mut model, data, &mut state)?;
            if history.epochs == epochs {
                return Ok::<_, Violation>([model.weights(), state.to_arrays(&Weights::new())]);
            }
            let mut file = ModelFile::of_weights(model.weights());
            file.training = Some(state);
            state =
                ModelFile::from_bytes(&file.to_bytes()?)?.training.expect("the state just saved");
        }
    };
    let on = |threads, steps_at_a_time| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.map_err(|error| Violation(error.to_string()))?.install(|| train(steps_at_a_time))
    };
    let expected = on(1, u64::MAX)?;
    let runs =
        [("on 2 threads", 2, u64::MAX), ("on 7 threads", 7, u64::MAX), ("when resumed", 2, 5)];
    for (what, threads, steps_at_a_time) in runs {
        for (found, expected) in on(threads, steps_at_a_time)?.iter().zip(&expected) {
            same_weights(what, found, expected, 0.0)?;
        }
    }
    Ok(())
}
