//! The verdicts at the top of a report.

use maud::{Markup, html};
use serde::Serialize;

use super::percent;
use crate::{CopyCheck, Fitted};

/// One thing that should be true of a model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `finished`, `shareable` or `copying`.
    pub name: &'static str,
    /// Whether it is.
    pub passed: bool,
    /// What was found, in a sentence.
    pub detail: String,
}

pub fn of(fitted: &Fitted, copying: Option<CopyCheck>) -> Vec<Check> {
    let finished = Check {
        name: "finished",
        passed: fitted.is_finished(),
        detail: match fitted.is_finished() {
            true => "Training came to its end.",
            false => "The model is unfinished: its training was interrupted, so it may be poor, and gives no p-values.",
        }
        .into(),
    };

    let risk = fitted.sharing_risk();
    let shareable = (fitted.is_of_a_table() || risk.is_some()).then(|| Check {
        name: "shareable",
        passed: risk.is_none(),
        detail: risk.map_or(
            "It holds no identifier that was recognised, and no value that fewer than five people have.".into(),
            |risk| format!("{}{}.", risk[..1].to_uppercase(), &risk[1..]),
        ),
    });
    let copying = copying.map(|check| Check {
        name: "copying",
        passed: check.passed,
        detail: format!(
            "{} of samples equal a training row in all but one column at most, as do {} of other real rows. A sample is the nearer to the training rows {} of the time.",
            percent(check.near_copies),
            percent(check.unseen_near_copies),
            percent(check.nearer)
        ),
    });
    [finished].into_iter().chain(shareable).chain(copying).collect()
}

pub fn section(checks: &[Check]) -> Markup {
    html! {
        h2 { "Checks" }
        dl { @for check in checks {
            dt { (check.name) }
            dd { @if check.passed { b.passed { "Passed. " } } @else { b.failed { "Failed. " } } (check.detail) }
        } }
    }
}
