//! The pipeline, through the public interface.

mod budgets;
mod damage;
mod images;
mod labels;
mod linked;
mod models;
mod people;
mod ranks;
mod report;
mod sense;
mod sequences;
mod speech;
mod stored;
mod tables;
mod text;
mod translation;
mod uses;

use dgm::Overrides;
use dgm::catalogue::Entry;

/// Short chains, few layers and little pretraining, for a model that has them.
fn quick(entry: &Entry) -> Overrides {
    let [own, _] = entry.settings().unwrap();
    let short = [
        ("temperatures", "20"),
        ("pretrain", "2"),
        ("joint", "1"),
        ("layers", "2"),
        ("sample_steps", "4"),
        ("path_steps", "3"),
        ("members", "2"),
    ];
    let known =
        short.into_iter().filter(|(name, _)| own.iter().any(|setting| setting.name == *name));
    known.fold(Overrides::default(), |all, (name, value)| all.set(name, value))
}

/// Whether it learns from any number of rows, and draws new ones. `translation.rs` tests the others.
fn is_of_rows(entry: &&Entry) -> bool {
    entry.can.contains(&"sample") && entry.name != "singan"
}
