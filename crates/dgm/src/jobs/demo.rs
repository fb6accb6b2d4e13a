//! One model of each family on the built-in digits.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use dgm_core::train::Progress;
use dgm_core::{Kind, Rng};
use dgm_data::{Data, builtin};
use dgm_eval::{Independent, mmd_squared};
use serde::Serialize;

use crate::{Error, Fit, Result};

/// Each form of the digits, with the models that learn it and their epochs.
const PLAN: [(Pixels, &[(&str, u64)]); 2] = [
    (
        Pixels::Grey,
        &[("made", 150), ("realnvp", 250), ("vae", 250), ("wgan-gp", 800), ("flow-matching", 400)],
    ),
    (Pixels::Binary, &[("rbm", 800)]),
];
const TEST_ROWS: usize = 297;
const SAMPLES: usize = 500;
const PICTURED: usize = 100;

/// A form of the digits. Figures compare only within one form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pixels {
    /// 17 grey levels.
    Grey,
    /// Black or white, divided at half of full ink.
    Binary,
}

/// How one model did on the held-out digits.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The model, or `independent` for the baseline of independent pixels.
    pub model: &'static str,
    /// What it was trained and tested on.
    pub pixels: Pixels,
    /// Nats for each image, unless it has no likelihood.
    pub nll: Option<f64>,
    /// How far that can be trusted.
    pub kind: Option<Kind>,
    /// The squared maximum mean discrepancy of its samples.
    pub mmd: f64,
    /// Time to train and to test.
    pub seconds: f64,
    /// A picture of its samples.
    pub picture: PathBuf,
}

/// Trains on 1,500 digits, tests on the other 297, and writes pictures into `folder`. `observer` is
/// called with the model's name after each step.
pub fn run(
    folder: &Path,
    seed: u64,
    mut observer: impl FnMut(&str, &Progress) + Send,
) -> Result<Vec<Figures>> {
    std::fs::create_dir_all(folder).map_err(|cause| Error::file(folder, cause))?;
    let (grey, mut all) = (builtin::digits().without_labels(), Vec::new());
    let order = Rng::seeded(0).permutation(grey.rows());
    let first = |data: &Data| data.select_rows(&Vec::from_iter(0..PICTURED));
    first(&grey.select_rows(&order)).write(folder.join("real.png"))?;
    for (pixels, models) in PLAN {
        let like_digits = |values| Data::new("@digits", grey.schema().clone(), values);
        let (digits, levels, baseline_picture) = match pixels {
            Pixels::Grey => (grey.clone(), 17, "independent"),
            Pixels::Binary => (
                like_digits(grey.to_array().mapv(|level| f64::from(level >= 8.0)))?,
                2,
                "independent-binary",
            ),
        };
        let (test, train) =
            (digits.select_rows(&order[..TEST_ROWS]), digits.select_rows(&order[TEST_ROWS..]));
        let judge = |model, name: &str, (nll, kind), samples: Data, started: Instant| {
            let picture = folder.join(format!("{name}.png"));
            first(&samples).write(&picture)?;
            let mmd = mmd_squared(test.to_array().view(), samples.to_array().view())?;
            Ok::<_, Error>(Figures {
                model,
                pixels,
                nll,
                kind,
                mmd,
                seconds: started.elapsed().as_secs_f64(),
                picture,
            })
        };

        let (started, baseline) =
            (Instant::now(), Independent::fit(train.to_array().view(), levels)?);
        let nll = (-baseline.log_prob(test.to_array().view())?).mean();
        let samples = like_digits(baseline.sample(SAMPLES, &mut Rng::seeded(seed)))?;
        all.push(judge(
            "independent",
            baseline_picture,
            (nll, Some(Kind::Exact)),
            samples,
            started,
        )?);
        for &(model, epochs) in models {
            let started = Instant::now();
            let fit = Fit::new(&train).model(model).epochs(epochs).seed(seed).observe(|progress| {
                observer(model, progress);
                ControlFlow::Continue(())
            });
            let fitted = fit.run()?.0;
            let likelihood =
                fitted.model.has_likelihood().then(|| fitted.score(&test, None)).transpose()?;
            all.push(judge(
                model,
                model,
                likelihood.map(|likelihood| (likelihood.nll(), likelihood.kind)).unzip(),
                fitted.sample(SAMPLES, seed)?,
                started,
            )?);
        }
    }
    Ok(all)
}
