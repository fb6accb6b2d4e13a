//! Tasks for developers: `cargo xtask bench-all`, `bench-commands`, `bench-span` and `reproduce`.

mod bench;
mod commands;
#[path = "../../benches/gemm.rs"]
mod gemm;
mod peers;
mod reproduce;
mod span;
#[path = "../../benches/workloads/mod.rs"]
mod workloads;

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    BenchAll(bench::Args),
    BenchCommands(commands::Args),
    BenchSpan(span::Args),
    Reproduce(reproduce::Args),
}

/// The top folder of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::BenchAll(args) => bench::run(&args),
        Task::BenchCommands(args) => commands::run(&args),
        Task::BenchSpan(args) => span::run(&args),
        Task::Reproduce(args) => reproduce::run(&args),
    }
}

/// The others need the data sets or the peers, and so are only parsed.
#[test]
fn the_tasks_in_the_docs_are_sound_and_the_quick_ones_run() {
    let pages = include_str!("../../docs/results.md").to_string()
        + include_str!("../../docs/performance.md");
    let lines = Vec::from_iter(pages.lines().filter_map(|line| line.strip_prefix("cargo xtask ")));
    assert!(lines.len() >= 4);
    for line in lines {
        let words = line.split_whitespace().take_while(|word| *word != "#");
        match Task::try_parse_from(
            ["xtask"].into_iter().chain(words.map(|word| word.trim_matches('\''))),
        )
        .unwrap()
        {
            Task::BenchAll(args) if !line.contains("-peers") => bench::run(&args).unwrap(),
            Task::Reproduce(args) => drop(args.rows(&reproduce::plan().unwrap()).unwrap()),
            Task::BenchSpan(args) => span::run(&args).unwrap(),
            Task::BenchAll(_) | Task::BenchCommands(_) => {}
        }
    }
}
