//! From the data's own units to a model's, and back.

mod cells;
mod classes;
mod columns;
mod encoded;
mod givens;
mod groups;
mod masked;
mod ranks;
mod rows;
mod table;

use std::borrow::Cow;

use dgm_core::ndarray::{Array2, ArrayView2, Axis, concatenate};
use dgm_core::{Domain, ImageShape, Support};
use dgm_data::{Data, Decimals, Notation, People, Protected, Schema};
use serde::{Deserialize, Serialize};

use cells::Cells;
pub(crate) use cells::Intake;
use classes::Classes;
pub(crate) use encoded::{Encoded, Purpose};
use givens::Givens;
pub(crate) use givens::make_room;
pub(crate) use masked::Masked;
pub(crate) use rows::Rows;
pub(crate) use table::{Gathered, Modelled};

use crate::catalogue::{self, Entry, LabelUse, Needs};
use crate::{Error, Result};

/// Sound is trained on in stretches of this many samples.
const WINDOW: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sound {
    /// Samples in a training row.
    window: usize,
    /// The median length of a clip, which is how long new ones are.
    pub clip: usize,
}

/// Rows that are the steps of sequences.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sequences {
    /// Whether consecutive rows with one label are one sequence. Otherwise all the rows are.
    pub labelled: bool,
    /// Their median length, which is how long new ones are.
    pub length: usize,
    /// How many earlier steps each row is conditioned on.
    pub order: usize,
}

impl Sequences {
    fn lengths(self, data: &Data) -> Vec<usize> {
        let labels = data.labels().filter(|_| self.labelled);
        labels.map_or(vec![data.rows()], |labels| {
            labels.chunk_by(|a, b| a == b).map(<[_]>::len).collect()
        })
    }
}

/// What the user has said about the data.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Roles {
    pub binarize: bool,
    /// The names of the columns to condition on.
    pub conditions: Vec<String>,
    /// Whether the labels name sequences, and not classes.
    pub sequences: bool,
    /// Whether even a table of plain numbers goes by its columns' ranks.
    pub by_ranks: bool,
    /// Whether values that fewer than five people have are kept.
    pub keep_rare: bool,
}

