//! Labelled clips of audio, as sequences of log-mel frames. A model's row is a clip.

use dgm_core::ndarray::{Array1, Array2};
use dgm_core::{Context, Dataset, Domain, Measure, Rng, Sequences, Support, Var};
use dgm_data::{Data, LogMel, Schema};
use serde::{Deserialize, Serialize};

use super::{AnyModel, Codec, Draw, Encoded, Form, Pipeline, Purpose, check_count};
use crate::{Remedy, Result};

/// The most frames in a clip: 30 seconds.
pub(crate) const LONGEST_CLIP: usize = 3000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Speech {
    /// Samples in a second.
    rate: u32,
    /// The samples in a clip, on average.
    clip: usize,
}

impl Speech {
    pub fn learn(data: &Data, name: &str) -> Result<Self> {
        let (Some(rate), Some(clips)) = (data.schema().sample_rate, data.clips()) else {
            return Err(data
                .error(format!("`{name}` takes WAV files, and this is not audio"))
                .into());
        };
        if data.labels().unwrap_or_default().iter().all(String::is_empty) {
            let problem = format!(
                "`{name}` learns from a label for each clip; put the files of each class in a subfolder, or give labels"
            );
            return Err(Remedy::Labels.for_fault(data.error(problem)));
        }
        Ok(Self { rate, clip: data.rows() / clips.len() })
    }

    fn analysis(self) -> LogMel {
        LogMel::new(self.rate)
    }
}

impl Codec for Speech {
    fn form(&self) -> Form {
        Form {
            width: LogMel::BANDS,
            support: Support::Real,
            measure: Measure::Density,
            is_dequantised: false,
        }
    }

    fn encode(&self, rows: &Encoded, indices: &[usize], context: &mut Context) -> Var {
        let clips = rows.data.clip_levels().expect("clips that have been checked");
        let frames =
            Sequences::of_values(indices.iter().map(|&index| self.analysis().frames(clips[index])));
        frames.expect("frames of one width").batch(&Vec::from_iter(0..indices.len()), context)
    }

    /// The rows are the frames of one clip.
    fn decode(&self, rows: &Array2<f32>, _: &Schema) -> Array2<f64> {
        let levels = self.analysis().synthesise(rows.view());
        Array2::from_shape_fn((levels.len(), 1), |(time, _)| levels[time].into())
    }

    /// A likelihood would be of the frames.
    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64> {
        Array1::zeros(self.rows_in(&rows.data))
    }

    fn is_consistent(&self, width: usize) -> bool {
        width == 1 && self.rate > 0
    }

    fn check(&self, data: &Data, _: Purpose) -> Result<()> {
        let clips =
            data.clip_levels().ok_or_else(|| data.error("it is not clips of μ-law levels"))?;
        let lengths = 1..=LONGEST_CLIP * self.analysis().hop();
        match clips.iter().position(|clip| !lengths.contains(&clip.len())) {
            Some(index) => {
                let problem = format!(
                    "clip {} is empty, or over {} seconds; give a word or a short sound in each file",
                    index + 1,
                    LONGEST_CLIP / 100
                );
                Err(data.error(problem).into())
            }
            None => Ok(()),
        }
    }

    fn rows_in(&self, data: &Data) -> usize {
        data.examples()
    }

    fn suits(&self, model: &AnyModel, _: Domain) -> bool {
        model.domain() == Domain::sequences(LONGEST_CLIP, LogMel::BANDS, Support::Real)
    }

    fn sample_size(&self, _: &Schema, _: Option<usize>) -> (&'static str, usize) {
        ("clips", self.clip)
    }

    fn sample(&self, _: &Pipeline, model: &AnyModel, draw: &Draw, rng: &mut Rng) -> Result<Data> {
        draw.refuse_cells()?;
        let drawn = model.required_sampler()?.sample_sequences(draw.count(), None, rng)?;
        check_count(
            "frames",
            drawn.values().iter().map(Array2::nrows).sum(),
            self.analysis().hop(),
        )?;
        let clips = Vec::from_iter(
            drawn.values().iter().map(|frames| self.analysis().synthesise(frames.view())),
        );
        Ok(Data::from_clips("samples", self.rate, &clips)?)
    }
}
