//! The bounds of labelled and unlabelled rows.

use std::sync::Arc;

use dgm_core::dist::DiagonalNormal;
use dgm_core::{Context, Real, Var};

use super::SemiSupervised;
use crate::regulariser::guided;

/// What is inferred of some rows before a class is tried. A row's classes share their noise, so that they differ
/// only where they should.
pub(super) struct Shared<T: Real> {
    x: Var<T>,
    input: Var<T>,
    read: Var<T>,
    class: Classified<T>,
    noise: Var<T>,
}

/// A pass of the classifier: what it read, with which noise, and its draw of a, which has no columns in M2.
pub(super) struct Classified<T: Real> {
    input: Var<T>,
    context: Context<T>,
    a: Var<T>,
    log_q_a: Var<T>,
    pub log_q_y: Var<T>,
}

impl<T: Real> SemiSupervised<T> {
    /// For rows as the model sees them, ln p(x, y, …) − ln q(…| y, x) for a draw of the other variables with
    /// each class, and ln q(y | …). Both are `[n, classes]`. An unlabelled row's bound is
    /// Σ_y q(y) (the first − the second).
    pub fn class_bounds(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let shared = self.infer_shared(x, context);
        let [reconstruction, kl] =
            self.terms(&shared, &Var::full(shared.class.log_q_y.shape(), 1.0), false);
        (-(reconstruction + kl), shared.class.log_q_y)
    }

    /// For rows as the model sees them, `[n, 3]`: the reconstruction and KL parts of minus the bound, and
    /// the classification loss. Rows that have a label in the context use it.
    ///
    /// In training, a class with q(y) below `roulette` is tried with a chance in proportion, and then counts for
    /// more. That keeps the mean of the sum over y and of its gradient.
    pub fn objective(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.objective_of(&self.infer_shared(x, context), context)
    }

    pub(super) fn objective_of(&self, shared: &Shared<T>, context: &mut Context<T>) -> Var<T> {
        let (x, log_q_y) = (&shared.x, &shared.class.log_q_y);
        let guided = guided(log_q_y, self.config.guidance);
        let labels = context.one_hot_labels(self.categories()) * f64::from(self.config.classes > 0);
        let (q, column) = (guided.exp(), |each: Var<T>| each.sum_each_row().reshape([x.rows(), 1]));
        let unlabelled = 1.0 - column(labels.clone());
        let first = q.one_hot_largest() * &unlabelled + &labels;
        let chance = match self.config.roulette {
            least if least > 0.0 && context.is_training() => (q.detach() / least).clamp(1e-12, 1.0),
            _ => Var::scalar(1.0),
        };
        let others =
            context.uniform(self.categories()).below(&chance) * (1.0 - &first) * &unlabelled;
        let of_others = &q * (&others / chance);
        let weights = &first * (1.0 - column(of_others.clone())) + of_others;
        let [reconstruction, kl] =
            self.terms(shared, &(first + others), true).map(|term| column(term * &weights));
        let entropy = -column(q * guided) * unlabelled;
        Var::concat(&[&reconstruction, &(kl - entropy), &-column(log_q_y * labels)], 1)
    }

