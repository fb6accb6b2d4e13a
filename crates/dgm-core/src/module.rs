//! Things that own named weights.

use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{AnyMetadata, Context, Real, Result, Var, Weights};

/// The rounds of [`Module::refresh`] after one optimiser step, and after any other change.
pub(crate) const AFTER_STEP: usize = 2;
pub(crate) const SETTLED: usize = 100;

/// Anything that owns weights. Implement it with [`module!`](crate::module).
pub trait Module<T: Real>: Send + Sync {
    /// Calls `visitor` on each array, always in the same order.
    fn visit<'a>(&'a self, name: Name, visitor: &mut dyn FnMut(Name, Role, &'a Var<T>));

    /// Like [`visit`](Self::visit), to change the arrays.
    fn visit_mut<'a>(&'a mut self, name: Name, visitor: &mut dyn FnMut(Name, Role, &'a mut Var<T>));

    /// Calls `visitor` on each piece of [`Metadata`](crate::Metadata).
    fn visit_metadata(&self, _name: Name, _visitor: &mut dyn FnMut(Name, &dyn AnyMetadata<T>)) {}

    /// Brings up to date, by `rounds` rounds of iteration, any state that follows from the parameters,
    /// such as a spectral norm. The trainer calls it; call it yourself after changing parameters.
    fn refresh(&mut self, _rounds: usize) {}

    /// Gives each [`Statistic`] the value that the latest training pass left for it. Optimiser steps
    /// do this; call it after a training pass that is no part of one.
    fn apply_updates(&mut self) {
        self.refresh(0);
    }

    /// Whether it has a [`Statistic`], so that a training pass needs its whole batch at once.
    fn keeps_statistics(&self) -> bool {
        let mut found = false;
        self.visit(Name::ROOT, &mut |_, role, _| found |= role == Role::Statistic);
        found
    }

    /// Whether a pass through it on `x` is recorded on the tape.
    fn records(&self, x: &Var<T>, context: &Context<T>) -> bool {
        let mut traced = x.is_traced() || context.condition().is_some_and(Var::is_traced);
        self.visit(Name::ROOT, &mut |_, _, var| traced |= var.is_traced());
        traced
    }

    /// The trainable arrays.
    fn parameters(&self) -> Vec<&Var<T>> {
        let mut found = Vec::new();
        self.visit(Name::ROOT, &mut |_, role, var| {
            found.extend((role == Role::Param).then_some(var))
        });
        found
    }

    /// The trainable arrays, to change.
    fn parameters_mut(&mut self) -> Vec<&mut Var<T>> {
        let mut found = Vec::new();
        self.visit_mut(Name::ROOT, &mut |_, role, var| {
            found.extend((role == Role::Param).then_some(var))
        });
        found
    }

    /// How many trainable numbers there are, masked ones included.
    fn parameter_count(&self) -> usize {
        self.parameters().iter().map(|var| var.shape().size()).sum()
    }

    /// A snapshot of every array, and of the metadata. Values are copied only when the module next changes them.
    fn weights(&self) -> Weights<T> {
        let mut weights = Weights::new();
        self.visit(Name::ROOT, &mut |name, _, var| {
            let twin = weights.insert(name.to_string(), var.detach());
            assert!(twin.is_none(), "two arrays are named `{name}`");
        });
        self.visit_metadata(Name::ROOT, &mut |name, metadata| {
            weights.metadata.insert(name.to_string(), metadata.to_json());
        });
        weights
    }

    /// Replaces every array, and the metadata. Nothing changes unless names and shapes all agree.
    fn set_weights(&mut self, weights: &Weights<T>) -> Result<()> {
        let weights = weights.upgraded_for(self)?;
        self.visit_metadata(Name::ROOT, &mut |name, metadata| {
            metadata.restore(&weights.metadata[&name.to_string()]);
        });
        // An update that is still waiting would later overwrite the new values.
        self.apply_updates();
        self.visit_mut(Name::ROOT, &mut |name, _, var| *var = weights[&name.to_string()].clone());
        Ok(())
    }
}

/// Implements [`Module`] for a struct by listing the fields that hold weights, each with its name
/// in model files. The names are explicit so that renaming a field cannot change the format.
///
/// ```
/// use dgm_core::{Param, Real, module, nn::Mlp};
///
/// struct Gated<T: Real> {
///     body: Mlp<T>,
///     gate: Param<T>,
/// }
/// module!(Gated { body: "body", gate: "gate" });
/// ```
///
/// Write `module!(Plain: {})` for a struct that has no type parameter and no weights,
/// `module!(Mine<f32> { … })` for one that has weights of one number type, and `module!(Mine[C] { … })`
/// for one with a second type parameter.
#[macro_export]
macro_rules! module {
    ($type:ident { $($fields:tt)* }) => {
        $crate::module!(@impl [T: $crate::Real] T, $type<T>, $($fields)*);
    };
    ($type:ident[$other:ident] { $($fields:tt)* }) => {
        $crate::module!(@impl [T: $crate::Real, $other: Send + Sync] T, $type<T, $other>, $($fields)*);
    };
    ($type:ident: {}) => {
        $crate::module!(@impl [T: $crate::Real] T, $type,);
    };
    ($type:ident<$real:ty> { $($fields:tt)* }) => {
        $crate::module!(@impl [] $real, $type, $($fields)*);
    };
    (@impl [$($generics:tt)*] $real:ty, $type:ty, $($field:ident: $label:literal),* $(,)?) => {
        impl<$($generics)*> $crate::Module<$real> for $type {
            fn visit<'a>(
                &'a self,
                _name: $crate::Name,
                _visitor: &mut dyn FnMut($crate::Name, $crate::Role, &'a $crate::Var<$real>),
            ) {
                $($crate::Module::visit(&self.$field, _name.child(&$label), _visitor);)*
            }

            fn visit_mut<'a>(
                &'a mut self,
                _name: $crate::Name,
                _visitor: &mut dyn FnMut($crate::Name, $crate::Role, &'a mut $crate::Var<$real>),
            ) {
                $($crate::Module::visit_mut(&mut self.$field, _name.child(&$label), _visitor);)*
            }

            fn visit_metadata(
                &self,
                _name: $crate::Name,
                _visitor: &mut dyn FnMut($crate::Name, &dyn $crate::AnyMetadata<$real>),
            ) {
                $($crate::Module::visit_metadata(&self.$field, _name.child(&$label), _visitor);)*
            }

            fn refresh(&mut self, _rounds: usize) {
                $($crate::Module::<$real>::refresh(&mut self.$field, _rounds);)*
            }
        }
    };
}

/// The place of an array in a model, such as `encoder.0.weight`. It is spelt out only on demand.
#[derive(Clone, Copy)]
pub struct Name<'a>(Option<(&'a Name<'a>, &'a dyn fmt::Display)>);

