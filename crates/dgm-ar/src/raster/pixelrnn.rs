//! The Row LSTM and the Diagonal BiLSTM of van den Oord, Kalchbrenner and Kavukcuoglu, "Pixel
//! recurrent neural networks" (2016).

use std::sync::Arc;

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::{Dense, LstmCell, Memory};
use dgm_core::{
    Activation, Config, Context, ImageShape, Init, Real, Result, Support, Var, module, settings,
};
use serde::{Deserialize, Serialize};

use super::history::{History, Position};
use super::layers::FirstLayer;
use super::{Head, Raster, Scanner, Trunk};
use crate::sampling::inverse;

/// How a [`PixelRnn`]'s state moves over the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Recurrence {
    /// The Row LSTM: down from the three positions above. A pixel sees a triangle.
    Row,
    /// The Diagonal BiLSTM: from above and from the side, out of both top corners. A pixel sees every earlier one.
    Diagonal,
}

settings! {
    /// The settings of a [`PixelRnn`].
    pub struct PixelRnnConfig(
        /// The shape of an image.
        shape: ImageShape,
        /// The values that the data may take.
        support: Support,
    ) {
        /// The kind of LSTM: `row` for the Row LSTM, or `diagonal` for the Diagonal BiLSTM.
        recurrence: Recurrence = Recurrence::Row,
        /// Feature channels at each position, between the layers.
        channels: usize = 32 => COUNT,
        /// Units of each LSTM.
        units: usize = 32 => COUNT,
        /// Recurrent layers.
        layers: usize = 3 => 1..=256,
        /// Whether each position has a learned positional embedding.
        positions: bool = true,
        /// Units in each hidden layer of the head, which maps a position's features to its pixel's distribution.
        head: Vec<usize> = vec![64] => Each(COUNT),
        /// The output distribution for data that is not binary: `mixture`, or `categorical` for a probability per level.
        output: OutputKind = OutputKind::Mixture,
        /// Components of each output mixture.
        components: usize = 5,
    }
}

/// Residual layers of two-dimensional LSTMs.
pub type PixelRnn<T = f32> = Raster<T, PixelRnnConfig>;

/// A layer's arrays are `[H · W, n, f]`, so that a row or a diagonal of every image is one block.
struct Layer<T: Real> {
    lstm: LstmCell<T>,
    /// The diagonal LSTM that runs from the top right.
    mirrored: Option<LstmCell<T>>,
    residual: Dense<T>,
}

module!(Layer { lstm: "lstm", mirrored: "mirrored", residual: "residual" });

struct Recurrent<T: Real> {
    entry: FirstLayer<T>,
    layers: Vec<Layer<T>>,
}

module!(Recurrent { entry: "entry", layers: "layers" });

impl Config for PixelRnnConfig {
    type Model<T: Real> = PixelRnn<T>;
    const NAME: &str = "pixelrnn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<PixelRnn<T>> {
        let Self { shape, channels: features, units, .. } = *self;
        let entry = FirstLayer::new(shape, features, Activation::Identity, self.positions, init)?;
        let diagonal = self.recurrence == Recurrence::Diagonal;
        let reads = if diagonal { features + 2 * units } else { 2 * features + 3 * units };
        let layer = |_| {
            let lstm = LstmCell::new(reads, units, init)?;
            let mirrored =
                diagonal.then(|| LstmCell::new(reads + shape.channels, units, init)).transpose()?;
            let outputs = if diagonal { 2 * units } else { units };
            let residual = Dense::new(outputs, features, Activation::Identity, init)?;
            Ok(Layer { lstm, mirrored, residual })
        };
        let layers = (0..self.layers).map(layer).collect::<Result<_>>()?;
        let output = Output::new(self.support, self.output, self.components)?;
        let head = Head::new(features, &self.head, shape.channels, output, init)?;
        let trunk = Box::new(Recurrent { entry, layers });
        Ok(Raster { config: self.clone(), shape, conditions: 0, trunk, head })
    }
}

/// `count` positions of `line` from number `first` on, with zeros for those that it lacks.
fn shifted<T: Real>(line: &Var<T>, first: isize, count: usize) -> Var<T> {
    let (before, end) = ((-first).max(0) as usize, count.saturating_add_signed(first));
    let kept = line.slice(0, first.max(0) as usize..end.min(line.rows()));
    let after = count - before - kept.rows();
    if before + after == 0 { kept } else { kept.pad(0, before, after) }
}

fn blank<T: Real>(lstm: &LstmCell<T>, input: &Var<T>, positions: usize) -> Memory<T> {
    let zeros =
        Var::zeros(input.shape().with(0, positions).with(input.shape().len() - 1, lstm.units()));
    Memory { hidden: zeros.clone(), cell: zeros }
}

/// Each row reads its input in place and to the left, and the three outputs above.
fn by_rows<T: Real>(lstm: &LstmCell<T>, input: &Var<T>, [height, width]: [usize; 2]) -> Var<T> {
    let mut memory = blank(lstm, input, width);
    let row = |y: usize| {
        let (x, above) = (input.slice(0, y * width..(y + 1) * width), &memory.hidden);
        let [above_left, above_right] = [-1, 1].map(|first| shifted(above, first, width));
        let reads = [&shifted(&x, -1, width), &x, &above_left, above, &above_right];
        memory = lstm.step(&reads, &memory.cell);
        memory.hidden.clone()
    };
    Var::concat_all((0..height).map(row), 0)
}

