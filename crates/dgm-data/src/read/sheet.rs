//! A sheet of an Excel workbook, as lines in which to find a table.

use std::io::{self, Read};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use dgm_core::memory;
use jiff::civil::DateTime;

use super::archive::{Zip, list};
use super::csv::Line;
use super::source::check_expansion;
use super::{MAX_CELLS, Problem, counted, shown};
use crate::frame::{Cell, DAY};
use crate::{Error, Remedy, Stored};

/// Where every `.xlsx` file that Excel and its peers write lists its sheets.
pub const INDEX: &str = "xl/workbook.xml";

/// The cells that are not empty, by row and then by column.
#[derive(Debug, Default)]
pub struct Sheet {
    rows: Vec<Vec<(usize, Cell<'static>)>>,
    width: usize,
    pub notes: Vec<String>,
}

fn damaged(cause: impl std::fmt::Display) -> Problem {
    format!("it is a damaged workbook ({cause})").into()
}

/// Unpacks every member once, which checks its size and its checksum before any is parsed. It gives the archive's own size.
fn check(zip: &mut Zip) -> Result<u64, Problem> {
    let (mut packed, mut unpacked) = (0_u64, 0_u64);
    for index in 0..zip.len() {
        let member = zip.by_index(index).map_err(damaged)?;
        let size = member.size();
        (packed, unpacked) =
            (packed.saturating_add(member.compressed_size()), unpacked.saturating_add(size));
        check_expansion(packed, unpacked)?;
        if io::copy(&mut member.take(size.saturating_add(1)), &mut io::sink()).map_err(damaged)?
            != size
        {
            return Err(damaged("a member has another size than it claims"));
        }
    }
    Ok(packed)
}

impl Sheet {
    /// The `wanted` sheet, or else the first visible one that is not empty.
    pub fn read(mut zip: Zip, wanted: Option<&str>) -> Result<Self, Problem> {
        let packed = check(&mut zip)?;
        let mut workbook = Xlsx::new(zip.into_inner()).map_err(damaged)?;
        let sheets =
            workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let sheets =
            sheets.filter(|sheet| wanted.is_some() || sheet.visible == SheetVisible::Visible);
        let names = Vec::from_iter(sheets.map(|sheet| sheet.name.clone()));
        let is_wanted = |name: &&String| {
            wanted.is_none_or(|wanted| wanted.trim().to_lowercase() == name.trim().to_lowercase())
        };
        if let Some(wanted) = wanted.filter(|_| !names.iter().any(|name| is_wanted(&name))) {
            let problem = format!("it has no sheet `{wanted}`; its sheets are {}", list(&names));
            return Err(Error::unplaced(problem).mended_by([Remedy::Sheet]).into());
        }
        for (place, name) in names.iter().enumerate().filter(|(_, name)| is_wanted(name)) {
            let mut sheet = Self::default();
            let (mut cells, mut bytes) =
                (workbook.worksheet_cells_reader(name).map_err(damaged)?, 0);
            while let Some(cell) = cells.next_cell().map_err(damaged)? {
                let ((row, column), cell) = (cell.get_position(), typed(cell.get_value()));
                // One shared string can be in every cell.
                let size = if let Cell::Text(text) = &cell { text.len() } else { 0 };
                bytes += size as u64;
                check_expansion(packed, bytes)?;
                memory::claim(size + 128)?;
                sheet.put(row as usize, column as usize, cell)?;
            }
            if !sheet.rows.is_empty() {
                let others = &names[place + 1..];
                let note = || {
                    format!(
                        "the rows are those of the sheet `{}`; passed over: {}",
                        shown(name),
                        list(others)
                    )
                };
                sheet.notes.extend((wanted.is_none() && !others.is_empty()).then(note));
                return Ok(sheet.tidied());
            }
        }
        Err("it is empty".into())
    }

    fn put(&mut self, row: usize, column: usize, cell: Cell<'static>) -> Result<(), Problem> {
        if cell == Cell::Gap {
            return Ok(());
        }
        self.width = self.width.max(column + 1);
        if row >= 1 << 20
            || column >= 1 << 14
            || self.rows.len().max(row + 1) * self.width > MAX_CELLS
        {
            let (row, column) = (row + 1, column + 1);
            return Err(format!(
                "its cell in row {row}, column {column} is past the limit of {MAX_CELLS} cells"
            )
            .into());
        }
        self.rows.resize_with(self.rows.len().max(row + 1), Vec::new);
        self.rows[row].push((column, cell));
        Ok(())
    }

