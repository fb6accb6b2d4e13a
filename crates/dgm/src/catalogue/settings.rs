//! Settings by name, from text or from a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use dgm_core::Settings;
use serde::Serialize;
use serde_json::Value;

use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A setting, with its value.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    /// Its key.
    pub name: &'static str,
    /// Its value.
    pub value: Value,
    /// What it does.
    pub help: &'static str,
}

impl Setting {
    pub(crate) fn list<S: Settings>(settings: &S) -> Vec<Self> {
        let values = to_json(settings);
        S::HELP
            .iter()
            .map(|&(name, help)| Self { name, value: values[name].clone(), help: help.trim() })
            .collect()
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("plain data")
}

/// Values for some settings of a model or of the trainer. Later ones win.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides(Vec<(String, Value)>);

impl Overrides {
    /// The `key = value` lines of a TOML file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES + 1));
        let text = read().map_err(|cause| Error::file(path, cause))?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::file(path, "it has over 1 MB, so it is not a file of settings"));
        }
        Ok(toml::from_str::<toml::Table>(&text).map_err(|cause| Error::file(path, cause))?.into())
    }

    /// Sets `key` from text: a number, `true` or `false`, a word, or a list such as `500,500`.
    #[must_use]
    pub fn set(mut self, key: &str, text: &str) -> Self {
        let single = |text: &str| {
            let text = text.trim();
            let number = || {
                text.parse::<f64>().ok().and_then(serde_json::Number::from_f64).map(Value::Number)
            };
            serde_json::from_str(text).ok().or_else(number).unwrap_or_else(|| text.into())
        };
        let is_bare_list = text.contains(',') && !text.trim_start().starts_with('[');
        self.0.push((
            key.trim().replace('-', "_"),
            if is_bare_list { text.split(',').map(single).collect() } else { single(text) },
        ));
        self
    }

    pub(crate) fn check_names(&self, known: Vec<&'static str>) -> Result<()> {
        match self.0.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) => Err(Error::Unknown { what: "setting", name: name.clone(), known }),
            None => Ok(()),
        }
    }

    /// `settings`, with those of the overrides that it has.
    pub(crate) fn apply<S: Settings>(&self, mut settings: S) -> Result<S> {
        for (name, value) in
            self.0.iter().filter(|(name, _)| S::HELP.iter().any(|(known, _)| known == name))
        {
            let mut values = to_json(&settings);
            let one_for_a_list = values[name].is_array() && !value.is_array();
            values[name] = if one_for_a_list { vec![value.clone()].into() } else { value.clone() };
            settings = serde_json::from_value(values).map_err(|cause| {
                let cause = cause
                    .to_string()
                    .replace("usize", "a whole number")
                    .replace("u64", "a whole number");
                Error::Request(format!(
                    "setting `{name}` cannot be {value}: {}",
                    cause.replace("f64", "a number")
                ))
            })?;
        }
        Ok(settings)
    }
}

impl From<toml::Table> for Overrides {
    fn from(table: toml::Table) -> Self {
        Self(
            table
                .into_iter()
                .map(|(key, value)| (key.replace('-', "_"), to_json(&value)))
                .collect(),
        )
    }
}
