//! One column, as the network sees it and as it predicts it.

use std::ops::Range;

use dgm_core::Real;
use dgm_core::marginal::{
    LOG_UNSEEN, Marginal, Numbers, SCORE_DEVIATION, Span, Values, logit, sigmoids,
};

use super::TableConfig;

/// Numbers in a coded cell.
pub const CELL: usize = 4;
/// A category's rarer levels share the last of this many outputs.
const MAX_SLOTS: usize = 256;
/// Numbers in the embedding of such a level. More would learn its few rows by heart.
pub const EMBEDDING: usize = 4;

/// No score is this far out.
pub const FAR: f64 = 700.0;

/// The value of a cell that is there, but that the network is neither shown nor asked for.
pub const WITHHELD: f64 = f64::MAX;

/// A cell, coded for the network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// The cell is not shown.
    Unknown,
    /// The cell is known to be empty.
    Gap,
    /// The cell is [`WITHHELD`].
    Withheld,
    /// A category, by its slot. Past the column's last, it is a level of that one which has an embedding.
    Slot(usize),
    /// A number, by its scores and by its distance from the mean, in which linear laws stay linear.
    Number { low: f64, width: f64, standard: f64 },
}

impl Cell {
    pub fn to_numbers(self) -> [f64; CELL] {
        match self {
            Self::Unknown => [0.0; CELL],
            Self::Gap => [1.0, 0.0, 0.0, 0.0],
            Self::Withheld => [4.0, 0.0, 0.0, 0.0],
            Self::Slot(slot) => [2.0, slot as f64, 0.0, 0.0],
            Self::Number { low, width, standard } => [3.0, low, width, standard],
        }
    }

    pub fn from_numbers<T: Real>(numbers: &[T]) -> Self {
        let [tag, low, width, standard] = std::array::from_fn(|index| numbers[index].widen());
        match tag as usize {
            1 => Self::Gap,
            2 => Self::Slot(low as usize),
            3 => Self::Number { low, width, standard },
            4 => Self::Withheld,
            _ => Self::Unknown,
        }
    }

    pub fn has_value(self) -> bool {
        !matches!(self, Self::Unknown | Self::Gap)
    }
}

/// The marginal, cut down to a run of scores. As a part of a mixture it has only its weight to learn, and it cannot
/// leak into the next.
pub struct Cluster {
    pub span: Span,
    pub log_mass: f64,
    pub mean: f64,
}

impl Cluster {
    fn all(marginal: &Marginal) -> Vec<Self> {
        const NODES: u8 = 200;
        let edges = match &marginal.values {
            Values::Numbers(numbers) => [&[-FAR][..], &numbers.edges(), &[FAR]].concat(),
            Values::Levels(_) => Vec::new(),
        };
        let cluster = |ends: &[f64]| {
            let span = Span { low: ends[0], width: ends[1] - ends[0], log_scale: 0.0 };
            let values = (0..NODES).map(|node| {
                marginal.value_at(span.score_at((f64::from(node) + 0.5) / f64::from(NODES)))
            });
            Self { span, log_mass: span.log_mass(), mean: values.sum::<f64>() / f64::from(NODES) }
        };
        if edges.len() > 2 { edges.windows(2).map(cluster).collect() } else { Vec::new() }
    }
}

/// If most of a number's cells have one value, the spans of its other common ones. Ranks crowd those into a bin or two.
fn values_beside_a_default(marginal: &Marginal) -> Vec<Span> {
    const NODES: u32 = 16_000;
    const MOST: usize = 128;
    let is_default = |span: &Span| span.log_mass() > 0.75_f64.ln();
    let median = marginal.span(marginal.value_at(0.0));
    if matches!(marginal.values, Values::Levels(_)) || !median.as_ref().is_some_and(is_default) {
        return Vec::new();
    }
    let ranks = (0..NODES).map(|node| (f64::from(node) + 0.5) / f64::from(NODES));
    let mut values = Vec::from_iter(ranks.map(|rank| marginal.value_at(logit(rank))));
    values.dedup();
    let is_common =
        |span: &Span| span.log_mass() > (3.0 / f64::from(NODES)).ln() && !is_default(span);
    values
        .into_iter()
        .filter_map(|value| marginal.span(value))
        .filter(is_common)
        .take(MOST)
        .collect()
}

