//! Determinants, linear systems and spectral norms.

use std::sync::Arc;

use approx::assert_abs_diff_eq;
use dgm_core::kernels::AutoregressiveMask;
use dgm_core::laws::{self, normal};
use dgm_core::ndarray::array;
use dgm_core::nn::{Dense, SpectralNorm};
use dgm_core::{Activation, Init, Rng, Var, cholesky};
use proptest::prelude::proptest;

proptest! {
    #![proptest_config(crate::seeded(5))]

    #[test]
    fn solving_undoes_a_product_and_both_ops_have_three_orders_of_derivatives(size in 1..4_usize, seed: u64) {
        let rng = &mut Rng::seeded(seed);
        let (a, b) = (normal::<f64>([2, size, size], rng) * 0.5 + Var::identity(size) * 2.0, normal([2, size, 2], rng));
        let product = (a.reshape([2, size, size, 1]) * b.reshape([2, 1, size, 2])).sum_axis(2);
        laws::agree("solution", a.solve(&product).values(), b.values(), 1e-10)?;
        laws::derivatives(&|x| x[0].solve(&x[1]), &[a.clone(), b], 3)?;
        laws::derivatives(&|x| x[0].slogdet().1, &[a], 3)?;
    }
}

#[test]
fn determinants_have_their_sign_even_with_a_zero_pivot() {
    let matrices =
        array![[[0.0, 2.0], [3.0, 1.0]], [[-2.0, 1.0], [1.0, -2.0]], [[1.0, 2.0], [2.0, 4.0]]];
    let (signs, log_sizes) = Var::<f64>::from(&matrices).slogdet();
    laws::agree("determinants", (signs * log_sizes.exp()).values(), &[-6.0, 3.0, 0.0], 1e-12)
        .unwrap();
}

#[test]
fn a_cholesky_factor_is_found_or_the_dependent_column_is_named() {
    assert_eq!(
        cholesky(array![[4.0, 2.0], [2.0, 10.0]].view()),
        Ok(array![[2.0, 0.0], [1.0, 3.0]])
    );
    assert_eq!(cholesky(array![[1.0, 2.0], [2.0, 4.0]].view()), Err(1));
}

#[test]
fn a_spectral_norm_is_the_largest_singular_value_and_only_ever_shrinks() {
    let init = &mut Init::new(&mut Rng::seeded(0));
    for (bound, scale) in [(0.9, 0.9 / 45_f64.sqrt()), (10.0, 1.0)] {
        // Its singular values are √45 and √5.
        let (mut dense, weight) = (
            Dense::<f64>::new(2, 2, Activation::Identity, init).unwrap(),
            array![[3.0, 0.0], [4.0, 5.0]],
        );
        dense.weight.0 = Var::from(&weight);
        let layer = SpectralNorm::dense(dense, bound, init).unwrap();
        assert_abs_diff_eq!(layer.norm().item(), 45_f64.sqrt(), epsilon = 1e-9);
        assert_abs_diff_eq!(
            layer.apply(&Var::identity(2)).to_matrix(),
            weight * scale,
            epsilon = 1e-9
        );
    }
}

#[test]
fn a_spectral_norm_leaves_out_masked_weights() {
    let init = &mut Init::new(&mut Rng::seeded(0));
    let mut dense = Dense::<f64>::new(2, 2, Activation::Identity, init).unwrap();
    dense.weight.0 = Var::from(&array![[3.0, 4.0], [70.0, 5.0]]);
    dense.mask = Some(Arc::new(AutoregressiveMask::new(&[0, 1], &[0, 1])));
    let mut layer = SpectralNorm::dense(dense, 1.0, init).unwrap();
    assert_abs_diff_eq!(layer.norm().item(), 45_f64.sqrt(), epsilon = 1e-9);
    assert_abs_diff_eq!(
        layer.apply(&Var::identity(2)).to_matrix(),
        array![[3.0, 4.0], [0.0, 5.0]] / 45_f64.sqrt(),
        epsilon = 1e-9
    );
    laws::parameter_gradients(&mut layer, |layer| layer.apply(&Var::identity(2)).tanh()).unwrap();
}
