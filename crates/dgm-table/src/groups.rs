//! Rows that validation must hold out together.

use std::sync::OnceLock;

use dgm_data::Data;

use crate::People;

/// Each row's person, worked out when it is first asked for.
#[derive(Default)]
pub struct Groups(OnceLock<Option<Vec<usize>>>);

impl Groups {
    /// The person of `row`, if some people have several rows. `data` must be the same on every call.
    pub fn of(&self, data: &Data, row: usize) -> Option<usize> {
        Some(self.0.get_or_init(|| People::of(data).groups().map(Vec::from)).as_ref()?[row])
    }
}
