//! Rows that validation must hold out together.

use std::sync::OnceLock;

use dgm_data::Data;

/// Each row's person, worked out when it is first asked for.
#[derive(Default)]
pub(crate) struct Groups(OnceLock<Option<Vec<usize>>>);

impl Groups {
    /// `data` must be the same on every call.
    pub fn of(&self, data: &Data, row: usize) -> Option<usize> {
        Some(self.0.get_or_init(|| data.people().groups().map(Vec::from)).as_ref()?[row])
    }
}
