//! Image to image.

use std::ops::Range;

use ndarray::{Array3, ArrayView3, Axis};

use crate::{Context, Error, Model, Real, Result, Var, map_ranges, memory};

/// The side of a tile, without its margins. It is a multiple of any network's stride, so that tiles agree.
const TILE: usize = 192;
/// Each tile fades in over so many pixels of the tiles before it.
const OVERLAP: usize = 16;

/// The images that a model [translates](Translate), and those that it makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Translation {
    /// The channels of an input, and of an output.
    pub channels: [usize; 2],
    /// How many times as high and as wide an output is.
    pub factor: usize,
    /// The context that a tile is given on each side, in pixels of the input.
    pub margin: usize,
    /// The height and the width of an input, if it takes no other.
    pub size: Option<[usize; 2]>,
}

impl Translation {
    /// The `[height, width, channels]` of the output for an input of this `shape`, unless it cannot be taken.
    pub fn output(self, shape: [usize; 3]) -> Result<[usize; 3]> {
        let [height, width, channels] = shape;
        let [down, across] = self.size.unwrap_or([height.max(1), width.max(1)]);
        if shape != [down, across, self.channels[0]] {
            let expected = vec![down, across, self.channels[0]];
            return Err(Error::Shape {
                what: "images",
                expected,
                found: vec![height, width, channels],
            });
        }
        Ok([height * self.factor, width * self.factor, self.channels[1]])
    }

    /// The spans of the tiles along an axis, each with the span that it reads.
    fn tiles(self, length: usize) -> Vec<[Range<usize>; 2]> {
        // A network that enlarges has far larger activations.
        let step = if self.size.is_some() { length } else { TILE / self.factor.min(2) };
        let tile = |start: usize| {
            let end = (start + step + OVERLAP).min(length);
            [start..end, start.saturating_sub(self.margin)..(end + self.margin).min(length)]
        };
        (0..length).step_by(step).map(tile).collect()
    }
}

/// A model that makes an image from an image. Values run from 0 to 1.
pub trait Translate<T: Real>: Model<T> {
    /// What it takes and gives.
    fn translation(&self) -> Translation;

    /// Whether it goes from its rows to their conditions, and not the other way.
    fn is_reversed(&self) -> bool {
        false
    }

    /// From `[n, H, W, inputs]` to `[n, H · factor, W · factor, outputs]`.
    fn translate_batch(&self, images: &Var<T>, context: &mut Context<T>) -> Var<T>;

    /// One image of bytes, `[H, W, channels]`, of any size. A large one goes in tiles, so memory grows only by the output.
    /// `white` is the byte that stands for 1 in the input, and in the output.
    fn translate(&self, image: ArrayView3<u8>, white: [u8; 2]) -> Result<Array3<u8>> {
        let (translation, (height, width, channels)) = (self.translation(), image.dim());
        let shape = translation.output([height, width, channels])?;
        memory::claim(shape.into_iter().fold(1, usize::saturating_mul))?;
        let (mut output, factor, across) =
            (Array3::zeros(shape), translation.factor, translation.tiles(width));
        let translated = |spans: [&[Range<usize>; 2]; 2]| {
            let [lines, columns] = spans.map(|[_, read]| read.clone());
            let read =
                image.slice_axis(Axis(0), lines.into()).slice_axis_move(Axis(1), columns.into());
            let x = Var::from(
                &read
                    .mapv(|byte| T::of(f64::from(byte) / f64::from(white[0])))
                    .insert_axis(Axis(0)),
            );
            let whole = self.translate_batch(&x.clamp(0.0, 1.0), &mut Context::at(0, 0..1));
            (1..).zip(spans).fold(whole * f64::from(white[1]), |tile, (axis, [own, read])| {
                tile.slice(axis, (own.start - read.start) * factor..(own.end - read.start) * factor)
            })
        };
        // The weight of a tile's pixel against that of the tiles before it.
        let weight = |place: usize, start: usize| match start {
            0 => 1.0,
            _ => ((place as f32 + 0.5) / (OVERLAP * factor) as f32).min(1.0),
        };
        for lines in translation.tiles(height) {
            let tiles =
                map_ranges(across.len(), 1, |index| translated([&lines, &across[index.start]]));
            for (tile, [columns, _]) in tiles.iter().zip(&across) {
                if !tile.is_finite() {
                    return Err(Error::Unsupported(
                        "the model made a pixel that is not finite".into(),
                    ));
                }
                let ([top, left], length) = (
                    [lines[0].start, columns.start].map(|start| start * factor),
                    columns.len() * factor,
                );
                for (y, values) in tile.values().chunks_exact(length * shape[2]).enumerate() {
                    let line =
                        output.index_axis_mut(Axis(0), top + y).into_slice().expect("a whole line");
                    let pixels = line[left * shape[2]..]
                        .chunks_exact_mut(shape[2])
                        .zip(values.chunks_exact(shape[2]));
                    for (x, (bytes, values)) in pixels.enumerate() {
                        let weight = weight(y, top) * weight(x, left);
                        for (byte, value) in bytes.iter_mut().zip(values) {
                            let before = f32::from(*byte);
                            *byte = (before + (value.widen() as f32 - before) * weight + 0.5) as u8;
                        }
                    }
                }
            }
        }
        Ok(output)
    }
}
