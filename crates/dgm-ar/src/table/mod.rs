//! An any-order model of tables: numbers and categories, with gaps.
//!
//! It is the orderless NADE of Uria, Murray and Larochelle (2014), on the scores of each column's
//! [`Marginal`].

mod column;
mod complete;
mod component;
mod draft;
mod ensemble;
mod gaps;
mod impute;
mod learning;
mod links;
mod loss;
mod masks;
mod member;
mod output;
mod rows;
mod score;

use std::sync::Arc;

use dgm_core::marginal::Marginal;
use dgm_core::ndarray::ArrayView2;
use dgm_core::{
    Buffer, Config, Context, Dataset, Domain, Error, Init, Model, Real, Result, Rng, Settings,
    Support, Var, module, persist, settings,
};

pub use column::WITHHELD;
use column::{CELL, Column};
pub use complete::{Completion, Gaps};
pub use draft::Draft;
pub use gaps::linked_gaps;
pub use impute::Prediction;

use links::Graph;
pub use links::Links;
use member::Member;
pub use rows::TableRows;
pub use score::{AnomalyScore, Observed, Scores};

/// Rows that go through the network together, outside training.
const BATCH: usize = 240;

settings! {
    /// The settings of a [`Table`].
    pub struct TableConfig(
        /// The marginal distribution of each column.
        columns: Vec<Marginal>,
        /// The columns whose gaps are modelled, as [`linked_gaps`] finds them. Any others fall at random.
        linked_gaps: Vec<usize>;
        /// What ties each column to the others, or nothing if no column is tied.
        links: Vec<Links>,
        /// Numbers in each row's condition, such as a summary of the steps before it.
        conditions: usize,
        /// The networks of linked tables, which are trained along with it. They have none of their own.
        linked: Vec<TableConfig>,
    ) {
        /// Units in each hidden layer.
        hidden: usize = 256 => COUNT,
        /// Residual blocks, of two layers each.
        blocks: usize = 2 => 1..=64,
        /// Whether the blocks are normalised and gated (SwiGLU), which suits products and sharp laws, or plain rectifiers.
        gated: bool = false,
        /// The dropout rate of each block's units.
        dropout: f64 = 0.0 => FRACTION,
        /// Quantile bins by which the network reads a numeric column.
        bins: usize = 16 => 1..=64,
        /// Components in the output mixture of a numeric column. They are logistic in the logit of its rank.
        components: usize = 8 => 1..=output::MAX_COMPONENTS,
        /// How many of the components are instead normal on the column's own scale, if it has no clusters. One always stays logistic.
        normals: usize = 0,
        /// Whether a category's values past its 255 commonest have embeddings, by which they predict other columns. It then comes first in every order.
        embed_rare: bool = false,
        /// Whether the network is told which cluster a number is in, and is quick to learn a rare one. Ranks put the ends of neighbouring clusters side by side.
        show_clusters: bool = false,
        /// Whether, in a number that mostly has one value, each other common value has an input, as a category's would.
        show_values: bool = false,
        /// The weight of a category in the loss, where a number has 1. Sharp densities would otherwise drown it out.
        category_weight: f64 = 3.0 => POSITIVE,

        /// Networks in the ensemble.
        members: usize = 1 => 1..=64,
        /// Cross-validation folds, at least `members`. Each member leaves out one, which validates it and calibrates p-values.
        folds: usize = 10 => 2..=1 << 16,
        /// Orderings of the columns for each member. Their ensemble defines the likelihood.
        orders: usize = 4 => 1..=64,
        /// The share of the training masks that show the start of one of the member's own orderings. The others are random.
        in_order: f64 = 0.0 => FRACTION,

    }
}

/// A model that predicts any cells of a row from any others.
///
/// Rows are `f64`, in the data's own units, with a category as its number from zero and NaN for a gap. A number
/// has a mixture of logistic distributions over its [score](dgm_core::marginal), of its column's clusters and perhaps of normal distributions, a category has a softmax, and a
/// column with [linked gaps](linked_gaps) also has the chance of one.
///
/// The conditionals need not agree between orders, so the likelihood is defined as the mean p(x) over
/// [a fixed list](Self::order) of members and orders. That takes a pass for each cell and order.
///
/// ```
/// use dgm_ar::{TableConfig, prelude::*};
/// use dgm_core::marginal::{Marginal, Precision};
///
/// // A category, and a number that is 10 higher for its second level.
/// let rows = ndarray::Array2::from_shape_fn((400, 2), |(row, column)| {
///     (row % 2) as f64 * [1.0, 10.0][column] + (column * row) as f64 / 400.0
/// });
/// let [kind, size] = [0, 1].map(|column| rows.column(column).to_vec());
/// let columns = [Marginal::of_levels(&kind), Marginal::of_numbers(&size, Precision::Inferred)];
/// let mut rng = Rng::seeded(7);
/// let mut table = TableConfig::new(Vec::from_iter(columns.into_iter().flatten()), vec![]).hidden(32).build(&mut rng)?;
/// let train = table.rows(&rows)?;
/// Trainer::new().epochs(200).fit(&mut table, &train, &mut rng)?;
/// assert!((table.impute(ndarray::array![[1.0, f64::NAN]].view())?[[0, 1]] - 10.5).abs() < 0.5);
/// # Ok::<(), dgm_core::Error>(())
/// ```
pub struct Table<T: Real = f32> {
    config: TableConfig,
    columns: Arc<[Column]>,
    graph: Graph,
    members: Vec<Member<T>>,
    /// 1 for each column in which held-out rows have shown that a gap can be told to be meant.
    meant: Buffer<T>,
    linked: Vec<Self>,
}

