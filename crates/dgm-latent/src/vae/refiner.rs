//! An output distribution for photographs, whose pixels are far from independent given a short code.

use std::f64::consts::LN_2;
use std::sync::Arc;

use dgm_core::dist::Output;
use dgm_core::nn::{Conv, Dct, Dense, Residual, Sequential};
use dgm_core::{
    Activation, Context, Error, ImageShape, Init, Layout, Network, Param, Real, Result, Var, module,
};

/// Images are halved until no side is longer than this.
const SMALLEST_SIDE: usize = 4;
/// The finest stages, one for each axis, hold the grain of single pixels. They have most of the positions.
const FINEST: usize = 2;
/// The factors on the noise of the finest pair of stages and of the next, in a sample that is to have no grain.
const TEMPERATURES: [f64; 2] = [0.25, 0.8];
/// Usual scales of a detail in brightness and in colour, for pixels from −1 to 1.
const USUAL_SCALES: [f64; 2] = [0.05, 0.01];
/// A detail's log-scale is at most this far above the usual, so that contrast cannot feed on itself from stage to stage.
const HEADROOM: f64 = 2.0;

/// A usual log-scale of the decoder's output distribution.
const USUAL_LOG_SCALE: f64 = -2.0;

/// p(x | g) for an image x and a decoder's guess g at each pixel's mean and scale, as a pyramid of Haar wavelets:
///
/// p(x | g) = p(xᴸ | g) ∏ₗ p(dˡ | xˡ, g)
///
/// where xˡ is the mean and dˡ is half the difference of each pair of neighbours in xˡ⁻¹, along one axis and then the
/// other. Each factor is logistic, in components of brightness and colour, with parameters from a small convolutional
/// network. Levels are dequantised, so its likelihood is a bound.
pub struct Refiner<T: Real> {
    shape: ImageShape,
    output: Output,
    levels: usize,
    /// The orthonormal map from a pixel to its brightness and its components of colour, `[c, c]`.
    colours: Var<T>,
    /// From the finest to the coarsest.
    stages: Vec<Stage<T>>,
    smallest: [usize; 2],
    /// The log-scale of xᴸ about the guess, for each colour component.
    log_scale: Param<T>,
}
module!(Refiner { stages: "stages", log_scale: "log_scale" });

/// One halving of one axis, which had `size` pixels. An odd one out passes unchanged.
struct Stage<T: Real> {
    axis: usize,
    size: usize,
    network: Sequential<T>,
}
module!(Stage { network: "" });

struct Logistic<T: Real> {
    location: Var<T>,
    log_scale: Var<T>,
}

impl<T: Real> Logistic<T> {
    fn log_density(&self, x: &Var<T>) -> Var<T> {
        let z = (x - &self.location) * (-&self.log_scale).exp();
        (&z - z.softplus() * 2.0 - &self.log_scale).flatten_rows().sum_each_row()
    }

    /// A draw that lacks the part of its variance that a scale of `grain` accounts for.
    fn draw(&self, temperature: f64, grain: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let shape = self.location.shape();
        let u = context.uniform(shape.size() / context.rows().max(1)).reshape(shape);
        &self.location
            + (&u / (1.0 - &u)).ln()
                * ((&self.log_scale * 2.0).exp() - grain.square()).relu().sqrt()
                * temperature
    }
}

fn usual_scales<T: Real>(channels: usize) -> Var<T> {
    Var::from_fn([channels], |component| USUAL_SCALES[component.min(1)])
}

impl<T: Real> Stage<T> {
    fn network(
        colours: usize,
        width: usize,
        blocks: usize,
        init: &mut Init,
    ) -> Result<Sequential<T>> {
        let mut first = Conv::new(3 * colours + 2, width, 3, Activation::Identity, init)?;
        // Detail follows from local contrast, which is faint beside the local mean.
        let taps = first.patch.weight.reshape([9, first.inputs() * width]);
        let contrast = &taps - taps.sum_axis(0) * (0.9 / 9.0);
        first.patch.weight.0 = (contrast * 4.0).reshape(first.patch.weight.shape());
        let mut network = Sequential::new().add(first);
        for _ in 0..blocks {
            let branch = Sequential::new()
                .add(Conv::new(width, width, 3, Activation::Silu, init)?)
                .add(Dense::new(width, width, Activation::Identity, init)?);
            network.push(Residual::new(branch));
        }
        let last = Dense::new(width, 2 * colours, Activation::Identity, init)?;
        Ok(network.add(Dense { weight: init.zeros([width, 2 * colours])?, ..last }))
    }

    /// The means of pairs of neighbours, and half their differences.
    fn split(&self, x: &Var<T>) -> [Var<T>; 2] {
        let [first, second] = [0, 1].map(|offset| {
            let places = (0..self.size).step_by(2).map(|place| (place + offset).min(self.size - 1));
            x.select(self.axis, &places.collect())
        });
        [(&first + &second) * 0.5, self.of_pairs(&((first - second) * 0.5))]
    }

