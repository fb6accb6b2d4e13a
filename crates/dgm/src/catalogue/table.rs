//! The default model of tables, and its sizes.

use dgm_ar::TableConfig;
use dgm_core::TrainSettings;
use dgm_core::marginal::{Marginal, Values};

use super::DataKind::{Binary, Real, Table};
use super::{DataStatistics, Entry, Family, Preprocessing, Profile};
use crate::recipe;

pub(super) fn entry() -> Entry {
    let about = "Any-order network for tables, which predicts any cells from any others";
    Profile::new(Family::Ar, &[Table, Real, Binary], Preprocessing::Table).entry(
        "table",
        about,
        recipe!(config, training),
    )
}

/// Multiply-adds in the forward passes of a whole run: about a minute on two cores.
const TRAINING_WORK: usize = 1_100_000_000_000;
const MOST_EPOCHS: usize = 330;
const LEAST_STEPS: usize = 1000;

/// Few rows are fitted best by an ensemble of small networks, and many by one large one.
fn config(data: &DataStatistics) -> TableConfig {
    let mut config = TableConfig::new(data.marginals.clone(), data.linked_gaps.clone());
    config.links.clone_from(&data.links);
    let bins = if data.width <= 32 { 32 } else { 8 };
    let config = match data.rows {
        ..600 => config.hidden(64).members(10).folds(10).components(4).bins(2).dropout(0.2),
        600..2500 => config.hidden(96).members(5).folds(10).components(4).bins(8).dropout(0.2),
        2500..8000 => config.hidden(128).members(6).folds(20).components(4).bins(bins).dropout(0.1),
        _ => config.hidden(192).folds(20).bins(bins),
    };
    // Every member pays for every column, so a wide table gets fewer.
    let members = (config.members * 100 / data.width).max(2).min(config.members);
    let config = config.members(members);
    // Each order takes a pass for each column. A large table must be quick to score.
    let work_of_a_row = if data.rows > 100_000 { 4_000_000 } else { 24_000_000 };
    let orders = (work_of_a_row / (data.width * trunk(&config))).min(12) / config.members;
    let hidden = data.affordable(config.hidden);
    config.orders(orders.max(1)).hidden(hidden)
}

/// The weights between a member's first layer and its last.
fn trunk(config: &TableConfig) -> usize {
    2 * config.blocks * config.hidden * config.hidden
}

fn training(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let (config, batch) = (config(data), if data.rows < 2500 { 128 } else { 256 });
    let ends = |marginal: &Marginal| match &marginal.values {
        Values::Levels(levels) => 2 * levels.len().min(256),
        Values::Numbers(_) => 3 + config.bins + 3 * config.components,
    };
    let weights = config.members
        * (trunk(&config) + config.hidden * data.marginals.iter().map(ends).sum::<usize>());
    let affordable =
        if data.seconds.is_some() { usize::MAX } else { TRAINING_WORK / (batch * weights) };
    let steps = (MOST_EPOCHS * data.rows.div_ceil(batch)).min(affordable).max(LEAST_STEPS);
    let weight_decay = if data.rows < 2500 { 0.4 } else { 0.1 };
    // An ensemble has many weights, but each member uses only its own, so shards pay.
    settings
        .shards(if config.members > 1 { 2 } else { 0 })
        .batch(batch)
        .steps(steps as u64)
        .weight_decay(weight_decay)
        .validate_every(steps.min(20_000) as u64 / 25)
        .patience(8)
}
