//! A trained model, with the pipeline that feeds it.

use std::any::Any;
use std::path::Path;

use dgm_core::train::{History, TrainState};
use dgm_core::{Classify, ImageShape, ModelFile, Weights};
use dgm_data::{Columns, Data, Schema};
use dgm_table::{Calibration, Hierarchy};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkpoint::Stamp;
use crate::catalogue::{self, Entry, Family, to_json};
use crate::codec::{AnyModel, Pipeline};
use crate::{Error, Overrides, Result, Setting};

/// What a model file records besides the model and the trainer's state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The name in the catalogue.
    pub name: String,
    pub seed: u64,
    pub epochs: u64,
    pub seconds: f64,
    /// Whether the run came to its end. Files of format 1 do not say.
    #[serde(default)]
    pub finished: Option<bool>,
    /// In a checkpoint, the model that it is saved beside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beside: Option<Stamp>,
    /// What the run found wrong with the model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// How many labels training kept, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labelled: Option<usize>,
    /// Of the training rows, and of any validation rows.
    pub fingerprints: Vec<u32>,
    /// Once training is over, if the model has a likelihood.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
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
        (file.model, file.settings) = (entry.recipe.config.tag().into(), config.clone());
        (file.pipeline, file.training) = (to_json(&manifest), training.cloned());
        file
    }
}

/// A trained model that takes and gives rows as they are in the user's files.
///
/// It is `Send + Sync`, and works in the current rayon pool.
pub struct Fitted {
    pub(crate) entry: &'static Entry,
    pub(crate) model: AnyModel,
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
    /// Whether images are resized and centre-cropped to that shape as they are read.
    pub resized: bool,
    /// The labels that it is conditioned on or predicts, if any.
    pub labels: Vec<String>,
    /// The columns that it is conditioned on, if any.
    pub conditions: Vec<String>,
    /// As from [`Fitted::rules`].
    pub rules: Vec<String>,
    /// For sequences or linked tables, what orders their rows and which columns they share, in sentences.
    pub structure: Vec<String>,
    /// Whether the file holds what it takes to go on training.
    pub resumable: bool,
    /// Whether its run came to its end, and was not interrupted.
    pub finished: bool,
    /// As from [`Fitted::warnings`].
    pub warnings: Vec<String>,
    /// The settings of the model, of the trainer if it is resumable, and for images if its rows are.
    pub settings: serde_json::Map<String, Value>,
}

