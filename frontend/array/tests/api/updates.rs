//! Updates cost what they change, and nothing that still holds the old array sees them.

use fusewire::ErrorKind;
use fusewire::prelude::*;

use super::{assert_everywhere, fresh_cpu_targets, fresh_targets, ramp};

const WIDTH: usize = 512;

/// The bytes of the arrays that some work makes.
fn bytes_made(target: &Target, work: impl FnOnce()) -> usize {
    let before = target.stats().bytes_made;
    work();
    (target.stats().bytes_made - before) as usize
}

fn zero() -> Array<i32> {
    Array::full([0usize; 0], 0)
}

#[test]
fn a_loop_fills_its_rows_in_place() {
    for target in fresh_targets() {
        for rows in [40, 400] {
            let start = (ramp([1, WIDTH]), Array::full([rows, WIDTH], 0.0f32));
            let (_, filled) = repeat(rows as i32, start, |trip, (row, filled)| {
                (row + 1.0, filled.update((trip.clone(), zero()), &[1, 1], row))
            });
            let mut elements = Vec::new();
            let made = bytes_made(&target, || elements = target.eval(&filled).unwrap().to_vec().unwrap());
            assert!(
                elements.iter().enumerate().all(|(k, &element)| element == (k / WIDTH + k % WIDTH) as f32)
            );
            assert!(made < 4 * size_of_val(&elements[..]), "{made} bytes for {rows} rows on {target:?}");
            let compiles = target.stats().compiles;
            drop(target.eval(&filled).unwrap());
            assert_eq!(target.stats().compiles, compiles, "on {target:?}");
        }
    }
}

#[test]
fn a_recurrence_reads_and_writes_one_array_in_place() {
    for target in fresh_targets() {
        let (length, trips) = (50_000, 300);
        let sums = repeat(trips, ramp([length]), |trip, sums| {
            sums.update(trip + 1, &[1], &(sums.window(trip, [1]) + sums.window(trip + 1, [1])))
        });
        let mut elements = Vec::new();
        let made = bytes_made(&target, || elements = target.eval(&sums).unwrap().to_vec().unwrap());
        assert_eq!(elements[299..302], [44_850.0, 45_150.0, 301.0]);
        assert!(made < 3 * 4 * length, "{made} bytes on {target:?}");
    }
}

#[test]
fn assignments_outside_loops_are_made_in_place() {
    for target in fresh_targets() {
        let mut array = target.eval(&(ramp([1000, WIDTH]) * 0.0)).unwrap();
        let made = bytes_made(&target, || {
            for row in 0..100 {
                let updated = array.update_at([row * 3, 0], &[1, 1], &(ramp([1, WIDTH]) + row as f32));
                target.assign(&mut array, updated).unwrap();
                let at = (Array::from(vec![row * 3 + 1; 2]), Array::from(vec![7, 7]));
                let updated = array.scatter(at, Array::from(vec![1.0, -5.0]));
                target.assign(&mut array, updated).unwrap();
            }
        });
        assert!(made < 4 * 1000 * WIDTH, "{made} bytes on {target:?}");
        let elements = array.to_vec().unwrap();
        assert_eq!(
            [elements[297 * WIDTH + 2], elements[298 * WIDTH + 7], elements[299 * WIDTH]],
            [101.0, -5.0, 0.0]
        );
    }
}

#[test]
fn what_holds_the_old_array_keeps_its_elements() {
    for target in fresh_targets() {
        let assign = |array: &mut Array<f32>, value: f32| {
            let updated = array.update_at([5], &[1], &Array::from(vec![value]));
            target.assign(array, updated).unwrap();
        };
        let fifth = |array: &Array<f32>| target.eval(array).unwrap().to_vec().unwrap()[5];
        let mut array = target.eval(&(ramp([1 << 16]) + 1.0)).unwrap();
        let clone = array.clone();
        assign(&mut array, 10.0);
        let lazy = &array * 2.0;
        assign(&mut array, 20.0);
        let evaluated = target.eval(&array).unwrap();
        assign(&mut array, 30.0);
        let looped =
            repeat(2, array.clone(), |trip, array| array.update(trip + 4, &[1], &Array::from(vec![-1.0])));
        assert_eq!(
            [looped, clone, lazy, evaluated, array].each_ref().map(fifth),
            [-1.0, 6.0, 20.0, 20.0, 30.0]
        );
    }
}

