//! Work on what a mask keeps is done unpacked where it can be, and gives what packing would.

use fusewire::prelude::*;

use super::{assert_everywhere, ramp};

fn is_packed<T: fusewire::Kind>(array: &Array<T>) -> bool {
    Target::named("cpu").unwrap().explain(array).unwrap().graph.to_string().contains("scan")
}

fn rows_and_mask() -> (Array<f32>, Array<bool>) {
    let rows = Array::from_vec(vec![1.0, 2.0, f32::NAN, f32::INFINITY, 5.0, 6.0], [3, 2]).unwrap();
    (rows, Array::from(vec![true, false, true]))
}

#[test]
fn a_total_of_what_is_kept_ignores_the_rest() {
    let (rows, mask) = rows_and_mask();
    let kept = rows.filter(&mask);
    let totals = [
        (kept.sum(0), vec![6.0, 8.0]),
        (kept.mean(0), vec![3.0, 4.0]),
        ((&kept * rows.filter(&mask)).product(..), vec![3600.0]),
        (kept.sum(1).max(0), vec![11.0]),
        ((kept.index_axis(1, 1) * 2.0).min(0), vec![4.0]),
    ];
    for (total, expected) in &totals {
        assert_everywhere(total, expected);
    }
    assert!(!is_packed(&totals[0].0) && !is_packed(&totals[3].0));
    let error = rows.filter(&Array::from(vec![false; 3])).max(0).to_vec().unwrap_err();
    assert!(error.to_string().contains("no elements"), "{error}");
}

#[test]
fn only_work_by_rows_through_the_same_mask_is_unpacked() {
    let (a, mask) = (ramp([4]), Array::from(vec![true, false, true, false]));
    let (kept, other) = (a.filter(&mask), a.filter(&!&mask));
    let doubled = a.assign_where(&mask, &kept * 2.0 + a.filter(&mask));
    assert_everywhere(&doubled, &[0.0, 1.0, 6.0, 3.0]);
    assert!(!is_packed(&doubled));
    assert_everywhere(&a.assign_where(&mask, &kept + &other), &[1.0, 1.0, 5.0, 3.0]);
    assert_everywhere(&a.assign_where(&mask, &other), &[1.0, 1.0, 3.0, 3.0]);
    assert_everywhere(&a.assign_where(&mask, kept.reverse(0)), &[2.0, 1.0, 0.0, 3.0]);
    assert_everywhere(&a.assign_where(&mask, kept.cumsum(0) + 1.0), &[1.0, 1.0, 3.0, 3.0]);
    assert_everywhere(&a.assign_where(&mask, &kept - kept.sum(0)), &[-2.0, 1.0, 0.0, 3.0]);
    assert_everywhere(&(&kept + Array::from(vec![10.0, 20.0])).sum(0), &[32.0]);
}
