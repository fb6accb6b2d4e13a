//! The invertible 1×1 convolution of Kingma and Dhariwal, "Glow" (2018).

use dgm_core::{Bijection, Context, Init, Param, Real, Result, Var, module};

use super::{at_every_pixel, pixels};

/// y = x·LU at each pixel, or on a plain row. L is lower triangular with ones on its diagonal, and U
/// is upper triangular with eˢ on its own, so ln |det| = Σ s for each pixel.
///
/// The paper's fixed P is a [`Permutation`](super::Permutation) before it.
#[derive(Clone, Debug)]
pub struct Lu<T: Real = f32> {
    /// L below the diagonal, s on it, and U above it.
    packed: Param<T>,
}
module!(Lu { packed: "factors" });

impl<T: Real> Lu<T> {
    /// The identity on plain rows of `channels` features, or on images of that many channels.
    pub fn new(channels: usize, init: &mut Init) -> Result<Self> {
        Ok(Self { packed: init.zeros([channels, channels])? })
    }

    /// LU and s.
    fn matrix(&self) -> (Var<T>, Var<T>) {
        let (size, packed) = (self.packed.rows(), &*self.packed);
        let below = Var::from_fn([size, size], |i| f64::from(i % size < i / size));
        let identity = Var::identity(size);
        let log_scale = (packed * &identity).sum_axis(0);
        let upper = packed * below.transpose() + &identity * log_scale.exp();
        ((packed * below + identity).matmul(&upper), log_scale)
    }
}

impl<T: Real> Bijection<T> for Lu<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        let (matrix, log_scale) = self.matrix();
        (pixels(x, matrix.rows()).matmul(&matrix).flatten_rows(), at_every_pixel(x, &log_scale))
    }

    fn inverse(&self, y: &Var<T>, _: &mut Context<T>) -> (Var<T>, Var<T>) {
        let ((matrix, log_scale), size) = (self.matrix(), self.packed.rows());
        let inverse =
            matrix.reshape([1, size, size]).solve(&Var::identity(size).reshape([1, size, size]));
        let x = pixels(y, size).matmul(&inverse.reshape([size, size]));
        (x.flatten_rows(), -at_every_pixel(y, &log_scale))
    }
}