impl<'a> Name<'a> {
    /// The empty name of a whole model.
    pub const ROOT: Name<'static> = Name(None);

    /// The name of a part of this one. An empty `label` leaves the name as it is.
    pub fn child(&'a self, label: &'a dyn fmt::Display) -> Self {
        Self(Some((self, label)))
    }

    pub(crate) fn of_part(&'a self, label: &'a Option<impl fmt::Display>) -> Self {
        label.as_ref().map_or(*self, |label| self.child(label))
    }

    /// Replaces `text` with this name. Given the same string each time, it allocates nothing.
    pub(crate) fn spell_into(&self, text: &mut String) {
        let Some((parent, label)) = self.0 else { return text.clear() };
        parent.spell_into(text);
        let end = text.len();
        write!(text, "{label}").expect("a string takes any text");
        if 0 < end && end < text.len() {
            text.insert(end, '.');
        }
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        self.spell_into(&mut text);
        f.write_str(&text)
    }
}

/// Whether an array is trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An optimiser changes it.
    Param,
    /// The model keeps it up to date itself.
    Buffer,
    /// Training passes keep it up to date, from whole batches.
    Statistic,
}

/// An array that is trained and saved.
#[derive(Clone, Debug)]
pub struct Param<T: Real = f32>(pub Var<T>);

/// An array that is saved but not trained, such as a fixed scale.
#[derive(Clone, Debug)]
pub struct Buffer<T: Real = f32>(pub Var<T>);

macro_rules! leaf {
    ($type:ident) => {
        impl<T: Real> Deref for $type<T> {
            type Target = Var<T>;

            fn deref(&self) -> &Var<T> {
                &self.0
            }
        }

        impl<T: Real> Module<T> for $type<T> {
            fn visit<'a>(&'a self, name: Name, visitor: &mut dyn FnMut(Name, Role, &'a Var<T>)) {
                visitor(name, Role::$type, &self.0);
            }

            fn visit_mut<'a>(
                &'a mut self,
                name: Name,
                visitor: &mut dyn FnMut(Name, Role, &'a mut Var<T>),
            ) {
                visitor(name, Role::$type, &mut self.0);
            }
        }
    };
}

