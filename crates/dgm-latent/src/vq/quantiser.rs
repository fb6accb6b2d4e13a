//! A codebook, and how it learns.

use dgm_core::{Buffer, Context, Init, Param, Real, Result, Var, module};

use super::Codebook;

/// The weight of a new batch in the running averages.
const RATE: f64 = 0.02;
/// A code is dead once its usage is below this fraction of uniform usage.
const DEAD: f64 = 0.02;

/// It takes the encoder's vectors z as `[n, positions · dimensions]`, or any shape of that size.
pub struct Quantiser<T: Real> {
    /// `[codes, dimensions]`.
    vectors: Param<T>,
    /// The running fraction of the encoder's vectors that each code is nearest to.
    usage: Buffer<T>,
    learning: Codebook,
    commitment: f64,
}
module!(Quantiser { vectors: "codebook", usage: "shares" });

/// Some rows' vectors, each replaced by the nearest code e.
pub struct Quantised<T: Real> {
    /// e, in the shape of z, whose gradient goes straight through to z.
    pub vectors: Var<T>,
    /// The number of each code, `[n, positions]`.
    pub codes: Var<T>,
    /// The commitment loss and any codebook loss, a scalar.
    pub loss: Var<T>,
}

impl<T: Real> Quantiser<T> {
    pub fn new(
        [codes, dimensions]: [usize; 2],
        learning: Codebook,
        commitment: f64,
        init: &mut Init,
    ) -> Result<Self> {
        let (vectors, usage) = (init.uniform([codes, dimensions], 1.0)?, init.state([codes], 0.0)?);
        Ok(Self { vectors, usage, learning, commitment })
    }

    fn one_by_one(&self, z: &Var<T>) -> Var<T> {
        z.reshape([z.shape().size() / self.vectors.columns(), self.vectors.columns()])
    }

    /// The nearest code to each vector, one-hot: `[n · positions, codes]`.
    pub fn nearest(&self, z: &Var<T>) -> Var<T> {
        let (z, vectors) = (self.one_by_one(&z.detach()), self.vectors.detach());
        (z.matmul_transposed(&vectors) - vectors.square().sum_each_row() * 0.5).one_hot_largest()
    }

    pub fn quantise(&self, z: &Var<T>) -> Quantised<T> {
        let chosen = self.nearest(z);
        let numbers = Var::from_fn([self.vectors.rows()], |code| code as f64);
        let codes = (&chosen * numbers)
            .sum_each_row()
            .reshape([z.rows(), z.shape().without(0).size() / self.vectors.columns()]);
        let nearest = chosen.matmul(&self.vectors).reshape(z.shape());
        let mut loss = (z - nearest.detach()).square().mean() * self.commitment;
        if self.learning == Codebook::Gradient {
            loss = loss + (&nearest - z.detach()).square().mean();
        }
        Quantised { vectors: z + (nearest - z).detach(), codes, loss }
    }

    /// The vectors of `codes`, side by side: `[n, positions · dimensions]`.
    pub fn look_up(&self, codes: &Var<T>) -> Var<T> {
        let places = codes.values().iter().map(|code| code.widen() as usize).collect();
        self.vectors
            .select(0, &places)
            .reshape([codes.rows(), codes.columns() * self.vectors.columns()])
    }

    /// Updates the usage and any moving averages from the vectors `z`, and revives dead codes among them. The context has a row for each code.
    pub fn update(&mut self, z: &Var<T>, context: &mut Context<T>) {
        let (chosen, codes, z) = (self.nearest(z), self.vectors.rows(), &self.one_by_one(z));
        let (kept, gained) =
            (&*self.usage * (1.0 - RATE), chosen.sum_axis(0) * (RATE / z.rows() as f64));
        let (usage, mut vectors) = ((&kept + gained).reshape([codes, 1]), self.vectors.detach());
        if self.learning == Codebook::MovingAverage {
            let sums =
                vectors * kept.reshape([codes, 1]) + chosen.outer_sum(z) * (RATE / z.rows() as f64);
            vectors = sums / usage.clamp(1e-30, 1.0);
        }
        // At the start every code's usage is below this, so all the codes begin among the data.
        let dead = (&self.usage.reshape([codes, 1]) * (1.0 - RATE))
            .below(&Var::scalar(DEAD / codes as f64));
        let pick = |u: &T| (u.widen() * z.rows() as f64) as usize;
        let picks = context.uniform(1).values().iter().map(pick).collect();
        self.vectors.0 = &vectors + (z.select(0, &picks) - &vectors) * &dead;
        self.usage.0 = (usage + dead * (4.0 * DEAD / codes as f64)).reshape([codes]);
    }
}
