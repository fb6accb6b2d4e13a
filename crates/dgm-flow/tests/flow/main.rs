//! Bijections and flows against their laws.

mod bijections;
mod cases;
mod embedding;
mod models;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
