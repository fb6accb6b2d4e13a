//! Resizing images by any factor.

use dgm_core::{Real, Var};

/// The Catmull–Rom kernel.
fn cubic(offset: f64) -> f64 {
    match offset.abs() {
        x @ ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x @ ..2.0 => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
        _ => 0.0,
    }
}

/// The weight of each of `from` pixels in each of `to`. In shrinking, the kernel widens, so that fine detail does not alias.
fn weights<T: Real>(from: usize, to: usize) -> Var<T> {
    let ratio = from as f64 / to as f64;
    let weights = Var::from_fn([from, to], |index| {
        let [source, target] = [index / to, index % to].map(|place| place as f64 + 0.5);
        cubic((source - target * ratio) / ratio.max(1.0))
    });
    &weights / weights.sum_axis(0)
}

/// Bicubic interpolation of `images`, `[n, H, W, c]`, to this `[height, width]`.
pub fn resized<T: Real>(images: &Var<T>, [height, width]: [usize; 2]) -> Var<T> {
    let [down, across] = [1, 2].map(|axis| images.shape()[axis]);
    if [down, across] == [height, width] {
        return images.clone();
    }
    let lines = images.permute([0, 3, 1, 2]).matmul(&weights(across, width));
    lines.permute([0, 1, 3, 2]).matmul(&weights(down, height)).permute([0, 3, 2, 1])
}

/// Nearest-neighbour upsampling by 2, to a `[height, width]` that may be odd.
pub(crate) fn doubled<T: Real>(images: &Var<T>, [height, width]: [usize; 2]) -> Var<T> {
    images.upsample(2).slice(1, 0..height).slice(2, 0..width)
}

/// The mean of each 2×2 square. An odd last line or column counts twice.
pub(crate) fn halved<T: Real>(images: &Var<T>) -> Var<T> {
    let even = |images: Var<T>, axis: usize| match images.shape()[axis] {
        length if length % 2 == 1 => {
            Var::concat(&[&images, &images.slice(axis, length - 1..length)], axis)
        }
        _ => images,
    };
    even(even(images.clone(), 1), 2).avg_pool(2)
}

/// The height and the width of `images`.
pub(crate) fn size_of<T: Real>(images: &Var<T>) -> [usize; 2] {
    [images.shape()[1], images.shape()[2]]
}
