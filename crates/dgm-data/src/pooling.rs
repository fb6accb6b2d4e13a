//! Merging a category's values into one.

use std::borrow::Cow;

use crate::{Data, Levels, Notation, OTHER, Schema, Values};

impl Data {
    /// Leaves the category at `place` with the levels that are `kept`, which must be in order, and then with
    /// [`OTHER`] if it has any `others`.
    pub fn pool(&mut self, place: usize, kept: &[usize], others: bool) {
        let name = self.schema.name(place);
        for (own, column) in self.schema.columns.iter_mut().enumerate() {
            match &mut column.notation {
                Notation::Category(levels) if own == place => {
                    let names = kept.iter().map(|&level| levels.names[level].clone());
                    let names = names.chain(others.then(|| OTHER.into())).collect();
                    let ranks =
                        kept.iter().filter_map(|&level| levels.ranks.get(level).copied()).collect();
                    *levels = Levels { names, ranks, pooled: others, ..*levels };
                }
                Notation::Date(pattern) => {
                    for (_, lists) in
                        pattern.offsets.sites.iter_mut().filter(|(site, _)| *site == name)
                    {
                        *lists = kept
                            .iter()
                            .map(|&level| lists.get(level).cloned().unwrap_or_default())
                            .collect();
                    }
                }
                _ => {}
            }
        }
        self.values.renumber(place, |level| kept.binary_search(&level).unwrap_or(kept.len()));
    }

    /// Rows that [match](Self::matching) `schema`, with [`OTHER`] for each value that it has pooled, or has never seen
    /// where it pools any.
    pub fn pooled_like<'a>(mut rows: Cow<'a, Self>, schema: &Schema) -> Cow<'a, Self> {
        for (place, column) in schema.columns.iter().enumerate() {
            if let Notation::Category(levels @ Levels { pooled: true, .. }) = &column.notation
                && rows.schema.columns[place].notation != column.notation
            {
                let rows = rows.to_mut();
                rows.schema.columns[place].notation.clone_from(&column.notation);
                rows.values
                    .renumber(place, |level| level.min(levels.names.len().saturating_sub(1)));
            }
        }
        rows
    }
}

impl Values {
    /// Changes each level in a column to another that is no higher than the highest.
    pub(crate) fn renumber(&mut self, place: usize, new: impl Fn(usize) -> usize) {
        match self {
            Self::Bytes(bytes) => {
                bytes.column_mut(place).mapv_inplace(|level| new(level.into()) as u8)
            }
            Self::Reals(reals) => reals.column_mut(place).mapv_inplace(|level| {
                if level.is_nan() { level } else { new(level as usize) as f64 }
            }),
        }
    }
}
