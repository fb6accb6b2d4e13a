//! Train on samples, test on real rows (Esteban, Hyland and Rätsch, 2017).

use dgm_core::ndarray::{ArrayView2, Axis};
use dgm_data::Data;
use dgm_eval::BoostedTrees;
use dgm_table::{People, Variables};

use super::checks::MOST_ROWS;
use super::shares::critical_square;
use super::verdict::Check;
use super::{counted, some};
use crate::Result;

/// How many columns are predicted, and by how many trees.
const TARGETS: usize = 4;
const TREES: usize = 30;
/// The loss of AUROC that is allowed beyond the noise of the test rows. Trees differ by that much from one training
/// set to another.
const TOLERANCE: f64 = 0.03;
/// The fewest test rows on each side of a target's divide.
const LEAST: usize = 10;

/// How well one variable is predicted.
struct Trial {
    target: usize,
    /// The AUROC after training on real rows, and on samples.
    aurocs: [f64; 2],
    /// The largest loss that is of no matter, or could be chance.
    limit: f64,
}

/// Predicts a few columns of the `test` rows from the others, after training on `samples` and on as many `train` rows.
/// It is `None` for a table of one column.
pub fn check(samples: &Data, train: &Data, test: &Data) -> Result<Option<Check>> {
    let count = samples.rows().min(train.rows()).min(MOST_ROWS);
    let (train, samples) = (some(train, count), some(samples, count));
    let real = Data::concatenate(&[test.clone(), train.clone()])
        .ok_or_else(|| train.error("its columns are not the real rows'"))?;
    let Variables { sides: [real, sampled], sources, .. } = Variables::of(&real, &samples)?;
    let (schema, real, sampled) = (real.schema(), real.as_array(), sampled.as_array());
    let (tested, learnt) = real.view().split_at(Axis(0), test.rows());

    // The last column is often the outcome, so the targets are spread evenly from there.
    let columns = (0..sources.len())
        .take_while(|&index| index == 0 || sources[index][0] > sources[index - 1][0])
        .count();
    if columns < 2 {
        return Ok(None);
    }
    let divides = Vec::from_iter(
        (0..columns).rev().filter_map(|target| Some((target, divide(tested, target)?))),
    );
    let tried = divides.len().min(TARGETS);
    let people = [&train, test, &samples]
        .map(|rows| People::of(rows).count())
        .into_iter()
        .min()
        .unwrap_or(1);
    let trial = |index: usize| {
        let (target, edge) = divides[index * divides.len() / tried];
        let others = Vec::from_iter(
            (0..sources.len()).filter(|&own| !sources[own].contains(&sources[target][0])),
        );
        let task = |rows: ArrayView2<f64>| {
            (
                rows.select(Axis(1), &others),
                Vec::from_iter(rows.column(target).iter().map(|&cell| cell <= edge)),
            )
        };
        let (inputs, truth) = task(tested);
        let auroc = |rows: ArrayView2<f64>| {
            let (rows, labels) = task(rows);
            let odds = BoostedTrees::fit(rows.view(), &labels, TREES)?.log_odds(inputs.view())?;
            let [no, yes] = [false, true].map(|label| {
                Vec::from_iter(
                    odds.iter()
                        .zip(&truth)
                        .filter(|(_, own)| **own == label)
                        .map(|(odds, _)| *odds),
                )
            });
            Ok::<_, dgm_core::Error>(dgm_eval::auroc(&no, &yes))
        };
        let aurocs = [auroc(learnt)?, auroc(sampled.view())?];
        // Each AUROC A, on n rows of which a share p are true, has a variance of about A (1 − A) / 3np(1 − p).
        let (mean, p) = (
            aurocs[0].midpoint(aurocs[1]),
            truth.iter().filter(|&&own| own).count() as f64 / truth.len() as f64,
        );
        let variance = 2.0 * mean * (1.0 - mean) / (3.0 * people as f64 * p * (1.0 - p));
        Ok::<_, dgm_core::Error>(Trial {
            target,
            aurocs,
            limit: TOLERANCE + (critical_square(tried) * variance).sqrt(),
        })
    };
    let trials = dgm_core::map_ranges(tried, 1, |index| trial(index.start))
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    let excess = |trial: &Trial| (trial.aurocs[0] - trial.aurocs[1]) / trial.limit;
    let Some(worst) = trials.iter().max_by(|a, b| excess(a).total_cmp(&excess(b))) else {
        return Ok(Some(Check::unmade("utility", "No column varies enough to be predicted.")));
    };
    let [on_real, on_samples] = worst.aurocs;
    let detail = format!(
        "Trained on samples, boosted trees predict the real rows' `{}` with an AUROC of {on_samples:.2}; trained on real rows, {on_real:.2}. That is the worst of {}, and a loss of {:.2} is allowed.",
        schema.name(worst.target),
        counted(tried, "column"),
        worst.limit,
    );
    Ok(Some(Check::made("utility", excess(worst) <= 1.0, detail)))
}

/// The value that divides the `rows` most evenly into those whose `target` is at most that, and the rest, if enough
/// are on each side. For a category it parts the commonest values from the others.
fn divide(rows: ArrayView2<f64>, target: usize) -> Option<f64> {
    let mut values =
        Vec::from_iter(rows.column(target).iter().copied().filter(|cell| !cell.is_nan()));
    values.sort_unstable_by(f64::total_cmp);
    let smaller = |below: usize| below.min(rows.nrows() - below);
    let ends = (1..=values.len()).filter(|&below| values.get(below) != Some(&values[below - 1]));
    ends.max_by_key(|&below| smaller(below))
        .filter(|&below| smaller(below) >= LEAST)
        .map(|below| values[below - 1])
}
