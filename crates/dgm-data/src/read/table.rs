//! Turning the cells of a text table into numbers and labels.

use std::collections::HashSet;

use dgm_core::ndarray::Array2;

use super::csv::Line;
use super::number::{self, Mark};
use super::{Label, MAX_CELLS, Options, Problem};
use crate::data::is_byte;
use crate::schema::{LabelColumn, same_name};
use crate::{Data, Decimals, Schema, Values};

/// The rows so far: as bytes, until a value comes that is not one.
pub struct Table {
    schema: Schema,
    /// How many cells a line has, and which of them hold the columns and the label.
    cells: usize,
    pub places: Vec<usize>,
    label_place: Option<usize>,
    gaps: bool,
    bytes: Vec<u8>,
    reals: Vec<f64>,
    labels: Vec<String>,
    styles: Vec<Option<Decimals>>,
    /// The first cell with each kind of mark, and where it is.
    marks: [Option<String>; 3],
}

impl Table {
    pub fn unnamed(width: usize, separator: u8, options: Options) -> Self {
        let schema = Schema { separator: separator.into(), ..Schema::plain(width, Decimals::Any) };
        let (bytes, reals, labels, marks) = Default::default();
        let (places, styles, gaps) = ((0..width).collect(), vec![None; width], options.gaps);
        Self {
            schema,
            cells: width,
            places,
            label_place: None,
            gaps,
            bytes,
            reals,
            labels,
            styles,
            marks,
        }
    }

    pub fn under(header: &Line, separator: u8, options: Options) -> Self {
        let keys: Vec<String> =
            (0..header.len).map(|place| same_name(header.cell(place))).collect();
        let label_place = match options.columns.label {
            Label::Column(label) | Label::IfPresent(label) => {
                keys.iter().position(|key| *key == same_name(label))
            }
            Label::None => None,
        };
        let wanted = options.columns.only.and_then(|schema| schema.names.as_ref());
        let wanted =
            wanted.map(|names| HashSet::<_>::from_iter(names.iter().map(|name| same_name(name))));
        let wanted = wanted.filter(|wanted| wanted.is_subset(&keys.iter().cloned().collect()));
        let is_read = |&place: &usize| {
            Some(place) != label_place
                && wanted.as_ref().is_none_or(|wanted| wanted.contains(&keys[place]))
        };
        let places: Vec<usize> = (0..header.len).filter(is_read).collect();

        let mut table = Self::unnamed(places.len(), separator, options);
        table.schema.names = Some(places.iter().map(|&place| header.cell(place).into()).collect());
        table.schema.label_column = label_place.map(|label| LabelColumn {
            place: places.partition_point(|&place| place < label),
            name: header.cell(label).into(),
        });
        Self { cells: header.len, places, label_place, ..table }
    }

    pub fn push(&mut self, line: &Line) -> Result<(), Problem> {
        let width = self.cells;
        if line.len > width || line.record.len() < width {
            let first = if self.schema.names.is_some() { "the header" } else { "the first row" };
            return Err(format!(
                "line {} has {} cells, but {first} has {width}",
                line.number, line.len
            )
            .into());
        }
        if self.bytes.len() + self.reals.len() + width > MAX_CELLS {
            return Err(
                format!("line {} is past the limit of {MAX_CELLS} cells", line.number).into()
            );
        }
        self.labels.extend(self.label_place.map(|place| line.cell(place).into()));
        for column in 0..self.schema.width() {
            let cell = &line.record[self.places[column]];
            let (value, decimals) = match *cell.as_bytes() {
                [digit @ b'0'..=b'9'] => ((digit - b'0').into(), Some(Decimals::Exactly(0))),
                _ => self.parse(cell.trim(), line.number, column)?,
            };
            if self.styles[column] != decimals {
                self.styles[column] =
                    self.styles[column].into_iter().chain(decimals).reduce(Decimals::merge);
            }
            if self.reals.is_empty() && is_byte(value) {
                self.bytes.push(value as u8);
                continue;
            }
            self.reals.extend(std::mem::take(&mut self.bytes).into_iter().map(f64::from));
            self.reals.push(value);
        }
        Ok(())
    }

    fn parse(
        &mut self,
        cell: &str,
        line: u64,
        column: usize,
    ) -> Result<(f64, Option<Decimals>), Problem> {
        let place = || format!("line {line}, {}", self.schema.describe_column(column));
        let shown = || cell.chars().take(40).flat_map(char::escape_debug).collect::<String>();
        let Some(number) = number::parse(cell) else {
            if self.gaps && number::is_gap(cell) {
                return Ok((f64::NAN, None));
            }
            return Err(match cell {
                "" => format!("{} is empty; every cell must hold a number", place()),
                _ if number::is_gap(cell) => format!("{} is missing (`{cell}`); every cell must hold a number", place()),
                _ => format!("{} is `{}`, which is not a number; cells must be plain numbers, separated by commas, semicolons or tabs", place(), shown()),
            }
            .into());
        };
        if let Some(mark) = number.mark {
            self.marks[mark as usize].get_or_insert_with(|| format!("`{}` ({})", shown(), place()));
        }
        Ok((number.value, Some(number.decimals)))
    }

    pub fn finish(mut self, source: &str) -> Result<Data, Problem> {
        let [point, comma, doubtful] = [Mark::Point, Mark::Comma, Mark::DoubtfulComma]
            .map(|mark| self.marks[mark as usize].as_ref());
        if let (Some(point), Some(comma)) = (point, comma.or(doubtful)) {
            return Err(format!(
                "it has both {point} and {comma}; use one decimal mark, and no thousands separators"
            )
            .into());
        }
        // Semicolons are what spreadsheets use where the comma is the decimal mark.
        if let (None, Some(doubtful), false) = (comma, doubtful, self.schema.separator == ';') {
            return Err(format!("the comma in {doubtful} could mark decimals or thousands; use a point for decimals, and no thousands separators").into());
        }
        self.schema.decimal_comma = comma.or(doubtful).is_some();
        if self.schema.width() == 0 {
            return Err("it has no columns but its labels".into());
        }
        let shape =
            ((self.bytes.len() + self.reals.len()) / self.schema.width(), self.schema.width());
        let values = match self.reals.is_empty() {
            true => Values::Bytes(Array2::from_shape_vec(shape, self.bytes)?),
            false => Values::Reals(Array2::from_shape_vec(shape, self.reals)?),
        };
        self.schema.decimals =
            self.styles.iter().map(|style| style.unwrap_or(Decimals::UpTo(6))).collect();
        let labels = self.schema.label_column.is_some().then_some(self.labels);
        Ok(Data { labels, ..Data::unchecked(source, self.schema, values) })
    }
}
