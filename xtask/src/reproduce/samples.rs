//! Figures that come from a model's samples.

use anyhow::{Context, Result};
use dgm::core::Layout;
use dgm::core::ndarray::Array2;
use dgm::data::builtin::Modes;
use dgm::eval::{Features, Parzen, frechet_distance, mode_coverage};
use dgm::{Data, Fitted, Sampling};

use super::data::Splits;
use super::measure::Figure;

const MODE_SAMPLES: usize = 5000;
const IMAGE_SAMPLES: usize = 10_000;
const DIGITS: usize = 10;

/// Images on a scale of 0 to 1.
pub fn shades(images: &Data) -> Array2<f64> {
    images.to_array() / images.grey_levels().map_or(1.0, |levels| (levels - 1) as f64)
}

pub fn classes(images: &Data) -> Result<Vec<usize>> {
    let labels = images.labels().context("the images need labels")?;
    Ok(labels.iter().map(|label| label.parse()).collect::<Result<_, _>>()?)
}

/// A classifier of the training images, which is the same for every row of the results.
pub fn judge(train: &Data) -> Result<Features> {
    Ok(Features::of_classifier(
        shades(train).view(),
        Layout::images(train.schema().image.context("not images")?),
        &classes(train)?,
    )?)
}

fn distance(judge: &Features, test: &Data, samples: &Data) -> Result<f64> {
    Ok(frechet_distance(
        judge.of(shades(test).view())?.view(),
        judge.of(shades(samples).view())?.view(),
    )?)
}

pub fn modes(fitted: &Fitted, splits: &Splits, floor: f64, near: f64) -> Result<Figure> {
    let modes = if splits.test.source() == "@ring" { Modes::ring() } else { Modes::grid() };
    let coverage = mode_coverage(
        fitted.sample(MODE_SAMPLES, 0)?.to_array().view(),
        modes.centres.view(),
        modes.sigma,
    )?;
    Ok(Figure {
        rank: -(coverage.found as f64) - coverage.near,
        text: format!("{} modes, {:.0}% within 3σ", coverage.found, 100.0 * coverage.near),
        meets_floor: coverage.found as f64 >= floor && coverage.near >= near,
    })
}

pub fn parzen(fitted: &Fitted, splits: &Splits, floor: f64) -> Result<Figure> {
    let valid = splits.valid.as_ref().context("the bandwidth needs `valid_rows`")?;
    let [samples, valid, test] =
        [&fitted.sample(IMAGE_SAMPLES, 0)?, valid, &splits.test].map(shades);
    let log_prob = Parzen::fit(samples.view(), valid.view())?.log_prob(test.view())?;
    let (mean, stderr) =
        (log_prob.sum() / test.nrows() as f64, log_prob.std(1.0) / (test.nrows() as f64).sqrt());
    Ok(Figure {
        rank: -mean,
        text: format!("Parzen {mean:.0} ± {stderr:.0} ↑"),
        meets_floor: mean >= floor,
    })
}

pub fn frechet(
    fitted: &Fitted,
    splits: &Splits,
    count: Option<usize>,
    floor: f64,
    even: bool,
) -> Result<Figure> {
    let count = count.unwrap_or(IMAGE_SAMPLES);
    let (judge, samples) = (judge(&splits.train)?, fitted.sample(count, 0)?);
    let (rank, mut shares) = (distance(&judge, &splits.test, &samples)?, [0.0; DIGITS]);
    judge
        .predict(shades(&samples).view())?
        .into_iter()
        .for_each(|digit| shares[digit] += 100.0 / count as f64);
    let [least, most] = [f64::min, f64::max].map(|pick| shares.into_iter().fold(shares[0], pick));
    Ok(Figure {
        rank,
        text: format!("Fréchet {rank:.1}; each class {least:.1}–{most:.1}%"),
        meets_floor: rank <= floor && (!even || (least >= 5.0 && most <= 15.0)),
    })
}

pub fn chains(fitted: &Fitted, splits: &Splits, floor: f64) -> Result<Figure> {
    const CHAINS: usize = 2500;
    let (judge, rows) = (judge(&splits.train)?, fitted.chains(CHAINS, &[10, 50], 0)?);
    let digits = judge.predict(shades(&rows).view())?;
    let moved =
        digits.chunks_exact(2).filter(|pair| pair[0] != pair[1]).count() as f64 / CHAINS as f64;
    let rank = distance(
        &judge,
        &splits.test,
        &rows.select_rows(&Vec::from_iter((1..2 * CHAINS).step_by(2))),
    )?;
    let text = format!("Fréchet {rank:.1}; {:.0}% change digit", 100.0 * moved);
    Ok(Figure { rank, text, meets_floor: rank <= floor && moved > 0.5 })
}

pub fn as_asked(
    fitted: &Fitted,
    splits: &Splits,
    count: Option<usize>,
    floor: f64,
) -> Result<Figure> {
    let count = count.unwrap_or(IMAGE_SAMPLES);
    let (judge, mut right) = (judge(&splits.train)?, 0);
    for digit in 0..DIGITS {
        let samples = fitted.sample_with(
            count / DIGITS,
            &Sampling::default().given("label", &digit.to_string()),
            digit as u64,
        )?;
        right += judge
            .predict(shades(&samples).view())?
            .into_iter()
            .filter(|&found| found == digit)
            .count();
    }
    let share = 100.0 * right as f64 / count as f64;
    Ok(Figure {
        rank: -share,
        text: format!("{share:.1}% as asked ↑"),
        meets_floor: share >= floor,
    })
}
