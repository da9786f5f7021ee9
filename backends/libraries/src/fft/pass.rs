//! The complex transform of every line along one axis.

use num_complex::Complex;
use rustfft::FftDirection;

use super::columns::Columns;
use super::lines::{Layout, map_lines};
use super::row::Row;
use super::{Real, Root, in_pieces};

pub enum Pass<T: Real> {
    Columns(Columns<T>),
    Rows(Layout, Box<Row<T>>),
}

impl<T: Real> Pass<T> {
    pub fn new(layout: Layout, lines: usize, direction: FftDirection, root: Root) -> Pass<T> {
        if let Some(columns) = Columns::new(layout, lines, direction, root) {
            return Pass::Columns(columns);
        }
        Pass::Rows(layout, Box::new(Row::new(layout.len, direction, root)))
    }

    /// Without an input it works in place.
    pub fn run(&self, input: Option<&[Complex<T>]>, output: &mut [Complex<T>], scale: f64) {
        let (layout, row) = match self {
            Pass::Columns(columns) => return columns.run(input, output, scale),
            Pass::Rows(layout, row) => (*layout, row),
        };
        map_lines((input, layout), (output, layout), row.scratch_len(), |_, line, result, scratch| {
            row.run(line, result, scratch);
            if scale != 1.0 {
                in_pieces(result, |_, piece| {
                    piece.iter_mut().for_each(|value| *value = *value * T::rounded(scale))
                });
            }
        });
    }
}
