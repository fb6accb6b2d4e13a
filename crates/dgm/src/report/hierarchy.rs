//! Judging sequences and linked tables: by how one row follows another, and by what whole ones are like.

use dgm_data::Data;
use dgm_table::Hierarchy;
use maud::Markup;

use super::checks::{Findings, LEAST_ROWS, MOST_ROWS, detector_of_rows};
use super::verdict::Check;
use crate::{Fitted, Result};

/// The fewest sequences, or stretches of them, that count as independent in a check.
const STRETCHES: usize = 60;
/// Samples have about so many rows at most.
const MOST_STEPS: usize = 100_000;

/// `rows`, whose consecutive labels mark sequences, with those or stretches of them as the people.
fn by_stretches(rows: Data) -> Result<Data> {
    let numbers = rows.sequence_numbers()?;
    let (count, stretches) = (rows.rows(), STRETCHES.min(rows.rows() / 4));
    let is_few = numbers.chunk_by(|a, b| a == b).count() < stretches;
    let person = |row: usize| if is_few { row * stretches / count } else { numbers[row] };
    Ok(rows.without_labels().with_people(&Vec::from_iter((0..count).map(person))))
}

impl Findings {
    /// Takes in the findings of the table called `name`. Of two checks of one kind, the worse stands.
    fn join(&mut self, other: Self, name: &str) {
        let rank = |check: &Check| check.passed.map_or(1, |passed| 2 * u8::from(passed));
        for mut check in other.checks {
            check.detail = format!("In `{name}`: {}", check.detail);
            if let Some(own) = self
                .checks
                .iter_mut()
                .find(|own| own.name == check.name && rank(&check) < rank(own))
            {
                *own = check;
            }
        }
        self.rules.extend(other.rules);
    }
}

impl Fitted {
    /// As many sequences or parents as it takes to judge them against the `real` ones.
    pub(super) fn whole_samples(&self, hierarchy: &Hierarchy, real: &Data) -> Result<Data> {
        let count =
            if hierarchy.is_linked() { real.rows() } else { hierarchy.sequences(real)?.len() };
        let length = hierarchy.usual_length();
        let count = count
            .max(MOST_ROWS.div_ceil(2 * length))
            .min(MOST_ROWS)
            .min(MOST_STEPS.div_ceil(length));
        let longest = (!hierarchy.is_linked() && length > MOST_STEPS / 5).then_some(MOST_STEPS / 5);
        self.sample_with(count, &crate::Sampling::default().length(longest), self.manifest.seed)
    }

    /// The findings on `samples` of this `hierarchy`, and a section on whole sequences or families of rows.
    pub(super) fn judge_hierarchy(
        &self,
        hierarchy: &Hierarchy,
        [samples, real]: [&Data; 2],
        train: Option<&Data>,
        show_rows: bool,
    ) -> Result<(Findings, Option<Markup>)> {
        let steps = |rows: &Data| {
            hierarchy.transitions(rows)?.into_iter().map(by_stretches).collect::<Result<Vec<_>>>()
        };
        let (of_samples, of_real) = (steps(samples)?, steps(real)?);
        let of_train = train
            .filter(|train| train.children().len() == real.children().len())
            .map(steps)
            .transpose()?;
        let of_table = |number: usize| {
            Findings::of(
                &of_samples[number],
                &of_real[number],
                of_train.as_ref().map(|all| &all[number]),
            )
        };
        let mut findings =
            if hierarchy.is_linked() { Findings::of(samples, real, train)? } else { of_table(0)? };
        for (number, (name, _)) in hierarchy.children().iter().enumerate() {
            findings.join(of_table(number)?, name);
        }
        let (samples, real) = (hierarchy.summaries(samples)?, hierarchy.summaries(real)?);
        if real.rows().min(samples.rows()) < LEAST_ROWS {
            return Ok((findings, None));
        }
        let (name, title, finding) = match hierarchy.is_linked() {
            true => (
                "links",
                "Parents and their children",
                "By each parent and a summary of its children, boosted trees tell samples from real ones",
            ),
            false => (
                "sequences",
                "Whole sequences",
                "By each sequence's length, means and spreads, boosted trees tell samples from real ones",
            ),
        };
        let check = Check { name, ..detector_of_rows(finding, &samples, &real)? };
        findings.checks.insert(findings.checks.len() - 1, check);
        let own = Vec::from_iter(
            (0..real.width())
                .filter(|&place| self.schema().find(&real.schema().name(place)).is_err()),
        );
        let section = self.columns_section(
            title,
            &samples.select_columns(&own),
            &real.select_columns(&own),
            show_rows,
        )?;
        Ok((findings, Some(section)))
    }
}
