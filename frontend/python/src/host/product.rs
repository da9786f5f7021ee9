//! Products of small matrices and vectors.

use std::slice::from_raw_parts;

use fusewire::{Complex, DType, Result};

use super::loops::Arithmetic;
use super::reduce::{BLOCK, LANES, fold_lanes};
use super::{Elements, Packed, vectorised};
use crate::layout::Shape;

/// With more multiplications than this, a compiled kernel's blocking and threads are worth their start.
pub const MAX_WORK: usize = 1 << 19;
/// The longest chain of additions that docs/semantics.md allows.
const MAX_CHAIN: usize = 4096;

#[derive(Clone, Copy)]
struct Matrix {
    start: *mut u8,
    rows: usize,
    columns: usize,
    down: isize,
    across: isize,
}

impl Matrix {
    /// A vector is a row.
    fn new(elements: Elements) -> Matrix {
        let (start, last) = (elements.start(), elements.axes[elements.axes.len() - 1]);
        let (rows, down) = if let [first, _] = elements.axes { (first.extent, first.stride) } else { (1, 0) };
        Matrix { start, rows, columns: last.extent, down, across: last.stride }
    }

    fn transposed(self) -> Matrix {
        Matrix { rows: self.columns, columns: self.rows, down: self.across, across: self.down, ..self }
    }

    fn has_packed_rows(self) -> bool {
        self.across == 1 || self.columns == 1
    }

    #[inline(always)]
    fn at<T>(self, row: usize, column: usize) -> *const T {
        self.start.cast::<T>().wrapping_offset(row as isize * self.down + column as isize * self.across)
    }
}

#[inline(always)]
fn dot<T: Arithmetic>(a: &[T], b: &[T]) -> T {
    let mut total = T::default();
    for (a, b) in a.chunks(LANES * BLOCK).zip(b.chunks(LANES * BLOCK)) {
        let ((chunks, rest), (other_chunks, other_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
        if !chunks.is_empty() {
            let mut lanes = [T::default(); LANES];
            for (a, b) in chunks.iter().zip(other_chunks) {
                for lane in 0..LANES {
                    lanes[lane] = lanes[lane].plus(a[lane].times(b[lane]));
                }
            }
            total = total.plus(fold_lanes(lanes, T::plus));
        }
        total = rest.iter().zip(other_rest).fold(total, |total, (a, b)| total.plus(a.times(*b)));
    }
    total
}

/// Each row of `a` times the only row of `b`.
///
/// # Safety
/// Both must be of `T`, with packed rows of one length, and the result must have room.
#[inline(always)]
unsafe fn dot_rows<T: Arithmetic>(result: *mut u8, a: Matrix, b: Matrix) {
    for row in 0..a.rows {
        // SAFETY: the caller's promise.
        unsafe {
            *result.cast::<T>().add(row) =
                dot(from_raw_parts(a.at(row, 0), a.columns), from_raw_parts(b.at(0, 0), a.columns));
        }
    }
}

/// Fills strips of `WIDTH` columns of a row of the result for as long as they fit, and gives the next column.
///
/// # Safety
/// As for [`combine_rows`].
#[inline(always)]
unsafe fn strips<T: Arithmetic, const WIDTH: usize>(
    result: *mut T,
    a: Matrix,
    b: Matrix,
    row: usize,
    mut column: usize,
) -> usize {
    while column + WIDTH <= b.columns {
        let mut totals = [T::default(); WIDTH];
        // SAFETY: the strip lies within the packed rows of `b` and of the result.
        unsafe {
            for k in 0..a.columns {
                let (factor, terms) = (*a.at::<T>(row, k), &*b.at::<T>(k, column).cast::<[T; WIDTH]>());
                for lane in 0..WIDTH {
                    totals[lane] = totals[lane].plus(factor.times(terms[lane]));
                }
            }
            *result.add(row * b.columns + column).cast() = totals;
        }
        column += WIDTH;
    }
    column
}

/// Each row of the result as a sum of the rows of `b`.
///
/// # Safety
/// Both must be of `T` and have shapes that multiply, `b` must have packed rows, and the result must have room.
#[inline(always)]
unsafe fn combine_rows<T: Arithmetic>(result: *mut u8, a: Matrix, b: Matrix) {
    for row in 0..a.rows {
        // SAFETY: the caller's promise.
        unsafe {
            let column = strips::<T, 32>(result.cast(), a, b, row, 0);
            let column = strips::<T, 8>(result.cast(), a, b, row, column);
            let column = strips::<T, 4>(result.cast(), a, b, row, column);
            strips::<T, 1>(result.cast(), a, b, row, column);
        }
    }
}

/// The product's shape, if it is one that [`multiply`] takes.
pub fn shape(a: &[usize], b: &[usize], dtype: DType) -> Option<Shape> {
    let (rows, &[len]) = a.split_at_checked(a.len().checked_sub(1)?)? else { return None };
    let (&other_len, columns) = b.split_first()?;
    let shape: Shape = rows.iter().chain(columns).copied().collect();
    let count = crate::layout::count(shape.iter().copied());
    let work = count.saturating_mul(len).saturating_mul(if dtype.is_complex() { 4 } else { 1 });
    let is_small = (1..=super::SMALL).contains(&count) && work <= MAX_WORK;
    let is_accurate = len <= MAX_CHAIN || columns.is_empty();
    let has_loop = matches!(dtype, DType::F64 | DType::F32 | DType::I64 | DType::C128 | DType::C64);
    (a.len() <= 2 && b.len() <= 2 && len == other_len && is_small && is_accurate && has_loop).then_some(shape)
}

/// # Safety
/// The operands must have one type, and the shape must be the one that [`shape`] gave for them.
pub unsafe fn multiply(a: Elements, b: Elements, shape: &[usize]) -> Result<Packed> {
    macro_rules! typed {
        ($how:ident) => {
            match a.dtype {
                DType::F64 => vectorised!(|result: *mut u8, a: Matrix, b: Matrix| $how::<f64>(result, a, b)),
                DType::F32 => vectorised!(|result: *mut u8, a: Matrix, b: Matrix| $how::<f32>(result, a, b)),
                DType::C128 => {
                    vectorised!(|result: *mut u8, a: Matrix, b: Matrix| $how::<Complex<f64>>(result, a, b))
                }
                DType::C64 => {
                    vectorised!(|result: *mut u8, a: Matrix, b: Matrix| $how::<Complex<f32>>(result, a, b))
                }
                _ => vectorised!(|result: *mut u8, a: Matrix, b: Matrix| $how::<i64>(result, a, b)),
            }
        };
    }
    fn with_packed_rows<'a>(x: Elements<'a>, spare: &'a mut Option<Packed>) -> Result<Matrix> {
        Ok(Matrix::new(if Matrix::new(x).has_packed_rows() { x } else { x.pack(x.dtype, spare)? }))
    }
    let (result, mut spare, mut other_spare) = (Packed::new(a.dtype, shape)?, None, None);
    let left = Matrix::new(a);
    let (run, first, second) = if b.axes.len() == 2 {
        (typed!(combine_rows), left, with_packed_rows(b, &mut spare)?)
    } else if left.down == 1 && left.rows > 1 && left.columns <= MAX_CHAIN {
        (typed!(combine_rows), Matrix::new(b), left.transposed())
    } else {
        (typed!(dot_rows), with_packed_rows(a, &mut spare)?, with_packed_rows(b, &mut other_spare)?)
    };
    // SAFETY: the shapes multiply to that of the result, and the rows that must be packed are.
    unsafe { run(result.memory.start(), first, second) };
    Ok(result)
}
