//! Programs that a rewrite or a schedule takes only in some sizes, on some devices. All their arithmetic is exact.

use fusewire::prelude::*;
use fusewire::{Arrays, DType, Passes};
use itertools::{Itertools, iproduct};

use super::open;
use super::schedules::{launches, numbers};

/// Checks that an explanation mentions something.
#[track_caller]
fn takes(target: &str, arrays: impl Arrays, text: &str) {
    let explanation = open(target).unwrap().explain(arrays).unwrap().to_string();
    assert!(explanation.contains(text), "{target} has no `{text}`:\n{explanation}");
}

#[test]
fn products_of_halves_go_to_the_matrix_units() {
    let shapes = [[200, 40, 200], [130, 37, 199], [20, 64, 12], [9, 300, 17]];
    for ([m, k, n], half, turned) in iproduct!(shapes, [DType::F16, DType::BF16], [false, true]) {
        let matrix = |rows, columns| match turned {
            true => numbers([columns, rows]).to_dyn().cast_to(half).transpose(),
            false => numbers([rows, columns]).to_dyn().cast_to(half),
        };
        let product = matrix(m, k).matmul(&matrix(k, n).abs()).cast::<f32>();
        takes("checked:gpu", &product, &format!("multiply_tiles.{half}"));
        let [wanted, found] =
            ["reference", "checked:gpu"].map(|name| open(name).unwrap().eval(&product).unwrap());
        assert!(found.to_vec() == wanted.to_vec(), "{half} by {m}, {k}, {n}");
    }
}

#[test]
fn the_units_convert_halves_as_the_portable_code_does() {
    let words = Array::from(
        (0..=u16::MAX).map(|high| u32::from(high) << 16 | u32::from(high % 3) << 15).collect_vec(),
    );
    for half in [DType::F16, DType::BF16] {
        let rounded = words.bitcast::<f32>().to_dyn().cast_to(half).cast::<f32>();
        let bits = cond(rounded.is_nan(), Array::constant(0.5), &rounded).bitcast::<u32>();
        takes("checked:gpu", &bits, &format!("narrow.{half}"));
        takes("checked:gpu", &bits, &format!("widen.{half}"));
        let [wanted, found] =
            ["reference", "checked:gpu"].map(|name| open(name).unwrap().eval(&bits).unwrap());
        assert!(found.to_vec() == wanted.to_vec(), "{half}");
    }
}

#[test]
fn a_mask_is_counted_scanned_and_written() {
    for (length, least) in iproduct!([5, 33, 4096, 4097, 9001], [-9.0, 0.0, 6.0]) {
        let values = numbers([length]);
        launches(&values.filter(&values.gt(least)));
    }
    let values = numbers([90, 70]);
    takes("checked:cpu", values.filter(&values.gt(0.0)), "packing masks");
    launches(&values.filter(&values.sum(1).gt(0.0)));
    launches(&values.nonzero()[1].cast());
}

#[test]
fn a_mask_with_the_wrong_count_gives_what_the_scatter_would() {
    let (values, mask) = (numbers([5000]) + 9.0, numbers([5000]).gt(5.0));
    for count in [1, 300, 5000] {
        launches(&values.filter_counted(&mask, count.into()));
    }
}

#[test]
fn many_long_rows_are_read_again_in_one_kernel() {
    for length in [40_000, 16_391] {
        let a = numbers([32, length]);
        let raised = &a - a.min(1).insert_axis(1);
        assert_eq!(launches(&(&raised - raised.sum(1).insert_axis(1))), [1, 1], "{length}");
    }
}

#[test]
fn a_short_row_is_scanned_where_it_is_reduced() {
    for length in [5, 13, 52, 700] {
        let a = numbers([37, length]);
        let paths = (&a - a.min(1).insert_axis(1)).cumsum(1);
        assert_eq!(launches(&(paths.max(1) + (&paths * &a).sum(1)))[1], 1, "{length}");
        launches(&(paths.cumsum(1).min(1) + paths.index_axis(1, 3)));
        launches(&paths);
    }
}

/// Its edges stay as they are, and it depends on the trip.
fn diffuse(trip: &Array<i32>, heat: &Array<i32>) -> Array<i32> {
    let [height, width] = [0, 1].map(|axis| heat.shape().unwrap()[axis] as isize - 2);
    let window =
        |down: isize, right: isize| heat.slice(0, down..down + height).slice(1, right..right + width);
    let change = (window(0, 1) + window(2, 1) - window(1, 0) + window(1, 2)) >> 2;
    heat + (change + trip).pad([1, 1], [1, 1], Edge::Constant(0))
}

