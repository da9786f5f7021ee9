//! The arguments of a module's entry, from words on the command line.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use fusewire::{Argument, DType, DynArray, Function, Scalar};

use super::ranks;

/// Puts a space before a negative number, since clap takes `-1e-3`, `-.5` and `-inf` for options.
pub fn shield_negative(word: OsString) -> OsString {
    match word.to_str().filter(|text| text.starts_with('-') && text.parse::<f64>().is_ok()) {
        Some(number) => format!(" {number}").into(),
        None => word,
    }
}

pub fn of_words(entry: &Function, words: &[OsString]) -> Result<Vec<Argument>> {
    let (examples, given) = (entry.examples(), words.len());
    ensure!(examples.len() == given, "{entry:?} takes {} arguments, not {given}", examples.len());
    let arguments = examples.iter().zip(words).zip(1..).map(|((example, word), number)| {
        argument(example, word).with_context(|| format!("argument {number} of {entry:?}"))
    });
    arguments.collect()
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
