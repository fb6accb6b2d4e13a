//! From the encoder's output to a draw of every stochastic layer.

use dgm_core::dist::{DiagonalNormal, StandardNormal};
use dgm_core::{Bijection, Context, Density, Real, Var};

use super::Vae;

/// How the layers are drawn, and what stands for the KL.
#[derive(Clone, Copy, PartialEq)]
pub enum Drawing {
    /// ln q(z | x) − ln p(z) at the draw, as importance weights need.
    Sampled,
    /// The KL in closed form where it has one, which has the same mean and less noise.
    ClosedKl,
    /// Each layer at its mean.
    Noiseless,
}

/// A draw of all the layers.
pub struct Latents<T: Real> {
    /// The layer that the decoder reads, and any above it.
    pub first: Var<T>,
    upper: Vec<Var<T>>,
    /// Terms of the KL, each `[n, units]`, or `[n, 1]` where it does not come apart by unit.
    pub kl: Vec<Var<T>>,
}

impl<T: Real> Latents<T> {
    pub fn total_kl(&self) -> Var<T> {
        self.kl.iter().map(Var::sum_each_row).reduce(|total, term| total + term).expect("a layer")
    }

    pub fn top(&self) -> &Var<T> {
        self.upper.last().unwrap_or(&self.first)
    }

    pub fn all(&self) -> Var<T> {
        Var::concat(&Vec::from_iter([&self.first].into_iter().chain(&self.upper)), 1)
    }
}

/// Latent units that are each one of some categories (Jang, Gu and Poole, 2017; Maddison, Mnih and Teh, 2017).
#[derive(Clone, Copy, Debug)]
pub struct Categories {
    pub count: usize,
    pub temperature: f64,
}

impl Categories {
    fn by_unit<T: Real>(self, x: &Var<T>) -> Var<T> {
        x.reshape([x.rows(), x.columns() / self.count, self.count])
    }

    /// One-hot draws or, at a `temperature`, their differentiable relaxation.
    pub fn draw<T: Real>(
        self,
        logits: &Var<T>,
        temperature: Option<f64>,
        context: &mut Context<T>,
    ) -> Var<T> {
        let perturbed = self.by_unit(&(logits - (-context.uniform(logits.columns()).ln()).ln()));
        match temperature {
            Some(temperature) => (perturbed / temperature).log_softmax(2).exp().flatten_rows(),
            None => perturbed.one_hot_largest().flatten_rows(),
        }
    }
}

fn column<T: Real>(values: Var<T>) -> Var<T> {
    values.reshape([values.rows(), 1])
}

impl Drawing {
    fn draw<T: Real>(self, q: &DiagonalNormal<T>, context: &mut Context<T>) -> Var<T> {
        if self == Self::Noiseless { q.mean.clone() } else { q.draw(context) }
    }

    fn kl<T: Real>(self, q: &DiagonalNormal<T>, p: &DiagonalNormal<T>, z: &Var<T>) -> Var<T> {
        if self == Self::ClosedKl {
            q.kl_by_unit(p)
        } else {
            q.log_density_by_unit(z) - p.log_density_by_unit(z)
        }
    }
}

impl<T: Real> Vae<T> {
    /// `statistics` is the encoder's output, with a row for each of the context's.
    pub(super) fn infer(
        &self,
        statistics: &Var<T>,
        how: Drawing,
        context: &mut Context<T>,
    ) -> Latents<T> {
        if let Some(categories) = self.categories {
            return infer_categories(categories, statistics, how, context);
        }
        let (halves, features) = statistics.split_columns(2 * self.latents);
        let q = DiagonalNormal::from_halves(&halves);
        match &self.flow {
            Some(flow) => self.through_flow(&**flow, &q, features, how, context),
            None if self.ladder => self.top_down(q, how, context),
            None => self.bottom_up(q, how, context),
        }
    }

