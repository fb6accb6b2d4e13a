//! Bengio, Yao, Alain and Vincent, "Generalized denoising auto-encoders as generative models" (2013); Bengio,
//! Thibodeau-Laufer, Alain and Yosinski, "Deep generative stochastic networks trainable by backprop" (2014).

use dgm_core::dist::{Output, OutputKind};
use dgm_core::nn::Dense;
use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Activation, Classify, Config, Context, Dataset, Domain, Error, Init, MarkovChain, Model, Real,
    Result, Sample, Support, TrainSettings, Trainable, Var, module, persist, settings,
};

use crate::validation;

settings! {
    /// The settings of a [`Gsn`].
    pub struct GsnConfig(
        /// Features in a row.
        width: usize => COUNT,
        /// The rows' values. `Unit` values are the probabilities of bits.
        support: Support,
    ) {
        /// Units in each hidden layer. With one layer it is a denoising autoencoder; more carry state along the chain.
        hidden: Vec<usize> = vec![512] => List(1..=16, COUNT),
        /// The fraction of features replaced at random or, for real numbers, the standard deviation of the noise added to them.
        corruption: f64 = 0.4 => POSITIVE,
        /// The standard deviation of the noise before and after the tanh of each hidden layer but the first.
        hidden_noise: f64 = 1.0 => NOT_NEGATIVE,
        /// Steps of the chain that training takes from each row; 1 for no walkback.
        walkback: usize = 4 => 1..=64,
        /// Steps of the chain from noise to each sample.
        sample_steps: usize = 100 => 1..=100_000,
        /// Classes that the top layer learns to predict, at every step of the chain (Zöhrer and Pernkopf, 2014); 0 for none.
        classes: usize = 0 => COUNT_OR_ZERO,
        /// α, the weight of a labelled row's classification loss.
        alpha: f64 = 100.0 => NOT_NEGATIVE,
    }
}

/// A generative stochastic network: a Markov chain that corrupts a row x, and draws it again from what is left.
///
/// x̃ ~ C(x̃ | x), h¹ = relu(W¹[x̃, h²]), hˡ = tanh(Wˡ[hˡ⁻¹, hˡ⁺¹] + ε) + ε′, x′ ~ p(x | h¹)
///
/// Walkback training runs the chain from a real row, and asks each step to reconstruct that row. The better it
/// does, the nearer its stationary distribution is to the data's; features are drawn independently, which limits
/// how near. For `Unit` rows the chain runs on bits, and shows their probabilities.
pub struct Gsn<T: Real = f32> {
    config: GsnConfig,
    output: Output,
    /// Each Wˡ.
    layers: Vec<Dense<T>>,
    reconstruction: Dense<T>,
    /// From the top layer to the logits of the classes. A label is only ever its target.
    classifier: Option<Dense<T>>,
}
module!(Gsn { layers: "layers", reconstruction: "reconstruction", classifier: "classifier" });
persist!(Gsn: GsnConfig);

impl Config for GsnConfig {
    type Model<T: Real> = Gsn<T>;
    const NAME: &str = "gsn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Gsn<T>> {
        let is_in_range = self.support == Support::Real || self.corruption <= 1.0;
        Error::require(is_in_range, "corruption", self.corruption, "at most 1 for levels or bits")?;
        let output = match self.support {
            Support::Real => Output::Gaussian { components: 3 },
            Support::Unit => Output::Bernoulli,
            support => Output::new(support, OutputKind::Categorical, 1)?,
        };
        let mut dense = |inputs, outputs| Dense::new(inputs, outputs, Activation::Identity, init);
        let sizes = [&[self.width], &self.hidden[..], &[0]].concat();
        let layers = sizes.windows(3).map(|sizes| dense(sizes[0] + sizes[2], sizes[1]));
        let layers = layers.collect::<Result<_>>()?;
        let reconstruction = dense(sizes[1], self.width.saturating_mul(output.parameters()))?;
        let classifier = (self.classes > 0)
            .then(|| dense(sizes[self.hidden.len()], self.classes))
            .transpose()?;
        Ok(Gsn { config: self.clone(), output, layers, reconstruction, classifier })
    }
}

impl<T: Real> Gsn<T> {
    /// Uniform levels, or standard normal numbers.
    fn noise(&self, context: &mut Context<T>) -> Var<T> {
        let Support::Levels(levels) = self.output.support() else {
            return context.normal(self.config.width);
        };
        let (scaled, top) =
            (context.uniform(self.config.width) * levels as f64, levels as f64 - 1.0);
        Var::from(&scaled.view().mapv(|level| level.floor().min(T::of(top))))
    }

    /// x̃ ~ C(x̃ | x).
    fn corrupt(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (noise, corruption) = (self.noise(context), self.config.corruption);
        match self.config.support {
            Support::Real => x + noise * corruption,
            _ => x + (noise - x) * context.uniform(x.columns()).below(&Var::scalar(corruption)),
        }
    }

    /// The row that the chain runs on: for `Unit` rows, bits with their probabilities.
    fn visible(&self, shown: &Var<T>, context: &mut Context<T>) -> Var<T> {
        if self.config.support == Support::Unit { context.bernoulli(shown) } else { shown.clone() }
    }

