//! Tasks for developers: `cargo xtask bench-all` and `cargo xtask reproduce`.

mod bench;
#[path = "../../benches/gemm.rs"]
mod gemm;
mod peers;
mod reproduce;
#[path = "../../benches/workloads.rs"]
mod workloads;

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    BenchAll(bench::Args),
    Reproduce(reproduce::Args),
}

/// The top folder of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::BenchAll(args) => bench::run(&args),
        Task::Reproduce(args) => reproduce::run(&args),
    }
}
