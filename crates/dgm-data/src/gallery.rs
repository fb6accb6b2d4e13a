//! Writing a folder, with a file for each image, clip or linked table.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use dgm_core::ndarray::Array3;

use crate::picture::{Grid, write_png};
use crate::write::write_file;
use crate::{Data, Error, Format, ImageFiles, ImageShape, Remedy, Result, Values, audio};

/// So many characters of a label go into a file's name.
const LABEL_LENGTH: usize = 40;

impl Data {
    /// Writes all the files or none, and replaces nothing.
    pub(crate) fn write_folder(&self, folder: &Path) -> Result<()> {
        match (self.schema.sample_rate, &self.clips, &self.values) {
            (Some(rate), Some(clips), Values::Bytes(levels)) => {
                let levels = Vec::from_iter(levels.iter().copied());
                let mut rest = &levels[..];
                write_new(folder, &numbered(clips.len(), None, "wav"), |index, out| {
                    let clip = rest.split_off(..clips[index]).expect("clips that add up");
                    audio::write(clip, &[clip.len()], rate, out)
                })
            }
            _ if !self.children.is_empty() => {
                let tables = Vec::from_iter(
                    [self].into_iter().chain(self.children.iter().map(|child| &**child)),
                );
                let mut taken = HashSet::new();
                let names = tables.iter().map(|table| {
                    let mut name = table.table_name();
                    while !taken.insert(name.to_lowercase()) {
                        name.push('_');
                    }
                    PathBuf::from(name + ".csv")
                });
                write_new(folder, &Vec::from_iter(names), |index, out| tables[index].write_csv(out))
            }
            _ => {
                let problem = "a folder takes images, clips or linked tables, and these rows are none of those; write a file, or give their shape";
                let image = self
                    .schema
                    .image
                    .filter(|image| image.channels <= 4 && self.schema.is_numeric());
                let image = image.ok_or_else(|| {
                    Error::new(folder.display(), problem).mended_by([Remedy::Shape])
                })?;
                let names = self
                    .files
                    .as_deref()
                    .map_or_else(|| numbered(self.rows(), self.labels(), "png"), after_inputs);
                let scale = Grid::scale(self);
                write_new(folder, &names, |index, out| {
                    Grid::of_one(self, index, image, scale).write_png(out)
                })
            }
        }
    }
}

impl ImageFiles {
    /// Writes the image that `make` gives for each number, `[height, width, channels]`. In a folder each is a PNG under its file's name; all
    /// are written or none, and nothing is replaced. If there is only one, `output` may be a PNG itself.
    pub fn write_each<E: From<Error>>(
        &self,
        output: &Path,
        mut make: impl FnMut(usize) -> Result<Array3<u8>, E>,
    ) -> Result<(), E> {
        let write = |image: Array3<u8>, out: &mut dyn Write| {
            let (height, width, channels) = image.dim();
            write_png(
                image.as_standard_layout().as_slice().expect("the standard layout"),
                ImageShape { height, width, channels },
                out,
            )
        };
        if self.paths.len() == 1 && Format::of(output)? == Format::Png {
            let image = make(0)?;
            return Ok(write_file(output, |out| write(image, out))?);
        }
        let mut fault = None;
        let written = write_new(output, &after_inputs(&self.names), |index, out| {
            let image = make(index).map_err(|cause| fault = Some(cause));
            write(image.map_err(|()| io::ErrorKind::Other)?, out)
        });
        fault.map_or_else(|| Ok(written?), Err)
    }
}

/// Names that sort in order, each with any label after its number.
fn numbered(count: usize, labels: Option<&[String]>, extension: &str) -> Vec<PathBuf> {
    let digits = count.to_string().len().max(4);
    let name = |index: usize| {
        let label = labels.map_or("", |labels| &labels[index]).chars().take(LABEL_LENGTH);
        let label = String::from_iter(label.map(|c| if c.is_alphanumeric() { c } else { '_' }));
        let dash = if label.is_empty() { "" } else { "-" };
        format!("{:0digits$}{dash}{label}.{extension}", index + 1).into()
    };
    (0..count).map(name).collect()
}

/// A distinct name of a PNG for each of `inputs`. One that comes several times is numbered, and `a.jpg` keeps its extension beside `a.png`.
fn after_inputs(inputs: &[PathBuf]) -> Vec<PathBuf> {
    // Some file systems ignore case.
    let folded = |path: &Path| path.to_string_lossy().to_lowercase();
    let (mut counts, mut stems) = (HashMap::<_, [usize; 2]>::new(), HashMap::<_, usize>::new());
    inputs.iter().for_each(|input| counts.entry(input).or_default()[0] += 1);
    counts
        .keys()
        .for_each(|input| *stems.entry(folded(&input.with_extension(""))).or_default() += 1);
    let mut taken = HashSet::new();
    let mut name = |input: &PathBuf| {
        let stem = input.with_extension("");
        let is_plain = stems[&folded(&stem)] == 1 || folded(input).ends_with(".png");
        let mut name = if is_plain { stem } else { input.clone() }.into_os_string();
        let [count, done] = counts.get_mut(input).expect("a counted input");
        *done += 1;
        if *count > 1 {
            name.push(format!("-{done}"));
        }
        while !taken.insert(folded(name.as_ref())) {
            name.push("_");
        }
        name.push(".png");
        name.into()
    };
    inputs.iter().map(&mut name).collect()
}

fn write_new(
    folder: &Path,
    names: &[PathBuf],
    mut write: impl FnMut(usize, &mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let paths = Vec::from_iter(names.iter().map(|name| folder.join(name)));
    if let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        let problem = "it exists, and no file in a folder is overwritten; remove it, or choose another folder";
        return Err(Error::new(path.display(), problem));
    }
    fs::create_dir_all(folder).map_err(|cause| Error::new(folder.display(), cause))?;
    let mut created = 0;
    for (index, path) in paths.iter().enumerate() {
        let mut attempt = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let mut file = io::BufWriter::new(File::create_new(path)?);
            created += 1;
            write(index, &mut file)?;
            file.flush()
        };
        if let Err(cause) = attempt() {
            paths[..created].iter().for_each(|path| drop(fs::remove_file(path)));
            return Err(Error::new(path.display(), cause));
        }
    }
    Ok(())
}

#[test]
fn every_image_gets_a_name_of_its_own() {
    let inputs =
        ["x/a.b.JPG", "b.jpg", "b.png", "B.png", "c.gif", "c.gif", "c-2.png"].map(PathBuf::from);
    let names = ["x/a.b.png", "b.jpg.png", "b.png", "B_.png", "c-1.png", "c-2.png", "c-2_.png"];
    assert_eq!(after_inputs(&inputs), names.map(PathBuf::from));
    let labels = ["../cat".into(), String::new()];
    assert_eq!(
        numbered(2, Some(&labels), "png"),
        ["0001-___cat.png", "0002.png"].map(PathBuf::from)
    );
}
