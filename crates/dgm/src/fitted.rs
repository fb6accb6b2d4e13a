//! A trained model, with the pipeline that feeds it.

use std::path::Path;

use dgm_core::train::TrainState;
use dgm_core::{
    Context, Dataset, Effort, Kind, Likelihood, Measure, ModelFile, Rng, Weights, log_add_exp,
};
use dgm_data::{Data, ImageShape, MAX_CELLS, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalogue::{self, AnyModel, Entry, Family};
use crate::pipeline::{Encoded, Pipeline, Purpose};
use crate::settings::to_json;
use crate::{Error, Result, Setting};

/// Dequantisations behind a flow's bound, unless more are asked for.
const DEQUANTISATIONS: usize = 16;

/// What a model file records besides the model and the trainer's state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The name in the catalogue.
    pub name: String,
    pub seed: u64,
    pub epochs: u64,
    pub seconds: f64,
    /// Of the training rows, and of any validation rows.
    pub fingerprints: Vec<u32>,
    #[serde(flatten)]
    pub pipeline: Pipeline,
}

impl Manifest {
    pub fn file(
        &self,
        entry: &Entry,
        config: &Value,
        weights: Weights<f32>,
        training: Option<&TrainState>,
    ) -> ModelFile {
        let mut manifest = self.clone();
        if let Some(state) = training {
            (manifest.epochs, manifest.seconds) = (state.epochs(), state.seconds());
        }
        let mut file = ModelFile::of_weights(weights);
        (file.model, file.settings) = (entry.recipe.tag().into(), config.clone());
        (file.pipeline, file.training) = (to_json(&manifest), training.cloned());
        file
    }
}

/// A trained model that takes and gives rows as they are in the user's files.
///
/// It is `Send + Sync`, and works in the current rayon pool.
pub struct Fitted {
    pub(crate) entry: &'static Entry,
    pub(crate) model: Box<dyn AnyModel>,
    pub(crate) config: Value,
    pub(crate) manifest: Manifest,
    pub(crate) training: Option<TrainState>,
}

/// What a model file holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The model's name in the catalogue.
    pub model: &'static str,
    /// Its family.
    pub family: Family,
    /// Its trainable numbers.
    pub parameters: usize,
    /// Whole epochs of training.
    pub epochs: u64,
    /// Time spent training.
    pub seconds: f64,
    /// The seed of the run.
    pub seed: u64,
    /// Columns of the data.
    pub columns: usize,
    /// The shape of an image, if rows are images.
    pub shape: Option<ImageShape>,
    /// Whether the file holds what it takes to go on training.
    pub resumable: bool,
    /// The settings of the model and, if it is resumable, of the trainer.
    pub settings: serde_json::Map<String, Value>,
}

/// How well a model fits some rows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// How many rows.
    pub rows: usize,
    /// The mean negative log-likelihood in nats, unless the model has none.
    pub nll: Option<f64>,
    /// Its standard error.
    pub stderr: Option<f64>,
    /// How far it can be trusted.
    pub kind: Option<Kind>,
    /// What it is a likelihood of.
    pub measure: Option<Measure>,
    /// How the figures were computed.
    pub method: String,
    /// For images, the NLL in bits for each value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits_per_dim: Option<f64>,
    /// For a model with no likelihood, the squared maximum mean discrepancy of its samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mmd: Option<f64>,
}

