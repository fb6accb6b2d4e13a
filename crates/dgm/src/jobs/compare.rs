//! Several models, and simple baselines, on one split of some rows.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use dgm_core::ndarray::{Array1, Array2};
use dgm_core::train::{Outcome, Progress};
use dgm_core::{Effort, Kind, Likelihood, Measure, Rng};
use dgm_data::Data;
use dgm_eval::{Gaussian, GaussianMixture};
use dgm_table::{Order, People};
use serde::Serialize;

use super::baseline::{independent, independent_children, levels_of};
use super::text::hold_out_end;
use crate::catalogue::DataKind;
use crate::codec::{DEQUANTISATIONS, Encoded, Pipeline, Purpose, Roles};

use crate::{Error, Fit, Result, catalogue};

/// The most rows that models are tested on, and that the Gaussians are fitted to.
const TEST_ROWS: usize = 2000;
const GAUSSIAN_ROWS: usize = 10_000;
/// Whole sequences are held out of at least so many.
const LEAST_SEQUENCES: usize = 25;
/// Wider rows get no Gaussian baselines.
const GAUSSIAN_COLUMNS: usize = 1024;
/// The share of each model's time that goes to training it, and not to testing it.
const TRAINING_SHARE: f64 = 0.75;
/// For each second of a budget, models are tested on so many cells, but on at least so many rows.
const TEST_CELLS_A_SECOND: f64 = 1e4;
const LEAST_TEST_ROWS: usize = 30;
/// The Gaussians' share of a budget, and a cautious guess at the multiply-adds that they do in a second.
const GAUSSIAN_SHARE: f64 = 0.1;
const WORK_A_SECOND: f64 = 5e9;
/// A model whose time ran out in fewer steps than this is barely trained.
const LEAST_STEPS: u64 = 1000;

/// The options of [`compare`].
#[derive(Clone, Debug, Default)]
pub struct Comparing<'a> {
    /// Names from the [`catalogue`]; if there are none, a few that suit the data.
    pub models: Vec<&'a str>,
    /// A budget for them all.
    pub time: Option<Duration>,
    /// It fixes the split, and each model's training.
    pub seed: u64,
    /// Whether the rows are the steps of [sequences](Fit::sequences).
    pub sequences: bool,
    /// What puts those, or a parent's children, in order.
    pub order: Order,
}

/// How one model did on the held-out rows.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Standing {
    /// A name from the catalogue, or `independent`, `gaussian` or `gaussian-mixture`.
    pub model: &'static str,
    /// Its place, from 1, among those with a likelihood of the same `measure`.
    pub rank: Option<usize>,
    /// The mean negative log-likelihood, in nats.
    pub nll: Option<f64>,
    /// Its standard error.
    pub stderr: Option<f64>,
    /// How far it can be trusted. A bound may rank a model too low.
    pub kind: Option<Kind>,
    /// What it is a likelihood of.
    pub measure: Option<Measure>,
    /// For a model with no likelihood, the squared maximum mean discrepancy of its samples.
    pub mmd: Option<f64>,
    /// Time to train and to test.
    pub seconds: f64,
    /// Whether its time ran out so early that its figure says little of what it can do.
    pub barely_trained: bool,
}

impl Standing {
    fn new(model: &'static str, likelihood: &Likelihood, started: Instant) -> Self {
        Self {
            model,
            nll: Some(likelihood.nll()),
            stderr: Some(likelihood.stderr()),
            kind: Some(likelihood.kind),
            measure: Some(likelihood.measure),
            seconds: started.elapsed().as_secs_f64(),
            ..Self::default()
        }
    }
}

