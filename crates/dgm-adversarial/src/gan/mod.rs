//! Goodfellow and others, "Generative adversarial nets" (2014); Mirza and Osindero, "Conditional generative
//! adversarial nets" (2014); Odena, Olah and Shlens, "Conditional image synthesis with auxiliary classifier
//! GANs" (2017); Chen and others, "InfoGAN" (2016).

mod config;
mod learning;

use dgm_core::{
    Buffer, Classify, Context, Decode, Domain, Error, Init, Initialised, Model, Network, Real,
    Result, Rng, Sample, SampleClass, Settings, Var, module, persist,
};

pub use config::GanConfig;

use crate::discriminator::Discriminator;
use crate::modulated::truncated_normal;
use crate::scale::Scale;

/// A generator G of rows from noise, which learns against a discriminator D, or critic.
///
/// With conditions, both see them. With `classes` or `codes`, G is given those too and D must predict them, which
/// makes G use them. A code is the noise, then the one-hot class, then the continuous codes, each
/// from −1 to 1.
pub struct Gan<T: Real = f32> {
    config: GanConfig,
    has_own_parts: bool,
    scale: Scale,
    generator: Box<dyn Network<T>>,
    critic: Discriminator<T>,
    /// ln of how common each class is, up to a constant.
    class_logits: Option<Buffer<T>>,
    initialised: Initialised,
}
module!(Gan {
    generator: "generator",
    critic: "critic",
    class_logits: "class_logits",
    initialised: "initialised"
});
persist!(Gan: GanConfig, unless has_own_parts);

impl<T: Real> Gan<T> {
    /// A GAN with your own networks in place of those that `config` describes. The generator maps codes to
    /// `[n, width]`. The discriminator maps `[n, width · pack]` to the [outputs of the loss](crate::GanLoss::outputs)
    /// and then one for each class and code. Both see [`Unit`](dgm_core::Support::Unit) rows stretched to
    /// [−1, 1], and must treat rows independently unless `batch_norm` or `critic_batch_norm` says otherwise.
    pub fn from_parts(
        config: &GanConfig,
        generator: impl Network<T> + 'static,
        critic: impl Network<T> + 'static,
    ) -> Result<Self> {
        config.check()?;
        config.layout.check()?;
        let GanConfig { discriminator, layout, objective, .. } = config;
        let critic =
            discriminator.adopt(critic, layout.conditions, objective, config.auxiliary())?;
        let gan = Self::new(config, generator, critic, &mut Init::new(&mut Rng::seeded(0)))?;
        Ok(Self { has_own_parts: true, ..gan })
    }

    fn new(
        config: &GanConfig,
        generator: impl Network<T> + 'static,
        critic: Discriminator<T>,
        init: &mut Init,
    ) -> Result<Self> {
        let expected = "false, unless the rows have labels";
        Error::require(config.classes > 0 || !config.supervised, "supervised", true, expected)?;
        let class_logits =
            (config.classes > 0).then(|| init.state([config.classes], 0.0)).transpose()?;
        Ok(Self {
            config: config.clone(),
            has_own_parts: false,
            scale: Scale::of(config.support),
            generator: Box::new(generator),
            critic,
            class_logits,
            initialised: Initialised::default(),
        })
    }

    /// The discriminator's logit for each row, or its features under an MMD loss: `[n, width · pack]` to `[n, outputs]`.
    pub fn critic_score(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.critic.forward(&self.scale.inward(x), context).logits
    }

    /// A code for each row, whose class is the row's label if it has one. Its noise is within any `truncation`.
    fn draw_codes(&self, truncation: f64, context: &mut Context<T>) -> Var<T> {
        let latents = self.config.generator.latents;
        let noise = if truncation > 0.0 {
            truncated_normal(latents, truncation, context)
        } else {
            context.normal(latents)
        };
        if self.config.auxiliary() == 0 {
            return noise;
        }
        let mut class = context.one_hot_labels(self.config.classes);
        if let Some(logits) = &self.class_logits {
            let drawn = (&**logits - (-context.uniform(logits.rows()).ln()).ln()).one_hot_largest();
            class = drawn * (1.0 - class.sum_each_row()).reshape([noise.rows(), 1]) + class;
        }
        Var::concat(&[&noise, &class, &context.uniform(self.config.codes).affine(2.0, -1.0)], 1)
    }
}

impl<T: Real> Model<T> for Gan<T> {
    fn domain(&self) -> Domain {
        self.config.layout.domain(self.config.support)
    }
}

impl<T: Real> Decode<T> for Gan<T> {
    fn code_width(&self) -> usize {
        self.config.generator.latents + self.config.auxiliary()
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.scale.outward(&self.generator.forward(codes, context))
    }
}

impl<T: Real> Sample<T> for Gan<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.decode_batch(&self.draw_codes(self.config.truncation, context), context)
    }
}

impl<T: Real> SampleClass<T> for Gan<T> {
    fn drawn_classes(&self) -> usize {
        self.config.classes
    }
}

impl<T: Real> Classify<T> for Gan<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let predicted = self.critic.forward(&self.scale.inward(x), context).auxiliary;
        predicted.slice(1, 0..self.config.classes).log_softmax(1)
    }

    fn is_clustering(&self) -> bool {
        self.config.classes > 0 && !self.config.supervised
    }
}