#[test]
fn a_stencil_makes_several_trips_in_one_pass() {
    let start = numbers([70, 66]).cast::<i32>();
    for trips in [-3, 0, 1, 2, 5] {
        launches(&repeat(Array::scalar(trips), &start, diffuse).cast());
    }
    let leapfrog = repeat(Array::constant(11), (&start, &start * 2), |trip, (now, before)| {
        (diffuse(trip, now) - before, now.clone())
    });
    launches(&(&leapfrog.0 - leapfrog.1 * 3).cast());
    takes("checked:gpu", &leapfrog.0, "joining trips");

    let large = repeat(Array::constant(9), numbers([2050, 2050]).cast::<i32>(), diffuse);
    takes("cpu", &large, "joining trips");
    let passes = [Passes::default(), Passes::none()];
    let [joined, plain] = passes.map(|passes| open("cpu").unwrap().with_passes(passes).eval(&large).unwrap());
    assert!(joined.to_vec() == plain.to_vec());
}

#[test]
fn stencils_on_padded_windows_make_a_chain() {
    let (start, trip) = (numbers([70, 66]).cast::<i32>(), Array::constant(1));
    let smoothed = (0..3).fold(start, |heat, _| diffuse(&trip, &heat) % 7 % 5);
    assert_eq!(launches(&smoothed.cast()), [1, 1]);
}

#[test]
fn rows_are_sorted_into_a_large_table() {
    let (rows, table) = (numbers([2000, 35]), numbers([900, 35]));
    let indices =
        (numbers([2000, 1]) * 70.0 + numbers([1, 2000]).transpose().reverse(0) + 480.0).cast::<i32>();
    let indices = (indices, Array::<i32>::positions([35], 0));
    let sums = table.scatter_add(indices.clone(), &rows);
    takes("checked:cpu", &sums, "SortedRows");
    takes("checked:tiny-gpu", &sums, "sorted rows");
    let few = (numbers([1000, 1]).cast::<i32>(), Array::<i32>::positions([36], 0));
    launches(&numbers([5, 36]).scatter_add(few, numbers([1000, 36])));
    launches(&sums);
    launches(&table.cast::<f64>().scatter_add(indices.clone(), rows.cast::<f64>()).cast());
    launches(&histogram([900, 35], indices, &rows, -9.0, |a, b| a.maximum(b)));
}

#[test]
fn no_part_of_a_widened_sum_overflows() {
    let positions = Array::<i32>::positions([1024, 32], 0);
    let huge = Array::constant(3e38f32);
    let terms = cond(positions.lt(512), &huge, -&huge);
    let rows = (Array::<i32>::full([1024, 1], 2), Array::<i32>::positions([32], 0));
    let (table, bins) = (numbers([9, 32]), numbers([9000]));
    let sums = (table.scatter_add(rows, &terms), bins.scatter_add(Array::<i32>::full([1024, 32], 2), &terms));
    let found = open("checked:tiny-subgroups").unwrap().eval(sums).unwrap();
    assert_eq!((found.0.to_vec(), found.1.to_vec()), (table.to_vec(), bins.to_vec()));
}

#[test]
fn lone_work_items_go_through_all_pairs() {
    let (x, y) = (numbers([1030, 1]), numbers([300]));
    let sums = ((&x - &y).abs() * &y).sum(1);
    takes("checked:gpu", &sums, "members: 1,");
    launches(&sums);
}

#[test]
fn owners_skip_the_runs_that_have_none_of_their_bins() {
    let (values, positions) = (numbers([3000]), Array::<i32>::positions([3000], 0));
    for indices in [&positions / 3 - 20, &positions * 7919 % 1013] {
        let sums = numbers([990]).scatter_add(&indices, &values);
        takes("checked:tiny-cpu", &sums, "owners: 2");
        launches(&sums);
    }
}

#[test]
fn an_index_that_was_brought_into_range_is_not_checked() {
    let (table, wild) =
        (numbers([20]), numbers([50]) * 9.0 / (numbers([50]) * numbers([5, 10]).reshape([50])));
    let int = Array::<i32>::constant;
    let clipped = |least: f32, most: f32| {
        wild.maximum(Array::constant(least)).minimum(Array::constant(most)).cast::<i32>()
    };
    let cases = [
        (clipped(0.0, 19.5), true),
        (clipped(0.5, 18.5) + int(1), true),
        (wild.cast::<i32>().floor_mod(int(20)), true),
        (wild.cast::<i32>() & int(15), true),
        // NaN becomes 0.
        (clipped(1.0, 19.0) - int(1), false),
        (clipped(0.0, 20.0), false),
        (wild.cast::<i32>().maximum(int(0)) + int(1), false),
        ((clipped(0.0, 19.0) * int(20)).cast::<i8>().minimum(Array::constant(5)).cast(), false),
    ];
    let (target, plain) = (open("cpu").unwrap(), open("cpu").unwrap().with_passes(Passes::none()));
    for (number, (index, is_in_range)) in cases.into_iter().enumerate() {
        let gathered = table.gather(index, Edge::Error);
        let is_checked = target.explain(&gathered).unwrap().to_string().contains("<- reduce");
        assert_eq!(is_checked, !is_in_range, "case {number}");
        let [found, wanted] =
            [&target, &plain].map(|target| target.eval(&gathered).and_then(|it| it.to_vec()).ok());
        assert_eq!((found.is_some(), &found), (is_in_range, &wanted), "case {number}");
    }
}

