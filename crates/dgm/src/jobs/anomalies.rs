//! Which rows are anomalous, and why.

use dgm_core::Likelihood;
use dgm_core::ndarray::{Array1, Axis, stack};
use dgm_data::{Data, Decimals, LabelColumn, Notation, Schema, Stored, as_text};

use crate::codec::Scores;
use crate::{Error, Fitted, Result};

/// The options of [`Fitted::anomalies`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Scoring {
    /// The effort behind a bound or an estimate; `None` leaves it to the model.
    pub samples: Option<usize>,
    /// Whether to find the column that is most to blame for each row.
    pub explain: bool,
}

/// What a model makes of each row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Anomalies {
    /// As from [`Fitted::score`].
    pub likelihood: Likelihood,
    /// The chance that a fresh row like the training rows is at least as anomalous. It is NaN if training was cut short.
    pub p_values: Array1<f64>,
    /// If it was asked for, the name of the column whose cell is the most surprising given the others.
    pub blamed: Option<Vec<String>>,
}

impl Anomalies {
    /// The columns `log_prob`, `p_value` and perhaps `blame`.
    pub fn to_data(&self) -> Result<Data> {
        let mut schema = Schema::plain(2, Decimals::Exactly(6)).named(&["log_prob", "p_value"]);
        schema.columns[1] = Notation::from(Decimals::Any).into();
        schema.label_column = self
            .blamed
            .as_ref()
            .map(|_| LabelColumn { stored: Some(Stored::of("u")), ..LabelColumn::new(2, "blame") });
        let short = self.p_values.mapv(|p| format!("{p:.5e}").parse().unwrap_or(p));
        let data = Data::new("scores", schema, stack![Axis(1), self.likelihood.log_prob, short])?;
        let names =
            self.blamed.iter().map(|names| names.iter().map(|name| as_text(name)).collect());
        Ok(names.into_iter().try_fold(data, Data::with_labels)?)
    }
}

impl Fitted {
    /// The likelihood and the p-value of each row, which depend on that row alone.
    ///
    /// A p-value is the row's rank among rows that were held out of training: by the anomaly scores of a
    /// [`Table`](dgm_ar::Table), and by the likelihood under any other model.
    pub fn anomalies(&self, data: &Data, options: Scoring) -> Result<Anomalies> {
        let refusal = || {
            Error::Request(format!(
                "explaining a score needs a model that predicts each column from the others; fit `table`, and not `{}`",
                self.entry.name
            ))
        };
        let blamed = options.explain.then(|| self.blame(data)?.ok_or_else(refusal)).transpose()?;
        let Scores { likelihood, anomaly } = self.scores(data, options.samples)?;
        let calibration = self.manifest.calibration.as_ref();
        let p_values = anomaly.map_axis(Axis(1), |scores| {
            calibration.map_or(f64::NAN, |calibration| calibration.p_value(scores))
        });
        Ok(Anomalies { likelihood, p_values, blamed })
    }

    /// If the model can tell, the name of the column that is most to blame for each row.
    pub(crate) fn blame(&self, data: &Data) -> Result<Option<Vec<String>>> {
        let name =
            |place: Option<usize>| place.map_or(String::new(), |place| self.schema().name(place));
        let places = self.manifest.pipeline.codec().blame(&self.model, &self.for_scoring(data)?)?;
        Ok(places.map(|places| places.into_iter().map(name).collect()))
    }
}
