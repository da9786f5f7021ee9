//! The derivatives and batches of the routines.
//!
//! The formulas are from differentiating each factorisation's equation, as in Giles, "An extended collection of matrix
//! derivative results", and for the SVD in Townsend, "Differentiating the Singular Value Decomposition". No rule checks its
//! matrices: where there is no derivative, as for a repeated eigenvalue's vectors, it gives infinities or NaN.

use fusewire_ir::DType;
use fusewire_ir::graph::{Callee, Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::elements::{Limits, adjoint, as_real, divided, is_complex, peak};
use super::{diagonal, matrix_transpose as transposed, routines};
use crate::routine::{Routine, Rules};
use crate::transform::shapes::{are_equal, emit, positions, resized, size, total, typical};
use crate::transform::{Batch, Change, Step, or_zeros, read_inside, unsupported};
use crate::{Array, DynArray, Edge, cond};

pub(super) const LU: Rules = Rules { tangents: lu, adjoint: None, batch };
pub(super) const CHOLESKY: Rules = Rules { tangents: cholesky, adjoint: None, batch };
pub(super) const QR: Rules = Rules { tangents: qr, adjoint: None, batch };
pub(super) const SOLVE: Rules = Rules { tangents: solution, adjoint: Some(solution_adjoint), batch };
pub(super) const EIGH: Rules = Rules { tangents: eigh, adjoint: None, batch };
pub(super) const EIG: Rules = Rules { tangents: eig, adjoint: None, batch };
pub(super) const SVD: Rules = Rules { tangents: svd, adjoint: None, batch };

/// The batch is one more of the leading axes. A matrix that all lanes share is still factored once.
fn batch(batch: &Batch, callee: &Callee) -> Option<Result<Vec<DynArray>>> {
    let rank = if batch.operands.len() == 1 { 0 } else { batch.node.shape().len() };
    let operands = batch.operands.iter().map(|operand| operand.aligned(rank)).collect_vec();
    Some(batch.emit(Operation::Call(callee.clone()), &operands))
}

fn call(
    routine: &Routine,
    options: &[i64],
    operands: &[DynArray],
    types: Vec<Type>,
) -> Result<Vec<DynArray>> {
    emit(Operation::Call(Callee { name: routine.name.into(), options: options.to_vec() }), operands, types)
}

/// The leading axes, the rows and the columns.
fn split(a: &DynArray) -> Result<(&[Expr], &Expr, &Expr)> {
    let (batch, last) = a.extents()?.split_at(a.rank()? - 2);
    Ok((batch, &last[0], &last[1]))
}

/// The right-hand sides have the whole batch.
fn solved(routine: &Routine, options: &[i64], matrices: &[DynArray], sides: &DynArray) -> Result<DynArray> {
    let flags = Type { dtype: DType::Bool, shape: split(sides)?.0.to_vec() };
    let operands = [matrices, std::slice::from_ref(sides)].concat();
    Ok(call(routine, options, &operands, vec![sides.ty()?.clone(), flags])?.remove(0))
}

/// `lower⁻¹ · sides`.
fn after_lower(lower: &DynArray, is_unit: bool, sides: &DynArray) -> Result<DynArray> {
    solved(&routines::SOLVE_TRIANGULAR, &[1, is_unit.into()], std::slice::from_ref(lower), sides)
}

/// `rows · upper⁻¹`.
fn before_upper(rows: &DynArray, upper: &DynArray) -> Result<DynArray> {
    Ok(transposed(&after_lower(&transposed(upper), false, &transposed(rows))?))
}

/// Each element's row less its column.
fn depth(a: &DynArray) -> Result<DynArray> {
    let shape = &a.extents()?[a.rank()? - 2..];
    Ok(positions(0, shape).cast_to(DType::I32) - positions(1, shape).cast_to(DType::I32))
}

fn below(a: &DynArray) -> Result<DynArray> {
    depth(a).map(|depth| a.only_where(&depth.gt(depth.zero())))
}

fn not_below(a: &DynArray) -> Result<DynArray> {
    depth(a).map(|depth| a.only_where(&depth.le(depth.zero())))
}

fn on_diagonal(a: &DynArray) -> Result<DynArray> {
    depth(a).map(|depth| a.only_where(&depth.eq(depth.zero())))
}

/// Cut, or padded with zeros, to so many rows and columns.
fn sized(a: &DynArray, rows: &Expr, columns: &Expr) -> Result<DynArray> {
    let shape = [split(a)?.0, &[rows.clone(), columns.clone()]].concat();
    read_inside(a, &index::axes(shape.len()), &shape, 1.into())
}

fn half(a: DynArray) -> DynArray {
    a.scale(a.re().constant_like(0.5))
}

/// The change of the Hermitian matrix that a lower triangle stands for. A matrix that is Hermitian itself is taken to stay
/// so, as in JAX and PyTorch, and its gradient is then Hermitian too. Otherwise its upper triangle has no effect.
fn hermitian_change(a: &DynArray, change: &Change) -> Result<DynArray> {
    let (change, size) = (or_zeros(change, a), peak(a, [-2, -1]));
    let tolerance = size.constant_like(Limits::of(a.dtype()?).epsilon.sqrt());
    let is_hermitian = peak(&(a - adjoint(a)), [-2, -1]).le(size * tolerance).insert_axis(-1).insert_axis(-1);
    let one_side = cond(is_hermitian, half(change.clone()), below(&change)? + half(on_diagonal(&change)?));
    Ok(adjoint(&one_side) + one_side)
}

/// The last pivot of a square matrix divides nothing, so a determinant has its derivative where only that is zero.
fn lu(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    let (packed, (_, rows, columns)) = (&step.results[0], split(&step.results[0])?);
    let (steps, upper) = (&rows.at_most(columns), not_below(packed)?);
    let change = or_zeros(&tangents[0], packed).take_along(-2, &step.results[1].insert_axis(-1), Edge::Clamp);
    let lower = sized(&below(packed)?, rows, rows)?;
    let reduced = after_lower(&lower, true, &change)?;
    let is_last = positions(0, &[steps.clone(), 1.into()]).cast::<i32>().eq(size(rows - 1).to_array::<i32>());
    let pivots = cond(is_last, packed.constant_like(1.0), sized(&upper, steps, steps)?);
    let mixing = below(&before_upper(&sized(&reduced, rows, steps)?, &pivots)?)?;
    let of_lower = sized(&(lower.matmul(&mixing) + &mixing), rows, columns)?;
    Ok(vec![Some(of_lower + not_below(&(reduced - mixing.matmul(&sized(&upper, steps, columns)?)))?), None])
}

fn cholesky(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    let (lower, change) = (&step.results[0], hermitian_change(&step.operands[0], &tangents[0])?);
    let inner = before_upper(&after_lower(lower, false, &change)?, &adjoint(lower))?;
    Ok(vec![Some(lower.matmul(&(below(&inner)? + half(on_diagonal(&inner)?))))])
}

/// For the vectors that make a basis complete, which may turn freely among themselves.
fn refuse_extra_vectors(name: &str, count: &Expr, steps: &Expr) -> Result<()> {
    if are_equal(count, steps) || typical(count) == typical(steps) {
        return Ok(());
    }
    Err(unsupported(format!(
        "the complete `{name}` of an oblong matrix has no derivative; take the reduced one"
    )))
}

fn qr(step: &Step, tangents: &[Change], wanted: &[bool]) -> Result<Vec<Change>> {
    let ((_, rows, columns), change) = (split(&step.operands[0])?, or_zeros(&tangents[0], &step.operands[0]));
    let (steps, inner) = (&rows.at_most(columns), split(&step.results[0])?.2);
    if wanted[0] {
        refuse_extra_vectors("qr", inner, steps)?;
    }
    let (q, r) = (sized(&step.results[0], rows, steps)?, sized(&step.results[1], steps, columns)?);
    let over_r = before_upper(&sized(&change, rows, steps)?, &sized(&r, steps, steps)?)?;
    let within = adjoint(&q).matmul(&over_r);
    let mut turn = below(&within)? - adjoint(&below(&within)?);
    if is_complex(&turn) {
        turn += on_diagonal(&(&within - as_real(&within)))?;
    }
    let of_r = not_below(&(adjoint(&q).matmul(&change) - turn.matmul(&r)))?;
    let of_q = (q.matmul(&(turn - within)) + over_r).spread_like(&step.results[0]);
    Ok(vec![wanted[0].then_some(of_q), Some(sized(&of_r, inner, columns)?)])
}

/// The part of a matrix that a solver reads.
fn read_part(step: &Step, a: DynArray) -> Result<DynArray> {
    let &[is_lower, is_unit] = step.options() else { return Ok(a) };
    let depth = depth(&a).map(|depth| if is_lower == 1 { depth } else { -depth })?;
    Ok(a.only_where(&depth.ge(depth.constant_like(is_unit as f64))))
}

/// The row and the column of element 0 of each of a tridiagonal matrix's bands.
const BANDS: [[i64; 2]; 3] = [[1, 0], [0, 0], [0, 1]];

/// Row `i` of the result is row `i + offset` of a matrix, or zeros.
fn rows_from(a: &DynArray, offset: i64, count: &Expr) -> Result<DynArray> {
    let axis = a.rank()? - 2;
    let indices = resized(&index::axes(axis + 2), axis, Expr::axis(axis) + offset);
    read_inside(a, &indices, &resized(a.extents()?, axis, count), 1.into())
}

/// For each of the solvers: `a · dx = db - da · x`.
fn solution(step: &Step, tangents: &[Change], _: &[bool]) -> Result<Vec<Change>> {
    let (x, count) = (&step.results[0], step.operands.len() - 1);
    let mut terms = vec![tangents[count].clone()];
    for (change, matrix, [row, column]) in izip!(tangents, &step.operands[..count], BANDS) {
        let Some(change) = change.as_ref().map(|change| change.spread_like(matrix)) else { continue };
        terms.push(Some(-match count {
            1 => read_part(step, change)?.matmul(x),
            _ => rows_from(
                &(transposed(&change) * rows_from(x, column, split(matrix)?.2)?),
                -row,
                split(x)?.1,
            )?,
        }));
    }
    let operands = [&step.operands[..count], &[or_zeros(&total(terms), x)]].concat();
    Ok(vec![Some(step.again(&operands)?.remove(0)), None])
}

fn solution_adjoint(step: &Step, place: usize, cotangent: &DynArray) -> Result<DynArray> {
    let (x, own, count) = (&step.results[0], &step.operands[place], step.operands.len() - 1);
    let sides = match (&step.operands[..count], step.options()) {
        ([a], &[is_lower, is_unit]) => {
            solved(&routines::SOLVE_TRIANGULAR, &[1 - is_lower, is_unit], &[transposed(a)], cotangent)
        }
        ([a], _) => solved(&routines::SOLVE, &[], &[transposed(a)], cotangent),
        (bands, _) => {
            solved(&routines::SOLVE_TRIDIAGONAL, &[], &bands.iter().rev().cloned().collect_vec(), cotangent)
        }
    }?;
    let found = match count {
        _ if place == count => sides,
        1 => -read_part(step, sides.matmul(&transposed(x)))?,
        _ => {
            let ([row, column], length) = (BANDS[place], split(own)?.2);
            -transposed(&(rows_from(&sides, row, length)? * rows_from(x, column, length)?).sum_keepdims(-1))
        }
    };
    found.summed(found.extents()?, own.extents()?)
}

/// The results of a spectral routine, with its vectors even if they were not asked for.
fn with_vectors(
    step: &Step,
    routine: &Routine,
    options: &[i64],
    vectors: Vec<Type>,
) -> Result<Vec<DynArray>> {
    if step.options() == options {
        return Ok(step.results.clone());
    }
    let types =
        step.results[..3].iter().map(|result| result.ty().cloned()).chain(vectors.into_iter().map(Ok));
    call(routine, options, &step.operands, types.try_collect()?)
}

/// Divides element `[i, j]` by `values[j] - values[i]`, and clears the diagonal.
fn over_gaps(a: &DynArray, values: &DynArray) -> Result<DynArray> {
    let gaps = values.insert_axis(-2) - values.insert_axis(-1);
    let is_apart: Array<bool> = depth(a).map(|depth| depth.ne(depth.zero()))?;
    let gaps = cond(&is_apart, &gaps, gaps.constant_like(1.0));
    let quotient = |a: &DynArray| if is_complex(&gaps) { a / &gaps } else { divided(a, &gaps) };
    Ok(quotient(a).only_where(&is_apart))
}

fn eigh(step: &Step, tangents: &[Change], wanted: &[bool]) -> Result<Vec<Change>> {
    let (a, change) = (&step.operands[0], hermitian_change(&step.operands[0], &tangents[0])?);
    let results = with_vectors(step, &routines::EIGH, &[1], vec![a.ty()?.clone()])?;
    let (values, vectors) = (&results[2], &results[3]);
    let moved = change.matmul(vectors);
    let mut found = vec![None, None, Some((vectors.conj() * &moved).sum(-2).re())];
    if wanted.get(3) == Some(&true) {
        found.push(Some(vectors.matmul(&over_gaps(&adjoint(vectors).matmul(&moved), values)?)));
    }
    found.resize(wanted.len(), None);
    Ok(found)
}

fn eig(step: &Step, tangents: &[Change], wanted: &[bool]) -> Result<Vec<Change>> {
    let a = &step.operands[0];
    let ty = Type { dtype: a.dtype()?.complex(), ..a.ty()?.clone() };
    let results = with_vectors(step, &routines::EIG, &[1], vec![ty])?;
    let (values, vectors) = (&results[2], &results[3]);
    let moved = or_zeros(&tangents[0], a).to_complex().matmul(vectors);
    let inner = solved(&routines::SOLVE, &[], std::slice::from_ref(vectors), &moved)?;
    let mut found = vec![None, None, Some(diagonal(&inner, 0))];
    if wanted.get(3) == Some(&true) {
        // The vectors keep their length of 1.
        let free = vectors.matmul(&over_gaps(&inner, values)?);
        found.push(Some(&free - vectors * (vectors.conj() * &free).sum_keepdims(-2)));
    }
    found.resize(wanted.len(), None);
    Ok(found)
}

fn svd(step: &Step, tangents: &[Change], wanted: &[bool]) -> Result<Vec<Change>> {
    let (a, change) = (&step.operands[0], or_zeros(&tangents[0], &step.operands[0]));
    let ((batch, rows, columns), dtype) = (split(a)?, a.dtype()?);
    let steps = &step.results[2].extents()?[batch.len()];
    let ty = |extents: [&Expr; 2]| Type { dtype, shape: batch.iter().chain(extents).cloned().collect() };
    // Complete vectors have no derivative, which the values' second one would need.
    let keeps_vectors = are_equal(rows, columns) || wanted.iter().skip(3).any(|&is_wanted| is_wanted);
    let results = match step.options() {
        [1, _] if keeps_vectors => step.results.clone(),
        _ => with_vectors(step, &routines::SVD, &[1, 0], vec![ty([rows, steps]), ty([steps, columns])])?,
    };
    let (values, u, v) =
        (&results[2], sized(&results[3], rows, steps)?, adjoint(&sized(&results[4], steps, columns)?));
    let moved = change.matmul(&v);
    let mut found = vec![None, None, Some((u.conj() * &moved).sum(-2).re())];
    found.resize(wanted.len(), None);
    let (inner, across, squares) = (adjoint(&u).matmul(&moved), values.insert_axis(-2), values * values);
    let over_values =
        |a: &DynArray| divided(a, &cond(across.eq(across.zero()), across.constant_like(1.0), &across));
    let turn = |inner: DynArray| {
        let scaled = inner.scale(&across);
        over_gaps(&(adjoint(&scaled) + scaled), &squares)
    };
    if wanted.get(3) == Some(&true) {
        refuse_extra_vectors("svd", split(&results[3])?.2, steps)?;
        let phases = over_values(&on_diagonal(&(&inner - as_real(&inner)))?);
        let outside = (!are_equal(rows, steps)).then(|| over_values(&(&moved - u.matmul(&inner))));
        found[3] = total([Some(u.matmul(&(turn(inner.clone())? + phases))), outside]);
    }
    if wanted.get(4) == Some(&true) {
        refuse_extra_vectors("svd", split(&results[4])?.1, steps)?;
        let outside = || over_values(&(adjoint(&change).matmul(&u) - v.matmul(&adjoint(&inner))));
        let outside = (!are_equal(columns, steps)).then(outside);
        found[4] = total([Some(v.matmul(&turn(adjoint(&inner))?)), outside]).map(|of_v| adjoint(&of_v));
    }
    Ok(found)
}
