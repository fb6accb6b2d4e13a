//! A data set that is made here, and what is measured on it.

use anyhow::Result;
use dgm::core::ndarray::Axis;
use dgm::core::{Context, Var, laws};
use dgm::{Data, Fitted};

use super::measure::Figure;

const BITS: usize = 8;
/// One row in so many is of the rarer mode.
const RARITY: usize = 4;

/// Rows that are all ones or all zeros, but for one bit in 200.
pub fn two_modes() -> Result<Data> {
    let odds =
        Var::from_fn(
            [2000, BITS],
            |i| if (i / BITS).is_multiple_of(RARITY) { 0.995 } else { 0.005 },
        );
    Ok(Data::from_array("@two-modes", Context::at(0, 0..2000).bernoulli(&odds).to_matrix())?)
}

pub fn mode_weight(fitted: &Fitted, floor: f64) -> Result<Figure> {
    let rows = laws::all_rows(BITS, 2);
    let is_on = rows.sum_axis(Axis(1)).mapv(|ones| f64::from(2.0 * ones > BITS as f64));
    let odds = fitted.score(&Data::from_array("all rows", rows)?, None)?.log_prob.exp();
    let rank = (odds.dot(&is_on) / odds.sum() - 1.0 / RARITY as f64).abs();
    Ok(Figure { rank, text: format!("mode's weight off by {rank:.3}"), meets_floor: rank < floor })
}
