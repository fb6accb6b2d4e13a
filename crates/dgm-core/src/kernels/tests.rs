//! Every kernel, on every instruction set that this processor has, against a plain reference.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::bernoulli::Predictions;
use super::elementwise::{Binary, Unary};
use super::gather::NOWHERE;
use super::operand::Indexed;
use super::random::threefry;
use super::simd::available;
use super::update::{Direction, Stretch, Update};
use super::{AutoregressiveMask, Gemm, IntervalComponent, IntervalMixtures, Masked, Precision};
use crate::laws::{agree, normal};
use crate::{Activation, Real, Rng};

fn random(rows: usize, columns: usize, rng: &mut Rng) -> Array2<f32> {
    normal([rows, columns], rng).to_matrix()
}

fn widened(values: impl IntoIterator<Item = f32>) -> Vec<f64> {
    values.into_iter().map(f32::widen).collect()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn elementary_functions_are_accurate_to_a_few_ulps() {
    let sizes = (-3000..=440).map(|i| (i as f32 / 100.0).exp());
    let signed: Vec<f32> =
        sizes.clone().flat_map(|x| [x, -x]).filter(|x| x.abs() < 79.0).chain([0.0]).collect();
    let positive: Vec<f32> = sizes.chain([1e-42, 1e-38, 1e38, 1.0, 0.999_999, 1.000_001]).collect();
    type Case<'a> = (Unary, fn(f64) -> f64, &'a [f32]);
    let cases: [Case; 11] = [
        (Unary::SoftClamp { bound: 2.0 }, |x| 2.0 * (x / 2.0).tanh(), &signed),
        (Unary::Exp, f64::exp, &signed),
        (Unary::ExpM1, f64::exp_m1, &signed),
        (Unary::Ln, f64::ln, &positive),
        (Unary::Sqrt, f64::sqrt, &positive),
        (Unary::Activate(Activation::Softplus), |x| x.exp().ln_1p(), &signed),
        (Unary::Activate(Activation::Tanh), f64::tanh, &signed),
        (Unary::Activate(Activation::Sigmoid), sigmoid, &signed),
        (Unary::Activate(Activation::Relu), |x| x.max(0.0), &signed),
        (Unary::Activate(Activation::LeakyRelu), |x| x.max(0.2 * x), &signed),
        (Unary::Activate(Activation::Elu), |x| if x < 0.0 { x.exp_m1() } else { x }, &signed),
    ];
    for (set, (op, reference, inputs)) in
        available().into_iter().flat_map(|set| cases.map(|case| (set, case)))
    {
        let mut out = vec![0.0; inputs.len()];
        set.unary(op, inputs, &mut out);
        for (x, y) in inputs.iter().zip(out) {
            let exact = reference(x.widen());
            assert!(
                (y.widen() - exact).abs() <= 4e-7 * exact.abs(),
                "{} {op:?}({x}) = {y}, not {exact}",
                set.name()
            );
        }
    }
}

#[test]
fn elementary_functions_keep_their_limits_and_nan() {
    const INF: f32 = f32::INFINITY;
    let cases = [
        (Unary::Exp, [-INF, -200.0, 89.0, INF], [0.0, 0.0, INF, INF]),
        (Unary::Ln, [0.0, 1.0, INF, INF], [-INF, 0.0, INF, INF]),
        (Unary::Activate(Activation::Softplus), [-INF, -200.0, 200.0, INF], [0.0, 0.0, 200.0, INF]),
        (Unary::Activate(Activation::Tanh), [-INF, -200.0, 200.0, INF], [-1.0, -1.0, 1.0, 1.0]),
        (Unary::Activate(Activation::Relu), [-INF, -1.0, 1.0, INF], [0.0, 0.0, 1.0, INF]),
        (Unary::Clamp { low: -1.0, high: 2.0 }, [-INF, 0.0, 3.0, INF], [-1.0, 0.0, 2.0, 2.0]),
    ];
    for set in available() {
        for (op, inputs, expected) in cases {
            let mut out = [0.0; 4];
            set.unary(op, &inputs, &mut out);
            assert_eq!(out, expected, "{} {op:?}", set.name());
            set.unary(op, &[f32::NAN; 4], &mut out);
            assert!(out[0].is_nan(), "{} {op:?}", set.name());
        }
    }
}

#[test]
fn normal_quantiles_match_the_tables() {
    let (probabilities, quantiles) =
        ([0.5, 0.975, 0.1, 0.001, 1e-6], [0.0, 1.959_964, -1.281_552, -3.090_232, -4.753_424]);
    for set in available() {
        let mut out = [0.0; 5];
        set.unary(Unary::NormalQuantile, &probabilities, &mut out);
        agree(set.name(), &out, &quantiles, 1e-6).unwrap();
    }
}

