//! The multiscale parts of Dinh, Sohl-Dickstein and Bengio, "Density estimation using Real NVP" (2017).

use dgm_core::{Bijection, Context, ImageShape, Real, Var, module};

use super::{pixels, unchanged_volume};

/// Makes each 2×2 block of pixels the channels of one pixel. A side of odd length is not halved, so
/// nothing is ever padded.
#[derive(Clone, Copy, Debug)]
pub struct Squeeze {
    /// The images that it takes.
    pub shape: ImageShape,
}
module!(Squeeze: {});

impl Squeeze {
    /// The images that it gives.
    pub fn output(self) -> ImageShape {
        let ([down, across], ImageShape { height, width, channels }) = (self.block(), self.shape);
        ImageShape {
            height: height / down,
            width: width / across,
            channels: channels * down * across,
        }
    }

    fn block(self) -> [usize; 2] {
        [self.shape.height, self.shape.width].map(|side| 2 - side % 2)
    }

    fn regroup<T: Real>(self, x: &Var<T>, [first, second]: [usize; 2]) -> (Var<T>, Var<T>) {
        let (lines, run) = (x.rows() * self.output().height, self.block()[1] * self.shape.channels);
        let regrouped = x.reshape([lines, first, second, run]).swap_axes(1);
        (regrouped.reshape(x.shape()), unchanged_volume(x))
    }
}

impl<T: Real> Bijection<T> for Squeeze {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.regroup(x, [self.block()[0], self.output().width])
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        self.regroup(y, [self.output().width, self.block()[0]])
    }
}

/// Sets the first channels aside as finished, and applies a bijection to the image of the others.
/// Its output is the finished values, and then that bijection's.
pub struct FactorOut<T: Real = f32> {
    channels: usize,
    finished: usize,
    rest: Box<dyn Bijection<T>>,
}
module!(FactorOut { rest: "" });

impl<T: Real> FactorOut<T> {
    /// Of `channels` channels, the first `finished` are set aside and the others go on to `rest`.
    pub fn new(channels: usize, finished: usize, rest: impl Bijection<T> + 'static) -> Self {
        Self { channels, finished, rest: Box::new(rest) }
    }

    fn divide(&self, x: &Var<T>) -> (Var<T>, Var<T>) {
        let (finished, rest) = pixels(x, self.channels).split_columns(self.finished);
        (finished.flatten_rows(), rest.flatten_rows())
    }
}

impl<T: Real> Bijection<T> for FactorOut<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (finished, rest) = self.divide(x);
        let (rest, log_det) = self.rest.forward(&rest, context);
        (Var::concat(&[&finished, &rest], 1), log_det)
    }

    fn inverse(&self, y: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (finished, rest) = y.split_columns(y.columns() / self.channels * self.finished);
        let (rest, log_det) = self.rest.inverse(&rest, context);
        let parts =
            [&pixels(&finished, self.finished), &pixels(&rest, self.channels - self.finished)];
        (Var::concat(&parts, 2).flatten_rows(), log_det)
    }

    fn is_exact(&self) -> bool {
        self.rest.is_exact()
    }

    fn prepare(&mut self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (finished, rest) = self.divide(x);
        Var::concat(&[&finished, &self.rest.prepare(&rest, context)], 1)
    }
}