impl Roles {
    pub fn people<'a>(&self, data: &'a Data) -> People<'a> {
        data.people().keeping_rare(self.keep_rare)
    }

    fn has_classes(&self, entry: &Entry) -> bool {
        entry.labels != LabelUse::None && !self.sequences
    }

    /// All of `data` that may reach the model.
    pub fn protect<'a>(
        &self,
        data: &'a Data,
        people: &People,
        entry: &Entry,
    ) -> Result<Protected<'a>> {
        if self.has_classes(entry) && data.labels_identify() && !self.keep_rare {
            return Err(data
                .error("its labels identify people, and the model would keep them; choose another column, or give --keep-rare")
                .into());
        }
        Ok(data.protected(people, self.has_classes(entry)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pipeline {
    /// Of the columns that are not given.
    pub schema: Schema,
    cells: Cells,
    intake: Intake,
    #[serde(default, skip_serializing_if = "Classes::is_empty")]
    pub classes: Classes,
    /// Whether the model predicts the classes, and is not conditioned on them.
    #[serde(default)]
    pub classifies: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub givens: Option<Givens>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequences: Option<Sequences>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sound: Option<Sound>,
    /// Whether values that fewer than five people have were held back. Files of format 1 do not say, and kept them.
    #[serde(default)]
    pub protects: Option<bool>,
}

fn median(mut lengths: Vec<usize>) -> usize {
    let middle = lengths.len() / 2;
    *lengths.select_nth_unstable(middle).1
}

impl Pipeline {
    /// Works out from the training rows how they should reach the model.
    pub fn learn(whole: &Data, entry: &Entry, roles: &Roles) -> Result<Self> {
        if !roles.conditions.is_empty() && entry.labels != LabelUse::Condition {
            let able = catalogue::names(|entry| entry.labels == LabelUse::Condition).join(", ");
            return Err(Error::Request(format!(
                "`{}` takes no conditions; these models do: {able}",
                entry.name
            )));
        }
        let people = &roles.people(whole);
        let whole = &*roles.protect(whole, people, entry)?.data;
        let givens = Givens::learn(whole, people, &roles.conditions)?;
        let data = &*modelled(Cow::Borrowed(whole), givens.as_ref());
        let mut schema = suited_schema(data, entry, roles.binarize)?;
        let cells = Cells::learn(data, people, &schema, entry, roles)?;
        if let Cells::Binarized { .. } = cells {
            schema.columns.fill(Notation::from(Decimals::Exactly(0)).into());
        }
        let sequences = (roles.sequences || entry.needs == Needs::Sequences).then(|| {
            let sequences = Sequences { labelled: roles.sequences, length: 0, order: 0 };
            Sequences { length: median(sequences.lengths(data)), ..sequences }
        });
        let classifies = entry.labels == LabelUse::Classify;

        Ok(Self {
            schema,
            cells,
            intake: entry.intake,
            protects: Some(!roles.keep_rare),
            classes: if roles.has_classes(entry) {
                Classes::learn(data, !classifies)?
            } else {
                Classes::default()
            },
            classifies,
            givens,
            sequences,
            sound: data.clips().map(|clips| Sound {
                window: WINDOW.min(data.rows().div_ceil(10)),
                clip: median(clips.into()),
            }),
        })
    }

    /// All the columns, given or modelled.
    pub fn whole_schema(&self) -> &Schema {
        self.givens.as_ref().map_or(&self.schema, |givens| &givens.whole)
    }

    /// The places in those of the columns that are not given.
    pub fn places_not_given(&self) -> Vec<usize> {
        self.givens
            .as_ref()
            .map_or_else(|| (0..self.schema.width()).collect(), Givens::modelled_places)
    }

    /// The columns that go to a model that takes them as they are.
    pub fn modelled(&self) -> Option<&Modelled> {
        if let Cells::Table(modelled) = &self.cells { Some(modelled) } else { None }
    }

    /// Some of the rows that the model makes of `data`. Each stretch of sound is a clip.
    pub fn select(&self, data: &Data, rows: &[usize]) -> Result<Data> {
        let Some(Sound { window, .. }) = self.sound else { return Ok(data.select_rows(rows)) };
        let samples = rows
            .iter()
            .flat_map(|row| (row * window..(row + 1) * window).map(|sample| sample % data.rows()));
        Ok(data.select_rows(&Vec::from_iter(samples)).with_clips(vec![window; rows.len()])?)
    }

    /// How many rows the model makes of `data`.
    pub fn rows_in(&self, data: &Data) -> usize {
        data.rows().div_ceil(self.sound.map_or(1, |sound| sound.window))
    }

    /// How many classes the model is conditioned on.
    pub fn given_classes(&self) -> usize {
        if self.classifies { 0 } else { self.classes.len() }
    }

    /// The rows that the model must take.
    pub fn domain(&self) -> Domain {
        let width = self.sound.map_or(self.schema.width(), |sound| sound.window);
        let (width, support) = match &self.cells {
            Cells::Reals(columns) => {
                (columns.iter().filter(|column| column.is_modelled()).count(), Support::Real)
            }
            Cells::Table(modelled) => (modelled.places().len(), Support::Real),
            Cells::Ranks(ranks) => ranks.domain(),
            Cells::Within(support) => (width, *support),
            Cells::Levels(levels) => (width, self.intake.of_levels(*levels)),
            Cells::Binarized { .. } => (width, self.intake.of_levels(2)),
        };
        let givens = self.givens.as_ref().map_or(0, Givens::width);
        let history = self.sequences.map_or(0, |sequences| sequences.order.saturating_mul(width));
        Domain { width, support, conditions: history.saturating_add(self.given_classes() + givens) }
    }

    /// Whether its parts fit each other. They do, unless its file was damaged.
    pub fn is_consistent(&self) -> bool {
        let width = self.schema.width();
        self.cells.fit(width)
            && (0..self.classes.len())
                .all(|class| (1e-12..=1.0).contains(&self.classes.share(class)))
            && self.schema.names.as_ref().is_none_or(|names| names.len() == width)
            && self.sound.is_some() == self.schema.sample_rate.is_some()
            && self.schema.image.is_none_or(|image| image.cells() == width)
            && self.givens.as_ref().is_none_or(|givens| givens.is_consistent(&self.schema))
            && self.sequences.is_none_or(|sequences| sequences.length > 0)
    }

    /// `data` with the training rows' columns, and with rare values pooled as theirs were.
    pub fn present<'a>(&self, data: &'a Data) -> Result<Cow<'a, Data>> {
        Ok(Data::pooled_like(data.matching(self.whole_schema())?, self.whole_schema()))
    }

    /// Checks `data` against the training rows' schema, and presents it as the model takes it.
    pub fn encode<'a>(&'a self, data: &'a Data, purpose: Purpose) -> Result<Encoded<'a>> {
        let whole = self.present(data)?;
        let given = self.givens.as_ref().map(|givens| givens.values(&whole)).transpose()?;
        let data = modelled(whole, self.givens.as_ref());
        self.cells.check(&data)?;
        Encoded::new(self, data, given, purpose)
    }

    /// The conditions of rows of these classes, and with these values in the given columns.
    pub fn conditions(&self, classes: &[usize], given: ArrayView2<f64>) -> Array2<f32> {
        let one_hot =
            Array2::from_shape_fn((given.nrows(), self.given_classes()), |(row, class)| {
                f32::from(classes[row] == class)
            });
        match &self.givens {
            Some(givens) => concatenate![Axis(1), one_hot, givens.encode(given)],
            None => one_hot,
        }
    }

    /// The model's rows in the data's own units and style, without any given columns.
    pub fn decode(&self, rows: &Array2<f32>) -> Result<Data> {
        if rows.iter().any(|value| !value.is_finite()) {
            return Err(Error::Request("the model made a row that is not finite; fit it again, with a lower `learning_rate`".into()));
        }
        let values = match (&self.cells, self.cells.levels()) {
            (Cells::Ranks(ranks), _) => ranks.decode(rows, &self.schema),
            (Cells::Reals(columns), _) => columns::decode(columns, &self.schema, rows),
            (_, None) => rows.mapv(f64::from),
            (_, Some(levels)) => {
                let (support, top) = (self.intake.of_levels(levels), (levels - 1) as f64);
                rows.mapv(f64::from).mapv_into(|value| match self.intake {
                    Intake::Dequantised => (value * (top + 1.0)).floor().min(top),
                    _ if support == Support::Unit => (value * top).round(),
                    _ => value.round(),
                })
            }
        };
        Ok(Data::new("samples", self.schema.clone(), values)?)
    }

    /// Like [`decode`](Self::decode) for mean rows, which are grey where the model's bits came from grey.
    pub fn decode_means(&self, rows: &Array2<f32>) -> Result<Data> {
        match self.cells {
            Cells::Binarized { white } if self.intake != Intake::Dequantised => Ok(Data::new(
                "rows",
                self.schema.clone(),
                rows.mapv(|share| (f64::from(share) * white).round()),
            )?),
            _ => self.decode(rows),
        }
    }

    /// Whether the model's bits stand for grey levels.
    pub fn is_binarized(&self) -> bool {
        matches!(self.cells, Cells::Binarized { .. })
    }

    /// Decoded rows with their labels, if the model is conditioned on any, and their given columns.
    pub fn complete(&self, rows: Data, classes: &[usize], given: ArrayView2<f64>) -> Result<Data> {
        let rows = match &self.givens {
            Some(givens) => givens.rejoin(&rows, given)?,
            None => rows,
        };
        match self.given_classes() {
            0 => Ok(rows),
            _ => Ok(rows.with_labels(
                classes.iter().map(|&class| self.classes.name(class).into()).collect(),
            )?),
        }
    }
}

