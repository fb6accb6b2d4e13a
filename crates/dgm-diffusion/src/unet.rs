//! A U-Net (Ronneberger, Fischer and Brox, 2015) that is shaped for a CPU.

use dgm_core::nn::{Conv, Dense};
use dgm_core::{
    Activation, Context, Error, ImageShape, Init, Layout, Param, Real, Result, Var, module,
};

use crate::{NetworkConfig, VectorField};

/// Sines and cosines of this many frequencies encode the time.
const FREQUENCIES: usize = 16;
/// The width of the embedding of the time and the condition.
const EMBEDDING: usize = 64;

/// A residual network whose every block is scaled and shifted by an embedding of the time and the condition (Perez and
/// others, 2018). Its output starts at zero.
///
/// Images are cut into patches, and halved at each further level. A block is a 3×3 and a 1×1 convolution; at the lowest
/// level, every second one mixes all positions with a dense network (Tolstikhin and others, 2021). Plain rows have one
/// level of dense blocks. There is no normalisation, which costs more time than it saves steps.
pub struct UNet<T: Real = f32> {
    embed: Vec<Dense<T>>,
    input: Dense<T>,
    /// A learned offset for each channel of each patch.
    positions: Param<T>,
    levels: Vec<Level<T>>,
    bottom: Vec<Block<T>>,
    gain: Dense<T>,
    output: Dense<T>,
    shape: ImageShape,
    patch: usize,
    conditions: usize,
}
module!(UNet {
    embed: "embed",
    input: "input",
    positions: "positions",
    levels: "levels",
    bottom: "bottom",
    gain: "gain",
    output: "output"
});

/// What comes before and after all the lower levels.
struct Level<T: Real> {
    before: Block<T>,
    down: Dense<T>,
    up: Dense<T>,
    after: Vec<Block<T>>,
}
module!(Level { before: "before", down: "down", up: "up", after: "after" });

struct Block<T: Real> {
    modulation: Dense<T>,
    /// Exactly one of these is the first layer.
    conv: Option<Conv<T>>,
    dense: Option<Dense<T>>,
    last: Dense<T>,
    mixes_positions: bool,
}
module!(Block { modulation: "modulation", conv: "conv", dense: "dense", last: "last" });

/// What a block's layers connect.
#[derive(Clone, Copy, PartialEq)]
enum Mixing {
    Channels,
    Neighbours,
    Positions(usize),
}

fn linear<T: Real>(inputs: usize, outputs: usize, init: &mut Init) -> Result<Dense<T>> {
    Dense::new(inputs, outputs, Activation::Identity, init)
}

fn zeros<T: Real>(inputs: usize, outputs: usize, init: &mut Init) -> Result<Dense<T>> {
    Ok(Dense { weight: init.zeros([inputs, outputs])?, ..linear(1, outputs, init)? })
}

impl<T: Real> Block<T> {
    fn new(
        mixing: Mixing,
        channels: usize,
        activation: Activation,
        init: &mut Init,
    ) -> Result<Self> {
        let width = if let Mixing::Positions(count) = mixing { count } else { channels };
        let convolves = mixing == Mixing::Neighbours;
        Ok(Self {
            modulation: zeros(EMBEDDING, 2 * channels, init)?,
            conv: convolves.then(|| Conv::new(width, width, 3, activation, init)).transpose()?,
            dense: (!convolves).then(|| Dense::new(width, width, activation, init)).transpose()?,
            // The Gaussian leaves nothing for a linear map to learn, so dense blocks that began as the identity would get no gradient.
            last: if mixing == Mixing::Channels {
                linear(width, width, init)?
            } else {
                zeros(width, width, init)?
            },
            mixes_positions: matches!(mixing, Mixing::Positions(_)),
        })
    }

    fn apply(&self, x: &Var<T>, embedding: &Var<T>) -> Var<T> {
        let (scale, shift) = self.modulation.apply(embedding).split_columns(x.columns());
        let mut h = x.scale_columns(&(scale + 1.0), &shift);
        if self.mixes_positions {
            h = h.reshape([x.rows(), x.shape()[1] * x.shape()[2], x.columns()]).transpose();
        }
        h = self.conv.iter().fold(h, |h, conv| conv.apply(&h));
        h = self.last.apply(&self.dense.iter().fold(h, |h, dense| dense.apply(&h)));
        x + if self.mixes_positions { h.transpose().reshape(x.shape()) } else { h }
    }
}

