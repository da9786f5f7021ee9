//! Programs that each special schedule should take, at sizes around its blocks. All their arithmetic is exact.

use fusewire::DynArray;
use fusewire::prelude::*;
use fusewire_conformance::Checked;

use super::open;

pub fn numbers<const RANK: usize>(shape: [usize; RANK]) -> Array<f32> {
    let mut random = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    let elements = (0..shape.iter().product()).map(|_| f32::from(random.i8(-8..8))).collect();
    Array::from_vec(elements, shape).unwrap()
}

/// Checks an array on every made-up device and on the CPU, and gives the launches on the two of usual size.
#[track_caller]
pub fn launches(array: &Array<f32>) -> [u64; 2] {
    let wanted = open("reference").unwrap().eval(array).unwrap().to_vec().unwrap();
    let launches = |name: &&str| {
        let target = Target::open(name).unwrap();
        let found = target.eval(array).unwrap_or_else(|error| panic!("{name}: {error}")).to_vec().unwrap();
        let wrong = found.iter().zip(&wanted).position(|(found, wanted)| found != wanted);
        assert_eq!(wrong, None, "{name} differs for the shape {:?}", array.shape());
        target.stats().launches
    };
    let counts: Vec<u64> = Checked::NAMES.iter().chain(&["multicore", "cpu"]).map(launches).collect();
    [counts[0], counts[1]]
}

#[test]
fn products_are_one_kernel_with_their_operands_and_epilogues() {
    for [m, k, n] in [[8, 8, 8], [13, 37, 66], [68, 20, 12], [260, 9, 256], [9, 300, 17]] {
        let (a, b) = (numbers([m, k]), numbers([k, n]));
        assert_eq!(launches(&(a.matmul(&(&b + 1.0)) + numbers([n])).maximum(0.0)), [1, 1]);
    }
    let (a, b) = (numbers([2, 21, 33]), numbers([2, 33, 20]));
    launches(&(&a * 2.0).matmul(&b));
    launches(&a.matmul(&numbers([33, 20])));
    launches(&numbers([33, 21]).transpose().matmul(&numbers([40, 33]).transpose()));
    launches(&numbers([10, 1200]).matmul(&numbers([1200, 9])));
    launches(&numbers([70, 40]).matmul(&numbers([40, 5])));
    launches(&numbers([70, 300]).matmul(&numbers([300, 3])));
    launches(&numbers([9, 8, 12]).matmul(&numbers([9, 12, 6])));
}

#[test]
fn other_operations_can_make_a_product() {
    let offsets = numbers([30, 1, 17]) - numbers([41, 17]);
    launches(&(&offsets * &offsets).sum(2));
    launches(&offsets.abs().argmin(2).cast());
    launches(&(numbers([20, 24, 1]) + numbers([24, 28])).cast::<i16>().min(1).cast());
    let (x, weights) = (numbers([16, 12]), [numbers([12, 20]), numbers([12, 20]) * 3.0]);
    launches(&(x.matmul(&weights[0]) * x.matmul(&weights[1])));
}

#[test]
fn a_row_is_normalised_in_one_kernel() {
    for shape in [[3, 24], [70, 33], [9, 128], [2, 1001], [3, 4096]] {
        let a = numbers(shape);
        let raised = (&a - a.min(1).insert_axis(1)) * (&a + 9.0) + &a * &a;
        assert_eq!(launches(&(&raised - (raised.sum(1) * 2.0).insert_axis(1))), [1, 1], "{shape:?}");
    }
    let (line, short) = (numbers([200]), numbers([5, 6, 7]));
    assert_eq!(launches(&(&line - line.max(0))), [1, 1]);
    launches(&(&short * short.max(2).insert_axis(2)).sum(2));
}

