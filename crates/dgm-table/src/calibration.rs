//! From a row's anomaly score to a conformal p-value, by its rank among held-out rows (Vovk, Gammerman and Shafer, 2005).

use dgm_core::ndarray::{ArrayView1, ArrayView2};
use serde::{Deserialize, Serialize};

/// Scores are kept to this, and are tied within it.
const PRECISION: f64 = 1e-4;
/// Large ones are also tied within this share of their size, as they are sums in `f32`, which differ between processors.
const ROUNDING: f64 = 1e-6;

/// The anomaly scores of some held-out rows, by one measure or by several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    measures: Vec<Sorted>,
    /// If there are several, of −ln of the product of their p-values (Fisher, 1925), so that their evidence adds up.
    combined: Option<Sorted>,
    /// Files of format 1 combine them by the least instead.
    #[serde(default)]
    multiplies: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sorted(Vec<f64>);

impl Sorted {
    fn new(figures: impl Iterator<Item = f64>) -> Self {
        let finite = figures.filter(|figure| figure.abs() < 1e300);
        let mut figures =
            Vec::from_iter(finite.map(|figure| (figure / PRECISION).round() / PRECISION.recip()));
        figures.sort_by(f64::total_cmp);
        Self(figures)
    }

    /// The share of the rows, and this one, that are at least as odd. Past the oddest it goes on falling, as the
    /// inverse of the distance, so that such rows can still be ranked.
    fn tail(&self, figure: f64) -> f64 {
        let rows = self.0.len();
        let tied = (figure - PRECISION).min(figure * (1.0 - ROUNDING.copysign(figure)));
        let as_odd = rows - self.0.partition_point(|&other| other < tied);
        let share = (as_odd + 1) as f64 / (rows + 1) as f64;
        match &self.0[rows.saturating_sub(rows / 10 + 2)..] {
            top @ [start, .., last] if as_odd == 0 => {
                let scale = top.iter().map(|figure| figure - start).sum::<f64>() / top.len() as f64;
                (share / (1.0 + (figure - last) / scale.max(0.01))).max(f64::MIN_POSITIVE)
            }
            _ => share,
        }
    }
}

impl Calibration {
    /// From the `[rows, measures]` scores of held-out rows.
    pub fn new(scores: ArrayView2<f64>) -> Self {
        let measures = Vec::from_iter(
            scores.columns().into_iter().map(|column| Sorted::new(column.iter().copied())),
        );
        // These rows are among those that they are ranked by, and must not count twice.
        let own = 1.0 / (scores.nrows() + 1) as f64;
        let evidence = |row: ArrayView1<f64>| {
            let tails = measures.iter().zip(row).map(|(sorted, &figure)| sorted.tail(figure));
            tails.map(|tail| -(tail - own).ln()).sum()
        };
        let combined = (measures.len() > 1).then(|| Sorted::new(scores.outer_iter().map(evidence)));
        Self { combined, measures, multiplies: true }
    }

    /// The chance that a fresh row from the training distribution has scores at least as high as this row's.
    pub fn p_value(&self, row: ArrayView1<f64>) -> f64 {
        let tails = self.measures.iter().zip(row).map(|(sorted, &figure)| sorted.tail(figure));
        match &self.combined {
            Some(combined) if self.multiplies => combined.tail(tails.map(|tail| -tail.ln()).sum()),
            Some(combined) => combined.tail(-tails.fold(1.0, f64::min).ln()),
            None => tails.product(),
        }
    }
}

#[test]
fn fresh_rows_have_uniform_p_values_however_the_measures_depend() {
    use dgm_core::ndarray::{Array2, array};

    let draw = |seed| {
        let noise = dgm_core::laws::normal::<f64>([2000, 2], &mut dgm_core::Rng::seeded(seed));
        let pairs = noise.values().chunks(2).map(|pair| [pair[0], (pair[0] + pair[1]).exp()]);
        Array2::from(Vec::from_iter(pairs))
    };
    let (calibration, fresh) = (Calibration::new(draw(0).view()), draw(1));
    for (level, tolerance) in [(0.05, 0.015), (0.5, 0.04)] {
        let flagged = fresh.outer_iter().filter(|row| calibration.p_value(*row) <= level);
        let share = flagged.count() as f64 / 2000.0;
        assert!((share - level).abs() < tolerance, "{share}");
    }
    let far = [10.0, 1e3, 1e300].map(|far| calibration.p_value(array![far, far].view()));
    assert!(far.is_sorted_by(|a, b| a > b) && far[0] < 0.01 && far[2] > 0.0, "{far:?}");
    let tied = Calibration::new(array![[1.0], [2.0], [2.0]].view());
    assert_eq!(tied.p_value(array![2.0].view()), 0.75);
    let large = Calibration::new(array![[1300.0], [1400.0]].view());
    assert_eq!([1300.0005, 1300.01].map(|own| large.p_value(array![own].view())), [1.0, 2.0 / 3.0]);
}
