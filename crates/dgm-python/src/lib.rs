//! The native part of the Python package `dgm`: each job of the `dgm` crate, run without the GIL.
#![cfg(feature = "python")]

mod buffers;
mod errors;
mod job;
mod model;
mod reading;
mod rows;
mod training;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        errors::Error,
        job::set_threads,
        model::Model,
        reading::Source,
        rows::Rows,
        training::{compare, demo, fit, inspect, models},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
