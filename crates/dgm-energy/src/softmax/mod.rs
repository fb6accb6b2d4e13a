//! Salakhutdinov and Hinton, "Replicated softmax: an undirected topic model" (2009).

mod lengths;
mod topics;

use std::time::Instant;

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Config, Context, Dataset, Domain, Effort, Encode, Error, EstimatedDensity, Init, Kind,
    Likelihood, Measure, Model, Real, Result, Rng, Sample, Subset, Support, TrainSettings,
    Trainable, Var, module, persist, settings,
};

use crate::machine::{Chains, Machine};
use crate::partition::{self, DEFAULT_TERMS, Estimates, Stored, check_annealing};
use crate::{LogZ, Method, common};
use lengths::{Lengths, grid, interpolate, log_orderings};
use topics::Topics;

/// The chains and temperatures of validation, unless Z has at most so many terms.
const VALIDATION_ANNEALING: [usize; 2] = [16, 300];
const VALIDATION_TERMS: f64 = 2e8;

settings! {
    /// The settings of a [`ReplicatedSoftmax`].
    pub struct ReplicatedSoftmaxConfig(
        /// Words in the vocabulary.
        width: usize => COUNT
    ) {
        /// Hidden units.
        hidden: usize = 50 => COUNT,
        /// The gradient estimator: `pcd` (persistent contrastive divergence) or `cd`.
        train: Chains = Chains::Pcd,
        /// Gibbs sweeps in each training step.
        k: usize = 1 => COUNT,
        /// Chains of annealed importance sampling (AIS) in an estimate of Z.
        chains: usize = 64 => partition::CHAINS,
        /// Temperatures that each chain of annealed importance sampling passes through.
        temperatures: usize = 3000 => COUNT,
        /// Gibbs sweeps for each sample.
        sample_steps: usize = 200 => COUNT,
    }
}

/// An RBM of documents, each a row of word counts v. For D words in some order,
///
/// E(v, h) = −b·v − D c·h − vᵀWh,
///
/// so there is a Z for each length. A row's likelihood is that of its counts: the probability of its
/// length, times the number of orders of its words, times the probability of one order.
#[derive(Clone, Debug)]
pub struct ReplicatedSoftmax<T: Real = f32> {
    config: ReplicatedSoftmaxConfig,
    machine: Machine<T>,
    lengths: Lengths<T>,
    /// ln Z at each length of the [`grid`].
    log_z: Stored,
}
module!(ReplicatedSoftmax { machine: "", lengths: "lengths", log_z: "log_z" });
persist!(ReplicatedSoftmax: ReplicatedSoftmaxConfig);

impl Config for ReplicatedSoftmaxConfig {
    type Model<T: Real> = ReplicatedSoftmax<T>;
    const NAME: &str = "replicated-softmax";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<ReplicatedSoftmax<T>> {
        self.train.require_plain()?;
        let machine = Machine::new(self.width, self.hidden, init)?;
        let lengths = Lengths::new(init)?;
        Ok(ReplicatedSoftmax { config: self.clone(), machine, lengths, log_z: Stored::default() })
    }
}

fn lengths_of<T: Real>(counts: &Var<T>) -> Vec<f64> {
    counts.matrix().outer_iter().map(|row| row.iter().map(|count| count.widen()).sum()).collect()
}

impl<T: Real> ReplicatedSoftmax<T> {
    /// F(v) = −b·v − Σⱼ softplus(Dcⱼ + v·Wⱼ), from `[n, words]` to `[n]`.
    pub fn free_energy(&self, counts: &Var<T>) -> Var<T> {
        -((counts * &*self.machine.visible_bias).sum_each_row()
            + self.hidden_inputs(counts).softplus().sum_each_row())
    }

    /// ln Z for documents of `length` words, by summing over every hidden state. It is refused at once if
    /// that would take more than minutes.
    pub fn exact_log_z(&self, length: usize) -> Result<LogZ> {
        let topics = Topics::new(&self.machine);
        partition::refuse_past_limit(topics.terms())?;
        Ok(topics.enumerate(&[length as f64])[0])
    }

    /// ln Z for documents of `length` words, by annealed importance sampling.
    pub fn annealed_log_z(
        &self,
        length: usize,
        chains: usize,
        temperatures: usize,
        seed: u64,
    ) -> Result<LogZ> {
        check_annealing(chains, temperatures)?;
        let shorter = grid().into_iter().filter(|&shorter| shorter < length as f64);
        let on_the_way = Vec::from_iter(shorter.chain([length as f64]));
        let table = Topics::new(&self.machine).anneal(&on_the_way, [chains, temperatures], seed);
        Ok(table[table.len() - 1])
    }

