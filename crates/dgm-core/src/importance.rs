//! The importance-sampled bound of Burda, Grosse and Salakhutdinov, "Importance weighted
//! autoencoders" (2016), in bounded memory.

use crate::{
    Context, Dataset, Domain, Error, Kind, Likelihood, Real, Result, Var, log_add_exp, map_ranges,
};

/// Samples are weighed about this many at a time.
const SAMPLES_AT_ONCE: usize = 128;

impl Domain {
    /// ln (1/K) Σₖ wₖ for each row of `data`, where wₖ = p(x, zₖ) / q(zₖ | x) and K is `samples`.
    ///
    /// `propose` does whatever a batch `[n, d]` needs only once. From its result, `weigh` gives ln w
    /// for each of its context's rows, of which every row of the batch has as many, side by side.
    pub fn importance_bound<T: Real, Q: Sync>(
        self,
        data: &dyn Dataset<T>,
        (samples, seed): (usize, u64),
        propose: impl Fn(&Var<T>, &mut Context<T>) -> Q + Sync,
        weigh: impl Fn(&Q, &Var<T>, &mut Context<T>) -> Var<T> + Sync,
    ) -> Result<Likelihood> {
        Error::require_count("samples", samples)?;
        let of_batch = |x: &Var<T>, context: &mut Context<T>| {
            context.key_by_content(seed, x);
            let proposal = propose(x, context);
            // The parts run in parallel, so that one row with many samples uses every thread.
            let parts = map_ranges(samples, SAMPLES_AT_ONCE, |part| {
                let context = &mut context.forked(part.start as u32).repeated(part.len());
                weigh(&proposal, x, context).reshape([x.rows(), part.len()]).log_sum_exp(1)
            });
            let sums = |row: usize| parts.iter().map(move |part| part.values()[row].widen());
            Vec::from_iter((0..x.rows()).map(|row| sums(row).fold(f64::NEG_INFINITY, log_add_exp)))
        };
        let bounds = self.values_over(data, SAMPLES_AT_ONCE.div_ceil(samples), seed, &of_batch)?;
        let log_prob = bounds.into_iter().map(|total| total - (samples as f64).ln());
        let method = format!("importance sampling, {samples} samples");
        Ok(Likelihood::new(log_prob.collect(), Kind::Bound, self.support.into(), method))
    }
}
