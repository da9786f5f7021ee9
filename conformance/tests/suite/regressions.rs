//! Faults that the suite has found, on every target.

use fusewire::prelude::*;

fn targets() -> impl Iterator<Item = Target> {
    let built = [
        ("reference", true),
        ("multicore", true),
        ("opencl", cfg!(feature = "opencl")),
        ("wgpu", cfg!(feature = "wgpu")),
    ];
    built.into_iter().filter(|&(_, built)| built).filter_map(|(name, _)| super::open(name))
}

#[test]
fn an_empty_array_is_padded_with_a_constant() {
    let empty = Array::<i32>::from_vec(Vec::new(), [2, 0]).unwrap();
    for target in targets() {
        let padded = target.eval(empty.pad([0, 1], [0, 1], Edge::Constant(7))).unwrap();
        assert_eq!(padded.to_vec().unwrap(), [7; 4], "{target:?}");
    }
}

#[test]
fn acosh_of_a_negative_number_is_nan() {
    let operands = Array::from(vec![-0.5f32, -19839.0, -16_777_216.0, -1e30]);
    for target in targets() {
        let results = target.eval(operands.acosh()).unwrap().to_vec().unwrap();
        assert!(results.iter().all(|result| result.is_nan()), "{target:?} gives {results:?}");
    }
}

#[test]
fn a_widened_integer_is_compared_with_a_constant() {
    let narrow = Array::from(vec![0, 3, -3, i32::MIN]);
    for target in
        targets().filter(|target| target.device().capabilities.types.contains(&fusewire::DType::I64))
    {
        for wide in [narrow.cast::<i64>(), narrow.cast::<u64>().cast(), narrow.cast::<i8>().cast()] {
            let [less, more] =
                target.eval([wide.lt(Array::constant(3)), wide.gt(Array::constant(1))]).unwrap();
            assert_eq!(less.to_vec().unwrap(), [true, false, true, true], "{target:?}");
            assert_eq!(more.to_vec().unwrap(), [false, true, false, false], "{target:?}");
        }
    }
}

#[test]
fn a_constant_nan_converts_to_zero() {
    let ones = Array::from(vec![1.0f32; 999]);
    for target in targets() {
        // The next result reuses this memory, so a store that is dropped shows.
        target.eval((&ones * 7.0).cast::<u8>()).unwrap().to_vec().unwrap();
        let scaled =
            (&ones * Array::constant(f32::NAN)).clamp(Array::constant(0.0), Array::constant(1.0)) * 255.0;
        assert_eq!(
            target.eval(scaled.round().cast::<u8>()).unwrap().to_vec().unwrap(),
            [0; 999],
            "{target:?}"
        );
    }
}

#[test]
fn sums_are_not_regrouped() {
    let (large, zero) = (Array::from(vec![16_777_216.0f32; 9]), Array::from(vec![0.0f32; 9]));
    let one = &zero + 1.0;
    for target in targets() {
        let absorbed = target.eval(for_each(40, &large, |_, sum| sum + &one)).unwrap();
        assert_eq!(absorbed.to_vec().unwrap(), [16_777_216.0; 9], "{target:?}");
        let signed = target.eval(Array::from(vec![-0.0f32; 9]) - (0.0 - &zero)).unwrap();
        assert!(signed.to_vec().unwrap().iter().all(|x| x.is_sign_negative()), "{target:?}");
    }
}

#[test]
fn a_value_does_not_cancel_against_itself() {
    let infinite = Array::from(vec![f32::INFINITY; 9]);
    for target in targets() {
        for x in
            [infinite.clone(), &infinite + &infinite, infinite.floor(), for_each(3, &infinite, |_, x| x * x)]
        {
            for result in target.eval([&x - &x, &x / &x]).unwrap() {
                assert!(result.to_vec().unwrap().iter().all(|x| x.is_nan()), "{target:?}");
            }
        }
    }
}

#[test]
fn roots_and_common_factors_are_not_simplified() {
    let [one, two, infinite] = [1.0, 2.0, f32::INFINITY].map(|value| Array::from(vec![value; 9]));
    let root = (-&one).sqrt();
    for target in targets() {
        for result in target.eval([&root * &root, &two * &infinite - &one * &infinite]).unwrap() {
            assert!(result.to_vec().unwrap().iter().all(|x| x.is_nan()), "{target:?}");
        }
    }
}
