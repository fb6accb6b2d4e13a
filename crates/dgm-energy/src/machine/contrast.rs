//! Learning from the contrast between data and the machine's own fantasies, with no tape.

use std::slice;

use dgm_core::train::{Phase, Step};
use dgm_core::{Activation, Context, Error, Param, Real, Result, Var};
use serde::{Deserialize, Serialize};

use super::{BinaryPath, Machine, affine};
use crate::common::kept_chains;

/// The weight of a new batch in the running offsets of centering.
const OFFSET_RATE: f64 = 0.01;
/// Fast weights keep this share of themselves at each step.
const FAST_DECAY: f64 = 0.95;

/// Where the chains that stand for the model begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Chains {
    /// Chains begin at the batch: contrastive divergence (Hinton, 2002).
    Cd,
    /// Chains begin where they ended last time: persistent contrastive divergence (Tieleman, 2008).
    Pcd,
    /// Persistent chains that swap with chains at higher temperatures: parallel tempering (Desjardins and others, 2010).
    Tempering,
    /// Persistent chains that try a trip through higher temperatures at each step (Salakhutdinov, 2009).
    TemperedTransitions,
    /// Coupled adaptive simulated tempering: persistent chains that swap with ones that wander among the temperatures (Salakhutdinov, 2010).
    Cast,
}

impl Chains {
    pub(crate) fn is_tempered(self) -> bool {
        !matches!(self, Self::Cd | Self::Pcd)
    }

    /// For a model that has no tempering.
    pub(crate) fn require_plain(self) -> Result<()> {
        Error::require(!self.is_tempered(), "train", "tempered", "`pcd` or `cd`")
    }
}

/// The activities of a machine's two layers: some rows of data, and then the fantasies.
pub struct Statistics<T: Real> {
    pub visible: Var<T>,
    pub hidden: Var<T>,
    pub data_rows: usize,
}

impl<T: Real> Statistics<T> {
    /// The mean of each layer over the data, each `[1, units]`.
    fn data_means(&self) -> [Var<T>; 2] {
        [&self.visible, &self.hidden].map(|layer| mean_row(&layer.slice(0, 0..self.data_rows)))
    }

    /// The gradient in W, b and c of (mean F over the data) − (mean F over the fantasies). With offsets
    /// (μ, λ), it is that of the same machine written with (v − μ)ᵀW(h − λ).
    pub fn gradient(&self, offsets: Option<&[Var<T>]>) -> [Var<T>; 3] {
        let (rows, [visible, hidden]) = (self.visible.rows(), [&self.visible, &self.hidden]);
        let row_weights = [-1.0 / self.data_rows as f64, 1.0 / (rows - self.data_rows) as f64];
        let row_weights =
            Var::from_fn([rows, 1], |row| row_weights[usize::from(row >= self.data_rows)]);
        let [of_visible, of_hidden] =
            [visible, hidden].map(|layer| row_weights.reshape([1, rows]).matmul(layer));
        let weighted = hidden * row_weights;
        let of_weight = match offsets {
            Some([mu, lambda]) => {
                let left = Var::concat(&[visible, mu, &of_visible], 0);
                left.outer_sum(&Var::concat(&[&weighted, &-&of_hidden, &-lambda], 0))
            }
            _ => visible.outer_sum(&weighted),
        };
        [of_weight, of_visible.reshape([visible.columns()]), of_hidden.reshape([hidden.columns()])]
    }
}

fn amplified<T: Real>(inputs: Var<T>, gain: f64) -> Var<T> {
    if gain == 1.0 { inputs } else { inputs * gain }
}

fn mean_row<T: Real>(x: &Var<T>) -> Var<T> {
    x.sum_axis(0).reshape([1, x.columns()]) / x.rows() as f64
}

