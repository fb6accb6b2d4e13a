//! Which cells of a row are shown in training, and which are predicted.

use dgm_core::{Context, Real};

use super::Table;
use super::column::Cell;

/// For each cell of some rows: what the network is shown, and the cell's weight in the loss.
pub struct Masks {
    pub shown: Vec<Cell>,
    pub weights: Vec<f64>,
}

impl<T: Real> Table<T> {
    /// Hides k cells of each row, with k uniform on 1..=d, and gives each the weight d / k.
    pub(super) fn draw_masks(&self, cells: &[Cell], context: &mut Context<T>) -> Masks {
        let width = self.columns.len();
        let mut weights = Vec::with_capacity(cells.len());
        for noise in context.uniform(width + 1).values().chunks_exact(width + 1) {
            let limit = noise[((noise[width].widen() * width as f64) as usize).min(width - 1)];
            let hidden = noise[..width].iter().map(|&noise| noise <= limit);
            let weight =
                width as f64 / hidden.clone().filter(|&is_hidden| is_hidden).count() as f64;
            weights.extend(hidden.map(|is_hidden| if is_hidden { weight } else { 0.0 }));
        }
        let show =
            |(&cell, &weight): (&Cell, &f64)| if weight > 0.0 { Cell::Unknown } else { cell };
        Masks { shown: cells.iter().zip(&weights).map(show).collect(), weights }
    }
}
