//! What the mode `+reproducible` promises beyond the suite's equality with `reference`.

use fusewire::fft::{fft, rfft};
use fusewire::linalg::{self, Span, Triangle};
use fusewire::prelude::*;
use fusewire::{DType, DynArray, ErrorKind, Passes};
use itertools::Itertools;

fn targets() -> Vec<Target> {
    crate::targets().iter().map(|target| target.reproducible().unwrap()).collect()
}

fn named(name: &str) -> Target {
    Target::named(&format!("{name}+reproducible")).unwrap()
}

/// Numbers of many magnitudes, so that any other order gives another sum.
fn numbers(count: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| (random.f32() - 0.5) * (1 << random.u32(..12)) as f32).collect()
}

fn data<const RANK: usize>(shape: [usize; RANK]) -> Array<f32> {
    Array::from_vec(numbers(shape.iter().product(), shape.iter().sum::<usize>() as u64), shape).unwrap()
}

fn bits(target: &Target, array: &Array<f32>) -> Vec<u32> {
    target.eval(array).unwrap().to_vec().unwrap().into_iter().map(f32::to_bits).collect()
}

#[track_caller]
fn assert_bits_everywhere(array: &Array<f32>, wanted: impl IntoIterator<Item = f32>) {
    let wanted = wanted.into_iter().map(f32::to_bits).collect_vec();
    targets().iter().for_each(|target| assert!(bits(target, array) == wanted, "on {target:?}"));
}

/// The manual's definition, word for word.
fn total(terms: &[f32]) -> f32 {
    if let &[only] = terms {
        return only;
    }
    let (first, rest) = terms.split_at(terms.len().next_power_of_two() / 2);
    total(first) + total(rest)
}

#[test]
fn sums_and_running_sums_have_the_manuals_order() {
    let terms = numbers(70_001, 1);
    assert_ne!(total(&terms), terms.iter().sum::<f32>());
    assert_bits_everywhere(&Array::from(terms.clone()).sum(0), [total(&terms)]);
    let running = (1..=5000).map(|count| total(&terms[..count]));
    assert_bits_everywhere(&Array::from(terms[..5000].to_vec()).cumsum(0), running);
    assert_bits_everywhere(&Array::from(vec![-0.0f32; 37]).sum(0), [-0.0]);
}

#[test]
fn a_matrix_product_has_the_manuals_chains() {
    let (depth, side) = (2 * 4096 + 100, 9);
    let (left, right) = (numbers(side * depth, 2), numbers(depth * side, 3));
    let element = |(row, column): (usize, usize)| {
        let factors =
            (0..depth).map(|term| (left[row * depth + term], right[term * side + column])).collect_vec();
        let chain = |factors: &[(f32, f32)]| factors.iter().fold(-0.0f32, |sum, (a, b)| a.mul_add(*b, sum));
        total(&factors.chunks(4096).map(chain).collect_vec())
    };
    let wanted = (0..side).cartesian_product(0..side).map(element).collect_vec();
    let product =
        Array::from_vec(left, [side, depth]).unwrap().matmul(&Array::from_vec(right, [depth, side]).unwrap());
    assert_bits_everywhere(&product, wanted);
}

#[test]
fn a_scatter_keeps_38_bits_of_each_bins_greatest_term() {
    let (big, inf) = (2f32.powi(37), f32::INFINITY);
    let bins: [&[f32]; 6] = [&[big, 1.75, -big], &[], &[1e-45, 1e-45], &[inf, 1.0], &[-inf, -3e38], &[-0.0]];
    let places = (0..).zip(bins).flat_map(|(bin, terms)| vec![bin; terms.len()]).collect::<Vec<i32>>();
    let sums = Array::from(vec![0.0f32; 6]).scatter_add(Array::from(places), Array::from(bins.concat()));
    assert_bits_everywhere(&sums, [1.0, 0.0, 2.0 * 1e-45, inf, -inf, 0.0]);
}

#[test]
fn a_scatter_of_too_many_terms_for_one_limb_has_the_same_sum() {
    let (target, count) = (named("cpu"), (1usize << 25) + 1);
    let term = 2f32.next_down();
    let places = Array::<i32>::positions([count], 0) / count as i32;
    let sum = Array::from(vec![0.0f32]).scatter_add(places, Array::full([count], term));
    assert_eq!(bits(&target, &sum), [((f64::from(term) * count as f64) as f32).to_bits()]);
}

