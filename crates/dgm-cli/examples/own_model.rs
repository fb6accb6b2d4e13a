//! The whole `dgm` command, with one more model in its catalogue: a mixture of independent bits,
//!
//! p(x) = Σₖ πₖ Πᵢ σ(lₖᵢ)^xᵢ (1 − σ(lₖᵢ))^(1 − xᵢ).
//!
//! `cargo run --example own_model -- fit answers.csv -m mixture --set components=4 -o mixture.safetensors`

use std::process::ExitCode;

use dgm::catalogue::{self, DataKind, Family, Preprocessing, Profile};
use dgm::core::train::Step;
use dgm::core::{Context, Dataset, Domain, Init, Param, Real, Result, Var, module, settings};
use dgm::prelude::*;

settings! {
    /// A mixture of independent bits.
    pub struct MixtureConfig(
        /// Bits in a row.
        width: usize => COUNT
    ) {
        /// How many components there are.
        components: usize = 8 => COUNT,
    }
}

/// The model that a [`MixtureConfig`] builds.
pub struct Mixture<T: Real> {
    /// l: `[components, width]`.
    logits: Param<T>,
    /// ln π, up to a constant: `[components]`.
    log_weights: Param<T>,
}
module!(Mixture { logits: "logits", log_weights: "log_weights" });

impl Config for MixtureConfig {
    type Model<T: Real> = Mixture<T>;
    const NAME: &str = "mixture";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Mixture<T>> {
        Ok(Mixture {
            logits: init.uniform([self.components, self.width], 1.0)?,
            log_weights: init.uniform([self.components], 0.1)?,
        })
    }
}

impl<T: Real> Model<T> for Mixture<T> {
    fn domain(&self) -> Domain {
        Domain::new(self.logits.columns(), Support::BINARY)
    }
}

impl<T: Real> Density<T> for Mixture<T> {
    fn log_density(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let by_component =
            x.matmul_transposed(&self.logits) - self.logits.softplus().sum_each_row();
        (by_component + self.log_weights.log_softmax(0)).log_sum_exp(1)
    }
}

impl<T: Real> Sample<T> for Mixture<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let gumbel = -(-context.uniform(self.log_weights.rows()).ln()).ln();
        let chosen = (gumbel + &*self.log_weights).one_hot_largest();
        context.bernoulli(&chosen.matmul(&self.logits).sigmoid())
    }
}

impl<T: Real> Trainable<T> for Mixture<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        step.maximise_likelihood(self, 1)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, _seed: u64) -> Result<f64> {
        self.nll(data)
    }
}

fn main() -> dgm::Result<ExitCode> {
    // As it lists tables too, a table's cells reach it as bits.
    let profile =
        Profile::new(Family::Latent, &[DataKind::Binary, DataKind::Table], Preprocessing::Bits);
    let recipe = dgm::recipe!(|data| MixtureConfig::new(data.width), |_, training| training
        .learning_rate(0.05));
    catalogue::register(profile.entry("mixture", "Mixture of independent bits", recipe))?;
    Ok(dgm_cli::main())
}