fn modelled<'a>(whole: Cow<'a, Data>, givens: Option<&Givens>) -> Cow<'a, Data> {
    match givens {
        Some(givens) => Cow::Owned(whole.select_columns(&givens.modelled_places())),
        None => whole,
    }
}

/// The data's schema, if it is of the medium that the model needs. Square rows pass for images.
fn suited_schema(data: &Data, entry: &Entry, binarize: bool) -> Result<Schema> {
    let (mut schema, name) = (data.schema().clone(), entry.name);
    if entry.needs == Needs::Images {
        schema.image = schema.image.or(ImageShape::square(data.width()));
    }
    let problem = match (entry.needs, data.clips().and(schema.sample_rate)) {
        (Needs::Sound, None) => {
            format!("`{name}` takes WAV files, and this is not sound; `made` takes any rows")
        }
        (Needs::Sound, _) if binarize => "it is sound, which --binarize does not apply to".into(),
        (Needs::Rows | Needs::Images | Needs::Sequences, Some(_)) => {
            format!("it is sound, which `{name}` does not take; use `wavenet`")
        }
        (Needs::Images, _) if schema.image.is_none() => {
            format!(
                "`{name}` takes images, and {} columns are not a square; give --shape HxWxC, or use `made`",
                data.width()
            )
        }
        _ => return Ok(schema),
    };
    Err(data.error(problem).into())
}
