//! Gregor, Danihelka, Graves, Rezende and Wierstra, "DRAW: a recurrent neural network for image generation" (2015).

use dgm_core::dist::{DiagonalNormal, Output, OutputKind};
use dgm_core::nn::{Dense, LstmCell, Memory};
use dgm_core::{
    Activation, Config, ImageShape, Init, Real, Result, Support, Var, module, settings,
};

use super::{Artist, Drawing};

/// The logarithms of a window's stride, blur and gain stay within this of where they start.
const REACH: f64 = 4.0;

settings! {
    /// The settings of a [`Draw`].
    pub struct DrawConfig(
        /// The shape of an image.
        shape: ImageShape,
        /// The values that a pixel may take.
        support: Support,
    ) {
        /// Steps, each of which adds to the canvas.
        glimpses: usize = 12 => 1..=1024,
        /// Dimensions of each step's code.
        latents: usize = 10 => COUNT,
        /// Units in the encoder's LSTM, and in the decoder's.
        units: usize = 160 => COUNT,
        /// The side of the grid of Gaussian filters that reads and writes; 0 for no attention.
        window: usize = 6 => 0..=1024,
        /// Whether a sample is the mean of its last canvas, without the independent noise of each pixel.
        sample_means: bool = false,
    }
}

/// A [`Drawing`] by LSTMs that read and write through a movable grid of Gaussian filters. Each step's prior is the standard normal.
pub type Draw<T = f32> = Drawing<T, DrawConfig>;

/// Where a grid of `side` × `side` Gaussian filters lies on images of `shape`. With no side, it is the whole image.
struct Window<T: Real> {
    /// From the decoder's state to the grid's centre and the logarithms of its stride δ, its blur σ and its gain γ.
    place: Option<Dense<T>>,
    side: usize,
    shape: ImageShape,
}
module!(Window { place: "" });

/// The filters of each axis, `[n, side, pixels]`, with the gain and the stride, `[n, 1, 1]`.
struct Filters<T: Real> {
    down: Var<T>,
    across: Var<T>,
    gain: Var<T>,
    stride: Var<T>,
}

/// `first` along axis 1 of `x`, `[n, a, b, c]`, and `second` along axis 2. The two axes change places.
fn filtered<T: Real>(x: &Var<T>, first: &Var<T>, second: &Var<T>) -> Var<T> {
    let along_first = |x: &Var<T>, filters: &Var<T>| {
        let shape = x.shape();
        filters
            .matmul(&x.reshape([shape[0], shape[1], shape[2] * shape[3]]))
            .reshape(shape.with(1, filters.shape()[1]))
    };
    along_first(&along_first(x, first).swap_axes(1), second)
}

impl<T: Real> Window<T> {
    /// It starts over the whole image.
    fn new(side: usize, shape: ImageShape, units: usize, init: &mut Init) -> Result<Self> {
        let mut place =
            (side > 0).then(|| Dense::new(units, 5, Activation::Identity, init)).transpose()?;
        place.iter_mut().for_each(|place| place.weight.0 = &*place.weight * 0.1);
        Ok(Self { place, side, shape })
    }

    /// The positions in a patch.
    fn area(&self) -> usize {
        if self.side > 0 { self.side * self.side } else { self.shape.height * self.shape.width }
    }

    fn filters(&self, state: &Var<T>) -> Option<Filters<T>> {
        let (place, ImageShape { height, width, .. }) =
            (self.place.as_ref()?.apply(state), self.shape);
        let [x, y, stride, blur, gain] = [0, 1, 2, 3, 4]
            .map(|part| place.slice(1, part..part + 1).reshape([state.rows(), 1, 1]));
        let [stride, blur, gain] =
            [stride, blur, gain].map(|logarithm| logarithm.soft_clamp(REACH).exp());
        let stride = stride * (height.max(width) as f64 / self.side as f64);
        let offsets = &stride
            * Var::from_fn([self.side, 1], |filter| filter as f64 - (self.side - 1) as f64 / 2.0);
        let sharpness = -2.0 / (blur * &stride).square();
        let bank = |centre: Var<T>, pixels: usize| {
            let means = centre.affine(pixels as f64 / 2.0, (pixels - 1) as f64 / 2.0) + &offsets;
            ((Var::from_fn([pixels], |pixel| pixel as f64) - means).square() * &sharpness)
                .softmax(2)
        };
        Some(Filters { down: bank(y, height), across: bank(x, width), gain, stride })
    }

    /// γ F_Y x F_Xᵀ for each of `images`, flat and side by side.
    fn read(&self, state: &Var<T>, images: [&Var<T>; 2]) -> Var<T> {
        let filters = self.filters(state);
        let patch = |image: &Var<T>| match &filters {
            Some(Filters { down, across, gain, .. }) => {
                filtered(image, down, across).flatten_rows() * gain.flatten_rows()
            }
            None => image.flatten_rows(),
        };
        Var::concat_all(images.map(patch), 1)
    }

