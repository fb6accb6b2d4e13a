//! The normaliser Z of an energy-based model: exactly, or by annealing from both sides.

mod anneal;
mod hamiltonian;
mod log_z;

use std::time::Instant;

use dgm_core::{
    Context, Dataset, Effort, Error, Kind, Likelihood, Model, Real, Result, Rng, Subset, Var,
    log_add_exp, map_ranges,
};

pub(crate) use anneal::{CHAINS, Path, check_annealing};
pub(crate) use hamiltonian::{Hamiltonian, Tilted};
pub(crate) use log_z::{Estimates, Stored};
pub use log_z::{LogZ, Method};

/// An exact Z is the default up to this many terms, which is a few seconds of work.
pub(crate) const DEFAULT_TERMS: f64 = 2.5e9;
/// An exact Z is refused past this many, which would take minutes.
const MAX_TERMS: f64 = 2e11;
/// Validation uses an exact Z up to this many.
const VALIDATION_TERMS: f64 = 3e7;
/// Otherwise validation anneals this many chains through this many temperatures, once each way.
const VALIDATION_ANNEALING: [usize; 2] = [32, 600];
/// Rows wider than this get fewer temperatures in proportion, so that validation costs no more.
const VALIDATION_WIDTH: usize = 2000;
/// The temperatures of the shortest run that is worth making.
const FEWEST_TEMPERATURES: usize = 50;

/// A model with one partition function Z, the normaliser of e^(−E).
pub trait Partition<T: Real>: Model<T> {
    /// ln Z, by summing over every state of the smaller layer or, for real values, by quadrature. It is
    /// refused at once if that would take more than minutes.
    fn exact_log_z(&self) -> Result<LogZ>;

    /// ln Z by annealed importance sampling (Neal, 2001; Salakhutdinov and Murray, 2008), from independent
    /// units with the training data's base rates. In expectation it is too low, which flatters the model.
    fn annealed_log_z(&self, chains: usize, temperatures: usize, seed: u64) -> Result<LogZ>;

    /// ln Z by annealing backwards, with a chain from each of `starts` (Burda, Grosse and Salakhutdinov,
    /// 2015). From the model's own samples it is too high in expectation. Real rows can stand in for
    /// those, and it then errs towards too low a likelihood for them.
    fn reverse_log_z(&self, starts: &dyn Dataset<T>, temperatures: usize, seed: u64)
    -> Result<f64>;

    /// ln Z: the one found when training ended, if the weights have not changed since and no other
    /// effort is asked for; else exact if that is quick; else annealed.
    fn log_z(&self, effort: Effort) -> Result<LogZ>;
}

/// What a model must say about itself to have a [`Partition`].
pub trait Normalisable<T: Real>: Model<T> {
    /// Fails if the settings leave the model with no energy.
    fn path(&self) -> Result<impl Path<T>>;

    /// The path's visible state for rows of data.
    fn lift(&self, x: &Var<T>, _context: &mut Context<T>) -> Var<T> {
        x.clone()
    }

    /// The chains and temperatures of its settings.
    fn annealing(&self) -> [usize; 2];

    fn stored(&self) -> &Stored;

    fn validates_exactly(&self) -> bool {
        self.path().is_ok_and(|path| path.terms() <= VALIDATION_TERMS)
    }
}

impl<T: Real, M: Normalisable<T>> Partition<T> for M {
    fn exact_log_z(&self) -> Result<LogZ> {
        let path = self.path()?;
        refuse_past_limit(path.terms())?;
        Ok(path.exact())
    }

    fn annealed_log_z(&self, chains: usize, temperatures: usize, seed: u64) -> Result<LogZ> {
        check_annealing(chains, temperatures)?;
        let path = self.path()?;
        let log_weights = map_ranges(chains, task_rows(chains), |rows| {
            path.forward(temperatures, &mut Context::at(seed, rows))
        });
        Ok(LogZ::from_log_weights(&log_weights.concat(), temperatures))
    }

    fn reverse_log_z(
        &self,
        starts: &dyn Dataset<T>,
        temperatures: usize,
        seed: u64,
    ) -> Result<f64> {
        Error::require_count("temperatures", temperatures)?;
        let path = self.path()?;
        let anneal = |x: &Var<T>, context: &mut Context<T>| {
            path.backward(&self.lift(x, context), temperatures, context)
        };
        let log_weights =
            self.domain().map_batches(starts, task_rows(starts.rows()), seed, anneal)?.concat();
        if log_weights.is_empty() {
            return Err(Error::NoRows);
        }
        Ok(log_weights.iter().sum::<f64>() / log_weights.len() as f64)
    }

    fn log_z(&self, effort: Effort) -> Result<LogZ> {
        let [chains, temperatures] = self.annealing();
        let is_wanted =
            |z: LogZ| effort.samples.is_none() || !matches!(z.method, Method::Annealing { .. });
        match self.stored().get().valid_for(self).first() {
            Some(&stored) if is_wanted(stored) => Ok(stored),
            _ if self.path()?.terms() <= DEFAULT_TERMS => self.exact_log_z(),
            _ => self.annealed_log_z(effort.samples.unwrap_or(chains), temperatures, effort.seed),
        }
    }
}

/// Chains that one thread anneals together.
fn task_rows(chains: usize) -> usize {
    chains.div_ceil(2).clamp(1, 64)
}

pub(crate) fn refuse_past_limit(terms: f64) -> Result<()> {
    match terms <= MAX_TERMS {
        true => Ok(()),
        false => Err(Error::Unsupported(format!(
            "an exact Z would take {terms:.0e} terms, and the most is {MAX_TERMS:.0e}; use `annealed_log_z`, which is AIS"
        ))),
    }
}