pub struct Column {
    pub marginal: Marginal,
    /// For a category: each level's slot, each slot's levels, and how many cells each slot had.
    slots: Vec<usize>,
    levels: Vec<Vec<usize>>,
    pub counts: Vec<f64>,
    /// For a number: how many components its mixture has, how many of the first are normal, and its clusters, if it has several.
    pub components: usize,
    normals: usize,
    pub clusters: Vec<Cluster>,
    /// How many of those have an input of their own.
    shown_clusters: usize,
    /// The scores of the values that have inputs of their own, in rising order.
    shown_values: Vec<Span>,
    /// The odds of each slot, or of each component and then each cluster, where the network says nothing.
    pub odds: Vec<f64>,
    /// Whether its gaps are modelled.
    pub has_gaps: bool,
    /// The column's part of the network's inputs and outputs. If it has gaps, the last of each is theirs. A given column has no outputs.
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    /// Its part of the network's embeddings, which enter by the inputs after those of its slots.
    pub embedded: Range<usize>,
}

impl Column {
    pub fn all(config: &TableConfig) -> Vec<Self> {
        let mut ends = [0; 3];
        let column = |(index, marginal): (usize, &Marginal)| {
            let has_gaps = marginal.gaps > 0.0 && config.linked_gaps.contains(&index);
            let count = |level: &usize| marginal.count(*level as f64).unwrap_or(0);
            let known =
                if let Values::Levels(counts) = &marginal.values { counts.len() } else { 0 };
            let mut commonest = Vec::from_iter((0..known).filter(|level| count(level) > 0));
            commonest.sort_by_key(|level| std::cmp::Reverse(count(level)));
            let (mut slots, mut levels) =
                (vec![0; known], vec![Vec::new(); commonest.len().min(MAX_SLOTS)]);
            let is_embedded = config.embed_rare && commonest.len() > MAX_SLOTS;
            let rare = if is_embedded { commonest.len() + 1 - MAX_SLOTS } else { 0 };
            for (rank, level) in commonest.into_iter().enumerate() {
                let slot = rank.min(MAX_SLOTS - 1);
                slots[level] = if is_embedded && slot == MAX_SLOTS - 1 { rank + 1 } else { slot };
                levels[slot].push(level);
            }
            let counts: Vec<f64> =
                levels.iter().map(|levels| levels.iter().map(count).sum::<u64>() as f64).collect();
            let (components, clusters) =
                (if known > 0 { 0 } else { config.components }, Cluster::all(marginal));
            let of_clusters =
                clusters.iter().map(|cluster| cluster.log_mass.exp() * components as f64);
            let odds = Vec::from_iter(
                counts.iter().copied().chain(vec![1.0; components]).chain(of_clusters),
            );
            // A normal component would leak across the edge of a cluster.
            let is_smooth =
                matches!(&marginal.values, Values::Numbers(numbers) if numbers.is_smooth());
            let normals = if is_smooth { config.normals.min(components - 1) } else { 0 };
            let of_levels = levels.len() + if is_embedded { EMBEDDING } else { 0 };
            let shown_clusters = if config.show_clusters { clusters.len() } else { 0 };
            let shown_values =
                if config.show_values { values_beside_a_default(marginal) } else { Vec::new() };
            let is_given = config.links.get(index).is_some_and(|own| own.is_given);
            let sizes = [
                if known > 0 {
                    of_levels
                } else {
                    3 + config.bins + shown_clusters + shown_values.len()
                } + usize::from(has_gaps),
                if is_given { 0 } else { odds.len() + 2 * components + usize::from(has_gaps) },
                rare,
            ];
            let [inputs, outputs, embedded] = [0, 1, 2].map(|part| {
                ends[part] += sizes[part];
                ends[part] - sizes[part]..ends[part]
            });
            Self {
                marginal: marginal.clone(),
                slots,
                levels,
                counts,
                components,
                normals,
                clusters,
                shown_clusters,
                shown_values,
                odds,
                has_gaps,
                inputs,
                outputs,
                embedded,
            }
        };
        config.columns.iter().enumerate().map(column).collect()
    }

    /// A value's cell, and what to add to that cell's log-probability to have the value's. NaN is not shown.
    pub fn encode(&self, value: f64) -> (Cell, f64) {
        match (&self.marginal.values, self.marginal.count(value)) {
            _ if value.is_nan() => (Cell::Unknown, 0.0),
            _ if value == WITHHELD => (Cell::Withheld, 0.0),
            (Values::Numbers(numbers), _) => {
                let Span { low, width, log_scale } =
                    self.marginal.span(value).expect("a number has a span");
                let standard = 3.0 * (numbers.standardised(value) / 3.0).clamp(-10.0, 10.0).asinh();
                (Cell::Number { low, width, standard }, log_scale)
            }
            (_, Some(count @ 1..)) => {
                let slot = self.slots[value as usize];
                (Cell::Slot(slot), (count as f64 / self.counts[self.output_of(slot)]).ln())
            }
            _ => (Cell::Unknown, LOG_UNSEEN),
        }
    }

