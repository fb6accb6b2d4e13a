//! A codec, with the schema, the labels and the conditions that every medium shares.

use std::borrow::Cow;

use dgm_core::Domain;
use dgm_core::ndarray::{Array2, ArrayView2, Axis, concatenate};
use dgm_data::{Data, Decimals, Notation, Schema};
use dgm_table::Hierarchy;
use serde::{Deserialize, Serialize};

use super::audio::Audio;
use super::choice::{Stored, suited_schema};
use super::classes::Classes;
use super::conditions::Conditions;
use super::{
    AnyModel, Augmentation, Codec, Counterpart, DataKind, Encoded, Form, LabelUse, Preprocessing,
    Purpose, Requirements, Roles,
};
use crate::{Error, Result};

/// Rows that are the steps of sequences.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sequences {
    /// Whether consecutive rows with one label are one sequence. Otherwise all the rows are.
    pub labelled: bool,
    /// Their median length, which is how long new ones are.
    pub length: usize,
    /// How many earlier steps each row is conditioned on.
    pub order: usize,
    /// Whether samples are counted in sequences. Files of format 1 count them in rows.
    #[serde(default)]
    pub are_whole: bool,
}

impl Sequences {
    pub(super) fn lengths(self, data: &Data) -> Vec<usize> {
        let labels = data.labels().filter(|_| self.labelled);
        labels.map_or(vec![data.rows()], |labels| {
            labels.chunk_by(|a, b| a == b).map(<[_]>::len).collect()
        })
    }
}

/// How data reaches a model. Its serialised form is part of the file format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pipeline {
    /// Of the columns that are not conditions.
    pub schema: Schema,
    cells: Stored,
    #[serde(rename = "intake")]
    preprocessing: Preprocessing,
    #[serde(default, skip_serializing_if = "Classes::is_empty")]
    pub classes: Classes,
    /// Whether the model predicts the classes, and is not conditioned on them.
    #[serde(default)]
    pub classifies: bool,
    /// Whether the labels are numbers that the model predicts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub regresses: bool,
    #[serde(default, rename = "givens", skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequences: Option<Sequences>,
    #[serde(default, rename = "sound", skip_serializing_if = "Option::is_none")]
    audio: Option<Audio>,
    /// Whether values that fewer than five people have were held back. Files of format 1 do not say, and kept them.
    #[serde(default)]
    pub protects: Option<bool>,
    #[serde(default, skip_serializing_if = "Augmentation::is_none")]
    pub augmentation: Augmentation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counterpart: Option<Counterpart>,
}

pub(super) fn median(mut lengths: Vec<usize>) -> usize {
    let middle = lengths.len() / 2;
    *lengths.select_nth_unstable(middle).1
}

impl Pipeline {
    /// Works out from the training rows how they should reach the model.
    pub fn learn(whole: &Data, model: &Requirements, roles: &Roles) -> Result<Self> {
        let people = &roles.people(whole);
        let whole = &*roles.protect(whole, people, model.labels)?.data;
        let conditions = Conditions::learn(whole, people, &roles.conditions)?;
        let data = &*modelled(Cow::Borrowed(whole), conditions.as_ref());
        let mut schema = suited_schema(data, model, roles.binarize)?;
        let cells = Stored::learn(data, people, &schema, model, roles)?;
        if let Stored::Binarized { .. } = cells {
            schema.columns.fill(Notation::from(Decimals::Exactly(0)).into());
        }
        let sequences = model.takes(DataKind::Sequence).then(|| {
            let sequences = Sequences {
                labelled: roles.sequences,
                length: 0,
                order: 0,
                are_whole: roles.sequences,
            };
            Sequences { length: median(sequences.lengths(data)), ..sequences }
        });
        let classifies = model.labels == LabelUse::Classify;

        Ok(Self {
            schema,
            cells,
            preprocessing: model.preprocessing,
            protects: Some(!roles.keep_rare),
            classes: if roles.has_classes(model.labels) {
                Classes::learn(data, !classifies)?
            } else {
                Classes::default()
            },
            classifies,
            regresses: model.labels == LabelUse::Regress,
            conditions,
            sequences,
            audio: Audio::learn(data).filter(|_| model.preprocessing != Preprocessing::LogMel),
            augmentation: Augmentation::new(),
            counterpart: None,
        })
    }

