//! A Gaussian, and a mixture of them: the classical models of real rows.

use std::f64::consts::TAU;
use std::time::Instant;

use dgm_core::ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use dgm_core::{Error, Neighbours, Result, Rng, Support, Var, map_ranges};

use crate::check;

/// This is added to each variance of a regularised Gaussian, so the columns should be on a scale of about 1.
const RIDGE: f64 = 1e-4;
const ROUNDS: usize = 30;
/// A mixture is not tried if a round would take more multiply-adds than this.
const MOST_WORK: usize = 100_000_000;

/// The maximum-likelihood Gaussian with a full covariance.
#[derive(Clone, Debug)]
pub struct Gaussian {
    mean: Array1<f64>,
    /// L⁻ᵀ, where the covariance is LLᵀ and L is lower triangular.
    whitening: Array2<f64>,
}

impl Gaussian {
    /// Fails if a column is constant, or a linear function of the others.
    pub fn fit(rows: ArrayView2<f64>) -> Result<Self> {
        Self::weighted(rows, Array1::ones(rows.nrows()).view(), 0.0)
    }

    /// With 10⁻⁴ added to each variance, so that any rows will do; and with a weight for each row, if there are any.
    pub fn regularised(rows: ArrayView2<f64>, weights: Option<ArrayView1<f64>>) -> Result<Self> {
        let ones = Array1::ones(rows.nrows());
        let weights = weights.map_or(ones.view(), |weights| weights.reborrow());
        let count = weights.len();
        Error::require(count == rows.nrows(), "weights", count, "as many as the rows")?;
        Self::weighted(rows, weights, RIDGE)
    }

    fn weighted(rows: ArrayView2<f64>, weights: ArrayView1<f64>, ridge: f64) -> Result<Self> {
        check(rows, rows.ncols(), Support::Real)?;
        let (shares, identity) = (&weights / weights.sum(), Var::<f64>::identity(rows.ncols()));
        let mean = shares.dot(&rows);
        let spread = Var::from(&((&rows - &mean) * shares.sqrt().insert_axis(Axis(1))));
        let covariance = spread.outer_sum(&spread) + &identity * ridge;
        let cholesky = dgm_core::cholesky(covariance.matrix()).map_err(|index| {
            let column = index + 1;
            Error::Unsupported(format!(
                "column {column} is constant, or follows from those before it"
            ))
        })?;
        let stacked = |matrix: &Var<f64>| matrix.reshape([1, rows.ncols(), rows.ncols()]);
        let whitening = stacked(&Var::from(&cholesky.t())).solve(&stacked(&identity));
        Ok(Self { mean, whitening: whitening.reshape(identity.shape()).to_matrix() })
    }

    /// ln p of each row.
    pub fn log_prob(&self, rows: ArrayView2<f64>) -> Result<Array1<f64>> {
        check(rows, self.mean.len(), Support::Real)?;
        let constant = self.whitening.diag().ln().sum() - 0.5 * self.mean.len() as f64 * TAU.ln();
        Ok(constant - 0.5 * (&rows - &self.mean).dot(&self.whitening).pow2().sum_axis(Axis(1)))
    }
}

/// A mixture of [regularised](Gaussian::regularised) Gaussians, fitted by EM (Dempster, Laird and Rubin, 1977).
#[derive(Clone, Debug)]
pub struct GaussianMixture {
    /// Each with its weight.
    components: Vec<(f64, Gaussian)>,
}

impl GaussianMixture {
    /// At most `components` of them, which start from the rows nearest to as many random ones.
    pub fn fit(rows: ArrayView2<f64>, components: usize, rng: &mut Rng) -> Result<Self> {
        check(rows, rows.ncols(), Support::Real)?;
        let fits = (1..=rows.nrows()).contains(&components);
        Error::require(fits, "components", components, "from 1 to the number of rows")?;
        let centres =
            Var::from(&rows.select(Axis(0), &rng.permutation(rows.nrows())[..components]));
        let nearest =
            (-Neighbours::new(&centres).squared_distances(&Var::from(&rows))).one_hot_largest();
        let start = Self::maximise(rows, &nearest.to_matrix())?;
        (0..if components > 1 { ROUNDS } else { 0 }).try_fold(start, |mixture, _| {
            Self::maximise(rows, &mixture.log_joint(rows)?.log_softmax(1).exp().to_matrix())
        })
    }

    /// Doubles the number of components while that helps on a tenth of the rows, which are held out.
    pub fn choose(rows: ArrayView2<f64>, rng: &mut Rng) -> Result<Self> {
        Self::choose_by(None, rows, rng)
    }

    /// Like [`choose`](Self::choose), but it tries no mixture that would take it past the `deadline`.
    pub fn choose_by(
        deadline: Option<Instant>,
        rows: ArrayView2<f64>,
        rng: &mut Rng,
    ) -> Result<Self> {
        Error::require(rows.nrows() >= 2, "rows", rows.nrows(), "at least 2")?;
        let rows = rows.select(Axis(0), &rng.permutation(rows.nrows()));
        let (valid, train) = rows.view().split_at(Axis(0), rows.nrows().div_ceil(10));
        let started = Instant::now();
        let mut best = Self::fit(train, 1, rng)?;
        // One component needs one round and no E-step.
        let mut cost = started.elapsed() * ROUNDS as u32;
        let is_affordable = |&count: &usize| {
            20 * count <= train.nrows() && count * train.len() * train.ncols() <= MOST_WORK
        };
        for components in (1..=6).map(|power| 1 << power).take_while(is_affordable) {
            let started = Instant::now();
            if deadline.is_some_and(|deadline| started + 2 * cost > deadline) {
                break;
            }
            let larger = Self::fit(train, components, rng)?;
            cost = started.elapsed();
            if larger.log_prob(valid)?.sum() <= best.log_prob(valid)?.sum() {
                break;
            }
            best = larger;
        }
        Ok(best)
    }

    fn maximise(rows: ArrayView2<f64>, shares: &Array2<f64>) -> Result<Self> {
        let weights =
            Vec::from_iter(shares.columns().into_iter().filter(|weights| weights.sum() > 0.5));
        let component = |weights: ArrayView1<f64>| {
            Ok((weights.sum() / rows.nrows() as f64, Gaussian::regularised(rows, Some(weights))?))
        };
        let components = map_ranges(weights.len(), 1, |index| component(weights[index.start]));
        Ok(Self { components: components.into_iter().collect::<Result<_>>()? })
    }

    /// ln πₖ pₖ(x): `[rows, components]`.
    fn log_joint(&self, rows: ArrayView2<f64>) -> Result<Var<f64>> {
        let total = self.components.iter().map(|(weight, _)| weight).sum::<f64>();
        let column = |(weight, gaussian): &(f64, Gaussian)| {
            Ok(Var::from(&(gaussian.log_prob(rows)? + (weight / total).ln()).insert_axis(Axis(1))))
        };
        let columns =
            map_ranges(self.components.len(), 1, |index| column(&self.components[index.start]));
        Ok(Var::concat_all(columns.into_iter().collect::<Result<Vec<_>>>()?, 1))
    }

    /// ln p of each row.
    pub fn log_prob(&self, rows: ArrayView2<f64>) -> Result<Array1<f64>> {
        Ok(self.log_joint(rows)?.log_sum_exp(1).values().to_vec().into())
    }
}
