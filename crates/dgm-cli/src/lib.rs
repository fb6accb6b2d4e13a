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
mod memory;
mod progress;
mod report;
mod rows;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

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
    let Err(error) = run(cli) else { return ExitCode::SUCCESS };
    let _ = match fault_of_printing(&error) {
        Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
            writeln!(io::stderr(), "error: standard output was closed before all was written")
        }
        Some(cause) => writeln!(io::stderr(), "error: standard output: {cause}"),
        None => writeln!(io::stderr(), "error: {error:#}{}", hints::of(&error)),
    };
    ExitCode::FAILURE
}

/// A fault in any other file comes with that file's name, and so is not a bare `io::Error`.
fn fault_of_printing(error: &anyhow::Error) -> Option<&io::Error> {
    match error.downcast_ref() {
        Some(dgm::Error::Write(cause)) => Some(cause),
        _ => error.downcast_ref(),
    }
}

fn run(Cli { command, global }: Cli) -> Result<()> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(global.threads.map_or(0, usize::from))
        .build_global()?;
    let console = Console { json: global.json, quiet: global.quiet };
    match command {
        Command::Demo { output } => demo::run(console, &output, global.seed),
        Command::Models { name: None } => catalogue::list(console),
        Command::Models { name: Some(name) } => catalogue::describe(console, &name),
        Command::Fit(args) => fit::run(console, &args, global.seed),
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
