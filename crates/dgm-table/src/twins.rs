//! Filling a row's gaps from another record of the same thing, among the rows at hand. No model holds those.

use dgm_core::ndarray::{Array2, ArrayView2};

/// Twins are sought among the rows that share one of a row's so many rarest values, if at most so many have it.
const ANCHORS: usize = 3;
const MOST_SHARING: usize = 64;
/// If columns were independent, at most this share of the rows would have a twin by chance.
const CHANCE: f64 = 0.001;
/// A column is filled only if twins have been tried on so many of its cells, and were right in this share of them.
const LEAST_TRIALS: usize = 40;
const RELIABLE: f64 = 0.95;

/// `rows`, with a twin's value in place of a NaN. Two rows are twins if they agree wherever both have a value, and
/// those values are too rare for chance. Cells that are there test the method for each column.
pub fn filled_from_twins(rows: ArrayView2<f64>) -> Array2<f64> {
    let (mut filled, (count, width)) = (rows.to_owned(), rows.dim());
    if !rows.iter().any(|value| value.is_nan()) {
        return filled;
    }
    let sorted = Vec::from_iter(rows.columns().into_iter().map(|column| {
        let mut present = Vec::from_iter((0..count).filter(|&row| !column[row].is_nan()));
        present.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
        present
    }));
    // The rows that have each cell's value, and −ln of their share.
    let mut sharing = Array2::from_elem(rows.dim(), (&[][..], 0.0));
    for (column, present) in sorted.iter().enumerate() {
        for same in present.chunk_by(|&a, &b| rows[[a, column]] == rows[[b, column]]) {
            let rarity = (present.len() as f64 / same.len() as f64).ln();
            same.iter().for_each(|&row| sharing[[row, column]] = (same, rarity));
        }
    }
    let enough = (count as f64 / CHANCE).ln();
    let (mut trials, mut offers) = (vec![[0; 2]; width], Vec::new());
    for (row, own) in sharing.outer_iter().enumerate() {
        let groups = own.iter().map(|cell| cell.0);
        let mut groups =
            Vec::from_iter(groups.filter(|same| (2..=MOST_SHARING).contains(&same.len())));
        groups.sort_by_key(|same| same.len());
        let mut others = groups[..groups.len().min(ANCHORS)].concat();
        others.sort_unstable();
        others.dedup();
        for other in others.into_iter().filter(|&other| other != row) {
            let is_known = |row: usize, column: usize| !rows[[row, column]].is_nan();
            let shared =
                (0..width).filter(|&column| is_known(row, column) && is_known(other, column));
            let mut unequal =
                shared.clone().filter(|&column| rows[[row, column]] != rows[[other, column]]);
            let (odd, None) = (unequal.next(), unequal.next()) else { continue };
            let evidence = shared.clone().map(|column| own[column].1).sum::<f64>();
            // Each shared cell is a trial, if the others alone would have made the rows twins.
            for column in shared.filter(|&column| odd.is_none_or(|odd| odd == column)) {
                trials[column][usize::from(odd.is_none())] +=
                    usize::from(evidence - own[column].1 >= enough);
            }
            if odd.is_none() && evidence >= enough {
                let gaps =
                    (0..width).filter(|&column| !is_known(row, column) && is_known(other, column));
                offers.extend(gaps.map(|column| (evidence, row, other, column)));
            }
        }
    }
    // The twin with the most evidence has the last word.
    offers.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, row, other, column) in offers {
        let [wrong, right] = trials[column];
        if right >= LEAST_TRIALS && right as f64 >= RELIABLE * (right + wrong) as f64 {
            filled[[row, column]] = rows[[other, column]];
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use dgm_core::{Context, Rng};

    use super::*;

    /// 400 things with 8 measures, each recorded twice. A last column differs between the records.
    fn records(levels: f64) -> [Array2<f64>; 2] {
        let noise = Context::<f64>::new(800, &mut Rng::seeded(0)).uniform(18).to_matrix();
        let truth = Array2::from_shape_fn((800, 9), |(row, column)| {
            (noise[[if column < 8 { row / 2 } else { row }, column]] * levels).floor()
        });
        let hide = |(row, column)| match noise[[row, 9 + column]] < 0.15 {
            true => f64::NAN,
            false => truth[[row, column]],
        };
        [Array2::from_shape_fn(truth.dim(), hide), truth]
    }

    #[test]
    fn only_the_columns_in_which_twins_agree_are_filled() {
        let [mut holed, truth] = records(100.0);
        holed.column_mut(8).iter_mut().step_by(4).for_each(|cell| *cell = f64::NAN);
        let filled = filled_from_twins(holed.view());
        let new =
            filled.indexed_iter().filter(|&(at, value)| holed[at].is_nan() && !value.is_nan());
        let new = Vec::from_iter(new);
        assert!(new.len() > 300, "{}", new.len());
        assert!(new.iter().all(|&(at, &value)| at.1 < 8 && value == truth[at]));
    }

    #[test]
    fn rows_that_could_agree_by_chance_are_not_twins() {
        let [holed, _] = records(3.0);
        let gaps = |rows: &Array2<f64>| rows.iter().filter(|value| value.is_nan()).count();
        assert_eq!(gaps(&filled_from_twins(holed.view())), gaps(&holed));
    }
}
