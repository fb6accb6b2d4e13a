//! One file of an image, as upright bytes of grey or RGB.

use std::fs::File;
use std::io::Cursor;
use std::path::Path;

use dgm_core::memory;
use image::codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder};
use image::metadata::Orientation;
use image::{
    AnimationDecoder, DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage, Rgba,
    RgbaImage,
};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{bytestream::ZCursor, options::DecoderOptions};

use super::{MAX_PHOTO_PIXELS, MAX_ROW_CELLS, Problem};
use crate::Size;

/// How every file of a folder is read.
#[derive(Clone, Copy)]
pub struct Treatment {
    /// What it is resized and cropped to, if anything.
    pub size: Option<Size>,
    /// The value of 16 bits that becomes 255.
    pub white: u16,
    /// Whether what is transparent is missing. Otherwise it shows a white page.
    pub finds_gaps: bool,
}

pub struct Photo {
    /// `None` where a pixel is missing.
    pub pixels: Vec<Option<[u8; 3]>>,
    /// Its height and width before any resizing.
    pub own_size: [usize; 2],
    /// Its largest value, if it is of 16 bits.
    pub peak: Option<u16>,
    pub has_more_frames: bool,
}

/// A file whose header has been read.
struct Opened<D> {
    decoder: D,
    format: ImageFormat,
    orientation: Orientation,
    /// Whether it is stored on its side.
    is_turned: bool,
    /// Its height and width, upright.
    size: [usize; 2],
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("it is damaged, cut short or of a rare kind ({cause})")
}

fn open(bytes: &[u8]) -> Result<Opened<impl ImageDecoder>, Problem> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};

    let format = image::guess_format(bytes).map_err(|_| "it is not an image of a known format")?;
    let mut decoder =
        ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    match u64::from(height) * u64::from(width) {
        0 => return Err("it has no pixels".into()),
        pixels if pixels > MAX_PHOTO_PIXELS as u64 => {
            return Err(format!(
                "it is {height}x{width}, past the limit of {MAX_PHOTO_PIXELS} pixels in a file"
            )
            .into());
        }
        _ => {}
    }
    let orientation = decoder.orientation().map_err(damaged)?;
    let is_turned = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
    let size =
        if is_turned { [width, height] } else { [height, width] }.map(|length| length as usize);
    Ok(Opened { decoder, format, orientation, is_turned, size })
}

/// The height and the width of the image in `file`, upright.
pub fn size(file: &Path) -> Result<[usize; 2], Problem> {
    Ok(open(&memory::read_to_end(File::open(file)?)?)?.size)
}

pub fn too_large([height, width]: [usize; 2]) -> String {
    format!(
        "it is {height}x{width}, past the limit of {MAX_ROW_CELLS} values in an image; shrink the images"
    )
}

/// A [`Photo`] as the decoder gives it. Its alpha is the weight of its colours.
pub struct Decoded {
    pub image: DynamicImage,
    own_size: [usize; 2],
    peak: Option<u16>,
    has_more_frames: bool,
}

/// The first frame of `file`.
pub fn read(file: &Path, treatment: Treatment) -> Result<Photo, Problem> {
    let Decoded { image, own_size, peak, has_more_frames } =
        decode(file, treatment, MAX_ROW_CELLS)?;
    let unweighted = |&Rgba([red, green, blue, weight]): &Rgba<u8>| {
        let level = |value: u8| (f32::from(value) * 255.0 / f32::from(weight)).round() as u8;
        (weight >= 128).then(|| [red, green, blue].map(level))
    };
    Ok(Photo {
        pixels: image.into_rgba8().pixels().map(unweighted).collect(),
        own_size,
        peak,
        has_more_frames,
    })
}

/// One that is not to be resized may have `most` pixels.
pub fn decode(file: &Path, treatment: Treatment, most: usize) -> Result<Decoded, Problem> {
    let bytes = memory::read_to_end(File::open(file)?)?;
    let Opened { decoder, format, orientation, is_turned, size: own_size } = open(&bytes)?;
    if treatment.size.is_none() && own_size[0] * own_size[1] > most {
        return Err(too_large(own_size).into());
    }
    memory::claim((decoder.total_bytes() as usize).saturating_add(4 * own_size[0] * own_size[1]))?;
    let image = match (format, decoder.dimensions()) {
        (ImageFormat::Jpeg, (width, height)) => {
            let pixels = jpeg(&bytes).map_err(damaged)?;
            RgbImage::from_raw(width, height, pixels).ok_or_else(|| damaged("no RGB"))?.into()
        }
        _ => DynamicImage::from_decoder(decoder).map_err(damaged)?,
    };
    let floats = image.as_flat_samples_f32().map_or(&[][..], |flat| flat.samples);
    if let Some(value) = floats.iter().find(|value| !(0.0..=1.0).contains(*value)) {
        return Err(format!(
            "it has the value {value}, but floating-point images run from 0 to 1; save them as .npy"
        )
        .into());
    }
    let (mut image, peak) = in_bytes(image, treatment);
    if let Some(size) = treatment.size {
        // Turning the small copy is far quicker than turning the photo.
        image = if is_turned { size.turned() } else { size }.fill(image);
    }
    image.apply_orientation(orientation);
    Ok(Decoded {
        image,
        own_size,
        peak,
        has_more_frames: has_more_frames(&bytes, format).map_err(damaged)?,
    })
}

/// The image in 8 bits, and its largest value if it was in 16. Each pixel is opaque or else all zeros, so that a
/// missing one lends its neighbours no colour when it is resized.
fn in_bytes(image: DynamicImage, treatment: Treatment) -> (DynamicImage, Option<u16>) {
    let (mut image, peak) = match image {
        DynamicImage::ImageLuma8(_) | DynamicImage::ImageRgb8(_) => return (image, None),
        _ if image.color().bytes_per_pixel() != 2 * image.color().channel_count() => {
            (image.into_rgba8(), None)
        }
        _ => {
            let (deep, white) = (image.into_rgba16(), treatment.white);
            let whites = [white, white, white, u16::MAX].map(f64::from);
            let level =
                |x, y, c: usize| (255.0 * f64::from(deep[(x, y)][c]) / whites[c]).round() as u8;
            let pixel = |x, y| Rgba([0, 1, 2, 3].map(|c| level(x, y, c)));
            let visible = deep.pixels().filter(|pixel| pixel[3] > 0);
            let peak = visible.flat_map(|pixel| &pixel.0[..3]).copied().max();
            (RgbaImage::from_fn(deep.width(), deep.height(), pixel), peak)
        }
    };
    for Rgba(pixel) in image.pixels_mut().filter(|pixel| pixel[3] < 255) {
        let [red, green, blue, alpha] = *pixel;
        let on_white = |value: u8| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8;
        *pixel = match (treatment.finds_gaps, alpha) {
            (true, ..128) => [0; 4],
            (true, _) => [red, green, blue, 255],
            (false, _) => [on_white(red), on_white(green), on_white(blue), 255],
        };
    }
    (image.into(), peak)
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
