//! Branches, loops that hold vectors, and the means to see what a program does.

use fusewire::prelude::*;

use crate::{assert_everywhere, fresh_cpu_targets, ramp, targets};

#[test]
fn only_the_side_that_is_taken_runs() {
    // A side with less work would be one launch, whatever it held.
    let a = ramp([1_000_000]);
    for target in fresh_cpu_targets() {
        let launches = |taken: bool| {
            let before = target.stats().launches;
            let result = branch(taken, || a.reverse(0).sort(0).reverse(0).sort(0), || &a + 1.0);
            let last = target.eval(result).unwrap().to_vec().unwrap()[999_999];
            assert_eq!(last, if taken { 999_999.0 } else { 1e6 });
            target.stats().launches - before
        };
        assert!(launches(false) <= 2 && launches(true) >= 4);
    }
}

#[test]
fn the_checks_of_a_side_are_made_only_if_it_is_taken() {
    let table = ramp([3]);
    let read = |place: i32, limit: i32| {
        let place = Array::scalar(place);
        // The inner loop does not use its state, so its read could be made before it.
        let inner = || repeat(2, 0.0f32, |_, total| total + table.gather(&place, Edge::Error));
        branch(place.lt(limit), || (inner(), &table * 2.0), || (table.sum(..), table.clone()))
    };
    assert_everywhere(&read(2, 3).0, &[4.0]);
    assert_everywhere(&read(7, 3).0, &[3.0]);
    assert_everywhere(&read(7, 3).1, &[0.0, 1.0, 2.0]);
    assert!(read(7, 9).0.to_vec().unwrap_err().to_string().contains("out of range"));
}

#[test]
fn branches_nest_in_loops_and_functions() {
    let function = Function::trace(ramp([5]), |a| {
        repeat(4, a, |trip, a| {
            branch((trip % 2).eq(0), || branch(a.sum(..).gt(5.0), || a * 2.0, || a + 1.0), || a.reverse(0))
        })
    });
    let function = function.unwrap();
    for target in targets() {
        assert_eq!(function.call(&target, ramp([3])).unwrap().to_vec().unwrap(), [2.0, 4.0, 6.0]);
    }
    let a = ramp([3]);
    let forced = || {
        let doubled = &a * 2.0;
        Target::named("cpu").unwrap().force(&doubled).unwrap();
        doubled + 1.0
    };
    assert_everywhere(&branch(true, forced, || a.clone()), &[1.0, 3.0, 5.0]);
}

#[test]
fn ill_formed_branches_and_vector_loops_are_named() {
    let (a, p) = (ramp([3]), ramp([4, 2]));
    let cases = [
        (branch(a.gt(0.0), || a.clone(), || a.clone()), "the condition must have rank 0"),
        (branch(true, || a.clone(), || ramp([4])), "one side gives (f32[3]), and the other (f32[4])"),
        (branch(true, || a.filter(&a.gt(0.0)).sum(..), || a.sum(..)), "compute it before the branch"),
        (for_each_in([4], 1, &p, |_, p| p.reverse(0)), "cannot read the state of another"),
        (for_each_in([4], 1, &p, |_, p| p + p.sum(..)), "cannot read the state of another"),
        (for_each_in([4], 1, &p, |_, p| p.sort(1)), "its closures can use"),
        (for_each_in([3], 1, &p, |_, p| p.clone()), "does not start with the loop's"),
        (for_each_in([4], 1, ramp([4, 65]), |_, p| p.clone()), "at most 64 components"),
    ];
    for (array, cause) in cases {
        let message = array.to_vec().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_loop_with_vectors_is_one_kernel_and_equals_the_loop_over_arrays() {
    let (start, pull, table) = (ramp([2, 5, 3]), ramp([5, 3]) - 4.0, ramp([4]));
    let step = |trip: &Array<i32>, (p, m): &(Array<f32>, Array<f32>)| {
        let turned = stack([p.index(s![.., .., 1]), -p.index(s![.., .., 0]), p.max(-1)], -1);
        let moved = for_each(2, turned, |_, x| x + &pull) + table.gather(trip, Edge::Error);
        let product = (m * p.index(s![.., .., NewAxis, ..2])).sum_keepdims(-1);
        (
            moved
                .assign(s![.., .., ..;-2], product.index(s![.., .., .., 0]) % 5.0)
                .reshape([2, 5, 3, 1])
                .reshape([2, 5, 3]),
            m.permute([0, 1, 3, 2]) + product % 7.0,
        )
    };
    let initial = (&start, ramp([2, 5, 2, 2]));
    let (expected, actual) = (repeat(3, &initial, step), for_each_in([2, 5], 3, &initial, step));
    assert_everywhere(&actual.0, &expected.0.to_vec().unwrap());
    assert_everywhere(&actual.1, &expected.1.to_vec().unwrap());
    assert!(for_each_in([2, 5], 5, &initial, step).0.to_vec().is_err());

    let shrink = |p: Array<f32>| {
        while_each_in([p.size(0)], 100, (&p, 0i32), |(p, _)| p.dot(p).gt(1.0), |(p, n)| (p * 0.5, n + 1)).1
    };
    let function = Function::trace(ramp([7, 2]), shrink).unwrap();
    for target in fresh_cpu_targets() {
        assert_eq!(function.call(&target, ramp([3, 2])).unwrap().to_vec().unwrap(), [0, 2, 3]);
        assert_eq!(target.stats().launches, 1);
    }
}

#[test]
fn a_component_may_come_from_outside_the_loop() {
    let (table, offsets) = (ramp([4]), Array::from(vec![0, 1, 2]));
    let step = |trip: &Array<i32>, p: &Array<f32>| {
        p.assign(s![.., 0], ramp([2])) * 2.0 + table.gather(&offsets + trip, Edge::Error)
    };
    assert_everywhere(&for_each_in([2], 2, ramp([2, 3]), step), &[1.0, 8.0, 15.0, 3.0, 20.0, 27.0]);
    assert!(
        for_each_in([2], 3, ramp([2, 3]), step).to_vec().unwrap_err().to_string().contains("out of range")
    );
}

#[test]
fn a_trap_names_the_line_that_first_made_a_nan() {
    let a = Array::from(vec![f32::NAN, 4.0, 0.0, f32::INFINITY]);
    let trap = fusewire::trap_nans();
    let harmless = (a.sqrt() + 1.0).log_add_exp(&a).sum(..) + a.slice(0, 1..).log_sum_exp(..);
    let (quotient, line) = (a.slice(0, ..3) / a.slice(0, ..3), line!());
    let spoiled = (quotient * 2.0).exp().sum(..);
    let looped = repeat(3, 2.0f32, |_, x| (x - 1.5).sqrt());
    let total = Array::from(vec![f32::INFINITY, f32::NEG_INFINITY]).sum(..);
    drop(trap);
    for target in targets() {
        assert!(target.eval(&harmless).is_ok() && target.eval(&a / &a).is_ok());
        let message = |array| target.eval(array).unwrap_err().to_string();
        assert!(message(&spoiled).contains(&format!("it made a NaN (at {}:{line}:", file!())));
        assert!(message(&looped).starts_with("sqrt: ") && message(&total).starts_with("sum: "));
    }
}

#[test]
fn an_explanation_starts_with_its_kernels() {
    let explanation =
        Target::named("cpu").unwrap().explain(repeat(2, ramp([1_000_000]), |_, a| a * 2.0)).unwrap();
    let (title, text) = &explanation.sections[0];
    assert!(
        title == "summary" && text.contains("  kernel 0 of loop 0: reads f32[1000000]; writes f32[1000000]"),
        "{text}"
    );
}
