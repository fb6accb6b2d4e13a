//! Chains that cross between modes by way of higher temperatures.

use dgm_core::train::Step;
use dgm_core::{Context, Real, Var};

use super::{BinaryPath, Chains};
use crate::partition::Path;

/// A sample's tempered transitions each pass through this share of its sweeps, each way.
const TRIP_SHARE: usize = 80;
/// The Wang–Landau step falls from 1 to half of that in so many steps, and never below the least.
const ADAPTATION_STEPS: f64 = 100.0;
const LEAST_ADAPTATION: f64 = 0.02;

/// `count` inverse temperatures, evenly spaced from 1 down to `hottest`.
pub fn ladder(count: usize, hottest: f64) -> Vec<f64> {
    (0..count).map(|rung| 1.0 - (1.0 - hottest) * rung as f64 / (count - 1) as f64).collect()
}

/// `[n, 1]`: 1 where a Metropolis test with these log-odds passes.
fn accepted<T: Real>(log_odds: &Var<T>, context: &mut Context<T>) -> Var<T> {
    context.uniform(1).ln().below(&log_odds.reshape([context.rows(), 1]))
}

fn swap_where<T: Real>(chosen: &Var<T>, first: &mut Var<T>, second: &mut Var<T>) {
    let change = (&*second - &*first) * chosen;
    (*first, *second) = (&*first + &change, &*second - change);
}

/// The chains of coupled adaptive simulated tempering (Salakhutdinov, "Learning deep Boltzmann machines using adaptive MCMC", 2010).
struct Coupled<'a, T: Real> {
    /// Chains in the model itself.
    slow: &'a mut Var<T>,
    /// Chains that wander among the temperatures, and the rung that each is on, `[n, 1]`.
    fast: &'a mut Var<T>,
    rungs: &'a mut Var<T>,
    /// Each fast chain's Wang–Landau weights, `[n, rungs]`. One rises with each visit, and so drives the chain elsewhere.
    log_weights: &'a mut Var<T>,
}

impl<T: Real> Coupled<'_, T> {
    fn advance(
        &mut self,
        path: &BinaryPath<T>,
        betas: &[f64],
        adaptation: f64,
        context: &mut Context<T>,
    ) {
        *self.slow = path.sweep(&path.enter(self.slow.clone()), 1.0, context);
        let (count, layer) = (betas.len(), path.enter(self.fast.clone()));
        let one_hot = |rungs: &Var<T>| {
            Var::from_fn([rungs.rows(), count], |i| {
                f64::from(rungs.values()[i / count].widen() == (i % count) as f64)
            })
        };
        let betas = Var::from_fn([count, 1], |rung| betas[rung]);
        let log_density = |places: &Var<T>| {
            let log_weight =
                (places * &*self.log_weights).sum_each_row().reshape(self.rungs.shape());
            path.log_density_at(&layer, &places.matmul(&betas)) - log_weight
        };
        // A step off the ladder stays where it is, which keeps the proposal symmetric.
        let proposed = (&*self.rungs + context.signs(1)).clamp(0.0, (count - 1) as f64);
        let log_odds = log_density(&one_hot(&proposed)) - log_density(&one_hot(self.rungs));
        *self.rungs = &*self.rungs + (proposed - &*self.rungs) * accepted(&log_odds, context);
        let places = one_hot(self.rungs);
        *self.fast = path.sweep_at(&layer, &places.matmul(&betas), context);
        swap_where(&places.slice(1, 0..1), self.slow, self.fast);
        *self.log_weights = &*self.log_weights + (places - 1.0 / count as f64) * adaptation;
    }
}

impl<T: Real> BinaryPath<T> {
    /// One round of parallel tempering (Desjardins and others, 2010). `replicas[i]` holds chains at
    /// `betas[i]`. Each is offered a swap with the next one, and then makes a sweep.
    pub fn temper(&self, replicas: &mut [Var<T>], betas: &[f64], context: &mut Context<T>) {
        let mut layers = Vec::from_iter(replicas.iter().map(|visible| self.enter(visible.clone())));
        for i in (1..layers.len()).rev() {
            let [cold, hot] = layers.get_disjoint_mut([i - 1, i]).expect("two replicas");
            let [high, low] = [betas[i - 1], betas[i]];
            let log_odds = self.log_ratio(hot, low, high) - self.log_ratio(cold, low, high);
            let swapped = accepted(&log_odds, context);
            swap_where(&swapped, &mut cold.visible, &mut hot.visible);
            swap_where(&swapped, &mut cold.inputs, &mut hot.inputs);
        }
        for ((visible, layer), &beta) in replicas.iter_mut().zip(&layers).zip(betas) {
            *visible = self.sweep(layer, beta, context);
        }
    }

    /// A tempered transition (Neal, 1996; Salakhutdinov, 2009): down `betas` from 1 and back, with one Metropolis test
    /// for the whole trip. The way back must reverse each move, and a sweep from v through h to v is its own reverse.
    pub fn transit(&self, visible: &Var<T>, betas: &[f64], context: &mut Context<T>) -> Var<T> {
        let (mut layer, mut log_odds) = (self.enter(visible.clone()), Var::zeros([visible.rows()]));
        for pair in betas.windows(2) {
            log_odds = log_odds + self.log_ratio(&layer, pair[0], pair[1]);
            layer = self.advance(&layer, pair[1], context);
        }
        for pair in betas.windows(2).rev() {
            layer = self.advance(&layer, pair[1], context);
            log_odds = log_odds + self.log_ratio(&layer, pair[1], pair[0]);
        }
        visible + (layer.visible - visible) * accepted(&log_odds, context)
    }

