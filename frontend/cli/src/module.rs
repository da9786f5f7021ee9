//! Chooses an entry of a module, for the commands that take one.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use fusewire::{Function, Module};
use itertools::Itertools;

#[derive(clap::Args)]
pub struct EntryArgument {
    /// The module's entry point [default: its only one].
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
}

impl EntryArgument {
    pub fn choose<'a>(&self, module: &'a Module, path: &Path) -> Result<&'a Function> {
        let entry = match &self.entry {
            Some(name) => module.entry(name).map_err(Into::into),
            None => match module.entries().exactly_one() {
                Ok((_, only)) => Ok(only),
                Err(_) => Err(anyhow!("choose an entry with --entry; the module has {module}")),
            },
        };
        entry.with_context(|| path.display().to_string())
    }
}

/// An error names the line that made the call, which tells nothing when that line is this program's own.
pub fn without_own_place(error: fusewire::Error, file: &str) -> anyhow::Error {
    let place = error.place().filter(|place| place.file() != file);
    error.with_place(place).into()
}
