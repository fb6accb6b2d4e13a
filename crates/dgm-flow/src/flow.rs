//! The change of variables.

use dgm_core::dist::StandardNormal;
use dgm_core::train::Step;
use dgm_core::{
    Bijection, Config, Context, Dataset, Density, Distribution, Domain, Encode, Model, Persist,
    Real, Result, Sample, Support, TrainSettings, Trainable, Var, module,
};

/// ln p(x) = ln p_z(f(x)) + ln |det ∂f/∂x|.
///
/// `C` is the config that it was built from, and `()` for a flow put together from parts.
pub struct Flow<T: Real = f32, C = ()> {
    config: C,
    bijection: Box<dyn Bijection<T>>,
    base: Box<dyn Distribution<T>>,
    domain: Domain,
}

impl<T: Real> Flow<T> {
    /// The flow whose `bijection` takes real rows of `width` columns to standard normal ones.
    pub fn new(width: usize, bijection: impl Bijection<T> + 'static) -> Self {
        Self::with_base(bijection, StandardNormal { width })
    }

    /// The flow whose `bijection` takes real rows to draws from `base`.
    pub fn with_base(
        bijection: impl Bijection<T> + 'static,
        base: impl Distribution<T> + 'static,
    ) -> Self {
        let domain = Domain { support: Support::Real, ..base.domain() };
        Self { config: (), bijection: Box::new(bijection), base: Box::new(base), domain }
    }

    pub(crate) fn configured<C>(self, config: C, support: Support) -> Flow<T, C> {
        Flow {
            config,
            bijection: self.bijection,
            base: self.base,
            domain: Domain { support, ..self.domain },
        }
    }
}

impl<T: Real, C> Flow<T, C> {
    /// f.
    pub fn bijection(&self) -> &dyn Bijection<T> {
        &*self.bijection
    }
}

module!(Flow[C] { bijection: "bijection", base: "base" });

impl<T: Real, C: Send + Sync> Model<T> for Flow<T, C> {
    fn domain(&self) -> Domain {
        self.domain
    }
}

impl<T: Real, C: Send + Sync> Density<T> for Flow<T, C> {
    fn log_density(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (z, log_det) = self.bijection.forward(x, context);
        self.base.log_density(&z, context) + log_det
    }
}

impl<T: Real, C: Send + Sync> Sample<T> for Flow<T, C> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let z = self.base.draw(context);
        let x = self.bijection.inverse(&z, context).0;
        if self.domain.support == Support::Unit { x.clamp(0.0, 1.0) } else { x }
    }
}

impl<T: Real, C: Send + Sync> Encode<T> for Flow<T, C> {
    fn code(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.bijection.forward(x, context).0
    }
}

impl<T: Real, C: Send + Sync> Trainable<T> for Flow<T, C> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.maximise_likelihood(self, 1)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _: u64) -> Result<f64> {
        self.nll(data)
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new().batch(128).weight_decay(0.1).clip(100.0).warmup(100)
    }
}

impl<T: Real, C: Config<Model<T> = Self>> Persist<T> for Flow<T, C> {
    type Config = C;

    fn config(&self) -> Option<&C> {
        Some(&self.config)
    }
}
