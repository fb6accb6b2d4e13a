//! Attention that holds the scores of only a few queries at a time, and finds them again for its gradient (Rabe and
//! Staats, "Self-attention does not need O(n²) memory", 2021).

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, ArrayViewMut3, Axis, s};

use crate::kernels::Gemm;
use crate::kernels::softmax::Scores;
use crate::{Real, Var, parallel, work};

/// The queries in a block.
const BLOCK: usize = 32;

/// How queries meet keys in [`Var::attend`].
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    /// How many heads there are. Each has an equal part of the features.
    pub count: usize,
    /// If attention is causal, how many positions a query sees, up to its own; the queries stand for the last positions.
    pub span: Option<usize>,
}

impl Heads {
    /// Each block of `queries`, and which of the `keys` it sees.
    fn blocks(self, queries: usize, keys: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
        (0..queries).step_by(BLOCK).map(move |first| {
            let end = queries.min(first + BLOCK);
            let seen = self.span.map_or(0..keys, |span| {
                (keys - queries + first + 1).saturating_sub(span)..keys - queries + end
            });
            [first..end, seen]
        })
    }

    /// The attention of [`Var::attend`] from plain ops, with a further `mask` that broadcasts to `[n, heads, t, s]`.
    pub(crate) fn by_definition<T: Real>(
        self,
        inputs: [&Var<T>; 3],
        mask: Option<&Var<T>>,
    ) -> Var<T> {
        let [n, t, s] = [inputs[0].rows(), inputs[0].shape()[1], inputs[1].shape()[1]];
        let [queries, keys, values] = inputs.map(|x| {
            x.reshape([n, x.shape()[1], self.count, x.columns() / self.count]).swap_axes(1)
        });
        let causal = self.span.map(|span| {
            let sees = |i: usize| (i / s + s - t).checked_sub(i % s).is_some_and(|lag| lag < span);
            Var::from_fn([t, s], |i| if sees(i) { 0.0 } else { f64::NEG_INFINITY })
        });
        let mask = causal.into_iter().chain(mask.cloned()).reduce(|causal, given| causal + given);
        let mixed = crate::nn::attention(&queries, &keys, &values, mask.as_ref());
        mixed.swap_axes(1).reshape([n, t, inputs[2].columns()])
    }

