//! The routines, whose names, options and results are what a module stores.
//!
//! Operands have `f32`, `f64` or complex elements, and any axes before their last two are a batch.

use fusewire_ir::DType;
use fusewire_ir::graph::Type;
use fusewire_runtime::{Error, ErrorKind, Result};

use super::derivatives;
use super::elements::{constant, identity};
use super::methods::spectra::{self, Vectors};
use super::methods::triangular::{self, Part};
use super::methods::{cholesky, described, lu, qr, tridiagonal};
use crate::routine::{Routine, Site};
use crate::{Array, DynArray};

pub(crate) const ROUTINES: &[&Routine] =
    &[&LU, &CHOLESKY, &QR, &SOLVE, &SOLVE_TRIANGULAR, &SOLVE_TRIDIAGONAL, &EIGH, &EIG, &SVD];

/// Gives both factors in one matrix, and the original number of each row.
pub static LU: Routine = Routine {
    name: "lu",
    rules: derivatives::LU,
    define: |site, operands| {
        let ([a], []) = (batches(operands)?, options(site)?);
        if is_empty(&a)? {
            let order = Array::<i32>::positions([a.size(0), a.size(1)], 1).to_dyn();
            return shaped(site, vec![a, order]);
        }
        let (packed, order) = lu::factor(site, &a)?;
        shaped(site, vec![packed, order.to_dyn()])
    },
};

/// Gives the lower factor of a lower triangle. Its diagonal is positive if that is positive definite.
pub static CHOLESKY: Routine = Routine {
    name: "cholesky",
    rules: derivatives::CHOLESKY,
    define: |site, operands| {
        let ([a], []) = (batches(operands)?, options(site)?);
        shaped(site, vec![if is_empty(square(&a)?)? { a } else { cholesky::factor(site, &a)? }])
    },
};

/// Gives `Q` and `R`. The option is whether they are complete.
pub static QR: Routine = Routine {
    name: "qr",
    rules: derivatives::QR,
    define: |site, operands| {
        let ([a], [is_complete]) = (batches(operands)?, options(site)?);
        let ([count, rows, columns], dtype) = described(&a)?;
        let inner = if is_complete { rows } else { rows.min(columns) };
        if is_empty(&a)? {
            let q = identity(dtype, rows, inner).broadcast_to([count, rows, inner]);
            return shaped(site, vec![q, constant(dtype, 0.0).broadcast_to([count, inner, columns])]);
        }
        let (q, r) = qr::factor(site, &a, inner, true)?;
        shaped(site, q.into_iter().chain([r]).collect())
    },
};

/// Takes matrices and right-hand sides, whose batches broadcast. Gives the solutions, and whether each matrix is regular.
pub static SOLVE: Routine = Routine {
    name: "solve",
    rules: derivatives::SOLVE,
    define: |site, operands| {
        let [] = options(site)?;
        let (x, is_regular) = systems(site, operands, |[a], b| lu::solve(site, fitting(&a, b)?, b))?;
        Ok(vec![x, is_regular])
    },
};

/// As [`SOLVE`]. The options are whether the triangle is the lower one, and whether its diagonal is taken as ones.
pub static SOLVE_TRIANGULAR: Routine = Routine {
    name: "solve_triangular",
    rules: derivatives::SOLVE,
    define: |site, operands| {
        let [is_lower, is_unit] = options(site)?;
        let (x, is_regular) = systems(site, operands, |[a], b| {
            let is_regular = super::diagonal(&a, 0).ne(a.constant_like(0.0)).all(1) | is_unit;
            Ok((triangular::solve(site, fitting(&a, b)?, Part { is_lower, is_unit }, b)?, is_regular))
        })?;
        Ok(vec![x, is_regular])
    },
};

/// As [`SOLVE`], with the lower, the main and the upper diagonal as matrices of one row.
pub static SOLVE_TRIDIAGONAL: Routine = Routine {
    name: "solve_tridiagonal",
    rules: derivatives::SOLVE,
    define: |site, operands| {
        let [] = options(site)?;
        let (x, is_regular) = systems(site, operands, |bands: [DynArray; 3], b| {
            tridiagonal::solve(&bands.map(|band| band.index_axis(1, 0)), b)
        })?;
        Ok(vec![x, is_regular])
    },
};

/// From a lower triangle, gives whether it is finite, whether the method converged, the ascending eigenvalues and,
/// if the option is set, the vectors.
pub static EIGH: Routine = Routine {
    name: "eigh",
    rules: derivatives::EIGH,
    define: |site, operands| {
        let ([a], [wants_vectors]) = (batches(operands)?, options(site)?);
        spectrum(site, square(&a)?, || spectra::eigh(site, &a, wants_vectors))
    },
};

/// As [`EIGH`], for a general matrix, with complex results in no order.
pub static EIG: Routine = Routine {
    name: "eig",
    rules: derivatives::EIG,
    define: |site, operands| {
        let ([a], [wants_vectors]) = (batches(operands)?, options(site)?);
        spectrum(site, square(&a)?, || spectra::eig(site, &a, wants_vectors))
    },
};

/// As [`EIGH`], with descending singular values. The vectors are `U` and the adjoint of `V`, and a second option is
/// whether they are complete.
pub static SVD: Routine = Routine {
    name: "svd",
    rules: derivatives::SVD,
    define: |site, operands| {
        let [a] = batches(operands)?;
        let wanted = match options(site)? {
            [false, _] => Vectors::None,
            [true, false] => Vectors::Reduced,
            [true, true] => Vectors::Complete,
        };
        spectrum(site, &a, || spectra::svd(site, &a, wanted))
    },
};

