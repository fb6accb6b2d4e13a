//! The RBM's Z, exactly and by annealed importance sampling (Neal, 2001; Salakhutdinov and Murray,
//! 2008), and the likelihood and samples that come of it.

use std::time::Instant;

use dgm_core::{
    Activation, Context, Dataset, Effort, Error, EstimatedDensity, Likelihood, Measure, Model,
    Real, Result, Sample, Var, log_add_exp, map_ranges,
};

use super::{Rbm, Weights};
use crate::LogZ;

/// The numbers kept in a model file: 1 if known, ln Z in two parts, its error, chains, temperatures.
pub(super) const STORED: usize = 6;
/// Enumeration is the default up to this many softplus terms, a second or two of work.
const DEFAULT_TERMS: f64 = 2e9;
/// Enumeration is refused past this many, which would take minutes.
const MAX_TERMS: f64 = 3e11;
/// Chains that one thread anneals together.
const CHAINS_PER_TASK: usize = 50;

pub(super) fn check_annealing(
    name: &'static str,
    chains: usize,
    temperatures: usize,
) -> Result<()> {
    Error::require((2..=1 << 24).contains(&chains), name, chains, "from 2 to 16777216 for AIS")?;
    Error::require_count("temperatures", temperatures)
}

impl<T: Real> Rbm<T> {
    /// ln Z, by summing over every state of the smaller layer. It is refused if that would take
    /// more than minutes.
    pub fn exact_log_z(&self) -> Result<LogZ> {
        let Weights { coupling, visible_bias, hidden_bias, .. } = &self.weights;
        let (coupling, own_bias, other_bias) = match self.config.hidden < self.config.width {
            true => (coupling.transpose(), hidden_bias, visible_bias),
            false => (coupling.0.clone(), visible_bias, hidden_bias),
        };
        let units = coupling.rows();
        if self.enumeration_terms() > MAX_TERMS {
            return Err(Error::Unsupported(format!(
                "an exact Z would sum 2^{units} states; use `annealed_log_z`"
            )));
        }
        let bits = |first: usize, count: usize, units: usize| {
            Var::<T>::from_fn([count, units], |i| (((first + i / units) >> (i % units)) & 1) as f64)
        };
        // The low bits' share of every input is worked out once; the high bits only shift it.
        let low = units.min(8);
        let both = Var::concat(&[&coupling, &own_bias.reshape([units, 1])], 1);
        let (inputs, linear) =
            bits(0, 1 << low, low).matmul(&both.slice(0, 0..low)).split_columns(other_bias.rows());
        let (inputs, linear) = (inputs + &**other_bias, linear.reshape([1 << low]));
        let sums = map_ranges(1 << (units - low), 64, |highs| {
            let shifts =
                bits(highs.start, highs.len(), units - low).matmul(&both.slice(0, low..units));
            let terms = (0..highs.len()).map(|high| {
                let (shift, offset) =
                    shifts.slice(0, high..high + 1).split_columns(other_bias.rows());
                ((&inputs + shift).softplus().sum_each_row() + &linear).log_sum_exp(0).item()
                    + offset.item()
            });
            terms.fold(f64::NEG_INFINITY, log_add_exp)
        });
        Ok(LogZ {
            value: sums.into_iter().fold(f64::NEG_INFINITY, log_add_exp),
            stderr: 0.0,
            annealing: None,
        })
    }

    /// ln Z by AIS, from independent units with the training data's base rates.
    pub fn annealed_log_z(&self, chains: usize, temperatures: usize, seed: u64) -> Result<LogZ> {
        check_annealing("samples", chains, temperatures)?;
        let path = Path::new(self);
        let base_log_z =
            self.weights.base.softplus().sum().item() + self.config.hidden as f64 * 2_f64.ln();
        let log_weights = map_ranges(chains, CHAINS_PER_TASK, |rows| {
            let context = &mut Context::at(seed, rows);
            let (mut visible, mut log_weights) =
                (path.start(context), vec![base_log_z; context.rows()]);
            for step in 0..temperatures {
                let [from, to] = [step, step + 1].map(|step| step as f64 / temperatures as f64);
                let inputs = self.up(&visible, Activation::Identity);
                let gains = path.log_ratio(&visible, &inputs, from, to);
                log_weights
                    .iter_mut()
                    .zip(gains.values())
                    .for_each(|(weight, gain)| *weight += gain.widen());
                visible = path.sweep(&inputs, to, context);
            }
            log_weights
        });
        Ok(LogZ::from_log_weights(&log_weights.concat(), temperatures))
    }

    /// ln Z: the one found when training ended, if the weights have not changed since and no other
    /// effort is asked for; else exact if that is quick; else by AIS.
    pub fn log_z(&self, effort: Effort) -> Result<LogZ> {
        match self.stored_log_z() {
            Some(stored) if effort.samples.is_none() || stored.annealing.is_none() => Ok(stored),
            _ if self.enumeration_terms() <= DEFAULT_TERMS => self.exact_log_z(),
            _ => self.annealed_log_z(
                effort.samples.unwrap_or(self.config.chains),
                self.config.temperatures,
                effort.seed,
            ),
        }
    }

