//! Turning gradients into changes of the weights, in the trainer or in a loop of your own.

use std::ops::{Deref, DerefMut};

use super::{Gradient, Optimiser, TrainSettings, kron, muon};
use crate::kernels::update::{Direction, Stretch, Update};
use crate::module::AFTER_STEP;
use crate::range::{NOT_NEGATIVE, Range};
use crate::{
    Error, Module, Name, Real, Result, Role, Settings, Shape, Var, Weights, parallel, work,
};

/// Elements of a parameter in one task.
pub(super) const STRETCH: usize = 1 << 13;
const EPSILON: f64 = 1e-8;

/// Adam (Kingma and Ba, 2015), for a loop of your own. It is a [`GradientDescent`].
///
/// ```
/// use dgm_core::nn::Dense;
/// use dgm_core::prelude::*;
///
/// let rng = &mut Rng::seeded(0);
/// let rows = ndarray::Array2::from_shape_fn((64, 1), |(row, _)| row as f32 / 32.0 - 1.0);
/// let mut model = Dense::new(1, 1, Activation::Identity, &mut dgm_core::Init::new(rng))?;
/// let mut adam = Adam::new(0.05);
/// for _ in 0..100 {
///     for (x, _) in rows.batches(16, rng) {
///         adam.step(&mut model, |model| (model.apply(&x) - &x * 3.0).square())?;
///     }
/// }
/// assert!((model.weight.item() - 3.0).abs() < 1e-3);
/// # Ok::<(), dgm_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "AdamW")]
pub struct Adam<T: Real = f32>(GradientDescent<T>);

impl<T: Real> Adam<T> {
    /// Adam with β₁ = 0.9 and β₂ = 0.999. Its [`settings`](GradientDescent::settings) can change those.
    pub fn new(learning_rate: f64) -> Self {
        Self(GradientDescent::new(TrainSettings::new().learning_rate(learning_rate)))
    }
}

impl<T: Real> Deref for Adam<T> {
    type Target = GradientDescent<T>;

    fn deref(&self) -> &GradientDescent<T> {
        &self.0
    }
}

impl<T: Real> DerefMut for Adam<T> {
    fn deref_mut(&mut self) -> &mut GradientDescent<T> {
        &mut self.0
    }
}

/// The optimiser of one model: Adam, Muon, Kron, RMSProp or SGD. The trainer has one for each phase.
///
/// It keeps each parameter's moments by name, so a model may gain or lose layers between steps.
#[derive(Clone, Debug)]
#[doc(alias("Optimizer", "SGD", "RMSprop"))]
pub struct GradientDescent<T: Real = f32> {
    /// The optimiser reads `optimiser`, `learning_rate`, `momentum`, `beta2`, `weight_decay` and `clip`. A
    /// schedule may change the learning rate between steps.
    pub settings: TrainSettings,
    pub(super) updates: u64,
    /// The moments of the latest update's parameters come first, in their order.
    moments: Vec<Moments<T>>,
}

/// Running means of one parameter's gradient, and of its square or else its preconditioners. One that is not used is empty.
#[derive(Clone, Debug)]
struct Moments<T: Real> {
    name: String,
    means: [Var<T>; 2],
    /// How many updates came before the parameter's first.
    since: u64,
}

impl<T: Real> GradientDescent<T> {
    /// An optimiser that has taken no step.
    pub fn new(settings: TrainSettings) -> Self {
        Self { settings, updates: 0, moments: Vec::new() }
    }

    /// Takes a step down the mean of the elements of `loss`, and returns that mean. If the mean or
    /// its gradient is not finite, it fails and leaves the weights as they were.
    pub fn step<M: Module<T> + ?Sized>(
        &mut self,
        model: &mut M,
        loss: impl FnOnce(&M) -> Var<T>,
    ) -> Result<f64> {
        let (loss, gradient) = Gradient::of(model, loss);
        require_finite("loss", loss)?;
        self.apply(model, &gradient)?;
        Ok(loss)
    }

    /// Takes a step down `gradient`. It fails, and leaves the weights, if that is not finite.
    ///
    /// # Panics
    /// If the gradient's shapes are not those of the model's parameters.
    pub fn apply(
        &mut self,
        model: &mut (impl Module<T> + ?Sized),
        gradient: &Gradient<T>,
    ) -> Result<()> {
        // A schedule may take the rate down to zero.
        NOT_NEGATIVE.check("learning_rate", &self.settings.learning_rate)?;
        self.settings.clone().learning_rate(1.0).check()?;
        require_finite("gradient's norm", gradient.norm())?;
        self.update(model, gradient)
    }