    /// [Draws](Path::draw), and then so many `trips` to the base and back. Annealing leaves each mode with the weight that
    /// it had when chains could last leave it; these correct that.
    pub fn draw_mixed(&self, sweeps: usize, trips: usize, context: &mut Context<T>) -> Var<T> {
        let betas = ladder(sweeps / TRIP_SHARE + 2, 0.0);
        (0..trips).fold(self.draw(sweeps, context), |visible, _| {
            self.sweep(&self.enter(self.transit(&visible, &betas, context)), 1.0, context)
        })
    }

    /// Moves persistent tempered `chains` on by `k` rounds, and returns those that are in the model itself. New ones
    /// begin at some of the rows `start`.
    pub fn run_tempered(
        &self,
        chains: Chains,
        betas: &[f64],
        k: usize,
        start: &Var<T>,
        step: &mut Step<T>,
    ) -> Var<T> {
        let start = start.slice(0, 0..start.rows().div_ceil(2));
        let fresh = match chains {
            Chains::Tempering => vec![start; betas.len()],
            Chains::Cast => {
                let [rungs, log_weights] =
                    [1, betas.len()].map(|columns| Var::zeros([start.rows(), columns]));
                vec![start.clone(), start, rungs, log_weights]
            }
            _ => vec![start],
        };
        let kept = std::mem::take(step.carried("replicas"));
        let rows = kept.first().and_then(|first| first.shape().first().copied()).unwrap_or(0);
        let fits =
            kept.iter().map(Var::shape).eq(fresh.iter().map(|array| array.shape().with(0, rows)));
        let mut state = if fits && rows > 0 { kept } else { fresh };
        let context = &mut step.context(state[0].rows());
        let adaptation =
            (1.0 + step.number() as f64 / ADAPTATION_STEPS).recip().max(LEAST_ADAPTATION);
        for _ in 0..k {
            match (chains, &mut state[..]) {
                (Chains::Tempering, replicas) => self.temper(replicas, betas, context),
                (Chains::Cast, [slow, fast, rungs, log_weights]) => {
                    Coupled { slow, fast, rungs, log_weights }
                        .advance(self, betas, adaptation, context);
                }
                (_, state) => {
                    let moved = self.transit(&state[0], betas, context);
                    state[0] = self.sweep(&self.enter(moved), 1.0, context);
                }
            }
        }
        step.carried("replicas").clone_from(&state);
        state.swap_remove(0)
    }
}

#[cfg(test)]
mod tests {
    use dgm_core::{Init, Rng};

    use super::*;
    use crate::machine::Machine;

    const CHAINS: usize = 2000;

    /// A machine whose eight visible units are nearly always all off or all on, and the exact probability of the latter.
    fn two_modes() -> (BinaryPath<f64>, f64) {
        let mut machine = Machine::new(8, 2, &mut Init::new(&mut Rng::seeded(0))).unwrap();
        machine.weight.0 = Var::full([8, 2], 5.0);
        (machine.visible_bias.0, machine.hidden_bias.0) =
            (Var::full([8], -5.0), Var::full([2], -19.5));
        let rows = crate::partition::bit_patterns(0..256, 8);
        let share = ((-machine.free_energy(&rows)).softmax(0) * is_on(&rows)).sum().item();
        (BinaryPath::new(machine), share)
    }

    fn is_on(rows: &Var<f64>) -> Var<f64> {
        Var::scalar(4.5).below(&rows.sum_each_row())
    }

    #[test]
    fn tempered_transitions_and_coupled_chains_find_the_weights_of_modes_that_gibbs_sampling_never_leaves()
     {
        let ((path, share), betas) = (two_modes(), ladder(8, 0.1));
        let (off, context) = (Var::zeros([CHAINS, 8]), &mut Context::at(0, 0..CHAINS));
        let plain = (0..100).fold(off.clone(), |v, _| path.sweep(&path.enter(v), 1.0, context));
        let transited = (0..100).fold(off.clone(), |v, _| path.transit(&v, &betas, context));
        let [slow, fast, rungs, log_weights] =
            &mut [8, 8, 1, 8].map(|columns| Var::zeros([CHAINS, columns]));
        let mut coupled = Coupled { slow, fast, rungs, log_weights };
        for round in 0..2000 {
            coupled.advance(&path, &betas, (1.0 + round as f64 / 20.0).recip(), context);
        }
        let [plain, transited, coupled] =
            [&plain, &transited, &*slow].map(|rows| is_on(rows).mean().item());
        assert!(share > 0.7 && plain < 0.01, "{share}, {plain}");
        assert!(
            (transited - share).abs() < 0.03 && (coupled - share).abs() < 0.04,
            "{transited} and {coupled}, not {share}"
        );
        // The weights have made the fast chains spread evenly over the rungs.
        assert!((rungs.mean().item() - 3.5).abs() < 0.3, "{rungs:?}");
    }
}
