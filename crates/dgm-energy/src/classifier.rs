//! A feed-forward classifier that starts from pretrained layers.

use dgm_core::nn::Mlp;
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Classify, Context, Dataset, Error, Init, Module, Network, Real, Result, Subset,
    TrainSettings, Var, module,
};

/// It has weights of its own, so that fine-tuning leaves the generative model as it was.
#[derive(Clone, Debug)]
pub struct Classifier<T: Real> {
    network: Mlp<T>,
    dropout: f64,
}
module!(Classifier { network: "" });

impl<T: Real> Classifier<T> {
    /// `None` if there are no classes.
    pub fn new(
        inputs: usize,
        hidden: &[usize],
        classes: usize,
        dropout: f64,
        init: &mut Init,
    ) -> Result<Option<Self>> {
        let network = (classes > 0).then(|| {
            Mlp::new(inputs, hidden, classes, Activation::Sigmoid, init)?.with_dropout(dropout)
        });
        Ok(network.transpose()?.map(|network| Self { network, dropout }))
    }

    /// Gives the hidden layers these weights and biases.
    pub fn adopt(&mut self, layers: impl IntoIterator<Item = [Var<T>; 2]>) {
        for (layer, [weight, bias]) in self.network.layers_mut().iter_mut().zip(layers) {
            (layer.weight.0, layer.bias.0) = (weight, bias);
        }
    }

    pub fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.network.forward(&context.dropout(x, self.dropout), context).log_softmax(1)
    }
}

/// One step of `model`'s classifier, on labelled rows, which each make so many `passes` through its weights.
pub fn fine_tune<T: Real, M: Classify<T>, C: Module<T>>(
    model: &mut M,
    classifier: fn(&mut M) -> &mut C,
    passes: usize,
    step: &mut Step<T>,
) -> Result<()> {
    step.keep_to_labelled_rows()?;
    let loss =
        |model: &M, x: &Var<T>, context: &mut Context<T>| Loss::mean(&model.label_loss(x, context));
    step.minimise(Phase::new("labels").independent_rows(passes), model, classifier, loss)
}

/// The mean squared error of the probabilities on the labelled rows. Unlike the log loss, it does not
/// turn upwards on a few confident mistakes while the error rate is still falling.
pub fn brier_score<T: Real>(model: &impl Classify<T>, data: &dyn Dataset<T>) -> Result<f64> {
    let rows = Subset { of: data, indices: &data.labelled_rows() };
    if rows.indices.is_empty() {
        return Err(Error::Unsupported(
            "the model has classes, but no validation row has a label; give more labels".into(),
        ));
    }
    model.domain().mean_over(&rows, model.batch_rows(), 0, |x, context| {
        let probabilities = model.log_posterior(x, context).exp();
        (probabilities - context.one_hot_labels(model.classes())).square().sum_each_row()
    })
}

/// What a model that may have a `classifier` is validated on.
pub fn validation_name<T: Real>(classifier: &Option<Classifier<T>>) -> &'static str {
    if classifier.is_some() { "Brier score" } else { "bound" }
}

/// A classifier is quick to validate, as it needs no Z.
pub fn train_settings<T: Real>(classifier: &Option<Classifier<T>>) -> TrainSettings {
    let settings = crate::common::contrastive_settings();
    if classifier.is_some() { settings.validate_every(200) } else { settings }
}
