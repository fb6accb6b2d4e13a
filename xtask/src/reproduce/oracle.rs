//! SeqGAN's synthetic task, whose true distribution is an LSTM with standard normal weights (Yu and others, 2017).

use anyhow::{Context, Result};
use dgm::adversarial::{SeqGan, SeqGanConfig};
use dgm::core::language::Tokens;
use dgm::core::laws;
use dgm::data::TextMode;
use dgm::prelude::*;
use dgm::{Data, Fit, Fitted, Overrides, Sampling};

use super::data::Splits;
use super::measure::Figure;

const LENGTH: usize = 20;
const LINES: usize = 12_000;
const SAMPLES: usize = 5000;
/// Tokens are written as the characters from this one on.
const FIRST: usize = 0x4E00;

fn oracle() -> Result<SeqGan> {
    let rng = &mut Rng::seeded(0);
    let mut oracle =
        SeqGanConfig::new(Tokens::stream(5000, LENGTH)).embedding(32).units(32).build(rng)?;
    laws::randomise(&mut oracle, 1.0, rng);
    Ok(oracle)
}

pub fn lines() -> Result<Data> {
    let drawn = oracle()?.sample_sequences(LINES, None, &mut Rng::seeded(1))?;
    let spell = |tokens: &Vec<usize>| {
        String::from_iter(tokens.iter().filter_map(|token| char::from_u32((FIRST + token) as u32)))
    };
    Ok(Data::from_text("@oracle", TextMode::Lines, drawn.tokens().iter().map(spell))?)
}

/// The oracle's NLL of a token of the model's samples, and the model's of a token of the test lines.
fn both_ways(fitted: &Fitted, test: &Data) -> Result<[f64; 2]> {
    let samples = fitted.sample_with(SAMPLES, &Sampling::default().length(LENGTH), 0)?;
    let tokens =
        |line: &str| Vec::from_iter(line.chars().map(|character| character as usize - FIRST));
    let samples =
        Sequences::of_tokens(samples.text().context("it is not text")?.rows().map(tokens));
    let count: usize = samples.tokens().iter().map(Vec::len).sum();
    let of_samples = oracle()?.nll(&samples)? * SAMPLES as f64 / count as f64;
    Ok([of_samples, fitted.score(test, None)?.nll() / LENGTH as f64])
}

/// How much better than its own pretrained generator `fitted` is, by the oracle. That one is trained again with its `settings`.
pub fn gain(fitted: &Fitted, splits: &Splits, settings: Overrides, floor: f64) -> Result<Figure> {
    let settings =
        settings.set("critic_pretrain", "0").set("generator_rate", "0").set("steps", "1");
    let fit =
        Fit::new(&splits.train).valid(splits.valid.as_ref()).model("seqgan").settings(settings);
    let [before, held_out_before] =
        both_ways(&fit.seed(fitted.info().seed).run()?.0, &splits.test)?;
    let [after, held_out] = both_ways(fitted, &splits.test)?;
    let text = format!(
        "{:.2} ↑: oracle {before:.2} → {after:.2}; held-out {held_out_before:.2} → {held_out:.2}",
        before - after
    );
    Ok(Figure { rank: after - before, text, meets_floor: before - after >= floor })
}
