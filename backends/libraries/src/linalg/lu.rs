//! Gaussian elimination with partial pivoting, by Toledo's recursion on halves of the columns.
//!
//! faer's own divides by a pivot of zero, which leaves a singular matrix without factors or a determinant.

use std::ops::Range;

use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::traits::math_utils::{abs1, from_f64, is_finite, is_nan, mul, recip, sub, zero};
use faer::{MatMut, Par};

use super::Entry;
use super::pieces::{solve_columns, subtract_product};
use super::triangular::enlarged;

/// This many columns are eliminated one by one, in a copy where each is contiguous.
const PANEL: usize = 8;

struct Elimination<'a, T> {
    elements: &'a mut [T],
    columns: usize,
    order: &'a mut [i32],
    panel: Vec<T>,
    par: Par,
}

pub(super) fn factor<T: Entry>(elements: &mut [T], columns: usize, order: &mut [i32], par: Par) {
    order.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
    let steps = order.len().min(columns);
    let mut elimination = Elimination { elements, columns, order, panel: Vec::new(), par };
    elimination.eliminate(0..steps);
    elimination.update(0..steps, columns);
}

impl<T: Entry> Elimination<'_, T> {
    fn eliminate(&mut self, columns: Range<usize>) {
        if columns.len() <= PANEL {
            return self.eliminate_panel(columns);
        }
        let middle = columns.start + (columns.len() / 2).next_multiple_of(PANEL);
        self.eliminate(columns.start..middle);
        self.update(columns.start..middle, columns.end);
        self.eliminate(middle..columns.end);
    }

    /// Brings the columns from the end of `done` to `end` up to date with those that are done.
    fn update(&mut self, done: Range<usize>, end: usize) {
        let all = MatMut::from_row_major_slice_mut(self.elements, self.order.len(), self.columns);
        let (triangle, mut upper, lower, rest) =
            all.get_mut(done.start.., done.start..end).split_at_mut(done.len(), done.len());
        solve_columns(upper.as_mut(), self.par, &|x| {
            solve_unit_lower_triangular_in_place(triangle.as_ref(), x, Par::Seq)
        });
        subtract_product(rest, lower.as_ref(), upper.as_ref(), self.par);
    }

    fn eliminate_panel(&mut self, columns: Range<usize>) {
        let (top, height) = (columns.start, self.order.len() - columns.start);
        self.panel.resize(height * columns.len(), zero());
        for (row, elements) in self.elements.chunks_exact(self.columns).skip(top).enumerate() {
            for (column, &element) in elements[columns.clone()].iter().enumerate() {
                self.panel[column * height + row] = element;
            }
        }
        for step in 0..columns.len() {
            let pivot = step + largest(&self.panel[step * height..][step..height]);
            self.panel.chunks_exact_mut(height).for_each(|column| column.swap(step, pivot));
            self.swap_rows(top + step, top + pivot);
            let (own, later) = self.panel[step * height..].split_at_mut(height);
            let (head, multipliers) = own.split_at_mut(step + 1);
            divide(multipliers, head[step]);
            for column in later.chunks_exact_mut(height) {
                let factor = column[step];
                for (element, multiplier) in column[step + 1..].iter_mut().zip(&*multipliers) {
                    *element = sub(element, &mul(multiplier, &factor));
                }
            }
        }
        for (row, elements) in self.elements.chunks_exact_mut(self.columns).skip(top).enumerate() {
            for (column, element) in elements[columns.clone()].iter_mut().enumerate() {
                *element = self.panel[column * height + row];
            }
        }
    }

    fn swap_rows(&mut self, upper: usize, lower: usize) {
        if upper < lower {
            self.order.swap(upper, lower);
            let (above, below) = self.elements.split_at_mut(lower * self.columns);
            above[upper * self.columns..][..self.columns].swap_with_slice(&mut below[..self.columns]);
        }
    }
}

/// The position of the first of the largest elements. A NaN wins, so that it is not taken for a singular matrix.
fn largest<T: Entry>(elements: &[T]) -> usize {
    let (mut position, mut most) = (0, zero());
    for (here, element) in elements.iter().enumerate() {
        let magnitude = abs1(element);
        if is_nan(&magnitude) {
            return here;
        }
        if magnitude > most {
            (position, most) = (here, magnitude);
        }
    }
    position
}

/// Divides by a pivot, unless it is zero, as all of its column then is.
fn divide<T: Entry>(elements: &mut [T], pivot: T) {
    if pivot == zero() {
        return;
    }
    let pivot = enlarged(elements, pivot);
    // A row that repeats the pivot's must cancel exactly, and a product with a reciprocal may not give 1.
    let (inverse, own): (T, T) = (recip(&pivot), from_f64(if is_finite(&pivot) { 1.0 } else { f64::NAN }));
    for element in elements {
        *element = if *element == pivot { own } else { mul(element, &inverse) };
    }
}
