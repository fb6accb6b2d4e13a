//! Reading no more of a file than is needed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::SafeTensors;

use super::{METADATA_KEY, TRAINING_PREFIX};
use crate::memory;

/// The length of the header, and its first character.
const OPENING: usize = 9;

/// The longest header that safetensors allows.
const LONGEST_HEADER: u64 = 100_000_000;

/// Whether `path` is a regular file whose header has a model's metadata, be the rest damaged or not.
pub fn is_model_file(path: &Path) -> bool {
    let key = format!(r#""{METADATA_KEY}":"#);
    let has_key = |header: Vec<u8>| header.windows(key.len()).any(|text| text == key.as_bytes());
    // Opening a pipe would wait for a writer.
    path.is_file() && read_header(path).is_ok_and(has_key)
}

/// Empty unless the file is safetensors.
fn read_header(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut opening) = (File::open(path)?, [0; OPENING]);
    file.read_exact(&mut opening)?;
    let [length @ .., first] = opening;
    match u64::from_le_bytes(length) {
        length @ 1..=LONGEST_HEADER if first == b'{' => memory::read_to_end(file.take(length - 1)),
        _ => Ok(Vec::new()),
    }
}

/// The bytes of a file, or only its first few if those show that it is not safetensors.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut opening) = (File::open(path)?, Vec::new());
    Read::take(&mut file, OPENING as u64).read_to_end(&mut opening)?;
    match opening.last() {
        Some(b'{') => memory::read_to_end(opening.as_slice().chain(file)),
        _ => Ok(opening),
    }
}

/// The bytes of a file, with zeros for its training state. Those are never touched, and so cost nothing.
pub fn read_but_training(path: &Path) -> io::Result<Vec<u8>> {
    if !is_model_file(path) {
        return read(path);
    }
    let (mut file, mut opening) = (File::open(path)?, [0; 8]);
    file.read_exact(&mut opening)?;
    let length = file.metadata()?.len() as usize;
    memory::claim(length).map_err(io::Error::other)?;
    let mut bytes = vec![0; length];
    let header_end = (u64::from_le_bytes(opening) as usize).saturating_add(8).min(length);
    file.rewind()?;
    file.read_exact(&mut bytes[..header_end])?;
    // A damaged header is reported when the bytes are parsed.
    let tensors = SafeTensors::read_metadata(&bytes).ok().map(|(_, metadata)| metadata);
    let tensors = tensors.iter().flat_map(|all| all.tensors());
    for (_, tensor) in tensors.filter(|(name, _)| !name.starts_with(TRAINING_PREFIX)) {
        let (start, end) = tensor.data_offsets;
        file.seek(SeekFrom::Start((header_end + start) as u64))?;
        file.read_exact(&mut bytes[header_end + start..header_end + end])?;
    }
    Ok(bytes)
}
