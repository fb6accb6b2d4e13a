//! Showing how long work goes: a bar on a terminal, and an occasional line elsewhere.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use dgm::core::observe_passes;
use dgm::core::train::Progress;
use indicatif::{ProgressBar, ProgressStyle};

use crate::console::Console;

const TICKS: f64 = 1000.0;
/// How often a job that says nothing of itself is looked at.
const GLANCE: Duration = Duration::from_millis(500);

pub struct Meter {
    console: Console,
    bar: Option<ProgressBar>,
    shown: Instant,
    /// When the present work was first seen, and the fraction of it that was done.
    first_seen: Option<(Instant, f64)>,
}

impl Meter {
    pub fn new(console: Console) -> Self {
        let bar =
            (!console.quiet && io::stderr().is_terminal()).then(|| ProgressBar::new(TICKS as u64));
        Self { console, bar, shown: Instant::now(), first_seen: None }
    }

    /// A function that any thread may tell what fraction of the work is done.
    pub fn observer(console: Console, label: &str) -> impl Fn(f64) + Sync {
        let meter = Mutex::new(Self::new(console));
        move |fraction| {
            // No thread waits for another to show much the same figure.
            if let Ok(mut meter) = meter.try_lock() {
                meter.show_fraction(label, fraction);
            }
        }
    }

    /// The time left at the pace so far. A fraction that has fallen is of new work.
    fn time_left(&mut self, fraction: Option<f64>) -> Option<Duration> {
        let earlier = self.first_seen.take();
        let fraction = fraction?;
        let (since, start) = *self.first_seen.insert(
            earlier.filter(|&(_, start)| start <= fraction).unwrap_or((Instant::now(), fraction)),
        );
        Duration::try_from_secs_f64(
            since.elapsed().as_secs_f64() * (1.0 - fraction) / (fraction - start),
        )
        .ok()
    }

    fn is_due(&mut self) -> bool {
        let interval = Duration::from_millis(if self.bar.is_some() { 100 } else { 10_000 });
        let is_due = self.shown.elapsed() >= interval;
        if is_due {
            self.shown = Instant::now();
        }
        is_due
    }

    fn show_fraction(&mut self, label: &str, fraction: f64) {
        let left = self.time_left(Some(fraction));
        if self.is_due() {
            let percent = self.bar.is_none().then(|| format!(": {:.0}%", 100.0 * fraction));
            self.draw(
                format!("{label}{}{}", percent.unwrap_or_default(), clause(left)),
                Some(fraction),
            );
        }
    }

    pub fn show(&mut self, label: &str, progress: &Progress) {
        // Another model's run begins at its first step.
        self.first_seen = self.first_seen.filter(|_| progress.steps > 1);
        let left = self.time_left(progress.fraction);
        if !self.is_due() {
            return;
        }
        let stage = progress
            .pretraining
            .map_or(String::new(), |stage| format!("pretraining {}, ", stage + 1));
        let mut text = format!("{label}: {stage}epoch {:.1}{}", progress.epochs, clause(left));
        // The first validation is of the untrained model, which says nothing of how long work goes.
        if let [_, .., latest] = progress.validations
            && latest.loss != 0.0
        {
            text += &format!(", validation {} {:.4}", progress.validation_name, latest.loss);
        }
        text.extend(progress.training().map(|(name, mean)| format!(", {name} {mean:.3}")));
        self.draw(text, progress.fraction);
    }

    /// Shows a note above any bar.
    pub fn note(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.println(text),
            None => self.console.note(text),
        }
    }

    fn draw(&self, text: String, fraction: Option<f64>) {
        let Some(bar) = &self.bar else { return self.console.note(text) };
        let template = if fraction.is_some() {
            "{bar:24} {percent:>3}% {wide_msg}"
        } else {
            "{spinner} {elapsed} {wide_msg}"
        };
        bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
        bar.set_position((fraction.unwrap_or(0.0) * TICKS) as u64);
        bar.set_message(text);
    }
}

/// Runs `job`, and meanwhile shows its time so far and how far its present pass over the rows has come. A job that knows what
/// fraction of all its work is done can tell its argument. There is no bar if it `prints` to a terminal as it goes.
pub fn watch<R>(
    console: Console,
    label: &str,
    prints: bool,
    job: impl FnOnce(&(dyn Fn(f64) + Sync)) -> R,
) -> R {
    let (mut meter, started) = (Meter::new(console), Instant::now());
    meter.bar.take_if(|_| prints && io::stdout().is_terminal());
    let (of_pass, of_all) = (Arc::new(Mutex::new(None)), Mutex::new(None));
    let tell = |latest: &Mutex<_>, done: f64| drop(latest.lock().map(|mut own| *own = Some(done)));
    let (running, ended) = channel::<()>();
    thread::scope(|scope| {
        let latest = [&*of_pass, &of_all];
        scope.spawn(move || {
            while ended.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
                match latest.map(|latest| latest.lock().ok().and_then(|done| *done)) {
                    [_, Some(done)] => meter.show_fraction(label, done),
                    [done, None] if meter.is_due() => meter.draw(
                        so_far(label, done, meter.bar.is_none().then(|| started.elapsed())),
                        None,
                    ),
                    _ => {}
                }
            }
        });
        let (_running, of_pass) = (running, of_pass.clone());
        observe_passes(move |done| tell(&of_pass, done), || job(&|done| tell(&of_all, done)))
    })
}

/// Such as `scoring, 12 s so far, 40% of this pass`.
fn so_far(label: &str, of_pass: Option<f64>, elapsed: Option<Duration>) -> String {
    let time = elapsed.map(|time| format!(", {} s so far", time.as_secs()));
    let pass = of_pass.filter(|&done| done < 1.0);
    let pass = pass.map(|done| format!(", {:.0}% of this pass", 100.0 * done));
    format!("{label}{}{}", time.unwrap_or_default(), pass.unwrap_or_default())
}

/// Such as `, 2:05 left`.
fn clause(left: Option<Duration>) -> String {
    left.map_or(String::new(), |left| match left.as_secs_f64().ceil() as u64 {
        all @ ..3600 => format!(", {}:{:02} left", all / 60, all % 60),
        all => format!(", {}:{:02}:{:02} left", all / 3600, all / 60 % 60, all % 60),
    })
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

#[test]
fn the_time_left_follows_the_pace_since_the_work_was_first_seen() {
    let mut meter = Meter::new(Console { json: false, quiet: true });
    assert_eq!(meter.time_left(Some(0.5)), None);
    meter.first_seen = Some((Instant::now() - Duration::from_secs(10), 0.5));
    assert!((40..50).contains(&meter.time_left(Some(0.6)).unwrap().as_secs()));
    assert_eq!(meter.time_left(Some(0.1)), None);
    let clauses = [125, 3725].map(|seconds| clause(Some(Duration::from_secs(seconds))));
    assert_eq!(clauses, [", 2:05 left", ", 1:02:05 left"]);
}

#[test]
fn a_watched_job_ends_at_once_and_a_finished_pass_is_not_shown() {
    let (console, started) = (Console { json: false, quiet: true }, Instant::now());
    assert_eq!((0..20).map(|_| watch(console, "adding", false, |_| 1)).sum::<u32>(), 20);
    assert!(started.elapsed() < 10 * GLANCE);
    let lines = [0.4, 1.0].map(|done| so_far("scoring", Some(done), Some(Duration::from_secs(12))));
    assert_eq!(lines, ["scoring, 12 s so far, 40% of this pass", "scoring, 12 s so far"]);
}
