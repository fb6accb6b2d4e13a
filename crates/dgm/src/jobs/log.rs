//! A CSV file with a line for each validation of a run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use dgm_core::train::Validation;

const COLUMNS: &str = "step,epoch,seconds,validation_loss";

pub(super) struct Log<'a> {
    path: &'a Path,

    /// The validation of the untrained model, which waits for the names of the training losses.
    untrained: Option<(Validation, f64)>,
    /// The file, and the names of its columns of training losses.
    open: Option<(File, Vec<String>)>,
}

impl<'a> Log<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, untrained: None, open: None }
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    pub fn add(&mut self, validation: &Validation, seconds: f64) -> io::Result<()> {
        if validation.step == 0 {
            self.untrained = Some((validation.clone(), seconds));
            return Ok(());
        }
        let (file, names) = match &mut self.open {
            Some(open) => open,
            None => self.open.insert(self.begin(validation)?),
        };
        file.write_all(line(validation, seconds, names).as_bytes())
    }

    /// The file, with its header and all the lines that come before that of `next`.
    fn begin(&self, next: &Validation) -> io::Result<(File, Vec<String>)> {
        let names = Vec::from_iter(next.training.keys().cloned());
        let more = names.iter().map(|name| format!(",training_{}", name.replace([' ', ','], "_")));
        let header = format!("{COLUMNS}{}\n", String::from_iter(more));
        let mut text = header.clone();
        // Only a resumed run does not begin by validating the untrained model.
        if self.untrained.is_none() && self.path.is_file() {
            let earlier = fs::read_to_string(self.path)?;
            // A run that was killed has lines from after its checkpoint.
            let is_before = |line: &&str| {
                let step = line.split(',').next().and_then(|step| step.parse::<u64>().ok());
                line.ends_with('\n') && step.is_some_and(|step| step < next.step)
            };
            text.extend(
                earlier.strip_prefix(&header).unwrap_or("").split_inclusive('\n').filter(is_before),
            );
        }
        text.extend(self.untrained.iter().map(|(first, seconds)| line(first, *seconds, &names)));
        let mut file = File::create(self.path)?;
        file.write_all(text.as_bytes())?;
        Ok((file, names))
    }
}

fn line(
    Validation { epoch, step, loss, training }: &Validation,
    seconds: f64,
    names: &[String],
) -> String {
    let cell = |name| training.get(name).map_or(",".into(), |mean| format!(",{}", *mean as f32));
    format!("{step},{epoch},{seconds:.2},{loss}{}\n", String::from_iter(names.iter().map(cell)))
}
