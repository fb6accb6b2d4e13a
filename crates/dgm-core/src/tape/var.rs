//! The array type.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array2, ArrayBase, ArrayView2, ArrayViewD, ArrayViewMut2, Data, Dimension};

use super::Shape;
use super::backward::Entry;
use super::pool::{Allocation, Derived};
use crate::{Real, Work, work};

/// A row-major array that is cheap to clone and, when traced, remembers how it was computed.
///
/// Ops panic on a shape mismatch, naming the op and both shapes. Arithmetic broadcasts as in NumPy.
///
/// A traced array holds the tape entry of the op that made it, and each entry holds its inputs,
/// so the tape is a linked list that lives exactly as long as its results. There is no global
/// state: an op is recorded if, and only if, one of its inputs is traced.
///
/// ```
/// use dgm_core::Var;
///
/// let x = Var::<f64>::scalar(3.0).traced();
/// let cube = &x * x.square();
/// let slope = cube.traced_gradient(&x);
/// assert_eq!(slope.item(), 27.0);
/// assert_eq!(slope.gradients(&[&x])[0].item(), 18.0);
/// ```
#[derive(Clone)]
pub struct Var<T: Real = f32> {
    buffer: Allocation<T>,
    offset: usize,
    shape: Shape,
    pub(super) entry: Option<Arc<Entry<T>>>,
}

impl<T: Real> Var<T> {
    /// An array of unspecified values, for a caller that will write them all.
    pub fn scratch(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        Self { buffer: Allocation::new(shape.size()), offset: 0, shape, entry: None }
    }

    /// An array whose values `fill` writes, all of them, in row-major order.
    pub fn filled_by(shape: impl Into<Shape>, fill: impl FnOnce(&mut [T])) -> Self {
        let shape = shape.into();
        work::count(work::ARRAY + work::ELEMENT * shape.size());
        Self::uncounted(shape, fill)
    }

    #[inline]
    fn uncounted(shape: Shape, fill: impl FnOnce(&mut [T])) -> Self {
        let mut buffer = Allocation::new(shape.size());
        fill(&mut buffer.values_mut().expect("a new buffer")[..shape.size()]);
        Self { buffer, offset: 0, shape, entry: None }
    }

    /// An array whose element number i, in row-major order, is `value(i)`.
    pub fn from_fn(shape: impl Into<Shape>, mut value: impl FnMut(usize) -> f64) -> Self {
        Self::filled_by(shape, |out| {
            out.iter_mut().enumerate().for_each(|(i, out)| *out = T::of(value(i)));
        })
    }

    /// An array with `value` everywhere.
    pub fn full(shape: impl Into<Shape>, value: f64) -> Self {
        Self::filled_by(shape, |out| out.fill(T::of(value)))
    }

    /// An array of zeros.
    pub fn zeros(shape: impl Into<Shape>) -> Self {
        Self::full(shape, 0.0)
    }

    /// An array with no axes.
    pub fn scalar(value: f64) -> Self {
        Self::full([], value)
    }

    /// The length of each axis.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The length of the first axis.
    pub fn rows(&self) -> usize {
        *self.shape.first().expect("a scalar has no rows")
    }

    /// The length of the last axis; 1 for a scalar.
    pub fn columns(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The elements, in row-major order.
    #[inline]
    pub fn values(&self) -> &[T] {
        &self.buffer.values()[self.offset..][..self.shape.size()]
    }

    /// The elements, to change. They are copied first if they are shared, and the array is no
    /// longer traced.
    pub fn values_mut(&mut self) -> &mut [T] {
        self.entry = None;
        if self.buffer.is_shared() {
            // What is shared depends on when checkpoints were taken.
            *self = Self::uncounted(self.shape, |out| out.copy_from_slice(self.values()));
        }
        let values = self.buffer.values_mut().expect("an unshared buffer");
        &mut values[self.offset..][..self.shape.size()]
    }

    /// The only element.
    pub fn item(&self) -> f64 {
        let [value] = self.values() else { panic!("item: shape {:?}", self.shape) };
        value.widen()
    }

    /// Whether no element is infinite or NaN.
    pub fn is_finite(&self) -> bool {
        self.values().iter().fold(true, |finite, value| finite & value.is_finite())
    }

    /// Whether every element is zero.
    pub fn is_zero(&self) -> bool {
        self.values().iter().all(T::is_zero)
    }

    /// The values as an `ndarray` view.
    pub fn view(&self) -> ArrayViewD<'_, T> {
        ArrayViewD::from_shape(&*self.shape, self.values()).expect("the shape's own size")
    }

    /// The values as a matrix: one row for each position on all axes but the last.
    #[inline]
    pub fn matrix(&self) -> ArrayView2<'_, T> {
        ArrayView2::from_shape(self.matrix_shape(), self.values()).expect("the shape's own size")
    }

    /// [`matrix`](Self::matrix), to change, on the terms of [`values_mut`](Self::values_mut).
    #[inline]
    pub fn matrix_mut(&mut self) -> ArrayViewMut2<'_, T> {
        let shape = self.matrix_shape();
        ArrayViewMut2::from_shape(shape, self.values_mut()).expect("the shape's own size")
    }

    /// A copy of [`matrix`](Self::matrix).
    pub fn to_matrix(&self) -> Array2<T> {
        self.matrix().to_owned()
    }

    /// The same values, not traced: gradients stop here.
    pub fn detach(&self) -> Self {
        self.window(0, self.shape)
    }

    #[inline]
    fn matrix_shape(&self) -> (usize, usize) {
        (self.shape.iter().rev().skip(1).product(), self.columns())
    }

    /// The result of `derive`, which depends only on these values and on `purpose`. It is kept until they change.
    pub(crate) fn derived(&self, purpose: usize, derive: impl FnOnce() -> Self) -> Self {
        let key = (purpose, self.offset, self.shape);
        let known =
            |all: &[Derived<T>]| all.iter().find(|own| own.0 == key).map(|own| own.1.clone());
        if let Some(known) = known(&self.buffer.derived()) {
            return known;
        }
        // Threads that need it at once each derive it, so its cost would differ from run to run.
        let (new, _) = Work::of(derive);
        let mut all = self.buffer.derived();
        known(&all).unwrap_or_else(|| {
            all.push((key, new.clone()));
            new
        })
    }

    /// An untraced array that shares the values from `offset` on.
    #[inline]
    pub(crate) fn window(&self, offset: usize, shape: Shape) -> Self {
        Self { buffer: self.buffer.clone(), offset: self.offset + offset, shape, entry: None }
    }
}

impl<T: Real, S: Data<Elem = T>, D: Dimension> From<&ArrayBase<S, D>> for Var<T> {
    fn from(array: &ArrayBase<S, D>) -> Self {
        Self::filled_by(array.shape(), |out| match array.as_slice() {
            Some(values) => out.copy_from_slice(values),
            None => out.iter_mut().zip(array).for_each(|(out, value)| *out = *value),
        })
    }
}

impl<T: Real> fmt::Debug for Var<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.is_traced() { "traced " } else { "" }, self.view())
    }
}
