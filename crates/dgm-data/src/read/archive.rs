//! NumPy's `.npz`: a zip archive of arrays, of which one has the rows and another may have labels.

use std::io::{self, Cursor, Read};

use bytes::Bytes;
use dgm_core::memory;
use zip::ZipArchive;

use super::source::check_expansion;
use super::{Problem, array, labels, shown};
use crate::Remedy;
use crate::{Data, Error, Result};

/// What the rows and the labels are called, alone or with the name of a split, as in `x_train`.
const ROWS: [&str; 8] = ["x", "images", "image", "imgs", "data", "features", "inputs", "input"];
const LABELS: [&str; 5] = ["y", "labels", "label", "targets", "target"];
/// The splits that are read unless another is asked for.
const SPLITS: [&str; 3] = ["", "train", "training"];
/// So many arrays are named in a message.
const LISTED: usize = 20;

/// A zip archive, in memory.
pub type Zip = ZipArchive<Cursor<Bytes>>;

pub fn unzip(reader: impl Read) -> Result<Zip, Problem> {
    let zip = ZipArchive::new(Cursor::new(Bytes::from(memory::read_to_end(reader)?)));
    Ok(zip.map_err(|cause| {
        format!(
            "it is a zip archive, such as .npz or .xlsx, that is damaged or cut short ({cause})"
        )
    })?)
}

pub struct Archive {
    source: String,
    zip: Zip,
    names: Vec<String>,
}

impl Archive {
    pub fn open(source: &str, mut zip: Zip) -> Result<Self, Problem> {
        let mut names = Vec::new();
        for index in 0..zip.len() {
            names.extend(zip.by_index_raw(index)?.name()?.strip_suffix(".npy").map(String::from));
        }
        if names.is_empty() {
            return Err("it is a zip archive, but not an .npz or .xlsx file; unpack it, or save the rows as CSV".into());
        }
        Ok(Self { source: source.into(), zip, names })
    }

    /// The `wanted` array, or else the training rows, with any classes that go with them.
    pub fn read(mut self, wanted: Option<&str>) -> Result<Data> {
        self.labelled(wanted).map_err(|problem| Error::of(&self.source, problem))
    }

    fn labelled(&mut self, wanted: Option<&str>) -> Result<Data, Problem> {
        let rows = self.rows(wanted)?.to_string();
        let labels = self.labels_of(&rows).map(String::from);
        let mut data = self.array(&rows)?;
        let others =
            self.names.iter().filter(|&name| *name != rows && Some(name) != labels.as_ref());
        if let others @ [_, ..] = &Vec::from_iter(others)[..] {
            let note = format!("the rows are `{}`; passed over: {}", shown(&rows), list(others));
            data.notes.push(note);
        }
        let Some(name) = labels else { return Ok(data) };
        match self.array(&name).and_then(|array| labels::classes(&array, data.rows())) {
            Ok(classes) => data.labels = Some(classes),
            Err(damage) if damage.is::<io::Error>() => return Err(damage),
            Err(reason) => {
                data.notes.push(format!("`{}` is passed over as labels: {reason}", shown(&name)))
            }
        }
        Ok(data)
    }

    fn array(&mut self, name: &str) -> Result<Data, Problem> {
        let member = self.zip.by_name(&format!("{name}.npy"))?;
        let unpacked = member.size();
        check_expansion(member.compressed_size(), unpacked)?;
        array::npy(&self.source, member.take(unpacked.saturating_add(1)), None)
    }

    fn rows(&self, wanted: Option<&str>) -> Result<&str, Problem> {
        let (names, all) = (|| self.names.iter().map(String::as_str), list(&self.names));
        if let Some(wanted) = wanted {
            return (names().find(|&name| name == wanted))
                .or_else(|| names().find(|name| name.eq_ignore_ascii_case(wanted)))
                .ok_or_else(|| format!("it has no array `{wanted}`; its arrays are {all}").into());
        }
        let usual = SPLITS.iter().find_map(|split| self.find(&ROWS, split));
        let only = match &self.names[..] {
            [only] => Some(only.as_str()),
            [_, _] => names().find(|name| self.labels_of(name).is_some()),
            _ => None,
        };
        usual.or(only).ok_or_else(|| {
            let problem = format!("it has the arrays {all}; choose the one with the rows");
            Error::unplaced(problem).mended_by([Remedy::Array]).into()
        })
    }

    /// The labels of the same split as `rows`, or a plain `y` that can belong to nothing else.
    fn labels_of(&self, rows: &str) -> Option<&str> {
        let name = letters(rows);
        let splits =
            ROWS.iter().flat_map(|word| [name.strip_prefix(word), name.strip_suffix(word)]);
        let splits = splits.chain([Some(&*name), (self.names.len() == 2).then_some("")]).flatten();
        splits.filter_map(|split| self.find(&LABELS, split)).find(|&labels| labels != rows)
    }

    /// The array whose name is one of `words` with `split` before or after it.
    fn find(&self, words: &[&str], split: &str) -> Option<&str> {
        let mut spellings = words.iter().flat_map(|word| [[word, split], [split, word]]);
        spellings.find_map(|spelling| {
            self.names.iter().map(String::as_str).find(|name| letters(name) == spelling.concat())
        })
    }
}

/// What `x_train`, `X-train` and `xTrain` have in common.
fn letters(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

pub fn list(names: &[impl AsRef<str>]) -> String {
    let listed = Vec::from_iter(names.iter().take(LISTED).map(|name| shown(name.as_ref())));
    listed.join(", ") + if names.len() > LISTED { " and more" } else { "" }
}
