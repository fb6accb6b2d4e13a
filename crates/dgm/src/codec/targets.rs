//! Labels that are numbers for a model to predict.

use dgm_core::Rng;
use dgm_data::Data;

use crate::{Error, Result};

/// The largest size of a target, whose square a model must be able to hold.
const LARGEST: f64 = 1e15;

/// Each row's label as a number, or `None` where it has no label.
pub(super) fn targets(data: &Data) -> Result<Vec<Option<f64>>> {
    let target = |(row, label): (usize, &String)| match label.trim().parse::<f64>() {
        _ if label.is_empty() => Ok(None),
        Ok(number) if number.abs() <= LARGEST => Ok(Some(number)),
        _ => {
            let row = data.describe_row(row);
            let problem = format!(
                "{row} has the label `{label}`, and this model's labels are numbers of at most {LARGEST:e}; `dbn` predicts classes"
            );
            Err(data.error(problem).into())
        }
    };
    data.labels().map_or(Ok(vec![None; data.rows()]), |labels| {
        labels.iter().enumerate().map(target).collect()
    })
}

/// Forgets all but `count` of the `targets`, at random.
pub(super) fn keep_targets(targets: &mut [Option<f64>], count: usize, rng: &mut Rng) -> Result<()> {
    let mut known = rng.permutation(targets.len());
    known.retain(|&row| targets[row].is_some());
    if !(2..=known.len()).contains(&count) {
        let known = known.len();
        return Err(Error::Request(format!(
            "the number of labels to keep is {count}, but must be from 2 to the {known} labels that there are"
        )));
    }
    known[count..].iter().for_each(|&row| targets[row] = None);
    Ok(())
}
