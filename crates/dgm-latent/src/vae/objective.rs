//! What a VAE minimises in training.

use std::sync::{Arc, OnceLock};

use dgm_core::dist::DiagonalNormal;
use dgm_core::train::Loss;
use dgm_core::{Context, Error, Mmd, Real, Result, Var};

use super::Vae;
use super::inference::Drawing;

/// −ln p(x | z) + β·KL, and its variants. The default is the plain ELBO.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Objective {
    /// Importance samples for each row. Above 1 the bound is ln (1/k) Σ p(x, z) / q(z | x) (Burda, Grosse
    /// and Salakhutdinov, 2016).
    pub k: usize,
    /// Whether that bound, for one Gaussian layer, uses the doubly reparameterised gradient (Tucker, Lawson,
    /// Gu and Maddison, 2019). It has the same mean, and does not drown in noise as k grows.
    pub dreg: bool,
    /// β (Higgins and others, 2017).
    pub beta: f64,
    /// Steps over which β first rises from zero (Bowman and others, 2016).
    pub kl_warmup: u64,
    /// Each unit's mean KL over a batch costs nothing up to this many nats (Kingma and others, 2016).
    pub free_bits: f64,
    /// The weight of the MMD between a batch's codes and the prior (Zhao, Song and Ermon, 2017).
    pub mmd: f64,
}

impl Default for Objective {
    fn default() -> Self {
        Self { k: 1, dreg: true, beta: 1.0, kl_warmup: 0, free_bits: 0.0, mmd: 0.0 }
    }
}

impl Objective {
    pub(super) fn check(self) -> Result<()> {
        Error::require((1..=4096).contains(&self.k), "k", self.k, "from 1 to 4096")?;
        Error::require_not_negative("beta", self.beta)?;
        Error::require_not_negative("free_bits", self.free_bits)?;
        Error::require_not_negative("mmd", self.mmd)?;
        Error::require(
            self.k == 1 || !self.couples_rows(),
            "k",
            self.k,
            "1 with `free_bits` or `mmd`",
        )
    }

    pub(super) fn couples_rows(self) -> bool {
        self.free_bits > 0.0 || self.mmd > 0.0
    }

    fn kl_weight(self, step: u64) -> f64 {
        self.beta * ((step + 1) as f64 / self.kl_warmup as f64).min(1.0)
    }
}

impl<T: Real> Vae<T> {
    /// The training loss at step number `step`, for a loop of your own.
    pub fn loss(&self, x: &Var<T>, step: u64, context: &mut Context<T>) -> Loss<T> {
        let (statistics, weight) = (self.statistics(x, context), self.objective.kl_weight(step));
        if self.objective.k > 1 {
            return self.weighted_loss(&statistics, x, weight, context);
        }
        let Objective { free_bits, mmd, .. } = self.objective;
        let latents = self.infer(&statistics, Drawing::ClosedKl, context);
        let (reconstruction, kl) =
            (-self.log_likelihood(&latents.first, x, context), latents.total_kl());
        let mut charged = kl.clone();
        if free_bits > 0.0 {
            // A term that is not by unit has the allowance of all the first layer's units.
            let allowance = |term: &Var<T>| {
                free_bits * if term.columns() == 1 { self.latents as f64 } else { 1.0 }
            };
            let cost = |term: &Var<T>| {
                (term.sum_axis(0) / x.rows() as f64).clamp(allowance(term), f64::MAX).sum()
            };
            charged =
                latents.kl.iter().map(cost).reduce(|total, cost| total + cost).expect("a layer");
        }
        let mut loss = &reconstruction + charged * weight;
        if mmd > 0.0 {
            let prior = self.draw_top(context).detach();
            loss = loss + Mmd::scaled_to(&prior).squared(&prior, latents.top()) * mmd;
        }
        Loss::mean(&loss).with("reconstruction", &reconstruction).with("kl", &kl)
    }

    fn weighted_loss(
        &self,
        statistics: &Var<T>,
        x: &Var<T>,
        weight: f64,
        context: &mut Context<T>,
    ) -> Loss<T> {
        let (k, shares) = (self.objective.k, Arc::new(OnceLock::new()));
        let (statistics, context) = (statistics.repeat_rows(k), &mut context.repeated(k));
        // The identity behind it needs the true weights, so not while β is anything but 1.
        let is_plain = self.upper.is_empty()
            && self.flow.is_none()
            && self.categories.is_none()
            && weight == 1.0;
        let (z, kl) = if self.objective.dreg && is_plain {
            self.doubly_reparameterised(&statistics, shares.clone(), context)
        } else {
            let latents = self.infer(&statistics, Drawing::Sampled, context);
            (latents.first.clone(), latents.total_kl())
        };
        let reconstruction = -self.log_likelihood(&z, x, context);
        let log_weights = (&kl * -weight - &reconstruction).reshape([x.rows(), k]);
        shares.get_or_init(|| log_weights.detach().log_softmax(1).exp().reshape([x.rows() * k, 1]));
        Loss::mean(&((k as f64).ln() - log_weights.log_sum_exp(1)))
            .with("reconstruction", &reconstruction)
            .with("kl", &kl)
    }

    /// A draw and ln q − ln p, through which the encoder learns by the draw alone. Each draw's gradient is
    /// multiplied a second time by its share of the row's weight, which is known only later.
    fn doubly_reparameterised(
        &self,
        statistics: &Var<T>,
        shares: Arc<OnceLock<Var<T>>>,
        context: &mut Context<T>,
    ) -> (Var<T>, Var<T>) {
        let q = DiagonalNormal::from_halves(statistics);
        let drawn = q.draw(context);
        let z = drawn.detach().with_rule(&[&drawn], move |back, _| {
            back.gradient * shares.get().expect("the weights come before the gradient")
        });
        let kl = DiagonalNormal { mean: q.mean.detach(), log_std: q.log_std.detach() }
            .log_density(&z)
            - self.log_prior(&z, context);
        (z, kl)
    }
}
