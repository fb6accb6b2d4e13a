//! Text, as a token for each character. A model's row is a line, or a window of a stream.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use dgm_core::language::{LanguageModel, Prompt, Tokens, token_batch};
use dgm_core::ndarray::{Array1, Array2, ArrayView1, Axis};
use dgm_core::{Context, Domain, Effort, Kind, Likelihood, Measure, Rng, Support, Var, map_ranges};
use dgm_data::{Data, Schema, Text, TextMode};
use serde::{Deserialize, Serialize};

use super::{
    AnyModel, Codec, DataKind, Draw, Encoded, Form, Pipeline, Preprocessing, Purpose, Requirements,
    Scores, check_count,
};
use crate::{Error, Remedy, Result};

/// How many characters Unicode has room for.
pub(crate) const UNICODE: usize = 0x11_0000 - 0x800;
/// The most characters that get a token of their own.
const ALPHABET: usize = 8191;
/// The most characters in a line that is an example.
const LONGEST_LINE: usize = 4096;
/// The characters in a window of a stream, on average, and in a sample of one.
const WINDOW: usize = 256;
const PASSAGE: usize = 500;
/// A stream is scored in parallel stretches of so many bytes, and each is read so many characters at a time.
const STRETCH: usize = 8192;
const READ: usize = 512;
/// Samples are drawn so many at a time.
const DRAWN: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Characters {
    /// The character of each token, in order. One more token stands for all other characters, which share its probability.
    alphabet: Vec<char>,
    /// The bytes in a window; `None` if rows are lines.
    window: Option<usize>,
    /// The most characters that a sample adds to its prompt, unless a length is asked for.
    length: usize,
}

/// The characters in the longest line, if the rows are lines.
pub(crate) fn longest_line(data: &Data) -> Option<usize> {
    let text = data.text().filter(|text| text.mode() == TextMode::Lines)?;
    text.rows().map(|line| line.chars().count()).max()
}

/// The first boundary between characters from this byte on.
pub(crate) fn boundary(text: &str, byte: usize) -> usize {
    (byte..text.len()).find(|&byte| text.is_char_boundary(byte)).unwrap_or(text.len())
}

fn text_of(data: &Data) -> &Text {
    data.text().expect("rows that match a schema of text")
}

fn language_model(model: &AnyModel) -> &dyn LanguageModel<f32> {
    model.language_model().expect("a model that suits text")
}

impl Characters {
    /// `None` unless `data` is text. It fails unless the model takes just that medium.
    pub fn learn(data: &Data, model: &Requirements, binarize: bool) -> Result<Option<Self>> {
        let (name, refuse) = (model.name, |problem: String| Err(data.error(problem).into()));
        let text = match (data.text(), model.takes(DataKind::Text)) {
            (None, false) => return Ok(None),
            (None, true) => {
                let fault = data.error(format!("`{name}` takes text, and this was read as rows"));
                return Err(Remedy::Reading(dgm_data::Remedy::Text).for_fault(fault));
            }
            (_, false) => {
                return refuse(format!(
                    "it is text, which `{name}` does not take; use `transformer`"
                ));
            }
            _ if binarize => return refuse("it is text, which cannot be binarized".into()),
            (Some(text), true) => text,
        };
        let longest = longest_line(data);
        if longest.is_none() && model.preprocessing == Preprocessing::Lines {
            return refuse(format!(
                "`{name}` takes text only by lines; `transformer` takes it whole"
            ));
        }
        let mut counts = vec![0_u32; char::MAX as usize + 1];
        text.rows().flat_map(str::chars).for_each(|character| counts[character as usize] += 1);
        let seen = (0..).zip(&counts).filter(|(_, count)| **count > 0);
        let mut alphabet = Vec::from_iter(seen.filter_map(|(code, _)| char::from_u32(code)));
        if alphabet.is_empty() {
            return refuse("it has no characters".into());
        }
        alphabet.sort_by_key(|&character| std::cmp::Reverse(counts[character as usize]));
        alphabet.truncate(ALPHABET);
        alphabet.sort_unstable();
        let bytes = text.as_str().len();
        let window = || (WINDOW * bytes / text.characters()).min(bytes.div_ceil(20)).max(4);
        let length = longest.map_or(PASSAGE, |longest| 2 * longest);
        Ok(Some(Self { alphabet, window: longest.is_none().then(window), length }))
    }

