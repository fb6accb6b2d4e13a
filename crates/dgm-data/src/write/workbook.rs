//! Writing an Excel workbook.

use std::io::{self, Write};

use dgm_core::memory;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Worksheet, XlsxError};

use super::Encoder;
use crate::Frame;
use crate::frame::{Cell, DAY};

const MOST_ROWS: usize = 1 << 20;
const MOST_COLUMNS: usize = 1 << 14;
/// Excel's number for the first day of 1970, and the days that it counts truly: March 1900 to the year 9999.
const EPOCH: f64 = 25_569.0;
const DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;
/// About what a cell takes in memory, and then as XML.
const CELL_BYTES: usize = 128;
/// The characters that a column has room for, so that no date shows as `####`.
const WIDTH: usize = 19;

#[derive(Default)]
pub struct Workbook {
    sheet: Worksheet,
    rows: usize,
}

impl Workbook {
    fn write(&mut self, frame: &Frame) -> Result<(), XlsxError> {
        let [date, timestamp, time, duration] =
            ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss", "[h]:mm:ss"]
                .map(|code| Format::new().set_num_format(code));
        let (sheet, days) = (&mut self.sheet, |nanoseconds: i128| nanoseconds as f64 / DAY as f64);
        if self.rows == 0 && frame.has_header {
            for (column, series) in (0..).zip(&frame.series) {
                sheet.write_string_with_format(
                    0,
                    column,
                    &series.name,
                    &Format::new().set_bold(),
                )?;
            }
            sheet.set_freeze_panes(1, 0)?;
            self.rows = 1;
        }
        for (index, row) in (0..frame.rows).zip(self.rows as u32..) {
            for (column, series) in (0..).zip(&frame.series) {
                let cell = (series.cell)(index);
                let (number, format) = match cell {
                    Cell::Gap => continue,
                    Cell::Boolean(truth) => {
                        sheet.write_boolean(row, column, truth)?;
                        continue;
                    }
                    Cell::Date(since) if DAYS.contains(&(EPOCH + days(since))) => {
                        (Some(EPOCH + days(since)), Some(&date))
                    }
                    Cell::Timestamp(since, None) if DAYS.contains(&(EPOCH + days(since))) => {
                        (Some(EPOCH + days(since)), Some(&timestamp))
                    }
                    Cell::Time(since) => (Some(days(since)), Some(&time)),
                    Cell::Duration(length @ 0..) => (Some(days(length)), Some(&duration)),
                    _ => (cell.number().map(|(value, _)| value), None),
                };
                match (number, format) {
                    (Some(number), Some(format)) => sheet
                        .set_column_width(column, WIDTH as f64)?
                        .write_number_with_format(row, column, number, format),
                    (Some(number), None) => sheet.write_number(row, column, number),
                    // A string is never run as a formula.
                    (None, _) => sheet.write_string(row, column, cell.text()),
                }?;
            }
        }
        self.rows += frame.rows;
        Ok(())
    }
}

impl Encoder for Workbook {
    fn add(&mut self, frame: &Frame, _: &mut dyn Write) -> io::Result<()> {
        frame.check_flat()?;
        if self.rows.max(frame.has_header.into()) + frame.rows > MOST_ROWS
            || frame.series.len() > MOST_COLUMNS
        {
            return Err(io::Error::other(format!(
                "a sheet holds at most {MOST_ROWS} rows and {MOST_COLUMNS} columns; write .parquet or .csv"
            )));
        }
        memory::claim(CELL_BYTES * frame.rows * frame.series.len()).map_err(io::Error::other)?;
        self.write(frame).map_err(io::Error::other)
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let mut save = || {
            let mut workbook = rust_xlsxwriter::Workbook::new();
            // With no time of its own, the same rows give the same bytes.
            workbook.set_properties(
                &DocProperties::new().set_creation_datetime(&ExcelDateTime::from_ymd(1980, 1, 1)?),
            );
            workbook.push_worksheet(std::mem::take(&mut self.sheet));
            workbook.save_to_buffer()
        };
        out.write_all(&save().map_err(io::Error::other)?)
    }
}
