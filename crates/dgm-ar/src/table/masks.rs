//! Which cells of a row are shown in training, and which are predicted.

use dgm_core::{Context, Real};

use super::Table;
use super::column::{Cell, Column};

/// Where a mask follows an order, this share of the row's weight goes to the next cell.
const NEXT: f64 = 0.25;
/// A level is weighed as if it had at least this much of an even share of its column, and at most so many times its own.
const RARE: f64 = 0.15;
const MOST_STRESS: f64 = 10.0;

/// For each cell of some rows: what the network is shown, and the cell's weight in the loss.
pub struct Masks {
    pub shown: Vec<Cell>,
    pub weights: Vec<f64>,
}

impl<T: Real> Table<T> {
    /// Hides k of the d cells of each row, with k uniform on 1..=d, and gives each the weight d / k.
    ///
    /// A share of the rows hide the last k of one of the `member`'s orders. Samples and likelihoods use only those
    /// conditionals, and a sharp law among several columns is learned far sooner if it is always asked for one way.
    pub(super) fn draw_masks(
        &self,
        member: usize,
        cells: &[Cell],
        context: &mut Context<T>,
    ) -> Masks {
        let (width, free) = (self.columns.len(), &self.graph.free);
        let mut masks = Masks { shown: cells.to_vec(), weights: vec![0.0; cells.len()] };
        let rows = masks.shown.chunks_exact_mut(width).zip(masks.weights.chunks_exact_mut(width));
        let noise = context.uniform(width + 1);
        let orders = (member..self.orders()).step_by(self.members.len());
        let orders = Vec::from_iter(orders.map(|order| self.order(order)));
        let (picks, mut random) = (context.uniform(1), Vec::new());
        let noises = noise.values().chunks_exact(width + 1).zip(picks.values());
        for ((shown, weights), (noise, pick)) in rows.zip(noises) {
            let place = ((noise[width].widen() * free.len() as f64) as usize).min(free.len() - 1);
            let pick = pick.widen() / self.config.in_order * orders.len() as f64;
            let (hidden, next) = match orders.get(pick as usize) {
                Some(order) => (&order[place..], NEXT),
                None => {
                    random.clear();
                    random
                        .extend(free.iter().filter(|&&column| noise[column] <= noise[free[place]]));
                    (&random[..], 0.0)
                }
            };
            let weight = (1.0 - next) * free.len() as f64 / hidden.len() as f64;
            for step in hidden.iter().flat_map(|&column| self.graph.route(column)) {
                (shown[step], weights[step]) = (Cell::Unknown, weight);
            }
            self.graph.route(hidden[0]).for_each(|step| weights[step] += next * free.len() as f64);
            for &column in hidden {
                let is_given_away =
                    |set: &Vec<usize>| set.iter().all(|&other| shown[other].has_value());
                if !self.columns[column].has_gaps
                    && self.graph.links[column].determined_by.iter().any(is_given_away)
                {
                    weights[column] = 0.0;
                }
            }
        }
        self.show_first_stages(cells, noise.values(), &mut masks);
        // Steps have so many columns that most would show some rare level.
        if context.is_training() && self.config.conditions == 0 {
            self.stress_rare_levels(&mut masks);
        }
        masks
    }

    /// Weighs a row more if it shows a rare level, which could not otherwise outweigh the decay of its weights. No
    /// conditional is biased by that, as the weight depends only on what is shown.
    fn stress_rare_levels(&self, masks: &mut Masks) {
        let width = self.columns.len();
        let even = Vec::from_iter(
            self.columns
                .iter()
                .map(|column| column.counts.iter().sum::<f64>() / column.counts.len() as f64),
        );
        for (shown, weights) in
            masks.shown.chunks_exact(width).zip(masks.weights.chunks_exact_mut(width))
        {
            let stress = |((cell, column), even): ((&Cell, &Column), &f64)| match *cell {
                Cell::Slot(slot) => RARE * even / column.counts[column.output_of(slot)],
                _ => 1.0,
            };
            let most = shown.iter().zip(&*self.columns).zip(&even).map(stress).fold(1.0, f64::max);
            weights.iter_mut().for_each(|weight| *weight *= most.min(MOST_STRESS));
        }
    }

    /// The parts of a date are drawn one after another, so half of the hidden dates show their first few. Those give
    /// away that the date is there, and so it is not predicted itself, unless it is still open after them all.
    fn show_first_stages(&self, cells: &[Cell], noise: &[T], masks: &mut Masks) {
        let width = self.columns.len();
        for &column in &self.graph.free {
            let parts = self.graph.stages(column);
            let Some(&first) = parts.first() else { continue };
            let stays_open = self.graph.links[parts[parts.len() - 1]].is_partial;
            for (row, start) in (0..cells.len()).step_by(width).enumerate() {
                let u = 2.0 * noise[row * (width + 1) + first].widen() - 1.0;
                if u > 0.0 && masks.weights[start + first] > 0.0 {
                    let count = (u * parts.len().saturating_sub(1).max(1) as f64).ceil() as usize;
                    for &part in &parts[..count] {
                        (masks.shown[start + part], masks.weights[start + part]) =
                            (cells[start + part], 0.0);
                    }
                    masks.weights[start + column] *= f64::from(stays_open);
                    // Otherwise a row that shows no parts would be likelier to have a gap than a new row is.
                    if cells[start + column] == Cell::Gap {
                        masks.shown[start + column] = Cell::Gap;
                    }
                }
            }
        }
    }
}
