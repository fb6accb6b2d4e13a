//! The hidden units of a replicated softmax, with the words summed out.
//!
//! For D words, p(h) ∝ exp(D·φ(h)), so the length is an inverse temperature. One run of annealing through
//! ever longer documents therefore gives Z for all of them. Sweeps over h alone also mix far better than
//! sweeps through the words, which pin h down more the more of them there are.

use dgm_core::{Context, Real, Var, log_add_exp, map_ranges};

use crate::LogZ;
use crate::machine::Machine;
use crate::partition::bit_patterns;

/// φ(h) = c·h + ln Σₖ exp(bₖ + Wₖ·h), for each row of `hidden`.
pub fn harmony<T: Real>(machine: &Machine<T>, hidden: &Var<T>) -> Var<T> {
    (hidden * &*machine.hidden_bias).sum_each_row() + machine.visible_inputs(hidden).log_sum_exp(1)
}

pub struct Topics<T: Real> {
    machine: Machine<T>,
    /// What turning a unit on, and off, multiplies each word's odds by: `[2, hidden, words]`.
    factors: Var<T>,
}

impl<T: Real> Topics<T> {
    pub fn new(machine: &Machine<T>) -> Self {
        let (weight, [words, hidden]) = (machine.weight.transpose(), machine.sizes());
        let factors = Var::concat(&[&weight, &-&weight], 0).exp().reshape([2, hidden, words]);
        Self { machine: machine.clone(), factors }
    }

    pub fn terms(&self) -> f64 {
        let [words, hidden] = self.machine.sizes().map(|units| units as f64);
        hidden.exp2() * (words + hidden + 200.0)
    }

    /// Draws for documents of no words.
    pub fn start(&self, context: &mut Context<T>) -> Var<T> {
        context.bernoulli(&Var::full([self.machine.sizes()[1]], 0.5))
    }

    fn word_probabilities(&self, hidden: &Var<T>) -> Var<T> {
        self.machine.visible_inputs(hidden).log_softmax(1).exp()
    }

    /// Draws each unit in turn given the others, for documents of `lengths`, which need not be whole.
    pub fn sweep(&self, hidden: &Var<T>, lengths: &[f64], context: &mut Context<T>) -> Var<T> {
        let (units, probabilities, factors) =
            (hidden.columns(), self.word_probabilities(hidden), self.factors.matrix());
        let (uniform, biases) = (context.uniform(units), self.machine.hidden_bias.values());
        let chain = |row: usize| {
            let (mut state, mut odds) =
                (hidden.matrix().row(row).to_vec(), probabilities.matrix().row(row).to_owned());
            for (unit, value) in state.iter_mut().enumerate() {
                let (place, sign) =
                    if value.is_zero() { (unit, 1.0) } else { (units + unit, -1.0) };
                let factor = factors.row(place);
                let (growth, u) = (odds.dot(&factor), uniform.values()[row * units + unit].widen());
                let log_odds = lengths[row] * (sign * biases[unit].widen() + growth.widen().ln());
                if (u / (1.0 - u)).ln() < log_odds {
                    let shrink = growth.recip();
                    odds.zip_mut_with(&factor, |odds, &factor| *odds *= factor * shrink);
                    *value = T::one() - *value;
                }
            }
            state
        };
        let states =
            map_ranges(hidden.rows(), 16, |rows| Vec::from_iter(rows.flat_map(chain))).concat();
        Var::filled_by(hidden.shape(), |out| out.copy_from_slice(&states))
    }

    /// The counts of `lengths` words for each row of `hidden`.
    pub fn draw_words(&self, hidden: &Var<T>, lengths: &[f64], context: &mut Context<T>) -> Var<T> {
        let probabilities = self.word_probabilities(hidden);
        let uniform = context.uniform(lengths.iter().copied().fold(1.0, f64::max) as usize);
        let mut counts = Var::<T>::zeros(probabilities.shape());
        for (row, mut counts) in counts.matrix_mut().outer_iter_mut().enumerate() {
            let mut total = 0.0;
            let cumulative = Vec::from_iter(probabilities.matrix().row(row).iter().map(|share| {
                total += share.widen();
                total
            }));
            for u in uniform.matrix().row(row).iter().take(lengths[row] as usize) {
                counts[cumulative.partition_point(|&sum| sum < u.widen() * total)] += T::one();
            }
        }
        counts
    }

