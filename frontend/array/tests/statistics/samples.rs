//! Bins, interpolation, derivatives, moments and special functions.

use fusewire::prelude::*;

use crate::{assert_same, computed, eighths, sorted, targets};

#[test]
fn bins_whether_or_not_the_edges_are_even() {
    let elements = [eighths(300), vec![f32::NAN, f32::INFINITY, -400.0, 400.0]].concat();
    for target in targets(["cpu", "reference", "opencl", "wgpu"]) {
        for edges in [(-8..=8).map(|edge| edge as f32 * 50.0).collect(), sorted(&elements[..17])] {
            let bin = |&x: &f32| {
                (0..16).rfind(|&bin| edges[bin] <= x && x <= edges[bin + 1]).map_or(-1, |bin| bin as i32)
            };
            let found = Array::from(elements.clone()).bins(&Array::from(edges.clone()));
            assert_eq!(computed(&target, found), elements.iter().map(bin).collect::<Vec<_>>());
        }
    }
}

#[test]
fn interpolation_with_few_searches_and_with_many() {
    let (points, values) =
        (sorted(&eighths(40).iter().map(|x| x * x.abs() / 600.0).collect::<Vec<_>>()), eighths(40));
    let line = |&x: &f32| match points.partition_point(|&point| point <= x) {
        0 => values[0],
        40 => values[39],
        i => (values[i] - values[i - 1]) / (points[i] - points[i - 1]) * (x - points[i - 1]) + values[i - 1],
    };
    for target in targets(["cpu", "reference"]) {
        for at in [eighths(100), [eighths(9000), points.clone()].concat()] {
            let found = Array::from(at.clone()).interpolate(&points.clone().into(), &values.clone().into());
            assert_same(&computed(&target, found), &at.iter().map(line).collect::<Vec<_>>());
        }
    }
}

#[test]
fn the_gradient_of_a_parabola_is_exact() {
    let x = Array::from(vec![-1.0f64, 0.0, 0.5, 2.0, 6.0]);
    let parabolas = stack([&x * &x, &x * &x * -3.0 + &x], 1);
    let errors = parabolas.gradient(0, &x, Ends::Quadratic) - stack([&x * 2.0, &x * -6.0 + 1.0], 1);
    assert!(errors.abs().max(..).to_scalar().unwrap() < 1e-13);
    assert_eq!(x.gradient(-1, 0.5, Ends::Linear).to_vec().unwrap(), [2.0, 1.5, 2.0, 5.5, 8.0]);
    assert!(x.slice(0, ..2).gradient(0, 1.0, Ends::Quadratic).error().is_some());
}

#[test]
fn moments_leave_out_what_a_mask_does() {
    let array = Array::from_vec(vec![1.0f32, f32::INFINITY, 5.0, 2.0, f32::NAN, f32::NAN], [2, 3]).unwrap();
    for target in targets(["cpu", "reference"]) {
        assert_same(&computed(&target, array.mean_where(&array.is_finite(), 1)), &[3.0, 2.0]);
        assert_same(
            &computed(&target, array.variance_with(Some(&array.is_finite()), 1.0, 1)),
            &[8.0, f32::NAN],
        );
    }
}

#[test]
fn special_functions_have_their_known_values() {
    type Function = fn(&Array<f32>) -> Array<f32>;
    let known: [(Function, f32, f64); 7] = [
        (Array::erfc, 5.0, 1.537_459_794_428_035e-12),
        (Array::erfinv, 0.5, 0.476_936_276_204_469_9),
        (Array::lgamma, 0.5, std::f64::consts::PI.ln() / 2.0),
        (Array::lgamma, -1.5, (std::f64::consts::PI.sqrt() * 4.0 / 3.0).ln()),
        (Array::digamma, 2.0, 0.422_784_335_098_467_1),
        (Array::bessel_i0, 10.0, 2_815.716_628_466_254),
        (|x| x.broadcast_to([8]).log_sum_exp(0), 1000.0, 1000.0 + 8f64.ln()),
    ];
    for target in targets(["cpu", "reference", "wgpu"]) {
        let results = known.map(|(function, x, _)| function(&Array::from(vec![x])));
        for (got, (_, x, wanted)) in target.eval(results).unwrap().iter().zip(known) {
            let got = f64::from(got.to_scalar().unwrap());
            assert!((got / wanted - 1.0).abs() < 5e-7, "at {x} it is {got}, not {wanted}");
        }
    }
}
