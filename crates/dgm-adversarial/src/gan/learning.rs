//! The two players' steps.

use dgm_core::train::{Diagnosis, Loss, Step, renew_statistics};
use dgm_core::{Context, Dataset, Model, Real, Result, TrainSettings, Trainable, Var};

use super::Gan;
use crate::discriminator::Outputs;
use crate::game::{Game, Players};
use crate::scale::start_at_means;
use crate::validation;

/// Codes, and the rows that the generator makes of them.
type Fakes<T> = (Var<T>, Var<T>);

impl<T: Real> Gan<T> {
    /// The discriminator's loss on the rows `x` and as many fakes.
    pub fn critic_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        self.critic_loss_on(x, &self.fakes(context), context)
    }

    fn critic_loss_on(
        &self,
        x: &Var<T>,
        (codes, fake): &Fakes<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let labels = context.one_hot_labels(self.config.classes);
        let auxiliary = |outputs: [&Outputs<T>; 2]| {
            let [on_real, on_fake] = outputs.map(|outputs| &outputs.auxiliary);
            // Were labels learned from fakes too, the generator could teach the discriminator a code of its own.
            let (predicted, class) = if self.config.supervised {
                (on_real, &labels)
            } else {
                (on_fake, &self.class_of(codes))
            };
            self.class_loss(predicted, class) + self.code_loss(on_fake, codes)
        };
        self.critic.loss(&self.scale.inward(x), fake, auxiliary, context)
    }

    /// The generator's loss on as many fakes as `x` has rows.
    pub fn generator_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        self.generator_loss_on(x, &self.fakes(context), context)
    }

    fn generator_loss_on(
        &self,
        x: &Var<T>,
        (codes, fake): &Fakes<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let (loss, Outputs { auxiliary: predicted, .. }) =
            self.critic.generator_loss(&self.scale.inward(x), fake, context);
        let auxiliary =
            self.class_loss(&predicted, &self.class_of(codes)) + self.code_loss(&predicted, codes);
        let loss = Loss::mean(&(loss + &auxiliary));
        if self.config.auxiliary() > 0 { loss.with("auxiliary", &auxiliary) } else { loss }
    }

    /// Codes that ignore the rows' labels, and what the generator makes of them.
    fn fakes(&self, context: &mut Context<T>) -> Fakes<T> {
        let unlabelled = &mut context.repeated(1);
        unlabelled.set_labels(|_| None);
        let codes = self.draw_codes(0.0, unlabelled);
        let fake = self.generator.forward(&codes, context);
        (codes, fake)
    }

    fn class_of(&self, codes: &Var<T>) -> Var<T> {
        let start = self.config.generator.latents;
        codes.slice(1, start..start + self.config.classes)
    }

    fn class_loss(&self, predicted: &Var<T>, class: &Var<T>) -> Var<T> {
        match self.config.classes {
            0 => Var::scalar(0.0),
            classes => {
                (predicted.slice(1, 0..classes).log_softmax(1) * class).sum_each_row().mean()
                    * -self.config.guessing
            }
        }
    }

    fn code_loss(&self, predicted: &Var<T>, codes: &Var<T>) -> Var<T> {
        let last = |all: &Var<T>| all.split_columns(all.columns() - self.config.codes).1;
        match self.config.codes {
            0 => Var::scalar(0.0),
            _ => {
                (last(predicted) - last(codes)).square().sum_each_row().mean()
                    * (0.5 * self.config.guessing)
            }
        }
    }
}

impl<T: Real> Game<T> for Gan<T> {
    type Round = (Var<T>, Fakes<T>);

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.generator, std::slice::from_mut(&mut self.critic))
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Self::Round {
        (x.clone(), self.fakes(context))
    }

    fn of_critics(&self, (x, fakes): &Self::Round, context: &mut Context<T>) -> Loss<T> {
        self.critic_loss_on(x, fakes, context)
    }

    fn of_generator(&self, (x, fakes): &Self::Round, context: &mut Context<T>) -> Loss<T> {
        self.generator_loss_on(x, fakes, context)
    }
}

impl<T: Real> Trainable<T> for Gan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        self.initialised.set();
        if self.config.supervised {
            step.add_labelled_rows(0.25)?;
        }
        let batch_norm = self.config.generator.batch_norm;
        let of_critic = self.critic.phase("critic", batch_norm).rate(self.config.critic_rate);
        let of_generator = self.critic.phase("generator", batch_norm);
        let both_move = (step.number() + 1).is_multiple_of(self.config.critic_steps as u64);
        if both_move && batch_norm {
            // Batch norm rules out shards, so one pass of the generator can serve both players.
            let round = self.deal(step);
            return self.play(round, self.config.critic_rate, step);
        }
        step.minimise(of_critic, self, |gan| &mut gan.critic, Self::critic_loss)?;
        self.critic.clip();
        if both_move {
            step.minimise(of_generator, self, |gan| &mut gan.generator, Self::generator_loss)?;
        }
        Ok(())
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let classes = if self.config.supervised { self.config.classes } else { 0 };
        Ok(validation::loss(self, data, classes, seed))
    }

    fn validation_name(&self) -> &'static str {
        validation::NAME
    }

    fn train_settings(&self) -> TrainSettings {
        crate::discriminator::train_settings()
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, _: u64) -> Result<()> {
        let domain = self.domain();
        if self.initialised.set() && !self.has_own_parts {
            start_at_means(&mut self.generator, 0.5, domain, data)?;
        }
        if let Some(logits) = self.class_logits.as_mut().filter(|_| self.config.supervised) {
            data.check_labels(self.config.classes)?;
            let mut counts = vec![0.0_f64; self.config.classes];
            (0..data.rows())
                .filter_map(|row| data.label(row))
                .for_each(|class| counts[class] += 1.0);
            logits.0 = Var::from_fn([counts.len()], |class| counts[class].ln());
        }
        Ok(())
    }

    fn recalibrate(&mut self, data: &dyn Dataset<T>, seed: u64) {
        renew_statistics(self, data, seed, |gan, x, context| {
            gan.fakes(context);
            if gan.config.discriminator.critic_batch_norm && gan.config.classes > 0 {
                gan.critic_score(x, context);
            }
        });
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try `pack=3`, `minibatch=true` or another `loss`"))
    }
}
