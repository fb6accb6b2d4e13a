//! Scoring and imputing a file a part at a time, so that memory does not grow with it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use dgm_core::{Kind, Measure, Rng, write_atomically};
use dgm_data::{Data, Format, Input, Parts};
use dgm_table::Filling;
use serde::Serialize;

use crate::{Error, Fitted, Imputing, Result, Scoring};

/// Where rows go.
pub enum Destination<'a> {
    /// A file or a folder, written whole or not at all, in the [format](Format::of) that its name asks for. Only text is streamed.
    File(&'a Path),
    /// CSV.
    Text(&'a mut dyn Write),
}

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

enum Sink<'a> {
    Text { out: &'a mut dyn Write, separator: Option<char> },
    Array(&'a mut Vec<Data>),
}

impl Sink<'_> {
    fn add(&mut self, rows: &Data, is_first: bool) -> Result<()> {
        match self {
            Self::Text { out, separator } => rows.write_text(out, is_first, *separator)?,
            Self::Array(parts) => parts.push(rows.clone()),
        }
        Ok(())
    }
}

impl Destination<'_> {
    fn fill<R>(self, work: impl FnOnce(Sink) -> Result<R>) -> Result<R> {
        let path = match self {
            Self::Text(out) => return work(Sink::Text { out, separator: None }),
            Self::File(path) => path,
        };
        let separator = match Format::of(path)? {
            Format::Csv => None,
            Format::Tsv => Some('\t'),
            _ => {
                let mut parts = Vec::new();
                let result = work(Sink::Array(&mut parts))?;
                Data::concatenate(&parts).ok_or(dgm_core::Error::NoRows)?.write(path)?;
                return Ok(result);
            }
        };
        let mut result = None;
        let written = write_atomically(path, |out| match work(Sink::Text { out, separator }) {
            Err(Error::Write(cause)) => Err(cause),
            other => {
                result.insert(other).as_ref().map(drop).map_err(|_| io::ErrorKind::Other.into())
            }
        });
        match result {
            Some(Err(error)) => Err(error),
            result => {
                written.map_err(Error::from).and_then(|()| result.expect("the work was done"))
            }
        }
    }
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

    /// Writes the rows of `input` with their gaps [filled](Self::impute). In text, every cell that was there keeps
    /// its bytes. With `draws` and a seed, it writes that many [random completions](Self::impute_at_random), one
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
        let is_picture = matches!(output, Destination::File(path) if matches!(Format::of(path), Ok(Format::Png | Format::Folder)));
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
                        (Sink::Array(parts), Some(draw)) if !is_picture => {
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
