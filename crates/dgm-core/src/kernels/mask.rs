//! The shape of an autoregressive mask.

/// A mask on an `[inputs, outputs]` matrix under which each output sees a prefix of the inputs,
/// and no fewer than the output before it.
///
/// Every autoregressive mask is a staircase once its units are sorted by degree, and products can
/// then skip the masked half.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AutoregressiveMask {
    seen: Vec<usize>,
    first_reader: Vec<usize>,
}

impl AutoregressiveMask {
    /// The mask under which an output sees the inputs whose degree is at most its own.
    ///
    /// # Panics
    /// If either list of degrees is not sorted.
    pub fn new(inputs: &[usize], outputs: &[usize]) -> Self {
        assert!(inputs.is_sorted() && outputs.is_sorted(), "a staircase needs sorted degrees");
        Self {
            seen: outputs.iter().map(|out| inputs.partition_point(|input| input <= out)).collect(),
            first_reader: inputs
                .iter()
                .map(|input| outputs.partition_point(|out| out < input))
                .collect(),
        }
    }

    /// `[inputs, outputs]`.
    pub fn shape(&self) -> [usize; 2] {
        [self.first_reader.len(), self.seen.len()]
    }

    /// For each output, how many inputs it sees.
    pub fn seen(&self) -> &[usize] {
        &self.seen
    }

    /// For each input, the first output that sees it; the number of outputs if none does.
    pub fn first_reader(&self) -> &[usize] {
        &self.first_reader
    }
}