    fn tokens(&self) -> Tokens {
        match self.window {
            Some(bytes) => Tokens::stream(self.other() + 1, bytes),
            None => Tokens::lines(self.other() + 1, LONGEST_LINE),
        }
    }

    fn mode(&self) -> TextMode {
        self.window.map_or(TextMode::Lines, |_| TextMode::Whole)
    }

    /// The token of the characters outside the alphabet.
    fn other(&self) -> usize {
        self.alphabet.len()
    }

    /// ln p(character | its token).
    fn log_share(&self, token: usize) -> f64 {
        if token == self.other() { -((UNICODE - self.other()) as f64).ln() } else { 0.0 }
    }

    fn tokens_of<'a>(&'a self, text: &'a str) -> impl Iterator<Item = usize> + 'a {
        text.chars()
            .map(|character| self.alphabet.binary_search(&character).unwrap_or(self.other()))
    }

    fn spell(&self, tokens: impl IntoIterator<Item = usize>) -> String {
        let character = |token| *self.alphabet.get(token).unwrap_or(&char::REPLACEMENT_CHARACTER);
        tokens.into_iter().map(character).collect()
    }

    /// The windows of a stream are held out in runs of this many, within which training may shift them.
    fn run_length(&self, data: &Data) -> usize {
        (self.rows_in(data) / 50).clamp(1, 32)
    }

    /// The text of one of the model's rows. A window starts up to half its length early or late, by `shift`, from 0 to that length.
    fn row<'a>(&self, data: &'a Data, index: usize, shift: Option<usize>) -> &'a str {
        let Some(window) = self.window else { return text_of(data).row(index) };
        let (all, run) = (text_of(data).as_str(), self.run_length(data) * window);
        let first = index * window / run * run;
        let last = (first + run).min(all.len()).saturating_sub(window).max(first);
        let shifted =
            |shift| usize::saturating_sub(index * window + shift, window / 2).clamp(first, last);
        let start = shift.map_or(index * window, shifted);
        &all[boundary(all, start)..boundary(all, start + window)]
    }

    /// ln p of each character in these `bytes` of a passage, given all before it. The reader starts just early enough for that.
    fn log_probs(
        &self,
        model: &dyn LanguageModel<f32>,
        passage: &str,
        bytes: Range<usize>,
    ) -> Vec<f64> {
        let field = model.receptive_field().expect("a model that suits a stream");
        let earlier = passage[..bytes.start].char_indices().rev().take(field).last();
        let start = earlier.map_or(bytes.start, |(start, _)| start);
        let tokens = self.tokens_of(&passage[start..bytes.end]);
        let symbols = Vec::from_iter([model.tokens().vocabulary].into_iter().chain(tokens));
        let (mut read, mut all) = (model.reader(&mut Context::at(0, 0..1)), Vec::new());
        for (inputs, targets) in symbols.chunks(READ).zip(symbols[1..].chunks(READ)) {
            let logits = read(ArrayView1::from(inputs).insert_axis(Axis(0))).log_softmax(2);
            let steps = logits.values().chunks(logits.columns()).zip(targets);
            all.extend(steps.map(|(step, &token)| f64::from(step[token]) + self.log_share(token)));
        }
        all.split_off(passage[start..bytes.start].chars().count())
    }

    /// ln p of each line of some passages, and its characters.
    fn score_stream(&self, model: &dyn LanguageModel<f32>, text: &Text) -> Vec<(f64, f64)> {
        let stretches = Vec::from_iter(text.rows().flat_map(|passage| {
            let bytes = move |start| boundary(passage, start)..boundary(passage, start + STRETCH);
            (0..passage.len()).step_by(STRETCH).map(move |start| (passage, bytes(start)))
        }));
        let pieces = map_ranges(stretches.len(), 1, |index| {
            let (passage, bytes) = stretches[index.start].clone();
            let mut log_probs = self.log_probs(model, passage, bytes.clone()).into_iter();
            let goes_on = bytes.start > 0 && !passage[..bytes.start].ends_with('\n');
            let of_piece = |piece: &str| {
                let count = piece.chars().count();
                (log_probs.by_ref().take(count).sum::<f64>(), count as f64)
            };
            (goes_on, Vec::from_iter(passage[bytes].split_inclusive('\n').map(of_piece)))
        });
        let mut lines: Vec<(f64, f64)> = Vec::new();
        for (goes_on, pieces) in pieces {
            let mut pieces = pieces.into_iter();
            if let Some(line) = lines.last_mut().filter(|_| goes_on) {
                let (log_prob, count) = pieces.next().unwrap_or_default();
                *line = (line.0 + log_prob, line.1 + count);
            }
            lines.extend(pieces);
        }
        lines
    }

    fn prompt(&self, draw: &Draw) -> Result<Prompt> {
        let tokens = Vec::from_iter(self.tokens_of(draw.prompt));
        if let Some((unseen, _)) =
            draw.prompt.chars().zip(&tokens).find(|(_, token)| **token == self.other())
        {
            return Err(Error::Request(format!(
                "the prompt has {unseen:?} (U+{:04X}), a character that the model has never seen{}",
                u32::from(unseen),
                if self.other() == ALPHABET { ", or too seldom to keep it" } else { "" }
            )));
        }
        let most = self.window.map_or(LONGEST_LINE, |_| usize::MAX);
        let length = draw.length.unwrap_or(self.length.saturating_add(tokens.len()).min(most));
        if length < tokens.len() {
            let count = tokens.len();
            return Err(Error::Request(format!(
                "the prompt has {count} characters, which is more than the length, {length}"
            )));
        }
        let (temperature, excluded) = (draw.temperature.unwrap_or(1.0), vec![self.other()]);
        let prompt = Prompt { tokens, length: Some(length), temperature, excluded };
        prompt.check(self.tokens())?;
        Ok(prompt)
    }
}

