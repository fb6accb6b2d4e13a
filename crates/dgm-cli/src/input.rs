//! Reading rows as the flags describe them.

use std::path::Path;

use anyhow::Result;
use dgm::Data;
use dgm::data::{Columns, Input, Label, Schema};

use crate::args::{Labels, TableArgs};

impl Labels {
    pub fn are_given(&self) -> bool {
        self.label_file.is_some() || self.column.is_some()
    }

    /// Labels are in the column asked for, or else in the one that they had under the schema `like`.
    pub fn columns<'a>(&'a self, like: Option<&'a Schema>) -> Columns<'a> {
        let columns = like.map_or_else(Columns::default, Columns::like);
        Columns { label: self.column.as_deref().map_or(columns.label, Label::Column), ..columns }
    }

    pub fn read(&self, path: &Path, like: &Schema) -> Result<Data> {
        self.attach(Data::read_with(path, self.columns(Some(like)))?)
    }

    pub fn input<'a>(&'a self, path: &'a Path, like: &'a Schema) -> Input<'a> {
        Input::new(path, self.columns(Some(like))).labels(self.label_file.as_deref())
    }

    fn attach(&self, data: Data) -> Result<Data> {
        Ok(self.label_file.iter().try_fold(data, Data::with_labels_from)?)
    }
}

impl TableArgs {
    pub fn read(&self, like: Option<&Schema>) -> Result<Data> {
        let columns =
            Columns { types: &self.types, missing: &self.missing, ..self.labels.columns(like) };
        self.shaped(self.labels.attach(Data::read_with(&self.data, columns)?)?)
    }

    pub fn shaped(&self, data: Data) -> Result<Data> {
        Ok(self.shape.into_iter().try_fold(data, Data::with_shape)?)
    }
}
