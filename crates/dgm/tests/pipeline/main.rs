//! The pipeline, through the public interface.

mod models;
mod uses;
