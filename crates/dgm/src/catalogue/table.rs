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

/// The work of a whole run, in multiply-adds of forward passes: about 25 seconds on two cores. One large network gets
/// through more in that time than an ensemble of small ones.
const TRAINING_WORK: usize = 300_000_000_000;
const LARGE_WORK: usize = 450_000_000_000;
const MANY_ROWS: usize = 8000;
const WORK_A_SECOND: f64 = 1.8e10;
/// That of a table of few rows, which is wanted at once.
const QUICK_WORK: usize = 16_000_000_000;
const FEW_ROWS: usize = 500;
/// Coding a cell and finding its loss take as long as so many multiply-adds.
const WORK_OF_A_CELL: usize = 2300;
const MOST_EPOCHS: usize = 600;
const LEAST_STEPS: usize = 300;
/// The steps of sequences are much alike, and are soon learned by heart. Time beyond so many epochs goes to more members.
const EPOCHS_OF_SEQUENCES: usize = 100;
const MOST_MEMBERS: usize = 10;

/// Whether there are too few rows for each column to learn much more than a linear model.
fn is_scarce(data: &DataStatistics) -> bool {
    data.rows < 30 * data.width
}

/// Few rows are fitted best by an ensemble of small networks, and many by one large one.
fn config(data: &DataStatistics) -> TableConfig {
    let mut config = TableConfig::new(data.marginals.clone(), data.linked_gaps.clone());
    (config.links, config.conditions) = (data.links.clone(), data.conditions);
    config.linked = data.linked.iter().map(self::config).collect();
    let config = config
        .gated(true)
        .embed_rare(true)
        .show_clusters(true)
        .in_order(0.4)
        .orders(1)
        .blocks(3)
        .components(4);
    if are_many_steps(data) {
        return of_steps(data, config);
    }
    let (bins, fine_bins) = if data.marginals.len() <= 16 { (16, 40) } else { (4, 8) };
    // Normal components pass over the noise in a small table's marginals, but also over the detail in a large one's.
    let config = match data.rows {
        ..FEW_ROWS => config.hidden(32).blocks(1).members(10).bins(2).normals(2).dropout(0.1),
        FEW_ROWS..1200 => config.hidden(48).blocks(2).members(5).bins(4).normals(2).dropout(0.1),
        1200..MANY_ROWS => {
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
    let levels =
        data.marginals.iter().filter(|own| matches!(own.values, Values::Levels(_))).count();
    let config = config.show_values(levels > 0 && data.rows >= MANY_ROWS);
    // Categories hold less to learn than numbers do, and one network would spend its time learning them by heart.
    let is_coarse = data.rows >= MANY_ROWS && 2 * levels >= data.width;
    let members = config.members.max(1 + usize::from(is_coarse));
    // Every member pays for every column, so a wide table gets fewer.
    let members = (members * 100 / data.width).max(2).min(members);
    let config = config.members(members);
    let hidden = data.affordable(config.hidden);
    config.hidden(hidden)
}

fn are_many_steps(data: &DataStatistics) -> bool {
    data.conditions > 0 && data.rows >= 1200
}

fn of_steps(data: &DataStatistics, config: TableConfig) -> TableConfig {
    let config = config.in_order(0.7).folds(20).normals(1);
    let config = match data.rows {
        ..MANY_ROWS => config.hidden(64).blocks(2).bins(4).dropout(0.3),
        MANY_ROWS..40_000 if data.width > 32 => {
            config.hidden(128).blocks(2).bins(4).dropout(0.3).in_order(0.3).orders(2)
        }
        MANY_ROWS..40_000 if data.are_series => config.hidden(64).blocks(2).bins(4).dropout(0.2),
        MANY_ROWS..40_000 => config.hidden(96).blocks(2).bins(12).components(8).dropout(0.1),
        _ => config.hidden(128).bins(12).components(8),
    };
    let work = data.seconds.map_or(TRAINING_WORK, |seconds| (seconds * WORK_A_SECOND) as usize);
    let members = work / (EPOCHS_OF_SEQUENCES * data.rows * work_of_a_row(&config));
    config.members(members.clamp(1, MOST_MEMBERS))
}

/// The work of passing one row through every member.
fn work_of_a_row(config: &TableConfig) -> usize {
    let ends = |(index, marginal): (usize, &Marginal)| {
        let is_drawn = usize::from(!config.links.get(index).is_some_and(|own| own.is_given));
        match &marginal.values {
            Values::Levels(levels) => (1 + is_drawn) * levels.len().min(256),
            Values::Numbers(numbers) => {
                3 + config.bins
                    + numbers.edges().len()
                    + is_drawn * (3 * config.components + numbers.edges().len())
            }
        }
    };
    let ends = config.columns.iter().enumerate().map(ends).sum::<usize>();
    let units = 2 * config.blocks * config.hidden + config.conditions + ends;
    config.members * (units * config.hidden + WORK_OF_A_CELL * config.columns.len())
}

fn training(data: &DataStatistics, settings: TrainSettings) -> TrainSettings {
    let (config, batch) = (config(data), if data.rows < 1200 { 128 } else { 512 });
    let rows = data.rows + data.linked.iter().map(|other| other.rows).sum::<usize>();
    let (batches, work) = (
        rows.div_ceil(batch).max(1),
        match rows {
            ..FEW_ROWS => QUICK_WORK,
            MANY_ROWS.. if data.conditions == 0 => LARGE_WORK,
            _ => TRAINING_WORK,
        },
    );
    let of_linked = data
        .linked
        .iter()
        .zip(&config.linked)
        .map(|(data, config)| data.rows * work_of_a_row(config));
    let work_of_a_step =
        (data.rows * work_of_a_row(&config) + of_linked.sum::<usize>()).div_ceil(batches).max(1);
    let affordable = if data.seconds.is_some() { usize::MAX } else { work / work_of_a_step };
    let epochs = if are_many_steps(data) && config.dropout > 0.0 {
        EPOCHS_OF_SEQUENCES
    } else {
        MOST_EPOCHS
    };
    let steps = (epochs * batches).min(affordable).max(LEAST_STEPS);
    // With few rows, whitening fits the noise first.
    let settings = match data.rows {
        ..FEW_ROWS => settings.learning_rate(6e-3).weight_decay(0.12),
        _ if are_many_steps(data) && config.dropout > 0.1 => {
            settings.optimiser(Optimiser::Kron).learning_rate(5e-3).weight_decay(0.3)
        }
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
