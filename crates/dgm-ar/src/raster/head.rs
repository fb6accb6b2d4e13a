//! From a position's features to the distribution of its pixel, one channel after another.

use dgm_core::dist::Output;
use dgm_core::nn::Mlp;
use dgm_core::{Activation, Init, Real, Result, Var, module};

use super::history::{History, Position};

/// Differences from a guess are small; this brings them to the scale of the features.
pub const SURPRISE_GAIN: f64 = 4.0;

/// Each channel has a small network on the features and on the channels before it.
///
/// A mixture's locations are offsets from a plain guess: the mean of the pixels above and to the
/// left, plus the amount by which that missed in the channel before. A network would take long to
/// learn so precise a linear map.
pub struct Head<T: Real> {
    channels: Vec<Mlp<T>>,
    pub output: Output,
}

module!(Head { channels: "" });

impl<T: Real> Head<T> {
    pub fn new(
        features: usize,
        hidden: &[usize],
        channels: usize,
        output: Output,
        init: &mut Init,
    ) -> Result<Self> {
        let network = |earlier| {
            let mut network =
                Mlp::new(features + earlier, hidden, output.parameters(), Activation::Relu, init)?;
            let layer = network.output_layer();
            (layer.weight.0, layer.bias.0) = (&*layer.weight * 0.1, output.around_zero(0.1));
            Ok(network)
        };
        Ok(Self { channels: (0..channels).map(network).collect::<Result<_>>()?, output })
    }

    /// Features `[n, H, W, f]` and pixels `[n, H, W, c]` to parameters `[n, H, W, c · p]`.
    pub fn apply(&self, features: &Var<T>, pixels: &Var<T>) -> Var<T> {
        if self.channels.len() == 1 && self.output.locations() == 0 {
            return self.channels[0].apply(features);
        }
        let [height, width] = [1, 2].map(|axis| pixels.shape()[axis]);
        let neighbours = pixels.slice(1, 0..height - 1).pad(1, 1, 0)
            + pixels.slice(2, 0..width - 1).pad(2, 1, 0);
        let guess = neighbours
            * Var::from_fn([height, width, 1], |index| share([index / width, index % width]));
        self.around(features, &guess, pixels)
    }

    /// The same, around any `guess` at the pixels.
    pub fn around(&self, features: &Var<T>, guess: &Var<T>, pixels: &Var<T>) -> Var<T> {
        let surprises = pixels - guess;
        let channel =
            |c: usize| self.channel(features, &guess.slice(3, c..c + 1), &surprises.slice(3, 0..c));
        Var::concat_all((0..self.channels.len()).map(channel), 3)
    }

    /// The pixel at a position, `[n, c]`. `choose` turns a channel's parameters into its value.
    pub fn choose_pixel(
        &self,
        features: &Var<T>,
        pixels: &History<T>,
        at: Position,
        choose: impl FnMut(usize, &Var<T>) -> Var<T>,
    ) -> Var<T> {
        let guess = (pixels.get(at, [-1, 0]) + pixels.get(at, [0, -1])) * share(at);
        self.choose_around(features, &guess, choose)
    }

    /// The same, for pixels `[…, c]` around any `guess` at them.
    pub fn choose_around(
        &self,
        features: &Var<T>,
        guess: &Var<T>,
        mut choose: impl FnMut(usize, &Var<T>) -> Var<T>,
    ) -> Var<T> {
        let axis = guess.shape().len() - 1;
        let mut surprises = Var::zeros(guess.shape().with(axis, 0));
        let channel = |c| {
            let guess = guess.slice(axis, c..c + 1);
            let values = choose(c, &self.channel(features, &guess, &surprises));
            surprises = Var::concat(&[&surprises, &(self.output.as_input(&values) - guess)], axis);
            values
        };
        Var::concat_all((0..self.channels.len()).map(channel), axis)
    }

    /// The parameters of the channel that comes after those of `surprises`.
    fn channel(&self, features: &Var<T>, guess: &Var<T>, surprises: &Var<T>) -> Var<T> {
        let (axis, earlier) = (features.shape().len() - 1, surprises.columns());
        let (parameters, guess) = match earlier {
            0 => (self.channels[0].apply(features), guess.clone()),
            _ => (
                self.channels[earlier]
                    .apply(&Var::concat(&[features, &(surprises * SURPRISE_GAIN)], axis)),
                guess + surprises.slice(axis, earlier - 1..earlier),
            ),
        };
        let is_location = Var::from_fn([1, self.output.parameters()], |index| {
            f64::from(index < self.output.locations())
        });
        parameters + guess.matmul(&is_location)
    }
}

/// One over the number of neighbours that a position has above and to the left.
fn share([y, x]: Position) -> f64 {
    if y > 0 && x > 0 { 0.5 } else { 1.0 }
}
