//! The ways of training an RBM.

use std::time::Instant;

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Context, Dataset, Error, EstimatedDensity, Model, Real, Result, TrainSettings, Trainable, Var,
};
use serde::{Deserialize, Serialize};

use super::{Rbm, RbmConfig};
use crate::machine::{Chains, Contrast, HiddenUnits, base_logits, ladder, rough_base_logits};
use crate::objectives::noise_contrast;
use crate::{common, partition};

/// Ratio matching flips this many random units of each row, or every unit if there are no more.
const FLIPS: usize = 16;

/// How an RBM learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RbmTraining {
    /// Chains begin at the batch: contrastive divergence (Hinton, 2002).
    Cd,
    /// Chains go on from where they ended: persistent contrastive divergence (Tieleman, 2008).
    Pcd,
    /// Fast PCD: persistent chains, with fast weights that push them out of the modes they are in (Tieleman and Hinton, 2009).
    Fpcd,
    /// Parallel tempering: persistent chains that swap with chains at higher temperatures (Desjardins and others, 2010).
    Tempering,
    /// Persistent chains that try a trip through higher temperatures at each step (Salakhutdinov, 2009).
    TemperedTransitions,
    /// Coupled adaptive simulated tempering: persistent chains that swap with ones that wander among the temperatures (Salakhutdinov, 2010).
    Cast,
    /// Ratio matching, with no chains: each row is made likelier than the rows one flip away (Hyvärinen, 2007).
    RatioMatching,
    /// Noise-contrastive estimation, with no chains: rows are told apart from independent bits (Gutmann and Hyvärinen, 2010).
    Nce,
}

impl RbmConfig {
    pub(super) fn check_training(&self) -> Result<()> {
        let has_no_chains = matches!(self.train, RbmTraining::RatioMatching | RbmTraining::Nce);
        let needs_energy = has_no_chains || self.chains_of_training().is_tempered();
        let has_energy = self.units == HiddenUnits::Binary;
        let expected =
            "`binary` to train by tempering, ratio matching or NCE, which need an energy";
        Error::require(has_energy || !needs_energy, "units", "not binary", expected)
    }

    fn chains_of_training(&self) -> Chains {
        match self.train {
            RbmTraining::Cd => Chains::Cd,
            RbmTraining::Tempering => Chains::Tempering,
            RbmTraining::TemperedTransitions => Chains::TemperedTransitions,
            RbmTraining::Cast => Chains::Cast,
            _ => Chains::Pcd,
        }
    }

    fn contrast(&self) -> Contrast {
        Contrast {
            sparsity: [self.sparsity, self.sparsity_cost],
            fast_rate: if self.train == RbmTraining::Fpcd { self.fast_rate } else { 0.0 },
            betas: ladder(self.replicas, self.hottest),
            ..Contrast::new(self.chains_of_training(), self.k, self.centering)
        }
    }
}

impl<T: Real> Rbm<T> {
    /// Σᵢ σ(F(v) − F(v with unit i flipped))² for each row, or an unbiased estimate of it.
    fn ratio_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (machine, [width, hidden], rows) = (&self.machine, self.machine.sizes(), x.rows());
        let (flips, uniform) = (FLIPS.min(width), context.uniform(FLIPS));
        let drawn = |i: usize| (uniform.values()[i].widen() * width as f64) as usize;
        let unit = |i: usize| if flips == width { i % width } else { drawn(i) };
        let units = (0..rows * flips).map(unit).collect();
        let signs = Var::from_fn([rows * flips], |i| {
            1.0 - 2.0 * x.values()[i / flips * width + unit(i)].widen()
        });
        let inputs = machine.hidden_inputs(x);
        let moves = machine.weight.select(0, &units) * signs.reshape([rows * flips, 1]);
        let flipped = (moves.reshape([rows, flips, hidden]) + inputs.reshape([rows, 1, hidden]))
            .softplus()
            .sum_axis(2);
        let linear = (machine.visible_bias.select(0, &units) * signs).reshape([rows, flips]);
        let log_ratios = flipped + linear - inputs.softplus().sum_each_row().reshape([rows, 1]);
        log_ratios.sigmoid().square().sum_each_row() * (width as f64 / flips as f64)
    }

    fn nce_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (base, hidden) = (&*self.machine.base, self.config.hidden as f64);
        let offset = self.offset.as_deref().expect("a model that trains by NCE has an offset");
        let log_ratio = |v: &Var<T>| {
            -self.free_energy(v) - (v * base).sum_each_row() - (offset + hidden * 2_f64.ln())
        };
        noise_contrast(&log_ratio(x), &log_ratio(&context.bernoulli(&base.sigmoid())))
    }
}

impl<T: Real> Trainable<T> for Rbm<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        type RowLoss<T> = fn(&Rbm<T>, &Var<T>, &mut Context<T>) -> Var<T>;
        let (name, loss): (_, RowLoss<T>) = match self.config.train {
            RbmTraining::RatioMatching => ("ratio matching", Self::ratio_loss),
            RbmTraining::Nce => ("nce", Self::nce_loss),
            _ => {
                let contrast = self.config.contrast();
                return contrast.learn(&mut self.machine, &step.batch().0, step).map(drop);
            }
        };
        let loss = |rbm: &Self, x: &Var<T>, context: &mut _| Loss::mean(&loss(rbm, x, context));
        step.minimise(Phase::new(name).independent_rows(1), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        if self.can_estimate() {
            return partition::validation_loss(self, data, seed, |x, _| -self.free_energy(x));
        }
        self.domain().mean_over(data, self.batch_rows(), seed, |x, _| {
            -self.machine.visible_inputs(&self.machine.hidden_means(x)).bernoulli_log_prob(x)
        })
    }

    fn validation_name(&self) -> &'static str {
        if self.can_estimate() { "NLL" } else { "reconstruction" }
    }

    fn train_settings(&self) -> TrainSettings {
        common::contrastive_settings()
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        self.machine.start_at(base_logits(self.domain(), data, seed, |x, _| x.clone())?);
        Ok(())
    }

    fn finish(
        &mut self,
        data: &dyn Dataset<T>,
        seed: u64,
        deadline: Option<Instant>,
    ) -> Result<()> {
        if self.can_estimate() {
            self.machine.hidden_base.0 =
                rough_base_logits(self.domain(), data, seed, |x, _| self.machine.hidden_means(x))?;
            self.log_z.replace(partition::final_log_z(self, data, seed, deadline)?);
        }
        Ok(())
    }

    fn finishing_share(&self) -> f64 {
        partition::finishing_share(self)
    }
}
