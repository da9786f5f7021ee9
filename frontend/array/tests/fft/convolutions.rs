//! Convolutions, whether they are summed directly or by transforms.

use fusewire::Complex;
use fusewire::prelude::*;

use crate::{assert_near, open, targets, whole_numbers};

fn uses_transforms(target: &Target, array: &Array<f64>) -> bool {
    target.explain(array).unwrap().graph.to_string().contains("fft")
}

#[test]
fn modes_are_numpys() {
    let (a, v) = (Array::from(vec![1, 2]), Array::from(vec![1, 10, 100, 1000]));
    let cases: [(_, &[i32], &[i32], &[i32]); 3] = [
        (Overlap::Full, &[1, 12, 120, 1200, 2000], &[1000, 2100, 210, 21, 2], &[2, 21, 210, 2100, 1000]),
        (Overlap::Same, &[1, 12, 120, 1200], &[2100, 210, 21, 2], &[2, 21, 210, 2100]),
        (Overlap::Valid, &[12, 120, 1200], &[2100, 210, 21], &[21, 210, 2100]),
    ];
    for (overlap, convolved, correlated, exchanged) in cases {
        assert_eq!(convolve(&a, &v, overlap).to_vec().unwrap(), convolved);
        assert_eq!(convolve(&v, &a, overlap).to_vec().unwrap(), convolved);
        assert_eq!(correlate(&a, &v, overlap).to_vec().unwrap(), correlated);
        assert_eq!(correlate(&v, &a, overlap).to_vec().unwrap(), exchanged);
    }
    let i = Array::from(vec![Complex::new(0.0f32, 1.0)]);
    assert_eq!(correlate(&i, &i, Overlap::Full).to_scalar().unwrap(), Complex::new(1.0, 0.0));
    assert!(convolve(&a, &a.slice(0, ..0), Overlap::Full).error().unwrap().to_string().contains("empty"));
    assert!(convolve(&a, &a.insert_axis(0), Overlap::Full).error().unwrap().to_string().contains("one axis"));
}

/// Integers are always summed directly, so they give the exact answer.
#[test]
fn long_ones_of_floats_take_transforms() {
    let (cpu, a, v) = (open("cpu").unwrap(), whole_numbers(&[30_001]), whole_numbers(&[700]));
    for overlap in [Overlap::Full, Overlap::Same, Overlap::Valid] {
        let (floats, exact) = (correlate(&v.cast::<f64>(), &a.cast(), overlap), correlate(&v, &a, overlap));
        assert!(uses_transforms(&cpu, &floats) && !uses_transforms(&cpu, &exact.cast()));
        assert_near(&floats, &exact.cast(), 1e-11);
    }
    let turned = complex(0.0, a.cast::<f64>());
    assert_near(
        &convolve(&turned, &v.cast(), Overlap::Full).im(),
        &convolve(&a, &v, Overlap::Full).cast(),
        1e-11,
    );
    let (a, v) = (whole_numbers(&[70_000]), whole_numbers(&[160]));
    for target in targets(["wgpu"]) {
        let floats = target.eval(convolve(&a.cast::<f32>(), &v.cast(), Overlap::Full)).unwrap();
        assert_near(&floats.cast(), &convolve(&a, &v, Overlap::Full).cast(), 0.01);
    }
}

#[test]
fn large_windows_keep_their_edge_rules() {
    let (cpu, image, weights) = (open("cpu").unwrap(), whole_numbers(&[150, 161]), whole_numbers(&[24, 31]));
    let edges =
        [(Edge::Mirror, Edge::Mirror), (Edge::Wrap, Edge::Wrap), (Edge::Constant(3), Edge::Constant(3.0))];
    for (edge, float_edge) in edges {
        let floats = image.cast::<f64>().convolve(&weights.cast(), float_edge);
        assert!(uses_transforms(&cpu, &floats));
        assert_near(&floats, &image.convolve(&weights, edge).cast(), 1e-11);
        let corner = image.index(s![..9, ..40]);
        let floats = corner.cast::<f64>().correlate(&weights.cast(), float_edge);
        assert_near(&floats, &corner.correlate(&weights, edge).cast(), 0.0);
    }
    let nothing = image.slice(0, ..0).cast::<f64>().convolve(&weights.cast(), Edge::Clamp);
    assert_eq!(nothing.to_vec().unwrap(), []);
}

#[test]
fn nans_infinities_and_vast_numbers_reach_only_their_own_results() {
    let (a, v) = (whole_numbers(&[20_000]).cast::<f64>(), Array::full([600], 1.0f64));
    let clean = convolve(&a.assign(s![5000], 0.0), &v, Overlap::Full).round();
    for odd in [f64::NAN, f64::INFINITY, 1e308] {
        let got = convolve(&a.assign(s![5000], odd), &v, Overlap::Full);
        assert_near(&got, &clean.assign(s![5000..5600], odd), 0.0);
    }
    let got =
        convolve(&Array::from(vec![1.0, 2.0, 3.0]), &Array::from(vec![1.0, f64::INFINITY]), Overlap::Full);
    assert_eq!(got.to_vec().unwrap(), [1.0, f64::INFINITY, f64::INFINITY, f64::INFINITY]);
}