/// Takes one step on `machines`, each from its own statistics, and returns their gradients.
///
/// With `centre`, the step is taken in the centred form of Montavon and Müller (2012), whose offsets
/// are running means over the data. The biases then make up for the change in the weights.
pub fn descend<T: Real>(
    step: &mut Step<T>,
    phase: Phase,
    machines: &mut [Machine<T>],
    statistics: &[Statistics<T>],
    centre: bool,
) -> Result<Vec<Var<T>>> {
    let mut offsets = Vec::new();
    if centre {
        let running = step.carried("offsets");
        let moved = |(index, mean): (usize, Var<T>)| match running.get(index) {
            Some(old) if old.shape() == mean.shape() => old + (mean - old) * OFFSET_RATE,
            _ => mean,
        };
        offsets.extend(statistics.iter().flat_map(Statistics::data_means).enumerate().map(moved));
        running.clone_from(&offsets);
    }
    let gradient = |(index, statistics): (usize, &Statistics<T>)| {
        statistics.gradient(offsets.get(2 * index..2 * index + 2))
    };
    let gradients = Vec::from_iter(statistics.iter().enumerate().flat_map(gradient));
    step.report("moment gap", gradients[1].square().mean().item().sqrt());
    // Wλ and μW: what the centred form moves from the weights into the biases.
    let carried_by_weights = |(machine, pair): (&Machine<T>, &[Var<T>])| {
        let [visible, hidden] = machine.sizes();
        let of_visible = machine.weight.matmul(&pair[1].reshape([hidden, 1])).reshape([visible]);
        [of_visible, pair[0].matmul(&machine.weight).reshape([hidden])]
    };
    let before = Vec::from_iter(machines.iter().zip(offsets.chunks(2)).map(carried_by_weights));
    step.descend(phase, &mut Vec::from_iter(&mut *machines), gradients.clone())?;
    for ((machine, pair), before) in machines.iter_mut().zip(offsets.chunks(2)).zip(before) {
        let after = carried_by_weights((machine, pair));
        machine.visible_bias.0 = &*machine.visible_bias + (&before[0] - &after[0]);
        machine.hidden_bias.0 = &*machine.hidden_bias + (&before[1] - &after[1]);
    }
    Ok(gradients)
}

/// How one machine learns.
#[derive(Clone, Debug)]
pub struct Contrast {
    pub chains: Chains,
    /// Gibbs sweeps in a step.
    pub k: usize,
    pub centre: bool,
    /// A factor on the learning rate.
    pub rate: f64,
    /// The mean that hidden units are drawn towards, and how hard.
    pub sparsity: [f64; 2],
    /// The rate of fast weights, which drive the chains alone (Tieleman and Hinton, 2009); 0 for none.
    pub fast_rate: f64,
    /// The β of tempered chains, from 1 down.
    pub betas: Vec<f64>,
    /// Factors on the hidden and the visible units' inputs, for pretraining a deep Boltzmann machine.
    pub gains: [f64; 2],
}

impl Contrast {
    pub fn new(chains: Chains, k: usize, centre: bool) -> Self {
        let (rate, sparsity, fast_rate, gains) = (1.0, [0.0; 2], 0.0, [1.0; 2]);
        Self { chains, k, centre, rate, sparsity, fast_rate, betas: Vec::new(), gains }
    }

    /// One step on the rows `data`. Returns the fantasies.
    pub fn learn<T: Real>(
        &self,
        machine: &mut Machine<T>,
        data: &Var<T>,
        step: &mut Step<T>,
    ) -> Result<Var<T>> {
        let fantasies = match self.chains.is_tempered() {
            true => BinaryPath::new(machine.clone()).run_tempered(
                self.chains,
                &self.betas,
                self.k,
                data,
                step,
            ),
            false => self.run_chains(machine, data, step),
        };
        let (visible, rows) = (Var::concat(&[data, &fantasies], 0), data.rows());
        let inputs = self.hidden_inputs(machine, &visible);
        if self.chains == Chains::Pcd && self.fast_rate == 0.0 {
            // Chains are kept as hidden states, whose inputs this step had to compute anyway.
            let context = &mut step.context(fantasies.rows());
            let chains = machine.units.draw(&inputs.slice(0, rows..inputs.rows()), context);
            step.carried("chains").push(chains);
        }
        let mut hidden = inputs.activate(machine.units.activation());
        let [target, cost] = self.sparsity;
        if cost > 0.0 {
            // A unit is pushed on the rows that turn it on. An even push would be lost to centering.
            let means = mean_row(&hidden.slice(0, 0..rows));
            let excess = hidden.slice(0, 0..rows) * ((&means - target) / (means + 1e-12) * cost);
            hidden = &hidden - excess.pad(0, 0, fantasies.rows());
        }
        let statistics = [Statistics { visible, hidden, data_rows: rows }];
        let phase = Phase::new("contrast").rate(self.rate);
        let gradient = descend(step, phase, slice::from_mut(machine), &statistics, self.centre)?;
        if self.fast_rate > 0.0 {
            let fast = step.carried("fast");
            let pushed = |(index, gradient): (usize, Var<T>)| match fast.get(index) {
                Some(fast) if fast.shape() == gradient.shape() => {
                    fast * FAST_DECAY - gradient * self.fast_rate
                }
                _ => gradient * -self.fast_rate,
            };
            *fast = gradient.into_iter().enumerate().map(pushed).collect();
        }
        Ok(fantasies)
    }

