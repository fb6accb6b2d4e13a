//! Judging clusters against labels.

use std::collections::BTreeMap;

use dgm_core::{Error, Result};

/// The share of rows whose label is the commonest in their cluster. It can only rise as clusters are
/// divided, so compare it at one number of clusters.
pub fn clustering_accuracy<L: Ord>(clusters: &[usize], labels: &[L]) -> Result<f64> {
    if clusters.is_empty() {
        return Err(Error::NoRows);
    }
    if clusters.len() != labels.len() {
        let problem = format!("{} rows need as many labels, not {}", clusters.len(), labels.len());
        return Err(Error::Unsupported(problem));
    }
    let mut counts = BTreeMap::<usize, BTreeMap<&L, usize>>::new();
    clusters.iter().zip(labels).for_each(|(&cluster, label)| {
        *counts.entry(cluster).or_default().entry(label).or_default() += 1
    });
    Ok(counts.values().filter_map(|cluster| cluster.values().max()).sum::<usize>() as f64
        / clusters.len() as f64)
}