    fn join(&self, coarse: &Var<T>, detail: &Var<T>) -> Var<T> {
        let (detail, half) = (detail.pad(self.axis, 0, self.size % 2), self.size.div_ceil(2));
        let places: Arc<[usize]> =
            (0..self.size).map(|place| place / 2 + place % 2 * half).collect();
        Var::concat(&[&(coarse + &detail), &(coarse - &detail)], self.axis)
            .select(self.axis, &places)
    }

    /// The details of the image that is linear between the pixels of `coarse`.
    fn interpolated(&self, coarse: &Var<T>) -> Var<T> {
        let (pairs, last) = (0..self.size / 2, self.size.div_ceil(2) - 1);
        let before = pairs.clone().map(|pair| pair.saturating_sub(1)).collect();
        let after = pairs.map(|pair| (pair + 1).min(last)).collect();
        (coarse.select(self.axis, &before) - coarse.select(self.axis, &after)) / 8.0
    }

    fn of_pairs(&self, x: &Var<T>) -> Var<T> {
        x.slice(self.axis, 0..self.size / 2)
    }

    /// p(detail | `coarse`, guess), where `guess` has been [`split`](Self::split).
    fn predict(
        &self,
        coarse: &Var<T>,
        guess: &[Var<T>; 2],
        context: &mut Context<T>,
    ) -> Logistic<T> {
        let (colours, [guessed, detail]) = (coarse.columns(), guess);
        let (mean, doubt) = guessed.split_columns(colours);
        let (error, slopes) = (coarse - mean, detail.pad(self.axis, 0, self.size % 2) * 4.0);
        let seen = Var::concat(&[coarse, &error, &doubt, &slopes], 3);
        let (shift, widening) =
            self.of_pairs(&self.network.forward(&seen, context)).split_columns(colours);
        let widening = HEADROOM - (HEADROOM - widening - self.of_pairs(&doubt)).softplus();
        let usual = usual_scales(colours);
        Logistic {
            location: detail.slice(3, 0..colours) + self.interpolated(&error) + shift * &usual,
            log_scale: widening.clamp(-9.0, HEADROOM) + usual.ln(),
        }
    }
}

impl<T: Real> Refiner<T> {
    /// A refiner whose networks have `width` channels, and half as many at the finest stages.
    pub fn new(layout: Layout, output: Output, width: usize, init: &mut Init) -> Result<Self> {
        let (Some(shape), Output::Logistic { levels, .. }) = (layout.image, output) else {
            return Err(Error::Unsupported("a `refiner` is for images of grey levels or colours, with `output=mixture`; set `refiner=0`".into()));
        };
        let (mut sides, mut stages) = ([shape.height, shape.width], Vec::new());
        while sides[0].max(sides[1]) > SMALLEST_SIDE {
            let longer = usize::from(sides[1] > sides[0]);
            let (width, blocks) =
                if stages.len() < FINEST { (width.div_ceil(2), 1) } else { (width, 2) };
            let network = Stage::network(shape.channels, width, blocks, init)?;
            stages.push(Stage { axis: 1 + longer, size: sides[longer], network });
            sides[longer] = sides[longer].div_ceil(2);
        }
        let pixel = Dct::new(ImageShape { height: 1, width: 1, ..shape }, init)?;
        let colours = pixel.analyse(&Var::identity(shape.channels));
        Ok(Self {
            shape,
            output,
            levels,
            colours,
            stages,
            smallest: sides,
            log_scale: init.zeros([shape.channels])?,
        })
    }

    /// The width of one level, as levels are spread over [−1, 1].
    fn bin(&self) -> f64 {
        2.0 / (self.levels - 1) as f64
    }

    /// Rows of levels as images of brightness and colour.
    fn components(&self, x: &Var<T>) -> Var<T> {
        self.shape.unflatten(&x.affine(self.bin(), -1.0)).matmul(&self.colours)
    }

    /// The decoder's `parameters` as images: the components of its mean, and then its doubt, which is a pixel's mean log-scale less the usual.
    fn guess(&self, parameters: &Var<T>) -> Var<T> {
        let (mean, first) =
            (self.components(&self.output.mean(parameters)), self.output.locations());
        let by_feature = parameters.reshape([mean.shape().size(), self.output.parameters()]);
        let log_scales = by_feature.slice(1, first..first + 1).reshape(mean.shape());
        let doubt = log_scales.matmul(&Var::full([mean.columns(), 1], 1.0 / mean.columns() as f64));
        Var::concat(&[&mean, &(doubt - USUAL_LOG_SCALE)], 3)
    }

    /// Each stage's split of `image`, and the smallest image.
    fn pyramid(&self, mut image: Var<T>) -> (Vec<[Var<T>; 2]>, Var<T>) {
        let splits = Vec::from_iter(self.stages.iter().map(|stage| {
            let split = stage.split(&image);
            image = split[0].clone();
            split
        }));
        (splits, image)
    }

    /// p(xᴸ | g), from the smallest `guess`.
    fn around(&self, guess: &Var<T>) -> Logistic<T> {
        let (location, doubt) = guess.split_columns(self.shape.channels);
        Logistic {
            location,
            log_scale: doubt + &*self.log_scale + usual_scales(self.shape.channels).ln(),
        }
    }

