//! Rows that belong together: the steps of a sequence, or the children of a row of another table.
//!
//! Both have two levels. A *head* is what the rows share: a sequence's constants, or a parent and how many children it
//! has. Each *step* is drawn given its head and the steps before it. Each level has a network of its own.

mod clock;
mod fill;
mod forecast;
mod grouping;
mod history;
mod rollout;
mod rows;
mod sample;
mod score;
mod steps;
mod summary;

use std::borrow::Cow;

use dgm_ar::Table;
use dgm_core::Dataset;
use dgm_core::marginal::MIN_PEOPLE;
use dgm_core::ndarray::Array2;
use dgm_data::{Data, Decimals, Notation, Result, Schema, StandIn};
use serde::{Deserialize, Serialize};

use clock::Clock;
use grouping::Grouping;
pub use grouping::Order;
use history::History;
use rows::{StepRows, Summed};
pub(crate) use steps::FEW;
use steps::{Ending, Steps, schema_of};

use crate::{Blueprint, Layout, Modelled, People, RuleOptions, Rules, Tabular};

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

/// Some data, taken apart.
struct Levels<'a> {
    /// In the columns of [`Hierarchy::head_schema`].
    heads: Data,
    /// Each table of steps, and the rows of each head there.
    tables: Vec<(Cow<'a, Data>, Grouping)>,
}

/// The rows of each table of `data` that each head has, in the order of their file.
fn group<'a>(
    data: &Data,
    tables: Vec<Cow<'a, Data>>,
    is_linked: bool,
) -> Result<Vec<(Cow<'a, Data>, Grouping)>> {
    let grouped = |table: Cow<'a, Data>| {
        let grouping = match is_linked {
            true => Grouping::new(&data.parents_of(&table)?, data.rows()),
            false => Grouping::of_sequences(data)?,
        };
        Ok((table, grouping))
    };
    tables.into_iter().map(grouped).collect()
}

impl Hierarchy {
    /// That of `data`: linked tables if it has [children](Data::children), and otherwise the [sequences](Data::sequence_numbers) that
    /// its labels name. Its own rare values must have been [pooled](People::protect), unless it is to `keep_rare` ones.
    pub fn learn(data: &Data, order: &Order, rules: &RuleOptions, keep_rare: bool) -> Result<Self> {
        let is_linked = !data.children().is_empty();
        let pooled = data
            .children()
            .iter()
            .map(|child| People::of(child).keeping_rare(keep_rare).protect(false).data);
        let mut tables = group(
            data,
            if is_linked { pooled.collect() } else { vec![Cow::Borrowed(data)] },
            is_linked,
        )?;
        let mut hierarchy = Self {
            key: data.label_stand_in(),
            constants: (0..data.width()).collect(),
            head: None,
            steps: Vec::new(),
            name: is_linked.then(|| data.table_name()),
            children: tables
                .iter()
                .filter(|_| is_linked)
                .map(|own| (own.0.table_name(), own.0.schema().clone()))
                .collect(),
        };
        let lacks_column = |table: &Data| matches!(order, Order::ByColumn(name) if table.schema().find(name).is_err());
        let is_known = tables.iter().any(|own| !lacks_column(&own.0));
        let mut orders = Vec::new();
        for (table, grouping) in &mut tables {
            if grouping.rows.is_empty() {
                return Err(table.error("none of its rows has a parent"));
            }
            let order = grouping.ordering(
                table,
                if is_known && lacks_column(table) { &Order::ByTime } else { order },
            )?;
            grouping.sort(table, &order);
            orders.push((order.first().and_then(|&time| Clock::find(table, time)), order));
        }
        let is_computed = |clock: &Option<Clock>, place: usize| {
            clock.iter().flat_map(|own| &own.parts).any(|part| part.0 == place)
        };
        if let (false, [(_, grouping)]) = (is_linked, &tables[..]) {
            if grouping.count() == data.rows() {
                return Err(data.error("no two of its rows are of one sequence; name the column that a sequence's rows share, such as a customer or a sensor, and not the time"));
            }
            hierarchy.constants.retain(|&place| {
                match data.keys().iter().find(|keys| keys.name == data.schema().name(place)) {
                    Some(keys) => !grouping.varies(|row| keys.cells[row]),
                    None => {
                        data.schema().columns[place].notation.has_values()
                            && !is_computed(&orders[0].0, place)
                            && grouping.is_constant(data, place)
                    }
                }
            });
        }
        let levels = Levels { heads: hierarchy.heads(data, &tables)?, tables };
        let (of_heads, mut left): (Vec<_>, Vec<_>) = rules
            .stated
            .iter()
            .cloned()
            .partition(|rule| Rules::can_state(rule, levels.heads.schema()));
        if Modelled::learn(&levels.heads).is_ok() {
            let people = People::of(&levels.heads)
                .keeping_rare(hierarchy.heads_keep_rare(&levels, keep_rare));
            hierarchy.head = Some(Layout::learn(
                &levels.heads,
                &people,
                &RuleOptions { stated: of_heads, ..*rules },
            )?);
        }
        let heads = levels.heads.select_columns(hierarchy.given());
        for (number, ((table, grouping), (clock, order))) in
            levels.tables.iter().zip(orders).enumerate()
        {
            let is_own = |&place: &usize| {
                (is_linked || !hierarchy.constants.contains(&place)) && !is_computed(&clock, place)
            };
            let modelled = Modelled::learn(table)?;
            let places = Vec::from_iter(modelled.places().iter().copied().filter(is_own));
            // The last table takes the rules that suit none, and says what is wrong with them.
            let (schema, is_last) = (
                schema_of(&places, table.schema(), heads.schema()),
                number + 1 == levels.tables.len(),
            );
            let stated =
                left.extract_if(.., |rule| is_last || Rules::can_state(rule, &schema)).collect();
            let options = (&RuleOptions { stated, ..*rules }, keep_rare);
            hierarchy.steps.push(Steps::learn(
                (table, grouping, &heads),
                (order, places, clock),
                is_linked,
                options,
            )?);
        }
        Ok(hierarchy)
    }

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

