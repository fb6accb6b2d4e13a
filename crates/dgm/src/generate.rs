//! New rows, and new cells, from a fitted model.

use dgm_ar::WaveNet;
use dgm_core::ndarray::{Array1, Array2, ArrayView2};
use dgm_core::{Context, Given, Impute, Rng};
use dgm_data::{Data, Filled, Gapped, MAX_CELLS};
use dgm_energy::ConditionalRbm;

use crate::catalogue::{self, Family, LabelUse};
use crate::pipeline::Masked;
use crate::{Error, Fitted, Result};

const MAX_NEW_CELLS: usize = MAX_CELLS / 4;

/// The options of `dgm sample`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Sampling {
    given: Vec<(String, String)>,
    temperature: Option<f64>,
}

impl Sampling {
    /// Gives every row this `value` of a column that the model is conditioned on, or of `label`.
    pub fn given(mut self, column: &str, value: &str) -> Self {
        self.given.push((column.trim().into(), value.trim().into()));
        self
    }

    /// Scales a flow's noise. Below 1 it trades variety for typicality.
    pub fn temperature(self, temperature: impl Into<Option<f64>>) -> Self {
        Self { temperature: temperature.into(), ..self }
    }
}

impl Fitted {
    /// `count` new rows in the style of the training rows, or clips of their usual length. A model
    /// that is conditioned on labels draws each row's label first.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Data> {
        self.sample_with(count, &Sampling::default(), seed)
    }

    /// Like [`sample`](Self::sample), with conditions or a temperature.
    pub fn sample_with(&self, count: usize, options: &Sampling, seed: u64) -> Result<Data> {
        let (pipeline, rng) = (&self.manifest.pipeline, &mut Rng::seeded(seed));
        let (class, given) = self.parse_given(&options.given)?;
        if options.temperature.is_some() && self.entry.family != Family::Flow {
            return Err(Error::Request(format!(
                "--temperature is for flows, and `{}` is not one",
                self.entry.name
            )));
        }
        if let Some((wavenet, sound)) = self.model::<WaveNet>().zip(pipeline.sound) {
            check_count("clips", count, sound.clip)?;
            let levels = wavenet
                .sample_clips(count, sound.clip, rng)?
                .into_shape_with_order((count * sound.clip, 1));
            return Ok(pipeline
                .decode(&levels.expect("contiguous clips"))?
                .with_clips(vec![sound.clip; count])?);
        }
        check_count("rows", count, self.schema().width() + pipeline.domain().conditions)?;
        if let Some((class, model)) =
            class.zip(self.model.as_class_sampler()).filter(|_| pipeline.given_classes() == 0)
        {
            let rows = pipeline.decode(&model.sample_classes(&vec![class; count], rng)?)?;
            let label = if self.clusterer().is_some() {
                class.to_string()
            } else {
                pipeline.classes.name(class).into()
            };
            return Ok(rows.with_labels(vec![label; count])?);
        }
        let classes = match (class, pipeline.given_classes()) {
            (None, 1..) => pipeline.classes.draw(count, rng),
            _ => vec![class.unwrap_or(0); count],
        };
        let given = Array2::<f64>::zeros((count, given.len())) + Array1::from(given);
        let rows = self.draw_rows(&classes, given.view(), options.temperature, rng)?;
        match pipeline.sequences.filter(|sequences| sequences.labelled) {
            Some(sequences) => Ok(rows.with_labels(
                (0..count).map(|row| (row / sequences.length + 1).to_string()).collect(),
            )?),
            None => Ok(rows),
        }
    }

    /// The rows with the best guess in each gap: the mean of a number, or the more probable bit.
    pub fn impute<'a>(&self, rows: &'a Gapped) -> Result<Filled<'a>> {
        let (model, masked) = self.for_imputing(rows)?;
        Ok(rows.filled_from(&[self.manifest.pipeline.decode(&model.impute(&masked)?)?], false)?)
    }

    /// `draws` completions of the rows, each with its gaps drawn jointly from the model.
    pub fn impute_draws<'a>(
        &self,
        rows: &'a Gapped,
        draws: usize,
        seed: u64,
    ) -> Result<Filled<'a>> {
        check_count("draws", draws, rows.zeroed().rows() * rows.zeroed().width())?;
        let ((model, masked), rng) = (self.for_imputing(rows)?, &mut Rng::seeded(seed));
        let draw = |_| self.manifest.pipeline.decode(&model.impute_at_random(&masked, rng)?);
        Ok(rows.filled_from(&(0..draws).map(draw).collect::<Result<Vec<_>>>()?, true)?)
    }

    /// The class, if one is given, and the value of each given column.
    fn parse_given(&self, pairs: &[(String, String)]) -> Result<(Option<usize>, Vec<f64>)> {
        let (pipeline, schema) = (&self.manifest.pipeline, self.schema());
        let is_label = |(key, _): &&(String, String)| match &schema.label_column {
            Some(column) if column.is_named(key) => true,
            _ => key == "label" && schema.find(key).is_err(),
        };
        let (labels, columns): (Vec<_>, Vec<_>) = pairs.iter().partition(is_label);
        let able = || catalogue::names(|entry| entry.labels == LabelUse::Condition).join(", ");
        let drawn = self.model.as_class_sampler().map_or(0, |model| model.drawn_classes());
        if !labels.is_empty() && pipeline.given_classes() + drawn == 0 {
            return Err(Error::Request(format!(
                "this model is not conditioned on labels; fit one of {} on labelled rows, with --labels or --label",
                able()
            )));
        }
        let find = |label: &str| match self.clusterer() {
            Some(_) => label.parse().map_err(|_| {
                Error::Request(format!(
                    "this model's labels are its clusters, 0 to {}, and not `{label}`",
                    drawn - 1
                ))
            }),
            None => pipeline.classes.find(label),
        };
        let class = labels.last().map(|(_, label)| find(label)).transpose()?;
        match (&pipeline.givens, columns.first()) {
            (Some(givens), _) => Ok((class, givens.parse(&columns)?)),
            (None, None) => Ok((class, Vec::new())),
            (None, Some((key, _))) => Err(Error::Request(format!(
                "--given takes a label, as in --given label=7, or a condition, and `{key}` is neither; fit one of {} with --condition {key}",
                able()
            ))),
        }
    }

    /// A whole row for each of these classes and values of the given columns.
    pub(crate) fn draw_rows(
        &self,
        classes: &[usize],
        given: ArrayView2<f64>,
        temperature: Option<f64>,
        rng: &mut Rng,
    ) -> Result<Data> {
        let pipeline = &self.manifest.pipeline;
        let rows = self.draw(&pipeline.conditions(classes, given), temperature, rng)?;
        pipeline.complete(pipeline.decode(&rows)?, classes, given)
    }

    /// One of the model's rows for each row of `conditions`.
    fn draw(
        &self,
        conditions: &Array2<f32>,
        temperature: Option<f64>,
        rng: &mut Rng,
    ) -> Result<Array2<f32>> {
        let count = conditions.nrows();
        if let Some((temperature, flow)) =
            temperature.zip(self.model.as_decoder()).filter(|_| count > 0)
        {
            dgm_core::Error::require(
                (0.0..=10.0).contains(&temperature),
                "temperature",
                temperature,
                "from 0 to 10",
            )?;
            let codes =
                (Context::new(count, rng).normal(flow.code_width()) * temperature).to_matrix();
            return Ok(flow.decode(&Given::new(&codes, conditions)?)?);
        }
        if let Some((model, sequences)) =
            self.model::<ConditionalRbm>().zip(self.manifest.pipeline.sequences)
        {
            let length = sequences.length.min(count).max(1);
            let steps = model.sample_sequences(count.div_ceil(length), length, rng)?;
            return Ok(Array2::from_shape_fn((count, steps.dim().2), |(row, cell)| {
                steps[[row / length, row % length, cell]]
            }));
        }
        match conditions.ncols() {
            0 => Ok(self.model.sample(count, rng)?),
            _ => Ok(self.model.sample_given(conditions.view(), rng)?),
        }
    }

    fn for_imputing<'a>(&'a self, rows: &'a Gapped) -> Result<(&'a dyn Impute<f32>, Masked<'a>)> {
        let model =
            self.model.as_imputer().ok_or_else(|| self.cannot("impute", "fill in cells"))?;
        Ok((model, Masked::new(&self.manifest.pipeline, rows, self.manifest.seed)?))
    }
}

pub(crate) fn check_count(what: &str, count: usize, cells_each: usize) -> Result<()> {
    match MAX_NEW_CELLS / cells_each.max(1) {
        most if count > most => Err(Error::Request(format!(
            "{count} {what} are too many to make at once; the most is {most}"
        ))),
        _ => Ok(()),
    }
}
