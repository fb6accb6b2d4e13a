//! Figures of models of sequences and of linked tables.

use std::collections::HashMap;

use anyhow::{Context, Result};
use dgm::{Data, Fitted, Forecasting, Order};

use super::data::Splits;
use super::measure::Figure;

const HOUR: f64 = 3600.0;
/// The hours ahead, and between one origin and the next, which so go round the clock.
const LEAD: usize = 24;
const STRIDE: usize = 25;
/// The rows before each origin that the model is given, and its draws.
const HISTORY: usize = 300;
const DRAWS: usize = 200;

/// The AUROC of boosted trees that tell samples from the test data by the `columns` of their summaries, or by all.
pub fn summaries(
    fitted: &Fitted,
    splits: &Splits,
    columns: &[String],
    floor: f64,
) -> Result<Figure> {
    let real = fitted.summaries(&splits.test)?;
    let samples = fitted.summaries(&fitted.sample(real.rows(), 0)?)?;
    let places = columns.iter().map(|name| real.schema().find(name).map_err(anyhow::Error::msg));
    let places = if columns.is_empty() {
        (0..real.width()).collect()
    } else {
        places.collect::<Result<Vec<_>>>()?
    };
    let [real, samples] = [real, samples].map(|rows| rows.select_columns(&places).to_array());
    let rank = dgm::eval::detect(real.view(), samples.view(), [None; 2])?.test.auroc;
    Ok(Figure { rank, text: format!("AUROC {rank:.2}"), meets_floor: rank < floor })
}

/// The continuous ranked probability score of `truth`, E|X − y| − E|X − X′| / 2, from some `sorted` draws.
fn crps(sorted: &[f64], truth: f64) -> f64 {
    let count = sorted.len() as f64;
    let term = |(rank, draw): (usize, &f64)| {
        (draw - truth).abs() - draw * (2.0 * rank as f64 + 1.0 - count) / count
    };
    sorted.iter().enumerate().map(term).sum::<f64>() / count
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut all = Vec::from_iter(values.filter(|value| !value.is_nan()));
    all.sort_by(f64::total_cmp);
    all
}

/// By what percentage the CRPS of `column` a day ahead is below that of its last value, with that rule's errors in
/// training as its spread. A day ahead, "as now" and "as yesterday" are the same rule. The test rows begin with the training rows.
pub fn forecast(
    fitted: &Fitted,
    splits: &Splits,
    [time, column]: &[String; 2],
    floor: f64,
) -> Result<Figure> {
    let all = &splits.test;
    let [time, column] =
        [time, column].map(|name| all.schema().find(name).map_err(anyhow::Error::msg));
    let (time, column) = (time?, column?);
    let end = splits.train.cells(time).fold(f64::MIN, f64::max);
    let (mut errors, mut origins, mut rows, mut keys) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for sequence in Order::ByTime.sequences(all)? {
        let at = HashMap::<_, _>::from_iter(
            sequence.iter().map(|&row| (all.cell(row, time) as i64, all.cell(row, column))),
        );
        for (step, &row) in sequence.iter().enumerate() {
            let (now, later) = (all.cell(row, column), all.cell(row, time) + LEAD as f64 * HOUR);
            let Some(&truth) = at.get(&(later as i64)).filter(|truth| !(**truth + now).is_nan())
            else {
                continue;
            };
            if later <= end {
                errors.push(truth - now);
            } else if all.cell(row, time) >= end && step % STRIDE == 0 {
                rows.extend(&sequence[step.saturating_sub(HISTORY)..=step]);
                keys.resize(rows.len(), origins.len().to_string());
                origins.push([now, later, truth]);
            }
        }
    }
    let history = all.select_rows(&rows).with_labels(keys)?;
    let drawn: Data = fitted.forecast(&history, Forecasting::steps(LEAD).draws(DRAWS), 0)?;
    let (errors, mut totals) = (sorted(errors.into_iter()), [0.0; 3]);
    for (origin, &[now, later, truth]) in origins.iter().enumerate() {
        // A draw may skip an hour, as the data does.
        let of_draw = |draw: usize| {
            let mut steps = ((draw * origins.len() + origin) * LEAD..).take(LEAD);
            steps
                .find(|&row| drawn.cell(row, time + 1) >= later)
                .map_or(f64::NAN, |row| drawn.cell(row, column + 1))
        };
        let draws = sorted((0..DRAWS).map(of_draw));
        let band = [5, 95]
            .map(|percent| draws.get(percent * draws.len() / 100).context("no draw has a value"));
        let [low, high] = band;
        totals[0] += crps(&draws, truth);
        totals[1] += crps(&errors, truth - now);
        totals[2] += f64::from((low?..=high?).contains(&&truth));
    }
    let [own, baseline, cover] = totals.map(|total| total / origins.len() as f64);
    let gain = 100.0 * (1.0 - own / baseline);
    let text = format!(
        "CRPS {own:.2}, {gain:.0}% below {baseline:.2} ↑; 90% bands cover {:.0}%",
        100.0 * cover
    );
    Ok(Figure { rank: -gain, text, meets_floor: gain >= floor && (0.83..=0.96).contains(&cover) })
}

#[test]
fn the_crps_of_a_point_is_its_error_and_that_of_a_uniform_is_known() {
    assert_eq!(crps(&[3.0], 5.5), 2.5);
    let uniform = Vec::from_iter((0..1000).map(|rank| (f64::from(rank) + 0.5) / 1000.0));
    assert!((crps(&uniform, 0.5) - 1.0 / 12.0).abs() < 1e-6);
}