    /// Without a margin on the left or footnotes below, and with dates in each column whose times are all midnights.
    fn tidied(mut self) -> Self {
        self.rows.iter_mut().for_each(|row| row.sort_by_key(|&(column, _)| column));
        let starts = |least: usize| {
            self.rows.iter().filter(|row| row.len() >= least).map(|row| row[0].0).min()
        };
        let margin = starts(2).or(starts(1)).unwrap_or(0);
        let last =
            self.rows.iter().rposition(|row| row.len() > 1).filter(|_| self.width - margin > 2);
        if let Some(last) = last.filter(|last| self.rows.get(last + 1).is_some_and(Vec::is_empty)) {
            let notes = self.rows.drain(last + 1..).filter(|row| !row.is_empty()).count();
            self.notes
                .push(format!("passed over as notes below the table: {}", counted(notes, "row")));
        }
        self.width -= margin;
        let mut has_clock = vec![false; self.width];
        for (column, cell) in self.rows.iter_mut().flatten() {
            *column = column.saturating_sub(margin);
            has_clock[*column] |= matches!(*cell, Cell::Timestamp(since, _) if since % DAY != 0);
        }
        for (_, cell) in self.rows.iter_mut().flatten().filter(|(column, _)| !has_clock[*column]) {
            if let Cell::Timestamp(since, _) = *cell {
                *cell = Cell::Date(since);
            }
        }
        self
    }

    /// The cell in a `line`, from 1, and in a `column`, from 0.
    pub fn cell(&self, line: u64, column: usize) -> Cell<'_> {
        let row = &self.rows[line as usize - 1];
        match row.binary_search_by_key(&column, |cell| cell.0).map(|place| &row[place].1) {
            Ok(Cell::Text(text)) => Cell::Text((**text).into()),
            cell => cell.map_or(Cell::Gap, Cell::clone),
        }
    }

    /// Makes `line` the row of this `number`, and says whether there is one. An empty row is a row of gaps if it is to be `verbatim`.
    pub fn line(&self, number: u64, verbatim: bool, line: &mut Line) -> bool {
        let Some(row) = self.rows.get(number as usize - 1) else { return false };
        line.record.clear();
        (0..self.width)
            .for_each(|column| line.record.push_field(&self.cell(number, column).text()));
        (line.number, line.len) = (number, row.last().map_or(0, |&(column, _)| column + 1));
        line.text = if verbatim { "," } else { "" }.into();
        true
    }

    /// The type of each column whose cells after this `line` are all of text, of whole numbers or of truth values.
    pub fn types_below(&self, line: u64) -> Vec<Option<Stored>> {
        let mut formats = vec![None; self.width];
        for (column, cell) in self.rows[line as usize..].iter().flatten() {
            let own = match cell {
                Cell::Text(_) => "u",
                Cell::Boolean(_) => "b",
                Cell::Real(value) if value.fract() == 0.0 => "l",
                _ => "",
            };
            formats[*column] =
                Some(if formats[*column].is_none_or(|so_far| so_far == own) { own } else { "" });
        }
        formats
            .into_iter()
            .map(|format| format.filter(|format| !format.is_empty()).map(Stored::of))
            .collect()
    }
}

/// An error such as `#DIV/0!` is a gap, under the mark that is usual for one.
fn typed(value: &DataRef) -> Cell<'static> {
    let text = |text: &str| {
        if text.trim().is_empty() { Cell::Gap } else { Cell::Text(text.to_string().into()) }
    };
    let length = |days: f64| (days * 86_400e3).round() as i64 as i128 * 1_000_000;
    match value {
        DataRef::Empty => Cell::Gap,
        DataRef::Error(_) => text("#N/A"),
        &DataRef::Int(value) => Cell::Real(value as f64),
        &DataRef::Float(value) => Cell::real(value),
        &DataRef::Bool(truth) => Cell::Boolean(truth),
        DataRef::SharedString(own) => text(own),
        DataRef::String(own) | DataRef::DurationIso(own) => text(own),
        DataRef::DateTimeIso(own) => own.parse().map_or_else(|_| text(own), Cell::civil),
        DataRef::DateTime(time) if time.is_duration() => Cell::Duration(length(time.as_f64())),
        DataRef::DateTime(time) if (0.0..1.0).contains(&time.as_f64()) => {
            Cell::Time(length(time.as_f64()) % DAY)
        }
        DataRef::DateTime(time) if (1.0..3e6).contains(&time.as_f64()) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let [month, day, hour, minute, second] =
                [month, day, hour, minute, second].map(|field| field as i8);
            DateTime::new(
                year as i16,
                month,
                day,
                hour,
                minute,
                second,
                i32::from(milli) * 1_000_000,
            )
            .map_or(Cell::Real(time.as_f64()), Cell::civil)
        }
        DataRef::DateTime(time) => Cell::real(time.as_f64()),
    }
}
