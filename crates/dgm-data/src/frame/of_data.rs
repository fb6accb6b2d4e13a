//! Rows of numbers as typed cells.

use super::{Cell, Frame, Kind, Series, Stored, nanoseconds};
use crate::{Data, DatePattern, Notation};

impl Data {
    /// The rows, with each column in the type that it was [stored](crate::Column::stored) in, or else in one that suits it.
    pub fn frame(&self) -> Frame<'_> {
        let mut series = Vec::from_iter((0..self.width()).map(|place| self.series(place)));
        if let Some(column) = &self.schema.label_column {
            // Whole numbers are whole numbers, unless that would change how they are written.
            let is_number = |label: &String| {
                label.is_empty()
                    || label.parse().is_ok_and(|number: i64| number.to_string() == *label)
            };
            let labels = self.labels.as_deref().unwrap_or_default();
            let stored = column.stored.clone();
            let stored = stored.unwrap_or_else(|| {
                Stored::of(if labels.iter().all(is_number) { "l" } else { "u" })
            });
            let cell = |stored: Stored| {
                move |row: usize| match labels.get(row).filter(|label| !label.is_empty()) {
                    Some(label) => stored.adopt(Cell::Text(label.into())),
                    None => Cell::Gap,
                }
            };
            let labels = Series::new(column.name.clone(), Some(stored.clone()), cell(stored));
            series.insert(column.place.min(series.len()), labels);
        }
        Frame::new(self.rows(), self.schema.names.is_some(), series)
    }

    fn series(&self, place: usize) -> Series<'_> {
        let (name, column) = (self.schema.name(place), &self.schema.columns[place]);
        if let Some(text) = self.text() {
            return Series::new(name, Some(Stored::of("u")), |row| {
                Cell::Text(text.row(row).into())
            });
        }
        let stored = self.stored(place);
        let categories = match &column.notation {
            Notation::Category(levels) if stored.codes.is_some() => {
                levels.in_order().map(|name| stored.adopt(Cell::Text(name.into()))).collect()
            }
            _ => Vec::new(),
        };
        let cell = |stored: Stored| move |row| self.made(row, place, &stored);
        Series { categories, ..Series::new(name, Some(stored.clone()), cell(stored)) }
    }

    pub(crate) fn stored(&self, place: usize) -> Stored {
        let column = &self.schema.columns[place];
        column.stored.clone().unwrap_or_else(|| Stored::suiting(&column.notation))
    }

    /// A cell that a model has made, for a column of the type `stored`.
    pub(crate) fn made(&self, row: usize, place: usize, stored: &Stored) -> Cell<'_> {
        let (value, notation) = (self.cell(row, place), &self.schema.columns[place].notation);
        stored.adopt(match (notation, stored.kind()) {
            _ if value.is_nan() => Cell::Gap,
            (Notation::Id | Notation::Ignored, _) if value <= 0.0 => Cell::Gap,
            (Notation::Category(_), _)
            | (Notation::Date(_) | Notation::Duration(_), Kind::Time | Kind::Null) => {
                self.exact(row, place)
            }
            (Notation::Number(style), kind) if kind != Kind::Text => {
                Cell::Real(style.decimals.round(value))
            }
            (Notation::Date(pattern), _) => {
                Cell::Text(pattern.spell_at(value, self.site(row, pattern)).into())
            }
            _ => Cell::Text(self.schema.spell(place, value).into()),
        })
    }

    /// A cell as it is, in the type that its notation has.
    pub(crate) fn exact(&self, row: usize, place: usize) -> Cell<'_> {
        let value = self.cell(row, place);
        match &self.schema.columns[place].notation {
            _ if value.is_nan() => Cell::Gap,
            Notation::Number(_) => Cell::Real(value),
            Notation::Category(levels) => {
                levels.names.get(value as usize).map_or(Cell::Gap, |name| Cell::Text(name.into()))
            }
            Notation::Date(pattern) => pattern.cell(value, self.site(row, pattern)),
            Notation::Duration(_) => Cell::Duration(nanoseconds(value)),
            Notation::Id | Notation::Ignored => Cell::Gap,
        }
    }

    fn site(&self, row: usize, pattern: &DatePattern) -> Option<usize> {
        let level = self.cell(row, self.schema.site_column(pattern)?);
        (!level.is_nan()).then_some(level as usize)
    }
}
