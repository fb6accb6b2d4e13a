//! `dgm completions`.

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, CommandFactory};
use clap_complete::Shell;
use dgm::catalogue;
use serde_json::json;

use crate::args::Cli;
use crate::console::Console;

pub fn run(console: Console, shell: Shell) -> Result<()> {
    // The parser itself takes any name, so that the catalogue can suggest the one that was meant.
    let names = || PossibleValuesParser::new(catalogue::all().iter().map(|entry| entry.name));
    let offer_models = |command: clap::Command, (name, argument)| {
        command
            .mut_subcommand(name, |sub| sub.mut_arg(argument, |arg: Arg| arg.value_parser(names())))
    };
    let places = [("fit", "model"), ("compare", "models"), ("models", "name")];
    let (mut command, mut script) =
        (places.into_iter().fold(Cli::command(), offer_models), Vec::new());
    clap_complete::generate(shell, &mut command, "dgm", &mut script);
    let script = String::from_utf8(script)?;
    console.result(&json!({"script": script}), &script)
}
