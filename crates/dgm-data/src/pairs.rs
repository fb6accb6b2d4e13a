//! Matching the images of two data sets.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::{Data, Result};

impl Data {
    /// The partner of each of the `others`, in their order. Files are matched by their path within the folder, whatever its extension, and
    /// any other rows by their order. Every row on each side must have one partner.
    pub fn paired_with(&self, others: &Self) -> Result<Self> {
        let (Some(own), Some(theirs)) = (&self.files, &others.files) else {
            let problem = || {
                format!(
                    "it has {} images, but {} has {}, and they are paired in order",
                    self.rows(),
                    others.source,
                    others.rows()
                )
            };
            return if self.rows() == others.rows() {
                Ok(self.clone())
            } else {
                Err(self.error(problem()))
            };
        };
        if let ([_], [_]) = (&own[..], &theirs[..]) {
            return Ok(self.clone());
        }
        let (places, their_places) = (self.places(own)?, others.places(theirs)?);
        let partners =
            |files: &[PathBuf], data: &Self, places: &HashMap<PathBuf, usize>, other: &Self| {
                let missing = |file: &PathBuf| {
                    data.error(format!(
                        "{} has no partner of that name in {}",
                        file.display(),
                        other.source
                    ))
                };
                files
                    .iter()
                    .map(|file| {
                        places.get(&file.with_extension("")).copied().ok_or_else(|| missing(file))
                    })
                    .collect::<Result<Vec<_>>>()
            };
        let order = partners(theirs, others, &places, self)?;
        partners(own, self, &their_places, others)?;
        Ok(self.select_rows(&order))
    }

    /// The row of each of its `files`, by its name without an extension.
    fn places(&self, files: &[PathBuf]) -> Result<HashMap<PathBuf, usize>> {
        let mut places = HashMap::new();
        for (row, file) in files.iter().enumerate() {
            if let Some(twin) = places.insert(file.with_extension(""), row) {
                return Err(self.error(format!(
                    "{} and {} would have the same partner; remove one",
                    files[twin].display(),
                    file.display()
                )));
            }
        }
        Ok(places)
    }
}