    /// F_Yᵀ w F_X / γ for a flat `patch` w, times δ² so that a wide stroke is no fainter.
    fn write(&self, state: &Var<T>, patch: Var<T>) -> Var<T> {
        let Some(Filters { down, across, gain, stride }) = self.filters(state) else {
            return patch;
        };
        let shape = [patch.rows(), self.side, self.side, patch.columns() / self.area()];
        let patch = (patch * (stride.square() / gain).flatten_rows()).reshape(shape);
        filtered(&patch, &across.transpose(), &down.transpose())
    }
}

struct Glimpses<T: Real> {
    reader: Window<T>,
    encoder: LstmCell<T>,
    posterior: Dense<T>,
    decoder: LstmCell<T>,
    patch: Dense<T>,
    writer: Window<T>,
}
module!(Glimpses {
    reader: "reader",
    encoder: "encoder",
    posterior: "posterior",
    decoder: "decoder",
    patch: "patch",
    writer: "writer"
});

impl Config for DrawConfig {
    type Model<T: Real> = Draw<T>;
    const NAME: &str = "draw";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Draw<T>> {
        let Self { shape, latents, units, window, .. } = *self;
        shape.check()?;
        let (output, reader) = (
            Output::new(self.support, OutputKind::Mixture, 1)?,
            Window::new(window, shape, units, init)?,
        );
        let values = reader.area() * shape.channels;
        let artist = Glimpses {
            reader,
            encoder: LstmCell::new(2 * values + 2 * units, units, init)?,
            posterior: Dense::new(units, 2 * latents, Activation::Identity, init)?,
            decoder: LstmCell::new(latents + units, units, init)?,
            patch: Dense::new(
                units,
                values.saturating_mul(output.parameters()),
                Activation::Identity,
                init,
            )?,
            writer: Window::new(window, shape, units, init)?,
        };
        Drawing::new(self.clone(), shape, output, (self.glimpses, self.sample_means), artist, init)
    }
}

impl<T: Real> Artist<T> for Glimpses<T> {
    fn latents(&self) -> usize {
        self.posterior.bias.columns() / 2
    }

    fn passes(&self) -> usize {
        1
    }

    fn blank_memory(&self, rows: usize) -> Memory<T> {
        Memory::zeros([rows, self.encoder.units()])
    }

    fn prior(&self, _: &Memory<T>) -> DiagonalNormal<T> {
        DiagonalNormal::standard()
    }

    fn read(
        &self,
        image: &Var<T>,
        error: &Var<T>,
        encoder: &mut Memory<T>,
        decoder: &Memory<T>,
    ) -> DiagonalNormal<T> {
        let glimpse = self.reader.read(&decoder.hidden, [image, error]);
        *encoder = self.encoder.step(&[&glimpse, &decoder.hidden, &encoder.hidden], &encoder.cell);
        DiagonalNormal::from_halves(&self.posterior.apply(&encoder.hidden))
    }

    fn write(&self, z: &Var<T>, _: &Var<T>, decoder: &mut Memory<T>) -> Var<T> {
        *decoder = self.decoder.step(&[z, &decoder.hidden], &decoder.cell);
        self.writer.write(&decoder.hidden, self.patch.apply(&decoder.hidden))
    }
}

#[cfg(test)]
mod tests {
    use dgm_core::{Rng, laws};

    use super::*;

    #[test]
    fn a_sharp_window_of_stride_one_crops_the_image_and_writes_the_crop_back() {
        let (shape, rng) = (ImageShape { height: 6, width: 8, channels: 2 }, &mut Rng::seeded(0));
        let mut window = Window::<f64>::new(2, shape, 1, &mut Init::new(rng)).unwrap();
        // Centred between columns 5 and 6, and between lines 1 and 2.
        let stride = REACH * (0.25_f64.ln() / REACH).atanh();
        window.place.as_mut().unwrap().bias.0 =
            Var::from_fn([5], |part| [0.5, -1.0 / 3.0, stride, -9.0, 0.0][part]);
        let (image, state) = (laws::normal([1, 6, 8, 2], rng), Var::zeros([1, 1]));
        let (crop, patch) =
            (image.slice(1, 1..3).slice(2, 5..7), window.read(&state, [&image; 2]).slice(1, 0..8));
        laws::agree("read", patch.values(), crop.swap_axes(1).values(), 1e-9).unwrap();
        laws::agree(
            "written",
            window.write(&state, patch).values(),
            crop.pad(1, 1, 3).pad(2, 5, 1).values(),
            1e-9,
        )
        .unwrap();
    }
}
