//! Loops and combiners, whose bodies are Python functions from lists of values to a list of values.

use std::cell::RefCell;

use fusewire::{Array, DynArray, Scalar};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::convert::guarded;
use crate::size::Extent;
use crate::value::{Value, arrays, values};

pub type Body<'py> = Bound<'py, PyAny>;

/// Calls Python from Rust's closures, which cannot fail, and keeps the first exception for later.
#[derive(Default)]
pub struct Calls(RefCell<Option<PyErr>>);

impl Calls {
    /// After an exception, the last argument stands in for the result.
    pub fn call(&self, body: &Body, arguments: &[&[DynArray]]) -> Vec<DynArray> {
        if self.0.borrow().is_none() {
            let lists = arguments.iter().map(|list| values(list.to_vec())).collect::<PyResult<Vec<_>>>();
            let results = lists.and_then(|lists| body.call1(PyTuple::new(body.py(), lists)?)?.extract());
            if let Some(results) = self.keep_error(results) {
                return arrays(results);
            }
        }
        arguments[arguments.len() - 1].to_vec()
    }

    pub fn keep_error<T>(&self, outcome: PyResult<T>) -> Option<T> {
        outcome.map_err(|error| self.0.replace(Some(error))).ok()
    }

    fn one(&self, body: &Body, arguments: &[&[DynArray]]) -> DynArray {
        self.call(body, arguments).pop().unwrap_or_else(|| Array::constant(Scalar::from(false)))
    }
}

pub fn traced(operation: impl FnOnce(&Calls) -> Vec<DynArray>) -> PyResult<Vec<Value>> {
    let calls = Calls::default();
    let results = guarded(|| Ok(operation(&calls)));
    calls.0.take().map_or(results, Err).and_then(values)
}

#[pyfunction]
#[pyo3(signature = (trips, state, condition, step, shape=None))]
pub fn while_each(
    trips: &Value,
    state: Vec<Value>,
    condition: &Body,
    step: &Body,
    shape: Option<Vec<Extent>>,
) -> PyResult<Vec<Value>> {
    traced(|calls| {
        let (trips, state) = (trips.0.typed::<i32>(), arrays(state));
        let condition = |state: &Vec<_>| calls.one(condition, &[state]).typed();
        let step = |state: &Vec<_>| calls.call(step, &[state]);
        match shape {
            Some(shape) => fusewire::while_each_in(shape, trips, state, condition, step),
            None => fusewire::while_each(trips, state, condition, step),
        }
    })
}

/// A side takes an empty list.
#[pyfunction]
pub fn branch(condition: &Value, then: &Body, otherwise: &Body) -> PyResult<Vec<Value>> {
    traced(|calls| {
        let side = |body| calls.call(body, &[&[]]);
        fusewire::branch(condition.0.typed::<bool>(), || side(then), || side(otherwise))
    })
}

#[pyfunction]
pub fn repeat_while(trips: &Value, state: Vec<Value>, condition: &Body, step: &Body) -> PyResult<Vec<Value>> {
    traced(|calls| {
        let condition = |state: &Vec<_>| calls.one(condition, &[state]).typed();
        fusewire::repeat_while(trips.0.typed::<i32>(), arrays(state), condition, |state| {
            calls.call(step, &[state])
        })
    })
}

#[pyfunction]
#[pyo3(signature = (trips, state, step, shape=None))]
pub fn for_each(
    trips: &Value,
    state: Vec<Value>,
    step: &Body,
    shape: Option<Vec<Extent>>,
) -> PyResult<Vec<Value>> {
    traced(|calls| {
        let (trips, state) = (trips.0.typed::<i32>(), arrays(state));
        let step = |trip: &Array<i32>, state: &Vec<_>| calls.call(step, &[&[trip.to_dyn()], state]);
        match shape {
            Some(shape) => fusewire::for_each_in(shape, trips, state, step),
            None => fusewire::for_each(trips, state, step),
        }
    })
}

#[pyfunction]
pub fn repeat(trips: &Value, state: Vec<Value>, step: &Body) -> PyResult<Vec<Value>> {
    traced(|calls| {
        fusewire::repeat(trips.0.typed::<i32>(), arrays(state), |trip, state| {
            calls.call(step, &[&[trip.to_dyn()], state])
        })
    })
}

#[pyfunction]
pub fn reduce(
    operands: Vec<Value>,
    axes: Vec<isize>,
    identity: Vec<Value>,
    combine: &Body,
    commutes: bool,
) -> PyResult<Vec<Value>> {
    traced(|calls| {
        let combine = |a: &Vec<_>, b: &Vec<_>| calls.call(combine, &[a, b]);
        if commutes {
            fusewire::reduce_commutative(arrays(operands), axes, arrays(identity), combine)
        } else {
            fusewire::reduce(arrays(operands), axes, arrays(identity), combine)
        }
    })
}

#[pyfunction]
pub fn scan(operands: Vec<Value>, axis: isize, identity: Vec<Value>, combine: &Body) -> PyResult<Vec<Value>> {
    traced(|calls| {
        fusewire::scan(arrays(operands), axis, arrays(identity), |a, b| calls.call(combine, &[a, b]))
    })
}

#[pyfunction]
pub fn histogram(
    shape: Vec<Extent>,
    indices: Vec<Value>,
    updates: &Value,
    identity: &Value,
    combine: &Body,
) -> PyResult<Vec<Value>> {
    traced(|calls| {
        let combine = |a: &DynArray, b: &DynArray| calls.one(combine, &[&[a.to_dyn()], &[b.to_dyn()]]);
        vec![fusewire::histogram(shape, arrays(indices), &updates.0, &identity.0, combine)]
    })
}
