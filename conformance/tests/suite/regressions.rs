//! Faults that the suite has found, on every target. Those that one graph shows are files in tests/failures.

use fusewire::ErrorKind;
use fusewire::prelude::*;
use fusewire_conformance::{Checked, Trial};

fn targets() -> impl Iterator<Item = Target> {
    let built = [
        ("reference", true),
        ("multicore", true),
        ("x64", cfg!(target_arch = "x86_64")),
        ("opencl", cfg!(feature = "opencl")),
        ("wgpu", cfg!(feature = "wgpu")),
    ];
    built.into_iter().filter(|&(_, built)| built).filter_map(|(name, _)| super::open(name))
}

#[test]
fn saved_failures_pass() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/failures")).unwrap();
    let paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for target in targets().chain(Checked::NAMES.iter().filter_map(|name| super::open(name))) {
        for path in &paths {
            let trial: Trial = std::fs::read_to_string(path).unwrap().parse().unwrap();
            match trial.mismatch(&target) {
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                mismatch => assert_eq!(mismatch, Ok(None), "{} on {target:?}", path.display()),
            }
        }
    }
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
fn tiles_of_narrow_elements_fit_where_each_takes_a_word() {
    let offsets = (-1..=1).flat_map(|row| (-1..=1).map(move |column| [row, column, 0]));
    let blur = |x: Array<u8>, _| {
        offsets.clone().map(|by| x.shift(by, Edge::Mirror)).reduce(|a, b| a + b).unwrap() / 3
    };
    let pixels = Array::from_vec((0..70 * 80 * 3).map(|place| (place % 251) as u8).collect(), [70, 80, 3]);
    let blurred = (0..3).fold(pixels.unwrap(), blur);
    let wanted = Target::named("reference").unwrap().eval(&blurred).unwrap().to_vec();
    for target in targets().chain(super::open("checked:gpu")) {
        assert_eq!(target.eval(&blurred).and_then(|blurred| blurred.to_vec()), wanted, "{target:?}");
    }
}

#[test]
fn a_device_that_cannot_compare_and_exchange_in_shared_arrays_refuses_to() {
    let exchanged = fusewire::parallel_for_each(fusewire::Extent::new([4]).tiled([4]), |item| {
        let (output, shared) = (item.output::<i32>([4]), item.shared::<i32>([4]));
        drop(shared.atomic_compare_exchange(item.local(), 0, 5));
        output.store(item.global(), shared.load(item.local()));
        output
    });
    let eval = |name| super::open(name).unwrap().eval(&exchanged).and_then(|result| result.to_vec());
    assert_eq!(eval("checked:tiny-subgroups"), Ok(vec![5; 4]));
    let refusal = eval("checked:tiny-gpu").unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unsupported);
    assert!(refusal.to_string().contains("compare and exchange"), "{refusal}");
}

#[test]
fn light_trips_share_a_launch_on_a_gpu_and_do_not_race() {
    let start = Array::<i32>::positions([300], 0);
    let mix = |a: &Array<i32>| (a.shift([1], Edge::Wrap) + a.max(..) + a.reverse(0)) % 1009;
    let counted =
        repeat(100, (&start, &start), |trip, (a, log)| (mix(a), log.update(trip, &[1], &a.sum_keepdims(..))));
    let tested = repeat_while(100, &start, |a| a.sum(..).ne(0), mix);
    let results = |target: &Target| {
        let ((a, log), b) = target.eval((&counted, &tested)).unwrap();
        [a, log, b].map(|array| array.to_vec().unwrap())
    };
    let expected = results(&Target::named("reference").unwrap());
    for name in ["checked:gpu", "opencl"] {
        let Some(target) = super::open(name).and_then(|_| Target::open(name).ok()) else { continue };
        assert_eq!(results(&target), expected, "on {name}");
        assert!(target.stats().launches < 50, "{:?} on {name}", target.stats());
    }
}
