use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fusewire::Module;
use fusewire::file::Replacement;
use itertools::Itertools;

use super::{ranks, values};
use crate::arguments::TargetArgument;
use crate::module::{EntryArgument, without_own_place};
use crate::outputs::{self, Sources};

/// Runs an entry point of a saved module.
#[derive(clap::Args)]
pub struct Run {
    /// The module's file.
    module: PathBuf,

    #[command(flatten)]
    entry: EntryArgument,

    #[command(flatten)]
    target: TargetArgument,

    /// A number or a .npy file, for each of the entry's parameters.
    #[arg(value_name = "ARG")]
    arguments: Vec<OsString>,

    /// Where a result goes, once for each result [default: print them].
    #[arg(short, long = "output", value_name = "OUT.npy")]
    outputs: Vec<PathBuf>,

    /// Use the module's precompiled code. It cannot be verified, so trust the file as you would a program.
    #[arg(long)]
    trust: bool,
}

impl Run {
    pub fn run(self) -> Result<()> {
        ranks::together(self.target.name(), || self.work())
    }

    fn work(self) -> Result<()> {
        let module = Module::load(&self.module)?;
        let entry = self.entry.choose(&module, &self.module)?;
        let arguments = values::of_words(entry, &self.arguments)?;
        if ranks::is_first() {
            // An output that cannot be written is found before any work is done.
            self.outputs.iter().try_for_each(|output| Replacement::new(output).map(drop))?;
            let replaceable = self.arguments.iter().map(Path::new).filter(|word| word.is_file()).collect();
            let sources = Sources { kept: vec![("module", &self.module)], replaceable };
            sources.check(&self.outputs.iter().map(PathBuf::as_path).collect_vec())?;
        }

        let target = self.target.open()?;
        if self.trust {
            // SAFETY: the user vouches for the file.
            unsafe { module.trust_code(&target) };
        }
        let results =
            entry.call(&target, &arguments[..]).map_err(|error| without_own_place(error, file!()))?;
        if self.outputs.is_empty() {
            return results.iter().try_for_each(|result| {
                // A failure of the device is an error here, where `Display` could only print it.
                super::print(&result.to(&fusewire::Target::named("reference")?)?.to_string())
            });
        }
        let (wanted, given) = (results.len(), self.outputs.len());
        ensure!(
            wanted == given,
            "the entry has {wanted} results, so it needs -o {wanted} times, not {given}"
        );
        if let Some(saved) = ranks::save_npy(&self.outputs, &results) {
            return saved;
        }
        let written = results.iter().zip(&self.outputs).map(|(result, path)| {
            outputs::write(Replacement::new(path)?, path, |file| Ok(result.write_npy(file)?))
        });
        Ok(Replacement::commit_all(written.try_collect()?)?)
    }
}
