//! Whether samples are copies of the training rows.

use std::collections::HashMap;

use dgm_core::Result;
use dgm_core::ndarray::{Array2, ArrayView1, ArrayView2};

use crate::{auroc, check_both, nearest_distances};

/// Whether samples lie nearer to the training rows than unseen real rows do.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Copying {
    /// The chance that a sample is the nearer of the two, with ties as half: ½ for a true sampler, and towards 1 for
    /// one that copies (Meehan, Chaudhuri and Dasgupta, 2020). Blurred images raise it too. It is by distance or by
    /// being a near copy, whichever is higher.
    pub nearer: f64,
    /// The share of the samples that equal a training row.
    pub copies: f64,
    /// The share of the unseen rows that do.
    pub unseen_copies: f64,
    /// The share of the samples that equal a training row in all columns but one, at most.
    pub near_copies: f64,
    /// The share of the unseen rows that do.
    pub unseen_near_copies: f64,
    /// Whether `nearer`, by distance, is over 0.6 and over ½ by three standard errors.
    pub too_near: bool,
    /// False if the samples are `too_near`, or if either share of them is over 0.02 above the unseen rows', and by more
    /// than three standard errors. Blurred or over-typical samples are near to all real rows, so being too near is
    /// excused if an unseen row is a sample's nearest at least four fifths as often as its share of the rows implies.
    pub passed: bool,
}

/// Compares the [`nearest_distances`] of `samples` with those of real rows that were `unseen` in training, and counts
/// the copies among each.
pub fn copying(
    train: ArrayView2<f64>,
    unseen: ArrayView2<f64>,
    samples: ArrayView2<f64>,
) -> Result<Copying> {
    copying_by(train, unseen, samples, |rows| rows.to_owned())
}

/// The same, with distances between the `points` of rows. The rows themselves may hold NaN for a gap.
pub fn copying_by(
    train: ArrayView2<f64>,
    unseen: ArrayView2<f64>,
    samples: ArrayView2<f64>,
    points: impl Fn(ArrayView2<f64>) -> Array2<f64>,
) -> Result<Copying> {
    let (known, index) = (points(train), NearCopies::of(train));
    let measure = |rows: ArrayView2<f64>| {
        let points = points(rows);
        check_both(known.view(), points.view())?;
        let differences = Vec::from_iter(rows.outer_iter().map(|row| index.differences(row)));
        let within = |most| {
            differences.iter().filter(|&&count| count <= most).count() as f64 / rows.nrows() as f64
        };
        // In one column, every row is one cell from any other.
        let shares = [within(0), within(usize::from(rows.ncols() > 1))];
        Ok::<_, dgm_core::Error>((nearest_distances(known.view(), points.view())?, shares))
    };
    let ((of_unseen, usual), (of_samples, found)) = (measure(unseen)?, measure(samples)?);
    let noise = (1.0 / unseen.nrows() as f64 + 1.0 / samples.nrows() as f64).sqrt();
    let is_usual = |(found, usual): (f64, f64)| {
        let share = found.midpoint(usual);
        found - usual <= (3.0 * noise * (share * (1.0 - share)).sqrt()).max(0.02)
    };
    let by_distance = auroc(&of_samples, &of_unseen);
    let by_copies = if found[1] > usual[1] { 0.5 + (found[1] - usual[1]) / 2.0 } else { 0.0 };
    let too_near = by_distance - 0.5 > (3.0 * noise / 12_f64.sqrt()).max(0.1);
    let favours_train = too_near && {
        let to_unseen = nearest_distances(points(unseen).view(), points(samples).view())?;
        let won =
            to_unseen.iter().zip(&of_samples).filter(|(unseen, train)| unseen < train).count();
        let expected =
            (samples.nrows() * unseen.nrows()) as f64 / (unseen.nrows() + train.nrows()) as f64;
        (won as f64) < 0.8 * expected
    };
    Ok(Copying {
        nearer: by_distance.max(by_copies),
        copies: found[0],
        unseen_copies: usual[0],
        near_copies: found[1],
        unseen_near_copies: usual[1],
        too_near,
        passed: !favours_train && found.into_iter().zip(usual).all(is_usual),
    })
}

/// Rows by a hash of each half, one of which a row that differs in one cell must share.
struct NearCopies<'a> {
    rows: ArrayView2<'a, f64>,
    by_half: HashMap<u64, Vec<usize>>,
}

fn bits(cell: f64) -> u64 {
    if cell.is_nan() { u64::MAX } else { (cell + 0.0).to_bits() }
}

fn halves(row: ArrayView1<f64>) -> [u64; 2] {
    let mut hashes = [1, 2];
    for (place, &cell) in row.iter().enumerate() {
        let hash = &mut hashes[place % 2];
        *hash = (*hash ^ bits(cell)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    }
    hashes
}

impl<'a> NearCopies<'a> {
    fn of(rows: ArrayView2<'a, f64>) -> Self {
        let mut by_half = HashMap::<_, Vec<_>>::new();
        for (index, row) in rows.outer_iter().enumerate() {
            halves(row).into_iter().for_each(|half| by_half.entry(half).or_default().push(index));
        }
        Self { rows, by_half }
    }

    /// In how few cells `row` differs from any of them: 0, 1, or 2 for more.
    fn differences(&self, row: ArrayView1<f64>) -> usize {
        let candidates =
            halves(row).into_iter().filter_map(|half| self.by_half.get(&half)).flatten();
        let differences = |&index: &usize| {
            let cells = self.rows.row(index).into_iter().zip(row);
            cells.filter(|&(&a, &b)| bits(a) != bits(b)).take(2).count()
        };
        candidates
            .map(differences)
            .try_fold(2, |least, count| (count > 0).then_some(least.min(count)))
            .unwrap_or(0)
    }
}
