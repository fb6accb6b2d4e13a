//! A hidden layer over every prefix of a row, as in NADE.

use crate::kernels::prefix::{Prefix, PrefixGradients};
use crate::{Activation, Real, Var, map_ranges, work};

/// Each part of a batch sums gradients of its own, which pays only over this many rows.
const MIN_PART_ROWS: usize = 50;
/// One hidden unit at one place takes as long as this many multiply-adds, in either direction.
const UNIT_COST: usize = 12;

impl<T: Real> Var<T> {
    /// yᵢ = Vᵢ · activation(c + Σⱼ xⱼWⱼ), with the sum over j < i. For x of `[n, d]`, an encoder W and
    /// a decoder V of `[d, h]` and a bias c of `[h]`, it is `[n, d]`, and costs O(dh) for each row.
    ///
    /// With sigmoid or ReLU units, the value and the weights' gradients come from fused kernels
    /// that skip zero inputs and keep no activations.
    pub fn prefix_network(
        &self,
        encoder: &Self,
        decoder: &Self,
        bias: &Self,
        activation: Activation,
    ) -> Self {
        let (width, hidden) = (self.columns(), bias.columns());
        let [x, w, v] = [self, encoder, decoder].map(Self::shape);
        let fits = *w == [width, hidden] && v == w && width * hidden > 0;
        assert!(fits, "prefix_network: shapes {x:?}, {w:?} and {v:?}");
        let inputs = [self, encoder, decoder, bias];
        if self.is_traced() || !matches!(activation, Activation::Sigmoid | Activation::Relu) {
            return by_definition(inputs, activation);
        }
        let y = Self::filled_in_pieces(self.shape(), [width, width.max(1 << 10)], |row, out| {
            T::kernels()
                .prefix_forward(for_kernel(inputs, row..row + out.len() / width, activation), out);
        });
        let (x, same) = (self.clone(), self.clone());
        y.with_fused_rule(
            [encoder, decoder, bias],
            move |[w, v, c]| by_definition([&x, w, v, c], activation),
            move |[w, v, c], gradient| fused_gradients([&same, w, v, c], activation, gradient),
        )
    }
}

fn by_definition<T: Real>(
    [x, encoder, decoder, bias]: [&Var<T>; 4],
    activation: Activation,
) -> Var<T> {
    let mut sum = bias.broadcast_to([x.rows(), bias.columns()]);
    let output = |i: usize| {
        let y = sum.activate(activation).matmul_transposed(&decoder.slice(0, i..i + 1));
        sum = &sum + x.slice(1, i..i + 1).matmul(&encoder.slice(0, i..i + 1));
        y
    };
    Var::concat_all((0..x.columns()).map(output), 1)
}

fn for_kernel<T: Real>(
    inputs: [&Var<T>; 4],
    rows: std::ops::Range<usize>,
    activation: Activation,
) -> Prefix<'_, T> {
    let ([x, encoder, decoder, bias], width) = (inputs.map(Var::values), inputs[0].columns());
    work::count(UNIT_COST * rows.len() * encoder.len());
    let x = &x[rows.start * width..rows.end * width];
    Prefix { x, encoder, decoder, bias, rectified: activation == Activation::Relu }
}

fn fused_gradients<T: Real>(
    inputs: [&Var<T>; 4],
    activation: Activation,
    gradient: &Var<T>,
) -> Vec<Var<T>> {
    let zeros = || [1, 2, 3].map(|index| Var::zeros(inputs[index].shape()));
    let parts =
        map_ranges(inputs[0].rows(), MIN_PART_ROWS.max(inputs[0].rows().div_ceil(16)), |rows| {
            let (mut sums, gradient) = (zeros(), gradient.slice(0, rows.clone()));
            let [encoder, decoder, bias] = sums.each_mut().map(Var::values_mut);
            let prefix = for_kernel(inputs, rows, activation);
            let out = PrefixGradients { encoder, decoder, bias };
            T::kernels().prefix_backward(prefix, gradient.values(), out);
            sums
        });
    let sum = |index: usize| {
        let terms = Vec::from_iter(parts.iter().map(|part| part[index].clone()));
        Var::sum_of(inputs[index + 1].shape(), &terms)
    };
    (0..3).map(sum).collect()
}
