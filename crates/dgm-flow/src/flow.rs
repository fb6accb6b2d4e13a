//! The change of variables.

use dgm_core::dist::StandardNormal;
use dgm_core::ndarray::Array2;
use dgm_core::range::{NOT_NEGATIVE, Range};
use dgm_core::train::Step;
use dgm_core::{
    Bijection, Context, Dataset, Decode, Density, Distribution, Domain, Encode, Error, IntoFact,
    Kind, Layout, Likelihood, Measure, Model, Network, Real, Result, Rng, Sample, Support,
    TrainSettings, Trainable, Var, module, persist,
};

use crate::embedding::Embedded;

/// Layers that start from the data see about this many of its values, in at least 32 rows.
const PREPARING_VALUES: usize = 1 << 17;

/// ln p(x) = ln p_z(f(x)) + ln |det ∂f/∂x|.
///
/// `C` is the config that it was built from, and `()` for a flow put together from parts. If f only
/// [estimates](Bijection::is_exact) its log-determinant, the [`likelihood`](Density::likelihood) says
/// so, and a row's content fixes the noise in its score.
pub struct Flow<T: Real = f32, C = ()> {
    config: C,
    bijection: Box<dyn Bijection<T>>,
    base: Box<dyn Distribution<T>>,
    layout: Layout,
    support: Support,
}
module!(Flow[C] { bijection: "bijection", base: "base" });
persist!(Flow[C]);

impl<T: Real> Flow<T> {
    /// The flow whose `bijection` takes real rows to standard normal ones. `layout` may be a bare width.
    pub fn new(layout: impl IntoFact<Layout>, bijection: impl Bijection<T> + 'static) -> Self {
        let layout = layout.into_fact();
        Self { layout, ..Self::with_base(bijection, StandardNormal { width: layout.width }) }
    }

    /// The flow whose `bijection` takes real rows to draws from `base`, and has its conditions.
    pub fn with_base(
        bijection: impl Bijection<T> + 'static,
        base: impl Distribution<T> + 'static,
    ) -> Self {
        let Domain { width, conditions, .. } = base.domain();
        let (bijection, base) = (Box::new(bijection), Box::new(base));
        let layout = Layout::rows(width).given(conditions);
        Self { config: (), bijection, base, layout, support: Support::Real }
    }

    pub(crate) fn configured<C>(self, config: C, support: Support) -> Flow<T, C> {
        Flow { config, bijection: self.bijection, base: self.base, layout: self.layout, support }
    }
}

impl<T: Real, C: Send + Sync> Flow<T, C> {
    /// The same flow, taking a condition of width `conditions`, which the embedding `network` maps to the
    /// condition that the flow was built for: `[n, conditions]` to `[n, c]`. The network is trained with the flow.
    ///
    /// The result has no config, so it is saved with [`ModelFile::of_weights`](dgm_core::ModelFile::of_weights).
    /// The setting `embedding` of a named flow gives a dense network that is saved whole.
    ///
    /// # Panics
    /// If `network` cannot take rows of width `conditions`.
    #[doc(alias("summary_network", "embedding_net"))]
    pub fn with_embedding(
        self,
        conditions: usize,
        network: impl Network<T> + 'static,
    ) -> Result<Flow<T>> {
        Error::require_count("conditions", conditions)?;
        if self.base.domain().conditions > 0 {
            return Err(Error::Unsupported("an embedding needs a base with no condition".into()));
        }
        let (probe, expected) = (Var::zeros([1, conditions]), self.layout.conditions);
        let found = network.forward(&probe, &mut Context::at(0, 0..1)).shape();
        if found[..] != [1, expected] {
            return Err(Error::Unsupported(format!(
                "the embedding gives one row the shape {found:?}, but the flow takes a condition of width {expected}"
            )));
        }
        let Self { bijection, base, layout, support, .. } = self;
        let bijection = Box::new(Embedded { bijection, network: Box::new(network), conditions });
        Ok(Flow { config: (), bijection, base, layout: layout.given(conditions), support })
    }

