//! How a table's columns hang together by construction, and the orders that this allows.

use dgm_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// What ties one column of a [`Table`](super::Table) to the others. Columns are named by their numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// The columns that it is computed from, if it is a *proxy*: a column, such as a wait or a weekday, that is drawn
    /// in place of the last of its sources to be unknown. Proxies come after all other columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<usize>,
    /// The columns that come before it in every order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<usize>,
    /// Sets of columns that leave nothing of it to predict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub determined_by: Vec<Vec<usize>>,
    /// Whether it is always shown and never predicted, as a cell of the step before is. So is a proxy of such columns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_given: bool,
    /// Whether it is a proxy that may leave its column open, as the days of a wait leave its time of day.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

/// The links of every column.
pub struct Graph {
    pub links: Vec<Links>,
    /// The proxies of each column that is not one itself.
    pub proxies: Vec<Vec<usize>>,
    /// The columns that are neither proxies nor given.
    pub free: Vec<usize>,
}

impl Graph {
    /// `links` is for each of `width` columns, or is empty.
    pub fn new(links: &[Links], width: usize) -> Result<Self> {
        let links = if links.is_empty() { vec![Links::default(); width] } else { links.to_vec() };
        let plain = links.iter().take_while(|own| own.sources.is_empty()).count();
        let is_sound = |(column, own): (usize, &Links)| {
            let mut named =
                own.sources.iter().chain(&own.after).chain(own.determined_by.iter().flatten());
            own.sources.is_empty() == (column < plain) && named.all(|&other| other < plain)
        };
        if links.len() != width || !links.iter().enumerate().all(is_sound) {
            return Err(Error::Unsupported("the links between the columns are damaged".into()));
        }
        let mut proxies = vec![Vec::new(); plain];
        for (proxy, own) in links.iter().enumerate() {
            own.sources.iter().for_each(|&source| proxies[source].push(proxy));
        }
        let free = (0..plain).filter(|&column| !links[column].is_given).collect();
        Ok(Self { links, proxies, free })
    }

    /// How many columns are not proxies.
    pub fn plain(&self) -> usize {
        self.proxies.len()
    }

    /// `columns`, each preceded by those that it must come after.
    pub fn arrange(&self, columns: &[usize]) -> Vec<usize> {
        let (mut order, mut is_seen) =
            (Vec::new(), Vec::from_iter(self.links.iter().map(|own| own.is_given)));
        let mut stack = Vec::from_iter(columns.iter().rev().map(|&column| (column, false)));
        while let Some((column, is_ready)) = stack.pop() {
            if is_ready {
                order.push(column);
            } else if !std::mem::replace(&mut is_seen[column], true) {
                stack.push((column, true));
                stack.extend(self.links[column].after.iter().map(|&earlier| (earlier, false)));
            }
        }
        order
    }

    /// The column's proxies, and then the column.
    pub fn route(&self, column: usize) -> impl Iterator<Item = usize> + Clone {
        self.proxies[column].iter().copied().chain([column])
    }

    /// `order`, with each proxy just before the last of its sources.
    pub fn with_proxies(&self, order: &[usize]) -> Vec<usize> {
        let drawn =
            |own: &Links| own.sources.iter().filter(|&&other| !self.links[other].is_given).count();
        let mut left = Vec::from_iter(self.links.iter().map(|own| drawn(own).max(1)));
        let is_due = |step: &usize| {
            left[*step] -= 1;
            left[*step] == 0
        };
        order.iter().flat_map(|&column| self.route(column)).filter(is_due).collect()
    }

    /// The column's proxies that are drawn one after another, each given those before it.
    pub fn stages(&self, column: usize) -> Vec<usize> {
        let proxies = self.proxies[column].iter().copied();
        let is_staged = proxies.clone().any(|proxy| self.links[proxy].is_partial);
        let is_stage = |&proxy: &usize| {
            let own = &self.links[proxy];
            !own.is_given
                && own.sources.last() == Some(&column)
                && (is_staged || own.sources.len() == 1)
        };
        proxies.filter(is_stage).collect()
    }

    /// The column, and those that would give it away: its proxies, and the results that are computed from it.
    pub fn telltales(&self, column: usize) -> Vec<usize> {
        let results = self.links[column].determined_by.iter().flatten().copied();
        let results = results.filter(|&other| self.links[other].after.contains(&column));
        let mut all = Vec::from_iter(results.chain([column]).flat_map(|own| self.route(own)));
        all.sort_unstable();
        all.dedup();
        all
    }
}
