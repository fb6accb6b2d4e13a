//! Tables whose cells have types: what Parquet files, workbooks and data frames have in common.

mod cell;
#[cfg(feature = "parquet")]
pub(crate) mod from_arrow;
mod of_data;
mod stored;
#[cfg(feature = "parquet")]
mod to_arrow;

use std::borrow::Cow;
use std::io::{self, Write};

pub(crate) use cell::{Cell, DAY, SECOND, nanoseconds, places, seconds};
pub(crate) use stored::Kind;
pub use stored::Stored;

use crate::notation::{is_formula, number};
use crate::write::csv_writer;

/// A view of some rows as named columns of typed cells, ready to be [written](crate::Writer).
pub struct Frame<'a> {
    pub(crate) rows: usize,
    /// Otherwise the names are only numbers.
    pub(crate) has_header: bool,
    pub(crate) series: Vec<Series<'a>>,
    /// The batch that it is a view of, if it has just those columns.
    #[cfg(feature = "parquet")]
    pub(crate) batch: Option<&'a arrow_array::RecordBatch>,
}

/// Gives the cell in a row.
pub(crate) type Cells<'a> = Box<dyn Fn(usize) -> Cell<'a> + Sync + 'a>;

/// A column of a frame.
pub(crate) struct Series<'a> {
    pub name: String,
    /// `None` leaves it to the cells.
    pub stored: Option<Stored>,
    pub cell: Cells<'a>,
    /// If it is categorical, the categories that are known, in their order.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub categories: Vec<Cell<'a>>,
    /// The array that has just these cells.
    #[cfg(feature = "parquet")]
    pub array: Option<(&'a arrow_schema::FieldRef, &'a arrow_array::ArrayRef)>,
}

impl<'a> Series<'a> {
    pub fn new(
        name: String,
        stored: Option<Stored>,
        cell: impl Fn(usize) -> Cell<'a> + Sync + 'a,
    ) -> Self {
        Self {
            name,
            stored,
            cell: Box::new(cell),
            categories: Vec::new(),
            #[cfg(feature = "parquet")]
            array: None,
        }
    }

    /// The same, with the cells that `fill` gives in place of its own.
    pub fn filled(self, fill: impl Fn(usize) -> Option<Cell<'a>> + Sync + 'a) -> Self {
        let Self { name, stored, cell, categories, .. } = self;
        Self {
            categories,
            ..Self::new(name, stored, move |row| fill(row).unwrap_or_else(|| cell(row)))
        }
    }

    pub fn is_nested(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.kind() == Kind::Nested)
    }
}

impl<'a> Frame<'a> {
    pub(crate) fn new(rows: usize, has_header: bool, series: Vec<Series<'a>>) -> Self {
        Self {
            rows,
            has_header,
            series,
            #[cfg(feature = "parquet")]
            batch: None,
        }
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Fails if a column is nested, as only Parquet can hold that.
    pub(crate) fn check_flat(&self) -> io::Result<()> {
        match self.series.iter().find(|series| series.is_nested()) {
            Some(Series { name, .. }) => Err(io::Error::other(format!(
                "column `{name}` is nested, and would be lost; write .parquet"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn write_text(
        &self,
        out: impl Write,
        header: bool,
        separator: char,
    ) -> io::Result<()> {
        self.check_flat()?;
        let mut write = csv_writer(out, separator);
        if header && self.has_header {
            write.record(self.series.iter().map(|series| inert(&*series.name).into_owned()))?;
        }
        for row in 0..self.rows {
            write.record(self.series.iter().map(|series| match (series.cell)(row) {
                Cell::Text(text) => inert(text).into_owned(),
                other => other.text().into_owned(),
            }))?;
        }
        write.finish()
    }
}

/// Text that was stored as text, for a CSV file. A space, which reading trims, keeps a spreadsheet from running it as a formula.
pub(crate) fn inert<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    match text.into() {
        text if text.len() > 1
            && is_formula(&text)
            && number::parse_either(&text, false).is_none() =>
        {
            format!(" {text}").into()
        }
        text => text,
    }
}
