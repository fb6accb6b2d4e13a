//! The small networks that metrics train for themselves.

use dgm_core::nn::{Decoder, Dense, Encoder, Tower};
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Classify, Context, Dataset, Domain, Encode, Init, Layout, Model, Network, Result,
    Rng, Support, TrainSettings, Trainable, Trainer, Var, module,
};

const BATCH: usize = 64;

/// Features, and from those either a class or the row again.
pub(crate) struct Learner {
    width: usize,
    body: Encoder,
    classifier: Option<Dense>,
    decoder: Option<Decoder>,
}
module!(Learner<f32> { body: "body", classifier: "classifier", decoder: "decoder" });

impl Learner {
    /// Trained on `data` for about `steps` steps, and always alike. With no `classes` it is an autoencoder.
    pub fn train(
        layout: Layout,
        features: usize,
        classes: usize,
        data: &dyn Dataset<f32>,
        steps: usize,
    ) -> Result<Self> {
        let rng = &mut Rng::seeded(0);
        let (init, side) = (&mut Init::new(rng), layout.shape().height.min(layout.shape().width));
        let channels = &[16, 32, 32, 32, 32][..(side / 5).max(1).ilog2().min(5) as usize];
        let hidden: &[usize] = if channels.is_empty() { &[128] } else { &[] };
        let tower = Tower { layout, channels, hidden, activation: Activation::Relu };
        let mut learner = Self {
            width: layout.width,
            body: Encoder::new(tower, features, init)?,
            classifier: (classes > 0)
                .then(|| Dense::new(features, classes, Activation::Identity, init))
                .transpose()?,
            decoder: (classes == 0).then(|| Decoder::new(tower, features, 1, init)).transpose()?,
        };
        let epochs = (steps * BATCH).div_ceil(data.rows().max(1)).min(60);
        Trainer::new().epochs(epochs as u64).fit(&mut learner, data, rng)?;
        Ok(learner)
    }

    fn loss(&self, x: &Var, context: &mut Context) -> Var {
        let Some(decoder) = &self.decoder else { return self.label_loss(x, context) };
        (decoder.forward(&self.encode_batch(x, context), context) - x).square().sum_each_row()
    }
}

impl Model<f32> for Learner {
    fn domain(&self) -> Domain {
        Domain::new(self.width, Support::Real)
    }
}

impl Encode<f32> for Learner {
    fn encode_batch(&self, x: &Var, context: &mut Context) -> Var {
        let last = if self.decoder.is_some() { Activation::Identity } else { Activation::Relu };
        self.body.forward(x, context).activate(last)
    }
}

impl Classify<f32> for Learner {
    fn classes(&self) -> usize {
        self.classifier.as_ref().map_or(0, |classifier| classifier.weight.columns())
    }

    fn log_posterior(&self, x: &Var, context: &mut Context) -> Var {
        let classifier = self.classifier.as_ref().expect("a learner with classes");
        classifier.apply(&self.encode_batch(x, context)).log_softmax(1)
    }
}

impl Trainable<f32> for Learner {
    fn step(&mut self, step: &mut Step<f32>) -> Result<()> {
        let loss = |learner: &Self, x: &Var, own: &mut _| Loss::mean(&learner.loss(x, own));
        step.minimise(Phase::new("loss").independent_rows(1), self, |all| all, loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<f32>, seed: u64) -> Result<f64> {
        self.domain().mean_over(data, self.batch_rows(), seed, |x, context| self.loss(x, context))
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .batch(BATCH)
            .learning_rate(3e-3)
            .weight_decay(0.05)
            .average(0.2)
            .validate_every(50)
    }
}
