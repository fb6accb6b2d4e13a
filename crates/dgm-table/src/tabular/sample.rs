//! New rows, with any cells or ranges that are given.

use dgm_ar::Completion;
use dgm_core::ndarray::{Array2, Axis};
use dgm_core::{Context, Error, Result, Rng};

use super::Tabular;
use super::key::Key;
use super::plan::Plan;
use super::row::{Row, Status};
use crate::rules::{Interval, Rule};

/// Rows with a range or a key are made so many at a time.
const PART: usize = 8192;
/// Each is resampled from so many draws of the ranged columns, and from at least so many in all.
const CANDIDATES: [usize; 2] = [8, 4096];

/// What is asked of one column in every sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Given {
    /// This value, or for NaN a gap.
    Value(f64),
    /// A value from the first of these to the second. Either may be infinite.
    Range([f64; 2]),
}

/// `count` of the `candidates`, in proportion to their weights: systematic resampling (Kitagawa, 1996).
fn resampled<'a>(
    candidates: &[(Row<'a>, f64)],
    count: usize,
    rng: &mut Rng,
) -> Option<Vec<Row<'a>>> {
    let sums = Vec::from_iter(candidates.iter().scan(0.0, |sum, own| {
        *sum += own.1;
        Some(*sum)
    }));
    let (total, offset) = (*sums.last()?, Context::<f64>::new(1, rng).uniform(1).values()[0]);
    let pick = |rank: usize| {
        sums.partition_point(|&sum| sum <= (rank as f64 + offset) / count as f64 * total)
    };
    let rows = rng
        .permutation(count)
        .into_iter()
        .map(|rank| candidates[pick(rank).min(sums.len() - 1)].0.clone());
    (total > 0.0).then(|| rows.collect())
}

impl Tabular<'_> {
    /// `count` new rows in which each of the `given` places is as it says. Identifiers are made up.
    ///
    /// Ranged columns are drawn first, within their ranges, and resampled by the chance of falling there. A key's
    /// columns come next, and then the rest.
    pub fn sample(
        &self,
        count: usize,
        given: &[(usize, Given)],
        rng: &mut Rng,
    ) -> Result<Array2<f64>> {
        let (width, rules) = (self.schema.width(), &self.layout.rules);
        let (mut plan, mut cells, mut open) =
            (Plan::new(self, true), vec![f64::NAN; width], Vec::new());
        for &(place, given) in given {
            match given {
                Given::Value(value) if value.is_nan() => open.push((place, Status::Empty)),
                Given::Value(value) => cells[place] = value,
                Given::Range(range) => {
                    plan.given[place] = plan.given[place].meet(range.into());
                    open.push((place, Status::Required));
                }
            }
        }
        let template = Row::new(&plan, &cells, &open).fill_groups();
        let refusal = |rule: usize| {
            let rule = &rules.describe(self.schema)[rule];
            Error::Unsupported(format!(
                "the given values cannot be kept together with the rule `{rule}`"
            ))
        };
        let impossible = || Error::Unsupported("no row can have all the given values".into());
        if let Some(&rule) = template.broken.first() {
            return Err(refusal(rule));
        }
        let columns_of = |places: &[usize]| {
            Vec::from_iter(places.iter().filter_map(|&place| self.columns[place]))
        };
        let ranged = Vec::from_iter((0..width).filter(|&place| plan.given[place] != Interval::ALL));
        let key = rules
            .list
            .iter()
            .find_map(|rule| if let Rule::Key(places) = rule { Some(places) } else { None });
        let mut key = key.map(|places| (columns_of(places), Key::new(places, &template)));
        let (how, whole) = (Completion::default(), |row: Row, _| Vec::from_iter(row.cells()));
        let values = if ranged.is_empty() && key.is_none() {
            self.table.complete_drafts(count, |_| template.clone(), how, rng, whole)
        } else {
            let (mut values, ranged) = (Vec::with_capacity(count * width), columns_of(&ranged));
            for count in (0..count).step_by(PART).map(|first| PART.min(count - first)) {
                let mut rows = vec![template.clone(); count];
                if !ranged.is_empty() {
                    let (how, draws) = (
                        Completion { only: Some(&ranged), ..how },
                        (CANDIDATES[0] * count).max(CANDIDATES[1]),
                    );
                    let candidates = self.table.complete_drafts(
                        draws,
                        |_| template.clone(),
                        how,
                        rng,
                        |row, weight| [(row, weight)],
                    );
                    rows = resampled(&candidates, count, rng).ok_or_else(impossible)?;
                }
                if let Some((columns, key)) = &mut key {
                    let how = Completion { only: Some(columns), ..how };
                    let keyed = self.table.complete_drafts(
                        count,
                        |row| rows[row].clone(),
                        how,
                        rng,
                        |row, _| [row],
                    );
                    rows = keyed.into_iter().map(|row| key.claim(row)).collect();
                }
                values.extend(self.table.complete_drafts(
                    count,
                    |row| rows[row].clone(),
                    how,
                    rng,
                    whole,
                ));
            }
            values
        };
        for row in values.chunks_exact(width).filter(|_| !given.is_empty()) {
            if ranged.iter().any(|&place| !plan.given[place].contains(row[place])) {
                return Err(impossible());
            }
            let mut row = row.to_vec();
            rules.clear_sentinels(&mut row);
            rules.broken_by(&row, self.schema).try_for_each(|rule| Err(refusal(rule)))?;
        }
        let mut values = Array2::from_shape_vec((count, width), values).expect("whole rows");
        let modelled = &self.layout.modelled;
        if modelled.places().len() < width {
            values = values.select(Axis(1), modelled.places());
        }
        Ok(modelled.scatter(values.view(), self.schema))
    }
}
