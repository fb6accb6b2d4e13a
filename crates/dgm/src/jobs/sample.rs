//! New rows from a fitted model.

use dgm_core::ndarray::{Array1, Array2, ArrayView2};
use dgm_core::range::{COUNT, Each, Range};
use dgm_core::{Context, Rng, map_ranges};
use dgm_data::{Data, Size};

use crate::catalogue::{self, LabelUse};
use crate::codec::{Comparison, Draw, check_count};
use crate::{Error, Fitted, Remedy, Result};

/// The options of [`Fitted::sample_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Sampling {
    given: Vec<(String, String)>,
    ranges: Vec<(String, Comparison, String)>,
    temperature: Option<f64>,
    noise: Option<bool>,
    prompt: String,
    length: Option<usize>,
    size: Option<Size>,
}

impl Sampling {
    /// Gives every row this `value` of a column or of `label`. A `table` takes any column, and another model those that it is conditioned on.
    /// An empty `value` asks a `table` for a gap.
    pub fn given(mut self, column: &str, value: &str) -> Self {
        self.given.push((column.trim().into(), value.trim().into()));
        self
    }

    /// Gives every row of a `table` a number or a date that compares so with `value`.
    pub fn given_range(mut self, column: &str, comparison: Comparison, value: &str) -> Self {
        self.ranges.push((column.trim().into(), comparison, value.trim().into()));
        self
    }

    /// Takes a condition as people write it: `sex=female`, or `tenure>60`, or with `>=`, `<` or `<=`. The column's name ends at the first operator.
    pub fn condition(self, text: &str) -> Result<Self> {
        let problem =
            || Error::Request(format!("write `{text}` as COLUMN=VALUE, or with >, >=, < or <="));
        let (column, rest) = text.split_at(text.find(['=', '<', '>']).ok_or_else(problem)?);
        Ok(match rest.as_bytes() {
            [b'>', b'=', ..] => self.given_range(column, Comparison::AtLeast, &rest[2..]),
            [b'<', b'=', ..] => self.given_range(column, Comparison::AtMost, &rest[2..]),
            [b'>', ..] => self.given_range(column, Comparison::Above, &rest[1..]),
            [b'<', ..] => self.given_range(column, Comparison::Below, &rest[1..]),
            _ => self.given(column, &rest[1..]),
        })
    }

    /// Starts each sample of text with this.
    pub fn prompt(self, prompt: &str) -> Self {
        Self { prompt: prompt.into(), ..self }
    }

    /// Gives each passage of text this many characters, its prompt included. A line has at most so many. A clip of
    /// audio has this many samples, and a sequence this many rows.
    pub fn length(self, length: impl Into<Option<usize>>) -> Self {
        Self { length: length.into(), ..self }
    }

    /// Gives each image this size, if the model can draw any.
    pub fn size(self, size: impl Into<Option<Size>>) -> Self {
        Self { size: size.into(), ..self }
    }

    /// Scales the noise of a flow or a diffusion, or divides the logits of a model of text. Below 1 it trades variety for typicality.
    pub fn temperature(self, temperature: impl Into<Option<f64>>) -> Self {
        Self { temperature: temperature.into(), ..self }
    }

    /// Has a VAE add its decoder's noise to each pixel, or give the decoder's means. Otherwise its setting
    /// `sample_means` decides, and [`Fit`](crate::Fit) sets that for grey and colour images.
    pub fn noise(self, noise: impl Into<Option<bool>>) -> Self {
        Self { noise: noise.into(), ..self }
    }
}

