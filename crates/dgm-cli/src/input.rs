//! Reading models, and rows as the flags describe them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use dgm::data::{Framing, Observer, Source};
use dgm::{Data, Fitted, Order, Reading};

use crate::args::{Children, ReadingArgs, TableArgs};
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

/// Every file of rows that is read whole comes through here, so that its progress and its notes are shown.
pub fn rows(
    warnings: &mut Warnings,
    read: impl FnOnce(Observer) -> dgm::Result<Data>,
) -> Result<Data> {
    let data = read(Observer(&Meter::observer(warnings.console, "reading")))?;
    warnings.extend(data.notes());
    Ok(data)
}

/// The rows at `path`, for a model.
pub fn rows_for(
    fitted: &Fitted,
    path: &Path,
    reading: &Reading,
    warnings: &mut Warnings,
) -> Result<Data> {
    rows(warnings, |observer| reading.for_model(&Source::at(path), fitted, observer))
}

/// For the training rows at `path`, which go with the rows at `data`. If the file is the same, the array or the sheet is not.
pub fn beside(reading: &Reading, data: &Path, path: &Path, children: &[PathBuf]) -> Reading {
    let Reading { array, sheet, label, .. } =
        if path == data { Reading::default() } else { reading.clone() };
    let label = label.filter(|_| !children.is_empty());
    Reading {
        array,
        sheet,
        label,
        children: children.iter().map(Source::at).collect(),
        ..Reading::default()
    }
}

impl ReadingArgs {
    pub fn has_labels(&self) -> bool {
        self.label_file.is_some() || self.label_column.is_some()
    }

    pub fn options(&self) -> Reading {
        Reading {
            array: self.array.clone(),
            sheet: self.sheet.clone(),
            label: self.label_column.clone(),
            labels: self.label_file.as_ref().map(Source::at),
            ..Reading::default()
        }
    }

    pub fn with(&self, Children { child, key }: &Children) -> Reading {
        let options = self.options();
        Reading {
            label: key.clone().or(options.label),
            children: child.iter().map(Source::at).collect(),
            ..options
        }
    }
}

impl TableArgs {
    /// The column that names sequences or parents is read as labels are.
    pub fn options(&self) -> Reading {
        let key = self.sequence.clone().flatten().or(self.key.first().cloned());
        Reading {
            types: self.types.clone(),
            missing: self.missing.clone(),
            shape: self.shape,
            size: self.size,
            text: self.text,
            ..self.reading.with(&Children { child: self.child.clone(), key })
        }
    }

    pub fn order(&self) -> Order {
        Order::named(self.order_by.as_deref())
    }

    /// The rows, as those of any `resumed` model were read. Photos are sized to suit a `budget` for training.
    pub fn read(
        &self,
        resumed: Option<&Fitted>,
        budget: (Option<Duration>, Framing),
        warnings: &mut Warnings,
    ) -> Result<Data> {
        ensure!(
            self.key.iter().all(|own| *own == self.key[0]),
            "every table of children is linked by the same --key"
        );
        let data = rows(warnings, |observer| {
            self.options().for_fitting(&Source::at(&self.data), resumed, budget, observer)
        })?;
        if data.schema().resized && self.size.is_none() && resumed.is_none() {
            warnings.console.note("--size N or HxW chooses another size");
        }
        Ok(data)
    }
}
