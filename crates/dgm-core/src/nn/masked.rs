//! The masked network of Germain and others, "MADE: masked autoencoder for distribution
//! estimation" (2015).

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Dense, Mlp};
use crate::kernels::{AutoregressiveMask, Gemm};
use crate::{Activation, Context, Init, IntoFact, Layout, Network, Real, Result, Var, module};

/// A network from `[n, d]` to `[n, d · p]` whose outputs `i·p..(i + 1)·p` depend only on the inputs
/// before i.
///
/// Input i has degree i + 1 and its outputs degree i; hidden degrees are spread evenly from 1 to
/// d − 1. A unit sees the units below whose degree is at most its own. Conditions have degree 0, and
/// where there are any, so have some hidden units.
#[derive(Clone, Debug)]
pub struct MaskedMlp<T: Real = f32> {
    body: Mlp<T>,
    direct: Option<Dense<T>>,
    per_input: usize,
    conditions: usize,
}

module!(MaskedMlp { body: "", direct: "direct" });

impl<T: Real> MaskedMlp<T> {
    /// A network over `rows`, which may be a bare width, with `per_input` outputs for each input. With
    /// `direct`, the outputs also have linear connections from the earlier inputs.
    pub fn new(
        rows: impl IntoFact<Layout>,
        hidden: &[usize],
        per_input: usize,
        activation: Activation,
        direct: bool,
        init: &mut Init,
    ) -> Result<Self> {
        let Layout { width, conditions, .. } = rows.into_fact();
        let (inputs, outputs) = (conditions + width, width.saturating_mul(per_input));
        let mut body = Mlp::new(inputs, hidden, outputs, activation, init)?;
        let direct = direct.then(|| Dense::new(inputs, outputs, Activation::Identity, init));
        let mut direct = direct.transpose()?;

        let least = usize::from(conditions == 0);
        let spread = |&units| {
            (0..units).map(|unit| least + unit * width.saturating_sub(least) / units).collect()
        };
        let mut degrees: Vec<Vec<usize>> =
            vec![std::iter::repeat_n(0, conditions).chain(1..=width).collect()];
        degrees.extend(hidden.iter().map(spread));
        degrees.push((0..outputs).map(|output| output / per_input).collect());
        for (layer, pair) in body.layers.iter_mut().zip(degrees.windows(2)) {
            layer.mask = Some(Arc::new(AutoregressiveMask::new(&pair[0], &pair[1])));
        }
        if let Some(direct) = &mut direct {
            direct.weight.0.values_mut().fill(T::zero());
            direct.mask =
                Some(Arc::new(AutoregressiveMask::new(&degrees[0], &degrees[hidden.len() + 1])));
        }
        Ok(Self { body, direct, per_input, conditions })
    }

    /// The last layer, to give it other starting weights.
    pub fn output_layer(&mut self) -> &mut Dense<T> {
        self.body.output_layer()
    }

    /// The same network, with dropout at this rate on its hidden units.
    pub fn with_dropout(self, dropout: f64) -> Result<Self> {
        Ok(Self { body: self.body.with_dropout(dropout)?, ..self })
    }

    /// Zeroes the masked weights. They are never read and get no gradient, so they then stay zero,
    /// unless the network is [`reordered`](Self::reordered).
    pub fn zero_masked_weights(&mut self) {
        for Dense { weight, mask, .. } in &mut self.body.layers {
            let columns = weight.columns();
            let readers = mask.iter().flat_map(|mask| mask.first_reader());
            for (row, &first) in weight.0.values_mut().chunks_exact_mut(columns).zip(readers) {
                row[..first].fill(T::zero());
            }
        }
    }

    /// These weights under another mask: the network whose input i is this one's `inputs[i]`, and
    /// likewise for each hidden layer. Gradients flow back to these weights.
    pub fn reordered(&self, inputs: Option<&Arc<[usize]>>, hidden: &[Arc<[usize]>]) -> Self {
        assert!(inputs.is_none() || self.conditions == 0, "reordered: the network has conditions");
        let count = self.per_input;
        let outputs =
            inputs.map(|order| order.iter().flat_map(|i| i * count..(i + 1) * count).collect());
        let orders: Vec<_> =
            [inputs].into_iter().chain(hidden.iter().map(Some)).chain([outputs.as_ref()]).collect();
        let pick = |var: &Var<T>, axis, order: Option<&Arc<[usize]>>| {
            order.map_or(var.clone(), |order| var.select(axis, order))
        };
        let reorder = |layer: &mut Dense<T>, below, own| {
            (layer.weight.0, layer.bias.0) =
                (pick(&pick(&layer.weight, 0, below), 1, own), pick(&layer.bias, 0, own));
        };
        let mut network = self.clone();
        for (layer, pair) in network.body.layers.iter_mut().zip(orders.windows(2)) {
            reorder(layer, pair[0], pair[1]);
        }
        network.direct.iter_mut().for_each(|layer| reorder(layer, inputs, outputs.as_ref()));
        network
    }

