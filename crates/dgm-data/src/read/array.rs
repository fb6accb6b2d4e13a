//! Binary arrays: NumPy's `.npy` and `.npz`, and the IDX format of MNIST.

use std::io::{Cursor, Read, Write};

use dgm_core::memory;
use dgm_core::ndarray::{Array2, ArrayD, ShapeBuilder};
use ndarray_npy::ReadableElement;
use ndarray_npy::npy::header::Header;
use zip::ZipArchive;

use super::source::check_expansion;
use super::{MAX_CELLS, MAX_ROW_CELLS, Problem};
use crate::{Column, Data, Decimals, ImageShape, Schema, Values};

/// Elements are converted this many at a time, so that the file's bytes are never all in memory.
const STRETCH: usize = 1 << 16;

pub fn npy(source: &str, mut reader: impl Read) -> Result<Data, Problem> {
    let header = Header::from_reader(&mut reader)
        .map_err(|error| format!("its .npy header is damaged: {error}"))?;
    let descriptor = header.type_descriptor.as_string().map_or("records", String::as_str);
    let unsupported = || {
        format!("its elements are of type `{descriptor}`; save it as integers, float32 or float64")
    };
    let kind = descriptor.trim_start_matches(['<', '>', '|']);
    let axes = Axes::of(&header.shape)?;
    macro_rules! read {
        ($element:ty, $convert:expr) => {
            elements::<$element, _>(reader, &header, &axes, $convert)?
        };
    }
    let reals = match kind {
        "u1" => return Ok(axes.of_bytes(source, read!(u8, |byte| byte))),
        "b1" => return Ok(axes.of_bytes(source, read!(bool, u8::from))),
        "i1" => read!(i8, f64::from),
        "u2" => read!(u16, f64::from),
        "i2" => read!(i16, f64::from),
        "u4" => read!(u32, f64::from),
        "i4" => read!(i32, f64::from),
        "u8" => read!(u64, |value| value as f64),
        "i8" => read!(i64, |value| value as f64),
        "f4" => read!(f32, f64::from),
        "f8" => read!(f64, |value| value),
        _ => return Err(unsupported().into()),
    };
    Ok(axes.of_reals(source, reals))
}

/// The archive's only array or else the one called `X`, with `y` as its labels if it has that.
pub fn npz(source: &str, reader: impl Read) -> Result<Data, Problem> {
    let mut archive = ZipArchive::new(Cursor::new(memory::read_to_end(reader)?))
        .map_err(|cause| format!("it is a damaged zip archive ({cause})"))?;
    let names =
        (0..archive.len()).map(|index| Ok(archive.by_index_raw(index)?.name()?.to_string()));
    let names = names.collect::<Result<Vec<_>, Problem>>()?;
    let arrays = Vec::from_iter(names.iter().filter_map(|name| name.strip_suffix(".npy")));
    let named = |wanted: &str| arrays.iter().find(|name| name.eq_ignore_ascii_case(wanted));
    let mut read = |name: &str| {
        let member = archive.by_name(&format!("{name}.npy"))?;
        let unpacked = member.size();
        check_expansion(member.compressed_size(), unpacked)?;
        npy(source, member.take(unpacked.saturating_add(1)))
    };
    match (&arrays[..], named("x"), named("y")) {
        ([], ..) => Err("it is a zip archive, such as .xlsx; save the rows as CSV".into()),
        (_, Some(rows), Some(labels)) => Ok(read(rows)?.with_labels(read(labels)?.labels_in(0))?),
        ([rows], ..) | (_, Some(rows), _) => read(rows),
        _ => {
            Err(format!("it has the arrays {}; name the one with the rows `X`", arrays.join(", "))
                .into())
        }
    }
}

fn elements<A: ReadableElement, B: Copy>(
    reader: impl Read,
    header: &Header,
    axes: &Axes,
    convert: fn(A) -> B,
) -> Result<Array2<B>, Problem> {
    let size = size_of::<A>();
    let mut cells = read_cells(reader, &header.shape, size, |bytes, cells| {
        let stretch = A::read_to_end_exact_vec(bytes, &header.type_descriptor, bytes.len() / size)?;
        cells.extend(stretch.into_iter().map(convert));
        Ok(())
    })?;
    if header.layout.is_fortran() {
        let by_columns = ArrayD::from_shape_vec(header.shape.clone().f(), cells)?;
        cells = memory::vec_with_capacity(by_columns.len())?;
        cells.extend(by_columns.iter().copied());
    }
    Ok(Array2::from_shape_vec(axes.matrix, cells)?)
}

