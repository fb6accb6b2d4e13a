//! Matrices that may be larger than memory. A large one is a mapped file, whose pages the system reads and drops as it needs to.

use std::fs::File;
use std::io::{self, Write};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{env, fmt};

use bytemuck::Pod;
use dgm_core::memory;
use dgm_core::ndarray::{Array2, ArrayRef2, ArrayView2, ArrayViewMut2};
use memmap2::{Mmap, MmapMut, MmapOptions};

use crate::error::Problem;

/// A matrix of more bytes than this is mapped.
pub(crate) const HEAP_BYTES: usize = 1 << 28;
/// Cells are spilled this many at a time.
const STRETCH: usize = 1 << 16;

/// Rows by columns, in memory or in a mapped file. It has the methods of an `ndarray` array.
pub struct Matrix<E: Pod>(Store<E>);

/// A view points into the map beside it, which never moves its pages. It is lent only for as long as the matrix is.
enum Store<E: 'static> {
    Heap(Array2<E>),
    /// The user's own file, which is never written to.
    File(ArrayView2<'static, E>, Arc<Mmap>),
    /// A temporary file with no name.
    Spilled {
        cells: ArrayViewMut2<'static, E>,
        _map: MmapMut,
    },
}

#[allow(unsafe_code)]
impl<E: Pod> Matrix<E> {
    /// The cells of `file` from byte `offset` to its end.
    pub(crate) fn of_file(
        file: &File,
        offset: u64,
        shape: (usize, usize),
    ) -> Result<Self, Problem> {
        // SAFETY: Any bits are a valid `E`. No program can stop others from changing a file, so the docs ask users not to.
        let map = unsafe { MmapOptions::new().offset(offset).map(file) }.map_err(unmapped)?;
        let cells = ArrayView2::from_shape(shape, bytemuck::cast_slice(&map))?.raw_view();
        // SAFETY: See `Store`.
        Ok(Self(Store::File(unsafe { cells.deref_into_view() }, map.into())))
    }

    fn of_spill(file: &File, shape: (usize, usize)) -> Result<Self, Problem> {
        // SAFETY: The file has no name, so nothing else has it.
        let mut map = unsafe { MmapMut::map_mut(file) }.map_err(unmapped)?;
        let cells =
            ArrayViewMut2::from_shape(shape, bytemuck::cast_slice_mut(&mut map))?.raw_view_mut();
        // SAFETY: See `Store`.
        Ok(Self(Store::Spilled { cells: unsafe { cells.deref_into_view_mut() }, _map: map }))
    }
}

fn unmapped(cause: io::Error) -> String {
    format!("it could not be mapped into memory: {cause}")
}

impl<E: Pod> Matrix<E> {
    /// These `cells`, row by row.
    pub(crate) fn collect(
        shape: (usize, usize),
        cells: impl IntoIterator<Item = E>,
    ) -> Result<Self, Problem> {
        let mut builder = MatrixBuilder::new(shape.0 * shape.1)?;
        cells.into_iter().try_for_each(|cell| builder.push(cell))?;
        builder.finish(shape)
    }

    /// A copy that can be changed. There is no way to report a full disk, so it is then in memory.
    fn copy(&self) -> Self {
        Self::collect(self.dim(), self.iter().copied())
            .unwrap_or_else(|_| self.map_in_memory(|cell| cell).into())
    }

    /// Each cell, changed. If memory is short, it ends as [`memory::on_exhaustion`] says.
    pub(crate) fn map_in_memory<B>(&self, change: impl Fn(E) -> B) -> Array2<B> {
        let mut cells = memory::vec_for_op(self.len());
        self.iter().for_each(|&cell| cells.push(change(cell)));
        Array2::from_shape_vec(self.dim(), cells).expect("as many cells")
    }
}

impl<E: Pod> From<Array2<E>> for Matrix<E> {
    fn from(cells: Array2<E>) -> Self {
        Self(Store::Heap(cells))
    }
}

impl<E: Pod> Deref for Matrix<E> {
    type Target = ArrayRef2<E>;

    #[inline]
    fn deref(&self) -> &ArrayRef2<E> {
        match &self.0 {
            Store::Heap(cells) => cells,
            Store::File(cells, _) => cells,
            Store::Spilled { cells, .. } => cells,
        }
    }
}

