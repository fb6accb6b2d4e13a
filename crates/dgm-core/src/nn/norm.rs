//! Normalisation layers. Channels are the last axis.

use crate::{Context, Init, Network, Param, Real, Result, State, Var, module};

const EPSILON: f64 = 1e-5;

/// A learned scale, which starts at 1, and shift for each channel.
#[derive(Clone, Debug)]
struct Restore<T: Real> {
    /// The scale less 1.
    gain: Param<T>,
    shift: Param<T>,
}

module!(Restore { gain: "gain", shift: "shift" });

impl<T: Real> Restore<T> {
    fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { gain: init.zeros([channels])?, shift: init.zeros([channels])? })
    }

    fn apply(&self, centred: Var<T>, variance: &Var<T>) -> Var<T> {
        centred / (variance + EPSILON).sqrt() * (&*self.gain + 1.0) + &*self.shift
    }
}

/// Standardises the channels of each position (Ba, Kiros and Hinton, 2016). Rows stay independent.
#[derive(Clone, Debug)]
pub struct LayerNorm<T: Real = f32> {
    restore: Restore<T>,
}

module!(LayerNorm { restore: "" });

impl<T: Real> LayerNorm<T> {
    /// A layer for `channels` channels.
    pub fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { restore: Restore::new(channels, init)? })
    }
}

impl<T: Real> Network<T> for LayerNorm<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let axis = x.shape().len() - 1;
        let mean =
            |x: &Var<T>| x.sum_axis(axis).reshape(x.shape().with(axis, 1)) / x.columns() as f64;
        let centred = x - mean(x);
        let variance = mean(&centred.square());
        self.restore.apply(centred, &variance)
    }
}

/// Standardises each channel over the batch (Ioffe and Szegedy, 2015).
///
/// That couples the rows, so a step that uses it must not declare them independent. Outside
/// training it uses running averages, and a row's output depends on that row alone.
#[derive(Clone, Debug)]
pub struct BatchNorm<T: Real = f32> {
    restore: Restore<T>,
    mean: State<T>,
    variance: State<T>,
}

module!(BatchNorm { restore: "", mean: "mean", variance: "variance" });

impl<T: Real> BatchNorm<T> {
    /// The weight of a new batch in the running averages.
    const RATE: f64 = 0.1;

    /// A layer for `channels` channels.
    pub fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self {
            restore: Restore::new(channels, init)?,
            mean: init.state([channels], 0.0)?,
            variance: init.state([channels], 1.0)?,
        })
    }
}

impl<T: Real> Network<T> for BatchNorm<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        if !context.is_training() {
            return self.restore.apply(x - &*self.mean, &self.variance);
        }
        let positions = x.matrix().nrows();
        let average =
            |x: &Var<T>| x.reshape([positions, x.columns()]).sum_axis(0) / positions as f64;
        let mean = average(x);
        let centred = x - &mean;
        let variance = average(&centred.square());
        for (running, latest) in [(&self.mean, &mean), (&self.variance, &variance)] {
            context.update(running, &**running * (1.0 - Self::RATE) + latest.detach() * Self::RATE);
        }
        self.restore.apply(centred, &variance)
    }
}
