//! Making the checks. Each fails only on a difference that is both too large to ignore and too large to be chance.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use dgm_core::Rng;
use dgm_data::Data;
use dgm_table::{People, Variables};

use super::fidelity::Comparison;
use super::rules::{self, Breaches};
use super::verdict::{Check, Verdict};
use super::{percent, some, utility};
use crate::{CopyCheck, Result, SampleMetrics};

/// The most rows on each side of a check.
pub const MOST_ROWS: usize = 5000;
/// With fewer rows, or fewer people, noise would hide any fault.
pub const LEAST_ROWS: usize = 50;
const LEAST_PEOPLE: usize = 20;
/// The fewest unseen rows that show how near real rows lie to the training rows.
const LEAST_UNSEEN: usize = 20;
/// The highest AUROC that the detector may reach.
const MOST_AUROC: f64 = 0.7;

impl Verdict {
    /// Judges `samples`, from any program, against `real` rows or images with the same columns, which the program had
    /// best not have seen. The check for copying needs the rows that it did see, `train`, which may be `real` itself.
    ///
    /// ```
    /// use dgm::core::{Rng, laws::normal};
    /// use dgm::{Data, Verdict};
    ///
    /// let rows = |seed| Data::from_array("rows", normal([200, 3], &mut Rng::seeded(seed)).to_matrix());
    /// let (train, unseen) = (rows(0)?, rows(1)?);
    /// let of_a_copier = Verdict::of(&train, &unseen, Some(&train))?;
    /// assert_eq!((of_a_copier.fit_to_use(), of_a_copier.fit_to_share()), (Some(true), Some(false)));
    /// # Ok::<(), dgm::Error>(())
    /// ```
    pub fn of(samples: &Data, real: &Data, train: Option<&Data>) -> Result<Self> {
        Ok(Self { checks: Findings::of(samples, real, train)?.checks })
    }
}

/// The checks of some samples, and the figures behind them that the page shows too.
pub struct Findings {
    pub checks: Vec<Check>,
    pub rules: Vec<Breaches>,
    pub copying: Option<CopyCheck>,
    /// Those of images, if there are enough for the detector.
    pub metrics: Option<SampleMetrics>,
    /// Whether the real rows are, in good part, training rows.
    pub were_seen: bool,
}

impl Findings {
    /// No check of samples applies to audio.
    pub fn of_audio() -> Self {
        let checks = ["detector", "copying"]
            .map(|name| Check::unmade(name, "There is no such check for audio."));
        Self::of_checks(checks.into())
    }

    pub fn of_checks(checks: Vec<Check>) -> Self {
        Self { checks, rules: Vec::new(), copying: None, metrics: None, were_seen: false }
    }

