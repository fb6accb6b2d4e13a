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
    /// A fault that an option may mend.
    #[error("{fault}")]
    Mendable {
        /// The fault.
        fault: Box<Error>,
        /// The option.
        remedy: Remedy,
    },
    /// What was asked for cannot be done.
    #[error("{0}")]
    Request(String),
}

/// An option that may mend a fault. Each interface has its own name for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// An option of reading.
    Reading(dgm_data::Remedy),
    /// [Binarize](crate::Fit::binarize) grey levels.
    Binarize,
    /// Fit the rows as [sequences](crate::Fit::sequences).
    Sequence,
    /// Give the images to translate [to](crate::Fit::to).
    OtherDomain,
    /// [Keep rare values](crate::Fit::keep_rare).
    KeepRare,
    /// Give the rows [labels](crate::Data::with_labels).
    Labels,
    /// Give the [validation rows](crate::Fit::valid) labels.
    ValidationLabels,
    /// [Give](crate::Sampling::given) this column's value.
    Given(String),
    /// Fit the model with this column as a [condition](crate::Fit::condition).
    Condition(String),
}

impl Remedy {
    pub(crate) fn for_fault(self, fault: impl Into<Error>) -> Error {
        Error::Mendable { fault: Box::new(fault.into()), remedy: self }
    }
}

impl Error {
    /// The options of which any one may mend it.
    pub fn remedies(&self) -> Vec<Remedy> {
        match self {
            Self::Data(error) => error.remedies.iter().cloned().map(Remedy::Reading).collect(),
            Self::Mendable { remedy, .. } => vec![remedy.clone()],
            Self::Model(dgm_core::Error::NeedsBits) => vec![Remedy::Binarize],
            _ => Vec::new(),
        }
    }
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
