//! The stages that come before a model's main one, such as training its layers one by one.

use super::Trainable;
use super::run::Run;
use super::state::Stream;
use crate::{Error, Real, Result};

/// Pretraining takes no more than this share of a time budget, real or nominal.
const TIME_SHARE: f64 = 0.5;

impl<T: Real, M: Trainable<T> + ?Sized> Run<'_, '_, T, M> {
    /// Runs what is left of the stages, with no validation. Returns false if it is interrupted.
    pub(super) fn pretrain(&mut self) -> Result<bool> {
        let stages = self.model.pretraining();
        if self.state.record.stage > stages.len() {
            return Err(Error::ModelFile(
                "its training state is past the model's last stage".into(),
            ));
        }
        while let Some(&epochs) = stages.get(self.state.record.stage) {
            let stage = self.state.record.stage;
            let share = |budget: f64| TIME_SHARE * budget / stages.len() as f64;
            loop {
                let record = &self.state.record;
                let of_time =
                    record.last_second.map(|last| self.seconds() / share(last) - stage as f64);
                let of_work = record.work_limit().map(|limit| record.work[1] / share(limit));
                let of_time = of_time.or(of_work).unwrap_or(0.0);
                let done =
                    if epochs == 0 { 1.0 } else { of_time.max(self.epochs() / epochs as f64) };
                if done >= 1.0 {
                    break;
                }
                self.advance((2.0 - 2.0 * done).min(1.0))?;
                if self.report()?.is_break() {
                    return Ok(false);
                }
            }
            self.state.load_average(self.model);
            self.state.enter_next_stage();
            self.model.enter_stage(
                stage + 1,
                self.train,
                self.state.stream(Stream::Prepare).seed(),
            )?;
            self.state.best = self.model.weights();
        }
        Ok(true)
    }
}
