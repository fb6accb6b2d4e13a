//! Showing how training goes: a bar on a terminal, and an occasional line elsewhere.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use dgm::core::train::Progress;
use indicatif::{ProgressBar, ProgressStyle};

use crate::console::Console;

const TICKS: f64 = 1000.0;

pub struct Meter {
    console: Console,
    bar: Option<ProgressBar>,
    shown: Instant,
}

impl Meter {
    pub fn new(console: Console) -> Self {
        let bar =
            (!console.quiet && io::stderr().is_terminal()).then(|| ProgressBar::new(TICKS as u64));
        Self { console, bar, shown: Instant::now() }
    }

    pub fn show(&mut self, label: &str, progress: &Progress) {
        if self.shown.elapsed()
            < Duration::from_millis(if self.bar.is_some() { 100 } else { 10_000 })
        {
            return;
        }
        self.shown = Instant::now();
        let stage = progress
            .pretraining
            .map_or(String::new(), |stage| format!("pretraining {}, ", stage + 1));
        let mut text = format!("{label}: {stage}epoch {:.1}", progress.epochs);
        // The first validation is of the untrained model, which says nothing of how training goes.
        if let [_, .., latest] = progress.validations {
            text += &format!(", validation {} {:.4}", progress.validation_name, latest.loss);
        }
        text.extend(progress.training().map(|(name, mean)| format!(", {name} {mean:.3}")));
        let Some(bar) = &self.bar else { return self.console.note(text) };
        let template = if progress.fraction.is_some() {
            "{bar:24} {percent:>3}% {wide_msg}"
        } else {
            "{spinner} {elapsed} {wide_msg}"
        };
        bar.set_style(ProgressStyle::with_template(template).expect("a sound template"));
        bar.set_position((progress.fraction.unwrap_or(0.0) * TICKS) as u64);
        bar.set_message(text);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