    /// h¹ for a corrupted row. It also updates `upper`, which is h², h³ and so on, with `noise` of this deviation.
    fn ascend(
        &self,
        corrupted: &Var<T>,
        upper: &mut [Var<T>],
        noise: f64,
        context: &mut Context<T>,
    ) -> Var<T> {
        let sum = |layer: usize, below: &Var<T>, above: Option<&Var<T>>| {
            let both = above.map_or_else(|| below.clone(), |above| Var::concat(&[below, above], 1));
            self.layers[layer].apply(&both)
        };
        let first = sum(0, &self.output.as_input(corrupted), upper.first()).relu();
        for index in 0..upper.len() {
            let below = if index == 0 { &first } else { &upper[index - 1] };
            let sum = sum(index + 1, below, upper.get(index + 1));
            let mut noise = || context.normal(sum.columns()) * noise;
            upper[index] = (&sum + noise()).tanh() + noise();
        }
        first
    }

    /// The same, for a row that is corrupted first.
    fn denoise(&self, x: &Var<T>, upper: &mut [Var<T>], context: &mut Context<T>) -> Var<T> {
        self.ascend(&self.corrupt(x, context), upper, self.config.hidden_noise, context)
    }

    /// The upper layers at the start of a chain.
    fn blank(&self, rows: usize) -> Vec<Var<T>> {
        self.config.hidden[1..].iter().map(|&units| Var::zeros([rows, units])).collect()
    }

    /// ln p(class | the top layer).
    fn log_classes(&self, first: &Var<T>, upper: &[Var<T>]) -> Option<Var<T>> {
        Some(self.classifier.as_ref()?.apply(upper.last().unwrap_or(first)).log_softmax(1))
    }

    /// The upper layers of a chain's `state`.
    fn upper(&self, state: &Var<T>) -> Vec<Var<T>> {
        let mut end = self.config.width;
        Vec::from_iter(self.config.hidden[1..].iter().map(|units| {
            end += units;
            state.slice(1, end - units..end)
        }))
    }

    /// −ln p(x | the chain's state), and α times that of any label, for each row of `x`, as a mean over the steps of a chain begun there.
    pub fn walkback_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (mut visible, mut loss) = (self.visible(x, context), Var::zeros([x.rows()]));
        let (mut upper, labels) =
            (self.blank(x.rows()), context.one_hot_labels(self.config.classes));
        for _ in 0..self.config.walkback {
            let first = self.denoise(&visible, &mut upper, context);
            let parameters = self.reconstruction.apply(&first);
            loss = loss - self.output.log_prob(&parameters, x);
            if let Some(log_classes) = self.log_classes(&first, &upper) {
                loss = loss - (log_classes * &labels).sum_each_row() * self.config.alpha;
            }
            visible = self.output.draw(&parameters, context);
        }
        loss / self.config.walkback as f64
    }
}

impl<T: Real> Model<T> for Gsn<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.config.width, self.config.support)
    }
}

/// A state is the row that it shows, and then the layers above the first.
impl<T: Real> MarkovChain<T> for Gsn<T> {
    fn begin(&self, x: Option<&Var<T>>, context: &mut Context<T>) -> Var<T> {
        let upper_units = self.config.hidden[1..].iter().sum();
        x.map_or_else(|| self.noise(context), Var::clone).pad(1, 0, upper_units)
    }

    fn advance(&self, state: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (visible, mut upper) = (self.visible(&self.show(state), context), self.upper(state));
        let parameters = self.reconstruction.apply(&self.denoise(&visible, &mut upper, context));
        let shown = match self.config.support {
            Support::Unit => parameters.sigmoid(),
            _ => self.output.draw(&parameters, context),
        };
        Var::concat(&Vec::from_iter([&shown].into_iter().chain(&upper)), 1)
    }

    fn show(&self, state: &Var<T>) -> Var<T> {
        state.slice(1, 0..self.config.width)
    }
}

impl<T: Real> Sample<T> for Gsn<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let (start, steps) = (self.begin(None, context), 0..self.config.sample_steps);
        self.show(&steps.fold(start, |state, _| self.advance(&state, context)))
    }
}

impl<T: Real> Classify<T> for Gsn<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    /// From the first step of a chain, with all its noise at its mean.
    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (mut upper, corruption) = (self.blank(x.rows()), self.config.corruption);
        let mean = match self.output.support() {
            Support::Levels(levels) => {
                x.affine(1.0 - corruption, corruption * (levels - 1) as f64 / 2.0)
            }
            _ => x.clone(),
        };
        let first = self.ascend(&mean, &mut upper, 0.0, context);
        self.log_classes(&first, &upper).unwrap_or(Var::zeros([x.rows(), 0]))
    }
}

impl<T: Real> Trainable<T> for Gsn<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if self.config.classes > 0 {
            step.add_labelled_rows(0.25)?;
        }
        let phase = Phase::new("walkback").independent_rows(self.config.walkback);
        step.minimise(phase, self, |all| all, |gsn, x, own| Loss::mean(&gsn.walkback_loss(x, own)))
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        match self.config.classes {
            0 => Ok(validation::loss(self, data, 0, seed)),
            _ => self.domain().mean_over(data, self.batch_rows(), seed, |x, context| {
                self.walkback_loss(x, context)
            }),
        }
    }

    fn validation_name(&self) -> &'static str {
        if self.config.classes == 0 { validation::NAME } else { "loss" }
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, _: u64) -> Result<()> {
        data.check_labels(self.config.classes)
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().learning_rate(2e-3).warmup(50).validate_every(1500)
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        Ok(validation::diagnose(self, data, "try more `corruption`"))
    }
}
