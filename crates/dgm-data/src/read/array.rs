//! Binary arrays: NumPy's `.npy`, and the IDX format of MNIST.

use std::fs::File;
use std::io::{Read, Take};

use bytemuck::Pod;
use dgm_core::memory;
use dgm_core::ndarray::{ArrayViewD, ShapeBuilder};

use super::npy::Header;
use super::{MAX_MAPPED_CELLS, MAX_ROW_CELLS, Problem, shown};
use crate::matrix::{HEAP_BYTES, MatrixBuilder};
use crate::{Column, Data, Decimals, ImageShape, Matrix, Schema, Values};

/// Elements are converted this many at a time, so that the file's bytes are never all in memory.
const STRETCH: usize = 1 << 16;

/// `file` is given if it holds just what `reader` does.
pub fn npy(source: &str, reader: impl Read, file: Option<File>) -> Result<Data, Problem> {
    let mut reader = reader.take(u64::MAX);
    read(source, &Header::read(&mut reader)?, reader, file)
}

/// Two zero bytes, the element type, the number of axes, and each length; all big-endian.
pub fn idx(source: &str, reader: impl Read, file: Option<File>) -> Result<Data, Problem> {
    let mut reader = reader.take(u64::MAX);
    let mut word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| bytes).map_err(|_| "its IDX header is cut short")
    };
    let [_, _, kind, axes] = word()?;
    let descr = match kind {
        0x08 => "|u1",
        0x09 => "|i1",
        0x0b => ">i2",
        0x0c => ">i4",
        0x0d => ">f4",
        0x0e => ">f8",
        _ => return Err("it is not CSV, .npy or IDX".into()),
    };
    let shape = (0..axes)
        .map(|_| Ok(u32::from_be_bytes(word()?) as usize))
        .collect::<Result<_, Problem>>()?;
    read(source, &Header { descr: descr.into(), fortran_order: false, shape }, reader, file)
}

/// The rest of the file, which must be the elements that `header` describes. The limit that `reader` has left tells where they begin.
fn read(
    source: &str,
    header: &Header,
    reader: Take<impl Read>,
    file: Option<File>,
) -> Result<Data, Problem> {
    let (axes, offset) = (Axes::of(&header.shape)?, u64::MAX - reader.limit());
    let cells = axes.matrix.0 * axes.matrix.1;
    // A large file whose elements are of this size is used where it lies.
    let mappable = |size: usize| {
        let is_whole = |file: &&File| {
            file.metadata().is_ok_and(|own| own.len() == offset + (cells * size) as u64)
        };
        file.as_ref()
            .filter(|_| cells * size > HEAP_BYTES && offset.is_multiple_of(size as u64))
            .filter(is_whole)
    };
    let of_reals = |reals| Ok::<_, Problem>(Data::of_array(source, axes.arrange(header, reals)?));
    macro_rules! reals {
        ($element:ty) => {
            of_reals(elements(reader, header, &axes, |bytes| {
                <$element>::from_le_bytes(bytes) as f64
            })?)?
        };
    }
    let of_bytes = |bytes| -> Result<Data, Problem> {
        let schema = Schema::plain(axes.matrix.1, Decimals::Exactly(0));
        Ok(Data::unchecked(source, schema, Values::Bytes(axes.arrange(header, bytes)?)))
    };
    let is_native = header.descr.starts_with('>') == cfg!(target_endian = "big");
    let mut data = match header.descr.trim_start_matches(['<', '>', '|']) {
        "u1" => of_bytes(match mappable(1) {
            Some(file) => Matrix::of_file(file, offset, axes.matrix)?,
            None => elements(reader, header, &axes, |[byte]| byte)?,
        })?,
        "b1" => of_bytes(elements(reader, header, &axes, |[byte]| byte.min(1))?)?,
        "i1" => reals!(i8),
        "u2" => reals!(u16),
        "i2" => reals!(i16),
        "u4" => reals!(u32),
        "i4" => reals!(i32),
        "u8" => reals!(u64),
        "i8" => reals!(i64),
        "f4" => reals!(f32),
        "f8" => match mappable(8).filter(|_| is_native) {
            Some(file) => of_reals(Matrix::of_file(file, offset, axes.matrix)?)?,
            None => reals!(f64),
        },
        _ => {
            let descr = shown(&header.descr);
            return Err(format!(
                "its elements are of type `{descr}`; save it as integers, float32 or float64"
            )
            .into());
        }
    };
    data.schema.image = axes.image;
    if let Some(image) = axes.image.filter(|_| axes.channels_first) {
        let shape = &header.shape;
        data.notes.push(format!("its shape {shape:?} has channels first: the images are {image}"));
    }
    Ok(data)
}