    /// For each of the documents `starts`, its length and ln Z there, by annealing backwards from it (Burda, Grosse and
    /// Salakhutdinov, 2015). From the model's own samples that is too high in expectation.
    pub fn reverse_log_z(
        &self,
        starts: &dyn Dataset<T>,
        temperatures: usize,
        seed: u64,
    ) -> Result<Vec<(f64, f64)>> {
        Error::require_count("temperatures", temperatures)?;
        let topics = Topics::new(&self.machine);
        let batches = self.domain().map_batches(starts, 16, seed, |x, context| {
            let (hidden, lengths) =
                (context.bernoulli(&self.hidden_inputs(x).sigmoid()), lengths_of(x));
            let log_z = topics.anneal_backwards(hidden, &lengths, temperatures, context);
            Vec::from_iter(lengths.into_iter().zip(log_z))
        });
        Ok(batches?.concat())
    }

    /// ln Z at each length of the grid, by annealing. Each one's reverse is higher by the mean gap at some rows of `data`.
    fn anneal_both_ways(
        &self,
        data: &dyn Dataset<T>,
        temperatures: usize,
        seed: u64,
    ) -> Result<Vec<LogZ>> {
        let (grid, chains) = (grid(), self.config.chains);
        let table = Topics::new(&self.machine).anneal(&grid, [chains, temperatures], seed);
        let starts = Subset {
            of: data,
            indices: &Rng::seeded(seed).choose(chains.div_ceil(2), data.rows()),
        };
        // Usual lengths are about halfway along the grid.
        let reverse = self.reverse_log_z(&starts, temperatures.div_ceil(2), !seed)?;
        let gaps =
            reverse.iter().map(|&(length, log_z)| log_z - interpolate(&grid, &table, length).0);
        let gap = gaps.sum::<f64>() / reverse.len() as f64;
        Ok(table.iter().map(|z| LogZ { reverse: Some(z.value + gap), ..*z }).collect())
    }

    /// e to the mean NLL of a word, given the length of each document of `data`.
    pub fn perplexity(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<f64> {
        self.word_nll(data, &self.table(effort)?).map(f64::exp)
    }

    fn word_nll(&self, data: &dyn Dataset<T>, table: &[LogZ]) -> Result<f64> {
        let documents = self.documents(data, table)?;
        let words: f64 = documents.iter().map(|document| document.length).sum();
        Ok(-documents.iter().map(|document| document.log_words).sum::<f64>() / words.max(1.0))
    }

    fn hidden_inputs(&self, counts: &Var<T>) -> Var<T> {
        let lengths = counts.sum_each_row().reshape([counts.rows(), 1]);
        counts.matmul(&self.machine.weight) + lengths * &*self.machine.hidden_bias
    }

    /// ln Z at each length of the grid.
    fn table(&self, effort: Effort) -> Result<Vec<LogZ>> {
        let (topics, chains) =
            (Topics::new(&self.machine), effort.samples.unwrap_or(self.config.chains));
        check_annealing(chains, self.config.temperatures)?;
        let is_wanted = |z: LogZ| effort.samples.is_none() || z.method == Method::Enumeration;
        Ok(match self.log_z.get().valid_for(self) {
            stored if stored.len() == grid().len() && is_wanted(stored[0]) => stored,
            _ if topics.terms() <= DEFAULT_TERMS => topics.enumerate(&grid()),
            _ => topics.anneal(&grid(), [chains, self.config.temperatures], effort.seed),
        })
    }

    fn documents(&self, data: &dyn Dataset<T>, table: &[LogZ]) -> Result<Vec<Document>> {
        let grid = grid();
        let batches = self.domain().map_batches(data, self.batch_rows(), 0, |x, _| {
            let (energies, rows) = (self.free_energy(x), x.matrix());
            let document = |(row, length): (usize, f64)| {
                let (log_z, error) = interpolate(&grid, table, length);
                let log_rest = self.lengths.log_prob(length) + log_orderings(rows.row(row));
                let log_words = -energies.values()[row].widen() - log_z;
                Document { length, log_words, log_rest, error }
            };
            Vec::from_iter(lengths_of(x).into_iter().enumerate().map(document))
        });
        Ok(batches?.into_iter().flatten().collect())
    }
}

/// The parts of a row's likelihood.
struct Document {
    length: f64,
    /// ln p of its words in one order, given its length.
    log_words: f64,
    /// ln p of its length, plus ln of the number of orders.
    log_rest: f64,
    /// The standard error of its ln Z.
    error: f64,
}

impl<T: Real> Model<T> for ReplicatedSoftmax<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, Support::Counts)
    }

    fn batch_rows(&self) -> usize {
        32
    }
}

