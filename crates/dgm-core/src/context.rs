//! What travels with a batch through a model.

use std::ops::Range;
use std::sync::Arc;

use crate::kernels::elementwise::Unary;
use crate::kernels::random::derive;
use crate::{Real, Rng, Statistic, Var, memory};

/// The noise, the condition and the label of each row of a batch.
///
/// Every row has its own random key, and a draw depends only on that key, on how many draws came
/// before and on the column. So a row gets the same noise however a batch is divided.
#[derive(Clone, Debug)]
pub struct Context<T: Real = f32> {
    keys: Keys,
    draws: u32,
    condition: Option<Var<T>>,
    labels: Option<Var<T>>,
    training: bool,
    updates_statistics: bool,
}

#[derive(Clone, Debug)]
enum Keys {
    Positions { seed: u64, rows: Range<usize> },
    Listed(Arc<[u64]>),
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
            training: false,
            updates_statistics: true,
        }
    }

    /// Keys the noise by `seed` and the content of each row of `x`, so that a row's estimated
    /// score depends neither on its position nor on its neighbours.
    pub fn key_by_content(&mut self, seed: u64, x: &Var<T>) {
        // Adding zero makes −0 and 0 the same.
        let mix = |hash: u64, value: &T| {
            (hash ^ (value.widen() + 0.0).to_bits())
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
        };
        let x = x.flatten_rows();
        let keys = x.matrix().into_outer_iter().map(|row| derive(seed, row.iter().fold(0, mix)));
        (self.keys, self.draws) = (Keys::Listed(keys.collect()), 0);
    }

    /// A context with `times` adjacent rows for each of this one's, as [`Var::repeat_rows`] makes.
    /// Each has its row's condition and noise of its own.
    pub fn repeated(&mut self, times: usize) -> Self {
        let needed = self.rows().saturating_mul(times).saturating_mul(4 * size_of::<u64>());
        memory::claim(needed).unwrap_or_else(|error| memory::give_up(error));
        let draw = u64::from(self.next_draw()) << 32;
        let copies = |key: u64| (0..times as u64).map(move |copy| derive(!key, draw | copy));
        let keys = (0..self.rows()).map(|row| self.key(row)).flat_map(copies).collect();
        let condition = self.condition.as_ref().map(|condition| condition.repeat_rows(times));
        Self {
            keys: Keys::Listed(keys),
            draws: 0,
            condition,
            labels: self.labels.as_ref().map(|labels| labels.repeat_rows(times)),
            ..*self
        }
    }

    /// The same rows, whose next draw is `skipped` draws further on.
    pub(crate) fn forked(&self, skipped: u32) -> Self {
        Self { draws: self.draws + skipped, ..self.clone() }
    }

    /// The context of some of the rows, with the noise that they would have had here.
    pub fn select(&self, rows: &[usize]) -> Self {
        let keys = Keys::Listed(rows.iter().map(|&row| self.key(row)).collect());
        let [condition, labels] = [&self.condition, &self.labels]
            .map(|all| all.as_ref().map(|all| all.select(0, &rows.into())));
        Self { keys, condition, labels, ..*self }
    }

    /// How many rows the batch has.
    pub fn rows(&self) -> usize {
        match &self.keys {
            Keys::Positions { rows, .. } => rows.len(),
            Keys::Listed(keys) => keys.len(),
        }
    }

    /// What each row is conditioned on, `[rows, c]`.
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

    /// Each row's label as a 1 among `classes` zeros; an unlabelled row has only the zeros.
    pub fn one_hot_labels(&self, classes: usize) -> Var<T> {
        let label =
            |row: usize| self.labels.as_ref().map_or(-1.0, |labels| labels.values()[row].widen());
        Var::from_fn([self.rows(), classes], |i| {
            f64::from(label(i / classes) == (i % classes) as f64)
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
        self.labels =
            Some(Var::from_fn([self.rows()], |row| label(row).map_or(-1.0, |label| label as f64)));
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
