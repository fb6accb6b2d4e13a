//! The size that images are brought to: choosing it, and resizing and centre-cropping to it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use dgm_core::ndarray::Array2;
use dgm_core::{map_ranges, memory};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageBuffer, LumaA};

use crate::read::counted;
use crate::{Data, ImageShape, MAX_CELLS, MAX_ROW_CELLS, Matrix, Result, Schema, Values};

/// Images of one size are left as they are if they have no more pixels than this.
const SMALL: usize = 64 * 64;
/// Bicubic, and widened by the factor of shrinking, so that fine detail does not alias.
const FILTER: FilterType = FilterType::CatmullRom;
/// A large image is first averaged down to this many times its final size, which is far quicker than filtering it whole.
const REDUCING_GAP: f64 = 6.0;

/// The height and the width of an image, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    height: usize,
    width: usize,
}

impl Size {
    /// `None` unless an image of this size has from 1 to [`MAX_ROW_CELLS`] pixels.
    pub fn new(height: usize, width: usize) -> Option<Self> {
        (1..=MAX_ROW_CELLS)
            .contains(&height.saturating_mul(width))
            .then_some(Self { height, width })
    }

    pub(crate) fn of(shape: ImageShape) -> Option<Self> {
        Self::new(shape.height, shape.width)
    }

    /// The shape of an image of this size.
    pub fn with_channels(self, channels: usize) -> ImageShape {
        ImageShape { height: self.height, width: self.width, channels }
    }

    /// The square that suits images of these `[height, width]` and a `budget` for training, or `None` if they need no resizing.
    pub(crate) fn suiting(sizes: &[[usize; 2]], budget: Option<Duration>) -> Option<Self> {
        let &[height, width] = sizes.first()?;
        if height.saturating_mul(width) <= SMALL && sizes.iter().all(|size| *size == sizes[0]) {
            return None;
        }
        let affordable = match budget.unwrap_or_default().as_secs_f64() {
            ..600.0 => 32,
            ..=1800.0 => 48,
            _ => 64,
        };
        let mut sides = Vec::from_iter(sizes.iter().map(|&[height, width]| height.min(width)));
        let side = affordable.min(*sides.select_nth_unstable(sizes.len() / 2).1);
        Self::new(side, side)
    }

    /// The size of an image of this `[height, width]` once it is shrunk to have no side over `longest`.
    pub(crate) fn within(size: [usize; 2], longest: usize) -> Option<Self> {
        let share = (longest as f64 / size[0].max(size[1]) as f64).min(1.0);
        let [height, width] = size.map(|length| (length as f64 * share).round().max(1.0) as usize);
        Self::new(height, width)
    }

    /// The largest part of this shape in the middle of an image: its left, top, width and height.
    fn crop_of(self, width: u32, height: u32) -> [u32; 4] {
        let scale = self.scale_of(width, height);
        let kept =
            |length: usize, whole: u32| ((length as f64 * scale).round() as u32).clamp(1, whole);
        let (across, down) = (kept(self.width, width), kept(self.height, height));
        [(width - across) / 2, (height - down) / 2, across, down]
    }

    /// How many of an image's pixels, along either side, become one.
    fn scale_of(self, width: u32, height: u32) -> f64 {
        (f64::from(width) / self.width as f64).min(f64::from(height) / self.height as f64)
    }

    /// The same size on its side.
    pub(crate) fn turned(self) -> Self {
        Self { height: self.width, width: self.height }
    }

    /// The middle of `image`, at this size.
    pub(crate) fn fill(self, mut image: DynamicImage) -> DynamicImage {
        let factor = self.scale_of(image.width(), image.height()) / REDUCING_GAP;
        if factor >= 2.0 {
            let reduced = |length: u32| (f64::from(length) / factor).round() as u32;
            image = image.thumbnail_exact(reduced(image.width()), reduced(image.height()));
        }
        let [left, top, width, height] = self.crop_of(image.width(), image.height());
        image.crop_imm(left, top, width, height).resize_exact(
            self.width as u32,
            self.height as u32,
            FILTER,
        )
    }

    /// The same for the `values` of an image of `shape`, which keep within their range. A value is NaN where most of its sources are.
    fn fill_values(self, values: &[f64], shape: ImageShape) -> Vec<f64> {
        let [low, high] =
            values.iter().fold([f64::MAX, f64::MIN], |[low, high], &x| [low.min(x), high.max(x)]);
        let span = if high > low { high - low } else { 1.0 };
        let [left, top, width, height] = self.crop_of(shape.width as u32, shape.height as u32);
        let mut resized = vec![0.0; self.with_channels(shape.channels).cells()];
        for channel in 0..shape.channels {
            // The library takes floats from 0 to 1. The second of each pair is its weight.
            let plane = ImageBuffer::from_fn(width, height, |x, y| {
                let pixel = (top + y) as usize * shape.width + (left + x) as usize;
                let value = values[pixel * shape.channels + channel];
                LumaA(if value.is_nan() { [0.0; 2] } else { [((value - low) / span) as f32, 1.0] })
            });
            let plane = imageops::resize(&plane, self.width as u32, self.height as u32, FILTER);
            let places = resized.iter_mut().skip(channel).step_by(shape.channels);
            for (place, &LumaA([sum, weight])) in places.zip(plane.pixels()) {
                *place = match weight < 0.5 {
                    true => f64::NAN,
                    false => (low + span * f64::from(sum / weight)).min(high),
                };
            }
        }
        resized
    }

