//! The models of text and of other sequences, from every family.

use dgm_adversarial::SeqGanConfig;
use dgm_ar::TransformerConfig;
use dgm_core::language::Tokens;
use dgm_core::{Kind, Support, TrainSettings};
use dgm_energy::{DbnHmmConfig, RecurrentRbmConfig};
use dgm_latent::{SentenceVae, SentenceVaeConfig};

use super::DataKind::{Audio, Sequence, Text};
use super::{
    DataStatistics, Entry, Family, LabelUse, NormalCodes, Preprocessing, Profile, decayed,
};
use crate::codec::LONGEST_CLIP;
use crate::recipe;

/// With no time budget, sizes and steps are chosen as for one of this many seconds.
const USUAL_SECONDS: f64 = 600.0;
/// The weights that two cores train on one character in a second.
const WEIGHTS_A_SECOND: f64 = 1.4e10;
/// Each weight should get at least this many characters of training.
const CHARACTERS_A_WEIGHT: f64 = 5.0;
/// The channels, the layers and the characters in a batch, of transformers from small to large.
const TRANSFORMERS: [[usize; 3]; 5] =
    [[32, 2, 512], [64, 2, 1024], [96, 3, 2048], [128, 4, 4096], [192, 5, 4096]];
/// The characters in a batch of an LSTM.
const LSTM_BATCH: usize = 1024;
/// The rollouts of one of SeqGAN's batches make about this many characters at most.
const ROLLOUT_CHARACTERS: f64 = 60_000.0;
/// A batch has no more logits than this, whatever the alphabet.
const MOST_LOGITS: usize = 1 << 22;

pub(super) fn entries() -> Vec<Entry> {
    let steps = Profile::new(Family::Energy, &[Sequence], Preprocessing::Bits);
    let steps = steps.approximates(Kind::Estimate).samples_slowly();
    vec![
        steps.entry(
            "rtrbm",
            "RBM of each step of a sequence, given the means of its hidden units at the step before",
            recipe!(|data| recurrent_rbm(data).state(0), decayed),
        ),
        steps.entry(
            "rnn-rbm",
            "RBM of each step of a sequence, whose biases come from a recurrent network",
            recipe!(recurrent_rbm, decayed),
        ),
        Profile::new(Family::Energy, &[Audio], Preprocessing::LogMel).labels(LabelUse::Classify).entry(
            "dbn-hmm",
            "Recogniser of spoken words: a deep belief net predicts the states of hidden Markov models",
            recipe!(|data| DbnHmmConfig::new(data.width, LONGEST_CLIP, data.classes.max(1))),
        ),
        Profile::new(Family::Ar, &[Text], Preprocessing::Text).entry(
            "transformer",
            "Causal transformer over characters, with cached sampling; the default for text",
            recipe!(transformer, transformer_training),
        ),
        Profile::new(Family::Latent, &[Text], Preprocessing::Lines).entry(
            "sentence-vae",
            "VAE of lines of text, with LSTMs, KL annealing and word dropout",
            recipe!(sentence_vae, |data, settings| paced(data, settings, LSTM_BATCH, lstm_cost(data))),
        ),
        Profile::new(Family::Adversarial, &[Text], Preprocessing::Lines).entry(
            "seqgan",
            "GAN of lines of text, pretrained and then rewarded through rollouts",
            recipe!(seqgan, seqgan_training),
        ),
    ]
}

fn recurrent_rbm(data: &DataStatistics) -> RecurrentRbmConfig {
    let units = data.units(2, 16, 500);
    RecurrentRbmConfig::new(data.width).hidden(units).state(units)
}

fn tokens(data: &DataStatistics) -> Tokens {
    let vocabulary = if let Support::Levels(count) = data.support { count } else { 0 };
    match data.longest_line {
        Some(_) => Tokens::lines(vocabulary, data.width),
        None => Tokens::stream(vocabulary, data.width),
    }
}

/// How many characters the budget trains so many `weights` on.
fn affordable_characters(data: &DataStatistics, weights: usize) -> f64 {
    data.seconds.unwrap_or(USUAL_SECONDS) * WEIGHTS_A_SECOND / weights as f64
}

