//! Files of images, as rows of one size.

use std::ops::Range;
use std::path::{Path, PathBuf};

use dgm_core::ndarray::Array2;
use dgm_core::{map_ranges, memory};

use super::folder::{Contents, check_cells, note};
use super::photo::{self, Treatment, too_large};
use super::{Columns, Framing, MAX_ROW_CELLS, Problem};
use crate::{Decimals, Error, ImageShape, Result, Schema, Size, Values};

/// The brightest values of 8, 10, 12, 14 and 16 bits, all of which are stored in 16.
const WHITES: [u16; 5] = [255, 1023, 4095, 16_383, u16::MAX];
/// The longest side of an image that is read whole.
const WHOLE_SIDE: usize = 128;
/// The most files that are decoded at once, so that memory does not grow with the number of cores.
const LANES: usize = 8;
/// The files that a lane reads before their results are gathered.
const LANE_FILES: usize = 4;

/// Images of 16 bits are scaled as those of `columns.like` were, or else by the depth that they use.
pub fn read(files: &[PathBuf], columns: Columns) -> Result<Contents> {
    let (like, mut size) = (columns.like, columns.asked_size());
    if size.is_none() && like.is_none() {
        let sizes = in_parallel(files, &photo::size).collect::<Result<Vec<_>>>()?;
        size = match columns.framing {
            Framing::Whole => Size::within(sizes[0], WHOLE_SIDE),
            _ => Size::suiting(&sizes, columns.budget),
        };
    }
    let mut white = like.and_then(|like| like.white).unwrap_or(u16::MAX);
    let scaled = |white| {
        let treatment = Treatment { size, white, finds_gaps: columns.transparent_is_missing };
        read_scaled(files, treatment, columns)
    };
    let (mut contents, peak) = scaled(white)?;
    let Some(peak) = peak else { return Ok(contents) };
    if let Some(&used) = WHITES.iter().find(|&&used| peak <= used && used < white && like.is_none())
    {
        drop(contents);
        (contents, white) = (scaled(used)?.0, used);
    }
    contents.schema.white = Some(white);
    let clipped = if peak > white { ", and all above it," } else { "" };
    contents.notes.push(format!(
        "images of 16 bits, with values up to {peak}, are rescaled to 8: {white}{clipped} becomes 255"
    ));
    Ok(contents)
}

/// What `read` makes of each file, in order. It works a few files ahead.
fn in_parallel<R: Send>(
    files: &[PathBuf],
    read: &(impl Fn(&Path) -> Result<R, Problem> + Sync),
) -> impl Iterator<Item = Result<R>> {
    let of_file =
        move |file: &PathBuf| read(file).map_err(|problem| Error::new(file.display(), problem));
    files.chunks(LANES * LANE_FILES).flat_map(move |files| {
        let of_lane = |lane: Range<usize>| Vec::from_iter(files[lane].iter().map(of_file));
        map_ranges(files.len(), files.len().div_ceil(LANES), of_lane).into_iter().flatten()
    })
}

/// The images, and the largest value in any of 16 bits. They are grey if every pixel of every file is.
fn read_scaled(
    files: &[PathBuf],
    treatment: Treatment,
    columns: Columns,
) -> Result<(Contents, Option<u16>)> {
    let (mut bytes, mut channels, mut sizes) = (Vec::new(), 0, Vec::<[usize; 2]>::new());
    let (mut peak, mut animated, mut missing) = (None, Vec::new(), Vec::new());
    let mut image = ImageShape::default();
    for (file, photo) in files.iter().zip(in_parallel(files, &|file| photo::read(file, treatment)))
    {
        let photo = photo?;
        let ([height, width], pixels) = (photo.own_size, photo.pixels);
        sizes.push(photo.own_size);
        if treatment.size.is_none() && photo.own_size != sizes[0] {
            let (first, [first_height, first_width]) = (files[0].display(), sizes[0]);
            let sizes =
                format!("it is {height}x{width}, but {first} is {first_height}x{first_width}");
            return Err(Error::new(
                file.display(),
                format!("{sizes}; the model takes one size, so resize or remove it"),
            ));
        }
        animated.extend(photo.has_more_frames.then_some(file));
        peak = peak.max(photo.peak);
        let is_colour =
            pixels.iter().flatten().any(|&[red, green, blue]| red != green || red != blue);
        let needed = if is_colour { 3 } else { 1 };
        if needed > channels {
            channels = needed;
            image = treatment.size.map_or(ImageShape { height, width, channels }, |size| {
                size.with_channels(channels)
            });
            if image.cells() > MAX_ROW_CELLS {
                return Err(Error::new(file.display(), too_large([image.height, image.width])));
            }
            let cells = files.len() * image.cells();
            check_cells(file, cells)?;
            let room = memory::vec_with_capacity(cells).map_err(|e| Error::new(file.display(), e));
            let greys = std::mem::replace(&mut bytes, room?);
            bytes.extend(greys.into_iter().flat_map(|grey| [grey; 3]));
        }
        bytes.extend(
            pixels.iter().flat_map(|pixel| pixel.unwrap_or_default().into_iter().take(channels)),
        );
        missing.extend(pixels.iter().filter(|_| treatment.finds_gaps).map(Option::is_none));
        columns
            .observer
            .iter()
            .for_each(|observer| observer.0(sizes.len() as f64 / files.len() as f64));
    }
    let shape = (files.len(), image.cells());
    let values = if missing.contains(&true) {
        memory::claim(8 * bytes.len()).map_err(|cause| Error::new(files[0].display(), cause))?;
        Values::Reals(
            Array2::from_shape_fn(shape, |(row, column)| {
                let cell = row * image.cells() + column;
                if missing[cell / channels] { f64::NAN } else { bytes[cell].into() }
            })
            .into(),
        )
    } else {
        Values::Bytes(Array2::from_shape_vec(shape, bytes).expect("whole rows").into())
    };
    let schema = Schema {
        image: Some(image),
        resized: treatment.size.is_some(),
        ..Schema::plain(image.cells(), Decimals::Exactly(0))
    };
    let resized = treatment.size.and_then(|size| size.note(&sizes));
    let notes =
        resized.into_iter().chain(note(&animated, "read only to the first of several frames"));
    Ok((Contents { schema, values, clips: None, notes: notes.collect() }, peak))
}
