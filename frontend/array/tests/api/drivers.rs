//! Programs that a driver once got wrong.

use fusewire::prelude::*;

use crate::{assert_everywhere, targets};

#[test]
fn a_wide_division_leaves_the_other_indices_of_a_gather_alone() {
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

/// The results are normal, so a device that flushes subnormals has no excuse.
#[test]
fn floored_division_survives_a_subnormal_remainder() {
    let least = f32::MIN_POSITIVE;
    let dividends = Array::from(vec![4.97143e-40, 1.75 * least, 4.5 * least, -9.25 * least, 1e35]);
    let divisors = Array::from(vec![-4.0 * least, least, -4.0 * least, 3.0 * least, -3.25 * least]);
    let last = (1e35f32 % (3.25 * least)) - 3.25 * least;
    assert_everywhere(&dividends.floor_div(&divisors), &[-1.0, 1.0, -2.0, -4.0, f32::NEG_INFINITY]);
    for target in targets() {
        let found = target.eval(dividends.floor_mod(&divisors)).unwrap().to_vec().unwrap();
        let wanted = [4.97143e-40 - 4.0 * least, 0.75 * least, -3.5 * least, 2.75 * least, last];
        for (found, wanted) in found.into_iter().zip(wanted) {
            assert!(
                found == wanted || (wanted.is_subnormal() && found == 0.0),
                "{found}, not {wanted}, on {target:?}"
            );
        }
    }
}

/// Quotients of every size, with the remainders at which an estimate is most easily one out.
#[test]
fn wide_division_is_exact() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut any_size = move || random.u64(..) >> random.u32(..64);
    let pairs = (0..60_000).map(|case| {
        let (dividend, divisor) = (any_size().rotate_right(case & 1), any_size().max(1));
        let multiple = dividend / divisor * divisor;
        ([dividend, multiple, multiple.wrapping_sub(1)][case as usize % 3], divisor)
    });
    let (a, b): (Vec<u64>, Vec<u64>) = pairs.unzip();
    let each =
        |divide: fn(u64, u64) -> u64| a.iter().zip(&b).map(|(&a, &b)| divide(a, b)).collect::<Vec<_>>();
    let (x, y) = (Array::from(a.clone()), Array::from(b.clone()));
    assert_everywhere(&(&x / &y), &each(|a, b| a / b));
    assert_everywhere(&(&x % Array::constant(3)), &each(|a, _| a % 3));
    let signed = (x.cast::<i64>() / y.cast::<i64>()).cast::<u64>();
    assert_everywhere(&signed, &each(|a, b| (a as i64).wrapping_div(b as i64) as u64));
}