impl<T: Real> EstimatedDensity<T> for ReplicatedSoftmax<T> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let (table, grid) = (self.table(effort)?, grid());
        let documents = self.documents(data, &table)?;
        let lengths = || documents.iter().map(|document| document.length);
        let kind = match table[0].method {
            Method::Enumeration if lengths().all(|length| grid.contains(&length)) => Kind::Exact,
            Method::Enumeration if lengths().all(|length| length <= grid[grid.len() - 1]) => {
                Kind::Bound
            }
            _ => Kind::Estimate,
        };
        let log_prob =
            documents.iter().map(|document| document.log_words + document.log_rest).collect();
        let method = format!("free energy; each length's Z by {}", table[0].method);
        let mut likelihood = Likelihood::new(log_prob, kind, Measure::Mass, method);
        // All lengths share their chains, so their errors add up and do not cancel.
        likelihood.shared_error =
            documents.iter().map(|document| document.error).sum::<f64>() / documents.len() as f64;
        likelihood.reverse_gap = table[0].reverse.map(|reverse| reverse - table[0].value);
        Ok(likelihood)
    }
}

impl<T: Real> Sample<T> for ReplicatedSoftmax<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let (topics, lengths, sweeps) =
            (Topics::new(&self.machine), self.lengths.draw(context), self.config.sample_steps);
        let hidden = (1..=sweeps).fold(topics.start(context), |hidden, sweep| {
            let warmth = (sweep as f64 / (0.75 * sweeps as f64)).min(1.0);
            let reached = lengths.iter().map(|length| (length + 1.0).powf(warmth) - 1.0);
            topics.sweep(&hidden, &Vec::from_iter(reached), context)
        });
        topics.draw_words(&hidden, &lengths, context)
    }
}

impl<T: Real> Encode<T> for ReplicatedSoftmax<T> {
    /// p(h = 1 | v).
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.hidden_inputs(x).sigmoid()
    }
}

impl<T: Real> Trainable<T> for ReplicatedSoftmax<T> {
    /// Chains are of the hidden units alone. Chain i serves the batch's i-th shortest document, so that
    /// its length changes little from step to step.
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (x, mut context) = step.batch();
        let (unsorted, mut order) = (lengths_of(&x), Vec::from_iter(0..x.rows()));
        order.sort_by(|&a, &b| unsorted[a].total_cmp(&unsorted[b]));
        let lengths = Vec::from_iter(order.iter().map(|&row| unsorted[row]));
        let kept = common::kept_chains(step, self.config.hidden);
        let chains = match kept.filter(|chains| chains.rows() > 0) {
            Some(kept) => {
                kept.select(0, &(0..x.rows()).map(|rank| rank * kept.rows() / x.rows()).collect())
            }
            None => context.bernoulli(&self.hidden_inputs(&x).sigmoid()).select(0, &order.into()),
        };
        let topics = Topics::new(&self.machine);
        let chains = (0..self.config.k)
            .fold(chains, |hidden, _| topics.sweep(&hidden, &lengths, &mut context));
        step.carried("chains").extend((self.config.train == Chains::Pcd).then(|| chains.clone()));
        let lengths = Var::from_fn([x.rows()], |rank| lengths[rank]);
        let loss = |model: &Self, x: &Var<T>, _: &mut Context<T>| {
            let of_chains = topics::harmony(&model.machine, &chains) * &lengths;
            Loss::mean(&(model.free_energy(x) + of_chains))
        };
        step.minimise(Phase::new("contrast"), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let topics = Topics::new(&self.machine);
        let table = if topics.terms() <= VALIDATION_TERMS {
            topics.enumerate(&grid())
        } else {
            topics.anneal(&grid(), VALIDATION_ANNEALING, seed)
        };
        self.word_nll(data, &table)
    }

    fn validation_name(&self) -> &'static str {
        "NLL of a word"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(1e-3).weight_decay(0.01).validate_every(500)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let means = self.domain().column_means(data, seed, |x, _| x.clone())?;
        let counts = means.affine(data.rows() as f64, 1.0);
        self.machine.start_at((&counts / counts.sum()).ln());
        let lengths = self.domain().map_batches(data, 256, seed, |x, _| lengths_of(x))?.concat();
        let longest = lengths.iter().copied().fold(0.0, f64::max);
        let expected = format_args!("at most {} words for each row", lengths::LONGEST);
        Error::require(longest <= lengths::LONGEST, "length", longest, expected)?;
        self.lengths.fit(&lengths);
        Ok(())
    }

    fn finish(
        &mut self,
        data: &dyn Dataset<T>,
        seed: u64,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let (topics, config) = (Topics::new(&self.machine), &self.config);
        let table = match partition::affords(topics.terms(), deadline) {
            true => topics.enumerate(&grid()),
            false => partition::within_deadline(config.temperatures, deadline, |temperatures| {
                self.anneal_both_ways(data, temperatures, seed)
            })?,
        };
        self.log_z.replace(Estimates::new(self, table));
        Ok(())
    }

    fn finishing_share(&self) -> f64 {
        0.12
    }
}
