//! Matrix products on one thread, beside that thread's multiply-add peak.

use std::hint::black_box;

use dgm::core::kernels::multiply_add_loop;
use dgm::core::{Rng, Var, laws};
use serde::Serialize;

use crate::bench::median_seconds;

/// m × k × n. The first five are those of dense layers; the last is an unfolded convolution.
const SHAPES: [[usize; 3]; 6] = [
    [100, 784, 500],
    [100, 200, 200],
    [256, 64, 64],
    [1000, 200, 784],
    [1024, 1024, 1024],
    [25088, 288, 32],
];
pub const DENSE_SHAPES: usize = 5;
const SECONDS: f64 = 0.3;

/// One shape's speeds.
#[derive(Serialize)]
pub struct Products {
    pub shape: [usize; 3],
    /// The time of all three products.
    pub ms: f64,
    /// GFLOP/s of y = x·w, of its input's gradient g·wᵀ, and of its weight's gradient xᵀ·g.
    pub gflops: [f64; 3],
    pub peak_gflops: f64,
}

pub fn measure() -> Vec<Products> {
    let rng = &mut Rng::seeded(0);
    let measure = |[m, k, n]: [usize; 3]| {
        let [x, w, g]: [Var; 3] = [[m, k], [k, n], [m, n]].map(|shape| laws::normal(shape, rng));
        let forms: [&dyn Fn() -> Var; 3] =
            [&|| x.matmul(&w), &|| g.matmul_transposed(&w), &|| x.outer_sum(&g)];
        let seconds = forms.map(|form| median_seconds(SECONDS, || drop(black_box(form()))));
        let mut operations = 0.0;
        let peak_seconds = median_seconds(SECONDS, || operations = multiply_add_loop(100_000));
        Products {
            shape: [m, k, n],
            ms: 1e3 * seconds.iter().sum::<f64>(),
            gflops: seconds.map(|seconds| 2e-9 * (m * k * n) as f64 / seconds),
            peak_gflops: 1e-9 * operations / peak_seconds,
        }
    };
    SHAPES.map(measure).into()
}
