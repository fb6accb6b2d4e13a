//! The data sets of `results.toml`.

use std::path::Path;

use anyhow::{Context, Result};
use dgm::core::Rng;
use dgm::data::{Columns, Framing, Label, TextMode};
use dgm::{Data, Order};
use serde::Deserialize;

use super::features::Patches;
use super::translation::Task;
use super::{made, oracle, poses, translation};

/// Paths within the data folder, or built-in sets. `{}` stands for `train`, `valid` or `test`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataSet {
    files: String,
    /// For a set whose test file is named otherwise; it then has no validation file.
    test: Option<String>,
    /// The files of labels, for the training and the test rows.
    labels: Option<[String; 2]>,
    /// Whether each clip's label is the start of its file's name, up to an underscore.
    #[serde(default)]
    named: bool,
    /// For a set of one file, how many random rows are the test rows.
    hold_out: Option<usize>,
    shape: Option<String>,
    /// How to read a file of text. Of a whole one, the rows that are held out are the bytes at its end.
    text: Option<TextMode>,
    /// The column that names sequences.
    pub sequence: Option<String>,
    /// For one file of sequences, how many of those are the test data.
    hold_out_sequences: Option<usize>,
    /// For one file, the column and the date before which rows are for training. The test data is all of it.
    until: Option<[String; 2]>,
    /// The files of children, and the column that links them.
    child: Option<[String; 2]>,
    /// The most degrees by which each image is turned. Its angle is then its label.
    turn: Option<f64>,
    /// Whether the training rows are whitened patches of the images.
    #[serde(default)]
    patches: bool,
    /// A translation to learn.
    task: Option<Task>,
    /// Photographs whose patches are the training rows, in place of `files`.
    #[serde(default)]
    photos: Vec<String>,
    #[serde(default)]
    pub binarize: bool,
}

pub struct Splits {
    pub train: Data,
    pub valid: Option<Data>,
    pub test: Data,
    /// If the training rows are patches, the images that they are from.
    pub patches: Option<Patches>,
    pub task: Option<Task>,
}

/// `count` random rows, and the others; or the last `count` bytes of a stream, and those before.
fn divide(data: &Data, count: usize) -> (Data, Data) {
    if let Some(all) =
        data.text().filter(|text| text.mode() == TextMode::Whole).map(|text| text.as_str())
    {
        let (start, end) = all.split_at(all.len() - count);
        let passage = |text| {
            Data::from_text(data.source(), TextMode::Whole, [text])
                .expect("less text than was read")
        };
        return (passage(end), passage(start));
    }
    let order = Rng::seeded(0).permutation(data.rows());
    (data.select_rows(&order[..count]), data.select_rows(&order[count..]))
}

fn at_most(data: Data, count: Option<usize>) -> Data {
    match count {
        Some(count) if count < data.rows() => divide(&data, count).0,
        _ => data,
    }
}

impl DataSet {
    /// With at most so many validation and test rows. If there is no validation file, those rows come
    /// out of the training rows.
    pub fn splits(
        &self,
        folder: &Path,
        valid_rows: Option<usize>,
        test_rows: Option<usize>,
    ) -> Result<Splits> {
        let mut train = self.read(folder, &self.files, "train")?;
        let mut test = self.read(folder, self.test.as_ref().unwrap_or(&self.files), "test")?;
        if let Some([of_train, of_test]) = &self.labels {
            (train, test) = (
                train.with_labels_from(folder.join(of_train))?,
                test.with_labels_from(folder.join(of_test))?,
            );
        }
        if !self.photos.is_empty() {
            train = translation::patches(folder, &self.photos)?;
        }
        if let Some(most) = self.turn {
            (train, test) = (poses::turned(&train, most, 0)?, poses::turned(&test, most, 1)?);
        }
        if let Some(count) = self.hold_out {
            (test, train) = divide(&train, count);
        }
        if let Some(count) = self.hold_out_sequences {
            let all = Order::AsGiven.sequences(&train)?;
            let all = Vec::from_iter(
                Rng::seeded(0).permutation(all.len()).into_iter().map(|number| &all[number][..]),
            );
            [test, train] =
                [&all[..count], &all[count..]].map(|some| train.select_rows(&some.concat()));
        }
        if let Some([column, date]) = &self.until {
            let place = train.schema().find(column).map_err(anyhow::Error::msg)?;
            let end = train.schema().parse(place, date).map_err(anyhow::Error::msg)?;
            train = train.select_rows(&Vec::from_iter(
                (0..train.rows()).filter(|&row| train.cell(row, place) < end),
            ));
        }
        if let Some([files, _]) = &self.child {
            let child = self.read(folder, files, "train")?;
            let [like, child_like] = [&train, &child].map(|rows| Columns::like(rows.schema()));
            let read = |pattern: &str, like| {
                Data::read_with(folder.join(pattern.replace("{}", "test")), like)
            };
            test = read(&self.files, like)?.with_child(read(files, child_like)?)?;
            train = train.with_child(child)?;
        }
        let mut valid = None;
        if self.test.is_none() && self.child.is_none() && self.files.contains("{}") {
            valid = Some(at_most(self.read(folder, &self.files, "valid")?, valid_rows));
        } else if let Some((held_out, rest)) = valid_rows.map(|count| divide(&train, count)) {
            (valid, train) = (Some(held_out), rest);
        }
        let patches = self.patches.then(|| Patches::of(train.clone())).transpose()?;
        if let Some(patches) = &patches {
            (train, valid) = (patches.sample()?, None);
        }
        Ok(Splits { train, valid, test: at_most(test, test_rows), patches, task: self.task })
    }

    fn read(&self, folder: &Path, pattern: &str, split: &str) -> Result<Data> {
        match pattern {
            "@oracle" => return oracle::lines(),
            "@two-modes" => return made::two_modes(),
            _ => {}
        }
        let name = pattern.replace("{}", split);
        let path = if name.starts_with('@') { name.into() } else { folder.join(name) };
        let columns = Columns {
            label: self
                .sequence
                .as_ref()
                .or(self.child.as_ref().map(|[_, key]| key))
                .map_or(Label::None, |name| Label::Column(name)),
            text: self.text,
            framing: Framing::Whole,
            ..Columns::default()
        };
        let mut data = Data::read_with(&path, columns)
            .context("reading a data set; --data says where they are")?;
        if self.named {
            let name = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
            let mut names =
                path.read_dir()?.map(|entry| entry.map(name)).collect::<Result<Vec<_>, _>>()?;
            names.sort();
            names.iter_mut().for_each(|name| name.truncate(name.find('_').unwrap_or(0)));
            data = data.with_labels(names)?;
        }
        let shape =
            self.shape.as_deref().map(str::parse).transpose().map_err(anyhow::Error::msg)?;
        Ok(shape.into_iter().try_fold(data, Data::with_shape)?)
    }
}
