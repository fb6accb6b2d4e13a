//! What flow matching and diffusion share, and what sets them apart.

use dgm_core::{Activation, Context, Layout, Real, Support, Var, settings};

use crate::Solver;

settings! {
    /// The network of a diffusion model.
    pub struct NetworkConfig() {
        /// The channels at each level of the U-Net, each at half the size of the one before; one number for plain rows.
        channels: Vec<usize> = vec![64] => Each(COUNT),
        /// Residual blocks at the lowest level.
        blocks: usize = 3 => 1..=1000,
        /// The side of the patches that an image is first cut into.
        patch: usize = 1 => 1..=64,
        /// The activation inside each block, such as `silu` or `relu`.
        activation: Activation = Activation::Silu,
        /// Whether each real column first goes through an inverse hyperbolic sine that is fitted to it, which tames skew and heavy tails.
        warp: bool = false,
    }
}

settings! {
    /// How a diffusion model is sampled.
    pub struct SamplerConfig() {
        /// The solver: `multistep`, `euler` (which is also `ddim`), `heun` or `ancestral`.
        solver: Solver = Solver::Multistep,
        /// The solver's steps. Each evaluates the network once, and `heun` and `guidance` each double that.
        sample_steps: usize = 32 => 1..=100_000,
        /// Above 1, the solver's steps crowd towards both ends of the path, where it bends most: the odds of each time are raised to this power.
        crowding: f64 = 1.0 => 0.5..=2.0,
        /// The weight of classifier-free guidance by the condition, which trades variety for fidelity; 0 for none. Scores never use it.
        guidance: f64 = 0.0 => 0.0..=100.0,
        /// The weight of guidance away from the Gaussian fit, which makes up for a short training at no cost; 0 for none. Scores never use it.
        autoguidance: f64 = 0.0 => 0.0..=100.0,
        /// Runge–Kutta steps along the deterministic path, for codes and for a flow's likelihood.
        path_steps: usize = 24 => 1..=100_000,
    }
}

/// The settings that every [`Process`] has.
pub struct Common<'a> {
    pub layout: Layout,
    pub support: Support,
    pub network: &'a NetworkConfig,
    pub sampler: &'a SamplerConfig,
}

/// At which times a [`Diffusion`](crate::Diffusion) is trained and sampled. The configs of both models are one.
pub trait Process: Clone + Send + Sync {
    #[doc(hidden)]
    fn common(&self) -> Common<'_>;

    /// A time for each row to be trained at, and the weight of its velocity's squared error: both `[n, 1]`.
    fn training_times<T: Real>(&self, context: &mut Context<T>) -> [Var<T>; 2];

    /// The rising times at which a solver of up to so many `steps` stops. The last is 1.
    fn sampling_times(&self, steps: usize) -> Vec<f64>;

    /// The earliest and the latest time at which the field is trained.
    fn span(&self) -> [f64; 2] {
        [0.0, 1.0]
    }

    /// Whether an ancestral step has the variance β, and not the posterior's β̃.
    fn has_wide_steps(&self) -> bool {
        false
    }

    /// If it is straightened by reflow: its epochs before that, its pairs, and its Euler steps afterwards.
    fn reflow_plan(&self) -> Option<(u64, usize, usize)> {
        None
    }
}
