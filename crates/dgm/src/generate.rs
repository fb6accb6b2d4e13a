//! New rows from a fitted model.

use dgm_ar::{Gaps, Table, WaveNet};
use dgm_core::marginal::{Marginal, Values};
use dgm_core::ndarray::{Array1, Array2, ArrayView2};
use dgm_core::{Context, Given, Rng};
use dgm_data::{Data, MAX_CELLS};
use dgm_energy::ConditionalRbm;

use crate::catalogue::{self, Family, LabelUse};
use crate::pipeline::{Modelled, make_room};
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
    /// Gives every row this `value` of a column or of `label`. A `table` takes any column, and another model those that it is conditioned on.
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
        self.sample_observed(count, options, seed, |_| ())
    }

    /// Like [`sample_with`](Self::sample_with). While it makes sound, which is slow, it tells `observer` the
    /// fraction that is done.
    pub fn sample_observed(
        &self,
        count: usize,
        options: &Sampling,
        seed: u64,
        observer: impl Fn(f64) + Sync,
    ) -> Result<Data> {
        let (pipeline, rng) = (&self.manifest.pipeline, &mut Rng::seeded(seed));
        if options.temperature.is_some() && self.entry.family != Family::Flow {
            return Err(Error::Request(format!(
                "--temperature is for flows, and `{}` is not one",
                self.entry.name
            )));
        }
        if let Some(table) = self.table() {
            return self.sample_table(table, count, &options.given, rng);
        }
        let (class, given) = self.parse_given(&options.given)?;
        if let Some((wavenet, sound)) = self.model::<WaveNet>().zip(pipeline.sound) {
            check_count("clips", count, sound.clip)?;
            let levels = wavenet
                .sample_clips_observed(count, sound.clip, rng, observer)?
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

    /// A `table` is conditioned on any cells, by drawing the others after them.
    fn sample_table(
        &self,
        (table, modelled): (&Table, &Modelled),
        count: usize,
        given: &[(String, String)],
        rng: &mut Rng,
    ) -> Result<Data> {
        check_count("rows", count, self.schema().width())?;
        let (mut schema, mut rows) =
            (self.schema().clone(), Array2::from_elem((count, modelled.places().len()), f64::NAN));
        let refusal = |problem: String| Error::Request(format!("--given: {problem}"));
        for (name, text) in given {
            let place = schema
                .find(name)
                .map_err(|problem| refusal(format!("the model's data: {problem}")))?;
            let (column, value) =
                (schema.describe_column(place), schema.parse(place, text).map_err(refusal)?);
            let index = modelled
                .places()
                .binary_search(&place)
                .map_err(|_| refusal(format!("{column} was always empty")))?;
            if let Some(known) = values_instead_of(value, &table.marginals()[index], |value| {
                schema.spell(place, value)
            }) {
                return Err(refusal(format!(
                    "{column} was never `{text}`; its values are {known}"
                )));
            }
            make_room(&mut schema, place, [value].into_iter());
            rows.column_mut(index).fill(value);
        }
        let rows = table.complete(rows.view(), Gaps::AsInTraining, rng)?;
        Ok(Data::new("samples", schema.clone(), modelled.scatter(rows.view(), &schema))?)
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
                "--given takes a label, as in --given label=7, or a condition, and `{key}` is neither; fit `table`, or one of {} with --condition {key}",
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
}

/// The values of a column, in words, unless `value` could be one of them.
fn values_instead_of(
    value: f64,
    marginal: &Marginal,
    spell: impl Fn(f64) -> String,
) -> Option<String> {
    let listed = match &marginal.values {
        Values::Levels(counts) => (0..counts.len())
            .map(|level| level as f64)
            .filter(|&level| marginal.count(level) > Some(0))
            .collect(),
        Values::Numbers(numbers) => {
            match (numbers.listed().filter(|listed| listed.len() <= 20), numbers.range()) {
                (Some(listed), _) => listed,
                (None, [low, high]) => {
                    return (!numbers.admits(value))
                        .then(|| format!("from {} to {}", spell(low), spell(high)));
                }
            }
        }
    };
    (!listed.contains(&value))
        .then(|| Vec::from_iter(listed.into_iter().take(50).map(spell)).join(", "))
}

pub(crate) fn check_count(what: &str, count: usize, cells_each: usize) -> Result<()> {
    match MAX_NEW_CELLS / cells_each.max(1) {
        most if count > most => Err(Error::Request(format!(
            "{count} {what} are too many to make at once; the most is {most}"
        ))),
        // As the model makes them, in the data's units, and twice on the way.
        _ => Ok(dgm_core::memory::claim(count * (32 * cells_each + 64))?),
    }
}
