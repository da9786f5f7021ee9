//! A workload at one size: its data, its array code, and what plain Rust says that the results must be.

use std::cell::OnceCell;
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use bytemuck::cast_slice;
use fusewire::{Arrays, DType, DynArray};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

type Body = Box<dyn Fn(Vec<DynArray>) -> Vec<DynArray> + Send>;

pub struct Case {
    pub inputs: Vec<DynArray>,
    pub body: Body,
    pub expected: Vec<Expected>,
    /// Its floating-point operations, if those are what limit it, and otherwise 0.
    pub operations: f64,
    /// Whether each call starts from inputs on the host.
    pub uploads: bool,
    passes: f64,
    files: OnceCell<TempDir>,
}

impl Case {
    pub fn new<I: Arrays + Send + 'static, R: Arrays>(
        inputs: I,
        body: impl Fn(I::Owned) -> R + Send + 'static,
        expected: impl Into<Vec<Expected>>,
    ) -> Case {
        let flat_inputs = flat(&inputs);
        let body = move |arrays: Vec<DynArray>| {
            let mut arrays = arrays.into_iter();
            flat(&body(inputs.rebuild(&mut || arrays.next().expect("there is an array for each input"))))
        };
        Case {
            inputs: flat_inputs,
            body: Box::new(body),
            expected: expected.into(),
            operations: 0.0,
            uploads: false,
            passes: 1.0,
            files: OnceCell::new(),
        }
    }

    pub fn with_operations(self, operations: usize) -> Case {
        Case { operations: operations as f64, ..self }
    }

    /// Says how many times it must go through its inputs and results.
    pub fn in_passes(self, passes: i32) -> Case {
        Case { passes: passes.into(), ..self }
    }

    /// Makes it a measure of the bus, which only its inputs cross.
    pub fn uploading(self) -> Case {
        Case { uploads: true, ..self }
    }

    /// The least that one call must move.
    pub fn bytes(&self) -> Result<f64> {
        let results = if self.uploads { Vec::new() } else { (self.body)(self.inputs.clone()) };
        let sizes = self
            .inputs
            .iter()
            .chain(&results)
            .map(|array| Ok(array.shape()?.iter().product::<usize>() * array.dtype()?.bytes()));
        Ok(sizes.sum::<Result<usize>>()? as f64 * self.passes)
    }

    /// A folder with the bytes of each input, in a file named by its number.
    pub fn files(&self) -> Result<&Path> {
        if let Some(folder) = self.files.get() {
            return Ok(folder.path());
        }
        let folder = TempDir::new()?;
        for (number, input) in self.inputs.iter().enumerate() {
            with_bytes(input, |bytes| Ok(fs::write(folder.path().join(number.to_string()), bytes)?))?;
        }
        Ok(self.files.get_or_init(|| folder).path())
    }

    pub fn check(&self, outputs: &[Observed]) -> Result<()> {
        let (wanted, given) = (self.expected.len(), outputs.len());
        ensure!(given == wanted, "there are {given} results, not {wanted}");
        self.expected.iter().zip(outputs).try_for_each(|(expected, output)| expected.check(output))
    }
}

/// Hands an input's elements to `take`, as bytes.
pub fn with_bytes<T>(input: &DynArray, take: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    match input.dtype()? {
        DType::F32 => take(cast_slice(&input.typed::<f32>().to_vec()?)),
        DType::I32 => take(cast_slice(&input.typed::<i32>().to_vec()?)),
        DType::U8 => take(&input.typed::<u8>().to_vec()?),
        other => bail!("no workload takes {other}"),
    }
}

fn flat(arrays: &impl Arrays) -> Vec<DynArray> {
    let mut flat = Vec::new();
    arrays.flatten(&mut flat);
    flat
}

/// The values that correct `f32` arithmetic may give.
pub type Interval = RangeInclusive<f64>;

pub fn exactly(value: impl Into<f64>) -> Interval {
    within(value.into(), 0.0)
}

pub fn within(value: f64, error: f64) -> Interval {
    value - error..=value + error
}

/// One result, at some positions in row-major order: all of a small result, and the ends and a sample of a large one.
pub struct Expected {
    pub shape: Vec<usize>,
    pub positions: Vec<usize>,
    allowed: Vec<Interval>,
}

impl Expected {
    /// `at` is called with rising positions.
    pub fn new(shape: &[usize], at: impl FnMut(usize) -> Interval) -> Expected {
        Expected::sampled(1 << 17, shape, at)
    }

    /// For elements that each take a long loop.
    pub fn costly(shape: &[usize], at: impl FnMut(usize) -> Interval) -> Expected {
        Expected::sampled(1 << 12, shape, at)
    }

    fn sampled(count: usize, shape: &[usize], at: impl FnMut(usize) -> Interval) -> Expected {
        let len = shape.iter().product();
        let positions = if len <= count {
            (0..len).collect_vec()
        } else {
            let (mut random, end) = (fastrand::Rng::with_seed(0), count / 16);
            (0..count)
                .map(|_| random.usize(..len))
                .chain(0..end)
                .chain(len - end..len)
                .sorted()
                .dedup()
                .collect()
        };
        Expected { shape: shape.into(), allowed: positions.iter().copied().map(at).collect(), positions }
    }

    fn check(&self, output: &Observed) -> Result<()> {
        ensure!(output.shape == self.shape, "the shape is {:?}, not {:?}", output.shape, self.shape);
        ensure!(output.values.len() == self.positions.len(), "some elements are missing");
        for ((position, allowed), value) in self.positions.iter().zip(&self.allowed).zip(&output.values) {
            ensure!(allowed.contains(value), "element {position} is {value}, outside {allowed:?}");
        }
        Ok(())
    }
}

/// What an engine gave at the positions of an [`Expected`].
#[derive(Deserialize, Serialize)]
pub struct Observed {
    pub shape: Vec<usize>,
    #[serde(default)]
    pub values: Vec<f64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_shape_or_value_fails() {
        let shape = [1000, 1000];
        let expected = Expected::new(&shape, |position| within(position as f64, 0.25));
        let passes = |shape: &[usize], last: f64| {
            let values = expected.positions.iter().map(|&at| if at == 999_999 { last } else { at as f64 });
            expected.check(&Observed { shape: shape.into(), values: values.collect() }).is_ok()
        };
        assert!(passes(&shape, 999_999.2));
        assert!(!passes(&shape, 999_999.3));
        assert!(!passes(&shape, f64::NAN));
        assert!(!passes(&[1_000_000], 999_999.0));
    }
}
