//! Judges factorisations as LAPACK's tests do: each residual, over the side and the precision, has a limit.

use fusewire::linalg::{self, Diagonal, Span, Triangle};
use fusewire::prelude::*;
use fusewire::{DType, DynArray};
use itertools::izip;

use super::matrix::{Matrix, Number, Source, batch, matrices};

/// LAPACK's own tests allow 30.
const LIMIT: f64 = 10.0;

pub struct Judge<'a> {
    target: &'a Target,
    source: Source,
    shape: [usize; 2],
}

impl Judge<'_> {
    pub fn new(target: &Target, dtype: DType, shape: [usize; 2]) -> Judge<'_> {
        Judge { target, source: Source::new(dtype), shape }
    }

    /// The matrices as the element type holds them, and as an array.
    fn given(&self, drawn: &[Matrix]) -> (Vec<Matrix>, DynArray) {
        let array = batch(drawn, self.source.dtype);
        (matrices(&array), array)
    }

    #[track_caller]
    fn computed<const N: usize>(&self, arrays: [DynArray; N]) -> [Vec<Matrix>; N] {
        let results = self.target.eval(&arrays).unwrap_or_else(|error| panic!("{}: {error}", self.name()));
        results.each_ref().map(matrices)
    }

    fn name(&self) -> String {
        format!("{} {:?} on {}", self.source.dtype, self.shape, self.target.device().name)
    }

    #[track_caller]
    fn small(&self, number: usize, error: f64, scale: f64) {
        let ratio = error / scale / self.source.epsilon() / self.shape[0].max(self.shape[1]) as f64;
        assert!(error == 0.0 || ratio < LIMIT, "{}: matrix {number} has the ratio {ratio}", self.name());
    }

    #[track_caller]
    fn near(&self, number: usize, a: &Matrix, product: &Matrix) {
        self.small(number, a.distance(product), a.norm());
    }

    #[track_caller]
    fn orthonormal(&self, number: usize, q: &Matrix) {
        self.near(number, &Matrix::identity(q.columns), &q.adjoint().times(q));
    }

    #[track_caller]
    fn solves(&self, a: &[Matrix], x: &[Matrix], b: &[Matrix]) {
        for (number, a, x, b) in izip!(0.., a, x, b) {
            self.small(number, b.distance(&a.times(x)), a.norm() * x.norm());
        }
    }

    pub fn lu(mut self) {
        let drawn = self.source.any(self.shape, false);
        let (given, a) = self.given(&drawn);
        let factors = linalg::lu(&a);
        let [rows, lower, upper] = self.computed([factors.rows.to_dyn(), factors.lower, factors.upper]);
        for (number, a, rows, lower, upper) in izip!(0.., given, rows, lower, upper) {
            let mut order: Vec<usize> = rows.elements.iter().map(|row| row.re as usize).collect();
            self.near(number, &a.map(|i, j, _| a.at(order[i], j)), &lower.times(&upper));
            assert!(
                lower.elements.iter().all(|element| element.norm() < 1.42),
                "{}: matrix {number}",
                self.name()
            );
            order.sort_unstable();
            assert!(order.into_iter().eq(0..a.rows));
        }
    }

    /// The shape is that of the right-hand sides, here and in the next two.
    pub fn solve(mut self) {
        let drawn = self.source.regular(self.shape[0], false);
        let sides = vec![self.source.random(self.shape[0], self.shape[1]); drawn.len()];
        let ((given, a), (sides, b)) = (self.given(&drawn), self.given(&sides));
        let [x] = self.computed([linalg::solve(&a, &b)]);
        self.solves(&given, &x, &sides);
    }

    pub fn solve_triangular(mut self, triangle: Triangle, diagonal: Diagonal) {
        let [side, columns] = self.shape;
        let is_read = |i: usize, j: usize| {
            if i == j { diagonal == Diagonal::Given } else { (i > j) == (triangle == Triangle::Lower) }
        };
        let tamed =
            |i, j, element: Number| if i == j { element + 2.0 } else { element / (side as f64).sqrt() };
        let drawn: Vec<_> = (0..8).map(|_| self.source.random(side, side).map(tamed)).collect();
        let sides = vec![self.source.random(side, columns); drawn.len()];
        let with_rest = |rest: &dyn Fn(usize, usize) -> f64| -> Vec<_> {
            drawn
                .iter()
                .map(|a| a.map(|i, j, element| if is_read(i, j) { element } else { rest(i, j).into() }))
                .collect()
        };
        let ((_, a), (sides, b)) = (self.given(&with_rest(&|_, _| f64::NAN)), self.given(&sides));
        let [x] = self.computed([linalg::solve_triangular(&a, &b, triangle, diagonal)]);
        self.solves(&self.given(&with_rest(&|i, j| f64::from(i == j))).0, &x, &sides);
    }

    pub fn solve_tridiagonal(mut self) {
        let [side, columns] = self.shape;
        // With an even side, the matrix is regular even though its diagonal is zero.
        let banded = |weight: f64| {
            move |i: usize, j: usize, element: Number| element * [weight, 1.0, 0.0][i.abs_diff(j).min(2)]
        };
        let drawn =
            [1.0, 1e-3, (side % 2) as f64].map(|weight| self.source.random(side, side).map(banded(weight)));
        let sides = vec![self.source.random(side, columns); drawn.len()];
        let ((given, a), (sides, b)) = (self.given(&drawn), self.given(&sides));
        let [below, main, above] = [-1, 0, 1].map(|offset| linalg::diagonal(&a, offset));
        let [x] = self.computed([linalg::solve_tridiagonal(&below, &main, &above, &b)]);
        self.solves(&given, &x, &sides);
    }

    /// Hermitian matrices, and an array of them with NaN above the diagonal.
    fn lower_triangles(&self, drawn: &[Matrix]) -> (Vec<Matrix>, DynArray) {
        let spoiled = |a: &Matrix| a.map(|i, j, element| if i < j { f64::NAN.into() } else { element });
        let (given, array) = self.given(&drawn.iter().map(spoiled).collect::<Vec<_>>());
        let whole = |a: &Matrix| {
            a.map(|i, j, own| {
                if i == j {
                    own.re.into()
                } else if i < j {
                    a.at(j, i).conj()
                } else {
                    own
                }
            })
        };
        (given.iter().map(whole).collect(), array)
    }

    pub fn cholesky(mut self, count: usize) {
        let drawn = self.source.regular(self.shape[0], true);
        let (given, a) = self.lower_triangles(&drawn[..count.min(drawn.len())]);
        let [lower] = self.computed([linalg::cholesky(&a, Triangle::Lower)]);
        for (number, a, lower) in izip!(0.., given, lower) {
            self.near(number, &a, &lower.times(&lower.adjoint()));
            assert_upper(&lower.adjoint());
        }
    }

    pub fn qr(mut self, span: Span) {
        let drawn = self.source.any(self.shape, false);
        let (given, a) = self.given(&drawn);
        let factors = linalg::qr(&a, span);
        let [q, r] = self.computed([factors.q, factors.r]);
        for (number, a, q, r) in izip!(0.., given, q, r) {
            assert_eq!(q.columns, if span == Span::Complete { a.rows } else { a.rows.min(a.columns) });
            self.near(number, &a, &q.times(&r));
            self.orthonormal(number, &q);
            assert_upper(&r);
        }
    }

    /// With `alone`, here and below, the values are also computed without the vectors.
    pub fn eigh(mut self, alone: bool) {
        let drawn = self.source.any(self.shape, true);
        let (given, a) = self.lower_triangles(&drawn);
        let eigen = linalg::eigh(&a);
        let again = if alone { linalg::eigvalsh(&a) } else { eigen.values.clone() };
        let [values, vectors, again] = self.computed([eigen.values, eigen.vectors, again]);
        for (number, a, values, vectors, again) in izip!(0.., given, values, vectors, again) {
            self.near(
                number,
                &a,
                &vectors.map(|_, k, element| element * values.at(0, k)).times(&vectors.adjoint()),
            );
            self.orthonormal(number, &vectors);
            self.near(number, &values, &again);
            assert!(values.elements.is_sorted_by_key(|value| value.re));
        }
    }

    pub fn svd(mut self, span: Span, alone: bool) {
        let drawn = self.source.any(self.shape, false);
        let (given, a) = self.given(&drawn);
        let factors = linalg::svd(&a, span);
        let again = if alone { linalg::svdvals(&a) } else { factors.values.clone() };
        let [u, values, vh, again] = self.computed([factors.u, factors.values, factors.vh, again]);
        for (number, a, u, values, vh, again) in izip!(0.., given, u, values, vh, again) {
            let inner = if span == Span::Complete { [a.rows, a.columns] } else { [values.columns; 2] };
            assert_eq!([u.columns, vh.rows], inner);
            self.near(
                number,
                &a,
                &u.times(&Matrix::diagonal(u.columns, vh.rows, |k| values.at(0, k))).times(&vh),
            );
            self.orthonormal(number, &u);
            self.orthonormal(number, &vh.adjoint());
            self.near(number, &values, &again);
            assert!(
                values.elements.is_sorted_by_key(|value| -value.re)
                    && values.elements.iter().all(|value| value.re >= 0.0)
            );
        }
    }

    pub fn eig(mut self) {
        let (mut drawn, side) = (self.source.any(self.shape, false), self.shape[0]);
        drawn.push(Matrix::new(side, side, |i, j| f64::from(i == j || i + 1 == j)));
        drawn.push(Matrix::new(side, side, |i, j| f64::from(i + 1 == j)));
        drawn.push(Matrix::new(side, side, |i, j| f64::from((i + 1) % side == j)));
        let (given, a) = self.given(&drawn);
        let eigen = linalg::eig(&a);
        let [values, vectors, again] = self.computed([eigen.values, eigen.vectors, linalg::eigvals(&a)]);
        for (number, a, values, vectors, again) in izip!(0.., given, values, vectors, again) {
            let scaled = vectors.map(|_, k, element| element * values.at(0, k));
            self.small(number, a.times(&vectors).distance(&scaled), a.norm() * vectors.norm());
            let lengths = vectors.adjoint().times(&vectors);
            self.near(number, &Matrix::identity(side), &Matrix::diagonal(side, side, |k| lengths.at(k, k)));
            for values in [values, again] {
                let difference: Number = (0..side).map(|k| values.at(0, k) - a.at(k, k)).sum();
                self.small(number, difference.norm(), a.norm());
            }
        }
    }
}

#[track_caller]
fn assert_upper(r: &Matrix) {
    assert!((0..r.rows).all(|i| (0..i.min(r.columns)).all(|j| r.at(i, j) == Number::ZERO)));
}

/// Every method at one shape. Those for squares take its rows, and right-hand sides have its columns.
pub fn everything(target: &Target, dtype: DType, shape: [usize; 2]) {
    let (judge, square) = (|| Judge::new(target, dtype, shape), || Judge::new(target, dtype, [shape[0]; 2]));
    let is_odd = shape[0] % 2 == 1;
    let span = if is_odd { Span::Complete } else { Span::Reduced };
    judge().lu();
    judge().solve();
    match is_odd {
        true => judge().solve_triangular(Triangle::Upper, Diagonal::Unit),
        false => judge().solve_triangular(Triangle::Lower, Diagonal::Given),
    }
    judge().solve_tridiagonal();
    square().cholesky(usize::MAX);
    judge().qr(span);
    square().eigh(is_odd);
    judge().svd(span, is_odd);
}
