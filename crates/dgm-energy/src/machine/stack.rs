//! Directed layers, with recognition weights that point up and generative weights that point down.

use dgm_core::{Activation, Context, Init, Param, Real, Result, Var, module};

use super::{Machine, affine};

/// Machines one above another, each of which may have generative weights of its own.
#[derive(Clone, Debug)]
pub struct Stack<T: Real> {
    pub machines: Vec<Machine<T>>,
    /// For each machine, `[hidden, visible]`; empty if the weights are tied.
    generative: Vec<Param<T>>,
}
module!(Stack { machines: "", generative: "generative" });

impl<T: Real> Stack<T> {
    /// Layers of these sizes above `width` visible units.
    pub fn new(width: usize, hidden: &[usize], tied: bool, init: &mut Init) -> Result<Self> {
        let sizes = [&[width], hidden].concat();
        let machines = sizes.windows(2).map(|pair| Machine::new(pair[0], pair[1], init));
        let machines = machines.collect::<Result<_>>()?;
        let generative =
            sizes.windows(2).filter(|_| !tied).map(|pair| init.uniform([pair[1], pair[0]], 0.02));
        Ok(Self { machines, generative: generative.collect::<Result<_>>()? })
    }

    /// Starts the generative weights as the recognition ones.
    pub fn untie(&mut self) {
        for (generative, machine) in self.generative.iter_mut().zip(&self.machines) {
            generative.0 = machine.weight.transpose();
        }
    }

    /// Scales all the weights up to those of Glorot and Bengio (2010), for training with no pretraining.
    pub fn spread_weights(&mut self) {
        let recognition = self.machines.iter_mut().map(|machine| &mut machine.weight);
        for weight in recognition.chain(&mut self.generative) {
            weight.0 =
                &weight.0 * ((6.0 / (weight.rows() + weight.columns()) as f64).sqrt() / 0.02);
        }
    }

    /// The means of layer `level`, where the visible units are layer 0, each from the means below.
    pub fn means(&self, level: usize, x: &Var<T>) -> Var<T> {
        self.machines[..level].iter().fold(x.clone(), |below, machine| machine.hidden_means(&below))
    }

    /// The logits of layer `level`, given the layer above.
    pub fn down(&self, level: usize, above: &Var<T>) -> Var<T> {
        let machine = &self.machines[level];
        match self.generative.get(level) {
            Some(weight) => affine(above, weight, &machine.visible_bias, Activation::Identity),
            None => machine.visible_inputs(above),
        }
    }

    /// The input to layer `level` from its neighbours in `layers`, were the stack undirected.
    pub fn inputs(&self, layers: &[Var<T>], level: usize) -> Var<T> {
        let from_below = || self.machines[level - 1].hidden_inputs(&layers[level - 1]);
        match layers.get(level + 1) {
            Some(above) if level == 0 => self.down(level, above),
            Some(above) => from_below() + self.down(level, above),
            None => from_below(),
        }
    }

    /// The means of the visible units, each layer's from the means above.
    pub fn decode_batch(&self, top: &Var<T>) -> Var<T> {
        (0..self.machines.len())
            .rfold(top.clone(), |above, level| self.down(level, &above).sigmoid())
    }

    /// `x` and a draw of each layer above it, with ln q(h | x).
    pub fn recognise(&self, x: &Var<T>, context: &mut Context<T>) -> (Vec<Var<T>>, Var<T>) {
        let (mut states, mut log_q) = (vec![x.clone()], Var::zeros([x.rows()]));
        for (level, machine) in self.machines.iter().enumerate() {
            let logits = machine.hidden_inputs(&states[level]);
            states.push(context.bernoulli(&logits.detach().sigmoid()));
            log_q = log_q + logits.bernoulli_log_prob(&states[level + 1]);
        }
        (states, log_q)
    }

    /// A draw of each layer below `top`, from the visible units up.
    pub fn dream(&self, top: &Var<T>, context: &mut Context<T>) -> Vec<Var<T>> {
        let mut states = vec![top.clone()];
        for level in (0..self.machines.len()).rev() {
            states.insert(0, context.bernoulli(&self.down(level, &states[0]).detach().sigmoid()));
        }
        states
    }

    /// ln q(h | x) of the states of all the layers.
    pub fn log_recognition(&self, states: &[Var<T>]) -> Var<T> {
        let terms = self.machines.iter().zip(states.windows(2));
        terms.fold(Var::zeros([states[0].rows()]), |sum, (machine, pair)| {
            sum + machine.hidden_inputs(&pair[0]).bernoulli_log_prob(&pair[1])
        })
    }

    /// ln p of all the other layers' states, given the top one's.
    pub fn log_generation(&self, states: &[Var<T>]) -> Var<T> {
        let terms = states.windows(2).enumerate();
        terms.fold(Var::zeros([states[0].rows()]), |sum, (level, pair)| {
            sum + self.down(level, &pair[1]).bernoulli_log_prob(&pair[0])
        })
    }
}
