//! Audio, as μ-law levels. A model trains on windows of it, and scores and makes whole clips.

use dgm_core::ndarray::{Array1, Array2, Axis};
use dgm_core::{Context, Domain, Effort, Kind, Likelihood, Measure, Rng, Var, map_ranges};
use dgm_data::{Data, Schema, Values};
use serde::{Deserialize, Serialize};

use super::levels::Levels;
use super::pipeline::median;
use super::{AnyModel, Codec, Draw, Encoded, Form, Pipeline, Preprocessing, Purpose, Scores};
use crate::Result;

/// The most samples in a training row.
const WINDOW: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Audio {
    /// Samples in a training row.
    window: usize,
    /// The median length of a clip, which is how long new ones are.
    clip: usize,
}

impl Audio {
    /// `None` unless `data` is audio.
    pub fn learn(data: &Data) -> Option<Self> {
        let clip = median(data.clips()?.into());
        Some(Self { window: WINDOW.min(data.rows().div_ceil(10)), clip })
    }

    fn levels(&self) -> Levels {
        Levels { levels: 256, white: None, width: self.window, preprocessing: Preprocessing::Any }
    }

    /// The places of the samples in these windows. The clips run on from each other, and the last wraps round to the first.
    fn samples(&self, windows: &[usize], length: usize) -> Vec<usize> {
        let of_window = |window: &usize| window * self.window..(window + 1) * self.window;
        windows.iter().flat_map(of_window).map(|sample| sample % length).collect()
    }
}

impl Codec for Audio {
    fn form(&self) -> Form {
        self.levels().form()
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], _: &mut Context) -> Var {
        let samples = self.samples(indices, rows.data.rows());
        Var::from_fn([indices.len(), self.window], |i| match rows.data.values() {
            Values::Bytes(levels) => levels[[samples[i], 0]].into(),
            Values::Reals(levels) => levels[[samples[i], 0]],
        })
    }

    fn decode(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64> {
        self.levels().decode(rows, schema)
    }

    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        self.levels().log_jacobian(rows)
    }

    fn is_consistent(&self, width: usize) -> bool {
        width == 1 && self.window > 0
    }

    fn check(&self, data: &Data, purpose: Purpose) -> Result<()> {
        self.levels().check(data, purpose)
    }

    fn rows_in(&self, data: &Data) -> usize {
        data.rows().div_ceil(self.window)
    }

    /// Each window becomes a clip.
    fn select(&self, data: &Data, rows: &[usize]) -> Result<Data> {
        let windows = data.select_rows(&self.samples(rows, data.rows()));
        Ok(windows.with_clips(vec![self.window; rows.len()])?)
    }

    fn suits(&self, model: &AnyModel, domain: Domain) -> bool {
        model.domain() == domain
            && model.sequence_sampler().is_some()
            && model.sequence_density().is_some()
    }

    /// Clips differ in length, so a clip's anomaly score is its NLL for each sample.
    fn score(&self, model: &AnyModel, rows: &mut Encoded, _: Effort) -> Result<Scores> {
        let model = model.sequence_density().expect("a model that suits audio");
        let levels = Vec::from_iter(rows.data.cells(0).map(|level| level as f32));
        let (mut rest, mut clips) = (&levels[..], Vec::new());
        for &length in rows.data.clips().unwrap_or(&[levels.len()]) {
            clips.extend(rest.split_off(..length));
        }
        let scores = map_ranges(clips.len(), 1, |clip| model.sequence_log_prob(clips[clip.start]));
        let log_prob: Array1<f64> = scores.into_iter().collect::<Result<_, _>>()?;
        let lengths = Array1::from_iter(clips.iter().map(|clip| clip.len().max(1) as f64));
        Ok(Scores {
            anomaly: (-&log_prob / lengths).insert_axis(Axis(1)),
            likelihood: Likelihood::new(
                log_prob,
                Kind::Exact,
                Measure::Mass,
                "closed form, of μ-law levels",
            ),
        })
    }

    fn sample_size(&self, _: &Schema, length: Option<usize>) -> (&'static str, usize) {
        ("clips", length.unwrap_or(self.clip))
    }

    fn takes_length(&self) -> bool {
        true
    }

    fn sample(
        &self,
        pipeline: &Pipeline,
        model: &AnyModel,
        draw: &Draw,
        rng: &mut Rng,
    ) -> Result<Data> {
        draw.refuse_cells()?;
        let model = model.sequence_sampler().expect("a model that suits audio");
        let length = draw.length.unwrap_or(self.clip);
        let levels = model.sequences(draw.count(), length, rng, draw.observer)?;
        Ok(pipeline.decode(&levels)?.with_clips(vec![length; draw.count()])?)
    }
}
