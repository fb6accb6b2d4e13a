//! What a row of the results measures.

use anyhow::{Context, Result};
use dgm::Fitted;
use dgm::data::builtin::Modes;
use dgm::energy::Dbn;
use dgm::eval::Parzen;
use dgm::prelude::{Effort, EstimatedDensity};
use serde::Deserialize;

use super::data::Splits;

const MODE_SAMPLES: usize = 5000;
const PARZEN_SAMPLES: usize = 10_000;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    #[default]
    Nll,
    /// A DBN's, which must also be better than its own first RBM's.
    NllBesideFirstRbm,
    BitsPerDim,
    Perplexity,
    /// In percent.
    ErrorRate,
    SquaredError,
    /// The squared error of a pixel, where `codes` of the codebook must also be in use.
    PixelError {
        codes: f64,
    },
    /// The mean log-likelihood of the test rows, on a scale of 0 to 1, under a Parzen window on samples.
    Parzen,
    /// Modes found, where `near` of the samples must also lie within 3σ of one.
    Modes {
        near: f64,
    },
}

pub struct Figure {
    /// Lower is better.
    pub rank: f64,
    pub text: String,
    pub meets_floor: bool,
}

impl Measure {
    pub fn take(
        self,
        fitted: &Fitted,
        Splits { valid, test, .. }: &Splits,
        samples: Option<usize>,
        floor: f64,
    ) -> Result<Figure> {
        if let Self::Modes { near } = self {
            let modes = if test.source() == "@ring" { Modes::ring() } else { Modes::grid() };
            let samples = fitted.sample(MODE_SAMPLES, 0)?.to_array();
            let coverage =
                dgm::eval::mode_coverage(samples.view(), modes.centres.view(), modes.sigma)?;
            let (found, text) = (
                coverage.found as f64,
                format!("{} modes, {:.0}% within 3σ", coverage.found, 100.0 * coverage.near),
            );
            return Ok(Figure {
                rank: -found - coverage.near,
                text,
                meets_floor: found >= floor && coverage.near >= near,
            });
        }
        if let Self::Parzen = self {
            let valid = valid.as_ref().context("the bandwidth needs `valid_rows`")?;
            let [samples, valid, test] = [&fitted.sample(PARZEN_SAMPLES, 0)?, valid, test]
                .map(|rows| rows.to_array() / 255.0);
            let log_prob = Parzen::fit(samples.view(), valid.view())?.log_prob(test.view())?;
            let (mean, stderr) = (
                log_prob.sum() / test.nrows() as f64,
                log_prob.std(1.0) / (test.nrows() as f64).sqrt(),
            );
            return Ok(Figure {
                rank: -mean,
                text: format!("Parzen {mean:.0} ± {stderr:.0} ↑"),
                meets_floor: mean >= floor,
            });
        }
        let all = fitted.evaluate(test, samples)?;
        if let (Self::PixelError { codes }, Some(error), Some(used)) =
            (self, all.squared_error, all.codebook_use)
        {
            let rank = error / test.width() as f64;
            let text = format!("squared error {rank:.4} a pixel, {:.0}% of codes", 100.0 * used);
            return Ok(Figure { rank, text, meets_floor: rank <= floor && used >= codes });
        }
        let kind = all.kind.map_or(String::new(), |kind| kind.to_string());
        let reverse = all.nll_reverse.map_or(String::new(), |nll| format!("; {nll:.2} in reverse"));
        let figure = match self {
            Self::BitsPerDim => {
                all.bits_per_dim.map(|bits| (bits, format!("{bits:.3} bits, {kind}")))
            }
            Self::Perplexity => {
                all.perplexity.map(|value| (value, format!("perplexity {value:.0}, {kind}")))
            }
            Self::ErrorRate => {
                all.error_rate.map(|rate| (100.0 * rate, format!("{:.2}% wrong", 100.0 * rate)))
            }
            Self::SquaredError => {
                all.squared_error.map(|error| (error, format!("squared error {error:.2}")))
            }
            _ => all
                .nll
                .zip(all.stderr)
                .map(|(nll, stderr)| (nll, format!("{nll:.2} ± {stderr:.2}, {kind}{reverse}"))),
        };
        let (rank, text) = figure.context("the model has no such figure on this data")?;
        if let Self::NllBesideFirstRbm = self {
            let rbm =
                fitted.model::<Dbn>().and_then(|dbn| dbn.rbm(0)).context("it is not a `dbn`")?;
            let first =
                rbm.estimate(&test.to_array().mapv(|bit| bit as f32), Effort::default())?.nll();
            return Ok(Figure {
                rank,
                text: format!("{text}; its first RBM {first:.2}"),
                meets_floor: rank <= floor.min(first),
            });
        }
        Ok(Figure { rank, text, meets_floor: rank <= floor })
    }

    /// A published figure or a floor, as the table shows it.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Modes { near: share } | Self::PixelError { codes: share } => {
                format!("{value}, {:.0}%", 100.0 * share)
            }
            Self::ErrorRate => format!("{value}%"),
            _ => value.to_string(),
        }
    }
}
