//! Which codec some data and a model call for, and how a model file records it.

use dgm_core::{ImageShape, Support};
use dgm_data::{Data, Schema};
use dgm_table::{Hierarchy, Layout, Order, People, Ranks, Standardiser};
use serde::{Deserialize, Serialize};

use super::checks::{check_cells, check_plain};
use super::hierarchy::Nested;
use super::levels::Levels;
use super::speech::Speech;
use super::table::Tabulated;
use super::text::Characters;
use super::verbatim::Verbatim;
use super::{Codec, DataKind, Preprocessing, Requirements, Roles};
use crate::{Error, Remedy, Result};

/// A codec, as a model file has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stored {
    /// Whole numbers below this.
    Levels(usize),
    /// Numbers from 0 to `white`, which stand for the probability of a bit.
    Binarized { white: f64 },
    /// Numbers that the model takes as they are.
    Within(Support),
    /// Real numbers, each column on its own scale.
    Reals(Standardiser),
    /// Any cells, for a model that takes them as they are.
    Table(Layout),
    /// Sequences of such rows, or linked tables of them.
    Hierarchy(Box<Hierarchy>),
    /// Any cells, for any other model of rows.
    Ranks(Ranks),
    /// Text, by characters.
    Text(Characters),
    /// Clips of audio, as log-mel frames.
    Speech(Speech),
}

impl Stored {
    /// The codec of rows with these columns.
    pub fn codec<'a>(
        &'a self,
        schema: &'a Schema,
        preprocessing: Preprocessing,
    ) -> Box<dyn Codec + 'a> {
        let width = schema.width();
        let levels = |levels, white| Box::new(Levels { levels, white, width, preprocessing });
        match self {
            Self::Levels(count) => levels(*count, None),
            Self::Binarized { white } => levels(2, Some(*white)),
            Self::Within(support) => Box::new(Verbatim { width, support: *support }),
            Self::Reals(columns) => Box::new(columns),
            Self::Table(layout) => Box::new(Tabulated { layout, schema }),
            Self::Hierarchy(hierarchy) => Box::new(Nested { hierarchy, schema }),
            Self::Ranks(ranks) => Box::new(ranks),
            Self::Text(characters) => Box::new(characters),
            Self::Speech(speech) => Box::new(*speech),
        }
    }

    pub fn learn(
        data: &Data,
        people: &People,
        schema: &Schema,
        model: &Requirements,
        roles: &Roles,
    ) -> Result<Self> {
        use Preprocessing::{Bits, Counts, Reals, Shares, Table};

        let (name, binarize) = (model.name, roles.binarize);
        let is_linked = !data.children().is_empty();
        if is_linked
            || roles.sequences && (model.preprocessing == Table || !model.takes(DataKind::Sequence))
        {
            let problem = match model.preprocessing {
                _ if is_linked && roles.sequences => {
                    "the children of a parent are its sequence, so the parents cannot be steps too"
                        .into()
                }
                Table if !binarize => {
                    return Ok(Self::Hierarchy(
                        Hierarchy::learn(data, &roles.order, &roles.rules, roles.keep_rare)?.into(),
                    ));
                }
                Table => "`table` does not take bits; do not binarize".into(),
                _ if is_linked => format!("`{name}` takes one table; `table` takes linked ones"),
                _ => format!(
                    "`{name}` takes each row by itself, so it cannot learn sequences; `table` can, and so can the recurrent RBMs and `conditional-rbm` for bits"
                ),
            };
            return Err(Error::Request(problem));
        }
        if roles.order != Order::default() {
            return Err(Error::Request(
                "only a `table` of sequences, or of linked tables, puts rows in order".into(),
            ));
        }
        if let Some(characters) = Characters::learn(data, model, binarize)?
            && roles.rules.stated.is_empty()
        {
            return Ok(Self::Text(characters));
        }
        if model.preprocessing == Preprocessing::LogMel && roles.rules.stated.is_empty() {
            return Ok(Self::Speech(Speech::learn(data, name)?));
        }
        if model.preprocessing == Table && !binarize {
            return Ok(Self::Table(Layout::learn(data, people, &roles.rules)?));
        }
        if !roles.rules.stated.is_empty() {
            return Err(Error::Request(format!("`{name}` keeps no rules; `table` does")));
        }
        if model.takes(DataKind::Table) && !binarize && (roles.by_ranks || !data.is_plain()) {
            let as_bits = matches!(model.preprocessing, Bits | Shares);
            return Ok(Self::Ranks(Ranks::learn(data, people, as_bits)?));
        }
        let taker = if binarize { "binarizing".into() } else { format!("`{name}`") };
        check_plain(data, &format!("{taker} takes only numbers, with no gaps"))?;
        let require = |support: Support, advice: &str| {
            check_cells(data, |value| support.holds(value), &format!("`{name}` takes {advice}"))
        };
        Ok(match (data.grey_levels(), model.preprocessing) {
            _ if data.clips().is_some() => Self::Levels(256),
            (_, Counts | Reals | Table) if binarize => {
                let problem = format!("`{name}` does not take bits; do not binarize, or use `rbm`");
                return Err(data.error(problem).into());
            }
            (_, Counts) => {
                require(Support::Counts, "counts, which are whole numbers from 0 up")?;
                Self::Within(Support::Counts)
            }
            (_, Reals) => Self::Reals(Standardiser::learn(data, people)?),
            (Some(2), _) => Self::Levels(2),
            (levels, _) if binarize => {
                Self::Binarized { white: levels.map_or(1.0, |levels| (levels - 1) as f64) }
            }
            (_, Bits) => {
                require(Support::BINARY, "only 0 and 1; use `made`, or binarize grey levels")
                    .map_err(|fault| Remedy::Binarize.for_fault(fault))?;
                Self::Levels(2)
            }
            (Some(levels), _) if schema.image.is_some() => Self::Levels(levels),
            (_, Shares) => {
                require(Support::Unit, "numbers from 0 to 1, or images of bytes; rescale the rows, or give their shape")
                    .map_err(|fault| Remedy::Reading(dgm_data::Remedy::Shape).for_fault(fault))?;
                Self::Within(Support::Unit)
            }
            _ if model.needs_images() => {
                require(
                    Support::Levels(256),
                    "whole numbers from 0 to 255; use `made`, or binarize numbers from 0 to 1",
                )
                .map_err(|fault| Remedy::Binarize.for_fault(fault))?;
                Self::Levels(256)
            }
            _ => Self::Reals(Standardiser::learn(data, people)?),
        })
    }
}

/// The data's schema, if it is of a medium that the model takes. Square rows pass for images.
pub(super) fn suited_schema(data: &Data, model: &Requirements, binarize: bool) -> Result<Schema> {
    let (mut schema, name) = (data.schema().clone(), model.name);
    if model.needs_images() {
        schema.image = schema.image.or(ImageShape::square(data.width()));
    }
    let fault = match (model.takes(DataKind::Audio), data.clips().and(schema.sample_rate)) {
        _ if data.text().is_some() => return Ok(schema),
        (true, None) => data.error(format!("`{name}` takes WAV files, and this is not audio; `made` takes any rows")),
        (true, _) if binarize => data.error("it is audio, which cannot be binarized"),
        (false, Some(_)) => data.error(format!("it is audio, which `{name}` does not take; use `wavenet`")),
        _ if model.needs_images() && schema.image.is_none() => data
            .error(format!("`{name}` takes images, and {} columns are not a square; use `made`, or give their shape", data.width()))
            .mended_by([dgm_data::Remedy::Shape]),
        _ => return Ok(schema),
    };
    Err(fault.into())
}
