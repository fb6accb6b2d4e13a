//! Model files: safetensors, with one JSON value in the metadata.

mod disk;
mod tensor;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::{SafeTensorError, SafeTensors};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use disk::is_model_file;
use tensor::{Stored, decode, encode};

use crate::tape::pool::SMALLEST;
use crate::train::{Record, TrainState};
use crate::{Config, Error, Init, Module, Real, Result, Weights, memory, write_atomically};

/// The version of the format that this build writes.
pub const FORMAT: u64 = 1;
const METADATA_KEY: &str = "dgm";
const TRAINING_PREFIX: &str = "training/";

#[derive(Serialize, Deserialize)]
struct Header {
    format: u64,
    model: String,
    settings: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pipeline: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    training: Option<Record>,
    /// The CRC-32 of each tensor's bytes.
    #[serde(default)]
    checksums: BTreeMap<String, u32>,
}

/// The contents of a model file.
#[derive(Clone, Debug)]
pub struct ModelFile<T: Real = f32> {
    /// The tag of the config, such as `made`; `custom` for bare weights.
    pub model: String,
    /// The config.
    pub settings: Value,
    /// How data reaches the model: its schema and scaling. Null if rows go in as they are.
    pub pipeline: Value,
    /// The model's arrays.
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
            return Err(fault(format!(
                "the file holds a `{}` model, not a `{}`",
                self.model,
                C::NAME
            )));
        }
        let config = C::deserialize(&self.settings)
            .map_err(|e| fault(format!("its settings are damaged: {e}")))?;
        let held: usize = self.weights.values().map(|var| var.shape().size().max(SMALLEST)).sum();
        // The slack lets a modest mismatch get as far as the check that names the tensor.
        let init = &mut Init::placeholders(2 * held + (1 << 16));
        let mut model = memory::guard(|| config.assemble(init)).map_err(|error| match error {
            Error::TooLarge(_) => fault("its settings need larger tensor shapes than it holds"),
            Error::Memory { .. } => error,
            other => fault(format!("its settings are damaged: {other}")),
        })?;
        self.load_into(&mut model)?;
        Ok(model)
    }

    /// Puts the weights into a model of the same layout. On an error, the model is unchanged.
    pub fn load_into(&self, model: &mut impl Module<T>) -> Result<()> {
        crate::module::same_layout(&model.weights(), &self.weights)?;
        if let Some(name) = &self.damaged {
            return Err(fault(format!("tensor `{name}` is damaged: its checksum does not match")));
        }
        if let Some((name, _)) = self.weights.iter().find(|(_, var)| !var.is_finite()) {
            return Err(fault(format!("tensor `{name}` is damaged: it holds NaN or infinity")));
        }
        model.set_weights(&self.weights)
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
        memory::guard(|| Self::parse(&bytes, false))
    }

    /// Parses the bytes of a file. Tensors of the other precision are converted.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        memory::guard(|| Self::parse(bytes, true))
    }

    fn parse(bytes: &[u8], with_training: bool) -> Result<Self> {
        let unreadable = |error| explain(bytes, error);
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let text = metadata.metadata().as_ref().and_then(|map| map.get(METADATA_KEY));
        let header = parse_header(
            text.ok_or_else(|| fault("it is a safetensors file, but not a dgm model"))?,
        )?;
        if with_training && header.training.as_ref().is_some_and(|record| !record.is_sound()) {
            return Err(fault("its training state is damaged"));
        }
        let mut file = Self::of_weights(Weights::new());
        let mut arrays = Weights::new();
        for (name, tensor) in SafeTensors::deserialize(bytes).map_err(unreadable)?.iter() {
            if !with_training && name.starts_with(TRAINING_PREFIX) {
                continue;
            }
            if header.checksums.get(name).is_some_and(|&sum| sum != crc32fast::hash(tensor.data()))
            {
                file.damaged = Some(name.into());
            }
            let var = decode(name, &tensor)?;
            match name.strip_prefix(TRAINING_PREFIX) {
                Some(name) => arrays.insert(name.into(), var),
                None => file.weights.insert(name.into(), var),
            };
        }
        let training = header
            .training
            .filter(|_| with_training)
            .map(|record| TrainState::from_arrays(record, arrays, &file.weights));
        Ok(Self {
            model: header.model,
            settings: header.settings,
            pipeline: header.pipeline,
            training,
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
        let arrays = self.training.iter().flat_map(|state| state.to_arrays(&self.weights));
        let mut tensors = self.weights.clone();
        tensors.extend(arrays.map(|(name, var)| (format!("{TRAINING_PREFIX}{name}"), var)));
        memory::claim(tensors.values().map(|var| size_of_val(var.values())).sum())?;
        let header = Header {
            format: FORMAT,
            model: self.model.clone(),
            settings: self.settings.clone(),
            pipeline: self.pipeline.clone(),
            training: self.training.as_ref().map(|state| state.record.clone()),
            checksums: tensors
                .iter()
                .map(|(name, var)| (name.clone(), crc32fast::hash(&encode(var))))
                .collect(),
        };
        let header = serde_json::to_string(&header).expect("the header is plain data");
        let metadata = HashMap::from([(METADATA_KEY.to_string(), header)]);
        let views = tensors.iter().map(|(name, var)| (name, Stored(var, var.shape())));
        safetensors::serialize(views, Some(metadata))
            .map_err(|e| fault(format!("it cannot be saved: {e}")))
    }

    /// Writes the file, whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_bytes()?;
        write_atomically(path.as_ref(), |out| out.write_all(&bytes))
    }
}

fn parse_header(text: &str) -> Result<Header> {
    // The densest JSON grows about so many times as it is parsed.
    memory::claim(40 * text.len())?;
    let damaged = |error| fault(format!("its metadata is damaged: {error}"));
    let value: Value = serde_json::from_str(text).map_err(damaged)?;
    if let Some(format) = value["format"].as_u64().filter(|&format| format > FORMAT) {
        return Err(fault(format!(
            "it has the later format {format}, and this dgm reads up to {FORMAT}; upgrade dgm"
        )));
    }
    serde_json::from_value(value).map_err(damaged)
}

fn explain(bytes: &[u8], error: SafeTensorError) -> Error {
    use SafeTensorError::{InvalidHeaderLength, MetadataIncompleteBuffer, TensorInvalidInfo};
    fault(match error {
        _ if bytes.is_empty() => "it is empty, not a model file".into(),
        _ if bytes.get(8) != Some(&b'{') => "it is not a model file, or is cut short".into(),
        InvalidHeaderLength | MetadataIncompleteBuffer => {
            format!(
                "it is cut short or damaged: its {} bytes are not what its header lists",
                bytes.len()
            )
        }
        TensorInvalidInfo => "it is damaged: a tensor's shape does not match its bytes".into(),
        other => format!("its header is damaged: {other}"),
    })
}
