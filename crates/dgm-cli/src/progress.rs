//! Showing how long work goes: a bar on a terminal, and an occasional line elsewhere.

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

    fn is_due(&mut self) -> bool {
        let interval = Duration::from_millis(if self.bar.is_some() { 100 } else { 10_000 });
        let is_due = self.shown.elapsed() >= interval;
        if is_due {
            self.shown = Instant::now();
        }
        is_due
    }

    pub fn show_fraction(&mut self, label: &str, fraction: f64) {
        if self.is_due() {
            let percent = self.bar.is_none().then(|| format!(": {:.0}%", 100.0 * fraction));
            self.draw(format!("{label}{}", percent.unwrap_or_default()), Some(fraction));
        }
    }

    pub fn show(&mut self, label: &str, progress: &Progress) {
        if !self.is_due() {
            return;
        }
        let stage = progress
            .pretraining
            .map_or(String::new(), |stage| format!("pretraining {}, ", stage + 1));
        let mut text = format!("{label}: {stage}epoch {:.1}", progress.epochs);
        // The first validation is of the untrained model, which says nothing of how long work goes.
        if let [_, .., latest] = progress.validations {
            text += &format!(", validation {} {:.4}", progress.validation_name, latest.loss);
        }
        text.extend(progress.training().map(|(name, mean)| format!(", {name} {mean:.3}")));
        self.draw(text, progress.fraction);
    }

    fn draw(&self, text: String, fraction: Option<f64>) {
        let Some(bar) = &self.bar else { return self.console.note(text) };
        let template = if fraction.is_some() {
            "{bar:24} {percent:>3}% {wide_msg}"
        } else {
            "{spinner} {elapsed} {wide_msg}"
        };
        bar.set_style(ProgressStyle::with_template(template).expect("a sound template"));
        bar.set_position((fraction.unwrap_or(0.0) * TICKS) as u64);
        bar.set_message(text);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
