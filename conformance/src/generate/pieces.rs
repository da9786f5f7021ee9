//! Idioms that take arrays apart and put them together: by components, by long joins, and by sums into windows.

use fusewire::{Array, DynArray, Edge, concatenate, cond, repeat, stack};
use itertools::Itertools;

use super::Generator;

/// A few steps that pick, assign and combine along a narrow last axis.
pub(super) fn components(g: &mut Generator) -> Option<DynArray> {
    let (dtype, width) = (g.working_type(), g.pick(&[2, 3, 4, 5, 7, 9, 12, 20]));
    let [rows, columns] = g.sides(20 * width);
    let (shape, plane) = ([rows, columns, width], [rows, columns]);
    let mut a = g.tame(dtype, &shape);
    for _ in 0..=g.below(3) {
        a = g.touch(a, dtype, &shape);
        let column = |a: &DynArray, number: usize| a.index_axis(-1, number % width);
        a = match g.below(8) {
            0 => (1..width).fold(a, |a, number| {
                let combined = column(&a, number).maximum(column(&a, number - 1));
                a.update_at([0, 0, number], &[1; 3], &combined.insert_axis(-1))
            }),
            1 => {
                let moved = (0..width)
                    .map(|number| column(&a, number + 1).shift([number as isize % 3 - 1, 1], Edge::Wrap));
                stack(moved.collect_vec(), -1)
            }
            2 => &a - a.max(-1).insert_axis(-1),
            3 => {
                let cut = 1 + g.below(width - 1);
                concatenate(&[a.slice(-1, cut as isize..), a.slice(-1, ..cut as isize)], -1)
            }
            4 => cond(Array::<i32>::positions([width], 0).eq(a.argmin(-1).insert_axis(-1)), -&a, &a),
            5 => a.take(-1, &((Array::<i32>::positions([width], 0) * 2) % width as i32), Edge::Clamp),
            6 => {
                g.expose(&(&a * column(&a, 1).insert_axis(-1)).sum(1));
                a
            }
            _ => {
                let weights = g.tame(dtype, &plane).insert_axis(-1);
                g.expose(&(&a * weights).sum(-1));
                a.reverse(-1)
            }
        };
    }
    Some(a)
}

pub(super) fn long_join(g: &mut Generator) -> Option<DynArray> {
    let (dtype, count, axis) = (g.working_type(), g.pick(&[3, 5, 6, 11]), g.below(2));
    let sides: [usize; 2] = g.sides(20 * count);
    let pieces = (0..count).map(|_| {
        let mut shape = sides;
        shape[axis] = g.pick(&[sides[axis], sides[axis], sides[axis] / 2, 1]);
        let piece = g.tame(dtype, &shape);
        g.touch(piece, dtype, &shape)
    });
    Some(concatenate(pieces, axis as isize))
}

/// Each trip combines a row of its state with other values, which may come from that state too, and keeps a record.
pub(super) fn accumulations(g: &mut Generator) -> Option<DynArray> {
    let (dtype, shape @ [rows, columns]) = (g.working_type(), g.sides(100));
    (rows > 3 && columns > 1).then_some(())?;
    let start = (g.tame(dtype, &shape), g.tame(dtype, &shape));
    let (added, lag, zero) = (g.tame(dtype, &[1, columns]), g.below(2) as i32, Array::<i32>::constant(0));
    let (state, record) = repeat(3, start, |trip, (state, record)| {
        let row = state.window((trip + lag, &zero), [1, columns]).maximum(&added);
        let next = state.update((trip, &zero), &[1, 1], &row);
        let part = next.section(0, 2, 1, 1).section(1, 0, columns / 2, 2).minimum(added.section(
            1,
            0,
            columns / 2,
            1,
        ));
        (next.update_at([2, 0], &[1, 2], &part), record.update((trip, &zero), &[1, 1], &(&added * &added)))
    });
    g.expose(&record);
    Some(state)
}
