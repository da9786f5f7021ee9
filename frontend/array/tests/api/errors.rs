//! An ill-formed operation names itself, the rule, the shapes and the caller's line.

use fusewire::prelude::*;
use fusewire::{DType, ErrorKind};

use crate::{ramp, targets};

#[test]
fn an_error_travels_to_evaluation() {
    let (sum, line) = (ramp([2, 3]) + ramp([4]), line!());
    let error = Target::named("cpu").unwrap().eval(sum.sqrt().sum(..)).unwrap_err();
    let start = "`+`: the shapes [2, 3] and [4] do not broadcast: counting from the last axis, extents must be equal or 1";
    assert!(error.to_string().starts_with(&format!("{start} (at {}:{line}:", file!())), "{error}");
    assert_eq!(error.kind(), ErrorKind::Invalid);
}

#[test]
fn each_operation_names_what_is_wrong() {
    let (a, none, indices) = (ramp([2, 3]), ramp([0]), Array::from(vec![0, 1]));
    let cases = [
        (a.sum(2), "sum: the shape [2, 3] has no axis 2"),
        (a.sum([1, -1]), "name one axis twice"),
        (none.min(0), "min: the axes [0] of the shape [0] hold no elements"),
        (none.argmax(0).cast(), "argmax: the axes [0] of the shape [0] hold no elements"),
        (a.slice(1, 2..5), "2..5 is not within axis 1 of the shape [2, 3]"),
        (a.section(1, 1, 3, 1), "3 elements from 1 in steps of 1 are not within axis 1"),
        (a.section(1, 0, 3, isize::MAX), "past the limit"),
        (a.reshape([4]), "hold different numbers of elements"),
        (a.broadcast_to([1u64 << 40, 1 << 40, 2, 3]), "past the limit of 2^56 elements"),
        (a.replicate([1u64 << 59, 1 << 59]), "past the limit of 2^56 elements"),
        (a.shift([1], Edge::Wrap), "needs 2 offsets"),
        (a.pad([1, -1], [0, 0], Edge::Wrap), "counts that are not negative"),
        (a.gather(&indices, Edge::Wrap), "needs 2 index arrays, not 1"),
        (a.gather((&a, &a), Edge::Wrap), "an index must be an integer, not f32"),
        (none.gather(&indices, Edge::Clamp), "has no element to read"),
        (a.matmul(&a), "matmul: the shapes [2, 3] and [2, 3] do not agree"),
        (concatenate([&a, &a.transpose()], 0), "may differ only along axis 0"),
        (a.filter(&ramp([3]).gt(0.0)), "is not the leading axes"),
        (a.cast_to(DType::I8).sqrt().cast(), "sqrt is not defined on (i8)"),
        (a.cast_to(DType::I8).typed(), "the array is i8[2, 3], not of f32"),
        (for_each(2, &a, |_, x| x.insert_axis(0)), "scalar code sees one element"),
        (repeat(2, &a, |_, x| x.transpose()), "takes f32[2, 3] but gives f32[3, 2]"),
        (repeat_while(2, &a, |x| x.gt(0.0), |x| x - 1.0), "the condition must have rank 0"),
        (reduce(&a, 0, 0.0f32, |x, y| x + y + &a), "works on single values"),
    ];
    for (array, cause) in cases {
        let message = array.error().unwrap_or_else(|| panic!("no error for `{cause}`")).to_string();
        assert!(
            message.contains(cause) && (message.contains("errors.rs") || cause == "past the limit"),
            "{message}"
        );
    }
    assert!(Array::from_vec(vec![1; 5], [2, 3]).unwrap_err().to_string().contains("holds 6 elements, not 5"));
}

#[test]
fn a_traced_value_cannot_leave_its_closure() {
    let mut leaked = ramp([1]);
    let _ = for_each(2, ramp([3]), |_, x| {
        leaked = x * 2.0;
        x.clone()
    });
    assert!(leaked.to_vec().unwrap_err().to_string().contains("used outside it"));
}

