//! Models of images and audio in reading order.
//!
//! A trunk turns the pixels before each position into features, and a head turns those into the
//! distribution of the pixel there. The named models differ in their trunks.

mod gated;
mod head;
mod history;
mod layers;
mod multiscale;
mod pixelcnn;
mod pixelrnn;
mod wavenet;

use dgm_core::dist::Output;
use dgm_core::train::Step;
use dgm_core::{
    Context, Dataset, Density, Domain, Error, ImageShape, Impute, Model, Module, Real, Result,
    Sample, TrainSettings, Trainable, Var, module, persist,
};

pub use gated::{GatedPixelCnn, GatedPixelCnnConfig};
pub use multiscale::{MultiscalePixelCnn, MultiscalePixelCnnConfig};
pub use pixelcnn::{PixelCnn, PixelCnnConfig};
pub use pixelrnn::{PixelRnn, PixelRnnConfig, Recurrence};
pub use wavenet::{WaveNet, WaveNetConfig};

use head::Head;
use history::{History, Position};

/// Gives the features of one position after another, `[n, f]`, from the pixels so far.
type Scanner<'a, T> = Box<dyn FnMut(&History<T>, Position) -> Var<T> + 'a>;

trait Trunk<T: Real>: Module<T> {
    /// `[n, H, W, c]` to `[n, H, W, f]`, where a position's features depend only on earlier pixels.
    fn features(&self, pixels: &Var<T>, context: &Context<T>) -> Var<T>;

    /// The same features, computed as the pixels of images of `width` come in.
    fn scanner(&self, width: usize, context: &Context<T>) -> Scanner<'_, T>;

    /// How many positions of an image of `shape` go through the weights together.
    fn positions_at_once(&self, shape: ImageShape) -> usize {
        shape.height * shape.width
    }
}

/// p(x) = Π p(x at (y, x, c) | the rows above, the pixels to the left, and the channels before c).
///
/// Rows are flat images: by row, then column, then channel. `C` is the config that it was built from.
pub struct Raster<T: Real, C> {
    config: C,
    shape: ImageShape,
    conditions: usize,
    trunk: Box<dyn Trunk<T>>,
    head: Head<T>,
}

module!(Raster[C] { trunk: "trunk", head: "head" });
persist!(Raster[C]);

impl<T: Real, C> Raster<T, C> {
    /// The parameters of every value's conditional, from `[n, d]` to `[n, d · p]`.
    pub fn conditionals(&self, x: &Var<T>, context: &Context<T>) -> Var<T> {
        self.conditionals_of(&self.shape.unflatten(x), context)
    }

    /// The distribution that the [conditionals](Self::conditionals) parameterise.
    pub fn output(&self) -> Output {
        self.head.output
    }

    /// For images of any size, `[n, H, W, c]`.
    fn conditionals_of(&self, images: &Var<T>, context: &Context<T>) -> Var<T> {
        let pixels = self.output().as_input(images);
        self.head.apply(&self.trunk.features(&pixels, context), &pixels).flatten_rows()
    }

    /// Makes images of `shape` value by value. `settle` is given a value's index and a draw for it,
    /// `[n, 1]`, and returns the value that it is to have.
    fn generate(
        &self,
        shape: ImageShape,
        context: &mut Context<T>,
        settle: impl Fn(usize, Var<T>) -> Var<T>,
    ) -> Var<T> {
        Var::concat_all(self.pixels(shape, usize::MAX, context, settle), 1)
    }

    /// Like [`generate`](Self::generate), a pixel `[n, c]` at a time. Only the latest `reach` are kept, for the trunk to read.
    fn pixels(
        &self,
        shape: ImageShape,
        reach: usize,
        context: &mut Context<T>,
        settle: impl Fn(usize, Var<T>) -> Var<T>,
    ) -> impl Iterator<Item = Var<T>> {
        let mut scanner = self.trunk.scanner(shape.width, context);
        let mut pixels = History::new(shape.width, [context.rows(), shape.channels], reach);
        (0..shape.height * shape.width).map(move |index| {
            let at = [index / shape.width, index % shape.width];
            let features = scanner(&pixels, at);
            let pixel = self.head.choose_pixel(&features, &pixels, at, |channel, parameters| {
                settle(index * shape.channels + channel, self.head.output.draw(parameters, context))
            });
            pixels.put(at, self.output().as_input(&pixel));
            pixel
        })
    }
}

impl<T: Real, C: Send + Sync> Model<T> for Raster<T, C> {
    fn domain(&self) -> Domain {
        Domain::new(self.shape.cells(), self.output().support()).given([self.conditions])
    }

    fn batch_rows(&self) -> usize {
        (8192 / (self.shape.height * self.shape.width)).clamp(2, 128)
    }
}

impl<T: Real, C: Send + Sync> Density<T> for Raster<T, C> {
    fn log_density(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.output().log_prob(&self.conditionals(x, context), x)
    }
}

impl<T: Real, C: Send + Sync> Sample<T> for Raster<T, C> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.generate(self.shape, context, |_, drawn| drawn)
    }
}

impl<T: Real, C: Send + Sync> Impute<T> for Raster<T, C> {
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.generate(self.shape, context, |index, drawn| {
            let [x, known] = [x, known].map(|rows| rows.slice(1, index..index + 1));
            x * &known + drawn * (1.0 - known)
        })
    }

    /// A draw could take no account of known values after it.
    fn check_missing(&self, row: usize, known: &[bool]) -> Result<()> {
        let Some(column) = known.windows(2).position(|pair| !pair[0] && pair[1]) else {
            return Ok(());
        };
        Err(Error::Unsupported(format!(
            "row {}, column {} is empty but the next is not, and this model can only complete the end of an image; \
             `orderless-nade` imputes any values of binary rows",
            row + 1,
            column + 1,
        )))
    }
}

impl<T: Real, C: Send + Sync> Trainable<T> for Raster<T, C> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.maximise_likelihood(self, self.trunk.positions_at_once(self.shape))
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn train_settings(&self) -> TrainSettings {
        train_settings(self.shape)
    }
}

fn train_settings(shape: ImageShape) -> TrainSettings {
    let batch = (12_544 / (shape.height * shape.width)).clamp(4, 64).next_multiple_of(4);
    TrainSettings::new()
        .batch(batch)
        .learning_rate(5e-3)
        .beta2(0.99)
        .weight_decay(0.01)
        .warmup(100)
        .validate_every(200)
        .patience(2)
}
