//! The core, through its public interface.

mod distributions;
mod files;
mod layers;
mod linalg;
mod marginals;
mod networks;
mod noise;
mod ops;
mod trainer;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
