//! The bounds of labelled and unlabelled rows.

use dgm_core::dist::DiagonalNormal;
use dgm_core::{Context, Real, Var};

use super::SemiSupervised;

impl<T: Real> SemiSupervised<T> {
    /// For rows as the model sees them, ln p(x, y, …) − ln q(…| y, x) for a draw of the other variables with
    /// each class, and ln q(y | …). Both are `[n, classes]`. An unlabelled row's bound is
    /// Σ_y q(y) (the first − the second).
    pub fn class_bounds(&self, x: &Var<T>, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (slots, rows) = (self.slots(), x.rows());
        let every_class =
            Var::identity(slots).broadcast_to([rows, slots, slots]).reshape([rows * slots, slots]);
        let [reconstruction, kl, log_q_y] = self.terms(x, &every_class, false, context);
        (-(reconstruction + kl).reshape([rows, slots]), log_q_y)
    }

    /// For rows as the model sees them, `[n, 3]`: the reconstruction and KL parts of minus the bound, and
    /// the classification loss. Rows that have a label in the context use it.
    pub fn objective(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (labels, slots) = (context.one_hot_labels(self.config.classes), self.slots());
        let has_label = labels.sum_each_row();
        let (known, unknown): (Vec<usize>, Vec<usize>) =
            (0..x.rows()).partition(|&row| !has_label.values()[row].is_zero());
        let mut parts = Vec::new();
        if !known.is_empty() {
            let [x, y] = [x, &labels].map(|all| all.select(0, &known[..].into()));
            let [reconstruction, kl, log_q_y] =
                self.terms(&x, &y, true, &mut context.select(&known));
            parts.push(side_by_side([reconstruction, kl, -(log_q_y * y).sum_each_row()]));
        }
        if !unknown.is_empty() {
            let (x, rows) = (x.select(0, &unknown[..].into()), unknown.len());
            let every_class = Var::identity(slots)
                .broadcast_to([rows, slots, slots])
                .reshape([rows * slots, slots]);
            let [reconstruction, kl, log_q_y] =
                self.terms(&x, &every_class, true, &mut context.select(&unknown));
            let expected = |term: Var<T>| (log_q_y.exp() * term).sum_each_row();
            let (reconstruction, kl) =
                (reconstruction.reshape([rows, slots]), kl.reshape([rows, slots]) + &log_q_y);
            parts.push(side_by_side([expected(reconstruction), expected(kl), Var::zeros([rows])]));
        }
        let (order, mut places) = ([known, unknown].concat(), Vec::from_iter(0..x.rows()));
        places.sort_by_key(|&place| order[place]);
        Var::concat(&Vec::from_iter(&parts), 0).select(0, &places.into())
    }

    /// What the model sees of `x`, which is a draw of M1's code if it has one; and a way to find the log of
    /// p(x | code) / q(code | x). No gradient reaches M1.
    pub(super) fn observe<'a>(
        &'a self,
        x: &Var<T>,
        context: &mut Context<T>,
    ) -> (Var<T>, impl FnOnce() -> Var<T> + use<'a, T>) {
        let (x, mut later) = (x.clone(), context.repeated(1));
        let drawn = self.first.as_ref().map(|first| first.draw_code(&x, context));
        let seen = drawn.as_ref().map_or(x.clone(), |(code, _)| code.detach());
        (seen, move || match self.first.as_ref().zip(drawn) {
            Some((first, (code, log_q))) => first.log_likelihood(&code, &x, &mut later) - log_q,
            None => Var::zeros([x.rows()]),
        })
    }

    /// a, which has no columns in M2, and ln q(a | x).
    pub(super) fn draw_auxiliary(
        &self,
        input: &Var<T>,
        context: &mut Context<T>,
    ) -> (Var<T>, Var<T>) {
        match &self.q_a {
            Some(q_a) => {
                DiagonalNormal::from_halves(&q_a.apply(&[input])).draw_with_log_density(context)
            }
            None => (Var::zeros([input.rows(), 0]), Var::zeros([input.rows()])),
        }
    }

    /// For each row of `y`, of which a row of `x` may have several: −ln p(x | …), and the rest of
    /// ln q − ln p with y given. Then ln q(y | …) for each row of `x`. A row's classes share their noise,
    /// so that they differ only where they should.
    fn terms(
        &self,
        x: &Var<T>,
        y: &Var<T>,
        closed_kl: bool,
        context: &mut Context<T>,
    ) -> [Var<T>; 3] {
        let (input, times, skip) = (self.output.as_input(x), y.rows() / x.rows(), self.config.skip);
        let (a, log_q_a) = self.draw_auxiliary(&input, context);
        let q_z = DiagonalNormal::from_halves(&self.q_z.apply(&[&input, &a, y]));
        let z =
            &q_z.mean + q_z.log_std.exp() * context.normal(self.config.latents).repeat_rows(times);
        let of_z = if closed_kl {
            q_z.kl_to_standard_by_unit()
        } else {
            q_z.log_density_by_unit(&z) - DiagonalNormal::standard().log_density_by_unit(&z)
        };
        let mut kl = of_z.sum_each_row() + (self.slots() as f64).ln();
        if let Some(p_a) = &self.p_a {
            let p_a =
                DiagonalNormal::from_halves(&p_a.apply(&[&input, y, &z][usize::from(skip)..]));
            kl = kl + log_q_a.repeat_rows(times) - p_a.log_density(&a.repeat_rows(times));
        }
        let parameters = self.p_x.apply(&[&a, y, &z][usize::from(!skip)..]);
        [
            -self.output.log_prob(&parameters, &x.repeat_rows(times)),
            kl,
            self.q_y.apply(&[&input, &a]).log_softmax(1),
        ]
    }
}

fn side_by_side<T: Real>(columns: [Var<T>; 3]) -> Var<T> {
    Var::concat(&columns.each_ref(), 0).reshape([3, columns[0].rows()]).transpose()
}
