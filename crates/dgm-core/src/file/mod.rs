//! Model files: safetensors, with one JSON value in the metadata.

mod disk;
mod header;
mod tensor;

use std::collections::HashMap;
use std::path::Path;

use safetensors::{SafeTensorError, SafeTensors};
use serde_json::Value;

pub use disk::is_model_file;
use header::Header;
use tensor::{Stored, decode, encode};

use crate::atomic::write_with_access_of;
use crate::tape::pool::SMALLEST;
use crate::train::TrainState;
use crate::{Config, Error, Init, Module, Real, Result, Weights, memory, write_atomically};

/// The version of the format that this build writes.
pub const FORMAT: u64 = 2;
const METADATA_KEY: &str = "dgm";
const TRAINING_PREFIX: &str = "training/";

/// The contents of a model file.
#[derive(Clone, Debug)]
pub struct ModelFile<T: Real = f32> {
    /// The tag of the config, such as `made`; `custom` for bare weights.
    pub model: String,
    /// The config, as JSON.
    pub settings: Value,
    /// How data reaches the model: its schema and scaling. Null if rows go in as they are.
    pub pipeline: Value,
    /// The model's arrays, and the metadata that goes with them.
    pub weights: Weights<T>,
    /// What it takes to go on training. Set it to `None` for a smaller file.
    pub training: Option<TrainState<T>>,
    /// Reported only after shapes are checked, since a changed shape is the more useful news.
    damaged: Option<String>,
}

fn fault(text: impl Into<String>) -> Error {
    Error::ModelFile(text.into())
}

impl<T: Real> ModelFile<T> {
    /// The file of the model that `config` describes.
    pub fn new<C: Config>(config: &C, weights: Weights<T>) -> Self {
        let settings = serde_json::to_value(config).expect("settings are plain data");
        Self { model: C::NAME.into(), settings, ..Self::of_weights(weights) }
    }

    /// A file of bare weights, for a model with a user's own parts.
    pub fn of_weights(weights: Weights<T>) -> Self {
        let (settings, pipeline) = (Value::Null, Value::Null);
        Self { model: "custom".into(), settings, pipeline, weights, training: None, damaged: None }
    }

    /// Builds the model, allocating no more than a small multiple of what the file holds.
    pub fn build<C: Config>(&self) -> Result<C::Model<T>> {
        if self.model != C::NAME {
            let (held, wanted) = (&self.model, C::NAME);
            return Err(fault(format!("the file holds a `{held}` model, not a `{wanted}`")));
        }
        let config = C::deserialize(&self.settings)
            .map_err(|e| fault(format!("its settings are damaged: {e}")))?;
        let held: usize = self.weights.values().map(|var| var.shape().size().max(SMALLEST)).sum();
        // The slack lets a modest mismatch get as far as the check that names the tensor.
        let init = &mut Init::placeholders(2 * held + (1 << 16));
        let built = config.build_with(init);
        // Version 0.1 took counts for real numbers in the models that now refuse them.
        if let Err(Error::Setting { name: "support", .. }) = built
            && self.settings["support"] == "counts"
        {
            let mut migrated = self.clone();
            migrated.settings["support"] = "real".into();
            return migrated.build::<C>();
        }
        let mut model = built.map_err(|error| match error {
            Error::TooLarge(_) => fault("its settings need larger tensor shapes than it holds"),
            Error::Memory { .. } => error,
            other => fault(format!("its settings are damaged: {other}")),
        })?;
        self.load_into(&mut model)?;
        Ok(model)
    }

    /// Puts the weights into a model of the same layout. On an error, the model is unchanged.
    pub fn load_into(&self, model: &mut impl Module<T>) -> Result<()> {
        let weights = self.weights.upgraded_for(model)?;
        if let Some(damage) = &self.damaged {
            return Err(fault(damage));
        }
        if let Some((name, _)) = self.weights.iter().find(|(_, var)| !var.is_finite()) {
            return Err(fault(format!("tensor `{name}` is damaged: it holds NaN or infinity")));
        }
        model.set_weights(&weights)
    }