    /// The logarithm of an unbiased estimate of P(x | g), `[n]`, for the decoder's `parameters`.
    pub fn log_prob(&self, parameters: &Var<T>, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let dequantised = x.flatten_rows() + context.uniform(self.shape.cells()) - 0.5;
        let (splits, smallest) = self.pyramid(self.components(&dequantised));
        let (guesses, centre) = self.pyramid(self.guess(parameters));
        let mut log_prob = self.around(&centre).log_density(&smallest);
        for ((stage, [coarse, detail]), guess) in self.stages.iter().zip(&splits).zip(&guesses) {
            log_prob = log_prob + stage.predict(coarse, guess, context).log_density(detail);
        }
        // Splitting a pair halves volume.
        let cells = self.shape.cells();
        let pairs = cells - self.smallest[0] * self.smallest[1] * self.shape.channels;
        log_prob + (cells as f64 * self.bin().ln() - pairs as f64 * LN_2)
    }

    /// The scale of each image's white noise in the finest details, `[n, 1, 1, 1]`. Those of the last colour component hold little else.
    fn grain(&self, guesses: &[[Var<T>; 2]], context: &mut Context<T>) -> Var<T> {
        let (Some(stage), Some(guess)) = (self.stages.first(), guesses.first()) else {
            return Var::scalar(0.0);
        };
        let colours = self.shape.channels;
        let detail = stage.predict(&guess[0].slice(3, 0..colours), guess, context);
        let scales = detail.log_scale.slice(3, colours - 1..colours).exp().flatten_rows();
        (scales.sum_each_row() / scales.columns() as f64).reshape([scales.rows(), 1, 1, 1])
    }

    /// Rows of levels, drawn given the decoder's `parameters`. Without `noise`, they lack white noise, and the finest details are subdued.
    pub fn draw(&self, parameters: &Var<T>, noise: bool, context: &mut Context<T>) -> Var<T> {
        let temperature =
            |stage: usize| *TEMPERATURES.get(stage / 2).filter(|_| !noise).unwrap_or(&1.0);
        let (guesses, centre) = self.pyramid(self.guess(parameters));
        let finest = if noise { Var::scalar(0.0) } else { self.grain(&guesses, context) };
        // Each averaging of pairs halves the variance of white noise.
        let grain = |stage: usize| &finest * 0.5_f64.powf(stage as f64 / 2.0);
        let mut image =
            self.around(&centre).draw(1.0, &grain(self.stages.len().saturating_sub(1)), context);
        for (index, (stage, guess)) in self.stages.iter().zip(&guesses).enumerate().rev() {
            let detail = stage.predict(&image, guess, context).draw(
                temperature(index),
                &grain(index),
                context,
            );
            image = stage.join(&image, &detail);
        }
        let levels = (image.matmul_transposed(&self.colours) + 1.0) / self.bin();
        let mut levels = levels.clamp(0.0, (self.levels - 1) as f64).flatten_rows().detach();
        levels.values_mut().iter_mut().for_each(|level| *level = level.round());
        levels
    }
}

#[cfg(test)]
mod tests {
    use dgm_core::{Rng, laws};

    use super::*;

    /// Draws from a wide Gaussian, weighted by the refiner's density, must integrate it: to 1, and to its samples' moments.
    #[test]
    fn its_probabilities_sum_to_one_and_are_those_of_its_draws() {
        const ROWS: usize = 60_000;
        let (shape, rng) = (ImageShape { height: 1, width: 5, channels: 1 }, &mut Rng::seeded(0));
        let output = Output::Logistic { levels: 1001, components: 1 };
        let mut refiner =
            Refiner::<f64>::new(Layout::images(shape), output, 2, &mut Init::new(rng)).unwrap();
        laws::randomise(&mut refiner, 0.2, rng);
        let parameters = Var::from_fn([ROWS, 10], |index| {
            if index % 2 == 0 { 0.02 * (index % 10) as f64 } else { -2.5 }
        });
        let context = &mut Context::new(ROWS, rng);
        let mean = |x: &Var<f64>| x.sum_axis(0) / ROWS as f64;
        let draws = refiner.draw(&parameters, true, context);
        let (centre, variances) = (mean(&draws), mean(&(&draws - mean(&draws)).square()));

        let (spread, noise) = (variances.sqrt() * 1.6, context.normal(5));
        let x = &centre + &spread * &noise;
        let log_proposal = (noise.square() * -0.5 - spread.ln() - 0.918_938_5).sum_each_row();
        let weights =
            (refiner.log_prob(&parameters, &x, context) - log_proposal).exp().reshape([ROWS, 1]);
        laws::agree("total", mean(&weights).values(), &[1.0], 0.03).unwrap();
        let ratios = mean(&((x - centre).square() * weights)) / variances;
        laws::agree("variances", ratios.values(), &[1.0; 5], 0.08).unwrap();
    }
}
