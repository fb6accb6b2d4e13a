//! What can go wrong between a file and a model.

use std::path::PathBuf;

/// The result of anything that a user's input can make fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in data, settings or a model file. Its message names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A fault in a data file.
    #[error(transparent)]
    Data(#[from] dgm_data::Error),
    /// A fault that a model or the trainer found.
    #[error(transparent)]
    Model(#[from] dgm_core::Error),
    /// A model file, a file of settings or an output cannot be used.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// No model, or no setting, has this name.
    #[error("there is no {what} `{name}`{}; the {what}s are {}", suggestion(name, known), known.join(", "))]
    Unknown {
        /// `model` or `setting`.
        what: &'static str,
        /// The name given.
        name: String,
        /// The names that exist.
        known: Vec<&'static str>,
    },
    /// Rows could not be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
    /// What was asked for cannot be done.
    #[error("{0}")]
    Request(String),
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>, problem: impl ToString) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

fn suggestion(name: &str, known: &[&str]) -> String {
    let name = name.to_lowercase();
    let distances =
        known.iter().map(|candidate| (strsim::damerau_levenshtein(&name, candidate), candidate));
    let nearest = distances.min().filter(|&(distance, _)| distance <= 2);
    nearest.map_or(String::new(), |(_, candidate)| format!(" (did you mean `{candidate}`?)"))
}
