//! From data to a trained model.

use std::ops::ControlFlow;
use std::path::{Path, absolute};
use std::time::{Duration, Instant};

use dgm_core::train::{History, Outcome, Progress, TrainState};
use dgm_core::{ImageShape, Ranks, Rng, Trainer};
use dgm_data::{Data, Format};

use dgm_table::{Order, RuleOptions};

use super::checkpoint::ModelOutput;
use super::fitted::Manifest;
use super::log::Log;
use super::preview::Preview;
use crate::catalogue::{self, DataStatistics, Entry, LabelUse};
use crate::codec::{Counterpart, Pipeline, Purpose, Requirements, Roles, Train};
use crate::{Error, Fitted, Overrides, Remedy, Result};

/// A cautious guess at the time to save a parameter, with its optimiser state.
const SAVE_SECONDS_PER_PARAMETER: f64 = 1.5e-7;

/// The share of a time budget that is kept for scoring held-out rows.
const CALIBRATION_SHARE: f64 = 0.02;
/// They get this long even if the budget is spent, since p-values are coarse with few rows.
const CALIBRATION_GRACE: Duration = Duration::from_millis(150);

type Observer<'a> = Box<dyn FnMut(&Progress) -> ControlFlow<()> + Send + 'a>;

/// Fits a model to data: a builder of options, and then [`run`](Self::run).
#[must_use]
pub struct Fit<'a> {
    pub(super) data: &'a Data,
    valid: Option<&'a Data>,
    to: Option<&'a Data>,
    model: Option<&'a str>,
    overrides: Overrides,
    roles: Roles,
    labelled: Option<usize>,
    calibrates: bool,
    seed: Option<u64>,
    epochs: Option<u64>,
    time: Option<Duration>,
    output: Option<&'a Path>,
    log: Option<&'a Path>,
    preview: Option<&'a Path>,
    resumed: Option<Fitted>,
    ranks: Ranks,
    observer: Observer<'a>,
}

impl<'a> Fit<'a> {
    /// Fits the default model to `data`, until validation stops improving, or for the `nominal_seconds` that its size earns.
    pub fn new(data: &'a Data) -> Self {
        Self {
            data,
            valid: None,
            to: None,
            model: None,
            overrides: Overrides::default(),
            roles: Roles::default(),
            labelled: None,
            calibrates: true,
            seed: None,
            epochs: None,
            time: None,
            output: None,
            log: None,
            preview: None,
            resumed: None,
            ranks: Ranks::ALONE,
            observer: Box::new(|_| ControlFlow::Continue(())),
        }
    }

    /// Fits this model of the [`catalogue`]. It learns from any labels, if it can, which the default model does not.
    pub fn model(self, name: impl Into<Option<&'a str>>) -> Self {
        Self { model: name.into(), ..self }
    }

    /// Validates on these rows, and not on a random part of the data.
    pub fn valid(self, valid: impl Into<Option<&'a Data>>) -> Self {
        Self { valid: valid.into(), ..self }
    }

    /// Learns to translate the images into these, which are resized to match. `pix2pix` [pairs](Data::paired_with) them, and is the default
    /// model; `cyclegan` takes any number.
    pub fn to(self, to: impl Into<Option<&'a Data>>) -> Self {
        Self { to: to.into(), ..self }
    }

    /// Changes settings of the model and of the trainer.
    pub fn settings(self, overrides: Overrides) -> Self {
        Self { overrides, ..self }
    }

    /// Treats grey levels as probabilities, and draws fresh bits each epoch.
    pub fn binarize(mut self, binarize: bool) -> Self {
        self.roles.binarize = binarize;
        self
    }

    /// Models the other columns given this one. Where there is no header, give its number, from 1.
    pub fn condition(mut self, column: &str) -> Self {
        self.roles.conditions.push(column.into());
        self
    }

    /// Puts the rows of a `table`'s sequence, or the [children](Data::with_child) of a parent, in this order and not by their time.
    pub fn order(mut self, order: Order) -> Self {
        self.roles.order = order;
        self
    }

    /// Takes the rows with one label, or all of them if they have none, as the steps of one sequence. For any model but `table`
    /// they must be consecutive.
    pub fn sequences(mut self, sequences: bool) -> Self {
        self.roles.sequences = sequences;
        self
    }

    /// Keeps the values that fewer than five people have. The model and its samples are then not for sharing.
    pub fn keep_rare(mut self, keep_rare: bool) -> Self {
        self.roles.keep_rare = keep_rare;
        self
    }

