//! Rows that belong together: the steps of a sequence, or the children of a row of another table.
//!
//! Both have two levels. A *head* is what the rows share: a sequence's constants, or a parent and how many children it
//! has. Each *step* is drawn given its head and the steps before it. Each level has a network of its own.

mod clock;
mod fill;
mod forecast;
mod grouping;
mod history;
mod learn;
mod levels;
mod rollout;
mod rows;
mod sample;
mod score;
mod steps;
mod summary;

use dgm_ar::Table;
use dgm_data::{Data, Result, Schema, StandIn};
use serde::{Deserialize, Serialize};

pub use grouping::Order;
use history::History;
use levels::Levels;
use rows::Summed;
pub(crate) use steps::FEW;
use steps::{Ending, Steps};

use crate::{Layout, Tabular};

/// Steps that are laid out together.
const PART: usize = 1 << 14;

fn unusable(error: dgm_data::Error) -> dgm_core::Error {
    dgm_core::Error::Unsupported(error.to_string())
}

/// How sequences, or linked tables, reach a [`Table`] and those [linked](dgm_ar::TableConfig::linked) to it.
///
/// The networks are one for each table of steps, and then one for the heads, if they have anything to learn. A step's
/// network is given its head and the step before as columns, so that rules can span them, and the means of earlier steps
/// as its condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hierarchy {
    /// The form of new keys, unless they are numbered from 1.
    key: Option<StandIn>,
    /// The places of the columns, identifiers included, that have one value in each head.
    constants: Vec<usize>,
    head: Option<Layout>,
    /// The steps of the sequences, or of each table of children.
    steps: Vec<Steps>,
    /// If the tables are linked, the name of the parents', and the name and the columns of each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    children: Vec<(String, Schema)>,
}

impl Hierarchy {
    /// Whether it is of linked tables, and not of sequences.
    pub fn is_linked(&self) -> bool {
        !self.children.is_empty()
    }

    /// The name and the columns of each table of children.
    pub fn children(&self) -> &[(String, Schema)] {
        &self.children
    }

    /// For linked tables, how the parents reach their network. Their counts of children follow their own columns.
    pub fn parents(&self) -> Option<&Layout> {
        self.head.as_ref().filter(|_| self.is_linked())
    }

    /// How many steps a head usually has, over all the tables.
    pub fn usual_length(&self) -> usize {
        self.steps.iter().map(|steps| steps.usual).sum()
    }

    /// The places of the heads' columns that their steps are given.
    fn given(&self) -> &[usize] {
        self.head.as_ref().map_or(&[], |head| head.modelled().places())
    }

    /// The rules of each level in words, the heads' last.
    pub fn rules(&self, schema: &Schema) -> Vec<String> {
        let of_steps = self.steps.iter().enumerate();
        let of_steps = of_steps.flat_map(|(number, steps)| {
            steps.layout.rules().describe(&self.step_schemas(number, schema).1)
        });
        of_steps
            .chain(
                self.head.iter().flat_map(|head| head.rules().describe(&self.head_schema(schema))),
            )
            .collect()
    }

    /// For each of those, how many rows of its table break it, and how many there are.
    pub fn breaches(&self, data: &Data) -> Result<Vec<[usize; 2]>> {
        let (levels, mut all) = (self.whole_levels(data)?, Vec::new());
        for (number, steps) in self.steps.iter().enumerate() {
            let (rows, start) = (self.step_rows(&levels, number), all.len());
            let count = rows.own.nrows();
            all.extend(steps.layout.rules.list.iter().map(|_| [0, count]));
            for first in (0..count).step_by(PART) {
                let broken = steps.layout.rules().breaches(&rows.table(
                    first..count.min(first + PART),
                    true,
                    "",
                )?);
                all[start..]
                    .iter_mut()
                    .zip(broken)
                    .for_each(|(counts, broken)| counts[0] += broken);
            }
        }
        let of_heads = self.head.iter().flat_map(|head| head.rules().breaches(&levels.heads));
        Ok(all.into_iter().chain(of_heads.map(|broken| [broken, levels.heads.rows()])).collect())
    }

