//! Turning the cells of a text table into numbers and labels, once its columns are known.

use dgm_core::memory;
use dgm_core::ndarray::Array2;

use super::csv::Line;
use super::survey::{Plan, Wanted};
use super::{Problem, shown};
use crate::data::is_byte;
use crate::notation::LevelIndex;
use crate::notation::number::{self, Number};
use crate::{
    ColumnType, Data, DatePattern, Decimals, MAX_LEVELS, Notation, NumberStyle, Schema, Values,
};

/// What a column's cells have shown so far.
enum Reader {
    /// The decimals are `None` until there has been a number.
    Number(NumberStyle, Option<Decimals>),
    Category(LevelIndex),
    Date(DatePattern),
    Unread,
}

/// The rows so far: as bytes, until a value comes that is not one.
pub struct Table<'a> {
    plan: &'a Plan,
    readers: Vec<Reader>,
    /// How each column's first gap is written.
    gaps: Vec<Option<String>>,
    cells: usize,
    bytes: Vec<u8>,
    reals: Vec<f64>,
    labels: Vec<String>,
}

impl<'a> Table<'a> {
    pub fn new(plan: &'a Plan, rows: usize) -> Result<Self, Problem> {
        let reader = |column: &crate::Column| match &column.notation {
            Notation::Number(style) => Reader::Number(style.clone(), None),
            Notation::Category(levels) => Reader::Category(LevelIndex::new(levels.clone())),
            Notation::Date(pattern) => Reader::Date(pattern.clone()),
            Notation::Id | Notation::Ignored => Reader::Unread,
        };
        let (readers, width) =
            (plan.schema.columns.iter().map(reader).collect(), plan.schema.width());
        let (cells, gaps) = (rows * width, vec![None; width]);
        let bytes = memory::vec_with_capacity(cells)?;
        let labels = memory::vec_with_capacity(plan.label_place.map_or(0, |_| rows))?;
        Ok(Self { plan, readers, gaps, cells, bytes, reals: Vec::new(), labels })
    }

    pub fn push(&mut self, line: &Line) -> Result<(), Problem> {
        self.labels.extend(self.plan.label_place.map(|place| line.cell(place).into()));
        let has_usual_gaps = self.plan.schema.gaps.named.is_empty();
        for (column, &place) in self.plan.places.iter().enumerate() {
            let value = match (&self.readers[column], line.record[place].as_bytes()) {
                (Reader::Number(_, Some(Decimals::Exactly(0))), &[digit @ b'0'..=b'9'])
                    if has_usual_gaps =>
                {
                    (digit - b'0').into()
                }
                _ => {
                    self.read(column, line.cell(place), &line.record[place]).map_err(|problem| {
                        let (column, cell) =
                            (self.plan.schema.describe_column(column), shown(line.cell(place)));
                        format!("line {}, {column} is `{cell}`, {problem}", line.number)
                    })?
                }
            };
            if self.reals.is_empty() && is_byte(value) {
                self.bytes.push(value as u8);
                continue;
            }
            if self.reals.is_empty() {
                self.reals = memory::vec_with_capacity(self.cells)?;
                self.reals.extend(std::mem::take(&mut self.bytes).into_iter().map(f64::from));
            }
            self.reals.push(value);
        }
        Ok(())
    }

    fn read(&mut self, column: usize, cell: &str, raw: &str) -> Result<f64, String> {
        let (schema, wanted) = (&self.plan.schema, &self.plan.wanted[column]);
        let is_gap = match &self.readers[column] {
            Reader::Category(index) => {
                schema.gaps.among_text(cell, index.has_codes()) && !index.knows(cell)
            }
            _ => schema.gaps.among_numbers(cell),
        };
        if is_gap {
            self.gaps[column].get_or_insert_with(|| cell.into());
            return Ok(f64::NAN);
        }
        let remedy = || match wanted {
            Wanted::Like(_) => "correct it, or leave the cell empty".into(),
            _ => format!(
                "correct it, or give --missing '{}' if it marks a gap, or --column '{}=category'",
                shown(cell),
                schema.name(column)
            ),
        };
        match &mut self.readers[column] {
            Reader::Number(style, decimals) => {
                let number = number::parse(cell, schema.decimal_comma)
                    .ok_or_else(|| format!("which is not a number; {}", remedy()))?;
                if *wanted == Wanted::Type(ColumnType::Integer) && number.value.fract() != 0.0 {
                    return Err(
                        "which is not a whole number, as --column says that it must be".into()
                    );
                }
                *decimals =
                    Some(decimals.map_or(number.decimals, |so_far| so_far.merge(number.decimals)));
                adopt(style, &number).map(|()| number.value)
            }
            Reader::Category(index)
                if index.added() >= MAX_LEVELS
                    && !index.knows(cell)
                    && !matches!(wanted, Wanted::Like(_)) =>
            {
                Err(format!(
                    "which is past the {MAX_LEVELS} values that a category may have; give --column '{}=id'",
                    schema.name(column)
                ))
            }
            Reader::Category(index) => Ok(index.level(cell, raw) as f64),
            Reader::Date(pattern) => pattern.parse(cell).ok_or_else(|| {
                format!("which is not a date in the pattern {}; {}", pattern.as_str(), remedy())
            }),
            Reader::Unread => Ok(0.0),
        }
    }

    pub fn finish(self, source: &str) -> Result<Data, Problem> {
        let mut schema: Schema = self.plan.schema.clone();
        let seen = self.readers.into_iter().zip(self.gaps).zip(&self.plan.wanted);
        for (column, ((reader, gap), wanted)) in schema.columns.iter_mut().zip(seen) {
            column.gap = gap.unwrap_or(std::mem::take(&mut column.gap));
            match reader {
                Reader::Number(style, decimals) if !matches!(wanted, Wanted::Like(_)) => {
                    let is_too_coarse =
                        |decimals: &Decimals| style.continuous && decimals.places() == Some(0);
                    let decimals = decimals
                        .filter(|decimals| !is_too_coarse(decimals))
                        .unwrap_or(Decimals::UpTo(6));
                    column.notation = Notation::Number(NumberStyle { decimals, ..style });
                }
                Reader::Category(index) => column.notation = Notation::Category(index.finish()),
                _ => {}
            }
        }
        let shape = ((self.bytes.len() + self.reals.len()) / schema.width(), schema.width());
        let values = match self.reals.is_empty() {
            true => Values::Bytes(Array2::from_shape_vec(shape, self.bytes)?),
            false => Values::Reals(Array2::from_shape_vec(shape, self.reals)?),
        };
        let labels = schema.label_column.is_some().then_some(self.labels);
        Ok(Data { labels, ..Data::unchecked(source, schema, values) })
    }
}

/// Takes on a number's grouping and unit, which must be those of the numbers before it.
fn adopt(style: &mut NumberStyle, number: &Number) -> Result<(), String> {
    style.group = style.group.or(number.group);
    let Some(unit) = number.unit else { return Ok(()) };
    let known = style.unit.get_or_insert_with(|| unit.map(String::from)).concat();
    match known.trim() == unit.concat().trim() {
        true => Ok(()),
        false => {
            Err(format!("but the column's other numbers are in `{}`; use one unit", known.trim()))
        }
    }
}
