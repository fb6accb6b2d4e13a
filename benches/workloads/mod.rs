//! The workloads of `peers/workloads.py`, through our public models and the trainer's own step.

mod gpt;
mod unet;

use std::hint::black_box;

use dgm::adversarial::{Constraint, GanConfig, GanLoss};
use dgm::ar::{MadeConfig, NadeConfig, PixelCnnConfig};
use dgm::core::ndarray::{Array2, Axis};
use dgm::core::train::{Optimiser, TrainState};
use dgm::core::{Context, Dataset, Init, Result, Var, laws};
use dgm::diffusion::{FlowMatching, FlowMatchingConfig};
use dgm::energy::{Partition, RbmConfig};
use dgm::flow::{GlowConfig, Maf, MafConfig, RealNvpConfig};
use dgm::latent::VaeConfig;
use dgm::prelude::*;

/// As in the peers, steps cycle through this many batches.
const BATCHES: usize = 16;

/// One step that can be repeated, and the number of parameters behind it.
pub struct Workload {
    pub params: usize,
    pub step: Box<dyn FnMut() + Send>,
}

/// Makes a workload, perhaps with another number of rows in a training batch.
pub type Builder = fn(&mut Rng, Option<usize>) -> Result<Workload>;

/// The workloads that are training steps.
pub const TRAINING: &[(&str, Builder)] = &[
    ("rbm-pcd", |rng, batch| {
        let sgd = TrainSettings::new().optimiser(Optimiser::Sgd).momentum(0.0).learning_rate(0.01);
        Ok(training(
            RbmConfig::new(784).centering(false).build(rng)?,
            sgd,
            bits(batch.unwrap_or(100), 784, rng),
        ))
    }),
    ("vae", |rng, batch| {
        Ok(training(vae().build(rng)?, adam(), bits(batch.unwrap_or(100), 784, rng)))
    }),
    ("iwae", |rng, batch| {
        Ok(training(
            vae().k(50).dreg(false).build(rng)?,
            adam(),
            bits(batch.unwrap_or(20), 784, rng),
        ))
    }),
    ("conv-vae", |rng, batch| {
        let config =
            VaeConfig::new(ImageShape { height: 28, width: 28, channels: 1 }, Support::BINARY);
        let config = config
            .channels(vec![32, 64])
            .hidden(Vec::new())
            .latents(vec![32])
            .activation(Activation::Relu);
        Ok(training(config.build(rng)?, adam(), bits(batch.unwrap_or(64), 784, rng)))
    }),
    ("wgan-gp", |rng, batch| {
        let config =
            GanConfig::new(784, Support::Unit).hidden(vec![256, 256]).latents(64).critic_steps(1);
        Ok(training(config.build(rng)?, adam(), uniform(batch.unwrap_or(64), 784, rng)))
    }),
    ("dcgan", |rng, batch| {
        let config =
            GanConfig::new(ImageShape { height: 32, width: 32, channels: 3 }, Support::Unit);
        let config = config
            .loss(GanLoss::NonSaturating)
            .constraint(Constraint::None)
            .critic_steps(1)
            .latents(100);
        let config = config
            .channels(vec![32, 64, 128])
            .hidden(Vec::new())
            .critic_hidden(Vec::new())
            .activation(Activation::Relu);
        Ok(training(
            config.batch_norm(true).critic_batch_norm(true).build(rng)?,
            adam(),
            uniform(batch.unwrap_or(64), 3072, rng),
        ))
    }),
    ("realnvp", |rng, batch| {
        let config = RealNvpConfig::new(16).layers(8).hidden(vec![64, 64]);
        Ok(training(
            disturbed(config.build(rng)?, rng),
            adam(),
            uniform(batch.unwrap_or(256), 16, rng) * 2.0 - 1.0,
        ))
    }),
    ("maf", |rng, batch| {
        Ok(training(maf(rng)?, adam(), uniform(batch.unwrap_or(128), 43, rng) * 2.0 - 1.0))
    }),
    ("glow", |rng, batch| {
        let config = GlowConfig::new(ImageShape { height: 32, width: 32, channels: 3 });
        let glow = disturbed(config.levels(2).layers(4).hidden(vec![64, 64]).build(rng)?, rng);
        Ok(training(glow, adam(), Dequantised(uniform(batch.unwrap_or(32), 3072, rng) * 2.0 - 1.0)))
    }),
    ("nade", |rng, batch| {
        Ok(training(
            NadeConfig::new(784, Support::BINARY).hidden(500).build(rng)?,
            adam(),
            bits(batch.unwrap_or(100), 784, rng),
        ))
    }),
    ("pixelcnn", |rng, batch| {
        Ok(training(pixelcnn().build(rng)?, adam(), bits(batch.unwrap_or(32), 784, rng)))
    }),
    ("made", |rng, batch| {
        Ok(training(made().build(rng)?, adam(), bits(batch.unwrap_or(100), 784, rng)))
    }),
    ("unet", |rng, batch| {
        let (shape, init) =
            (ImageShape { height: 32, width: 32, channels: 3 }, &mut Init::new(rng));
        let config = FlowMatchingConfig::new(shape, Support::Unit);
        let model = FlowMatching::from_parts(config, unet::UNet::new(init)?, init)?;
        Ok(training(model, adam(), uniform(batch.unwrap_or(64), 3072, rng)))
    }),
    ("transformer", |rng, batch| {
        let symbols =
            (uniform(batch.unwrap_or(16), gpt::LENGTH + 1, rng) * gpt::SYMBOLS as f32).floor();
        Ok(training(gpt::Gpt::new(&mut Init::new(rng))?, adam(), symbols))
    }),
];

