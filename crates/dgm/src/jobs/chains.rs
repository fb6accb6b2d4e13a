//! The successive steps of a model's Markov chain.

use dgm_core::ndarray::Array3;
use dgm_core::{MarkovChain, Rng};
use dgm_data::Data;

use crate::codec::check_count;
use crate::{Error, Fitted, Result};

impl Fitted {
    /// The rows of `count` chains from noise after each of `steps`, which must rise; step 0 is the start. Each
    /// chain's rows are together, and a row's label, in a first column `step`, is its number of steps.
    pub fn chains(&self, count: usize, steps: &[usize], seed: u64) -> Result<Data> {
        self.shown(self.chain(count, steps)?.chains(count, steps, &mut Rng::seeded(seed))?, steps)
    }

    /// The same, for a chain from each of the rows `starts`.
    pub fn chains_from(&self, starts: &Data, steps: &[usize], seed: u64) -> Result<Data> {
        let chain = self.chain(starts.rows(), steps)?;
        self.shown(
            chain.chains_from(&self.for_scoring(starts)?, steps, &mut Rng::seeded(seed))?,
            steps,
        )
    }

    fn chain(&self, count: usize, steps: &[usize]) -> Result<&dyn MarkovChain<f32>> {
        check_count("chains", count, self.schema().width().saturating_mul(steps.len()))?;
        let problem =
            || format!("`{}` has no steps to show; `markov-gan` and `gsn` have", self.entry.name);
        self.model.markov_chain().ok_or_else(|| Error::Request(problem()))
    }

    fn shown(&self, chains: Array3<f32>, steps: &[usize]) -> Result<Data> {
        let (count, _, width) = chains.dim();
        let rows =
            chains.into_shape_with_order((count * steps.len(), width)).expect("contiguous chains");
        let labels = steps.iter().cycle().take(rows.nrows()).map(usize::to_string).collect();
        Ok(self.manifest.pipeline.decode(&rows)?.with_labels(labels)?.with_label_column("step"))
    }
}
