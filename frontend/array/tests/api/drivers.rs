//! Programs that a driver once got wrong.

use fusewire::prelude::*;

use crate::{assert_everywhere, targets};

#[test]
fn wide_indices_of_a_gather_wrap_around_an_axis_of_two() {
    let bytes = vec![7u8, 255, 49, 255, 255, 245, 197, 225, 7, 0, 235, 253, 1, 49, 0, 255, 228, 241];
    let planes = vec![1i64, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 0, 1, 0, 0];
    let rows = vec![
        13510u64,
        18446744073709541696,
        0,
        4471508832810,
        18446739575349631312,
        18446744073709551615,
        18446744073709546417,
        45,
        18443497550907594503,
        18446744073709544716,
        106198,
        18446744073708284595,
        145136822652490,
        182905595,
        6624580026762253013,
        18446730711576678289,
        343610937604,
        1774570333,
    ];
    let bytes = Array::from_vec(bytes, [2, 3, 3]).unwrap();
    let planes = Array::from_vec(planes, [2, 3, 3]).unwrap();
    let rows = Array::from_vec(rows, [2, 3, 3]).unwrap();
    let columns = Array::from_vec(vec![-2, 1, 2, -1, -1, 0, 3, 1, 4], [3, 3]).unwrap();
    let gathered = bytes.gather((&planes, &rows, &columns), Edge::Wrap);
    for target in targets() {
        let (_, position) = target.eval((bytes.sum(..), gathered.argmax(..))).unwrap();
        assert_eq!(position.to_scalar(), Ok(6), "{target:?}");
    }
}

/// A device that flushes subnormals may lose a result that is one, but no other.
#[test]
fn floored_division_survives_a_subnormal_remainder() {
    let least = f32::MIN_POSITIVE;
    let dividends =
        Array::from(vec![4.97143e-40, 4.97143e-40, 1.75 * least, 4.5 * least, -9.25 * least, 1e35]);
    let divisors = Array::from(vec![-least, -4.0 * least, least, -4.0 * least, 3.0 * least, -3.25 * least]);
    let last = (1e35f32 % (3.25 * least)) - 3.25 * least;
    assert_everywhere(&dividends.floor_div(&divisors), &[-1.0, -1.0, 1.0, -2.0, -4.0, f32::NEG_INFINITY]);
    for target in targets() {
        let found = target.eval(dividends.floor_mod(&divisors)).unwrap().to_vec().unwrap();
        let wanted =
            [4.97143e-40 - least, 4.97143e-40 - 4.0 * least, 0.75 * least, -3.5 * least, 2.75 * least, last];
        for (found, wanted) in found.into_iter().zip(wanted) {
            assert!(
                found == wanted || (wanted.is_subnormal() && found == 0.0),
                "{found}, not {wanted}, on {target:?}"
            );
        }
    }
}

type Wide = Array<u64>;
type Spelling<T> = (&'static str, fn(&Wide, &Wide) -> Array<T>);

fn k(value: u64) -> Wide {
    Array::constant(value)
}

/// Each takes data, and a 2 that no compiler can see.
const BITS: [Spelling<u64>; 17] = [
    ("mask", |x, _| x & k(1)),
    ("parity", |x, _| (x & k(1)) ^ ((x * x * x + (x >> k(7))) & k(1))),
    ("rest", |x, _| x - (x & k(!1))),
    ("wrapped", |x, two| {
        (((x % two).minimum(k(1)).cast::<u32>() + Array::constant(2)) & Array::constant(1)).cast()
    }),
    ("two bits", |x, _| x & k(3)),
    ("narrowed mask", |x, _| (x.cast::<u32>() & Array::constant(1)).cast()),
    ("remainder", |x, _| x % k(2)),
    ("unseen remainder", |x, two| x % two),
    ("clamped remainder", |x, two| (x % two).minimum(k(1))),
    ("floored remainder", |x, _| x.bitcast::<i64>().floor_mod(Array::constant(2)).cast()),
    ("top", |x, _| x >> k(63)),
    ("shifted", |x, _| (x << k(63)) >> k(63)),
    ("clamped", |x, two| (x & two).minimum(k(1))),
    ("nonzero", |x, two| (x & two).ne(k(0)).cast()),
    ("ordered", |x, _| x.lt(k(1 << 63)).cast()),
    ("narrow", |x, _| (x.cast::<u32>() % Array::constant(2)).cast()),
    ("narrow nonzero", |x, two| (x.cast::<u32>() & two.cast::<u32>()).ne(Array::constant(0)).cast()),
];

const USES: [Spelling<i32>; 7] = [
    ("narrow product", |bit, _| bit.cast::<i32>() * Array::constant(9)),
    ("wide product", |bit, _| (bit * k(9)).cast()),
    ("unseen product", |bit, two| bit.cast::<i32>() * two.cast::<i32>()),
    ("choice", |bit, _| cond(bit.eq(k(0)), Array::constant(0), Array::constant(9))),
    ("shift", |bit, _| bit.cast::<i32>() << Array::constant(3)),
    ("thrice", |bit, _| (bit + bit + bit).cast()),
    ("plain", |bit, _| bit.cast()),
];

/// The fault shows only where certain constants lie side by side.
const ADDENDS: [Spelling<i32>; 5] = [
    ("data", |y, _| y.cast()),
    ("wide remainder", |y, _| (y % k(3)).cast()),
    ("unseen remainder", |y, two| (y % (two + k(1))).cast()),
    ("narrow remainder", |y, _| (y.cast::<u32>() % Array::constant(3)).cast()),
    ("wide product", |y, _| ((y * y) >> k(60)).cast()),
];

#[test]
#[ignore = "slow"]
fn a_bit_of_a_wide_integer_is_right_in_every_sum_of_products() {
    let mut random = fastrand::Rng::with_seed(1);
    let [x, y] = [(); 2].map(|()| Array::from((0..999).map(|_| random.u64(..)).collect::<Vec<_>>()));
    let two = Array::from(vec![2u64; 999]);
    let mut wrong = Vec::new();
    let mut targets = targets();
    // PoCL would take minutes over so many kernels.
    targets.retain(|target| target.device().hardware || !target.device().name.starts_with("opencl"));
    for (bit, usage, addend) in itertools::iproduct!(BITS, USES, ADDENDS) {
        let sum = usage.1(&bit.1(&x, &two), &two) + addend.1(&y, &two);
        let results: Vec<_> =
            targets.iter().map(|target| target.eval(&sum).unwrap().to_vec().unwrap()).collect();
        for (target, _) in targets.iter().zip(&results).filter(|(_, result)| **result != results[0]) {
            wrong.push(format!("{}: {}, {}, {}", target.device().name, bit.0, usage.0, addend.0));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
