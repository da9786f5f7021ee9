//! Factors a tall, narrow panel with partial pivoting.
//!
//! Each column needs its largest element among all rows, and no group may wait for another. So one group takes the
//! whole panel, in its work-items' registers, which hold far more than its shared memory. Rows stay where they are,
//! and only their positions are exchanged until the end.

use fusewire_ir::{DType, Family};
use fusewire_runtime::Result;
use itertools::Itertools;

use super::layout::block_side;
use super::team::Cells;
use super::{column_numbers, constant, described, number, picked, reordered, row_numbers, strip, zero_edge};
use crate::linalg::elements::is_complex;
use crate::routine::Site;
use crate::{Array, DynArray, Edge, Extent, WorkItem, cond, parallel_for_each};

/// The largest group that leaves each work-item registers for this many bytes of the panel.
const MAX_GROUP: usize = 512;
const BYTES_PER_ITEM: usize = 256;

/// The kernel is unrolled, so these bound its length.
const MAX_WIDTH: usize = 8;
const MAX_ROWS_PER_ITEM: usize = 16;

/// A work-item compares this many candidates at each level of the search for a pivot.
const FAN_IN: usize = 8;

/// What pivots are chosen by, as in LAPACK. A NaN wins, so that it is not taken for a singular matrix.
pub fn weight(element: &DynArray) -> DynArray {
    let size = if is_complex(element) { element.re().abs() + element.im().abs() } else { element.abs() };
    cond(size.is_nan(), size.constant_like(f64::INFINITY), &size)
}

/// Under a pivot of zero there are only zeros, which stay.
pub fn multiplier(element: &DynArray, pivot: &DynArray) -> DynArray {
    element / cond(pivot.eq(pivot.constant_like(0.0)), pivot.constant_like(1.0), pivot)
}

/// A factored panel, the row that each of its rows came from, and an earlier order of rows moved in the same way.
type Factored = (DynArray, Array<i32>, Array<i32>);

/// How panels of some height are factored.
pub struct Panels {
    /// Their columns, a power of two. One column needs no kernel of its own, and may have any height.
    pub width: usize,
    group: usize,
}

/// A row that a work-item holds.
struct Held {
    origin: Array<i32>,
    position: Array<i32>,
    elements: Vec<DynArray>,
}

/// A row's weight and position.
type Candidate = (DynArray, Array<i32>);

fn better((most, position): Candidate, (weight, other): Candidate) -> Candidate {
    let wins = weight.gt(&most) | (weight.eq(&most) & other.lt(&position));
    (cond(&wins, weight, most), cond(wins, other, position))
}

impl Panels {
    pub fn new(site: &Site, rows: usize, dtype: DType) -> Panels {
        let limit = (site.capabilities.max_group_size as usize).min(MAX_GROUP);
        let group = rows.next_power_of_two().min(1 << limit.ilog2());
        let held = rows.div_ceil(group);
        // The panel's width decides the order of the updates.
        let fits = site.capabilities.family == Family::Gpu
            && !site.capabilities.reproducible
            && held <= MAX_ROWS_PER_ITEM;
        let most = MAX_WIDTH.min(block_side(site, dtype));
        let width = if fits { (BYTES_PER_ITEM / dtype.bytes() / held).clamp(1, most) } else { 1 };
        Panels { width: 1 << width.ilog2(), group }
    }

    /// Factors the panel of `a` whose first pivot goes at `[top, left]`. Rows above that stay as they are.
    pub fn factor(
        &self,
        a: &DynArray,
        [top, left]: &[Array<i32>; 2],
        order: &Array<i32>,
    ) -> Result<Factored> {
        let ([count, rows, _], dtype) = described(a)?;
        if self.width == 1 {
            return factor_column(&strip(a, 2, left, 1)?, top, order);
        }
        let extent = Extent::new([count, self.group]).tiled([1, self.group]);
        Ok(parallel_for_each(extent, |item| {
            let ([matrix, _], [_, member]) = (item.tile(), item.local());
            let hold = |k: usize| {
                let origin = &member + (k * self.group) as i32;
                let element = |j: usize| a.gather((&matrix, &origin, left + j as i32), zero_edge(dtype));
                Held { elements: (0..self.width).map(element).collect(), position: origin.clone(), origin }
            };
            let mut held = (0..rows.div_ceil(self.group)).map(hold).collect_vec();
            let shared =
                (&Search::new(item, self.group, dtype.real()), &Cells::shared(item, dtype, [self.width]));
            let step = |step: usize| eliminate(item, &mut held, (step, top + step as i32), shared);
            let exchanges = (0..self.width).map(step).collect_vec();
            let sources = move_rows(item, &mut held, (top, &exchanges), dtype);

            let (write, panel) = Cells::output(item, dtype, [count, rows, self.width]);
            let [moved, reordered] = [(); 2].map(|()| item.output::<i32>([count, rows]));
            for (Held { origin, elements, .. }, source) in held.iter().zip(sources) {
                for (column, element) in (0..).zip(elements) {
                    write(&[matrix.clone(), origin.clone(), Array::constant(column)], element);
                }
                moved.store((&matrix, origin), &source);
                reordered.store((&matrix, origin), order.gather((&matrix, source), Edge::Clamp));
            }
            (panel, moved, reordered)
        }))
    }
}

fn exchanged(position: &Array<i32>, [first, second]: &[Array<i32>; 2]) -> Array<i32> {
    cond(position.eq(first), second, cond(position.eq(second), first, position))
}