fn invalid(rule: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, rule.into())
}

fn options<const N: usize>(site: &Site) -> Result<[bool; N]> {
    let given = <[i64; N]>::try_from(site.options)
        .ok()
        .filter(|given| given.iter().all(|option| (0..=1).contains(option)));
    let rule = || invalid(format!("it takes {N} options of 0 or 1, not {:?}", site.options));
    Ok(given.ok_or_else(rule)?.map(|option| option == 1))
}

/// An array's batch, and its last two extents.
fn split(array: &DynArray) -> Result<(Vec<usize>, [usize; 2])> {
    let (shape, dtype) = (array.shape()?, array.dtype()?);
    match shape.split_last_chunk() {
        Some((batch, &last)) if dtype.is_inexact() && !dtype.is_half() => Ok((batch.to_vec(), last)),
        _ => Err(invalid(format!("it does not take {array:?}"))),
    }
}

/// The operands, each with one axis for its batch.
fn batches<const N: usize>(operands: &[DynArray]) -> Result<[DynArray; N]> {
    let flattened = operands.iter().map(|operand| {
        let (batch, [rows, columns]) = split(operand)?;
        if operand.dtype()? != operands[0].dtype()? {
            return Err(invalid("its operands' types differ"));
        }
        // A kernel would read a reshaped array from a copy.
        Ok(if batch.len() == 1 {
            operand.clone()
        } else {
            operand.reshape([batch.iter().product(), rows, columns])
        })
    });
    let flattened: Vec<_> = flattened.collect::<Result<_>>()?;
    flattened.try_into().map_err(|_| invalid(format!("it takes {N} matrices, not {}", operands.len())))
}

fn is_empty(array: &DynArray) -> Result<bool> {
    Ok(array.shape()?.contains(&0))
}

fn square(a: &DynArray) -> Result<&DynArray> {
    fitting(a, a)
}

/// `a`, if it is square and has as many rows as `b`.
fn fitting<'a>(a: &'a DynArray, b: &DynArray) -> Result<&'a DynArray> {
    let ((_, extents), (_, [side, _])) = (split(a)?, split(b)?);
    if extents == [side; 2] { Ok(a) } else { Err(invalid(format!("{a:?} is not square with side {side}"))) }
}

fn extents(ty: &Type) -> Vec<i64> {
    ty.shape.iter().filter_map(|extent| extent.as_constant()).collect()
}

/// The results with their batches' own axes.
fn shaped(site: &Site, results: Vec<DynArray>) -> Result<Vec<DynArray>> {
    if results.len() != site.results.len() {
        return Err(invalid(format!("it gives {} results, not {}", results.len(), site.results.len())));
    }
    Ok(results.iter().zip(site.results).map(|(result, ty)| result.reshape(extents(ty))).collect())
}

/// An empty matrix has no values, and any basis will do for its vectors.
fn spectrum(
    site: &Site,
    a: &DynArray,
    method: impl FnOnce() -> Result<Vec<DynArray>>,
) -> Result<Vec<DynArray>> {
    if !is_empty(a)? {
        return shaped(site, method()?);
    }
    let trivial = |ty: &Type| match extents(ty)[..] {
        [.., rows, columns] if ty.dtype != DType::Bool => identity(ty.dtype, rows, columns),
        _ => Array::constant(true).cast_to(ty.dtype),
    };
    Ok(site.results.iter().map(|ty| trivial(ty).broadcast_to(extents(ty))).collect())
}

/// Broadcasts `N` operands that make up the matrices with the right-hand sides, which come last. Where all share one
/// matrix, it is factored once.
fn systems<const N: usize>(
    site: &Site,
    operands: &[DynArray],
    solve: impl FnOnce([DynArray; N], &DynArray) -> Result<(DynArray, Array<bool>)>,
) -> Result<(DynArray, DynArray)> {
    let (Some((b, parts)), [solution, status]) = (operands.split_last(), site.results) else {
        return Err(invalid("it takes right-hand sides, and gives two results"));
    };
    let (b, batch) = (b.broadcast_to(extents(solution)), extents(status));
    let [flat] = batches(std::slice::from_ref(&b))?;
    let [count, side, columns] = described(&flat)?.0;
    if is_empty(&flat)? {
        return Ok((b, Array::constant(true).broadcast_to(batch).to_dyn()));
    }
    let own = batches::<N>(parts)?;
    if own.iter().any(|part| part.dtype().ok() != b.dtype().ok()) {
        return Err(invalid("its operands' types differ"));
    }
    if count > 1 && own.iter().all(|part| part.size(0).known() == Some(1)) {
        let (x, is_regular) = solve(own, &flat.permute([1, 0, 2]).reshape([1, side, count * columns]))?;
        let x = x.reshape([side, count, columns]).permute([1, 0, 2]).reshape(extents(solution));
        return Ok((x, is_regular.reshape(()).broadcast_to(batch).to_dyn()));
    }
    let spread = parts.iter().map(|part| {
        Ok(part.broadcast_to([&batch[..], &split(part)?.1.map(|extent| extent as i64)].concat()))
    });
    let (x, is_regular) = solve(batches(&spread.collect::<Result<Vec<_>>>()?)?, &flat)?;
    Ok((x.reshape(extents(solution)), is_regular.reshape(batch).to_dyn()))
}