impl Fitted {
    /// `count` new rows in the style of the training rows, clips of their usual length, whole sequences, or parents with
    /// their [children](Data::children). A model
    /// that is conditioned on labels draws each row's label first.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Data> {
        self.sample_with(count, &Sampling::default(), seed)
    }

    /// Like [`sample`](Self::sample), with conditions or a temperature.
    pub fn sample_with(&self, count: usize, options: &Sampling, seed: u64) -> Result<Data> {
        self.sample_observed(count, options, seed, |_| ())
    }

    /// Like [`sample_with`](Self::sample_with). While it makes audio, text or sequences, which is slow, it tells `observer` the
    /// fraction that is done.
    pub fn sample_observed(
        &self,
        count: usize,
        options: &Sampling,
        seed: u64,
        observer: impl Fn(f64) + Sync,
    ) -> Result<Data> {
        let (pipeline, rng) = (&self.manifest.pipeline, &mut Rng::seeded(seed));
        let (name, is_text) = (self.entry.name, self.schema().text.is_some());
        if !is_text && !options.prompt.is_empty() {
            return Err(Error::Request(format!(
                "a prompt is for text, which `{name}` does not make"
            )));
        }
        if options.length.is_some()
            && !pipeline.codec().takes_length()
            && pipeline.sequences.is_none()
        {
            return Err(Error::Request(format!(
                "a length is for text, audio and sequences, and this `{name}` makes none whose length can be set"
            )));
        }
        if !is_text {
            Each(COUNT).check("length", &options.length)?;
        }
        let sequences = pipeline.sequences.filter(|own| own.labelled || options.length.is_some());
        let length = sequences.map(|own| options.length.unwrap_or(own.length));
        let are_whole = sequences.is_some_and(|own| own.are_whole || options.length.is_some());
        let count = count.saturating_mul(length.filter(|_| are_whole).unwrap_or(1));
        if options.temperature.is_some() && self.model.normal_codes().is_none() && !is_text {
            return Err(Error::Request(format!(
                "a temperature is for flows and diffusions, and models of text; `{name}` is none of those"
            )));
        }
        if options.noise.is_some() && self.model.variational().is_none() {
            let (name, able) = (
                self.entry.name,
                catalogue::names(|entry| entry.recipe.capabilities.variational.is_some()),
            );
            return Err(Error::Request(format!(
                "`{name}` has no decoder's noise to add or leave out; these models have: {able}"
            )));
        }
        let (labels, mut cells): (Vec<_>, Vec<_>) =
            options.given.iter().partition(|(name, _)| self.names_the_label(name));
        let class = labels.last().map(|(_, label)| self.find_class(label)).transpose()?;
        let given = match &pipeline.conditions {
            Some(conditions) => conditions.parse(&std::mem::take(&mut cells))?,
            None => Vec::new(),
        };
        let (what, size) = pipeline.codec().sample_size(self.schema(), options.length);
        check_count(what, count, size.saturating_add(pipeline.domain().conditions))?;
        let draw = Draw {
            cells: &cells,
            ranges: &options.ranges,
            temperature: options.temperature,
            noise: options.noise,
            prompt: &options.prompt,
            length: options.length,
            observer: &observer,
            ..Draw::default()
        };
        if let Some(size) = options.size {
            draw.refuse_cells()?;
            return self.sample_sized(count, size, rng.seed());
        }
        if let Some(class) = class.filter(|_| pipeline.given_classes() == 0) {
            draw.refuse_cells()?;
            let rows = pipeline.decode(&draw.of_class(&self.model, class, count, rng)?)?;
            let label = match self.model.clusterer() {
                Some(_) => class.to_string(),
                None => pipeline.classes.name(class).into(),
            };
            return Ok(rows.with_labels(vec![label; count])?);
        }
        let classes = match (class, pipeline.given_classes()) {
            (None, 1..) => pipeline.classes.draw(count, rng),
            _ => vec![class.unwrap_or(0); count],
        };
        let given = Array2::<f64>::zeros((count, given.len())) + Array1::from(given);
        let rows = self.draw_rows(&classes, given.view(), draw, rng)?;
        match length {
            Some(length) => {
                let number = |row: usize| (row / length + 1).to_string();
                Ok(rows.with_labels((0..count).map(number).collect())?)
            }
            None => Ok(rows),
        }
    }

    fn sample_sized(&self, count: usize, size: Size, seed: u64) -> Result<Data> {
        let Some((model, own)) = self.model.sized_sampler().zip(self.schema().image) else {
            let (name, able) = (
                self.entry.name,
                catalogue::names(|entry| entry.recipe.capabilities.sized_sampler.is_some()),
            );
            return Err(Error::Request(format!(
                "`{name}` draws only the size that it was fitted on; these models draw any: {able}"
            )));
        };
        let (shape, white) =
            (size.with_channels(own.channels), f64::from(self.manifest.pipeline.white()));
        check_count("images", count, shape.cells())?;
        let images = map_ranges(count, 1, |rows| {
            let image = model.draw_sized([shape.height, shape.width], &mut Context::at(seed, rows));
            let level = |&value| (f64::from(value) * white).round() as u8;
            Vec::from_iter(image.values().iter().map(level))
        });
        let bytes =
            Array2::from_shape_vec((count, shape.cells()), images.concat()).expect("whole images");
        Ok(Data::from_images("samples", bytes, shape)?)
    }

    fn names_the_label(&self, name: &str) -> bool {
        match &self.schema().label_column {
            Some(column) if column.is_named(name) => true,
            _ => name == "label" && self.schema().find(name).is_err(),
        }
    }

    fn find_class(&self, label: &str) -> Result<usize> {
        let pipeline = &self.manifest.pipeline;
        let drawn = self.model.class_sampler().map_or(0, |model| model.drawn_classes());
        if pipeline.given_classes() + drawn == 0 {
            let able = catalogue::names(|entry| entry.labels == LabelUse::Condition);
            let problem = format!(
                "this model is not conditioned on labels; fit one of {able} on labelled rows"
            );
            return Err(Remedy::Labels.for_fault(Error::Request(problem)));
        }
        if self.model.clusterer().is_none() {
            return pipeline.classes.find(label);
        }
        let problem = || {
            format!("this model's labels are its clusters, 0 to {}, and not `{label}`", drawn - 1)
        };
        label.parse().map_err(|_| Error::Request(problem()))
    }

    /// A whole row for each of these classes and values of the conditioning columns.
    pub(super) fn draw_rows(
        &self,
        classes: &[usize],
        given: ArrayView2<f64>,
        draw: Draw,
        rng: &mut Rng,
    ) -> Result<Data> {
        let pipeline = &self.manifest.pipeline;
        let draw = Draw { conditions: pipeline.encode_conditions(classes, given), ..draw };
        let rows = pipeline.codec().sample(pipeline, &self.model, &draw, rng)?;
        pipeline.complete(rows, classes, given)
    }
}
