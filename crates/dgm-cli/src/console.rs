//! Results on standard output, and notes on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use dgm::core::Rng;
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Console {
    pub json: bool,
    pub quiet: bool,
}

impl Console {
    /// Prints the command's result in whichever form was asked for.
    pub fn result(self, json: &Value, text: &str) -> Result<()> {
        let mut out = io::stdout().lock();
        match self.json {
            true => writeln!(out, "{json}")?,
            false => write!(out, "{text}")?,
        }
        Ok(out.flush()?)
    }

    pub fn note(self, text: impl Display) {
        if !self.quiet {
            // A note that cannot be shown is no reason to stop.
            let _ = writeln!(io::stderr(), "{text}");
        }
    }

    /// The seed given, or a fresh one, which is reported.
    pub fn seed(self, given: Option<u64>) -> u64 {
        given.unwrap_or_else(|| {
            let seed = Rng::fresh_seed();
            self.note(format_args!("seed {seed}"));
            seed
        })
    }
}

/// The warnings of one command: each is shown as it comes, and kept for the JSON.
pub struct Warnings {
    pub console: Console,
    all: Vec<String>,
}

impl Warnings {
    pub fn new(console: Console) -> Self {
        Self { console, all: Vec::new() }
    }

    pub fn add(&mut self, warning: impl Display) {
        self.console.note(format_args!("warning: {warning}"));
        self.all.push(warning.to_string());
    }

    /// Adds one that `--quiet` does not hide.
    pub fn insist(&mut self, warning: impl Display) {
        Console { quiet: false, ..self.console }.note(format_args!("warning: {warning}"));
        self.all.push(warning.to_string());
    }

    pub fn extend(&mut self, warnings: impl IntoIterator<Item: Display>) {
        warnings.into_iter().for_each(|warning| self.add(warning));
    }

    pub fn to_json(&self) -> Value {
        self.all.clone().into()
    }
}

/// Lines with their columns aligned.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A value as it would be typed after `--set KEY=`.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(plain).collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}