/// Passes the few rows that have changed position to their new holders, so that each work-item writes its own part of
/// the results, which then need no clearing. Gives the row that each now holds.
fn move_rows(
    item: &WorkItem<2>,
    held: &mut [Held],
    (top, exchanges): (&Array<i32>, &[[Array<i32>; 2]]),
    dtype: DType,
) -> Vec<Array<i32>> {
    let width = exchanges.len();
    let moving = Cells::shared(item, dtype, [2 * width, width]);
    // A row that moves either becomes a pivot, or has made way for one.
    let slot = |from: &Array<i32>, to: &Array<i32>| {
        cond((to - top).lt(width as i32), to - top, from - top + width as i32)
    };
    for Held { origin, position, elements } in held.iter() {
        item.when(origin.ne(position), || {
            for (column, element) in (0..).zip(elements) {
                (moving.store)(&[slot(origin, position), Array::constant(column)], element);
            }
        });
    }
    item.barrier();
    let receive = |Held { origin, elements, .. }: &mut Held| {
        let source = exchanges.iter().rev().fold(origin.clone(), |position, pair| exchanged(&position, pair));
        for (column, element) in (0..).zip(elements) {
            let sent = (moving.load)(&[slot(&source, origin), Array::constant(column)]);
            *element = cond(source.eq(&*origin), &*element, sent);
        }
        source
    };
    held.iter_mut().map(receive).collect()
}

/// Brings the pivot of column `step` to the position `target`, and eliminates under it. Gives the two positions
/// that it has exchanged.
fn eliminate(
    item: &WorkItem<2>,
    held: &mut [Held],
    (step, target): (usize, Array<i32>),
    (search, pivot_row): (&Search, &Cells),
) -> [Array<i32>; 2] {
    // Rows past the end hold zeros, so they lose to any real row, which comes before them.
    let candidates = held.iter().map(|row| {
        let own = weight(&row.elements[step]);
        (cond(row.position.ge(&target), &own, own.constant_like(-1.0)), row.position.clone())
    });
    let chosen =
        search.best(item, candidates.reduce(better).expect("a work-item holds a row")).maximum(&target);
    let columns = (step..held[0].elements.len()).map(|column| [Array::constant(column as i32)]).collect_vec();
    for row in held.iter() {
        item.when(row.position.eq(&chosen), || {
            columns
                .iter()
                .zip(&row.elements[step..])
                .for_each(|(at, element)| (pivot_row.store)(at, element));
        });
    }
    item.barrier();
    let pivots = columns.iter().map(|at| (pivot_row.load)(at)).collect_vec();
    let exchange = [target.clone(), chosen];
    for Held { position, elements, .. } in held {
        *position = exchanged(position, &exchange);
        let (is_below, factor) = (position.gt(&target), multiplier(&elements[step], &pivots[0]));
        for (element, pivot) in elements[step + 1..].iter_mut().zip(&pivots[1..]) {
            *element = cond(&is_below, &*element - &factor * pivot, &*element);
        }
        elements[step] = cond(is_below, factor, &elements[step]);
    }
    exchange
}

/// The shared arrays of a tree that finds a group's best candidate.
struct Search(Vec<Level>);

struct Level {
    candidates: usize,
    weights: Cells,
    positions: Cells,
}

impl Search {
    fn new(item: &WorkItem<2>, group: usize, real: DType) -> Search {
        let sizes = std::iter::successors(Some(group), |&size| (size > FAN_IN).then_some(size / FAN_IN));
        let level = |candidates| Level {
            candidates,
            weights: Cells::shared(item, real, [candidates]),
            positions: Cells::shared(item, DType::I32, [candidates]),
        };
        Search(sizes.map(level).collect())
    }

    /// The best position, in every work-item.
    fn best(&self, item: &WorkItem<2>, own: Candidate) -> Array<i32> {
        let [_, member] = item.local();
        self.0[0].store(&member, &own);
        item.barrier();
        for (level, next) in self.0.iter().tuple_windows() {
            item.when(member.lt(next.candidates as i32), || {
                next.store(&member, &level.best(|k| &member + (k * next.candidates) as i32));
            });
            item.barrier();
        }
        self.0[self.0.len() - 1].best(|k| Array::constant(k as i32)).1
    }
}

impl Level {
    fn store(&self, at: &Array<i32>, (weight, position): &Candidate) {
        (self.weights.store)(std::slice::from_ref(at), weight);
        (self.positions.store)(std::slice::from_ref(at), &position.to_dyn());
    }

    fn best(&self, place: impl Fn(usize) -> Array<i32>) -> Candidate {
        let load = |k| {
            let at = [place(k)];
            ((self.weights.load)(&at), (self.positions.load)(&at).typed())
        };
        (0..FAN_IN.min(self.candidates)).map(load).reduce(better).expect("a level has candidates")
    }
}

fn factor_column(column: &DynArray, top: &Array<i32>, order: &Array<i32>) -> Result<Factored> {
    let ([_, rows, _], dtype) = described(column)?;
    let weights = cond(row_numbers(rows).ge(top), weight(column), constant(dtype.real(), -1.0));
    let (chosen, row) = (weights.argmax(1), column_numbers(rows));
    let moved = cond(top.lt(number(rows)), exchanged(&row, &[top.clone(), chosen]), &row);
    let column = reordered(column, &moved)?;
    let factored = cond(row_numbers(rows).gt(top), multiplier(&column, &strip(&column, 1, top, 1)?), &column);
    Ok((factored, moved.clone(), picked(order, &moved)))
}