    /// Has every sample of a `table` keep this rule, such as `end >= start`, besides those that are found.
    pub fn rule(mut self, rule: &str) -> Self {
        self.roles.rules.stated.push(rule.into());
        self
    }

    /// Whether a `table` looks for rules and calendars in the rows, as it does by default.
    pub fn find_rules(mut self, find_rules: bool) -> Self {
        self.roles.rules.only_stated = !find_rules;
        self
    }

    /// Keeps only this many labels, balanced over the classes, and takes the other rows as unlabelled.
    pub fn labelled(self, count: impl Into<Option<usize>>) -> Self {
        Self { labelled: count.into(), ..self }
    }

    /// Fixes all randomness. Otherwise a fresh seed is drawn, and recorded in the model.
    pub fn seed(self, seed: impl Into<Option<u64>>) -> Self {
        Self { seed: seed.into(), ..self }
    }

    /// Trains for this many epochs in all, with no early stop.
    pub fn epochs(self, epochs: impl Into<Option<u64>>) -> Self {
        Self { epochs: epochs.into(), ..self }
    }

    /// Returns within about this long, saving included. Sizes and the schedule adapt to it.
    pub fn time(self, time: impl Into<Option<Duration>>) -> Self {
        Self { time: time.into(), ..self }
    }

    /// Saves the model here: at intervals, when interrupted, and at the end. A file that is not a
    /// model is never overwritten. A finished model is replaced only by another: until then the run
    /// is saved beside it, in `FILE.checkpoint`, where [`resume_point`](crate::resume_point) finds it.
    pub fn output(self, path: &'a Path) -> Self {
        Self { output: Some(path), ..self }
    }

    /// Writes a line to this CSV file at each validation: `step`, `epoch`, `seconds`, `validation_loss`, and the mean of
    /// each training loss since the line before. A resumed run keeps the lines that came before it.
    pub fn log(self, path: impl Into<Option<&'a Path>>) -> Self {
        Self { log: path.into(), ..self }
    }

    /// Redraws a grid of samples in this PNG file at each validation, always from the same noise, and at last from the
    /// finished model. Some are skipped, so that they take about a tenth of the run at most. They change no weight.
    pub fn preview(self, path: impl Into<Option<&'a Path>>) -> Self {
        Self { preview: path.into(), ..self }
    }

    /// Goes on training `fitted`, on the same data.
    pub fn resume(self, fitted: impl Into<Option<Fitted>>) -> Self {
        Self { resumed: fitted.into(), ..self }
    }

    /// [Shares the run](Trainer::ranks) among these processes, which all ask for the same fit of the same rows. Rank 0 alone
    /// writes files, and its time and seed serve all. With a time budget, only its model has p-values.
    pub fn ranks(self, ranks: Ranks) -> Self {
        Self { ranks, ..self }
    }

    /// Calls `observer` after each step. It can interrupt the run.
    pub fn observe(self, observer: impl FnMut(&Progress) -> ControlFlow<()> + Send + 'a) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Has even the default model learn from the rows' labels, and fails if the model cannot. Call it once the model is chosen.
    pub fn using_labels(self) -> Result<Self> {
        let Entry { name, labels, .. } = self.entry()?;
        if !labels.takes_labels() {
            let able = catalogue::names(|entry| entry.labels.takes_labels());
            return Err(Error::Request(format!(
                "`{name}` makes no use of labels; leave them out, or choose one of {able}"
            )));
        }
        Ok(self.model(*name))
    }

    /// Takes the rows in these `roles`, and spends no time on p-values.
    pub(crate) fn for_comparison(self, roles: Roles) -> Self {
        Self { roles, calibrates: false, ..self }
    }

    /// Trains.
    pub fn run(mut self) -> Result<(Fitted, History)> {
        let started = Instant::now();
        self.time = self.ranks.first(self.time);
        if self.ranks.rank() > 0 {
            (self.output, self.log, self.preview) = (None, None, None);
        }
        let output = self.output.map(ModelOutput::claim).transpose()?;
        self.check_watched()?;
        let (counterpart, to) = self.other_domain()?.unzip();
        let mut fitted = match self.resumed.take() {
            Some(fitted) => self.check_resumable(fitted)?,
            None => self.untrained(counterpart)?,
        };
        let history = self.train(&mut fitted, to, started, output.as_ref())?;
        match output {
            Some(output) if fitted.is_finished() => output.replace(&fitted.to_file())?,
            Some(output) => output.save_unfinished(|beside| {
                fitted.manifest.beside = beside;
                fitted.to_file()
            })?,
            None => {}
        }
        Ok((fitted, history))
    }

    /// Fails now if the log or the preview could not be written later.
    fn check_watched(&self) -> Result<()> {
        let named = [
            (self.log, Format::Csv, "log must end in .csv"),
            (self.preview, Format::Png, "preview must end in .png"),
        ];
        for (path, format, rule) in named {
            let Some(path) = path else { continue };
            if Format::of(path).ok() != Some(format) {
                return Err(Error::file(path, format!("the name of a {rule}")));
            }
            if self.output.is_some_and(|output| absolute(output).ok() == absolute(path).ok()) {
                return Err(Error::file(path, "the model is saved there; choose another name"));
            }
            dgm_core::check_writable(path)?;
        }
        Ok(())
    }

    /// The model that it will train.
    pub fn entry(&self) -> Result<&'static Entry> {
        let Roles { binarize, conditions, sequences, rules, order, .. } = &self.roles;
        match (&self.resumed, self.model) {
            (Some(fitted), _) => Ok(fitted.entry),
            (_, Some(name)) => catalogue::find(name),
            _ if self.to.is_some() => catalogue::find("pix2pix"),
            _ if !conditions.is_empty() && !*sequences => catalogue::find("nsf"),
            _ if !rules.stated.is_empty() || *order != Order::default() => catalogue::find("table"),
            _ if *sequences => Ok(catalogue::default_for_sequences(self.data, *binarize)),
            _ => Ok(catalogue::default_for(self.data, *binarize)),
        }
    }

