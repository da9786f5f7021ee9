//! What is made from the factorisations, against values that are known.

use fusewire::Complex;
use fusewire::linalg::{self, MatrixNorm, Triangle};
use fusewire::prelude::*;

fn matrix<const N: usize>(rows: &[[f64; N]]) -> Array<f64> {
    Array::from_vec(rows.concat(), [rows.len(), N]).unwrap()
}

#[track_caller]
pub fn assert_near(array: &Array<f64>, wanted: &[f64]) {
    let got = array.to_vec().unwrap();
    let is_near =
        |(got, wanted): (&f64, &f64)| got == wanted || (got - wanted).abs() <= 1e-13 * wanted.abs().max(1.0);
    assert!(got.len() == wanted.len() && got.iter().zip(wanted).all(is_near), "{got:?} is not {wanted:?}");
}

#[test]
fn determinants() {
    for side in [2, 3, 6, 7, 40] {
        let (row, column) = (Array::<i32>::positions([side, 1], 0), Array::positions([side], 0));
        let cycle = ((row + 1) % side).eq(column).cast::<f64>() * 2.0;
        let sign = if side % 2 == 0 { -1.0 } else { 1.0 };
        assert_near(&linalg::det(&cycle), &[sign * 2f64.powi(side)]);
        let huge = linalg::slogdet(&(cycle * 5e299));
        assert_near(&stack([huge.sign, huge.log], 0), &[sign, f64::from(side) * 1e300f64.ln()]);
    }
    let wide_range = matrix(&[[1e300, 0.0, 0.0], [0.0, 1e300, 0.0], [0.0, 0.0, 1e-300]]);
    assert_near(&linalg::det(&wide_range), &[1e300]);
    let singular = linalg::slogdet(&matrix(&[[1.0, 2.0], [2.0, 4.0]]));
    assert_near(&stack([singular.sign, singular.log], 0), &[0.0, f64::NEG_INFINITY]);
    let turned =
        linalg::det(&fusewire::complex(matrix(&[[1.0, 2.0], [3.0, 0.0]]), matrix(&[[1.0, 0.0], [0.0, 4.0]])));
    assert_near(&stack([turned.re(), turned.im()], 0), &[-10.0, 4.0]);
}