#[test]
fn a_map_parts_the_axes_that_a_reshape_joined() {
    let (a, b) = (numbers([9, 40, 33]), numbers([40, 33]));
    let interleaved = stack([&a + &b, &a * &b], 3).reshape([9, 40, 66]) + numbers([66]);
    let patches =
        numbers([5, 2, 16, 3, 16, 3]).permute([0, 1, 3, 2, 4, 5]).reshape([5, 6, 768]) * numbers([768]);
    for array in [interleaved, patches] {
        assert_eq!(launches(&array), [1, 1]);
    }
    launches(&(numbers([17, 1000]).transpose().reshape([17_000]) + 1.0));
}

#[test]
fn the_columns_of_a_large_matrix_make_no_chain_of_rows() {
    let turned = numbers([260, 256]).transpose();
    let centred = (&turned - turned.min(1).insert_axis(1)).max(1);
    assert!(launches(&centred).iter().all(|&launches| launches > 1));
}

#[test]
fn a_very_short_sum_is_written_out_and_a_thin_product_is_not() {
    let applied = numbers([6, 6]).matmul(&numbers([40, 6, 7]));
    takes("checked:tiny-cpu", &applied, "unrolling short reductions");
    launches(&applied);
    takes("checked:cpu", numbers([70, 40]).matmul(&numbers([40, 5])), "a product");
}

#[test]
fn pieces_that_step_evenly_are_one_computation() {
    let a = numbers([300, 70]);
    let lagged = |lag: isize| a.slice(0, 30..290) * lag as f32 - a.slice(0, 30 - lag..290 - lag);
    let window = |start: isize| a.slice(1, start..start + 20).abs();
    let joins = [
        concatenate((1..=6).map(lagged), 1),
        concatenate([2, 9, 16, 23, 30].map(lagged), 0),
        stack([0, 12, 24, 36, 48].map(window), 1),
        stack((0..40).map(window), 2),
    ];
    for joined in joins {
        ["checked:cpu", "checked:gpu"].iter().for_each(|name| takes(name, &joined, "merging alike pieces"));
        assert!(launches(&joined).iter().all(|&launches| launches <= 2));
    }
    // The last two have the first one's graph, so only its plan's guards keep it from them.
    let (target, reference) = (open("checked:cpu").unwrap(), open("reference").unwrap());
    for starts in [[9, 12, 15, 18, 21], [9, 12, 15, 19, 21], [37, 32, 27, 22, 17]] {
        let joined = concatenate(starts.map(window), 1);
        assert!(
            target.eval(&joined).unwrap().to_vec() == reference.eval(&joined).unwrap().to_vec(),
            "{starts:?}"
        );
    }
}

#[test]
fn a_column_of_running_sums_stays_in_its_rows_kernel() {
    let sums = numbers([5100, 52]).cumsum(1);
    for column in [sums.slice(1, 51..52), sums.index_axis(1, 20).insert_axis(1)] {
        assert_eq!(launches(&(&sums - column * 2.0))[1], 1);
    }
}

#[test]
fn a_gpu_stores_a_stack_in_order() {
    for components in [5, 9, 14] {
        let a = numbers([67, 41, components]);
        let column = |k: usize| a.index_axis(2, k).shift([k as isize % 3 - 1, 1], Edge::Wrap) * (k as f32);
        let stacked = stack((0..components).map(column), 2);
        takes("checked:tiny-gpu", &stacked, "a map of stacks");
        launches(&stacked);
    }
}

#[test]
fn long_rows_are_added_to_a_small_table_in_shared_memory() {
    let places = (numbers([900, 1]).cast::<i32>() + 6, Array::<i32>::positions([900, 18], 1));
    let table = Array::full([11, 18], 1f32).scatter_add(places, numbers([900, 18]));
    takes("checked:gpu", &table, "shared_len: Some");
    launches(&table);
}