    /// The bijection f, from the data to the base distribution.
    pub fn bijection(&self) -> &dyn Bijection<T> {
        &*self.bijection
    }

    /// A differentiable draw for each of the context's rows, `[n, d]`, and its log-density, `[n]`.
    pub fn draw_with_log_density(&self, context: &mut Context<T>) -> (Var<T>, Var<T>) {
        let z = self.base.draw(context);
        let (x, log_det) = self.bijection.inverse(&z, context);
        (x, self.base.log_density(&z, context) - log_det)
    }

    /// `count` new rows, from draws of the base that are multiplied by `temperature`. Below 1 it
    /// trades variety for typicality (Kingma and Dhariwal, 2018).
    pub fn sample_at(&self, temperature: f64, count: usize, rng: &mut Rng) -> Result<Array2<T>> {
        NOT_NEGATIVE.check("temperature", &temperature)?;
        self.decode(&(self.base.sample(count, rng)? * T::of(temperature)))
    }

    /// What the trainer should count as a row's passes through the weights. Each pixel makes one, but
    /// a flow's many small layers want a few images in each shard.
    pub(crate) fn passes_per_row(&self) -> usize {
        (self.layout.width / self.layout.shape().channels / 32).max(1)
    }
}

impl<T: Real, C: Send + Sync> Model<T> for Flow<T, C> {
    fn domain(&self) -> Domain {
        self.layout.domain(self.support)
    }

    fn batch_rows(&self) -> usize {
        self.layout.image.map_or(128, |image| (8192 / (image.height * image.width)).clamp(1, 128))
    }
}

impl<T: Real, C: Send + Sync> Density<T> for Flow<T, C> {
    fn log_density(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        context.required_condition(self.layout.conditions);
        let (z, log_det) = if context.is_training() || self.bijection.is_exact() {
            self.bijection.forward(x, context)
        } else {
            let context = &mut context.clone();
            context.key_by_content(0, x);
            self.bijection.forward(x, context)
        };
        self.base.log_density(&z, context) + log_det
    }

    fn likelihood(&self, data: &dyn Dataset<T>) -> Result<Likelihood> {
        let (kind, method) = match self.bijection.is_exact() {
            true => (Kind::Exact, "change of variables"),
            false => (Kind::Estimate, "change of variables, with an unbiased log-determinant"),
        };
        Ok(Likelihood::new(self.log_prob(data)?.mapv(T::widen), kind, Measure::Density, method))
    }
}

impl<T: Real, C: Send + Sync> Sample<T> for Flow<T, C> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let z = self.base.draw(context);
        self.decode_batch(&z, context)
    }
}

impl<T: Real, C: Send + Sync> Encode<T> for Flow<T, C> {
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.bijection.forward(x, context).0
    }
}

impl<T: Real, C: Send + Sync> Decode<T> for Flow<T, C> {
    fn code_width(&self) -> usize {
        self.layout.width
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let x = self.bijection.inverse(codes, context).0;
        if self.support == Support::Unit { x.clamp(0.0, 1.0) } else { x }
    }
}

impl<T: Real, C: Send + Sync> Trainable<T> for Flow<T, C> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.maximise_likelihood(self, self.passes_per_row())
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn train_settings(&self) -> TrainSettings {
        let settings = TrainSettings::new().warmup(100);
        match self.layout.image {
            Some(_) => settings
                .batch(32)
                .learning_rate(8e-3)
                .beta2(0.99)
                .weight_decay(0.01)
                .clip(self.layout.width as f64),
            None => settings.batch(128).weight_decay(0.1).clip(100.0),
        }
    }

    fn prepare(&mut self, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        let rng = &mut Rng::seeded(seed);
        let rows = rng.choose((PREPARING_VALUES / self.layout.width).clamp(32, 2048), data.rows());
        let context = &mut Context::new(rows.len(), rng);
        self.bijection.prepare(&data.batch(&rows, context), context);
        Ok(())
    }
}
