//! Indexing, assignment and sets.

use fusewire::prelude::*;

use crate::{ramp, targets};

/// These operations are library code, and the conformance suite runs them on the GPU targets.
#[track_caller]
fn assert_gives<T: fusewire::Element + PartialEq>(array: &Array<T>, expected: &[T]) {
    for target in ["reference", "cpu"].map(|name| Target::named(name).unwrap()) {
        assert_eq!(target.eval(array).unwrap().to_vec().unwrap(), expected, "on {target:?}");
    }
}

fn numbers() -> Array<i32> {
    Array::from_vec((0..12).collect(), [3, 4]).unwrap()
}

#[test]
fn assignment_changes_just_what_indexing_takes() {
    let (rows, columns) = (Array::from(vec![-1i8, 0]), Array::from(vec![1u32, 3]));
    let cases: [(_, &[usize], &[i32]); 11] = [
        (s![], &[3, 4], &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]),
        (s![1..-1, ..;3], &[1, 2], &[4, 7]),
        (s![-1, ..;-2], &[2], &[11, 9]),
        (s![..=1;-1, NewAxis, -2..=-1], &[2, 1, 2], &[6, 7, 2, 3]),
        (s![Size::from(2), numbers().size(1) - 1], &[], &[11]),
        (s![2..2, 0..0;-1], &[0, 0], &[]),
        (s![&rows], &[2, 4], &[8, 9, 10, 11, 0, 1, 2, 3]),
        (s![1..;-1, &columns], &[2, 2], &[9, 11, 5, 7]),
        (s![NewAxis, &rows, &columns], &[1, 2], &[9, 3]),
        (s![rows.insert_axis(1), &columns, NewAxis], &[2, 2, 1], &[9, 11, 1, 3]),
        (s![1, &columns], &[2], &[5, 7]),
    ];
    for (selectors, shape, taken) in cases {
        let part = numbers().index(&selectors);
        assert_eq!(part.shape().unwrap(), shape);
        assert_gives(&part, taken);
        let expected: Vec<i32> = (0..12).map(|k| if taken.contains(&k) { k + 100 } else { k }).collect();
        assert_gives(&numbers().assign(&selectors, part + 100), &expected);
    }
}

#[test]
fn selectors_stay_formulas_in_a_function() {
    let function =
        Function::trace((numbers(), 1usize), |(a, k)| a.assign(s![-1, ..&k], 0).index(s![-k.., 1..;-2]));
    let (function, a) = (function.unwrap(), Array::from_vec((0..15).collect(), [3, 5]).unwrap());
    for target in targets() {
        assert_eq!(function.call(&target, (&a, 3usize)).unwrap().to_vec().unwrap(), [4, 2, 9, 7, 14, 0]);
        assert!(
            function.call(&target, (&a, 4usize)).unwrap_err().to_string().contains("is not within axis 0")
        );
        assert!(function.call(&target, (numbers().index(s![..0]), 0usize)).is_err());
    }
}

#[test]
fn masks_and_rows_are_assigned() {
    let (a, picked) = (numbers().index(s![.., ..2]), Array::from(vec![true, false, true]));
    assert_gives(&a.assign_where(&picked, Array::from(vec![-1, -2])), &[-1, -2, 4, 5, -1, -2]);
    assert_gives(&a.assign_where(&picked, a.filter(&picked).reverse(0)), &[8, 9, 4, 5, 0, 1]);
    assert_gives(&a.assign_where(&a.gt(4), -a.filter(&a.gt(4))), &[0, 1, 4, -5, -8, -9]);
    assert_gives(&a.assign_where(&a.lt(0), a.filter(&a.lt(0))), &[0, 1, 4, 5, 8, 9]);
    let indices = Array::from(vec![1, -1, 1]);
    assert_gives(&a.scatter_rows(&indices, &a), &[0, 1, 8, 9, 8, 9]);
    assert_gives(&a.scatter_add_rows(&indices, &a), &[0, 1, 12, 15, 8, 9]);
}

#[test]
fn wrong_indices_are_named() {
    let (a, far) = (numbers(), Array::from(vec![0, -4]));
    let cases = [
        (a.index(s![0, 0, 0]), "does not have 3 axes"),
        (a.index(s![.., -5]), "the index -5 is not within axis 1 of the shape [3, 4]"),
        (a.index(s![1..=3]), "1..=3 is not within axis 0"),
        (a.index(s![..;0]), "a step cannot be 0"),
        (a.index(s![1;2]), "only a range takes a step"),
        (a.index(s![&far]), "an index is out of range"),
        (a.assign(s![&far], 0), "an index is out of range"),
        (a.assign(s![0], &a), "does not broadcast to [4]"),
        (a.assign_where(&far.lt(0), 0), "is not the leading axes"),
        (a.assign_where(&a.gt(8), &far), "one true element for each value"),
        (a.sum(..).scatter_rows(&far, 0), "has no axis 0"),
        (a.sum(..).nonzero().remove(0), "at least one axis"),
    ];
    for (array, cause) in cases {
        let message = array.to_vec().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn reductions_keep_their_axes() {
    let a = ramp([2, 3, 2]);
    assert_eq!(a.sum_keepdims([-1, 0]).shape().unwrap(), [1, 3, 1]);
    assert_eq!(a.gt(0.0).all_keepdims(..).shape().unwrap(), [1, 1, 1]);
    assert_gives(&(&a - a.mean_keepdims(1)).index(s![1, .., 0]), &[-2.0, 0.0, 2.0]);
}

#[test]
fn sets_tell_nans_apart_and_may_be_empty() {
    let a = Array::from_vec(vec![2.0f32, f32::NAN, 0.0, 2.0, -0.0, f32::NAN], [2, 3]).unwrap();
    let unique = a.unique_indexed();
    assert_gives(&unique.values.slice(0, ..2), &[0.0, 2.0]);
    assert_gives(&unique.first_indices, &[2, 0, 1, 5]);
    assert_gives(&unique.inverse.index(s![1]), &[1, 0, 3]);
    assert_gives(&a.unique().counts, &[2, 2, 1, 1]);
    assert_gives(&a.isin(a.index(s![0, 1..])), &[false, false, true, false, true, false]);
    assert_gives(&stack(a.nonzero(), 1), &[0, 0, 0, 1, 1, 0, 1, 2]);

    let none = ramp([0, 2]);
    assert_gives(&none.unique().counts, &[]);
    assert_gives(&none.unique_indexed().inverse, &[]);
    assert_gives(&ramp([1]).isin(&none), &[false]);
}
