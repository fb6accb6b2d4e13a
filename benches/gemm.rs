//! Matrix multiplication on one thread, beside that thread's multiply-add peak.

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
const ROUNDS: usize = 6;
const SECONDS: f64 = 0.08;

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

/// Another program's load can only slow a timing, so each product, and the peak too, is timed in
/// several rounds and given its best median.
pub fn measure() -> Vec<Products> {
    let rng = &mut Rng::seeded(0);
    let operands = SHAPES
        .map(|[m, k, n]| [[m, k], [k, n], [m, n]].map(|shape| laws::normal::<f32>(shape, rng)));
    let (mut best, mut peak_gflops) = ([[f64::INFINITY; 3]; SHAPES.len()], 0.0_f64);
    for _ in 0..ROUNDS {
        for ([x, w, g], best) in operands.iter().zip(&mut best) {
            let forms: [&dyn Fn() -> Var; 3] =
                [&|| x.matmul(w), &|| g.matmul_transposed(w), &|| x.outer_sum(g)];
            for (form, best) in forms.iter().zip(best) {
                *best = best.min(median_seconds(SECONDS, || drop(black_box(form()))));
            }
            let mut operations = 0.0;
            let seconds = median_seconds(SECONDS, || operations = multiply_add_loop(100_000));
            peak_gflops = peak_gflops.max(1e-9 * operations / seconds);
        }
    }
    let products = |(shape, seconds): ([usize; 3], [f64; 3])| Products {
        shape,
        ms: 1e3 * seconds.iter().sum::<f64>(),
        gflops: seconds.map(|seconds| 2e-9 * shape.iter().product::<usize>() as f64 / seconds),
        peak_gflops,
    };
    SHAPES.into_iter().zip(best).map(products).collect()
}
