//! Arrow's arrays from and to plain buffers, so that pandas needs no `pyarrow`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, LargeStringArray, StructArray, make_array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field};
use dgm::data::Stored;
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList, PyString};

use crate::errors::Error;

/// A `dgm._buffers.Column`.
#[derive(FromPyObject)]
pub struct Column<'py> {
    format: String,
    /// A list of strings, or else bytes.
    values: Bound<'py, PyAny>,
    /// A byte for each row, which is 1 at a gap.
    gaps: Option<PyBuffer<u8>>,
    /// If it has any, its values are codes of these.
    categories: Option<Bound<'py, PyAny>>,
    ordered: bool,
    dtype: Option<String>,
}

pub fn fault(cause: ArrowError) -> PyErr {
    Error::new_err(format!("the table cannot be read: {cause}"))
}

impl Column<'_> {
    pub fn to_arrow(&self, name: &str, rows: usize) -> PyResult<(Field, ArrayRef)> {
        let array = self.array(rows)?;
        let field =
            Field::new(name, array.data_type().clone(), true).with_dict_is_ordered(self.ordered);
        let metadata = self.dtype.clone().map(|dtype| (Stored::DTYPE_KEY.to_string(), dtype));
        Ok((field.with_metadata(HashMap::<_, _>::from_iter(metadata)), array))
    }

    fn array(&self, rows: usize) -> PyResult<ArrayRef> {
        let py = self.values.py();
        let gaps = self.gaps.as_ref().map(|gaps| gaps.to_vec(py)).transpose()?;
        let nulls = gaps.map(|gaps| NullBuffer::from_iter(gaps.iter().map(|&gap| gap == 0)));
        let bytes = || self.values.extract::<PyBuffer<u8>>()?.to_vec(py);
        let data = match Stored::data_type(&self.format) {
            None => return Ok(Arc::new(StructArray::new_empty_fields(rows, None))),
            Some(DataType::Null) => return Ok(arrow_array::new_null_array(&DataType::Null, rows)),
            Some(DataType::LargeUtf8) => {
                let items = Vec::from_iter(self.values.cast::<PyList>()?.iter());
                let texts = items
                    .iter()
                    .map(|item| item.cast::<PyString>().ok().map(|text| text.to_string_lossy()));
                return Ok(Arc::new(LargeStringArray::from_iter(texts)));
            }
            Some(DataType::Boolean) => {
                return Ok(Arc::new(BooleanArray::new(
                    bytes()?.iter().map(|&byte| byte != 0).collect(),
                    nulls,
                )));
            }
            Some(of) => {
                ArrayData::builder(of).len(rows).add_buffer(Buffer::from_vec(bytes()?)).nulls(nulls)
            }
        };
        let mut data = data.align_buffers(true).build().map_err(fault)?;
        if let Some(categories) = &self.categories {
            let own: Column = categories.extract()?;
            let values = own.array(categories.getattr("rows")?.extract()?)?.to_data();
            let of = DataType::Dictionary(
                data.data_type().clone().into(),
                values.data_type().clone().into(),
            );
            data = data
                .into_builder()
                .data_type(of)
                .child_data(vec![values])
                .build()
                .map_err(fault)?;
        }
        Ok(make_array(data))
    }
}

/// The fields of a `Column`, as a tuple, for an array of this `field`.
pub fn of_arrow<'py>(
    py: Python<'py>,
    field: &Field,
    array: &dyn Array,
) -> PyResult<Bound<'py, PyAny>> {
    let Stored { format, codes, ordered, dtype, .. } = Stored::of_field(field);
    let dictionary = array.as_any_dictionary_opt();
    let of_values =
        |values: &ArrayRef| of_arrow(py, &Field::new("", values.data_type().clone(), true), values);
    let categories = dictionary.map(|dictionary| of_values(dictionary.values())).transpose()?;
    let (array, rows) = (dictionary.map_or(array, |dictionary| dictionary.keys()), array.len());
    let bytes = |each: &dyn Fn(usize) -> bool| {
        PyByteArray::new(py, &Vec::from_iter((0..rows).map(|row| u8::from(each(row)))))
    };
    let values = match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::Boolean, _) => bytes(&|row| array.as_boolean().value(row)).into_any(),
        (DataType::Utf8, _) => texts(py, array.as_string::<i32>())?,
        (DataType::LargeUtf8, _) => texts(py, array.as_string::<i64>())?,
        (DataType::Utf8View, _) => texts(py, array.as_string_view())?,
        (_, Some(width)) => {
            let data = array.to_data();
            PyByteArray::new(py, &data.buffers()[0][data.offset() * width..][..rows * width])
                .into_any()
        }
        _ => py.None().into_bound(py),
    };
    let gaps = (array.null_count() > 0).then(|| bytes(&|row| array.is_null(row)));
    Ok((codes.unwrap_or(format), rows, values, gaps, categories, ordered, dtype)
        .into_pyobject(py)?
        .into_any())
}

/// A list, in which equal strings are one object.
fn texts<'py, 'a>(
    py: Python<'py>,
    cells: impl IntoIterator<Item = Option<&'a str>>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut made = HashMap::new();
    let items = cells.into_iter().map(|cell| {
        cell.map(|text| made.entry(text).or_insert_with(|| PyString::new(py, text)).clone())
    });
    Ok(PyList::new(py, Vec::from_iter(items))?.into_any())
}
