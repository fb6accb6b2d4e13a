//! A causal transformer learns sequences of tokens whose second half mirrors the first.

use dgm_core::nn::{Dense, Embedding, LayerNorm, Mlp, MultiHeadAttention, Residual, Sequential};
use dgm_core::prelude::*;
use dgm_core::{Context, Init, Network, Param, Result, Sequences, Var, module};

const TOKENS: usize = 8;
const LENGTH: usize = 10;
const WIDTH: usize = 32;

struct Transformer {
    tokens: Embedding,
    positions: Param,
    body: Sequential,
}
module!(Transformer<f32> { tokens: "tokens", positions: "positions", body: "body" });

impl Transformer {
    fn new(init: &mut Init) -> Result<Self> {
        let normed = |init: &mut Init| Ok(Sequential::new().add(LayerNorm::new(WIDTH, init)?));
        let mut body = Sequential::new();
        for _ in 0..2 {
            let attention = MultiHeadAttention::new(WIDTH, 4, init)?.causal();
            let mlp = Mlp::new(WIDTH, &[2 * WIDTH], WIDTH, Activation::Gelu, init)?;
            body.push(Residual::new(normed(init)?.add(attention)));
            body.push(Residual::new(normed(init)?.add(mlp)));
        }
        body.push(normed(init)?.add(Dense::new(WIDTH, TOKENS, Activation::Identity, init)?));
        let tokens = Embedding::new(TOKENS, WIDTH, 1.0, init)?;
        Ok(Self { tokens, positions: init.uniform([LENGTH, WIDTH], 1.0)?, body })
    }

    /// −ln p of each sequence. Each position reads the tokens before its own.
    fn nll(&self, context: &mut Context) -> Var {
        let vectors = self.tokens.embed(context.tokens().expect("sequences of tokens"));
        let shifted = vectors.slice(1, 0..LENGTH - 1).pad(1, 1, 0);
        let logits = self.body.forward(&(shifted + &*self.positions), context);
        -(logits.log_softmax(2) * context.one_hot_tokens(TOKENS)).sum_each_row()
    }
}

fn palindromes(count: usize, rng: &mut Rng) -> Sequences {
    Sequences::of_tokens((0..count).map(|_| {
        let half = [(); LENGTH / 2].map(|()| rng.choose(1, TOKENS)[0]);
        Vec::from_iter(half.into_iter().chain(half.into_iter().rev()))
    }))
}

fn main() -> Result<()> {
    let rng = &mut Rng::seeded(0);
    let (train, test) = (palindromes(8192, rng), palindromes(512, rng));
    let (mut model, mut adam) = (Transformer::new(&mut Init::new(rng))?, Adam::new(3e-3));
    for (_, mut context) in train.batches(32, rng) {
        adam.step(&mut model, |model| model.nll(&mut context))?;
    }
    let (_, mut context) = test.batches(512, rng).next().expect("one batch");
    let nll = model.nll(&mut context).mean().item();
    let entropy = (LENGTH / 2) as f64 * (TOKENS as f64).ln();
    println!("NLL {nll:.2}, where the entropy is {entropy:.2} and chance is {:.2}", 2.0 * entropy);
    // A model that could see ahead would fall below the entropy.
    assert!(entropy - 0.05 < nll && nll < entropy + 0.5);
    Ok(())
}

#[test]
fn it_learns_to_mirror() {
    main().unwrap();
}
