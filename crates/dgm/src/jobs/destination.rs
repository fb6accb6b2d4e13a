//! Where the rows of a job go, a part at a time.

use std::io::{self, Write};
use std::path::Path;

use dgm_core::write_atomically;
use dgm_data::{Data, Format, Frame, Writer};

use crate::{Error, Result};

/// Where rows go.
#[non_exhaustive]
pub enum Destination<'a> {
    /// A file or a folder, written whole or not at all, in the [format](Format::of) that its name asks for. Only text and Parquet are streamed.
    File(&'a Path),
    /// CSV.
    Text(&'a mut dyn Write),
    /// A function that takes them as typed columns.
    Frames(&'a mut dyn FnMut(&Frame)),
    /// Memory, for the model's own columns of them.
    Rows(&'a mut Vec<Data>),
}

pub(super) enum Sink<'a> {
    Text { out: &'a mut dyn Write, separator: Option<char> },
    Frames(&'a mut dyn FnMut(&Frame) -> io::Result<()>),
    Array(&'a mut Vec<Data>),
}

impl Sink<'_> {
    pub fn add(&mut self, rows: &Data, is_first: bool) -> Result<()> {
        match self {
            Self::Text { out, separator } => rows.write_text(out, is_first, *separator)?,
            Self::Frames(add) => add(&rows.frame())?,
            Self::Array(parts) => parts.push(rows.clone()),
        }
        Ok(())
    }
}

impl Destination<'_> {
    pub(super) fn fill<R>(self, work: impl FnOnce(Sink) -> Result<R>) -> Result<R> {
        let path = match self {
            Self::Text(out) => return work(Sink::Text { out, separator: None }),
            Self::Rows(parts) => return work(Sink::Array(parts)),
            Self::Frames(add) => {
                return work(Sink::Frames(&mut |frame| {
                    add(frame);
                    Ok(())
                }));
            }
            Self::File(path) => path,
        };
        let format = Format::of(path)?;
        if !format.is_table() {
            let mut parts = Vec::new();
            let result = work(Sink::Array(&mut parts))?;
            Data::concatenate(&parts).ok_or(dgm_core::Error::NoRows)?.write(path)?;
            return Ok(result);
        }
        let write = |out: &mut dyn Write| match Writer::new(format) {
            None => work(Sink::Text { out, separator: (format == Format::Tsv).then_some('\t') }),
            Some(mut writer) => {
                let result = work(Sink::Frames(&mut |frame| writer.add(frame, out)))?;
                writer.finish(out)?;
                Ok(result)
            }
        };
        let mut result = None;
        let written = write_atomically(path, |out| match write(out) {
            Err(Error::Write(cause)) => Err(cause),
            other => {
                result.insert(other).as_ref().map(drop).map_err(|_| io::ErrorKind::Other.into())
            }
        });
        match result {
            Some(Err(error)) => Err(error),
            result => {
                written.map_err(Error::from).and_then(|()| result.expect("the work was done"))
            }
        }
    }
}
