//! Tests of the array API.

mod errors;
mod functions;
mod fusion;
mod kernels;
mod modules;
mod numpy;
mod passes;
mod scale;
mod values;

use std::io::Write;

use fusewire::prelude::*;

/// Every target here. One that is absent is a reported skip, and a failure in CI.
fn targets() -> Vec<Target> {
    let open = |name| match Target::named(name) {
        Ok(target) => Some(target),
        Err(error) => {
            assert!(std::env::var_os("CI").is_none(), "{error}");
            // The test harness would hide what `eprintln!` prints.
            let _ = writeln!(std::io::stderr(), "skipped: {error}");
            None
        }
    };
    ["reference", "multicore", "opencl", "wgpu"].into_iter().filter_map(open).collect()
}

/// Every compiling target here, with counts that start at zero.
fn fresh_targets() -> Vec<Target> {
    targets()[1..].iter().map(|target| Target::open(&target.device().name).unwrap()).collect()
}

#[track_caller]
fn assert_everywhere<T: fusewire::Element + PartialEq>(array: &Array<T>, expected: &[T]) {
    for target in targets() {
        assert_eq!(target.eval(array).unwrap().to_vec().unwrap(), expected, "on {target:?}");
    }
}

/// 0, 1, 2 and so on, as data.
fn ramp<const N: usize>(shape: [usize; N]) -> Array<f32> {
    Array::from_vec((0..shape.iter().product()).map(|k: usize| k as f32).collect(), shape).unwrap()
}
