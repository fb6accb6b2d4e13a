//! An LSTM that reads tokens.

use ndarray::{ArrayView2, Axis};

use super::{Embedding, LstmCell, Memory};
use crate::{Init, Real, Result, Var, module};

/// An [`Embedding`] of each token, read by an [`LstmCell`].
#[derive(Clone, Debug)]
pub struct TokenLstm<T: Real = f32> {
    embedding: Embedding<T>,
    cell: LstmCell<T>,
}

module!(TokenLstm { embedding: "embedding", cell: "cell" });

impl<T: Real> TokenLstm<T> {
    /// A layer of `units`, for tokens below `symbols`. Each step reads a vector of `embedding`, and `extra` other numbers.
    pub fn new(
        symbols: usize,
        embedding: usize,
        extra: usize,
        units: usize,
        init: &mut Init,
    ) -> Result<Self> {
        Ok(Self {
            embedding: Embedding::new(symbols, embedding, 1.0, init)?,
            cell: LstmCell::new(embedding + extra + units, units, init)?,
        })
    }

    /// The memory of `rows` rows before their first step.
    pub fn start(&self, rows: usize) -> Memory<T> {
        Memory::zeros([rows, self.cell.units()])
    }

    /// The output after each of `tokens`: `[n, t]` to `[n, t, units]`. It goes on from `memory`, and updates it. Every step
    /// also reads `extra`, `[n, extra]`.
    pub fn read(
        &self,
        tokens: ArrayView2<usize>,
        extra: Option<&Var<T>>,
        memory: &mut Memory<T>,
    ) -> Var<T> {
        // With time first, a step's vectors are a slice that copies nothing.
        let vectors = self.embedding.embed(tokens.t());
        let [rows, size] = [tokens.len_of(Axis(0)), vectors.columns()];
        let step = |time: usize| {
            let vector = vectors.slice(0, time..time + 1).reshape([rows, size]);
            let reads = Vec::from_iter([&vector].into_iter().chain(extra).chain([&memory.hidden]));
            *memory = self.cell.step(&reads, &memory.cell);
            memory.hidden.reshape([rows, 1, self.cell.units()])
        };
        Var::concat_all((0..tokens.ncols()).map(step), 1)
    }
}
