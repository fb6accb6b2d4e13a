use dgm_core::laws::{self, normal};
use dgm_core::nn::{
    Builder, ConditionBias, Decoder, Encoder, LinearMap, MaskedMlp, Mlp, Normalisation, Tower,
};
use dgm_core::{
    Activation, Context, ConvKernel, Error, ImageShape, Init, Layout, Module, Network, Rng, Var,
};
use proptest::collection::vec;
use proptest::prelude::*;

proptest! {
    #![proptest_config(crate::seeded(30))]

    #[test]
    fn a_masked_network_is_autoregressive_and_its_cursor_agrees(
        width in 1..8_usize, hidden in vec(1..20_usize, 0..3), per_input in 1..4_usize, conditions in 0..3_usize, direct: bool, seed: u64,
    ) {
        let rng = &mut Rng::seeded(seed);
        let mut net = MaskedMlp::<f64>::new(Layout::rows(width).given(conditions), &hidden, per_input, Activation::Tanh, direct, &mut Init::new(rng))?;
        laws::randomise(&mut net, 0.7, rng);
        let x = normal([3, width], rng);
        let mut context = Context::new(3, rng);
        context.set_condition(Some(normal([3, conditions], rng)));
        laws::autoregressive(|x| net.forward(x, &mut context), &x)?;
        let (whole, mut cursor) = (net.forward(&x, &mut context), net.cursor(&context));
        for i in 0..width {
            let expected = whole.slice(1, i * per_input..(i + 1) * per_input);
            laws::agree("cursor", cursor.outputs().transpose().values(), expected.values(), 1e-12)?;
            cursor.push(&x.slice(1, i..i + 1));
        }
    }
}

#[test]
fn a_masked_network_sees_every_earlier_input() {
    let rng = &mut Rng::seeded(0);
    let net =
        MaskedMlp::<f64>::new(6, &[5, 9], 1, Activation::Tanh, false, &mut Init::new(rng)).unwrap();
    let jacobians = laws::jacobians(|x| net.apply(x), &normal([1, 6], rng));
    assert!(
        jacobians
            .indexed_iter()
            .all(|((_, output, input), &slope)| (slope != 0.0) == (input < output))
    );
    assert!(laws::autoregressive(|x: &Var<f64>| net.apply(x) + x, &normal([1, 6], rng)).is_err());
}

#[test]
fn weights_have_stable_names() {
    let net =
        Mlp::<f32>::new(2, &[3], 1, Activation::Relu, &mut Init::new(&mut Rng::seeded(0))).unwrap();
    assert_eq!(
        net.weights().keys().collect::<Vec<_>>(),
        ["0.bias", "0.weight", "1.bias", "1.weight"]
    );
    assert_eq!(net.parameter_count(), 13);
}

#[test]
fn a_huge_network_is_refused_before_it_is_allocated() {
    let net = Mlp::<f32>::new(
        1 << 20,
        &[1 << 20],
        1,
        Activation::Relu,
        &mut Init::new(&mut Rng::seeded(0)),
    );
    assert!(matches!(net, Err(Error::TooLarge(_))));
}

#[test]
fn a_conditional_layer_says_that_its_condition_is_missing_or_of_another_width() {
    let (init, layout) = (&mut Init::new(&mut Rng::seeded(0)), Layout::rows(3).given(2));
    let tower = Tower { layout, channels: &[], hidden: &[4], activation: Activation::Tanh };
    let masked = MaskedMlp::new(layout, &[4], 1, Activation::Tanh, false, init).unwrap();
    let networks: [&dyn Network<f32>; 3] = [
        &masked,
        &Encoder::new(tower, 1, init).unwrap(),
        &Decoder::new(tower, 3, 1, init).unwrap(),
    ];
    let (bias, x) = (ConditionBias::new(2, 3, init).unwrap(), Var::zeros([5, 3]));
    for (condition, expected) in
        [(None, "have no condition"), (Some(Var::zeros([5, 1])), "have one of width 1")]
    {
        let mut context = Context::at(0, 0..5);
        context.set_condition(condition);
        let mut messages = Vec::from_iter(
            networks.map(|net| crate::panic_message(|| net.forward(&x, &mut context.clone()))),
        );
        messages.push(crate::panic_message(|| bias.apply(&x, &context)));
        messages.push(crate::panic_message(|| masked.cursor(&context)));
        assert!(messages.iter().all(|message| message.contains(expected)), "{messages:?}");
    }
}

#[test]
fn a_builder_knows_the_shape_of_each_layer_and_its_networks_obey_the_laws() {
    let (rng, image) = (&mut Rng::seeded(0), ImageShape { height: 3, width: 2, channels: 2 });
    let mut context = Context::at(0, 0..3).for_training();
    context.set_condition(Some(normal([3, 2], rng)));
    let (x, init) = (normal([3, 3, 2, 2], rng), &mut Init::new(rng));
    let conv = |size, stride| LinearMap::Conv(ConvKernel::square(size).strided(stride), 2);
    use Normalisation::{Batch, Spectral, SpectralAtMost};
    for normalisation in [Normalisation::None, Batch, Spectral(1.5), SpectralAtMost(0.9)] {
        let mut net = Builder::<f64>::new(image, Activation::Silu, init);
        net.normalisation = normalisation;
        net.residual([conv(3, 2), conv(1, 1)], conv(2, 2)).unwrap().self_attention().unwrap();
        assert_eq!(net.shape(), ImageShape { height: 2, width: 1, channels: 2 });
        let enlarged = net.hidden(LinearMap::Transposed(ConvKernel::halving(), image)).is_ok();
        assert_eq!(enlarged, matches!(normalisation, Normalisation::None | Batch));
        net.flatten().concat_condition(2).hidden(LinearMap::Dense(2)).unwrap();
        let mut network = net.finish();
        laws::randomise(&mut network, 0.5, rng);
        assert_eq!(network.forward(&x, &mut context).shape()[..], [3, 2]);
        assert_eq!(network.keeps_statistics(), normalisation == Batch);
        crate::blocks::obeys_the_laws(network, &x, &context);
    }
}
