//! Holding back the text that fewer than five people have.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use dgm_core::marginal::MIN_PEOPLE;
use dgm_data::{Data, Notation, OTHER};

use crate::People;

/// Rows of which a model may keep any text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Protected<'a> {
    /// The rows, with [`OTHER`] in place of each rare value.
    pub data: Cow<'a, Data>,
    /// What was pooled, in sentences for the user.
    pub notes: Vec<String>,
}

impl<'a> People<'a> {
    /// The rows with each text that fewer than five people have pooled into [`OTHER`]. That goes for a table's
    /// labels too, if the model keeps `labels`.
    pub fn protect(&self, labels: bool) -> Protected<'a> {
        let (data, schema) = (self.data, self.data.schema());
        let mut protected = Protected { data: Cow::Borrowed(data), notes: Vec::new() };
        if self.keeps_rare {
            return protected;
        }
        let note = |place: &str, rare: usize, cells: usize| {
            let values = if rare == 1 { "value" } else { "values" };
            let rows = if cells == 1 { "row" } else { "rows" };
            (rare > 0).then(|| format!(
                "{place} has {rare} {values} that fewer than {MIN_PEOPLE} people have, in {cells} {rows}, pooled as `{OTHER}`"
            ))
        };
        for (place, column) in schema.columns.iter().enumerate() {
            let Notation::Category(levels) = &column.notation else { continue };
            let common = self.common_levels(data.cells(place), levels.names.len());
            if !common.contains(&false) {
                continue;
            }
            let is_kept = |&level: &usize| common[level] && levels.names[level] != OTHER;
            let kept = Vec::from_iter((0..levels.names.len()).filter(is_kept));
            let is_rare = |cell: &f64| !cell.is_nan() && !is_kept(&(*cell as usize));
            let rare = Vec::from_iter(data.cells(place).filter(is_rare).map(f64::to_bits));
            protected.data.to_mut().pool(place, &kept, !rare.is_empty());
            let count = HashSet::<_>::from_iter(&rare).len();
            protected.notes.extend(note(&schema.describe_column(place), count, rare.len()));
        }
        // The classes of pictures, and the numbers of classes in a file of their own, are nobody's text.
        let is_text =
            |label: &String| schema.label_column.is_some() || label.parse::<i64>().is_err();
        if let Some(labels) = data.labels().filter(|_| labels && schema.image.is_none()) {
            let mut numbers = HashMap::new();
            let cells = Vec::from_iter(labels.iter().map(|label| {
                let next = numbers.len() as f64;
                if label.is_empty() || !is_text(label) {
                    f64::NAN
                } else {
                    *numbers.entry(label).or_insert(next)
                }
            }));
            let common = self.common_levels(cells.iter().copied(), numbers.len());
            let is_rare = |&row: &usize| !cells[row].is_nan() && !common[cells[row] as usize];
            let rare = Vec::from_iter((0..cells.len()).filter(is_rare));
            if !rare.is_empty() {
                let mut labels = labels.to_vec();
                rare.iter().for_each(|&row| labels[row] = OTHER.into());
                let pooled = protected.data.into_owned().with_labels(labels);
                protected.data = Cow::Owned(pooled.expect("a label for each row"));
            }
            let count = common.iter().filter(|&&is_common| !is_common).count();
            protected.notes.extend(note("the column of labels", count, rare.len()));
        }
        protected
    }
}
