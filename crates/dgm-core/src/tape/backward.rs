//! Recording ops, and running the record backwards.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Var;
use crate::Real;

/// One op on the tape.
pub(super) struct Entry<T: Real, R: ?Sized = dyn Rule<T>> {
    inputs: Vec<Var<T>>,
    /// Untraced, or the entry would keep itself alive.
    output: Var<T>,
    /// For a slice, its axis and start. Its gradient can then be added in place, so that taking an
    /// array apart costs as much as the array, and not that much for every part.
    slice: Option<[usize; 2]>,
    /// The longest path down to a leaf. No entry depends on one as deep as itself.
    depth: usize,
    rule: R,
}

pub(super) trait Rule<T: Real>: Fn(&Adjoint<T>, usize) -> Var<T> + Send + Sync {}
impl<T: Real, F: Fn(&Adjoint<T>, usize) -> Var<T> + Send + Sync> Rule<T> for F {}

impl<T: Real, R: ?Sized> Drop for Entry<T, R> {
    /// Unlinks the tape in a loop: dropping a long one by recursion would overflow the stack.
    fn drop(&mut self) {
        let mut inputs = std::mem::take(&mut self.inputs);
        while let Some(mut input) = inputs.pop() {
            if let Some(entry) = input.entry.as_mut().and_then(Arc::get_mut) {
                inputs.append(&mut entry.inputs);
            }
        }
    }
}

/// What an op's backward rule works from. Its arrays are traced only if the gradient is to be
/// differentiated in turn.
pub struct Adjoint<'a, T: Real> {
    /// The gradient with respect to the op's output.
    pub gradient: &'a Var<T>,
    entry: &'a Arc<Entry<T>>,
    traced: bool,
    joint: OnceCell<Vec<Var<T>>>,
}

impl<T: Real> Adjoint<'_, T> {
    /// The op's input number `index`.
    pub fn input(&self, index: usize) -> Var<T> {
        let input = &self.entry.inputs[index];
        if self.traced { input.clone() } else { input.detach() }
    }

    /// Whether the gradient is to be differentiated in turn.
    pub fn is_traced(&self) -> bool {
        self.traced
    }

    /// The result of `compute`, which runs once however many inputs' gradients are asked for.
    pub fn jointly(&self, compute: impl FnOnce() -> Vec<Var<T>>) -> &[Var<T>] {
        self.joint.get_or_init(compute)
    }

    /// The op's output.
    pub fn output(&self) -> Var<T> {
        let mut output = self.entry.output.clone();
        output.entry = self.traced.then(|| self.entry.clone());
        output
    }
}

impl<T: Real> Var<T> {
    /// The same values as a new variable to differentiate by.
    pub fn traced(&self) -> Self {
        let mut leaf = self.detach();
        leaf.record(&[], |_, _| unreachable!("a leaf has no inputs"));
        leaf
    }

    /// Whether ops on this array are recorded.
    pub fn is_traced(&self) -> bool {
        self.entry.is_some()
    }

    /// Defines an op: declares these values to be a function of `inputs`, whose gradient with
    /// respect to input i is `rule(adjoint, i)`. The rule is called only for inputs whose gradient
    /// is needed. Written with ops, on the adjoint's arrays, it gives derivatives of every order.
    ///
    /// ```
    /// use dgm_core::{Var, laws};
    ///
    /// fn sinh(x: &Var<f64>) -> Var<f64> {
    ///     Var::from(&x.view().mapv(f64::sinh))
    ///         .with_rule(&[x], |back, _| back.gradient * (back.output().square() + 1.0).sqrt())
    /// }
    /// laws::derivatives(&|x| sinh(&x[0]), &[Var::from_fn([3], |i| i as f64 - 0.7)], 3).unwrap();
    /// ```
    pub fn with_rule(
        mut self,
        inputs: &[&Self],
        rule: impl Fn(&Adjoint<T>, usize) -> Self + Send + Sync + 'static,
    ) -> Self {
        self.entry = None;
        if inputs.iter().any(|input| input.is_traced()) {
            self.record(inputs, rule);
        }
        self
    }

    fn record(
        &mut self,
        inputs: &[&Self],
        rule: impl Fn(&Adjoint<T>, usize) -> Self + Send + Sync + 'static,
    ) {
        let entries = inputs.iter().flat_map(|input| &input.entry);
        let depth = entries.map(|entry| entry.depth + 1).max().unwrap_or(0);
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        self.entry =
            Some(Arc::new(Entry { inputs, output: self.detach(), slice: None, depth, rule }));
    }