    /// [`apply`](Self::apply) for the trainer, which has its own way back from a divergence.
    pub(super) fn update(
        &mut self,
        model: &mut (impl Module<T> + ?Sized),
        gradient: &Gradient<T>,
    ) -> Result<()> {
        let (mut parameters, mut name) = (Vec::new(), String::new());
        model.visit_mut(Name::ROOT, &mut |path, role, var| {
            if role == Role::Param {
                path.spell_into(&mut name);
                self.bring_to(parameters.len(), &name, var.shape());
                parameters.push(var);
            }
        });
        self.descend(parameters, gradient)?;
        model.refresh(AFTER_STEP);
        model.visit_metadata(Name::ROOT, &mut |_, metadata| metadata.after_step());
        Ok(())
    }

    /// Puts the moments called `name` at `place`. They start at zero if there are none.
    fn bring_to(&mut self, place: usize, name: &str, shape: Shape) {
        match self.moments[place..].iter().position(|moments| moments.name == name) {
            Some(offset) => self.moments.swap(place, place + offset),
            None => {
                let means = self.moment_sizes(shape).map(|size| Var::zeros([size]));
                self.moments
                    .insert(place, Moments { name: name.into(), means, since: self.updates });
            }
        }
    }

    fn moment_sizes(&self, shape: Shape) -> [usize; 2] {
        let size = shape.size();
        let TrainSettings { optimiser, momentum, .. } = self.settings;
        let used = match optimiser {
            Optimiser::Sgd => [momentum > 0.0, false],
            Optimiser::RmsProp => [false, true],
            Optimiser::Adam => [momentum > 0.0, true],
            Optimiser::Muon => [true, true],
            Optimiser::Kron => return [size, kron::state_size(shape).unwrap_or(size)],
        };
        used.map(|used| if used { size } else { 0 })
    }

    fn descend(&mut self, parameters: Vec<&mut Var<T>>, gradient: &Gradient<T>) -> Result<()> {
        let shapes = gradient.shards[0].iter().map(Var::shape);
        assert!(shapes.eq(parameters.iter().map(|p| p.shape())), "descend: the shapes differ");
        for (parameter, Moments { name, means, .. }) in parameters.iter().zip(&self.moments) {
            let sizes = means.each_ref().map(|mean| mean.shape().size());
            if sizes != self.moment_sizes(parameter.shape()) {
                return Err(Error::ModelFile(format!(
                    "the optimiser state of `{name}` does not fit this model and `optimiser`"
                )));
            }
        }
        self.updates += 1;
        let TrainSettings { learning_rate: rate, weight_decay, clip, .. } = self.settings;
        let gradient_scale = if clip > 0.0 { (clip / gradient.norm()).min(1.0) } else { 1.0 };
        let (terms, usual) = (gradient.terms(), direction(&self.settings, self.updates));

        let are_hidden = match self.settings.optimiser {
            Optimiser::Muon => {
                muon::are_hidden(&Vec::from_iter(parameters.iter().map(|p| p.shape())))
            }
            Optimiser::Kron => {
                parameters.iter().map(|p| kron::state_size(p.shape()).is_some()).collect()
            }
            _ => Vec::new(),
        };

        let (mut tasks, mut hidden) = (Vec::new(), Vec::new());
        for (index, (parameter, moments)) in
            parameters.into_iter().zip(&mut self.moments).enumerate()
        {
            if are_hidden.get(index) == Some(&true) {
                hidden.push((index, parameter, moments));
                continue;
            }
            let shards = &terms[index];
            let (direction, correction) = match moments.since {
                0 => usual,
                since => direction(&self.settings, self.updates.saturating_sub(since).max(1)),
            };
            let keep = if parameter.shape().len() > 1 { 1.0 - rate * weight_decay } else { 1.0 };
            let update = Update { direction, rate: rate * correction, keep, gradient_scale };
            let [mut first, mut second] =
                moments.means.each_mut().map(|mean| mean.values_mut().chunks_mut(STRETCH));
            for (index, weights) in parameter.values_mut().chunks_mut(STRETCH).enumerate() {
                let (first, second) =
                    (first.next().unwrap_or_default(), second.next().unwrap_or_default());
                let offset = index * STRETCH;
                tasks.push((update, Stretch { weights, first, second, shards, offset }));
            }
        }
        let size: usize = terms.iter().map(|shards| shards[0].len()).sum();
        let run = |(update, stretch): (_, Stretch<T>)| {
            work::count(stretch.weights.len() * (2 + gradient.shard_count) * work::ELEMENT);
            T::kernels().update(update, stretch);
        };
        if size < 2 * STRETCH {
            tasks.into_iter().for_each(run);
        } else {
            parallel::for_each(tasks, &run);
        }
        let update = muon::Update {
            rate,
            keep: 1.0 - rate * weight_decay,
            momentum: self.settings.momentum,
        };
        let (indices, updates) = (Vec::from_iter(hidden.iter().map(|own| own.0)), self.updates);
        let gradient = |index: usize| gradient.array(index) * gradient_scale;
        match self.settings.optimiser {
            Optimiser::Kron => {
                parallel::for_each(hidden, &|(index, weights, Moments { means, since, .. })| {
                    kron::apply(
                        update,
                        updates.saturating_sub(*since),
                        weights,
                        means,
                        &gradient(index),
                    )
                })
            }
            Optimiser::Muon => {
                let matrices =
                    hidden.into_iter().map(|(_, weights, own)| [weights, &mut own.means[0]]);
                update.apply(matrices.collect(), &|place| gradient(indices[place]))
            }
            _ => {}
        }
        Ok(())
    }

