//! Van den Oord, Vinyals and Kavukcuoglu, "Neural discrete representation learning" (2017).

mod config;

use dgm_core::train::{Diagnosis, Loss, Phase, Step};
use dgm_core::{
    Buffer, Context, Dataset, Decode, Distribution, Domain, Encode, Model, Network, Param, Real,
    Result, Sample, Support, TrainSettings, Trainable, Var, module, persist,
};

pub use config::{CodePrior, Codebook, VqVaeConfig};

/// The weight of a new batch in the running averages.
const RATE: f64 = 0.02;
/// A code is dead once its usage is below this fraction of uniform usage.
const DEAD: f64 = 0.02;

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
    /// `[codes, dimensions]`.
    vectors: Param<T>,
    /// The running fraction of the encoder's vectors that each code is nearest to.
    usage: Buffer<T>,
    prior: Box<dyn Distribution<T>>,
}
module!(VqVae {
    encoder: "encoder",
    decoder: "decoder",
    vectors: "codebook",
    usage: "shares",
    prior: "prior"
});
persist!(VqVae: VqVaeConfig);

impl<T: Real> VqVae<T> {
    /// The fraction of the codebook that `data` uses.
    pub fn codebook_use(&self, data: &dyn Dataset<T>) -> Result<f64> {
        let chosen = |x: &Var<T>, context: &mut Context<T>| self.nearest(&self.embed(x, context));
        let counts = self.domain().column_means(data, 0, chosen)?;
        let used = counts.values().iter().filter(|count| !count.is_zero()).count();
        Ok(used as f64 / self.config.codes as f64)
    }

    /// The encoder's vectors, `[n · positions, dimensions]`.
    fn embed(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.encoder
            .forward(x, context)
            .reshape([x.rows() * self.code_width(), self.config.dimensions])
    }

    /// The nearest code to each of the vectors `z`, one-hot.
    fn nearest(&self, z: &Var<T>) -> Var<T> {
        let vectors = self.vectors.detach();
        (z.detach().matmul_transposed(&vectors) - vectors.square().sum_each_row() * 0.5)
            .one_hot_largest()
    }

    /// One-hot codes as their numbers, `[n, positions]`.
    fn numbered(&self, chosen: &Var<T>) -> Var<T> {
        let numbers = Var::from_fn([self.config.codes], |code| code as f64);
        (chosen * numbers)
            .sum_each_row()
            .reshape([chosen.rows() / self.code_width(), self.code_width()])
    }

    fn reconstruct(&self, vectors: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let width = self.code_width() * self.config.dimensions;
        self.decoder.forward(&vectors.reshape([context.rows(), width]), context)
    }

    fn loss(&self, x: &Var<T>, context: &mut Context<T>) -> Loss<T> {
        let z = self.embed(x, context);
        let chosen = self.nearest(&z);
        let codes = chosen.matmul(&self.vectors);
        let error = (self.reconstruct(&(&z + (&codes - &z).detach()), context) - x).square().mean();
        let nll = -self.prior.log_density(&self.numbered(&chosen), context);
        let mut loss = &error
            + (&z - codes.detach()).square().mean() * self.config.commitment
            + &nll / self.code_width() as f64;
        if self.config.codebook == Codebook::Gradient {
            loss = loss + (codes - z.detach()).square().mean();
        }
        Loss::mean(&loss).with("squared error", &error).with("prior", &nll)
    }

    /// Updates the usage and any moving averages from the vectors `z`, and revives dead codes among them.
    fn update_codebook(&mut self, z: &Var<T>, context: &mut Context<T>) {
        let (chosen, codes) = (self.nearest(z), self.config.codes);
        let (kept, gained) =
            (&*self.usage * (1.0 - RATE), chosen.sum_axis(0) * (RATE / z.rows() as f64));
        let (usage, mut vectors) = ((&kept + gained).reshape([codes, 1]), self.vectors.detach());
        if self.config.codebook == Codebook::MovingAverage {
            let sums =
                vectors * kept.reshape([codes, 1]) + chosen.outer_sum(z) * (RATE / z.rows() as f64);
            vectors = sums / usage.clamp(1e-30, 1.0);
        }
        // At the start every code's usage is below this, so all the codes begin among the data.
        let dead = (&self.usage.reshape([codes, 1]) * (1.0 - RATE))
            .below(&Var::scalar(DEAD / codes as f64));
        let pick = |u: &T| (u.widen() * z.rows() as f64) as usize;
        let picks = context.uniform(1).values().iter().map(pick).collect();
        self.vectors.0 = &vectors + (z.select(0, &picks) - &vectors) * &dead;
        self.usage.0 = (usage + dead * (4.0 * DEAD / codes as f64)).reshape([codes]);
    }
}

impl<T: Real> Model<T> for VqVae<T> {
    fn domain(&self) -> Domain {
        self.config.layout.domain(self.config.support)
    }
}

impl<T: Real> Encode<T> for VqVae<T> {
    /// The number of the code at each position.
    fn encode_batch(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.numbered(&self.nearest(&self.embed(x, context)))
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
        let places = codes.values().iter().map(|code| code.widen() as usize).collect();
        let rows = self.reconstruct(&self.vectors.select(0, &places), context);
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
        let z = self.embed(&x.slice(0, 0..some), &mut context);
        self.update_codebook(&z, &mut step.context(self.config.codes));
        let passes = if self.config.channels.is_empty() { 1 } else { 4 };
        step.minimise(Phase::new("loss").independent_rows(passes), self, |all| all, Self::loss)
    }

    /// The length of a row's description, to a precision of 0.001: its codes under the prior, and then its errors
    /// under the Gaussian that suits them best.
    fn validation_loss(&self, data: &dyn Dataset<T>, seed: u64) -> Result<f64> {
        let means = self.domain().column_means(data, seed, |x, context| {
            let codes = self.encode_batch(x, context);
            let error = (self.decode_batch(&codes, context) - x).square().sum_each_row();
            Var::column_stack([error, -self.prior.log_density(&codes, context)])
        })?;
        let width = self.config.layout.width as f64;
        Ok(0.5 * width * (means.values()[0].widen() / width / 1e-6).ln_1p()
            + means.values()[1].widen())
    }

    fn validation_name(&self) -> &'static str {
        "description length"
    }

    fn train_settings(&self) -> TrainSettings {
        TrainSettings::new()
            .batch(64)
            .learning_rate(2e-3)
            .beta2(0.99)
            .warmup(50)
            .validate_every(300)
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
