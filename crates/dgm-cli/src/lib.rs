//! The `dgm` command: a thin layer over the `dgm` crate.
//!
//! A program that has [registered](dgm::catalogue::register) a model of its own gets the whole command line for it
//! by calling [`main`].

mod args;
mod catalogue;
mod compare;
mod completions;
mod console;
mod demo;
mod eval;
mod fit;
mod hints;
mod info;
mod input;
mod inspect;
mod launcher;
mod memory;
mod progress;
mod report;
mod rows;

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use dgm::core::Ranks;

use args::{Cli, Command};
use console::Console;

/// Runs the command that this process's arguments name, and prints its result or its error.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if cli.global.json && cli.command.prints_rows() {
        let message =
            "with --json, standard output holds only the summary, so the rows need -o OUT";
        Cli::command().error(ErrorKind::MissingRequiredArgument, message).exit();
    }
    memory::watch();
    launcher::run(|ranks| run(cli, ranks).inspect_err(|error| complain(error, ranks)).is_ok())
}

fn complain(error: &anyhow::Error, ranks: Ranks) {
    let mut place = String::new();
    if ranks.rank() > 0 {
        // Most errors are met by every rank. Rank 0 then ends the others first, so the user reads it once.
        thread::sleep(Duration::from_secs(2));
        place = format!("on rank {}, ", ranks.rank());
    }
    let _ = match fault_of_printing(error) {
        Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
            writeln!(io::stderr(), "error: standard output was closed before all was written")
        }
        Some(cause) => writeln!(io::stderr(), "error: standard output: {cause}"),
        None => writeln!(io::stderr(), "error: {place}{error:#}{}", hints::of(error)),
    };
}

/// A fault in any other file comes with that file's name, and so is not a bare `io::Error`.
fn fault_of_printing(error: &anyhow::Error) -> Option<&io::Error> {
    match error.downcast_ref() {
        Some(dgm::Error::Write(cause)) => Some(cause),
        _ => error.downcast_ref(),
    }
}

fn run(Cli { command, global }: Cli, ranks: Ranks) -> Result<()> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(global.threads.map_or(0, usize::from))
        .build_global()?;
    let console = Console { json: global.json, quiet: global.quiet || ranks.rank() > 0 };
    match command {
        Command::Fit(args) => fit::run(console, &args, global.seed, ranks),
        _ if ranks.rank() > 0 => Ok(()),
        Command::Demo { output } => demo::run(console, &output, global.seed),
        Command::Models { name: None } => catalogue::list(console),
        Command::Models { name: Some(name) } => catalogue::describe(console, &name),
        Command::Info { file } => info::run(console, &file),
        Command::Eval(args) => eval::run(console, &args),
        Command::Score { rows, explain, output } => {
            rows::score(console, &rows, explain, output.as_deref())
        }
        Command::Inspect { rows, time } => inspect::run(console, &rows, time),
        Command::Compare(args) => compare::run(console, &args, global.seed),
        Command::Report(args) => report::run(console, &args),
        Command::Impute(args) => rows::impute(console, &args, global.seed),
        Command::Predict { rows, target } => rows::predict(console, &rows, &target),
        Command::Forecast(args) => rows::forecast(console, &args, global.seed),
        Command::Encode(args) => rows::encode(console, &args),
        Command::Decode(args) => rows::decode(console, &args),
        Command::Reconstruct(args) => rows::reconstruct(console, &args),
        Command::Interpolate { rows, steps } => rows::interpolate(console, &rows, steps as usize),
        Command::Translate { rows, set } => rows::translate(console, &rows, &set),
        Command::Classify(args) => rows::classify(console, &args),
        Command::Completions { shell } => completions::run(console, shell),
        Command::Sample(args) => rows::sample(console, &args, global.seed),
    }
}