    fn hidden_inputs<T: Real>(&self, machine: &Machine<T>, visible: &Var<T>) -> Var<T> {
        amplified(machine.hidden_inputs(visible), self.gains[0])
    }

    /// `k` sweeps from the hidden states `chains`, ending with visible ones.
    pub fn sweeps<T: Real>(
        &self,
        machine: &Machine<T>,
        chains: &Var<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let transposed = (self.k > 1).then(|| machine.weight.transpose());
        let down = |hidden: &Var<T>, context: &mut Context<T>| {
            let inputs = match &transposed {
                Some(weight) => affine(hidden, weight, &machine.visible_bias, Activation::Identity),
                None => machine.visible_inputs(hidden),
            };
            context.bernoulli(&amplified(inputs, self.gains[1]).sigmoid())
        };
        (1..self.k).fold(down(chains, context), |visible, _| {
            down(&machine.units.draw(&self.hidden_inputs(machine, &visible), context), context)
        })
    }

    fn run_chains<T: Real>(
        &self,
        machine: &Machine<T>,
        data: &Var<T>,
        step: &mut Step<T>,
    ) -> Var<T> {
        let mut driver = machine.clone();
        let slow = [&mut driver.weight, &mut driver.visible_bias, &mut driver.hidden_bias];
        for (slow, fast) in slow.into_iter().zip(step.carried("fast")) {
            if slow.shape() == fast.shape() {
                *slow = Param(&slow.0 + &*fast);
            }
        }
        let draw_hidden = |visible: &Var<T>, step: &mut Step<T>| {
            let inputs = self.hidden_inputs(&driver, visible);
            machine.units.draw(&inputs, &mut step.context(visible.rows()))
        };
        let kept = kept_chains(step, machine.sizes()[1]);
        let chains = kept.unwrap_or_else(|| draw_hidden(data, step));
        let fantasies = self.sweeps(&driver, &chains, &mut step.context(chains.rows()));
        if self.fast_rate > 0.0 {
            let chains = draw_hidden(&fantasies, step);
            step.carried("chains").push(chains);
        }
        fantasies
    }
}

#[cfg(test)]
mod tests {
    use dgm_core::{Init, Module, Rng, laws};

    use super::*;

    #[test]
    fn the_statistics_are_the_gradient_of_the_free_energy_in_either_form() {
        let rng = &mut Rng::seeded(0);
        let mut centred = Machine::<f64>::new(5, 3, &mut Init::new(rng)).unwrap();
        laws::randomise(&mut centred, 1.0, rng);
        centred.parameters_mut().into_iter().for_each(|parameter| *parameter = parameter.traced());
        let visible = Context::new(7, rng).bernoulli(&Var::full([5], 0.5));
        for scale in [0.0, 1.0] {
            let offsets = [5, 3].map(|units| laws::normal([1, units], rng) * scale);
            let mut machine = centred.clone();
            machine.visible_bias.0 =
                &*centred.visible_bias - offsets[1].matmul_transposed(&centred.weight).reshape([5]);
            machine.hidden_bias.0 =
                &*centred.hidden_bias - offsets[0].matmul(&centred.weight).reshape([3]);
            let energy = machine.free_energy(&visible);
            let expected = (energy.slice(0, 0..3).mean() - energy.slice(0, 3..7).mean())
                .gradients(&centred.parameters());
            let hidden = machine.hidden_means(&visible);
            let statistics = Statistics { visible: visible.clone(), hidden, data_rows: 3 };
            let found = statistics.gradient((scale > 0.0).then_some(&offsets));
            for (found, expected) in found.iter().zip(expected) {
                laws::agree("statistics", found.values(), expected.values(), 1e-12).unwrap();
            }
        }
    }
}
