//! One module for each command.

pub mod check;
pub mod explain;
pub mod filter;
#[cfg_attr(not(feature = "mpi"), path = "no_ranks.rs")]
mod ranks;
pub mod run;
pub mod targets;
pub mod values;

use std::io::{self, Write};

use anyhow::{Context, Result};

/// Prints a line. A reader that stops early, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    if !ranks::is_first() {
        return Ok(());
    }
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// The target that the user has named, with `--target` or else in the environment.
fn target_name(option: Option<String>) -> Option<String> {
    let from_env = std::env::var_os("FUSEWIRE_TARGET").filter(|name| !name.is_empty());
    option.or(from_env.map(|name| name.to_string_lossy().into_owned()))
}

fn names_ranks(target: &str) -> bool {
    target.split(':').next() == Some("mpi")
}
