//! Every way of doing a transform gives the right numbers.

use fusewire::fft::{self, Norm, Over};
use fusewire::prelude::*;
use fusewire::{Complex, DType, ErrorKind, f16};
use itertools::iproduct;

use crate::exact::{Case, Kind};
use crate::{assert_near, targets, whole_numbers};

const KINDS: [Kind; 4] = [Kind::Forward, Kind::Inverse, Kind::RealForward, Kind::RealInverse];

fn check_all(target: &Target, parts: &[DType], layouts: &[(&[usize], &[usize])]) {
    for (&(shape, axes), kind, &part) in iproduct!(layouts, KINDS, parts) {
        Case { kind, part, shape, axes }.check(target);
    }
}

#[test]
fn short_rows_of_every_length() {
    for (target, len) in iproduct!(targets(["cpu", "reference"]).collect::<Vec<_>>(), 1..=40) {
        check_all(&target, &[[DType::F32, DType::F64][len / 2 % 2]], &[(&[3, len], &[1])]);
    }
}

#[test]
fn any_axes_in_any_order() {
    let layouts: &[(&[usize], &[usize])] = &[
        (&[6, 5, 8], &[0, 1, 2]),
        (&[6, 5, 8], &[2, 0]),
        (&[3, 37, 2], &[1]),
        (&[12, 67], &[1, 0]),
        (&[1, 4, 1], &[0, 2]),
        (&[2, 3, 2, 5], &[3, 1]),
    ];
    targets(["cpu", "reference"]).for_each(|target| check_all(&target, &[DType::F64], layouts));
}

/// With AVX-512 these go a line to each lane: every radix, ragged vectors, several blocks, and bands of rows.
#[test]
fn many_lines_on_the_host() {
    let layouts: &[(&[usize], &[usize])] = &[
        (&[2, 720, 83], &[1]),
        (&[16, 64, 18], &[0, 1, 2]),
        (&[1, 9], &[0]),
        (&[19, 1000], &[1]),
        (&[34, 400], &[1, 0]),
    ];
    check_all(&Target::named("cpu").unwrap(), &[DType::F32, DType::F64], layouts);
}

/// These are split in four steps, or padded for Bluestein's method, or both.
#[test]
fn long_rows_on_the_host() {
    let layouts: &[(&[usize], &[usize])] =
        &[(&[3 << 16], &[0]), (&[2, 5 * 7 * 11 * 13 * 14], &[1]), (&[33_013], &[0]), (&[2 * 5003, 3], &[0])];
    check_all(&Target::named("cpu").unwrap(), &[DType::F32, DType::F64], layouts);
}

/// Each kernel is a long compile, so the conformance suite's interpreter has the rest of the portable ways.
#[test]
fn gpus_do_rows_columns_primes_and_long_lines() {
    let cases: [(Kind, DType, &[usize], &[usize]); 4] = [
        (Kind::Forward, DType::F32, &[24, 256], &[0, 1]),
        (Kind::RealForward, DType::F32, &[3, 2 * 37], &[1]),
        (Kind::RealInverse, DType::F64, &[5, 60], &[1]),
        (Kind::Inverse, DType::F32, &[1 << 14], &[0]),
    ];
    for target in targets(["opencl", "wgpu"]) {
        let has = |part| target.device().capabilities.types.contains(&part);
        for (kind, part, shape, axes) in cases.into_iter().filter(|case| has(case.1)) {
            Case { kind, part, shape, axes }.check(&target);
        }
    }
}

#[test]
fn bits_do_not_depend_on_the_number_of_threads() {
    let (image, line) = (whole_numbers(&[300, 210]).cast::<f32>(), whole_numbers(&[70_001]).cast::<f32>());
    let results = [1, 3].map(|threads| {
        let results = MulticoreTarget::with_threads(threads)
            .unwrap()
            .eval([fft::rfftn(&image, ..), fft::fft(&line, 0)])
            .unwrap();
        results.map(|result| result.to_vec().unwrap())
    });
    assert!(results[0] == results[1]);
}

