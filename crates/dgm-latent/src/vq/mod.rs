//! Van den Oord, Vinyals and Kavukcuoglu, "Neural discrete representation learning" (2017).

mod config;
mod hierarchy;
mod independent;
mod quantiser;

use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Context, Dataset, Decode, Distribution, Domain, Encode, Model, Network, Real, Result, Sample,
    Support, TrainSettings, Trainable, Var, module, persist,
};

pub use config::{CodePrior, Codebook, VqVaeConfig};
pub use hierarchy::{VqVae2, VqVae2Config};

use quantiser::Quantiser;

/// An autoencoder whose code is the nearest codebook vector e to each of the encoder's vectors z. It minimises
///
/// mean (x − decoder(e))² + β · mean (z − e)²,
///
/// and gradients pass from e to z by the straight-through estimator. A code that falls out of use is moved to one of the batch's vectors.
/// A prior over the codes learns alongside, so that it can sample. It has no likelihood.
pub struct VqVae<T: Real = f32> {
    config: VqVaeConfig,
    encoder: Box<dyn Network<T>>,
    decoder: Box<dyn Network<T>>,
    quantiser: Quantiser<T>,
    prior: Box<dyn Distribution<T>>,
}
module!(VqVae { encoder: "encoder", decoder: "decoder", quantiser: "", prior: "prior" });
persist!(VqVae: VqVaeConfig);

impl<T: Real> VqVae<T> {
    /// The fraction of the codebook that `data` uses.
    pub fn codebook_use(&self, data: &dyn Dataset<T>) -> Result<f64> {
        let chosen = |x: &Var<T>, context: &mut Context<T>| {
            self.quantiser.nearest(&self.encoder.forward(x, context))
        };
        Ok(share_used(&self.domain().column_means(data, 0, chosen)?))
    }

    fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let quantised = self.quantiser.quantise(&self.encoder.forward(x, context));
        let error = (self.decoder.forward(&quantised.vectors, context) - x).square().mean();
        let nll = -self.prior.log_density(&quantised.codes, context);
        let loss = &error + quantised.loss + &nll / self.code_width() as f64;
        Loss::mean(&loss).with("squared error", &error).with("prior", &nll)
    }
}

fn share_used<T: Real>(counts: &Var<T>) -> f64 {
    counts.values().iter().filter(|count| !count.is_zero()).count() as f64 / counts.columns() as f64
}

/// The length of a row's description, to a precision of 0.001: its codes under their `log_prior`, and then its errors
/// under the Gaussian that suits them best.
fn description_length<T: Real>(
    model: &(impl Encode<T> + Decode<T>),
    data: &dyn Dataset<T>,
    seed: u64,
    log_prior: impl Fn(&Var<T>, &mut Context<T>) -> Var<T> + Sync,
) -> Result<f64> {
    let means = model.domain().column_means(data, seed, |x, context| {
        let codes = model.encode_batch(x, context);
        let error = (model.decode_batch(&codes, context) - x).square().sum_each_row();
        Var::column_stack([error, -log_prior(&codes, context)])
    })?;
    let width = model.domain().width as f64;
    Ok(0.5 * width * (means.values()[0].widen() / width / 1e-6).ln_1p() + means.values()[1].widen())
}

impl<T: Real> Model<T> for VqVae<T> {
    fn domain(&self) -> Domain {
        self.config.layout.domain(self.config.support)
    }
}

impl<T: Real> Encode<T> for VqVae<T> {
    /// The number of the code at each position.
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.quantiser.quantise(&self.encoder.forward(x, context)).codes
    }
}

impl<T: Real> Decode<T> for VqVae<T> {
    fn code_width(&self) -> usize {
        self.prior.domain().width
    }

    fn code_support(&self) -> Support {
        Support::Levels(self.config.codes)
    }

    fn decode_batch(&self, codes: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let rows = self.decoder.forward(&self.quantiser.look_up(codes), context);
        if self.config.support == Support::Unit { rows.clamp(0.0, 1.0) } else { rows }
    }
}

impl<T: Real> Sample<T> for VqVae<T> {
    fn draw(&self, context: &mut Context<T>) -> Var<T> {
        let codes = self.prior.draw(context);
        self.decode_batch(&codes, context)
    }
}

impl<T: Real> Trainable<T> for VqVae<T> {
    fn step(&mut self, step: &mut Step<T>) -> Result<()> {
        // A part of the batch is enough for the running averages, and costs a second pass through the encoder.
        let (x, mut context) = step.batch();
        let some = x.rows().min((16 * self.config.codes).div_ceil(self.code_width()));
        let z = self.encoder.forward(&x.slice(0, 0..some), &mut context);
        self.quantiser.update(&z, &mut step.context(self.config.codes));
        let passes = if self.config.channels.is_empty() { 1 } else { 4 };
        step.minimise(Phase::new("loss").independent_rows(passes), self, |all| all, Self::loss)
    }

    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        description_length(self, data, seed, |codes, context| {
            self.prior.log_density(codes, context)
        })
    }

    fn validation_name(&self) -> &'static str {
        "description length"
    }

    fn train_settings(&self) -> TrainSettings {
        crate::convolutional_settings()
    }

    fn diagnose(&self, data: &dyn Dataset<T>) -> Result<Diagnosis> {
        let (used, codes) = (self.codebook_use(data)?, self.config.codes);
        let could_be_used = codes.min(data.rows() * self.code_width()) as f64;
        let collapse = "the codebook has collapsed: less than a quarter of it is in use; try fewer `codes` or `dimensions`";
        Ok(Diagnosis::default()
            .figure("codebook use", used)
            .warn_if(used * (codes as f64) < 0.25 * could_be_used, collapse))
    }
}
