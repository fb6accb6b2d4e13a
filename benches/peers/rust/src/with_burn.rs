//! The workloads in burn, with its `flex` CPU back end.

use burn::nn::conv::{Conv2d, Conv2dConfig, ConvTranspose2d, ConvTranspose2dConfig};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::optim::{AdamConfig, GradientsParams};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::{relu, tanh};

use crate::{BATCHES, LEARNING_RATE, Workload};

type Rows = Tensor<2>;

#[derive(Module, Debug)]
struct Dense {
    nets: Vec<Vec<Linear>>,
}

#[derive(Module, Debug)]
struct Convolutional {
    down: Vec<Conv2d>,
    dense: Vec<Linear>,
    up: Vec<ConvTranspose2d>,
}

fn mlp(layers: &[Linear], activation: fn(Rows) -> Rows, x: Rows) -> Rows {
    layers[1..].iter().fold(layers[0].forward(x), |h, layer| layer.forward(activation(h)))
}

fn halves(x: Rows) -> (Rows, Rows) {
    let half = x.dims()[1] / 2;
    (x.clone().narrow(1, 0, half), x.narrow(1, half, half))
}

fn negative_elbo(x: Rows, code: Rows, decode: impl Fn(Rows) -> Rows) -> Tensor<1> {
    let (mean, log_std) = halves(code);
    let (std, rows) = (log_std.clone().exp(), x.dims()[0] as f32);
    let kl = ((mean.clone().square() + std.clone().square() - 1.0) * 0.5 - log_std).sum();
    let logits = decode(mean + std.random_like(Distribution::Normal(0.0, 1.0)) * std);
    ((logits.clone().exp().log1p() - x * logits).sum() + kl) / rows
}

fn vae(model: &Dense, x: Rows) -> Tensor<1> {
    negative_elbo(x.clone(), mlp(&model.nets[0], tanh, x), |z| mlp(&model.nets[1], tanh, z))
}

fn conv_vae(model: &Convolutional, x: Rows) -> Tensor<1> {
    let h =
        model.down.iter().fold(x.clone().reshape([-1, 1, 28, 28]), |h, conv| relu(conv.forward(h)));
    negative_elbo(x, model.dense[0].forward(h.reshape([-1, 3136])), |z| {
        let h = model.dense[1].forward(z).reshape([-1, 64, 7, 7]);
        model.up.iter().fold(h, |h, conv| conv.forward(relu(h))).reshape([-1, 784])
    })
}

fn realnvp(model: &Dense, x: Rows) -> Tensor<1> {
    let rows = x.dims()[0] as f32;
    let (mut a, mut b) = halves(x);
    let mut log_det = a.zeros_like();
    for net in &model.nets {
        let (shift, raw) = halves(mlp(net, relu, a.clone()));
        let log_scale = raw.tanh();
        (a, b) = (b * log_scale.clone().exp() + shift, a);
        log_det = log_det + log_scale;
    }
    ((a.square() + b.square()) * 0.5 - log_det).sum() / rows
}

fn training<M: Module + 'static>(
    model: M,
    loss: fn(&M, Rows) -> Tensor<1>,
    batches: Vec<Rows>,
) -> Workload {
    let (params, mut model, mut adam) = (model.num_params(), Some(model), AdamConfig::new().init());
    let step = move |index: usize| {
        model = model.take().map(|model| {
            let gradients = GradientsParams::from_grads(
                loss(&model, batches[index].clone()).backward(),
                &model,
            );
            adam.step(LEARNING_RATE, model, gradients)
        });
    };
    (params, Box::new(step))
}

pub fn workload(name: &str) -> Option<Workload> {
    let device = &Device::flex().autodiff();
    let batches = |shape: [usize; 2], distribution| {
        (0..BATCHES).map(|_| Rows::random(shape, distribution, device)).collect()
    };
    let linear = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
    let net = |sizes: &[usize]| sizes.windows(2).map(|pair| linear(pair[0], pair[1])).collect();
    let bits = Distribution::Bernoulli(0.3);
    Some(match name {
        "vae" => {
            let nets = vec![net(&[784, 200, 200, 100]), net(&[50, 200, 200, 784])];
            training(Dense { nets }, vae, batches([100, 784], bits))
        }
        "conv-vae" => {
            let down = |channels| {
                let conv = Conv2dConfig::new(channels, [4, 4]).with_stride([2, 2]);
                conv.with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1)).init(device)
            };
            let up = |channels| {
                let conv = ConvTranspose2dConfig::new(channels, [4, 4]).with_stride([2, 2]);
                conv.with_padding([1, 1]).init(device)
            };
            let model = Convolutional {
                down: vec![down([1, 32]), down([32, 64])],
                dense: vec![linear(3136, 64), linear(32, 3136)],
                up: vec![up([64, 32]), up([32, 1])],
            };
            training(model, conv_vae, batches([64, 784], bits))
        }
        "realnvp" => {
            let nets = (0..8).map(|_| net(&[8, 64, 64, 16])).collect();
            training(Dense { nets }, realnvp, batches([256, 16], Distribution::Uniform(-1.0, 1.0)))
        }
        _ => return None,
    })
}
