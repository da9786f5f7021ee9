//! Work along a narrow last axis, and joins of many pieces.

use fusewire::prelude::*;
use itertools::Itertools;

use crate::{assert_everywhere, fresh_cpu_targets, fresh_targets};

const ROWS: usize = 5003;

fn scrambled(count: usize) -> Vec<i32> {
    (0..count as i32).map(|k| k.wrapping_mul(7919) % 101).collect()
}

fn launches(target: &Target, array: &Array<i32>) -> u64 {
    let before = target.stats().launches;
    drop(target.eval(array).unwrap());
    target.stats().launches - before
}

#[test]
fn a_sweep_of_assignments_to_columns_is_one_kernel() {
    const LEVELS: usize = 13;
    let mut wanted = scrambled(ROWS * LEVELS);
    let start = Array::from_vec(wanted.clone(), [ROWS, LEVELS]).unwrap();
    let swept = (1..LEVELS).fold(start, |a, level| {
        let column = a.index_axis(1, level) - a.index_axis(1, level - 1) / 3;
        a.update_at([0, level], &[1, 1], &column.insert_axis(1))
    });
    for row in wanted.chunks_mut(LEVELS) {
        (1..LEVELS).for_each(|level| row[level] -= row[level - 1] / 3);
    }
    assert_everywhere(&swept, &wanted);
    for target in fresh_targets() {
        assert_eq!(launches(&target, &swept), 1, "on {target:?}");
    }
}

#[test]
fn a_plan_for_one_width_does_not_serve_another() {
    for target in fresh_cpu_targets() {
        for width in [9, 10, 30, 9, 33] {
            let elements = scrambled(ROWS * width);
            let a = Array::from_vec(elements.clone(), [ROWS, width]).unwrap();
            let (sums, places) = target.eval((a.sum(1), a.argmax(1))).unwrap();
            let rows = || elements.chunks(width);
            assert_eq!(sums.to_vec().unwrap(), rows().map(|row| row.iter().sum()).collect::<Vec<i32>>());
            let first_greatest = |row: &[i32]| row.iter().position_min_by_key(|&&it| -it).unwrap() as i32;
            assert_eq!(places.to_vec().unwrap(), rows().map(first_greatest).collect_vec());
        }
    }
}

#[test]
fn the_pieces_of_a_long_join_share_their_code_and_no_array_is_made_for_them() {
    let (count, rows, columns) = (40, 60, 50);
    let elements = scrambled(rows * columns);
    let a = Array::from_vec(elements.clone(), [rows, columns]).unwrap();
    let joined = concatenate((0..count).map(|piece| &a * (piece + 2)), 1);
    let pieces_of =
        |row: &[i32]| (0..count).flat_map(|piece| row.iter().map(move |it| it * (piece + 2))).collect_vec();
    let wanted = elements.chunks(columns).flat_map(pieces_of).collect_vec();
    for target in fresh_cpu_targets() {
        assert_eq!(target.eval(&joined).unwrap().to_vec().unwrap(), wanted);
        let stats = target.stats();
        assert!(
            stats.compiles < count as u64 / 4 && (stats.bytes_made as usize) < 2 * size_of_val(&wanted[..]),
            "{stats:?}"
        );
    }
}
