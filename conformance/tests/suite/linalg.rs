//! The kernels of linear algebra have no races, and stay within a small device's limits.

use fusewire::linalg::{self, Span, Triangle};
use fusewire::prelude::*;

use crate::open;

#[track_caller]
fn assert_rebuilds(target: &Target, a: &Array<f32>, product: Array<f32>) {
    let error = target.eval(&((product - a).abs().max(..) / a.abs().max(..))).unwrap().to_scalar().unwrap();
    assert!(error < 10.0 * a.shape().unwrap()[1] as f32 * f32::EPSILON, "{error} on {target:?}");
}

fn general(count: usize, side: usize) -> Array<f32> {
    Random::new(1).normal([count, side, side])
}

fn definite(count: usize, side: usize) -> Array<f32> {
    let a = general(count, side + 2).slice(1, 2..);
    a.matmul(&linalg::matrix_transpose(&a))
}

fn factor(target: &Target, a: &Array<f32>) {
    assert_rebuilds(target, a, a.matmul(&linalg::solve(a, a)));
    let lower = linalg::cholesky(a, Triangle::Lower);
    assert_rebuilds(target, a, lower.matmul(&linalg::matrix_transpose(&lower)));
}

#[test]
fn teams_have_no_races() {
    for name in ["checked:gpu", "checked:tiny-gpu"] {
        let (target, a) = (open(name).unwrap(), definite(3, 7));
        factor(&target, &a);
        let svd = linalg::svd(&a, Span::Reduced);
        assert_rebuilds(&target, &a, (svd.u * svd.values.insert_axis(1)).matmul(&svd.vh));
    }
}

#[test]
fn panels_have_no_races() {
    let (target, a) = (open("checked:tiny-gpu").unwrap(), general(1, 70).slice(2, ..20));
    let lu = linalg::lu(&a);
    assert_rebuilds(&target, &a.take(1, &lu.rows.index_axis(0, 0), Edge::Clamp), lu.lower.matmul(&lu.upper));
    let a = definite(1, 65);
    let lower = linalg::cholesky(&a, Triangle::Lower);
    assert_rebuilds(&target, &a, lower.matmul(&linalg::matrix_transpose(&lower)));
}
