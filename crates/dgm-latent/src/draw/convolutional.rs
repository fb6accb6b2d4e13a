//! Gregor, Besse, Rezende, Danihelka and Wierstra, "Towards conceptual compression" (2016).

use dgm_core::dist::{DiagonalNormal, Output, OutputKind};
use dgm_core::nn::{Conv, ConvLstmCell, ConvTransposed, Dense, Memory};
use dgm_core::{
    Activation, Config, ConvKernel, ImageShape, Init, Real, Result, Support, Var, module, settings,
};

use super::{Artist, Drawing};

/// Errors soon become small; this brings them to the scale of the image.
const ERROR_GAIN: f64 = 4.0;

settings! {
    /// The settings of a [`ConvDraw`].
    pub struct ConvDrawConfig(
        /// The shape of an image.
        shape: ImageShape,
        /// The values that a pixel may take.
        support: Support,
    ) {
        /// Steps, each of which adds to the canvas.
        glimpses: usize = 4 => 1..=1024,
        /// Channels of each step's code, which has half the image's height and width.
        latents: usize = 4 => COUNT,
        /// Channels of the encoder's convolutional LSTM, and of the decoder's.
        units: usize = 24 => COUNT,
        /// Whether a sample is the mean of its last canvas, without the independent noise of each pixel.
        sample_means: bool = false,
    }
}

/// A [`Drawing`] by convolutional LSTMs at half the image's size. Each step's prior is learned, from the decoder's state.
pub type ConvDraw<T = f32> = Drawing<T, ConvDrawConfig>;

struct Convolutions<T: Real> {
    /// From the image and the error, and from the canvas, to the LSTMs' size.
    reader: Conv<T>,
    viewer: Conv<T>,
    encoder: ConvLstmCell<T>,
    posterior: Dense<T>,
    decoder: ConvLstmCell<T>,
    prior: Conv<T>,
    writer: ConvTransposed<T>,
    /// The shapes of a memory, and of a code.
    memory: ImageShape,
    code: ImageShape,
}
module!(Convolutions {
    reader: "reader",
    viewer: "viewer",
    encoder: "encoder",
    posterior: "posterior",
    decoder: "decoder",
    prior: "prior",
    writer: "writer"
});

impl Config for ConvDrawConfig {
    type Model<T: Real> = ConvDraw<T>;
    const NAME: &str = "conv-draw";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<ConvDraw<T>> {
        let (&Self { shape, latents, units, .. }, linear) = (self, Activation::Identity);
        shape.check()?;
        let output = Output::new(self.support, OutputKind::Mixture, 1)?;
        let (deep, viewed) = (shape.channels * output.parameters(), units.div_ceil(2));
        let memory = ImageShape {
            height: shape.height.div_ceil(2),
            width: shape.width.div_ceil(2),
            channels: units,
        };
        let mut artist = Convolutions {
            reader: Conv::new(2 * shape.channels, units, ConvKernel::halving(), linear, init)?,
            viewer: Conv::new(deep, viewed, ConvKernel::halving(), Activation::Tanh, init)?,
            encoder: ConvLstmCell::new(3 * units, units, 3, init)?,
            posterior: Dense::new(2 * units, 2 * latents, linear, init)?,
            decoder: ConvLstmCell::new(latents + viewed + units, units, 3, init)?,
            prior: Conv::new(units, 2 * latents, 3, linear, init)?,
            writer: ConvTransposed::new(
                units + latents,
                deep,
                ConvKernel::halving(),
                linear,
                init,
            )?,
            memory,
            code: ImageShape { channels: latents, ..memory },
        };
        // It starts near the model of independent pixels, with each posterior near its prior.
        for weight in [
            &mut artist.posterior.weight,
            &mut artist.prior.patch.weight,
            &mut artist.writer.weight,
            &mut artist.viewer.patch.weight,
        ] {
            weight.0 = &weight.0 * 0.1;
        }
        Drawing::new(self.clone(), shape, output, (self.glimpses, self.sample_means), artist, init)
    }
}

fn flat_normal<T: Real>(halves: &Var<T>) -> DiagonalNormal<T> {
    let DiagonalNormal { mean, log_std } = DiagonalNormal::from_halves(halves);
    DiagonalNormal { mean: mean.flatten_rows(), log_std: log_std.flatten_rows() }
}

impl<T: Real> Artist<T> for Convolutions<T> {
    fn latents(&self) -> usize {
        self.code.cells()
    }

    fn passes(&self) -> usize {
        self.code.height * self.code.width
    }

    fn blank_memory(&self, rows: usize) -> Memory<T> {
        Memory::zeros([rows, self.memory.height, self.memory.width, self.memory.channels])
    }

    fn prior(&self, decoder: &Memory<T>) -> DiagonalNormal<T> {
        flat_normal(&self.prior.apply(&decoder.hidden))
    }

    /// Pixels need a precise linear path through the code, so the posterior also sees what was read, and the writer the code.
    fn read(
        &self,
        image: &Var<T>,
        error: &Var<T>,
        encoder: &mut Memory<T>,
        decoder: &Memory<T>,
    ) -> DiagonalNormal<T> {
        let seen = self.reader.apply(&Var::concat(&[image, &(error * ERROR_GAIN)], 3));
        *encoder = self.encoder.step(&[&seen, &decoder.hidden, &encoder.hidden], &encoder.cell);
        flat_normal(&self.posterior.apply(&Var::concat(&[&encoder.hidden, &seen], 3)))
    }

    fn write(&self, z: &Var<T>, canvas: &Var<T>, decoder: &mut Memory<T>) -> Var<T> {
        let z = self.code.unflatten(z);
        *decoder =
            self.decoder.step(&[&z, &self.viewer.apply(canvas), &decoder.hidden], &decoder.cell);
        self.writer
            .apply(&Var::concat(&[&decoder.hidden, &z], 3), [canvas.shape()[1], canvas.shape()[2]])
    }
}
