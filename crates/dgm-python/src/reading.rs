//! Rows on their way in.

use std::path::PathBuf;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_pyarrow::FromPyArrow;
use arrow_schema::Schema;
use dgm::{Reading, data};
use pyo3::prelude::*;

use crate::buffers::{Column, fault};
use crate::errors::parse;

/// Rows that are yet to be read.
#[pyclass(frozen, from_py_object, module = "dgm._native")]
#[derive(Clone)]
pub struct Source(pub data::Source);

#[pymethods]
impl Source {
    #[staticmethod]
    fn at(path: PathBuf) -> Self {
        Self(data::Source::at(path))
    }

    #[staticmethod]
    fn of_bytes(name: &str, content: &[u8]) -> Self {
        Self(data::Source::from_bytes(name, content.into()))
    }

    #[staticmethod]
    fn of_arrow(name: &str, table: &Bound<PyAny>) -> PyResult<Self> {
        let batches = RecordBatchStreamReader::from_pyarrow_bound(table)?.collect::<Result<_, _>>();
        Ok(Self(data::Source::from_batches(name, batches.map_err(fault)?)))
    }

    #[staticmethod]
    fn of_columns(name: &str, rows: usize, columns: Vec<(String, Column)>) -> PyResult<Self> {
        let each = columns.iter().map(|(name, column)| column.to_arrow(name, rows));
        let (fields, arrays): (Vec<_>, Vec<_>) = each.collect::<PyResult<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Schema::new(fields).into(), arrays, &options);
        Ok(Self(data::Source::from_batches(name, vec![batch.map_err(fault)?])))
    }
}

/// A `dgm._input.Input`.
#[derive(FromPyObject)]
struct Arguments {
    source: Source,
    container: Option<String>,
    columns: Vec<(String, String)>,
    missing: Vec<String>,
    shape: Option<String>,
    size: Option<String>,
    text: Option<String>,
    array: Option<String>,
    sheet: Option<String>,
    label: Option<String>,
    labels: Option<Source>,
    children: Vec<Source>,
}

/// Rows, what held them, and how to read them.
pub struct Input {
    pub source: data::Source,
    pub container: Option<String>,
    pub reading: Reading,
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let given: Arguments = object.extract()?;
        let typed = |(name, kind): (String, String)| Ok((name, parse("columns", &kind)?));
        let reading = Reading {
            types: given.columns.into_iter().map(typed).collect::<PyResult<_>>()?,
            missing: given.missing,
            shape: given.shape.map(|text| parse("shape", &text)).transpose()?,
            size: given.size.map(|text| parse("size", &text)).transpose()?,
            text: given.text.map(|text| parse("text", &text)).transpose()?,
            array: given.array,
            sheet: given.sheet,
            label: given.label,
            labels: given.labels.map(|labels| labels.0),
            children: given.children.into_iter().map(|child| child.0).collect(),
        };
        Ok(Self { source: given.source.0, container: given.container, reading })
    }
}

impl Input {
    /// The files that it reads, which no output may replace.
    pub fn paths(&self) -> impl Iterator<Item = &std::path::Path> {
        [&self.source]
            .into_iter()
            .chain(&self.reading.labels)
            .chain(&self.reading.children)
            .filter_map(data::Source::path)
    }
}
