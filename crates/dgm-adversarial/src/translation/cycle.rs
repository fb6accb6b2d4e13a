//! Zhu, Park, Isola and Efros, "Unpaired image-to-image translation using cycle-consistent adversarial networks" (2017).

use dgm_core::train::{Loss, Step};
use dgm_core::{
    Config, Context, ConvKernel, Domain, Error, ImageShape, Init, Model, Network, Real, Result,
    TrainSettings, Trainable, Translate, Translation, Var, module, persist, settings,
};

use super::unet::Unet;
use super::{both_sides, given_images};
use crate::discriminator::Discriminator;
use crate::game::{Game, Players, mean_absolute};
use crate::scale::Scale;
use crate::{AdversaryConfig, Constraint, GanLoss, adversary};

settings! {
    /// The settings of a [`CycleGan`].
    pub struct CycleGanConfig(
        /// The shape of a target image in training, whose values are from 0 to 1.
        shape: ImageShape,
        /// The channels of a source image, which has the same size.
        sources: usize => COUNT,
    ) {
        /// The channels of each generator at half the size, at a quarter and so on.
        channels: Vec<usize> = vec![16, 32] => List(1..=6, COUNT),
        /// Residual blocks at the smallest size.
        blocks: usize = 1 => 0..=64,
        /// λ, the weight of each cycle's mean absolute error.
        cycle: f64 = 5.0 => NOT_NEGATIVE,
        /// The weight of leaving alone an image that is already of the other domain, which keeps colours; 0 for none.
        identity: f64 = 0.0 => NOT_NEGATIVE,
        /// Old fakes that each discriminator is shown again.
        pool: usize = 50 => 0..=4096,
        /// Whether it translates from the targets to the sources.
        reverse: bool = false,
    } with {
        /// The loss and the discriminators.
        adversary: AdversaryConfig { loss: GanLoss, constraint: Constraint, critic_channels: Vec<usize> },
    }
}

/// Generators G from sources s to targets x and F back again, learned with no pairs. Each plays against a discriminator of patches, and
/// both minimise
///
/// λ‖F(G(s)) − s‖₁ + λ‖G(F(x)) − x‖₁.
///
/// Its rows are the targets, [given](dgm_core::Given::unpaired) random sources. It has no validation, as a low cycle error proves nothing.
pub struct CycleGan<T: Real = f32> {
    config: CycleGanConfig,
    /// F and G, and the discriminators of what each makes: side 0 is the sources, and side 1 the targets.
    generators: Vec<Unet<T>>,
    critics: Vec<Discriminator<T>>,
}
module!(CycleGan { generators: "generators", critics: "critics" });
persist!(CycleGan: CycleGanConfig);

impl Config for CycleGanConfig {
    type Model<T: Real> = CycleGan<T>;
    const NAME: &str = "cyclegan";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<CycleGan<T>> {
        self.shape.check()?;
        let sides = [self.sources, self.shape.channels];
        Error::require(
            self.identity == 0.0 || sides[0] == sides[1],
            "identity",
            self.identity,
            "0, unless both domains have the same channels",
        )?;
        let (mut generators, mut critics) = (Vec::new(), Vec::new());
        for (side, channels) in sides.into_iter().enumerate() {
            generators.push(Unet::new(
                [sides[1 - side], channels],
                &self.channels,
                self.blocks,
                false,
                init,
            )?);
            critics.push(self.adversary.of_patches(
                ImageShape { channels, ..self.shape },
                ConvKernel::halving(),
                init,
            )?);
        }
        Ok(CycleGan { config: self.clone(), generators, critics })
    }
}

/// Flat images of each side.
pub(crate) struct Round<T: Real> {
    real: [Var<T>; 2],
    fakes: [Var<T>; 2],
    /// The fakes that the discriminators see, some of which are old.
    shown: [Var<T>; 2],
    cycle_error: Var<T>,
    identity_error: Var<T>,
}