#[test]
fn lengths_and_norms_are_numpys() {
    let x = Array::from(vec![1.0f64, 2.0, 4.0]);
    let real = |values: &[f64]| Array::from(values.to_vec());
    assert_near(&fft::fft(&x, Over::axes(0).lengths([2])).re(), &real(&[3.0, -1.0]), 0.0);
    assert_near(&fft::rfft(&x, Over::axes(0).lengths([4])).im(), &real(&[0.0, -2.0, 0.0]), 0.0);
    assert_near(&fft::irfft(&x, 0), &real(&[2.25, -0.75, 0.25, -0.75]), 0.0);
    assert_near(&fft::hfft(&x, 0), &real(&[9.0, -3.0, 1.0, -3.0]), 0.0);
    assert_near(&fft::fft(&x.slice(0, ..0), Over::axes(0).lengths([2])).re(), &real(&[0.0, 0.0]), 0.0);
    for (norm, first) in [(Norm::Backward, 7.0), (Norm::Ortho, 3.5), (Norm::Forward, 1.75)] {
        let (over, padded) = (Over::axes(0).lengths([4]).norm(norm), real(&[1.0, 2.0, 4.0, 0.0]));
        let spectrum = fft::fft(&x, over.clone());
        assert_eq!(spectrum.to_vec().unwrap()[0], Complex::from(first));
        assert_near(&fft::ifft(&spectrum, over.clone()).re(), &padded, 0.0);
        assert_near(&fft::hfft(&fft::ihfft(&x, over.clone()), over), &padded, 0.0);
    }
}

#[test]
fn frequencies_and_shifts() {
    let frequencies = fft::fftfreq(5, 0.1f64);
    assert_eq!(frequencies.to_vec().unwrap(), [0.0, 2.0, 4.0, -4.0, -2.0]);
    assert_eq!(fft::rfftfreq(5, 0.1f64).to_vec().unwrap(), [0.0, 2.0, 4.0]);
    let sorted = fft::fftshift(&frequencies, ..);
    assert_eq!(sorted.to_vec().unwrap(), [-4.0, -2.0, 0.0, 2.0, 4.0]);
    assert_near(&fft::ifftshift(&sorted, 0), &frequencies, 0.0);
}

#[test]
fn halves_empty_arrays_and_nans() {
    let halves = Array::from(vec![1.0f32, 3.0]).cast::<f16>();
    let rows = Array::from_vec(vec![1.0, f32::NAN, 2.0, 1.0, 2.0, 3.0], [2, 3]).unwrap();
    for target in targets(["cpu", "reference"]) {
        assert_eq!(target.eval(fft::rfft(&halves, 0).re()).unwrap().to_vec().unwrap(), [4.0f32, -2.0]);
        assert_eq!(target.eval(fft::rfft(&rows.slice(0, ..0), 1)).unwrap().shape().unwrap(), [0, 2]);
        let spectra = target.eval(fft::rfft(&rows, 1).re().is_nan()).unwrap();
        assert_eq!(spectra.to_vec().unwrap(), [true, true, false, false], "a NaN stays in its row");
    }
}

#[test]
fn mistakes_are_named() {
    let x = whole_numbers(&[2, 1]).cast::<f32>();
    let cases = [
        (fft::fft(&x, 2).to_dyn(), "has no axis 2"),
        (fft::fft(&x, ..).to_dyn(), "one axis, not 2"),
        (fft::fftn(&x, [0, -2]).to_dyn(), "one axis twice"),
        (fft::fftn(&x, Over::axes(..).lengths([4])).to_dyn(), "need 2 lengths"),
        (fft::fft(&x, Over::axes(0).lengths([0])).to_dyn(), "at least 1, not 0"),
        (fft::irfft(&x, 1).to_dyn(), "at least 1, not 0"),
        (fft::rfftn(&x.sum(..), ..).to_dyn(), "at least one axis"),
        (fft::fft(&whole_numbers(&[2]).to_dyn(), 0), "not defined on i32"),
        (fft::rfft(&x.to_complex().to_dyn(), 0), "not defined on c"),
        (fft::fftfreq(0, 1.0f32).to_dyn(), "at least 1"),
    ];
    for (array, cause) in cases {
        let message = array.error().expect(cause).to_string();
        assert!(message.contains(cause) && message.contains("transforms.rs"), "{message}");
    }
    let vast = fft::fft(&x, Over::axes(0).lengths([(1i64 << 50) - 27]));
    for target in targets(["cpu", "reference", "opencl"]) {
        assert_eq!(target.eval(&vast).unwrap_err().kind(), ErrorKind::OutOfMemory, "on {target:?}");
    }
}
