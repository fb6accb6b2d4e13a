//! New rows, and new cells, from a fitted model.

use dgm_core::ndarray::Array2;
use dgm_core::{Context, Dataset, Rng, Var};
use dgm_data::{Data, Filled, Gapped, MAX_CELLS};

use crate::pipeline::Encoded;
use crate::{Error, Fitted, Result, catalogue};

const MAX_NEW_CELLS: usize = MAX_CELLS / 4;

impl Fitted {
    /// `count` new rows in the style of the training rows, or clips of their usual length. A model
    /// that is conditioned on labels draws each row's label first.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Data> {
        self.sample_class(count, None, seed)
    }

    /// `count` new rows with this label.
    pub fn sample_given(&self, count: usize, label: &str, seed: u64) -> Result<Data> {
        let classes = &self.manifest.pipeline.classes;
        if classes.is_empty() {
            let able = catalogue::names(|entry| entry.labels).join(" or ");
            return Err(Error::Request(format!(
                "this model knows no labels; fit {able} on labelled rows, with --labels or --label"
            )));
        }
        self.sample_class(count, Some(classes.find(label)?), seed)
    }

    /// The rows with the best guess in each gap: for bits, the more probable value.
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

    fn sample_class(&self, count: usize, class: Option<usize>, seed: u64) -> Result<Data> {
        let (pipeline, rng) = (&self.manifest.pipeline, &mut Rng::seeded(seed));
        if let Some((wavenet, sound)) = self.model.as_wavenet().zip(pipeline.sound) {
            check_count("clips", count, sound.clip)?;
            let levels = wavenet
                .sample_clips(count, sound.clip, rng)?
                .into_shape_with_order((count * sound.clip, 1));
            return Ok(pipeline
                .decode(&levels.expect("contiguous clips"))?
                .with_clips(vec![sound.clip; count])?);
        }
        check_count("rows", count, self.schema().width() + pipeline.classes.len())?;
        if pipeline.classes.is_empty() {
            return pipeline.decode(&self.model.sample(count, rng)?);
        }
        let classes =
            class.map_or_else(|| pipeline.classes.draw(count, rng), |class| vec![class; count]);
        let rows = pipeline
            .decode(&self.model.sample_given(pipeline.classes.one_hot(&classes).view(), rng)?)?;
        Ok(rows.with_labels(
            classes.into_iter().map(|class| pipeline.classes.name(class).into()).collect(),
        )?)
    }

    fn for_imputing<'a>(
        &'a self,
        rows: &'a Gapped,
    ) -> Result<(&'a dyn dgm_core::Impute<f32>, Masked<'a>)> {
        let Some(model) = self.model.as_imputer() else {
            let able = catalogue::names(|entry| entry.can.contains(&"impute")).join(", ");
            return Err(Error::Request(format!(
                "`{}` cannot fill in cells; these models can: {able}",
                self.entry.name
            )));
        };
        self.manifest.pipeline.check_imputable(rows.zeroed())?;
        let encoded = self.for_scoring(rows.zeroed())?;
        encoded.require_labels("--labels or --label")?;
        Ok((model, Masked { encoded, gaps: rows.gaps_in(self.schema())? }))
    }
}

fn check_count(what: &str, count: usize, cells_each: usize) -> Result<()> {
    match MAX_NEW_CELLS / cells_each.max(1) {
        most if count > most => Err(Error::Request(format!(
            "{count} {what} are too many to make at once; the most is {most}"
        ))),
        _ => Ok(()),
    }
}

/// Encoded rows, with NaN in the gaps.
struct Masked<'a> {
    encoded: Encoded<'a>,
    gaps: Array2<bool>,
}

impl Dataset<f32> for Masked<'_> {
    fn rows(&self) -> usize {
        self.encoded.rows()
    }

    fn batch(&self, indices: &[usize], context: &mut Context) -> Var {
        let mut batch = self.encoded.batch(indices, &mut context.clone());
        self.encoded.set_condition(indices, context);
        for (mut row, &index) in batch.matrix_mut().outer_iter_mut().zip(indices) {
            row.zip_mut_with(&self.gaps.row(index), |value, &gap| {
                *value = if gap { f32::NAN } else { *value }
            });
        }
        batch
    }
}
