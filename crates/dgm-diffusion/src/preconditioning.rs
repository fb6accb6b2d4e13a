//! Karras, Aittala, Aila and Laine, "Elucidating the design space of diffusion-based generative models" (2022), with a
//! variance for each frequency.

use dgm_core::nn::Dct;
use dgm_core::{Buffer, Context, ImageShape, Init, Layout, Real, Result, Var, map_ranges, module};

use crate::VectorField;

/// The least variance that data is taken to have.
const LEAST_VARIANCE: f64 = 1e-5;
/// Variances are summed over so many rows at a time, which then stay in cache.
const BLOCK_ROWS: usize = 64;

/// The exact velocity of a Gaussian fit to the data, plus a network's correction. The network's input and its ideal
/// output have unit variance at every time, and an untrained model is already that Gaussian.
///
/// With mean μ and variance s, and for y = xₜ − tμ of variance r = t²s + (1 − t)²:
///
/// v = μ + (ts − (1 − t)) / r · y + √(s / r) · F(y / √r, t)
///
/// For plain rows s is one number. For images, the Gaussian has one for each frequency of the discrete cosine transform,
/// and the network F takes twice the channels: each pixel's own, and then those of the whitened image, in which fine
/// detail is as loud as broad shading.
pub struct Preconditioned<T: Real = f32> {
    network: Box<dyn VectorField<T>>,
    mean: Buffer<T>,
    variance: Buffer<T>,
    spectrum: Option<Spectrum<T>>,
}
module!(Preconditioned { network: "", mean: "mean", variance: "variance", spectrum: "spectrum" });

struct Spectrum<T: Real> {
    dct: Dct<T>,
    variances: Buffer<T>,
    channels: usize,
}
module!(Spectrum { dct: "", variances: "variances" });

impl<T: Real> Spectrum<T> {
    fn new(shape: ImageShape, init: &mut Init) -> Result<Self> {
        let (dct, variances) = (Dct::new(shape, init)?, init.state([shape.cells()], 1.0)?);
        Ok(Self { dct, variances, channels: shape.channels })
    }
}

impl<T: Real> Preconditioned<T> {
    /// Wraps `network`, for rows of `layout`.
    pub fn new(
        network: impl VectorField<T> + 'static,
        layout: Layout,
        init: &mut Init,
    ) -> Result<Self> {
        let spectrum = layout.image.map(|shape| Spectrum::new(shape, init)).transpose()?;
        let (mean, variance) = (init.state([layout.width], 0.0)?, init.state([1], 1.0)?);
        Ok(Self { network: Box::new(network), mean, variance, spectrum })
    }
}

/// The velocity of `centred` values, if the clean ones are Gaussian with this `variance`.
fn gaussian_velocity<T: Real>(centred: &Var<T>, t: &Var<T>, variance: &Var<T>) -> Var<T> {
    centred * ((t * variance - (1.0 - t)) / total_variance(t, variance))
}

fn total_variance<T: Real>(t: &Var<T>, variance: &Var<T>) -> Var<T> {
    t.square() * variance + (1.0 - t).square()
}

impl<T: Real> VectorField<T> for Preconditioned<T> {
    fn at(&self, x: &Var<T>, t: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let centred = x - t * &*self.mean;
        let total = total_variance(t, &self.variance);
        let (mut input, scale) = (&centred / total.sqrt(), (&*self.variance / total).sqrt());
        let velocity = match &self.spectrum {
            None => gaussian_velocity(&centred, t, &self.variance),
            Some(spectrum) => {
                let coefficients = spectrum.dct.analyse(&centred);
                let whitened = spectrum
                    .dct
                    .synthesise(&(&coefficients / total_variance(t, &spectrum.variances).sqrt()));
                let pixels = [x.rows(), x.columns() / spectrum.channels, spectrum.channels];
                input = Var::concat(&[&input.reshape(pixels), &whitened.reshape(pixels)], 2)
                    .flatten_rows();
                spectrum.dct.synthesise(&gaussian_velocity(&coefficients, t, &spectrum.variances))
            }
        };
        velocity + &*self.mean + self.network.at(&input, t, context) * scale
    }

    /// The Gaussian's velocity alone.
    fn crude(&self, x: &Var<T>, t: &Var<T>) -> Option<Var<T>> {
        let centred = x - t * &*self.mean;
        let velocity = match &self.spectrum {
            None => gaussian_velocity(&centred, t, &self.variance),
            Some(spectrum) => spectrum.dct.synthesise(&gaussian_velocity(
                &spectrum.dct.analyse(&centred),
                t,
                &spectrum.variances,
            )),
        };
        Some(velocity + &*self.mean)
    }

    fn prepare(&mut self, rows: &Var<T>) {
        self.mean.0 = rows.sum_axis(0) / rows.rows() as f64;
        let variances = |basis: &(dyn Fn(Var<T>) -> Var<T> + Sync)| {
            let sums = map_ranges(rows.rows(), BLOCK_ROWS, |block| {
                basis(rows.slice(0, block) - &*self.mean).square().sum_axis(0)
            });
            let total =
                sums.into_iter().fold(Var::zeros([rows.columns()]), |total, sum| total + sum);
            total / rows.rows() as f64 + LEAST_VARIANCE
        };
        self.variance.0 = variances(&|centred| centred).mean().reshape([1]);
        if let Some(Spectrum { dct, variances: own, .. }) = &mut self.spectrum {
            own.0 = variances(&|centred| dct.analyse(&centred));
        }
        self.network.prepare(rows);
    }
}
