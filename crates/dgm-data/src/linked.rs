//! Labels as keys: of the sequence that a row is a step of, or of a parent and its children in other tables.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::identity::{Forms, Keys};
use crate::read::shown;
use crate::{Data, Identifies, Result, StandIn};

/// A column of whole numbers gains a `.0` in a program that holds it as reals.
fn bare(key: &str) -> &str {
    key.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(key)
}

impl Data {
    fn key_name(&self) -> String {
        self.schema
            .label_column
            .as_ref()
            .map_or("key".into(), |column| format!("`{}`", column.name))
    }

    fn describe_line(&self, row: usize) -> String {
        self.line_of(row).map_or_else(|| self.describe_row(row), |line| format!("line {line}"))
    }

    /// Each row's key, or `None` for a gap. `NA` is one only among numbers.
    fn row_keys(&self) -> Result<impl Iterator<Item = Option<&str>>> {
        let labels = self.labels.as_ref().ok_or_else(|| self.error("it has no column of keys"))?;
        let gaps = &self.schema.gaps;
        let are_numbers =
            labels.iter().all(|key| gaps.among_numbers(key) || key.parse::<f64>().is_ok());
        let is_gap = move |key: &str| {
            if are_numbers { gaps.among_numbers(key) } else { gaps.among_text(key, true) }
        };
        Ok(labels.iter().map(move |key| (!is_gap(key)).then(|| bare(key))))
    }

    /// The number of each row's sequence, from zero in the order of their first rows. Rows with one label are one
    /// sequence, and so are all rows if there are no labels. It fails at a label that is a gap.
    pub fn sequence_numbers(&self) -> Result<Vec<usize>> {
        if self.labels.is_none() {
            return Ok(vec![0; self.rows()]);
        }
        let mut numbers = HashMap::new();
        let number = |(row, key): (usize, Option<_>)| {
            let key = key.ok_or_else(|| {
                let (line, name) = (self.describe_line(row), self.key_name());
                self.error(format!(
                    "{line} has no {name}, and every row needs one; fill it in, or remove the row"
                ))
            })?;
            let next = numbers.len();
            Ok(*numbers.entry(key).or_insert(next))
        };
        self.row_keys()?.enumerate().map(number).collect()
    }

    /// The same rows as the parents of those of `child`. The labels of both are their keys, so read each with
    /// [`Label::Column`](crate::Label::Column). A child whose key no parent has is left out, with a [note](Self::notes).
    pub fn with_child(mut self, child: Self) -> Result<Self> {
        let (numbers, name) = (self.sequence_numbers()?, self.key_name());
        let parents = self.parents_of(&child)?;
        if let Some(row) = (0..self.rows()).find(|&row| numbers[row] != row) {
            let (first, second) = (self.describe_line(numbers[row]), self.describe_line(row));
            let key = shown(&self.labels().expect("keys")[row]);
            return Err(self.error(format!(
                "{first} and {second} both have the {name} `{key}`, and a parent's key must be its own; is this the table of children?"
            )));
        }
        let (rows, parents): (Vec<_>, Vec<_>) = parents
            .into_iter()
            .enumerate()
            .filter_map(|(row, parent)| Some((row, parent?)))
            .unzip();
        if let Some(first) = (0..child.rows()).find(|&row| rows.get(row) != Some(&row)) {
            let (count, line) = (child.rows() - rows.len(), child.describe_line(first));
            if rows.is_empty() {
                return Err(child
                    .error(format!("none of its rows has any {name} that {} has", self.source)));
            }
            self.notes.push(format!(
                "{} has rows with no parent, as {} lacks their {name}: {count} left out, the first at {line}",
                child.source, self.source
            ));
        }
        self.notes.extend(child.notes.iter().cloned());
        let child = if rows.len() < child.rows() { child.select_rows(&rows) } else { child };
        let child = child.with_keys_of(&self, &parents);
        self.children.push(child.into());
        Ok(self)
    }

    /// The tables whose rows belong to these. Where these are a selection, they also have the children of the others.
    pub fn children(&self) -> &[Arc<Self>] {
        &self.children
    }

    /// The same rows with no children.
    #[must_use]
    pub fn without_children(self) -> Self {
        Self { children: Vec::new(), ..self }
    }

    /// For each row of `child`, which of these rows has its key.
    pub fn parents_of(&self, child: &Self) -> Result<Vec<Option<usize>>> {
        let rows = HashMap::<_, _>::from_iter(
            self.row_keys()?.zip(0..).filter_map(|(key, row)| Some((key?, row))),
        );
        Ok(child.row_keys()?.map(|key| rows.get(key?).copied()).collect())
    }

    /// The same rows, which are also of the people that these `rows` of `other` are of.
    #[must_use]
    pub fn with_keys_of(mut self, other: &Self, rows: &[usize]) -> Self {
        assert_eq!(rows.len(), self.rows(), "a row of `other` for each");
        self.keys.extend(other.keys.iter().map(|keys| keys.select(rows)));
        self
    }

    /// The same rows, each of which is of the one of these `people`, whatever its columns say.
    #[must_use]
    pub fn with_people(self, people: &[usize]) -> Self {
        assert_eq!(people.len(), self.rows(), "a person for each row");
        let cells = people.iter().map(|&person| person as f64).collect();
        let keys =
            Keys { name: "person".into(), identifies: Identifies::People, is_label: false, cells };
        Self { keys: vec![keys], ..self }
    }

    /// The form of what samples have in place of the labels, unless those are numbers that identify nobody.
    pub fn label_stand_in(&self) -> Option<StandIn> {
        let (labels, mut forms) = (self.labels()?, Forms::default());
        labels.iter().for_each(|label| forms.push(bare(label)));
        let identifies = self.keys.iter().any(|keys: &Keys| keys.is_label);
        (identifies || labels.iter().any(|label| label.parse::<f64>().is_err()))
            .then(|| forms.stand_in())
    }

    /// The name of its file, without folders, `.gz` or extension.
    pub fn table_name(&self) -> String {
        let stem = Path::new(self.source.strip_suffix(".gz").unwrap_or(&self.source)).file_stem();
        stem.map_or("table".into(), |stem| stem.to_string_lossy().into())
    }
}
