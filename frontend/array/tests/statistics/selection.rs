//! Each way to select gives what a sort does.

use fusewire::ErrorKind;
use fusewire::prelude::*;

use crate::{assert_same, computed, eighths, sorted, targets};

/// They take the network, the sort or a host's short rows, and the digits.
const SHAPES: [[usize; 2]; 3] = [[1030, 6], [5, 101], [2, 1700]];

/// The first row has a NaN, and the last has both infinities.
fn rows([rows, len]: [usize; 2]) -> (Vec<f32>, Array<f32>) {
    let mut elements = eighths(rows * len);
    elements[1] = f32::NAN;
    elements[rows * len - 2..].copy_from_slice(&[f32::INFINITY, f32::NEG_INFINITY]);
    (elements.clone(), Array::from_vec(elements, [rows, len]).unwrap())
}

/// Only such a target has a method for very long rows.
fn is_on_host(target: &Target) -> bool {
    target.device().capabilities.calls_libraries
}

fn median(row: &[f32]) -> f32 {
    let row = sorted(row);
    if row.iter().any(|x| x.is_nan()) {
        f32::NAN
    } else {
        (row[(row.len() - 1) / 2] + row[row.len() / 2]) / 2.0
    }
}

#[test]
fn medians_of_rows_of_every_kind() {
    for target in targets(["cpu", "reference", "wgpu"]) {
        for shape in SHAPES {
            let (elements, array) = rows(shape);
            let wanted: Vec<_> = elements.chunks(shape[1]).map(median).collect();
            assert_same(&computed(&target, array.median(1)), &wanted);
        }
    }
}