#[test]
fn threefry_gives_the_published_answers_on_every_instruction_set() {
    assert_eq!(threefry(0, [0, 0]), [0x6b20_0159, 0x99ba_4efe]);
    assert_eq!(threefry(u64::MAX, [u32::MAX; 2]), [0x1cb9_96fc, 0xbb00_2be7]);
    let plain = |i: u32| {
        (threefry(9, [i / 32 * 16 + i % 16, 4])[i as usize / 16 % 2] >> 8 | 1) as f32 / 16_777_216.0
    };
    for set in available() {
        let mut out = vec![0.0; 77];
        set.uniform(9, 4, &mut out);
        assert_eq!(out, (0..77).map(plain).collect::<Vec<_>>(), "{}", set.name());
    }
}

fn staircase(inputs: usize, outputs: usize, rng: &mut Rng) -> (AutoregressiveMask, Array2<f32>) {
    let mut degrees = |count| {
        let mut degrees: Vec<usize> = (0..count).map(|_| rng.seed() as usize % 40).collect();
        degrees.sort_unstable();
        degrees
    };
    let (below, above) = (degrees(inputs), degrees(outputs));
    let dense = Array2::from_shape_fn((inputs, outputs), |(i, j)| f32::from(below[i] <= above[j]));
    (AutoregressiveMask::new(&below, &above), dense)
}

/// The same matrix stored by rows, by columns, or with gaps both ways.
fn laid_out(matrix: &Array2<f32>, layout: usize) -> Array2<f32> {
    let (rows, columns) = matrix.dim();
    let mut stored = match layout {
        0 => Array2::zeros((rows, columns)),
        1 => Array2::zeros((columns, rows)).reversed_axes(),
        _ => Array2::zeros((2 * rows, 3 * columns)).slice_move(s![..;2, ..;-3]),
    };
    stored.assign(matrix);
    stored
}

