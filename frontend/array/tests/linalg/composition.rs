//! Linear algebra in loops, functions and modules, and what it fuses with.

use fusewire::linalg::{self, Span, Triangle};
use fusewire::prelude::*;
use fusewire::{DType, DynArray, ErrorKind};

use crate::cpu;
use crate::matrix::{Source, batch};
use crate::values::assert_near;

fn definite(count: usize, side: usize) -> Array<f64> {
    batch(&vec![Source::new(DType::F64).regular(side, true).remove(0); count], DType::F64).typed()
}

#[test]
fn in_a_loop() {
    for side in [3, 6, 40] {
        let a = definite(8, side);
        let root = repeat(8, &a, |_, x| (x + linalg::solve(x, &a)) * 0.5);
        assert_near(&root.matmul(&root), &a.to_vec().unwrap());
        let shrunk = repeat(3, &a, |_, x| linalg::cholesky(x, Triangle::Lower) * 0.0 + x - &a);
        assert_eq!(shrunk.to_vec().unwrap_err().kind(), ErrorKind::LinearAlgebra);
    }
}

#[test]
fn a_saved_function_runs_at_other_sizes() {
    let function = Function::trace(definite(2, 5), |a| {
        let (qr, svd, eigen) =
            (linalg::qr(&a, Span::Reduced), linalg::svd(&a, Span::Reduced), linalg::eigh(&a));
        let lower = linalg::cholesky(&a, Triangle::Lower);
        vec![
            qr.q.matmul(&qr.r),
            (svd.u * svd.values.insert_axis(1)).matmul(&svd.vh),
            (&eigen.vectors * eigen.values.insert_axis(1)).matmul(&linalg::inv(&eigen.vectors)),
            lower.matmul(&linalg::matrix_transpose(&lower)),
        ]
    });
    let mut module = Module::new();
    module.add("rebuilt", &function.unwrap()).unwrap();
    let loaded = Module::from_bytes(&module.to_bytes().unwrap()).unwrap();
    for a in [definite(3, 2), definite(1, 37), Array::full([2, 0, 0], 0.0)] {
        let results: Vec<DynArray> = loaded.entry("rebuilt").unwrap().call(&cpu(), &a).unwrap();
        assert_eq!(results.len(), 4);
        results.iter().for_each(|result| assert_near(&result.typed(), &a.to_vec().unwrap()));
    }
    let oblong = loaded.entry("rebuilt").unwrap().call(&cpu(), Array::full([1, 2, 3], 1.0)).unwrap_err();
    assert!(oblong.to_string().contains("must be square"), "{oblong}");
}

#[test]
fn a_batch_takes_few_launches() {
    let launches = |array: &Array<f64>| cpu().profile(array).unwrap().len();
    let (tiny, small) = (definite(100, 3), definite(100, 12));
    let shifted = |a: &Array<f64>| linalg::solve(&(a * 2.0), &(a.slice(2, ..1) + 1.0)) * 3.0;
    assert!(launches(&shifted(&tiny)) <= 2, "{}", launches(&shifted(&tiny)));
    assert!(launches(&shifted(&small)) <= 7, "{}", launches(&shifted(&small)));
}
