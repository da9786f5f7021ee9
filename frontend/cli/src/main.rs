//! The `fusewire` command.

mod arguments;
mod commands;
mod picture;
mod staging;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Compiles array programs and image filters at run time, for CPUs and GPUs.
#[derive(Parser)]
#[command(name = "fusewire", version)]
enum Command {
    Targets(commands::targets::Targets),
    Filter(commands::filter::Filter),
    Explain(commands::explain::Explain),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Targets(command) => command.run(),
        Command::Filter(command) => command.run(),
        Command::Explain(command) => command.run(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // If standard error is closed too, the status is all that can tell.
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
