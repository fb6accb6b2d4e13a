//! Folders of images or of sound. The name of a subfolder is the label of the files in it.

use std::path::{Path, PathBuf};

use dgm_core::memory;
use dgm_core::ndarray::Array2;
use image::{DynamicImage, ImageDecoder, ImageReader};

use super::{MAX_CELLS, MAX_ROW_CELLS, Problem};
use crate::{Data, Decimals, Error, ImageShape, Result, Schema, Values, sound};

/// Deeper than this, folders are taken to be a loop of links.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Image,
    Sound,
}

impl Medium {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "png" | "jpg" | "jpeg" => Some(Self::Image),
            "wav" => Some(Self::Sound),
            _ => None,
        }
    }
}

/// Reads the files under `root`, in the order of their names, or the one file that it is.
pub fn read(root: &Path) -> Result<Data> {
    let mut files = Vec::new();
    collect(root, 0, &mut files)?;
    let medium = files.first().and_then(|file| Medium::of(file));
    let medium =
        medium.ok_or_else(|| Error::new(root.display(), "it holds no PNG, JPEG or WAV files"))?;
    if let Some(odd) = files.iter().find(|file| Medium::of(file) != Some(medium)) {
        return Err(Error::new(
            odd.display(),
            "its folder mixes images and sound; keep them apart",
        ));
    }
    let (schema, bytes, lengths) = match medium {
        Medium::Image => images(&files)?,
        Medium::Sound => sounds(&files)?,
    };
    let values = Array2::from_shape_vec((bytes.len() / schema.width(), schema.width()), bytes)
        .expect("whole rows");
    let label = |file: &PathBuf| {
        let subfolder =
            file.parent().and_then(|folder| folder.strip_prefix(root).ok()?.iter().next());
        subfolder.map_or(String::new(), |name| name.to_string_lossy().into())
    };
    let labels: Vec<String> = files.iter().map(label).collect();
    let labels =
        (medium == Medium::Image && labels.iter().any(|label| !label.is_empty())).then_some(labels);
    Ok(Data {
        labels,
        clips: lengths,
        ..Data::unchecked(&root.to_string_lossy(), schema, Values::Bytes(values))
    })
}

fn collect(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.extend(Medium::of(path).map(|_| path.into()));
        return Ok(());
    }
    if depth > MAX_DEPTH {
        return Err(Error::new(
            path.display(),
            format!("it is more than {MAX_DEPTH} folders deep"),
        ));
    }
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|cause| Error::new(path.display(), cause))?;
    entries.sort();
    let is_hidden = |entry: &PathBuf| {
        entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    entries
        .iter()
        .filter(|entry| !is_hidden(entry))
        .try_for_each(|entry| collect(entry, depth + 1, files))
}

/// The schema, every value, and the length of each clip.
type Contents = (Schema, Vec<u8>, Option<Vec<usize>>);

/// Fails unless a folder may have so many `cells`, as `file` shows that it would.
fn check_cells(file: &Path, cells: usize) -> Result<()> {
    let problem = || format!("with it, the folder is past the limit of {MAX_CELLS} cells");
    if cells > MAX_CELLS { Err(Error::new(file.display(), problem())) } else { Ok(()) }
}

fn too_large([height, width]: [u32; 2]) -> String {
    format!(
        "it is {height}x{width}, past the limit of {MAX_ROW_CELLS} values in an image; shrink the images"
    )
}

/// Images are grey if every pixel of every file is, and otherwise RGB.
fn images(files: &[PathBuf]) -> Result<Contents> {
    let (mut bytes, mut channels, mut size) = (Vec::new(), 0, None);
    for file in files {
        let image = decode(file).map_err(|problem| Error::new(file.display(), problem))?;
        let (found, wanted) =
            ([image.height(), image.width()], *size.get_or_insert([image.height(), image.width()]));
        if found != wanted {
            let sizes = format!(
                "it is {}x{}, but {} is {}x{}",
                found[0],
                found[1],
                files[0].display(),
                wanted[0],
                wanted[1]
            );
            return Err(Error::new(
                file.display(),
                format!("{sizes}; a model takes one size, so resize or remove it"),
            ));
        }
        // What is transparent shows the white page behind it.
        let on_white =
            |value: u8, alpha: u8| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8;
        let pixels: Vec<[u8; 3]> =
            image.into_rgba8().pixels().map(|p| [0, 1, 2].map(|c| on_white(p[c], p[3]))).collect();
        let is_colour = pixels.iter().any(|&[red, green, blue]| red != green || red != blue);
        let needed = if is_colour { 3 } else { 1 };
        if needed > channels {
            if pixels.len() * needed > MAX_ROW_CELLS {
                return Err(Error::new(file.display(), too_large(found)));
            }
            let cells = files.len() * pixels.len() * needed;
            check_cells(file, cells)?;
            let room = memory::vec_with_capacity(cells).map_err(|e| Error::new(file.display(), e));
            let greys = std::mem::replace(&mut bytes, room?);
            bytes.extend(greys.into_iter().flat_map(|grey| [grey; 3]));
            channels = needed;
        }
        bytes.extend(pixels.iter().flat_map(|pixel| &pixel[..channels]));
    }
    let [height, width] = size.expect("there is a file").map(|length| length as usize);
    let image = ImageShape { height, width, channels };
    Ok((
        Schema { image: Some(image), ..Schema::plain(image.cells(), Decimals::Exactly(0)) },
        bytes,
        None,
    ))
}

fn decode(file: &Path) -> Result<DynamicImage, Problem> {
    let mut decoder = ImageReader::open(file)?.with_guessed_format()?.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if u64::from(height) * u64::from(width) > MAX_ROW_CELLS as u64 {
        return Err(too_large([height, width]).into());
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn sounds(files: &[PathBuf]) -> Result<Contents> {
    let (mut codes, mut lengths, mut first_rate) = (Vec::new(), Vec::new(), None);
    for file in files {
        let (rate, clip) =
            sound::read(file).map_err(|problem| Error::new(file.display(), problem))?;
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
        check_cells(file, codes.len() + clip.len())?;
        memory::claim(codes.len() + 2 * clip.len()).map_err(|e| Error::new(file.display(), e))?;
        lengths.push(clip.len());
        codes.extend(clip);
    }
    Ok((
        Schema { sample_rate: first_rate, ..Schema::plain(1, Decimals::Exactly(0)) },
        codes,
        Some(lengths),
    ))
}
