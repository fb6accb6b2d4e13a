//! The distribution of one cell, given the network's outputs for its column.

use dgm_core::marginal::{SCORE_DEVIATION, Span, Values, logit, sigmoids};
use dgm_core::{Real, Var};

use super::column::{Cell, Column, FAR};
use super::component::{Component, LOG_SCALES};

pub const MAX_COMPONENTS: usize = 64;

/// A mean is summed over scores this far apart, out to this many steps on each side of a component.
const NODE_STEP: f64 = 0.25;
const NODES: i32 = 36;

/// For a number, its `own` outputs are the logits of its components and of its clusters, then the components' locations, then their log-scales. Zeros give
/// about the column's marginal.
pub struct Output<'a, T> {
    column: &'a Column,
    own: &'a [T],
    gap: Option<f64>,
}

impl<'a, T: Real> Output<'a, T> {
    pub fn new(column: &'a Column, outputs: &'a [T]) -> Self {
        let (own, gap) = outputs.split_at(outputs.len() - usize::from(column.has_gaps));
        Self { column, own, gap: gap.first().map(|gap| gap.widen() + logit(column.marginal.gaps)) }
    }

    /// One for each row of the column's `outputs`.
    pub fn of_rows(
        column: &'a Column,
        outputs: &'a Var<T>,
    ) -> impl ExactSizeIterator<Item = Self> + Clone {
        outputs.values().chunks_exact(column.outputs.len()).map(|own| Self::new(column, own))
    }

    pub fn chance_of_gap(&self) -> f64 {
        self.gap.map_or(self.column.marginal.gaps, |gap| sigmoids(gap).0)
    }

    /// Calls `with` on the probability of each choice.
    fn with_chances<R>(&self, with: impl FnOnce(&[f64]) -> R) -> R {
        let (logits, mut few, mut many) =
            (&self.own[..self.column.odds.len()], [0.0; 32], Vec::new());
        let chances = few.get_mut(..logits.len()).unwrap_or_else(|| {
            many.resize(logits.len(), 0.0);
            &mut many
        });
        let top = logits.iter().fold(f64::MIN, |top, logit| top.max(logit.widen()));
        for ((chance, logit), odds) in chances.iter_mut().zip(logits).zip(&self.column.odds) {
            *chance = (logit.widen() - top).max(-100.0).exp() * odds;
        }
        let total = chances.iter().sum::<f64>();
        chances.iter_mut().for_each(|chance| *chance /= total);
        with(chances)
    }