    pub(super) fn log_prior(&self, top: &Var<T>, context: &mut Context<T>) -> Var<T> {
        match &self.prior {
            Some(prior) => prior.log_density(top, context),
            None => StandardNormal { width: top.columns() }.log_density(top, context),
        }
    }

    /// The KL of the top layer, which was drawn from `q`.
    fn top_kl(
        &self,
        q: &DiagonalNormal<T>,
        z: &Var<T>,
        how: Drawing,
        context: &mut Context<T>,
    ) -> Var<T> {
        match how {
            Drawing::ClosedKl if self.prior.is_none() => q.kl_to_standard_by_unit(),
            _ => column(q.log_density(z) - self.log_prior(z, context)),
        }
    }

    /// q(z¹ | x) q(z² | z¹) ⋯ (Burda, Grosse and Salakhutdinov, 2016).
    fn bottom_up(
        &self,
        mut q: DiagonalNormal<T>,
        how: Drawing,
        context: &mut Context<T>,
    ) -> Latents<T> {
        let mut latents =
            Latents { first: how.draw(&q, context), upper: Vec::new(), kl: Vec::new() };
        for layer in &self.upper {
            let above = layer.infer(latents.top(), context);
            let z = how.draw(&above, context);
            // The layer above depends on this one's draw, so this KL has no closed form.
            latents.kl.push(Drawing::Sampled.kl(&q, &layer.predict(&z, context), latents.top()));
            latents.upper.push(z);
            q = above;
        }
        latents.kl.push(self.top_kl(&q, latents.top(), how, context));
        latents
    }

    /// q(zᴸ | x) q(zᴸ⁻¹ | zᴸ, x) ⋯ (Sønderby and others, 2016).
    fn top_down(
        &self,
        first: DiagonalNormal<T>,
        how: Drawing,
        context: &mut Context<T>,
    ) -> Latents<T> {
        let mut estimates = vec![first];
        for layer in &self.upper {
            estimates.push(layer.infer(&estimates[estimates.len() - 1].mean, context));
        }
        let top = estimates.pop().expect("a layer");
        let z = how.draw(&top, context);
        let mut latents =
            Latents { kl: vec![self.top_kl(&top, &z, how, context)], first: z, upper: Vec::new() };
        for (layer, estimate) in self.upper.iter().zip(&estimates).rev() {
            let prior = layer.predict(&latents.first, context);
            let q = estimate.times(&prior);
            let z = how.draw(&q, context);
            latents.kl.push(how.kl(&q, &prior, &z));
            latents.upper.insert(0, std::mem::replace(&mut latents.first, z));
        }
        latents
    }

    fn through_flow(
        &self,
        flow: &dyn Bijection<T>,
        q: &DiagonalNormal<T>,
        features: Var<T>,
        how: Drawing,
        context: &mut Context<T>,
    ) -> Latents<T> {
        let (start, own) = (how.draw(q, context), &mut context.repeated(1));
        own.set_condition((features.columns() > 0).then(|| features.tanh()));
        let (z, log_det) = flow.forward(&start, own);
        let kl = column(q.log_density(&start) - log_det - self.log_prior(&z, context));
        Latents { first: z, upper: Vec::new(), kl: vec![kl] }
    }
}

/// Only training relaxes the categories, so a score is a true bound.
fn infer_categories<T: Real>(
    categories: Categories,
    logits: &Var<T>,
    how: Drawing,
    context: &mut Context<T>,
) -> Latents<T> {
    let log_q = categories.by_unit(logits).log_softmax(2).flatten_rows();
    let temperature = context.is_training().then_some(categories.temperature);
    let z = match how {
        Drawing::Noiseless => log_q.exp(),
        _ => categories.draw(logits, temperature, context),
    };
    let weights = if how == Drawing::Sampled { z.clone() } else { log_q.exp() };
    let kl = categories.by_unit(&(weights * (log_q + (categories.count as f64).ln()))).sum_axis(2);
    Latents { first: z, upper: Vec::new(), kl: vec![kl] }
}
