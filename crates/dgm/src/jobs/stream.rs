//! Scoring and imputing a file a part at a time, so that memory does not grow with it.

use std::collections::BTreeMap;

use dgm_core::{Kind, Measure, Rng};
use dgm_data::{Data, Format, Input, Parts};
use dgm_table::Filling;
use serde::Serialize;

use super::destination::Sink;
use crate::{Destination, Fitted, Imputing, Result, Scoring};

/// What [`Fitted::score_file`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scored {
    /// How many rows.
    pub rows: usize,
    /// How far their likelihoods can be trusted.
    pub kind: Kind,
    /// What they are likelihoods of.
    pub measure: Measure,
    /// How they were computed.
    pub method: String,
    /// What reading changed or passed over.
    pub notes: Vec<String>,
}

/// What [`Fitted::impute_file`] wrote.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Imputed {
    /// How many rows, over all the draws.
    pub rows: usize,
    /// How many gaps the model's columns had in them.
    pub gaps: usize,
    /// How many of those were left, as having no value.
    pub left: usize,
    /// Each mark of a gap, such as `NA`, with how many cells of the input it made gaps.
    pub marks: BTreeMap<String, usize>,
    /// What else reading changed or passed over.
    pub notes: Vec<String>,
}

/// What [`Fitted::predict_file`] wrote.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Predicted {
    /// How many rows.
    pub rows: usize,
    /// What reading changed or passed over.
    pub notes: Vec<String>,
}

impl Fitted {
    /// Writes the [`anomalies`](Self::anomalies) of each row of `input`.
    pub fn score_file(
        &self,
        input: Input,
        options: Scoring,
        output: Destination,
    ) -> Result<Scored> {
        let parts = self.parts(&input)?;
        output.fill(|mut sink| {
            let (mut summary, mut notes): (Option<Scored>, _) = (None, Vec::new());
            for part in parts {
                let data = part?.data;
                add_notes(&mut notes, &data);
                let anomalies = self.anomalies(&data, options)?;
                let scores = anomalies.to_data()?;
                sink.add(&scores, summary.is_none())?;
                let dgm_core::Likelihood { kind, measure, method, .. } = anomalies.likelihood;
                let rows = scores.rows() + summary.as_ref().map_or(0, |summary| summary.rows);
                let least_sure = summary.filter(|summary| summary.kind != Kind::Exact);
                summary = Some(Scored {
                    rows,
                    ..least_sure.unwrap_or(Scored {
                        rows,
                        kind,
                        measure,
                        method,
                        notes: Vec::new(),
                    })
                });
            }
            Ok(Scored { notes, ..summary.ok_or(dgm_core::Error::NoRows)? })
        })
    }

    /// Writes the [`predict`](Self::predict)ion of `target` for each row of `input`. If that is to be read like
    /// [`schema_without`](Self::schema_without) the target, it may lack the column.
    pub fn predict_file(
        &self,
        input: Input,
        target: &str,
        output: Destination,
    ) -> Result<Predicted> {
        let parts = self.parts(&input)?;
        output.fill(|mut sink| {
            let mut summary = Predicted::default();
            for part in parts {
                let data = part?.data;
                add_notes(&mut summary.notes, &data);
                sink.add(&self.predict(&data, target)?, summary.rows == 0)?;
                summary.rows += data.rows();
            }
            Ok(summary)
        })
    }

    /// Writes the rows of `input` with their gaps [filled](Self::impute). In a table, every cell that was there stays
    /// as it was, in text to the byte. With `draws` and a seed, it writes that many [random completions](Self::impute_at_random), one
    /// after another, numbered in a first column `draw`. The transparent pixels of an image are gaps.
    pub fn impute_file(
        &self,
        input: Input,
        draws: Option<(usize, u64)>,
        output: Destination,
    ) -> Result<Imputed> {
        self.impute_file_with(input, Imputing { draws, all: false }, output)
    }

    /// Like [`impute_file`](Self::impute_file), with the choice of filling every gap.
    pub fn impute_file_with(
        &self,
        input: Input,
        Imputing { draws, all }: Imputing,
        output: Destination,
    ) -> Result<Imputed> {
        let (count, mut rng) =
            (draws.map_or(1, |(count, _)| count), draws.map(|(_, seed)| Rng::seeded(seed)));
        let input = if count > 1 { input.repeatable()? } else { input }.transparent_is_missing();
        let is_unnumbered = match output {
            Destination::File(path) => matches!(Format::of(path), Ok(Format::Png | Format::Folder)),
            _ => matches!(output, Destination::Rows(_)),
        };
        output.fill(|mut sink| {
            let mut summary = Imputed::default();
            for draw in (1..=count).map(|draw| draws.map(|_| draw)) {
                for part in self.parts(&input)? {
                    let part = part?;
                    let filled = self
                        .impute_with(&part.data, Filling { all, draw: draw.zip(rng.as_mut()) })?;
                    match (&mut sink, draw) {
                        (Sink::Text { out, separator }, _) => part
                            .filled_from(&filled, draw)?
                            .write_text(out, summary.rows == 0, *separator)?,
                        (Sink::Frames(add), _) => {
                            part.filled_from(&filled, draw)?.frames()?.iter().try_for_each(add)?
                        }
                        (Sink::Array(parts), Some(draw)) if !is_unnumbered => {
                            parts.push(filled.numbered("draw", draw))
                        }
                        (Sink::Array(parts), _) => parts.push(filled.clone()),
                    }
                    if draw.is_none_or(|draw| draw == 1) {
                        add_notes(&mut summary.notes, &part.data);
                        for (mark, count) in part.data.gap_marks() {
                            *summary.marks.entry(mark.clone()).or_default() += count;
                        }
                    }
                    summary.rows += filled.rows();
                    summary.gaps += count_gaps(&*part.data.matching(self.schema())?);
                    summary.left += count_gaps(&filled);
                }
            }
            Ok(summary)
        })
    }

    /// A step of a sequence depends on the rows before it, so those come whole.
    fn parts(&self, input: &Input) -> Result<Parts> {
        let whole = !self.manifest.pipeline.rows_are_independent();
        Ok(input.clone().whole(whole).parts()?)
    }
}

/// Those of a part that are new, but for its count of gaps, which is not that of the whole file.
fn add_notes(notes: &mut Vec<String>, part: &Data) {
    let own = dgm_data::describe_gap_marks(part.gap_marks());
    let is_new = |note: &&String| Some(*note) != own.as_ref() && !notes.contains(note);
    notes.extend(Vec::from_iter(part.notes().iter().filter(is_new).cloned()));
}

fn count_gaps(data: &Data) -> usize {
    let has_values = |place: usize| data.schema().columns[place].notation.has_values();
    data.as_array()
        .indexed_iter()
        .filter(|&((_, place), value)| value.is_nan() && has_values(place))
        .count()
}
