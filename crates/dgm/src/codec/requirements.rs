//! What a model needs of its data, and what the user has said about that data.

use dgm_core::Support;
use dgm_data::Data;
use dgm_table::{Order, People, Protected, RuleOptions};
use serde::{Deserialize, Serialize};

use crate::{Remedy, Result};

/// A kind of data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DataKind {
    /// Rows of 0 and 1.
    Binary,
    /// Rows of any numbers.
    Real,
    /// Rows of whole numbers from 0 up, such as word counts.
    Counts,
    /// Images with grey levels or colours.
    Image,
    /// WAV files.
    Audio,
    /// Rows of 0 and 1 that are the steps of sequences.
    Sequence,
    /// Numbers, categories and dates, with gaps.
    Table,
    /// Text, by characters.
    Text,
}

/// What a model does with labels, when the data has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LabelUse {
    /// It ignores them.
    None,
    /// It ignores them, and finds classes of its own.
    #[serde(rename = "none")]
    Cluster,
    /// It is conditioned on them, as it can be on columns.
    Condition,
    /// It learns to predict them.
    Classify,
    /// They are numbers, and it learns to predict them.
    Regress,
}

impl LabelUse {
    /// Whether the model learns from labels.
    pub fn takes_labels(self) -> bool {
        matches!(self, Self::Condition | Self::Classify | Self::Regress)
    }
}

/// How a model takes cells that are levels: bits, or the grey levels of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Preprocessing {
    /// It takes bits and nothing else.
    Bits,
    /// Bits as they are, and other levels as [`Stretched`](Self::Stretched). It takes no other numbers
    /// but those from 0 to 1.
    Shares,
    /// Bits as they are, other levels as [`Stretched`](Self::Stretched), and any other numbers as reals.
    Soft,
    /// It takes whole numbers from 0 up, and nothing else.
    Counts,
    /// As real numbers like any others.
    Reals,
    /// As they are.
    Any,
    /// As (level + u) / levels, with u uniform, so that its density bounds their probability.
    Dequantised,
    /// As level / (levels − 1).
    Stretched,
    /// It takes a table as it is, with its categories and gaps.
    Table,
    /// It takes a token for each character of text, by lines or as one stream.
    Text,
    /// It takes a token for each character of text, by lines only.
    Lines,
    /// It takes each clip of audio as a sequence of frames of log-mel energies.
    LogMel,
}

impl Preprocessing {
    /// What the model sees of cells that have this many levels.
    pub(crate) fn of_levels(self, levels: usize) -> Support {
        match self {
            Self::Bits | Self::Any | Self::Text | Self::Lines => Support::Levels(levels),
            Self::Shares | Self::Soft if levels == 2 => Support::BINARY,
            Self::Counts => Support::Counts,
            Self::Reals | Self::Table | Self::LogMel => Support::Real,
            Self::Shares | Self::Soft | Self::Dequantised | Self::Stretched => Support::Unit,
        }
    }
}

/// What a model needs of its data.
#[derive(Clone, Copy)]
pub(crate) struct Requirements {
    /// The model's name, for messages.
    pub name: &'static str,
    pub data: &'static [DataKind],
    pub labels: LabelUse,
    pub preprocessing: Preprocessing,
}

impl Requirements {
    pub fn takes(&self, kind: DataKind) -> bool {
        self.data.contains(&kind)
    }

    /// Whether even rows of bits must be images.
    pub fn needs_images(&self) -> bool {
        self.takes(DataKind::Image) && !self.takes(DataKind::Real) && !self.takes(DataKind::Table)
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
    /// What puts a sequence's rows, or a parent's children, in order.
    pub order: Order,
    /// Whether even a table of plain numbers goes by its columns' ranks.
    pub by_ranks: bool,
    /// Whether values that fewer than five people have are kept.
    pub keep_rare: bool,
    pub rules: RuleOptions,
}

impl Roles {
    pub fn people<'a>(&self, data: &'a Data) -> People<'a> {
        People::of(data).keeping_rare(self.keep_rare)
    }

    pub(super) fn has_classes(&self, labels: LabelUse) -> bool {
        matches!(labels, LabelUse::Condition | LabelUse::Classify) && !self.sequences
    }

    /// All of `data` that may reach a model that makes this use of `labels`.
    pub fn protect<'a>(
        &self,
        data: &Data,
        people: &People<'a>,
        labels: LabelUse,
    ) -> Result<Protected<'a>> {
        if self.has_classes(labels) && people.are_named_by_labels() && !self.keep_rare {
            let problem = "its labels identify people, and the model would keep them; choose another column, or keep rare values";
            return Err(Remedy::KeepRare.for_fault(data.error(problem)));
        }
        Ok(people.protect(self.has_classes(labels)))
    }
}
