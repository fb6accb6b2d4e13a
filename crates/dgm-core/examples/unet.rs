//! A small U-Net learns to denoise images of rectangles, in a plain loop.

use dgm_core::ndarray::Array2;
use dgm_core::nn::{Conv, GroupNorm, MaxPool, Residual, Sequential, Upsample};
use dgm_core::prelude::*;
use dgm_core::{Context, Init, Network, Result, Var, module};

const SIDE: usize = 12;
const NOISE: f64 = 0.5;

struct UNet {
    down: Sequential,
    middle: Sequential,
    up: Sequential,
}
module!(UNet<f32> { down: "down", middle: "middle", up: "up" });

fn block(inputs: usize, outputs: usize, init: &mut Init) -> Result<Sequential> {
    let conv = Conv::new(inputs, outputs, 3, Activation::Identity, init)?;
    Ok(Sequential::new().add(conv).add(GroupNorm::new(4, outputs, init)?).add(Activation::Silu))
}

impl UNet {
    fn new(init: &mut Init) -> Result<Self> {
        let middle = Sequential::new()
            .add(MaxPool(2))
            .add(block(8, 16, init)?)
            .add(Residual::new(block(16, 16, init)?))
            .add(Upsample(2));
        let up = block(8 + 16, 8, init)?.add(Conv::new(8, 1, 1, Activation::Identity, init)?);
        Ok(Self { down: block(1, 8, init)?, middle, up })
    }

    /// The squared error at each pixel, after noise is added and taken away.
    fn loss(&self, clean: &Var, context: &mut Context) -> Var {
        let noisy = clean + context.normal(SIDE * SIDE) * NOISE;
        let fine = self.down.forward(&noisy.reshape([clean.rows(), SIDE, SIDE, 1]), context);
        let coarse = self.middle.forward(&fine, context);
        let denoised = self.up.forward(&Var::concat(&[&fine, &coarse], 3), context);
        (denoised.flatten_rows() - clean).square()
    }
}

fn rectangles(count: usize, rng: &mut Rng) -> Array2<f32> {
    let mut span = || rng.choose(1, 5)[0]..SIDE - rng.choose(1, 5)[0];
    let spans = Vec::from_iter((0..count).map(|_| [span(), span()]));
    Array2::from_shape_fn((count, SIDE * SIDE), |(image, pixel)| {
        let [down, across] = &spans[image];
        f32::from(down.contains(&(pixel / SIDE)) && across.contains(&(pixel % SIDE)))
    })
}

fn main() -> Result<()> {
    let rng = &mut Rng::seeded(0);
    let (train, test) = (rectangles(512, rng), rectangles(128, rng));
    let (mut model, mut adam) = (UNet::new(&mut Init::new(rng))?, Adam::new(1e-2));
    for _ in 0..12 {
        for (images, mut context) in train.batches(16, rng) {
            adam.step(&mut model, |model| model.loss(&images, &mut context))?;
        }
    }
    let error = model.loss(&Var::from(&test), &mut Context::new(128, rng)).mean().item();
    println!("the noise has a mean square of {}, and the error {error:.4}", NOISE * NOISE);
    assert!(error < 0.1 * NOISE * NOISE);
    Ok(())
}

#[test]
fn it_removes_most_of_the_noise() {
    main().unwrap();
}
