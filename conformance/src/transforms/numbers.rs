//! Arrays as plain numbers on the host, where the checks do their own arithmetic.

use fusewire::{DType, DynArray, Result, Scalar, Target};

use super::program::Program;
use crate::compare::guarded;
use crate::generate::{Input, array_of, stored_elements};

/// Two computations of one value in `f64` may differ by this much of the largest that is in play, and of 1.
const ROUNDING: f64 = 1e-9;

/// Outputs beyond this have lost the digits that the checks need.
const MAX_MAGNITUDE: f64 = 1e6;

#[derive(Clone)]
pub(super) struct Numbers {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// A complex element has two.
    pub parts: Vec<f64>,
}

impl Numbers {
    pub fn of(array: &DynArray) -> Result<Numbers> {
        let parts = stored_elements(array)?.into_iter().map(|part| part.cast(DType::F64).to_float());
        Ok(Numbers { dtype: array.dtype()?, shape: array.shape()?, parts: parts.collect() })
    }

    pub fn of_inputs(inputs: &[Input]) -> Vec<Numbers> {
        inputs.iter().map(|input| Numbers::of(&input.array).expect("an input is on the host")).collect()
    }

    /// An input like another, with these elements. They are floats or complex numbers.
    pub fn in_place_of(&self, input: &Input) -> Input {
        let elements =
            self.parts.chunks(if self.dtype.is_complex() { 2 } else { 1 }).map(|parts| match *parts {
                [re, im] => Scalar::from_complex(self.dtype, re, im),
                _ => Scalar::from_float(self.dtype, parts[0]),
            });
        Input { array: array_of(self.dtype, &self.shape, elements), ..input.clone() }
    }

    pub fn is_moderate(&self) -> bool {
        !self.dtype.is_inexact() || self.parts.iter().all(|part| part.abs() <= MAX_MAGNITUDE)
    }

    pub fn is_like(&self, other: &Numbers) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape)
    }

    /// Names an element by its offset among the parts.
    pub fn place(&self, offset: usize) -> String {
        match self.dtype.is_complex() {
            true => format!("element {} ({})", offset / 2, ["real part", "imaginary part"][offset % 2]),
            false => format!("element {offset}"),
        }
    }
}

impl Program<'_> {
    /// Its outputs, on the reference interpreter.
    pub fn numbers(&self) -> Result<Vec<Numbers>> {
        guarded(|| Target::named("reference")?.eval(self.outputs())?.iter().map(Numbers::of).collect())
    }
}

pub(super) fn require_like(what: &str, given: &[Numbers], wanted: &[Numbers]) -> Result<(), String> {
    if given.len() != wanted.len() {
        return Err(format!("there are {} {what}s, not {}", given.len(), wanted.len()));
    }
    match given.iter().zip(wanted).enumerate().find(|(_, (given, wanted))| !given.is_like(wanted)) {
        Some((place, (given, wanted))) => Err(format!(
            "{what} {place} is {}{:?}, not {}{:?}",
            given.dtype, given.shape, wanted.dtype, wanted.shape
        )),
        None => Ok(()),
    }
}

/// Whether two values differ only by rounding, in a computation whose values reach `scale`.
pub(super) fn are_close(a: f64, b: f64, scale: f64) -> bool {
    (a - b).abs() <= ROUNDING * (1.0 + scale)
}

/// Requires the same types and shapes, and the same elements but for rounding.
pub(super) fn require_close(what: &str, given: &[Numbers], wanted: &[Numbers]) -> Result<(), String> {
    require_like(what, given, wanted)?;
    for (place, (given, wanted)) in given.iter().zip(wanted).enumerate() {
        let largest = wanted.parts.iter().fold(0.0, |largest, part| part.abs().max(largest));
        let scale = if wanted.dtype.is_inexact() { largest } else { 0.0 };
        let mut pairs = given.parts.iter().zip(&wanted.parts);
        if let Some(offset) = pairs.position(|(&given, &wanted)| !are_close(given, wanted, scale)) {
            let (element, should_be) = (given.parts[offset], wanted.parts[offset]);
            return Err(format!("{what} {place} has {element} at {}, not {should_be}", given.place(offset)));
        }
    }
    Ok(())
}