fn reverse_from_some<T: Real>(
    model: &impl Normalisable<T>,
    data: &dyn Dataset<T>,
    [chains, temperatures]: [usize; 2],
    seed: u64,
) -> Result<f64> {
    let rows = Rng::seeded(seed).choose(chains, data.rows());
    model.reverse_log_z(&Subset { of: data, indices: &rows }, temperatures, !seed)
}

/// A quick NLL, from `unnormalised`, which is ln p*(x) for each batch. Short annealing flatters most the weights
/// whose chains mix worst, and validation would pick those, so ln Z is halfway between the two directions.
pub(crate) fn validation_loss<T: Real>(
    model: &impl Normalisable<T>,
    data: &dyn Dataset<T>,
    seed: u64,
    unnormalised: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<f64> {
    let mean = model.domain().mean_over(data, model.batch_rows(), seed, unnormalised)?;
    if model.validates_exactly() {
        return Ok(model.exact_log_z()?.value - mean);
    }
    let [chains, most] = VALIDATION_ANNEALING;
    let affordable =
        (most * VALIDATION_WIDTH / model.domain().width).clamp(FEWEST_TEMPERATURES, most);
    let temperatures = affordable.min(model.annealing()[1]);
    let forward = model.annealed_log_z(chains, temperatures, seed)?.value;
    Ok(0.5 * (forward + reverse_from_some(model, data, [chains, temperatures], seed)?) - mean)
}

pub(crate) fn seconds_left(deadline: Option<Instant>) -> f64 {
    deadline.map_or(f64::INFINITY, |end| end.duration_since(Instant::now()).as_secs_f64())
}

/// Whether an exact Z of so many terms is the default, and fits before the deadline.
pub(crate) fn affords(terms: f64, deadline: Option<Instant>) -> bool {
    terms <= DEFAULT_TERMS * (seconds_left(deadline) / 5.0).clamp(0.01, 1.0)
}

/// `run` with as many of `temperatures` as the deadline allows, going by a short first try.
pub(crate) fn within_deadline<R>(
    temperatures: usize,
    deadline: Option<Instant>,
    run: impl Fn(usize) -> Result<R>,
) -> Result<R> {
    const PILOT: usize = FEWEST_TEMPERATURES;
    if deadline.is_none() || temperatures <= PILOT {
        return run(temperatures);
    }
    let started = Instant::now();
    let pilot = run(PILOT)?;
    let affordable = 0.9 * PILOT as f64 * seconds_left(deadline) / started.elapsed().as_secs_f64();
    match (affordable as usize).min(temperatures) {
        ..=PILOT => Ok(pilot),
        more => run(more),
    }
}

/// The ln Z to keep once training is over.
pub(crate) fn final_log_z<T: Real>(
    model: &impl Normalisable<T>,
    data: &dyn Dataset<T>,
    seed: u64,
    deadline: Option<Instant>,
) -> Result<Estimates> {
    if affords(model.path()?.terms(), deadline) {
        return Ok(Estimates::new(model, vec![model.exact_log_z()?]));
    }
    let [chains, temperatures] = model.annealing();
    let log_z = within_deadline(temperatures, deadline, |temperatures| {
        let reverse =
            Some(reverse_from_some(model, data, [chains.div_ceil(2), temperatures], seed)?);
        Ok(LogZ { reverse, ..model.annealed_log_z(chains, temperatures, seed)? })
    })?;
    Ok(Estimates::new(model, vec![log_z]))
}

/// The likelihood of `data`, from ln p*(x) for each batch. `kind` and `method` describe that part.
pub(crate) fn likelihood<T: Real>(
    model: &impl Normalisable<T>,
    data: &dyn Dataset<T>,
    effort: Effort,
    (kind, method): (Kind, &str),
    unnormalised: impl Fn(&Var<T>) -> Var<T> + Sync,
) -> Result<Likelihood> {
    let (domain, log_z) = (model.domain(), model.log_z(effort)?);
    let batches = domain.map_batches(data, model.batch_rows(), effort.seed, |x, _| {
        unnormalised(x).values().to_vec()
    })?;
    let log_prob = batches.into_iter().flatten().map(T::widen).collect();
    Ok(log_z.normalise(Likelihood::new(log_prob, kind, domain.support.into(), method)))
}

/// The rows `states` of the table of all rows of `units` bits.
pub(crate) fn bit_patterns<T: Real>(states: std::ops::Range<usize>, units: usize) -> Var<T> {
    Var::filled_by([states.len(), units], |bits| {
        for (state, bits) in states.zip(bits.chunks_exact_mut(units.max(1))) {
            for (unit, bit) in bits.iter_mut().enumerate() {
                *bit = T::of(((state >> unit) & 1) as u8 as f64);
            }
        }
    })
}

/// ln Σ exp `log_term`, over every row of `units` bits.
pub(crate) fn sum_over_bits<T: Real>(
    units: usize,
    log_term: impl Fn(&Var<T>) -> Var<T> + Sync,
) -> f64 {
    let parts = map_ranges(1 << units, 1 << 16, |states| {
        let block = |first: usize| {
            log_term(&bit_patterns(first..states.end.min(first + 128), units)).log_sum_exp(0).item()
        };
        states.clone().step_by(128).map(block).fold(f64::NEG_INFINITY, log_add_exp)
    });
    parts.into_iter().fold(f64::NEG_INFINITY, log_add_exp)
}

/// The share of a time budget to keep back for Z.
pub(crate) fn finishing_share<T: Real>(model: &impl Normalisable<T>) -> f64 {
    if model.path().is_err() || model.validates_exactly() { 0.0 } else { 0.12 }
}
