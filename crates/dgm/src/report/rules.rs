//! The check that samples keep the rules that real rows keep, whether or not their model knows of any.

use dgm_data::Data;
use dgm_table::{People, Rules};
use maud::{Markup, html};

use super::shares::{Shares, critical_square};
use super::verdict::Check;
use super::{counted, first, percent};
use crate::Result;

/// The largest share of samples, beyond that of real rows, that may break a rule.
const TOLERANCE: f64 = 0.005;
/// The most rules that the page lists.
const LISTED: usize = 40;

/// A rule in words, and how often it is broken.
pub struct Breaches {
    rule: String,
    broken: Shares,
}

impl Breaches {
    fn excess(&self) -> f64 {
        self.broken.shares[1] - self.broken.shares[0]
    }
}

/// The rules of the rows `searched`, those that `samples` break most coming first. Any `unseen` rows show how often
/// fresh real rows break them.
pub fn breaches(samples: &Data, searched: &Data, unseen: Option<&Data>) -> Result<Vec<Breaches>> {
    let rules = Rules::find(searched, &People::of(searched))?;
    // A key's values can run out, so it is held to no more rows than it was found in.
    let samples = first(samples, searched.rows());
    let measure = |rows: &Data| {
        let shares =
            rules.breaches(rows).into_iter().map(|count| count as f64 / rows.rows() as f64);
        (Vec::from_iter(shares), People::of(rows).count() as f64)
    };
    let ((of_searched, searched_size), (of_samples, size)) = (measure(searched), measure(&samples));
    let (of_unseen, unseen_size) = unseen.map_or((vec![0.0; of_samples.len()], 0.0), measure);
    let of_rule = |(index, rule): (usize, String)| {
        // The rows that a rule was found in flatter it, so they count only if the others bear them out.
        let (real, real_size) = match of_unseen[index] > of_searched[index] {
            true => (of_unseen[index], unseen_size),
            false => (of_searched[index], searched_size + unseen_size),
        };
        Breaches {
            rule,
            broken: Shares { shares: [real, of_samples[index]], sizes: [real_size, size] },
        }
    };
    let mut all =
        Vec::from_iter(rules.describe(searched.schema()).into_iter().enumerate().map(of_rule));
    all.sort_by(|a, b| b.excess().total_cmp(&a.excess()));
    Ok(all)
}

pub fn check(all: &[Breaches]) -> Check {
    let is_broken = |own: &&Breaches| {
        own.excess() > TOLERANCE && own.broken.evidence() > critical_square(all.len())
    };
    let (broken, rules) =
        (Vec::from_iter(all.iter().filter(is_broken)), counted(all.len(), "rule"));
    let finding = |Breaches { rule, broken }: &Breaches| {
        let [real, sampled] = broken.shares.map(percent);
        format!("{sampled} of samples break `{rule}`, as do {real} of real rows")
    };
    let detail = match (broken.first(), all.first()) {
        (Some(worst), _) => format!("Of {rules} found in the real rows, samples break {}. At worst, {}.", broken.len(), finding(worst)),
        (None, Some(worst)) if all.iter().any(|own| own.broken.shares[1] > 0.0) => {
            format!("Of {rules} found in the real rows, samples break none often. At worst, {}.", finding(worst))
        }
        (None, Some(any)) => format!("Of {rules} found in the real rows, such as `{}`, samples break none.", any.rule),
        (None, None) => "No rule, such as a total or an order, was found in the real rows, so there is none to break.".into(),
    };
    Check::made("rules", broken.is_empty(), detail)
}

/// `kept` are the rules that the model keeps by construction.
pub fn section(all: &[Breaches], kept: &[String]) -> Markup {
    html! { @if !all.is_empty() {
        h2 { "Rules" }
        p { "These were found in the real rows." @if all.len() > LISTED { " They are the " (LISTED) " of " (all.len()) " that samples break most." } }
        div.scroll { table {
            tr { th.text { "rule" } th { "real rows that break it" } th { "samples that break it" } th { "built into the model" } }
            @for Breaches { rule, broken } in all.iter().take(LISTED) { tr {
                td.text { code { (rule) } }
                @for share in broken.shares { td { (percent(share)) } }
                td { @if kept.contains(rule) { "yes" } @else { "no" } }
            } }
        } }
    } }
}
