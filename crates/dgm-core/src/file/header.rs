//! The JSON value in a model file's metadata, and its checksums.

use std::collections::BTreeMap;

use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FORMAT, TRAINING_PREFIX, fault};
use crate::train::Record;
use crate::{Result, memory};

/// The entry of `checksums` for the rest of the header. No tensor can have this name.
const OWN_ENTRY: &str = "__metadata__";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub format: u64,
    pub model: String,
    pub settings: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub pipeline: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training: Option<Record>,
    /// The modules' [`Metadata`](crate::Metadata), named as tensors are.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, Value>,
    /// The CRC-32 of each tensor's bytes.
    #[serde(default)]
    pub checksums: BTreeMap<String, u32>,
}

impl Header {
    /// The header, and whether it has the checksum that it states, if it states one.
    pub fn parse(text: &str) -> Result<(Self, bool)> {
        // The densest JSON grows about so many times as it is parsed, and it is copied once.
        memory::claim(80 * text.len())?;
        let damaged = |error| fault(format!("its metadata is damaged: {error}"));
        let value: Value = serde_json::from_str(text).map_err(damaged)?;
        if let Some(format) = value["format"].as_u64().filter(|&format| format > FORMAT) {
            return Err(fault(format!(
                "it has the later format {format}, and this dgm reads up to {FORMAT}; upgrade dgm"
            )));
        }
        let mut header = Self::deserialize(&value).map_err(damaged)?;
        let is_intact = header.checksums.remove(OWN_ENTRY).is_none_or(|sum| sum == checksum(value));
        Ok((header, is_intact))
    }

    pub fn to_text(&self) -> String {
        let mut value = serde_json::to_value(self).expect("the header is plain data");
        value["checksums"][OWN_ENTRY] = checksum(value.clone()).into();
        value.to_string()
    }

    /// A name that has a checksum and no tensor. The trainer's tensors may be stripped, all together.
    pub fn missing_tensor(&self, tensors: &SafeTensors) -> Option<&str> {
        let is_training = |name: &str| name.starts_with(TRAINING_PREFIX);
        let is_stripped = !tensors.names().into_iter().any(is_training);
        let mut names = self.checksums.keys().map(String::as_str);
        names.find(|name| tensors.tensor(name).is_err() && !(is_stripped && is_training(name)))
    }
}

/// The CRC-32 of a canonical form, which another program's spacing and order of keys do not change.
fn checksum(mut header: Value) -> u32 {
    if let Some(fields) = header.as_object_mut() {
        fields.remove("checksums");
    }
    header.sort_all_objects();
    crc32fast::hash(header.to_string().as_bytes())
}
