//! Derivatives and batches of a traced function hold at other sizes, once saved and loaded.

use fusewire::prelude::*;
use fusewire::{Inputs, Result};

use crate::{elements, numbers, reference};

/// Below the width of a stencil, and either side of the extent that becomes a symbol.
const LENGTHS: [usize; 4] = [1, 2, 4, 11];

/// Each element squared, times the next.
fn terms() -> Function<Array<f64>> {
    Function::trace(numbers(&[6], 0), |x| &x * &x * x.rotate([1])).unwrap()
}

fn total() -> Function<Array<f64>> {
    Function::trace(numbers(&[6], 0), |x| terms().apply(x).sum(..)).unwrap()
}

fn identity(length: usize) -> Array<f64> {
    let [row, column] = [0, 1].map(|axis| Array::<i32>::positions([length, length], axis));
    row.eq(column).cast()
}

/// That of [`terms`], written out.
fn jacobian_at(x: &Array<f64>) -> Array<f64> {
    let same = identity(x.shape().unwrap()[0]);
    (x * x.rotate([1]) * 2.0).insert_axis(1) * &same + (x * x).insert_axis(1) * same.rotate([0, -1])
}

fn saved_and_loaded(function: Result<Function>) -> Function {
    let mut module = Module::new();
    module.add("derived", &function.unwrap()).unwrap();
    Module::from_bytes(&module.to_bytes().unwrap()).unwrap().entry("derived").unwrap().clone()
}

#[track_caller]
fn gives(function: &Function, arguments: impl Inputs + Clone, expected: &[Array<f64>]) {
    let contents = |array: &Array<f64>| (array.shape().unwrap(), elements(array));
    for target in [reference(), Target::named("cpu").unwrap()] {
        let results = function.call(&target, arguments.clone()).unwrap();
        let results: Vec<_> = results.iter().map(|result| contents(&result.typed())).collect();
        assert_eq!(results, expected.iter().map(contents).collect::<Vec<_>>(), "on {target:?}");
    }
}

#[test]
fn gradients() {
    let [alone, with_value] = [total().grad(&[0]), total().value_and_grad(&[0])].map(saved_and_loaded);
    for x in LENGTHS.map(|length| numbers(&[length], 1)) {
        gives(&alone, &x, &[jacobian_at(&x).sum(0)]);
        gives(&with_value, &x, &[total().apply(&x), jacobian_at(&x).sum(0)]);
    }
}

#[test]
fn tangents_and_cotangents() {
    let [forward, reverse] = [terms().jvp(&[0]), terms().vjp(&[0])].map(saved_and_loaded);
    for [x, change] in LENGTHS.map(|length| [1, 2].map(|seed| numbers(&[length], seed))) {
        gives(&forward, (&x, &change), &[terms().apply(&x), (jacobian_at(&x) * &change).sum(1)]);
        gives(&reverse, (&x, &change), &[terms().apply(&x), (jacobian_at(&x).transpose() * &change).sum(1)]);
    }
}

#[test]
fn jacobians() {
    for function in [terms().jacfwd(&[0]), terms().jacrev(&[0])].map(saved_and_loaded) {
        for x in LENGTHS.map(|length| numbers(&[length], 1)) {
            gives(&function, &x, &[jacobian_at(&x)]);
        }
    }
}

#[test]
fn a_hessian() {
    let function = saved_and_loaded(total().hessian(&[0]));
    for length in LENGTHS {
        let (x, same) = (numbers(&[length], 1), identity(length));
        let mixed = (&x * 2.0).insert_axis(1) * same.rotate([0, -1]);
        gives(&function, &x, &[x.rotate([1]) * 2.0 * same + &mixed + mixed.transpose()]);
    }
}

#[test]
fn a_batch_of_gradients_by_one_parameter_with_a_loop_of_any_length() {
    let power = Function::trace((numbers(&[6], 0), numbers(&[6], 0), 2), |(scale, x, trips)| {
        (repeat(trips, &x, |_, power| power * &x) * scale).sum(..)
    });
    let function = saved_and_loaded(power.unwrap().grad(&[1]).unwrap().vmap(&[None, Some(1), None]));
    for (length, lanes, trips) in [(1, 3, 0), (9, 1, 1), (5, 7, 4), (3, 0, 2)] {
        let (scale, columns) = (numbers(&[length], 1), numbers(&[length, lanes], 2));
        let slopes = columns.transpose().powi(trips) * f64::from(trips + 1) * &scale;
        gives(&function, (&scale, &columns, trips), &[slopes]);
    }
}

#[test]
fn a_parameter_that_is_absent_or_named_twice_is_refused() {
    for (parameters, words) in [(&[1][..], "no parameter 1"), (&[0, 0], "twice")] {
        let error = total().grad(parameters).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
