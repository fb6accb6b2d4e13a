//! Probabilistic max pooling: at most one unit of a block is on, and the block's pooling unit is on if any is.

use dgm_core::{Context, Real, Var};

/// Inputs are held within this, so that their exponentials and those of their sums are finite.
const LARGEST_INPUT: f64 = 40.0;

/// For each block, one softmax over its units and "all off":
///
/// p(hᵢ = 1) = e^(Iᵢ) / (1 + Σⱼ e^(Iⱼ)).
pub struct Blocks<T: Real> {
    /// e^I, padded with zeros to whole blocks.
    odds: Var<T>,
    /// Their sum in each block, `[n, ⌈H/side⌉, ⌈W/side⌉, channels]`.
    totals: Var<T>,
    size: [usize; 2],
    side: usize,
}

impl<T: Real> Blocks<T> {
    /// For the `inputs` of the units from below, `[n, H, W, channels]`, and any of the pooling units from above.
    pub fn new(inputs: &Var<T>, from_above: Option<&Var<T>>, side: usize) -> Self {
        let size = [inputs.shape()[1], inputs.shape()[2]];
        let exp = |inputs: &Var<T>| inputs.clamp(-LARGEST_INPUT, LARGEST_INPUT).exp();
        let whole = |odds: Var<T>, axis: usize| match size[axis].next_multiple_of(side) - size[axis]
        {
            0 => odds,
            missing => odds.pad(1 + axis, 0, missing),
        };
        let odds = (0..2).fold(exp(inputs), whole);
        let odds = from_above.iter().fold(odds, |odds, inputs| odds * exp(inputs).upsample(side));
        Self { totals: odds.avg_pool(side) * (side * side) as f64, odds, size, side }
    }

    /// The same blocks, through which no gradient passes.
    pub fn detach(&self) -> Self {
        Self { odds: self.odds.detach(), totals: self.totals.detach(), ..*self }
    }

    /// The sum over blocks of ln (1 + Σⱼ e^(Iⱼ)), `[n]`.
    pub fn log_partition(&self) -> Var<T> {
        (&self.totals + 1.0).ln().sum_each_row()
    }

    /// The probability that each pooling unit is on.
    pub fn pooled_means(&self) -> Var<T> {
        &self.totals / (&self.totals + 1.0)
    }

    /// The probability that each unit is on.
    pub fn means(&self) -> Var<T> {
        self.cropped(&self.odds / (&self.totals + 1.0).upsample(self.side))
    }

    /// A draw of the units, and of the pooling units. Each state runs a race at the speed of its odds.
    pub fn draw(&self, context: &mut Context<T>) -> [Var<T>; 2] {
        let mut wait = |like: &Var<T>| {
            -context.uniform(like.shape().without(0).size()).reshape(like.shape()).ln()
        };
        let speeds = &self.odds / wait(&self.odds);
        let fastest = speeds.max_pool(self.side);
        let pooled = (1.0 / wait(&fastest)).below(&fastest);
        let winners = 1.0 - speeds.below(&fastest.upsample(self.side));
        [self.cropped(winners * pooled.upsample(self.side)), pooled]
    }

    fn cropped(&self, units: Var<T>) -> Var<T> {
        units.slice(1, 0..self.size[0]).slice(2, 0..self.size[1])
    }
}
