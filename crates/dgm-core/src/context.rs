//! What travels with a batch through a model.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArcArray2, Array2, ArrayView2, Axis};

use crate::kernels::elementwise::Unary;
use crate::kernels::random::derive;
use crate::{Real, Rng, Statistic, Var, memory};

/// All of a batch but its values: each row's noise, and any condition, label, target, tokens and length.
///
/// Every row has its own random key, and a draw depends only on that key, on how many draws came
/// before and on the column. So a row gets the same noise however a batch is divided.
#[derive(Clone, Debug)]
pub struct Context<T: Real = f32> {
    keys: Keys,
    draws: u32,
    condition: Option<Var<T>>,
    labels: Option<Arc<[Option<usize>]>>,
    targets: Option<Arc<[Option<f64>]>>,
    tokens: Option<ArcArray2<usize>>,
    lengths: Option<Arc<[usize]>>,
    training: bool,
    updates_statistics: bool,
}

#[derive(Clone, Debug)]
enum Keys {
    Positions { seed: u64, rows: Range<usize> },
    Listed(Arc<Vec<u64>>),
}

impl<T: Real> Context<T> {
    /// A context for `rows` rows, with fresh noise.
    pub fn new(rows: usize, rng: &mut Rng) -> Self {
        Self::at(rng.seed(), 0..rows)
    }

    /// A context for the positions `rows` of the endless batch that `seed` defines.
    pub fn at(seed: u64, rows: Range<usize>) -> Self {
        Self {
            keys: Keys::Positions { seed, rows },
            draws: 0,
            condition: None,
            labels: None,
            targets: None,
            tokens: None,
            lengths: None,
            training: false,
            updates_statistics: true,
        }
    }

