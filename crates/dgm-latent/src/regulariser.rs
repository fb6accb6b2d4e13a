//! What rows with no labels can teach a classifier, besides what a generative model makes of them.

use dgm_core::marginal::Marginal;
use dgm_core::{
    Buffer, Context, Dataset, Domain, Error, ImageShape, Init, Pose, Real, Result, Var, module,
    settings,
};

use crate::TableView;
use crate::anchor::Anchor;

/// The worst direction is sought from this fraction of the radius away, as the divergence has no slope at the row itself.
const PROBE: f64 = 0.1;

settings! {
    /// Losses of a classifier that need no labels. None is in the papers of the models that take them.
    pub struct Regularisation(;
        /// The shape of a row as the classifier sees it, if that is an image.
        image: Option<ImageShape>,
        /// The columns that the classifier reads a row back into, if it is of a table's scores.
        table: Option<TableView>,
    ) {
        /// The weight of the virtual adversarial loss, which keeps a row's class or cluster the same nearby; 0 for none.
        smoothing: f64 = 0.0 => NOT_NEGATIVE,
        /// The Euclidean length of the virtual adversarial perturbation of a row.
        radius: f64 = 1.0 => NOT_NEGATIVE,
        /// For images, the weight of keeping the class the same when one is slightly turned, shifted and scaled; 0 for none.
        consistency: f64 = 0.0 => NOT_NEGATIVE,
        /// The weight of making each row's class sure, and the classes of a batch as common as they are among the labels; 0 for none.
        confidence: f64 = 0.0 => NOT_NEGATIVE,
        /// The weight of staying near a logistic regression on the labelled rows; 0 for none.
        anchor: f64 = 0.0 => NOT_NEGATIVE,
        /// That regression also reads each number's rank among so many equal bins, which tames skew; 0 for none.
        anchor_bins: usize = 0 => 0..=1024,
    }
}

impl Regularisation {
    /// The same losses, for rows that are images of `shape`.
    #[must_use]
    pub fn on_images(self, shape: ImageShape) -> Self {
        Self { image: Some(shape), ..self }
    }

    /// The same losses, for a classifier that reads rows of scores back into a [table's `columns`](TableView).
    #[must_use]
    pub fn on_table(self, columns: Vec<Marginal>) -> Self {
        Self { table: Some(TableView::new(columns)), ..self }
    }

    /// How many features a classifier reads of a row of this `width`.
    pub(crate) fn read_width(&self, width: usize) -> usize {
        self.table.as_ref().map_or(width, TableView::width)
    }

    /// Those features of the rows `x`.
    pub(crate) fn read<T: Real>(&self, x: &Var<T>) -> Var<T> {
        self.table.as_ref().map_or_else(|| x.clone(), |table| table.read(x))
    }
}

/// Those losses, and the logistic regression of the anchor.
#[derive(Clone, Debug)]
pub(crate) struct Regulariser<T: Real> {
    settings: Regularisation,
    anchor: Option<Anchor<T>>,
    /// The logarithm of each class's share of the labels, if `confidence` needs it.
    log_shares: Option<Buffer<T>>,
}
module!(Regulariser { anchor: "", log_shares: "log_shares" });

impl<T: Real> Regulariser<T> {
    pub fn new(
        settings: &Regularisation,
        width: usize,
        classes: usize,
        init: &mut Init,
    ) -> Result<Self> {
        let Regularisation { consistency, image, .. } = *settings;
        let suits = consistency == 0.0 || image.is_some_and(|shape| shape.cells() == width);
        Error::require(suits, "consistency", consistency, "0, unless the classifier sees images")?;
        let suits = settings.table.as_ref().is_none_or(|table| table.suits(width));
        Error::require(
            suits,
            "width",
            width,
            "a score for each column of the table, and for its gaps",
        )?;
        let anchor = (settings.anchor > 0.0 && classes > 0)
            .then(|| Anchor::new(settings.read_width(width), settings.anchor_bins, classes, init));
        let log_shares =
            (settings.confidence > 0.0 && classes > 0).then(|| init.state([classes], 0.0));
        Ok(Self {
            settings: settings.clone(),
            anchor: anchor.transpose()?,
            log_shares: log_shares.transpose()?,
        })
    }

