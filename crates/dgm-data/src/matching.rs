//! Finding the columns of one table in another.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use dgm_core::ndarray::{Array2, ArrayView1};

use crate::notation::LevelIndex;
use crate::schema::same_name;
use crate::{Data, ImageShape, Notation, Result, Schema, Text, TextMode, Values};

impl Data {
    /// The rows with the columns of `schema`, in its order. Where both have a header, columns are
    /// matched by name, ignoring case and surrounding spaces, and any others are left out. A category's
    /// values are numbered as in `schema`, and any new ones after those. Grey images become RGB if
    /// those of `schema` are.
    pub fn matching(&self, schema: &Schema) -> Result<Cow<'_, Self>> {
        let places = self.places_of(schema)?;
        if self.text.is_some() {
            return Ok(Cow::Borrowed(self));
        }
        if self.is_grey_for(schema) {
            let mut data = self.select_columns(&Vec::from_iter(places.into_iter().flatten()));
            data.schema.image = schema.image;
            return Ok(Cow::Owned(data.matching(schema)?.into_owned()));
        }
        let is_same = |(index, place): (usize, &Option<usize>)| {
            *place == Some(index)
                && has_same_values(
                    &self.schema.columns[index].notation,
                    &schema.columns[index].notation,
                )
        };
        if places.len() == self.width() && places.iter().enumerate().all(is_same) {
            return Ok(Cow::Borrowed(self));
        }
        let (mut schema, mut values) = (schema.clone(), Array2::zeros((self.rows(), places.len())));
        for ((column, mut out), place) in
            schema.columns.iter_mut().zip(values.columns_mut()).zip(places)
        {
            match (place, column.notation.has_values()) {
                (Some(place), true) => {
                    out.assign(&ArrayView1::from(&self.converted(place, &mut column.notation)?))
                }
                // An identifier keeps its gaps, as it does where nothing is copied.
                (Some(place), false) => out
                    .iter_mut()
                    .zip(self.cells(place))
                    .filter(|cell| cell.1.is_nan())
                    .for_each(|(out, gap)| *out = gap),
                (None, _) => {}
            }
        }
        let data = Self::unchecked(&self.source, schema, Values::Reals(values.into())).checked()?;
        let (labels, keys, files) = (self.labels.clone(), self.keys.clone(), self.files.clone());
        let (children, lines) = (self.children.clone(), self.lines.clone());
        Ok(Cow::Owned(Self {
            labels,
            keys,
            files,
            children,
            lines,
            rows_before: self.rows_before,
            ..data
        }))
    }

    /// The values of a column in the `wanted` notation, which gains any new levels.
    fn converted(&self, place: usize, wanted: &mut Notation) -> Result<Vec<f64>> {
        let (values, own) = (self.column(place), &self.schema.columns[place].notation);
        match (own, &mut *wanted) {
            (Notation::Number(_), Notation::Number(_))
            | (Notation::Date(_), Notation::Date(_))
            | (Notation::Duration(_), Notation::Duration(_)) => Ok(values),
            (Notation::Number(_) | Notation::Category(_), Notation::Category(levels)) => {
                let mut index = LevelIndex::new(levels.clone());
                let level = |value: f64| {
                    let text = own.spell(value, self.schema.decimal_comma);
                    if value.is_nan() { value } else { index.level(text.trim(), &text) as f64 }
                };
                let values = values.into_iter().map(level).collect();
                *levels = index.finish();
                Ok(values)
            }
            _ if values.iter().all(|value| value.is_nan()) => Ok(values),
            _ => Err(self.error(format!(
                "{} was read as {}, which it was not in training; read the file with `Columns::like` the model's schema",
                self.schema.describe_column(place),
                self.column_type(place)
            ))),
        }
    }

    /// For each column of `schema`, which of these it is. Only one without values may be absent.
    pub(crate) fn places_of(&self, schema: &Schema) -> Result<Vec<Option<usize>>> {
        if self.is_grey_for(schema) {
            return Ok((0..schema.width()).map(|index| Some(index / 3)).collect());
        }
        self.check_medium(schema)?;
        let (found, wanted) = match (&self.schema.names, &schema.names) {
            (Some(found), Some(wanted)) if found != wanted => (found, wanted),
            _ if self.width() == schema.width() => {
                return Ok((0..self.width()).map(Some).collect());
            }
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
        let place = |(index, name): (usize, &String)| {
            let alike = places.get(&same_name(name)).map_or(&[][..], Vec::as_slice);
            let exact =
                Vec::from_iter(alike.iter().copied().filter(|&place| found[place] == *name));
            let problem = match (alike, &exact[..]) {
                (&[place], _) | (_, &[place]) => return Ok(Some(place)),
                _ if !schema.columns[index].notation.has_values() => return Ok(None),
                ([], _) => format!(
                    "it has no column `{name}`; the model takes {} columns, matched by name",
                    wanted.len()
                ),
                _ => format!("several columns are named `{name}`; rename all but one"),
            };
            Err(self.error(problem))
        };
        let order = wanted.iter().enumerate().map(place).collect::<Result<Vec<_>>>()?;
        if HashSet::<_>::from_iter(order.iter().flatten()).len() < order.iter().flatten().count() {
            return Err(self
                .error("the model has columns of one name, so the header must be as in training"));
        }
        Ok(order)
    }

    /// Whether these are grey images, and those of `schema` are RGB of the same size.
    fn is_grey_for(&self, schema: &Schema) -> bool {
        self.schema.image.zip(schema.image).is_some_and(|(found, wanted)| {
            found.channels == 1 && wanted == ImageShape { channels: 3, ..found }
        })
    }

    fn check_medium(&self, schema: &Schema) -> Result<()> {
        let mode = self.text().map(Text::mode);
        if mode != schema.text {
            let [found, wanted] = [mode, schema.text].map(|text| match text {
                Some(TextMode::Lines) => "lines of text",
                Some(TextMode::Whole) => "whole text",
                None => "numbers or cells",
            });
            return Err(self.error(format!("it was read as {found}, but the model takes {wanted}")));
        }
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
                "it is audio, but the model takes rows; `wavenet` takes audio".into()
            }
            (None, Some(_), _) => {
                "it is not audio, but the model takes WAV files; `made` takes any rows".into()
            }
            (_, _, Some((found, wanted))) if found != wanted => {
                let remedy = match (found.channels, wanted.channels) {
                    _ if (found.height, found.width) != (wanted.height, wanted.width) => {
                        "resize them"
                    }
                    (3.., 1) => "they are in colour and its own were grey, so convert them to grey",
                    _ => "give them as many channels",
                };
                format!(
                    "its images are {found}, but the model takes {wanted}; {remedy}, or fit a `pixelcnn` on them"
                )
            }
            _ => return Ok(()),
        };
        Err(self.error(problem))
    }
}

fn has_same_values(own: &Notation, wanted: &Notation) -> bool {
    match (own, wanted) {
        (Notation::Category(own), Notation::Category(wanted)) => {
            own.names.starts_with(&wanted.names)
        }
        _ => std::mem::discriminant(own) == std::mem::discriminant(wanted),
    }
}
