//! One network of the ensemble.

use std::ops::Range;

use dgm_core::nn::Dense;
use dgm_core::{Activation, Context, Init, Param, Real, Result, Var, module};

use super::TableConfig;
use super::column::{Cell, Column, EMBEDDING};

/// Added to a mean square, so that a state near zero is not blown up.
const FLOOR: f64 = 0.01;

/// h + down(relu(up h)) or, with a gate, h + down(silu(up x) · gate x) for x = h / rms(h) (Shazeer, 2020).
struct Block<T: Real> {
    up: Dense<T>,
    gate: Option<Dense<T>>,
    down: Dense<T>,
}

module!(Block { up: "up", gate: "gate", down: "down" });

impl<T: Real> Block<T> {
    fn new(config: &TableConfig, init: &mut Init) -> Result<Self> {
        let hidden = config.hidden;
        // Three matrices of two thirds the width cost what two do.
        let (units, activation) = match config.gated {
            true => ((2 * hidden).div_ceil(3), Activation::Silu),
            false => (hidden, Activation::Relu),
        };
        let mut down = Dense::new(units, hidden, Activation::Identity, init)?;
        down.weight.0 = &*down.weight * 0.3;
        let up = Dense::new(hidden, units, activation, init)?;
        let gate = config.gated.then(|| Dense::new(hidden, units, Activation::Identity, init));
        Ok(Self { up, gate: gate.transpose()?, down })
    }

    fn units(&self, h: &Var<T>) -> Var<T> {
        let Some(gate) = &self.gate else { return self.up.apply(h) };
        let squares = h.square().sum_each_row().reshape([h.rows(), 1]);
        let x = h / squares.affine(1.0 / h.columns() as f64, FLOOR).sqrt();
        self.up.apply(&x) * gate.apply(&x)
    }
}

/// A residual network from the cells that are shown to the outputs of every column.
pub struct Member<T: Real> {
    first: Dense<T>,
    /// `[levels, EMBEDDING]`, for the levels that share an output.
    embedding: Option<Param<T>>,
    /// `[conditions, hidden]`, if rows have a condition.
    condition: Option<Param<T>>,
    blocks: Vec<Block<T>>,
    /// `[outputs, hidden]`, so that one column's weights are together.
    last: Param<T>,
    bias: Param<T>,
    /// What each row of `last` is multiplied by, `[outputs, 1]`, unless all are by 1.
    gains: Option<Var<T>>,
    dropout: f64,
}

module!(Member {
    first: "first",
    embedding: "embedding",
    condition: "condition",
    blocks: "blocks",
    last: "last",
    bias: "bias"
});

/// A cluster with under this share of the cells is rare, and its output then has this gain.
const RARE: f64 = 0.02;
const GAIN: f64 = 6.0;

/// A rare cluster may be all that a rare level has. Its output seldom has a gradient, so it must move further each
/// time, or a component that leaks into the next cluster takes its place.
fn gains<T: Real>(config: &TableConfig, columns: &[Column]) -> Option<Var<T>> {
    let rare =
        Vec::from_iter(columns.iter().filter(|own| !own.outputs.is_empty()).flat_map(|column| {
            let clusters = column.clusters.iter().zip(column.outputs.start + column.components..);
            clusters.filter(|(cluster, _)| cluster.log_mass < RARE.ln()).map(|(_, output)| output)
        }));
    let has_levels = columns.iter().any(|column| !column.counts.is_empty());
    let gain = |output: usize| if rare.binary_search(&output).is_ok() { GAIN } else { 1.0 };
    (config.show_clusters && has_levels && !rare.is_empty())
        .then(|| Var::from_fn([columns[columns.len() - 1].outputs.end, 1], gain))
}

impl<T: Real> Member<T> {
    pub fn new(config: &TableConfig, columns: &[Column], init: &mut Init) -> Result<Self> {
        let (hidden, Column { inputs, outputs, embedded, .. }) =
            (config.hidden, &columns[columns.len() - 1]);
        let mut first = Dense::new(inputs.end, hidden, Activation::Identity, init)?;
        let variance = if config.gated { 0.3 } else { 1.5 } / columns.len() as f64;
        first.weight = init.uniform([inputs.end, hidden], variance.sqrt())?;
        let blocks = (0..config.blocks).map(|_| Block::new(config, init)).collect::<Result<_>>()?;
        let (last, bias) = (init.zeros([outputs.end, hidden])?, init.zeros([outputs.end])?);
        let embedding = (embedded.end > 0).then(|| init.zeros([embedded.end, EMBEDDING]));
        let (embedding, dropout) = (embedding.transpose()?, config.dropout);
        let condition = (config.conditions > 0).then(|| {
            init.uniform([config.conditions, hidden], (0.1 / config.conditions as f64).sqrt())
        });
        let (condition, gains) = (condition.transpose()?, gains(config, columns));
        Ok(Self { first, embedding, condition, blocks, last, bias, gains, dropout })
    }

