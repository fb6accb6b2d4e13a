//! Ren, Zhu, Li and Luo, "Conditional generative moment-matching networks" (2016).

use dgm_core::nn::{Encoder, Mlp, Tower};
use dgm_core::train::{Loss, Phase, Step};
use dgm_core::{
    Activation, Classify, Config, Context, Dataset, Domain, Init, Initialised, Layout, Mmd, Model,
    Network, Real, Result, Sample, SampleClass, Support, TrainSettings, Trainable, Var, module,
    persist, settings,
};

use crate::scale::{REAL_OR_UNIT, Scale, start_at_means};
use crate::validation;

settings! {
    /// The settings of a [`Cgmmn`].
    pub struct CgmmnConfig(
        /// The rows: a width, an image's shape, or either with conditions.
        layout: Layout,
        /// The rows' values: `Real` or `Unit`.
        support: Support => REAL_OR_UNIT,
        /// How many classes the labels name; 0 for none.
        classes: usize => COUNT_OR_ZERO,
    ) {
        /// Dimensions of the generator's noise, which is uniform from −1 to 1.
        latents: usize = 10 => COUNT,
        /// Units in each hidden layer of the generator. The classifier has the last.
        hidden: Vec<usize> = vec![64, 256] => List(1..=64, COUNT),
        /// For images, the channels of each convolution of the classifier, which halves them; `[]` for none.
        channels: Vec<usize> = Vec::new() => Each(COUNT),
        /// λ, which is added to the diagonal of the conditions' kernel before it is inverted.
        ridge: f64 = 0.3 => 1e-3..=1e6,
    }
}

/// The conditional MMD², tr(K̃⁻¹ K K̃⁻¹ (L_xx + L_yy − 2 L_xy)), between rows `x` and `y` that have the same `conditions`. K is the kernel matrix of
/// those, K̃ = K + `ridge` · I, and L is that of the rows under `kernel`. It is the squared distance between their conditional mean embeddings.
pub fn conditional_mmd<T: Real>(
    conditions: &Var<T>,
    [x, y]: [&Var<T>; 2],
    kernel: Mmd,
    ridge: f64,
) -> Var<T> {
    let (rows, among) =
        (x.rows(), Mmd::scaled_to(conditions).terms(3).kernel(conditions, conditions));
    let identity = Var::identity(rows);
    let inverse = (&among + &identity * ridge)
        .reshape([1, rows, rows])
        .solve(&identity.reshape([1, rows, rows]))
        .reshape([rows, rows]);
    let weights = inverse.matmul(&among).matmul(&inverse);
    (weights * (kernel.kernel(x, x) + kernel.kernel(y, y) - kernel.kernel(x, y) * 2.0)).sum()
}

/// A generator of rows given their labels and conditions, and a classifier that makes labels given rows. Each minimises the [`conditional_mmd`]
/// between what it makes and what the batch has.
pub struct Cgmmn<T: Real = f32> {
    config: CgmmnConfig,
    generator: Mlp<T>,
    classifier: Option<Encoder<T>>,
    initialised: Initialised,
}
module!(Cgmmn { generator: "generator", classifier: "classifier", initialised: "initialised" });
persist!(Cgmmn: CgmmnConfig);

impl Config for CgmmnConfig {
    type Model<T: Real> = Cgmmn<T>;
    const NAME: &str = "cgmmn";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Cgmmn<T>> {
        let (&Self { layout, classes, .. }, activation) = (self, Activation::Relu);
        let tower = Tower {
            layout,
            channels: &self.channels,
            hidden: &self.hidden[self.hidden.len() - 1..],
            activation,
        };
        tower.shapes()?;
        let mut generator = Mlp::new(
            layout.conditions + classes.max(1) + self.latents,
            &self.hidden,
            layout.width,
            activation,
            init,
        )?;
        generator.output_layer().activation = Scale::of(self.support).last_activation();
        let classifier = (classes > 0).then(|| Encoder::new(tower, classes, init)).transpose()?;
        Ok(Cgmmn {
            config: self.clone(),
            generator,
            classifier,
            initialised: Initialised::default(),
        })
    }
}

impl<T: Real> Cgmmn<T> {
    /// A new row for each of the context's, and all that it was given.
    fn generate(&self, context: &mut Context<T>) -> [Var<T>; 2] {
        let classes = context.labels_or_draws(self.config.classes.max(1));
        let (given, noise) = (
            context.beside_condition(&classes),
            context.uniform(self.config.latents).affine(2.0, -1.0),
        );
        [
            Scale::of(self.config.support)
                .outward(&self.generator.apply(&Var::concat(&[&given, &noise], 1))),
            given,
        ]
    }

    fn generator_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let [fake, given] = self.generate(context);
        Loss::mean(&conditional_mmd(
            &given,
            [x, &fake],
            Mmd::scaled_to(x).terms(4),
            self.config.ridge,
        ))
    }

    fn classifier_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let (labels, predicted) =
            (context.one_hot_labels(self.config.classes), self.log_posterior(x, context).exp());
        Loss::mean(&conditional_mmd(
            &context.beside_condition(x),
            [&labels, &predicted],
            Mmd::new(4.0).terms(1),
            self.config.ridge,
        ))
    }
}

impl<T: Real> Model<T> for Cgmmn<T> {
    fn domain(&self) -> Domain {
        self.config.layout.domain(self.config.support)
    }
}

impl<T: Real> Sample<T> for Cgmmn<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        self.generate(context)[0].clone()
    }
}

impl<T: Real> SampleClass<T> for Cgmmn<T> {
    fn drawn_classes(&self) -> usize {
        self.config.classes
    }
}

impl<T: Real> Classify<T> for Cgmmn<T> {
    fn classes(&self) -> usize {
        self.config.classes
    }

    fn log_posterior(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.classifier.as_ref().map_or(Var::zeros([x.rows(), 0]), |classifier| {
            classifier.forward(x, context).log_softmax(1)
        })
    }
}

impl<T: Real> Trainable<T> for Cgmmn<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        if self.classifier.is_some() {
            step.keep_to_labelled_rows()?;
            step.minimise(
                Phase::new("classifier"),
                self,
                |model| &mut model.classifier,
                Self::classifier_loss,
            )?;
        }
        step.minimise(
            Phase::new("generator"),
            self,
            |model| &mut model.generator,
            Self::generator_loss,
        )
    }

    /// The MMD² of samples, and the error rate on any labelled rows.
    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let is_labelled = self.config.classes > 0 && !data.labelled_rows().is_empty();
        Ok(validation::loss(self, data, 0, seed)
            + if is_labelled { self.error_rate(data)? } else { 0.0 })
    }

    fn validation_name(&self) -> &'static str {
        "loss"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .learning_rate(2e-3)
            .weight_decay(0.1)
            .beta2(0.99)
            .warmup(50)
            .validate_every(500)
            .patience(6)
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, _: u64) -> Result<()> {
        data.check_labels(self.config.classes)?;
        let domain = self.domain();
        if self.initialised.set() {
            start_at_means(&mut self.generator, 0.5, domain, data)
        } else {
            Ok(())
        }
    }
}