/// Elements of `SIZE` bytes, in the file's order. `decode` takes little-endian bytes.
fn elements<const SIZE: usize, B: Pod>(
    mut reader: impl Read,
    Header { descr, shape, .. }: &Header,
    axes: &Axes,
    decode: impl Fn([u8; SIZE]) -> B,
) -> Result<Matrix<B>, Problem> {
    let (count, mut bytes) = (shape.iter().product::<usize>(), Vec::new());
    let mut cells = MatrixBuilder::new(0)?;
    for done in (0..count).step_by(STRETCH) {
        let wanted = SIZE * STRETCH.min(count - done);
        bytes.clear();
        if reader.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted {
            let (needed, found) = (count * SIZE, done * SIZE + bytes.len());
            return Err(format!(
                "it is cut short: shape {shape:?} needs {needed} bytes, and it has {found}"
            )
            .into());
        }
        // Not before, so that a header alone reserves nothing.
        if done == 0 {
            cells = MatrixBuilder::new(count)?;
        }
        let (stretch, _) = bytes.as_chunks_mut::<SIZE>();
        if descr.starts_with('>') {
            stretch.iter_mut().for_each(|element| element.reverse());
        }
        cells.extend(stretch.iter().map(|&element| decode(element)))?;
    }
    match reader.read(&mut [0])? {
        0 => cells.finish(axes.matrix),
        _ => Err(format!("it has more bytes than its shape {shape:?} accounts for").into()),
    }
}

/// An array's axes as rows, and perhaps images.
struct Axes {
    matrix: (usize, usize),
    image: Option<ImageShape>,
    channels_first: bool,
}

impl Axes {
    fn of(shape: &[usize]) -> Result<Self, Problem> {
        if shape.contains(&0) {
            return Err("it has no rows of data".into());
        }
        if shape.iter().fold(1_usize, |cells, &length| cells.saturating_mul(length))
            > MAX_MAPPED_CELLS
        {
            return Err(format!(
                "its shape {shape:?} is past the limit of {MAX_MAPPED_CELLS} cells"
            )
            .into());
        }
        let image = |height, width, channels| Some(ImageShape { height, width, channels });
        let (image, channels_first) = match *shape {
            [_] | [_, _] => (None, false),
            [_, height, width] | [_, 1, height, width] => (image(height, width, 1), false),
            [_, height, width, channels @ ..=4] => (image(height, width, channels), false),
            [_, channels @ ..=4, height, width] => (image(height, width, channels), true),
            _ => return Err(format!("its shape is {shape:?}; it must be rows × columns, or images × height × width × channels, with at most 4 channels").into()),
        };
        match shape[1..].iter().product() {
            width @ ..=MAX_ROW_CELLS => {
                memory::claim(width * size_of::<Column>())?;
                Ok(Self { matrix: (shape[0], width), image, channels_first })
            }
            _ => Err(format!(
                "its shape {shape:?} is past the limit of {MAX_ROW_CELLS} values in a row"
            )
            .into()),
        }
    }

    /// The file's `cells` row by row, with channels last.
    fn arrange<B: Pod>(&self, header: &Header, cells: Matrix<B>) -> Result<Matrix<B>, Problem> {
        if !header.fortran_order && !self.channels_first {
            return Ok(cells);
        }
        let shape = header.shape.clone().set_f(header.fortran_order);
        let mut array = ArrayViewD::from_shape(shape, cells.as_slice().expect("the file's order"))?;
        if self.channels_first {
            array = array.permuted_axes(vec![0, 2, 3, 1]);
        }
        Matrix::collect(self.matrix, array.iter().copied())
    }
}