    pub fn of(samples: &Data, real: &Data, train: Option<&Data>) -> Result<Self> {
        if real.clips().is_some() {
            return Ok(Self::of_audio());
        }
        if let Some(empty) = [samples, real].into_iter().chain(train).find(|rows| rows.rows() == 0)
        {
            return Err(empty.error("it has no rows").into());
        }
        if !real.schema().columns.iter().any(|column| column.notation.has_values()) {
            return Err(real
                .error("it has only identifiers, so there is nothing to compare")
                .into());
        }
        // Each takes over the last one's categories, so that a level has one number in all three.
        let train = train.map(|train| train.matching(real.schema())).transpose()?;
        let samples = samples.matching(train.as_deref().unwrap_or(real).schema())?;
        let (in_order, real) = (&*samples, &*real.matching(samples.schema())?);
        let samples = &some(in_order, MOST_ROWS);
        let train = train.as_deref().map(|train| train.matching(samples.schema())).transpose()?;
        let train = train.as_deref();
        let were_seen = train.is_some_and(|train| are_among(real, train));

        let (mut checks, mut rules, mut metrics) = (Vec::new(), Vec::new(), None);
        let is_table = real.schema().image.is_none();
        if let Some(reason) =
            shortage(samples, real, if is_table { LEAST_ROWS } else { 2 * LEAST_ROWS })
        {
            let names: &[_] = if is_table {
                &["rules", "columns", "pairs", "detector", "utility"]
            } else {
                &["detector"]
            };
            checks.extend(names.iter().map(|name| Check::unmade(name, &reason)));
        } else if is_table {
            let apart = train.filter(|train| !were_seen && train.rows() >= LEAST_ROWS);
            rules = rules::breaches(in_order, apart.unwrap_or(real), apart.and(Some(real)))?;
            checks.push(rules::check(&rules));
            checks.extend(of_table(samples, real, apart)?);
        } else {
            let auroc = metrics.insert(SampleMetrics::of(samples, real)?).two_sample_auroc;
            // Half of the images train the features, and a quarter the detector.
            let tested = [(real.rows() / 2).min(samples.rows()) / 2; 2];
            checks.extend(auroc.map(|auroc| {
                detector("A small network tells samples from real images", auroc, tested)
            }));
        }
        let (check, copying) = copying(samples, real, train, were_seen)?;
        checks.push(check);
        Ok(Self { checks, rules, copying, metrics, were_seen })
    }
}

/// The checks of a table's distribution. Any `train` rows are others than the `real` ones.
fn of_table(samples: &Data, real: &Data, train: Option<&Data>) -> Result<Vec<Check>> {
    let compared = some(real, MOST_ROWS);
    let (variables, people) =
        (Variables::of(&compared, samples)?, [&compared, samples].map(People::of));
    let comparison = Comparison::new(&variables, &people);
    let mut checks = vec![comparison.columns()];
    checks.extend(comparison.pairs());

    checks.push(detect("Boosted trees tell samples from real rows", &variables, &people)?);

    checks.extend(match train {
        Some(train) => utility::check(samples, train, &compared)?,
        _ if real.rows() < 2 * LEAST_ROWS => Some(Check::unmade(
            "utility",
            format!("It needs {LEAST_ROWS} real rows to learn from and as many others to test on, and there are {}.", real.rows()),
        )),
        _ => {
            let halves = People::of(real).hold_out(real.rows() / 2, &mut Rng::seeded(0));
            let [test, train] = halves.map(|rows| real.select_rows(&rows[..rows.len().min(MOST_ROWS)]));
            utility::check(samples, &train, &test)?
        }
    });
    Ok(checks)
}

/// The detector's check of some `samples` against `real` rows. `finding` says what it does.
pub fn detector_of_rows(finding: &str, samples: &Data, real: &Data) -> Result<Check> {
    let [real, samples] = [real, samples].map(|rows| some(rows, MOST_ROWS));
    detect(finding, &Variables::of(&real, &samples)?, &[&real, &samples].map(People::of))
}

fn detect(finding: &str, variables: &Variables, people: &[People; 2]) -> Result<Check> {
    let [of_real, of_samples] = variables.sides.each_ref().map(Data::as_array);
    let found =
        dgm_eval::detect(of_real.view(), of_samples.view(), people.each_ref().map(People::groups))?;
    let mut check = detector(finding, found.test.auroc, people.each_ref().map(People::count));
    let telling = found.importances.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
    if let Some((index, _)) = telling.filter(|_| check.passed == Some(false)) {
        check.detail += &format!(" They go most by `{}`.", variables.sides[0].schema().name(index));
    }
    Ok(check)
}

/// Why there is too little to compare, if there is.
fn shortage(samples: &Data, real: &Data, least: usize) -> Option<String> {
    let counts = [
        (real.rows(), least, "real rows"),
        (samples.rows(), least, "samples"),
        (People::of(real).count(), LEAST_PEOPLE, "people's rows"),
    ];
    let (count, least, what) = counts.into_iter().find(|(count, least, _)| count < least)?;
    Some(format!("It needs {least} {what}, and has {count}."))
}

