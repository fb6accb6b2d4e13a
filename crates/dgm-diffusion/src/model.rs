//! A vector field, and all that can be done with one.

use dgm_core::ndarray::Array1;
use dgm_core::{
    Buffer, Config, Context, Dataset, Decode, Domain, Encode, Error, Impute, Init, Initialised,
    Model, Persist, Real, Result, Sample, Settings, Support, Var, module,
};

use crate::config::Common;
use crate::ode::{Towards, integrate};
use crate::solver::inpaint;
use crate::warp::Warp;
use crate::{Preconditioned, Process, SamplerConfig, Solver, UNet, VectorField};

/// How often inpainting makes each step.
const INPAINTING_ROUNDS: usize = 4;
/// A batch for scoring or sampling has about this many values, so that its activations stay in cache.
const BATCH_VALUES: usize = 1 << 14;

/// A [`VectorField`] that is trained and sampled as the [`Process`] `P` says: [`FlowMatching`](crate::FlowMatching) or [`Ddpm`](crate::Ddpm).
///
/// The field sees standardised rows: numbers from 0 to 1 are stretched to ±1, and others get a mean of 0 and a deviation of 1.
pub struct Diffusion<T: Real, P> {
    pub(crate) field: Box<dyn VectorField<T>>,
    pub(crate) warp: Option<Warp<T>>,
    pub(crate) centre: Buffer<T>,
    pub(crate) spread: Buffer<T>,
    pub(crate) initialised: Initialised,
    pub(crate) process: P,
    has_own_field: bool,
}
module!(Diffusion[P] { field: "field", warp: "warp", centre: "centre", spread: "spread", initialised: "initialised" });

impl<T: Real, P: Process + Settings> Diffusion<T, P> {
    /// A model with a `field` of your own, such as a network that is [`Preconditioned`]. Of the network's settings, only `warp` is used.
    pub fn from_parts(
        config: P,
        field: impl VectorField<T> + 'static,
        init: &mut Init,
    ) -> Result<Self> {
        config.check()?;
        let Common { layout, support, network, .. } = config.common();
        layout.check()?;
        let expected = "real numbers, or those from 0 to 1; dequantise levels first";
        Error::require(!support.is_discrete(), "support", support, expected)?;
        Error::require(
            !network.warp || support == Support::Real,
            "warp",
            true,
            "false for numbers from 0 to 1",
        )?;
        let [centre, spread] = if support == Support::Unit { [0.5, 0.5] } else { [0.0, 1.0] };
        Ok(Self {
            field: Box::new(field),
            warp: network.warp.then(|| Warp::new(layout.width, init)).transpose()?,
            centre: init.state([layout.width], centre)?,
            spread: init.state([layout.width], spread)?,
            initialised: Initialised::default(),
            process: config,
            has_own_field: true,
        })
    }

    pub(crate) fn assemble(config: &P, init: &mut Init) -> Result<Self> {
        let Common { layout, network, .. } = config.common();
        layout.check()?;
        let guides = layout.conditions;
        let unet = UNet::new(layout.given(guides + usize::from(guides > 0)), network, init)?;
        let field = Preconditioned::new(unet, layout, init)?;
        Ok(Self { has_own_field: false, ..Self::from_parts(config.clone(), field, init)? })
    }
}

impl<T: Real, P: Process> Diffusion<T, P> {
    pub(crate) fn standardised(&self, x: &Var<T>) -> Var<T> {
        (self.warped(x) - &*self.centre) / &*self.spread
    }

    pub(crate) fn warped(&self, x: &Var<T>) -> Var<T> {
        self.warp.iter().fold(x.clone(), |x, warp| warp.forward(&x))
    }

    fn restored(&self, x: &Var<T>) -> Var<T> {
        let x = self
            .warp
            .iter()
            .fold(x.scale_columns(&self.spread, &self.centre), |y, warp| warp.inverse(&y));
        if self.domain().support == Support::Unit { x.clamp(0.0, 1.0) } else { x }
    }

    /// The field at `x` and the times `t`, given each row's `guide` as the field takes it.
    pub(crate) fn velocity(
        &self,
        x: &Var<T>,
        t: &Var<T>,
        guide: Option<&Var<T>>,
        context: &Context<T>,
    ) -> Var<T> {
        let mut context = context.clone();
        context.set_condition(guide.cloned());
        self.field.at(x, t, &mut context)
    }

    /// What the field is told of each row: its condition, and then a 1.
    pub(crate) fn guide(&self, context: &Context<T>) -> Option<Var<T>> {
        let condition = context.required_condition(self.domain().conditions)?;
        Some(Var::concat(&[condition, &Var::full([condition.rows(), 1], 1.0)], 1))
    }