/// Trains on four fifths of `data`, or on more of many rows, and tests on the rest. The best comes first, within each
/// measure. `observer` is called with the model's name after each step.
///
/// Where a table has categories, gaps or point masses, every model takes it by its columns' ranks, so that their
/// likelihoods are of one measure. The Gaussians are then copulas.
pub fn compare(
    data: &Data,
    options: &Comparing,
    mut observer: impl FnMut(&str, &Progress) + Send,
) -> Result<Vec<Standing>> {
    let started = Instant::now();
    let of_stream = hold_out_end(data)?;
    if data.clips().is_some() || data.rows() < 10 && of_stream.is_none() {
        return Err(data.error("a comparison needs at least 10 rows, and not audio").into());
    }
    let names = if options.models.is_empty() {
        catalogue::rivals_for(data, options.sequences)
    } else {
        &options.models[..]
    };
    let entries = names.iter().map(|name| catalogue::find(name)).collect::<Result<Vec<_>>>()?;
    // Rare values are pooled before the split, so that every model has the same ones to predict.
    let (data, is_linked) =
        (People::of(data).protect(false).data.into_owned(), !data.children().is_empty());
    let is_keyed = options.sequences || is_linked;
    let data = if is_keyed { data } else { data.without_labels() };
    let affordable = options.time.map_or(TEST_ROWS, |time| {
        (TEST_CELLS_A_SECOND * time.as_secs_f64()) as usize / data.width()
    });
    let tested = (data.rows() / 5).min(affordable.clamp(LEAST_TEST_ROWS, TEST_ROWS));
    let rng = &mut Rng::seeded(options.seed);
    let [test, train] = match of_stream {
        Some(parts) => parts,
        None if options.sequences => hold_out_sequences(options.order.sequences(&data)?, rng)
            .map(|rows| data.select_rows(&rows)),
        None => People::of(&data).hold_out(tested, rng).map(|rows| data.select_rows(&rows)),
    };

    let levels = levels_of(&data);
    let mut independent = independent(&train, &test, levels)?;
    for child in data.children() {
        independent.log_prob += &independent_children(child, &train, &test)?;
    }
    let by_ranks = levels.is_none()
        && !is_keyed
        && data.text().is_none()
        && (independent.measure != Measure::Density || !data.is_plain());
    let (sequences, order) = (options.sequences, options.order.clone());
    let roles = Roles { by_ranks, keep_rare: !is_linked, sequences, order, ..Roles::default() };
    let mut all = vec![Standing::new("independent", &independent, started)];
    // A model that cannot take the rows is found before any is trained. A model of tables takes any ranks.
    for entry in entries.iter().filter(|entry| !by_ranks || !entry.data.contains(&DataKind::Table))
    {
        Pipeline::learn(&train, &entry.requirements(), &roles)?;
    }
    let time = options.time.map(|time| time.mul_f64(GAUSSIAN_SHARE));
    if data.text().is_none() && !is_keyed {
        all.extend(gaussians(&train, &test, &roles, time, options.seed)?);
    }
    for (done, entry) in entries.iter().enumerate() {
        let share = TRAINING_SHARE / (entries.len() - done) as f64;
        let (began, time) = (
            Instant::now(),
            options.time.map(|time| time.saturating_sub(started.elapsed()).mul_f64(share)),
        );
        let fit = Fit::new(&train)
            .model(entry.name)
            .for_comparison(roles.clone())
            .seed(options.seed)
            .time(time);
        let fit = fit.observe(|progress| {
            observer(entry.name, progress);
            ControlFlow::Continue(())
        });
        let (fitted, history) =
            fit.run().map_err(|error| Error::Request(format!("`{}`: {error}", entry.name)))?;
        let standing = match fitted.model.has_likelihood() {
            true => Standing::new(entry.name, &fitted.score(&test, None)?, began),
            false => {
                let mmd = Some(fitted.judge_samples(&test)?.mmd);
                Standing {
                    model: entry.name,
                    mmd,
                    seconds: began.elapsed().as_secs_f64(),
                    ..Standing::default()
                }
            }
        };
        let barely_trained = history.outcome == Outcome::Time && history.steps < LEAST_STEPS;
        all.push(Standing { barely_trained, ..standing });
    }
    // A chance of ending, or of so many children, is part of each likelihood whatever the columns are.
    if let Some(measure) = all.last().and_then(|standing| standing.measure).filter(|_| is_keyed) {
        all[0].measure = Some(measure);
    }
    let group =
        |standing: &Standing| standing.measure.map_or(usize::MAX, |measure| measure as usize);
    let figure = |standing: &Standing| standing.nll.or(standing.mmd).unwrap_or(f64::INFINITY);
    all.sort_by(|a, b| group(a).cmp(&group(b)).then(figure(a).total_cmp(&figure(b))));
    for alike in all.chunk_by_mut(|a, b| a.measure == b.measure) {
        alike
            .iter_mut()
            .zip(1..)
            .for_each(|(standing, rank)| standing.rank = standing.nll.map(|_| rank));
    }
    Ok(all)
}

