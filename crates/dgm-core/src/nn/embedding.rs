//! A learned vector for each of some symbols.

use ndarray::ArrayView2;

use crate::{Context, Init, Network, Param, Real, Result, Support, Var, module};

/// A learned vector for each token. As a [`Network`] it looks up whole numbers: `[n, d]` to `[n, d · size]`.
#[derive(Clone, Debug)]
pub struct Embedding<T: Real = f32> {
    /// The vector of each symbol, `[symbols, size]`.
    pub table: Param<T>,
}

module!(Embedding { table: "table" });

impl<T: Real> Embedding<T> {
    /// Vectors of `size` for the numbers below `symbols`, drawn uniformly from ±`bound`.
    pub fn new(symbols: usize, size: usize, bound: f64, init: &mut Init) -> Result<Self> {
        Ok(Self { table: init.uniform([symbols, size], bound)? })
    }

    /// The vectors of `tokens`, such as a [context's](Context::tokens): `[n, t]` to `[n, t, size]`.
    ///
    /// # Panics
    /// If a token is past the table.
    pub fn embed(&self, tokens: ArrayView2<usize>) -> Var<T> {
        let vectors = self.table.select(0, &tokens.iter().copied().collect());
        vectors.reshape([tokens.nrows(), tokens.ncols(), self.table.columns()])
    }

    /// The vectors of `symbols`, along its last axis. Fails unless each is the number of a row of the table.
    pub fn lookup(&self, symbols: &Var<T>) -> Result<Var<T>> {
        Support::Levels(self.table.rows()).check(symbols, 0)?;
        let rows = symbols.values().iter().map(|symbol| symbol.widen() as usize).collect();
        let shape = symbols
            .shape()
            .with(symbols.shape().len() - 1, symbols.columns() * self.table.columns());
        Ok(self.table.select(0, &rows).reshape(shape))
    }

    /// [`lookup`](Self::lookup), for symbols that have been checked. Fractions are rounded down.
    ///
    /// # Panics
    /// If a symbol is negative, NaN or past the table.
    pub fn apply(&self, symbols: &Var<T>) -> Var<T> {
        let symbols = &Var::from(&symbols.view().mapv(T::floor));
        self.lookup(symbols).unwrap_or_else(|error| panic!("embedding: {error}"))
    }
}

impl<T: Real> Network<T> for Embedding<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.apply(x)
    }
}