#[test]
fn a_failed_assignment_leaves_the_array() {
    for target in fresh_targets() {
        let mut array = target.eval(&(ramp([1 << 16]) + 1.0)).unwrap();
        let updated = array.update(Array::from(vec![1 << 16]).sum(..), &[1], &Array::from(vec![0.0]));
        assert_eq!(target.assign(&mut array, updated).unwrap_err().kind(), ErrorKind::Check);
        assert_eq!(array.to_vec().unwrap().last(), Some(&65_536.0));
    }
}

#[test]
fn light_trips_share_a_launch_on_a_cpu() {
    for target in fresh_cpu_targets() {
        let data = ramp([20_000]).cast::<i64>();
        let total = repeat(20_000, Array::full([1], 0i64), |trip, total| total + data.window(trip, [1]));
        assert_eq!(target.eval(&total).unwrap().to_vec().unwrap(), [199_990_000]);
        assert!(target.stats().launches < 400, "{:?}", target.stats());
    }
}

#[test]
fn the_variables_of_a_loop_change_all_at_once() {
    let start = [1, 2, 3].map(|value| Array::from(vec![value; 9])).to_vec();
    let turned = repeat(200, start, |_, state| vec![state[1].clone(), state[2].clone(), state[0].clone()]);
    assert_everywhere(&(&turned[0] * 100 + &turned[1] * 10 + &turned[2]), &[312; 9]);
    let ones = Array::from(vec![1u32; 9]);
    let (fibonacci, _) = repeat(39, (ones.clone(), ones), |_, (a, b)| (b.clone(), a + b));
    assert_everywhere(&fibonacci, &[102_334_155; 9]);
}

#[test]
fn a_window_that_leaves_its_array_ends_a_loop() {
    let data = ramp([100]);
    let total = repeat(i32::MAX, Array::full([2], 0.0), |trip, total| total + data.window(trip, [2]));
    for target in fresh_targets() {
        assert_eq!(target.eval(&total).unwrap_err().kind(), ErrorKind::Check, "on {target:?}");
    }
}

#[test]
fn adding_to_a_window_reads_it_in_place() {
    let rows = 600;
    let added = |start: Array<f32>| {
        repeat(rows as i32 - 1, start, |trip, a| {
            a.update((trip, zero()), &[1, 1], &(a.window((trip, zero()), [1, WIDTH]) + 0.5))
        })
    };
    let wanted = (0..rows * WIDTH).map(|k| k as f32 + if k < (rows - 1) * WIDTH { 0.5 } else { 0.0 });
    assert_everywhere(&added(ramp([rows, WIDTH])), &wanted.collect::<Vec<_>>());
    for target in fresh_targets() {
        let start = target.eval(ramp([rows, WIDTH]).abs()).unwrap();
        let made = bytes_made(&target, || drop(target.eval(added(start)).unwrap()));
        assert!(made < rows * WIDTH * 4 + 4 * WIDTH, "{made} bytes on {target:?}");
    }
}

#[test]
fn a_loop_finds_a_bad_index_that_it_does_not_change() {
    let indices = Array::from(vec![0, 3, 1]);
    let looped = |trips| repeat(trips, ramp([3]), |_, a| a.gather(&indices, Edge::Error));
    for target in fresh_targets() {
        assert_eq!(target.eval(looped(5)).unwrap_err().kind(), ErrorKind::Check, "on {target:?}");
        assert_eq!(target.eval(looped(0)).unwrap().to_vec().unwrap(), [0.0, 1.0, 2.0]);
    }
}