    /// The matrix of each row and head of `x`, `[n, positions, heads · size]`, counted together.
    fn part<T: Real>(self, x: &Var<T>, index: usize) -> ArrayView2<'_, T> {
        let (positions, size) = (x.shape()[1], x.columns() / self.count);
        let [top, left] = [index / self.count * positions, index % self.count * size];
        x.matrix().slice_move(s![top..top + positions, left..left + size])
    }

    /// All those matrices, to change.
    fn parts<T: Real>(self, x: &mut Var<T>) -> Vec<ArrayViewMut2<'_, T>> {
        let (shape, size) = ([x.rows(), x.shape()[1], x.columns()], x.columns() / self.count);
        let all = ArrayViewMut3::from_shape(shape, x.values_mut()).expect("the shape's own size");
        let rows = all.into_outer_iter_mut();
        rows.flat_map(|row| row.into_axis_chunks_iter_mut(Axis(1), size)).collect()
    }

    /// The weights of a block, with a row for each key, and their layout.
    fn weights<T: Real>(self, queries: ArrayView2<T>, keys: ArrayView2<T>) -> (Scores, Var<T>) {
        let layout = Scores { queries: queries.nrows(), span: self.span };
        let mut weights = dots(layout, keys, queries);
        work::count(2 * work::ELEMENT * weights.shape().size());
        T::kernels().softmax_columns(layout, weights.values_mut());
        (layout, weights)
    }

    fn forward<T: Real>(self, inputs: [&Var<T>; 3]) -> Var<T> {
        let mut mixed = Var::scratch(inputs[0].shape().with(2, inputs[2].columns()));
        parallel::for_each(self.parts(&mut mixed).into_iter().enumerate(), &|(index, mut out)| {
            let [queries, keys, values] = inputs.map(|x| self.part(x, index));
            for [block, seen] in self.blocks(queries.nrows(), keys.nrows()) {
                let (layout, weights) = self.weights(rows(queries, &block), rows(keys, &seen));
                let product =
                    Gemm::new(unpadded(layout, &weights).reversed_axes(), rows(values, &seen));
                product.dense().write(out.slice_mut(s![block, ..]));
            }
        });
        mixed
    }

    fn backward<T: Real>(self, inputs: [&Var<T>; 3], gradient: &Var<T>) -> Vec<Var<T>> {
        let mut sums = inputs.map(|x| Var::zeros(x.shape()));
        let [of_queries, of_keys, of_values] = sums.each_mut().map(|sum| self.parts(sum));
        let parts = of_queries.into_iter().zip(of_keys).zip(of_values).enumerate();
        parallel::for_each(parts, &|(index, ((mut of_queries, mut of_keys), mut of_values))| {
            let [queries, keys, values] = inputs.map(|x| self.part(x, index));
            for [block, seen] in self.blocks(queries.nrows(), keys.nrows()) {
                let [queries, g] = [queries, self.part(gradient, index)].map(|x| rows(x, &block));
                let [keys, values] = [keys, values].map(|x| rows(x, &seen));
                let (layout, weights) = self.weights(queries, keys);
                let mut of_scores = dots(layout, values, g);
                T::kernels().softmax_gradient(layout, weights.values(), of_scores.values_mut());
                let [weights, of_scores] = [&weights, &of_scores].map(|x| unpadded(layout, x));
                Gemm::new(weights, g).dense().add_to(of_values.slice_mut(s![seen.clone(), ..]));
                Gemm::new(of_scores, queries).dense().add_to(of_keys.slice_mut(s![seen, ..]));
                Gemm::new(of_scores.t(), keys).dense().write(of_queries.slice_mut(s![block, ..]));
            }
        });
        sums.into()
    }
}

fn rows<'a, T>(matrix: ArrayView2<'a, T>, range: &Range<usize>) -> ArrayView2<'a, T> {
    matrix.split_at(Axis(0), range.end).0.split_at(Axis(0), range.start).1
}

/// a·bᵀ, padded as `layout` says.
fn dots<T: Real>(layout: Scores, a: ArrayView2<T>, b: ArrayView2<T>) -> Var<T> {
    let shape = [a.nrows(), layout.width()];
    let mut dots = if shape[1] == layout.queries { Var::scratch(shape) } else { Var::zeros(shape) };
    Gemm::new(a, b.t()).dense().write(dots.matrix_mut().split_at(Axis(1), layout.queries).0);
    dots
}

fn unpadded<T: Real>(layout: Scores, x: &Var<T>) -> ArrayView2<'_, T> {
    x.matrix().split_at(Axis(1), layout.queries).0
}

impl<T: Real> Var<T> {
    /// softmax(QKᵀ) V in each of some `heads`, for these queries, `[n, t, heads · k]`, keys `[n, s, heads · k]` and values
    /// `[n, s, heads · v]`: `[n, t, heads · v]`. Scale the queries first.
    ///
    /// Its memory is in proportion to t + s, and keys that a causal query cannot see cost it nothing.
    #[doc(alias = "scaled_dot_product_attention")]
    pub fn attend(&self, keys: &Self, values: &Self, heads: Heads) -> Self {
        let [q, k, v] = [self, keys, values].map(Self::shape);
        let divides = |width: usize| width > 0 && width.is_multiple_of(heads.count);
        let fits = [q, k, v].iter().all(|shape| shape.len() == 3 && divides(shape[2]))
            && q.with(1, k[1]) == k
            && k.with(2, v[2]) == v
            && heads.span.map_or(k[1] > 0 || q[1] == 0, |span| span > 0 && q[1] <= k[1]);
        assert!(fits, "attend: shapes {q:?}, {k:?} and {v:?}, with {heads:?}");
        let inputs = [self, keys, values];
        heads.forward(inputs).with_fused_rule(
            inputs,
            move |inputs| heads.by_definition(inputs, None),
            move |inputs, gradient| heads.backward(inputs, gradient),
        )
    }
}