/// The verdict on an AUROC that was measured on so many independent real rows and samples.
fn detector(finding: &str, auroc: f64, tested: [usize; 2]) -> Check {
    // Under chance its variance is 1 / 6n, and cross-validation can double that.
    let noise = (1.0 / (3 * tested[0].min(tested[1])) as f64).sqrt();
    let [auroc, limit] =
        [auroc, MOST_AUROC.max(0.5 + 3.0 * noise)].map(|figure| (100.0 * figure).round() / 100.0);
    let detail = format!(
        "{finding} with an AUROC of {auroc:.2}, where 0.5 is guessing and the limit is {limit:.2}."
    );
    Check::made("detector", auroc <= limit, detail)
}

/// Whether far more of the `real` rows equal a training row than training rows equal another. They are then no
/// measure of how near unseen rows lie.
fn are_among(real: &Data, train: &Data) -> bool {
    let places = Vec::from_iter(
        (0..real.width()).filter(|&place| real.schema().columns[place].notation.has_values()),
    );
    let [real, train] = [real, train].map(|rows| {
        let mut cells = vec![0.0; rows.width()];
        Vec::from_iter((0..rows.rows()).map(|row| {
            rows.copy_row(row, &mut cells);
            let mut hasher = DefaultHasher::new();
            places
                .iter()
                .map(|&place| cells[place])
                .for_each(|cell| (!cell.is_nan()).then(|| cell.to_bits()).hash(&mut hasher));
            hasher.finish()
        }))
    });
    let mut counts = HashMap::<u64, usize>::new();
    train.iter().for_each(|&row| *counts.entry(row).or_default() += 1);
    let share = |rows: &[u64], least: usize| {
        rows.iter().filter(|row| counts.get(row).is_some_and(|&count| count >= least)).count()
            as f64
            / rows.len() as f64
    };
    real == train || share(&real, 1) > share(&train, 2) + 0.25
}

fn copying(
    samples: &Data,
    real: &Data,
    train: Option<&Data>,
    were_seen: bool,
) -> Result<(Check, Option<CopyCheck>)> {
    let unmade = |reason: String| Ok((Check::unmade("copying", reason), None));
    let found = match train {
        None => return unmade("It needs the training rows, which were not given.".into()),
        // A few people are set aside, to show how near real rows lie to the rest.
        Some(train) if were_seen && train.rows() >= LEAST_ROWS => {
            let parts = People::of(train)
                .hold_out((train.rows() / 5).clamp(LEAST_UNSEEN, 2000), &mut Rng::seeded(0));
            let [few, rest] = parts.map(|rows| train.select_rows(&rows));
            CopyCheck::of(samples, &few, &rest)?
        }
        Some(train) if !were_seen && real.rows().min(samples.rows()) >= LEAST_UNSEEN => {
            CopyCheck::of(samples, real, train)?
        }
        Some(_) => {
            return unmade(format!(
                "It needs {LEAST_UNSEEN} samples and as many held-out rows, or else {LEAST_ROWS} training rows."
            ));
        }
    };
    let mut detail = format!(
        "A sample lies closer to the training rows than {} does {} of the time, where 50% is fair. {} of samples match a training row in all but one column, as do {} of such rows.",
        if were_seen { "a real row" } else { "a held-out row" },
        percent(found.nearer),
        percent(found.near_copies),
        percent(found.unseen_near_copies),
    );
    // Rows that were only set aside can be copied too, so nearness to them excuses nothing.
    let passed = found.passed && !(were_seen && found.too_near);
    if found.too_near && passed {
        detail += " Samples are as close to held-out rows, so they are blurred or over-typical, and not copied.";
    } else if found.too_near && were_seen {
        detail += " Blurred samples can be that close too; only held-out rows tell the two apart.";
    }
    Ok((Check::made("copying", passed, detail), Some(found)))
}
