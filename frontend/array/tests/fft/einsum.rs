//! `einsum` and `tensordot`. Python's tests compare them with NumPy's on many more subscripts.

use fusewire::f16;
use fusewire::prelude::*;

use crate::{open, whole_numbers};

#[track_caller]
fn assert_same(got: Array<i32>, wanted: Array<i32>) {
    assert_eq!(
        (got.shape().unwrap(), got.to_vec().unwrap()),
        (wanted.shape().unwrap(), wanted.to_vec().unwrap())
    );
}

#[test]
fn subscripts_mean_what_numpys_do() {
    let [a, b, square, cube] = [&[2, 3][..], &[3, 4], &[3, 3], &[5, 2, 3]].map(whole_numbers);
    let diagonal = square.reshape([9]).section(0, 0, 3, 4);
    assert_same(einsum("ij,jk", [&a, &b]), a.matmul(&b));
    assert_same(einsum("ij , jA", [&a, &b]), a.matmul(&b).transpose());
    assert_same(einsum("...j,jk->k...", [&cube, &b]), cube.matmul(&b).permute([2, 0, 1]));
    assert_same(einsum("ii->i", [&square]), diagonal.clone());
    assert_same(einsum("ii,ji->j", [&square, &a]), a.matmul(&diagonal));
    assert_same(einsum("...,...", [&cube, &a.slice(1, ..1)]), &cube * a.slice(1, ..1));
    assert_same(einsum("ij,jk->ik", [&a.slice(1, ..1), &b]), a.slice(1, ..1) * b.sum(0));
    assert_same(einsum("ij,kl->", [&a, &b]), a.sum(..) * b.sum(..));
    assert_same(einsum("ij,jk", [&a.slice(1, ..0), &b.slice(0, ..0)]), Array::full([2, 4], 0));
    assert_same(cube.tensordot(&a, [2, 1], [1, 0]), (&cube * &a).sum([1, 2]));
    assert_same(a.tensordot(&b, [], []), a.outer(&b));
}

#[test]
fn halves_are_summed_in_f32() {
    let ones = Array::full([5000], f16::ONE);
    assert_eq!(einsum("i,i", [&ones, &ones]).to_scalar().unwrap(), f16::from_f32(5000.0));
}

#[test]
fn a_chain_is_multiplied_from_its_thin_end() {
    let (matrix, vector) = (whole_numbers(&[300, 300]), whole_numbers(&[300]));
    for count in [3, 12] {
        let names =
            (b'a'..).take(count).map(|letter| format!("{}{},", char::from(letter), char::from(letter + 1)));
        let subscripts = format!("{}{}", names.collect::<String>(), char::from(b'a' + count as u8));
        let (target, operands) = (open("cpu").unwrap(), [vec![&matrix; count], vec![&vector]].concat());
        let wanted = (0..count).fold(vector.clone(), |vector, _| matrix.matmul(&vector));
        assert_same(target.eval(einsum(&subscripts, operands)).unwrap(), wanted);
        assert!(target.stats().bytes_peak < 2 * 4 * 300 * 300, "a matrix was made: {:?}", target.stats());
    }
}

#[test]
fn a_pair_is_the_kernel_of_a_matrix_product() {
    let (target, [a, b]) = (
        open("cpu").unwrap(),
        [&[6, 7, 8, 9][..], &[9, 10, 7]].map(|shape| whole_numbers(shape).cast::<f32>()),
    );
    let product = einsum("iajb,bka->ijk", [&a, &b]);
    let plain = a.permute([0, 2, 1, 3]).reshape([48, 63]).matmul(&b.permute([2, 0, 1]).reshape([63, 10]));
    let (wanted, compiles) = (target.eval(plain).unwrap(), target.stats().compiles);
    assert_eq!(target.eval(product).unwrap().to_vec().unwrap(), wanted.to_vec().unwrap());
    assert_eq!(target.stats().compiles, compiles);
}

#[test]
fn a_traced_contraction_runs_at_other_sizes() {
    let examples = (whole_numbers(&[2, 3, 4]), whole_numbers(&[4, 3, 5]));
    let traced = Function::trace(examples, |(a, b)| einsum("ijk,kjl->li", [a, b])).unwrap();
    let (a, b) = (whole_numbers(&[7, 2, 6]), whole_numbers(&[6, 2, 1]));
    let wanted = a.tensordot(&b, [1, 2], [1, 0]).transpose();
    assert_same(traced.call(&Target::named("cpu").unwrap(), (&a, &b)).unwrap(), wanted);
}

#[test]
fn mistakes_are_named() {
    let a = whole_numbers(&[2, 3]);
    let cases = [
        ("ij", "is for 1 operands, not 2"),
        ("ij,i", "operand 1, which has 2 axes"),
        ("ij,jk", "`j` stands for the extents 3 and 2"),
        ("ii,jk", "`i` stands for the extents 2 and 3"),
        ("ij,i1", "must be a letter, not '1'"),
        ("ij,i..", "a dot"),
        ("ij,ij->ii", "`i` twice"),
        ("ij,ij->k", "`k`, which no operand has"),
        ("ij,...j->j", "needs a `...`"),
        ("ij,ij->i->j", "must be a letter"),
    ];
    for (subscripts, cause) in cases {
        let message = einsum(subscripts, [&a, &a]).error().expect(cause).to_string();
        assert!(message.contains(cause) && message.contains("einsum.rs"), "{message}");
    }
    assert!(a.tensordot(&a, 0, 1).error().unwrap().to_string().contains("do not agree"));
}