    /// The field of the distribution that is scored, which has no guidance.
    pub(crate) fn plain_velocity(
        &self,
        context: &Context<T>,
    ) -> impl Fn(&Var<T>, &Var<T>) -> Var<T> + use<'_, T, P> {
        let (guide, context) = (self.guide(context), context.clone());
        move |x, t| self.velocity(x, t, guide.as_ref(), &context)
    }

    /// Carries `noise` to standardised rows, with classifier-free guidance (Ho and Salimans, 2022) and autoguidance.
    pub(crate) fn generate(
        &self,
        noise: Var<T>,
        guide: Option<&Var<T>>,
        sampler: &SamplerConfig,
        context: &mut Context<T>,
    ) -> Var<T> {
        let SamplerConfig { solver, sample_steps, guidance, autoguidance, .. } = *sampler;
        let (mut times, fixed) = (self.process.sampling_times(sample_steps), context.clone());
        if sampler.crowding != 1.0 {
            times
                .iter_mut()
                .for_each(|t| *t = 1.0 / (1.0 + (1.0 / *t - 1.0).powf(sampler.crowding)));
        }
        let withheld = guide.filter(|_| guidance > 0.0).map(|guide| Var::zeros(guide.shape()));
        let velocity = |x: &Var<T>, t: f64| {
            let t = &at_time(x, t);
            let v = self.velocity(x, t, guide, &fixed);
            let unconditional =
                withheld.as_ref().map(|none| (self.velocity(x, t, Some(none), &fixed), guidance));
            let crude = (autoguidance > 0.0)
                .then(|| Some((self.field.crude(x, t)?, autoguidance)))
                .flatten();
            unconditional
                .into_iter()
                .chain(crude)
                .fold(v.clone(), |sum, (other, weight)| sum + (&v - other) * weight)
        };
        solver.solve(
            &velocity,
            noise * times[0].hypot(1.0 - times[0]),
            &times,
            self.process.has_wide_steps(),
            context,
        )
    }

    fn follow(&self, x: Var<T>, towards: Towards, context: &Context<T>) -> Var<T> {
        let (velocity, steps) =
            (self.plain_velocity(context), self.process.common().sampler.path_steps);
        integrate(|x, t| velocity(x, &at_time(x, t)), x, self.process.span(), towards, steps)
    }

    /// Each row's log-density in the data's units, from `of_standardised`. A row's noise depends on that row alone.
    pub(crate) fn log_probs(
        &self,
        data: &dyn Dataset<T>,
        seed: u64,
        of_standardised: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<Array1<f64>> {
        let log_jacobian = -self.spread.ln().sum().item();
        let all = self.domain().values_over(data, self.batch_rows(), 0, &|x, context| {
            context.key_by_content(seed, x);
            let log_probs = self
                .warp
                .iter()
                .fold(of_standardised(&self.standardised(x), context), |log_probs, warp| {
                    log_probs + warp.log_slopes(x).sum_each_row()
                });
            Vec::from_iter(
                log_probs.values().iter().map(|log_prob| log_prob.widen() + log_jacobian),
            )
        })?;
        Ok(all.into())
    }
}

/// The time `t` for each row of `x`.
pub(crate) fn at_time<T: Real>(x: &Var<T>, t: f64) -> Var<T> {
    Var::full([x.rows(), 1], t)
}

impl<T: Real, P: Process> Model<T> for Diffusion<T, P> {
    fn domain(&self) -> Domain {
        let Common { layout, support, .. } = self.process.common();
        layout.domain(support)
    }

    fn batch_rows(&self) -> usize {
        (BATCH_VALUES / self.domain().width).clamp(2, 128)
    }
}

impl<T: Real, P: Process> Sample<T> for Diffusion<T, P> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let sampler = match self.process.reflow_plan() {
            // Its pairs were made with guidance, so it needs none.
            Some((.., steps)) => &SamplerConfig::new().solver(Solver::Euler).sample_steps(steps),
            None => self.process.common().sampler,
        };
        let (noise, guide) = (context.normal(self.domain().width), self.guide(context));
        self.restored(&self.generate(noise, guide.as_ref(), sampler, context))
    }
}

impl<T: Real, P: Process> Encode<T> for Diffusion<T, P> {
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.follow(self.standardised(x), Towards::Noise, context)
    }
}

impl<T: Real, P: Process> Decode<T> for Diffusion<T, P> {
    fn code_width(&self) -> usize {
        self.domain().width
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.restored(&self.follow(codes.clone(), Towards::Data, context))
    }
}

impl<T: Real, P: Process> Impute<T> for Diffusion<T, P> {
    fn impute_batch(&self, x: &Var<T>, known: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (velocity, steps) =
            (self.plain_velocity(context), self.process.common().sampler.sample_steps.max(32));
        let (times, rows) = (self.process.sampling_times(steps), [&self.standardised(x), known]);
        let drawn =
            inpaint(&|x, t| velocity(x, &at_time(x, t)), rows, &times, INPAINTING_ROUNDS, context);
        x * known + self.restored(&drawn) * (1.0 - known)
    }

    /// Each draw of an image takes over a hundred passes through the U-Net.
    fn imputation_draws(&self) -> usize {
        if self.domain().width > 256 { 3 } else { 15 }
    }

    fn check_missing(&self, _: usize, _: &[bool]) -> Result<()> {
        let expected = "0 for a model that imputes, as a straightened flow no longer denoises";
        self.process
            .reflow_plan()
            .map_or(Ok(()), |(_, pairs, _)| Error::require(false, "reflow", pairs, expected))
    }
}

impl<T: Real, P: Process + Config<Model<T> = Self>> Persist<T> for Diffusion<T, P> {
    type Config = P;

    fn config(&self) -> Option<&P> {
        Some(&self.process).filter(|_| !self.has_own_field)
    }
}
