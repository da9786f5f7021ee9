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

/// The division is there because the fault shows only in a kernel with some such work.
#[test]
fn the_lowest_bit_of_a_wide_integer_is_a_factor_however_it_is_written() {
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<u64> = (0..999).map(|_| random.u64(..)).collect();
    let (x, other) = (Array::from(values.clone()), Array::from(values.clone()));
    let k = |value: u64| Array::<u64>::constant(value);
    let products = [
        (&x & k(1)).cast::<i32>() * Array::constant(9),
        (x.cast::<i32>() & Array::constant(1)) * Array::constant(9),
        ((&x % k(2)) * k(9)).cast(),
        (((&x << k(63)) >> k(63)) * k(9)).cast(),
        (x.bitcast::<i64>().floor_mod(Array::constant(2)) * Array::constant(9)).cast(),
    ];
    let wanted: Vec<i32> = values.iter().map(|x| (x % 2 * 9 + x % 3) as i32).collect();
    for (spelling, product) in products.into_iter().enumerate() {
        println!("spelling {spelling}");
        assert_everywhere(&(product + (&other % k(3)).cast::<i32>()), &wanted);
    }
}
