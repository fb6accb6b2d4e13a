//! One network of the ensemble.

use dgm_core::nn::Dense;
use dgm_core::{Activation, Context, Init, Param, Real, Result, Var, module};

use super::TableConfig;
use super::column::{Cell, Column};

/// h + down(relu(up h)).
struct Block<T: Real> {
    up: Dense<T>,
    down: Dense<T>,
}

module!(Block { up: "up", down: "down" });

/// A residual network from the cells that are shown to the outputs of every column.
pub struct Member<T: Real> {
    first: Dense<T>,
    blocks: Vec<Block<T>>,
    /// `[outputs, hidden]`, so that one column's weights are together.
    last: Param<T>,
    bias: Param<T>,
    dropout: f64,
}

module!(Member { first: "first", blocks: "blocks", last: "last", bias: "bias" });

impl<T: Real> Member<T> {
    pub fn new(config: &TableConfig, columns: &[Column], init: &mut Init) -> Result<Self> {
        let (hidden, Column { inputs, outputs, .. }) = (config.hidden, &columns[columns.len() - 1]);
        let mut first = Dense::new(inputs.end, hidden, Activation::Identity, init)?;
        first.weight = init.uniform([inputs.end, hidden], (1.5 / columns.len() as f64).sqrt())?;
        let mut block = |_| {
            let mut down = Dense::new(hidden, hidden, Activation::Identity, init)?;
            down.weight.0 = &*down.weight * 0.3;
            Ok(Block { up: Dense::new(hidden, hidden, Activation::Relu, init)?, down })
        };
        let blocks = (0..config.blocks).map(&mut block).collect::<Result<_>>()?;
        let (last, bias) = (init.zeros([outputs.end, hidden])?, init.zeros([outputs.end])?);
        Ok(Self { first, blocks, last, bias, dropout: config.dropout })
    }

    /// The first layer, `[n, hidden]`, for rows of `cells`.
    pub fn see(&self, columns: &[Column], cells: &[Cell]) -> Var<T> {
        let width = self.first.weight.rows();
        let mut inputs = Var::zeros([cells.len() / columns.len(), width]);
        let rows = inputs.values_mut().chunks_exact_mut(width);
        for (inputs, cells) in rows.zip(cells.chunks_exact(columns.len())) {
            for (column, &cell) in columns.iter().zip(cells) {
                column.show(cell, &mut inputs[column.inputs.clone()]);
            }
        }
        self.first.apply(&inputs)
    }

    /// What one column's `cells`, one for each row, add to the first layer.
    pub fn see_column(
        &self,
        column: &Column,
        cells: impl ExactSizeIterator<Item = Cell>,
    ) -> Var<T> {
        let mut inputs = Var::zeros([cells.len(), column.inputs.len()]);
        let rows = inputs.values_mut().chunks_exact_mut(column.inputs.len());
        rows.zip(cells).for_each(|(inputs, cell)| column.show(cell, inputs));
        inputs.matmul(&self.first.weight.slice(0, column.inputs.clone()))
    }

    fn top(&self, first: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.blocks.iter().fold(first.clone(), |h, Block { up, down }| {
            &h + down.apply(&context.dropout(&up.apply(&h), self.dropout))
        })
    }

    /// The outputs of every column, from the first layer.
    pub fn predict(&self, first: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.top(first, context).matmul_transposed(&self.last) + &*self.bias
    }

    /// The outputs of one column, from the first layer.
    pub fn predict_column(&self, first: &Var<T>, column: &Column) -> Var<T> {
        let [last, bias] =
            [&self.last, &self.bias].map(|weights| weights.slice(0, column.outputs.clone()));
        self.top(first, &mut Context::at(0, 0..first.rows())).matmul_transposed(&last) + bias
    }
}