/// `ndarray`'s product, which is `matrixmultiply`'s, in double precision.
fn product(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Array2<f64> {
    a.mapv(f32::widen).dot(&b.mapv(f32::widen))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn products_match_matrixmultiply(m in 1..40_usize, k in prop_oneof![0..40_usize, 390..900_usize], n in 1..150_usize, layouts in 0..9_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (a, b, bias) = (random(m, k, rng), random(k, n, rng), random(1, n, rng));
        let expected = product(a.view(), b.view()) + bias.mapv(f32::widen);
        let (a, b) = (laid_out(&a, layouts / 3), laid_out(&b, layouts % 3));
        for set in available() {
            let mut wide = Array2::from_elem((m, n + 2), 7.0);
            set.multiply(&Gemm::new(a.view(), b.view()).bias(bias.as_slice()), wide.slice_mut(s![.., 1..=n]));
            agree(set.name(), &widened(wide.slice(s![.., 1..=n]).to_owned()), expected.as_slice().unwrap(), 1e-4)?;
            prop_assert!(wide.column(0).iter().chain(wide.column(n + 1)).all(|&edge| edge == 7.0));
        }
    }

    #[test]
    fn an_indexed_matrix_multiplies_as_its_copy_does(m in 1..40_usize, k in prop_oneof![1..40_usize, 390..900_usize], n in 1..90_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (values, b) = (random(1, 200, rng), random(k, n, rng));
        let [rows, columns] = [m, k].map(|count| Vec::from_iter((0..count).map(|_| rng.seed() as usize % 100)));
        let copy = Array2::from_shape_fn((m, k), |(i, j)| values[[0, rows[i] + columns[j]]]);
        for set in available() {
            let mut c = Array2::from_elem((m, n), f32::NAN);
            set.multiply(&Gemm::indexed(Indexed::new(values.as_slice().unwrap(), &rows, &columns), b.view()), c.view_mut());
            agree(set.name(), &widened(c), product(copy.view(), b.view()).as_slice().unwrap(), 1e-4)?;
        }
    }

    #[test]
    fn divided_and_masked_products_match_dense_ones(m in 1..500_usize, k in 1..600_usize, n in 1..300_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (x, w, g) = (random(m, k, rng), random(k, n, rng), random(m, n, rng));
        let (stairs, mask) = staircase(k, n, rng);
        // NaN where the mask hides a weight shows that it is never read.
        let (hidden, poisoned) = (&w * &mask, &w + mask.mapv(|live| if live > 0.0 { 0.0 } else { f32::NAN }));
        let cases = [
            (Gemm::new(x.view(), poisoned.view()).masked(Masked::B(&stairs)), product(x.view(), hidden.view())),
            (Gemm::new(g.view(), poisoned.t()).masked(Masked::BTransposed(&stairs)), product(g.view(), hidden.t())),
            (Gemm::new(x.t(), g.view()).masked(Masked::C(&stairs)), product(x.t(), g.view()) * mask.mapv(f32::widen)),
        ];
        for (gemm, expected) in cases {
            let mut c = Array2::from_elem(expected.dim(), f32::NAN);
            gemm.write(c.view_mut());
            agree("written", &widened(c.clone()), &expected.iter().copied().collect::<Vec<_>>(), 1e-4)?;
            gemm.activation(Activation::Relu).add_to(c.view_mut());
            agree("added", &widened(c), &expected.iter().map(|y| (2.0 * y).max(0.0)).collect::<Vec<_>>(), 1e-3)?;
        }
    }

    #[test]
    fn skipping_zeros_changes_no_bit(m in 1..30_usize, k in 1..200_usize, n in 1..200_usize, layout in 0..3_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (a, b, bias) = (random(m, k, rng).mapv(|x| if x > 0.8 { x } else { 0.0 }), laid_out(&random(k, n, rng), layout), random(1, n, rng));
        for set in available() {
            let [dense, sparse] = [1.0, 0.1].map(|density| {
                let (mut wide, mut product) = (Array2::from_elem((m, n + 1), 7.0), Gemm::new(a.view(), b.view()).bias(bias.as_slice()));
                product.density = density;
                set.multiply(&product, wide.slice_mut(s![.., 1..]));
                wide
            });
            prop_assert_eq!(dense, sparse);
        }
    }

    #[test]
    fn a_single_rows_product_never_reads_a_masked_weight(k in 1..600_usize, n in 1..300_usize, masked: bool, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (a, b, (stairs, mask)) = (random(1, k, rng).mapv(|x| x.max(0.0)), random(k, n, rng), staircase(k, n, rng));
        let mask = mask.mapv(|live| if masked { live } else { 1.0 });
        let (expected, poisoned) = (product(a.view(), (&b * &mask).view()) + 1.0, &b / &mask);
        for set in available() {
            let mut out = vec![1.0; n];
            set.add_row_product(a.as_slice().unwrap(), poisoned.as_slice().unwrap(), masked.then_some(stairs.first_reader()), &mut out);
            agree(set.name(), &widened(out), expected.as_slice().unwrap(), 1e-4)?;
        }
    }

    #[test]
    fn gathering_matches_loops(runs in 1..20_usize, width in 1..40_usize, terms in 1..4_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let from = random(1, 5 * width, rng).into_raw_vec_and_offset().0;
        let offsets = Vec::from_iter((0..runs * terms).map(|_| Some(rng.seed() as usize % 6).filter(|&run| run < 5).map_or(NOWHERE, |run| run * width)));
        let runs_of = Array2::from_shape_fn((runs * terms, width), |(run, cell)| if offsets[run] == NOWHERE { 0.0 } else { from[offsets[run] + cell] });
        let sums = runs_of.to_shape((runs, terms, width)).unwrap().sum_axis(Axis(1));
        for set in available() {
            let mut summed = vec![f32::NAN; sums.len()];
            set.gather_sums(&from, &offsets, terms, width, &mut summed);
            agree(set.name(), &summed, sums.as_slice().unwrap(), 1e-6)?;
        }
    }

    #[test]
    fn a_product_of_bits_is_the_plain_one(rows in 1..9_usize, k in 120..200_usize, n in 120..200_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (x, w) = (random(rows, k, rng), random(k, n, rng));
        let product = super::BitProduct::new(&crate::Var::from(&w));
        for x in [x.mapv(|value| f32::from(value > 0.0)), x] {
            agree("bits", product.apply(&crate::Var::from(&x)).values(), x.dot(&w).as_slice().unwrap(), 1e-4)?;
        }
    }

    #[test]
    fn row_kernels_match_loops(rows in 1..40_usize, width in 1..70_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (a, b, weights) = (random(rows, width, rng), random(rows, width, rng), random(rows, 1, rng));
        let (x, y) = (a.as_slice().unwrap(), b.as_slice().unwrap());
        for set in available() {
            let check = |what: &str, expected: Vec<f32>, run: &dyn Fn(&mut [f32])| {
                let mut out = vec![f32::NAN; expected.len()];
                run(&mut out);
                agree(&format!("{} {what}", set.name()), &out, &expected, 2e-5)
            };
            let flat = |array: Array2<f32>| array.iter().copied().collect();
            check("row sums", a.sum_axis(Axis(1)).to_vec(), &|out| set.sum_each_row(x, width, out))?;
            check("column sums", a.sum_axis(Axis(0)).to_vec(), &|out| set.add_rows(x, out))?;
            check("maxima", a.fold_axis(Axis(0), f32::MIN, |a, b| a.max(*b)).to_vec(), &|out| set.max_rows(x, out))?;
            check("transpose", flat(a.t().to_owned()), &|out| set.transpose_block(x, width, out, rows, [rows, width]))?;
            check("compact", flat(a.t().to_owned()), &|out| set.compact(a.t(), out))?;
            check("copy", flat(a.slice(s![.., 1..]).to_owned()), &|out| set.copy_block(&x[1..], width, out, width - 1, [rows, width - 1]))?;
            check("add", flat(&a + &b), &|out| {
                out.copy_from_slice(y);
                set.add_block(x, width, out, width, [rows, width]);
            })?;
            let log_prob: Array1<f32> = (&a * &b - a.exp().ln_1p()).sum_axis(Axis(1));
            let predictions = Predictions { logits: x, x: y, width, repeats: 1, first: 0 };
            check("bernoulli", log_prob.to_vec(), &|out| set.bernoulli_log_prob(predictions, out))?;
            let residual = (&b - a.mapv(|l| sigmoid(l.into()) as f32)) * &weights;
            check("residual", flat(residual), &|out| set.bernoulli_residual(predictions, weights.as_slice().unwrap(), out))?;
            check("tanh", flat(a.tanh()), &|out| {
                out.copy_from_slice(x);
                set.activate(Activation::Tanh, ndarray::ArrayViewMut2::from_shape((rows, width), out).unwrap());
            })?;
            let step = |y: f32, below: f32| if y > 0.0 { 1.0 } else { below };
            let binary = [
                (Binary::Add, &a + &b),
                (Binary::Sub, &a - &b),
                (Binary::Mul, &a * &b),
                (Binary::Div, &a / &b),
                (Binary::TimesExp, &a * b.exp()),
                (Binary::Below, (&b - &a).mapv(|gap| step(gap, 0.0))),
                (Binary::Lerp(0.25), &a * 0.75 + &b * 0.25),
                (Binary::Slope(Activation::Relu), &a * b.mapv(|y| step(y, 0.0))),
                (Binary::Slope(Activation::LeakyRelu), &a * b.mapv(|y| step(y, 0.2))),
                (Binary::Slope(Activation::Elu), &a * b.mapv(|y| step(y, y + 1.0))),
                (Binary::Slope(Activation::Softplus), &a * (1.0 - (-&b).exp())),
                (Binary::Slope(Activation::Tanh), &a * (1.0 - b.pow2())),
                (Binary::Slope(Activation::Sigmoid), &a * &b * (1.0 - &b)),
            ];
            for (op, expected) in binary {
                check(&format!("{op:?}"), flat(expected), &|out| set.binary(op, x, y, out))?;
            }
        }
    }

    #[test]
    fn updates_match_their_formulas(len in 1..70_usize, seed: u64) {
        let values = random(5, len, &mut Rng::seeded(seed));
        let [w, m, v, g1, g2] = [0, 1, 2, 3, 4].map(|row| values.row(row).to_owned());
        let (v, g) = (v.abs(), (&g1 + &g2) * 0.5);
        let root = (&v * 0.8 + g.pow2() * 0.2).sqrt() + 0.01;
        let cases = [
            (Direction::Plain, g.clone()),
            (Direction::Momentum { beta: 0.7 }, &m * 0.7 + &g),
            (Direction::RmsProp { beta: 0.8, epsilon: 0.01 }, &g / &root),
            (Direction::Adam { beta1: 0.7, beta2: 0.8, epsilon: 0.01 }, (&m * 0.7 + &g * 0.3) / &root),
        ];
        let shards = [g1.as_slice().unwrap(), g2.as_slice().unwrap()];
        for set in available() {
            agree("norm", &[set.squared_norm(&shards, 0, len)], &[4.0 * g.pow2().sum().widen()], 1e-5)?;
            for (direction, expected) in &cases {
                let (mut weights, mut first, mut second) = (w.to_vec(), m.to_vec(), v.to_vec());
                let stretch = Stretch { weights: &mut weights, first: &mut first, second: &mut second, shards: &shards, offset: 0 };
                set.update(Update { direction: *direction, rate: 0.1, keep: 0.9, gradient_scale: 0.5 }, stretch);
                agree(set.name(), &weights, &(&w * 0.9 - expected * 0.1).to_vec(), 1e-5)?;
            }
        }
    }
}

#[test]
fn interval_mixtures_match_their_formula_on_every_instruction_set() {
    let (n, shapes) = (70, [[1.0, 0.0], [1.6, 0.07]]);
    let all = random(11, n, &mut Rng::seeded(0));
    let parameters = Vec::from_iter(all.slice(s![..8, ..]).iter().map(|x| 0.5 * x));
    let row = |index: usize, map: fn(f32) -> f32| Vec::from_iter(all.row(index).mapv(map));
    let (lows, widths) = (row(8, |x| x), row(9, |x| (3.0 * x - 4.0).exp()));
    let (weights, offsets) = (row(10, f32::abs), [0.25; 8]);
    let holders = Vec::from_iter((0..n).map(|lane| [-1.0, 2.0, 3.0][lane % 3]));
    let formula = |parameters: &[f64]| {
        let of_lane = |lane: usize| {
            let at = |row: usize| parameters[row * n + lane] + 0.25;
            let mass = |choice: usize| match shapes.get(choice) {
                Some([alpha, beta]) => {
                    let z = |x: f64| (x - at(4 + choice)) / at(6 + choice).exp();
                    let cdf = |x: f64| sigmoid(alpha * z(x) + beta * z(x).powi(3));
                    cdf(f64::from(lows[lane]) + f64::from(widths[lane])) - cdf(lows[lane].into())
                }
                None => f64::from(holders[lane] == choice as f32) * (-2.0_f64).exp(),
            };
            let sum = |of: &dyn Fn(usize) -> f64| (0..4).map(|k| at(k).exp() * of(k)).sum::<f64>();
            f64::from(weights[lane]) * (sum(&mass) / sum(&|_| 1.0)).ln()
        };
        (0..n).map(of_lane).sum::<f64>()
    };
    let mixtures = IntervalMixtures {
        parameters: &parameters,
        offsets: &offsets,
        components: &shapes.map(|shape| IntervalComponent { shape, lows: &lows, widths: &widths }),
        log_scales: [-8.0, 3.0],
        holders: &holders,
        log_shares: &vec![-2.0; n],
        weights: &weights,
    };
    let nudged = |index: usize, by: f64| {
        let mut parameters = widened(parameters.iter().copied());
        parameters[index] += by;
        formula(&parameters)
    };
    for kernels in available() {
        let mut gradient = vec![f32::NAN; 8 * n];
        let value = kernels.interval_log_likelihood(mixtures, &mut gradient);
        assert!((value - nudged(0, 0.0)).abs() < 1e-3, "{}", kernels.name());
        for (index, &slope) in gradient.iter().enumerate() {
            let expected = (nudged(index, 1e-3) - nudged(index, -1e-3)) / 2e-3;
            assert!((f64::from(slope) - expected).abs() < 1e-3, "{index}: {slope}, {expected}");
        }
    }
}

#[test]
fn a_bf16_product_is_the_exact_product_of_the_rounded_factors() {
    let rounded = |x: f32| {
        let nearest_even = (x.to_bits() + 0x7fff + (x.to_bits() >> 16 & 1)) & 0xffff_0000;
        f64::from(if Precision::Bf16.is_available() { f32::from_bits(nearest_even) } else { x })
    };
    let rng = &mut Rng::seeded(0);
    for [m, k, n] in [[48, 48, 48], [53, 97, 71], [100, 833, 130], [611, 50, 49]] {
        for transposed in [[false, false], [false, true], [true, false]] {
            let mut factor = |rows, columns, is_transposed| match is_transposed {
                true => random(columns, rows, rng).reversed_axes(),
                false => random(rows, columns, rng),
            };
            let (a, b) = (factor(m, k, transposed[0]), factor(k, n, transposed[1]));
            let (bias, mut c) = (vec![0.5; n], Array2::zeros((m, n)));
            let product =
                Gemm::new(a.view(), b.view()).bias(&bias[..]).activation(Activation::Relu);
            Precision::Bf16.apply(|| product.write(c.view_mut()));
            let exact = (a.mapv(rounded).dot(&b.mapv(rounded)) + 0.5).mapv(|x| x.max(0.0));
            approx::assert_abs_diff_eq!(c.mapv(f64::from), exact, epsilon = 3e-4);
        }
    }
}

#[test]
fn precision_follows_tasks_to_other_threads_and_ends_with_its_scope() {
    let seen = Precision::Bf16.apply(|| crate::map_ranges(64, 1, |_| Precision::current()));
    assert_eq!(seen, [Precision::Bf16; 64]);
    assert_eq!(crate::map_ranges(64, 1, |_| Precision::current()), [Precision::Full; 64]);
}
