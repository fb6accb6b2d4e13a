//! The family against enumeration and finite differences.

mod laws;
mod table;
mod transformer;
