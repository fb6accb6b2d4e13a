//! Fits a flow to a density that is known only up to a constant, with no data.
//!
//!     cargo run --release -p dgm-flow --example unnormalised

use dgm_flow::core::Var;
use dgm_flow::{IafConfig, prelude::*};

/// A banana: a is N(0, 1), and b is within about 0.3 of a².
fn log_target(x: &Var) -> Var {
    let (a, b) = x.split_columns(1);
    (a.square() + ((b - a.square()) / 0.3).square()).sum_each_row() * -0.5
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rng = &mut Rng::seeded(7);
    let mut flow = IafConfig::new(2).layers(3).hidden(vec![32]).build(rng)?;
    let history = flow.fit_unnormalised(log_target, Trainer::new().epochs(40), rng)?;

    let (log_z, rows) = ((std::f64::consts::TAU * 0.3).ln(), flow.sample(10_000, rng)?);
    let mean_b = rows.column(1).sum() / 10_000.0;
    println!("ln Z is {log_z:.3}, and the flow bounds it by {:.3}", -history.best);
    println!("the mean of b is 1, and the flow's is {mean_b:.2}");
    assert!((log_z + history.best).abs() < 0.05 && (mean_b - 1.0).abs() < 0.2);
    Ok(())
}

#[test]
fn it_finds_the_normaliser() {
    main().unwrap();
}
