//! Normalisation layers. Channels are the last axis.

use super::moments::{EPSILON, Moments, Over};
use super::{Dense, by_position};
use crate::{
    Activation, Context, Error, Init, Network, Param, Real, Result, Statistic, Var, module,
};

/// A learned scale, which starts at 1, and shift for each channel.
#[derive(Clone, Debug)]
struct ScaleShift<T: Real> {
    /// The scale less 1.
    gain: Param<T>,
    shift: Param<T>,
}

module!(ScaleShift { gain: "gain", shift: "shift" });

impl<T: Real> ScaleShift<T> {
    fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { gain: init.zeros([channels])?, shift: init.zeros([channels])? })
    }

    fn apply(&self, x: &Var<T>) -> Var<T> {
        x.scale_columns(&(&*self.gain + 1.0), &self.shift)
    }
}

/// Standardises the channels of each position (Ba, Kiros and Hinton, 2016). Rows stay independent.
#[derive(Clone, Debug)]
pub struct LayerNorm<T: Real = f32> {
    affine: ScaleShift<T>,
}

module!(LayerNorm { affine: "" });

impl<T: Real> LayerNorm<T> {
    /// A layer for `channels` channels.
    pub fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { affine: ScaleShift::new(channels, init)? })
    }
}

impl<T: Real> Network<T> for LayerNorm<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.affine.apply(&x.standardise(EPSILON))
    }
}

/// Standardises each group of adjacent channels over all the positions of a row (Wu and He, 2018).
/// It takes `[n, …, channels]`, and rows stay independent.
#[derive(Clone, Debug)]
pub struct GroupNorm<T: Real = f32> {
    affine: ScaleShift<T>,
    groups: usize,
}

module!(GroupNorm { affine: "" });

impl<T: Real> GroupNorm<T> {
    /// A layer for `channels` channels, in `groups` groups of one size.
    pub fn new(groups: usize, channels: usize, init: &mut Init) -> Result<Self> {
        Error::require_count("channels", channels)?;
        let expected = format_args!("a divisor of the channels, {channels}");
        Error::require(channels.is_multiple_of(groups), "groups", groups, expected)?;
        Ok(Self { affine: ScaleShift::new(channels, init)?, groups })
    }
}

impl<T: Real> Network<T> for GroupNorm<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        let channels = self.affine.gain.columns();
        assert!(x.columns() == channels, "group norm of {channels} channels: {:?}", x.shape());
        let moments = Moments::of(&by_position(&x.detach()), Over::Groups(self.groups));
        let y = moments.normalise(&by_position(x), [&self.affine.gain, &self.affine.shift]);
        y.reshape(x.shape())
    }
}

/// Standardises each channel over all the positions of a row (Ulyanov, Vedaldi and Lempitsky,
/// 2016), with a learned scale and shift. It is a [`GroupNorm`] with a group for each channel.
#[derive(Clone, Debug)]
#[doc(alias = "InstanceNorm2d")]
pub struct InstanceNorm<T: Real = f32> {
    norm: GroupNorm<T>,
}

module!(InstanceNorm { norm: "" });

impl<T: Real> InstanceNorm<T> {
    /// A layer for `channels` channels.
    pub fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { norm: GroupNorm::new(channels, channels, init)? })
    }
}

impl<T: Real> Network<T> for InstanceNorm<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.norm.forward(x, context)
    }
}

/// Standardises each channel over the batch (Ioffe and Szegedy, 2015).
///
/// That couples the rows, so the trainer never shards the batches of a model that has one. Outside
/// training it uses running averages, and a row's output depends on that row alone.
#[derive(Clone, Debug)]
pub struct BatchNorm<T: Real = f32> {
    affine: ScaleShift<T>,
    running: Running<T>,
}

module!(BatchNorm { affine: "", running: "" });

impl<T: Real> BatchNorm<T> {
    /// A layer for `channels` channels.
    pub fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self {
            affine: ScaleShift::new(channels, init)?,
            running: Running::new(channels, init)?,
        })
    }
}

impl<T: Real> Network<T> for BatchNorm<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.running.normalise(x, [&self.affine.gain, &self.affine.shift], context)
    }
}

/// A [`BatchNorm`] whose scale and shift are affine functions of each row's condition (de Vries and
/// others, 2017). They start at 1 and 0. For classes, the condition is one-hot.
#[derive(Clone, Debug)]
pub struct ConditionalBatchNorm<T: Real = f32> {
    /// From a condition to each channel's scale less 1, and then to each one's shift.
    modulation: Dense<T>,
    running: Running<T>,
}

module!(ConditionalBatchNorm { modulation: "", running: "" });

impl<T: Real> ConditionalBatchNorm<T> {
    /// A layer for conditions of width `conditions`, and `channels` channels.
    pub fn new(conditions: usize, channels: usize, init: &mut Init) -> Result<Self> {
        Error::require_count("conditions", conditions)?;
        let mut modulation = Dense::new(conditions, 2 * channels, Activation::Identity, init)?;
        modulation.weight.0.values_mut().fill(T::zero());
        Ok(Self { modulation, running: Running::new(channels, init)? })
    }

    /// The output for `x`, `[n, …, channels]`, given `condition`, `[n, conditions]`.
    pub fn apply(&self, x: &Var<T>, condition: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let zeros = Var::zeros(self.running.mean.shape());
        let standard = by_position(&self.running.normalise(x, [&zeros, &zeros], context));
        let (gain, shift) =
            by_position(&self.modulation.apply(condition)).split_columns(x.columns());
        (standard * (gain + 1.0) + shift).reshape(x.shape())
    }
}

impl<T: Real> Network<T> for ConditionalBatchNorm<T> {
    /// Takes each row's condition from the context.
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let condition = context.required_condition(self.modulation.weight.rows()).cloned();
        self.apply(x, &condition.expect("a width of at least 1"), context)
    }
}

/// Running averages of each channel's statistics.
#[derive(Clone, Debug)]
struct Running<T: Real> {
    mean: Statistic<T>,
    variance: Statistic<T>,
}

module!(Running { mean: "mean", variance: "variance" });

impl<T: Real> Running<T> {
    /// The weight of a new batch in the averages.
    const RATE: f64 = 0.1;

    fn new(channels: usize, init: &mut Init) -> Result<Self> {
        let (mean, variance) = (init.state([channels], 0.0)?, init.state([channels], 1.0)?);
        Ok(Self { mean: mean.into(), variance: variance.into() })
    }

    /// (x − mean) / deviation · (1 + gain) + shift.
    fn normalise(&self, x: &Var<T>, [gain, shift]: [&Var<T>; 2], context: &Context<T>) -> Var<T> {
        if !context.is_training() {
            let scale = (gain + 1.0) / (&*self.variance + EPSILON).sqrt();
            return x.scale_columns(&scale, &(shift - &*self.mean * &scale));
        }
        let batch = Moments::of(&x.detach(), Over::Batch);
        for (running, latest) in [(&self.mean, &batch.mean), (&self.variance, &batch.variance)] {
            context.update(running, &**running * (1.0 - Self::RATE) + latest * Self::RATE);
        }
        batch.normalise(x, [gain, shift])
    }
}
