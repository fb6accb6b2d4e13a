//! Friedman, "Greedy function approximation: a gradient boosting machine" (2001), with the histograms and the
//! best-first growth of Ke and others, "LightGBM" (2017).

use std::ops::Range;

use dgm_core::ndarray::{ArrayView1, ArrayView2};
use dgm_core::{Error, Result};

const LEAVES: usize = 31;
/// With the bin of gaps and the one above the last edge, a bin's number fills a byte.
const EDGES: usize = 254;
/// The L2 penalty on a leaf's value.
const RIDGE: f32 = 1.0;
/// One tree sees at most this many columns: those that served the last tree best, and the next ones in turn.
const SEEN: usize = 48;
const KEPT: usize = 16;

/// A classifier into two classes by gradient-boosted trees on binned columns. It needs no scaling of its inputs, takes
/// NaN for a missing value, and uses no random numbers. Its time is linear in the rows.
#[derive(Clone, Debug)]
pub struct BoostedTrees {
    /// The log-odds of the class before any tree.
    prior: f64,
    trees: Vec<Vec<Node>>,
    importances: Vec<f64>,
}

#[derive(Clone, Copy, Debug)]
enum Node {
    Leaf(f32),
    /// Values above the edge go to the node after `left`.
    Split {
        column: usize,
        edge: f64,
        left: usize,
    },
}

impl BoostedTrees {
    /// Fits `trees` trees of up to 31 leaves to `[n, d]` rows and their `n` labels, by Newton steps on the logistic
    /// loss. The learning rate is 10 / `trees`, and at most 0.3.
    pub fn fit(rows: ArrayView2<f64>, labels: &[bool], trees: usize) -> Result<Self> {
        if rows.is_empty() {
            return Err(Error::NoRows);
        }
        Error::require(labels.len() == rows.nrows(), "labels", labels.len(), "one for each row")?;
        let columns = Vec::from_iter(rows.columns().into_iter().map(Binned::of));
        let ones = labels.iter().filter(|&&label| label).count() as f64;
        let prior = ((ones + 0.5) / (labels.len() as f64 - ones + 0.5)).ln();
        let mut model = Self { prior, trees: Vec::new(), importances: vec![0.0; columns.len()] };
        let mut log_odds = vec![prior as f32; labels.len()];
        let mut seen = Vec::from_iter(0..columns.len().min(SEEN));
        let mut in_turn = (0..columns.len()).cycle().skip(SEEN);
        for _ in 0..trees {
            let derivatives = |(log_odds, &label): (&f32, &bool)| {
                let p = 1.0 / (1.0 + (-log_odds).exp());
                Sums { gradient: p - f32::from(label), hessian: p * (1.0 - p), rows: 1.0 }
            };
            let grower = Grower {
                columns: &columns,
                seen: &seen,
                of_rows: log_odds.iter().zip(labels).map(derivatives).collect(),
                order: (0..labels.len()).collect(),
                least_rows: (labels.len() / 20).clamp(2, 20) as f32,
            };
            let (tree, gains) = grower.grow((10.0 / trees as f32).min(0.3), &mut log_odds);
            model.trees.push(tree);
            model.importances.iter_mut().zip(&gains).for_each(|(all, gain)| *all += gain);
            if columns.len() > SEEN {
                seen.sort_by(|&a, &b| gains[b].total_cmp(&gains[a]));
                seen.truncate(KEPT);
                let fresh = in_turn.by_ref().filter(|column| !seen.contains(column));
                seen.extend(Vec::from_iter(fresh.take(SEEN - KEPT)));
            }
        }
        Ok(model)
    }

    /// For each of `[n, d]` rows, ln p / (1 − p), where p is the chance that its label is true.
    pub fn log_odds(&self, rows: ArrayView2<f64>) -> Result<Vec<f64>> {
        let width = rows.ncols();
        Error::require(
            width == self.importances.len(),
            "columns",
            width,
            "as many as in training",
        )?;
        let of_row = |row: ArrayView1<f64>| {
            let of_tree = |tree: &Vec<Node>| {
                let mut at = 0;
                loop {
                    match tree[at] {
                        Node::Leaf(value) => return f64::from(value),
                        Node::Split { column, edge, left } => {
                            at = left + usize::from(row[column] > edge)
                        }
                    }
                }
            };
            self.prior + self.trees.iter().map(of_tree).sum::<f64>()
        };
        Ok(rows.outer_iter().map(of_row).collect())
    }

    /// For each column, the total gain of the splits on it.
    pub fn importances(&self) -> &[f64] {
        &self.importances
    }
}

/// A column as the numbers of its bins. Bin 0 is of missing values.
struct Binned {
    /// The upper edge of each bin but the last.
    edges: Vec<f64>,
    bins: Vec<u8>,
}

impl Binned {
    fn of(cells: ArrayView1<f64>) -> Self {
        let mut sorted = Vec::from_iter(cells.iter().copied().filter(|cell| !cell.is_nan()));
        sorted.sort_unstable_by(f64::total_cmp);
        let steps = Vec::from_iter((1..sorted.len()).filter(|&at| sorted[at - 1] < sorted[at]));
        let (mut edges, mut last) = (vec![f64::NEG_INFINITY], 0);
        for &at in &steps {
            let quantile = at * (EDGES + 1) / sorted.len();
            if steps.len() <= EDGES || quantile > last {
                edges.push(sorted[at - 1].midpoint(sorted[at]));
                last = quantile;
            }
        }
        let bin = |cell: &f64| edges.partition_point(|edge| edge < cell) as u8;
        Self { bins: cells.iter().map(bin).collect(), edges }
    }
}

