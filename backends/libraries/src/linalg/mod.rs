//! Factorisations of batches of matrices. Every array is row-major, aligned for its elements, and not empty.

mod eig;
mod lu;
mod pieces;
mod qr;
mod spectral;
mod triangular;
mod tridiagonal;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::traits::math_utils::is_finite;
use faer::traits::{ComplexField, RealField};
use faer::{MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};
use rayon::prelude::*;

/// Below this many elements, a matrix is not worth sharing between threads.
const MIN_SHARED_ELEMENTS: usize = 128 * 128;

/// What one thread copies at a time.
const COPIED_BYTES: usize = 1 << 20;

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Field {
    F32,
    F64,
    C64,
    C128,
}

/// What is done to each matrix. A flag is one byte for each matrix, which is 1 if its method converged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Gives both factors in one matrix, and the original number of each row as an `i32`.
    Lu,
    /// Gives the lower factor from the lower triangle, or NaN throughout if that is not positive definite.
    Cholesky,
    /// Takes a triangle and right-hand sides, and gives the solutions.
    SolveTriangular {
        /// Whether the triangle is the lower one.
        is_lower: bool,
        /// Whether its diagonal is taken as ones.
        is_unit: bool,
    },
    /// Gives `Q` and `R`, whose sizes say whether they are complete. `Q` may be left out.
    Qr,
    /// From a finite lower triangle: a flag, the ascending eigenvalues and, if there is a third result, the vectors.
    Eigh,
    /// From a finite matrix that is not wide: a flag, the descending singular values and, if there are four results,
    /// the left vectors, in as many columns as fit, and the right vectors.
    Svd,
    /// From a finite matrix: a flag, the complex eigenvalues and, if there is a third result, the
    /// complex vectors.
    Eig,
    /// As [`Task::Eig`], with bits that depend only on the matrix. Each matrix takes one thread.
    ReproducibleEig,
}

/// `count` matrices of one shape and type.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Batch {
    pub field: Field,
    pub count: usize,
    pub rows: usize,
    pub columns: usize,
}

/// Does a task, in the current rayon pool. It panics if the operands and results are not as the task describes.
pub fn run(task: Task, batch: Batch, operands: &[&[u8]], results: &mut [&mut [u8]]) {
    let one = match batch.field {
        Field::F32 => run_one::<f32>,
        Field::F64 => run_one::<f64>,
        Field::C64 => run_one::<Complex32>,
        Field::C128 => run_one::<Complex64>,
    };
    let (elements, threads) = (batch.rows * batch.columns, rayon::current_num_threads());
    let bytes: usize = results.iter().map(|result| result.len()).sum();
    let is_large = (bytes / batch.count / 8).max(elements) >= MIN_SHARED_ELEMENTS;
    let par = if is_large && batch.count < threads { Par::rayon(threads) } else { Par::Seq };
    let mut pieces: Vec<&mut [u8]> = Vec::with_capacity(batch.count * results.len());
    let mut splitters: Vec<_> =
        results.iter_mut().map(|result| result.chunks_exact_mut(result.len() / batch.count)).collect();
    for _ in 0..batch.count {
        pieces.extend(splitters.iter_mut().flat_map(Iterator::next));
    }
    let least = (MIN_SHARED_ELEMENTS / 4 / elements).max(1);
    pieces.par_chunks_mut(splitters.len()).with_min_len(least).enumerate().for_each(|(number, results)| {
        let operand = |position: usize| {
            let length = operands[position].len() / batch.count;
            &operands[position][number * length..][..length]
        };
        one(task, batch, [operand(0), operand(operands.len() - 1)], results, par);
    });
}

/// The four types of element.
trait Entry: ComplexField<Real: RealField + Pod> + Pod + Send + Sync {}

impl<T: ComplexField<Real: RealField + Pod> + Pod + Send + Sync> Entry for T {}

fn run_one<T: Entry>(task: Task, batch: Batch, operands: [&[u8]; 2], results: &mut [&mut [u8]], par: Par) {
    let Batch { field, rows, columns, .. } = batch;
    let a = MatRef::<T>::from_row_major_slice(cast_slice(operands[0]), rows, columns);
    match (task, results) {
        (Task::Lu, [packed, order]) => {
            let pieces = packed.par_chunks_mut(COPIED_BYTES).zip(operands[0].par_chunks(COPIED_BYTES));
            pieces.for_each(|(to, from)| to.copy_from_slice(from));
            lu::factor::<T>(cast_slice_mut(packed), columns, cast_slice_mut(order), par);
        }
        (Task::Cholesky, [lower]) => {
            triangular::cholesky::<T>(cast_slice(operands[0]), cast_slice_mut(lower), rows, par)
        }
        (Task::SolveTriangular { is_lower, is_unit }, [solution]) => {
            solution.copy_from_slice(operands[1]);
            triangular::solve(a, (is_lower, is_unit), matrix(solution, rows), par);
        }
        (Task::Qr, [q @ .., r]) => {
            let height = r.len() / size_of::<T>() / columns;
            qr::factor(a, q.first_mut().map(|q| matrix(q, rows)), matrix(r, height), par);
        }
        (Task::Eigh, [flag, values, vectors @ ..]) => {
            let vectors = vectors.first_mut().map(|vectors| matrix(vectors, rows));
            flag[0] = spectral::eigh(a, cast_slice_mut(values), vectors, par).into();
        }
        (Task::Svd, [flag, values, vectors @ ..]) => {
            let vectors =
                if let [u, v] = vectors { Some([matrix(u, rows), matrix(v, columns)]) } else { None };
            flag[0] = spectral::svd(a, cast_slice_mut(values), vectors, par).into();
        }
        (Task::Eig | Task::ReproducibleEig, [flag, values, vectors @ ..]) => {
            let vectors = vectors.first_mut().map(|vectors| &mut **vectors);
            let method = if task == Task::Eig { eig::Method::Fast(par) } else { eig::Method::Reproducible };
            flag[0] = eig::eig(method, field, operands[0], values, vectors).into();
        }
        (task, results) => unreachable!("{task:?} does not give {} results", results.len()),
    }
}

fn matrix<T: Entry>(bytes: &mut [u8], rows: usize) -> MatMut<'_, T> {
    let elements: &mut [T] = cast_slice_mut(bytes);
    let columns = elements.len() / rows;
    MatMut::from_row_major_slice_mut(elements, rows, columns)
}

fn are_finite<T: Entry>(elements: MatRef<'_, T>) -> bool {
    elements.col_iter().all(|column| column.iter().all(is_finite))
}

/// Copies in squares, so that a change between row-major and column-major stays in the cache.
fn copy<T: Entry>(from: MatRef<'_, T>, mut to: MatMut<'_, T>) {
    const SIDE: usize = 32;
    for top in (0..from.nrows()).step_by(SIDE) {
        for left in (0..from.ncols()).step_by(SIDE) {
            let (rows, columns) = (SIDE.min(from.nrows() - top), SIDE.min(from.ncols() - left));
            let square = from.submatrix(top, left, rows, columns);
            to.as_mut().submatrix_mut(top, left, rows, columns).copy_from(square);
        }
    }
}