impl Fitted {
    /// Reads a file that [`save`](Self::save) or a [`Fit`](crate::Fit) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_read(ModelFile::read(path), path)
    }

    /// Like [`load`](Self::load) and then [`without_training_state`](Self::without_training_state), but several
    /// times as quick.
    pub fn load_for_use(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_read(ModelFile::read_without_training(path), path)
    }

    fn from_read(file: dgm_core::Result<ModelFile>, path: &Path) -> Result<Self> {
        file.map_err(Error::from).and_then(Self::from_file).map_err(|error| file_error(path, error))
    }

    /// Reads the bytes of such a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_file(ModelFile::from_bytes(bytes)?)
    }

    pub(super) fn from_file(file: ModelFile) -> Result<Self> {
        let fault = |text: String| Error::Model(dgm_core::Error::ModelFile(text));
        if file.pipeline.is_null() {
            return Err(fault(format!(
                "it holds a bare `{}` model, with no data schema; load it with its family's crate",
                file.model
            )));
        }
        let manifest = Manifest::deserialize(&file.pipeline)
            .map_err(|e| fault(format!("its data schema is damaged: {e}")))?;
        let entry = catalogue::find(&manifest.name)?;
        let model = entry.recipe.serve(entry.recipe.config.load(&file)?);
        let (pipeline, classifier) = (&manifest.pipeline, model.classifier());
        let predicted =
            classifier.filter(|model| !model.is_clustering()).map_or(0, Classify::classes);
        let has_labels = predicted == 0 || predicted == pipeline.classes.len();
        if !pipeline.is_consistent() || !pipeline.suits(&model) || !has_labels {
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

    /// The same model with other settings of its sampler, such as a diffusion's `guidance`.
    pub fn with_sampler(self, settings: &Overrides) -> Result<Self> {
        if *settings == Overrides::default() {
            return Ok(self);
        }
        if self.entry.sampler_settings.is_empty() {
            let able = catalogue::names(|entry| !entry.sampler_settings.is_empty());
            return Err(Error::Request(format!(
                "`{}` has no settings that can change after training; these models have: {able}",
                self.entry.name
            )));
        }
        settings.check_names(self.entry.sampler_settings.into())?;
        let mut file = self.to_file();
        file.settings = self.entry.recipe.config.changed(&self.config, settings)?;
        Self::from_file(file)
    }

    /// Whether its run came to its end. An unfinished model may be barely trained, and has no p-values.
    pub fn is_finished(&self) -> bool {
        let Manifest { finished, calibration, .. } = &self.manifest;
        finished.unwrap_or_else(|| calibration.is_some() || !self.model.has_likelihood())
    }

    /// What its user should know about the model, in sentences.
    pub fn warnings(&self) -> Vec<String> {
        self.manifest
            .warnings
            .iter()
            .cloned()
            .chain(self.sharing_risk().map(String::from))
            .collect()
    }

    /// Its [warnings](Self::warnings), with those of the run that has just made it.
    pub fn warnings_after(&self, history: &History) -> Vec<String> {
        let (History { best, recoveries, .. }, own) = (history, self.warnings());
        let diverged = (*recoveries > 0)
            .then(|| format!("training diverged, and went on from its best weights with smaller steps (retries: {recoveries})"));
        // A model that is not validated has a loss of 0 throughout.
        let is_no_better = *best != 0.0
            && history.validations.first().is_some_and(|untrained| untrained.loss <= *best);
        let stuck = (self.is_finished() && is_no_better)
            .then(|| "training did not improve on the starting weights; try longer, or another `learning_rate`".into());
        let others = history.diagnosis.warnings.iter().filter(|&warning| !own.contains(warning));
        diverged.into_iter().chain(stuck).chain(own.iter().chain(others).cloned()).collect()
    }

    /// Why the model and its samples should not be shared, if they may hold what few people have.
    pub fn sharing_risk(&self) -> Option<&'static str> {
        match self.manifest.pipeline.protects {
            _ if self.schema().text.is_some() => Some("samples may quote the text word for word, so share the model and its samples only as you would the text"),
            Some(true) => None,
            Some(false) => Some("the model keeps values that fewer than five people have, so it and its samples are not for sharing"),
            None => self.is_of_a_table().then_some("the model is in format 1, which may hold identifiers and rare values, so it and its samples are not for sharing; fit it again"),
        }
    }

    pub(crate) fn is_of_a_table(&self) -> bool {
        let Schema { image, sample_rate, text, .. } = self.schema();
        image.is_none() && sample_rate.is_none() && text.is_none()
    }

    /// The columns that it was fitted on.
    pub fn schema(&self) -> &Schema {
        self.manifest.pipeline.whole_schema()
    }

    /// The rules that its samples keep, as [`Fit::rule`](crate::Fit::rule) takes them.
    pub fn rules(&self) -> Vec<String> {
        self.manifest.pipeline.codec().rules()
    }

    /// For linked tables, the name and the columns of each table of children.
    pub fn children(&self) -> &[(String, Schema)] {
        self.manifest.pipeline.hierarchy().map_or(&[], Hierarchy::children)
    }

    /// For a `table` of sequences or of linked tables, the [summary](Hierarchy::summaries) of each sequence or parent in `data`.
    pub fn summaries(&self, data: &Data) -> Result<Data> {
        let refusal = || {
            Error::Request("summaries are for a `table` of sequences, or of linked tables".into())
        };
        Ok(self
            .manifest
            .pipeline
            .hierarchy()
            .ok_or_else(refusal)?
            .summaries(&self.for_scoring(data)?.data)?)
    }

    /// Reads rows whose columns are of the types that the model was fitted on. Images are resized if its own were.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Data> {
        Ok(Data::read_with(path, Columns::like(self.schema()))?)
    }

    /// The model itself, if it is an `M`. It takes rows in its own units, not the data's.
    pub fn model<M: Any>(&self) -> Option<&M> {
        (&*self.model as &dyn Any).downcast_ref()
    }

    /// The error of asking for a `command` that the model does not serve.
    pub(crate) fn cannot(&self, command: &str, what: &str) -> Error {
        let able = catalogue::names(|entry| entry.can.contains(&command));
        Error::Request(format!("`{}` cannot {what}; these models can: {able}", self.entry.name))
    }

    /// A summary.
    pub fn info(&self) -> Info {
        let training = self.training.iter().flat_map(|state| Setting::list(state.settings()));
        let settings = self.entry.recipe.config.describe(&self.config).into_iter().chain(training);
        let Pipeline { classes, schema, augmentation, .. } = &self.manifest.pipeline;
        let takes_images = schema.image.is_some() && !self.entry.image_settings().is_empty();
        let settings =
            settings.chain(Setting::list(augmentation).into_iter().filter(|_| takes_images));
        Info {
            model: self.entry.name,
            family: self.entry.family,
            parameters: self.model.parameter_count(),
            epochs: self.manifest.epochs,
            seconds: self.manifest.seconds,
            seed: self.manifest.seed,
            columns: self.schema().width(),
            shape: self.schema().image,
            resized: self.schema().resized,
            labels: (0..classes.len()).map(|class| classes.name(class).into()).collect(),
            conditions: self
                .manifest
                .pipeline
                .conditions
                .iter()
                .flat_map(|conditions| conditions.names())
                .collect(),
            rules: self.rules(),
            structure: self
                .manifest
                .pipeline
                .hierarchy()
                .map_or(Vec::new(), |own| own.describe(schema)),
            resumable: self.training.is_some(),
            finished: self.is_finished(),
            warnings: self.warnings(),
            settings: settings.map(|setting| (setting.name.into(), setting.value)).collect(),
        }
    }
}

/// `error`, as a fault of the file at `path`.
pub(super) fn file_error(path: &Path, error: Error) -> Error {
    match error {
        Error::Model(dgm_core::Error::Io { cause, .. }) => Error::file(path, cause),
        other => Error::file(path, other),
    }
}
