//! `dgm models`.

use anyhow::Result;
use dgm::{Setting, catalogue};
use serde_json::json;

use crate::console::{Console, plain, table};

pub fn list(console: Console) -> Result<()> {
    const COLUMNS: [&str; 5] = ["name", "family", "data", "likelihood", "about"];
    let entries = catalogue::all();
    let rows = entries.iter().map(|entry| COLUMNS.map(|key| plain(&json!(entry)[key])));
    console.result(&json!(entries), &table([COLUMNS.map(String::from)].into_iter().chain(rows)))
}

pub fn describe(console: Console, name: &str) -> Result<()> {
    let entry = catalogue::find(name)?;
    let ([own, trainer], images) = (entry.settings()?, entry.image_settings());
    let rows = |settings: &[Setting]| {
        table(settings.iter().map(|s| [format!("  {}", s.name), plain(&s.value), s.help.into()]))
    };
    let images =
        if images.is_empty() { String::new() } else { format!("Images\n{}\n", rows(&images)) };
    let text = format!(
        "{name}: {}\n\nModel\n{}\nTrainer\n{}\n{images}These defaults are for 50,000 rows of 784 columns; they adapt to the data and to --time.\n",
        entry.about,
        rows(&own),
        rows(&trainer),
    );
    console.result(&entry.describe()?, &text)
}
