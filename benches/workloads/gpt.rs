//! The peers' transformer, from our public layers. Our own has rotary positions, RMS norms and token shifts.

use dgm::core::Activation::{Gelu, Identity};
use dgm::core::nn::{Dense, Embedding, LayerNorm, MultiHeadAttention, Residual, Sequential};
use dgm::core::train::Step;
use dgm::core::{
    Context, Density, Domain, Init, Model, Network, Result, Support, Trainable, Var, module,
};

pub const SYMBOLS: usize = 65;
pub const LENGTH: usize = 128;
const WIDTH: usize = 128;

pub struct Gpt {
    tokens: Embedding,
    places: Embedding,
    body: Sequential,
}
module!(Gpt<f32> { tokens: "tokens", places: "places", body: "body" });

impl Gpt {
    pub fn new(init: &mut Init) -> Result<Self> {
        let norm =
            |init: &mut Init| LayerNorm::new(WIDTH, init).map(|norm| Sequential::new().add(norm));
        let mut body = Sequential::new();
        for _ in 0..4 {
            let attention = norm(init)?.add(MultiHeadAttention::new(WIDTH, 4, init)?.causal());
            let up = norm(init)?.add(Dense::new(WIDTH, 4 * WIDTH, Gelu, init)?);
            let perceptron = up.add(Dense::new(4 * WIDTH, WIDTH, Identity, init)?);
            body = body.add(Residual::new(attention)).add(Residual::new(perceptron));
        }
        Ok(Self {
            tokens: Embedding::new(SYMBOLS, WIDTH, 1.0, init)?,
            places: Embedding::new(LENGTH, WIDTH, 1.0, init)?,
            body: body.add(norm(init)?).add(Dense::new(WIDTH, SYMBOLS, Identity, init)?),
        })
    }
}

impl Model<f32> for Gpt {
    fn domain(&self) -> Domain {
        Domain::new(LENGTH + 1, Support::Levels(SYMBOLS))
    }
}

impl Density<f32> for Gpt {
    /// Of each row's later symbols, given its first.
    fn log_density(&self, x: &Var, context: &mut Context) -> Var {
        let h = self.tokens.apply(&x.slice(1, 0..LENGTH)).reshape([x.rows(), LENGTH, WIDTH]);
        let logits = self.body.forward(&(h + &*self.places.table), context);
        let next = x.slice(1, 1..LENGTH + 1);
        let places = next.values().iter().enumerate();
        let chosen = places.map(|(place, &symbol)| place * SYMBOLS + symbol as usize).collect();
        let chosen = logits.reshape([logits.shape().size()]).select(0, &chosen);
        (chosen.reshape(next.shape()) - logits.log_sum_exp(2)).sum_each_row()
    }
}

impl Trainable<f32> for Gpt {
    fn step(&mut self, step: &mut Step<f32>) -> Result<()> {
        step.maximise_likelihood(self, LENGTH)
    }
}