#[test]
fn least_squares_rank_and_pseudo_inverse() {
    let fit = linalg::lstsq(
        &matrix(&[[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]),
        &Array::from(vec![6.0, 0.0, 0.0]),
        None,
    );
    assert_near(&fit.solution, &[5.0, -3.0]);
    assert_near(&fit.residuals, &[6.0]);
    let deficient = matrix(&[[1.0, 1.0], [1.0, 1.0], [1.0, 1.0]]);
    let shortest = linalg::lstsq(&deficient, &Array::from(vec![1.0, 2.0, 3.0]), None);
    assert_near(&shortest.solution, &[1.0, 1.0]);
    assert_eq!((fit.rank.to_scalar().unwrap(), shortest.rank.to_scalar().unwrap()), (2, 1));
    assert_near(&linalg::pinv(&deficient, None), &[1.0 / 6.0; 6]);
    let (graded, tolerances) = (matrix(&[[1.0, 0.0], [0.0, 1e-3]]), Array::from(vec![1e-2, 1e-4]));
    assert_eq!(linalg::matrix_rank(&graded, Some(&tolerances)).to_vec().unwrap(), [1, 2]);
    assert_near(&linalg::pinv(&graded, Some(&tolerances)), &[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1e3]);
}

#[test]
fn norms_at_any_scale() {
    for scale in [1.0, 1e300, 1e-300] {
        let x = Array::from(vec![3.0, 0.0, -4.0]) * scale;
        let orders = [(2.0, 5.0), (1.0, 7.0), (3.0, 91f64.cbrt()), (f64::INFINITY, 4.0), (-1.0, 0.0)];
        for (order, wanted) in orders {
            assert_near(&(linalg::vector_norm(&x, 0, order) / scale), &[wanted]);
        }
        assert_near(&linalg::vector_norm(&x, .., 0.0), &[2.0]);
        let a = matrix(&[[3.0, 0.0], [-4.0, 5.0]]) * scale;
        let root = 5f64.sqrt();
        for (norm, wanted) in [
            (MatrixNorm::Frobenius, 50f64.sqrt()),
            (MatrixNorm::Nuclear, 4.0 * root),
            (MatrixNorm::Spectral, 3.0 * root),
            (MatrixNorm::LeastSingularValue, root),
            (MatrixNorm::GreatestColumn, 7.0),
            (MatrixNorm::LeastColumn, 5.0),
            (MatrixNorm::GreatestRow, 9.0),
            (MatrixNorm::LeastRow, 3.0),
        ] {
            assert_near(&(linalg::matrix_norm(&a, norm) / scale), &[wanted]);
        }
    }
}

#[test]
fn views_products_and_powers() {
    let a = Array::from_vec((0..6).collect::<Vec<i32>>(), [2, 3]).unwrap();
    let diagonals = [-2, -1, 0, 1, 2, 9].map(|offset| linalg::diagonal(&a, offset).to_vec().unwrap());
    assert_eq!(diagonals, [&[][..], &[3], &[0, 4], &[1, 5], &[2], &[]]);
    assert_eq!(linalg::trace(&a, 1).to_scalar().unwrap(), 6);
    let columns = linalg::matrix_transpose(&a);
    let axis = Array::from_vec(vec![1, 0, 0], [3, 1]).unwrap();
    assert_eq!(linalg::cross(&columns, &axis, -2).to_vec().unwrap(), [0, 0, 2, 5, -1, -4]);
    assert_eq!(linalg::vecdot(&columns, &columns, -2).to_vec().unwrap(), [5, 50]);
    let z = Array::from(vec![Complex::new(3.0, 4.0)]);
    assert_eq!(linalg::vecdot(&z, &z, -1).to_scalar().unwrap(), Complex::new(25.0, 0.0));
    let fibonacci = matrix(&[[1.0, 1.0], [1.0, 0.0]]);
    assert_eq!(linalg::matrix_power(&fibonacci.cast::<i32>(), 10).to_vec().unwrap(), [89, 55, 55, 34]);
    assert_near(&linalg::matrix_power(&fibonacci, 0), &[1.0, 0.0, 0.0, 1.0]);
    assert_near(&linalg::matrix_power(&fibonacci, -3), &[-1.0, 2.0, 2.0, -3.0]);
    assert_near(
        &linalg::cholesky(&matrix(&[[4.0, 2.0], [f64::NAN, 10.0]]), Triangle::Upper),
        &[2.0, 1.0, 0.0, 3.0],
    );
}

#[test]
fn batches_broadcast() {
    let scales = Array::from_vec(vec![1.0, 2.0], [2, 1, 1, 1]).unwrap();
    let (swap, sides) =
        (matrix(&[[0.0, 1.0], [1.0, 0.0]]), Array::<i32>::positions([3, 2, 1], 0).cast::<f64>());
    let sides = sides + matrix(&[[0.0], [10.0]]);
    assert_near(&linalg::solve(&swap, &sides), &[10.0, 0.0, 11.0, 1.0, 12.0, 2.0]);
    let both = linalg::solve(&(swap * scales), &sides);
    assert_near(&both, &[10.0, 0.0, 11.0, 1.0, 12.0, 2.0, 5.0, 0.0, 5.5, 0.5, 6.0, 1.0]);
    assert_eq!(both.shape().unwrap(), [2, 3, 2, 1]);
}

#[test]
fn a_badly_scaled_matrix_is_balanced() {
    let values = linalg::eigvals(&matrix(&[[2.0, 1e30, 0.0], [1e-30, 2.0, 1e30], [0.0, 1e-30, 2.0]]));
    assert_near(&values.re().sort(0), &[2.0 - 2f64.sqrt(), 2.0, 2.0 + 2f64.sqrt()]);
}
