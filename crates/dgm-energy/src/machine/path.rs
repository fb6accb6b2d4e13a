//! Annealing and tempering between base rates and a machine of binary units (Salakhutdinov and Murray,
//! "On the quantitative analysis of deep belief networks", 2008).

use dgm_core::kernels::BitProduct;
use dgm_core::{Context, Real, Var};

use super::Machine;
use crate::LogZ;
use crate::partition::{Path, sum_over_bits};

/// With a and r the base logits of the two layers,
///
/// ln p*(v; β) = a·v + β(b − a)·v + Σⱼ softplus(rⱼ + β(cⱼ − rⱼ + v·Wⱼ)).
pub struct BinaryPath<T: Real> {
    machine: Machine<T>,
    /// W and Wᵀ.
    up: BitProduct<T>,
    down: BitProduct<T>,
    /// b − a.
    gap: Var<T>,
    /// r, unless it is zero.
    rest: Option<Var<T>>,
}

/// Visible units, and the inputs that they give the hidden ones.
pub struct Layer<T: Real> {
    pub visible: Var<T>,
    pub inputs: Var<T>,
}

impl<T: Real> BinaryPath<T> {
    pub fn new(machine: Machine<T>) -> Self {
        Self {
            rest: Some(machine.hidden_base.0.clone()).filter(|rest| !rest.is_zero()),
            up: BitProduct::new(&machine.weight),
            down: BitProduct::new(&machine.weight.transpose()),
            gap: &*machine.visible_bias - &*machine.base,
            machine,
        }
    }

    /// The hidden units' inputs at β.
    fn warmed(&self, inputs: &Var<T>, beta: f64) -> Var<T> {
        self.rest.iter().fold(inputs * beta, |inputs, rest| inputs + rest * (1.0 - beta))
    }

    /// One round of parallel tempering (Desjardins and others, 2010). `replicas[i]` holds chains at
    /// `betas[i]`. Each is offered a swap with the next one, and then makes a sweep.
    pub fn temper(&self, replicas: &mut [Var<T>], betas: &[f64], context: &mut Context<T>) {
        let mut layers = Vec::from_iter(replicas.iter().map(|visible| self.enter(visible.clone())));
        for i in (1..layers.len()).rev() {
            let [cold, hot] = layers.get_disjoint_mut([i - 1, i]).expect("two replicas");
            let [high, low] = [betas[i - 1], betas[i]];
            let log_odds = self.log_ratio(hot, low, high) - self.log_ratio(cold, low, high);
            let swapped = context.uniform(1).ln().below(&log_odds.reshape([context.rows(), 1]));
            for (cold, hot) in
                [(&mut cold.visible, &mut hot.visible), (&mut cold.inputs, &mut hot.inputs)]
            {
                let change = (&*hot - &*cold) * &swapped;
                (*cold, *hot) = (&*cold + &change, &*hot - change);
            }
        }
        for ((visible, layer), &beta) in replicas.iter_mut().zip(&layers).zip(betas) {
            *visible = self.sweep(layer, beta, context);
        }
    }
}

impl<T: Real> Path<T> for BinaryPath<T> {
    type Chains = Layer<T>;

    fn base_log_z(&self) -> f64 {
        self.machine.base.softplus().sum().item() + self.machine.hidden_base.softplus().sum().item()
    }

    fn start(&self, context: &mut Context<T>) -> Var<T> {
        context.bernoulli(&self.machine.base.sigmoid())
    }

    fn enter(&self, visible: Var<T>) -> Layer<T> {
        Layer { inputs: self.up.apply(&visible) + &*self.machine.hidden_bias, visible }
    }

    fn log_ratio(&self, layer: &Layer<T>, from: f64, to: f64) -> Var<T> {
        (self.warmed(&layer.inputs, to).softplus() - self.warmed(&layer.inputs, from).softplus())
            .sum_each_row()
            + (&layer.visible * &self.gap).sum_each_row() * (to - from)
    }

    fn sweep(&self, layer: &Layer<T>, beta: f64, context: &mut Context<T>) -> Var<T> {
        let hidden = context.bernoulli(&self.warmed(&layer.inputs, beta).sigmoid());
        let bias = &self.gap * beta + &*self.machine.base;
        context.bernoulli(&(self.down.apply(&hidden) * beta + bias).sigmoid())
    }

    fn terms(&self) -> f64 {
        let [visible, hidden] = self.machine.sizes().map(|units| units as f64);
        visible.min(hidden).exp2() * (visible + hidden)
    }

    fn exact(&self) -> LogZ {
        let [visible, hidden] = self.machine.sizes();
        let smaller = if hidden < visible { self.machine.flipped() } else { self.machine.clone() };
        LogZ::enumerated(sum_over_bits(visible.min(hidden), |states| -smaller.free_energy(states)))
    }
}
