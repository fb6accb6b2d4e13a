//! The peers' U-Net, as the field of our flow-matching model.

use dgm::core::Activation::{Identity, Silu};
use dgm::core::nn::{Conv, Dense, GroupNorm};
use dgm::core::{Context, ConvKernel, Init, Network, Result, Var, module};
use dgm::diffusion::VectorField;

const FREQUENCIES: usize = 16;
const EMBEDDING: usize = 64;

pub struct UNet {
    embed: Dense,
    blocks: Vec<Block>,
    first: Conv,
    down: Conv,
    up: Conv,
    last: Conv,
}
module!(UNet<f32> { embed: "embed", blocks: "blocks", first: "first", down: "down", up: "up", last: "last" });

struct Block {
    norm: GroupNorm,
    time: Dense,
    first: Conv,
    second: Conv,
}
module!(Block<f32> { norm: "norm", time: "time", first: "first", second: "second" });

impl Block {
    fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self {
            norm: GroupNorm::new(4, channels, init)?,
            time: Dense::new(EMBEDDING, 2 * channels, Identity, init)?,
            first: Conv::new(channels, channels, 3, Identity, init)?,
            second: Conv::new(channels, channels, 3, Identity, init)?,
        })
    }

    fn apply(&self, x: &Var, time: &Var, context: &mut Context) -> Var {
        let (scale, shift) = self.time.apply(time).split_columns(x.columns());
        let h = self.first.apply(&self.norm.forward(x, context).silu());
        x + self.second.apply(&h.scale_columns(&(scale + 1.0), &shift).silu())
    }
}

impl UNet {
    pub fn new(init: &mut Init) -> Result<Self> {
        let blocks = [32, 64, 64, 64, 32].map(|channels| Block::new(channels, init));
        Ok(Self {
            embed: Dense::new(2 * FREQUENCIES, EMBEDDING, Silu, init)?,
            blocks: blocks.into_iter().collect::<Result<_>>()?,
            first: Conv::new(12, 32, 3, Identity, init)?,
            down: Conv::new(32, 64, ConvKernel::square(2).strided(2), Identity, init)?,
            up: Conv::new(64, 128, 1, Identity, init)?,
            last: Conv::new(32, 12, 3, Identity, init)?,
        })
    }
}

impl VectorField<f32> for UNet {
    fn at(&self, x: &Var, t: &Var, context: &mut Context) -> Var {
        let waves = Var::from_fn([t.rows(), 2 * FREQUENCIES], |i| {
            let power = 2.3 * (i % FREQUENCIES) as f64 / (FREQUENCIES - 1) as f64;
            let angle = f64::from(t.values()[i / (2 * FREQUENCIES)]) * 10_f64.powf(power);
            if (i / FREQUENCIES).is_multiple_of(2) { angle.sin() } else { angle.cos() }
        });
        let time = self.embed.apply(&waves);
        let mut block = |h: Var, index: usize| self.blocks[index].apply(&h, &time, context);
        let skip = block(self.first.apply(&x.reshape([x.rows(), 32, 32, 3]).pixel_unshuffle(2)), 0);
        let low = (1..4).fold(self.down.apply(&skip), &mut block);
        let h = block(skip + self.up.apply(&low).pixel_shuffle(2), 4);
        self.last.apply(&h).pixel_shuffle(2).flatten_rows()
    }
}
