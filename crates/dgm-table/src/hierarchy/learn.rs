//! Working out a hierarchy from its training rows, and what its networks must be told.

use std::borrow::Cow;

use dgm_ar::Table;
use dgm_core::Dataset;
use dgm_core::marginal::MIN_PEOPLE;
use dgm_data::{Data, Result};

use super::clock::Clock;
use super::history::History;
use super::levels::{Levels, group};
use super::rows::Summed;
use super::steps::{Steps, schema_of};
use super::{Hierarchy, Order};
use crate::{Blueprint, Layout, Modelled, People, RuleOptions, Rules};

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

    /// A constant of a sequence that is no person is had by each of its rows, and they are the people.
    fn heads_keep_rare(&self, levels: &Levels, keep_rare: bool) -> bool {
        let (data, grouping) = &levels.tables[0];
        keep_rare
            || !self.is_linked()
                && People::of(data).count() == data.rows()
                && grouping.each().all(|rows| rows.len() >= MIN_PEOPLE)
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
}
