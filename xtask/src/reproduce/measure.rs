//! What a row of the results measures.

use anyhow::{Context, Result};
use dgm::data::builtin::Modes;
use dgm::energy::Dbn;
use dgm::prelude::{Effort, EstimatedDensity};
use dgm::{Data, Fitted};
use serde::Deserialize;

const MODE_SAMPLES: usize = 5000;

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
        test: &Data,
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
        let all = fitted.evaluate(test, samples)?;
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
            Self::Modes { near } => format!("{value}, {:.0}%", 100.0 * near),
            Self::ErrorRate => format!("{value}%"),
            _ => value.to_string(),
        }
    }
}
