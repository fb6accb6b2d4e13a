//! VAEs that make an image in steps, each of which adds to a canvas.

mod attention;
mod convolutional;

use dgm_core::dist::{DiagonalNormal, Output};
use dgm_core::nn::Memory;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Context, Dataset, Decode, Domain, Effort, Encode, EstimatedDensity, ImageShape, Init,
    Initialised, Likelihood, Model, Module, Param, Real, Result, Sample, TrainSettings, Trainable,
    Var, module, persist,
};

pub use attention::{Draw, DrawConfig};
pub use convolutional::{ConvDraw, ConvDrawConfig};

use crate::vae::draw_or_mean;

/// Importance samples behind a score.
const DEFAULT_SAMPLES: usize = 16;

/// The networks of one step. Images are `[n, H, W, c]`, and codes are flat.
trait Artist<T: Real>: Module<T> {
    /// Dimensions of one step's code.
    fn latents(&self) -> usize;

    /// What the trainer should count as a step's passes through the weights.
    fn passes(&self) -> usize;

    /// The encoder's or the decoder's memory before the first step.
    fn blank_memory(&self, rows: usize) -> Memory<T>;

    /// p(zₜ | z₁ … zₜ₋₁).
    fn prior(&self, decoder: &Memory<T>) -> DiagonalNormal<T>;

    /// Updates the `encoder` from the image and the error image, and gives how far μ and ln σ of q(zₜ | …) are from the prior's.
    fn read(
        &self,
        image: &Var<T>,
        error: &Var<T>,
        encoder: &mut Memory<T>,
        decoder: &Memory<T>,
    ) -> DiagonalNormal<T>;

    /// Updates the `decoder` from zₜ, and gives what to add to the `canvas`.
    fn write(&self, z: &Var<T>, canvas: &Var<T>, decoder: &mut Memory<T>) -> Var<T>;
}

/// A recurrent VAE: at each step the encoder reads the image x and the error x − mean(canvas), a code zₜ is drawn, and the decoder adds to
/// the canvas. The last canvas holds the parameters of p(x | z), and
///
/// ELBO = E ln p(x | z) − Σₜ KL(q(zₜ | x, z₁ … zₜ₋₁) ‖ p(zₜ | z₁ … zₜ₋₁)).
///
/// A code is every zₜ in turn. `C` is the config that it was built from.
pub struct Drawing<T: Real, C> {
    config: C,
    shape: ImageShape,
    output: Output,
    steps: usize,
    sample_means: bool,
    artist: Box<dyn Artist<T>>,
    /// The canvas before the first step, flat.
    blank: Param<T>,
    initialised: Initialised,
}
module!(Drawing[C] { artist: "", blank: "canvas", initialised: "initialised" });
persist!(Drawing[C]);

impl<T: Real, C> Drawing<T, C> {
    fn new(
        config: C,
        shape: ImageShape,
        output: Output,
        (steps, sample_means): (usize, bool),
        artist: impl Artist<T> + 'static,
        init: &mut Init,
    ) -> Result<Self> {
        let (blank, initialised) =
            (init.zeros([shape.cells() * output.parameters()])?, Initialised::default());
        Ok(Self {
            config,
            shape,
            output,
            steps,
            sample_means,
            artist: Box::new(artist),
            blank,
            initialised,
        })
    }

    /// The flat canvas after each step. `choose` gives zₜ from t, the canvas and the decoder's memory.
    fn paint(
        &self,
        rows: usize,
        mut choose: impl FnMut(usize, &Var<T>, &Memory<T>) -> Var<T>,
    ) -> impl Iterator<Item = Var<T>> {
        let deep =
            ImageShape { channels: self.shape.channels * self.output.parameters(), ..self.shape };
        let (mut canvas, mut decoder) =
            (self.blank.broadcast_to([rows, deep.cells()]), self.artist.blank_memory(rows));
        (0..self.steps).map(move |step| {
            let z = choose(step, &canvas, &decoder);
            canvas = &canvas
                + self.artist.write(&z, &deep.unflatten(&canvas), &mut decoder).flatten_rows();
            canvas.clone()
        })
    }

    /// The last canvas, where `choose` gives each zₜ from its posterior and its prior.
    fn infer(
        &self,
        x: &Var<T>,
        mut choose: impl FnMut(DiagonalNormal<T>, DiagonalNormal<T>) -> Var<T>,
    ) -> Var<T> {
        let seen = |rows: &Var<T>| self.shape.unflatten(&self.output.as_input(rows));
        let (image, mut encoder) = (seen(x), self.artist.blank_memory(x.rows()));
        let canvases = self.paint(x.rows(), |_, canvas, decoder| {
            let (error, prior) =
                (&image - seen(&self.output.mean(canvas)), self.artist.prior(decoder));
            let change = self.artist.read(&image, &error, &mut encoder, decoder);
            choose(
                DiagonalNormal {
                    mean: &prior.mean + change.mean,
                    log_std: &prior.log_std + change.log_std,
                },
                prior,
            )
        });
        canvases.last().expect("a step")
    }

