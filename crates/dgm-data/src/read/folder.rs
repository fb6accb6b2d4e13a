//! Folders of images or of audio. The name of a subfolder is the label of the files in it.

use std::path::{Path, PathBuf};

use dgm_core::memory;
use dgm_core::ndarray::Array2;
use walkdir::WalkDir;

use super::{Columns, Framing, MAX_CELLS, counted, images, whole};
use crate::{Data, Decimals, Error, Result, Schema, Size, Values, audio};

const PATCH_SIDE: usize = 48;
const FORMATS: &str = "PNG, JPEG, BMP, GIF, TIFF, WebP or WAV";

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Image,
    Audio,
}

impl Medium {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "png" | "jpg" | "jpeg" | "jpe" | "jfif" | "bmp" | "gif" | "tif" | "tiff" | "webp" => {
                Some(Self::Image)
            }
            "wav" => Some(Self::Audio),
            _ => None,
        }
    }
}

/// What the files of a folder hold.
pub struct Contents {
    pub schema: Schema,
    pub values: Values,
    /// The length of each clip of audio.
    pub clips: Option<Vec<usize>>,
    pub notes: Vec<String>,
}

/// The files under `root` in the order of their names, or the one file that it is; what they hold; and a note of any others.
pub fn list(root: &Path) -> Result<(Vec<PathBuf>, Medium, Vec<String>)> {
    let (files, passed_over) = walk(root)?;
    let medium = files.first().and_then(|file| Medium::of(file));
    let medium =
        medium.ok_or_else(|| Error::new(root.display(), format!("it holds no {FORMATS} files")))?;
    if let Some(odd) = files.iter().find(|file| Medium::of(file) != Some(medium)) {
        return Err(Error::new(
            odd.display(),
            "its folder mixes images and audio; keep them apart",
        ));
    }
    Ok((
        files,
        medium,
        Vec::from_iter(note(&passed_over, &format!("passed over as hidden or not {FORMATS}"))),
    ))
}

/// The path of `file` within `root`, or its name if it is `root`.
pub fn name(root: &Path, file: &Path) -> PathBuf {
    PathBuf::from_iter(file.iter().skip(root.iter().count() - usize::from(file == root)))
}

/// Reads the files that [`list`] gives.
pub fn read(root: &Path, columns: Columns) -> Result<Data> {
    let (files, medium, passed_over) = list(root)?;
    let own_size = columns.size.or_else(|| Size::of(columns.like?.image?));
    let patch = own_size
        .or(Size::new(PATCH_SIDE, PATCH_SIDE))
        .filter(|_| columns.framing == Framing::Patches);
    let Contents { schema, values, clips, mut notes } = match (medium, patch) {
        (Medium::Image, Some(size)) => whole::patches(&files, size)?,
        (Medium::Image, None) => images::read(&files, columns)?,
        (Medium::Audio, _) => sounds(&files)?,
    };
    notes.extend(passed_over);
    let files = if patch.is_some() { Vec::new() } else { files };
    let label = |file: &PathBuf| {
        let subfolder =
            file.parent().and_then(|folder| folder.strip_prefix(root).ok()?.iter().next());
        subfolder.map_or(String::new(), |name| name.to_string_lossy().into())
    };
    let labels: Vec<String> = files.iter().map(label).collect();
    let labels = labels.iter().any(|label| !label.is_empty()).then_some(labels);
    let files = (medium == Medium::Image && patch.is_none())
        .then(|| files.iter().map(|file| name(root, file)).collect());
    let data = Data::unchecked(&root.to_string_lossy(), schema, values);
    labels.into_iter().try_fold(Data { clips, files, notes, ..data }, Data::with_labels)
}

/// The files of images or audio, and all the others.
fn walk(root: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let is_hidden = |file: &Path| {
        let mut names = file.iter().skip(root.iter().count());
        names.any(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let is_wanted = |file: &Path| Medium::of(file).is_some() && !is_hidden(file);
    let (mut files, mut others) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.file_type().is_file() && is_wanted(entry.path()) => {
                files.push(entry.into_path())
            }
            Ok(entry) => others.push(entry.into_path()),
            Err(error) => {
                // A broken link matters only if it would have been read.
                let path = error.path().unwrap_or(root);
                if is_wanted(path) || path.is_dir() && !is_hidden(path) {
                    let cause = error.io_error().map(ToString::to_string);
                    let cause = cause.unwrap_or("it is a link to a folder that holds it".into());
                    return Err(Error::new(path.display(), cause));
                }
                others.push(path.into());
            }
        }
    }
    Ok((files, others))
}

/// A sentence that counts the `files` to which something `happened`, if there are any.
pub fn note(files: &[impl AsRef<Path>], happened: &str) -> Option<String> {
    let (first, count) = (files.first()?.as_ref().display(), counted(files.len(), "file"));
    Some(match files.len() {
        1 => format!("{count} is {happened}: {first}"),
        _ => format!("{count} are {happened}, such as {first}"),
    })
}

/// Fails unless a folder may have so many `cells`, as `file` shows that it would.
pub fn check_cells(file: &Path, cells: usize) -> Result<()> {
    let problem = || format!("with it, the folder is past the limit of {MAX_CELLS} cells");
    if cells > MAX_CELLS { Err(Error::new(file.display(), problem())) } else { Ok(()) }
}

fn sounds(files: &[PathBuf]) -> Result<Contents> {
    let (mut codes, mut lengths, mut first_rate) = (Vec::new(), Vec::new(), None);
    let (mut loud, mut highest) = (Vec::new(), 0_f64);
    for file in files {
        let audio::Clip { rate, levels, peak } =
            audio::read(file).map_err(|problem| Error::new(file.display(), problem))?;
        let wanted = *first_rate.get_or_insert(rate);
        if rate != wanted {
            let rates = format!(
                "its sample rate is {rate} Hz, but that of {} is {wanted} Hz",
                files[0].display()
            );
            return Err(Error::new(
                file.display(),
                format!("{rates}; resample it, or fit a `wavenet` for each rate"),
            ));
        }
        check_cells(file, codes.len() + levels.len())?;
        memory::claim(codes.len() + 2 * levels.len()).map_err(|e| Error::new(file.display(), e))?;
        loud.extend((peak > 1.0).then_some(file));
        highest = highest.max(peak);
        lengths.push(levels.len());
        codes.extend(levels);
    }
    let rescaled = format!("rescaled to a peak of 1, from as much as {}", highest as f32);
    Ok(Contents {
        schema: Schema { sample_rate: first_rate, ..Schema::plain(1, Decimals::Exactly(0)) },
        values: Values::Bytes(
            Array2::from_shape_vec((codes.len(), 1), codes).expect("one column").into(),
        ),
        clips: Some(lengths),
        notes: Vec::from_iter(note(&loud, &rescaled)),
    })
}