    /// What the model sees of `x`, which is a draw of M1's code if it has one; and a way to find the log of
    /// p(x | code) / q(code | x). No gradient reaches M1.
    pub(super) fn observe<'a>(
        &'a self,
        x: &Var<T>,
        context: &mut Context<T>,
    ) -> (Var<T>, impl FnOnce() -> Var<T> + use<'a, T>) {
        let (x, mut later) = (x.clone(), context.repeated(1));
        let drawn = self
            .first
            .as_ref()
            .map(|first| first.posterior(&x, context).draw_with_log_density(context));
        let seen = drawn.as_ref().map_or(x.clone(), |(code, _)| code.detach());
        (seen, move || match self.first.as_ref().zip(drawn) {
            Some((first, (code, log_q))) => first.log_likelihood(&code, &x, &mut later) - log_q,
            None => Var::zeros([x.rows()]),
        })
    }

    /// The classifier's losses that need no labels, for the rows `x` themselves.
    pub(super) fn regularisation(
        &self,
        x: &Var<T>,
        shared: &Shared<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let class = &shared.class;
        let classify = |input: &Var<T>| self.infer_class(input, &mut class.context.clone()).log_q_y;
        let read = self.anchored(x, shared);
        self.regulariser.loss(&read, &class.input, &class.log_q_y, classify, context)
    }

    /// The anchor's alone.
    pub(super) fn anchor_loss(&self, x: &Var<T>, shared: &Shared<T>) -> Var<T> {
        self.regulariser.anchor_loss(&self.anchored(x, shared), &shared.class.log_q_y)
    }

    /// The anchor reads the rows `x`, even if the classifier reads M1's code.
    fn anchored(&self, x: &Var<T>, shared: &Shared<T>) -> Var<T> {
        if self.first.is_some() { self.config.regularisation.read(x) } else { shared.read.clone() }
    }

    /// What the classifier reads of rows as the model sees them. M1's code is read as it is.
    pub(super) fn read(&self, seen: &Var<T>) -> Var<T> {
        if self.first.is_some() { seen.clone() } else { self.config.regularisation.read(seen) }
    }

    pub(super) fn infer_class(&self, input: &Var<T>, context: &mut Context<T>) -> Classified<T> {
        let before = context.clone();
        let (a, log_q_a) = match &self.q_a {
            Some(q_a) => {
                DiagonalNormal::from_halves(&q_a.apply(&[input])).draw_with_log_density(context)
            }
            None => (Var::zeros([input.rows(), 0]), Var::zeros([input.rows()])),
        };
        let log_q_y = self.q_y.apply(&[input, &a]).log_softmax(1);
        Classified { input: input.clone(), context: before, a, log_q_a, log_q_y }
    }

    pub(super) fn infer_shared(&self, x: &Var<T>, context: &mut Context<T>) -> Shared<T> {
        let (input, read) = (self.output.as_input(x), self.read(x));
        let dropped = context.dropout(&self.output.as_input(&read), self.config.dropout);
        let class = self.infer_class(&dropped, context);
        Shared { x: x.clone(), input, read, class, noise: context.normal(self.config.latents) }
    }

    /// Where `tried` is 1, −ln p(x | …) and the rest of ln q − ln p with that class given; elsewhere 0. All are
    /// `[n, classes]`.
    fn terms(&self, shared: &Shared<T>, tried: &Var<T>, closed_kl: bool) -> [Var<T>; 2] {
        let (
            Shared { x, input, class: Classified { a, log_q_a, .. }, noise, .. },
            categories,
            skip,
        ) = (shared, self.categories(), self.config.skip);
        let places = Vec::from_iter(
            (0..tried.shape().size()).filter(|&place| !tried.values()[place].is_zero()),
        );
        let owners: Arc<[usize]> = places.iter().map(|place| place / categories).collect();
        let y = Var::identity(categories)
            .select(0, &places.iter().map(|place| place % categories).collect());
        let q_z =
            DiagonalNormal::from_halves(&self.q_z.apply_to_tries(&[input, a], &owners, &[&y]));
        let z = &q_z.mean + q_z.log_std.exp() * noise.select(0, &owners);
        let of_z = if closed_kl {
            q_z.kl_to_standard_by_unit()
        } else {
            q_z.log_density_by_unit(&z) - DiagonalNormal::standard().log_density_by_unit(&z)
        };
        let mut kl = of_z.sum_each_row() + (categories as f64).ln();
        if let Some(p_a) = &self.p_a {
            let halves = p_a.apply_to_tries(&[input][..usize::from(!skip)], &owners, &[&y, &z]);
            let p_a = DiagonalNormal::from_halves(&halves);
            kl = kl + log_q_a.select(0, &owners) - p_a.log_density(&a.select(0, &owners));
        }
        let parameters = self.p_x.apply_to_tries(&[a][..usize::from(skip)], &owners, &[&y, &z]);
        let mut sources = vec![0; tried.shape().size()];
        places.iter().zip(1..).for_each(|(&place, source)| sources[place] = source);
        let sources = sources.into();
        [-self.output.log_prob(&parameters, &x.select(0, &owners)), kl]
            .map(|term| term.pad(0, 1, 0).select(0, &sources).reshape(tried.shape()))
    }
}
