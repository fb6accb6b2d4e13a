//! The header of NumPy's `.npy` format: a Python dictionary, after a version and a length.

use std::io::{self, Read, Write};

use super::Problem;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses a header of over 10,000 bytes.
const MAX_BYTES: u64 = 1 << 16;
/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

pub struct Header {
    /// The type of the elements, such as `<f4`.
    pub descr: String,
    /// Whether the first axis varies fastest.
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Header {
    pub fn read(mut reader: impl Read) -> Result<Self, Problem> {
        let damaged = "its .npy header is damaged";
        let mut take = |count: u64| -> Result<Vec<u8>, Problem> {
            let mut bytes = Vec::new();
            let is_whole = reader.by_ref().take(count).read_to_end(&mut bytes)? as u64 == count;
            if is_whole { Ok(bytes) } else { Err("its .npy header is cut short".into()) }
        };
        let length = match take(8)?.strip_prefix(MAGIC) {
            Some([1, 0]) => take(2)?,
            Some([2 | 3, 0]) => take(4)?,
            _ => return Err(format!("{damaged}, or of a version after 3").into()),
        };
        let length = length.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
        if length > MAX_BYTES {
            return Err(format!("{damaged}: it claims {length} bytes").into());
        }
        Ok(Self::parse(&String::from_utf8_lossy(&take(length)?)).ok_or(damaged)?)
    }

    fn parse(text: &str) -> Option<Self> {
        let text = String::from_iter(text.split_whitespace()).replace('"', "'");
        let after = |key: &str| Some(text.split_once(&format!("'{key}':"))?.1);
        let descr = match after("descr")? {
            fields if fields.starts_with('[') => "records",
            plain => plain.strip_prefix('\'')?.split_once('\'')?.0,
        };
        let fortran_order = match after("fortran_order")?.split([',', '}']).next()? {
            "True" => true,
            "False" => false,
            _ => return None,
        };
        let lengths = after("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
        // Python 2 ended long integers with `L`.
        let shape = lengths.map(|length| length.trim_end_matches('L').parse().ok());
        Some(Self { descr: descr.into(), fortran_order, shape: shape.collect::<Option<_>>()? })
    }

    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let Self { descr, fortran_order, shape } = self;
        let order = if *fortran_order { "True" } else { "False" };
        let shape = String::from_iter(shape.iter().map(|length| format!("{length}, ")));
        let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape})}}");
        let start = MAGIC.len() + 4;
        let length = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
        out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
        writeln!(out, "{text:0$}", length - 1)
    }
}
