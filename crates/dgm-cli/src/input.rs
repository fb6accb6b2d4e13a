//! Reading rows together with their labels.

use std::path::Path;

use anyhow::Result;
use dgm::data::{Columns, Label, Schema};
use dgm::{Data, Gapped};

use crate::args::Labels;

impl Labels {
    pub fn are_given(&self) -> bool {
        self.label_file.is_some() || self.column.is_some()
    }

    /// Labels are in the column asked for, or else in the one that they had under the schema `only`.
    pub fn columns<'a>(&'a self, only: Option<&'a Schema>) -> Columns<'a> {
        let label = match (&self.column, only.and_then(|schema| schema.label_column.as_ref())) {
            (Some(column), _) => Label::Column(column),
            (None, Some(column)) => Label::IfPresent(&column.name),
            (None, None) => Label::None,
        };
        Columns { label, only }
    }

    pub fn read(&self, path: &Path, schema: Option<&Schema>) -> Result<Data> {
        Ok(self
            .label_file
            .iter()
            .try_fold(Data::read_with(path, self.columns(schema))?, Data::with_labels_from)?)
    }

    pub fn read_gapped(&self, path: &Path, schema: &Schema) -> Result<Gapped> {
        Ok(self
            .label_file
            .iter()
            .try_fold(Gapped::read(path, self.columns(Some(schema)))?, Gapped::with_labels_from)?)
    }
}
