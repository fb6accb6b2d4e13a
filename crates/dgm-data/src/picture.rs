//! Rows as a grid of images.

use std::io::{self, Write};

use crate::{Data, ImageShape};
use crate::{Error, Remedy, error::Problem};

/// Small images are enlarged, pixel by pixel, to about this size.
const TILE_SIDE: usize = 32;
/// Without a wide margin, images that fill their frame run into each other.
const GAP: usize = 10;
const GAP_SHADE: u8 = 24;
const MAX_BYTES: usize = 1 << 28;

pub struct Grid {
    pixels: Vec<u8>,
    shape: ImageShape,
}

impl Grid {
    /// The values that are shown as black and as white. Images from files keep their own scale. Other bytes are on
    /// that of [`Data::grey_levels`], and other values run from their smallest to their largest.
    pub fn scale(data: &Data) -> [f64; 2] {
        let levels = if data.files.is_some() { Some(256) } else { data.grey_levels() };
        levels.map_or_else(|| data.range(), |levels| [0.0, (levels - 1) as f64])
    }

    /// Row `index` alone, pixel for pixel.
    pub fn of_one(data: &Data, index: usize, shape: ImageShape, scale: [f64; 2]) -> Self {
        let mut row = vec![0.0; data.width()];
        data.copy_row(index, &mut row);
        Self { pixels: row.into_iter().map(|value| shade(value, scale)).collect(), shape }
    }

    /// The image of a single file stays as it is, with no margin.
    pub fn of(data: &Data, across: usize) -> Result<Self, Problem> {
        if data.clips.is_some() {
            return Err("audio is not a picture; write .wav".into());
        }
        let unknown = || {
            let problem =
                format!("rows of {} columns are not square images; give their shape", data.width());
            Error::unplaced(problem).mended_by([Remedy::Shape])
        };
        let image = data.schema.image.or(ImageShape::square(data.width())).ok_or_else(unknown)?;
        let ImageShape { height, width, channels } = image;
        if channels > 4 {
            return Err(format!("a picture has at most 4 channels, not {channels}").into());
        }
        let scale = Self::scale(data);
        if data.files.is_some() && data.rows() == 1 {
            return Ok(Self::of_one(data, 0, image, scale));
        }
        let zoom = (TILE_SIDE / height.max(width)).max(1);
        let across = across.clamp(1, data.rows().max(1));
        let (tile_height, tile_width) = (height * zoom + GAP, width * zoom + GAP);
        let shape = ImageShape {
            height: data.rows().div_ceil(across) * tile_height + GAP,
            width: across * tile_width + GAP,
            channels,
        };
        if shape.cells() > MAX_BYTES {
            return Err(format!(
                "{} images are too many for one picture; write .npy, or ask for fewer",
                data.rows()
            )
            .into());
        }
        let (mut pixels, mut row) = (vec![GAP_SHADE; shape.cells()], vec![0.0; data.width()]);
        for index in 0..data.rows() {
            data.copy_row(index, &mut row);
            let (top, left) =
                (index / across * tile_height + GAP, index % across * tile_width + GAP);
            for y in 0..height * zoom {
                let line = &mut pixels[((top + y) * shape.width + left) * channels..]
                    [..width * zoom * channels];
                for (at, byte) in line.iter_mut().enumerate() {
                    let value =
                        row[(y / zoom * width + at / channels / zoom) * channels + at % channels];
                    *byte = shade(value, scale);
                }
            }
        }
        Ok(Self { pixels, shape })
    }

    pub fn write_png(&self, out: impl Write) -> io::Result<()> {
        write_png(&self.pixels, self.shape, out)
    }
}

/// It compresses as it writes, and so holds no second copy of a large image.
pub fn write_png(pixels: &[u8], shape: ImageShape, out: impl Write) -> io::Result<()> {
    use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let colour = [Grayscale, GrayscaleAlpha, Rgb, Rgba].into_iter().nth(shape.channels - 1);
    let mut encoder = png::Encoder::new(out, shape.width as u32, shape.height as u32);
    encoder.set_color(colour.ok_or_else(|| io::Error::other("a picture has at most 4 channels"))?);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    let mut stream = writer.stream_writer_with_size(1 << 16)?;
    stream.write_all(pixels)?;
    stream.finish()?;
    Ok(writer.finish()?)
}

fn shade(value: f64, [black, white]: [f64; 2]) -> u8 {
    (255.0 * (value - black) / (white - black)).round() as u8
}