/// The rows of a fifth of the `sequences` or, if they are few, the last fifth of each; and the other rows.
fn hold_out_sequences(mut sequences: Vec<Vec<usize>>, rng: &mut Rng) -> [Vec<usize>; 2] {
    let tested = match sequences.len() {
        ..LEAST_SEQUENCES => Vec::from_iter(
            sequences.iter_mut().map(|rows| rows.split_off(rows.len() - (rows.len() + 3) / 5)),
        ),
        count => rng
            .choose(count / 5, count)
            .into_iter()
            .map(|number| std::mem::take(&mut sequences[number]))
            .collect(),
    };
    [tested.concat(), sequences.concat()]
}

/// They take the rows as a flow does. There are none if the rows are too wide for the `time`.
fn gaussians(
    train: &Data,
    test: &Data,
    roles: &Roles,
    time: Option<Duration>,
    seed: u64,
) -> Result<Vec<Standing>> {
    let rows = train.rows().min(GAUSSIAN_ROWS) + DEQUANTISATIONS * test.rows() + train.width();
    let work = rows as f64 * (train.width() as f64).powi(2);
    // A few narrow rows take no time to speak of, however little there is.
    if time.is_some_and(|time| work > WORK_A_SECOND * time.as_secs_f64().max(0.02)) {
        return Ok(Vec::new());
    }
    let deadline = time.map(|time| Instant::now() + time);
    let pipeline = Pipeline::learn(train, &catalogue::find("maf")?.requirements(), roles)?;
    if pipeline.domain().width > GAUSSIAN_COLUMNS {
        return Ok(Vec::new());
    }
    let array = |rows: &Encoded| {
        Ok::<_, Error>(pipeline.domain().map_rows(rows, 256, |x, _| x.clone())?.mapv(f64::from))
    };
    let few = train.select_rows(&Vec::from_iter(0..train.rows().min(GAUSSIAN_ROWS)));
    let rows = array(&pipeline.encode(&few, Purpose::Training)?)?;
    let judge =
        |name, started, log_prob: &dyn Fn(&Array2<f64>) -> dgm_core::Result<Array1<f64>>| {
            let score = |rows: &Encoded| {
                Ok(Likelihood::new(
                    log_prob(&array(rows)?)?,
                    Kind::Exact,
                    Measure::Density,
                    "closed form",
                ))
            };
            let test = &mut pipeline.encode(test, Purpose::Scoring { seed, draw: 0 })?;
            Ok::<_, Error>(Standing::new(
                name,
                &test.in_own_units(Effort { samples: None, seed }, score)?,
                started,
            ))
        };
    let (started, single) = (Instant::now(), Gaussian::regularised(rows.view(), None)?);
    let single = judge("gaussian", started, &|rows| single.log_prob(rows.view()))?;
    let (started, mixture) = (
        Instant::now(),
        GaussianMixture::choose_by(deadline, rows.view(), &mut Rng::seeded(seed))?,
    );
    Ok(vec![single, judge("gaussian-mixture", started, &|rows| mixture.log_prob(rows.view()))?])
}
