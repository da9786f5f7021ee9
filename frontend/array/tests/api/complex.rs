//! Complex numbers, against the crate `num-complex`. Python's tests compare their special values with NumPy's.

use fusewire::ir::graph::Graph;
use fusewire::ir::{Maths, Op};
use fusewire::prelude::*;
use fusewire::{Complex, DType, ErrorKind, Scalar};
use itertools::Itertools;

use super::{assert_everywhere, fresh_cpu_targets, targets};

type Z = Complex<f64>;

fn z(re: f64, im: f64) -> Z {
    Complex::new(re, im)
}

fn random(count: usize, seed: u64) -> Vec<Z> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| z(random.f64() * 6.0 - 3.0, random.f64() * 6.0 - 3.0)).collect()
}

#[track_caller]
fn assert_near(name: &str, targets: &[Target], array: &Array<Z>, expected: &[Z], tolerance: f64) {
    for target in targets {
        for (found, expected) in target.eval(array).unwrap().to_vec().unwrap().into_iter().zip_eq(expected) {
            let is_near = (found - expected).norm() <= tolerance * expected.norm();
            assert!(is_near, "{name} gives {found}, not {expected}, on {target:?}");
        }
    }
}

#[test]
fn the_functions_agree_in_both_precisions() {
    type Function = (&'static str, fn(&fusewire::DynArray) -> fusewire::DynArray, fn(Z) -> Z);
    macro_rules! functions {
        ($($name:ident $theirs:ident),+) => { [$((stringify!($name), |a| a.$name(), Z::$theirs)),+] };
    }
    let functions: [Function; 18] = functions!(
        sqrt sqrt, exp exp, exp2 exp2, log ln, log2 log2, log10 log10, sin sin, cos cos, tan tan, asin asin, acos acos,
        atan atan, sinh sinh, cosh cosh, tanh tanh, asinh asinh, acosh acosh, atanh atanh
    );
    let inputs = Array::from(random(200, 1)).cast::<Complex<f32>>().cast::<Z>().to_vec().unwrap();
    for (name, ours, theirs) in functions {
        let expected = inputs.iter().map(|&input| theirs(input)).collect_vec();
        let in_type = |dtype| ours(&Array::from(inputs.clone()).cast_to(dtype)).cast::<Z>();
        assert_near(name, &fresh_cpu_targets()[..1], &in_type(DType::C128), &expected, 1e-13);
        assert_near(name, &targets()[2..], &in_type(DType::C64), &expected, 1e-6);
    }
}

#[test]
fn nothing_overflows_on_the_way() {
    let [huge, tiny] =
        [1.5e308, 3e-308].map(|scale| Array::from(vec![z(scale, scale), z(0.6 * scale, -0.8 * scale)]));
    for a in [&huge, &tiny] {
        assert_near(
            "a quotient",
            &targets(),
            &(a / a.shift([1], Edge::Wrap)),
            &[z(-0.2, 1.4), z(-0.1, -0.7)],
            1e-15,
        );
    }
    assert_near("abs", &targets(), &huge.abs().min(..).to_complex(), &[z(1.5e308, 0.0)], 1e-15);
    assert_near(
        "a root",
        &targets(),
        &(huge.sqrt() * z(1e-154, 0.0)).powi(2),
        &[z(1.5, 1.5), z(0.9, -1.2)],
        1e-15,
    );
    let factors = Array::from([z(0.0, 1e200), z(0.0, 1e-200)].repeat(1000));
    assert_near("a product", &targets(), &factors.product(..), &[z(1.0, 0.0)], 1e-12);
}

#[test]
fn a_cut_has_the_side_of_the_zero() {
    let on_cut = Array::from(vec![z(-4.0, 0.0), z(-4.0, -0.0)]);
    assert_everywhere(&on_cut.sqrt(), &[z(0.0, 2.0), z(0.0, -2.0)]);
    assert_everywhere(&on_cut.log().im(), &[std::f64::consts::PI, -std::f64::consts::PI]);
}

#[test]
fn the_host_gives_a_targets_bits() {
    let input = z(0.3, -1.7);
    let on_target = Array::from(vec![input]).asinh().to_scalar().unwrap();
    assert_eq!(Op::Maths(Maths::Asinh).evaluate(&[input.into()]), Scalar::from(on_target));
}

#[test]
fn products_scans_and_statistics() {
    let (left, right) = (random(40 * 70, 2), random(70 * 30, 3));
    let [a, b] = [(&left, [40, 70]), (&right, [70, 30])]
        .map(|(it, shape)| Array::from_vec(it.clone(), shape).unwrap());
    let products =
        (0..40 * 30).map(|at| (0..70).map(|k| left[at / 30 * 70 + k] * right[k * 30 + at % 30]).sum());
    assert_near("matmul", &targets(), &a.matmul(&b), &products.collect_vec(), 1e-12);
    let row = Array::from(left[..50].to_vec());
    let running = |step: fn(Z, Z) -> Z| {
        (1..=50).map(|end| left[..end].iter().copied().reduce(step).unwrap()).collect_vec()
    };
    assert_near("cumsum", &targets(), &row.cumsum(0), &running(|a, b| a + b), 1e-13);
    assert_near("cumprod", &targets(), &row.cumprod(0), &running(|a, b| a * b), 1e-13);
    let pair = Array::from(vec![z(1.0, 1.0), z(3.0, -3.0)]);
    assert_everywhere(&pair.mean(..), &[z(2.0, -1.0)]);
    assert_everywhere(&pair.variance(..), &[5.0]);
}

#[test]
fn they_move_sort_and_scatter() {
    let (i, one, two) = (z(0.0, 1.0), z(1.0, 0.0), z(1.0, -2.0));
    let stored = Array::from(vec![one, i, two]);
    let places = Array::from(vec![2, 0, 2]);
    // Elements that were computed take another path than those in memory.
    for a in [stored.clone(), -(-&stored)] {
        assert_everywhere(&a.shift([1], Edge::Constant(i)), &[i, two, i]);
        assert_everywhere(&a.gather(&places, Edge::Error), &[two, one, two]);
        assert_everywhere(&a.scatter(&places, &a), &[i, i, two]);
        assert_everywhere(&a.scatter_add(&places, &a), &[one + i, i, two + one + two]);
        assert_everywhere(&histogram([1], &places, &a, Z::ZERO, |a, b| a + b), &[i]);
        assert_everywhere(&a.update(1i32, &[1], &Array::from(vec![two])), &[one, two, two]);
        assert_everywhere(&a.sort(0), &[i, two, one]);
        assert_everywhere(&a.isin(Array::from(vec![two, z(1.0, 1.0), i])), &[false, true, true]);
        assert_everywhere(&a.filter(&a.ne(i)), &[one, two]);
    }
    let multiplied = histogram([3], &places, &stored, one, |a, b| a * b);
    assert_eq!(multiplied.to_vec().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn they_are_the_state_of_every_kind_of_loop() {
    let (i, start) = (z(0.0, 1.0), Array::from(vec![z(1.0, 2.0), z(3.0, 0.0)]));
    let turned = [z(-1.0, -2.0), z(-3.0, 0.0)];
    assert_everywhere(&repeat(2, &start, |_, a| a * Array::scalar(i)), &turned);
    assert_everywhere(&for_each(2, &start, |_, a| a * i), &turned);
    assert_everywhere(&for_each(2, Z::ZERO, |k, total| total + start.at(k)), &[z(4.0, 2.0)]);
    assert_everywhere(&reduce(&start, .., Z::ONE, |a, b| a * b), &[z(3.0, 6.0)]);
    let swapped = parallel_for_each(Extent::from([2]).tiled([2]), |item| {
        let ([own], shared, out) = (item.local(), item.shared::<Z>([2]), item.output::<Z>([2]));
        shared.store(&own, start.at(&own) * i);
        item.barrier();
        out.store(&own, shared.load(1 - &own) * i);
        out
    });
    assert_everywhere(&swapped, &[turned[1], turned[0]]);
}

#[test]
fn an_update_in_a_loop_is_made_in_place() {
    let target = fresh_cpu_targets().pop().unwrap();
    let row = Array::from(random(100, 4)).reshape([1, 100]);
    let rows = repeat(1000, Array::full([1000, 100], Z::ZERO), |trip, rows| {
        rows.update((trip, 0i32), &[1, 1], &row)
    });
    assert_eq!(target.eval(&rows).unwrap().to_vec().unwrap()[99_900..], random(100, 4));
    assert!(target.stats().bytes_made < 4 * 1_600_000, "{:?}", target.stats());
}

#[test]
fn element_wise_work_is_one_kernel() {
    let target = fresh_cpu_targets().pop().unwrap();
    let a = Array::from(random(5000, 5));
    drop(target.eval((&a * &a + z(1.0, 2.0)).exp() / a.conj()).unwrap());
    assert_eq!(target.stats().launches, 1);
}

#[test]
fn they_are_in_modules_and_ir_text() {
    let table = Array::from(vec![z(0.0, 1.0), z(2.0, -0.0)]);
    let function =
        Function::trace((&table, Z::ONE), |(a, factor)| a * factor + &table + z(0.5, -4.0)).unwrap();
    let mut module = Module::new();
    module.add("f", &function).unwrap();
    let module = Module::from_bytes(&module.to_bytes().unwrap()).unwrap();
    for target in targets() {
        let results = module.entry("f").unwrap().call(&target, (&table, z(0.0, 1.0))).unwrap();
        assert_eq!(results[0].typed::<Z>().to_vec().unwrap(), [z(-0.5, -3.0), z(2.5, -2.0)]);
    }
    let explanation = function.explain(&targets()[1], (&table, Z::ONE)).unwrap();
    let (_, text) =
        explanation.sections.iter().find(|(title, _)| title == "graph with its calls and types").unwrap();
    assert!(text.contains("c128[] = const 0.5;-4.0"), "{text}");
    assert_eq!(text.parse::<Graph>().unwrap().to_string(), *text);
}
