//! Functions that are applied lazily, inside other work.

use fusewire::prelude::*;
use fusewire::{DynArray, ErrorKind};

use crate::{assert_everywhere, fresh_cpu_targets, ramp, targets};

fn error_of<T: fusewire::Element>(array: Array<T>) -> String {
    array.to_vec().unwrap_err().to_string()
}

#[test]
fn an_applied_function_fuses_with_its_surroundings() {
    let scale = Function::trace((&ramp([6]), 1.0f32), |(a, factor)| a * factor).unwrap();
    for target in fresh_cpu_targets() {
        let result = scale.apply((scale.apply((ramp([3]) + 1.0, 2.0f32)), 5.0f32)) - 1.0;
        assert_eq!(target.eval(result).unwrap().to_vec().unwrap(), [9.0, 19.0, 29.0]);
        assert_eq!(target.stats().launches, 1);
    }
}

#[test]
fn a_loaded_function_keeps_its_sizes_counts_and_captures_in_another_trace() {
    let weights = ramp([2]) + 1.0;
    let code = |a: Array<f32>, count: Size| {
        let thinned = (0..6).fold(a.clone(), |a, _| {
            a.index(s![..;-1]).index(s![..(a.size(0) + 1).min(a.size(0) * 2) / 2 * 2 - 1])
        });
        let kept = a.filter(&a.gt(2.0));
        (kept.filter(&kept.lt(7.0)) * weights.sum(0), a.section(0, 0, count, 2), thinned.sort(0))
    };
    let mut module = Module::new();
    module.add("f", &Function::trace((&ramp([20]), 3usize), |(a, count)| code(a, count)).unwrap()).unwrap();
    let module = Module::from_bytes(&module.to_bytes().unwrap()).unwrap();
    let inner = module.entry("f").unwrap();
    let outer = Function::trace(ramp([12]), |a| inner.apply((a.slice(0, 1..), a.size(0) / 4))).unwrap();
    let mut module = Module::new();
    module.add("outer", &outer).unwrap();
    let module = Module::from_bytes(&module.to_bytes().unwrap()).unwrap();
    let read =
        |arrays: Vec<DynArray>| arrays.iter().map(|a| a.typed::<f32>().to_vec().unwrap()).collect::<Vec<_>>();
    for (target, length) in targets().iter().zip([31, 9, 14].into_iter().cycle()) {
        let a = ramp([length]);
        let (x, y, z) = code(a.slice(0, 1..), (length / 4).into());
        let expected = read(vec![x.to_dyn(), y.to_dyn(), z.to_dyn()]);
        assert_eq!(read(module.entry("outer").unwrap().call(target, &a).unwrap()), expected);
        assert_eq!(read(target.eval(outer.apply(&a)).unwrap()), expected);
    }
}

#[test]
fn a_function_is_applied_in_loops_and_combiners() {
    let table = ramp([4]) * 10.0;
    let step = Function::trace((&ramp([6]), &ramp([6]), 0i32), |(z, c, k)| {
        for_each(2, z, |_, z| z + &c) + table.gather(k, Edge::Error) + Array::full([c.size(0)], 1.0)
    });
    let (step, c) = (step.unwrap(), ramp([3]));
    assert_everywhere(&repeat(3, &c, |k, z| step.apply((z, &c, k))), &[33.0, 40.0, 47.0]);
    assert_everywhere(&for_each(3, &c, |k, z| step.apply((z, &c, k))), &[33.0, 40.0, 47.0]);
    let grid = ramp([1, 3]);
    assert_everywhere(&for_each(3, &grid, |k, z| step.apply((z, &grid, k))), &[33.0, 40.0, 47.0]);
    assert!(error_of(for_each(5, &c, |k, z| step.apply((z, &c, k)))).contains("an index is out of range"));
    assert!(error_of(repeat(5, &c, |k, z| step.apply((z, &c, k)))).contains("an index is out of range"));

    let larger = Function::trace((&ramp([6]), &ramp([6])), |(a, b)| a.maximum(b)).unwrap();
    let highest = scan(Array::from(vec![1.0f32, 3.0, 2.0]), 0, 0.0f32, |a, b| larger.apply((a, b)));
    assert_everywhere(&highest, &[1.0, 3.0, 3.0]);
}

#[test]
fn what_cannot_be_applied_is_named() {
    let add = Function::trace((&ramp([6]), &ramp([6])), |(a, b)| (a + b).slice(0, 2..)).unwrap();
    let fixed = Function::trace(ramp([6]), |a| a.clone() / a.shape().unwrap()[0] as f32).unwrap();
    let by_length = Function::trace(ramp([6]), |a| &a / a.size(0).to_array::<i32>().cast()).unwrap();
    let outer = Function::trace(ramp([6]), |a| fixed.apply(a)).unwrap();
    let cases = [
        (add.apply(ramp([6])), "takes 2 arguments, not 1"),
        (add.apply((ramp([6]), 1.0f32)), "argument 2 must be f32[_], not f32 1.0"),
        (add.apply((ramp([6]), ramp([7]))), "the shapes [6] and [7] do not broadcast"),
        (add.apply((ramp([1]), ramp([1]))), "2.. is not within axis 0 of the shape [1]"),
        (outer.apply(ramp([7])), "must be f32[6], not f32[7]"),
        (for_each(1, ramp([6]), |_, a| add.apply((a, a))), "is not element-wise"),
        (for_each(1, ramp([6]), |_, a| by_length.apply(a)), "is not element-wise"),
        (for_each(1, ramp([6]), |_, a| fixed.apply(a)), "must be f32[6]"),
    ];
    for (array, cause) in cases {
        let message = error_of(array);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_error_has_its_operation_and_place_as_fields() {
    let (sum, line) = (ramp([2]) + ramp([3]), line!());
    let error = sum.error().unwrap();
    assert_eq!((error.operation(), error.place().map(|place| place.line())), (Some("`+`"), Some(line)));
    assert!(error.message().starts_with("the shapes") && error.message().ends_with("equal or 1"));
    let _ = repeat(1, ramp([2]), |_, a| {
        assert_eq!(a.to_vec().unwrap_err().kind(), ErrorKind::StandIn);
        a.clone()
    });
}