    /// The arrays to save: `NAME/first`, `NAME/second` and, for a parameter that came late, `NAME/since`.
    pub(super) fn to_arrays(&self) -> Weights<T> {
        let mut arrays = Weights::new();
        for Moments { name, means: [first, second], since } in &self.moments {
            arrays.insert(format!("{name}/first"), first.clone());
            arrays.insert(format!("{name}/second"), second.clone());
            arrays.extend(
                (*since > 0).then(|| (format!("{name}/since"), Var::scalar(*since as f64))),
            );
        }
        arrays
    }

    /// Takes back one of [`to_arrays`](Self::to_arrays).
    pub(super) fn restore(&mut self, key: &str, array: Var<T>) {
        let (name, part) = key.rsplit_once('/').unwrap_or((key, ""));
        self.bring_to(0, name, [0].into());
        let moments = &mut self.moments[0];
        match (part, array.values()) {
            ("first", _) => moments.means[0] = array,
            ("second", _) => moments.means[1] = array,
            ("since", [since]) => moments.since = since.widen() as u64,
            _ => {}
        }
    }

    /// Takes the moments of a file that has two arrays for each parameter, in their order.
    pub(super) fn restore_by_position(
        &mut self,
        model: &(impl Module<T> + ?Sized),
        arrays: Vec<Var<T>>,
    ) -> Result<()> {
        let mut names = Vec::new();
        model.visit(Name::ROOT, &mut |name, role, _| {
            names.extend((role == Role::Param).then(|| name.to_string()))
        });
        if arrays.len() != 2 * names.len() {
            return Err(Error::ModelFile(
                "the saved optimiser state does not fit this model".into(),
            ));
        }
        let named =
            |(name, means): (String, &[_; 2])| Moments { name, means: means.clone(), since: 0 };
        self.moments = names.into_iter().zip(arrays.as_chunks().0).map(named).collect();
        Ok(())
    }
}

fn require_finite(what: &str, value: f64) -> Result<()> {
    if value.is_finite() {
        return Ok(());
    }
    Err(Error::Unsupported(format!(
        "the {what} is {value}; check the data, or lower the learning rate"
    )))
}

/// The direction of update number `count`, and the factor on the rate that corrects the moments' bias towards zero.
fn direction(settings: &TrainSettings, count: u64) -> (Direction, f64) {
    let (beta1, beta2) = (settings.momentum, settings.beta2);
    let bias_correction = |beta: f64| 1.0 - beta.powf(count as f64);
    let root = bias_correction(beta2).sqrt();
    let epsilon = EPSILON * root;
    match settings.optimiser {
        Optimiser::Sgd if beta1 == 0.0 => (Direction::Plain, 1.0),
        Optimiser::Sgd => (Direction::Momentum { beta: beta1 }, 1.0),
        Optimiser::Adam | Optimiser::Muon | Optimiser::Kron if beta1 > 0.0 => {
            (Direction::Adam { beta1, beta2, epsilon }, root / bias_correction(beta1))
        }
        _ => (Direction::RmsProp { beta: beta2, epsilon }, root),
    }
}
