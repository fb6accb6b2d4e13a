//! Models with closed-form fits.

use std::f64::consts::TAU;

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
        Ok(rows.map_axis(Axis(1), |row| {
            row.iter()
                .enumerate()
                .map(|(column, &level)| self.log_probabilities[[column, level as usize]])
                .sum()
        }))
    }

    /// `count` new rows.
    pub fn sample(&self, count: usize, rng: &mut Rng) -> Array2<f64> {
        let (width, levels) = self.log_probabilities.dim();
        let logits =
            Var::from(&self.log_probabilities).reshape([1, width * levels]).repeat_rows(count);
        Output::Categorical { levels }.draw(&logits, &mut Context::new(count, rng)).to_matrix()
    }
}

/// The maximum-likelihood Gaussian with a full covariance.
#[derive(Clone, Debug)]
pub struct Gaussian {
    mean: Array1<f64>,
    /// L, lower triangular, where the covariance is LLᵀ.
    cholesky: Array2<f64>,
}

impl Gaussian {
    /// Fails if a column is constant, or a linear function of the others.
    pub fn fit(rows: ArrayView2<f64>) -> Result<Self> {
        check(rows, rows.ncols(), Support::Real)?;
        let mean = rows.sum_axis(Axis(0)) / rows.nrows() as f64;
        let centred = &rows - &mean;
        let covariance = centred.t().dot(&centred) / rows.nrows() as f64;
        let cholesky = dgm_core::cholesky(covariance.view()).map_err(|column| {
            Error::Unsupported(format!(
                "column {} is constant, or follows from those before it",
                column + 1
            ))
        })?;
        Ok(Self { mean, cholesky })
    }

    /// ln p of each row.
    pub fn log_prob(&self, rows: ArrayView2<f64>) -> Result<Array1<f64>> {
        check(rows, self.mean.len(), Support::Real)?;
        let constant = -self.cholesky.diag().ln().sum() - 0.5 * self.mean.len() as f64 * TAU.ln();
        Ok(rows.map_axis(Axis(1), |row| {
            let mut z = &row - &self.mean;
            for i in 0..z.len() {
                let explained: f64 = (0..i).map(|k| self.cholesky[[i, k]] * z[k]).sum();
                z[i] = (z[i] - explained) / self.cholesky[[i, i]];
            }
            constant - 0.5 * z.dot(&z)
        }))
    }
}
