//! The arguments of a module's entry, from words on the command line.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fusewire::{Argument, DType, DynArray, Function, Scalar};

use super::ranks;

/// Puts a space before a negative number, since clap takes `-1e-3`, `-.5`, `-inf` and `-2j` for options.
pub fn shield_negative(word: OsString) -> OsString {
    match word.to_str().filter(|text| text.starts_with('-') && is_number(text)) {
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
    parts(text).iter().all(|part| part.parse::<f64>().is_ok()) || text.parse::<bool>().is_ok()
}

/// The real and the imaginary part of a number that is written as Python does. Unlike `Complex::from_str`, this keeps
/// the sign of a zero, which chooses the side of a cut.
fn parts(text: &str) -> [&str; 2] {
    let text = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let Some(both) = text.strip_suffix(['j', 'i']) else { return [text, "0"] };
    let mut signs = both.rmatch_indices(['+', '-']).map(|(place, _)| place);
    let middle = signs.find(|&place| place > 0 && !both[..place].ends_with(['e', 'E']));
    middle.map_or(["0", both], |middle| both.split_at(middle).into())
}

fn number(dtype: DType, text: &str) -> Result<Scalar> {
    let real = |text: &str| {
        let overflowed =
            |value: &Scalar| value.to_float().is_infinite() && text.contains(|c: char| c.is_ascii_digit());
        Scalar::parse(dtype.real(), text).filter(|value| !overflowed(value))
    };
    let value = if dtype.is_complex() {
        let [re, im] = parts(text).map(real);
        re.zip(im).map(|parts| Scalar::from_parts(parts.into()))
    } else {
        real(text)
    };
    value.with_context(|| format!("`{text}` is not a value of {dtype}"))
}
