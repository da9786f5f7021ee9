use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use fusewire::{Argument, DType, DynArray, Module, Scalar};
use itertools::Itertools;

use super::ranks;
use crate::arguments::TargetArgument;
use crate::module::{EntryArgument, without_own_place};
use crate::staging::Staging;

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

/// Puts a space before a negative number, since clap takes `-1e-3`, `-.5` and `-inf` for options.
pub fn shield_negative(word: OsString) -> OsString {
    match word.to_str().filter(|text| text.starts_with('-') && text.parse::<f64>().is_ok()) {
        Some(number) => format!(" {number}").into(),
        None => word,
    }
}

impl Run {
    pub fn run(self) -> Result<()> {
        ranks::together(self.target.name(), || self.work())
    }

    fn work(self) -> Result<()> {
        let module = Module::load(&self.module)?;
        let entry = self.entry.choose(&module, &self.module)?;
        let (examples, given) = (entry.examples(), self.arguments.len());
        ensure!(examples.len() == given, "{entry:?} takes {} arguments, not {given}", examples.len());
        let arguments = examples.iter().zip(&self.arguments).zip(1..).map(|((example, word), number)| {
            argument(example, word).with_context(|| format!("argument {number} of {entry:?}"))
        });
        let arguments: Vec<Argument> = arguments.try_collect()?;
        ensure!(self.outputs.iter().all_unique(), "two results cannot go to one file");
        let stage = || Staging::new(None, self.outputs.iter().map(PathBuf::as_path));
        // This only tries the outputs, so that a process that is killed at work leaves nothing behind.
        ranks::is_first().then(stage).transpose()?;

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
        let mut staging = stage()?;
        for (result, path) in results.iter().zip(&self.outputs) {
            staging.write(path, |file| Ok(result.write_npy(file)?))?;
        }
        staging.commit()
    }
}

/// Reads a word as an argument of the same kind as the example.
fn argument(example: &Argument, word: &OsStr) -> Result<Argument> {
    let text = word.to_string_lossy();
    let text = text.trim();
    Ok(match example {
        Argument::Size(_) => {
            let size: usize =
                text.parse().with_context(|| format!("`{text}` is not a size, a whole number from 0"))?;
            Argument::Size(size.into())
        }
        Argument::Scalar(example) => Argument::Scalar(number(example.dtype(), text)?),
        Argument::Array(example) if is_number(text) && !Path::new(word).exists() => {
            ensure!(example.rank()? == 0, "it must be a .npy file, not the number {text}");
            Argument::Array(DynArray::scalar(number(example.dtype()?, text)?))
        }
        _ => Argument::Array(ranks::load_npy(Path::new(word))?),
    })
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok()
}

fn number(dtype: DType, text: &str) -> Result<Scalar> {
    fn parse<T: FromStr + Into<Scalar>>(text: &str) -> Option<Scalar> {
        text.parse::<T>().ok().map(Into::into)
    }
    let value = match dtype {
        DType::Bool => parse::<bool>(text),
        DType::F32 => parse::<f32>(text),
        DType::F64 => parse::<f64>(text),
        _ => {
            text.parse().ok().and_then(|int| Some(Scalar::from_int(dtype, int)).filter(|x| x.to_int() == int))
        }
    };
    let overflowed =
        |value: &Scalar| value.to_float().is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    value.filter(|value| !overflowed(value)).with_context(|| format!("`{text}` is not a value of {dtype}"))
}
