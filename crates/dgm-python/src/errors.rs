//! The library's errors as exceptions, with the arguments that may mend them.

use dgm::Remedy;
use dgm::data::Remedy as Reading;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    dgm,
    Error,
    PyValueError,
    "A fault in data, settings or a model file. Its message names the cause."
);

pub fn raise(error: dgm::Error) -> PyErr {
    match (&error, Vec::from_iter(error.remedies().iter().map(argument)).join(" or ")) {
        (dgm::Error::Model(dgm::core::Error::Memory { .. }), _) => {
            PyMemoryError::new_err(error.to_string())
        }
        (_, arguments) if arguments.is_empty() => Error::new_err(error.to_string()),
        (_, arguments) => Error::new_err(format!("{error} (use {arguments})")),
    }
}

/// The value of the argument of this `name`.
pub fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(name: &str, text: &str) -> PyResult<T> {
    text.parse().map_err(|cause| Error::new_err(format!("`{name}` cannot be {text:?}: {cause}")))
}

fn argument(remedy: &Remedy) -> String {
    match remedy {
        Remedy::Reading(Reading::Array) => "array=NAME".into(),
        Remedy::Reading(Reading::Sheet) => "sheet=NAME".into(),
        Remedy::Reading(Reading::ColumnType { column, kind }) => {
            format!("columns={{{column:?}: {kind:?}}}")
        }
        Remedy::Reading(Reading::GapMark(mark)) => format!("missing=[{mark:?}]"),
        Remedy::Reading(Reading::Shape) => "shape=(H, W, C)".into(),
        Remedy::Reading(Reading::Text) => "text=\"lines\" or text=\"whole\"".into(),
        Remedy::Binarize => "binarize=True".into(),
        Remedy::Sequence => "dgm.fit(data, \"table\", sequence=COLUMN)".into(),
        Remedy::OtherDomain => "to=IMAGES".into(),
        Remedy::KeepRare => "keep_rare=True".into(),
        Remedy::Labels => "labels= or label=".into(),
        Remedy::ValidationLabels => "valid_labels=".into(),
        Remedy::Given(column) => format!("given={{{column:?}: VALUE}}"),
        Remedy::Condition(column) => format!("condition=[{column:?}]"),
    }
}
