//! Rows of numbers in memory.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use dgm_core::ndarray::{Array2, Axis};

use crate::schema::same_name;
use crate::{Decimals, Error, ImageShape, LabelColumn, Result, Schema};

/// A matrix of finite numbers, stored as compactly as they allow.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Whole numbers from 0 to 255.
    Bytes(Array2<u8>),
    /// Any others.
    Reals(Array2<f64>),
}

impl Values {
    /// `[rows, columns]`.
    pub fn shape(&self) -> [usize; 2] {
        match self {
            Self::Bytes(bytes) => bytes.dim().into(),
            Self::Reals(reals) => reals.dim().into(),
        }
    }

    fn select(&self, axis: Axis, indices: &[usize]) -> Self {
        match self {
            Self::Bytes(bytes) => {
                Self::Bytes(bytes.select(axis, indices).as_standard_layout().into_owned())
            }
            Self::Reals(reals) => {
                Self::Reals(reals.select(axis, indices).as_standard_layout().into_owned())
            }
        }
    }
}

pub(crate) fn is_byte(value: f64) -> bool {
    f64::from(value as u8) == value
}

/// Rows of numbers, with how they were written and where they came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    pub(crate) source: String,
    pub(crate) schema: Schema,
    pub(crate) values: Values,
    pub(crate) labels: Option<Vec<String>>,
    pub(crate) clips: Option<Vec<usize>>,
}

impl Data {
    /// Unnamed columns. `source` is what messages call them.
    pub fn from_array(source: &str, values: Array2<f64>) -> Result<Self> {
        Self::of_array(source, values).checked()
    }

    pub(crate) fn of_array(source: &str, values: Array2<f64>) -> Self {
        let style = |whole| if whole { Decimals::Exactly(0) } else { Decimals::Any };
        let mut whole = vec![true; values.ncols()];
        for row in values.outer_iter() {
            whole
                .iter_mut()
                .zip(row)
                .for_each(|(whole, value)| *whole &= value.fract() == 0.0 || value.is_nan());
        }
        let schema = Schema {
            decimals: whole.into_iter().map(style).collect(),
            ..Schema::plain(0, Decimals::Any)
        };
        Self::unchecked(source, schema, Values::Reals(values))
    }

    /// Rows under a schema of the same width. Every value must be finite.
    pub fn new(source: &str, schema: Schema, values: Array2<f64>) -> Result<Self> {
        if values.ncols() != schema.width() {
            return Err(Error::new(
                source,
                format!("{} columns do not fit a schema of {}", values.ncols(), schema.width()),
            ));
        }
        Self::unchecked(source, schema, Values::Reals(values)).checked()
    }

    pub(crate) fn unchecked(source: &str, schema: Schema, values: Values) -> Self {
        Self { source: source.into(), schema, values, labels: None, clips: None }
    }

    /// Makes sure that the values are finite, and stores them compactly.
    pub(crate) fn checked(mut self) -> Result<Self> {
        let Values::Reals(values) = &self.values else { return Ok(self) };
        if let Some(((row, column), value)) =
            values.indexed_iter().find(|(_, value)| !value.is_finite())
        {
            let column = self.schema.describe_column(column);
            return Err(self.error(format!(
                "row {}, {column} is {value}; every cell must be a finite number",
                row + 1
            )));
        }
        if values.iter().all(|&value| is_byte(value)) {
            self.values = Values::Bytes(values.mapv(|value| value as u8));
        }
        Ok(self)
    }

    /// The same rows with a label each. An empty one means unlabelled.
    pub fn with_labels(self, labels: Vec<String>) -> Result<Self> {
        if labels.len() != self.rows() {
            return Err(self.error(format!(
                "{} rows need as many labels, not {}",
                self.rows(),
                labels.len()
            )));
        }
        Ok(Self { labels: Some(labels), ..self })
    }

    /// The same rows, with their labels written as a first column of this `name`.
    #[must_use]
    pub fn with_label_column(mut self, name: &str) -> Self {
        self.schema.label_column = Some(LabelColumn { place: 0, name: name.into() });
        self
    }

    /// The same rows with no labels.
    #[must_use]
    pub fn without_labels(self) -> Self {
        Self { labels: None, ..self }
    }

    /// The same samples of sound, as consecutive clips of these lengths.
    pub fn with_clips(self, lengths: Vec<usize>) -> Result<Self> {
        if lengths.iter().sum::<usize>() != self.rows() || self.width() != 1 {
            return Err(self.error("the clips must add up to its one column"));
        }
        Ok(Self { clips: Some(lengths), ..self })
    }

    /// Each row's label, if there are any.
    pub fn labels(&self) -> Option<&[String]> {
        self.labels.as_deref()
    }

    /// For sound, the length of each clip.
    pub fn clips(&self) -> Option<&[usize]> {
        self.clips.as_deref()
    }

