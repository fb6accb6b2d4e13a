//! Audio as frames of log-mel energies, and back.

use std::f64::consts::{PI, TAU};

use dgm_core::ndarray::{Array2, ArrayView2};
use microfft::real::{rfft_512, rfft_2048};

use crate::audio::{compand, expand};
use crate::{Data, Result, Schema, Values};

/// Added to each energy. It is near that of the noise of μ-law levels.
const ENERGY_FLOOR: f32 = 1e-7;
/// Speech has little above this many hertz.
const HIGHEST: f64 = 8000.0;
/// The peak amplitude of a clip that is made from frames.
const PEAK: f64 = 0.7;

/// Log-mel analysis: every 10 ms, the log energy of 25 ms of audio in triangular bands that are evenly spaced in pitch.
#[derive(Clone, Copy, Debug)]
pub struct LogMel {
    rate: f64,
}

fn mel(hertz: f64) -> f64 {
    (hertz / 700.0).ln_1p()
}

impl LogMel {
    /// The bands in a frame.
    pub const BANDS: usize = 24;

    /// For audio of this many samples a second.
    pub fn new(rate: u32) -> Self {
        Self { rate: rate.max(1).into() }
    }

    /// The samples from one frame to the next.
    pub fn hop(self) -> usize {
        (self.rate / 100.0).ceil() as usize
    }

    /// The mels from one band's centre to the next.
    fn spacing(self) -> f64 {
        mel(HIGHEST.min(self.rate / 2.0)) / (Self::BANDS + 1) as f64
    }

    /// The frames of one clip's μ-law `levels`: `[frames, BANDS]`. The largest is 0, so that loudness does not matter.
    pub fn frames(self, levels: &[u8]) -> Array2<f32> {
        let size = if self.rate > 20_480.0 { 2048 } else { 512 };
        let length = (5 * self.hop() / 2).min(size);
        let hann = Vec::from_iter(
            (0..length).map(|i| (PI * (i as f64 + 0.5) / length as f64).sin().powi(2) as f32),
        );
        // A bin is shared between the two bands whose centres it lies between.
        let places = Vec::from_iter(
            (0..size / 2)
                .map(|bin| (mel(bin as f64 * self.rate / size as f64) / self.spacing()) as f32),
        );
        let amplitudes: [f32; 256] = std::array::from_fn(|level| expand(level as u8) as f32);
        let mut frames = Array2::zeros((levels.len().div_ceil(self.hop()), Self::BANDS));
        for (index, mut frame) in frames.outer_iter_mut().enumerate() {
            let mut buffer = vec![0.0; size];
            for ((out, &level), weight) in
                buffer.iter_mut().zip(&levels[index * self.hop()..]).zip(&hann)
            {
                *out = amplitudes[usize::from(level)] * weight;
            }
            let bins: &[_] = match size {
                512 => rfft_512(buffer.first_chunk_mut().expect("a buffer of that size")),
                _ => rfft_2048(buffer.first_chunk_mut().expect("a buffer of that size")),
            };
            let mut energies = [ENERGY_FLOOR; Self::BANDS + 2];
            for (bin, place) in bins.iter().zip(&places).skip(1) {
                if let Some([below, above]) =
                    energies.get_mut(*place as usize..).and_then(<[_]>::first_chunk_mut)
                {
                    *below += bin.norm_sqr() * (1.0 - place.fract());
                    *above += bin.norm_sqr() * place.fract();
                }
            }
            frame.iter_mut().zip(&energies[1..]).for_each(|(out, energy)| *out = energy.ln());
        }
        let largest = frames.fold(f32::MIN, |largest, &value| largest.max(value));
        frames - largest
    }

    /// μ-law levels that have about these `frames`, from a sinusoid at the centre of each band. Frames hold no pitch, so
    /// the sound is a buzz.
    pub fn synthesise(self, frames: ArrayView2<f32>) -> Vec<u8> {
        let turns = Vec::from_iter(
            (1..=frames.ncols())
                .map(|band| 700.0 * (band as f64 * self.spacing()).exp_m1() / self.rate),
        );
        let amplitudes = frames.mapv(|energy| (f64::from(energy.clamp(-100.0, 100.0)) / 2.0).exp());
        let sample = |time: usize| {
            let (frame, share) =
                (time / self.hop(), (time % self.hop()) as f64 / self.hop() as f64);
            let [now, next] =
                [frame, (frame + 1).min(frames.nrows() - 1)].map(|frame| amplitudes.row(frame));
            let tone = |(band, turn): (usize, &f64)| {
                (now[band] + (next[band] - now[band]) * share) * (TAU * turn * time as f64).sin()
            };
            turns.iter().enumerate().map(tone).sum::<f64>()
        };
        let wave = Vec::from_iter((0..frames.nrows() * self.hop()).map(sample));
        let peak = wave.iter().fold(f64::MIN_POSITIVE, |peak, sample| peak.max(sample.abs()));
        wave.iter().map(|sample| compand(sample / peak * PEAK)).collect()
    }
}

impl Data {
    /// Audio of these clips of μ-law levels, at `rate` samples a second. `source` is what messages call it.
    pub fn from_clips(source: &str, rate: u32, clips: &[Vec<u8>]) -> Result<Self> {
        let schema =
            Schema { sample_rate: Some(rate), ..Schema::plain(1, crate::Decimals::Exactly(0)) };
        let levels =
            dgm_core::ndarray::Array1::from(clips.concat()).insert_axis(dgm_core::ndarray::Axis(1));
        Self::unchecked(source, schema, Values::Bytes(levels.into()))
            .with_clips(clips.iter().map(Vec::len).collect())
    }

    /// The μ-law levels of each clip, if the rows are clips of those.
    pub fn clip_levels(&self) -> Option<Vec<&[u8]>> {
        let Values::Bytes(levels) = &self.values else { return None };
        let mut rest = levels.as_slice()?;
        self.clips()?.iter().map(|&length| rest.split_off(..length)).collect()
    }
}

#[test]
fn a_tone_is_loudest_in_its_own_band_at_any_rate_and_volume() {
    for (rate, volume) in [(8000, 0.9), (8000, 0.05), (44_100, 0.5)] {
        let analysis = LogMel::new(rate);
        let hertz = 700.0 * (11.0 * analysis.spacing()).exp_m1();
        let tone =
            |time: u32| compand(volume * (TAU * hertz * f64::from(time) / f64::from(rate)).sin());
        let frames = analysis.frames(&Vec::from_iter((0..rate / 10).map(tone)));
        for frames in [analysis.frames(&analysis.synthesise(frames.view())), frames] {
            let middle = frames.row(4);
            assert!(frames.nrows() == 10 && middle[10] > -0.1, "{middle}");
            assert!(
                middle.indexed_iter().all(|(band, &energy)| band.abs_diff(10) < 3 || energy < -6.0),
                "{middle}"
            );
        }
    }
}