    /// Notes that the op just recorded took the positions from `start` on of `axis`.
    pub(crate) fn marked_as_slice(mut self, axis: usize, start: usize) -> Self {
        if let Some(entry) = self.entry.as_mut().and_then(Arc::get_mut) {
            entry.slice = Some([axis, start]);
        }
        self
    }

    /// The gradient of the sum of this array with respect to each of `variables`; zeros for one
    /// that it does not depend on.
    ///
    /// # Panics
    /// If a variable is not traced.
    pub fn gradients(&self, variables: &[&Self]) -> Vec<Self> {
        self.backward(variables, false)
    }

    /// Like [`gradients`](Self::gradients), but the result is traced, to be differentiated again.
    pub fn traced_gradient(&self, variable: &Self) -> Self {
        self.backward(&[variable], true).remove(0)
    }

    fn backward(&self, variables: &[&Self], traced: bool) -> Vec<Self> {
        assert!(variables.iter().all(|v| v.is_traced()), "gradients: a variable is not traced");
        let path = Path::between(variables, self);
        let mut sums: Vec<Option<Self>> = vec![None; path.entries.len()];
        if let Some(last) = sums.last_mut() {
            *last = Some(Self::full(self.shape(), 1.0));
        }
        for (place, &(entry, is_variable)) in path.entries.iter().enumerate().rev() {
            let gradient = if is_variable { sums[place].clone() } else { sums[place].take() };
            let gradient = &gradient.expect("every entry on the path leads to the output");
            let adjoint = Adjoint { gradient, entry, traced, joint: OnceCell::new() };
            for (index, input) in entry.inputs.iter().enumerate() {
                let Some(place) = path.place(input) else { continue };
                if let (Some([axis, start]), Some(sum), false) =
                    (entry.slice, &mut sums[place], traced)
                {
                    sum.add_at(gradient, axis, start);
                    continue;
                }
                let term = (entry.rule)(&adjoint, index);
                let (found, wanted) = (term.shape(), input.shape());
                assert!(
                    found == wanted,
                    "a backward rule gave {found:?} for an input of {wanted:?}"
                );
                sums[place] = Some(match sums[place].take() {
                    Some(sum) => sum + term,
                    None => term,
                });
            }
        }
        let sum = |variable: &Self| sums[path.place(variable)?].clone();
        variables.iter().map(|v| sum(v).unwrap_or_else(|| Self::zeros(v.shape()))).collect()
    }
}

/// The entries that lie between some variables and an output, inputs first. The order depends on
/// the computation alone, so gradients are always summed in the same order.
struct Path<'a, T: Real> {
    /// Each with whether it is one of the variables.
    entries: Vec<(&'a Arc<Entry<T>>, bool)>,
    places: FxHashMap<usize, Place>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    UnvisitedVariable,
    Off,
    On(usize),
}

fn address<T: Real>(entry: &Arc<Entry<T>>) -> usize {
    Arc::as_ptr(entry).addr()
}

impl<'a, T: Real> Path<'a, T> {
    fn between(variables: &[&Var<T>], output: &'a Var<T>) -> Self {
        let mut path = Self { entries: Vec::new(), places: FxHashMap::default() };
        path.places.reserve(4 * variables.len());
        let marks = variables.iter().flat_map(|variable| &variable.entry);
        let shallowest = marks.clone().map(|entry| entry.depth).min().unwrap_or(0);
        path.places.extend(marks.map(|entry| (address(entry), Place::UnvisitedVariable)));
        let mut stack: Vec<_> =
            output.entry.iter().map(|entry| (entry, entry.inputs.iter())).collect();
        while let Some((entry, inputs)) = stack.last_mut() {
            let unvisited = |input: &Arc<Entry<T>>| {
                let place = || path.places.get(&address(input));
                input.depth >= shallowest
                    && matches!(place(), None | Some(Place::UnvisitedVariable))
            };
            if let Some(next) =
                inputs.flat_map(|input| &input.entry).find(|&input| unvisited(input))
            {
                stack.push((next, next.inputs.iter()));
                continue;
            }
            let is_variable = path.places.contains_key(&address(entry));
            let mut place = Place::Off;
            if is_variable || entry.inputs.iter().any(|input| path.place(input).is_some()) {
                place = Place::On(path.entries.len());
                path.entries.push((entry, is_variable));
            }
            path.places.insert(address(entry), place);
            stack.pop();
        }
        path
    }

    fn place(&self, var: &Var<T>) -> Option<usize> {
        match self.places.get(&address(var.entry.as_ref()?))? {
            Place::On(place) => Some(*place),
            _ => None,
        }
    }
}
