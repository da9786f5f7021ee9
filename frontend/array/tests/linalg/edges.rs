//! Empty, singular and ill-formed input.

use fusewire::ir::Family;
use fusewire::linalg::{self, Diagonal, MatrixNorm, Span, Triangle};
use fusewire::prelude::*;
use fusewire::{DType, DynArray, ErrorKind};

use crate::matrix::{Matrix, Source, batch, matrices};
use crate::{cpu, posing_as};

/// A fused, a small and a large side on a CPU, and a blocked one on a GPU.
fn regimes() -> Vec<(Target, usize)> {
    [3, 7, 40].map(|side| (cpu(), side)).into_iter().chain([(posing_as(Family::Gpu), 70)]).collect()
}

/// Eight good matrices, of which one is then changed.
fn spoiled(side: usize, change: impl Fn(usize, usize, f64) -> f64) -> DynArray {
    let mut drawn = vec![Matrix::new(side, side, |i, j| if i == j { side as f64 } else { 0.5 }); 8];
    drawn[5] = drawn[5].map(|i, j, element| change(i, j, element.re).into());
    batch(&drawn, DType::F32)
}

#[track_caller]
fn assert_fails(target: &Target, array: &DynArray, cause: &str) {
    let error = target.eval(array).unwrap_err();
    assert!(error.kind() == ErrorKind::LinearAlgebra && error.to_string().contains(cause), "{error}");
}

#[test]
fn a_singular_or_indefinite_matrix_is_named() {
    for (target, side) in regimes() {
        let twins = spoiled(
            side,
            |i, j, element| if i == 2 { if j == 1 { side as f64 } else { 0.5 } } else { element },
        );
        assert_fails(&target, &linalg::inv(&twins), "inv: the matrix is singular");
        assert_eq!(matrices(&target.eval(&linalg::det(&twins)).unwrap())[5].norm(), 0.0);
        let hollow = spoiled(side, |i, j, element| if i == 1 && j == 1 { 0.0 } else { element });
        assert_fails(
            &target,
            &linalg::solve_triangular(&hollow, &hollow, Triangle::Lower, Diagonal::Given),
            "singular",
        );
        assert_fails(&target, &linalg::cholesky(&hollow, Triangle::Lower), "not positive definite");
    }
    let (ones, band) = (Array::from(vec![1.0; 2]), Array::from(vec![1.0]));
    assert_fails(&cpu(), &linalg::solve_tridiagonal(&band, &ones, &band, &ones).to_dyn(), "singular");
}

#[test]
fn nan_and_infinity_spread_or_are_refused() {
    for (target, side) in regimes() {
        for bad in [f64::NAN, f64::INFINITY] {
            let a = spoiled(side, |i, j, element| if i > 0 && j == 0 { bad } else { element });
            let spread =
                [linalg::inv(&a)].into_iter().chain((side < 70).then(|| linalg::qr(&a, Span::Reduced).r));
            for result in spread {
                let results = matrices(&target.eval(&result).unwrap());
                assert!(
                    results[5].norm().is_nan()
                        && results[4].norm().is_finite()
                        && results[6].norm().is_finite()
                );
            }
            assert_fails(&target, &linalg::cholesky(&a, Triangle::Lower), "not positive definite");
            if side < 70 {
                for values in [linalg::eigvalsh(&a), linalg::svdvals(&a), linalg::eigvals(&a)] {
                    assert_fails(&target, &values, "holds a NaN or an infinity");
                }
            }
        }
    }
}

#[test]
fn empty_matrices_and_batches() {
    let zeros = |shape: &[usize]| Array::full(shape, 0.0f64);
    let computed =
        |array: &Array<f64>| (array.shape().unwrap(), cpu().eval(array).unwrap().to_vec().unwrap());
    let (none, flat, no_batch) = (zeros(&[2, 0, 0]), zeros(&[2, 0]), zeros(&[0, 3, 3]));
    assert_eq!(computed(&linalg::det(&none)), (vec![2], vec![1.0; 2]));
    assert_eq!(computed(&linalg::slogdet(&none).log), (vec![2], vec![0.0; 2]));
    assert_eq!(computed(&linalg::det(&no_batch)).0, [0]);
    for a in [&none, &no_batch] {
        let lower = linalg::cholesky(a, Triangle::Lower);
        for result in
            [linalg::inv(a), linalg::solve(a, a), lower, linalg::eigh(a).vectors, linalg::lu(a).lower]
        {
            assert_eq!(computed(&result), computed(a));
        }
        assert_eq!(linalg::eig(a).vectors.to_vec().unwrap(), []);
    }
    let identity = (vec![2, 2], vec![1.0, 0.0, 0.0, 1.0]);
    assert_eq!(computed(&linalg::qr(&flat, Span::Complete).q), identity);
    assert_eq!(computed(&linalg::svd(&flat, Span::Complete).u), identity);
    assert_eq!(computed(&linalg::svd(&flat.transpose(), Span::Complete).vh), identity);
    assert_eq!(computed(&linalg::pinv(&flat, None)).0, [0, 2]);
    assert_eq!(computed(&linalg::lstsq(&flat.transpose(), &zeros(&[0]), None).solution).1, [0.0; 2]);
    assert_eq!(linalg::matrix_rank(&flat, None).to_scalar().unwrap(), 0);
    for norm in [MatrixNorm::Frobenius, MatrixNorm::Spectral, MatrixNorm::Nuclear, MatrixNorm::GreatestColumn]
    {
        assert_eq!(computed(&linalg::matrix_norm(&flat, norm)).1, [0.0]);
    }
}

#[test]
fn wrong_shapes_and_types_are_named() {
    let ones = |shape: &[usize]| Array::full(shape, 1.0f32).to_dyn();
    let (oblong, square, three) = (ones(&[2, 3]), ones(&[2, 2]), ones(&[3]));
    let cases = [
        (linalg::inv(&oblong), "inv: the matrix must be square, not 2 by 3"),
        (linalg::matrix_power(&oblong, 1), "matrix_power: the matrix must be square"),
        (linalg::det(&three), "det: it needs at least 2 axes"),
        (linalg::solve(&square, &three), "solve: the matrix has 2 rows, and the right-hand side 3"),
        (linalg::lstsq(&square, &three, None).solution, "lstsq: the matrix has 2 rows"),
        (linalg::solve(&ones(&[2, 2, 2]), &ones(&[3, 2, 2])), "do not broadcast"),
        (linalg::solve(&square, &square.cast_to(DType::F64)), "types f32 and f64 differ"),
        (linalg::svdvals(&square.cast_to(DType::I32)), "it needs floats or complex numbers, not i32"),
        (linalg::solve_tridiagonal(&three, &three, &three, &three), "the others need 2, not 3"),
        (linalg::cross(&ones(&[4]), &ones(&[4]), -1), "need 3 elements, not 4"),
    ];
    for (array, cause) in cases {
        let error = array.error().expect(cause);
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn halves_are_computed_in_single_precision() {
    let a = batch(&[Source::new(DType::F32).random(5, 5)], DType::F32);
    for dtype in [DType::F16, DType::BF16] {
        let (half, wide) = (a.cast_to(dtype), a.cast_to(dtype).cast_to(DType::F32));
        for operation in [linalg::inv, linalg::svdvals, linalg::det] {
            let (got, wanted): (DynArray, DynArray) = (operation(&half), operation(&wide).cast_to(dtype));
            assert_eq!(got.dtype().unwrap(), dtype);
            assert_eq!(got.cast::<f32>().to_vec().unwrap(), wanted.cast::<f32>().to_vec().unwrap());
        }
    }
}
