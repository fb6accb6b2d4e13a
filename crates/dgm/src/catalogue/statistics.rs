//! What is known about the data, and the rules of thumb that defaults share.

use std::time::Duration;

use dgm_ar::Links;
use dgm_core::marginal::Marginal;
use dgm_core::{ImageShape, Layout, Support, TrainSettings};
use dgm_data::{Data, Text};
use dgm_table::Blueprint;

use crate::Result;
use crate::codec::{Pipeline, longest_line};

/// Above this many columns, one step of a model of the usual size can outlast a short budget.
const WIDE: usize = 1024;
/// The weights between such a row and one layer that each second of the budget pays for.
const WEIGHTS_A_SECOND: f64 = 15_000.0;

/// With no budget, a run gets so many nominal seconds for so many rows, and no less for fewer.
const USUAL_SECONDS: f64 = 16.0;
const USUAL_ROWS: f64 = 500.0;
/// A row counts as more than one if it has more values than this, and so many characters of text count as one.
const ROW_VALUES: f64 = 3072.0;
const ROW_CHARACTERS: f64 = 50.0;

/// What a model's defaults may depend on: the training rows as it will see them, and the budget.
#[non_exhaustive]
pub struct DataStatistics {
    /// Dimensions in a row.
    pub width: usize,
    /// The values that each may take.
    pub support: Support,
    /// The shape of a row as an image; all zeros unless rows are images.
    pub shape: ImageShape,
    /// The shape of the images that rows are translated into, if there is another domain.
    pub counterpart: Option<ImageShape>,
    /// Numbers in a row's condition.
    pub conditions: usize,
    /// How many classes there are to predict.
    pub classes: usize,
    /// How many rows there are.
    pub rows: usize,
    /// For text, how many characters there are in all.
    pub characters: usize,
    /// If rows are lines of text, the characters in the longest.
    pub longest_line: Option<usize>,
    /// The time budget, if there is one.
    pub seconds: Option<f64>,
    /// Each column's distribution, for a model that takes a table as it is, or as scores.
    pub marginals: Vec<Marginal>,
    /// Which of those columns have gaps that depend on the others.
    pub linked_gaps: Vec<usize>,
    /// What ties each of them to the others, if anything does.
    pub links: Vec<Links>,
    /// Whether its rows are the steps of a few long sequences.
    pub are_series: bool,
    /// If the rows are steps, the same for each other table: more children, and the parents or the sequences' constants.
    pub linked: Vec<Self>,
}

impl DataStatistics {
    pub(crate) fn of(pipeline: &Pipeline, data: &Data, time: Option<Duration>) -> Result<Self> {
        let (domain, codec) = (pipeline.domain(), pipeline.codec());
        let keep_rare = pipeline.protects == Some(false);
        let plain = || Self {
            width: domain.width,
            support: domain.support,
            shape: pipeline
                .schema
                .image
                .filter(|image| image.cells() == codec.form().width)
                .unwrap_or_default(),
            counterpart: pipeline.counterpart.map(|other| other.shape),
            conditions: domain.conditions,
            classes: pipeline.classes.len() - pipeline.given_classes(),
            rows: codec.rows_in(data),
            characters: data.text().map_or(0, Text::characters),
            longest_line: longest_line(data),
            seconds: time.map(|time| time.as_secs_f64()),
            marginals: codec.scored().to_vec(),
            linked_gaps: Vec::new(),
            links: Vec::new(),
            are_series: false,
            linked: Vec::new(),
        };
        let has_networks = codec.layout().is_some() || pipeline.hierarchy().is_some();
        let blueprints = has_networks
            .then(|| codec.blueprints(&*pipeline.present(data)?, keep_rare))
            .transpose()?;
        let mut networks = blueprints.into_iter().flatten().map(|own| {
            let Blueprint { marginals, linked_gaps, links, conditions, rows, are_series, .. } = own;
            let width = marginals.len() - links.iter().filter(|own| own.is_given).count();
            Self { width, conditions, rows, marginals, linked_gaps, links, are_series, ..plain() }
        });
        Ok(networks.next().map_or_else(plain, |first| Self { linked: networks.collect(), ..first }))
    }

    /// The width, any image shape and the conditions together, as many configs take them.
    pub fn layout(&self) -> Layout {
        Layout {
            width: self.width,
            image: (self.shape.cells() > 0).then_some(self.shape),
            conditions: self.conditions,
        }
    }

    /// The most that a run with no budget should take.
    pub(super) fn nominal_seconds(&self) -> f64 {
        let rows = self.rows + self.linked.iter().map(|linked| linked.rows).sum::<usize>();
        let rows = (rows as f64).max(USUAL_ROWS) * (self.width as f64 / ROW_VALUES).max(1.0);
        (rows.max(self.characters as f64 / ROW_CHARACTERS) / USUAL_ROWS * USUAL_SECONDS).round()
    }

    /// Whether rows are images of more than 8×8 pixels.
    pub(super) fn is_large_image(&self) -> bool {
        self.shape.height * self.shape.width > 64
    }

    /// Whether rows are colour images of more than 8×8 pixels, as photographs are.
    pub(super) fn is_colour_image(&self) -> bool {
        self.is_large_image() && self.shape.channels >= 3 && self.support != Support::BINARY
    }

    /// A layer's size: `per_column` units for each column, within `least` and `most`. The upper
    /// limit falls when a time budget is under a minute, as a large model would stay undertrained.
    pub fn units(&self, per_column: usize, least: usize, most: usize) -> usize {
        let hurry = self.seconds.map_or(1.0, |seconds| (seconds / 50.0).sqrt().clamp(0.25, 1.0));
        let most =
            if hurry < 1.0 { ((most as f64 * hurry) as usize).next_multiple_of(64) } else { most };
        self.affordable((per_column * self.width).next_multiple_of(16).min(most).max(least))
    }

    /// So many `units`, or fewer if the rows are very wide and the budget is under a minute.
    pub(super) fn affordable(&self, units: usize) -> usize {
        match self.seconds {
            Some(seconds @ ..50.0) if self.width > WIDE => {
                let most = (WEIGHTS_A_SECOND * seconds / self.width as f64) as usize;
                units.min(most.max(1).next_multiple_of(16))
            }
            _ => units,
        }
    }
}

/// Fewer rows call for more weight decay.
pub(super) fn decayed(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let scarcity = (50_000.0 / data.rows as f64).sqrt().clamp(0.2, 10.0);
    let weight_decay = (settings.weight_decay * scarcity * 1000.0).round() / 1000.0;
    settings.weight_decay(weight_decay)
}

/// A dense network on few rows also wants larger steps, and more frequent validation.
pub(super) fn regularised(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let rate = settings.learning_rate * if data.rows < 5000 { 2.5 } else { 1.0 };
    decayed(data, settings).learning_rate(rate).validate_every(if data.rows < 1000 {
        30
    } else {
        100
    })
}
