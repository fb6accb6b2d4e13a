//! Rows of numbers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use dgm_core::Support;
use dgm_core::ndarray::{Array2, Axis, CowArray, Ix2};

use crate::identity::Keys;
use crate::{
    Column, Decimals, Error, ImageShape, LabelColumn, Matrix, Notation, Result, Schema, Text,
};

/// A matrix of finite numbers and NaN, stored as compactly as they allow.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Whole numbers from 0 to 255.
    Bytes(Matrix<u8>),
    /// Any others.
    Reals(Matrix<f64>),
}

impl Values {
    /// `[rows, columns]`.
    pub fn shape(&self) -> [usize; 2] {
        match self {
            Self::Bytes(bytes) => bytes.dim().into(),
            Self::Reals(reals) => reals.dim().into(),
        }
    }
}

pub(crate) fn is_byte(value: f64) -> bool {
    f64::from(value as u8) == value
}

/// Rows of numbers, with what they stand for and where they came from. NaN is a gap.
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    pub(crate) source: String,
    pub(crate) schema: Schema,
    pub(crate) values: Values,
    pub(crate) labels: Option<Vec<String>>,
    pub(crate) clips: Option<Vec<usize>>,
    /// A label for each clip. Taking rows apart loses them.
    pub(crate) clip_labels: Option<Vec<String>>,
    /// The file of each image, within its folder.
    pub(crate) files: Option<Vec<PathBuf>>,
    /// How many rows of its file come before these.
    pub(crate) rows_before: usize,
    pub(crate) notes: Vec<String>,
    /// How many cells each mark made gaps.
    pub(crate) gap_marks: BTreeMap<String, usize>,
    /// Each row that is not on the line after the row before it, with its line.
    pub(crate) lines: Vec<(usize, u64)>,
    /// Of the columns that identify people.
    pub(crate) keys: Vec<Keys>,
    pub(crate) text: Option<Arc<Text>>,
    pub(crate) children: Vec<Arc<Self>>,
}

impl Data {
    /// Unnamed columns. `source` is what messages call them.
    pub fn from_array(source: &str, values: Array2<f64>) -> Result<Self> {
        Self::of_array(source, values.into()).checked()
    }

    /// Images of `shape`, one in each row of `bytes`.
    pub fn from_images(source: &str, bytes: Array2<u8>, shape: ImageShape) -> Result<Self> {
        let schema = Schema::plain(bytes.ncols(), Decimals::Exactly(0));
        Self::unchecked(source, schema, Values::Bytes(bytes.into())).with_shape(shape)
    }

    pub(crate) fn of_array(source: &str, values: Matrix<f64>) -> Self {
        let style = |whole| {
            Column::from(Notation::from(if whole { Decimals::Exactly(0) } else { Decimals::Any }))
        };
        let mut whole = vec![true; values.ncols()];
        for row in values.outer_iter() {
            whole
                .iter_mut()
                .zip(row)
                .for_each(|(whole, value)| *whole &= value.fract() == 0.0 || value.is_nan());
        }
        let schema = Schema {
            columns: whole.into_iter().map(style).collect(),
            ..Schema::plain(0, Decimals::Any)
        };
        Self::unchecked(source, schema, Values::Reals(values))
    }

    /// Rows under a schema of the same width. No value may be infinite, or past a category's levels.
    pub fn new(source: &str, schema: Schema, values: Array2<f64>) -> Result<Self> {
        if schema.text.is_some() {
            return Err(Error::new(source, "rows of text have characters, and not values"));
        }
        if values.ncols() != schema.width() {
            return Err(Error::new(
                source,
                format!("{} columns do not fit a schema of {}", values.ncols(), schema.width()),
            ));
        }
        Self::unchecked(source, schema, Values::Reals(values.into())).checked()
    }

    pub(crate) fn unchecked(source: &str, schema: Schema, values: Values) -> Self {
        Self {
            source: source.into(),
            schema,
            values,
            labels: None,
            clips: None,
            clip_labels: None,
            files: None,
            rows_before: 0,
            notes: Vec::new(),
            gap_marks: BTreeMap::new(),
            lines: Vec::new(),
            keys: Vec::new(),
            text: None,
            children: Vec::new(),
        }
    }