#[test]
fn ranks_and_skipped_nans() {
    for target in targets(["cpu", "reference"]) {
        for shape @ [_, len] in SHAPES.into_iter().chain(is_on_host(&target).then_some([2, 66_000])) {
            let ((elements, array), ranks) = (rows(shape), [len - 1, 0, len / 3]);
            let asked = Array::from(ranks.map(|rank| rank as i32).to_vec());
            let in_order: Vec<_> = elements.chunks(len).map(sorted).collect();
            let wanted: Vec<_> =
                ranks.iter().flat_map(|&rank| in_order.iter().map(move |row| row[rank])).collect();
            assert_same(&computed(&target, array.transpose().order_statistics(&asked, 0)), &wanted);

            let numbers = |row: &Vec<f32>| median(&row[..row.partition_point(|x| !x.is_nan())]);
            let skipping = array.median_as(fusewire::DType::F32, 1, Nans::Skip).typed();
            assert_same(&computed(&target, skipping), &in_order.iter().map(numbers).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_row_that_misleads_the_sample() {
    let len = 1 << 16;
    let mut elements = eighths(len);
    // These are the places that the host samples.
    (0..1024u64)
        .for_each(|number| elements[(number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize] = 1e9);
    let found = Array::from(elements.clone()).median(0);
    assert_same(&computed(&Target::named("cpu").unwrap(), found), &[median(&elements)]);
}

#[test]
fn integers_of_each_width_are_in_their_own_order() {
    let whole = Array::from(eighths(1100)).cast::<i64>() * 0x0123_4567_89ab_cdef;
    for target in targets(["cpu", "reference"]) {
        for &dtype in fusewire::DType::PLAIN.iter().filter(|dtype| dtype.is_integer()) {
            let array = whole.cast_to(dtype);
            let found = array.order_statistics(&Array::scalar(700), 0);
            assert_eq!(computed(&target, found.eq(array.sort(0).index_axis(0, 700))), [true], "{dtype}");
        }
    }
}

#[test]
fn a_network_orders_every_length() {
    let target = Target::named("reference").unwrap();
    for len in [1, 2, 3, 7, 9, 16, 25, 33] {
        let (elements, rank) = (eighths(1024 * len), len * 2 / 3);
        let array = Array::from_vec(elements.clone(), [1024, len]).unwrap();
        let wanted: Vec<_> = elements.chunks(len).map(|row| sorted(row)[rank]).collect();
        assert_same(&computed(&target, array.order_statistics(&Array::scalar(rank as i32), 1)), &wanted);
    }
}

#[test]
fn a_median_filter_is_one_kernel() {
    let image = Array::from_vec(eighths(40 * 50), [40, 50]).unwrap();
    let windows = image.pad_reflected([1, 1], [1, 1]).sliding_windows(0, 3).sliding_windows(1, 3);
    let wanted: Vec<_> = windows.to_vec().unwrap().chunks(9).map(median).collect();
    for target in targets(["cpu", "opencl"]) {
        let before = target.stats().launches;
        assert_same(&computed(&target, windows.median([2, 3])), &wanted);
        assert_eq!(target.stats().launches - before, 1);
    }
}

#[test]
fn a_partition_keeps_the_order_within_each_side() {
    for target in targets(["cpu", "reference"]) {
        let len = if is_on_host(&target) { 140_000 } else { 1500 };
        let (elements, ranks) = (eighths(len), [len - 9, 40]);
        let (array, pivots) = (Array::from(elements.clone()), ranks.map(|rank| sorted(&elements)[rank]));
        let side =
            |x: f32| pivots.iter().map(|&pivot| u8::from(x >= pivot) + u8::from(x > pivot)).sum::<u8>();
        let mut wanted: Vec<i32> = (0..len as i32).collect();
        wanted.sort_by_key(|&index| side(elements[index as usize]));
        let asked = Array::from(ranks.map(|rank| rank as i32).to_vec());
        assert_eq!(computed(&target, array.argpartition(&asked, 0)), wanted);
        let moved: Vec<_> = wanted.iter().map(|&index| elements[index as usize]).collect();
        assert_same(&computed(&target, array.partition(&asked, -1)), &moved);
    }
}

#[test]
fn the_smallest_and_the_largest_along_a_leading_axis() {
    let (elements, array) = rows([3, 500]);
    let ends =
        |pick: fn(Vec<f32>) -> Vec<f32>| elements.chunks(500).map(sorted).flat_map(pick).collect::<Vec<_>>();
    for target in targets(["cpu", "reference"]) {
        let (least, most) = (array.transpose().smallest(4, 0), array.transpose().largest(4, 0));
        assert_same(&computed(&target, least.values.transpose()), &ends(|row| row[..4].to_vec()));
        assert_same(&computed(&target, most.values.transpose().reverse(1)), &ends(|row| row[496..].to_vec()));
    }
}

#[test]
fn the_smallest_of_a_long_row_are_the_earliest_among_equals() {
    let len = 9001;
    let mut elements: Vec<i32> = (0..2 * len).map(|k| k * 7919 % 1500).collect();
    elements[2 * len as usize - 1] = -1;
    let array = Array::from_vec(elements.clone(), [2, len as usize]).unwrap();
    for count in [1, 2, 9] {
        let first = |row: &[i32]| {
            let mut order: Vec<i32> = (0..len).collect();
            order.sort_by_key(|&index| row[index as usize]);
            order[..count].to_vec()
        };
        let wanted: Vec<i32> = elements.chunks(len as usize).flat_map(first).collect();
        for target in targets(["cpu", "reference"]) {
            assert_eq!(computed(&target, array.smallest(count, 1).indices), wanted);
        }
    }
}

#[test]
fn quantiles_by_each_kind_of_method() {
    let (array, q) = (Array::from(vec![40.0f32, 10.0, 30.0, 20.0]), Array::from(vec![0.0, 0.25, 0.5, 1.0]));
    for (method, wanted) in [
        (Quantile::Linear, [10.0, 17.5, 25.0, 40.0]),
        (Quantile::InvertedCdf, [10.0, 10.0, 20.0, 40.0]),
        (Quantile::AveragedInvertedCdf, [10.0, 15.0, 25.0, 40.0]),
        (Quantile::Weibull, [10.0, 12.5, 25.0, 40.0]),
        (Quantile::Nearest, [10.0, 20.0, 30.0, 40.0]),
    ] {
        assert_eq!(array.quantile::<f64>(&q, .., method).to_vec().unwrap(), wanted, "{method:?}");
    }
}

#[test]
fn bad_requests_are_errors() {
    let array = Array::from(vec![1.0f32, 2.0]);
    for (failure, kind, words) in [
        (array.order_statistics(&Array::scalar(2), 0), ErrorKind::Check, "rank is out of range"),
        (array.partition(&Array::scalar(-1), 0), ErrorKind::Check, "rank is out of range"),
        (array.quantile(1.5f32, 0, Quantile::Linear), ErrorKind::Check, "from 0 to 1"),
        (array.median(1), ErrorKind::Invalid, "no axis 1"),
        (array.partition(&Array::scalar(0), 5), ErrorKind::Invalid, "no axis 5"),
        (array.smallest(3, 0).values, ErrorKind::Invalid, "3 elements"),
        (array.to_complex().to_dyn().median(0).cast(), ErrorKind::Invalid, "c64"),
    ] {
        let error = failure.to_vec().unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
    assert!(array.slice(0, ..0).median(0).to_scalar().unwrap().is_nan());
}
