//! Taking data apart into heads and their steps.

use std::borrow::Cow;

use dgm_core::ndarray::Array2;
use dgm_data::{Data, Decimals, Notation, Result, Schema};

use super::Hierarchy;
use super::grouping::Grouping;
use super::rows::StepRows;
use super::steps::schema_of;

/// Some data, taken apart.
pub(super) struct Levels<'a> {
    /// In the columns of [`Hierarchy::head_schema`].
    pub heads: Data,
    /// Each table of steps, and the rows of each head there.
    pub tables: Vec<(Cow<'a, Data>, Grouping)>,
}

/// The rows of each table of `data` that each head has, in the order of their file.
pub(super) fn group<'a>(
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
    pub(super) fn step_schemas<'a>(
        &'a self,
        number: usize,
        schema: &'a Schema,
    ) -> (&'a Schema, Schema) {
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
    pub(super) fn heads(&self, data: &Data, tables: &[(Cow<Data>, Grouping)]) -> Result<Data> {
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
    pub(super) fn levels<'a>(&self, data: &'a Data) -> Result<Levels<'a>> {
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
    pub(super) fn whole_levels<'a>(&self, data: &'a Data) -> Result<Levels<'a>> {
        let names = Vec::from_iter(self.children.iter().map(|child| format!("`{}`", child.0)))
            .join(" and ");
        let levels = Some(self.levels(data)?).filter(|levels| !levels.tables.is_empty());
        levels.ok_or_else(|| {
            data.error(format!("it needs its children, as the model has them in {names}"))
        })
    }

    pub(super) fn step_rows(&self, levels: &Levels, number: usize) -> StepRows {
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
}
