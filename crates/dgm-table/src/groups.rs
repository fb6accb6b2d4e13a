//! Rows that validation must hold out together.

use std::sync::OnceLock;

use dgm_data::Data;

use crate::{People, copies};

/// Each row's person, worked out when it is first asked for.
#[derive(Default)]
pub struct Groups {
    of_rows: OnceLock<Option<Vec<usize>>>,
    joins_copies: bool,
}

impl Groups {
    /// Where nobody has several rows, the copies of a row are one group. Held out apart, they would flatter the model.
    pub fn with_copies() -> Self {
        Self { joins_copies: true, ..Self::default() }
    }

    /// The group of `row`, if some groups have several rows. `data` must be the same on every call.
    pub fn of(&self, data: &Data, row: usize) -> Option<usize> {
        let copies = || self.joins_copies.then(|| copies::groups(data)).flatten();
        let find = || People::of(data).groups().map(Vec::from).or_else(copies);
        Some(self.of_rows.get_or_init(find).as_ref()?[row])
    }
}
