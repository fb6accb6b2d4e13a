//! The importance-sampled bound of Burda, Grosse and Salakhutdinov, "Importance weighted
//! autoencoders" (2016), in bounded memory.

use crate::{Context, Dataset, Domain, Error, Kind, Likelihood, Real, Result, Var, log_add_exp};

/// Samples are weighed about this many at a time.
const SAMPLES_AT_ONCE: usize = 128;

impl Domain {
    /// ln (1/K) Σₖ wₖ for each row of `data`, where wₖ = p(x, zₖ) / q(zₖ | x) and K is `samples`.
    ///
    /// `propose` does whatever a batch `[n, d]` needs only once. From its result, `weigh` gives ln w
    /// for each of its context's rows, of which every row of the batch has as many, side by side.
    pub fn importance_bound<T: Real, Q>(
        self,
        data: &dyn Dataset<T>,
        (samples, seed): (usize, u64),
        propose: impl Fn(&Var<T>, &mut Context<T>) -> Q + Sync,
        weigh: impl Fn(&Q, &Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<Likelihood> {
        Error::require_count("samples", samples)?;
        let bounds =
            self.map_batches(data, SAMPLES_AT_ONCE.div_ceil(samples), seed, |x, context| {
                context.key_by_content(seed, x);
                let (proposal, mut totals) =
                    (propose(x, context), vec![f64::NEG_INFINITY; x.rows()]);
                for first in (0..samples).step_by(SAMPLES_AT_ONCE) {
                    let count = SAMPLES_AT_ONCE.min(samples - first);
                    let log_weights = weigh(&proposal, x, &mut context.repeated(count));
                    let sums = log_weights.reshape([x.rows(), count]).log_sum_exp(1);
                    for (total, sum) in totals.iter_mut().zip(sums.values()) {
                        *total = log_add_exp(*total, sum.widen());
                    }
                }
                totals
            })?;
        let log_prob = bounds.into_iter().flatten().map(|total| total - (samples as f64).ln());
        let method = format!("importance sampling, {samples} samples");
        Ok(Likelihood::new(log_prob.collect(), Kind::Bound, self.support.into(), method))
    }
}