    /// What of the data will not reach the model, and why, in sentences for the user.
    pub fn held_back(&self) -> Result<Vec<String>> {
        let people = self.roles.people(self.data);
        let pooled = self.roles.protect(self.data, &people, self.requirements()?.labels)?.notes;
        let of_children = self.data.children().iter().flat_map(|child| {
            let people = self.roles.people(child);
            [people.describe(), people.protect(false).notes]
                .concat()
                .into_iter()
                .map(|note| format!("in {}, {note}", child.source()))
        });
        Ok(people.describe().into_iter().chain(pooled).chain(of_children).collect())
    }

    /// The rules that the model will keep, in words.
    pub fn rules(&self) -> Result<Vec<String>> {
        Ok(self.findings()?.0)
    }

    /// Those, and the [structure](crate::Info::structure) of its sequences or linked tables.
    pub fn findings(&self) -> Result<(Vec<String>, Vec<String>)> {
        let pipeline = Pipeline::learn(self.data, &self.requirements()?, &self.roles)?;
        let structure = pipeline.hierarchy().map(|hierarchy| hierarchy.describe(&pipeline.schema));
        Ok((pipeline.codec().rules(), structure.unwrap_or_default()))
    }

    /// Labels can come unasked, as the names of folders do, so a model that nobody has named is told none of them.
    fn requirements(&self) -> Result<Requirements> {
        let mut requirements = self.entry()?.requirements();
        if self.model.is_none() && self.roles.conditions.is_empty() {
            requirements.labels = LabelUse::None;
        }
        Ok(requirements)
    }

    /// The images that the model is to translate into, if it is one that does.
    fn other_domain(&self) -> Result<Option<(Counterpart, Data)>> {
        let (entry, schema) = (self.entry()?, self.data.schema());
        let (name, able) = (entry.name, catalogue::names(|entry| entry.pairing.is_some()));
        let problem =
            match (entry.pairing, self.to, schema.image.or(ImageShape::square(schema.width()))) {
                (None, None, _) => return Ok(None),
                (None, Some(_), _) => {
                    format!("`{name}` takes no other domain; these models do: {able}")
                }
                (Some(_), None, _) => {
                    return Err(Remedy::OtherDomain.for_fault(Error::Request(format!(
                        "`{name}` needs images to translate into"
                    ))));
                }
                (.., None) => format!("`{name}` takes images, and these rows are not"),
                _ if self.valid.is_some() => {
                    format!("`{name}` takes no validation rows, as they would have no other domain")
                }
                (Some(pairing), Some(to), Some(shape)) => {
                    return Counterpart::learn(self.data, shape, to, pairing).map(Some);
                }
            };
        Err(Error::Request(problem))
    }

