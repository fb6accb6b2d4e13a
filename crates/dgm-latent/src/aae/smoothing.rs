//! Miyato, Maeda, Koyama and Ishii, "Virtual adversarial training" (2018), which Hu and others (2017) apply to
//! clusters. Reconstruction alone is content with any partition; this moves its borders to where rows are few.

use dgm_core::{Context, Real, Var};

use super::Aae;

/// The worst direction is sought from this fraction of the radius away, as the divergence has no slope at the row itself.
const PROBE: f64 = 0.1;

impl<T: Real> Aae<T> {
    /// KL(q(y | x) ‖ q(y | x + r)) for each row, where r is as long as the radius and points about
    /// where that grows fastest. Only the second distribution learns from it.
    pub(super) fn virtual_adversarial_loss(&self, x: &Var<T>, context: &mut Context<T>) -> Var<T> {
        let (radius, random) = (self.config.radius, context.normal(x.columns()));
        let noiseless = Var::zeros([x.rows(), self.config.latents]);
        let log_class = |x: &Var<T>| self.encoded(x, &noiseless, context).0.log_softmax(1);
        let here = log_class(x).detach();
        let divergence = |there: &Var<T>| (here.exp() * (&here - log_class(there))).sum_each_row();
        let probe = (x + of_length(&random, PROBE * radius)).traced();
        let steepest = divergence(&probe).gradients(&[&probe]).remove(0);
        divergence(&(x + of_length(&steepest, radius)))
    }
}

/// Each row, scaled. One of zeros stays so.
fn of_length<T: Real>(rows: &Var<T>, length: f64) -> Var<T> {
    rows * (length / (rows.square().sum_each_row() + 1e-36).sqrt()).reshape([rows.rows(), 1])
}
