//! Files of labels.

use dgm_core::memory;

use super::source::Source;
use super::{Content, Problem, open};

/// One label for each line or element. An empty line is an unlabelled row.
pub fn read(source: &Source, rows: usize) -> Result<Vec<String>, Problem> {
    let mut labels: Vec<String> = match open(source)? {
        Content::Array(array) => {
            if array.width() != 1 {
                return Err(format!("it has {} columns, but labels have one", array.width()).into());
            }
            array.labels_in(0)
        }
        Content::Text(whole) => {
            let text = String::from_utf8(memory::read_to_end(whole)?)
                .map_err(|_| "it is not UTF-8 text; save it as that")?;
            memory::claim(64 * text.lines().count() + text.len())?;
            text.lines().map(|line| line.trim().trim_matches('"').into()).collect()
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
    Ok(labels)
}
