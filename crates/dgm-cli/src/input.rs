//! Reading models, and rows as the flags describe them.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use dgm::data::{Columns, Input, Label, Observer, Schema};
use dgm::{Data, Fitted};

use crate::args::{Reading, TableArgs};
use crate::console::Warnings;
use crate::progress::Meter;

/// The model in a file, without the trainer's state.
pub fn model(path: &Path, warnings: &mut Warnings) -> Result<Fitted> {
    model_by(|path| Fitted::load_for_use(path), path, warnings)
}

/// Every model that a command uses comes through here, so that none is unfinished in silence.
pub fn model_by(
    load: fn(&Path) -> dgm::Result<Fitted>,
    path: &Path,
    warnings: &mut Warnings,
) -> Result<Fitted> {
    let fitted = load(path)?;
    if !fitted.is_finished() {
        warnings.insist(format_args!(
            "{} is unfinished: its training was interrupted, so it may be poor and gives no p-values; `dgm fit --resume` finishes it",
            path.display()
        ));
    }
    Ok(fitted)
}

/// Every file of rows that is read whole comes through here, so that its notes are shown.
pub fn rows(path: &Path, columns: Columns, warnings: &mut Warnings) -> Result<Data> {
    let observer = Meter::observer(warnings.console, "reading");
    let data = Data::read_with(path, Columns { observer: Some(Observer(&observer)), ..columns })?;
    drop(observer);
    warnings.extend(data.notes());
    Ok(data)
}

impl Reading {
    pub fn has_labels(&self) -> bool {
        self.label_file.is_some() || self.label_column.is_some()
    }

    /// Labels are in the column asked for, or else in the one that they had under the schema `like`.
    pub fn columns<'a>(&'a self, like: Option<&'a Schema>) -> Columns<'a> {
        let columns = like.map_or_else(Columns::default, Columns::like);
        let label = self.label_column.as_deref().map_or(columns.label, Label::Column);
        Columns { label, array: self.array.as_deref(), ..columns }
    }

    pub fn read(&self, path: &Path, like: &Schema, warnings: &mut Warnings) -> Result<Data> {
        self.attach(rows(path, self.columns(Some(like)), warnings)?)
    }

    /// For the rows at `path` that go with those at `data`. If the file is the same, the array is not.
    pub fn columns_beside<'a>(&'a self, data: &Path, path: &Path, like: &'a Schema) -> Columns<'a> {
        Columns { array: self.array.as_deref().filter(|_| path != data), ..Columns::like(like) }
    }

    pub fn input<'a>(&'a self, path: &'a Path, like: &'a Schema) -> Input<'a> {
        Input::new(path, self.columns(Some(like))).labels(self.label_file.as_deref())
    }

    fn attach(&self, data: Data) -> Result<Data> {
        Ok(self.label_file.iter().try_fold(data, Data::with_labels_from)?)
    }
}

impl TableArgs {
    /// Photos are sized to suit a `budget` for training.
    pub fn read(
        &self,
        like: Option<&Schema>,
        budget: Option<Duration>,
        warnings: &mut Warnings,
    ) -> Result<Data> {
        let Self { types, missing, size, .. } = self;
        let columns = Columns { types, missing, size: *size, budget, ..self.reading.columns(like) };
        let columns = Columns { text: self.text.or(columns.text), ..columns };
        let data = rows(&self.data, columns, warnings)?;
        if data.schema().resized && size.is_none() && like.is_none() {
            warnings.console.note("--size N or HxW chooses another size");
        }
        self.shaped(self.reading.attach(data)?)
    }

    pub fn shaped(&self, data: Data) -> Result<Data> {
        Ok(self.shape.into_iter().try_fold(data, Data::with_shape)?)
    }
}
