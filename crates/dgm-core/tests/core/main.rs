//! The core, through its public interface.

mod attention;
mod batches;
mod blocks;
mod distributions;
mod files;
mod laws;
mod layers;
mod linalg;
mod marginals;
mod metadata;
mod networks;
mod noise;
mod ops;
mod optimisers;
mod resuming;
mod statistics;
mod trainer;

#[path = "../../examples/transformer.rs"]
mod transformer_example;
#[path = "../../examples/unet.rs"]
mod unet_example;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// What `work` panics with.
fn panic_message<R>(work: impl FnOnce() -> R) -> String {
    let cause =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).err().expect("a panic");
    *cause.downcast().expect("a message")
}