type Program = fn(&Array<f32>) -> Array<f32>;

fn parts(complex: Array<fusewire::Complex<f32>>) -> Array<f32> {
    stack([complex.re(), complex.im()], -1)
}

fn gradient_of_a_layer(x: &Array<f32>) -> Array<f32> {
    let weights = data([100, 40]) * 1e-3;
    grad(x, |x| cond(x.sum_keepdims(1).gt(-1e9), (x * 1e-3).matmul(&weights).tanh(), 0.0).sum(..))
}

/// The cheapest order for one row is not that for many.
fn three_matrices(x: &Array<f32>) -> Array<f32> {
    einsum("ij,jk,kl->il", [x, &data([100, 24]), &data([24, 10])])
}

#[test]
fn the_other_order_of_an_einsum_costs_nothing_even_in_a_loops_gradient() {
    let target = Target::named("cpu").unwrap();
    let [a, b, start] = [data([300, 20]), data([20, 300]), data([300, 1])].map(|it| target.eval(it).unwrap());
    let walked = |x: &Array<f32>| repeat(3, x, |_, x| einsum("ij,jk,kl->il", [&a, &b, x]).sin()).sum(..);
    let explained = target.explain(grad(&start, walked)).unwrap().to_string();
    assert!(explained.contains("f32[20]") && !explained.contains("f32[90000]"), "{explained}");
}

#[test]
fn einsum_gives_a_vector_the_bits_of_a_row() {
    let (x, weights, target) = (data([1, 100]), data([100, 24]), named("cpu"));
    let of_vector = einsum("j,jk", [&x.reshape([100]), &weights]);
    assert_eq!(bits(&target, &of_vector), bits(&target, &x.matmul(&weights)));
}

#[test]
fn a_row_has_the_same_bits_however_many_are_beside_it() {
    let programs: [(&str, Program); 13] = [
        ("sum", |x| x.sum(1)),
        ("sum of columns", |x| x.transpose().sum(0)),
        ("variance", |x| x.variance(1)),
        ("cumsum", |x| x.cumsum(1)),
        ("softmax", |x| (x - x.max_keepdims(1)).exp() / (x - x.max_keepdims(1)).exp().sum_keepdims(1)),
        ("matmul", |x| x.matmul(&data([100, 24]))),
        ("vmap", |x| vmap(x, |row| row.matmul(&data([100, 24])))),
        ("gradient", gradient_of_a_layer),
        ("einsum", three_matrices),
        ("its gradient", |x| grad(x, |x| three_matrices(x).sin().sum(..))),
        ("fft of columns", |x| parts(fft(&x.transpose(), 0).transpose())),
        ("one matrix for all", |x| {
            linalg::solve(&data([40, 40]), &x.slice(1, ..40).reshape([x.size(0), 40.into(), 1.into()]))
        }),
        ("solve", |x| linalg::inv(&x.reshape([x.size(0), 10.into(), 10.into()]))),
    ];
    let (all, target) = (data([1500, 100]), named("cpu"));
    for (name, program) in programs {
        let alone = bits(&named("reference"), &program(&all.section(0, 0, 1, 1)));
        for rows in [1, 3, 1500] {
            let among = bits(&target, &program(&target.eval(all.section(0, 0, rows, 1)).unwrap()));
            assert!(among[..alone.len()] == alone, "{name} differs among {rows} rows");
        }
    }
}

#[test]
fn a_total_is_the_same_whether_its_terms_were_stored_or_not() {
    let (x, target) = (data([3000, 2]), named("cpu"));
    let z = complex::<f32>(&x, x.reverse(0));
    let some: [&dyn Fn() -> DynArray; 4] =
        [&|| (&x * &x).to_dyn(), &|| (&z * &z).to_dyn(), &|| x.filter(&x.sum(1).gt(0.0)).to_dyn(), &|| {
            (x.filter(&x.gt(1e9)) * 2.0).cast_to(DType::F16)
        }];
    for terms in some {
        let sum = |terms: DynArray| {
            let sum = terms.sum(0);
            bits(&target, &stack([sum.re(), sum.im()], 0).cast())
        };
        assert_eq!(sum(terms()), sum(target.eval(terms()).unwrap()));
    }
}