/// Dear enough that it is not recomputed for each neighbour.
fn smooth(a: &Array<f32>, edge: Edge<f32>, reach: isize) -> Array<f32> {
    let rank = a.shape().unwrap().iter().filter(|&&extent| extent > 4).count();
    let shifted = (0..rank).flat_map(|axis| [(axis, -reach), (axis, 1)]).map(|(axis, offset)| {
        a.shift(
            (0..a.rank().unwrap()).map(|own| if own == axis { offset } else { 0 }).collect::<Vec<_>>(),
            edge,
        )
    });
    (shifted.fold(a.clone(), |sum, other| sum * 2.0 + other).cast::<i32>() % 7 % 5).cast()
}

#[test]
fn a_chain_of_stencils_is_one_kernel() {
    for edge in [Edge::Clamp, Edge::Mirror, Edge::Constant(3.0)] {
        for image in [numbers([70, 67]), numbers([5, 40]), numbers([5000])] {
            let smoothed = smooth(&smooth(&smooth(&image, edge, 1), edge, 2), edge, 1);
            assert_eq!(launches(&smoothed), [1, 1], "{edge:?} {:?}", image.shape());
        }
        assert_eq!(launches(&smooth(&smooth(&numbers([35, 33, 3]), edge, 1), edge, 1)), [1, 1]);
        launches(&smooth(&smooth(&numbers([9, 37, 34]), edge, 1), edge, 1));
    }
    launches(&smooth(&smooth(&numbers([40, 40]), Edge::Wrap, 1), Edge::Wrap, 1));
    let first = smooth(&numbers([75, 72]), Edge::Clamp, 1);
    let inner = |top: isize, left: isize| first.slice(0, top..top + 71).slice(1, left..left + 68);
    assert_eq!(launches(&(inner(0, 4) + inner(4, 0) * inner(2, 2) - inner(1, 3) * inner(4, 4))), [1, 1]);
}

#[test]
fn transposes_pass_through_squares() {
    for [m, n] in [[16, 16], [33, 70], [129, 65], [5, 300], [301, 7], [132, 3], [2, 35]] {
        assert_eq!(launches(&(numbers([m, n]).transpose() + numbers([n, m]))), [1, 1]);
    }
    launches(&numbers([20, 3, 37]).transpose().reverse(0));
    for image in [numbers([37, 70, 3]), numbers([40, 36, 2])] {
        let turned = image.permute([1, 0, 2]).reverse(1);
        assert_eq!(launches(&(turned.reverse(2) + 1.0)), [1, 1]);
        launches(&turned.cast::<i8>().sort(2).cast());
    }
}

#[test]
fn a_transpose_is_reduced_in_the_order_of_its_memory() {
    let turned = numbers([37, 50]).transpose();
    launches(&(turned.sum(1) + numbers([50])));
    launches(&turned.argmax(0).cast());
    launches(&turned.matmul(&numbers([37])));
    launches(&numbers([6, 20, 17]).transpose().sum([0, 2]));
    launches(&numbers([6, 20, 17]).transpose().sum(1));
}

#[test]
fn short_rows_have_small_teams() {
    for length in [5, 10, 17, 33, 64, 100] {
        let a = numbers([70, length]);
        assert_eq!(launches(&a.sum(1)), [1, 1]);
        assert_eq!(launches(&a.cumsum(1)), [1, 1]);
        launches(&(&a - a.max(1).insert_axis(1)));
    }
}

#[test]
fn a_lone_row_is_not_compiled_for_each_size_of_team() {
    Checked::register();
    let target = Target::open("checked:gpu").unwrap();
    let compiles = [40, 100, 200, 400].map(|length| {
        let row = numbers([length]);
        let (total, sums) = target.eval((row.sum(0), row.cumsum(0))).unwrap();
        assert_eq!(total.to_scalar(), Ok(sums.to_vec().unwrap()[length - 1]));
        target.stats().compiles
    });
    assert_eq!(compiles, [2; 4]);
}

#[test]
fn columns_and_channels_are_reduced_side_by_side() {
    for columns in [3, 4, 7, 8, 260] {
        launches(&numbers([700, columns]).sum(0));
    }
    launches(&numbers([30, 50, 3]).sum([0, 1]));
}

