//! The logistic regression on the labelled rows that a classifier is kept near.

use std::f64::consts::SQRT_2;

use dgm_core::marginal::{MIN_PEOPLE, logit};
use dgm_core::{
    Adam, Buffer, Context, Dataset, Domain, Init, Param, Real, Result, Rng, Subset, Var, module,
};

use crate::Regularisation;

/// It is fitted to at most so many labelled rows, in so many steps, and its bins to as many of any rows.
const ROWS: usize = 2000;
const STEPS: usize = 200;
/// A labelled row is the mean of so many draws, as a few rows' dequantisation noise would pass for signal.
const DRAWS: usize = 32;
/// Added to each feature's variance, as a share of their mean, so that one that is nearly constant stays small.
const LEAST_VARIANCE: f64 = 0.02;

#[derive(Clone, Debug)]
pub(crate) struct Anchor<T: Real> {
    /// `[features + 1, classes]`, whose last row is the bias.
    line: Buffer<T>,
    /// `[width, bins]`: the mean of each of a column's equal bins, in rising order.
    bins: Option<Buffer<T>>,
}
module!(Anchor { line: "anchor", bins: "anchor_bins" });

impl<T: Real> Anchor<T> {
    pub fn new(width: usize, bins: usize, classes: usize, init: &mut Init) -> Result<Self> {
        let features = if bins > 0 { width.saturating_mul(2) } else { width };
        Ok(Self {
            line: init.state([features.saturating_add(1), classes], 0.0)?,
            bins: (bins > 0).then(|| init.state([width, bins], 0.0)).transpose()?,
        })
    }

    /// Each class's log-probability for the rows `x`, as a classifier reads them.
    pub fn log_probabilities(&self, x: &Var<T>) -> Var<T> {
        let x = self.features(x);
        let [weight, bias] =
            [0..x.columns(), x.columns()..self.line.rows()].map(|rows| self.line.slice(0, rows));
        (x.matmul(&weight) + bias).log_softmax(1)
    }

    /// The rows and, if there are bins, the logit of each cell's rank among them.
    fn features(&self, x: &Var<T>) -> Var<T> {
        let Some(bins) = &self.bins else { return x.clone() };
        let (cells, count) = (x.values(), bins.columns());
        let ranks = Var::from_fn(x.shape(), |place| {
            let own = &bins.values()[place % x.columns() * count..][..count];
            let below = own.partition_point(|&mean| mean < cells[place]);
            logit((below as f64 + 0.5) / (count + 1) as f64)
        });
        Var::concat(&[x, &ranks], 1)
    }

    /// Maximises the posterior, under a normal prior that gives each of a row's standardised cells a weight of unit variance.
    pub fn fit(
        &mut self,
        settings: &Regularisation,
        domain: Domain,
        data: &dyn Dataset<T>,
        seed: u64,
    ) -> Result<()> {
        let choose = |data: &dyn Dataset<T>| {
            let rows = Rng::seeded(seed).choose(ROWS, data.rows());
            (Context::at(seed, 0..rows.len()), rows)
        };
        if let Some(bins) = &mut self.bins {
            let (mut context, rows) = choose(data);
            bins.0 = bin_means(&settings.read(&data.batch(&rows, &mut context)), bins.columns());
        }
        let (width, classes) = (self.line.rows() - 1, self.line.columns());
        // Standardising a table's indicators would give its rarest categories the most say.
        let (mut mean, mut deviation) = (Var::zeros([width]), Var::full([width], 1.0));
        if settings.table.is_none() {
            mean = domain.column_means(data, seed, |x, _| self.features(x))?;
            let variance =
                domain.column_means(data, seed, |x, _| (self.features(x) - &mean).square())?;
            // Values and ranks have unrelated scales, so each kind has its own least variance.
            let kinds = variance.reshape([width / domain.width, domain.width]);
            let least = kinds.sum_each_row() * (LEAST_VARIANCE / domain.width as f64) + 1e-12;
            deviation = (&kinds + least.reshape([kinds.rows(), 1])).sqrt().reshape([width]);
        }
        let deviation = if self.bins.is_some() { deviation * SQRT_2 } else { deviation };
        let labelled = Subset { of: data, indices: &data.labelled_rows() };
        let (mut context, rows) = choose(&labelled);
        let draws =
            (0..DRAWS).map(|_| self.features(&settings.read(&labelled.batch(&rows, &mut context))));
        let x = draws.fold(Var::scalar(0.0), |sum, draw| sum + draw) / DRAWS as f64;
        let (x, labels) = ((x - &mean) / &deviation, context.one_hot_labels(classes));
        let mut line = vec![Param(Var::zeros([width, classes])), Param(Var::zeros([1, classes]))];
        let mut adam = Adam::new(0.05);
        for _ in 0..STEPS {
            adam.step(&mut line, |line| {
                line[0].square().sum() * 0.5
                    - ((x.matmul(&line[0]) + &*line[1]).log_softmax(1) * &labels).sum()
            })?;
        }
        let weight = &*line[0] / deviation.reshape([width, 1]);
        self.line.0 = Var::concat(&[&weight, &(&*line[1] - mean.matmul(&weight))], 0);
        Ok(())
    }
}

/// `[columns, count]`. Unlike a quantile, the mean of several rows is nobody's own number.
fn bin_means<T: Real>(rows: &Var<T>, count: usize) -> Var<T> {
    let size = rows.rows().div_ceil(count).max(MIN_PEOPLE).min(rows.rows());
    let start = |bin: usize| bin * (rows.rows() - size) / (count - 1).max(1);
    let mut means = Vec::new();
    for column in rows.matrix().columns() {
        let mut sorted = Vec::from_iter(column.iter().map(|cell| cell.widen()));
        sorted.sort_unstable_by(f64::total_cmp);
        means.extend((0..count).map(|bin| sorted[start(bin)..][..size].iter().sum::<f64>()));
    }
    Var::from_fn([rows.columns(), count], |place| means[place] / size as f64)
}

#[cfg(test)]
mod tests {
    use dgm_core::{Labelled, Support, laws};

    use super::*;

    #[test]
    fn ranks_find_a_border_that_skew_hides() {
        let normal = laws::normal::<f64>([1000, 1], &mut Rng::seeded(0));
        let (x, class) =
            ((&normal * 3.0).exp(), |row: usize| usize::from(normal.values()[row] > 0.0));
        let rows = x.to_matrix();
        let data =
            Labelled::new(&rows, (0..1000).map(|row| (row < 60).then(|| class(row)))).unwrap();
        let wrong = |bins| {
            let mut anchor = Anchor::new(1, bins, 2, &mut Init::new(&mut Rng::seeded(0))).unwrap();
            anchor.fit(&Regularisation::new(), Domain::new(1, Support::Real), &data, 0).unwrap();
            let odds = anchor.log_probabilities(&x).exp().to_matrix();
            (0..1000).filter(|&row| odds[[row, class(row)]] < 0.5).count()
        };
        assert!(wrong(32) < 60 && wrong(0) > 250, "{} and {}", wrong(32), wrong(0));
    }

    #[test]
    fn a_bin_is_the_mean_of_five_rows_or_more() {
        let squares = Var::<f64>::from_fn([7, 1], |row| (6.0 - row as f64).powi(2));
        assert_eq!(bin_means(&squares, 3).values(), [6.0, 11.0, 18.0]);
    }
}