/// Each position reads its input and the outputs above and beside it, and takes its cell from
/// beside it. A diagonal's positions do not depend on each other, so they make one step.
fn by_diagonals<T: Real>(
    lstm: &LstmCell<T>,
    input: &Var<T>,
    [height, width]: [usize; 2],
    mirrored: bool,
) -> Var<T> {
    let rows_of = |diagonal: usize| (diagonal + 1).saturating_sub(width)..height.min(diagonal + 1);
    let place = |y: usize, x: usize| y * width + if mirrored { width - 1 - x } else { x };
    let diagonals = 0..height + width - 1;
    let order: Arc<[usize]> =
        diagonals.clone().flat_map(|d| rows_of(d).map(move |y| place(y, d - y))).collect();
    let (input, mut memory, mut start) = (input.select(0, &order), blank(lstm, input, 1), 0);
    let step = |diagonal: usize| {
        let (rows, x) = (rows_of(diagonal), input.slice(0, start..start + rows_of(diagonal).len()));
        let lost = (rows.start - rows_of(diagonal.saturating_sub(1)).start) as isize;
        let [above, beside] =
            [lost - 1, lost].map(|first| shifted(&memory.hidden, first, rows.len()));
        memory = lstm.step(&[&x, &above, &beside], &shifted(&memory.cell, lost, rows.len()));
        start += rows.len();
        memory.hidden.clone()
    };
    Var::concat_all(diagonals.map(step), 0).select(0, &inverse(&order).into())
}

impl<T: Real> Layer<T> {
    fn apply(&self, input: &Var<T>, pixels: &Var<T>, size: [usize; 2]) -> Var<T> {
        let Some(mirrored) = &self.mirrored else {
            return self.residual.apply(&by_rows(&self.lstm, input, size)) + input;
        };
        // The pass from the right has seen later pixels of its own row, so it is moved down by one.
        // It may then read the pixels themselves, without which the last of a row would go unseen.
        let with_pixels = Var::concat(&[input, pixels], 2);
        let from_right = by_diagonals(mirrored, &with_pixels, size, true);
        let from_right = shifted(&from_right, -(size[1] as isize), input.rows());
        let from_left = by_diagonals(&self.lstm, input, size, false);
        self.residual.apply(&Var::concat(&[&from_left, &from_right], 2)) + input
    }
}

/// One layer's part in sampling.
struct Cache<T: Real> {
    inputs: History<T>,
    hidden: History<T>,
    cells: History<T>,
    /// The mirrored LSTM's outputs in the row above.
    from_right: Vec<Var<T>>,
}

impl<T: Real> Cache<T> {
    fn new(layer: &Layer<T>, width: usize, rows: usize) -> Self {
        let (units, features) = (layer.lstm.units(), layer.residual.bias.columns());
        let [inputs, hidden, cells] =
            [features, units, units].map(|size| History::new(width, [rows, size], width + 1));
        Self { inputs, hidden, cells, from_right: vec![Var::zeros([rows, units]); width] }
    }

    fn advance(
        &mut self,
        layer: &Layer<T>,
        pixels: &History<T>,
        at: Position,
        x: Var<T>,
    ) -> Var<T> {
        self.inputs.put(at, x.clone());
        let (hidden, cell) = (|tap| self.hidden.get(at, tap), |tap| self.cells.get(at, tap));
        let memory = match layer.mirrored {
            None => {
                let [left, above, right] = [-1, 0, 1].map(|across| hidden([-1, across]));
                let before = self.inputs.get(at, [0, -1]);
                layer.lstm.step(&[before, &x, left, above, right], cell([-1, 0]))
            }
            Some(_) => layer.lstm.step(&[&x, hidden([-1, 0]), hidden([0, -1])], cell([0, -1])),
        };
        self.hidden.put(at, memory.hidden.clone());
        self.cells.put(at, memory.cell);
        let Some(mirrored) = &layer.mirrored else {
            return layer.residual.apply(&memory.hidden) + x;
        };
        if let [y @ (1..), 0] = at {
            let mut beside = blank(mirrored, &x, x.rows());
            for (column, above) in self.from_right.iter_mut().enumerate().rev() {
                let [input, pixel] =
                    [&self.inputs, pixels].map(|history| history.get([y - 1, column], [0, 0]));
                beside = mirrored.step(&[input, pixel, above, &beside.hidden], &beside.cell);
                *above = beside.hidden.clone();
            }
        }
        layer.residual.apply(&Var::concat(&[&memory.hidden, &self.from_right[at[1]]], 1)) + x
    }
}

impl<T: Real> Trunk<T> for Recurrent<T> {
    fn features(&self, pixels: &Var<T>, _: &Context<T>) -> Var<T> {
        let first = self.entry.apply(pixels);
        let [images, height, width, _] = *first.shape() else {
            unreachable!("images have four axes")
        };
        let positions = height * width;
        let by_position: Vec<usize> =
            (0..positions * images).map(|i| i % images * positions + i / images).collect();
        let regroup = |x: &Var<T>, order: &[usize]| {
            x.reshape([positions * images, x.columns()]).select(0, &order.into())
        };
        let [input, pixels] = [&first, pixels]
            .map(|x| regroup(x, &by_position).reshape([positions, images, x.columns()]));
        let output =
            self.layers.iter().fold(input, |h, layer| layer.apply(&h, &pixels, [height, width]));
        regroup(&output, &inverse(&by_position)).reshape(first.shape())
    }

    fn scanner(&self, width: usize, context: &Context<T>) -> Scanner<'_, T> {
        let mut caches: Vec<_> =
            self.layers.iter().map(|layer| Cache::new(layer, width, context.rows())).collect();
        Box::new(move |pixels, at| {
            let (first, layers) =
                (self.entry.apply_at(pixels, at), self.layers.iter().zip(&mut caches));
            layers.fold(first, |h, (layer, cache)| cache.advance(layer, pixels, at, h))
        })
    }

    fn positions_at_once(&self, shape: ImageShape) -> usize {
        shape.width.div_ceil(2)
    }
}
