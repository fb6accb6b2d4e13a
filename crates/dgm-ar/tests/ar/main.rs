//! The family against enumeration and finite differences.

mod laws;
mod multiscale;
mod table;
mod transformer;