    /// The file's name, or whatever else messages should call these rows.
    pub fn source(&self) -> &str {
        &self.source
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

    /// A copy of column `index`.
    pub fn column(&self, index: usize) -> Vec<f64> {
        match &self.values {
            Values::Bytes(bytes) => bytes.column(index).iter().map(|&byte| byte.into()).collect(),
            Values::Reals(reals) => reals.column(index).to_vec(),
        }
    }

    /// The smallest and the largest value.
    pub fn range(&self) -> [f64; 2] {
        match &self.values {
            Values::Bytes(bytes) => {
                bytes.fold([u8::MAX, 0], |[low, high], &x| [low.min(x), high.max(x)]).map(f64::from)
            }
            Values::Reals(reals) => {
                reals.fold([f64::MAX, f64::MIN], |[low, high], &x| [low.min(x), high.max(x)])
            }
        }
    }

    /// How many grey levels the values have, if they are bytes. Values that stay below 64 are taken
    /// to be a short scale that ends at their largest; any others, the full 256.
    pub fn grey_levels(&self) -> Option<usize> {
        let largest = matches!(self.values, Values::Bytes(_)).then(|| self.range()[1] as usize)?;
        Some(if largest < 64 { largest.max(1) + 1 } else { 256 })
    }

    /// A copy of all the values.
    pub fn to_array(&self) -> Array2<f64> {
        match &self.values {
            Values::Bytes(bytes) => bytes.mapv(f64::from),
            Values::Reals(reals) => reals.clone(),
        }
    }

    /// The rows at `indices`.
    #[must_use]
    pub fn select_rows(&self, indices: &[usize]) -> Self {
        let labels = self
            .labels
            .as_ref()
            .map(|labels| indices.iter().map(|&row| labels[row].clone()).collect());
        let clips = self.clips.as_ref().map(|_| vec![indices.len()]);
        Self {
            labels,
            clips,
            ..Self::unchecked(
                &self.source,
                self.schema.clone(),
                self.values.select(Axis(0), indices),
            )
        }
    }

    /// The columns at `places`, as a plain table.
    #[must_use]
    pub fn select_columns(&self, places: &[usize]) -> Self {
        let schema = Schema {
            names: self
                .schema
                .names
                .as_ref()
                .map(|names| places.iter().map(|&place| names[place].clone()).collect()),
            decimals: places.iter().map(|&place| self.schema.decimals[place]).collect(),
            image: None,
            ..self.schema.clone()
        };
        Self {
            labels: self.labels.clone(),
            ..Self::unchecked(&self.source, schema, self.values.select(Axis(1), places))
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

    /// The rows with the columns of `schema`, in its order. Where both have a header, columns are
    /// matched by name, ignoring case and surrounding spaces, and any others are left out.
    pub fn matching(&self, schema: &Schema) -> Result<Cow<'_, Self>> {
        let order = self.places_of(schema)?;
        if order.iter().copied().eq(0..self.width()) {
            return Ok(Cow::Borrowed(self));
        }
        let decimals = order.iter().map(|&place| self.schema.decimals[place]).collect();
        let (schema, values) =
            (Schema { decimals, ..schema.clone() }, self.values.select(Axis(1), &order));
        Ok(Cow::Owned(Self {
            labels: self.labels.clone(),
            ..Self::unchecked(&self.source, schema, values)
        }))
    }

    /// For each column of `schema`, which of these it is.
    pub(crate) fn places_of(&self, schema: &Schema) -> Result<Vec<usize>> {
        self.check_medium(schema)?;
        let (found, wanted) = match (&self.schema.names, &schema.names) {
            (Some(found), Some(wanted)) if found != wanted => (found, wanted),
            _ if self.width() == schema.width() => return Ok((0..self.width()).collect()),
            _ => {
                return Err(self.error(format!(
                    "it has {} columns, but the model takes {}",
                    self.width(),
                    schema.width()
                )));
            }
        };
        let mut places: HashMap<String, Vec<usize>> = HashMap::new();
        for (place, name) in found.iter().enumerate() {
            places.entry(same_name(name)).or_default().push(place);
        }
        let place = |name: &String| {
            let alike = places.get(&same_name(name)).map_or(&[][..], Vec::as_slice);
            let exact =
                Vec::from_iter(alike.iter().copied().filter(|&place| found[place] == *name));
            let problem = match (alike, &exact[..]) {
                (&[place], _) | (_, &[place]) => return Ok(place),
                ([], _) => format!(
                    "it has no column `{name}`; the model takes {} columns, matched by name",
                    wanted.len()
                ),
                _ => format!("several columns are named `{name}`; rename all but one"),
            };
            Err(self.error(problem))
        };
        let order = wanted.iter().map(place).collect::<Result<Vec<_>>>()?;
        if HashSet::<_>::from_iter(&order).len() < order.len() {
            return Err(self
                .error("the model has columns of one name, so the header must be as in training"));
        }
        Ok(order)
    }

    fn check_medium(&self, schema: &Schema) -> Result<()> {
        let problem = match (
            self.schema.sample_rate,
            schema.sample_rate,
            self.schema.image.zip(schema.image),
        ) {
            (Some(found), Some(wanted), _) if found != wanted => {
                format!(
                    "its sample rate is {found} Hz, but the model's is {wanted} Hz; resample it, or fit a `wavenet` on it"
                )
            }
            (Some(_), None, _) => {
                "it is sound, but the model takes rows; `wavenet` takes sound".into()
            }
            (None, Some(_), _) => {
                "it is not sound, but the model takes WAV files; `made` takes any rows".into()
            }
            (_, _, Some((found, wanted))) if found != wanted => {
                format!(
                    "its images are {found}, but the model takes {wanted}; resize them, or fit a `pixelcnn` on them"
                )
            }
            _ => return Ok(()),
        };
        Err(self.error(problem))
    }

    /// `problem`, found in these rows.
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::new(&self.source, problem)
    }
}
