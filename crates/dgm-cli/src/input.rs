//! Reading models, and rows as the flags describe them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use dgm::data::{Columns, Framing, Input, Label, Observer, Schema};
use dgm::{Data, Fitted, Order};

use crate::args::{Children, Reading, TableArgs};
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

/// `parents` with the children at `paths`, each read with its `columns`.
fn linked<'a>(
    parents: Data,
    paths: &[PathBuf],
    columns: impl Fn(usize) -> Columns<'a>,
    warnings: &mut Warnings,
) -> Result<Data> {
    paths.iter().enumerate().try_fold(parents, |parents, (number, path)| {
        let (noted, child) = (parents.notes().len(), rows(path, columns(number), warnings)?);
        let parents = parents.with_child(child)?;
        warnings.extend(&parents.notes()[noted..]);
        Ok(parents)
    })
}

impl Children {
    /// The rows at `path` for a model, with the children at `paths`. They are read with these `columns`.
    pub fn read(
        &self,
        (path, paths): (&Path, &[PathBuf]),
        columns: Columns,
        fitted: &Fitted,
        warnings: &mut Warnings,
    ) -> Result<Data> {
        let (given, wanted) = (paths.len(), fitted.children().len());
        ensure!(
            given == 0 || given == wanted,
            "the model was fitted with {wanted} tables of children, and not {given}"
        );
        let fitted_key = fitted.schema().label_column.as_ref().map(|column| &*column.name);
        let Some(key) = self.key.as_deref().or(fitted_key).filter(|_| given > 0) else {
            return rows(path, columns, warnings);
        };
        let (label, like) =
            (Label::Column(key), |number: usize| Columns::like(&fitted.children()[number].1));
        linked(
            rows(path, Columns { label, ..columns }, warnings)?,
            paths,
            |number| Columns { label, ..like(number) },
            warnings,
        )
    }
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

    /// The rows at `path` for a model, with any `children`.
    pub fn read_linked(
        &self,
        path: &Path,
        children: &Children,
        fitted: &Fitted,
        warnings: &mut Warnings,
    ) -> Result<Data> {
        self.attach(children.read(
            (path, &children.child),
            self.columns(Some(fitted.schema())),
            fitted,
            warnings,
        )?)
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
    /// The column that names sequences or parents is read as labels are.
    pub fn columns<'a>(&'a self, like: Option<&'a Schema>) -> Columns<'a> {
        let columns = self.reading.columns(like);
        let key = self.sequence.as_ref().and_then(Option::as_ref).or(self.key.first());
        Columns { label: key.map_or(columns.label, |key| Label::Column(key)), ..columns }
    }

    pub fn order(&self) -> Order {
        match self.order_by.as_deref() {
            None => Order::ByTime,
            Some("none") => Order::AsGiven,
            Some(name) => Order::ByColumn(name.into()),
        }
    }

    /// The rows, as those of any `resumed` model were read. Photos are sized to suit a `budget` for training.
    pub fn read(
        &self,
        resumed: Option<&Fitted>,
        (budget, framing): (Option<Duration>, Framing),
        warnings: &mut Warnings,
    ) -> Result<Data> {
        let (Self { types, missing, size, key, .. }, like) = (self, resumed.map(Fitted::schema));
        ensure!(
            key.iter().all(|own| *own == key[0]),
            "every table of children is linked by the same --key"
        );
        let typed = |like| Columns {
            types,
            shares_types: !self.child.is_empty(),
            missing,
            ..self.columns(like)
        };
        let columns = Columns { size: *size, budget, framing, ..typed(like) };
        let columns = Columns { text: self.text.or(columns.text), ..columns };
        let of_child = |number: usize| {
            typed(resumed.and_then(|fitted| fitted.children().get(number)).map(|child| &child.1))
        };
        let data = linked(rows(&self.data, columns, warnings)?, &self.child, of_child, warnings)?;
        for (name, _) in types
            .iter()
            .filter(|own| data.children().iter().all(|child| child.schema().find(&own.0).is_err()))
        {
            data.schema().find(name).map_err(|problem| data.error(problem))?;
        }
        if data.schema().resized && size.is_none() && like.is_none() {
            warnings.console.note("--size N or HxW chooses another size");
        }
        self.shaped(self.reading.attach(data)?)
    }

    pub fn shaped(&self, data: Data) -> Result<Data> {
        Ok(self.shape.into_iter().try_fold(data, Data::with_shape)?)
    }
}