/// The `fakes`, of which a random half are swapped for some of the `pool`, once that has `size` of them.
fn through_pool<T: Real>(
    fakes: &Var<T>,
    pool: &mut Vec<Var<T>>,
    size: usize,
    context: &mut Context<T>,
) -> Var<T> {
    pool.retain(|old| old.shape() == fakes.shape().with(0, 1));
    let shown =
        context.indices_below(2 * size.max(1)).into_iter().enumerate().map(|(row, place)| {
            let fake = fakes.detach().select(0, &[row].into());
            if pool.len() < size {
                pool.push(fake.clone());
                return fake;
            }
            pool.get_mut(place).map_or(fake.clone(), |old| std::mem::replace(old, fake))
        });
    Var::concat_all(shown, 0)
}

impl<T: Real> Game<T> for CycleGan<T> {
    type Round = Round<T>;

    fn players(&mut self, _: usize) -> Players<'_, T> {
        (&mut self.generators, &mut self.critics)
    }

    fn round(&self, x: &Var<T>, _: usize, context: &mut Context<T>) -> Round<T> {
        let real = both_sides(x, self.config.shape, self.config.sources, context);
        let fakes = [0, 1].map(|side| self.generators[side].forward(&real[1 - side], context));
        let mut error = |inputs: [&Var<T>; 2]| {
            let [first, second] = [0, 1].map(|side| {
                mean_absolute(&(self.generators[side].forward(inputs[side], context) - &real[side]))
            });
            first + second
        };
        let cycle_error = error([&fakes[1], &fakes[0]]);
        let identity_error =
            if self.config.identity > 0.0 { error(real.each_ref()) } else { Var::scalar(0.0) };
        let [real, fakes] = [real, fakes].map(|sides| sides.map(|images| images.flatten_rows()));
        Round { real, shown: fakes.clone(), fakes, cycle_error, identity_error }
    }

    fn of_critics(
        &self,
        Round { real, shown, .. }: &Round<T>,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let [first, second] =
            [0, 1].map(|side| self.critics[side].plain_loss(&real[side], &shown[side], context));
        Loss::mean(&(first.value() + second.value()))
    }

    fn of_generator(&self, round: &Round<T>, context: &mut Context<T>) -> Loss<T> {
        let Round { real, fakes, cycle_error, identity_error, .. } = round;
        let [first, second] = [0, 1]
            .map(|side| self.critics[side].generator_loss(&real[side], &fakes[side], context).0);
        let loss = first
            + second
            + cycle_error * self.config.cycle
            + identity_error * self.config.identity;
        Loss::mean(&loss).with("cycle", cycle_error)
    }
}

impl<T: Real> Model<T> for CycleGan<T> {
    fn domain(&self) -> Domain {
        given_images(self.config.shape, self.config.sources)
    }
}

impl<T: Real> Translate<T> for CycleGan<T> {
    fn translation(&self) -> Translation {
        self.generators[usize::from(!self.config.reverse)].translation()
    }

    fn is_reversed(&self) -> bool {
        self.config.reverse
    }

    fn translate_batch(&self, images: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let generator = &self.generators[usize::from(!self.config.reverse)];
        Scale::UNIT.outward(&generator.forward(&Scale::UNIT.inward(images), context))
    }
}

impl<T: Real> Trainable<T> for CycleGan<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        let (mut round, mut context) = self.deal(step);
        for (shown, name) in round.shown.iter_mut().zip(["sources", "targets"]) {
            *shown = through_pool(shown, step.carried(name), self.config.pool, &mut context);
        }
        self.play((round, context), self.config.adversary.critic_rate, step)
    }

    fn has_validation(&self) -> bool {
        false
    }

    fn train_settings(&self) -> TrainSettings {
        adversary::train_settings().batch(8).steps(20_000)
    }
}

#[test]
fn a_full_pool_shows_an_old_fake_half_of_the_time() {
    let mut pool = Vec::new();
    let mut show = |step: u64| {
        let shown = through_pool(
            &Var::<f64>::full([1, 1], step as f64),
            &mut pool,
            5,
            &mut Context::at(step, 0..1),
        );
        step as f64 - shown.item()
    };
    let ages = Vec::from_iter((0..2000).map(&mut show));
    let old = Vec::from_iter(ages.iter().filter(|&&age| age > 0.0));
    let mean_age = old.iter().copied().sum::<f64>() / old.len() as f64;
    assert!(
        ages[..5] == [0.0; 5] && old.len().abs_diff(1000) < 70 && (mean_age - 10.0).abs() < 1.0
    );
}
