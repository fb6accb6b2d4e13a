//! The workloads in candle, with its default CPU kernels.

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::{
    AdamW, Conv2dConfig, ConvTranspose2dConfig, Module, Optimizer, Sequential, VarBuilder, VarMap,
    conv_transpose2d, conv2d, linear, seq,
};

use crate::{BATCHES, LEARNING_RATE, Workload};

type Loss = Box<dyn Fn(&Tensor) -> Result<Tensor>>;
type Activation = fn(&Tensor) -> Result<Tensor>;

fn mlp(sizes: &[usize], activation: Activation, weights: VarBuilder) -> Result<Sequential> {
    sizes.windows(2).enumerate().try_fold(seq(), |net, (i, pair)| {
        let net = if i > 0 { net.add_fn(activation) } else { net };
        Ok(net.add(linear(pair[0], pair[1], weights.pp(i))?))
    })
}

fn halves(x: &Tensor) -> Result<(Tensor, Tensor)> {
    let half = x.dim(1)? / 2;
    Ok((x.narrow(1, 0, half)?.contiguous()?, x.narrow(1, half, half)?.contiguous()?))
}

fn negative_elbo(encoder: Sequential, decoder: Sequential) -> Loss {
    Box::new(move |x| {
        let (mean, log_std) = halves(&encoder.forward(x)?)?;
        let std = log_std.exp()?;
        let kl = ((mean.sqr()? + std.sqr()?)?.affine(0.5, -0.5)? - log_std)?.sum_all()?;
        let logits = decoder.forward(&(mean + &std * std.randn_like(0.0, 1.0)?)?)?;
        let cross_entropy = ((logits.exp()? + 1.0)?.log()? - x * logits)?.sum_all()?;
        (cross_entropy + kl)? / x.dim(0)? as f64
    })
}

fn conv_vae(weights: VarBuilder) -> Result<Loss> {
    let down = Conv2dConfig { stride: 2, padding: 1, ..Default::default() };
    let up = ConvTranspose2dConfig { stride: 2, padding: 1, ..Default::default() };
    let encoder = seq()
        .add(conv2d(1, 32, 4, down, weights.pp(0))?)
        .add_fn(Tensor::relu)
        .add(conv2d(32, 64, 4, down, weights.pp(1))?)
        .add_fn(|h| h.relu()?.flatten_from(1))
        .add(linear(3136, 64, weights.pp(2))?);
    let decoder = seq()
        .add(linear(32, 3136, weights.pp(3))?)
        .add_fn(|h| h.relu()?.reshape(((), 64, 7, 7)))
        .add(conv_transpose2d(64, 32, 4, up, weights.pp(4))?)
        .add_fn(Tensor::relu)
        .add(conv_transpose2d(32, 1, 4, up, weights.pp(5))?);
    Ok(negative_elbo(encoder, decoder))
}

fn realnvp(weights: VarBuilder) -> Result<Loss> {
    let nets = (0..8).map(|i| mlp(&[8, 64, 64, 16], Tensor::relu, weights.pp(i)));
    let nets = nets.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |x| {
        let (mut a, mut b) = halves(x)?;
        let mut log_det = a.zeros_like()?;
        for net in &nets {
            let (shift, raw) = halves(&net.forward(&a)?)?;
            let log_scale = raw.tanh()?;
            (a, b) = (((b * log_scale.exp()?)? + shift)?, a);
            log_det = (log_det + log_scale)?;
        }
        (((a.sqr()? + b.sqr()?)? * 0.5)? - log_det)?.sum_all()? / x.dim(0)? as f64
    }))
}

pub fn workload(name: &str) -> Result<Option<Workload>> {
    let variables = VarMap::new();
    let weights = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    let uniform =
        |shape: &[usize]| Tensor::rand(-1f32, 1.0, [&[BATCHES], shape].concat(), &Device::Cpu);
    let bits = |shape: &[usize]| uniform(shape)?.lt(-0.4)?.to_dtype(DType::F32);
    let (loss, batches) = match name {
        "vae" => {
            let encoder = mlp(&[784, 200, 200, 100], Tensor::tanh, weights.pp(0))?;
            let decoder = mlp(&[50, 200, 200, 784], Tensor::tanh, weights.pp(1))?;
            (negative_elbo(encoder, decoder), bits(&[100, 784])?)
        }
        "conv-vae" => (conv_vae(weights)?, bits(&[64, 1, 28, 28])?),
        "realnvp" => (realnvp(weights)?, uniform(&[256, 16])?),
        _ => return Ok(None),
    };
    let params = variables.all_vars().iter().map(|variable| variable.elem_count()).sum();
    let mut adam = AdamW::new_lr(variables.all_vars(), LEARNING_RATE)?;
    let mut step = move |index| adam.backward_step(&loss(&batches.get(index)?)?);
    Ok(Some((params, Box::new(move |index| step(index).expect("a step")))))
}
