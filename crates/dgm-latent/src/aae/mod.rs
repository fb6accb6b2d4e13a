//! Makhzani, Shlens, Jaitly, Goodfellow and Frey, "Adversarial autoencoders" (2015).

mod config;
mod learning;
mod prior;

use dgm_core::dist::DiagonalNormal;
use dgm_core::nn::{Decoder, Encoder, Mlp};
use dgm_core::{
    Classify, Context, Decode, Domain, Encode, Error, Model, Network, Param, Real, Result, Sample,
    SampleClass, Support, Var, module, persist,
};

pub use config::{AaeConfig, AaeMode, AaePosterior};
pub use prior::AaePrior;

use crate::regulariser::Regulariser;

/// An autoencoder whose codes, taken together, a discriminator cannot tell from draws of a prior. That matches the
/// aggregated posterior to the prior, so decoding draws of the prior gives new rows. It has no likelihood.
///
/// A code is the style and then, if the decoder reads a class, the class probabilities. In `embedding` it is
/// the point on the map.
pub struct Aae<T: Real = f32> {
    config: AaeConfig,
    has_own_prior: bool,
    autoencoder: Autoencoder<T>,
    discriminators: Discriminators<T>,
    prior: Box<dyn Sample<T>>,
    regulariser: Regulariser<T>,
}
module!(Aae { autoencoder: "", discriminators: "critic", prior: "prior", regulariser: "" });
persist!(Aae: AaeConfig, unless has_own_prior);

struct Autoencoder<T: Real> {
    encoder: Encoder<T>,
    decoder: Decoder<T>,
    /// `[categories, latents]`, in units of half the margin.
    heads: Option<Param<T>>,
}
module!(Autoencoder { encoder: "encoder", decoder: "decoder", heads: "heads" });

struct Discriminators<T: Real> {
    of_styles: Mlp<T>,
    of_classes: Option<Mlp<T>>,
}
module!(Discriminators { of_styles: "styles", of_classes: "classes" });

/// What the encoder makes of some rows.
struct Inferred<T: Real> {
    /// The rows as the encoder reads them.
    read: Var<T>,
    /// Those with their noise. Smoothing must use these, or the encoder could satisfy it on clean rows alone.
    seen: Var<T>,
    style: Var<T>,
    /// ln q(y | x), if the encoder gives a class.
    log_class: Option<Var<T>>,
    /// The class that the decoder reads; it may have no columns.
    class: Var<T>,
}

impl<T: Real> Aae<T> {
    /// The same model, matched to the draws of `prior`. In `label-regularised` those should follow the
    /// context's labels.
    pub fn with_prior(self, prior: impl Sample<T> + 'static) -> Result<Self> {
        let (expected, found) = (self.config.latents, prior.domain().width);
        if found != expected {
            return Err(Error::Width { expected, found });
        }
        Ok(Self { has_own_prior: true, prior: Box::new(prior), ..self })
    }

    /// With `noisy`, the style is a draw from the posterior; otherwise it has no noise.
    fn infer(&self, x: &Var<T>, noisy: bool, context: &mut Context<T>) -> Inferred<T> {
        let config = &self.config;
        let read = config.regularisation.read(x);
        let x = if context.is_training() && config.noise > 0.0 {
            &read + context.normal(read.columns()) * config.noise
        } else {
            read.clone()
        };
        let noise = context.normal(config.latents) * f64::from(noisy);
        let (logits, mut style) = self.encoded(&x, &noise, context);
        if config.posterior == AaePosterior::Gaussian {
            let posterior = DiagonalNormal::from_halves(&style);
            style = posterior.mean + posterior.log_std.exp() * noise;
        }
        let log_class = config.infers_class().then(|| logits.log_softmax(1));
        let given = || context.one_hot_labels(config.categories());
        let class = log_class.as_ref().map_or_else(given, Var::exp);
        Inferred { read, seen: x, style, log_class, class }
    }

    /// The logits of the classes, and the style or its statistics. Only a universal posterior reads `noise`.
    fn encoded(&self, x: &Var<T>, noise: &Var<T>, context: &Context<T>) -> (Var<T>, Var<T>) {
        let own = &mut context.clone();
        own.set_condition(
            (self.config.posterior == AaePosterior::Universal).then(|| noise.clone()),
        );
        self.autoencoder.encoder.forward(x, own).split_columns(self.classes())
    }

    fn heads(&self) -> Option<Var<T>> {
        self.autoencoder.heads.as_ref().map(|heads| &**heads * (0.5 * self.config.margin))
    }

    fn join(&self, style: &Var<T>, class: &Var<T>) -> Var<T> {
        self.heads()
            .map_or_else(|| Var::concat(&[style, class], 1), |heads| class.matmul(&heads) + style)
    }

    /// Styles from the prior. Only in `label-regularised` do they follow the labels.
    fn draw_styles(&self, context: &mut Context<T>) -> Var<T> {
        let own = &mut context.repeated(1);
        if self.config.mode != AaeMode::LabelRegularised {
            own.set_labels(|_| None);
        }
        self.prior.draw(own).detach()
    }
}

impl<T: Real> Model<T> for Aae<T> {
    fn domain(&self) -> Domain {
        self.config.layout.domain(self.config.support)
    }
}

impl<T: Real> Encode<T> for Aae<T> {
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let Inferred { style, class, .. } = self.infer(x, false, context);
        self.join(&style, &class)
    }
}

impl<T: Real> Decode<T> for Aae<T> {
    fn code_width(&self) -> usize {
        self.config.code_width()
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let outputs = self.autoencoder.decoder.forward(codes, context);
        if self.config.support == Support::Unit { outputs.sigmoid() } else { outputs }
    }
}

impl<T: Real> Sample<T> for Aae<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let codes = self
            .join(&self.draw_styles(context), &context.labels_or_draws(self.config.categories()));
        self.decode_batch(&codes, context)
    }
}

impl<T: Real> SampleClass<T> for Aae<T> {
    fn drawn_classes(&self) -> usize {
        self.config.categories().max(self.config.labelled_classes())
    }
}

impl<T: Real> Classify<T> for Aae<T> {
    fn classes(&self) -> usize {
        if self.config.infers_class() { self.config.categories() } else { 0 }
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.infer(x, false, context).log_class.expect("a mode that infers classes")
    }

    fn is_clustering(&self) -> bool {
        self.config.is_clustering()
    }
}