impl<E: Pod> DerefMut for Matrix<E> {
    fn deref_mut(&mut self) -> &mut ArrayRef2<E> {
        if let Store::File(..) = self.0 {
            *self = self.copy();
        }
        match &mut self.0 {
            Store::Heap(cells) => cells,
            Store::Spilled { cells, .. } => cells,
            Store::File(..) => unreachable!("it has just been copied"),
        }
    }
}

impl<E: Pod> Clone for Matrix<E> {
    fn clone(&self) -> Self {
        match &self.0 {
            Store::Heap(cells) => cells.clone().into(),
            Store::File(cells, map) => Self(Store::File(*cells, map.clone())),
            Store::Spilled { .. } => self.copy(),
        }
    }
}

impl<E: Pod + PartialEq> PartialEq for Matrix<E> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<E: Pod + fmt::Debug> fmt::Debug for Matrix<E> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// A matrix that is filled row by row.
pub(crate) struct MatrixBuilder<E> {
    cells: Vec<E>,
    /// Where the earlier cells are, if the matrix is large.
    spill: Option<File>,
}

impl<E: Pod> MatrixBuilder<E> {
    /// With room for so many `cells`.
    pub fn new(cells: usize) -> Result<Self, Problem> {
        match cells.saturating_mul(size_of::<E>()) > HEAP_BYTES {
            true => Self::spilling(),
            false => Ok(Self { cells: memory::vec_with_capacity(cells)?, spill: None }),
        }
    }

    fn spilling() -> Result<Self, Problem> {
        Ok(Self { cells: Vec::new(), spill: Some(tempfile::tempfile().map_err(unspilled)?) })
    }

    #[inline]
    pub fn push(&mut self, cell: E) -> Result<(), Problem> {
        self.cells.push(cell);
        if self.spill.is_some() && self.cells.len() >= STRETCH { self.flush() } else { Ok(()) }
    }

    pub fn extend(&mut self, cells: impl Iterator<Item = E>) -> Result<(), Problem> {
        self.cells.extend(cells);
        self.flush()
    }

    /// By `write` and not through a map, so that a full disk is an error and not a signal.
    fn flush(&mut self) -> Result<(), Problem> {
        if let Some(file) = &mut self.spill {
            file.write_all(bytemuck::cast_slice(&self.cells)).map_err(unspilled)?;
            self.cells.clear();
        }
        Ok(())
    }

    pub fn finish(mut self, shape: (usize, usize)) -> Result<Matrix<E>, Problem> {
        self.flush()?;
        match self.spill.filter(|_| shape.0 * shape.1 > 0) {
            Some(file) => Matrix::of_spill(&file, shape),
            None => Ok(Array2::from_shape_vec(shape, self.cells)?.into()),
        }
    }
}

fn unspilled(cause: io::Error) -> String {
    let (megabytes, folder) = (HEAP_BYTES >> 20, env::temp_dir());
    format!(
        "rows of over {megabytes} MB are kept in a temporary file, which could not be written in {} ({cause}); set TMPDIR to another folder",
        folder.display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spilled_matrix_has_its_cells_and_its_clone_is_apart() {
        let expected =
            Array2::from_shape_fn((STRETCH, 3), |(row, column)| (row * 7 + column) as f64);
        let mut builder = MatrixBuilder::spilling().unwrap();
        expected.iter().for_each(|&cell| builder.push(cell).unwrap());
        let mut spilled = builder.finish(expected.dim()).unwrap();
        let clone = spilled.clone();
        spilled[[5, 1]] = -1.0;
        assert!(matches!(spilled.0, Store::Spilled { .. }));
        assert_eq!((spilled.sum(), clone), (expected.sum() - 37.0, expected.into()));
    }

    #[test]
    fn changing_a_mapped_matrix_leaves_its_file() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&[9, 1, 2, 3, 4]).unwrap();
        let mut matrix = Matrix::<u8>::of_file(file.as_file(), 1, (2, 2)).unwrap();
        matrix[[1, 0]] = 0;
        assert_eq!(matrix.as_slice().unwrap(), [1, 2, 0, 4]);
        assert_eq!(std::fs::read(file.path()).unwrap(), [9, 1, 2, 3, 4]);
    }
}
