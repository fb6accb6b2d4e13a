//! A left-to-right hidden Markov model for each class, with diagonal Gaussian emissions.

use std::ops::Range;

use dgm_core::ndarray::{Array1, Array2, ArrayView2, Axis};
use dgm_core::{Buffer, Context, Init, Real, Result, Var, module};

/// No state's variance is below this, on features of about unit variance.
const LEAST_VARIANCE: f64 = 0.05;

/// The states of all the classes are numbered together, class by class.
#[derive(Clone, Debug)]
pub struct Hmm<T: Real> {
    /// The states of one class.
    states: usize,
    /// `[all states, features]`.
    means: Buffer<T>,
    variances: Buffer<T>,
    /// The probability that a state lasts another frame. Otherwise the next follows, or the sequence ends.
    stay: Buffer<T>,
    /// ln of each state's share of the aligned frames.
    pub log_priors: Buffer<T>,
}
module!(Hmm { means: "means", variances: "variances", stay: "stay", log_priors: "log_priors" });

impl<T: Real> Hmm<T> {
    pub fn new(classes: usize, states: usize, features: usize, init: &mut Init) -> Result<Self> {
        let all = classes * states;
        Ok(Self {
            states,
            means: init.state([all, features], 0.0)?,
            variances: init.state([all, features], 1.0)?,
            stay: init.state([all], 0.5)?,
            log_priors: init.state([all], -(all as f64).ln())?,
        })
    }

    fn states_of(&self, class: usize) -> Range<usize> {
        class * self.states..(class + 1) * self.states
    }

    /// ln p(frame | state), up to a constant: `[frames, features]` to `[frames, all states]`.
    pub fn log_emissions(&self, frames: &Var<T>) -> Var<T> {
        let precisions = 1.0 / &*self.variances;
        let own = (self.means.square() * &precisions + self.variances.ln()).sum_each_row();
        let crossed = frames.matmul_transposed(&(&*self.means * &precisions));
        crossed - (frames.square().matmul_transposed(&precisions) + own) * 0.5
    }

    /// The Viterbi path through a class's states, and its log-probability, for these `[frames, all states]` log emissions. It
    /// starts in the first state, and ends in the last, or as near it as so few frames allow.
    pub fn viterbi(&self, class: usize, emissions: ArrayView2<T>) -> (f64, Vec<usize>) {
        let (states, frames) = (self.states_of(class), emissions.nrows());
        let stays = self.stay.values()[states.clone()].iter().map(|stay| stay.widen());
        let (stay, leave): (Vec<_>, Vec<_>) =
            stays.map(|stay| (stay.ln(), (-stay).ln_1p())).unzip();
        let mut best = vec![f64::NEG_INFINITY; self.states];
        let mut has_moved = Array2::from_elem((frames, self.states), false);
        best[0] = 0.0;
        for (time, emitted) in emissions.outer_iter().enumerate() {
            for state in (0..self.states.min(time + 1)).rev() {
                let stayed = best[state] + if time > 0 { stay[state] } else { 0.0 };
                let moved =
                    state.checked_sub(1).map_or(f64::NEG_INFINITY, |last| best[last] + leave[last]);
                has_moved[[time, state]] = moved > stayed;
                best[state] = stayed.max(moved) + emitted[states.start + state].widen();
            }
        }
        let mut state = frames.clamp(1, self.states) - 1;
        let (score, mut path) = (best[state] + leave[state], vec![0; frames]);
        for time in (0..frames).rev() {
            path[time] = states.start + state;
            state -= usize::from(has_moved[[time, state]]);
        }
        (score, path)
    }

    /// Viterbi training on sequences with their classes, from an even division of each among its class's states.
    pub fn fit(&mut self, sequences: &[(usize, Var<T>)], realignments: usize) {
        for round in 0..=realignments {
            let align =
                |(class, frames): &(usize, Var<T>)| match round {
                    0 => Vec::from_iter((0..frames.rows()).map(|time| {
                        self.states_of(*class).start + time * self.states / frames.rows()
                    })),
                    _ => self.viterbi(*class, self.log_emissions(frames).matrix()).1,
                };
            let paths = Vec::from_iter(sequences.iter().map(align));
            self.estimate(sequences, &paths);
        }
    }

    /// Every state has one more frame and one more visit, of a standard normal, so that none is left without.
    fn estimate(&mut self, sequences: &[(usize, Var<T>)], paths: &[Vec<usize>]) {
        let shape = self.means.matrix().raw_dim();
        let (mut sums, mut squares) = (Array2::<f64>::zeros(shape), Array2::<f64>::ones(shape));
        let (mut counts, mut visits) =
            (Array1::<f64>::ones(shape[0]), Array1::<f64>::ones(shape[0]));
        for ((_, frames), path) in sequences.iter().zip(paths) {
            for (frame, &state) in frames.matrix().outer_iter().zip(path) {
                sums.row_mut(state).zip_mut_with(&frame, |sum, x| *sum += x.widen());
                squares.row_mut(state).zip_mut_with(&frame, |sum, x| *sum += x.widen().powi(2));
                counts[state] += 1.0;
            }
            path.chunk_by(|a, b| a == b).for_each(|visit| visits[visit[0]] += 1.0);
        }
        let by_state = counts.view().insert_axis(Axis(1));
        let means = sums / by_state;
        self.variances.0 = Var::from(
            &(squares / by_state - means.pow2())
                .mapv(|variance| T::of(variance.max(LEAST_VARIANCE))),
        );
        self.means.0 = Var::from(&means.mapv(T::of));
        self.stay.0 = Var::from_fn([shape[0]], |state| 1.0 - visits[state] / (counts[state] + 1.0));
        self.log_priors.0 = Var::from(&(&counts / counts.sum()).ln().mapv(T::of));
    }

    /// A sequence of each of `classes`, of at most `longest` frames: `[n, t, features]`. Their lengths go in the context.
    pub fn draw(&self, classes: &[usize], longest: usize, context: &mut Context<T>) -> Var<T> {
        let mut left = Vec::from_iter(classes.iter().map(|&class| self.states_of(class)));
        let (mut lengths, mut frames) = (vec![0; classes.len()], Vec::new());
        while frames.len() < longest
            && (frames.is_empty() || left.iter().any(|states| !states.is_empty()))
        {
            let states = left.iter().map(|states| states.start.min(states.end - 1)).collect();
            let noise =
                context.normal(self.means.columns()) * self.variances.select(0, &states).sqrt();
            frames.push((self.means.select(0, &states) + noise).reshape([
                classes.len(),
                1,
                self.means.columns(),
            ]));
            for ((states, length), u) in
                left.iter_mut().zip(&mut lengths).zip(context.uniform(1).values())
            {
                if states.start < states.end {
                    *length += 1;
                    states.start += usize::from(*u > self.stay.values()[states.start]);
                }
            }
        }
        context.set_lengths(lengths);
        Var::concat_all(frames, 1)
    }
}
