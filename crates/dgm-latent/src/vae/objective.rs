//! What a VAE minimises in training.

use std::sync::{Arc, OnceLock};

use dgm_core::dist::DiagonalNormal;
use dgm_core::train::Loss;
use dgm_core::{Context, Error, Mmd, Real, Result, Settings, Var, settings};

use super::Vae;
use super::inference::Drawing;

settings! {
    /// A VAE's training loss: −ln p(x | z) + β·KL, and its variants. The default is the plain ELBO.
    #[derive(Copy)]
    pub struct Objective() {
        /// Importance samples for each row of a step; above 1, it is an IWAE (Burda and others, 2016).
        k: usize = 1 => 1..=4096,
        /// Whether an IWAE of one Gaussian layer uses the doubly reparameterised gradient, which has less noise (Tucker and others, 2019).
        dreg: bool = true,
        /// β, the weight of the KL divergence in training (Higgins and others, 2017).
        beta: f64 = 1.0 => NOT_NEGATIVE,
        /// KL annealing: steps over which the weight of the KL divergence first rises from zero (Bowman and others, 2016).
        kl_warmup: u64 = 0,
        /// Free bits: each latent unit's mean KL divergence costs nothing up to this many nats (Kingma and others, 2016).
        free_bits: f64 = 0.0 => NOT_NEGATIVE,
        /// The weight of the MMD between a batch's codes and the prior, as in InfoVAE (Zhao and others, 2017).
        mmd: f64 = 0.0 => NOT_NEGATIVE,
    }
}

impl Objective {
    pub(super) fn checked(self) -> Result<Self> {
        self.check()?;
        let expected = "1 with `free_bits` or `mmd`";
        Error::require(self.k == 1 || !self.couples_rows(), "k", self.k, expected).map(|()| self)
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
        let (k, importance) = (self.objective.k, Arc::new(OnceLock::new()));
        let (statistics, context) = (statistics.repeat_rows(k), &mut context.repeated(k));
        // The identity behind it needs the true weights, so not while β is anything but 1.
        let is_plain = self.upper.is_empty()
            && self.flow.is_none()
            && self.categories.is_none()
            && weight == 1.0;
        let (z, kl) = if self.objective.dreg && is_plain {
            self.doubly_reparameterised(&statistics, importance.clone(), context)
        } else {
            let latents = self.infer(&statistics, Drawing::Sampled, context);
            (latents.first.clone(), latents.total_kl())
        };
        let reconstruction = -self.log_likelihood(&z, x, context);
        let log_weights = (&kl * -weight - &reconstruction).reshape([x.rows(), k]);
        importance
            .get_or_init(|| log_weights.detach().log_softmax(1).exp().reshape([x.rows() * k, 1]));
        Loss::mean(&((k as f64).ln() - log_weights.log_sum_exp(1)))
            .with("reconstruction", &reconstruction)
            .with("kl", &kl)
    }

    /// A draw and ln q − ln p, through which the encoder learns by the draw alone. Each draw's gradient is
    /// multiplied a second time by its normalised importance weight, which is known only later.
    fn doubly_reparameterised(
        &self,
        statistics: &Var<T>,
        importance: Arc<OnceLock<Var<T>>>,
        context: &mut Context<T>,
    ) -> (Var<T>, Var<T>) {
        let q = DiagonalNormal::from_halves(statistics);
        let drawn = q.draw(context);
        let z = drawn.detach().with_rule(&[&drawn], move |back, _| {
            back.gradient * importance.get().expect("the weights come before the gradient")
        });
        let kl = DiagonalNormal { mean: q.mean.detach(), log_std: q.log_std.detach() }
            .log_density(&z)
            - self.log_prior(&z, context);
        (z, kl)
    }
}