    /// A constant of a sequence that is no person is had by each of its rows, and they are the people.
    fn heads_keep_rare(&self, levels: &Levels, keep_rare: bool) -> bool {
        let (data, grouping) = &levels.tables[0];
        keep_rare
            || !self.is_linked()
                && People::of(data).count() == data.rows()
                && grouping.each().all(|rows| rows.len() >= MIN_PEOPLE)
    }

    /// The columns of the heads: those of `schema`, of which all but the constants are ignored, and then any counts of children.
    pub fn head_schema(&self, schema: &Schema) -> Schema {
        let mut heads = schema.clone();
        let varying =
            heads.columns.iter_mut().enumerate().filter(|own| !self.constants.contains(&own.0));
        varying.for_each(|(_, column)| *column = Notation::Ignored.into());
        let counts = self.children.iter().map(|(name, _)| format!("number of {name}"));
        heads.names =
            Some((0..schema.width()).map(|place| schema.name(place)).chain(counts).collect());
        heads
            .columns
            .extend(self.children.iter().map(|_| Notation::from(Decimals::Exactly(0)).into()));
        heads
    }

    /// The columns of the table of steps of this `number`, as it is written and as its network has it.
    fn step_schemas<'a>(&'a self, number: usize, schema: &'a Schema) -> (&'a Schema, Schema) {
        let source = self.children.get(number).map_or(schema, |child| &child.1);
        (
            source,
            schema_of(
                &self.steps[number].places,
                source,
                &self.head_schema(schema).select(self.given()),
            ),
        )
    }

    /// The heads of `data`, whose steps are in these `tables`. Children that are not there are not counted.
    fn heads(&self, data: &Data, tables: &[(Cow<Data>, Grouping)]) -> Result<Data> {
        let (schema, parents) = (self.head_schema(data.schema()), Vec::from_iter(0..data.rows()));
        let rows = match self.is_linked() {
            true => Vec::from_iter(parents.chunks(1)),
            false => Vec::from_iter(tables[0].1.each()),
        };
        let cell = |(head, place): (usize, usize)| match place.checked_sub(data.width()) {
            Some(child) => {
                tables.get(child).map_or(f64::NAN, |table| table.1.span(head).len() as f64)
            }
            None if schema.columns[place].notation == Notation::Ignored => f64::NAN,
            None => rows[head]
                .iter()
                .map(|&row| data.cell(row, place))
                .find(|cell| !cell.is_nan())
                .unwrap_or(f64::NAN),
        };
        let values = Array2::from_shape_fn((rows.len(), schema.width()), cell);
        Ok(Data::new(data.source(), schema, values)?
            .with_keys_of(data, &Vec::from_iter(rows.iter().map(|rows| rows[0]))))
    }

    /// Takes `data` apart. It must have the model's columns, and either all its tables of children or none.
    fn levels<'a>(&self, data: &'a Data) -> Result<Levels<'a>> {
        let (given, wanted) = (data.children().len(), self.children.len());
        if given != 0 && given != wanted {
            return Err(data.error(format!(
                "it has {given} tables of children, and the model takes {wanted}"
            )));
        }
        let children = data.children().iter().zip(&self.children);
        let children = children
            .map(|(child, (_, schema))| Ok(Data::pooled_like(child.matching(schema)?, schema)));
        let tables = if self.is_linked() {
            children.collect::<Result<_>>()?
        } else {
            vec![Cow::Borrowed(data)]
        };
        let mut tables = group(data, tables, self.is_linked())?;
        tables
            .iter_mut()
            .zip(&self.steps)
            .for_each(|((table, grouping), steps)| grouping.sort(table, &steps.order));
        Ok(Levels { heads: self.heads(data, &tables)?, tables })
    }

    /// Likewise, but linked tables must all be there.
    fn whole_levels<'a>(&self, data: &'a Data) -> Result<Levels<'a>> {
        let names = Vec::from_iter(self.children.iter().map(|child| format!("`{}`", child.0)))
            .join(" and ");
        let levels = Some(self.levels(data)?).filter(|levels| !levels.tables.is_empty());
        levels.ok_or_else(|| {
            data.error(format!("it needs its children, as the model has them in {names}"))
        })
    }

    fn step_rows(&self, levels: &Levels, number: usize) -> StepRows {
        let ((table, grouping), steps) = (&levels.tables[number], &self.steps[number]);
        StepRows::new(
            table,
            grouping,
            &levels.heads.select_columns(self.given()),
            &steps.places,
            steps.ending,
        )
        .carrying(steps.carried())
    }

    /// What each network for `data` must be told, as by [`Layout::blueprint`].
    pub fn blueprints(&self, data: &Data, keep_rare: bool) -> Result<Vec<Blueprint>> {
        let levels = self.whole_levels(data)?;
        let of_steps = |(number, steps): (usize, &Steps)| {
            let table = self.step_rows(&levels, number).all(&levels.tables[number].0)?;
            let blueprint = steps.layout.blueprint(&table, keep_rare)?;
            Ok(Blueprint {
                conditions: History::new(steps, &blueprint.marginals).conditions(),
                are_series: steps.are_few,
                ..blueprint
            })
        };
        let of_heads = self
            .head
            .iter()
            .map(|head| head.blueprint(&levels.heads, self.heads_keep_rare(&levels, keep_rare)));
        self.steps.iter().enumerate().map(of_steps).chain(of_heads).collect()
    }

    /// The rows of `data` for each of the networks of `table`, as [`Table::linked_rows`] takes them.
    pub fn datasets<'a>(
        &'a self,
        table: &Table,
        data: &Data,
    ) -> Result<Vec<Box<dyn Dataset<f64> + 'a>>> {
        let (levels, mut all) = (self.whole_levels(data)?, Vec::<Box<dyn Dataset<f64>>>::new());
        for (number, (steps, network)) in self.steps.iter().zip(table.networks()).enumerate() {
            let summed = Summed::new(steps, self.step_rows(&levels, number), network);
            all.push(Box::new(summed.for_training(&levels.tables[number].0, network.folds())));
        }
        all.extend(self.head.as_ref().map(|head| Box::new(head.of_owned(levels.heads)) as _));
        Ok(all)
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