#[test]
fn work_items_take_several_rows_of_a_large_array() {
    for image in [numbers([131, 260]), numbers([130, 259]), numbers([37, 128]), numbers([34, 1025])] {
        let cells = image.cast::<u8>();
        let around = cells.shift([1, 1], Edge::Wrap)
            + cells.shift([0, 1], Edge::Wrap)
            + cells.shift([-1, 0], Edge::Clamp);
        assert_eq!(launches(&around.cast()), [1, 1]);
        launches(&(image + 1.0));
    }
}

#[test]
fn long_scans_sorts_and_histograms() {
    for length in [97, 481, 3841, 9000] {
        let keys = numbers([2, length]);
        launches(&keys.cumsum(1));
        launches(&(&keys * 0.3).argsort(1).cast());
    }
    launches(&numbers([140_000]).cast::<i32>().bincount(6).cast());
}

#[test]
fn copies_of_a_scatter_are_combined() {
    let values = numbers([9000]);
    for bins in [3, 40, 300] {
        let indices = (values.shift([1], Edge::Wrap) * 17.0 + &values).cast::<i32>();
        launches(&histogram([bins], &indices, &values, 0.0, |a, b| a + b));
        launches(&histogram([bins], &indices, &values, -9.0, |a, b| a.maximum(b)));
        launches(&histogram([bins], &indices, values.cast::<f64>(), 0.0, |a, b| a + b).cast());
        launches(&histogram([bins], &indices, values.cast::<i8>(), 0, |a, b| a + b).cast());
        launches(&histogram([bins], &indices, values.cast::<i16>(), 9, |a, b| b.minimum(a)).cast());
        launches(&numbers([bins]).cast::<i64>().scatter_add(&indices, values.cast::<i64>()).cast());
    }
}

#[test]
fn a_combiner_of_one_operation_is_one_atomic() {
    let (target, values) = (open("checked:tiny-subgroups").unwrap(), numbers([900]));
    let (indices, wide) = (values.cast::<i32>(), values.cast::<u64>());
    let is_direct = |array: DynArray| {
        let explanation = target.explain(&array).unwrap().to_string();
        !explanation.contains("atomic.exchange") && !explanation.contains("expanding scatters")
    };
    assert!(is_direct(histogram([7], &indices, &values, 0.0, |a, b| b + a).to_dyn()));
    assert!(is_direct(histogram([7], &indices, &indices, -9, |a, b| a.maximum(b)).to_dyn()));
    assert!(is_direct(histogram([7], &indices, &wide, 0, |a, b| a + b).to_dyn()));
    assert!(!is_direct(histogram([7], &indices, &indices, 0, |a, b| a + b + a * b).to_dyn()));
    assert!(!is_direct(histogram([7], &indices, &wide, 0, |a, b| a ^ b).to_dyn()));
}

fn stores_four(line: &str) -> bool {
    line.trim_start().starts_with("store buffer") && line.matches(", v").count() == 4
}

#[test]
fn rows_of_any_length_are_stored_in_whole_words() {
    let (reference, target) = (open("reference").unwrap(), Target::open("checked:gpu").unwrap());
    for image in [numbers([1001]), numbers([19, 261]), numbers([3, 35, 34]), numbers([35, 33, 3])] {
        let smoothed = smooth(&smooth(&image, Edge::Clamp, 1), Edge::Clamp, 1);
        let turned = if image.rank().unwrap() == 2 { image.transpose() } else { image.reverse(0) };
        for bytes in [&image + 1.0, smoothed, turned].map(|result| result.cast::<i8>()) {
            assert_eq!(target.eval(&bytes).unwrap().to_vec(), reference.eval(&bytes).unwrap().to_vec());
            let explanation = target.explain(&bytes).unwrap().to_string();
            assert!(explanation.lines().any(stores_four), "{explanation}");
        }
    }
}

#[test]
fn narrow_pixels_are_stored_in_whole_words() {
    for image in [numbers([20, 36, 3]), numbers([21, 35, 3]), numbers([18, 260, 2])] {
        let moved = image.shift([1, -1, 0], Edge::Clamp).cast::<i8>() + image.reverse(2).cast::<i8>();
        launches(&moved.sort(2).cast());
    }
}