    /// ln Z at each of `lengths`, by summing over every hidden state.
    pub fn enumerate(&self, lengths: &[f64]) -> Vec<LogZ> {
        let units = self.machine.sizes()[1];
        let parts = map_ranges(1 << units, 1 << 12, |states| {
            let block = |first: usize| {
                harmony(&self.machine, &bit_patterns(first..states.end.min(first + 32), units))
            };
            let harmonies = Var::concat_all(states.clone().step_by(32).map(block), 0);
            let best = harmonies.max_axis(0).item();
            let shortfalls = harmonies - best;
            let log_sum =
                |&length: &f64| length * best + (&shortfalls * length).exp().sum().item().ln();
            Vec::from_iter(lengths.iter().map(log_sum))
        });
        let total = |index: usize| {
            parts.iter().map(|part| part[index]).fold(f64::NEG_INFINITY, log_add_exp)
        };
        (0..lengths.len()).map(total).map(LogZ::enumerated).collect()
    }

    /// Minus the logarithm of an unbiased estimate of 1/Z at each row's length, if `hidden` are draws for those `lengths`.
    pub fn anneal_backwards(
        &self,
        mut hidden: Var<T>,
        lengths: &[f64],
        temperatures: usize,
        context: &mut Context<T>,
    ) -> Vec<f64> {
        let mut log_z = vec![hidden.columns() as f64 * 2_f64.ln(); lengths.len()];
        // The stages are evenly spaced in the logarithm, as those of the grid are.
        let reached = |stage: usize| {
            Vec::from_iter(
                lengths
                    .iter()
                    .map(|length| (length + 1.0).powf(stage as f64 / temperatures as f64) - 1.0),
            )
        };
        for stage in (0..temperatures).rev() {
            let (longer, shorter) = (reached(stage + 1), reached(stage));
            hidden = self.sweep(&hidden, &longer, context);
            for (row, harmony) in harmony(&self.machine, &hidden).values().iter().enumerate() {
                log_z[row] += (longer[row] - shorter[row]) * harmony.widen();
            }
        }
        log_z
    }

    /// ln Z at each of `lengths`, which rise, with the temperatures shared out evenly among them.
    pub fn anneal(
        &self,
        lengths: &[f64],
        [chains, temperatures]: [usize; 2],
        seed: u64,
    ) -> Vec<LogZ> {
        let (units, stages) = (self.machine.sizes()[1], lengths.len());
        let parts = map_ranges(chains, chains.div_ceil(2).min(16), |rows| {
            let (context, mut reached) = (&mut Context::at(seed, rows), 0.0);
            let (mut hidden, mut log_weights) =
                (self.start(context), vec![units as f64 * 2_f64.ln(); context.rows()]);
            let stage = |(index, &length): (usize, &f64)| {
                let steps = (index + 1) * temperatures / stages - index * temperatures / stages;
                for left in (1..=steps.max(1)).rev() {
                    let gained = (length - reached) / left as f64;
                    let harmonies = harmony(&self.machine, &hidden);
                    for (weight, harmony) in log_weights.iter_mut().zip(harmonies.values()) {
                        *weight += gained * harmony.widen();
                    }
                    reached += gained;
                    if steps > 0 {
                        hidden = self.sweep(&hidden, &vec![reached; hidden.rows()], context);
                    }
                }
                log_weights.clone()
            };
            Vec::from_iter(lengths.iter().enumerate().map(stage))
        });
        let estimate = |index: usize| {
            let log_weights = Vec::from_iter(parts.iter().flat_map(|part| part[index].clone()));
            LogZ::from_log_weights(&log_weights, temperatures)
        };
        (0..stages).map(estimate).collect()
    }
}