/// The workloads that evaluate or sample.
pub const INFERENCE: &[(&str, Builder)] = &[
    ("rbm-ais", |rng, _| {
        Ok(inference(RbmConfig::new(784).build(rng)?, |rbm, rng| {
            rbm.annealed_log_z(100, 100, rng.seed())
        }))
    }),
    ("iwae-eval", |rng, _| {
        let row = bits(1, 784, rng).select(Axis(0), &[0]);
        Ok(inference(vae().build(rng)?, move |vae, rng| {
            vae.estimate(&row, Effort { samples: Some(5000), seed: rng.seed() })
        }))
    }),
    ("maf-score-1", |rng, _| {
        let rows = uniform(1, 43, rng) * 2.0 - 1.0;
        let (maf, mut indices) = (maf(rng)?, (0..BATCHES).cycle());
        Ok(inference(maf, move |maf, _| {
            let row = rows.row(indices.next().expect("an endless cycle"));
            maf.log_prob_of(row.as_slice().expect("a contiguous row"))
        }))
    }),
    ("maf-sample", |rng, _| Ok(inference(maf(rng)?, |maf, rng| maf.sample(1000, rng)))),
    ("pixelcnn-sample", |rng, _| {
        Ok(inference(pixelcnn().build(rng)?, |cnn, rng| cnn.sample(16, rng)))
    }),
    ("made-sample", |rng, _| Ok(inference(made().build(rng)?, |made, rng| made.sample(100, rng)))),
];

fn vae() -> VaeConfig {
    VaeConfig::new(784, Support::BINARY)
        .hidden(vec![200, 200])
        .latents(vec![50])
        .activation(Activation::Tanh)
}

fn maf(rng: &mut Rng) -> Result<Maf> {
    Ok(disturbed(MafConfig::new(43).layers(5).hidden(vec![128, 128]).build(rng)?, rng))
}

/// A new flow has layers of zeros, and products skip zeros. The peers' weights are all random.
fn disturbed<M: Module<f32>>(mut model: M, rng: &mut Rng) -> M {
    for parameter in model.parameters_mut() {
        *parameter = &*parameter + laws::normal(parameter.shape(), rng) * 0.01;
    }
    model
}

/// Rows with fresh noise of up to 1/256 in each batch.
struct Dequantised(Array2<f32>);

impl Dataset<f32> for Dequantised {
    fn rows(&self) -> usize {
        self.0.nrows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context) -> Var {
        self.0.batch(indices, context) + context.uniform(self.0.ncols()) / 256.0
    }
}

fn made() -> MadeConfig {
    MadeConfig::new(784, Support::BINARY).hidden(vec![1000])
}

fn pixelcnn() -> PixelCnnConfig {
    let config =
        PixelCnnConfig::new(ImageShape { height: 28, width: 28, channels: 1 }, Support::BINARY);
    config.channels(32).dilations(vec![1; 5]).residual(false).positions(false).head(Vec::new())
}

fn adam() -> TrainSettings {
    TrainSettings::new().learning_rate(1e-4)
}

fn uniform(batch: usize, width: usize, rng: &mut Rng) -> Array2<f32> {
    Context::new(BATCHES * batch, rng).uniform(width).to_matrix()
}

fn bits(batch: usize, width: usize, rng: &mut Rng) -> Array2<f32> {
    uniform(batch, width, rng).mapv(|u| f32::from(u < 0.3))
}

/// The peers keep no average of the weights, so neither does this.
fn training(
    mut model: impl Trainable<f32> + 'static,
    settings: TrainSettings,
    data: impl Dataset<f32> + Send + 'static,
) -> Workload {
    let (params, batch) = (model.parameter_count(), data.rows() / BATCHES);
    let (rows, mut state) =
        (Vec::from_iter(0..data.rows()), TrainState::new(settings.average(0.0), 0));
    let mut starts = (0..rows.len()).step_by(batch).cycle();
    let step = move || {
        let rows = &rows[starts.next().expect("an endless cycle")..][..batch];
        assert!(
            state.step(&mut model, &data, rows, 1.0).expect("a valid workload"),
            "the loss is not finite"
        );
    };
    Workload { params, step: Box::new(step) }
}

fn inference<M: Module<f32> + 'static, R: 'static>(
    model: M,
    mut run: impl FnMut(&M, &mut Rng) -> Result<R> + Send + 'static,
) -> Workload {
    let (params, mut rng) = (model.parameter_count(), Rng::seeded(0));
    Workload {
        params,
        step: Box::new(move || drop(black_box(run(&model, &mut rng).expect("a valid workload")))),
    }
}
