//! State that is saved with a model's weights, but is not an array.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Module, Name, Real, Result, Role, Var, Weights};

/// A type that a module can keep as [`Metadata`]. It is saved as JSON, so its numbers must be finite.
pub trait Datum: Clone + Send + Serialize + DeserializeOwned {
    /// The value for a file from before it was saved under `name`. Any array that stood for it must
    /// be removed from `weights`.
    fn migrate<T: Real>(name: &str, weights: &mut Weights<T>) -> Self;

    /// Notes that an optimiser has taken a step on the module that keeps it.
    fn after_step(&mut self) {}
}

/// A typed value in a module, such as an estimate of ln Z. Listed in [`module!`](crate::module), it
/// goes wherever the module's [`Weights`] go: into checkpoints and model files, and back.
#[derive(Debug, Default)]
pub struct Metadata<V>(Mutex<V>);

impl<V: Clone> Metadata<V> {
    /// A copy of the value.
    pub fn get(&self) -> V {
        self.lock().clone()
    }

    /// Changes the value, and returns the old one.
    pub fn replace(&mut self, value: V) -> V {
        std::mem::replace(&mut self.lock(), value)
    }

    fn lock(&self) -> MutexGuard<'_, V> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<V: Clone> Clone for Metadata<V> {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.get()))
    }
}

/// [`Metadata`] of any type, as [`Module::visit_metadata`] shows it.
pub trait AnyMetadata<T: Real> {
    /// The value as JSON.
    fn to_json(&self) -> Value;

    /// Leaves a valid value under `name` in `weights`, by [migration](Datum::migrate) if there is none.
    fn upgrade(&self, name: &str, weights: &mut Weights<T>) -> Result<()>;

    /// Takes a value that [`upgrade`](Self::upgrade) has passed.
    fn restore(&self, value: &Value);

    /// Calls [`Datum::after_step`].
    fn after_step(&self);
}

fn to_json(value: &impl Datum) -> Value {
    serde_json::to_value(value).expect("metadata is plain data")
}

impl<T: Real, V: Datum> AnyMetadata<T> for Metadata<V> {
    fn to_json(&self) -> Value {
        to_json(&*self.lock())
    }

    fn upgrade(&self, name: &str, weights: &mut Weights<T>) -> Result<()> {
        // Even if the value is there: an old run's snapshots may be saved beside newer weights.
        let migrated = V::migrate(name, weights);
        let value = weights.metadata.entry(name.into()).or_insert_with(|| to_json(&migrated));
        let damaged =
            |error| Error::ModelFile(format!("its metadata `{name}` is damaged: {error}"));
        V::deserialize(&*value).map(drop).map_err(damaged)
    }

    fn restore(&self, value: &Value) {
        *self.lock() = V::deserialize(value).expect("a value that has been checked");
    }

    fn after_step(&self) {
        self.lock().after_step();
    }
}

impl<T: Real, V: Datum> Module<T> for Metadata<V> {
    fn visit<'a>(&'a self, _: Name, _: &mut dyn FnMut(Name, Role, &'a Var<T>)) {}

    fn visit_mut<'a>(&'a mut self, _: Name, _: &mut dyn FnMut(Name, Role, &'a mut Var<T>)) {}

    fn visit_metadata(&self, name: Name, visitor: &mut dyn FnMut(Name, &dyn AnyMetadata<T>)) {
        visitor(name, self);
    }
}

/// Whether a module is past its data-dependent initialisation, which must then not be repeated.
/// [`set`](Metadata::set) records that, and so does an optimiser's step on the module.
///
/// A file from before the flag was saved counts as initialised. If the flag is named
/// `ARRAY.initialised`, such a file does so only if its `ARRAY` is not all zeros.
pub type Initialised = Metadata<IsInitialised>;

/// The value of [`Initialised`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct IsInitialised(bool);

impl Datum for IsInitialised {
    fn migrate<T: Real>(name: &str, weights: &mut Weights<T>) -> Self {
        let array = name.rsplit_once('.').and_then(|(array, _)| weights.get(array));
        Self(!array.is_some_and(Var::is_zero))
    }

    fn after_step(&mut self) {
        self.0 = true;
    }
}

impl Initialised {
    /// Whether the module has been initialised from data, or trained.
    pub fn is_set(&self) -> bool {
        self.get().0
    }

    /// Sets the flag. Returns true if it was not set before, so that the caller should now initialise.
    pub fn set(&mut self) -> bool {
        !self.replace(IsInitialised(true)).0
    }
}
