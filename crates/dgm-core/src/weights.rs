//! A snapshot of all that a module owns.

use std::collections::{BTreeMap, btree_map};
use std::ops::{Deref, DerefMut};

use serde_json::Value;

use crate::{Error, Module, Name, Real, Result, Var};

/// Arrays by name, as a map, and any [`Metadata`](crate::Metadata) that goes with them.
#[derive(Clone, Debug, Default)]
#[doc(alias = "state_dict")]
pub struct Weights<T: Real = f32> {
    arrays: BTreeMap<String, Var<T>>,
    pub(crate) metadata: BTreeMap<String, Value>,
}

impl<T: Real> Weights<T> {
    /// No arrays.
    pub fn new() -> Self {
        Self::default()
    }

    /// The names of the arrays, in order.
    pub fn into_keys(self) -> impl Iterator<Item = String> {
        self.arrays.into_keys()
    }

    /// The arrays, in the order of their names.
    pub fn into_values(self) -> impl Iterator<Item = Var<T>> {
        self.arrays.into_values()
    }

    /// The CRC-32 of the arrays whose names begin with `prefix`. It is of their values as `f32`, and so
    /// is the same for a file that is loaded in either precision.
    pub fn checksum(&self, prefix: &str) -> u32 {
        let (mut hasher, mut bytes) = (crc32fast::Hasher::new(), [[0; 4]; 1024]);
        let arrays = self.iter().filter(|(name, _)| name.starts_with(prefix));
        for values in arrays.flat_map(|(_, array)| array.values().chunks(1024)) {
            for (bytes, value) in bytes.iter_mut().zip(values) {
                *bytes = (value.widen() as f32).to_le_bytes();
            }
            hasher.update(bytes[..values.len()].as_flattened());
        }
        hasher.finalize()
    }

    /// These weights with any migration done, if they then have the names and shapes of `module`'s.
    pub(crate) fn upgraded_for(&self, module: &(impl Module<T> + ?Sized)) -> Result<Self> {
        let (mut upgraded, mut outcome, wanted) = (self.clone(), Ok(()), module.weights());
        module.visit_metadata(Name::ROOT, &mut |name, metadata| {
            if outcome.is_ok() {
                outcome = metadata.upgrade(&name.to_string(), &mut upgraded);
            }
        });
        wanted.require_same_layout(&upgraded)?;
        outcome.map(|()| upgraded)
    }

    /// Fails unless `found` has these names and shapes.
    pub(crate) fn require_same_layout(&self, found: &Self) -> Result<()> {
        let fault = |text| Err(Error::ModelFile(text));
        for (name, var) in self {
            match found.get(name).map(Var::shape) {
                None => return fault(format!("tensor `{name}` is missing")),
                Some(shape) if shape != var.shape() => {
                    return fault(format!(
                        "tensor `{name}` has shape {shape:?}, but the model needs {:?}",
                        var.shape()
                    ));
                }
                Some(_) => {}
            }
        }
        if let Some(name) = found.keys().find(|name| !self.contains_key(*name)) {
            return fault(format!("tensor `{name}` is no part of the model"));
        }
        match found.metadata.keys().find(|name| !self.metadata.contains_key(*name)) {
            Some(name) => fault(format!("its metadata `{name}` is no part of the model")),
            None => Ok(()),
        }
    }

    /// Adds what `other` has and `except` lacks or differs in, with `prefix` before each name.
    pub(crate) fn add_differences(&mut self, prefix: &str, other: &Self, except: &Self) {
        for (name, var) in other {
            if except.get(name).is_none_or(|known| known.values() != var.values()) {
                self.insert(format!("{prefix}{name}"), var.clone());
            }
        }
        for (name, value) in &other.metadata {
            if except.metadata.get(name) != Some(value) {
                self.metadata.insert(format!("{prefix}{name}"), value.clone());
            }
        }
    }

    /// Removes all whose names begin with `prefix`, and returns it under the rest of those names.
    pub(crate) fn take_prefixed(&mut self, prefix: &str) -> Self {
        fn take<V>(map: &mut BTreeMap<String, V>, prefix: &str) -> BTreeMap<String, V> {
            let (taken, rest): (BTreeMap<_, _>, _) =
                std::mem::take(map).into_iter().partition(|(name, _)| name.starts_with(prefix));
            *map = rest;
            taken.into_iter().map(|(name, value)| (name[prefix.len()..].into(), value)).collect()
        }
        Self { arrays: take(&mut self.arrays, prefix), metadata: take(&mut self.metadata, prefix) }
    }
}

impl<T: Real> Deref for Weights<T> {
    type Target = BTreeMap<String, Var<T>>;

    fn deref(&self) -> &Self::Target {
        &self.arrays
    }
}

impl<T: Real> DerefMut for Weights<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.arrays
    }
}

impl<T: Real> FromIterator<(String, Var<T>)> for Weights<T> {
    fn from_iter<I: IntoIterator<Item = (String, Var<T>)>>(arrays: I) -> Self {
        Self { arrays: arrays.into_iter().collect(), metadata: BTreeMap::new() }
    }
}

impl<T: Real> IntoIterator for Weights<T> {
    type Item = (String, Var<T>);
    type IntoIter = btree_map::IntoIter<String, Var<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.arrays.into_iter()
    }
}

impl<'a, T: Real> IntoIterator for &'a Weights<T> {
    type Item = (&'a String, &'a Var<T>);
    type IntoIter = btree_map::Iter<'a, String, Var<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.arrays.iter()
    }
}
