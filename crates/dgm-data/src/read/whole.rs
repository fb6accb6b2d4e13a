//! Images at their own size: one by one, or cut into patches.

use std::path::{Path, PathBuf};

use dgm_core::ndarray::{Array2, Array3, Axis};

use super::folder::{self, Contents, Medium};
use super::photo::{self, Treatment};
use crate::{Decimals, Error, Result, Schema, Size, Values};

/// Patches overlap by half, unless that would give more than about so many in all.
const MOST_PATCHES: usize = 20_000;

/// The files of images in a folder, or one such file, to be read one at a time.
#[derive(Clone, Debug)]
pub struct ImageFiles {
    pub(crate) paths: Vec<PathBuf>,
    /// Each path within the folder.
    pub(crate) names: Vec<PathBuf>,
    notes: Vec<String>,
}

impl ImageFiles {
    /// Those at `root`, in the order of their names; `None` if it is neither a folder nor an image.
    pub fn at(root: &Path) -> Result<Option<Self>> {
        if !root.is_dir() && Medium::of(root) != Some(Medium::Image) {
            return Ok(None);
        }
        let (paths, medium, notes) = folder::list(root)?;
        if medium != Medium::Image {
            return Err(Error::new(root.display(), "it holds audio, and no images"));
        }
        Ok(Some(Self {
            names: paths.iter().map(|file| folder::name(root, file)).collect(),
            paths,
            notes,
        }))
    }

    /// The path of each.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// What was passed over, in sentences for the user.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Image number `index`, upright, as `[height, width, channels]`: 3 channels, or 1 if every pixel is grey and `colour` is not asked for.
    /// Images of 16 bits are scaled as those of the schema `like` were.
    pub fn read(&self, index: usize, colour: bool, like: &Schema) -> Result<Array3<u8>> {
        let pixels = read_rgb(&self.paths[index], like.white)?;
        Ok(if colour || has_colour(&pixels) { pixels } else { pixels.select(Axis(2), &[0]) })
    }
}

fn read_rgb(file: &Path, white: Option<u16>) -> Result<Array3<u8>> {
    let treatment = Treatment { size: None, white: white.unwrap_or(u16::MAX), finds_gaps: false };
    let image = photo::decode(file, treatment, usize::MAX)
        .map_err(|problem| Error::new(file.display(), problem))?
        .image
        .into_rgb8();
    let shape = (image.height() as usize, image.width() as usize, 3);
    Ok(Array3::from_shape_vec(shape, image.into_raw()).expect("whole pixels"))
}

fn has_colour(rgb: &Array3<u8>) -> bool {
    rgb.as_slice()
        .expect("the standard layout")
        .as_chunks()
        .0
        .iter()
        .any(|&[red, green, blue]| red != green || red != blue)
}

/// Patches of `size` from all over each of `files`.
pub fn patches(files: &[PathBuf], size: Size) -> Result<Contents> {
    let (mut bytes, mut is_colour, shape) = (Vec::new(), false, size.with_channels(3));
    for file in files {
        let image = read_rgb(file, None)?;
        let (height, width, _) = image.dim();
        if height < shape.height || width < shape.width {
            return Err(Error::new(
                file.display(),
                format!("it is {height}x{width}, which is smaller than a patch of {size}"),
            ));
        }
        let spacing = (height * width / MOST_PATCHES.div_ceil(files.len())).isqrt();
        // An odd step gives patches of every phase, which shrink to different pixels.
        let starts =
            |length: usize, side: usize| (0..=length - side).step_by(spacing.max(side / 4) | 1);
        for top in starts(height, shape.height) {
            for left in starts(width, shape.width) {
                let lines = image.slice_axis(Axis(0), (top..top + shape.height).into());
                bytes.extend(lines.slice_axis(Axis(1), (left..left + shape.width).into()));
            }
        }
        folder::check_cells(file, bytes.len())?;
        is_colour |= has_colour(&image);
    }
    let image = size.with_channels(if is_colour { 3 } else { 1 });
    let bytes = Vec::from_iter(bytes.into_iter().step_by(3 / image.channels));
    let rows = bytes.len() / image.cells();
    Ok(Contents {
        schema: Schema { image: Some(image), ..Schema::plain(image.cells(), Decimals::Exactly(0)) },
        values: Values::Bytes(
            Array2::from_shape_vec((rows, image.cells()), bytes).expect("whole rows").into(),
        ),
        clips: None,
        notes: vec![format!(
            "the images are cut into {rows} patches of {size}, at their own scale"
        )],
    })
}
