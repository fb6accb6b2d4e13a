//! The cells and ranges that a user gives for a table's samples.

use dgm_core::marginal::{Marginal, Values};
use dgm_data::{Notation, Schema};
use dgm_table::{Given, Tabular};

use super::Draw;
use super::conditions::make_room;
use crate::{Error, Result};

/// How every sample's cell must stand to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `>`
    Above,
    /// `>=`
    AtLeast,
    /// `<`
    Below,
    /// `<=`
    AtMost,
}

impl Comparison {
    fn range(self, value: f64) -> [f64; 2] {
        match self {
            Self::Above => [value.next_up(), f64::INFINITY],
            Self::AtLeast => [value, f64::INFINITY],
            Self::Below => [f64::NEG_INFINITY, value.next_down()],
            Self::AtMost => [f64::NEG_INFINITY, value],
        }
    }
}

/// What `draw` asks of each place. `schema` gains any decimals that the values need.
pub(super) fn read(
    draw: &Draw,
    tabular: &Tabular,
    schema: &mut Schema,
) -> Result<Vec<(usize, Given)>> {
    let cells = draw.cells.iter().map(|(name, text)| (name, None, text));
    let ranges = draw.ranges.iter().map(|(name, comparison, text)| (name, Some(*comparison), text));
    let of_column = |(name, comparison, text): (&String, Option<Comparison>, &String)| {
        let place = schema.find(name).map_err(|problem| format!("the model's data: {problem}"))?;
        let (column, own) = (schema.describe_column(place), &schema.columns[place]);
        let is_gap = comparison.is_none()
            && (text.is_empty() || *text == own.gap)
            && own.notation.has_values();
        let value = if is_gap { f64::NAN } else { schema.parse(place, text)? };
        let marginal = tabular.distribution(place).ok_or(format!("{column} was always empty"))?;
        let spell = |value| schema.spell(place, value);
        let given = match (comparison, &marginal.values) {
            _ if is_gap && marginal.gaps == 0.0 => return Err(format!("{column} was never empty")),
            (None, _) => match values_instead_of(value, &marginal, spell).filter(|_| !is_gap) {
                Some(known) => {
                    return Err(format!("{column} was never `{text}`; its values are {known}"));
                }
                None => Given::Value(value),
            },
            (Some(_), _) if matches!(own.notation, Notation::Category(_)) => {
                return Err(format!("{column} is a category, and its values have no order"));
            }
            (Some(comparison), values) => {
                let [low, high] = if let Values::Numbers(numbers) = values {
                    numbers.range()
                } else {
                    [0.0, 1.0]
                };
                let range = comparison.range(value);
                if range[0] > high || range[1] < low {
                    return Err(format!(
                        "{column} has no values past `{text}`; they are from {} to {}",
                        spell(low),
                        spell(high)
                    ));
                }
                Given::Range(range)
            }
        };
        make_room(schema, place, [value].into_iter().filter(|_| comparison.is_none() && !is_gap));
        Ok((place, given))
    };
    let all: Result<_, String> = cells.chain(ranges).map(of_column).collect();
    all.map_err(|problem| Error::Request(format!("a given value: {problem}")))
}

/// The values of a column, in words, unless `value` could be one of them.
fn values_instead_of(
    value: f64,
    marginal: &Marginal,
    spell: impl Fn(f64) -> String,
) -> Option<String> {
    let listed = match &marginal.values {
        Values::Levels(counts) => (0..counts.len())
            .map(|level| level as f64)
            .filter(|&level| marginal.count(level) > Some(0))
            .collect(),
        Values::Numbers(numbers) => {
            match (numbers.listed().filter(|listed| listed.len() <= 20), numbers.range()) {
                (Some(listed), _) => listed,
                (None, [low, high]) => {
                    return (!numbers.admits(value))
                        .then(|| format!("from {} to {}", spell(low), spell(high)));
                }
            }
        }
    };
    (!listed.contains(&value))
        .then(|| Vec::from_iter(listed.into_iter().take(50).map(spell)).join(", "))
}