    /// A sentence that counts the images of these `[height, width]` that are not of this size, if there are any.
    pub(crate) fn note(self, sizes: &[[usize; 2]]) -> Option<String> {
        let changed =
            Vec::from_iter(sizes.iter().filter(|&&size| size != [self.height, self.width]));
        let [height, width] = changed.first()?;
        let from = match changed.iter().all(|size| *size == changed[0]) {
            true => format!("{height}x{width}"),
            false => "various sizes".into(),
        };
        let are = if changed.len() == 1 { "is" } else { "are" };
        Some(format!(
            "{} of {from} {are} resized and centre-cropped to {self}",
            counted(changed.len(), "image")
        ))
    }
}

impl FromStr for Size {
    type Err = String;

    /// `HxW`, or `N` for a square.
    fn from_str(text: &str) -> Result<Self, String> {
        let lengths = text.split(['x', 'X', '×']).map(|part| part.trim().parse().ok());
        let size = match lengths.collect::<Option<Vec<usize>>>().as_deref() {
            Some(&[side]) => Self::new(side, side),
            Some(&[height, width]) => Self::new(height, width),
            _ => None,
        };
        size.ok_or_else(|| format!("write it as 32, or as height x width, such as 32x48, with 1 to {MAX_ROW_CELLS} pixels"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}", self.height, self.width)
    }
}

impl Data {
    /// The same images, resized and centre-cropped to `size`. Whole numbers stay whole. Files that are read
    /// [like](crate::Columns::like) the result's schema are resized too.
    pub fn resized(mut self, size: Size) -> Result<Self> {
        let from = self.schema.image.filter(|_| self.schema.is_numeric());
        let from =
            from.ok_or_else(|| self.error("only files and arrays of images can be resized"))?;
        let to = size.with_channels(from.channels);
        self.schema.resized = true;
        if to == from {
            return Ok(self);
        }
        let cells = self.rows().saturating_mul(to.cells());
        if to.cells() > MAX_ROW_CELLS || cells > MAX_CELLS {
            return Err(self.error(format!(
                "at {size} it is past the limit of {MAX_ROW_CELLS} values in an image, or of {MAX_CELLS} in all"
            )));
        }
        let is_whole = |value: &f64| value.fract() == 0.0 || value.is_nan();
        let is_whole = match &self.values {
            Values::Bytes(_) => true,
            Values::Reals(reals) => reals.iter().all(is_whole),
        };
        let image = |index: usize| {
            let mut row = vec![0.0; from.cells()];
            self.copy_row(index, &mut row);
            let values = size.fill_values(&row, from).into_iter();
            values.map(move |value| if is_whole { value.round() } else { value })
        };
        let shape = (self.rows(), to.cells());
        let values = match self.values {
            Values::Bytes(_) => {
                stacked(shape, |row| image(row).map(|x| x as u8)).map(Values::Bytes)
            }
            Values::Reals(_) => stacked(shape, image).map(Values::Reals),
        };
        self.values = values.map_err(|cause| self.error(cause))?;
        self.notes.extend(size.note(&vec![[from.height, from.width]; self.rows()]));
        let decimals = if is_whole { crate::Decimals::Exactly(0) } else { crate::Decimals::Any };
        let columns = Schema::plain(to.cells(), decimals).columns;
        self.schema = Schema { names: None, columns, image: Some(to), ..self.schema };
        self.checked()
    }
}

/// A matrix whose rows are made in parallel.
fn stacked<E: Send + bytemuck::Pod, I: Iterator<Item = E>>(
    (rows, width): (usize, usize),
    row: impl Fn(usize) -> I + Sync,
) -> dgm_core::Result<Matrix<E>> {
    memory::claim(2 * rows * width * size_of::<E>())?;
    let parts = map_ranges(rows, 16, |part| Vec::from_iter(part.flat_map(&row)));
    Ok(Array2::from_shape_vec((rows, width), parts.concat()).expect("whole rows").into())
}

#[test]
fn the_size_follows_the_budget_but_does_not_enlarge_most_images() {
    let side = |sizes: &[[usize; 2]], minutes: Option<u64>| {
        Size::suiting(sizes, minutes.map(|minutes| Duration::from_secs(60 * minutes)))
            .map(|size| size.width)
    };
    let sides = [None, Some(9), Some(10), Some(30), Some(31)].map(|time| side(&[[300, 400]], time));
    assert_eq!(sides, [32, 32, 48, 48, 64].map(Some));
    assert_eq!((side(&[[64, 64]; 2], None), side(&[[64, 65]; 2], None)), (None, Some(32)));
    assert_eq!(side(&[[20, 90], [900, 900], [10, 10]], Some(60)), Some(20));
}
