//! The jobs that begin with rows, and no model.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use dgm::data::Framing;
use dgm::{Comparing, Data, Fit, Fitted, Order, Overrides, catalogue};
use pyo3::prelude::*;
use serde_json::json;

use crate::errors::raise;
use crate::job::{Job, run};
use crate::model::Model;
use crate::reading::Input;

/// The arguments of `dgm.fit`, but for how its rows are read.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Training {
    model: Option<String>,
    epochs: Option<u64>,
    seed: Option<u64>,
    valid: Option<Input>,
    to: Option<Input>,
    settings: Vec<(String, String)>,
    condition: Vec<String>,
    rules: Vec<String>,
    find_rules: bool,
    keep_rare: bool,
    binarize: bool,
    labelled: Option<usize>,
    has_labels: bool,
    resume: Option<Model>,
    output: Option<PathBuf>,
    log: Option<PathBuf>,
    preview: Option<PathBuf>,
}

/// Whether rows are sequences, what orders them, and the seconds that there are to train on them.
#[derive(FromPyObject)]
pub struct Plan(bool, Option<String>, Option<f64>);

impl Plan {
    fn order(&self) -> Order {
        Order::named(self.1.as_deref())
    }

    fn time(&self) -> Option<Duration> {
        self.2.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
    }

    fn read(
        &self,
        job: &Job,
        rows: &Input,
        resumed: Option<&Fitted>,
        framing: Framing,
    ) -> dgm::Result<Data> {
        let data = job.read(|observer| {
            rows.reading.for_fitting(&rows.source, resumed, (self.time(), framing), observer)
        })?;
        Ok(data.with_container(rows.container.clone()))
    }

    fn fit<'a>(&self, data: &'a Data) -> Fit<'a> {
        Fit::new(data).sequences(self.0).order(self.order())
    }
}

pub fn overrides(settings: &[(String, String)]) -> Overrides {
    settings.iter().fold(Overrides::default(), |overrides, (key, value)| overrides.set(key, value))
}

#[pyfunction]
pub fn fit(meter: &Bound<PyAny>, rows: Input, plan: Plan, how: Training) -> PyResult<Model> {
    run(meter, move |job| {
        let started = Instant::now();
        let inputs = Vec::from_iter(
            [&rows].into_iter().chain(&how.valid).chain(&how.to).flat_map(Input::paths),
        );
        [&how.output, &how.log, &how.preview]
            .into_iter()
            .flatten()
            .try_for_each(|path| dgm::check_output(path, &inputs))?;
        let resumed = how.resume.as_ref().map(Model::copy).transpose()?;
        let name = resumed.as_ref().map(|fitted| fitted.info().model).or(how.model.as_deref());
        let framing =
            name.map(catalogue::find).transpose()?.map(|entry| entry.framing).unwrap_or_default();
        let data = plan.read(job, &rows, resumed.as_ref(), framing)?;
        let read_to = |to: &Input| {
            job.read(|observer| dgm::Reading::other_domain(&to.source, &data, observer))
        };
        let read_valid = |valid: &Input| {
            job.read(|observer| valid.reading.like(&valid.source, data.schema(), framing, observer))
        };
        let (to, valid) = (
            how.to.as_ref().map(read_to).transpose()?,
            how.valid.as_ref().map(read_valid).transpose()?,
        );

        let fit = how.condition.iter().fold(plan.fit(&data), |fit, column| fit.condition(column));
        let fit = how.rules.iter().fold(fit, |fit, rule| fit.rule(rule)).find_rules(how.find_rules);
        let fit =
            fit.model(how.model.as_deref()).settings(overrides(&how.settings)).resume(resumed);
        let fit = fit.valid(valid.as_ref()).to(to.as_ref()).labelled(how.labelled);
        let fit =
            fit.binarize(how.binarize).keep_rare(how.keep_rare).seed(how.seed).epochs(how.epochs);
        let fit = how
            .output
            .iter()
            .fold(fit, |fit, path| fit.output(path))
            .log(how.log.as_deref())
            .preview(how.preview.as_deref());
        let fit = if how.has_labels { fit.using_labels()? } else { fit };
        if how.resume.is_none() {
            job.note(&fit.held_back()?);
        }
        let (name, time) =
            (fit.entry()?.name, plan.time().map(|time| time.saturating_sub(started.elapsed())));
        job.begin_training();
        let (fitted, history) =
            fit.time(time).observe(|progress| job.tell_training(name, progress)).run()?;
        job.note(&fitted.warnings_after(&history));
        Ok(fitted.into())
    })
}

#[pyfunction]
pub fn inspect(meter: &Bound<PyAny>, rows: Input, plan: Plan) -> PyResult<String> {
    run(meter, move |job| {
        Ok(json!(plan.fit(&plan.read(job, &rows, None, Framing::default())?).inspect()?)
            .to_string())
    })
}

#[pyfunction]
pub fn compare(
    meter: &Bound<PyAny>,
    rows: Input,
    plan: Plan,
    models: Vec<String>,
    seed: u64,
) -> PyResult<String> {
    run(meter, move |job| {
        let models = models.iter().map(String::as_str).collect();
        let options =
            Comparing { models, time: plan.time(), seed, sequences: plan.0, order: plan.order() };
        let data = plan.read(job, &rows, None, Framing::default())?;
        Ok(json!(
            dgm::compare(&data, &options, |model, progress| job.tell_or_unwind(model, progress))?
        )
        .to_string())
    })
}

#[pyfunction]
pub fn demo(meter: &Bound<PyAny>, folder: PathBuf, seed: u64) -> PyResult<String> {
    run(meter, move |job| {
        Ok(json!(
            dgm::demo::run(&folder, seed, |model, progress| job.tell_or_unwind(model, progress))?
        )
        .to_string())
    })
}

#[pyfunction]
pub fn models(name: Option<&str>) -> PyResult<String> {
    let describe = |name| catalogue::find(name)?.describe();
    Ok(name.map_or_else(|| Ok(json!(catalogue::all())), describe).map_err(raise)?.to_string())
}
