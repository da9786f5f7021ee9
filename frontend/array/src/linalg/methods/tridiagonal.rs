//! Elimination with partial pivoting in a tridiagonal matrix, as in LAPACK's `gtsv`. A work-item has one right-hand side.

use fusewire_runtime::Result;

use super::pivots::weight;
use super::team::Cells;
use super::{constant, described, number, zero_edge};
use crate::{Array, DynArray, Edge, cond, parallel_for_each};

/// Takes the three diagonals as `[count, length]`. Gives the solutions, and whether each matrix is regular.
pub fn solve([below, diagonal, above]: &[DynArray; 3], b: &DynArray) -> Result<(DynArray, Array<bool>)> {
    let ([count, side, columns], dtype) = described(b)?;
    let (systems, zero) = (count * columns, constant(dtype, 0.0));
    // Each row of the upper factor over its pivot: two elements, and the right-hand side.
    let (upper, is_regular) = parallel_for_each([systems], |item| {
        let [system] = item.global();
        let (matrix, column) = (&system / number(columns), &system % number(columns));
        let read = |band: &DynArray, at: &Array<i32>| band.gather((&matrix, at), zero_edge(dtype));
        let side_at = |row: &Array<i32>| b.gather((&matrix, row, &column), zero_edge(dtype));
        let (write, upper) = Cells::output(item, dtype, [3, side, systems]);
        let top = Array::constant(0);
        let first = ([read(diagonal, &top), read(above, &top), side_at(&top)], true);
        let (_, is_regular) = item.repeat(number(side), first, |row, ([head, second, right], is_regular)| {
            let own = [head.clone(), second.clone(), zero.clone(), right.clone()];
            let next =
                [read(below, row), read(diagonal, &(row + 1)), read(above, &(row + 1)), side_at(&(row + 1))];
            let swaps = weight(&next[0]).gt(weight(head));
            let pivot: [DynArray; 4] = std::array::from_fn(|k| cond(&swaps, &next[k], &own[k]));
            let other: [DynArray; 4] = std::array::from_fn(|k| cond(&swaps, &own[k], &next[k]));
            for (part, element) in (0..).zip(&pivot[1..]) {
                write(&[Array::constant(part), row.clone(), system.clone()], &(element / &pivot[0]));
            }
            let factor = &other[0] / &pivot[0];
            ([1, 2, 3].map(|k| &other[k] - &factor * &pivot[k]), is_regular & pivot[0].ne(&zero))
        });
        let flags = item.output::<i32>([systems]);
        flags.store(&system, is_regular.cast::<i32>());
        (upper, flags)
    });
    let x = parallel_for_each([systems], |item| {
        let ([system], (write, x)) = (item.global(), Cells::output(item, dtype, [side, systems]));
        let _ = item.repeat(number(side), [&zero, &zero], |trip, [next, after]| {
            let row = number(side - 1) - trip;
            let [first, second, right] =
                [0, 1, 2].map(|part: i32| upper.gather((part, &row, &system), Edge::Clamp));
            let solved = right - second * after - first * next;
            write(&[row, system.clone()], &solved);
            [solved, next.clone()]
        });
        x
    });
    Ok((
        x.reshape([side, count, columns]).permute([1, 0, 2]),
        is_regular.section(0, 0, count, columns as isize).cast(),
    ))
}