    /// The codec of its medium.
    pub fn codec(&self) -> Box<dyn Codec + '_> {
        match self.audio {
            Some(audio) => Box::new(audio),
            None => self.cells.codec(&self.schema, self.preprocessing),
        }
    }

    /// How its sequences or linked tables reach a `table`, if they do.
    pub fn hierarchy(&self) -> Option<&Hierarchy> {
        if let Stored::Hierarchy(hierarchy) = &self.cells { Some(hierarchy) } else { None }
    }

    /// All the columns, conditions included.
    pub fn whole_schema(&self) -> &Schema {
        self.conditions.as_ref().map_or(&self.schema, |conditions| &conditions.whole)
    }

    /// The places, among all the columns, of those that are not conditions.
    pub fn modelled_places(&self) -> Vec<usize> {
        self.conditions
            .as_ref()
            .map_or_else(|| (0..self.schema.width()).collect(), Conditions::modelled_places)
    }

    /// Whether a row's score depends on no other row.
    pub fn rows_are_independent(&self) -> bool {
        self.sequences.is_none() && self.hierarchy().is_none_or(Hierarchy::is_linked)
    }

    /// How many rows a sample usually has.
    pub fn rows_in_a_sample(&self) -> usize {
        let of_table = self.hierarchy().filter(|own| !own.is_linked()).map(Hierarchy::usual_length);
        of_table.or(self.sequences.filter(|own| own.are_whole).map(|own| own.length)).unwrap_or(1)
    }

    /// Takes each step of a sequence with as many earlier ones as `model` is conditioned on.
    pub fn adopt_order(&mut self, model: &AnyModel) {
        let width = self.domain().width;
        if let Some(sequences) =
            self.sequences.as_mut().filter(|_| model.sequence_sampler().is_some())
        {
            sequences.order = model.domain().conditions / width;
        }
    }

    /// How many classes the model is conditioned on.
    pub fn given_classes(&self) -> usize {
        if self.classifies { 0 } else { self.classes.len() }
    }

    /// The rows that the model must take.
    pub fn domain(&self) -> Domain {
        let Form { width, support, .. } = self.codec().form();
        if let Some(counterpart) = self.counterpart {
            return Domain::new(counterpart.shape.cells(), support).given([width]);
        }
        let conditions = self.conditions.as_ref().map_or(0, Conditions::width);
        let history = self.sequences.map_or(0, |sequences| sequences.order.saturating_mul(width));
        Domain::new(width, support)
            .given([history.saturating_add(self.given_classes() + conditions)])
    }

    /// Whether `model` takes the rows that it gives.
    pub fn suits(&self, model: &AnyModel) -> bool {
        self.codec().suits(model, self.domain())
    }

    /// Whether its parts fit each other. They do, unless its file was damaged.
    pub fn is_consistent(&self) -> bool {
        let width = self.schema.width();
        self.schema.names.as_ref().is_none_or(|names| names.len() == width)
            && self.codec().is_consistent(width)
            && (0..self.classes.len())
                .all(|class| (1e-12..=1.0).contains(&self.classes.share(class)))
            && (self.audio.is_some() || matches!(self.cells, Stored::Speech(_)))
                == self.schema.sample_rate.is_some()
            && self.codec().text_mode() == self.schema.text
            && self.schema.image.is_none_or(|image| image.cells() == width)
            && self
                .conditions
                .as_ref()
                .is_none_or(|conditions| conditions.is_consistent(&self.schema))
            && self.counterpart.is_none_or(|other| !other.whites.contains(&0))
            && self.sequences.is_none_or(|sequences| sequences.length > 0)
    }

    /// `data` with the training rows' columns, and with rare values pooled as theirs were.
    pub fn present<'a>(&self, data: &'a Data) -> Result<Cow<'a, Data>> {
        Ok(Data::pooled_like(data.matching(self.whole_schema())?, self.whole_schema()))
    }

    /// Checks `data` against the training rows' schema, and presents it as the model takes it.
    pub fn encode<'a>(&'a self, data: &'a Data, purpose: Purpose) -> Result<Encoded<'a>> {
        let whole = self.present(data)?;
        let given =
            self.conditions.as_ref().map(|conditions| conditions.values(&whole)).transpose()?;
        let data = modelled(whole, self.conditions.as_ref());
        self.codec().check(&data, purpose)?;
        Encoded::new(self, data, given, purpose)
    }

    /// The conditions of rows of these classes, and with these values in the given columns.
    pub fn encode_conditions(&self, classes: &[usize], given: ArrayView2<f64>) -> Array2<f32> {
        let one_hot =
            Array2::from_shape_fn((given.nrows(), self.given_classes()), |(row, class)| {
                f32::from(classes[row] == class)
            });
        match &self.conditions {
            Some(conditions) => concatenate![Axis(1), one_hot, conditions.encode(given)],
            None => one_hot,
        }
    }

    /// The model's rows in the data's own units and style, without any given columns.
    pub fn decode(&self, rows: &Array2<f32>) -> Result<Data> {
        if rows.iter().any(|value| !value.is_finite()) {
            return Err(Error::Request("the model made a row that is not finite; fit it again, with a lower `learning_rate`".into()));
        }
        Ok(Data::new("samples", self.schema.clone(), self.codec().decode(rows, &self.schema))?)
    }

    /// Like [`decode`](Self::decode), for a decoder's means.
    pub fn decode_means(&self, rows: &Array2<f32>) -> Result<Data> {
        self.codec().means_as_data(rows, &self.schema)
    }

    /// The byte that stands for 1, if cells are levels.
    pub fn white(&self) -> u8 {
        if let Stored::Levels(levels @ 2..=256) = self.cells { (levels - 1) as u8 } else { u8::MAX }
    }

    /// Whether the model's bits stand for grey levels.
    pub fn is_binarized(&self) -> bool {
        matches!(self.cells, Stored::Binarized { .. })
    }

    /// Decoded rows with their labels, if the model is conditioned on any, and their given columns.
    pub fn complete(&self, rows: Data, classes: &[usize], given: ArrayView2<f64>) -> Result<Data> {
        let rows = match &self.conditions {
            Some(conditions) => conditions.rejoin(&rows, given)?,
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

fn modelled<'a>(whole: Cow<'a, Data>, conditions: Option<&Conditions>) -> Cow<'a, Data> {
    match conditions {
        Some(conditions) => Cow::Owned(whole.select_columns(&conditions.modelled_places())),
        None => whole,
    }
}
