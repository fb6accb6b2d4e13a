//! Judging samples of text, a line at a time.

use std::collections::HashMap;

use dgm_core::ndarray::Array2;
use dgm_data::{Copies, Data, Text, TextMode};
use maud::{Markup, html};

use super::checks::{Findings, LEAST_ROWS, detector_of_rows};
use super::shares::{Shares, critical_square};
use super::verdict::Check;
use super::{counted, percent};
use crate::{Fitted, Result};

/// So many lines or passages are drawn, and so many of them are printed.
const DRAWN: [usize; 2] = [2000, 100];
const PRINTED: [usize; 2] = [20, 2];
const SCORED_BYTES: usize = 100_000;
/// The detector sees a line's length, and its share of each of so many of the commonest characters.
const CHARACTERS: usize = 40;
/// The largest share of sampled lines, beyond that of unseen ones, that may be training lines.
const TOLERANCE: f64 = 0.01;

/// The lines that are not blank. A passage may begin and end within a line, and those are left out.
fn lines(text: &Text) -> Vec<&str> {
    let cut = usize::from(text.mode() == TextMode::Whole);
    let all = text
        .rows()
        .flat_map(|row| row.split('\n').take(row.matches('\n').count() + 1 - cut).skip(cut));
    all.filter(|line| !line.trim().is_empty()).collect()
}

fn detector(samples: &Text, real: &Text) -> Result<Check> {
    let [samples, real] = [samples, real].map(|text| {
        let all = lines(text);
        Vec::from_iter(
            dgm_core::Rng::seeded(0).choose(DRAWN[0], all.len()).into_iter().map(|line| all[line]),
        )
    });
    if samples.len().min(real.len()) < LEAST_ROWS {
        return Ok(Check::unmade(
            "detector",
            format!("It needs {LEAST_ROWS} real lines, and as many sampled ones."),
        ));
    }
    let mut counts = HashMap::<char, usize>::new();
    real.iter()
        .flat_map(|line| line.chars())
        .for_each(|character| *counts.entry(character).or_default() += 1);
    let mut common = Vec::from_iter(counts.keys().copied());
    common.sort_by_key(|character| (std::cmp::Reverse(counts[character]), *character));
    common.truncate(CHARACTERS);
    let [samples, real] = [samples, real].map(|lines| {
        let values = Array2::from_shape_fn((lines.len(), 1 + common.len()), |(line, place)| {
            let length = lines[line].chars().count() as f64;
            place
                .checked_sub(1)
                .map_or(length, |index| lines[line].matches(common[index]).count() as f64 / length)
        });
        let mut schema = dgm_data::Schema::plain(values.ncols(), dgm_data::Decimals::Any);
        let shares = common.iter().map(|character| format!("share of {character:?}"));
        schema.names = Some(["length".into()].into_iter().chain(shares).collect());
        Data::new("lines", schema, values)
    });
    detector_of_rows(
        "By a line's length and its characters, boosted trees tell samples from real lines",
        &samples?,
        &real?,
    )
}

/// `unseen` are the copies among real lines that training did not see.
fn copying(sampled: Copies, unseen: Option<Copies>) -> Check {
    let share = |own: Copies| own.copies as f64 / own.lines.max(1) as f64;
    let mut detail = format!(
        "{} of {} sampled are copies of training lines, which is {}",
        sampled.copies,
        counted(sampled.lines, "line"),
        percent(share(sampled))
    );
    detail += &unseen.map_or(".".into(), |unseen| {
        format!(", as are {} of held-out lines.", percent(share(unseen)))
    });
    let sizes = [unseen.unwrap_or(sampled), sampled].map(|own| own.lines.max(1) as f64);
    let copies = Shares { shares: [unseen.map_or(0.0, share), share(sampled)], sizes };
    let is_copied =
        copies.shares[1] - copies.shares[0] > TOLERANCE && copies.evidence() > critical_square(1);
    Check::made("copying", !is_copied, detail)
}

impl Fitted {
    /// As much of the start of some `text` as is quick to score.
    pub(super) fn start_of_text(&self, data: &Data) -> Result<Data> {
        let text = data.text().expect("text");
        let start = &text.as_str()
            [..crate::codec::boundary(text.as_str(), text.as_str().len().min(SCORED_BYTES))];
        Ok(match text.mode() {
            TextMode::Whole => Data::from_text(data.source(), TextMode::Whole, [start])?,
            TextMode::Lines => super::first(data, start.matches('\n').count().max(1)),
        })
    }
    /// The findings on its samples, and a section with some of them. The `real` text may be the `train` text itself.
    pub(super) fn judge_text(
        &self,
        real: &Text,
        train: Option<&Text>,
    ) -> Result<(Findings, Markup)> {
        let kind = usize::from(real.mode() == TextMode::Whole);
        let samples = self.sample(DRAWN[kind], self.manifest.seed)?;
        let samples = samples.text().expect("a model of text");
        let copying = match train {
            Some(train) => {
                copying(samples.copies_of(train), (real != train).then(|| real.copies_of(train)))
            }
            None => Check::unmade("copying", "It needs the training text, which was not given."),
        };
        let section = html! {
            h2 { "Samples" }
            pre { (Vec::from_iter(samples.rows().take(PRINTED[kind])).join(["\n", "\n\n"][kind])) }
        };
        Ok((Findings::of_checks(vec![detector(samples, real)?, copying]), section))
    }
}