    pub(super) fn enumeration_terms(&self) -> f64 {
        let (visible, hidden) = (self.config.width as f64, self.config.hidden as f64);
        visible.min(hidden).exp2() * visible.max(hidden)
    }

    /// Finds ln Z and keeps it, with fewer temperatures if that is what the deadline allows.
    pub(super) fn store_log_z(&mut self, seed: u64, deadline: Option<Instant>) -> Result<()> {
        const PILOT: usize = 50;
        let seconds_left = || {
            deadline.map_or(f64::INFINITY, |end| end.duration_since(Instant::now()).as_secs_f64())
        };
        let log_z = if self.enumeration_terms()
            <= DEFAULT_TERMS * (seconds_left() / 2.0).clamp(0.01, 1.0)
        {
            self.exact_log_z()?
        } else {
            let started = Instant::now();
            self.annealed_log_z(self.config.chains, PILOT, seed)?;
            let affordable = 0.9 * PILOT as f64 * seconds_left() / started.elapsed().as_secs_f64();
            self.annealed_log_z(
                self.config.chains,
                self.config.temperatures.min((affordable as usize).max(PILOT)),
                seed,
            )?
        };
        let [chains, temperatures] = log_z.annealing.unwrap_or_default().map(|count| count as f64);
        let numbers =
            [1.0, log_z.value.trunc(), log_z.value.fract(), log_z.stderr, chains, temperatures];
        self.normaliser.0 = Var::from_fn([STORED], |i| numbers[i]);
        Ok(())
    }

    fn stored_log_z(&self) -> Option<LogZ> {
        let [known, whole, fraction, stderr, chains, temperatures] =
            std::array::from_fn(|i| self.normaliser.values()[i].widen());
        let annealing = (chains > 0.0).then_some([chains as usize, temperatures as usize]);
        (known > 0.0).then_some(LogZ { value: whole + fraction, stderr, annealing })
    }
}

/// The distributions between the base, at β = 0, and the model, at β = 1:
///
/// ln p*(v; β) = a·v + β(b − a)·v + Σⱼ softplus(β(cⱼ + v·Wⱼ)).
struct Path<T: Real> {
    base: Var<T>,
    /// b − a.
    gap: Var<T>,
    /// Wᵀ.
    down: Var<T>,
}

impl<T: Real> Path<T> {
    fn new(rbm: &Rbm<T>) -> Self {
        let Weights { coupling, visible_bias, base, .. } = &rbm.weights;
        Self { base: base.0.clone(), gap: &**visible_bias - &**base, down: coupling.transpose() }
    }

    fn start(&self, context: &mut Context<T>) -> Var<T> {
        context.bernoulli(&self.base.sigmoid())
    }

    /// ln p*(v; to) − ln p*(v; from), given the hidden units' `inputs` c + vW.
    fn log_ratio(&self, visible: &Var<T>, inputs: &Var<T>, from: f64, to: f64) -> Var<T> {
        let linear =
            visible.matmul(&self.gap.reshape([self.gap.rows(), 1])).reshape([visible.rows()]);
        ((inputs * to).softplus() - (inputs * from).softplus()).sum_each_row()
            + linear * (to - from)
    }

    /// A Gibbs sweep at β, from the hidden units' inputs to new visible units.
    fn sweep(&self, inputs: &Var<T>, beta: f64, context: &mut Context<T>) -> Var<T> {
        let hidden = context.bernoulli(&(inputs * beta).sigmoid());
        let bias = &self.base + &self.gap * beta;
        context.bernoulli(&(hidden * beta).dense(
            &self.down,
            Some(&bias),
            Activation::Sigmoid,
            None,
        ))
    }
}

impl<T: Real> Sample<T> for Rbm<T> {
    /// Anneals from the base rates, which shares chains out among the modes far better than Gibbs
    /// sampling from noise does, and spends the last quarter of the sweeps in the model itself.
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let (path, sweeps) = (Path::new(self), self.config.sample_sweeps);
        (1..=sweeps).fold(path.start(context), |visible, sweep| {
            let beta = (sweep as f64 / (0.75 * sweeps as f64)).min(1.0);
            path.sweep(&self.up(&visible, Activation::Identity), beta, context)
        })
    }
}

impl<T: Real> EstimatedDensity<T> for Rbm<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let energies =
            self.domain().map_batches(data, self.batch_rows(), effort.seed, |x, _| {
                self.free_energy(x).values().to_vec()
            })?;
        let unnormalised = energies.into_iter().flatten().map(|energy| -energy.widen()).collect();
        Ok(self.log_z(effort)?.normalise(unnormalised, Measure::Mass))
    }
}
