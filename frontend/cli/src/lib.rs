//! The `fusewire` command, for programs that provide it.

mod arguments;
mod commands;
mod module;
mod outputs;
mod picture;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

/// Compiles array programs and image filters at run time, for CPUs and GPUs.
#[derive(Parser)]
#[command(name = "fusewire", version)]
enum Command {
    Targets(commands::targets::Targets),
    Check(commands::check::Check),
    Filter(commands::filter::Filter),
    Run(commands::run::Run),
    Explain(commands::explain::Explain),
}

/// Runs the command on a command line, which starts with the program's name, and gives its exit status.
pub fn run(mut words: Vec<OsString>) -> u8 {
    if words.get(1).is_some_and(|command| command == "run" || command == "explain") {
        words = words.into_iter().map(commands::values::shield_negative).collect();
    }
    let command = match Command::try_parse_from(words) {
        Ok(command) => command,
        Err(help_or_error) => {
            let _ = help_or_error.print();
            return help_or_error.exit_code() as u8;
        }
    };
    fusewire::runtime::draft::watch_signals();
    let outcome = match command {
        Command::Targets(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Filter(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Explain(command) => command.run(),
    };
    let Err(error) = outcome else { return 0 };
    // If standard error is closed too, the status is all that can tell.
    let _ = writeln!(io::stderr(), "error: {error:#}");
    1
}
