//! Where a run is saved, so that a checkpoint never takes the place of a finished model.
//!
//! Each step is one rename or one removal, and a checkpoint names the model that it was saved
//! beside. So a run can be killed at any moment, and a checkpoint that is left behind misleads nobody.

use std::fs;
use std::path::{Path, PathBuf};

use dgm_core::{ModelFile, check_writable, is_model_file};
use serde::{Deserialize, Serialize};

use crate::{Error, Fitted, Result};

/// What tells one saved model from another, even after another program has saved it again.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    seed: u64,
    seconds: f64,
}

impl Stamp {
    fn of(fitted: &Fitted) -> Self {
        Self { seed: fitted.manifest.seed, seconds: fitted.manifest.seconds }
    }
}

/// The file that holds the latest state of the run whose [output](crate::Fit::output) is `path`:
/// `FILE.checkpoint` if an unfinished run left one beside the model that is there, or else `path`.
/// [`Fitted::load`] it, and give that to [`Fit::resume`](crate::Fit::resume).
pub fn resume_point(path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = path.as_ref();
    let ModelOutput { checkpoint, .. } = ModelOutput::new(path)?;
    if is_model_file(&checkpoint) {
        let (saved, model) = (Fitted::load_for_use(&checkpoint)?, model_at(path));
        if !saved.is_finished()
            && model.is_none_or(|model| saved.manifest.beside == Some(Stamp::of(&model)))
        {
            return Ok(checkpoint);
        }
    }
    match path.exists() {
        true => Ok(path.into()),
        false => Err(Error::file(path, "there is no such file to resume from")),
    }
}

/// The places where a run saves its model.
pub(crate) struct ModelOutput<'a> {
    path: &'a Path,
    checkpoint: PathBuf,
}

impl<'a> ModelOutput<'a> {
    fn new(path: &'a Path) -> Result<Self> {
        if !is_vacant(path) && !is_model_file(path) {
            return Err(Error::file(
                path,
                "it exists and is not a model file, so it is not overwritten; choose another output",
            ));
        }
        let mut checkpoint = path.as_os_str().to_owned();
        checkpoint.push(".checkpoint");
        Ok(Self { path, checkpoint: checkpoint.into() })
    }

    /// Fails now if the run could not be saved later.
    pub fn claim(path: &'a Path) -> Result<Self> {
        check_writable(path)?;
        let output = Self::new(path)?;
        if !is_vacant(path) && !holds_unfinished(path) {
            output.check_checkpoint()?;
        }
        Ok(output)
    }

    fn check_checkpoint(&self) -> Result<()> {
        if !is_vacant(&self.checkpoint) && !holds_unfinished(&self.checkpoint) {
            return Err(Error::file(
                &self.checkpoint,
                "checkpoints go here, but it exists and is not one; move it, or choose another output",
            ));
        }
        Ok(check_writable(&self.checkpoint)?)
    }

    /// Saves an unfinished run. `file` is given the stamp of any model that it is saved beside.
    pub fn save_unfinished(&self, file: impl FnOnce(Option<Stamp>) -> ModelFile) -> Result<()> {
        let old = model_at(self.path);
        if is_vacant(self.path) || old.as_ref().is_some_and(|old| !old.is_finished()) {
            return self.replace(&file(None));
        }
        self.check_checkpoint()?;
        Ok(file(old.as_ref().map(Stamp::of))
            .write_with_permissions_of(self.path, &self.checkpoint)?)
    }

    /// Replaces the model, and removes any checkpoint beside it.
    pub fn replace(&self, file: &ModelFile) -> Result<()> {
        file.write(self.path)?;
        if holds_unfinished(&self.checkpoint) {
            // One that cannot be removed is stale, as its stamp shows.
            let _ = fs::remove_file(&self.checkpoint);
        }
        Ok(())
    }
}

fn is_vacant(path: &Path) -> bool {
    !path.metadata().is_ok_and(|file| !file.is_file() || file.len() > 0)
}

fn model_at(path: &Path) -> Option<Fitted> {
    is_model_file(path).then(|| Fitted::load_for_use(path).ok())?
}

fn holds_unfinished(path: &Path) -> bool {
    model_at(path).is_some_and(|model| !model.is_finished())
}
