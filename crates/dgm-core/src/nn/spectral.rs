//! Miyato, Kataoka, Koyama and Yoshida, "Spectral normalization for generative adversarial networks"
//! (2018), with a convolution's norm taken as an operator's, as in Gouk and others (2018).

use super::{Conv, Dense};
use crate::module::SETTLED;
use crate::{
    Activation, Buffer, Context, ConvKernel, Init, Module, Name, Network, Real, Result, Role, Var,
};

/// A dense or convolutional layer whose weights are W · min(1, c / σ), where σ is the norm of the
/// linear map. Its Lipschitz constant is then at most c, times the activation's.
///
/// σ = ‖Wu‖ for a saved unit vector u, which power iteration keeps at the top singular vector
/// whenever the weights [change](Module::refresh). A forward pass never changes it.
#[derive(Clone, Debug)]
pub struct SpectralNorm<T: Real = f32> {
    layer: Dense<T>,
    kernel: Option<ConvKernel>,
    direction: Buffer<T>,
    bound: f64,
    /// Whether weights of a smaller norm are scaled up to the bound too.
    exact: bool,
}

impl<T: Real> SpectralNorm<T> {
    /// `layer`, with a norm of at most `bound`. Weights that its mask hides count for nothing.
    pub fn dense(layer: Dense<T>, bound: f64, init: &mut Init) -> Result<Self> {
        let direction = Buffer(init.uniform([1, layer.weight.rows()], 1.0)?.0);
        Ok(Self { layer, kernel: None, direction, bound, exact: false }.settled(init))
    }

    /// `layer`, with a norm of at most `bound` on images of `size`.
    pub fn conv(layer: Conv<T>, size: [usize; 2], bound: f64, init: &mut Init) -> Result<Self> {
        let direction = Buffer(init.uniform([1, size[0], size[1], layer.inputs()], 1.0)?.0);
        let kernel = Some(layer.kernel().clone());
        Ok(Self { layer: layer.patch, kernel, direction, bound, exact: false }.settled(init))
    }

    /// The same layer with weights W · c / σ, whose norm is then always c, as in a GAN's discriminator.
    #[must_use]
    pub fn exactly(self) -> Self {
        Self { exact: true, ..self }
    }

    fn settled(mut self, init: &Init) -> Self {
        self.refresh(if init.is_random() { SETTLED } else { 0 });
        self
    }

    /// σ, the norm of the weights before they are scaled.
    pub fn norm(&self) -> Var<T> {
        // The root has no derivative at zero.
        (self.linear(&self.direction).square().sum() + 1e-20).sqrt()
    }

    /// The layer's output.
    pub fn apply(&self, x: &Var<T>) -> Var<T> {
        let least = if self.exact { 0.0 } else { self.bound };
        let weight = &*self.layer.weight * (self.bound / self.norm().clamp(least, f64::MAX));
        self.product(x, &weight, Some(&self.layer.bias), self.layer.activation)
    }

    fn linear(&self, x: &Var<T>) -> Var<T> {
        self.product(x, &self.layer.weight, None, Activation::Identity)
    }

    fn product(
        &self,
        x: &Var<T>,
        w: &Var<T>,
        bias: Option<&Var<T>>,
        activation: Activation,
    ) -> Var<T> {
        match &self.kernel {
            Some(kernel) => x.conv(w, bias, activation, kernel),
            None => x.dense(w, bias, activation, self.layer.mask.as_ref()),
        }
    }
}

impl<T: Real> Module<T> for SpectralNorm<T> {
    fn visit<'a>(&'a self, name: Name, visitor: &mut dyn FnMut(Name, Role, &'a Var<T>)) {
        self.layer.visit(name, visitor);
        self.direction.visit(name.child(&"direction"), visitor);
    }

    fn visit_mut<'a>(
        &'a mut self,
        name: Name,
        visitor: &mut dyn FnMut(Name, Role, &'a mut Var<T>),
    ) {
        self.layer.visit_mut(name, visitor);
        self.direction.visit_mut(name.child(&"direction"), visitor);
    }

    /// Power iteration: u ← WᵀWu, at unit length.
    fn refresh(&mut self, rounds: usize) {
        for _ in 0..rounds {
            // Wᵀv is the gradient of v·Wu in u, whatever the kernel or the mask.
            let direction = self.direction.traced();
            let image = self.linear(&direction);
            let back = (&image * image.detach()).gradients(&[&direction]).remove(0);
            let length = back.square().sum().item().sqrt();
            if length.is_normal() {
                self.direction.0 = back / length;
            }
        }
    }
}

impl<T: Real> Network<T> for SpectralNorm<T> {
    fn forward(&self, x: &Var<T>, _: &mut Context<T>) -> Var<T> {
        self.apply(x)
    }
}
