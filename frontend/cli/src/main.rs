//! The `fusewire` command.

mod arguments;
mod commands;
mod module;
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
    Run(commands::run::Run),
    Explain(commands::explain::Explain),
}

fn main() -> ExitCode {
    // Without a desktop session, Mesa's layer for choosing a display's GPU prints an error as Vulkan starts.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread exists yet to read the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|command| command == "run") {
        words = words.into_iter().map(commands::run::shield_negative).collect();
    }
    let outcome = match Command::parse_from(words) {
        Command::Targets(command) => command.run(),
        Command::Filter(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Explain(command) => command.run(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // If standard error is closed too, the status is all that can tell.
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
