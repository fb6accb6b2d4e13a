//! The family against closed forms, finite differences and enumeration.

mod chains;
mod games;
mod growing;
mod labels;
mod models;
mod sequences;
mod translation;

use dgm_adversarial::prelude::*;
use dgm_adversarial::{Constraint, GanConfig, GanLoss};
use dgm_core::ndarray::Array2;
use dgm_core::{Context, laws};

/// Odd, so that halving rounds up.
const IMAGE: ImageShape = ImageShape { height: 5, width: 3, channels: 2 };

const SQUARE: ImageShape = ImageShape { height: 8, width: 8, channels: 1 };

/// Smooth, for finite differences.
fn small(layout: Layout, support: Support) -> GanConfig {
    let config = GanConfig::new(layout, support)
        .latents(2)
        .hidden(vec![4])
        .critic_hidden(vec![4])
        .critic_steps(1);
    config.activation(Activation::Tanh).critic_activation(Activation::Tanh)
}

fn unconstrained(config: GanConfig) -> GanConfig {
    config.loss(GanLoss::NonSaturating).constraint(Constraint::None)
}

fn random<C: Config>(config: &C) -> C::Model<f64> {
    let rng = &mut Rng::seeded(0);
    let mut model = config.build_as(rng).unwrap();
    laws::randomise(&mut model, 0.6, rng);
    model
}

fn uniform(rows: usize, width: usize) -> Array2<f64> {
    Context::new(rows, &mut Rng::seeded(1)).uniform(width).to_matrix()
}

/// Rows near −2 and near 2 in turn, with σ = 0.2.
fn two_modes(rows: usize) -> Array2<f32> {
    let noise = laws::normal::<f32>([rows, 2], &mut Rng::seeded(2)).to_matrix();
    noise * 0.2 + Array2::from_shape_fn((rows, 1), |(row, _)| (row % 2) as f32 * 4.0 - 2.0)
}

/// The fraction of `samples` within 3σ of each of those modes, along the first column.
fn fractions(samples: &Array2<f32>) -> [f32; 2] {
    [-2.0, 2.0]
        .map(|mode| samples.column(0).mapv(|x| f32::from((x - mode).abs() < 0.6)).mean().unwrap())
}

/// Images of `SQUARE` with a narrow bar or a broad one at the top, in turn; and those classes.
fn bars(rows: usize) -> (Array2<f32>, Vec<usize>) {
    let bar = |(row, pixel): (usize, usize)| 0.15 + 0.7 * f32::from(pixel / 8 < 1 + 4 * (row % 2));
    let noise = laws::normal::<f32>([rows, 64], &mut Rng::seeded(3)).to_matrix() * 0.02;
    (Array2::from_shape_fn((rows, 64), bar) + noise, (0..rows).map(|row| row % 2).collect())
}

fn train(model: &mut impl Trainable<f32>, data: &dyn dgm_core::Dataset<f32>, epochs: u64) {
    let settings = model.train_settings().learning_rate(4e-3).average(0.2);
    Trainer::new().settings(settings).epochs(epochs).fit(model, data, &mut Rng::seeded(0)).unwrap();
}
