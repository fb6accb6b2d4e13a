//! Files of images, as bytes of grey or RGB.

use std::fs::File;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use dgm_core::memory;
use image::codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder};
use image::{AnimationDecoder, DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{bytestream::ZCursor, options::DecoderOptions};

use super::folder::{Contents, check_cells, note};
use super::{MAX_ROW_CELLS, Problem};
use crate::{Decimals, Error, ImageShape, Result, Schema};

/// The brightest values of 8, 10, 12, 14 and 16 bits, all of which are stored in 16.
const WHITES: [u16; 5] = [255, 1023, 4095, 16_383, u16::MAX];

/// Images of 16 bits are scaled as those of `like` were, or else by the depth that they use.
pub fn read(files: &[PathBuf], like: Option<&Schema>) -> Result<Contents> {
    let mut white = like.and_then(|like| like.white).unwrap_or(u16::MAX);
    let (mut contents, peak) = read_scaled(files, white)?;
    let Some(peak) = peak else { return Ok(contents) };
    if let Some(&used) = WHITES.iter().find(|&&used| peak <= used && used < white && like.is_none())
    {
        drop(contents);
        (contents, white) = (read_scaled(files, used)?.0, used);
    }
    contents.schema.white = Some(white);
    let clipped = if peak > white { ", and all above it," } else { "" };
    contents.notes.push(format!(
        "images of 16 bits, with values up to {peak}, are rescaled to 8: {white}{clipped} becomes 255"
    ));
    Ok(contents)
}

/// And the largest value in any image of 16 bits. Images are grey if every pixel of every file is.
fn read_scaled(files: &[PathBuf], white: u16) -> Result<(Contents, Option<u16>)> {
    let (mut bytes, mut channels, mut size) = (Vec::new(), 0, None);
    let (mut peak, mut animated) = (None, Vec::new());
    for file in files {
        let (image, has_more) =
            decode(file).map_err(|problem| Error::new(file.display(), problem))?;
        animated.extend(has_more.then_some(file));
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
        let (pixels, own_peak) = pixels(image, white);
        peak = peak.max(own_peak);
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
    let schema =
        Schema { image: Some(image), ..Schema::plain(image.cells(), Decimals::Exactly(0)) };
    let notes = Vec::from_iter(note(&animated, "read only to the first of several frames"));
    Ok((Contents { schema, bytes, clips: None, notes }, peak))
}

fn too_large([height, width]: [u32; 2]) -> String {
    format!(
        "it is {height}x{width}, past the limit of {MAX_ROW_CELLS} values in an image; shrink the images"
    )
}

/// The pixels in RGB, and the largest value of an image of 16 bits, in which `white` becomes 255.
fn pixels(image: DynamicImage, white: u16) -> (Vec<[u8; 3]>, Option<u16>) {
    // What is transparent shows the white page behind it.
    let on_white = |[red, green, blue, alpha]: [u8; 4]| {
        [red, green, blue]
            .map(|value| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8)
    };
    if image.color().bytes_per_pixel() != 2 * image.color().channel_count() {
        return (image.into_rgba8().pixels().map(|pixel| on_white(pixel.0)).collect(), None);
    }
    let (image, whites) = (image.into_rgba16(), [white, white, white, u16::MAX].map(f64::from));
    let pixels = image.pixels().map(|pixel| {
        on_white([0, 1, 2, 3].map(|c| (255.0 * f64::from(pixel[c]) / whites[c]).round() as u8))
    });
    let visible = image.pixels().filter(|pixel| pixel[3] > 0);
    let peak = visible.flat_map(|pixel| &pixel.0[..3]).copied().max();
    (pixels.collect(), peak)
}

/// The first frame of a file, upright, and whether there are more.
fn decode(file: &Path) -> Result<(DynamicImage, bool), Problem> {
    let bytes = memory::read_to_end(File::open(file)?)?;
    let format = image::guess_format(&bytes).map_err(|_| "it is not an image of a known format")?;
    let damaged = |cause: Problem| format!("it is damaged, cut short or of a rare kind ({cause})");
    let reader = ImageReader::with_format(Cursor::new(&bytes), format);
    let mut decoder = reader.into_decoder().map_err(|cause| damaged(cause.into()))?;
    let (width, height) = decoder.dimensions();
    if width == 0 || height == 0 {
        return Err("it has no pixels".into());
    }
    if u64::from(height) * u64::from(width) > MAX_ROW_CELLS as u64 {
        return Err(too_large([height, width]).into());
    }
    let upright = || {
        let orientation = decoder.orientation()?;
        let mut image = match format {
            ImageFormat::Jpeg => {
                RgbImage::from_raw(width, height, jpeg(&bytes)?).ok_or("no RGB")?.into()
            }
            _ => DynamicImage::from_decoder(decoder)?,
        };
        image.apply_orientation(orientation);
        Ok((image, has_more_frames(&bytes, format)?))
    };
    let (image, has_more) = upright().map_err(damaged)?;
    let floats = image.as_flat_samples_f32().map_or(&[][..], |flat| flat.samples);
    match floats.iter().find(|value| !(0.0..=1.0).contains(*value)) {
        Some(value) => Err(format!(
            "it has the value {value}, but floating-point images run from 0 to 1; save them as .npy"
        )
        .into()),
        None => Ok((image, has_more)),
    }
}

/// The pixels in RGB. The `image` crate would make up any that are missing.
fn jpeg(bytes: &[u8]) -> Result<Vec<u8>, Problem> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    // Stray bytes among the headers are common, and change no pixel.
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers()?;
    decoder.set_options(options.set_strict_mode(true));
    Ok(decoder.decode()?)
}

fn has_more_frames(bytes: &[u8], format: ImageFormat) -> Result<bool, Problem> {
    let bytes = Cursor::new(bytes);
    Ok(match format {
        ImageFormat::Png => PngDecoder::new(bytes)?.is_apng()?,
        ImageFormat::Gif => GifDecoder::new(bytes)?.into_frames().nth(1).transpose()?.is_some(),
        ImageFormat::Tiff => tiff::decoder::Decoder::new(bytes)?.more_images(),
        ImageFormat::WebP => WebPDecoder::new(bytes)?.has_animation(),
        _ => false,
    })
}