module!(Table { members: "members", meant: "meant", linked: "linked" });
persist!(Table: TableConfig);

impl Config for TableConfig {
    type Model<T: Real> = Table<T>;
    const NAME: &str = "table";

    fn assemble<T: Real>(&self, init: &mut Init) -> Result<Table<T>> {
        Error::require_count("columns", self.columns.len())?;
        if let Some(index) = self.columns.iter().position(|column| !column.is_valid()) {
            return Err(Error::Unsupported(format!(
                "the distribution of column {} is damaged, or its values are too large",
                index + 1
            )));
        }
        Error::require(self.folds >= self.members, "folds", self.folds, "at least `members`")?;
        let graph = Graph::new(&self.links, self.columns.len())?;
        Error::require_count("columns that are not given", graph.free.len())?;
        let columns = Column::all(self);
        let members =
            (0..self.members).map(|_| Member::new(self, &columns, init)).collect::<Result<_>>()?;
        let meant = init.state([columns.len()], 0.0)?;
        let assemble = |other: &Self| {
            Error::require(
                other.linked.is_empty(),
                "linked",
                other.linked.len(),
                "0 in a linked table",
            )?;
            other.check().and_then(|()| other.assemble(init))
        };
        let linked = self.linked.iter().map(assemble).collect::<Result<_>>()?;
        Ok(Table { config: self.clone(), columns: columns.into(), graph, members, meant, linked })
    }
}

impl<T: Real> Table<T> {
    /// Each column's distribution by itself.
    pub fn marginals(&self) -> &[Marginal] {
        &self.config.columns
    }

    /// This network, and then those of the [linked](TableConfig::linked) tables.
    pub fn networks(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::once(self).chain(&self.linked)
    }

    /// How many numbers a row's condition has.
    pub fn conditions(&self) -> usize {
        self.config.conditions
    }

    /// How many members its ensemble has.
    pub fn members(&self) -> usize {
        self.members.len()
    }

    /// How many folds its rows are divided into.
    pub fn folds(&self) -> usize {
        self.config.folds
    }

    /// How many orders define the likelihood, over all the members.
    pub fn orders(&self) -> usize {
        self.members.len() * self.config.orders
    }

    /// Order number `index`. It follows from the number, and every other one is the reverse of the one before, as far
    /// as the [`Links`] allow. It leaves out any proxies and given columns.
    pub fn order(&self, index: usize) -> Vec<usize> {
        let mut order = Rng::seeded(index as u64 / 2).permutation(self.graph.plain());
        if index % 2 == 1 {
            order.reverse();
        }
        // A rare level can predict other cells, but cannot be predicted from them.
        order.sort_by_key(|&column| self.columns[column].embedded.is_empty());
        self.graph.arrange(&order)
    }

    fn member_of(&self, order: usize) -> &Member<T> {
        &self.members[order % self.members.len()]
    }

    fn check(&self, rows: ArrayView2<f64>) -> Result<()> {
        self.check_from(0, rows)
    }

    /// `first` is the number of the first row, for the message.
    fn check_from(&self, first: usize, rows: ArrayView2<f64>) -> Result<()> {
        if rows.ncols() != self.columns.len() {
            return Err(Error::Width { expected: self.columns.len(), found: rows.ncols() });
        }
        match rows.indexed_iter().find(|(_, value)| value.is_infinite()) {
            Some(((row, column), &value)) => {
                Err(Error::Cell { row: first + row, column, value, expected: Support::Real })
            }
            None => Ok(()),
        }
    }
}

fn fetch(rows: &dyn Dataset<f64>, indices: &[usize]) -> Var<f64> {
    rows.batch(indices, &mut Context::at(0, 0..indices.len()))
}

/// The domain is that of [`TableRows`], which are encoded for the network.
impl<T: Real> Model<T> for Table<T> {
    fn domain(&self) -> Domain {
        let most = |size: fn(&Self) -> usize| self.networks().map(size).max().unwrap_or(0);
        Domain::new(CELL * most(|own| own.columns.len()), Support::Real)
            .given([most(|own| own.config.conditions)])
    }

    fn batch_rows(&self) -> usize {
        BATCH
    }
}