#[test]
fn an_output_is_cleared_unless_the_kernel_fills_it() {
    let a = numbers([10, 12]);
    let copied = |shape: [usize; 2], offset: i32| {
        parallel_for_each(Extent::new([10, 12]).tiled([4, 4]), |item| {
            let (output, [row, column]) = (item.output::<f32>(shape), item.global());
            output.store((row + offset, column), a.at(item.global()));
            output
        })
    };
    assert_eq!(launches(&copied([10, 12], 0)), [1, 1]);
    assert_eq!(launches(&copied([10, 12], 1)), [2, 2]);
    assert_eq!(launches(&copied([13, 12], 0)), [2, 2]);
}

#[test]
fn a_running_sum_never_falls_and_rests_at_a_zero_however_it_is_split() {
    let mut random = fastrand::Rng::with_seed(2);
    for ([len, columns], name) in itertools::iproduct!([[37, 1], [9001, 1], [700, 2]], Checked::NAMES) {
        let terms: Vec<f32> = (0..len * columns).map(|_| (random.f32() - 0.6).max(0.0)).collect();
        let array = Array::from_vec(terms.clone(), [len, columns]).unwrap();
        let sums = open(name).unwrap().eval(array.cumsum(0)).unwrap().to_vec().unwrap();
        let is_wrong = |&at: &usize| {
            sums[at] < sums[at - columns] || (terms[at] == 0.0 && sums[at] > sums[at - columns])
        };
        assert_eq!((columns..sums.len()).find(is_wrong), None, "along {len} on {name}");
    }
}

#[test]
fn a_float_scatter_is_sorted_where_its_cells_would_not_fit_a_buffer() {
    let mut capabilities = fusewire::ir::Capabilities::new(fusewire::ir::Family::Gpu);
    capabilities.max_buffer_bytes = 32 << 10;
    capabilities.types.retain(|dtype| dtype.bytes() <= 4);
    let target = Target::new(fusewire::runtime::Pipeline::new(Checked::new("small", capabilities)));
    let sums = Array::full([5000], 0f32).scatter_add(Array::from(vec![7; 6000]), 0.1);
    let sum = target.eval(sums).unwrap().to_vec().unwrap()[7];
    assert!((sum - 600.0).abs() < 2e-4, "{sum}");
}

#[test]
fn a_loop_computes_what_it_cannot_bind() {
    let x = numbers([300]);
    let roots = std::iter::successors(Some(x.clone()), |root| Some(-root.abs().sqrt()));
    let captured: Vec<_> = roots.take(20).collect();
    let step = |total: &Array<f32>| captured.iter().fold(total + 200.0, |total, term| total + term);
    launches(&while_each(5, &x, |total| total.lt(400.0), step));
}

#[test]
fn a_total_of_more_arrays_than_a_device_binds_goes_by_levels() {
    // Three maps `x -> a x + b`, modulo 7, whose composition does not commute.
    let compose = |f: &Vec<Array<f32>>, g: &Vec<Array<f32>>| {
        let pairs = f.chunks(2).zip(g.chunks(2));
        pairs.flat_map(|(f, g)| [(&f[0] * &g[0]) % 7.0, (&f[1] * &g[0] + &g[1]) % 7.0]).collect::<Vec<_>>()
    };
    let identity = || [1.0f32, 0.0].repeat(3).into_iter().map(Array::constant).collect::<Vec<_>>();
    for shape in [[1, 2, 1], [3, 4, 2], [5, 2, 37]] {
        let maps: Vec<_> = (0..6u8).map(|k| (numbers(shape).abs() + f32::from(k)) % 6.0 + 1.0).collect();
        let joined = |arrays: Vec<Array<f32>>| {
            arrays.iter().skip(1).fold(arrays[0].clone(), |all, next| all * 7.0 + next)
        };
        launches(&joined(reduce(maps.clone(), [0, 2], identity(), compose)));
        launches(&joined(scan(maps, 2, identity(), compose)));
    }
}
