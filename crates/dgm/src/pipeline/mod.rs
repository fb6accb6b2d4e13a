//! From the data's own units to a model's, and back.

mod classes;
mod columns;
mod encoded;

use dgm_core::ndarray::Array2;
use dgm_core::{Domain, ImageShape, Support};
use dgm_data::{Data, Decimals, Schema};
use serde::{Deserialize, Serialize};

use classes::Classes;
use columns::Column;
pub(crate) use encoded::{Encoded, Purpose};

use crate::Result;
use crate::catalogue::{self, Entry, Needs};

/// How a model takes cells that are levels: bits, or the grey levels of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Intake {
    /// It takes bits and nothing else.
    Bits,
    /// As they are.
    Any,
    /// As (level + u) / levels, with u uniform, so that its density bounds their probability.
    Dequantised,
    /// As level / (levels − 1).
    Stretched,
}

impl Intake {
    pub fn takes_levels(self) -> bool {
        matches!(self, Self::Bits | Self::Any)
    }
}

/// What the data's cells are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cells {
    /// Whole numbers below this.
    Levels(usize),
    /// Numbers from 0 to `white`, which stand for the probability of a bit.
    Binarized { white: f64 },
    /// Real numbers, each column on its own scale.
    Reals(Vec<Column>),
}

/// Sound is trained on in stretches of this many samples.
const WINDOW: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sound {
    /// Samples in a training row.
    window: usize,
    /// The median length of a clip, which is how long new ones are.
    pub clip: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pipeline {
    pub schema: Schema,
    cells: Cells,
    intake: Intake,
    #[serde(default, skip_serializing_if = "Classes::is_empty")]
    pub classes: Classes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sound: Option<Sound>,
}

impl Pipeline {
    /// Works out from the training rows how they should reach the model.
    pub fn learn(data: &Data, entry: &Entry, binarize: bool) -> Result<Self> {
        let mut schema = suited_schema(data, entry, binarize)?;
        let sound = data.clips().map(|clips| {
            let mut lengths = clips.to_vec();
            let clip = *lengths.select_nth_unstable(clips.len() / 2).1;
            Sound { window: WINDOW.min(data.rows().div_ceil(10)), clip }
        });
        let cells = match data.grey_levels() {
            _ if sound.is_some() => Cells::Levels(256),
            Some(2) => Cells::Levels(2),
            levels if binarize => {
                schema.decimals.fill(Decimals::Exactly(0));
                Cells::Binarized { white: levels.map_or(1.0, |levels| (levels - 1) as f64) }
            }
            _ if entry.intake == Intake::Bits => {
                let others = catalogue::names(|entry| {
                    entry.intake != Intake::Bits && entry.needs == Needs::Rows
                })
                .join(", ");
                let advice = format!(
                    "`{}` takes only 0 and 1; use --binarize for grey levels, or one of {others}",
                    entry.name
                );
                return Err(check_cells(data, |value| value == 0.0 || value == 1.0, &advice)
                    .expect_err("a cell is not a bit"));
            }
            Some(levels) if schema.image.is_some() => Cells::Levels(levels),
            _ if entry.needs == Needs::Images => {
                let advice = format!(
                    "`{}` takes whole numbers from 0 to 255; use --binarize for numbers from 0 to 1, or `made`",
                    entry.name
                );
                return Err(check_cells(data, |value| f64::from(value as u8) == value, &advice)
                    .expect_err("a cell is not a byte"));
            }
            _ => Cells::Reals(Column::learn_all(data)?),
        };
        let classes = if entry.labels { Classes::learn(data)? } else { Classes::default() };
        Ok(Self { schema, cells, intake: entry.intake, classes, sound })
    }

    /// How many rows the model makes of `data`.
    pub fn rows_in(&self, data: &Data) -> usize {
        data.rows().div_ceil(self.sound.map_or(1, |sound| sound.window))
    }

    /// How many levels the model's cells stand for, unless they are real.
    fn levels(&self) -> Option<usize> {
        match self.cells {
            Cells::Levels(levels) => Some(levels),
            Cells::Binarized { .. } => Some(2),
            Cells::Reals(_) => None,
        }
    }

    /// The rows that the model must take.
    pub fn domain(&self) -> Domain {
        let width = self.sound.map_or(self.schema.width(), |sound| sound.window);
        let (width, support) = match (&self.cells, self.levels()) {
            (Cells::Reals(columns), _) => {
                (columns.iter().filter(|column| column.varies()).count(), Support::Real)
            }
            (_, Some(levels)) if self.intake.takes_levels() => (width, Support::Levels(levels)),
            _ => (width, Support::Unit),
        };
        Domain { width, support, conditions: self.classes.len() }
    }

    /// Whether its parts fit each other. They do, unless its file was damaged.
    pub fn is_consistent(&self) -> bool {
        let width = self.schema.width();
        let cells_fit = match &self.cells {
            Cells::Levels(levels) => (2..=256).contains(levels),
            Cells::Binarized { white } => *white > 0.0,
            Cells::Reals(columns) => columns.len() == width,
        };
        let names_fit = self.schema.names.as_ref().is_none_or(|names| names.len() == width);
        let sound_fits = self.sound.is_some() == self.schema.sample_rate.is_some();
        cells_fit
            && names_fit
            && sound_fits
            && self.schema.image.is_none_or(|image| image.cells() == width)
    }

    /// Checks `data` against the training rows' schema, and presents it as the model takes it.
    pub fn encode<'a>(&'a self, data: &'a Data, purpose: Purpose) -> Result<Encoded<'a>> {
        let data = data.matching(&self.schema)?;
        let ([low, high], whole) = (data.range(), data.grey_levels().is_some());
        match self.cells {
            Cells::Levels(levels) if !whole || high >= levels as f64 => {
                let advice = format!("the model was fitted on {}", Support::Levels(levels));
                check_cells(
                    &data,
                    |value| value.fract() == 0.0 && (0.0..levels as f64).contains(&value),
                    &advice,
                )?;
            }
            Cells::Binarized { white } if low < 0.0 || high > white || (white > 1.0 && !whole) => {
                let advice = match white > 1.0 {
                    true => format!("the model binarizes whole numbers from 0 to {white}"),
                    false => "--binarize takes numbers from 0 to 1, or bytes in training and afterwards alike".into(),
                };
                check_cells(
                    &data,
                    |value| {
                        (0.0..=white).contains(&value) && (white == 1.0 || value.fract() == 0.0)
                    },
                    &advice,
                )?;
            }
            _ => {}
        }
        Encoded::new(self, data, purpose)
    }

    /// A model of binarized rows fills in bits, which would be on the wrong scale among grey levels.
    pub fn check_imputable(&self, data: &Data) -> Result<()> {
        let Cells::Binarized { .. } = self.cells else { return Ok(()) };
        check_cells(
            data,
            |value| value == 0.0 || value == 1.0,
            "a model fitted with --binarize fills in only rows of 0 and 1",
        )
    }

    /// The model's rows in the data's own units and style.
    pub fn decode(&self, rows: &Array2<f32>) -> Result<Data> {
        let values = match &self.cells {
            Cells::Reals(columns) => columns::decode(columns, &self.schema, rows),
            _ => {
                let levels = self.levels().expect("the cells are levels") as f64;
                rows.mapv(f64::from).mapv_into(|value| match self.intake {
                    Intake::Bits | Intake::Any => value,
                    Intake::Dequantised => (value * levels).floor().min(levels - 1.0),
                    Intake::Stretched => (value * (levels - 1.0)).round(),
                })
            }
        };
        Ok(Data::new("samples", self.schema.clone(), values)?)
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
        (Needs::Rows | Needs::Images, Some(_)) => {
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

/// Fails at the first cell that is not `allowed`.
fn check_cells(data: &Data, allowed: impl Fn(f64) -> bool, advice: &str) -> Result<()> {
    let mut row = vec![0.0; data.width()];
    for index in 0..data.rows() {
        data.copy_row(index, &mut row);
        if let Some(column) = row.iter().position(|&value| !allowed(value)) {
            let place = format!("row {}, {}", index + 1, data.schema().describe_column(column));
            return Err(data.error(format!("{place} is {}, but {advice}", row[column])).into());
        }
    }
    Ok(())
}
