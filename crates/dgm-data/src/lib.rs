//! Data files in and out, and the built-in data sets.
//!
//! [`Data::read`] turns a CSV, `.npy` or IDX file, gzipped or not, into rows of numbers and a
//! [`Schema`] that remembers how they were written. [`Data::write`] writes rows back the same way,
//! or as a grid of images.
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
mod picture;
mod read;
mod schema;
mod write;

pub use data::{Data, Values};
pub use error::{Error, Result};
pub use read::MAX_CELLS;
pub use schema::{Decimals, ImageShape, Schema};
pub use write::Format;
