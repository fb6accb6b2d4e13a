//! The adversarial losses.

use std::f64::consts::LN_2;

use dgm_core::{Mmd, Real, Var};
use serde::{Deserialize, Serialize};

/// What a discriminator D and a generator minimise. Each variant gives the D that is best for data of density p and
/// samples of density q.
///
/// The f-divergences follow Nowozin, Cseke and Tomioka, "f-GAN" (2016): D maximises
/// E_p T − E_q f*(T) for T = g(D), and the generator maximises E_q T.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GanLoss {
    /// Goodfellow and others (2014). D = ln p/q, and the generator minimises ln(1 − σ(D)).
    Minimax,
    /// Goodfellow and others (2014). D = ln p/q, and the generator minimises −ln σ(D), whose gradient never vanishes.
    NonSaturating,
    /// Mao and others (2017). D = p / (p + q).
    LeastSquares,
    /// Lim and Ye (2017). D = sign(p − q).
    Hinge,
    /// Arjovsky, Chintala and Bottou (2017). D has no limit but its [constraint](crate::Constraint).
    Wasserstein,
    /// The Kullback–Leibler divergence KL(p ‖ q). D = 1 + ln p/q.
    Kl,
    /// The reverse divergence KL(q ‖ p). D = ln p/q.
    ReverseKl,
    /// Pearson's χ². D = 2 (p/q − 1).
    Pearson,
    /// The squared Hellinger distance. D = ½ ln p/q.
    Hellinger,
    /// The Jensen–Shannon divergence. D = ln p/q.
    JensenShannon,
    /// Li and others, "MMD GAN" (2017). D gives features, in which it maximises MMD² and the generator
    /// minimises it.
    Mmd,
    /// Jolicoeur-Martineau (2019), the relativistic average: σ(D(real) − E D(fake)) and σ(E D(real) − D(fake)) should both be 1,
    /// and for the generator both 0.
    Relativistic,
}

/// Features of an [`Mmd`](GanLoss::Mmd) discriminator, and the kernel on them.
pub(crate) const MMD_FEATURES: usize = 16;

pub(crate) fn feature_kernel() -> Mmd {
    Mmd::new(64.0).terms(6)
}

/// eˣ, continued as a straight line above 5, so that one wild score cannot overflow.
fn tame_exp<T: Real>(x: &Var<T>) -> Var<T> {
    x.clamp(-80.0, 5.0).exp() * ((x - 5.0).relu() + 1.0)
}

impl GanLoss {
    /// The discriminator's loss, a scalar, from its outputs on real and on fake rows.
    pub fn of_critic<T: Real>(self, real: &Var<T>, fake: &Var<T>) -> Var<T> {
        let (on_real, on_fake) = match self {
            Self::Minimax | Self::NonSaturating => ((-real).softplus(), fake.softplus()),
            Self::JensenShannon => ((-real).softplus() - LN_2, fake.softplus() - LN_2),
            Self::LeastSquares => ((real - 1.0).square() * 0.5, fake.square() * 0.5),
            Self::Hinge => ((1.0 - real).relu(), (fake + 1.0).relu()),
            Self::Wasserstein => (-real, fake.clone()),
            Self::Kl => (-real, tame_exp(&(fake - 1.0))),
            Self::ReverseKl => (tame_exp(&-real), fake - 1.0),
            Self::Pearson => (-real, fake.square() * 0.25 + fake),
            Self::Hellinger => (tame_exp(&-real) - 1.0, tame_exp(fake) - 1.0),
            Self::Relativistic => {
                ((fake.mean() - real).softplus(), (fake - real.mean()).softplus())
            }
            Self::Mmd => return -feature_kernel().squared(real, fake),
        };
        on_real.mean() + on_fake.mean()
    }

    /// The generator's loss, a scalar. Only [`Mmd`](Self::Mmd) and [`Relativistic`](Self::Relativistic) ask for the outputs on real rows.
    pub fn of_generator<T: Real>(self, real: impl FnOnce() -> Var<T>, fake: &Var<T>) -> Var<T> {
        match self {
            Self::Minimax => -fake.softplus(),
            Self::NonSaturating | Self::JensenShannon => (-fake).softplus(),
            Self::LeastSquares => (fake - 1.0).square() * 0.5,
            Self::Hinge | Self::Wasserstein | Self::Kl | Self::Pearson => -fake,
            Self::ReverseKl | Self::Hellinger => tame_exp(&-fake),
            Self::Mmd => feature_kernel().squared(&real(), fake),
            Self::Relativistic => self.of_critic(fake, &real()),
        }
        .mean()
    }

    /// How many outputs this loss needs of a discriminator, for each row.
    pub fn outputs(self) -> usize {
        if self == Self::Mmd { MMD_FEATURES } else { 1 }
    }
}
