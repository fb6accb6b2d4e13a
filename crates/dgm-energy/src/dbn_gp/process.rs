//! A Gaussian process with a squared-exponential kernel, through random Fourier features (Rahimi and Recht, 2007).
//!
//! Its posterior is then a mean and a covariance of the features' weights, and holds no training row.

use std::f64::consts::{FRAC_PI_2, TAU};

use dgm_core::{Buffer, Context, Init, Param, Real, Result, Var, module};

/// The least deviation of the noise, for targets of unit variance. It keeps the kernel matrix well conditioned.
const LEAST_NOISE: f64 = 0.02;
const STARTING_NOISE: f64 = 0.2;

/// k(f, f′) = a² exp(−‖f − f′‖² / 2ℓ²) ≈ φ(f)·φ(f′), and targets have noise of deviation σ.
#[derive(Clone, Debug)]
pub struct Process<T: Real> {
    /// Standard normal draws, `[inputs, frequencies]`. Each gives φ a cosine and a sine.
    frequencies: Buffer<T>,
    log_amplitude: Param<T>,
    log_length: Param<T>,
    log_noise: Param<T>,
    /// The posterior of the weights of φ: `[features, 1]` and `[features, features]`.
    mean: Buffer<T>,
    covariance: Buffer<T>,
}
module!(Process {
    frequencies: "frequencies",
    log_amplitude: "log_amplitude",
    log_length: "log_length",
    log_noise: "log_noise",
    mean: "mean",
    covariance: "covariance"
});

impl<T: Real> Process<T> {
    pub fn new(inputs: usize, frequencies: usize, init: &mut Init) -> Result<Self> {
        Ok(Self {
            frequencies: init.state([inputs, frequencies], 0.0)?,
            log_amplitude: init.zeros([1])?,
            log_length: init.zeros([1])?,
            log_noise: init.zeros([1])?,
            mean: init.state([2 * frequencies, 1], 0.0)?,
            covariance: init.state([2 * frequencies, 2 * frequencies], 0.0)?,
        })
    }

    /// Draws the frequencies, and sets ℓ.
    pub fn start(&mut self, length: f64, seed: u64) {
        self.frequencies.0 =
            Context::at(seed, 0..self.frequencies.rows()).normal(self.frequencies.columns());
        self.log_length.0 = Var::full([1], length.ln());
    }

    /// φ, from `[n, inputs]` to `[n, features]`.
    pub fn features(&self, inputs: &Var<T>) -> Var<T> {
        let angles = inputs.matmul(&self.frequencies) * (-&*self.log_length).exp();
        let scale = self.log_amplitude.exp() / (angles.columns() as f64).sqrt();
        Var::concat(&[&angles, &(&angles - FRAC_PI_2)], 1).cos() * scale
    }

    /// σ².
    fn noise(&self) -> Var<T> {
        (self.log_noise.exp() * STARTING_NOISE + LEAST_NOISE).square()
    }

    /// ln N(y; 0, K + σ²I) for `targets` y, `[n, 1]`, at `inputs`.
    pub fn log_marginal(&self, inputs: &Var<T>, targets: &Var<T>) -> Var<T> {
        let (features, rows) = (self.features(inputs), inputs.rows());
        let kernel = features.matmul_transposed(&features) + Var::identity(rows) * self.noise();
        let (kernel, targets) = (kernel.reshape([1, rows, rows]), targets.reshape([1, rows, 1]));
        ((kernel.solve(&targets) * &targets).sum()
            + kernel.slogdet().1.sum()
            + rows as f64 * TAU.ln())
            * -0.5
    }

    /// Conditions on all the labelled rows, given Σ [φ, y]ᵀ[φ, y] over them.
    pub fn condition(&mut self, moments: &Var<f64>) {
        let (size, noise) = (self.mean.rows(), self.noise().item());
        let (gram, projected) = (moments.slice(0, 0..size) / noise).split_columns(size);
        let precision = (gram + Var::identity(size)).reshape([1, size, size]);
        let covariance =
            precision.solve(&Var::identity(size).reshape([1, size, size])).reshape([size, size]);
        let narrowed = |exact: &Var<f64>| Var::from_fn(exact.shape(), |i| exact.values()[i]);
        (self.mean.0, self.covariance.0) =
            (narrowed(&covariance.matmul(&projected)), narrowed(&covariance));
    }

    /// The mean and the variance of the target at each of `inputs`, both `[n, 1]`.
    pub fn predict(&self, inputs: &Var<T>) -> [Var<T>; 2] {
        let features = self.features(inputs);
        let doubt = (features.matmul(&self.covariance) * &features).sum_each_row().relu();
        [features.matmul(&self.mean), doubt.reshape([inputs.rows(), 1]) + self.noise()]
    }
}

#[cfg(test)]
mod tests {
    use dgm_core::{Rng, laws};

    use super::*;

    #[test]
    fn it_has_the_squared_exponential_kernel_and_the_posterior_and_evidence_of_that_process() {
        let rng = &mut Rng::seeded(0);
        let (inputs, targets) = (laws::normal::<f64>([7, 3], rng), laws::normal([6, 1], rng));
        let started = |frequencies, rng: &mut Rng| {
            let mut process = Process::new(3, frequencies, &mut Init::new(rng)).unwrap();
            process.start(1.5, 0);
            process
        };
        let kernel_of = |process: &Process<f64>| {
            process.features(&inputs).matmul_transposed(&process.features(&inputs))
        };
        let distances = (inputs.reshape([7, 1, 3]) - &inputs).square().sum_axis(2);
        laws::agree(
            "kernel",
            kernel_of(&started(1500, rng)).values(),
            (distances / -4.5).exp().values(),
            0.05,
        )
        .unwrap();

        let (mut process, seen) = (started(10, rng), inputs.slice(0, 0..6));
        let both = Var::concat(&[&process.features(&seen), &targets], 1);
        process.condition(&both.outer_sum(&both));
        let noisy = kernel_of(&process) + Var::identity(7) * process.noise();
        let (among, across) = noisy.slice(0, 0..6).split_columns(6);
        let weights = among.reshape([1, 6, 6]).solve(&across.reshape([1, 6, 1])).reshape([6, 1]);
        let (mean, variance) = (
            (&weights * &targets).sum().item(),
            noisy.values()[48] - (weights * across).sum().item(),
        );
        let found = process.predict(&inputs.slice(0, 6..7)).map(|moment| moment.item());
        laws::agree("posterior", &found, &[mean, variance], 1e-9).unwrap();

        // The evidence of one more row is its predictive density.
        let gain = process.log_marginal(&inputs, &targets.pad(0, 0, 1))
            - process.log_marginal(&seen, &targets);
        laws::agree(
            "evidence",
            gain.values(),
            &[-0.5 * (mean * mean / variance + (TAU * variance).ln())],
            1e-9,
        )
        .unwrap();
    }
}