impl Codec for &Characters {
    fn form(&self) -> Form {
        let Tokens { vocabulary, longest, .. } = self.tokens();
        let support = Support::Levels(vocabulary);
        Form { width: longest, support, measure: Measure::Mass, is_dequantised: false }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], context: &mut Context) -> Var {
        let window = self.window.filter(|_| context.is_training());
        let shifts = window.map(|window| context.indices_below(window));
        let tokens = |(place, &index): (usize, &usize)| {
            let shift = shifts.as_ref().map(|shifts| shifts[place]);
            self.tokens_of(self.row(&rows.data, index, shift)).collect()
        };
        token_batch(indices.iter().enumerate().map(tokens).collect(), context)
    }

    /// The one column of text has no values.
    fn decode(&self, rows: &Array2<f32>, _: &Schema) -> Array2<f64> {
        Array2::zeros((rows.nrows(), 1))
    }

    /// Each row has a line's tokens, and then the boundary.
    fn means_as_data(&self, rows: &Array2<f32>, _: &Schema) -> Result<Data> {
        let line = |row: ArrayView1<f32>| {
            self.spell(
                row.iter().map(|&token| token as usize).take_while(|&token| token <= self.other()),
            )
        };
        Ok(Data::from_text("rows", self.mode(), rows.outer_iter().map(line))?)
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        let tokens = |index| self.tokens_of(self.row(&rows.data, index, None));
        let of_row = |index| tokens(index).map(|token| self.log_share(token)).sum();
        (0..self.rows_in(&rows.data)).map(of_row).collect()
    }

    fn is_consistent(&self, width: usize) -> bool {
        width == 1 && self.alphabet.is_sorted_by(|a, b| a < b) && self.window != Some(0)
    }

    fn text_mode(&self) -> Option<TextMode> {
        Some(self.mode())
    }

    fn check(&self, data: &Data, _: Purpose) -> Result<()> {
        let is_long = |line: &str| line.len() > LONGEST_LINE && line.chars().count() > LONGEST_LINE;
        match text_of(data).rows().position(is_long).filter(|_| self.window.is_none()) {
            Some(index) => Err(data
                .error(format!(
                    "line {} has over {LONGEST_LINE} characters, which is the limit for an example; break it up, or fit the text whole",
                    index + 1
                ))
                .into()),
            None => Ok(()),
        }
    }

    fn rows_in(&self, data: &Data) -> usize {
        self.window.map_or(data.rows(), |window| text_of(data).as_str().len().div_ceil(window))
    }

    fn group(&self, data: &Data, row: usize) -> Option<usize> {
        self.window.map(|_| row / self.run_length(data))
    }

    /// Each window becomes a passage.
    fn select(&self, data: &Data, rows: &[usize]) -> Result<Data> {
        let rows = rows.iter().map(|&index| self.row(data, index, None));
        Ok(Data::from_text(data.source(), self.mode(), rows)?)
    }

    fn suits(&self, model: &AnyModel, _: Domain) -> bool {
        model.language_model().is_some_and(|model| {
            model.tokens() == self.tokens()
                && (self.window.is_none() || model.receptive_field().is_some())
        })
    }

    /// Each line of a stream is scored given the text before it, and its anomaly score is its NLL for each character.
    fn score(&self, model: &AnyModel, rows: &mut Encoded, effort: Effort) -> Result<Scores> {
        if self.window.is_none() {
            let mut likelihood =
                rows.in_own_units(effort, |rows| model.likelihood(rows, effort))?;
            likelihood.method += ", of each line with its end";
            return Ok(likelihood.into());
        }
        let model = language_model(model);
        let lines = self.score_stream(model, text_of(&rows.data));
        let method = format!(
            "closed form, of each line given the text before it, in a sliding window of {} characters",
            model.receptive_field().unwrap_or_default()
        );
        let anomaly = Array1::from_iter(lines.iter().map(|(log_prob, count)| -log_prob / count));
        let log_prob = lines.iter().map(|line| line.0).collect();
        Ok(Scores {
            anomaly: anomaly.insert_axis(Axis(1)),
            likelihood: Likelihood::new(log_prob, Kind::Exact, Measure::Mass, method),
        })
    }

    /// The characters of a sample are counted once its length is known.
    fn sample_size(&self, _: &Schema, _: Option<usize>) -> (&'static str, usize) {
        (self.window.map_or("lines", |_| "passages"), 1)
    }

    fn sample(
        &self,
        pipeline: &Pipeline,
        model: &AnyModel,
        draw: &Draw,
        rng: &mut Rng,
    ) -> Result<Data> {
        draw.refuse_cells()?;
        let (prompt, count) = (self.prompt(draw)?, draw.count());
        // A character takes about an eighth of the memory that a cell does.
        check_count(
            self.sample_size(&pipeline.schema, None).0,
            count,
            prompt.length.unwrap_or(0).div_ceil(8),
        )?;
        let (model, seed, done) = (language_model(model), rng.seed(), AtomicUsize::new(0));
        let batches = map_ranges(count, DRAWN, |rows| {
            let drawn = model.draw_after(&prompt, &mut Context::at(seed, rows));
            let done = done.fetch_add(drawn.len(), Ordering::Relaxed) + drawn.len();
            (draw.observer)(done as f64 / count as f64);
            Vec::from_iter(drawn.into_iter().map(|tokens| self.spell(tokens)))
        });
        Ok(Data::from_text("samples", self.mode(), batches.iter().flatten())?)
    }
}

#[test]
fn windows_cover_a_stream_once_and_no_shift_takes_one_out_of_its_group() {
    // Each character is different, and has two bytes.
    let all = String::from_iter((0x100..0x500).filter_map(char::from_u32));
    let data = Data::from_text("text", TextMode::Whole, [&all]).unwrap();
    let codec = &Characters { alphabet: Vec::new(), window: Some(9), length: 1 };
    let windows = Vec::from_iter(0..codec.rows_in(&data));
    let joined = |windows: &[usize]| {
        String::from_iter(windows.iter().map(|&index| codec.row(&data, index, None)))
    };
    assert_eq!((joined(&windows), codec.run_length(&data)), (all, 4));
    for group in windows.chunk_by(|&a, &b| codec.group(&data, a) == codec.group(&data, b)) {
        let shifted =
            |&index| Vec::from_iter((0..9).map(|shift| codec.row(&data, index, Some(shift))));
        let rows = Vec::from_iter(group.iter().flat_map(shifted));
        assert!(rows.iter().all(|row| joined(group).contains(row)));
        assert!(std::collections::HashSet::<_>::from_iter(rows).len() > 2 * group.len());
    }
}
