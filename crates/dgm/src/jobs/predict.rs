//! Predicting one column from the others.

use dgm_core::Regress;
use dgm_core::ndarray::Array2;
use dgm_data::{Column, Data, Decimals, Notation, Schema};
use dgm_table::Prediction;

use crate::{Error, Fitted, Result};

/// The ends of a number's interval.
const LEVELS: [f64; 2] = [0.05, 0.95];
/// That interval of a normal distribution, in deviations from its mean.
pub(super) const NORMAL_REACH: f64 = 1.645;

impl Fitted {
    /// The model's columns with `target` passed over, so that rows that are read like them may lack it.
    pub fn schema_without(&self, target: &str) -> Result<Schema> {
        match self.model.regressor() {
            Some(_) => self.check_is_label(target).map(|()| self.schema().clone()),
            None => Ok(self.without_target(target)?.1),
        }
    }

    fn check_is_label(&self, target: &str) -> Result<()> {
        let name = self.schema().label_column.as_ref().map_or("label", |column| &column.name);
        match [name, "label"].contains(&target) {
            true => Ok(()),
            false => Err(Error::Request(format!(
                "this model predicts only `{name}`; `table` predicts any column"
            ))),
        }
    }

    /// The prediction of a model whose labels are numbers.
    fn predict_label(&self, model: &dyn Regress<f32>, rows: &Data) -> Result<Data> {
        let moments = model.regress(&self.for_encoding(&rows.clone().without_labels())?)?;
        let reach = [0.0, -NORMAL_REACH, NORMAL_REACH].map(|deviations| deviations as f32);
        let values = Array2::from_shape_fn((rows.rows(), 3), |(row, end)| {
            // As text, so that no digits appear that the model's precision does not have.
            (moments[[row, 0]] + reach[end] * moments[[row, 1]])
                .to_string()
                .parse()
                .unwrap_or(f64::NAN)
        });
        Ok(Data::new(
            "predictions",
            Schema::plain(3, Decimals::Any).named(&["mean", "low", "high"]),
            values,
        )?)
    }

    fn without_target(&self, target: &str) -> Result<(usize, Schema)> {
        if !self.entry.can.contains(&"predict") {
            return Err(self.cannot("predict", "predict a column"));
        }
        if !self.manifest.pipeline.rows_are_independent() {
            return Err(Error::Request(
                "in a sequence, a column follows from its own past; forecast the next rows, or empty some cells and impute them".into(),
            ));
        }
        let mut schema = self.schema().clone();
        let place = schema
            .find(target)
            .map_err(|problem| Error::Request(format!("the model's data: {problem}")))?;
        if !self
            .manifest
            .pipeline
            .codec()
            .layout()
            .is_some_and(|layout| layout.modelled().places().contains(&place))
        {
            let column = schema.describe_column(place);
            return Err(Error::Request(format!(
                "{column} is an identifier, is ignored or was always empty, so it cannot be predicted"
            )));
        }
        schema.columns[place] = Notation::Ignored.into();
        Ok((place, schema))
    }

    /// What the other cells of each row say of its `target`, which the rows may lack and which is never looked at.
    ///
    /// A category, or a column of 0 and 1, has the columns `label`, `probability`, and then `p_VALUE` for each value.
    /// A number or a date has `mean`, `low` and `high`, of which the last two bound a 90% interval. A model whose labels are numbers
    /// predicts only those, as `label` or by the name of their column.
    pub fn predict(&self, rows: &Data, target: &str) -> Result<Data> {
        if let Some(model) = self.model.regressor() {
            return self.check_is_label(target).and_then(|()| self.predict_label(model, rows));
        }
        let (place, blind) = self.without_target(target)?;
        let rows = Data::pooled_like(rows.matching(&blind)?, &blind);
        let all = self.manifest.pipeline.codec().predict(&self.model, &rows, place, &LEVELS);
        let (all, own) = (all.unwrap_or_default(), self.schema().columns[place].clone());
        let levels = match (&own.notation, all.first()) {
            (Notation::Category(levels), _) => levels.names.len(),
            (_, Some(Prediction::Levels(_))) => 2,
            _ => 0,
        };
        let (names, columns): (Vec<String>, Vec<Column>) = if levels > 0 {
            let shares =
                (0..levels).map(|level| format!("p_{}", self.schema().spell(place, level as f64)));
            let shares = ["probability".into()].into_iter().chain(shares);
            let shares = shares.map(|name| (name, Notation::from(Decimals::Exactly(6)).into()));
            [("label".into(), own)].into_iter().chain(shares).unzip()
        } else {
            // A mean lies between the values, so it has two more decimals than they do.
            let finer = match &own.notation {
                Notation::Number(style) => Some(
                    style
                        .decimals
                        .places()
                        .map_or(Decimals::Any, |places| Decimals::UpTo((places + 2).min(9))),
                ),
                _ => None,
            };
            let [mean, end] = [finer, finer.map(|_| Decimals::Any)].map(|own_style| {
                own_style.map_or(own.clone(), |decimals| Notation::from(decimals).into())
            });
            [("mean".into(), mean), ("low".into(), end.clone()), ("high".into(), end)]
                .into_iter()
                .unzip()
        };
        let target = &self.schema().columns[place].notation;
        let of_row = |prediction: Prediction| match prediction {
            Prediction::Number(figures) => {
                vec![
                    columns[0].notation.round(figures[0]),
                    target.round(figures[1]),
                    target.round(figures[2]),
                ]
            }
            Prediction::Levels(mut chances) => {
                chances.resize(levels, 0.0);
                let best =
                    (0..levels).max_by(|&a, &b| chances[a].total_cmp(&chances[b])).unwrap_or(0);
                [best as f64, chances[best]].into_iter().chain(chances).collect()
            }
        };
        let values = Vec::from_iter(all.into_iter().flat_map(of_row));
        let values =
            Array2::from_shape_vec((rows.rows(), names.len()), values).expect("whole rows");
        let mut schema = Schema::plain(0, Decimals::Any);
        (schema.names, schema.columns) = (Some(names), columns);
        Ok(Data::new("predictions", schema, values)?)
    }
}
