//! Files of labels.

use std::io::Read;

use super::{Problem, decode_text, peek};
use crate::Data;

/// One label for each line or element. An empty line is an unlabelled row.
pub fn read(source: &str, reader: impl Read, rows: usize) -> Result<Vec<String>, Problem> {
    let (magic, whole) = peek(reader)?;
    let mut labels: Vec<String> = if magic.starts_with(b"\x93NUM") || magic.starts_with(&[0, 0]) {
        let array = Data::from_reader(source, whole)?;
        if array.width() != 1 {
            return Err(format!("it has {} columns, but labels have one", array.width()).into());
        }
        array.column(0).iter().map(f64::to_string).collect()
    } else {
        let mut text = String::new();
        decode_text(whole).read_to_string(&mut text)?;
        text.lines().map(|line| line.trim().trim_matches('"').into()).collect()
    };
    while labels.len() > rows && labels.last().is_some_and(String::is_empty) {
        labels.pop();
    }
    // A header is one line more, and a word that is no row's label.
    if labels.len() == rows + 1
        && labels[0].parse::<f64>().is_err()
        && !labels[1..].contains(&labels[0])
    {
        labels.remove(0);
    }
    Ok(labels)
}