leaf!(Param);
leaf!(Buffer);

/// A saved array that training passes update, such as the running mean of batch norm.
///
/// A pass sees the model as shared, so the value given to [`Context::update`] waits here until the
/// step is over. It thus reaches this array, and no other, whatever context the pass had.
#[derive(Debug)]
#[doc(alias = "buffer")]
pub struct Statistic<T: Real = f32> {
    value: Var<T>,
    next: Mutex<Option<Var<T>>>,
}

impl<T: Real> Statistic<T> {
    pub(crate) fn set_next(&self, value: Var<T>) {
        let (found, wanted) = (value.shape(), self.value.shape());
        assert!(found == wanted, "update: shapes {wanted:?} and {found:?}");
        *self.next() = Some(value);
    }

    fn next(&self) -> MutexGuard<'_, Option<Var<T>>> {
        self.next.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Real> From<Buffer<T>> for Statistic<T> {
    fn from(Buffer(value): Buffer<T>) -> Self {
        Self { value, next: Mutex::new(None) }
    }
}

impl<T: Real> Clone for Statistic<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), next: Mutex::new(self.next().clone()) }
    }
}

impl<T: Real> Deref for Statistic<T> {
    type Target = Var<T>;

    fn deref(&self) -> &Var<T> {
        &self.value
    }
}

impl<T: Real> Module<T> for Statistic<T> {
    fn visit<'a>(&'a self, name: Name, visitor: &mut dyn FnMut(Name, Role, &'a Var<T>)) {
        visitor(name, Role::Statistic, &self.value);
    }

    fn visit_mut<'a>(
        &'a mut self,
        name: Name,
        visitor: &mut dyn FnMut(Name, Role, &'a mut Var<T>),
    ) {
        visitor(name, Role::Statistic, &mut self.value);
    }

    fn refresh(&mut self, _: usize) {
        let next = self.next().take();
        self.value = next.unwrap_or_else(|| self.value.clone());
    }
}

/// Implements [`Module`] for a container, from its parts by reference and by mutable reference. Each part
/// comes with a label, or with `None` if it has the container's own name.
macro_rules! container {
    ([$($generics:tt)*] $type:ty, |$this:ident| $parts:expr, $parts_mut:expr) => {
        impl<T: Real, $($generics)*> Module<T> for $type {
            fn visit<'a>(&'a self, name: Name, visitor: &mut dyn FnMut(Name, Role, &'a Var<T>)) {
                let $this = self;
                $parts.for_each(|(label, part)| part.visit(name.of_part(&label), visitor));
            }

            fn visit_mut<'a>(
                &'a mut self,
                name: Name,
                visitor: &mut dyn FnMut(Name, Role, &'a mut Var<T>),
            ) {
                let $this = self;
                $parts_mut.for_each(|(label, part)| part.visit_mut(name.of_part(&label), visitor));
            }

            fn visit_metadata(&self, name: Name, visitor: &mut dyn FnMut(Name, &dyn AnyMetadata<T>)) {
                let $this = self;
                $parts.for_each(|(label, part)| part.visit_metadata(name.of_part(&label), visitor));
            }

            fn refresh(&mut self, rounds: usize) {
                let $this = self;
                $parts_mut.for_each(|(_, part)| part.refresh(rounds));
            }
        }
    };
}
pub(crate) use container;

fn unlabelled<P>(parts: impl IntoIterator<Item = P>) -> impl Iterator<Item = (Option<usize>, P)> {
    parts.into_iter().map(|part| (None, part))
}

fn numbered<P>(parts: impl IntoIterator<Item = P>) -> impl Iterator<Item = (Option<usize>, P)> {
    (0..).map(Some).zip(parts)
}

container!([M: Module<T> + ?Sized] Box<M>, |it| unlabelled([&**it]), unlabelled([&mut **it]));
container!([M: Module<T> + ?Sized] &mut M, |it| unlabelled([&**it]), unlabelled([&mut **it]));
container!([M: Module<T>] Option<M>, |it| unlabelled(it), unlabelled(it));
container!([M: Module<T>] [M], |it| numbered(it), numbered(it));
container!([M: Module<T>] Vec<M>, |it| numbered(it), numbered(it));
