//! The default model of tables, and its sizes.

use dgm_ar::TableConfig;
use dgm_core::TrainSettings;
use dgm_core::marginal::{Marginal, Values};
use dgm_core::train::Optimiser;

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

/// The work of a whole run, in multiply-adds of forward passes: about 20 seconds on two cores.
const TRAINING_WORK: usize = 300_000_000_000;
/// That of a table of few rows, which is wanted at once.
const QUICK_WORK: usize = 16_000_000_000;
const FEW_ROWS: usize = 500;
/// Coding a cell and finding its loss take as long as so many multiply-adds.
const WORK_OF_A_CELL: usize = 2300;
const MOST_EPOCHS: usize = 600;
const LEAST_STEPS: usize = 300;

/// Whether there are too few rows for each column to learn much more than a linear model.
fn is_scarce(data: &DataStatistics) -> bool {
    data.rows < 30 * data.width
}

/// Few rows are fitted best by an ensemble of small networks, and many by one large one.
fn config(data: &DataStatistics) -> TableConfig {
    let mut config = TableConfig::new(data.marginals.clone(), data.linked_gaps.clone());
    config.links.clone_from(&data.links);
    let config = config
        .gated(true)
        .embed_rare(true)
        .show_clusters(true)
        .in_order(0.4)
        .orders(1)
        .blocks(3)
        .components(4);
    let (bins, fine_bins) = if data.width <= 16 { (16, 40) } else { (4, 8) };
    // Normal components pass over the noise in a small table's marginals, but also over the detail in a large one's.
    let config = match data.rows {
        ..FEW_ROWS => config.hidden(32).blocks(1).members(10).bins(2).normals(2).dropout(0.1),
        FEW_ROWS..1200 => config.hidden(48).blocks(2).members(5).bins(4).normals(2).dropout(0.1),
        1200..8000 => {
            // Averaging pays while each member can still be trained in full, which a wide table does not allow.
            let members = (64 / data.width).clamp(2, 4);
            let (hidden, dropout) = if members > 2 { (64, 0.1) } else { (80, 0.05) };
            config.members(members).hidden(hidden).dropout(dropout).folds(16).bins(bins).normals(2)
        }
        _ => config.hidden(128).folds(20).components(8).bins(fine_bins).normals(1).in_order(0.5),
    };
    let config = if is_scarce(data) && data.rows >= FEW_ROWS {
        config.blocks(1).dropout(0.5)
    } else {
        config
    };
    // It takes many rows to learn what each value of a number says of a category.
    let has_levels = data.marginals.iter().any(|own| matches!(own.values, Values::Levels(_)));
    let config = config.show_values(has_levels && data.rows >= 8000);
    // Every member pays for every column, so a wide table gets fewer.
    let members = (config.members * 100 / data.width).max(2).min(config.members);
    let config = config.members(members);
    let hidden = data.affordable(config.hidden);
    config.hidden(hidden)
}

/// The work of passing one row through every member.
fn work_of_a_row(config: &TableConfig) -> usize {
    let ends = |marginal: &Marginal| match &marginal.values {
        Values::Levels(levels) => 2 * levels.len().min(256),
        Values::Numbers(numbers) => {
            3 + config.bins + 3 * config.components + 2 * numbers.edges().len()
        }
    };
    let units = 2 * config.blocks * config.hidden + config.columns.iter().map(ends).sum::<usize>();
    config.members * (units * config.hidden + WORK_OF_A_CELL * config.columns.len())
}

fn training(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let (config, batch) = (config(data), if data.rows < 1200 { 128 } else { 512 });
    let (batches, work) = (
        data.rows.div_ceil(batch).max(1),
        if data.rows < FEW_ROWS { QUICK_WORK } else { TRAINING_WORK },
    );
    let work_of_a_step = data.rows.div_ceil(batches).max(1) * work_of_a_row(&config);
    let affordable = if data.seconds.is_some() { usize::MAX } else { work / work_of_a_step };
    let steps = (MOST_EPOCHS * batches).min(affordable).max(LEAST_STEPS);
    // With few rows, whitening fits the noise first.
    let settings = match data.rows {
        ..FEW_ROWS => settings.learning_rate(6e-3).weight_decay(0.12),
        _ if is_scarce(data) => settings.learning_rate(5e-3).weight_decay(0.3),
        _ => settings.optimiser(Optimiser::Kron).learning_rate(5e-3).weight_decay(0.12),
    };
    // An ensemble has many weights, but each member uses only its own, so shards pay.
    settings
        .shards(if config.members > 1 { 2 } else { 0 })
        .batch(batch)
        .steps(steps as u64)
        .adaptive_decay(true)
        .validate_every(steps.min(20_000) as u64 / 32)
        .patience(12)
}