    /// Whether a row's loss depends on the rest of its batch.
    pub fn couples_rows(&self) -> bool {
        self.settings.confidence > 0.0
    }

    /// Counts the labels, and fits the anchor to their rows.
    pub fn prepare(&mut self, domain: Domain, data: &dyn Dataset<T>, seed: u64) -> Result<()> {
        if let Some(log_shares) = &mut self.log_shares {
            let count = |class| {
                (0..data.rows()).filter(|&row| data.label(row) == Some(class)).count() as f64
            };
            log_shares.0 = Var::from_fn(log_shares.shape(), count).ln().log_softmax(0);
        }
        let settings = &self.settings;
        self.anchor.iter_mut().try_for_each(|anchor| anchor.fit(settings, domain, data, seed))
    }

    /// The weighted losses for each of the rows `x`, as they are [read](Regularisation::read). The classifier `log_class` has given `log_q` for what it `seen` of them, and
    /// must use the same noise on each call.
    pub fn loss(
        &self,
        x: &Var<T>,
        seen: &Var<T>,
        log_q: &Var<T>,
        log_class: impl Fn(&Var<T>) -> Var<T>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let Regularisation { image, smoothing, radius, consistency, confidence, .. } =
            self.settings;
        let (mut loss, here) = (Var::zeros([x.rows()]), log_q.detach());
        let divergence = |there: &Var<T>| (here.exp() * (&here - log_class(there))).sum_each_row();
        if smoothing > 0.0 {
            loss = loss + virtual_adversarial_loss(seen, divergence, radius, context) * smoothing;
        }
        if let Some(shape) = image.filter(|_| consistency > 0.0) {
            loss = loss
                + divergence(&Pose::JITTER.apply_at_random(seen, shape, context)) * consistency;
        }
        if confidence > 0.0 {
            let log_mean = log_q.log_sum_exp(0) - (x.rows() as f64).ln();
            // Each row's entropy, and the KL divergence of the batch's mean from the shares.
            let log_ratio = self.log_shares.iter().fold(log_mean, |mean, shares| mean - &**shares);
            loss = loss - (log_q.exp() * (log_q - log_ratio)).sum_each_row() * confidence;
        }
        loss + self.anchor_loss(x, log_q)
    }

    /// The weighted KL divergence of `log_q` from the anchor, for each of the rows `x` as they are read.
    pub fn anchor_loss(&self, x: &Var<T>, log_q: &Var<T>) -> Var<T> {
        let Some(anchor) = &self.anchor else { return Var::zeros([x.rows()]) };
        let log_p = anchor.log_probabilities(x);
        (log_p.exp() * (&log_p - log_q)).sum_each_row() * self.settings.anchor
    }
}

/// A classifier's `output`, through which only the share `guidance` of a gradient passes.
pub(crate) fn guided<T: Real>(output: &Var<T>, guidance: f64) -> Var<T> {
    output.detach() + (output - output.detach()) * guidance
}

/// KL(q(y | x) ‖ q(y | x + r)) for each row, where r is as long as `radius` and points about where that grows fastest (Miyato,
/// Maeda, Koyama and Ishii, "Virtual adversarial training", 2018). It moves borders to where rows are few.
fn virtual_adversarial_loss<T: Real>(
    x: &Var<T>,
    divergence: impl Fn(&Var<T>) -> Var<T>,
    radius: f64,
    context: &mut Context<T>,
) -> Var<T> {
    let probe = (x + of_length(&context.normal(x.columns()), PROBE * radius)).traced();
    let steepest = divergence(&probe).gradients(&[&probe]).remove(0);
    divergence(&(x + of_length(&steepest, radius)))
}

/// Each row, scaled. One of zeros stays so.
fn of_length<T: Real>(rows: &Var<T>, length: f64) -> Var<T> {
    rows * (length / (rows.square().sum_each_row() + 1e-36).sqrt()).reshape([rows.rows(), 1])
}