    /// The network's output, with no dropout. Any conditions are the first columns of `x`.
    pub fn apply(&self, x: &Var<T>) -> Var<T> {
        self.direct.iter().fold(self.body.apply(x), |output, direct| output + direct.apply(x))
    }

    /// Starts a pass over the rows of `context`, whose inputs become known one at a time.
    pub fn cursor(&self, context: &Context<T>) -> Cursor<'_, T> {
        let below = |layer: &Dense<T>| Level {
            units: Var::scratch([layer.weight.rows(), context.rows()]),
            known: 0,
        };
        let mut cursor =
            Cursor { network: self, levels: self.body.layers.iter().map(below).collect() };
        if let Some(condition) = context.required_condition(self.conditions) {
            cursor.learn(condition.detach().transpose().values());
        }
        cursor
    }
}

impl<T: Real> Network<T> for MaskedMlp<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let x = &context.beside_required_condition(self.conditions, x);
        self.direct
            .iter()
            .fold(self.body.forward(x, context), |output, direct| output + direct.apply(x))
    }
}

/// A pass through a [`MaskedMlp`] one input at a time, for sampling. Each unit is computed once, as
/// soon as all that it sees is known, so the whole costs one forward pass. Nothing is traced.
pub struct Cursor<'a, T: Real> {
    network: &'a MaskedMlp<T>,
    /// The inputs, then each hidden layer.
    levels: Vec<Level<T>>,
}

struct Level<T: Real> {
    /// `[units, rows]`: a few units at a time then fill whole vectors.
    units: Var<T>,
    known: usize,
}

impl<T: Real> Cursor<'_, T> {
    /// The outputs for the next input, `[p, rows]`.
    pub fn outputs(&self) -> Var<T> {
        let (inputs, top) = (&self.levels[0], self.levels.len() - 1);
        let (count, next) = (self.network.per_input, inputs.known - self.network.conditions);
        let of = |layer: &Dense<T>, level: &Level<T>| {
            let mut out = Var::scratch([count, inputs.units.columns()]);
            let units = next * count..(next + 1) * count;
            compute(layer, units, level.units.matrix(), out.matrix_mut());
            out
        };
        let outputs = of(&self.network.body.layers[top], &self.levels[top]);
        match &self.network.direct {
            Some(direct) => outputs + of(direct, inputs),
            None => outputs,
        }
    }

    /// Gives the next input its value in each row.
    pub fn push(&mut self, values: &Var<T>) {
        self.learn(values.values());
    }

    /// Takes the next inputs, `[count, rows]`, and computes the units that were waiting for them.
    fn learn(&mut self, values: &[T]) {
        let inputs = &mut self.levels[0];
        let rows = inputs.units.columns();
        inputs.units.values_mut()[inputs.known * rows..][..values.len()].copy_from_slice(values);
        inputs.known += values.len() / rows;
        for (index, layer) in self.network.body.layers[..self.levels.len() - 1].iter().enumerate() {
            let [below, level] =
                self.levels.get_disjoint_mut([index, index + 1]).expect("two levels");
            let ready = level.known..seen(layer).partition_point(|&seen| seen <= below.known);
            level.known = ready.end;
            let out = level.units.matrix_mut().slice_move(s![ready.clone(), ..]);
            compute(layer, ready, below.units.matrix(), out);
        }
    }
}

fn seen<T: Real>(layer: &Dense<T>) -> &[usize] {
    layer.mask.as_ref().expect("every layer is masked").seen()
}

/// Writes some `units` of a layer, `[units, rows]`, from the level below it.
fn compute<T: Real>(
    layer: &Dense<T>,
    units: Range<usize>,
    below: ArrayView2<T>,
    mut out: ArrayViewMut2<T>,
) {
    let mut start = units.start;
    for alike in seen(layer)[units.clone()].chunk_by(|a, b| a == b) {
        let (seen, end) = (alike[0], start + alike.len());
        let mut out = out.slice_mut(s![start - units.start..end - units.start, ..]);
        out.assign(&ArrayView1::from(&layer.bias.values()[start..end]).insert_axis(Axis(1)));
        let weights = layer.weight.matrix().slice_move(s![..seen, start..end]);
        Gemm::new(weights.t(), below.slice(s![..seen, ..]))
            .activation(layer.activation)
            .add_to(out);
        start = end;
    }
}
