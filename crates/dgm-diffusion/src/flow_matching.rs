//! Lipman, Chen, Ben-Hamu, Nickel and Le, "Flow matching for generative modeling" (2023), and Liu, Gong and Liu, "Flow
//! straight and fast" (2023).

use std::f64::consts::TAU;

use dgm_core::range::{COUNT, Each, Range};
use dgm_core::{
    Activation, Config, Context, Dataset, Effort, EstimatedDensity, Init, Kind, Layout, Likelihood,
    Measure, Model, Real, Result, Support, Var, settings,
};

use crate::config::Common;
use crate::model::at_time;
use crate::ode::{Towards, integrate};
use crate::{Diffusion, NetworkConfig, Process, SamplerConfig, Solver};

/// Up to this many dimensions, the divergence takes a pass for each and is exact.
const EXACT_WIDTH: usize = 16;

settings! {
    /// Flow matching: the loss is ‖v(xₜ, t) − (x − ε)‖², for t uniform on [0, 1] by default.
    pub struct FlowMatchingConfig(
        /// The rows, and their conditions.
        layout: Layout,
        /// Real numbers, or those from 0 to 1.
        support: Support
    ) {
        /// Training times are 1 − uᵖ for a uniform u, and this is p. Above 1 it dwells on faint noise, and so on the fine detail that a likelihood rewards.
        time_power: f64 = 1.0 => 0.1..=10.0,
        /// Reflow: after its first training, it learns from this many of its own samples and their noise, which straightens its paths; 0 for none.
        reflow: usize = 0 => COUNT_OR_ZERO,
        /// The epochs of training before reflow, which takes at most half of a time budget.
        pretrain: u64 = 100,
        /// The Euler steps of a sample after reflow.
        reflow_steps: usize = 4 => 1..=100_000,
    } with {
        /// The network.
        network: NetworkConfig { channels: Vec<usize>, blocks: usize, patch: usize, activation: Activation, warp: bool },
        /// The sampler.
        sampler: SamplerConfig { solver: Solver, sample_steps: usize, crowding: f64, guidance: f64, autoguidance: f64, path_steps: usize },
    }
}

/// The model of a [`FlowMatchingConfig`].
#[doc(alias = "rectified flow")]
pub type FlowMatching<T = f32> = Diffusion<T, FlowMatchingConfig>;

impl Config for FlowMatchingConfig {
    type Model<T: Real> = FlowMatching<T>;
    const NAME: &str = "flow-matching";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<FlowMatching<T>> {
        Diffusion::assemble(self, init)
    }
}

impl Process for FlowMatchingConfig {
    fn common(&self) -> Common<'_> {
        Common {
            layout: self.layout,
            support: self.support,
            network: &self.network,
            sampler: &self.sampler,
        }
    }

    fn training_times<T: Real>(&self, context: &mut Context<T>) -> [Var<T>; 2] {
        let t = 1.0 - ((1.0 - context.uniform(1)).ln() * self.time_power).exp();
        [t, Var::full([context.rows(), 1], 1.0)]
    }

    fn sampling_times(&self, steps: usize) -> Vec<f64> {
        (0..=steps).map(|step| step as f64 / steps as f64).collect()
    }

    fn reflow_plan(&self) -> Option<(u64, usize, usize)> {
        (self.reflow > 0).then_some((self.pretrain, self.reflow, self.reflow_steps))
    }
}

impl<T: Real> FlowMatching<T> {
    /// ln p(x) = ln N(x₀) − ∫ div v dt along the path from x back to x₀, where div v is Σ pᵀ(∂v/∂x)p over the `probes` p.
    fn log_density(&self, x: &Var<T>, probes: &[Var<T>], context: &Context<T>) -> Var<T> {
        let (velocity, width) = (self.plain_velocity(context), x.columns());
        let slope = |state: &Var<T>, t: f64| {
            let x = state.slice(1, 0..width).traced();
            let v = velocity(&x, &at_time(&x, t));
            let along =
                |probe: &Var<T>| (&(&v * probe).sum().gradients(&[&x])[0] * probe).sum_each_row();
            let divergence =
                probes.iter().fold(Var::zeros([x.rows()]), |sum, probe| sum + along(probe));
            Var::concat(&[&v.detach(), &divergence.reshape([x.rows(), 1])], 1)
        };
        let end = integrate(
            slope,
            x.pad(1, 0, 1),
            [0.0, 1.0],
            Towards::Noise,
            self.process.sampler.path_steps,
        );
        let (noise, change) = end.split_columns(width);
        change.sum_each_row() - (noise.square().sum_each_row() + width as f64 * TAU.ln()) * 0.5
    }
}

impl<T: Real> EstimatedDensity<T> for FlowMatching<T> {
    /// Past 16 dimensions, the divergence is Hutchinson's unbiased estimate, from as many probes as the effort has samples.
    /// Each is fixed along the path.
    fn estimate(&self, data: &dyn Dataset<T>, effort: Effort) -> Result<Likelihood> {
        Each(COUNT).check("samples", &effort.samples)?;
        let (width, count) = (self.domain().width, effort.samples.unwrap_or(1));
        let is_exact = width <= EXACT_WIDTH.max(count);
        let log_prob = self.log_probs(data, effort.seed, |x, context| {
            let probes = match is_exact {
                true => Vec::from_iter(
                    (0..width).map(|axis| Var::from_fn([width], |i| f64::from(i == axis))),
                ),
                false => {
                    Vec::from_iter((0..count).map(|_| context.signs(width) / (count as f64).sqrt()))
                }
            };
            self.log_density(x, &probes, context)
        })?;
        let divergence = if is_exact {
            "the exact divergence".into()
        } else {
            format!("{count}-probe estimates of the divergence")
        };
        let method =
            format!("{} Runge–Kutta steps, with {divergence}", self.process.sampler.path_steps);
        Ok(Likelihood::new(log_prob, Kind::Estimate, Measure::Density, method))
    }
}
