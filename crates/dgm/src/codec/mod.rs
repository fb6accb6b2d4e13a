//! From the data's own units to a model's batch, and back.
//!
//! A [`Codec`] does this for one medium. A [`Pipeline`] joins it to what every medium shares: the schema, the labels
//! and the conditioning columns.

mod audio;
mod augmentation;
mod checks;
mod choice;
mod classes;
mod conditions;
mod counterpart;
mod encoded;
mod given;
mod hierarchy;
mod levels;
mod masked;
mod model;
mod pace;
mod pipeline;
mod ranks;
mod reals;
mod requirements;
mod sampling;
mod speech;
mod table;
mod targets;
mod text;
mod verbatim;

use std::time::Instant;

use dgm_core::marginal::Marginal;
use dgm_core::ndarray::{Array1, Array2, ArrayView1, Axis};
use dgm_core::train::History;
use dgm_core::{Context, Dataset, Domain, Effort, Likelihood, Measure, Rng, Support, Var};
use dgm_data::{Data, Schema, TextMode};
use dgm_table::{Blueprint, Filling, Layout, Prediction};

pub(crate) use augmentation::Augmentation;
pub(crate) use checks::check_count;
pub(crate) use counterpart::Counterpart;
pub use counterpart::Pairing;
pub(crate) use encoded::{DEQUANTISATIONS, Encoded, Purpose, sum_probabilities};
pub use given::Comparison;
pub(crate) use model::AnyModel;
pub(crate) use model::Capabilities;
pub use model::{
    Generative, Lacks, NormalCodes, OwnFigures, OwnMetrics, Probe, SampleSequences, SampleSized,
    SequenceDensity, Variational,
};
pub(crate) use pace::{Budget, in_parts};
pub(crate) use pipeline::Pipeline;
pub use requirements::{DataKind, LabelUse, Preprocessing};
pub(crate) use requirements::{Requirements, Roles};
pub(crate) use sampling::Draw;
pub(crate) use speech::LONGEST_CLIP;
pub(crate) use text::{UNICODE, boundary, longest_line};

use crate::Result;

/// What a codec's rows are.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    /// The width and the support of the model's rows.
    pub width: usize,
    pub support: Support,
    /// What the likelihood of the data's rows is a likelihood of.
    pub measure: Measure,
    /// Whether encoding adds noise, so that the model's density only bounds a row's probability.
    pub is_dequantised: bool,
}

/// What a model makes of some rows.
pub(crate) struct Scores {
    /// In the data's own units.
    pub likelihood: Likelihood,
    /// `[rows, measures]`. The higher a score, the more anomalous the row.
    pub anomaly: Array2<f64>,
}

impl From<Likelihood> for Scores {
    fn from(likelihood: Likelihood) -> Self {
        Self { anomaly: (-&likelihood.log_prob).insert_axis(Axis(1)), likelihood }
    }
}

/// Runs the trainer on a model, its training rows and any rows to validate on.
pub(crate) type Train<'a> = Box<
    dyn FnOnce(&mut dyn Generative, &dyn Dataset<f32>, Option<&dyn Dataset<f32>>) -> Result<History>
        + 'a,
>;

/// How one medium reaches a model.
///
/// The required methods map rows of data to a model's rows and back. The jobs call the provided ones, which a medium
/// overrides only if it does not reach its model a row at a time.
pub(crate) trait Codec: Sync {
    fn form(&self) -> Form;

    /// The model's rows for the `rows` at `indices`: `[indices.len(), width]`.
    fn encode(&self, rows: &Encoded, indices: &[usize], context: &mut Context) -> Var;