/// Batches of about so many `characters`, and as many steps as the usual budget pays for if there is no other.
fn paced(
    data: &DataStatistics,
    settings: TrainSettings,
    characters: usize,
    weights: usize,
) -> TrainSettings {
    let characters = characters.min(MOST_LOGITS / tokens(data).symbols());
    let steps =
        data.seconds.map_or(affordable_characters(data, weights) as u64 / characters as u64, |_| 0);
    let batch = (characters * data.rows).div_ceil(data.characters);
    settings.batch(batch).shards((characters / 512).max(2)).steps(steps).validate_every(30)
}

/// The largest size that the budget can train and the text can fill, and its weights.
fn transformer_size(data: &DataStatistics) -> ([usize; 3], usize) {
    let sized = TRANSFORMERS.map(|size @ [channels, layers, _]| {
        (size, (12 * channels * layers + tokens(data).outputs()) * channels)
    });
    let suits = |&(_, weights): &(_, usize)| {
        weights <= 2 * data.characters
            && affordable_characters(data, weights) >= CHARACTERS_A_WEIGHT * weights as f64
    };
    sized.into_iter().rfind(suits).unwrap_or(sized[0])
}

fn transformer(data: &DataStatistics) -> TransformerConfig {
    let ([channels, layers, _], weights) = transformer_size(data);
    let dropout = match affordable_characters(data, weights) / data.characters as f64 {
        _ if data.characters > 2 * weights => 0.0,
        ..5.0 => 0.0,
        ..30.0 => 0.1,
        _ => 0.2,
    };
    let config = TransformerConfig::new(tokens(data));
    // A window must be longer than the span, for the model to learn to do without the start of the text.
    let half_a_window = data.characters.div_ceil(2 * data.rows);
    let span = data.longest_line.map_or(config.span.min(half_a_window), |_| config.span);
    config
        .channels(channels)
        .layers(layers)
        .heads((channels / 32).max(2))
        .span(span)
        .dropout(dropout)
}

fn transformer_training(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let ([_, _, characters], weights) = transformer_size(data);
    paced(data, settings, characters, weights)
}

fn mean_length(data: &DataStatistics) -> f64 {
    data.characters as f64 / data.rows as f64
}

/// An LSTM has about 4 × units² weights, which the text must fill and the budget train.
fn lstm_units(data: &DataStatistics) -> usize {
    let affordable = (affordable_characters(data, 1) / (20.0 * CHARACTERS_A_WEIGHT)).sqrt();
    (((data.characters as f64).min(affordable) / 4.0).sqrt() as usize)
        .next_multiple_of(32)
        .clamp(32, 256)
}

/// The weights of a transformer that would take as long as such an LSTM does.
fn lstm_cost(data: &DataStatistics) -> usize {
    let units = lstm_units(data);
    (8 * (units + 64) + tokens(data).outputs()) * units
}

/// The steps that the budget pays for, or those of so many `epochs` if they are fewer.
fn lstm_steps(data: &DataStatistics, epochs: usize) -> f64 {
    affordable_characters(data, lstm_cost(data)).min((epochs * data.characters) as f64)
        / LSTM_BATCH as f64
}

fn sentence_vae(data: &DataStatistics) -> SentenceVaeConfig {
    let (config, units) = (SentenceVaeConfig::new(tokens(data)), lstm_units(data));
    // A short line has too few nats to give the code its usual share.
    let free_bits = config.free_bits.min((mean_length(data) / 3.0).round());
    let config =
        config.units(units).encoder_units((units / 3).next_multiple_of(32)).free_bits(free_bits);
    config.kl_warmup(lstm_steps(data, 50) as u64 / 5).length(2 * data.longest_line.unwrap_or(1))
}

impl NormalCodes for SentenceVae {}

fn seqgan(data: &DataStatistics) -> SeqGanConfig {
    let config = SeqGanConfig::new(tokens(data)).units(lstm_units(data));
    let epochs = |steps: f64| (steps * LSTM_BATCH as f64 / data.characters as f64).ceil() as u64;
    let config =
        config.pretrain(epochs(lstm_steps(data, 80) / 4.0)).critic_pretrain(epochs(100.0).min(10));
    // A sample that is cut there is longer than any real line, and so is easily told from one.
    config.length(data.longest_line.unwrap_or(0) + 1)
}

fn seqgan_training(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let of_a_line = seqgan(data).rollouts as f64 * mean_length(data).powi(2) / 2.0;
    let most = (ROLLOUT_CHARACTERS / of_a_line)
        .min((MOST_LOGITS / tokens(data).symbols()) as f64 / mean_length(data));
    let batch = settings.batch.min(most as usize).max(2);
    settings.batch(batch)
}
