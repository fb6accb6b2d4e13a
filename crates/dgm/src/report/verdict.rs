//! The first screen of a report: whether samples are fit to use, and to share.

use std::fmt;

use maud::{Markup, html};
use serde::Serialize;

/// The checks that decide whether samples are fit to share. The others decide whether they are fit to use.
const OF_SHARING: [&str; 2] = ["copying", "shareable"];

/// One thing that should be true of samples, or of their model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `rules`, `columns`, `pairs`, `detector`, `utility`, `sequences`, `links`, `finished`, `copying` or `shareable`.
    pub name: &'static str,
    /// Whether it is true; `None` if the check could not be made.
    pub passed: Option<bool>,
    /// What was found, or why nothing could be, in plain words.
    pub detail: String,
}

impl Check {
    pub(super) fn made(name: &'static str, passed: bool, detail: impl Into<String>) -> Self {
        Self { name, passed: Some(passed), detail: detail.into() }
    }

    pub(super) fn unmade(name: &'static str, reason: impl Into<String>) -> Self {
        Self { name, passed: None, detail: reason.into() }
    }

    fn outcome(&self) -> &'static str {
        self.passed.map_or("not checked", |passed| if passed { "passed" } else { "failed" })
    }
}

/// Whether samples are fit to use and fit to share. [`Verdict::of`] judges the samples of any program, and
/// [`Fitted::report_with`](crate::Fitted::report_with) those of a model. It displays as a line for each check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// Each check that applies to this kind of data.
    pub checks: Vec<Check>,
}

/// The checks that answer one question.
struct Answer<'a> {
    purpose: &'static str,
    checks: Vec<&'a Check>,
}

impl Answer<'_> {
    fn is_fit(&self) -> Option<bool> {
        let has = |passed| self.checks.iter().any(|check| check.passed == passed);
        if has(Some(false)) { Some(false) } else { (!has(None)).then_some(true) }
    }

    fn headline(&self) -> String {
        let start = self
            .is_fit()
            .map_or("Not known to be fit", |is_fit| if is_fit { "Fit" } else { "Not fit" });
        format!("{start} to {}", self.purpose)
    }

    fn reason(&self) -> String {
        let fit = self.is_fit();
        let deciding = self.checks.iter().filter(|check| check.passed == fit);
        let fault = |check: &&Check| match check.name {
            "rules" => "samples break rules that real rows keep",
            "columns" => "a column is distributed wrongly",
            "pairs" => "columns go together wrongly",
            "detector" => "samples are easy to tell from real ones",
            "utility" => "a model learns less from samples than from real rows",
            "sequences" => "whole sequences are unlike real ones",
            "links" => "children do not follow from their parents as real ones do",
            "finished" => "training was interrupted",
            "copying" => "samples are too close to the training data",
            _ => "the model may hold something of one person",
        };
        sentence(&match (fit, self.purpose) {
            (Some(true), "use") => "the samples stand in for real data in every check".into(),
            (Some(true), _) => "nothing was found that gives the training data away. That is no formal guarantee of privacy".into(),
            (Some(false), _) => Vec::from_iter(deciding.map(fault)).join("; "),
            (None, _) => format!("no check failed, but {} of {} could not be made", deciding.count(), self.checks.len()),
        })
    }
}

/// With a capital and a full stop.
pub fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    format!(
        "{}{}.",
        String::from_iter(letters.next().into_iter().flat_map(char::to_uppercase)),
        letters.as_str()
    )
}

impl Verdict {
    /// Whether the samples can stand in for real rows; `None` if no check of that failed, but one could not be made.
    pub fn fit_to_use(&self) -> Option<bool> {
        self.answers()[0].is_fit()
    }

    /// Whether nothing was found that gives the training rows away; `None` if no check of that failed, but one could
    /// not be made. It is no formal guarantee of privacy.
    pub fn fit_to_share(&self) -> Option<bool> {
        self.answers()[1].is_fit()
    }

    fn answers(&self) -> [Answer<'_>; 2] {
        let (sharing, using) =
            self.checks.iter().partition(|check| OF_SHARING.contains(&check.name));
        [Answer { purpose: "use", checks: using }, Answer { purpose: "share", checks: sharing }]
    }

    pub(super) fn section(&self) -> Markup {
        let class = |passed: Option<bool>| {
            passed.map_or("unknown", |passed| if passed { "passed" } else { "failed" })
        };
        html! { @for answer in self.answers() {
            section.verdict.(class(answer.is_fit())) {
                header { h2 { (answer.headline()) } p { (answer.reason()) } }
                ul { @for check in &answer.checks { li.(class(check.passed)) {
                    b { (check.name) } span.outcome { (check.outcome()) }
                    span.detail { @for (index, part) in check.detail.split('`').enumerate() {
                        @if index % 2 == 1 { code { (part) } } @else { (part) }
                    } }
                } } }
            }
        } }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for answer in self.answers() {
            writeln!(f, "{}. {}", answer.headline(), answer.reason())?;
            for check in answer.checks {
                // A column's name must not break the line, or steer a terminal.
                let detail = check.detail.replace(char::is_control, " ");
                writeln!(f, "  {:9}  {:11}  {detail}", check.name, check.outcome())?;
            }
        }
        Ok(())
    }
}
