#![doc = include_str!("../README.md")]
//!
//! # Tour
//!
//! [`Data::read`] turns a CSV, Parquet, Excel, NumPy or IDX file, or a folder of images or audio, into rows of
//! numbers and a [`Schema`] that remembers what they stand for and how they were written.
//! [`Data::write`] writes rows back the same way, or as images. Photos are brought to one [`Size`]. An [`Input`] is read a
//! [`Part`] at a time, in constant memory. A file that is read [as text](Columns::text) keeps its characters, in a [`Text`].
//!
//! Reading keeps nothing of a column that identifies someone but its [`Identity`] and, beside the rows, its [`Keys`].

mod audio;
pub mod builtin;
mod chart;
mod data;
mod error;
mod frame;
mod gallery;
mod identity;
mod linked;
mod matching;
mod matrix;
mod notation;
mod pairs;
mod part;
mod picture;
mod pooling;
mod read;
mod reshape;
mod schema;
mod size;
mod spectrum;
mod summary;
mod text;
mod write;

#[cfg(feature = "parquet")]
pub use arrow_array;
pub use chart::{FanChart, fan_charts};
pub use data::{Data, Values, describe_gap_marks};
pub use dgm_core::{ImageShape, ndarray};
pub use error::{Error, Remedy, Result};
pub use frame::{Frame, Stored};
pub use identity::{Identifies, Identity, Keys, StandIn};
pub use matrix::Matrix;
pub use notation::{
    ColumnType, DatePattern, Decimals, DurationStyle, Field, Levels, MAX_LEVELS, Notation,
    NumberStyle, OTHER,
};
pub use part::{Filled, Part};

pub use read::{
    Columns, Framing, ImageFiles, Input, Label, MAX_CELLS, MAX_COLUMNS, MAX_LINE_BYTES,
    MAX_MAPPED_CELLS, MAX_PHOTO_PIXELS, MAX_ROW_CELLS, Observer, Parts, Source,
};
pub use schema::{Column, LabelColumn, Schema};
pub use size::Size;
pub use spectrum::LogMel;
pub use summary::ColumnSummary;
pub use text::{Copies, Text, TextMode};
pub use write::{Format, Writer, as_text};