    /// The model's `rows` in the columns of `schema`.
    fn decode(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64>;

    /// What to add to the model's log-likelihood of each row, to have it in the data's own units.
    fn log_jacobian(&self, rows: &Encoded) -> Array1<f64>;

    /// Whether it can be the codec of `width` columns. It can, unless its file was damaged.
    fn is_consistent(&self, width: usize) -> bool;

    /// A table's columns, if the model's rows are their dequantised scores.
    fn scored(&self) -> &[Marginal] {
        &[]
    }

    /// What a row is, if it is of text.
    fn text_mode(&self) -> Option<TextMode> {
        None
    }

    /// Fails at the first cell of `data` that cannot be encoded.
    fn check(&self, _data: &Data, _purpose: Purpose) -> Result<()> {
        Ok(())
    }

    /// Like [`decode`](Self::decode), for a decoder's means.
    fn decode_means(&self, rows: &Array2<f32>, schema: &Schema) -> Array2<f64> {
        self.decode(rows, schema)
    }

    /// Those means as data.
    fn means_as_data(&self, rows: &Array2<f32>, schema: &Schema) -> Result<Data> {
        Ok(Data::new("rows", schema.clone(), self.decode_means(rows, schema))?)
    }

    /// Puts NaN in the `features` of the encoded `row` that stand for its `missing` cells.
    fn mask(&self, _rows: &Encoded, _row: usize, missing: ArrayView1<bool>, features: &mut [f32]) {
        let unknown = features.iter_mut().zip(missing).filter(|(_, is_missing)| **is_missing);
        unknown.for_each(|(feature, _)| *feature = f32::NAN);
    }

    /// How many of the model's rows `data` makes.
    fn rows_in(&self, data: &Data) -> usize {
        data.rows()
    }

    /// If the model's rows overlap in training, the group of `row`, which validation holds out whole.
    fn group(&self, _data: &Data, _row: usize) -> Option<usize> {
        None
    }

    /// The part of `data` that makes these of the model's rows.
    fn select(&self, data: &Data, rows: &[usize]) -> Result<Data> {
        Ok(data.select_rows(rows))
    }

    /// Whether it can drive `model` with rows of `domain`.
    fn suits(&self, model: &AnyModel, domain: Domain) -> bool {
        model.domain() == domain
    }

    /// For a model that can predict any of the data's columns, how they reach it.
    fn layout(&self) -> Option<&Layout> {
        None
    }

    /// For a model that is built around its columns, what each of its networks must be told of the training `rows`.
    fn blueprints(&self, _rows: &Data, _keep_rare: bool) -> Result<Vec<Blueprint>> {
        Ok(Vec::new())
    }

    /// The rules that its samples keep, in words.
    fn rules(&self) -> Vec<String> {
        Vec::new()
    }

    /// For each of those, how many of the `rows` break it, and of how many.
    fn breaches(&self, _rows: &Data) -> Result<Vec<[usize; 2]>> {
        Ok(Vec::new())
    }

    /// Hands `run` the rows in the form that `model` trains on.
    fn train(
        &self,
        model: &mut AnyModel,
        train: &Encoded,
        valid: Option<&Encoded>,
        run: Train,
    ) -> Result<History> {
        run(&mut **model, train, valid.map(|valid| valid as _))
    }

    /// The likelihood and the anomaly scores of each row, under a model that has a likelihood.
    fn score(&self, model: &AnyModel, rows: &mut Encoded, effort: Effort) -> Result<Scores> {
        Ok(rows.in_own_units(effort, |rows| model.likelihood(rows, effort))?.into())
    }

    /// Like [`score`](Self::score), with any anomaly scores that take more work.
    fn anomalies(&self, model: &AnyModel, rows: &mut Encoded, effort: Effort) -> Result<Scores> {
        self.score(model, rows, effort)
    }

    /// If `model` holds out rows of `train` by itself, the anomaly scores of up to `most` of those.
    fn cross_validate(
        &self,
        _model: &AnyModel,
        _train: &Encoded,
        _most: usize,
        _deadline: Option<Instant>,
    ) -> Result<Option<Array2<f64>>> {
        Ok(None)
    }

    /// If some of the `rows` are later than those that `model` trained on, and it can tell, all of them as if they were not.
    fn brought_back(&self, _model: &AnyModel, _rows: &Data) -> Option<Array2<f64>> {
        None
    }

    /// If `model` can tell, the place of each row's most surprising cell.
    fn blame(&self, _model: &AnyModel, _rows: &Encoded) -> Result<Option<Vec<Option<usize>>>> {
        Ok(None)
    }

    /// What a sample is called, and how many cells it has at any `length`.
    fn sample_size(&self, schema: &Schema, _length: Option<usize>) -> (&'static str, usize) {
        ("rows", schema.width())
    }

    /// Whether a sample can be given a length.
    fn takes_length(&self) -> bool {
        self.text_mode().is_some()
    }

    /// New rows, without their conditions.
    fn sample(
        &self,
        pipeline: &Pipeline,
        model: &AnyModel,
        draw: &Draw,
        rng: &mut Rng,
    ) -> Result<Data> {
        draw.refuse_cells()?;
        pipeline.decode(&draw.rows(pipeline, model, rng)?)
    }

    /// A value for each cell of `rows` that is not a condition, from a model that imputes.
    fn impute(
        &self,
        pipeline: &Pipeline,
        model: &AnyModel,
        rows: &Data,
        seed: u64,
        how: Filling,
    ) -> Result<Array2<f64>> {
        masked::impute(pipeline, model, rows, seed, how.draw.map(|(_, rng)| rng))
    }

    /// If `model` can tell, the distribution of each row's cell at `place`, with a number's quantiles at these `levels`.
    fn predict(
        &self,
        _model: &AnyModel,
        _rows: &Data,
        _place: usize,
        _levels: &[f64],
    ) -> Option<Vec<Prediction>> {
        None
    }
}