/// The derivatives of the loss, summed over some rows.
#[derive(Clone, Copy, Default)]
struct Sums {
    gradient: f32,
    hessian: f32,
    rows: f32,
}

impl Sums {
    #[inline(always)]
    fn add(&mut self, other: Self, sign: f32) {
        self.gradient += sign * other.gradient;
        self.hessian += sign * other.hessian;
        self.rows += sign * other.rows;
    }

    /// Twice the fall in the loss from a Newton step on these rows.
    #[inline(always)]
    fn gain(self) -> f32 {
        self.gradient * self.gradient / (self.hessian + RIDGE)
    }
}

#[derive(Clone, Copy)]
struct Split {
    gain: f32,
    column: usize,
    /// The last bin on the left.
    bin: usize,
}

struct Leaf {
    node: usize,
    /// Its part of the grower's order.
    rows: Range<usize>,
    /// For each column that is seen, the sums in each bin.
    histograms: Vec<Vec<Sums>>,
    total: Sums,
    best: Option<Split>,
}

/// Grows one tree.
struct Grower<'a> {
    columns: &'a [Binned],
    seen: &'a [usize],
    of_rows: Vec<Sums>,
    /// The rows, with those of each leaf together.
    order: Vec<usize>,
    least_rows: f32,
}

impl Grower<'_> {
    /// The tree, whose values it adds to `log_odds`, and each column's gain.
    fn grow(mut self, rate: f32, log_odds: &mut [f32]) -> (Vec<Node>, Vec<f64>) {
        let (mut nodes, mut gains) = (vec![Node::Leaf(0.0)], vec![0.0; self.columns.len()]);
        let all = 0..self.order.len();
        let mut leaves = vec![self.leaf(0, all.clone(), self.histograms(all))];
        while leaves.len() < LEAVES {
            let splits = leaves.iter().enumerate().filter_map(|(at, leaf)| Some((at, leaf.best?)));
            let Some((at, Split { gain, column, bin })) =
                splits.max_by(|a, b| a.1.gain.total_cmp(&b.1.gain))
            else {
                break;
            };
            let (parent, left) = (leaves.swap_remove(at), nodes.len());
            nodes[parent.node] =
                Node::Split { column, edge: self.columns[column].edges[bin], left };
            nodes.extend([Node::Leaf(0.0); 2]);
            gains[column] += f64::from(gain);

            let mut middle = parent.rows.start;
            for at in parent.rows.clone() {
                let is_left = usize::from(self.columns[column].bins[self.order[at]]) <= bin;
                self.order.swap(at, middle);
                middle += usize::from(is_left);
            }
            // Only the smaller child is counted: the larger has what is left of the parent.
            let mut children =
                [(left, parent.rows.start..middle), (left + 1, middle..parent.rows.end)];
            children.sort_by_key(|(_, rows)| rows.len());
            let [small, large] = children;
            let (counted, mut rest) = (self.histograms(small.1.clone()), parent.histograms);
            for (rest, counted) in rest.iter_mut().zip(&counted) {
                rest.iter_mut().zip(counted).for_each(|(rest, &counted)| rest.add(counted, -1.0));
            }
            leaves
                .extend([self.leaf(small.0, small.1, counted), self.leaf(large.0, large.1, rest)]);
        }
        for Leaf { node, rows, total, .. } in leaves {
            let value = -rate * total.gradient / (total.hessian + RIDGE);
            nodes[node] = Node::Leaf(value);
            self.order[rows].iter().for_each(|&row| log_odds[row] += value);
        }
        (nodes, gains)
    }

    fn histograms(&self, rows: Range<usize>) -> Vec<Vec<Sums>> {
        let of_column = |&column: &usize| {
            let Binned { edges, bins } = &self.columns[column];
            let mut sums = vec![Sums::default(); edges.len() + 1];
            for &row in &self.order[rows.clone()] {
                sums[usize::from(bins[row])].add(self.of_rows[row], 1.0);
            }
            sums
        };
        self.seen.iter().map(of_column).collect()
    }

    fn leaf(&self, node: usize, rows: Range<usize>, histograms: Vec<Vec<Sums>>) -> Leaf {
        let mut total = Sums::default();
        histograms[0].iter().for_each(|&sums| total.add(sums, 1.0));
        let (mut best, mut most) = (None, total.gain() + 1e-6);
        for (&column, histogram) in self.seen.iter().zip(&histograms) {
            let (mut left, mut right) = (Sums::default(), total);
            for (bin, &sums) in histogram.iter().enumerate() {
                left.add(sums, 1.0);
                right.add(sums, -1.0);
                if right.rows < self.least_rows {
                    break;
                }
                if left.rows >= self.least_rows && sums.rows > 0.0 {
                    let gain = left.gain() + right.gain();
                    if gain > most {
                        (best, most) =
                            (Some(Split { gain: gain - total.gain(), column, bin }), gain);
                    }
                }
            }
        }
        Leaf { node, rows, histograms, total, best }
    }
}