impl Fitted {
    /// Reads a file that [`save`](Self::save) or `dgm fit` wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| Error::file(path, cause))?;
        Self::from_bytes(&bytes).map_err(|problem| Error::file(path, problem))
    }

    /// Reads the bytes of such a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let fault = |text: String| Error::Model(dgm_core::Error::ModelFile(text));
        let file = ModelFile::from_bytes(bytes)?;
        if file.pipeline.is_null() {
            return Err(fault(format!(
                "it holds a bare `{}` model, with no data schema; load it with its family's crate",
                file.model
            )));
        }
        let manifest = Manifest::deserialize(&file.pipeline)
            .map_err(|e| fault(format!("its data schema is damaged: {e}")))?;
        let entry = catalogue::find(&manifest.name)?;
        let model = entry.recipe.load(&file)?;
        if !manifest.pipeline.is_consistent() || manifest.pipeline.domain() != model.domain() {
            return Err(fault("its data schema is damaged: it does not fit the model".into()));
        }
        Ok(Self { entry, model, config: file.settings, manifest, training: file.training })
    }

    /// The model as a file in memory.
    pub fn to_file(&self) -> ModelFile {
        self.manifest.file(self.entry, &self.config, self.model.weights(), self.training.as_ref())
    }

    /// Writes the model, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(self.to_file().write(path)?)
    }

    /// The model without the trainer's state: a few times smaller, but no longer resumable.
    #[must_use]
    pub fn without_training_state(self) -> Self {
        Self { training: None, ..self }
    }

    /// The columns that it was fitted on.
    pub fn schema(&self) -> &Schema {
        &self.manifest.pipeline.schema
    }

    /// A summary.
    pub fn info(&self) -> Info {
        let training = self.training.iter().flat_map(|state| Setting::list(state.settings()));
        let settings = self.entry.recipe.describe(&self.config).into_iter().chain(training);
        Info {
            model: self.entry.name,
            family: self.entry.family,
            parameters: self.model.parameter_count(),
            epochs: self.manifest.epochs,
            seconds: self.manifest.seconds,
            seed: self.manifest.seed,
            columns: self.schema().width(),
            shape: self.schema().image,
            resumable: self.training.is_some(),
            settings: settings.map(|setting| (setting.name.into(), setting.value)).collect(),
        }
    }

    /// The log-likelihood of each row, in nats and in the data's own units. `samples` sets the
    /// effort behind a bound or an estimate. A row's score depends on that row alone.
    pub fn score(&self, data: &Data, samples: Option<usize>) -> Result<Likelihood> {
        dgm_core::Error::require_count("samples", samples.unwrap_or(1))?;
        let (mut encoded, seed) = (self.for_scoring(data)?, self.manifest.seed);
        let score = |encoded: &Encoded| {
            let others = || catalogue::names(|entry| entry.likelihood.is_some()).join(", ");
            let refusal = || {
                format!(
                    "`{}` only makes samples, and has no likelihood to score rows by; these models have one: {}",
                    self.entry.name,
                    others()
                )
            };
            Ok::<_, Error>(
                self.model
                    .score(encoded, Effort { samples, seed })
                    .ok_or_else(|| Error::Request(refusal()))??,
            )
        };
        let mut likelihood = score(&encoded)?;
        if encoded.is_dequantised() {
            // A level's probability is the mean density over its bin, so the log of a sample mean
            // is a lower bound in expectation.
            let draws = samples.unwrap_or(DEQUANTISATIONS);
            for draw in 1..draws as u64 {
                encoded.purpose = Purpose::Scoring { seed, draw };
                likelihood.log_prob.zip_mut_with(&score(&encoded)?.log_prob, |sum, &term| {
                    *sum = log_add_exp(*sum, term)
                });
            }
            likelihood.log_prob -= (draws as f64).ln();
            (likelihood.kind, likelihood.method) =
                (Kind::Bound, format!("dequantisation, {draws} samples"));
        }
        likelihood.log_prob += &encoded.log_corrections();
        Ok(Likelihood { measure: encoded.measure(), ..likelihood })
    }

    /// The mean of [`score`](Self::score) or, for a model with no likelihood, a sample metric.
    pub fn evaluate(&self, data: &Data, samples: Option<usize>) -> Result<Evaluation> {
        let rows = data.rows();
        if self.entry.likelihood.is_none() {
            let (mmd, method) =
                (Some(self.mmd(data)?), "unbiased MMD² of samples against the rows".into());
            return Ok(Evaluation {
                rows,
                nll: None,
                stderr: None,
                kind: None,
                measure: None,
                method,
                bits_per_dim: None,
                mmd,
            });
        }
        let likelihood = self.score(data, samples)?;
        let image = self.schema().image.filter(|_| likelihood.measure == Measure::Mass);
        Ok(Evaluation {
            rows,
            nll: Some(likelihood.nll()),
            stderr: Some(likelihood.stderr()),
            kind: Some(likelihood.kind),
            measure: Some(likelihood.measure),
            bits_per_dim: image
                .map(|image| likelihood.nll() / (image.cells() as f64 * std::f64::consts::LN_2)),
            method: likelihood.method,
            mmd: None,
        })
    }

    /// `count` new rows, in the style of the training rows.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Data> {
        let most = MAX_CELLS / 4 / self.schema().width();
        if count > most {
            return Err(Error::Request(format!(
                "{count} rows are too many to sample at once; the most is {most}"
            )));
        }
        self.manifest.pipeline.decode(&self.model.sample(count, &mut Rng::seeded(seed))?)
    }

    fn for_scoring<'a>(&'a self, data: &'a Data) -> Result<Encoded<'a>> {
        self.manifest.pipeline.encode(data, Purpose::Scoring { seed: self.manifest.seed, draw: 0 })
    }

    /// In the model's units, where columns have one scale.
    fn mmd(&self, data: &Data) -> Result<f64> {
        let some_of = |data: &Data| {
            let mut rows = Rng::seeded(0).permutation(data.rows());
            rows.truncate(dgm_eval::MMD_ROWS);
            let batch = self.for_scoring(data)?.batch(&rows, &mut Context::at(0, 0..rows.len()));
            Ok::<_, Error>(batch.matrix().mapv(f64::from))
        };
        let (real, samples) =
            (some_of(data)?, some_of(&self.sample(dgm_eval::MMD_ROWS, self.manifest.seed)?)?);
        Ok(dgm_eval::mmd_squared(real.view(), samples.view())?)
    }
}
