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
    // Without a desktop session, Mesa's layer for choosing a display's GPU prints an error as Vulkan starts.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread exists yet to read the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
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