    /// The weights of some of the `outputs`.
    fn last(&self, outputs: Range<usize>) -> Var<T> {
        let own = self.last.slice(0, outputs.clone());
        self.gains.as_ref().map_or(own.clone(), |gains| own * gains.slice(0, outputs))
    }

    /// The first layer, `[n, hidden]`, for rows of `cells` with any `condition`.
    pub fn see(&self, columns: &[Column], cells: &[Cell], condition: Option<&Var<T>>) -> Var<T> {
        let width = self.first.weight.rows();
        let mut inputs = Var::zeros([cells.len() / columns.len(), width]);
        let rows = inputs.values_mut().chunks_exact_mut(width);
        for (inputs, cells) in rows.zip(cells.chunks_exact(columns.len())) {
            for (column, &cell) in columns.iter().zip(cells) {
                column.show(cell, &mut inputs[column.inputs.clone()]);
            }
        }
        let of_condition =
            condition.zip(self.condition.as_ref()).map(|(x, weight)| x.matmul(weight));
        let first =
            of_condition.into_iter().fold(self.first.apply(&inputs), |first, more| first + more);
        columns.iter().enumerate().fold(first, |first, (index, column)| {
            self.embed(first, column, cells.iter().skip(index).step_by(columns.len()).copied())
        })
    }

    /// What one column's `cells`, one for each row, add to the first layer.
    pub fn see_column(
        &self,
        column: &Column,
        cells: impl ExactSizeIterator<Item = Cell>,
    ) -> Var<T> {
        let cells = Vec::from_iter(cells);
        let mut inputs = Var::zeros([cells.len(), column.inputs.len()]);
        let rows = inputs.values_mut().chunks_exact_mut(column.inputs.len());
        rows.zip(&cells).for_each(|(inputs, &cell)| column.show(cell, inputs));
        let first = inputs.matmul(&self.first.weight.slice(0, column.inputs.clone()));
        self.embed(first, column, cells.into_iter())
    }

    /// `first`, with the embeddings of those of one column's `cells` that have any.
    fn embed(&self, first: Var<T>, column: &Column, cells: impl Iterator<Item = Cell>) -> Var<T> {
        let Some(table) = self.embedding.as_ref().filter(|_| !column.embedded.is_empty()) else {
            return first;
        };
        let places = Vec::from_iter(cells.map(|cell| column.place_in_embedding(cell)));
        let vectors = table.select(0, &places.iter().map(|place| place.unwrap_or(0)).collect());

        let is_there = Var::from_fn([places.len(), 1], |row| f64::from(places[row].is_some()));
        let start = column.inputs.start + column.counts.len();
        first + (vectors * is_there).matmul(&self.first.weight.slice(0, start..start + EMBEDDING))
    }

    fn top(&self, first: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.blocks.iter().fold(first.clone(), |h, block| {
            &h + block.down.apply(&context.dropout(&block.units(&h), self.dropout))
        })
    }

    /// The outputs of every column, from the first layer.
    pub fn predict(&self, first: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.top(first, context).matmul_transposed(&self.last(0..self.last.rows())) + &*self.bias
    }

    /// The outputs of every column as `[outputs, n]`, and the bias that they lack.
    pub fn predict_across(&self, first: &Var<T>, context: &mut Context<T>) -> (Var<T>, &Var<T>) {
        (self.last(0..self.last.rows()).matmul_transposed(&self.top(first, context)), &self.bias)
    }

    /// The outputs of one column, from the first layer.
    pub fn predict_column(&self, first: &Var<T>, column: &Column) -> Var<T> {
        let (last, bias) =
            (self.last(column.outputs.clone()), self.bias.slice(0, column.outputs.clone()));
        self.top(first, &mut Context::at(0, 0..first.rows())).matmul_transposed(&last) + bias
    }
}