    fn untrained(&self, counterpart: Option<Counterpart>) -> Result<Fitted> {
        let entry = self.entry()?;
        self.overrides.check_names(entry.setting_names())?;
        if self.data.rows() == 0 {
            return Err(dgm_core::Error::NoRows.into());
        }
        if !self.roles.conditions.is_empty() && entry.labels != LabelUse::Condition {
            let (name, able) =
                (entry.name, catalogue::names(|entry| entry.labels == LabelUse::Condition));
            return Err(Error::Request(format!(
                "`{name}` takes no conditions; these models do: {able}"
            )));
        }
        let mut pipeline = Pipeline::learn(self.data, &self.requirements()?, &self.roles)?;
        pipeline.counterpart = counterpart;
        let predicts_labels =
            pipeline.regresses || pipeline.classifies && !pipeline.classes.is_empty();
        if self.labelled.is_some() && !predicts_labels {
            let able = catalogue::names(|entry| entry.labels == LabelUse::Classify);
            return Err(Error::Request(format!(
                "keeping only some labels needs labels, and a model that classifies: {able}"
            )));
        }
        let statistics = DataStatistics::of(&pipeline, self.data, self.time)?;
        let seed = self.ranks.first(self.seed.unwrap_or_else(Rng::fresh_seed));
        let rng = &mut Rng::seeded(seed);
        let built = entry.recipe.config.build(&statistics, &self.overrides, rng)?;
        let model = entry.recipe.serve(built.model);
        pipeline.adopt_order(&model);
        if !pipeline.suits(&model) {
            let (takes, has) = (model.domain().support, pipeline.domain().support);
            return Err(Error::Request(format!(
                "with these settings `{}` takes {takes}, but the data reaches it as {has}",
                entry.name
            )));
        }
        let manifest = Manifest {
            name: entry.name.into(),
            seed,
            epochs: 0,
            seconds: 0.0,
            finished: Some(false),
            beside: None,
            warnings: Vec::new(),
            labelled: self.labelled,
            fingerprints: Vec::new(),
            calibration: None,
            pipeline,
        };
        let training = Some(TrainState::new(built.training, rng.seed()));
        Ok(Fitted { entry, model, config: built.config, manifest, training })
    }

    fn check_resumable(&self, fitted: Fitted) -> Result<Fitted> {
        let (entry, seed) = (fitted.entry, fitted.manifest.seed);
        self.overrides.check_names(entry.setting_names())?;
        let obstacle = if fitted.training.is_none() {
            "the model was saved without its training state".into()
        } else if self.model.is_some_and(|name| name != entry.name) {
            format!("the model is a `{}`", entry.name)
        } else if self.seed.is_some_and(|given| given != seed) {
            format!("the run has seed {seed}")
        } else if self.roles.keep_rare && fitted.manifest.pipeline.protects == Some(true) {
            "the run has held back rare values".into()
        } else if self.roles.rules != RuleOptions::default() && self.rules()? != fitted.rules() {
            "the run keeps other rules".into()
        } else if !entry.recipe.config.agrees(&fitted.config, &self.overrides)? {
            "the model's own settings cannot change, only the trainer's".into()
        } else {
            return Ok(fitted);
        };
        Err(Error::Request(format!("cannot resume: {obstacle}")))
    }

