//! The models that can be asked for by name.
//!
//! Each is an [`Entry`]: a [`Profile`] of the data that it takes, and a [`recipe!`](crate::recipe) for its settings.
//! [`register`] adds one of your own, which every job then serves.

mod adversarial;
mod autoregressive;
mod diffusion;
mod energy;
mod entry;
mod flows;
mod images;
mod latent;
mod recipe;
mod sequences;
mod settings;
mod statistics;
mod table;
pub mod wired;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use dgm_data::{Data, TextMode};

pub use entry::{Entry, Family, Profile};
#[doc(hidden)]
pub use recipe::Defaults;
pub use recipe::Recipe;
pub(crate) use settings::to_json;
pub use settings::{Overrides, Setting};
pub use statistics::DataStatistics;
use statistics::{decayed, regularised};

pub use crate::codec::{
    DataKind, Generative, LabelUse, NormalCodes, OwnFigures, OwnMetrics, Pairing, Preprocessing,
    SampleSequences, SampleSized, SequenceDensity, Variational,
};
#[doc(hidden)]
pub use crate::codec::{Lacks, Probe};
use crate::{Error, Result};

/// A fitted model borrows its entry, so no list is ever freed.
fn registry() -> MutexGuard<'static, &'static [Entry]> {
    static ENTRIES: LazyLock<Mutex<&[Entry]>> = LazyLock::new(|| {
        let families = [
            energy::entries,
            autoregressive::entries,
            flows::entries,
            latent::entries,
            adversarial::entries,
            images::entries,
            diffusion::entries,
            sequences::entries,
        ];
        Mutex::new(Vec::from_iter(families.iter().flat_map(|entries| entries())).leak())
    });
    ENTRIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Every model: ours, and then those that have been [registered](register).
pub fn all() -> &'static [Entry] {
    *registry()
}

/// Adds a model for the rest of this process. Its files open in any program that has registered it.
pub fn register(entry: Entry) -> Result<()> {
    let mut entries = registry();
    if entries.iter().any(|other| other.name == entry.name) {
        return Err(Error::Request(format!("there is already a model `{}`", entry.name)));
    }
    *entries = [*entries, &[entry]].concat().leak();
    Ok(())
}

/// The model called `name`.
pub fn find(name: &str) -> Result<&'static Entry> {
    let known = || all().iter().map(|entry| entry.name).collect();
    let unknown = || Error::Unknown { what: "model", name: name.into(), known: known() };
    all().iter().find(|entry| entry.name == name).ok_or_else(unknown)
}

/// A `table` takes a pass for each column, so plain numbers go to another model past this many.
const WIDEST_TABLE: usize = 128;

/// Whether most columns are of one-hot groups, and are few enough for a `table` once each group is one.
fn is_one_hot(data: &Data) -> bool {
    let groups = dgm_table::one_hot_groups(
        &data.select_rows(&dgm_core::Rng::seeded(0).choose(1024, data.rows())),
    );
    let bits = groups.iter().map(|(places, _)| places.len()).sum::<usize>();
    2 * bits > data.width() && data.width() - bits + groups.len() <= WIDEST_TABLE
}

/// The model that suits `data` when none is asked for.
pub fn default_for(data: &Data, binarize: bool) -> &'static Entry {
    let name = match data.grey_levels() {
        _ if data.schema().sample_rate.is_some() => "wavenet",
        _ if data.text().is_some() => "transformer",
        _ if !data.children().is_empty() => "table",
        Some(3..) if data.schema().image.is_some() && !binarize => "flow-matching",
        _ if !data.is_plain() && !binarize => "table",
        Some(2) if !binarize && data.schema().image.is_none() && is_one_hot(data) => "table",
        Some(2) => "made",
        _ if binarize || data.schema().image.is_some() => "made",
        _ if data.width() > WIDEST_TABLE && !is_one_hot(data) => "made",
        _ => "table",
    };
    find(name).expect("a name in the catalogue")
}

/// The model that suits `data` if its rows are the steps of sequences. `conditional-rbm` takes bits that come a sequence at a time.
pub fn default_for_sequences(data: &Data, binarize: bool) -> &'static Entry {
    let are_bits = binarize || data.is_plain() && data.grey_levels() == Some(2);
    let is_in_order = || data.sequence_numbers().is_ok_and(|numbers| numbers.is_sorted());
    find(if are_bits && is_in_order() { "conditional-rbm" } else { "table" })
        .expect("a name in the catalogue")
}

/// The models that are compared on `data` when none are asked for.
pub(crate) fn rivals_for(data: &Data, are_steps: bool) -> &'static [&'static str] {
    match if are_steps { default_for_sequences(data, false) } else { default_for(data, false) }.name
    {
        "conditional-rbm" => &["table", "conditional-rbm", "rnn-rbm"],
        _ if are_steps || !data.children().is_empty() => &["table"],
        "transformer" if data.schema().text == Some(TextMode::Whole) => &["transformer"],
        "transformer" => &["transformer", "sentence-vae"],
        "table" => &["table", "made", "nsf", "vae"],
        "flow-matching" => &["flow-matching", "pixelcnn", "made", "vae"],
        _ if data.grey_levels() == Some(2) => &["made", "nade", "rbm", "vae"],
        _ => &["made", "maf", "vae"],
    }
}

/// The names of the `wanted` models, as a list for a message.
pub fn names(wanted: impl Fn(&Entry) -> bool) -> String {
    Vec::from_iter(all().iter().filter(|entry| wanted(entry)).map(|entry| entry.name)).join(", ")
}
