//! Reading a file as text, and not as a table.

use std::io::Read;

use dgm_core::memory;

use super::Problem;
use super::source::{Source, decode_text};
use crate::text::too_long;
use crate::{Data, MAX_CELLS, TextMode};

/// The text keeps the buffer that it was read into, so that memory holds it once.
pub(super) fn read(source: &Source, mode: TextMode) -> Result<Data, Problem> {
    let mut bytes = memory::read_to_end(decode_text(source.open()?.1).take(MAX_CELLS as u64 + 1))?;
    match bytes.len() {
        0 => return Err("it is empty".into()),
        length if length > MAX_CELLS => return Err(too_long().into()),
        _ => unify_line_ends(&mut bytes),
    }
    if mode == TextMode::Lines && !bytes.ends_with(b"\n") {
        bytes.push(b'\n');
    }
    bytes.shrink_to_fit();
    let all = String::from_utf8(bytes).map_err(|error| {
        let (valid, rest) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
        format!(
            "line {line} is not valid UTF-8, at the byte {:#04X}; save the file as UTF-8",
            rest[0]
        )
    })?;
    let ends = match mode {
        TextMode::Lines => {
            let mut ends = memory::vec_with_capacity(all.matches('\n').count())?;
            ends.extend(all.match_indices('\n').map(|(place, _)| place as u32 + 1));
            ends
        }
        TextMode::Whole => vec![all.len() as u32],
    };
    Ok(Data::of_text(&source.name, mode, all, ends))
}

/// `\r\n` and a lone `\r` become `\n`.
fn unify_line_ends(bytes: &mut Vec<u8>) {
    let mut follows_return = false;
    bytes.retain_mut(|byte| {
        let is_kept = !(follows_return && *byte == b'\n');
        follows_return = *byte == b'\r';
        if follows_return {
            *byte = b'\n';
        }
        is_kept
    });
}
