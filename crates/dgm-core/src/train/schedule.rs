//! How far a run has come, how large its steps are by now, and when it ends.

use std::f64::consts::PI;

use super::run::Run;
use super::{Outcome, Record, Schedule, Trainable};
use crate::Real;

/// The learning rate halves at each stall, and this many end the run even if they are not in a row.
const MAX_STALLS: u32 = 7;
/// An adaptive weight decay doubles at most so many times.
const MAX_DOUBLINGS: f64 = 4.0;

impl Record {
    /// The weight decay by now. An adaptive one doubles at each validation that is worse than the best although the
    /// training loss is lower than it was then. At any other it eases off.
    pub(super) fn weight_decay(&self) -> f64 {
        let (mut doublings, mut best) = (0.0_f64, [f64::INFINITY; 2]);
        for validation in self.validations.iter().skip(1).filter(|_| self.settings.adaptive_decay) {
            let [held_out, training] = [validation.loss, validation.training.values().sum()];
            let change = match held_out < best[0] {
                true => {
                    best = [held_out, training];
                    -0.125
                }
                false if training < best[1] => 1.0,
                false => -0.25,
            };
            doublings = (doublings + change).clamp(0.0, MAX_DOUBLINGS);
        }
        self.settings.weight_decay * doublings.exp2()
    }
}

impl<T: Real, M: Trainable<T> + ?Sized> Run<'_, '_, T, M> {
    pub fn outcome(&self) -> Option<Outcome> {
        let record = &self.state.record;
        let stalled = record.stale / record.settings.patience >= 3 || record.stalls >= MAX_STALLS;
        let may_stop_early =
            record.last_epoch.is_none() && record.settings.schedule != Schedule::Cosine;
        if record.last_epoch.is_some_and(|last| record.epochs >= last) {
            Some(Outcome::Epochs)
        } else if record.steps > 0 && self.time_fraction().or(self.work_fraction()) == Some(1.0) {
            Some(Outcome::Time)
        } else {
            (stalled && may_stop_early || self.step_fraction() == Some(1.0))
                .then_some(Outcome::Converged)
        }
    }

    /// The factor on the learning rate.
    pub fn schedule(&self) -> f64 {
        let record = &self.state.record;
        match record.settings.schedule {
            Schedule::Plateau => {
                let used = self
                    .time_fraction()
                    .or(self.work_fraction())
                    .into_iter()
                    .chain(self.step_fraction())
                    .fold(0.0, f64::max);
                let cooling = (2.0 - 2.0 * used).min(1.0);
                0.5_f64.powi(record.stalls.min(MAX_STALLS) as i32).min(cooling)
            }
            Schedule::Cosine => 0.5 + 0.5 * (PI * self.fraction().unwrap_or(0.0)).cos(),
            Schedule::Constant => 1.0,
        }
    }

    fn time_fraction(&self) -> Option<f64> {
        let Record { last_second, seconds, earlier_seconds, .. } = self.state.record;
        let usable = last_second? - earlier_seconds - self.validation_seconds;
        Some(if usable > 0.0 { ((seconds - earlier_seconds) / usable).min(1.0) } else { 1.0 })
    }

    fn work_fraction(&self) -> Option<f64> {
        let (limit, [earlier, done]) = (self.state.record.work_limit()?, self.state.record.work);
        Some(if limit > earlier { (done / (limit - earlier)).min(1.0) } else { 1.0 })
    }

    fn step_fraction(&self) -> Option<f64> {
        let Record { steps, settings, last_epoch, .. } = &self.state.record;
        (settings.steps > 0 && last_epoch.is_none())
            .then(|| (*steps as f64 / settings.steps as f64).min(1.0))
    }

    pub fn fraction(&self) -> Option<f64> {
        let of_epochs = self.state.record.last_epoch.map(|last| self.epochs() / last as f64);
        let planned = of_epochs.into_iter().chain(self.time_fraction()).chain(self.step_fraction());
        let planned = planned.reduce(f64::max);
        // Most runs converge long before a limit on their work, so it foretells no end until it steers the schedule.
        let limited = self.work_fraction().filter(|&used| used > planned.unwrap_or(0.5));
        limited.or(planned)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{TrainSettings, Validation};
    use super::*;

    #[test]
    fn an_adaptive_decay_rises_only_with_overfitting() {
        let decay = |adaptive: bool, losses: &[[f64; 2]]| {
            let validation = |&[loss, training]: &[f64; 2]| {
                let training = [("nll".to_string(), training)].into();
                Validation { epoch: 0, step: 0, loss, training }
            };
            let settings = TrainSettings::new().weight_decay(0.1).adaptive_decay(adaptive);
            let validations = losses.iter().map(validation).collect();
            Record { settings, validations, ..Record::default() }.weight_decay()
        };
        let overfitted = [[9.0, 0.0], [5.0, 5.0], [5.1, 4.0], [5.2, 3.0]];
        assert_eq!([decay(true, &overfitted), decay(false, &overfitted)], [0.4, 0.1]);
        assert_eq!(decay(true, &[[9.0, 0.0], [5.0, 5.0], [4.0, 4.0], [4.1, 4.1]]), 0.1);
    }
}