    /// Reads a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&disk::read(path).map_err(Error::at(path))?)
    }

    /// Reads a file but for its training state, which is most of it.
    pub fn read_without_training(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = disk::read_but_training(path).map_err(Error::at(path))?;
        Self::parse(&bytes, false)
    }

    /// Parses the bytes of a file. Tensors of the other precision are converted.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes, true)
    }

    fn parse(bytes: &[u8], with_training: bool) -> Result<Self> {
        let unreadable = |error| explain(bytes, error);
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let text = metadata.metadata().as_ref().and_then(|map| map.get(METADATA_KEY));
        let text = text.ok_or_else(|| fault("it is a safetensors file, but not a dgm model"))?;
        let (header, is_intact) = Header::parse(text)?;
        if with_training && header.training.as_ref().is_some_and(|record| !record.is_valid()) {
            return Err(fault("its training state is damaged"));
        }
        let mut file = Self::of_weights(Weights::new());

        let tensors = SafeTensors::deserialize(bytes).map_err(unreadable)?;
        if !is_intact {
            file.damaged = Some("its metadata is damaged: its checksum does not match".into());
        } else if let Some(name) = header.missing_tensor(&tensors) {
            file.damaged = Some(format!("it is damaged: `{name}` has a checksum, but no tensor"));
        }
        for (name, tensor) in tensors.iter() {
            if !with_training && name.starts_with(TRAINING_PREFIX) {
                continue;
            }
            if header.checksums.get(name).is_some_and(|&sum| sum != crc32fast::hash(tensor.data()))
            {
                file.damaged =
                    Some(format!("tensor `{name}` is damaged: its checksum does not match"));
            }
            file.weights.insert(name.into(), decode(name, &tensor)?);
        }
        file.weights.metadata = header.metadata;
        let arrays = file.weights.take_prefixed(TRAINING_PREFIX);
        let record = header.training.filter(|_| with_training);
        file.training = record.map(|record| TrainState::from_arrays(record, arrays, &file.weights));
        Ok(Self {
            model: header.model,
            settings: header.settings,
            pipeline: header.pipeline,
            ..file
        })
    }

    /// The bytes of the file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        if let Some((name, _)) = self.weights.iter().find(|(_, var)| !var.is_finite()) {
            return Err(fault(format!(
                "tensor `{name}` holds NaN or infinity, so the model is not saved"
            )));
        }
        let mut tensors = self.weights.clone();
        if let Some(state) = &self.training {
            let arrays = state.to_arrays(&self.weights);
            tensors.add_differences(TRAINING_PREFIX, &arrays, &Weights::new());
        }
        memory::claim(tensors.values().map(|var| size_of_val(var.values())).sum())?;
        let checksum = |(name, var): (&String, _)| (name.clone(), crc32fast::hash(&encode(var)));
        let header = Header {
            format: FORMAT,
            model: self.model.clone(),
            settings: self.settings.clone(),
            pipeline: self.pipeline.clone(),
            training: self.training.as_ref().map(|state| state.record.clone()),
            metadata: tensors.metadata.clone(),
            checksums: tensors.iter().map(checksum).collect(),
        };
        let metadata = HashMap::from([(METADATA_KEY.to_string(), header.to_text())]);
        let views = tensors.iter().map(|(name, var)| (name, Stored(var, var.shape())));
        safetensors::serialize(views, Some(metadata))
            .map_err(|e| fault(format!("it cannot be saved: {e}")))
    }

    /// Writes the file, whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_bytes()?;
        write_atomically(path.as_ref(), |out| out.write_all(&bytes))
    }

    /// Like [`write`](Self::write), with the permissions of the file at `original`.
    pub fn write_with_permissions_of(&self, original: &Path, path: &Path) -> Result<()> {
        let (original, bytes) =
            (original.metadata().map_err(Error::at(original))?, self.to_bytes()?);
        write_with_access_of(Some(&original), path, |out| out.write_all(&bytes))
    }
}

fn explain(bytes: &[u8], error: SafeTensorError) -> Error {
    use SafeTensorError::{InvalidHeaderLength, MetadataIncompleteBuffer, TensorInvalidInfo};
    fault(match error {
        _ if bytes.is_empty() => "it is empty, not a model file".into(),
        _ if bytes.get(8) != Some(&b'{') => "it is not a model file, or is cut short".into(),
        InvalidHeaderLength | MetadataIncompleteBuffer => {
            let size = bytes.len();
            format!("it is cut short or damaged: its {size} bytes are not what its header lists")
        }
        TensorInvalidInfo => "it is damaged: a tensor's shape does not match its bytes".into(),
        other => format!("its header is damaged: {other}"),
    })
}
