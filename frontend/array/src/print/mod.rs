//! Prints arrays as `str` does in NumPy 2.3 and later.

mod complex;
mod floats;
mod layout;
#[cfg(test)]
mod tests;

use std::fmt;

use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Scalar};
use fusewire_runtime::{HostData, Result};
use itertools::Itertools;

use crate::lazy::build;
use crate::{Array, DynArray, Kind, Target};

/// An array with more elements than this is summarised.
const MAX_IN_FULL: usize = 1000;

/// A summary keeps this many entries at each end of an axis.
const EDGE: usize = 3;

/// Prints the elements as NumPy does, or the error that the array carries or that evaluation gives.
///
/// An array that is still lazy is evaluated as for [`Array::to_vec`]. Of one with more than 1000 elements only the
/// ends of each axis are shown, and only those leave its device.
///
/// ```
/// # use fusewire::prelude::*;
/// let matrix = Array::from_vec(vec![1.0, -2.5, 30.0, f32::NAN], [2, 2])?;
/// assert_eq!(matrix.to_string(), "[[ 1.  -2.5]\n [30.   nan]]");
/// assert_eq!(Array::<i32>::positions([2000], 0).to_string(), "[   0    1    2 ... 1997 1998 1999]");
/// # fusewire::Result::<()>::Ok(())
/// ```
impl<T: Kind> fmt::Display for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text(&self.to_dyn()).unwrap_or_else(|error| format!("error: {error}")))
    }
}

fn text(array: &DynArray) -> Result<String> {
    let array = &array.with_known_shape()?;
    let shape = array.shape()?;
    let summarised = shape.iter().product::<usize>() > MAX_IN_FULL;
    let axis = |&extent: &usize| {
        let cut = summarised && extent > 2 * EDGE;
        layout::Axis { shown: if cut { 2 * EDGE } else { extent }, cut }
    };
    let axes = shape.iter().map(axis).collect_vec();
    let values = if summarised { ends(array, &shape, &axes)? } else { scalars(array)? };
    Ok(match values[..] {
        [] => "[]".into(),
        [value] if shape.is_empty() => alone(value),
        _ => layout::nest(&aligned(&values), &axes),
    })
}

/// The elements that a summary shows, picked out where the array lives.
fn ends(array: &DynArray, shape: &[usize], axes: &[layout::Axis]) -> Result<Vec<Scalar>> {
    let (dtype, source) = (array.dtype()?, array.node()?.source());
    let left_out = |k: usize| shape[k] - axes[k].shown;
    if let Some(host) = source.as_ref().and_then(|source| source.data.downcast_ref::<HostData>()) {
        let offsets = (0..shape.len()).fold(vec![0], |outer, k| {
            let indices = (0..axes[k].shown).map(|at| at + at / EDGE * left_out(k));
            itertools::iproduct!(outer, indices).map(|(outer, index)| outer * shape[k] + index).collect()
        });
        return Ok(offsets.into_iter().map(|offset| element(host, dtype, offset)).collect());
    }
    let picked: DynArray = build("print", |b| {
        let whole = b.operand(array)?;
        let index = |k| Expr::axis(k) + Expr::axis(k).div_floor(EDGE as i64) * left_out(k) as i64;
        let shown = axes.iter().map(|axis| (axis.shown as i64).into());
        b.view(&whole, (0..shape.len()).map(index).collect(), shown.collect())
    });
    let target = match Target::home_of(array.node()?)? {
        Some(home) => Ok(home),
        None if source.is_some() => Target::named("cpu"),
        None => Target::from_env(),
    };
    scalars(&target?.eval(picked)?)
}

fn scalars(array: &DynArray) -> Result<Vec<Scalar>> {
    let (dtype, host) = (array.dtype()?, array.evaluated()?.data.to_host()?);
    Ok((0..host.bytes().len() / dtype.bytes()).map(|offset| element(&host, dtype, offset)).collect())
}

fn element(host: &HostData, dtype: DType, offset: usize) -> Scalar {
    Scalar::from_bytes(dtype, &host.bytes()[offset * dtype.bytes()..][..dtype.bytes()])
}

/// An array of rank 0.
fn alone(value: Scalar) -> String {
    match value.dtype() {
        DType::Bool => if value.is_true() { "True" } else { "False" }.into(),
        dtype if dtype.is_float() => floats::alone(value),
        dtype if dtype.is_complex() => complex::alone(value),
        _ => value.to_string(),
    }
}

/// A word for each value, all of one width.
fn aligned(values: &[Scalar]) -> Vec<String> {
    match values[0].dtype() {
        dtype if dtype.is_complex() => complex::column(values),
        dtype if dtype.is_float() => right_aligned(floats::column(values), 0),
        dtype => {
            let least = if dtype == DType::Bool { "False".len() } else { 0 };
            right_aligned(values.iter().copied().map(alone).collect(), least)
        }
    }
}

fn right_aligned(words: Vec<String>, least: usize) -> Vec<String> {
    let width = words.iter().map(String::len).fold(least, usize::max);
    words.into_iter().map(|word| format!("{word:>width$}")).collect()
}
