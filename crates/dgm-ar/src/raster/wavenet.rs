//! Van den Oord and others, "WaveNet: a generative model for raw audio" (2016).

use std::sync::atomic::{AtomicUsize, Ordering};

use dgm_core::dist::{Output, OutputKind};
use dgm_core::ndarray::{Array2, ArrayView1};
use dgm_core::nn::{Conv, Dense};
use dgm_core::{
    Activation, Config, Context, ConvKernel, Domain, Error, ImageShape, Init, Real, Result, Rng,
    Support, Var, map_ranges, memory, module, settings,
};

use super::history::History;
use super::layers::{DILATIONS, GatedConv};
use super::{Head, Raster, Scanner, Trunk};

/// A clip is scored this many samples at a time, which bounds memory.
const STRETCH: usize = 8192;
/// Samples that the first layer reads.
const ENTRY_TAPS: isize = 16;

settings! {
    /// The settings of a [`WaveNet`].
    pub struct WaveNetConfig(
        /// Samples in a training row. Clips of any length can be scored and made.
        width: usize => COUNT,
        /// The values that a sample may take; μ-law audio has 256 levels.
        support: Support,
    ) {
        /// Feature channels at each step.
        channels: usize = 32 => COUNT,
        /// The dilation of each gated causal layer.
        dilations: Vec<usize> = vec![1, 2, 4, 8, 16, 32, 64, 128] => DILATIONS,
        /// Units in each hidden layer of the head, which maps a step's features to its sample's distribution.
        head: Vec<usize> = vec![64] => Each(COUNT),
        /// The output distribution: `mixture`, or `categorical` for a probability per level as in the paper.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each output mixture.
        components: usize = 5,
    }
}

/// Gated, dilated causal convolutions with residual and skip connections.
pub type WaveNet<T = f32> = Raster<T, WaveNetConfig>;

struct Layer<T: Real> {
    gated: GatedConv<T>,
    residual: Dense<T>,
}

module!(Layer { gated: "gated", residual: "residual" });

struct Dilated<T: Real> {
    entry: Conv<T>,
    layers: Vec<Layer<T>>,
    /// On the first layer's output and every gate's, side by side.
    skip: Dense<T>,
}

module!(Dilated { entry: "entry", layers: "layers", skip: "skip" });

impl Config for WaveNetConfig {
    type Model<T: Real> = WaveNet<T>;
    const NAME: &str = "wavenet";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<WaveNet<T>> {
        use Activation::Identity;
        let features = self.channels;
        let entry =
            Conv::new(1, features, ConvKernel::spanning(0..=0, -ENTRY_TAPS..=-1), Identity, init)?;
        let layer = |&dilation: &usize| {
            let kernel = ConvKernel::spanning(0..=0, -1..=0).dilated(dilation);
            let gated = GatedConv::new(features, kernel, 0, init)?;
            Ok(Layer { gated, residual: Dense::new(features, features, Identity, init)? })
        };
        let layers = self.dilations.iter().map(layer).collect::<Result<Vec<_>>>()?;
        let skip = Dense::new((layers.len() + 1) * features, features, Identity, init)?;
        let output = Output::new(self.support, self.output, self.components)?;
        let head = Head::new(features, &self.head, 1, output, init)?;
        let trunk = Box::new(Dilated { entry, layers, skip });
        Ok(Raster { config: self.clone(), shape: line(self.width), conditions: 0, trunk, head })
    }
}

fn line(length: usize) -> ImageShape {
    ImageShape { height: 1, width: length, channels: 1 }
}

impl<T: Real> Dilated<T> {
    /// The layers, given a way to apply the convolution of layer number i.
    fn run(
        &self,
        mut h: Var<T>,
        context: &Context<T>,
        mut convolve: impl FnMut(usize, &Var<T>) -> Var<T>,
    ) -> Var<T> {
        let mut skips = vec![h.clone()];
        for (i, layer) in self.layers.iter().enumerate() {
            skips.push(layer.gated.gate(convolve(i, &h), context));
            h = layer.residual.apply(&skips[i + 1]) + h;
        }
        self.skip.apply(&Var::concat(&Vec::from_iter(&skips), h.shape().len() - 1)) + h
    }
}

impl<T: Real> Trunk<T> for Dilated<T> {
    fn features(&self, samples: &Var<T>, context: &Context<T>) -> Var<T> {
        self.run(self.entry.apply(samples), context, |i, h| self.layers[i].gated.conv.apply(h))
    }

    fn scanner(&self, width: usize, context: &Context<T>) -> Scanner<'_, T> {
        let history = |layer: &Layer<T>| History::feeding(&layer.gated.conv, width, context.rows());
        let mut inputs = Vec::from_iter(self.layers.iter().map(history));
        let context = context.clone();
        Box::new(move |samples, at| {
            self.run(samples.convolve(&self.entry, at), &context, |i, h| {
                inputs[i].feed(&self.layers[i].gated.conv, at, h.clone())
            })
        })
    }
}

impl<T: Real> WaveNet<T> {
    /// How many earlier samples a prediction depends on.
    pub fn receptive_field(&self) -> usize {
        ENTRY_TAPS as usize + self.config.dilations.iter().sum::<usize>()
    }

    /// ln p of a whole clip, of any length, in nats.
    pub fn clip_log_prob(&self, clip: &[T]) -> Result<f64> {
        let row = ArrayView1::from(clip).insert_axis(dgm_core::ndarray::Axis(0));
        Domain::new(clip.len(), self.output().support()).map_batches(&row, 1, 0, |_, _| ())?;
        let stretches = map_ranges(clip.len(), STRETCH, |scored| {
            let past = self.receptive_field().min(scored.start);
            let x = Var::from(&ArrayView1::from(&clip[scored.start - past..scored.end]));
            let (length, count) = (x.rows(), self.output().parameters());
            let parameters =
                self.conditionals_of(&x.reshape([1, 1, length, 1]), &Context::at(0, 0..1));
            let x = x.reshape([1, length]).slice(1, past..length);
            self.output().log_prob(&parameters.slice(1, past * count..length * count), &x).item()
        });
        Ok(stretches.iter().sum())
    }

    /// `count` new clips of `length` samples each.
    pub fn sample_clips(&self, count: usize, length: usize, rng: &mut Rng) -> Result<Array2<T>> {
        self.sample_clips_observed(count, length, rng, |_| ())
    }

    /// Like [`sample_clips`](Self::sample_clips), and tells `observer` the fraction that is done after each sample.
    pub fn sample_clips_observed(
        &self,
        count: usize,
        length: usize,
        rng: &mut Rng,
        observer: impl Fn(f64) + Sync,
    ) -> Result<Array2<T>> {
        Error::require_count("length", length)?;
        memory::claim(count.saturating_mul(length).saturating_mul(2 * size_of::<T>()))?;
        let (seed, done) = (rng.seed(), AtomicUsize::new(0));
        let clips = map_ranges(count, 32, |rows| {
            let mut clips = vec![T::zero(); rows.len() * length];
            let context = &mut Context::at(seed, rows);
            let samples = self.pixels(line(length), ENTRY_TAPS as usize, context, |_, drawn| drawn);
            for (time, sample) in samples.enumerate() {
                let places = clips[time..].iter_mut().step_by(length);
                places.zip(sample.values()).for_each(|(place, &value)| *place = value);
                let done = done.fetch_add(sample.rows(), Ordering::Relaxed) + sample.rows();
                observer(done as f64 / (count * length) as f64);
            }
            clips
        });
        Ok(Array2::from_shape_vec((count, length), clips.concat()).expect("clips of one length"))
    }
}
