//! A VAE whose encoder, decoder and prior are all written here.
//!
//!     cargo run --release -p dgm-latent --example own_parts

use dgm_latent::core::dist::Output;
use dgm_latent::core::nn::Dense;
use dgm_latent::core::{Context, Domain, Init, Network, Param, Result, Var, laws, module};
use dgm_latent::{Vae, prelude::*};

/// A linear layer on units that gate each other.
struct Gated {
    both: Dense,
    output: Dense,
}
module!(Gated<f32> { both: "both", output: "output" });

impl Gated {
    fn new(inputs: usize, outputs: usize, init: &mut Init) -> Result<Self> {
        Ok(Self {
            both: Dense::new(inputs, 32, Activation::Identity, init)?,
            output: Dense::new(16, outputs, Activation::Identity, init)?,
        })
    }
}

impl Network<f32> for Gated {
    fn forward(&self, x: &Var, _: &mut Context) -> Var {
        let (values, gates) = self.both.apply(x).split_columns(16);
        self.output.apply(&(values * gates.sigmoid()))
    }
}

/// An affine map of the code, with a learned noise level for each column.
struct Affine {
    means: Dense,
    log_std: Param,
}
module!(Affine<f32> { means: "means", log_std: "log_std" });

impl Network<f32> for Affine {
    /// A Gaussian output wants each column's mean and ln σ side by side.
    fn forward(&self, z: &Var, _: &mut Context) -> Var {
        let shape = [z.rows(), self.log_std.rows(), 1];
        Var::concat(
            &[
                &self.means.apply(z).reshape(shape),
                &self.log_std.reshape([shape[1], 1]).broadcast_to(shape),
            ],
            2,
        )
        .flatten_rows()
    }
}

/// An equal mixture of N(c, 1) and N(−c, 1), with c learned.
struct TwoModes {
    centre: Param,
}
module!(TwoModes<f32> { centre: "centre" });

impl Model<f32> for TwoModes {
    fn domain(&self) -> Domain {
        Domain::new(1, Support::Real)
    }
}

impl Sample<f32> for TwoModes {
    fn draw(&self, context: &mut Context) -> Var {
        context.signs(1) * &*self.centre + context.normal(1)
    }
}

impl Density<f32> for TwoModes {
    fn log_density(&self, z: &Var, _: &mut Context) -> Var {
        let offsets = Var::concat(&[&(z - &*self.centre), &(z + &*self.centre)], 1);
        (offsets.square() * -0.5).log_sum_exp(1) - (2.0 * std::f64::consts::TAU.sqrt()).ln()
    }
}

fn main() -> Result<()> {
    let rng = &mut Rng::seeded(7);
    let init = &mut Init::new(rng);
    // Four noisy readings of one number, which is near −3 or near 3.
    let hidden = Context::new(3000, rng).signs(1) * 3.0 + laws::normal([3000, 1], rng);
    let rows = (hidden + laws::normal([3000, 4], rng) * 0.5).to_matrix();

    let decoder =
        Affine { means: Dense::new(1, 4, Activation::Identity, init)?, log_std: init.zeros([4])? };
    let prior = TwoModes { centre: Param(Var::full([1], 1.0)) };
    let mut vae =
        Vae::from_parts(4, 1, Gated::new(4, 2, init)?, decoder, Output::Gaussian { components: 1 })
            .with_prior(prior);
    let settings = vae.train_settings().learning_rate(0.02).weight_decay(0.0);
    Trainer::new().settings(settings).epochs(80).fit(&mut vae, &rows, rng)?;

    let (nll, centre) =
        (vae.estimate(&rows, Effort::default())?.nll(), vae.weights()["prior.centre"].item());
    println!("NLL {nll:.2}, where the truth is 5.01; the modes are at ±{centre:.1}");
    assert!(nll < 5.1 && (centre.abs() - 3.0).abs() < 0.4);
    Ok(())
}

#[test]
fn it_finds_the_two_modes() {
    main().unwrap();
}