    /// The slot by which a [`Cell::Slot`] is predicted.
    pub fn output_of(&self, slot: usize) -> usize {
        slot.min(self.counts.len() - 1)
    }

    /// The number of the cell's embedding, if it has one.
    pub fn place_in_embedding(&self, cell: Cell) -> Option<usize> {
        let Cell::Slot(slot) = cell else { return None };
        Some(self.embedded.start + slot.checked_sub(MAX_SLOTS)?)
            .filter(|&place| place < self.embedded.end)
    }

    /// The column's numbers, if this component of its mixture is normal.
    pub fn normal(&self, component: usize) -> Option<&Numbers> {
        match &self.marginal.values {
            Values::Numbers(numbers) if component < self.normals => Some(numbers),
            _ => None,
        }
    }

    /// A component's location and ln scale, in scores, where the network says nothing.
    pub fn start_of(&self, component: usize) -> [f64; 2] {
        let log_scale = if component < self.normals { 0.45 } else { -0.15 };
        [3.0 * ((component as f64 + 0.5) / self.components as f64 - 0.5), log_scale]
    }

    /// The number of the cluster that has these scores, if there are any clusters.
    pub fn cluster_of(&self, [low, width]: [f64; 2]) -> Option<usize> {
        self.clusters.partition_point(|cluster| cluster.span.low < low + width / 2.0).checked_sub(1)
    }

    /// The probability of each level, from that of each slot.
    pub fn spread_over_levels(&self, chances: &[f64]) -> Vec<f64> {
        let of_level = |(level, &slot): (usize, &usize)| {
            let slot = self.output_of(slot);
            chances[slot] * self.marginal.count(level as f64).unwrap_or(0) as f64
                / self.counts[slot]
        };
        self.slots.iter().enumerate().map(of_level).collect()
    }

    /// The level of `slot` with this `share` of its cells before it; the commonest for 0.
    pub fn level_in(&self, slot: usize, share: f64) -> f64 {
        let mut left = share * self.counts[slot];
        let is_reached = |level: &&usize| {
            left -= self.marginal.count(**level as f64).unwrap_or(0) as f64;
            left < 0.0
        };
        *self.levels[slot].iter().find(is_reached).unwrap_or(&self.levels[slot][0]) as f64
    }

    /// Sets the column's `inputs`, which begin as zeros. A number's rank fills a row of bins, like a thermometer
    /// (Gorishniy, Rubachev and Babenko, 2022).
    pub fn show<T: Real>(&self, cell: Cell, inputs: &mut [T]) {
        let (own, gap) = inputs.split_at_mut(inputs.len() - usize::from(self.has_gaps));
        match (cell, own) {
            (Cell::Gap, _) => gap.fill(T::one()),
            (Cell::Slot(slot), own) if !self.counts.is_empty() => {
                let slot = self.output_of(slot);
                // A rare level is seldom seen, so it must teach more each time.
                own[slot] = T::of((self.counts[0] / self.counts[slot]).sqrt().min(8.0));
            }
            (Cell::Number { low, width, standard }, [known, score, distance, rest @ ..]) => {
                let (clusters, rest) = rest.split_at_mut(self.shown_clusters);
                let (values, bins) = rest.split_at_mut(self.shown_values.len());
                let middle = low + width / 2.0;
                let place =
                    self.shown_values.partition_point(|span| span.low + span.width < middle);
                if self.shown_values.get(place).is_some_and(|span| span.low < middle) {
                    values[place] = T::of(4.0);
                }
                if let Some(input) =
                    self.cluster_of([low, width]).and_then(|own| clusters.get_mut(own))
                {
                    *input = T::of(2.0);
                }
                let rank = (sigmoids(low).0 + sigmoids(low + width).0) / 2.0;
                (*known, *distance) = (T::one(), T::of(standard));
                *score = T::of((logit(rank) / SCORE_DEVIATION).clamp(-6.0, 6.0));
                let (filled, scale) =
                    (T::of(rank * bins.len() as f64), T::of(2.0 / (bins.len() as f64).sqrt()));
                for (index, bin) in bins.iter_mut().enumerate() {
                    let level = (filled - T::of(index as f64)).max(T::zero()).min(T::one());
                    *bin = (level - T::of(0.5)) * scale;
                }
            }
            _ => {}
        }
    }
}
