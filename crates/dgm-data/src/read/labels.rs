//! Files of labels.

use dgm_core::memory;

use super::source::Source;
use super::{Columns, Content, Problem, open_file};
use crate::Data;

/// One label for each line, element or one-hot row. An empty line is an unlabelled row.
pub fn read(source: &Source, rows: usize) -> Result<Vec<String>, Problem> {
    let mut labels: Vec<String> = match open_file(source, Columns::default())? {
        Content::Array(array) => of_array(&array.read(Columns::default())?)?,
        Content::Text(whole) => {
            let text = String::from_utf8(memory::read_to_end(whole)?)
                .map_err(|_| "it is not UTF-8 text; save it as that")?;
            memory::claim(64 * text.split(['\n', '\r']).count() + text.len())?;
            let end = if text.contains('\n') { '\n' } else { '\r' };
            text.split_terminator(end).map(|line| line.trim().trim_matches('"').into()).collect()
        }
        _ => {
            return Err(
                "labels come from .npy, IDX or text, or from a column of the rows' own table"
                    .into(),
            );
        }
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
    Ok(one_hot_lines(&labels).unwrap_or(labels))
}

/// The labels in `array`, if it has a class for each of so many `rows`.
pub fn classes(array: &Data, rows: usize) -> Result<Vec<String>, Problem> {
    if array.rows() != rows {
        return Err(format!("it has {} rows, not {rows}", array.rows()).into());
    }
    if array.cells(0).any(|value| !value.is_nan() && value.fract() != 0.0) {
        return Err("it has real values, not classes".into());
    }
    of_array(array)
}

fn of_array(array: &Data) -> Result<Vec<String>, Problem> {
    let width = array.width();
    if width == 1 {
        return Ok(array.labels_in(0));
    }
    let mut row = vec![0.0; width];
    let class = |index| {
        array.copy_row(index, &mut row);
        one_hot(&row).ok_or_else(|| {
            let row = array.describe_row(index);
            format!(
                "it has {width} columns, but labels have one or are one-hot, which {row} is not"
            )
        })
    };
    Ok((0..array.rows()).map(class).collect::<Result<_, _>>()?)
}

/// The classes, if the lines that are not empty are one-hot and of one width.
fn one_hot_lines(lines: &[String]) -> Option<Vec<String>> {
    let mut width = None;
    let class = |line: &String| {
        let cells = line.split([',', ';', '\t', ' ', '"']).filter(|cell| !cell.is_empty());
        let row = cells.map(|cell| cell.parse().ok()).collect::<Option<Vec<f64>>>()?;
        let fits = row.is_empty() || row.len() == *width.get_or_insert(row.len().max(2));
        one_hot(&row).filter(|_| fits)
    };
    lines.iter().map(class).collect()
}

/// The place of the only 1 among zeros, from 0. A row of gaps is unlabelled.
fn one_hot(row: &[f64]) -> Option<String> {
    let mut hot = row.iter().enumerate().filter(|&(_, &value)| value != 0.0);
    match (hot.next(), hot.next()) {
        (Some((class, 1.0)), None) => Some(class.to_string()),
        _ => row.iter().all(|value| value.is_nan()).then(String::new),
    }
}
