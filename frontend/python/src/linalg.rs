//! Linear algebra. Each operation gives lazy values.

use fusewire::DynArray;
use fusewire::linalg::{self, Diagonal, MatrixNorm, Span, Triangle};
use pyo3::prelude::*;

use crate::convert::{guarded, unknown};
use crate::value::{Value, arrays, made, values};

/// An operation of `fusewire::linalg`, by its name. A tolerance is one more operand, and each choice of two is an
/// integer: whether a triangle is the lower one, a diagonal is of ones, or a basis is complete.
#[pyfunction]
pub fn linear_algebra(name: &str, operands: Vec<Value>, options: Vec<isize>) -> PyResult<Vec<Value>> {
    let triangle = |is_lower| if is_lower == 0 { Triangle::Upper } else { Triangle::Lower };
    let span = |is_complete| if is_complete == 0 { Span::Reduced } else { Span::Complete };
    guarded(|| {
        let results: Vec<DynArray> = match (name, &arrays(operands)[..], &options[..]) {
            ("cholesky", [a], &[is_lower]) => vec![linalg::cholesky(a, triangle(is_lower))],
            ("cross", [x, y], []) => vec![linalg::cross(x, y, -1)],
            ("det", [a], []) => vec![linalg::det(a)],
            ("diagonal", [a], &[offset]) => vec![linalg::diagonal(a, offset)],
            ("eig" | "eigh", [a], []) => {
                let eigen = if name == "eig" { linalg::eig(a) } else { linalg::eigh(a) };
                vec![eigen.values, eigen.vectors]
            }
            ("eigvals", [a], []) => vec![linalg::eigvals(a)],
            ("eigvalsh", [a], []) => vec![linalg::eigvalsh(a)],
            ("inv", [a], []) => vec![linalg::inv(a)],
            ("lstsq", [a, b, tolerance @ ..], []) => {
                let fit = linalg::lstsq(a, b, tolerance.first());
                vec![fit.solution, fit.residuals, fit.rank.to_dyn(), fit.singular_values]
            }
            ("lu", [a], []) => {
                let lu = linalg::lu(a);
                vec![lu.rows.to_dyn(), lu.lower, lu.upper]
            }
            ("matrix_power", [a], &[exponent]) => vec![linalg::matrix_power(a, exponent as i64)],
            ("matrix_rank", [a, tolerance @ ..], []) => {
                vec![linalg::matrix_rank(a, tolerance.first()).to_dyn()]
            }
            ("pinv", [a, tolerance @ ..], []) => vec![linalg::pinv(a, tolerance.first())],
            ("polyval", [coefficients, x], []) => vec![linalg::polyval(coefficients, x)],
            ("qr", [a], &[is_complete]) => {
                let qr = linalg::qr(a, span(is_complete));
                vec![qr.q, qr.r]
            }
            ("slogdet", [a], []) => {
                let determinant = linalg::slogdet(a);
                vec![determinant.sign, determinant.log]
            }
            ("solve", [a, b], []) => vec![linalg::solve(a, b)],
            ("solve_triangular", [a, b], &[is_lower, is_unit]) => {
                let diagonal = if is_unit == 0 { Diagonal::Given } else { Diagonal::Unit };
                vec![linalg::solve_triangular(a, b, triangle(is_lower), diagonal)]
            }
            ("solve_tridiagonal", [below, main, above, b], []) => {
                vec![linalg::solve_tridiagonal(below, main, above, b)]
            }
            ("svd", [a], &[is_complete]) => {
                let svd = linalg::svd(a, span(is_complete));
                vec![svd.u, svd.values, svd.vh]
            }
            ("svdvals", [a], []) => vec![linalg::svdvals(a)],
            ("vandermonde", [x], &[count]) => vec![linalg::vandermonde(x, count as usize)],
            _ => return Err(unknown("operation on those operands", name)),
        };
        values(results)
    })
}

/// The coefficients, the residuals, the rank, the singular values and the covariance.
#[pyfunction]
#[pyo3(signature = (degree, tolerance, x, y, weights=None))]
pub fn polyfit(
    degree: usize,
    tolerance: &Value,
    x: &Value,
    y: &Value,
    weights: Option<&Value>,
) -> PyResult<Vec<Value>> {
    guarded(|| {
        let fit = linalg::polyfit(&x.0, &y.0, degree, weights.map(|weights| &weights.0), Some(&tolerance.0));
        values(vec![fit.coefficients, fit.residuals, fit.rank.to_dyn(), fit.singular_values, fit.covariance])
    })
}

#[pyfunction]
pub fn vector_norm(x: &Value, axes: Vec<isize>, order: f64) -> PyResult<Value> {
    made(|| linalg::vector_norm(&x.0, axes, order))
}

#[pyfunction]
pub fn matrix_norm(a: &Value, order: &str) -> PyResult<Value> {
    let norm = match order {
        "fro" => MatrixNorm::Frobenius,
        "nuc" => MatrixNorm::Nuclear,
        "2" => MatrixNorm::Spectral,
        "-2" => MatrixNorm::LeastSingularValue,
        "1" => MatrixNorm::GreatestColumn,
        "-1" => MatrixNorm::LeastColumn,
        "inf" => MatrixNorm::GreatestRow,
        "-inf" => MatrixNorm::LeastRow,
        _ => return Err(unknown("matrix norm of the order", order)),
    };
    made(|| linalg::matrix_norm(&a.0, norm))
}