    /// −ln p(x | z) for one draw of z, and the KL, each `[n]`. Their sum is −ELBO.
    pub fn reconstruction_and_kl(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let mut kl = Var::zeros([x.rows()]);
        let canvas = self.infer(x, |posterior, prior| {
            kl = &kl + posterior.kl_by_unit(&prior).sum_each_row();
            posterior.draw(context)
        });
        (-self.output.log_prob(&canvas, x), kl)
    }

    /// ln p(x, z) − ln q(z | x) for one draw of z.
    fn log_weight(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let mut log_ratio = Var::zeros([x.rows()]);
        let canvas = self.infer(x, |posterior, prior| {
            let (z, log_q) = posterior.draw_with_log_density(context);
            log_ratio = &log_ratio + prior.log_density(&z) - log_q;
            z
        });
        self.output.log_prob(&canvas, x) + log_ratio
    }

    fn imagine<'a>(&'a self, context: &'a mut Context<T>) -> impl Iterator<Item = Var<T>> {
        self.paint(context.rows(), |_, _, decoder| {
            let prior = self.artist.prior(decoder);
            prior.mean + prior.log_std.exp() * context.normal(self.artist.latents())
        })
    }

    /// The mean image after each step of a new sample, for each of the context's rows.
    pub fn canvases(&self, context: &mut Context<T>) -> Vec<Var<T>> {
        self.imagine(context).map(|canvas| self.output.mean(&canvas)).collect()
    }

    /// A new row for each of the context's: with `noise` a draw from p(x | z), and otherwise its mean, to the nearest level.
    pub fn draw_with(&self, noise: bool, context: &mut Context<T>) -> Var<T> {
        let canvas = self.imagine(context).last().expect("a step");
        draw_or_mean(self.output, &canvas, noise, context)
    }
}

impl<T: Real, C: Send + Sync> Model<T> for Drawing<T, C> {
    fn domain(&self) -> Domain {
        Domain::new(self.shape.cells(), self.output.support())
    }

    fn batch_rows(&self) -> usize {
        (4096 / self.artist.passes()).clamp(2, 64)
    }
}

impl<T: Real, C: Send + Sync> EstimatedDensity<T> for Drawing<T, C> {
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        let weigh = |_: &(), x: &Var<T>, context: &mut Context<T>| {
            self.log_weight(&x.repeat_rows(context.rows() / x.rows()), context)
        };
        // A sample costs more where a step has many positions, and tightens the bound by a smaller share.
        let usual = DEFAULT_SAMPLES.div_ceil(self.artist.passes()).max(2);
        self.domain().importance_bound(
            data,
            (effort.samples.unwrap_or(usual), effort.seed),
            |_, _| (),
            weigh,
        )
    }
}

impl<T: Real, C: Send + Sync> Sample<T> for Drawing<T, C> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.draw_with(!self.sample_means, context)
    }
}

impl<T: Real, C: Send + Sync> Encode<T> for Drawing<T, C> {
    fn encode_batch(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let mut codes = Vec::new();
        self.infer(x, |posterior, _| {
            codes.push(posterior.mean.clone());
            posterior.mean
        });
        Var::concat_all(codes, 1)
    }
}

impl<T: Real, C: Send + Sync> Decode<T> for Drawing<T, C> {
    fn code_width(&self) -> usize {
        self.steps * self.artist.latents()
    }

    fn decode_batch(&self, codes: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let latents = self.artist.latents();
        let canvases = self
            .paint(codes.rows(), |step, _, _| codes.slice(1, step * latents..(step + 1) * latents));
        self.output.mean(&canvases.last().expect("a step"))
    }
}

impl<T: Real, C: Send + Sync> Trainable<T> for Drawing<T, C> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let loss = |model: &Self, x: &Var<T>, context: &mut Context<T>| {
            let (reconstruction, kl) = model.reconstruction_and_kl(x, context);
            Loss::mean(&(&reconstruction + &kl))
                .with("reconstruction", &reconstruction)
                .with("kl", &kl)
        };
        // A shard's rows meet the weights anew at each step, so only positions count as passes.
        let phase = Phase::new("loss").independent_rows(self.artist.passes().max(2));
        step.minimise(phase, self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        self.domain()
            .mean_over(data, self.batch_rows(), seed, |x, context| -self.log_weight(x, context))
    }

    fn validation_name(&self) -> &'static str {
        "bound"
    }

    fn train_settings(&self) -> TrainSettings {
        let batch = (4096 / self.artist.passes()).clamp(8, 64);
        crate::convolutional_settings()
            .batch(batch)
            .learning_rate(3e-3)
            .clip(0.5 * self.shape.cells() as f64)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if self.initialised.set() {
            self.blank.0 = self.output.marginals(self.domain(), data, seed)?;
        }
        Ok(())
    }
}