    fn train(
        self,
        fitted: &mut Fitted,
        to: Option<Data>,
        started: Instant,
        output: Option<&ModelOutput>,
    ) -> Result<History> {
        let augmentation = self.overrides.apply(fitted.manifest.pipeline.augmentation.clone())?;
        augmentation.check_suits(&fitted.manifest.pipeline)?;
        fitted.manifest.pipeline.augmentation = augmentation;
        let mut preview =
            self.preview.map(|path| Preview::plan(path, fitted, self.time)).transpose()?;
        let mut log = self.log.map(Log::new);
        let (mut log_fault, mut preview_fault) = (None, None);

        let Fitted { entry, model, config, manifest, training } = fitted;
        let state = training.as_mut().expect("a new or resumable model has a state");
        let pipeline = manifest.pipeline.clone();
        let mut train = pipeline.encode(self.data, Purpose::Training)?;
        train.to = to;
        if let Some(count) = self.labelled.or(manifest.labelled) {
            train.keep_labels(count, manifest.seed)?;
        }
        let valid =
            self.valid.map(|valid| pipeline.encode(valid, Purpose::Training)).transpose()?;
        valid.iter().try_for_each(|valid| valid.require_labels(Remedy::ValidationLabels))?;
        let fingerprints: Vec<u32> =
            [&train].into_iter().chain(&valid).map(|rows| rows.fingerprint()).collect();
        self.ranks.require_same("their rows", fingerprints.clone())?;
        if !manifest.fingerprints.is_empty() && manifest.fingerprints != fingerprints {
            return Err(Error::Request(
                "cannot resume: the data and any validation rows must be those that the run began with".into(),
            ));
        }
        (manifest.fingerprints, manifest.calibration) = (fingerprints, None);
        (manifest.finished, manifest.beside, manifest.warnings) = (Some(false), None, Vec::new());
        manifest.labelled = self.labelled.or(manifest.labelled);

        let saving = Duration::from_secs_f64(
            0.02 + SAVE_SECONDS_PER_PARAMETER * model.parameter_count() as f64,
        );
        let ending = saving + preview.as_ref().map_or(Duration::ZERO, Preview::cost);
        let deadline = self.time.map(|time| started + time.mul_f64(0.99).saturating_sub(ending));
        // How many rows a deadline leaves time to score differs between ranks, so they cannot share those.
        let scorers = if deadline.is_none() { self.ranks } else { Ranks::ALONE };
        let is_scorer = deadline.is_none() || self.ranks.rank() == 0;
        let calibrates = self.calibrates && model.has_likelihood() && is_scorer;
        let share = if calibrates { 1.0 - CALIBRATION_SHARE } else { 1.0 };
        let time = deadline
            .map(|deadline| deadline.saturating_duration_since(Instant::now()).mul_f64(share));
        let mut trainer = Trainer::new().settings(self.overrides.apply(state.settings().clone())?);
        trainer = trainer.epochs(self.epochs).time(time).ranks(self.ranks).observe(self.observer);
        if let Some(output) = output {
            // Often enough to lose little, and seldom enough to cost a fiftieth of the time.
            let (entry, config, manifest) = (*entry, &*config, &*manifest);
            trainer = trainer.checkpoint(50 * saving, move |state| {
                let weights = state.best_weights().clone();
                let file = |beside| {
                    Manifest { beside, ..manifest.clone() }.file(
                        entry,
                        config,
                        weights,
                        Some(state),
                    )
                };
                output.save_unfinished(file).map_err(|error| match error {
                    Error::Model(error) => error,
                    other => dgm_core::Error::Unsupported(other.to_string()),
                })
            });
        }
        // A run is worth more than its log or its preview, so their faults are only warnings.
        trainer = trainer.on_validation(|validation, seconds, weights| {
            if let Some(log) = log.as_mut().filter(|_| log_fault.is_none()) {
                log_fault =
                    log.add(validation, seconds).err().map(|cause| Error::file(log.path(), cause));
            }
            if let Some(preview) = preview.as_mut().filter(|_| validation.step > 0) {
                preview_fault = preview
                    .draw_if_due(|| manifest.file(entry, config, weights.clone(), None))
                    .err();
            }
        });
        let run: Train = Box::new(|model, train, valid| {
            let trainer = valid.into_iter().fold(trainer, |trainer, valid| trainer.valid(valid));
            Ok(trainer.resume(model, train, state)?)
        });
        let mut history = pipeline.codec().train(model, &train, valid.as_ref(), run)?;
        (manifest.epochs, manifest.seconds) = (history.epochs, history.seconds);
        if history.outcome != Outcome::Interrupted {
            if calibrates {
                let deadline =
                    deadline.map(|deadline| deadline.max(Instant::now() + CALIBRATION_GRACE));
                let (calibration, held_out) =
                    scorers.share(|| fitted.calibrate(self.data, self.valid, deadline))?;
                let check = |rows| fitted.check_against_baseline(self.data, self.valid, &rows);
                history.diagnosis.warnings.extend(held_out.and_then(check));
                fitted.manifest.calibration = Some(calibration);
            }
            history.diagnosis.warnings.extend(broken_rules(&pipeline, &train.data)?);
            fitted.manifest.warnings = history.diagnosis.warnings.clone();
            fitted.manifest.finished = Some(true);
            preview_fault = preview.and_then(|preview| preview.draw(fitted).err());
        }
        let faults = [("log", log_fault), ("preview", preview_fault)].into_iter();
        history
            .diagnosis
            .warnings
            .extend(faults.filter_map(|(what, fault)| {
                Some(format!("the {what} is out of date: {}", fault?))
            }));
        Ok(history)
    }
}

/// A warning for each rule that some of the training `rows` break.
fn broken_rules(pipeline: &Pipeline, rows: &Data) -> Result<Vec<String>> {
    let codec = pipeline.codec();
    let broken = codec.rules().into_iter().zip(codec.breaches(rows)?).filter(|rule| rule.1[0] > 0);
    let warning = |(rule, [count, rows]): (String, [usize; 2])| {
        format!("the rule `{rule}` is broken in {count} of {rows} rows; every sample keeps it")
    };
    Ok(broken.map(warning).collect())
}
