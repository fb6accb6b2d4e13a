//! Independent cells: the simplest model to beat.

use dgm_core::dist::Output;
use dgm_core::ndarray::{Array1, Array2, ArrayView2, Axis};
use dgm_core::{Context, Error, Result, Rng, Support, Var};

use crate::check;

/// Independent cells, each with its own add-one-smoothed frequency for each level.
#[derive(Clone, Debug)]
pub struct Independent {
    /// `[columns, levels]`.
    log_probabilities: Array2<f64>,
}

impl Independent {
    /// Counts the whole numbers below `levels` in each column of `rows`.
    pub fn fit(rows: ArrayView2<f64>, levels: usize) -> Result<Self> {
        Error::require((1..=1 << 16).contains(&levels), "levels", levels, "from 1 to 65536")?;
        check(rows, rows.ncols(), Support::Levels(levels))?;
        let mut counts = Array2::<f64>::ones((rows.ncols(), levels));
        rows.indexed_iter()
            .for_each(|((_, column), &level)| counts[[column, level as usize]] += 1.0);
        Ok(Self { log_probabilities: (counts / (rows.nrows() + levels) as f64).ln() })
    }

    /// ln p of each row.
    pub fn log_prob(&self, rows: ArrayView2<f64>) -> Result<Array1<f64>> {
        let (width, levels) = self.log_probabilities.dim();
        check(rows, width, Support::Levels(levels))?;
        let of_cell =
            |(column, &level): (_, &f64)| self.log_probabilities[[column, level as usize]];
        Ok(rows.map_axis(Axis(1), |row| row.iter().enumerate().map(of_cell).sum()))
    }

    /// `count` new rows.
    pub fn sample(&self, count: usize, rng: &mut Rng) -> Array2<f64> {
        let (width, levels) = self.log_probabilities.dim();
        let logits =
            Var::from(&self.log_probabilities).reshape([1, width * levels]).repeat_rows(count);
        Output::Categorical { levels }.draw(&logits, &mut Context::new(count, rng)).to_matrix()
    }
}