/// Two zero bytes, the element type, the number of axes, and each length; all big-endian.
pub fn idx(source: &str, mut reader: impl Read) -> Result<Data, Problem> {
    let mut word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| bytes).map_err(|_| "its IDX header is cut short")
    };
    let [_, _, kind, axes] = word()?;
    let (size, decode): (usize, fn(&[u8]) -> f64) = match kind {
        0x08 => (1, |bytes| bytes[0].into()),
        0x09 => (1, |bytes| bytes[0].cast_signed().into()),
        0x0b => (2, |bytes| i16::from_be_bytes(bytes.as_chunks().0[0]).into()),
        0x0c => (4, |bytes| i32::from_be_bytes(bytes.as_chunks().0[0]).into()),
        0x0d => (4, |bytes| f32::from_be_bytes(bytes.as_chunks().0[0]).into()),
        0x0e => (8, |bytes| f64::from_be_bytes(bytes.as_chunks().0[0])),
        _ => return Err("it is not CSV, .npy or IDX".into()),
    };
    let shape = (0..axes)
        .map(|_| Ok(u32::from_be_bytes(word()?) as usize))
        .collect::<Result<Vec<_>, Problem>>()?;
    let axes = Axes::of(&shape)?;
    if kind == 0x08 {
        let bytes = read_cells(reader, &shape, 1, |bytes, cells| Ok(cells.write_all(bytes)?))?;
        return Ok(axes.of_bytes(source, Array2::from_shape_vec(axes.matrix, bytes)?));
    }
    let reals = read_cells(reader, &shape, size, |bytes, cells| {
        cells.extend(bytes.chunks_exact(size).map(decode));
        Ok(())
    })?;
    Ok(axes.of_reals(source, Array2::from_shape_vec(axes.matrix, reals)?))
}

/// The rest of the file, which must be elements of `size` bytes that fill `shape`.
fn read_cells<B>(
    mut reader: impl Read,
    shape: &[usize],
    size: usize,
    decode: impl Fn(&[u8], &mut Vec<B>) -> Result<(), Problem>,
) -> Result<Vec<B>, Problem> {
    let (count, mut cells, mut bytes) = (shape.iter().product::<usize>(), Vec::new(), Vec::new());
    while cells.len() < count {
        let wanted = size * STRETCH.min(count - cells.len());
        bytes.clear();
        if reader.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted {
            let (needed, found) = (count * size, cells.len() * size + bytes.len());
            return Err(format!(
                "it is cut short: shape {shape:?} needs {needed} bytes, and it has {found}"
            )
            .into());
        }
        // Not before, so that a header alone reserves nothing.
        if cells.is_empty() {
            cells = memory::vec_with_capacity(count)?;
        }
        decode(&bytes, &mut cells)?;
    }
    match reader.read(&mut [0])? {
        0 => Ok(cells),
        _ => Err(format!("it has more bytes than its shape {shape:?} accounts for").into()),
    }
}

/// An array's axes as rows, and perhaps images.
struct Axes {
    matrix: (usize, usize),
    image: Option<ImageShape>,
}

impl Axes {
    fn of(shape: &[usize]) -> Result<Self, Problem> {
        if shape.contains(&0) {
            return Err("it has no rows of data".into());
        }
        if shape.iter().fold(1_usize, |cells, &length| cells.saturating_mul(length)) > MAX_CELLS {
            return Err(
                format!("its shape {shape:?} is past the limit of {MAX_CELLS} cells").into()
            );
        }
        let image = match *shape {
            [_] | [_, _] => None,
            [_, height, width] | [_, 1, height, width] => Some(ImageShape { height, width, channels: 1 }),
            [_, height, width, channels @ ..=4] => Some(ImageShape { height, width, channels }),
            _ => return Err(format!("its shape is {shape:?}; it must be rows × columns, or images × height × width × channels").into()),
        };
        match shape[1..].iter().product() {
            width @ ..=MAX_ROW_CELLS => {
                memory::claim(width * size_of::<Column>())?;
                Ok(Self { matrix: (shape[0], width), image })
            }
            _ => Err(format!(
                "its shape {shape:?} is past the limit of {MAX_ROW_CELLS} values in a row"
            )
            .into()),
        }
    }

    fn of_bytes(&self, source: &str, bytes: Array2<u8>) -> Data {
        let schema =
            Schema { image: self.image, ..Schema::plain(bytes.ncols(), Decimals::Exactly(0)) };
        Data::unchecked(source, schema, Values::Bytes(bytes))
    }

    fn of_reals(&self, source: &str, reals: Array2<f64>) -> Data {
        let mut data = Data::of_array(source, reals);
        data.schema.image = self.image;
        data
    }
}