    /// Keys the noise by `seed` and the content of each row of `x`, so that a row's estimated
    /// score depends neither on its position nor on its neighbours.
    pub fn key_by_content(&mut self, seed: u64, x: &Var<T>) {
        let mix = |hash: u64, bits: u64| {
            (hash ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        let ([_, _, width], steps) =
            (x.shape().around(0), x.shape().get(1).map_or(1, |&t| t.max(1)));
        let key = |row: usize| {
            // Padding depends on the other rows, and so is left out.
            let length = self.lengths().map_or(steps, |lengths| lengths[row]);
            let values = &x.values()[row * width..][..width / steps * length];
            // Adding zero makes −0 and 0 the same.
            let values = values.iter().map(|value| (value.widen() + 0.0).to_bits());
            let tokens = self.tokens.iter().flat_map(|all| all.row(row).into_iter().take(length));
            derive(seed, values.chain(tokens.map(|&token| token as u64 + 1)).fold(0, mix))
        };
        (self.keys, self.draws) = (Keys::Listed(Arc::new((0..x.rows()).map(key).collect())), 0);
    }

    /// A context with `times` adjacent rows for each of this one's, as [`Var::repeat_rows`] makes.
    /// Each has its row's fields, and noise of its own.
    pub fn repeated(&mut self, times: usize) -> Self {
        let draw = u64::from(self.next_draw()) << 32;
        let mut keys = memory::vec_for_op(self.rows().saturating_mul(times));
        for key in (0..self.rows()).map(|row| self.key(row)) {
            keys.extend((0..times as u64).map(|copy| derive(!key, draw | copy)));
        }
        let condition = self.condition.as_ref().map(|condition| condition.repeat_rows(times));
        Self { draws: 0, ..self.gathered(keys, condition, |row| row / times) }
    }

    /// A context with a row for each key, whose row i has the integer fields of row `source(i)`.
    fn gathered(
        &self,
        keys: Vec<u64>,
        condition: Option<Var<T>>,
        source: impl Fn(usize) -> usize,
    ) -> Self {
        let rows = || (0..keys.len()).map(&source);
        Self {
            condition,
            labels: self.labels.as_ref().map(|all| rows().map(|row| all[row]).collect()),
            targets: self.targets.as_ref().map(|all| rows().map(|row| all[row]).collect()),
            tokens: self.tokens().map(|all| all.select(Axis(0), &Vec::from_iter(rows())).into()),
            lengths: self.lengths().map(|all| rows().map(|row| all[row]).collect()),
            keys: Keys::Listed(Arc::new(keys)),
            ..*self
        }
    }

    /// The same rows, whose next draw is `skipped` draws further on.
    pub(crate) fn forked(&self, skipped: u32) -> Self {
        Self { draws: self.draws + skipped, ..self.clone() }
    }

    /// The context of some of the rows, with the noise that they would have had here.
    pub fn select(&self, rows: &[usize]) -> Self {
        let keys = rows.iter().map(|&row| self.key(row)).collect();
        let condition = self.condition.as_ref().map(|all| all.select(0, &rows.into()));
        self.gathered(keys, condition, |row| rows[row])
    }

    /// A context of another precision, with the noise that this one would give next, and none of its fields.
    pub fn noise_as<U: Real>(&self) -> Context<U> {
        let (keys, draws) = (self.keys.clone(), self.draws);
        Context { keys, draws, training: self.training, ..Context::at(0, 0..0) }
    }

    /// How many rows the batch has.
    pub fn rows(&self) -> usize {
        match &self.keys {
            Keys::Positions { rows, .. } => rows.len(),
            Keys::Listed(keys) => keys.len(),
        }
    }

    /// What each row is conditioned on: `[rows, c]`, or any shape that the model's domain states.
    pub fn condition(&self) -> Option<&Var<T>> {
        self.condition.as_ref()
    }

    /// The condition for a model or a layer that takes `width` numbers; `None` if it takes none.
    ///
    /// # Panics
    /// If it takes some, and the rows have no condition or one of another width.
    pub fn required_condition(&self, width: usize) -> Option<&Var<T>> {
        if width == 0 {
            return None;
        }
        let Some(condition) = &self.condition else {
            panic!(
                "the model takes a condition of width {width}, but the rows have no condition; give one with `Context::set_condition`"
            )
        };
        let found = condition.columns();
        assert!(
            found == width,
            "the model takes a condition of width {width}, but the rows have one of width {found}"
        );
        Some(condition)
    }

    /// Each row's [`required_condition`](Self::required_condition), and then its row of `x`.
    pub fn beside_required_condition(&self, width: usize, x: &Var<T>) -> Var<T> {
        self.required_condition(width).map_or_else(|| x.clone(), |_| self.beside_condition(x))
    }

    /// Sets the condition of each row.
    pub fn set_condition(&mut self, condition: Option<Var<T>>) {
        let rows = condition.as_ref().map_or(self.rows(), Var::rows);
        assert!(rows == self.rows(), "set_condition: {rows} conditions for {} rows", self.rows());
        self.condition = condition;
    }

    /// Each row's condition, if it has one, and then its row of `x`.
    pub fn beside_condition(&self, x: &Var<T>) -> Var<T> {
        self.condition
            .as_ref()
            .map_or_else(|| x.clone(), |condition| Var::concat(&[condition, x], 1))
    }

    /// The class of a row, if it is labelled.
    pub fn label(&self, row: usize) -> Option<usize> {
        self.labels.as_ref()?[row]
    }

    /// Each row's label as a 1 among `classes` zeros; an unlabelled row has only the zeros.
    pub fn one_hot_labels(&self, classes: usize) -> Var<T> {
        Var::from_fn([self.rows(), classes], |i| {
            (self.label(i / classes) == Some(i % classes)).into()
        })
    }

    /// Like [`one_hot_labels`](Self::one_hot_labels), with a class drawn evenly for each unlabelled row.
    pub fn labels_or_draws(&mut self, classes: usize) -> Var<T> {
        let (labels, drawn) =
            (self.one_hot_labels(classes), self.uniform(classes).one_hot_largest());
        drawn * (1.0 - labels.sum_each_row()).reshape([self.rows(), 1]) + labels
    }

    /// Gives each row its label.
    pub fn set_labels(&mut self, label: impl Fn(usize) -> Option<usize>) {
        self.labels = Some((0..self.rows()).map(label).collect());
    }

    /// The number that a regression is to predict for a row, if it is known.
    pub fn target(&self, row: usize) -> Option<f64> {
        self.targets.as_ref()?[row]
    }

    /// Gives each row its target.
    pub fn set_targets(&mut self, target: impl Fn(usize) -> Option<f64>) {
        self.targets = Some((0..self.rows()).map(target).collect());
    }

    /// The token at each step of each sequence, `[rows, t]`. The padding holds valid tokens too.
    pub fn tokens(&self) -> Option<ArrayView2<'_, usize>> {
        self.tokens.as_ref().map(|tokens| tokens.view())
    }

    /// Gives each step of each row its token.
    pub fn set_tokens(&mut self, tokens: Array2<usize>) {
        let (shape, rows) = (tokens.dim(), self.rows());
        assert!(shape.0 == rows, "set_tokens: {shape:?} for {rows} rows");
        self.tokens = Some(tokens.into());
    }

    /// Each token as a 1 among `vocabulary` zeros, `[rows, t, vocabulary]`; padding has only the zeros.
    ///
    /// # Panics
    /// If the rows have no tokens.
    pub fn one_hot_tokens(&self, vocabulary: usize) -> Var<T> {
        let tokens = self.tokens().expect("one_hot_tokens: the rows have no tokens");
        let (rows, steps) = tokens.dim();
        let mut one_hot = Var::zeros([rows, steps, vocabulary]);
        let mut places = one_hot.matrix_mut();
        for ((row, step), &token) in tokens.indexed_iter() {
            places[[row * steps + step, token]] = T::of(self.is_step(row, step).into());
        }
        one_hot
    }

    /// How many steps each sequence has before its padding.
    pub fn lengths(&self) -> Option<&[usize]> {
        self.lengths.as_deref()
    }

    /// Gives each row its length.
    pub fn set_lengths(&mut self, lengths: Vec<usize>) {
        let (count, rows) = (lengths.len(), self.rows());
        assert!(count == rows, "set_lengths: {count} for {rows} rows");
        self.lengths = Some(lengths.into());
    }

    /// The padding mask, `[rows, steps]`: 1 within each sequence, and 0 past its end.
    pub fn mask(&self, steps: usize) -> Var<T> {
        Var::from_fn([self.rows(), steps], |i| self.is_step(i / steps, i % steps).into())
    }

    fn is_step(&self, row: usize, step: usize) -> bool {
        self.lengths().is_none_or(|lengths| step < lengths[row])
    }

    /// Whether this pass is part of a training step.
    pub fn is_training(&self) -> bool {
        self.training
    }

    /// Asks that `statistic` have this value once the step is over, unless this context is
    /// [without updates](Self::without_updates). Of several updates in a step, the last counts.
    pub fn update(&self, statistic: &Statistic<T>, value: Var<T>) {
        if self.updates_statistics {
            statistic.set_next(value.detach());
        }
    }

    /// The same context, for a pass that must leave running statistics alone, such as a
    /// discriminator's pass on generated rows. Contexts derived from it do so too.
    #[must_use]
    pub fn without_updates(self) -> Self {
        Self { updates_statistics: false, ..self }
    }

    /// The same context, for a training pass.
    #[must_use]
    pub fn for_training(self) -> Self {
        Self { training: true, ..self }
    }

    /// `[rows, columns]` draws from the open interval (0, 1).
    pub fn uniform(&mut self, columns: usize) -> Var<T> {
        let draw = self.next_draw();
        Var::filled_in_pieces([self.rows(), columns], [columns, columns.max(64)], |first, out| {
            for (row, out) in (first..).zip(out.chunks_exact_mut(columns)) {
                T::kernels().uniform(self.key(row), draw, out);
            }
        })
    }

    /// For each row, a uniform draw from `0..count`.
    pub fn indices_below(&mut self, count: usize) -> Vec<usize> {
        let draw = u64::from(self.next_draw()) << 32;
        (0..self.rows()).map(|row| (derive(!self.key(row), draw) % count as u64) as usize).collect()
    }

    /// `[rows, columns]` standard normal draws.
    pub fn normal(&mut self, columns: usize) -> Var<T> {
        self.uniform(columns).map(Unary::NormalQuantile)
    }

    /// `[rows, columns]` draws of −1 and 1.
    pub fn signs(&mut self, columns: usize) -> Var<T> {
        self.uniform(columns).below(&Var::scalar(0.5)).affine(2.0, -1.0)
    }

    /// Ones with the given probabilities, `[rows, columns]`, and zeros otherwise.
    pub fn bernoulli(&mut self, probabilities: &Var<T>) -> Var<T> {
        self.uniform(probabilities.columns()).below(probabilities)
    }

    /// In training, `x` with a share `rate` of its values zeroed at random and the rest scaled up to
    /// keep the mean (Srivastava and others, 2014). Otherwise `x` itself.
    pub fn dropout(&mut self, x: &Var<T>, rate: f64) -> Var<T> {
        if !self.training || rate == 0.0 {
            return x.clone();
        }
        let kept = self.uniform(x.flatten_rows().columns()).map(Unary::Keep { rate });
        x * kept.reshape(x.shape())
    }

    fn key(&self, row: usize) -> u64 {
        match &self.keys {
            // Distinct keys are all that the block cipher needs.
            Keys::Positions { seed, rows } => {
                seed.wrapping_add(((rows.start + row) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
            }
            Keys::Listed(keys) => keys[row],
        }
    }

    fn next_draw(&mut self) -> u32 {
        self.draws += 1;
        self.draws
    }
}
