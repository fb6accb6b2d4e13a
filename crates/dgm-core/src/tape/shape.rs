//! Shapes, kept inline so that making one allocates nothing.

use std::fmt;
use std::ops::{Deref, DerefMut};

const MAX_RANK: usize = 6;

/// The length of each axis of an array, of which there are at most six.
#[derive(Clone, Copy, Eq)]
pub struct Shape {
    /// Padded with ones.
    lengths: [usize; MAX_RANK],
    rank: usize,
}

impl Shape {
    /// The most axes that an array may have.
    pub const MAX_RANK: usize = MAX_RANK;

    /// How many elements an array of this shape has.
    #[inline]
    pub fn size(&self) -> usize {
        self.lengths.iter().product()
    }

    /// This shape with another length on one axis.
    #[inline]
    pub fn with(mut self, axis: usize, length: usize) -> Self {
        self[axis] = length;
        self
    }

    /// This shape with one axis removed.
    pub fn without(self, axis: usize) -> Self {
        self[..axis].iter().chain(&self[axis + 1..]).copied().collect()
    }

    /// `[outer, length, inner]`: the sizes before, along and after `axis`.
    #[inline]
    pub(crate) fn around(&self, axis: usize) -> [usize; 3] {
        assert!(axis < self.rank, "shape {self:?} has no axis {axis}");
        [self[..axis].iter().product(), self[axis], self[axis + 1..].iter().product()]
    }

    /// This shape with leading axes of length 1 added, up to `rank`.
    pub(crate) fn padded(self, rank: usize) -> Self {
        std::iter::repeat_n(1, rank.saturating_sub(self.rank)).chain(self.iter().copied()).collect()
    }

    /// The shape that both broadcast to, by NumPy's rule.
    pub(crate) fn broadcast(self, other: Self) -> Option<Self> {
        let (a, b) = (self.padded(other.rank), other.padded(self.rank));
        let common = |(&a, &b)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) };
        a.iter().zip(b.iter()).map(common).collect()
    }
}

/// Without a call to `memcmp`, which shows in the time to score one row.
impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.lengths
            .iter()
            .zip(&other.lengths)
            .fold(self.rank ^ other.rank, |bits, (a, b)| bits | a ^ b)
            == 0
    }
}

impl FromIterator<usize> for Shape {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(lengths: I) -> Self {
        let mut shape = Self { lengths: [1; MAX_RANK], rank: 0 };
        for length in lengths {
            assert!(shape.rank < MAX_RANK, "an array has at most {MAX_RANK} axes");
            shape.lengths[shape.rank] = length;
            shape.rank += 1;
        }
        shape
    }
}

impl From<&[usize]> for Shape {
    #[inline]
    fn from(lengths: &[usize]) -> Self {
        lengths.iter().copied().collect()
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    #[inline]
    fn from(lengths: [usize; N]) -> Self {
        lengths.into_iter().collect()
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.lengths[..self.rank]
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.lengths[..self.rank]
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}
