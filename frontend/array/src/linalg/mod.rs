//! Linear algebra on the last two axes of real or complex arrays. The axes before them are a batch, and broadcast.
//!
//! ```
//! # use fusewire::prelude::*;
//! use fusewire::linalg;
//!
//! let a = Array::from_vec(vec![0.0, 2.0, 4.0, 0.0], [2, 2])?;
//! assert_eq!(linalg::solve(&a, &Array::from(vec![6.0, 8.0])).to_vec()?, [2.0, 3.0]);
//! assert_eq!(linalg::svdvals(&a).to_vec()?, [4.0, 2.0]);
//! # fusewire::Result::<()>::Ok(())
//! ```
//!
//! A matrix that is singular or indefinite, or whose iteration does not converge, fails the evaluation with
//! [`ErrorKind::LinearAlgebra`](crate::ErrorKind::LinearAlgebra). Halves are computed in `f32`.

mod call;
mod derivatives;
mod elements;
mod factors;
mod methods;
mod norms;
mod polynomials;
mod products;
mod routines;
mod solutions;
mod spectra;

pub use factors::{LogDeterminant, Lu, Qr, Span, Triangle, cholesky, det, lu, qr, slogdet};
pub use norms::{MatrixNorm, matrix_norm, vector_norm};
pub use polynomials::{PolynomialFit, polyfit, polyval, vandermonde};
pub use products::{cross, diagonal, matmul, matrix_power, matrix_transpose, outer, trace, vecdot};
pub(crate) use routines::ROUTINES;
pub use solutions::{Diagonal, LeastSquares, inv, lstsq, pinv, solve, solve_triangular, solve_tridiagonal};
pub use spectra::{Eigen, Svd, eig, eigh, eigvals, eigvalsh, matrix_rank, svd, svdvals};
