//! Data files in and out, and the built-in data sets.
//!
//! [`Data::read`] turns a CSV, NumPy or IDX file, or a folder of images or sound, into rows of
//! numbers and a [`Schema`] that remembers what they stand for and how they were written.
//! [`Data::write`] writes rows back the same way, or as a grid of images. An [`Input`] is read a
//! [`Part`] at a time, in constant memory.
//!
//! ```
//! use dgm_data::Data;
//!
//! let data = Data::from_reader("prices", "net;tax\n1,50;0,30\n12,25;2,45\n".as_bytes())?;
//! assert_eq!(data.to_array().row(1).to_vec(), [12.25, 2.45]);
//!
//! let mut text = Vec::new();
//! data.write_csv(&mut text)?;
//! assert_eq!(text, b"net;tax\n1,50;0,30\n12,25;2,45\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod builtin;
mod data;
mod error;
mod matching;
mod notation;
mod part;
mod picture;
mod read;
mod schema;
mod sound;
mod summary;
mod write;

pub use data::{Data, Values};
pub use dgm_core::ImageShape;
pub use error::{Error, Result};
pub use notation::{ColumnType, DatePattern, Decimals, Levels, MAX_LEVELS, Notation, NumberStyle};
pub use part::{Filled, Part};
pub use read::{Columns, Input, Label, MAX_CELLS, MAX_COLUMNS, MAX_LINE_BYTES, Parts};
pub use schema::{Column, LabelColumn, Schema};
pub use summary::ColumnSummary;
pub use write::{Format, as_text};
