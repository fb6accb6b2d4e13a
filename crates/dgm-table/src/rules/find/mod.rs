//! Finding rules. Each kind is screened on a few rows, so that most candidates cost little, and then needs evidence.

mod calendars;
mod evidence;
mod implications;
mod keys;
mod lookups;
mod one_hot;
mod orders;
mod products;
mod scales;
mod stated;
mod sums;

use dgm_data::Result;

pub use evidence::{Evidence, count_each, entropy};
pub use one_hot::one_hot_groups;

use super::{Precedence, Relation, Rule, RuleOptions, Rules, Sum};
use crate::layout::Stepping;

/// The share of rows that may break an equation, as mistakes do.
const MISTAKES: f64 = 0.01;

/// The rules so far.
struct Found<'a> {
    evidence: &'a Evidence<'a>,
    steps: Option<&'a Stepping>,
    list: Vec<Rule>,
    precedence: Precedence,
    /// The columns that rules may still be found in: all that are searched, but for one-hot groups.
    places: Vec<usize>,
}

impl Found<'_> {
    /// Keeps `rule`, unless it is known already, or follows from those that are.
    fn add(&mut self, rule: Rule) -> bool {
        let sorted = |rule: &Rule| std::collections::BTreeSet::from_iter(rule.places());
        let is_same = |other: &Rule| match (&rule, other) {
            (Rule::Sum(_), Rule::Sum(_)) | (Rule::Key(_), Rule::Key(_)) => {
                sorted(&rule) == sorted(other)
            }
            (Rule::Calendar(own), Rule::Calendar(other)) => own.part == other.part,
            _ => rule == *other,
        };
        let is_of_use = self.steps.is_none_or(|steps| steps.admits(&rule, self.evidence));
        is_of_use && !self.list.iter().any(is_same) && self.insist(rule)
    }

    /// Keeps `rule`, unless there is no order in which to draw its columns.
    fn insist(&mut self, rule: Rule) -> bool {
        let is_possible = self.precedence.add(&rule);
        if let Rule::OneHot { places, .. } = &rule {
            self.places.retain(|place| !places.contains(place));
        }
        self.list.extend(is_possible.then_some(rule));
        is_possible
    }

    /// The columns of numbers and of lengths of time.
    fn numbers(&self) -> Vec<usize> {
        let is_number = |place: &usize| {
            !self.evidence.is_category(*place) && self.evidence.pattern(*place).is_none()
        };
        self.places.iter().copied().filter(is_number).collect()
    }
}

pub(super) fn rules(
    evidence: &Evidence,
    options: &RuleOptions,
    steps: Option<&Stepping>,
) -> Result<Rules> {
    let precedence = Precedence::of_steps(evidence.schema.width(), steps);
    let mut found =
        Found { evidence, steps, list: Vec::new(), precedence, places: evidence.places.clone() };
    let time = steps.and_then(|steps| Some([steps.previous(steps.time?), steps.time?]));
    if let Some([before, time]) = time.filter(|time| evidence.try_profile(time[0]).is_some()) {
        found.insist(Rule::Sum(Sum::new(
            vec![(before, -1.0), (time, 1.0)],
            0.0,
            Relation::AtLeast,
        )));
    }
    stated::add(&mut found, &options.stated)?;
    if !options.only_stated && evidence.schema.image.is_none() {
        // Those that say most come first, so that they have the choice of results.
        one_hot::find(&mut found);
        let (sharp, blurred) = products::candidates(&found);
        products::add(&mut found, sharp);
        sums::find(&mut found);
        products::add(&mut found, blurred);
        for find in [
            scales::find,
            lookups::find,
            implications::find,
            orders::find,
            calendars::find,
            keys::find,
        ] {
            find(&mut found);
        }
    }
    Ok(Rules { list: found.list, sentinels: evidence.sentinels.clone() })
}
