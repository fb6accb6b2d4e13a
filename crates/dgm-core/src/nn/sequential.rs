//! Networks made of other networks.

use crate::module::container;
use crate::{AnyMetadata, Context, Module, Name, Network, Param, Real, Role, Var, module};

/// Layers applied in turn. Their weights are named by position: `0.weight`, `2.bias`.
///
/// ```
/// use dgm_core::nn::{Conv, GroupNorm, Residual, Sequential};
/// use dgm_core::{Activation, Context, Init, Network, Rng, Var};
///
/// let init = &mut Init::new(&mut Rng::seeded(0));
/// let branch = Sequential::new()
///     .add(GroupNorm::new(4, 16, init)?)
///     .add(Activation::Silu)
///     .add(Conv::new(16, 16, 3, Activation::Identity, init)?);
/// let images: Var = Var::zeros([2, 8, 8, 16]);
/// let output = Residual::new(branch).forward(&images, &mut Context::at(0, 0..2));
/// assert_eq!(output.shape(), images.shape());
/// # Ok::<(), dgm_core::Error>(())
/// ```
#[derive(Default)]
pub struct Sequential<T: Real = f32> {
    layers: Vec<Named<T>>,
}

struct Named<T: Real> {
    name: String,
    layer: Box<dyn Network<T>>,
}

impl<T: Real> Sequential<T> {
    /// A network with no layers, which is the identity.
    pub fn new() -> Self {
        Self { layers: Vec::new() }
    }

    /// The same network with `layer` at its end.
    #[must_use]
    #[expect(clippy::should_implement_trait, reason = "`+` would suggest a sum of outputs")]
    pub fn add(mut self, layer: impl Network<T> + 'static) -> Self {
        self.push(layer);
        self
    }

    /// Like [`add`](Self::add), with `name` in place of the position in the names of its weights.
    #[must_use]
    pub fn add_named(mut self, name: &str, layer: impl Network<T> + 'static) -> Self {
        self.layers.push(Named { name: name.into(), layer: Box::new(layer) });
        self
    }

    /// Puts `layer` at the end.
    pub fn push(&mut self, layer: impl Network<T> + 'static) {
        self.layers.push(Named { name: self.layers.len().to_string(), layer: Box::new(layer) });
    }

    /// Removes the layers from position `at` on, and returns them with the names that they had.
    pub(super) fn split_off(&mut self, at: usize) -> Self {
        Self { layers: self.layers.split_off(at.min(self.layers.len())) }
    }
}

container!(
    [] Sequential<T>,
    |it| it.layers.iter().map(|named| (Some(&named.name), &*named.layer)),
    it.layers.iter_mut().map(|named| (Some(&named.name), &mut *named.layer))
);

impl<T: Real> Network<T> for Sequential<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        self.layers.iter().fold(x.clone(), |h, named| named.layer.forward(&h, context))
    }

    fn output_parameters(&mut self) -> Option<[&mut Param<T>; 2]> {
        self.layers.last_mut()?.layer.output_parameters()
    }
}

/// y = branch(x) + x, or branch(x) + skip(x) (He, Zhang, Ren and Sun, 2016).
pub struct Residual<T: Real = f32> {
    branch: Box<dyn Network<T>>,
    skip: Box<dyn Network<T>>,
}
module!(Residual { branch: "deep", skip: "skip" });

impl<T: Real> Residual<T> {
    /// A block that adds its input to the output of `branch`.
    pub fn new(branch: impl Network<T> + 'static) -> Self {
        Self { branch: Box::new(branch), skip: Box::new(Sequential::new()) }
    }

    /// The same block with `skip` on its shortcut, for a branch that changes the shape.
    #[must_use]
    pub fn with_skip(self, skip: impl Network<T> + 'static) -> Self {
        Self { skip: Box::new(skip), ..self }
    }
}

impl<T: Real> Network<T> for Residual<T> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (branch, skip) = (self.branch.forward(x, context), self.skip.forward(x, context));
        // Broadcasting would hide a branch that lost its channels.
        let (a, b) = (branch.shape(), skip.shape());
        assert!(a == b, "residual: the branch gives {a:?}, and the shortcut {b:?}");
        branch + skip
    }
}

impl<T: Real, N: Network<T> + ?Sized> Network<T> for Box<N> {
    fn forward(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        (**self).forward(x, context)
    }

    fn output_parameters(&mut self) -> Option<[&mut Param<T>; 2]> {
        (**self).output_parameters()
    }
}