    /// What was made of the columns of `schema`, in sentences for the user.
    pub fn describe(&self, schema: &Schema) -> Vec<String> {
        let list = |schema: &Schema, places: &[usize]| {
            Vec::from_iter(places.iter().map(|&place| format!("`{}`", schema.name(place))))
                .join(", ")
        };
        let mut notes = Vec::new();
        for (number, steps) in self.steps.iter().enumerate() {
            let source = self.step_schemas(number, schema).0;
            let rows = self.children.get(number).map_or("a sequence's rows".into(), |child| {
                format!("a parent's rows in `{}`", child.0)
            });
            notes.push(match &steps.order[..] {
                [] => format!("{rows} are taken in the order of the file"),
                order => format!("{rows} are ordered by {}", list(source, order)),
            });
            let parts = steps
                .clock
                .iter()
                .map(|clock| Vec::from_iter(clock.parts.iter().map(|part| part.0)));
            notes.extend(parts.map(|parts| format!("read off the time: {}", list(source, &parts))));
            if steps.ending == Ending::Open {
                notes.push(format!(
                    "the sequences are few, so their ends are held out, and new ones have {} rows",
                    steps.usual
                ));
            }
        }
        if !self.is_linked() && !self.constants.is_empty() {
            notes.push(format!("constant in each sequence: {}", list(schema, &self.constants)));
        }
        notes
    }

    /// Whether it can be of these columns. It can, unless its file was damaged.
    pub fn is_consistent(&self, schema: &Schema) -> bool {
        let heads = self.head_schema(schema);
        let has_names = |schema: &Schema| {
            schema.names.as_ref().is_none_or(|names| names.len() == schema.width())
        };
        let is_sound = |(number, steps): (usize, &Steps)| {
            let source = self.children.get(number).map_or(schema, |child| &child.1);
            has_names(source)
                && (steps.ending == Ending::Counted) == self.is_linked()
                && steps.is_consistent(source, &heads.select(self.given()))
        };
        self.steps.len() == self.children.len().max(1)
            && self.constants.iter().all(|&place| place < schema.width())
            && self.head.as_ref().map_or(!self.is_linked(), |head| {
                head.steps.is_none() && head.is_consistent(&heads)
            })
            && self.steps.iter().enumerate().all(is_sound)
    }

    /// Whether `table` was built for it. It was, unless their file was damaged.
    pub fn suits(&self, table: &Table, schema: &Schema) -> bool {
        let suits = |(number, network): (usize, &Table)| match self.steps.get(number) {
            Some(steps) => {
                steps.layout.suits(network, &self.step_schemas(number, schema).1)
                    && History::new(steps, network.marginals()).conditions() == network.conditions()
            }
            None => self.head.as_ref().is_some_and(|head| {
                head.suits(network, &self.head_schema(schema)) && network.conditions() == 0
            }),
        };
        table.networks().count() == self.steps.len() + usize::from(self.head.is_some())
            && table.networks().enumerate().all(suits)
    }
}

/// A trained [`Table`], and the [`Hierarchy`] that it was built for: whole sequences or linked tables in, and the same out.
///
/// The data that it takes must have the columns of its schema, with rare values [pooled](Data::pooled_like) alike.
#[derive(Clone, Copy)]
pub struct Hierarchical<'a> {
    table: &'a Table,
    hierarchy: &'a Hierarchy,
    schema: &'a Schema,
}

impl<'a> Hierarchical<'a> {
    /// `table` must have been built for `hierarchy`, and that for `schema`.
    pub fn new(table: &'a Table, hierarchy: &'a Hierarchy, schema: &'a Schema) -> Self {
        Self { table, hierarchy, schema }
    }

    fn network(&self, number: usize) -> &'a Table {
        self.table.networks().nth(number).expect("a network for each level")
    }

    /// The model of the heads, if they have anything to learn. `schema` is that of [`Hierarchy::head_schema`].
    pub fn heads<'b>(&self, schema: &'b Schema) -> Option<Tabular<'b>>
    where
        'a: 'b,
    {
        Some(Tabular::new(
            self.network(self.hierarchy.head.as_ref().map(|_| self.hierarchy.steps.len())?),
            self.hierarchy.head.as_ref()?,
            schema,
        ))
    }

    /// That of the table of steps of this `number`, in the columns of `schema`.
    fn steps<'b>(&self, number: usize, schema: &'b Schema) -> Tabular<'b>
    where
        'a: 'b,
    {
        Tabular::new(self.network(number), &self.hierarchy.steps[number].layout, schema)
    }

    fn summed(&self, levels: &Levels, number: usize) -> Summed<'a> {
        Summed::new(
            &self.hierarchy.steps[number],
            self.hierarchy.step_rows(levels, number),
            self.network(number),
        )
    }
}
