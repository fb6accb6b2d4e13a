//! What all the rows of one job share.

use dgm_core::marginal::Values;

use super::Tabular;
use crate::layout::Source;
use crate::rules::{Interval, Rule};

pub struct Plan<'a> {
    pub tabular: &'a Tabular<'a>,
    /// For each place, the values that the user has asked for.
    pub given: Vec<Interval>,
    /// For each place and for each rule's slack, the values that training saw. They give way if the rules need it.
    pub usual: Vec<Interval>,
    pub usual_slacks: Vec<Interval>,
    /// Sets of rules that share columns, and the set of each place.
    sets: Vec<Vec<usize>>,
    set_of: Vec<usize>,
}

impl<'a> Plan<'a> {
    /// Unless it `keeps_gaps`, it leaves out the rules that empty a cell.
    pub fn new(tabular: &'a Tabular<'a>, keeps_gaps: bool) -> Self {
        let (layout, width) = (tabular.layout, tabular.schema.width());
        let usual = (0..width).map(|place| match tabular.numbers(place) {
            Some(numbers) if layout.rules.sentinels_of(place).is_empty() => numbers.range().into(),
            Some(numbers) => numbers.ordinary_range().into(),
            None => Interval::ALL,
        });
        // The stored bounds are between values, and so are the differences of bounds.
        let usual = usual.enumerate().map(|(place, own): (_, Interval)| {
            let [low, high] = [own.low, own.high].map(|end| tabular.round(place, end));
            let is_narrow = own.high - own.low < 2.0 * tabular.step(place);
            tabular.loosened(place, if is_narrow { [low, high].into() } else { own })
        });
        let mut usual_slacks = vec![Interval::ALL; layout.rules.list.len()];
        for (source, marginal) in layout.sources.iter().zip(tabular.table.marginals()) {
            if let (&Source::Slack(rule), Values::Numbers(numbers)) = (source, &marginal.values) {
                usual_slacks[rule] = numbers.range().map(|end| numbers.round(end)).into();
            }
        }
        let (mut sets, mut set_of) = (vec![Vec::new(); width], Vec::from_iter(0..width));
        for (index, rule) in layout.rules.list.iter().enumerate() {
            match rule {
                Rule::OneHot { .. } | Rule::Key(_) => continue,
                Rule::Implication(own) if own.value.is_none() && !keeps_gaps => continue,
                _ => {}
            }
            let joined = Vec::from_iter(rule.places().into_iter().map(|place| set_of[place]));
            let rules = Vec::from_iter(
                joined.iter().flat_map(|&set| std::mem::take(&mut sets[set])).chain([index]),
            );
            set_of.iter_mut().filter(|set| joined.contains(set)).for_each(|set| *set = joined[0]);
            sets[joined[0]] = rules;
        }
        sets.iter_mut().for_each(|set| set.sort_unstable());
        Self {
            tabular,
            given: vec![Interval::ALL; width],
            usual: usual.collect(),
            usual_slacks,
            sets,
            set_of,
        }
    }

    /// The rules that the cell at `place` has a bearing on.
    pub fn rules_around(&self, place: usize) -> &[usize] {
        &self.sets[self.set_of[place]]
    }

    pub fn sets(&self) -> impl Iterator<Item = &[usize]> {
        self.sets.iter().map(Vec::as_slice).filter(|set| !set.is_empty())
    }

    /// Whether the cell at `place` may turn out to have no value that a rule could use.
    pub fn may_lack(&self, place: usize) -> bool {
        self.tabular.marginal(place).is_some_and(|marginal| marginal.gaps > 0.0)
            || !self.tabular.layout.rules.sentinels_of(place).is_empty()
    }
}