    fn component(&self, index: usize) -> Component<'a> {
        let (count, shapes) = (self.column.components, &self.own[self.column.odds.len()..]);
        let [spread, log_scale] = self.column.start_of(index);
        let log_scale = shapes[count + index].widen() + log_scale;
        Component {
            normal: self.column.normal(index),
            location: shapes[index].widen() * SCORE_DEVIATION + spread,
            scale: log_scale.clamp(LOG_SCALES[0], LOG_SCALES[1]).exp(),
        }
    }

    /// ln p(cell | it is there).
    pub fn log_prob(&self, cell: Cell) -> f64 {
        self.with_chances(|chances| match cell {
            Cell::Slot(slot) if !self.column.counts.is_empty() => {
                chances[self.column.output_of(slot)].ln()
            }
            Cell::Number { low, width, .. } if self.column.counts.is_empty() => {
                self.log_mass(chances, [low, width])
            }
            _ => 0.0,
        })
    }

    /// With a and b the standardised ends, a component has σ(a) − σ(b) = σ(a)·σ(−b)·(1 − eᵇ⁻ᵃ), which never cancels.
    /// The factors that can underflow are kept as an exponent.
    fn log_mass(&self, chances: &[f64], [low, width]: [f64; 2]) -> f64 {
        let (mut terms, count) = ([[0.0; 2]; MAX_COMPONENTS + 1], self.column.components);
        let cluster = self.column.cluster_of([low, width]);
        let terms = &mut terms[..count + usize::from(cluster.is_some())];
        if let Some(cluster) = cluster {
            let log_share = Span { low, width, log_scale: 0.0 }.log_mass()
                - self.column.clusters[cluster].log_mass;
            terms[count] = [log_share, chances[count + cluster]];
        }
        for (index, term) in terms[..count].iter_mut().enumerate() {
            let Span { low: b, width: reach, .. } = self.component(index).logits([low, width]);
            let (a, inside) = (b + reach, -(-reach).exp_m1());
            let ((below_a, above_a), (below_b, above_b)) = (sigmoids(a), sigmoids(b));
            *term = [
                a.min(0.0) - b.max(0.0),
                chances[index] * inside * below_a.max(above_a) * below_b.max(above_b),
            ];
        }
        let top = terms.iter().fold(f64::MIN, |top, term| top.max(term[0]));
        top + terms.iter().map(|term| term[1] * (term[0] - top).max(-200.0).exp()).sum::<f64>().ln()
    }

    /// About −ln of the chance of so odd a cell. Unlike a log-density, it has no unit, and is near 0 for a usual one.
    pub fn surprise(&self, cell: Cell) -> f64 {
        self.with_chances(|chances| match cell {
            Cell::Slot(slot) => {
                // However sure the network is, the data cannot show that a level is much rarer than once in all its rows.
                let most = 10.0 * self.column.counts.iter().sum::<f64>();
                (chances.iter().copied().fold(0.0, f64::max) / chances[self.column.output_of(slot)])
                    .min(most)
                    .ln()
            }
            Cell::Number { low, width, .. } => {
                let log_tail = |(index, chance): (usize, &f64)| {
                    chance.ln() - self.component(index).logits([low, width]).extremity()
                };
                let of_cluster = self.column.cluster_of([low, width]).map(|cluster| {
                    let log_tail = -Span { low, width, log_scale: 0.0 }.extremity()
                        - self.column.clusters[cluster].log_mass;
                    chances[self.column.components + cluster].ln() + log_tail.min(0.0)
                });
                let of_logistics =
                    chances[..self.column.components].iter().enumerate().map(log_tail);
                -of_logistics.chain(of_cluster).fold(f64::NEG_INFINITY, dgm_core::log_add_exp)
            }
            Cell::Unknown | Cell::Gap | Cell::Withheld => 0.0,
        })
    }

    /// A value, from two uniform numbers.
    pub fn draw(&self, [mut choice, place]: [f64; 2]) -> f64 {
        let is_reached = |chance: &f64| {
            choice -= chance;
            choice < 0.0
        };
        let index = self.with_chances(|chances| chances.iter().position(is_reached).unwrap_or(0));
        if !self.column.counts.is_empty() {
            return self.column.level_in(index, place);
        }
        self.column.marginal.value_at(match index.checked_sub(self.column.components) {
            Some(cluster) => self.column.clusters[cluster].span.score_at(place),
            None => self.component(index).score_at(logit(place)),
        })
    }

    /// The probability of each level of a category.
    pub fn level_chances(&self) -> Vec<f64> {
        self.with_chances(|chances| self.column.spread_over_levels(chances))
    }

    /// P(X ≤ value) of a number that is [drawn](Self::draw).
    pub fn cdf(&self, value: f64) -> f64 {
        self.chance_of_run(value, |other| other <= value)
    }

    /// P(X < value) of a number that is [drawn](Self::draw).
    pub fn below(&self, value: f64) -> f64 {
        self.chance_of_run(value, |other| other < value)
    }

    /// The chance of the values that `is_in` the run from the lowest up to about `value`.
    fn chance_of_run(&self, value: f64, is_in: impl Fn(f64) -> bool) -> f64 {
        let marginal = &self.column.marginal;
        match (&marginal.values, marginal.span(value)) {
            _ if is_in(marginal.value_at(FAR)) => 1.0,
            (Values::Numbers(numbers), Some(span)) if is_in(marginal.value_at(-FAR)) => {
                let end = span.low + if is_in(numbers.round(value)) { span.width } else { 0.0 };
                self.with_chances(|chances| self.cdf_of_scores(chances)(end))
            }
            _ => 0.0,
        }
    }

    /// The least number whose [`cdf`](Self::cdf) reaches `u`.
    pub fn quantile(&self, u: f64) -> f64 {
        self.with_chances(|chances| {
            let (cdf, mut low, mut high) = (self.cdf_of_scores(chances), -40.0, 40.0);
            for _ in 0..36 {
                let middle = f64::midpoint(low, high);
                *(if cdf(middle) < u { &mut low } else { &mut high }) = middle;
            }
            self.column.marginal.value_at(high)
        })
    }

    fn cdf_of_scores(&self, chances: &[f64]) -> impl Fn(f64) -> f64 {
        let (chances, of_clusters) = chances.split_at(self.column.components);
        let components = Vec::from_iter((0..chances.len()).map(|index| self.component(index)));
        move |score| {
            let logistics = components.iter().map(|part| sigmoids(part.logits([score, 0.0]).low).0);
            let clusters = self.column.clusters.iter().map(|cluster| {
                let width = (score - cluster.span.low).clamp(0.0, cluster.span.width);
                (Span { width, ..cluster.span }.log_mass() - cluster.log_mass).exp()
            });
            let shares = logistics.chain(clusters).zip(chances.iter().chain(of_clusters));
            shares.map(|(share, chance)| share * chance).sum::<f64>().min(1.0)
        }
    }

    /// The mean of a number, or the probability of each of a category's slots.
    pub fn expectation(&self) -> Vec<f64> {
        self.with_chances(|chances| {
            if let Values::Levels(_) = self.column.marginal.values {
                return chances.to_vec();
            }
            let (chances, of_clusters) = chances.split_at(self.column.components);
            let clusters = of_clusters.iter().zip(&self.column.clusters);
            let mut sum = clusters.map(|(chance, cluster)| chance * cluster.mean).sum::<f64>();
            let mut total = of_clusters.iter().sum::<f64>();
            for (index, chance) in chances.iter().enumerate().filter(|(_, chance)| **chance > 1e-5)
            {
                let component = self.component(index);
                for node in (-NODES..=NODES).map(|node| f64::from(node) * NODE_STEP) {
                    let (below, above) = sigmoids(node);
                    let weight = chance * below * above * NODE_STEP;
                    sum += weight * self.column.marginal.value_at(component.score_at(node));
                    total += weight;
                }
            }
            vec![sum / total]
        })
    }
}
