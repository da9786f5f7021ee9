//! Derivatives and batches that are slightly wrong must fail.

use std::cell::Cell;

use fusewire::{DType, DynArray, Edge, Scalar, Target, custom_jvp, custom_vjp};
use fusewire_conformance::{Suite, Transformations};

#[track_caller]
fn is_caught(transformations: Transformations, words: &str) {
    let suite = Suite::new(1).transforms_by(transformations).shrink_steps(0);
    let report = suite.run(&Target::named("reference").unwrap());
    let failure = report.failures.first().expect("the fault went unnoticed");
    assert!(failure.description.contains(words), "{report}");
}

fn with_operation(operation: fn(&DynArray) -> DynArray) -> Transformations {
    Transformations { operation: Some(operation), ..Transformations::default() }
}

fn times(array: &DynArray, factor: f64) -> DynArray {
    array.dtype().map_or(array.clone(), |dtype| array * Scalar::from_float(dtype, factor))
}

/// Along the last axis.
fn shifted(array: &DynArray, by: isize, edge: Edge<Scalar>) -> DynArray {
    let mut offsets = vec![0; array.rank().unwrap_or(1) - 1];
    offsets.push(by);
    array.shift(offsets, edge)
}

#[test]
fn a_slope_that_is_a_ten_thousandth_out() {
    let sine = |a: &DynArray| custom_jvp(a, DynArray::sin, |a, _, change| times(&a.cos(), 1.0001) * change);
    is_caught(with_operation(sine), "finite differences give");
}

#[test]
fn a_conjugate_whose_tangent_is_not_conjugated() {
    let conjugate = |a: &DynArray| custom_jvp(a, DynArray::conj, |_, _, change| change.clone());
    is_caught(with_operation(conjugate), "finite differences give");
}

#[test]
fn a_rotation_whose_adjoint_turns_the_same_way() {
    let turned = |a: &DynArray| {
        custom_vjp(a, |a| shifted(a, 1, Edge::Wrap), |_, _, change| shifted(change, 1, Edge::Wrap))
    };
    is_caught(with_operation(turned), "finite differences give");
}

/// Only the reverse rule is wrong, so finite differences cannot see it.
#[test]
fn a_clamp_whose_adjoint_forgets_the_edge() {
    thread_local!(static IS_REVERSE: Cell<bool> = const { Cell::new(false) });
    let faulty = Transformations {
        vjp: |at, cotangents, function| {
            let outer = IS_REVERSE.replace(true);
            let results = (Transformations::default().vjp)(at, cotangents, function);
            IS_REVERSE.set(outer);
            results
        },
        ..with_operation(|a| {
            let next = |a: &DynArray| shifted(a, 1, Edge::Clamp);
            let back = |change: &DynArray| shifted(change, -1, Edge::Clamp);
            if IS_REVERSE.get() { custom_vjp(a, next, move |_, _, change| back(change)) } else { next(a) }
        })
    };
    is_caught(faulty, "the inner product is");
}

#[test]
fn an_operation_with_no_rule() {
    let through_bits = |a: &DynArray| match a.dtype() {
        Ok(DType::F64) => a.bitcast_to(DType::I64).bitcast_to(DType::F64),
        _ => a.clone(),
    };
    is_caught(with_operation(through_bits), "derivative");
}

#[test]
fn a_batch_whose_lanes_come_out_reversed() {
    let faulty = Transformations {
        vmap: |arrays, function| {
            fusewire::vmap(arrays, |lane| function(lane)).iter().map(|result| result.reverse(0)).collect()
        },
        ..Transformations::default()
    };
    is_caught(faulty, "vmap differs from a loop");
}

/// Such as a number of trips, a window's start or a seed.
#[test]
fn a_batch_whose_lanes_share_the_first_ones_integer() {
    let faulty = Transformations {
        vmap: |arrays, function| {
            let shared = |array: &DynArray| match (array.dtype(), array.sizes()) {
                (Ok(DType::I32), Ok(sizes)) if sizes.len() == 1 => array.index_axis(0, 0).broadcast_to(sizes),
                _ => array.clone(),
            };
            fusewire::vmap(&arrays.iter().map(shared).collect::<Vec<_>>()[..], |lane| function(lane))
        },
        ..Transformations::default()
    };
    is_caught(faulty, "vmap differs from a loop");
}
