//! Traced functions.

use fusewire::prelude::*;

use crate::{fresh_targets, ramp, targets};

#[test]
fn a_function_runs_at_other_sizes_on_every_target() {
    let weights = ramp([2]) + 1.0;
    let function = Function::trace((&ramp([6, 9]), 1.0f32, 3usize), |(a, scale, count)| {
        let differences = (a.slice(1, 1..) - a.slice(1, ..-1)).mean(..) * scale * weights.sum(0);
        (differences, a.reshape([a.size(0) * a.size(1)]).section(0, 0, count, 2), a.filter(&a.gt(4.0)).sum(0))
    });
    let function = function.unwrap();
    for target in targets() {
        for (rows, columns, count) in [(1, 5, 3usize), (3, 2, 0), (40, 40, 2)] {
            let (mean, picked, total) =
                function.call(&target, (&ramp([rows, columns]), 2.0f32, count)).unwrap();
            assert_eq!((mean.to_scalar().unwrap() * 1e3).round(), 6e3);
            assert_eq!(picked.to_vec().unwrap(), [0.0, 2.0, 4.0][..count]);
            assert_eq!(total.to_scalar().unwrap(), (5..rows * columns).sum::<usize>() as f32);
        }
    }
}

#[test]
fn new_arguments_are_bound_without_planning_again() {
    let function = Function::trace((&ramp([50]), 0.0f32), |(a, factor)| a * factor).unwrap();
    for target in fresh_targets() {
        for factor in 0..20 {
            let scaled = function.call(&target, (&ramp([50]), factor as f32)).unwrap();
            assert_eq!(scaled.to_vec().unwrap()[2], 2.0 * factor as f32);
        }
        assert_eq!(target.stats().plans, 1);
    }
}

#[test]
fn wrong_arguments_are_named() {
    let target = Target::named("cpu").unwrap();
    let add = Function::trace((&ramp([6]), &ramp([6])), |(a, b)| (a + b).slice(0, 2..)).unwrap();
    let fixed = Function::trace(ramp([6]), |a| a.clone() / a.shape().unwrap()[0] as f32).unwrap();
    let cases = [
        (add.call(&target, ramp([6])), "takes 2 arguments, not 1"),
        (add.call(&target, (&ramp([6]), 1.0f32)), "argument 2 must be f32[_], not f32 1.0"),
        (add.call(&target, (&ramp([6]).cast::<u8>(), &ramp([6]))), "argument 1 must be f32[_], not u8[6]"),
        (add.call(&target, (&ramp([6]), &ramp([7]))), "the shapes [6] and [7] do not broadcast"),
        (add.call(&target, (&ramp([1]), &ramp([1]))), "2.. is not within axis 0 of the shape [1]"),
        (fixed.call(&target, ramp([7])), "must be f32[6], not f32[7]"),
    ];
    for (outcome, cause) in cases {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
