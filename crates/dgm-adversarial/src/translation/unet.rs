//! The generator of paired and of unpaired translation.

use dgm_core::nn::{Conv, ConvTransposed, Dense, InstanceNorm, Residual, Sequential};
use dgm_core::{
    Activation, Context, ConvKernel, Init, Network, Real, Result, Translation, Var, module,
};

use crate::resize::size_of;

/// Channels at the full size, where each output also reads its own pixel of the input, and so can follow its colour exactly.
const FINEST: usize = 16;

/// Convolutions that halve an image of any size, residual blocks, and transposed convolutions back up.
pub(super) struct Unet<T: Real> {
    down: Vec<Sequential<T>>,
    middle: Sequential<T>,
    /// Each with its norm and activation.
    up: Vec<ConvTransposed<T>>,
    after: Vec<Sequential<T>>,
    pixel: Dense<T>,
    exit: Dense<T>,
    /// Whether each size's features are added to those on the way up.
    skips: bool,
}
module!(Unet {
    down: "down",
    middle: "middle",
    up: "up",
    after: "after",
    pixel: "pixel",
    exit: "exit"
});

impl<T: Real> Unet<T> {
    /// With no `skips` it has instance norm.
    pub fn new(
        [inputs, outputs]: [usize; 2],
        channels: &[usize],
        blocks: usize,
        skips: bool,
        init: &mut Init,
    ) -> Result<Self> {
        use Activation::{Identity, LeakyRelu};
        let activated = |mut net: Sequential<T>, channels, init: &mut Init| {
            if !skips {
                net.push(InstanceNorm::new(channels, init)?);
            }
            Ok::<_, dgm_core::Error>(net.add(LeakyRelu))
        };
        let conv = |[from, to]: [usize; 2], kernel: ConvKernel, init: &mut Init| {
            activated(Sequential::new().add(Conv::new(from, to, kernel, Identity, init)?), to, init)
        };
        let (mut down, mut middle, mut up, mut after) =
            (Vec::new(), Sequential::new(), Vec::new(), Vec::new());
        for (level, &to) in channels.iter().enumerate() {
            let [from, back] =
                level.checked_sub(1).map_or([inputs, FINEST], |above| [channels[above]; 2]);
            down.push(conv([from, to], ConvKernel::halving(), init)?);
            up.push(ConvTransposed::new(to, back, ConvKernel::halving(), Identity, init)?);
            after.push(if level == 0 {
                Sequential::new().add(LeakyRelu)
            } else {
                activated(Sequential::new(), back, init)?
            });
        }
        let deepest = channels[channels.len() - 1];
        for _ in 0..blocks {
            let mut last = Conv::new(deepest, deepest, 3, Identity, init)?;
            last.patch.weight.0 = &last.patch.weight.0 * 0.1;
            middle.push(Residual::new(conv([deepest; 2], ConvKernel::square(3), init)?.add(last)));
        }
        // Each pixel's own colour leads at first.
        up[0].weight.0 = &up[0].weight.0 * 0.1;
        let (pixel, exit) = (
            Dense::new(inputs, FINEST, Identity, init)?,
            Dense::new(FINEST, outputs, Identity, init)?,
        );
        Ok(Self { down, middle, up, after, pixel, exit, skips })
    }

    pub fn translation(&self) -> Translation {
        let channels = [self.pixel.weight.rows(), self.exit.weight.columns()];
        Translation { channels, factor: 1, margin: 16.max(2 << self.down.len()), size: None }
    }
}

impl<T: Real> Network<T> for Unet<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let mut levels = vec![x.clone()];
        for layer in &self.down {
            levels.push(layer.forward(&levels[levels.len() - 1], context));
        }
        let deepest = self.middle.forward(&levels.pop().expect("a level"), context);
        let finest = levels.iter().enumerate().rfold(deepest, |h, (level, across)| {
            let h = self.up[level].apply(&h, size_of(across));
            let joined = match level {
                0 => h + self.pixel.apply(across),
                _ if self.skips => h + across,
                _ => h,
            };
            self.after[level].forward(&joined, context)
        });
        self.exit.apply(&finest)
    }
}