    /// Makes sure that the values suit their columns, and stores them compactly.
    pub(crate) fn checked(mut self) -> Result<Self> {
        let Values::Reals(values) = &self.values else { return Ok(self) };
        for ((row, column), &value) in values.indexed_iter() {
            let expected = match &self.schema.columns[column].notation {
                _ if value.is_nan() => continue,
                Notation::Category(levels) if !Support::Levels(levels.names.len()).holds(value) => {
                    "the place of one of its levels"
                }
                _ if value.is_infinite() => "a finite number",
                _ => continue,
            };
            let (row, column) = (self.describe_row(row), self.schema.describe_column(column));
            return Err(self.error(format!(
                "{row}, {column} is {value}, but must be {expected}, or NaN for a gap"
            )));
        }
        if values.iter().all(|&value| is_byte(value)) {
            let bytes = Matrix::collect(values.dim(), values.iter().map(|&value| value as u8));
            self.values = Values::Bytes(bytes.map_err(|problem| self.error(problem))?);
        }
        Ok(self)
    }

    /// Other values for the same rows and columns.
    pub fn with_values(&self, values: Array2<f64>) -> Result<Self> {
        if values.nrows() != self.rows() {
            return Err(self.error("new values must be of as many rows"));
        }
        let Self { labels, clips, rows_before, .. } = self;
        Ok(Self {
            labels: labels.clone(),
            clips: clips.clone(),
            files: self.files.clone(),
            rows_before: *rows_before,
            keys: self.keys.clone(),
            children: self.children.clone(),
            ..Self::new(&self.source, self.schema.clone(), values)?
        })
    }

    /// The same rows, or clips of audio, with a label each. An empty one means unlabelled.
    pub fn with_labels(self, labels: Vec<String>) -> Result<Self> {
        let (count, what) = (self.examples(), if self.clips.is_some() { "clips" } else { "rows" });
        if labels.len() != count {
            return Err(
                self.error(format!("{count} {what} need as many labels, not {}", labels.len()))
            );
        }
        Ok(match self.clips {
            Some(_) => Self { clip_labels: Some(labels), ..self },
            None => Self { labels: Some(labels), ..self },
        })
    }

    /// The same rows, which are written to a folder under the names of the files that `originals` were read from, if any.
    #[must_use]
    pub fn named_after(self, originals: &Self) -> Self {
        Self { files: originals.files.clone().filter(|files| files.len() == self.rows()), ..self }
    }

    /// The columns that identify people, as hashes.
    pub fn keys(&self) -> &[Keys] {
        &self.keys
    }

    /// The same rows, with their labels written as a first column of this `name`.
    #[must_use]
    pub fn with_label_column(mut self, name: &str) -> Self {
        self.schema.label_column = Some(LabelColumn::new(0, name));
        self
    }

    /// The same rows, with a word on what held them, such as a kind of data frame. A model keeps it, so that a binding can give
    /// samples back in the same kind.
    #[must_use]
    pub fn with_container(mut self, container: Option<String>) -> Self {
        self.schema.container = container;
        self
    }

    /// The same rows with no labels.
    #[must_use]
    pub fn without_labels(self) -> Self {
        Self { labels: None, clip_labels: None, ..self }
    }

    /// The same samples of audio, as consecutive clips of these lengths.
    pub fn with_clips(self, lengths: Vec<usize>) -> Result<Self> {
        if lengths.iter().sum::<usize>() != self.rows() || self.width() != 1 {
            return Err(self.error("the clips must add up to its one column"));
        }
        Ok(Self { clips: Some(lengths), ..self.without_labels() })
    }

    /// The label of each row, or of each clip of audio, if there are any.
    pub fn labels(&self) -> Option<&[String]> {
        self.labels.as_deref().or(self.clip_labels.as_deref())
    }

    /// How many clips there are if the rows are audio, and otherwise how many rows.
    pub fn examples(&self) -> usize {
        self.clips().map_or(self.rows(), <[_]>::len)
    }

    /// For audio, the length of each clip.
    pub fn clips(&self) -> Option<&[usize]> {
        self.clips.as_deref()
    }

    /// The file's name, or whatever else messages should call these rows.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// What reading changed or passed over, in sentences for the user.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Each mark of a gap, such as `NA`, with how many cells of a text table it made gaps. Empty cells are not counted.
    pub fn gap_marks(&self) -> &BTreeMap<String, usize> {
        &self.gap_marks
    }

    /// The line of its file on which the row at `index` is, if it was read from text.
    pub fn line_of(&self, index: usize) -> Option<u64> {
        let (row, line) =
            self.lines[..self.lines.partition_point(|&(row, _)| row <= index)].last()?;
        Some(line + (index - row) as u64)
    }