#[test]
fn a_checked_gather_checks_every_index_that_it_reaches() {
    let (table, indices) = (ramp([3]), Array::from(vec![0, 3]));
    let walk = |trips| for_each(trips, ramp([2]), |k, total| total + table.gather(k, Edge::Error));
    let seek =
        |limit: f32| while_each(9, 0i32, |k| table.gather(k, Edge::Error).lt(limit), |k| k + 1).cast::<f32>();
    for target in targets() {
        for failing in [table.gather(&indices, Edge::Error).slice(0, ..1), walk(4), seek(5.0)] {
            let error = target.eval(failing).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Check
                    && error.to_string().contains("gather: an index is out of range"),
                "{error}"
            );
        }
        let (walked, found) = target.eval((walk(3), seek(2.0))).unwrap();
        assert_eq!((walked.to_vec().unwrap(), found.to_scalar().unwrap()), (vec![3.0, 4.0], 2.0));
    }
}

#[test]
fn an_array_on_another_device_must_be_moved() {
    let cpu = Target::named("cpu").unwrap();
    for device in
        targets().iter().filter(|target| target.device().capabilities.family == fusewire::ir::Family::Gpu)
    {
        let resident = device.eval(ramp([3]) + 1.0).unwrap();
        assert!(cpu.eval(&resident * 2.0).unwrap_err().to_string().contains("`to(target)`"));
        assert_eq!(cpu.eval(resident.to(&cpu).unwrap() * 2.0).unwrap().to_vec().unwrap(), [2.0, 4.0, 6.0]);
        assert_eq!(resident.sum(0).to_scalar().unwrap(), 6.0);
        assert_eq!(cpu.eval((&resident * 2.0).to(&cpu).unwrap()).unwrap().to_vec().unwrap(), [2.0, 4.0, 6.0]);
        let captures = Function::trace((), |()| &resident * 2.0).unwrap();
        assert_eq!(captures.call(&cpu, ()).unwrap().to_vec().unwrap(), [2.0, 4.0, 6.0]);
        let on_host = ramp([2]);
        device.force(&on_host).unwrap();
        assert_eq!(cpu.eval(&on_host).unwrap().to_vec().unwrap(), [0.0, 1.0]);
    }
}

#[test]
fn sizes_from_data_keep_their_errors() {
    let (cpu, a) = (Target::named("cpu").unwrap(), Array::from(vec![1, -2, 3]));
    let sized = Array::full([a.gather(Array::from(vec![0, 99]), Edge::Error).sum(..).to_size()], 1u8);
    for _ in 0..2 {
        assert_eq!(cpu.eval(&sized).unwrap_err().kind(), ErrorKind::Check);
    }
    let kept = a.filter(&a.gt(0));
    assert!(
        Array::from_vec(vec![7, 8], [kept.size(0)]).unwrap_err().to_string().contains("depends on the data")
    );
    cpu.force(&kept).unwrap();
    assert_eq!((Array::from_vec(vec![7, 8], [kept.size(0)]).unwrap() + kept).to_vec().unwrap(), [8, 11]);
}

#[test]
fn an_allocation_that_cannot_be_met_leaves_the_target_working() {
    for target in targets() {
        let error = target.eval(Array::<u8>::full([1u64 << 50], 1)).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Unsupported), "{error}");
        assert_eq!(target.eval(ramp([2]) + 1.0).unwrap().to_vec().unwrap(), [1.0, 2.0]);
    }
}

#[test]
fn targets_are_found_by_name() {
    for name in ["cuda", "opencl:x", "opencl:99", "multicore:0"] {
        let error = Target::named(name).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unavailable
                && error.to_string().contains("targets on this machine: reference"),
            "{error}"
        );
    }
    Target::register("mine", || ReferenceTarget::new().map(Target::from)).unwrap();
    assert_eq!(Target::named("mine").unwrap().eval(ramp([2])).unwrap().to_vec().unwrap(), [0.0, 1.0]);
    assert!(Target::register("cpu", || Target::named("mine")).is_err());
    assert!(Target::named("auto").unwrap().device().hardware);
}
