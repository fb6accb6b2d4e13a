//! The jobs of a fitted model.

use std::path::PathBuf;
use std::sync::Arc;

use dgm::data::{Format, describe_gap_marks};
use dgm::{Data, Destination, Fitted, Forecasting, Imputing, Reporting, Sampling, Scoring};
use pyo3::prelude::*;
use serde_json::json;

use crate::errors::{parse, raise};
use crate::job::{Job, run};
use crate::reading::Input;
use crate::rows::{Output, Rows, is_media};
use crate::training::overrides;

type Meter<'a, 'py> = &'a Bound<'py, PyAny>;

/// A trained model.
#[pyclass(frozen, from_py_object, module = "dgm._native")]
#[derive(Clone)]
pub struct Model(Arc<Fitted>);

impl From<Fitted> for Model {
    fn from(fitted: Fitted) -> Self {
        Self(fitted.into())
    }
}

/// The arguments of `Model.sample`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Draw {
    given: Vec<(String, String)>,
    conditions: Vec<String>,
    temperature: Option<f64>,
    noise: Option<bool>,
    prompt: String,
    length: Option<usize>,
    size: Option<String>,
}

fn read(job: &Job, fitted: &Fitted, rows: &Input) -> dgm::Result<Data> {
    job.read(|observer| rows.reading.for_model(&rows.source, fitted, observer))
}

/// Runs a job that makes its rows a part at a time. If it `keeps_cells`, those of a table come back as they were.
fn stream(
    output: &Output,
    keeps_cells: bool,
    work: impl FnOnce(Destination) -> dgm::Result<()>,
) -> dgm::Result<Rows> {
    let (mut batches, mut parts) = (Vec::new(), Vec::new());
    match output {
        Output::File(path) => work(Destination::File(path))?,
        Output::Memory { as_array: false } if keeps_cells => {
            work(Destination::Frames(&mut |frame| batches.push(frame.to_batch())))?
        }
        Output::Memory { .. } => work(Destination::Rows(&mut parts))?,
    }
    Data::concatenate(&parts).map_or(Ok(batches.into()), |all| output.take(&all))
}

impl Model {
    pub fn copy(&self) -> dgm::Result<Fitted> {
        Fitted::from_bytes(&self.0.to_file().to_bytes()?)
    }

    /// Runs `work` on some `rows`, once it is clear that the `output` is none of them.
    fn with_rows(
        &self,
        (meter, rows, output): (Meter, Input, Output),
        work: impl FnOnce(&Job, &Fitted, &Input, &Output) -> dgm::Result<Rows> + Send + 'static,
    ) -> PyResult<Rows> {
        let fitted = self.0.clone();
        run(meter, move |job| {
            output.check(rows.paths()).and_then(|()| work(job, &fitted, &rows, &output))
        })
    }

    /// Likewise, for a job that takes all the rows at once.
    fn with_data(
        &self,
        arguments: (Meter, Input, Output),
        work: impl FnOnce(&Job, &Fitted, &Data) -> dgm::Result<Data> + Send + 'static,
    ) -> PyResult<Rows> {
        self.with_rows(arguments, |job, fitted, rows, output| {
            output.take(&work(job, fitted, &read(job, fitted, rows)?)?)
        })
    }