#[test]
fn transforms_and_factorisations_are_the_same_on_the_cpu_and_on_reference() {
    let (a, wide) = (data([70, 70]), data([2, 1300]));
    let definite = a.matmul(&a.transpose());
    let results = [
        parts(fft(&wide, 1)),
        parts(rfft(&data([601]), 0)),
        linalg::lu(&a).upper,
        linalg::cholesky(&definite, Triangle::Lower),
        linalg::qr(&a, Span::Reduced).r,
        linalg::eigvalsh(&definite.section(0, 0, 12, 1).section(1, 0, 12, 1)),
        linalg::svdvals(&data([9, 7])),
        parts(linalg::eigvals(&a)),
    ];
    for (number, result) in results.iter().enumerate() {
        assert!(bits(&named("cpu"), result) == bits(&named("reference"), result), "result {number} differs");
    }
}

/// These fill a tile, whose registers a CPU keeps in its scratch memory.
#[test]
fn full_tiles_of_transforms_fit_on_the_cpu() {
    for (shape, dtype) in [[1, 1 << 18], [64, 486], [64, 512], [64, 251]]
        .into_iter()
        .cartesian_product([DType::F32, DType::F64])
    {
        for axis in [0, 1] {
            let x = if axis == 0 { data(shape).transpose() } else { data(shape) };
            let first = fft(&x.cast_to(dtype), axis).re().cast::<f32>().slice(1 - axis, ..1);
            let alone = fft(&x.slice(1 - axis, ..1).cast_to(dtype), axis).re().cast::<f32>();
            assert!(bits(&named("cpu"), &first) == bits(&named("cpu"), &alone), "{shape:?} of {dtype}");
        }
    }
}

#[test]
fn the_mode_outlasts_other_passes_and_goes_with_an_array_on_a_gpu() {
    let terms = numbers(5000, 4);
    let wanted = total(&terms.iter().map(|x| x * x + x).collect_vec()).to_bits();
    let program = |x: &Array<f32>| (x * x + x).sum(0);
    let x = Array::from(terms);
    for passes in [Passes::none(), Passes::fast()] {
        assert_eq!(bits(&named("cpu").with_passes(passes), &program(&x)), [wanted]);
    }
    if let Some(gpu) = fusewire_skip::unless_absent(Target::named("opencl+reproducible")) {
        assert_eq!(program(&x.to(&gpu).unwrap()).to_scalar().unwrap().to_bits(), wanted);
    }
}

#[test]
fn modes_are_named_after_a_plus() {
    assert_eq!(named("multicore").device().name, "multicore+reproducible");
    let x = Array::from(vec![1.0f32 + f32::EPSILON]);
    let excess = |name| bits(&Target::named(name).unwrap(), &(&x * &x - (&x + f32::EPSILON)));
    assert_eq!([excess("cpu"), excess("cpu+fast")], [[0], [(f32::EPSILON * f32::EPSILON).to_bits()]]);

    let error = |name| Target::named(name).unwrap_err();
    assert!(error("cpu+exact").to_string().contains("there is no mode `+exact`"));
    assert_eq!(error("cpu+fast+reproducible").kind(), ErrorKind::Invalid);
    assert!(error("nothing+reproducible").to_string().contains("no target named `nothing`"));
}

#[test]
fn an_iteration_on_one_small_matrix_is_the_same_on_opencl() {
    let Some(gpu) = fusewire_skip::unless_absent(Target::named("opencl+reproducible")) else { return };
    for matrix in numbers(4 * 9, 5).chunks(9) {
        let values = linalg::svdvals(&Array::from_vec(matrix.to_vec(), [3, 3]).unwrap());
        assert_eq!(bits(&gpu, &values), bits(&named("cpu"), &values));
    }
}

#[test]
fn a_direct_convolution_has_one_order_for_few_weights_and_for_many() {
    let (x, weights) = (data([300]), data([129]));
    let [elements, taps] = [&x, &weights].map(|array| array.to_vec().unwrap());
    let element = |at: usize| {
        let term = |tap: usize| elements[(at + tap).saturating_sub(64).min(299)];
        (0..129).fold(-0.0f32, |sum, tap| term(tap).mul_add(taps[tap], sum)).to_bits()
    };
    assert_eq!(bits(&named("cpu"), &x.correlate(&weights, Edge::Clamp)), (0..300).map(element).collect_vec());
}
