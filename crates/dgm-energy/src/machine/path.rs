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

    /// ln p*(v; β) − a·v, for a β in each row of `betas`. Both are `[n, 1]`.
    pub fn log_density_at(&self, layer: &Layer<T>, betas: &Var<T>) -> Var<T> {
        let column = |values: Var<T>| values.sum_each_row().reshape(betas.shape());
        column(self.warmed_to(layer, betas).softplus()) + column(&layer.visible * &self.gap) * betas
    }

    /// A [sweep](Path::sweep) at such a β for each chain.
    pub fn sweep_at(&self, layer: &Layer<T>, betas: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let hidden = context.bernoulli(&self.warmed_to(layer, betas).sigmoid());
        let logits = (self.down.apply(&hidden) + &self.gap) * betas + &*self.machine.base;
        context.bernoulli(&logits.sigmoid())
    }

    fn warmed_to(&self, layer: &Layer<T>, betas: &Var<T>) -> Var<T> {
        (&layer.inputs - &*self.machine.hidden_base) * betas + &*self.machine.hidden_base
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
