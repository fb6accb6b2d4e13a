//! Rows on their way out.

use std::path::Path;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use dgm::Data;
use dgm::data::{Format, Schema};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::buffers;

/// The result of a job, in the form that was asked for. Its other fields are empty.
#[pyclass(frozen, skip_from_py_object, module = "dgm._native")]
#[derive(Clone, Default)]
pub struct Rows {
    batches: Vec<RecordBatch>,
    /// The content of an `.npy` file.
    #[pyo3(get)]
    npy: Option<Vec<u8>>,
    #[pyo3(get)]
    texts: Option<Vec<String>>,
    /// The length of each clip of audio.
    #[pyo3(get)]
    clips: Option<Vec<usize>>,
    #[pyo3(get)]
    children: Vec<Rows>,
}

/// Where the rows of a job go.
pub enum Output {
    File(std::path::PathBuf),
    /// Typed columns; or, if they are wanted `as_array` and can be, an array.
    Memory {
        as_array: bool,
    },
}

impl FromPyObject<'_, '_> for Output {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        object
            .extract()
            .map(|as_array| Self::Memory { as_array })
            .or_else(|_| object.extract().map(Self::File))
    }
}

/// Whether rows are images or audio.
pub fn is_media(schema: &Schema) -> bool {
    schema.image.is_some() || schema.sample_rate.is_some()
}

impl Output {
    /// Fails now if it could not be written, or is one of the `inputs`.
    pub fn check<'a>(&self, inputs: impl Iterator<Item = &'a Path>) -> dgm::Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        Format::of(path)?;
        dgm::check_output(path, &Vec::from_iter(inputs))
    }

    pub fn take(&self, data: &Data) -> dgm::Result<Rows> {
        let (mut rows, schema) = (Rows::default(), data.schema());
        match (self, data.text()) {
            (Self::File(path), _) => data.write(path)?,
            (_, Some(text)) => rows.texts = Some(text.rows().map(String::from).collect()),
            (Self::Memory { as_array }, _)
                if is_media(schema)
                    || *as_array && schema.is_numeric() && schema.label_column.is_none() =>
            {
                data.write_npy(rows.npy.insert(Vec::new()))?;
                rows.clips = data.clips().map(Vec::from);
            }
            _ => {
                rows.batches.push(data.frame().to_batch());
                rows.children = data
                    .children()
                    .iter()
                    .map(|child| self.take(child))
                    .collect::<dgm::Result<_>>()?;
            }
        }
        Ok(rows)
    }
}

impl From<Vec<RecordBatch>> for Rows {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self { batches, ..Self::default() }
    }
}

/// One batch, for a library that takes the Arrow C interface.
#[pyclass(frozen, module = "dgm._native")]
struct Batch(RecordBatch);

#[pymethods]
impl Batch {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer pass over the request.
        drop(requested_schema);
        let reader = RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }

    /// The name and the buffers of each column.
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let columns = self.0.schema_ref().fields().iter().zip(self.0.columns());
        columns
            .map(|(field, array)| Ok((field.name().clone(), buffers::of_arrow(py, field, array)?)))
            .collect()
    }
}

#[pymethods]
impl Rows {
    #[getter]
    fn batches(&self) -> Vec<Batch> {
        self.batches.iter().cloned().map(Batch).collect()
    }
}
