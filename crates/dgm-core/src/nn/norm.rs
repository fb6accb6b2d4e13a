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
        (centred / (variance + EPSILON).sqrt())
            .scale_columns(&(&*self.restore.gain + 1.0), &self.restore.shift)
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
        let Restore { gain, shift } = &self.restore;
        if !context.is_training() {
            let scale = (&**gain + 1.0) / (&*self.variance + EPSILON).sqrt();
            return x.scale_columns(&scale, &(&**shift - &*self.mean * &scale));
        }
        let batch = Moments::of(&x.detach());
        for (running, latest) in [(&self.mean, &batch.mean), (&self.variance, &batch.variance)] {
            context.update(running, &**running * (1.0 - Self::RATE) + latest * Self::RATE);
        }
        let y = batch
            .centred
            .scale_columns(&((gain.detach() + 1.0) * batch.inverse_deviation()), &shift.detach());
        y.with_rule(&[x, gain, shift], move |back, input| {
            let gradients = || match back.is_traced() {
                true => Moments::of(&back.input(0)).gradients(back.gradient, &back.input(1)),
                false => batch.gradients(back.gradient, &back.input(1)),
            };
            back.jointly(gradients)[input].clone()
        })
    }
}

/// Each channel's statistics over a batch.
struct Moments<T: Real> {
    mean: Var<T>,
    variance: Var<T>,
    centred: Var<T>,
}

impl<T: Real> Moments<T> {
    fn of(x: &Var<T>) -> Self {
        let count = x.matrix().nrows() as f64;
        let mean = x.column_sums() / count;
        let centred = x.scale_columns(&Var::full([x.columns()], 1.0), &-&mean);
        Self { variance: centred.column_dots(&centred) / count, mean, centred }
    }

    fn inverse_deviation(&self) -> Var<T> {
        1.0 / (&self.variance + EPSILON).sqrt()
    }

    /// Those of the input, the gain and the shift, from that of the output.
    fn gradients(&self, g: &Var<T>, gain: &Var<T>) -> Vec<Var<T>> {
        let (count, inverse) = (g.matrix().nrows() as f64, self.inverse_deviation());
        let (of_shift, of_gain) = (g.column_sums(), g.column_dots(&self.centred) * &inverse);
        let scale = (gain + 1.0) * &inverse;
        let through_mean = g.scale_columns(&scale, &(&scale * &of_shift / -count));
        let through_variance = self
            .centred
            .scale_columns(&(scale * inverse * &of_gain / -count), &Var::zeros([g.columns()]));
        vec![through_mean + through_variance, of_gain, of_shift]
    }
}
