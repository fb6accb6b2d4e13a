//! Drawing a model's rows.

use std::ops;

use dgm_core::ndarray::{Array2, Axis};
use dgm_core::range::Range;
use dgm_core::{Context, Given, Rng, Var, map_ranges};

use super::{AnyModel, Comparison, Pipeline};
use crate::{Error, Remedy, Result};

/// A request for new rows.
pub(crate) struct Draw<'a> {
    /// What each row is conditioned on, as the model sees it.
    pub conditions: Array2<f32>,
    /// Columns other than those, each with the text that all its cells must have.
    pub cells: &'a [&'a (String, String)],
    /// Columns, each with how all its cells must stand to some text.
    pub ranges: &'a [(String, Comparison, String)],
    /// The scale of the noise, for a model with normal codes; for text, what the logits are divided by.
    pub temperature: Option<f64>,
    /// For text, how each sample starts.
    pub prompt: &'a str,
    /// The characters, samples of audio or rows in each.
    pub length: Option<usize>,
    /// Whether a VAE adds its decoder's noise, if that is not left to its own setting.
    pub noise: Option<bool>,
    /// It is told the fraction that is done, if the work is slow.
    pub observer: &'a (dyn Fn(f64) + Sync),
}

impl Default for Draw<'_> {
    fn default() -> Self {
        Self {
            conditions: Array2::default((0, 0)),
            cells: &[],
            ranges: &[],
            temperature: None,
            prompt: "",
            length: None,
            noise: None,
            observer: &|_| (),
        }
    }
}

impl Draw<'_> {
    pub(super) fn count(&self) -> usize {
        self.conditions.nrows()
    }

    /// Fails if any cell is given, for a model that draws all of them at once.
    pub fn refuse_cells(&self) -> Result<()> {
        if let Some((name, ..)) = self.ranges.first() {
            return Err(Error::Request(format!(
                "only a `table` can be given a range, such as that of `{name}`"
            )));
        }
        let Some((name, _)) = self.cells.first() else { return Ok(()) };
        let problem = format!(
            "`{name}` is neither the label nor a condition of this model, so it cannot be given; fit `table`, or make it a condition"
        );
        Err(Remedy::Condition(name.clone()).for_fault(Error::Request(problem)))
    }

    /// `count` of the model's rows of one `class`, from a model that draws its classes itself.
    pub fn of_class(
        &self,
        model: &AnyModel,
        class: usize,
        count: usize,
        rng: &mut Rng,
    ) -> Result<Array2<f32>> {
        let sampler = model.class_sampler().expect("a model that samples classes");
        let describe = |_, context: &mut Context| context.set_labels(|_| Some(class));
        match self
            .of_decoder(model, count, rng, describe)
            .filter(|_| class < sampler.drawn_classes())
        {
            Some(rows) => Ok(rows),
            None => Ok(sampler.sample_classes(&vec![class; count], rng)?),
        }
    }

    /// If a VAE's noise has been chosen, its rows, of the codes that they would have had anyway. `describe` gives a batch its conditions or labels.
    fn of_decoder(
        &self,
        model: &AnyModel,
        count: usize,
        rng: &mut Rng,
        describe: impl Fn(ops::Range<usize>, &mut Context) + Sync,
    ) -> Option<Array2<f32>> {
        let ((noise, vae), seed) = (self.noise.zip(model.variational())?, rng.seed());
        let batches = map_ranges(count, model.batch_rows(), |rows| {
            let context = &mut Context::at(seed, rows.clone());
            describe(rows, context);
            vae.draw_with(noise, context).values().to_vec()
        });
        Some(
            Array2::from_shape_vec((count, model.domain().width), batches.concat())
                .expect("whole rows"),
        )
    }

    /// One of the model's rows for each row of the conditions.
    pub(super) fn rows(
        &self,
        pipeline: &Pipeline,
        model: &AnyModel,
        rng: &mut Rng,
    ) -> Result<Array2<f32>> {
        let count = self.count();
        if let Some((temperature, model)) =
            self.temperature.zip(model.normal_codes()).filter(|_| count > 0)
        {
            (0.0..=10.0).check("temperature", &temperature)?;
            let codes =
                (Context::new(count, rng).normal(model.code_width()) * temperature).to_matrix();
            return Ok(model.decode(&Given::new(&codes, &self.conditions)?)?);
        }
        let describe = |rows: ops::Range<usize>, context: &mut Context| {
            let own = self.conditions.slice_axis(Axis(0), rows.into()).to_owned();
            context.set_condition((own.ncols() > 0).then(|| Var::from(&own)));
        };
        if let Some(rows) = self.of_decoder(model, count, rng, describe) {
            return Ok(rows);
        }
        if let Some((model, sequences)) = model.sequence_sampler().zip(pipeline.sequences) {
            let length = self.length.unwrap_or(sequences.length).min(count).max(1);
            let steps = model.sequences(count.div_ceil(length), length, rng, self.observer)?;
            return Ok(steps.slice_axis_move(Axis(0), (..count).into()));
        }
        let model = model.required_sampler()?;
        match self.conditions.ncols() {
            0 => Ok(model.sample(count, rng)?),
            _ => Ok(model.sample_given(self.conditions.view(), rng)?),
        }
    }
}
