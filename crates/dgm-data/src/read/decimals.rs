//! Telling a table's decimal mark from the mark between its thousands.

use super::Problem;
use super::survey::{Plan, Wanted};
use super::tally::{Mark, Tally, Witness};
use crate::{ColumnType, Notation, Schema};
use crate::{Error, Remedy};

/// Whether the numbers have a comma for the decimal point. It fails if they could be read either way.
pub fn has_decimal_commas(
    plan: &Plan,
    tallies: &[Tally],
    like: Option<&Schema>,
) -> Result<bool, Problem> {
    let schema = &plan.schema;
    let numeric = Vec::from_iter(
        (0..schema.width())
            .filter(|&index| matches!(schema.columns[index].notation, Notation::Number(_))),
    );
    let named = |index: usize, cell: &Witness| {
        format!("`{}` (line {}, {})", cell.shown, cell.line, schema.describe_column(index))
    };
    let first = |mark: usize, kind: fn(&Mark) -> &Option<Witness>| {
        numeric
            .iter()
            .find_map(|&index| Some(named(index, kind(&tallies[index].marks[mark]).as_ref()?)))
    };
    let both = |point: &str, comma: &str| {
        format!("it has both {point} and {comma}; use one decimal mark").into()
    };
    // Whether a mark that is always before three digits is the decimal mark.
    let is_decimal = |mark: usize| {
        let doubtful = Vec::from_iter(
            numeric.iter().copied().filter(|&index| tallies[index].marks[mark].doubtful.is_some()),
        );
        let said = doubtful.iter().find_map(|&index| match plan.wanted[index] {
            Wanted::Type(ColumnType::Integer) => Some(false),
            Wanted::Type(ColumnType::Real) => Some(true),
            _ => None,
        });
        // Whoever writes 3.200 for 3.2 writes 950.000 for 950.
        let is_grouped =
            |&index: &usize| tallies[index].marks[mark].padded && tallies[index].has_bare_numbers;
        let grouped = doubtful.iter().copied().find(is_grouped);
        // Semicolons are what spreadsheets use where the comma is the decimal mark.
        match (said, mark == 1, schema.separator == ';', grouped) {
            (Some(said), ..) => Ok(said),
            (_, true, true, None) | (_, false, false, None) => Ok(true),
            (_, false, true, Some(_)) => Ok(false),
            _ => {
                let index = grouped.unwrap_or(doubtful[0]);
                let cell =
                    named(index, tallies[index].marks[mark].doubtful.as_ref().expect("a doubt"));
                let (mark, name) = (["point", "comma"][mark], schema.name(index));
                let problem = format!(
                    "the {mark} in {cell} could mark decimals or thousands; say whether the column is real or integer"
                );
                let remedies = ["real", "integer"].map(|kind| Remedy::column_type(&name, kind));
                Err(Error::unplaced(problem).mended_by(remedies))
            }
        }
    };
    let comma = match (first(0, |mark| &mark.sure), first(1, |mark| &mark.sure)) {
        (Some(point), Some(comma)) => return Err(both(&point, &comma)),
        (Some(_), None) => false,
        (None, Some(_)) => true,
        (None, None) => match like.filter(|like| like.separator == schema.separator) {
            Some(like) => like.decimal_comma,
            None if first(1, |mark| &mark.doubtful).is_some() => is_decimal(1)?,
            None if first(0, |mark| &mark.doubtful).is_some() => !is_decimal(0)?,
            None => false,
        },
    };
    // One `1,234` among numbers like `2.5` is more likely a slip than a thousand times the rest.
    for &index in &numeric {
        let [used, other] = [comma, !comma].map(|comma| &tallies[index].marks[usize::from(comma)]);
        if let Some((fraction, grouped)) =
            used.sure.as_ref().zip(other.doubtful.as_ref()).filter(|_| !used.grouped)
        {
            return Err(both(&named(index, fraction), &named(index, grouped)));
        }
    }
    Ok(comma)
}
