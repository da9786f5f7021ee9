//! The standard's functions on small arrays on the CPU, computed at once.
//!
//! Each gives `None` for whatever it does not do, bad arguments included. Python then builds a graph, or raises.

mod elementwise;
mod making;
mod picking;
mod reducing;
mod tabling;

use pyo3::prelude::*;

pub use self::elementwise::{Binary, binary, binary_now, in_place, unary_now, where_now};
pub use self::making::{cast_now, concat_now, from_bytes_now, from_lists_now, full_now, positions_now};
pub use self::picking::{gather_now, nonzero_now, scatter_now, take_now};
pub use self::reducing::{cumsum_now, median_now, reduce_now, running_extreme_now, sort_now, variance_now};
pub use self::tabling::{bincount_now, interpolate_now};
use super::Array;
use super::content::is_deferring;
use super::operand::{Operand, roams};
use crate::convert::exception;
use crate::host::{Elements, Packed};

type Outcome<T = Array> = PyResult<Option<T>>;

/// As `?` on an `Option`, in a function that gives an [`Outcome`].
macro_rules! or_leave {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}
use or_leave;

/// A result that is an array even if its rank is 0.
fn array(result: fusewire::Result<Packed>, roams: bool) -> Outcome {
    let array = Array::on_host(result.map_err(exception)?, roams);
    array.is_scalar.set(false);
    Ok(Some(array))
}

/// Calls `work` on the elements of some arrays, in their own types, and on whether a result of them roams.
fn with_arrays<T>(
    given: &[Bound<PyAny>],
    most: usize,
    work: impl FnOnce(&[Elements], bool) -> Outcome<T>,
) -> Outcome<T> {
    let operands: Option<Vec<_>> = given.iter().map(|x| Operand::of_size(x, most)).collect();
    let operands = or_leave!(operands.filter(|_| !is_deferring()));
    let roams = or_leave!(roams(&operands));
    for operand in &operands {
        or_leave!(operand.prepare()?.then_some(()));
    }
    // SAFETY: no Python runs from here on.
    let elements = given.iter().map(|x| unsafe { x.cast_exact::<Array>().ok()?.get().elements() });
    work(&or_leave!(elements.collect::<Option<Vec<_>>>()), roams)
}
