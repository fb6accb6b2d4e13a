//! Binary arrays: NumPy's `.npy` and `.npz`, and the IDX format of MNIST.

use std::io::{Cursor, Read};

use dgm_core::ndarray::{Array2, ArrayD};
use ndarray_npy::npy::header::Header;
use ndarray_npy::{ReadNpyExt, ReadableElement};
use zip::ZipArchive;

use super::{MAX_CELLS, Problem};
use crate::{Data, Decimals, ImageShape, Schema, Values};

pub fn npy(source: &str, mut reader: impl Read) -> Result<Data, Problem> {
    let header = Header::from_reader(&mut reader)
        .map_err(|error| format!("its .npy header is damaged: {error}"))?;
    let descriptor = header.type_descriptor.as_string().map_or("records", String::as_str);
    let unsupported = || {
        format!("its elements are of type `{descriptor}`; save it as integers, float32 or float64")
    };
    let kind = descriptor.trim_start_matches(['<', '>', '|']);
    let size = kind
        .get(1..)
        .and_then(|size| size.parse().ok())
        .filter(|&size| size <= 8)
        .ok_or_else(unsupported)?;
    // Read first, so that a header cannot make us allocate more than the file holds.
    let (layout, body) = (Layout::of(&header.shape)?, read_body(reader, &header.shape, size)?);
    let head = header.to_bytes()?;
    let file = head.as_slice().chain(body.as_slice());
    let reals = match kind {
        "u1" => return Ok(layout.of_bytes(source, elements(file, layout, |byte: u8| byte)?)),
        "b1" => return Ok(layout.of_bytes(source, elements::<bool, u8>(file, layout, u8::from)?)),
        "i1" => elements::<i8, f64>(file, layout, f64::from),
        "u2" => elements::<u16, f64>(file, layout, f64::from),
        "i2" => elements::<i16, f64>(file, layout, f64::from),
        "u4" => elements::<u32, f64>(file, layout, f64::from),
        "i4" => elements::<i32, f64>(file, layout, f64::from),
        "u8" => elements(file, layout, |value: u64| value as f64),
        "i8" => elements(file, layout, |value: i64| value as f64),
        "f4" => elements::<f32, f64>(file, layout, f64::from),
        "f8" => elements(file, layout, |value: f64| value),
        _ => Err(unsupported().into()),
    };
    Ok(layout.of_reals(source, reals?))
}

/// The archive's only array or else the one called `X`, with `y` as its labels if it has that.
pub fn npz(source: &str, mut reader: impl Read) -> Result<Data, Problem> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    let mut archive = ZipArchive::new(Cursor::new(bytes))
        .map_err(|cause| format!("it is a damaged zip archive ({cause})"))?;
    let names =
        (0..archive.len()).map(|index| Ok(archive.by_index_raw(index)?.name()?.to_string()));
    let names = names.collect::<Result<Vec<_>, Problem>>()?;
    let arrays = Vec::from_iter(names.iter().filter_map(|name| name.strip_suffix(".npy")));
    let named = |wanted: &str| arrays.iter().find(|name| name.eq_ignore_ascii_case(wanted));
    let mut read = |name: &str| npy(source, archive.by_name(&format!("{name}.npy"))?);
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

fn elements<A: ReadableElement + Copy, B>(
    file: impl Read,
    layout: Layout,
    convert: fn(A) -> B,
) -> Result<Array2<B>, Problem> {
    let in_row_order = ArrayD::<A>::read_npy(file)?.iter().copied().map(convert).collect();
    Ok(Array2::from_shape_vec(layout.matrix, in_row_order)?)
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
    let (layout, body) = (Layout::of(&shape)?, read_body(reader, &shape, size)?);
    if kind == 0x08 {
        return Ok(layout.of_bytes(source, Array2::from_shape_vec(layout.matrix, body)?));
    }
    Ok(layout.of_reals(
        source,
        Array2::from_shape_vec(layout.matrix, body.chunks_exact(size).map(decode).collect())?,
    ))
}

fn read_body(reader: impl Read, shape: &[usize], element_size: usize) -> Result<Vec<u8>, Problem> {
    let (expected, mut body) = (shape.iter().product::<usize>() * element_size, Vec::new());
    match reader.take(expected as u64 + 1).read_to_end(&mut body)? {
        found if found < expected => Err(format!(
            "it is cut short: shape {shape:?} needs {expected} bytes, and it has {found}"
        )
        .into()),
        found if found > expected => {
            Err(format!("it has more bytes than its shape {shape:?} accounts for").into())
        }
        _ => Ok(body),
    }
}

/// An array's axes as rows, and perhaps images.
#[derive(Clone, Copy)]
struct Layout {
    matrix: (usize, usize),
    image: Option<ImageShape>,
}

impl Layout {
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
        Ok(Self { matrix: (shape[0], shape[1..].iter().product()), image })
    }

    fn of_bytes(self, source: &str, bytes: Array2<u8>) -> Data {
        let schema =
            Schema { image: self.image, ..Schema::plain(bytes.ncols(), Decimals::Exactly(0)) };
        Data::unchecked(source, schema, Values::Bytes(bytes))
    }

    fn of_reals(self, source: &str, reals: Array2<f64>) -> Data {
        let mut data = Data::of_array(source, reals);
        data.schema.image = self.image;
        data
    }
}
