//! What a row of the results measures.

use anyhow::{Context, Result};
use dgm::data::LogMel;
use dgm::energy::{Dbn, DbnHmm};
use dgm::prelude::{Effort, EstimatedDensity, Sequences};
use dgm::{Data, Fitted};
use serde::Deserialize;

use super::data::Splits;
use super::{features, made, poses, samples, sequences, text, translation};

#[derive(Default, Deserialize)]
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
    /// A DBN-HMM's, which must also be no worse than that of the Gaussian HMM that aligned it.
    ErrorRateBesideGaussians,
    SquaredError,
    /// The squared error of a pixel, where `codes` of the codebook must also be in use.
    PixelError {
        codes: f64,
    },
    /// The mean log-likelihood of the test rows, on a scale of 0 to 1, under a Parzen window on samples.
    Parzen,
    /// The Fréchet distance of samples from the test rows. With `even`, each class must also be 5–15% of them.
    Frechet {
        even: bool,
    },
    /// The bits for each dimension of 200 test images, and that distance.
    BitsAndFrechet,
    /// That distance at the end of chains, of which most must also change class after their tenth step.
    Chains,
    /// The percentage of samples that are classified as the label asked for.
    AsAsked,
    /// The NLL of a line of text, and the percentage of sampled lines that are distinct, which has the floor.
    NllAndDistinct,
    /// The NLL, and the KL term of the bound on the validation rows.
    NllAndKl,
    /// How far adversarial steps lower the oracle's NLL of a SeqGAN's samples, and its own NLL of the test rows.
    Oracle,
    /// How well samples are told from real sequences or parents by these columns of their summaries, or by all.
    Summaries(Vec<String>),
    /// The gain of a forecast, by this time, of this column.
    Forecast([String; 2]),
    /// How far the model's share of the rarer of two modes is from the data's, by enumeration.
    ModeWeight,
    /// The accuracy of a linear classifier of whole images, on the codes of their patches.
    PatchFeatures,
    /// The RMS error of predicted angles, which must be at most the floor's share of that of a Gaussian process on pixels.
    Angles,
    /// The least correlation of a named latent with its factor; and the most of any other, which must be under `others`.
    Factors {
        others: f64,
    },
    /// That distance, and the share of samples that are as asked, which has the floor.
    FrechetAndAsAsked,
    /// The measure of the data set's own task of translation.
    Translation,
    /// The percentage of translations that keep their digit, and take the pose that is asked for.
    Poses,
    /// The gain in PSNR over bicubic interpolation.
    Enlargement,
    /// How far samples are from each other, and from the one image.
    Diversity,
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
        &self,
        fitted: &Fitted,
        splits: &Splits,
        samples: Option<usize>,
        floor: f64,
    ) -> Result<Figure> {
        match *self {
            Self::Summaries(ref columns) => sequences::summaries(fitted, splits, columns, floor),
            Self::Forecast(ref columns) => sequences::forecast(fitted, splits, columns, floor),
            Self::Modes { near } => samples::modes(fitted, splits, floor, near),
            Self::ModeWeight => made::mode_weight(fitted, floor),
            Self::PatchFeatures => features::accuracy(fitted, splits, floor),
            Self::Angles => poses::angles(fitted, splits, floor),
            Self::Factors { others } => poses::factors(fitted, &splits.test, floor, others),
            Self::Translation => {
                splits.task.context("the data set has no task")?.measure(fitted, splits, floor)
            }
            Self::Poses => translation::poses(fitted, splits, floor),
            Self::Enlargement => translation::enlargement(fitted, &splits.test, floor),
            Self::Diversity => translation::diversity(fitted, &splits.train, floor),
            Self::FrechetAndAsAsked => {
                let (distance, asked) = (
                    samples::frechet(fitted, splits, samples, floor, false)?,
                    samples::as_asked(fitted, splits, samples, floor)?,
                );
                Ok(Figure { text: format!("{}; {}", distance.text, asked.text), ..asked })
            }
            Self::Parzen => samples::parzen(fitted, splits, floor),
            Self::Frechet { even } => samples::frechet(fitted, splits, samples, floor, even),
            Self::BitsAndFrechet => {
                let few = splits.test.select_rows(&Vec::from_iter(0..200));
                let bits = Self::BitsPerDim.of_evaluation(fitted, &few, None, floor)?;
                let distance = samples::frechet(fitted, splits, samples, floor, false)?;
                Ok(Figure { text: format!("{}; {}", bits.text, distance.text), ..bits })
            }
            Self::NllAndDistinct => {
                let nll = Self::Nll.of_evaluation(fitted, &splits.test, samples, floor)?;
                let distinct = text::distinct(fitted, splits, floor)?;
                Ok(Figure { text: format!("{}; {}", nll.text, distinct.text), ..distinct })
            }
            Self::ErrorRateBesideGaussians => {
                let gaussians = error_rate_of_gaussians(fitted, &splits.test)
                    .context("it is not a `dbn-hmm`")?;
                let own = Self::ErrorRate.of_evaluation(
                    fitted,
                    &splits.test,
                    samples,
                    floor.min(gaussians),
                )?;
                Ok(Figure {
                    text: format!("{}; its Gaussian HMM {gaussians:.2}%", own.text),
                    ..own
                })
            }
            Self::Chains => samples::chains(fitted, splits, floor),
            Self::AsAsked => samples::as_asked(fitted, splits, samples, floor),
            _ => self.of_evaluation(fitted, &splits.test, samples, floor),
        }
    }

    fn of_evaluation(
        &self,
        fitted: &Fitted,
        test: &Data,
        samples: Option<usize>,
        floor: f64,
    ) -> Result<Figure> {
        let all = fitted.evaluate(test, samples)?;
        if let (&Self::PixelError { codes }, Some(error), Some(used)) =
            (self, all.squared_error, all.codebook_use)
        {
            let rank = error / test.width() as f64;
            let text = format!("squared error {rank:.4} a pixel, {:.0}% of codes", 100.0 * used);
            return Ok(Figure { rank, text, meets_floor: rank <= floor && used >= codes });
        }
        let kind = all.kind.map_or(String::new(), |kind| kind.to_string());
        // Where the two directions of annealing are over a nat apart, the result is the range between them.
        let far_end =
            all.nll_reverse.filter(|reverse| all.nll.is_some_and(|nll| reverse - nll > 1.0));
        let range = far_end.map_or(String::new(), |nll| format!(" to {nll:.2}"));
        let reverse = all.nll_reverse.filter(|_| far_end.is_none());
        let reverse = reverse.map_or(String::new(), |nll| format!("; {nll:.2} in reverse"));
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
            _ => all.nll.zip(all.stderr).map(|(nll, stderr)| {
                (nll, format!("{nll:.2}{range} ± {stderr:.2}, {kind}{reverse}"))
            }),
        };
        let (rank, text) = figure.context("the model has no such figure on this data")?;
        let is_within_floor = far_end.filter(|_| Some(rank) == all.nll).unwrap_or(rank) <= floor;
        if let Self::NllBesideFirstRbm = self {
            let rbm =
                fitted.model::<Dbn>().and_then(|dbn| dbn.rbm(0)).context("it is not a `dbn`")?;
            let first =
                rbm.estimate(&test.to_array().mapv(|bit| bit as f32), Effort::default())?.nll();
            return Ok(Figure {
                rank,
                text: format!("{text}; its first RBM {first:.2}"),
                meets_floor: is_within_floor && rank <= first,
            });
        }
        Ok(Figure { rank, text, meets_floor: is_within_floor })
    }

    /// Papers count modes, and set no share of samples that must lie near one.
    pub fn show_published(&self, value: f64) -> String {
        if let Self::Modes { .. } = self { value.to_string() } else { self.show(value) }
    }

    /// A floor, as the table shows it.
    pub fn show(&self, value: f64) -> String {
        match self {
            Self::Modes { near: share } | Self::PixelError { codes: share } => {
                format!("{value}, {:.0}%", 100.0 * share)
            }
            Self::Factors { others } => format!("{value}, {others}"),
            Self::ErrorRate
            | Self::PatchFeatures
            | Self::FrechetAndAsAsked
            | Self::Translation
            | Self::Poses
            | Self::ErrorRateBesideGaussians
            | Self::AsAsked
            | Self::Forecast(_)
            | Self::NllAndDistinct => format!("{value}%"),
            _ => value.to_string(),
        }
    }
}

/// In percent.
fn error_rate_of_gaussians(fitted: &Fitted, test: &Data) -> Option<f64> {
    let (analysis, classes) = (LogMel::new(test.schema().sample_rate?), fitted.info().labels);
    let clips =
        Sequences::of_values(test.clip_levels()?.iter().map(|clip| analysis.frames(clip))).ok()?;
    let shares = fitted.model::<DbnHmm>()?.classify_by_gaussians(&clips).ok()?;
    let best =
        |clip| (0..classes.len()).max_by(|&a, &b| shares[[clip, a]].total_cmp(&shares[[clip, b]]));
    let wrong = test
        .labels()?
        .iter()
        .enumerate()
        .filter(|&(clip, label)| best(clip).is_none_or(|class| classes[class] != *label));
    Some(100.0 * (wrong.count() as f64 / test.examples() as f64))
}
