//! The offsets from UTC in which a column's times are written.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each list has seconds ahead of UTC: one for each month where clocks change in summer, or else one for all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Offsets {
    usual: Vec<i32>,
    /// The name of the category whose values have offsets of their own, and those of each of its levels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sites: Option<(String, Vec<Vec<i32>>)>,
}

/// A cell's month, from 1, and its offset.
pub(crate) type Sighting = (i8, i32);

fn commonest(offsets: impl Iterator<Item = i32>) -> Option<i32> {
    let mut counts = BTreeMap::new();
    offsets.for_each(|offset| *counts.entry(offset).or_insert(0) += 1);
    counts.into_iter().min_by_key(|&(_, count)| Reverse(count)).map(|(offset, _)| offset)
}

fn by_month(seen: &[Sighting]) -> Vec<i32> {
    let Some(usual) = commonest(seen.iter().map(|&(_, offset)| offset)) else { return Vec::new() };
    let of_month = |month: i8| {
        commonest(seen.iter().filter(|own| own.0 == month).map(|own| own.1)).unwrap_or(usual)
    };
    let months = Vec::from_iter((1..=12).map(of_month));
    if months.iter().all(|&offset| offset == usual) { vec![usual] } else { months }
}

impl Offsets {
    pub fn fixed(offset: i32) -> Self {
        Self { usual: vec![offset], sites: None }
    }

    /// The commonest offsets among those `seen`, or those for each value of whichever of the `categories` halves the
    /// mistakes and leaves the fewest. Each has its name, and the level of each sighting.
    pub fn learn(
        seen: &[Sighting],
        categories: impl Iterator<Item = (String, Vec<Option<usize>>)>,
    ) -> Self {
        let mut best = Self { usual: by_month(seen), sites: None };
        let mut limit =
            seen.iter().filter(|&&(month, own)| best.at(None, month) != own).count() / 2;
        for (name, sites) in categories.take(if limit > 0 { usize::MAX } else { 0 }) {
            let mut groups =
                vec![Vec::new(); sites.iter().flatten().max().map_or(0, |last| last + 1)];
            for (&own, site) in seen.iter().zip(&sites) {
                site.iter().for_each(|&site| groups[site].push(own));
            }
            let lists = Vec::from_iter(groups.iter().map(|group| by_month(group)));
            // Each number that is stored counts as a mistake, or a category of many values would always win.
            let stored = lists.iter().map(Vec::len).sum::<usize>();
            let tried = Self { usual: best.usual.clone(), sites: Some((name, lists)) };
            let wrong = seen
                .iter()
                .zip(&sites)
                .filter(|&(&(month, own), &site)| tried.at(site, month) != own);
            let cost = wrong.count() + stored / 2;
            if cost < limit {
                (best, limit) = (tried, cost);
            }
        }
        best
    }

    pub fn are_utc(&self) -> bool {
        self.sites.is_none() && self.usual.iter().all(|&offset| offset == 0)
    }

    pub fn at(&self, site: Option<usize>, month: i8) -> i32 {
        let own = self.sites.as_ref().zip(site).and_then(|((_, lists), site)| lists.get(site));
        let list = own.filter(|list| !list.is_empty()).unwrap_or(&self.usual);
        list.get(month as usize - 1).or(list.first()).copied().unwrap_or(0)
    }
}
