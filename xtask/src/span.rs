//! `cargo xtask bench-span`.

use anyhow::Result;
use dgm::core::{Rng, Work};
use rayon::ThreadPoolBuilder;

use crate::workloads::TRAINING;

/// The span of a step is the least of so many, since an interruption of any one task lengthens it.
const STEPS: usize = 24;

/// Time each training step's tasks on one thread, and compute the speed-up that its longest chain allows.
#[derive(clap::Args)]
pub struct Args {
    /// Rows in a batch [default: the workload's own]
    #[arg(long)]
    batch: Option<std::num::NonZeroUsize>,
    /// The workloads to run [default: all]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(TRAINING.iter().map(|own| own.0)))]
    names: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let pool = ThreadPoolBuilder::new().num_threads(1).build()?;
    let is_wanted = |name: &str| args.names.is_empty() || args.names.iter().any(|own| own == name);
    println!(
        "| Workload | Work, ms | Span, ms | On 2 cores | On 16 | On 64 |\n|---|---|---|---|---|---|"
    );
    for (name, build) in TRAINING.iter().filter(|(name, _)| is_wanted(name)) {
        let mut step = build(&mut Rng::seeded(0), args.batch.map(usize::from))?.step;
        let steps = pool.install(|| Vec::from_iter((0..STEPS).map(|_| Work::timed(&mut step).1)));
        let work = steps.into_iter().min_by_key(|work| work.span).expect("some steps");
        let [total, span] = [1, usize::MAX].map(|cores| 1e3 * work.seconds(cores));
        let speed_ups = [2, 16, 64].map(|cores| format!("{:.1}", work.speed_up(cores)));
        println!("| `{name}` | {total:.1} | {span:.2} | {} |", speed_ups.join(" | "));
    }
    Ok(())
}