impl<T: Real> UNet<T> {
    /// A network to be [`Preconditioned`](crate::Preconditioned), for rows of `layout`. Its conditions are those that reach a [`VectorField`], the closing 1 included.
    pub fn new(layout: Layout, config: &NetworkConfig, init: &mut Init) -> Result<Self> {
        let NetworkConfig { ref channels, blocks, activation, .. } = *config;
        let (shape, is_image) = (layout.shape(), layout.image.is_some());
        let (patch, most) = if is_image { (config.patch, 8) } else { (1, 1) };
        let expected = format_args!("from 1 to {most} numbers for these rows");
        Error::require(
            (1..=most).contains(&channels.len()),
            "channels",
            format_args!("{channels:?}"),
            expected,
        )?;
        let (top, lowest, halvings) =
            (channels[0], channels[channels.len() - 1], channels.len() - 1);
        let positions =
            shape.height.div_ceil(patch << halvings) * shape.width.div_ceil(patch << halvings);

        let mut first =
            Dense::new(2 * FREQUENCIES + layout.conditions, EMBEDDING, Activation::Silu, init)?;
        // A one-hot condition has one input against the time's many, and so needs larger weights.
        first.weight.0.values_mut()[2 * FREQUENCIES * EMBEDDING..]
            .iter_mut()
            .for_each(|weight| *weight *= T::of(5.0));
        let embed = vec![first, Dense::new(EMBEDDING, EMBEDDING, Activation::Silu, init)?];
        let mut level = |pair: &[usize]| {
            let [before, first, second] =
                [(); 3].map(|()| Block::new(Mixing::Neighbours, pair[0], activation, init));
            let (down, up) =
                (linear(4 * pair[0], pair[1], init)?, linear(pair[1], 4 * pair[0], init)?);
            Ok(Level { before: before?, down, up, after: vec![first?, second?] })
        };
        let levels = channels.windows(2).map(&mut level).collect::<Result<_>>()?;
        let mixing = |index: usize| match index % 2 {
            _ if !is_image => Mixing::Channels,
            0 => Mixing::Neighbours,
            _ => Mixing::Positions(positions),
        };
        let values = patch * patch * shape.channels;
        let input = |init: &mut Init| match is_image {
            true => linear(2 * values, top, init),
            // From few columns, the usual weights would leave every activation in its linear part.
            false => Ok::<_, Error>(Dense {
                weight: init.uniform([values, top], (3.0 / values as f64).sqrt())?,
                bias: init.uniform([top], 1.0)?,
                ..linear(1, top, init)?
            }),
        };
        Ok(Self {
            embed,
            levels,
            bottom: (0..blocks)
                .map(|index| Block::new(mixing(index), lowest, activation, init))
                .collect::<Result<_>>()?,
            input: input(init)?,
            positions: init.zeros([(positions << (2 * halvings)).saturating_mul(top)])?,
            gain: zeros(EMBEDDING, top, init)?,
            output: zeros(top, values, init)?,
            shape,
            patch,
            conditions: layout.conditions,
        })
    }

    /// The time is encoded by its log signal-to-noise ratio, held finite at both ends, so that faint noise is told from fainter.
    fn embedding(&self, t: &Var<T>, context: &Context<T>) -> Var<T> {
        let features = Var::from_fn([t.rows(), 2 * FREQUENCIES], |index| {
            let (t, feature) =
                (t.values()[index / (2 * FREQUENCIES)].widen(), index % (2 * FREQUENCIES));
            let frequency = 0.16 * 1.26_f64.powi((feature / 2) as i32);
            let (sine, cosine) = (frequency * ((t + 0.02) / (1.002 - t)).ln()).sin_cos();
            if feature % 2 == 0 { sine } else { cosine }
        });
        let inputs = context
            .required_condition(self.conditions)
            .map_or(features.clone(), |condition| Var::concat(&[&features, condition], 1));
        self.embed.iter().fold(inputs, |h, layer| layer.apply(&h))
    }

    fn descend(&self, levels: &[Level<T>], x: Var<T>, embedding: &Var<T>) -> Var<T> {
        let through =
            |blocks: &[Block<T>], x| blocks.iter().fold(x, |x, block| block.apply(&x, embedding));
        let [level, lower @ ..] = levels else { return through(&self.bottom, x) };
        let skip = level.before.apply(&x, embedding);
        let low = self.descend(lower, level.down.apply(&to_patches(&skip, 2)), embedding);
        through(&level.after, skip + from_patches(&level.up.apply(&low), 2))
    }
}

impl<T: Real> VectorField<T> for UNet<T> {
    fn at(&self, x: &Var<T>, t: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (ImageShape { height, width, .. }, embedding) =
            (self.shape, self.embedding(t, context));
        let margin = |side: usize| side.next_multiple_of(self.patch << self.levels.len()) - side;
        let images = x
            .reshape([x.rows(), height, width, x.columns() / (height * width)])
            .pad(1, 0, margin(height))
            .pad(2, 0, margin(width));
        let h = self.input.apply(&to_patches(&images, self.patch));
        let h = self.descend(
            &self.levels,
            (h.flatten_rows() + &*self.positions).reshape(h.shape()),
            &embedding,
        );
        let gain = self.gain.apply(&embedding) + 1.0;
        let patches = self.output.apply(&h.scale_columns(&gain, &Var::zeros(gain.shape())));
        from_patches(&patches, self.patch).slice(1, 0..height).slice(2, 0..width).flatten_rows()
    }
}

/// `[n, H, W, c]` as `[n, H/side, W/side, side² · c]`. Unlike a pixel unshuffle, it moves whole runs of values.
fn to_patches<T: Real>(x: &Var<T>, side: usize) -> Var<T> {
    let (rows, down, across, run) =
        (x.rows(), x.shape()[1] / side, x.shape()[2] / side, side * x.columns());
    x.reshape([rows, down, side, across, run]).swap_axes(2).reshape([
        rows,
        down,
        across,
        side * run,
    ])
}

fn from_patches<T: Real>(x: &Var<T>, side: usize) -> Var<T> {
    let (rows, down, across, run) = (x.rows(), x.shape()[1], x.shape()[2], x.columns() / side);
    x.reshape([rows, down, across, side, run]).swap_axes(2).reshape([
        rows,
        down * side,
        across * side,
        run / side,
    ])
}
