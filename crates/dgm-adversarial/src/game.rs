//! The step that two players take on one pass of the generator.

use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{Context, Module, Real, Result, Var};

use crate::discriminator::Discriminator;

/// The generator's weights and the discriminators that move in one stage of training.
pub(crate) type Players<'a, T> = (&'a mut (dyn Module<T> + 'static), &'a mut [Discriminator<T>]);

/// A model whose step is a move of its discriminators, and then one of its generator.
pub(crate) trait Game<T: Real>: Module<T> + Sized {
    /// A batch, with what the generator has made for it.
    type Round: Sync;

    fn players(&mut self, stage: usize) -> Players<'_, T>;

    fn round(&self, x: &Var<T>, stage: usize, context: &mut Context<T>) -> Self::Round;

    fn of_critics(&self, round: &Self::Round, context: &mut Context<T>) -> Loss<T>;

    fn of_generator(&self, round: &Self::Round, context: &mut Context<T>) -> Loss<T>;

    /// The step's round, whose fakes have gradients in the generator.
    fn deal(&mut self, step: &mut Step<T>) -> (Self::Round, Context<T>) {
        let weights = self.players(step.stage()).0.parameters_mut();
        weights.into_iter().for_each(|weight| *weight = weight.traced());
        let (x, mut context) = step.batch();
        let round = self.round(&x, step.stage(), &mut context);
        self.apply_updates();
        (round, context)
    }

    /// Moves each player in turn.
    fn play(
        &mut self,
        (round, context): (Self::Round, Context<T>),
        critic_rate: f64,
        step: &mut Step<T>,
    ) -> Result<()> {
        let stage = step.stage();
        let loss =
            |game: &Self, _: &Var<T>, _: &mut _| game.of_critics(&round, &mut context.clone());
        step.minimise(
            Phase::new("critic").rate(critic_rate),
            self,
            |game| game.players(stage).1,
            loss,
        )?;
        self.players(stage).1.iter_mut().for_each(Discriminator::clip);
        let loss =
            |game: &Self, _: &Var<T>, _: &mut _| game.of_generator(&round, &mut context.clone());
        step.minimise(Phase::new("generator"), self, |game| game.players(stage).0, loss)
    }
}

/// The mean cross-entropy of `logits` under the probabilities `wanted`.
pub(crate) fn cross_entropy<T: Real>(logits: &Var<T>, wanted: &Var<T>) -> Var<T> {
    -(logits.log_softmax(1) * wanted).sum_each_row().mean()
}

/// The mean of |`errors`|.
pub(crate) fn mean_absolute<T: Real>(errors: &Var<T>) -> Var<T> {
    (errors.relu() * 2.0 - errors).mean()
}

/// A context for the same rows, with fresh noise and this condition.
pub(crate) fn given<T: Real>(condition: Option<&Var<T>>, context: &mut Context<T>) -> Context<T> {
    let mut own = context.repeated(1);
    own.set_condition(condition.cloned());
    own
}
