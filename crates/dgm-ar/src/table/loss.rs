//! The negative log-likelihood of the hidden cells of a batch, for all its rows at once.

use dgm_core::kernels::{IntervalComponent, IntervalMixtures};
use dgm_core::marginal::{SCORE_DEVIATION, Span, log_sigmoid, logit, sigmoids};
use dgm_core::{Real, Var};

use super::column::{Cell, Column};
use super::component::{LOG_SCALES, NORMAL, standard_span};

/// Σ weight · −ln p(cell), with each span of scores taken at its mean density. The `outputs` are `[outputs, n]`,
/// without their `bias`; `cells` and `weights` are `[n, columns]`. It has first derivatives only.
pub fn weighted_nll<T: Real>(
    columns: &[Column],
    [outputs, bias]: [&Var<T>; 2],
    cells: &[Cell],
    weights: &[f64],
    category_weight: f64,
) -> Var<T> {
    let (rows, mut nll) = (outputs.columns(), 0.0);
    let mut gradient = Var::scratch(outputs.shape());
    for (index, column) in columns.iter().enumerate().filter(|(_, own)| !own.outputs.is_empty()) {
        let factor = if column.counts.is_empty() { -1.0 } else { -category_weight };
        let cells = cells.iter().zip(weights).skip(index).step_by(columns.len());
        let cells = Vec::from_iter(cells.map(|(&cell, weight)| (cell, weight * factor)));
        let (own, bias) = (column.outputs.clone(), &bias.values()[column.outputs.clone()]);
        let (all, of_values) =
            (own.start * rows..own.end * rows, own.len() - usize::from(column.has_gaps));
        let (outputs, of_gaps) = outputs.values()[all.clone()].split_at(of_values * rows);
        let (slopes, slopes_of_gaps) = gradient.values_mut()[all].split_at_mut(of_values * rows);
        nll += of_mixtures(column, outputs, bias, &cells, slopes);
        for ((output, slope), &(cell, weight)) in of_gaps.iter().zip(slopes_of_gaps).zip(&cells) {
            let gap = (*output + bias[of_values]).widen() + logit(column.marginal.gaps);
            let weight = if cell == Cell::Unknown { 0.0 } else { weight };
            *slope = T::of(weight * (f64::from(cell == Cell::Gap) - sigmoids(gap).0));
            nll += weight * log_sigmoid(if cell == Cell::Gap { gap } else { -gap });
        }
    }
    Var::scalar(nll).with_rule(&[outputs, bias], move |back, input| match input {
        0 => &gradient * back.gradient,
        _ => gradient.sum_each_row() * back.gradient,
    })
}

/// Σ weight · ln p(cell | it is there) over one column, and its gradient.
fn of_mixtures<T: Real>(
    column: &Column,
    outputs: &[T],
    bias: &[T],
    cells: &[(Cell, f64)],
    gradient: &mut [T],
) -> f64 {
    let start = [0.0, -1.0, 0.0, 0.0, 1.0, 0.0, 1.0];
    let mut all = start.map(|value| vec![T::of(value); cells.len()]);
    let [weights, holders, log_shares, lows, widths, normal_lows, normal_widths] = &mut all;
    let mut of_spans = 0.0;
    for (row, &(cell, weight)) in cells.iter().enumerate().filter(|(_, cell)| cell.1 != 0.0) {
        match cell {
            Cell::Slot(slot) if !column.counts.is_empty() => {
                (weights[row], holders[row]) =
                    (T::of(weight), T::of(column.output_of(slot) as f64));
            }
            Cell::Number { low, width, .. } if column.counts.is_empty() => {
                weights[row] = T::of(weight);
                [lows[row], widths[row]] = [low, width].map(|score| T::of(score / SCORE_DEVIATION));
                if let Some(numbers) = column.normal(0) {
                    [normal_lows[row], normal_widths[row]] =
                        standard_span(numbers, [low, width]).map(T::of);
                }
                if let Some(cluster) = column.cluster_of([low, width]) {
                    let log_mass = Span { low, width, log_scale: 0.0 }.log_mass();
                    holders[row] = T::of((column.components + cluster) as f64);
                    log_shares[row] = T::of(log_mass - column.clusters[cluster].log_mass);
                }
                of_spans += weight * f64::from((width.min(1.0) as f32).ln());
            }
            _ => {}
        }
    }
    let component = |index| match column.normal(index) {
        Some(_) => IntervalComponent { shape: NORMAL, lows: normal_lows, widths: normal_widths },
        None => IntervalComponent { shape: [1.0, 0.0], lows, widths },
    };
    // The kernel counts in standard deviations of scores, as the outputs do.
    let starts = (0..column.components).map(|index| column.start_of(index));
    let offsets = (column.odds.iter().map(|odds| odds.ln()))
        .chain(starts.clone().map(|[location, _]| location / SCORE_DEVIATION))
        .chain(starts.map(|[_, log_scale]| log_scale - SCORE_DEVIATION.ln()));
    let offsets = offsets.zip(bias).map(|(offset, &bias)| T::of(offset) + bias);
    let mixtures = IntervalMixtures {
        parameters: outputs,
        offsets: &Vec::from_iter(offsets),
        components: &Vec::from_iter((0..column.components).map(component)),
        log_scales: LOG_SCALES.map(|limit| limit - SCORE_DEVIATION.ln()),
        holders,
        log_shares,
        weights,
    };
    mixtures.log_likelihood(gradient) - of_spans
}