    /// Likewise, for one whose results must line up with the rows.
    fn row_by_row(
        &self,
        arguments: (Meter, Input, Output),
        work: fn(&Fitted, &Data) -> dgm::Result<Data>,
    ) -> PyResult<Rows> {
        self.with_rows(arguments, move |job, fitted, rows, output| {
            let read = job
                .read(|observer| rows.reading.row_by_row(&rows.source, fitted.schema(), observer));
            output.take(&work(fitted, &read?)?)
        })
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(meter: Meter, path: PathBuf) -> PyResult<Self> {
        run(meter, move |_| Ok(Fitted::load(path)?.into()))
    }

    #[staticmethod]
    fn from_bytes(meter: Meter, bytes: &[u8]) -> PyResult<Self> {
        let bytes = bytes.to_vec();
        run(meter, move |_| Ok(Fitted::from_bytes(&bytes)?.into()))
    }

    #[staticmethod]
    fn resume_point(path: PathBuf) -> PyResult<PathBuf> {
        dgm::resume_point(&path).map_err(raise)
    }

    fn to_bytes(&self, meter: Meter) -> PyResult<Vec<u8>> {
        let fitted = self.0.clone();
        run(meter, move |_| Ok(fitted.to_file().to_bytes()?))
    }

    fn save(&self, meter: Meter, path: PathBuf) -> PyResult<()> {
        let fitted = self.0.clone();
        run(meter, move |_| fitted.save(path))
    }

    fn with_sampler(&self, meter: Meter, settings: Vec<(String, String)>) -> PyResult<Self> {
        let model = self.clone();
        run(meter, move |_| Ok(model.copy()?.with_sampler(&overrides(&settings))?.into()))
    }

    fn info(&self) -> String {
        json!(self.0.info()).to_string()
    }

    /// What held the training rows, whether they had a header, and the name of each table of children.
    fn origin(&self) -> (Option<String>, bool, Vec<String>) {
        let schema = self.0.schema();
        (
            schema.container.clone(),
            schema.names.is_some(),
            self.0.children().iter().map(|child| child.0.clone()).collect(),
        )
    }

    fn sample(
        &self,
        meter: Meter,
        count: usize,
        draw: Draw,
        seed: u64,
        output: Output,
    ) -> PyResult<Rows> {
        let (fitted, size) =
            (self.0.clone(), draw.size.map(|text| parse("size", &text)).transpose()?);
        let options =
            Sampling::default().temperature(draw.temperature).noise(draw.noise).size(size);
        let options = options.prompt(&draw.prompt).length(draw.length);
        let options = draw
            .given
            .iter()
            .fold(options, |options, (column, value)| options.given(column, value));
        let options = draw
            .conditions
            .iter()
            .try_fold(options, |options, text| options.condition(text))
            .map_err(raise)?;
        run(meter, move |job| {
            output.check([].into_iter())?;
            output.take(&fitted.sample_observed(count, &options, seed, |done| job.tell(done))?)
        })
    }

    fn chains(
        &self,
        meter: Meter,
        count: usize,
        steps: Vec<usize>,
        seed: u64,
        output: Output,
    ) -> PyResult<Rows> {
        let fitted = self.0.clone();
        run(meter, move |_| {
            output
                .check([].into_iter())
                .and_then(|()| output.take(&fitted.chains(count, &steps, seed)?))
        })
    }

    fn chains_from(
        &self,
        meter: Meter,
        rows: Input,
        output: Output,
        steps: Vec<usize>,
        seed: u64,
    ) -> PyResult<Rows> {
        self.with_data((meter, rows, output), move |_, fitted, starts| {
            fitted.chains_from(starts, &steps, seed)
        })
    }

    fn score(
        &self,
        meter: Meter,
        rows: Input,
        output: Output,
        samples: Option<usize>,
        explain: bool,
    ) -> PyResult<Rows> {
        let options = Scoring { samples, explain };
        if !rows.reading.children.is_empty() {
            return self.with_data((meter, rows, output), move |_, fitted, parents| {
                fitted.anomalies(parents, options)?.to_data()
            });
        }
        self.with_rows((meter, rows, output), move |job, fitted, rows, output| {
            let input = rows.reading.input(rows.source.clone(), fitted.schema());
            stream(output, false, |to| {
                fitted.score_file(input, options, to).map(|scored| job.note(&scored.notes))
            })
        })
    }

    fn predict(&self, meter: Meter, rows: Input, output: Output, target: String) -> PyResult<Rows> {
        self.with_rows((meter, rows, output), move |job, fitted, rows, output| {
            let schema = fitted.schema_without(&target)?;
            let input = rows.reading.input(rows.source.clone(), &schema);
            stream(output, false, |to| {
                fitted.predict_file(input, &target, to).map(|predicted| job.note(&predicted.notes))
            })
        })
    }

    fn impute(
        &self,
        meter: Meter,
        rows: Input,
        output: Output,
        draws: Option<(usize, u64)>,
        all: bool,
    ) -> PyResult<Rows> {
        self.with_rows((meter, rows, output), move |job, fitted, rows, output| {
            stream(output, !is_media(fitted.schema()), |to| {
                let input = rows.reading.input(rows.source.clone(), fitted.schema());
                let imputed = fitted.impute_file_with(input, Imputing { draws, all }, to)?;
                let advice = if all { "" } else { "; all=True fills them" };
                let left = format!(
                    "{} of {} gaps stay empty, as such cells were in training{advice}",
                    imputed.left, imputed.gaps
                );
                let more = describe_gap_marks(&imputed.marks)
                    .into_iter()
                    .chain((imputed.left > 0).then_some(left));
                job.note(&Vec::from_iter(imputed.notes.into_iter().chain(more)));
                Ok(())
            })
        })
    }

    fn forecast(
        &self,
        meter: Meter,
        rows: Input,
        output: Output,
        steps: usize,
        draws: Option<usize>,
        seed: u64,
    ) -> PyResult<Rows> {
        self.with_rows((meter, rows, output), move |job, fitted, rows, output| {
            let (history, observer) = (read(job, fitted, rows)?, |done| job.tell(done));
            let options = Forecasting::steps(steps).draws(draws).observe(&observer);
            match output {
                Output::File(path) if Format::of(path)? == Format::Png => {
                    let picture = fitted.forecast_picture(&history, options, seed)?;
                    dgm::core::write_atomically(path, |out| out.write_all(&picture))?;
                    Ok(Rows::default())
                }
                _ => output.take(&fitted.forecast(&history, options, seed)?),
            }
        })
    }

    fn encode(&self, meter: Meter, rows: Input, output: Output) -> PyResult<Rows> {
        self.row_by_row((meter, rows, output), Fitted::encode)
    }

    fn decode(&self, meter: Meter, rows: Input, output: Output) -> PyResult<Rows> {
        self.with_rows((meter, rows, output), |job, fitted, rows, output| {
            let schema = fitted.code_schema()?;
            output.take(&fitted.decode(
                &job.read(|observer| rows.reading.row_by_row(&rows.source, &schema, observer))?,
            )?)
        })
    }

    fn reconstruct(&self, meter: Meter, rows: Input, output: Output) -> PyResult<Rows> {
        self.row_by_row((meter, rows, output), Fitted::reconstruct)
    }

    fn interpolate(
        &self,
        meter: Meter,
        rows: Input,
        output: Output,
        steps: usize,
    ) -> PyResult<Rows> {
        self.with_data((meter, rows, output), move |_, fitted, data| {
            fitted.interpolate(data, steps)
        })
    }

    fn classify(&self, meter: Meter, rows: Input, output: Output) -> PyResult<Rows> {
        self.row_by_row((meter, rows, output), Fitted::classify)
    }

    fn translate(&self, meter: Meter, rows: Input, output: Output) -> PyResult<Rows> {
        self.with_rows((meter, rows, output), |job, fitted, rows, output| {
            match (rows.source.path(), output) {
                (Some(input), Output::File(path)) => {
                    let columns = rows.reading.columns(Some(fitted.schema()));
                    job.note(
                        &fitted.translate_files(input, columns, path, |done| job.tell(done))?.notes,
                    );
                    Ok(Rows::default())
                }
                (Some(_), _) => output.take(&fitted.translate(&read(job, fitted, rows)?)?),
                // An array keeps its own size.
                (None, _) => output.take(
                    &fitted
                        .translate(&Data::read_from(&rows.source, rows.reading.columns(None))?)?,
                ),
            }
        })
    }

    fn evaluate(
        &self,
        meter: Meter,
        rows: Input,
        train: Option<Input>,
        samples: Option<usize>,
        metrics: bool,
    ) -> PyResult<String> {
        let fitted = self.0.clone();
        run(meter, move |job| {
            let data = read(job, &fitted, &rows)?;
            let mut evaluation = fitted.evaluate(&data, samples)?;
            if metrics && evaluation.samples.is_none() {
                evaluation.samples = Some(fitted.judge_samples(&data)?);
            }
            let mut json = json!(evaluation);
            if let Some(train) = &train {
                json["copying"] = json!(fitted.check_copying(&read(job, &fitted, train)?, &data)?);
            }
            Ok(json.to_string())
        })
    }

    /// The page, its first screen as text, and that as JSON.
    fn report(
        &self,
        meter: Meter,
        rows: Input,
        train: Option<Input>,
        show_rows: bool,
    ) -> PyResult<(String, String, String)> {
        let fitted = self.0.clone();
        run(meter, move |job| {
            let train = train.map(|train| read(job, &fitted, &train)).transpose()?;
            let report = fitted.report_with(
                &read(job, &fitted, &rows)?,
                Reporting { train: train.as_ref(), show_rows },
            )?;
            let verdict = &report.verdict;
            let json = json!({"fit_to_use": verdict.fit_to_use(), "fit_to_share": verdict.fit_to_share(), "checks": verdict.checks});
            Ok((report.page.clone(), verdict.to_string(), json.to_string()))
        })
    }
}
