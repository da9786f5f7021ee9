//! Updates and windows give what one process gives, and cost what they hold.

use fusewire::prelude::*;
use itertools::iproduct;

use crate::numbers;
use crate::programs::is_exact;
use crate::threads::{across, on_ranks};

const RANKS: usize = 4;
const WIDTH: usize = 256;

fn zero() -> Array<i32> {
    Array::full([0usize; 0], 0)
}

#[test]
fn a_window_is_written_at_any_place() {
    is_exact("reference", &[2, 3, 5, 16], || {
        let (base, mut results) = (numbers(&[13, 5]), Vec::new());
        for (rows, steps) in iproduct!([1, 2, 6], [[1, 1], [2, 1], [1, 3]]) {
            let (values, starts) = (numbers(&[rows, 2]) + 100, 13 - (rows - 1) * steps[0]);
            results.extend((0..starts).map(|start| base.update_at([start, 1], &steps, &values)));
            results.push(repeat(starts as i32, base.clone(), |trip, base| {
                base.update((trip.clone(), trip.floor_mod(2)), &steps, &(&values * (trip + 1)))
            }));
        }
        let column = numbers(&[13, 1]);
        results.push(repeat(5, base, |trip, base| {
            base.update((zero(), trip.clone()), &[1, 1], &(&column + trip))
        }));
        results
    });
}

#[test]
fn a_window_is_read_at_any_place() {
    for local in ["reference", "cpu"] {
        is_exact(local, &[2, 5], || {
            let source = numbers(&[23, 4]);
            let folded = |shape: [usize; 2]| {
                repeat(24 - shape[0] as i32, Array::full(shape, 0), |trip, sum| {
                    sum * 3 + source.window((trip.cast::<u8>(), zero()), shape)
                })
            };
            [[1, 4], [3, 2], [7, 1]].map(folded).to_vec()
        });
    }
}

#[test]
fn the_last_value_that_is_put_wins_on_its_rank() {
    is_exact("reference", &[2, 3, 16], || {
        let at = (Array::from(vec![12, 0, 5, 12, 6]), Array::from(vec![1, 4, 2, 1, 0]));
        vec![numbers(&[13, 5]).scatter(at, Array::from(vec![-1, -2, -3, -4, -5]))]
    });
}

/// The bytes that all the ranks make and send, with a device each. The result must be that of one process.
fn cost(rows: usize, program: impl Fn(&Target, Array<i32>) -> Array<i32> + Sync) -> [u64; 2] {
    let cpu = Target::named("cpu").unwrap();
    let start = |target: &Target| target.eval(numbers(&[rows, WIDTH]) + 1).unwrap();
    let alone = cpu.eval(program(&cpu, start(&cpu))).unwrap().to_vec().unwrap();
    let costs = on_ranks(RANKS, 4096, |job| {
        let target = across(job, &Target::open(&cpu.device().name).unwrap());
        let (start, before) = (start(&target), target.stats().bytes_made);
        let result = target.eval(program(&target, start)).unwrap();
        let cost = [target.stats().bytes_made - before, job.traffic().bytes];
        assert!(result.to_vec().unwrap() == alone);
        cost
    });
    [0, 1].map(|kind| costs.iter().map(|cost| cost[kind]).sum())
}

/// For a program that visits each row once. Each rank may make a few rows on each visit, and sends `sent` in all.
#[track_caller]
fn is_linear(sent: u64, program: impl Fn(&Target, Array<i32>, i32) -> Array<i32> + Sync) {
    for rows in [40, 400] {
        let [bytes_made, bytes_sent] = cost(rows, |target, array| program(target, array, rows as i32));
        let bytes = (4 * rows * WIDTH) as u64;
        assert!(bytes_made <= 12 * RANKS as u64 * bytes, "{bytes_made} bytes made, for {bytes}");
        assert!(bytes_sent <= sent * bytes, "{bytes_sent} bytes sent, for {bytes}");
    }
}

#[test]
fn a_loop_fills_the_rows_of_two_arrays_in_place() {
    is_linear(0, |_, array, rows| {
        let (_, a, b) = repeat(rows, (numbers(&[1, WIDTH]), array.clone(), array), |trip, (row, a, b)| {
            let at = (trip.clone(), zero());
            (row + 1, a.update(at.clone(), &[1, 1], row), b.update(at, &[1, 1], &(row * 2)))
        });
        a + b
    });
}

#[test]
fn a_recurrence_sends_only_its_windows() {
    is_linear((RANKS * (RANKS - 1)) as u64, |_, array, rows| {
        repeat(rows - 1, array, |trip, array| {
            let earlier = array.window((trip.clone(), zero()), [1, WIDTH]);
            array.update((trip + 1, zero()), &[1, 1], &(earlier * 3 + 1))
        })
    });
}

#[test]
fn a_loop_puts_a_few_elements_in_place() {
    is_linear(0, |_, array, rows| {
        repeat(rows, array, |trip, array| {
            let at = ((Array::from(vec![0, 7, 19]) + trip).floor_mod(rows), Array::from(vec![1, 2, 3]));
            array.scatter(at, Array::from(vec![-1, -2, -3]) * trip)
        })
    });
}

#[test]
fn assignments_outside_loops_are_made_in_place() {
    let [made, sent] = cost(4000, |target, mut array| {
        for row in 0..20 {
            let updated = array.update_at([row * 200, 0], &[1, 1], &(numbers(&[1, WIDTH]) + row));
            target.assign(&mut array, updated).unwrap();
        }
        array
    });
    assert!(made < 4000 * WIDTH as u64 && sent == 0, "{made} bytes made, and {sent} sent");
}

#[test]
fn what_holds_the_old_array_keeps_its_elements() {
    cost(400, |target, mut array| {
        let mut total = array.clone();
        for row in [0, 399, 150] {
            let (old, updated) = (array.clone(), array.update_at([row, 0], &[1, 1], &numbers(&[1, WIDTH])));
            target.assign(&mut array, updated).unwrap();
            total = total * 3 + old;
        }
        // Only one rank's share is new, and the others are still those of the old arrays.
        let updated = array.update_at([250, 0], &[1, 1], &numbers(&[1, WIDTH]));
        target.assign(&mut array, updated).unwrap();
        let looped = repeat(400, array.clone(), |trip, a| {
            a.update((trip.clone(), zero()), &[1, 1], &numbers(&[1, 9]))
        });
        total + looped * 5 + array
    });
}