    /// The columns, and how they were written.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The values as they are stored.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.values.shape()[0]
    }

    /// How many columns there are.
    pub fn width(&self) -> usize {
        self.schema.width()
    }

    /// Copies row `index` into `out`.
    pub fn copy_row(&self, index: usize, out: &mut [f64]) {
        let mut out = dgm_core::ndarray::ArrayViewMut1::from(out);
        match &self.values {
            Values::Bytes(bytes) => {
                out.zip_mut_with(&bytes.row(index), |out, &byte| *out = byte.into())
            }
            Values::Reals(reals) => out.assign(&reals.row(index)),
        }
    }

    /// One value.
    pub fn cell(&self, row: usize, column: usize) -> f64 {
        match &self.values {
            Values::Bytes(bytes) => bytes[[row, column]].into(),
            Values::Reals(reals) => reals[[row, column]],
        }
    }

    /// The values of column `index`, in order.
    pub fn cells(&self, index: usize) -> impl ExactSizeIterator<Item = f64> + Clone {
        (0..self.rows()).map(move |row| self.cell(row, index))
    }

    /// A copy of them.
    pub fn column(&self, index: usize) -> Vec<f64> {
        self.cells(index).collect()
    }

    /// Column `index` as labels, of which a gap is the empty one.
    pub(crate) fn labels_in(&self, index: usize) -> Vec<String> {
        self.column(index)
            .iter()
            .map(|value| if value.is_nan() { String::new() } else { value.to_string() })
            .collect()
    }

    /// The smallest and the largest value.
    pub fn range(&self) -> [f64; 2] {
        match &self.values {
            Values::Bytes(bytes) => {
                let (mut low, mut high) = (u8::MAX, 0);
                // Most images span all the levels at once, so the rest of a mapped file is not read.
                for rows in bytes.axis_chunks_iter(Axis(0), 1024) {
                    low = rows.fold(low, |low, &x| low.min(x));
                    high = rows.fold(high, |high, &x| high.max(x));
                    if (low, high) == (0, u8::MAX) {
                        break;
                    }
                }
                [low, high].map(f64::from)
            }
            Values::Reals(reals) => {
                reals.fold([f64::MAX, f64::MIN], |[low, high], &x| [low.min(x), high.max(x)])
            }
        }
    }

    /// The byte that stands for white: 255 in images from files, and otherwise the last of the [grey levels](Self::grey_levels).
    pub fn white(&self) -> u8 {
        self.grey_levels()
            .filter(|_| self.files.is_none())
            .map_or(u8::MAX, |levels| (levels - 1) as u8)
    }

    /// How many grey levels the values have, if they are bytes. Values that stay below 64 are taken
    /// to be a short scale that ends at their largest; any others, the full 256.
    pub fn grey_levels(&self) -> Option<usize> {
        let are_bytes = matches!(self.values, Values::Bytes(_)) && self.schema.is_numeric();
        let largest = are_bytes.then(|| self.range()[1] as usize)?;
        Some(if largest < 64 { largest.max(1) + 1 } else { 256 })
    }

    /// All the values, copied only if they are stored as bytes.
    pub fn as_array(&self) -> CowArray<'_, f64, Ix2> {
        match &self.values {
            Values::Bytes(_) => self.to_array().into(),
            Values::Reals(reals) => reals.view().into(),
        }
    }

    /// A copy of all the values.
    pub fn to_array(&self) -> Array2<f64> {
        match &self.values {
            Values::Bytes(bytes) => bytes.map_in_memory(f64::from),
            Values::Reals(reals) => reals.map_in_memory(|value| value),
        }
    }

    /// The same rows, taken as images of `shape`.
    pub fn with_shape(mut self, shape: ImageShape) -> Result<Self> {
        if shape.cells() != self.width() {
            let (cells, width) = (shape.cells(), self.width());
            return Err(self.error(format!(
                "an image of shape {shape} has {cells} values, but the rows have {width} columns"
            )));
        }
        self.schema.image = Some(shape);
        Ok(self)
    }

    /// Whether it has only numbers, and no gaps.
    pub fn is_plain(&self) -> bool {
        self.schema.is_numeric() && self.first_gap().is_none()
    }

    /// The row and the column of the first gap.
    pub fn first_gap(&self) -> Option<(usize, usize)> {
        let Values::Reals(values) = &self.values else { return None };
        values.indexed_iter().find(|(_, value)| value.is_nan()).map(|(place, _)| place)
    }

    /// How a message refers to the row at `index`: by its number in the whole file.
    pub fn describe_row(&self, index: usize) -> String {
        format!("row {}", self.rows_before + index + 1)
    }

    /// `problem`, found in these rows.
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(&self.source, problem)
    }
}

/// How many cells each of these marks made gaps, in a sentence for the user; `None` if there are none.
pub fn describe_gap_marks(marks: &BTreeMap<String, usize>) -> Option<String> {
    let of_mark = |(mark, count): (&String, &usize)| {
        format!(
            "`{}` in {count} cell{}",
            crate::read::shown(mark),
            if *count == 1 { "" } else { "s" }
        )
    };
    let each = Vec::from_iter(marks.iter().map(of_mark));
    (!each.is_empty()).then(|| format!("taken for gaps: {}", each.join(", ")))
}
