//! Laws about probabilities.

use ndarray::{Array1, Array2, ArrayView1, s};

use super::{Verdict, Violation, agree};
use crate::{Distribution, Domain, Result, Rng, Support};

/// Quadrature is over t, where x = sinh t: fine near zero, and out to ±1490.
const REACH: f64 = 8.0;
/// Grid cells along each axis of one bin of [`frequencies`].
const CELLS_PER_BIN: usize = 20;

/// Cells that cover a small domain: every row of levels, or a quadrature grid.
struct Grid {
    domain: Domain,
    side: usize,
}

impl Grid {
    fn new(domain: Domain) -> Result<Self, Violation> {
        let side = match (domain.support, domain.width) {
            (Support::Levels(levels), _) => levels,
            (Support::Counts, _) => usize::MAX,
            (_, 1) => 4000,
            _ => 800,
        };
        match side.checked_pow(domain.width as u32) {
            Some(..=0x10_0000) => Ok(Self { domain, side }),
            _ => Err(Violation(format!("{domain:?} is too large to enumerate"))),
        }
    }

    /// The centre and length of cell `index` on one axis.
    fn cell(&self, index: f64) -> (f64, f64) {
        let (side, middle) = (self.side as f64, (index + 0.5) / self.side as f64);
        match self.domain.support {
            Support::Levels(_) | Support::Counts => (index, 1.0),
            Support::Unit => (middle, 1.0 / side),
            Support::Real => {
                let t = REACH * (2.0 * middle - 1.0);
                (t.sinh(), t.cosh() * 2.0 * REACH / side)
            }
        }
    }

    fn bin(&self, row: ArrayView1<f64>) -> usize {
        let bins = self.side / CELLS_PER_BIN;
        let within = |share: f64| ((share * bins as f64) as usize).min(bins - 1);
        row.iter().fold(0, |bin, &x| match self.domain.support {
            Support::Levels(levels) => bin * levels + x as usize,
            Support::Unit => bin * bins + within(x),
            _ => bin * bins + within((x.asinh() / REACH + 1.0) / 2.0),
        })
    }

    /// The centres of the cells, and the probability of each.
    fn masses(
        &self,
        log_prob: impl Fn(&Array2<f64>) -> Result<Array1<f64>>,
    ) -> Result<(Array2<f64>, Array1<f64>)> {
        let along = Vec::from_iter((0..self.side).map(|index| self.cell(index as f64)));
        let cells = all_rows(self.domain.width, self.side).mapv(|index| along[index as usize]);
        let centres = cells.mapv(|(centre, _)| centre);
        let volumes = cells.map_axis(ndarray::Axis(1), |row| {
            row.iter().map(|(_, length)| length).product::<f64>()
        });
        let masses = log_prob(&centres)?.exp() * volumes;
        Ok((centres, masses))
    }
}

/// Every row of `width` whole numbers below `levels`, in lexical order.
pub fn all_rows(width: usize, levels: usize) -> Array2<f64> {
    let digit = |(row, column)| (row / levels.pow((width - 1 - column) as u32) % levels) as f64;
    Array2::from_shape_fn((levels.pow(width as u32), width), digit)
}

/// Probabilities sum to 1 by enumeration, or a density in one or two dimensions integrates to 1.
pub fn normalised(
    domain: Domain,
    log_prob: impl Fn(&Array2<f64>) -> Result<Array1<f64>>,
) -> Verdict {
    sums_to_one(domain, &Grid::new(domain)?.masses(log_prob)?.1)
}

fn sums_to_one(domain: Domain, masses: &Array1<f64>) -> Verdict {
    let tolerance = if matches!(domain.support, Support::Levels(_)) { 1e-9 } else { 1e-3 };
    agree("total probability", &[masses.sum()], &[1.0], tolerance)
}

/// `samples` fall in each cell or bin as often as `log_prob` says, within five standard deviations.
pub fn frequencies(
    domain: Domain,
    log_prob: impl Fn(&Array2<f64>) -> Result<Array1<f64>>,
    samples: &Array2<f64>,
) -> Verdict {
    let grid = Grid::new(domain)?;
    follows(&grid, grid.masses(log_prob)?, samples)
}

fn follows(
    grid: &Grid,
    (centres, masses): (Array2<f64>, Array1<f64>),
    samples: &Array2<f64>,
) -> Verdict {
    let (mut expected, mut found) = (vec![0.0; masses.len()], vec![0.0; masses.len()]);
    for (centre, mass) in centres.outer_iter().zip(masses) {
        expected[grid.bin(centre)] += mass * samples.nrows() as f64;
    }
    samples.outer_iter().for_each(|row| found[grid.bin(row)] += 1.0);
    for (bin, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        // The constant allows for the skew of small counts.
        let is_plausible = f64::abs(found - expected) <= 5.0 * f64::sqrt(expected) + 4.0;
        if !is_plausible {
            return Err(Violation(format!(
                "bin {bin} has {found} samples, not about {expected:.1}"
            )));
        }
    }
    Ok(())
}

/// An exact model is [`normalised`], its samples have the right [`frequencies`], and its scores
/// have [`row_independence`].
pub fn distribution(model: &(impl Distribution<f64> + ?Sized), rng: &mut Rng) -> Verdict {
    let log_prob = |rows: &Array2<f64>| model.log_prob(rows);
    let samples = model.sample(20_000, rng)?;
    let grid = Grid::new(model.domain())?;
    let (centres, masses) = grid.masses(log_prob)?;
    sums_to_one(model.domain(), &masses)?;
    follows(&grid, (centres, masses), &samples)?;
    row_independence(log_prob, &samples.slice(s![..10, ..]).to_owned())
}

/// Each of `rows` scores the same alone as in the batch.
pub fn row_independence(
    log_prob: impl Fn(&Array2<f64>) -> Result<Array1<f64>>,
    rows: &Array2<f64>,
) -> Verdict {
    let alone =
        (0..rows.nrows()).map(|row| Ok(log_prob(&rows.slice(s![row..=row, ..]).to_owned())?[0]));
    agree("score in a batch", &log_prob(rows)?.to_vec(), &alone.collect::<Result<Vec<_>>>()?, 1e-10)
}
