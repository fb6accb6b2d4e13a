//! What any model file holds, whichever program wrote it.

use std::collections::BTreeMap;
use std::path::Path;

use dgm_core::ModelFile;
use serde::Serialize;
use serde_json::{Map, Value};

use super::fitted::file_error;
use crate::{Result, catalogue};

/// The contents of a model file, as far as they can be told without building its model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outline {
    /// Its name in a catalogue, or else the tag of its config; `custom` for bare weights.
    pub model: String,
    /// Whether it has a data schema, and a model of this program's catalogue, as [`Fitted`](crate::Fitted) needs.
    #[serde(skip)]
    pub is_served: bool,
    /// The model's config.
    pub settings: Map<String, Value>,
    /// How many numbers its tensors hold, trained or not.
    pub weights: usize,
    /// The shape of each tensor.
    pub tensors: BTreeMap<String, Vec<usize>>,
}

impl Outline {
    /// Reads a file that any dgm crate wrote.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = ModelFile::<f32>::read_without_training(path)
            .map_err(|error| file_error(path, error.into()))?;
        let name = file.pipeline["name"].as_str();
        Ok(Self {
            model: name.unwrap_or(&file.model).into(),
            is_served: name.map_or(!file.pipeline.is_null(), |name| catalogue::find(name).is_ok()),
            settings: file.settings.as_object().cloned().unwrap_or_default(),
            weights: file.weights.values().map(|tensor| tensor.values().len()).sum(),
            tensors: file
                .weights
                .iter()
                .map(|(name, tensor)| (name.clone(), tensor.shape().to_vec()))
                .collect(),
        })
    }
}
