//! Values that the literature gives, or that are worked out here in plain Rust.

use fusewire::prelude::*;
use fusewire::{Numeric, Real, philox};

use crate::{assert_everywhere, ramp, targets};

#[test]
fn the_clamped_three_point_mean_of_accelerator() {
    let a = Array::from(vec![7.0f32, 5.0, 5.0, 1.0, 5.0, 1.0, 0.0, 7.0, 6.0, 5.0]);
    let mean = (a.shift([-1], Edge::Clamp) + &a + a.shift([1], Edge::Clamp)) / 3.0;
    assert_everywhere(&mean.round().cast::<i32>(), &[6, 6, 4, 4, 2, 2, 3, 4, 6, 5]);
}

/// The known answers of the Random123 library.
#[test]
fn philox_matches_its_published_vectors() {
    let counters = [[0; 4], [u32::MAX; 4], [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344]];
    let keys = [[0; 2], [u32::MAX; 2], [0xa409_3822, 0x299f_31d0]];
    let expected = [
        [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8],
        [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd],
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ];
    let counter = [0, 1, 2, 3].map(|word| Array::from(counters.map(|counter| counter[word]).to_vec()));
    let key = [0, 1].map(|word| Array::from(keys.map(|key| key[word]).to_vec()));
    assert_everywhere(&stack(philox(counter, key), 1), expected.as_flattened());
}

#[test]
fn random_numbers_have_their_distribution_and_the_same_bits_everywhere() {
    let (random, count) = (Random::new(7), 40_000);
    assert_everywhere(&Random::new(0).bits([1]), &[0x6627_e8d5]);
    let uniform = random.uniform::<f32>([200, count / 200]);
    assert_everywhere(&uniform, &random.uniform::<f32>([count]).to_vec().unwrap());
    assert_ne!(uniform.to_vec().unwrap(), random.stream(1).uniform::<f32>([count]).to_vec().unwrap());
    let deciles = (random.uniform::<f64>([count]) * 10.0).cast::<i32>().bincount(10).to_vec().unwrap();
    assert!(deciles.iter().all(|&hits| hits.abs_diff(4000) < 240), "{deciles:?}");
    let dependence = ((random.uniform::<f32>([count]) - 0.5) * random.normal::<f32>([count]).abs()).mean(..);
    assert!(dependence.to_scalar().unwrap().abs() < 0.01);
    for target in targets() {
        let normal = random.normal::<f32>([count]);
        let moments = target.eval([normal.mean(..), normal.variance(..), normal.powi(4).mean(..)]).unwrap();
        let [mean, variance, fourth] = moments.map(|moment| moment.to_scalar().unwrap());
        assert!(
            mean.abs() < 0.02 && (variance - 1.0).abs() < 0.03 && (fourth - 3.0).abs() < 0.2,
            "{mean} {variance} {fourth}"
        );
    }
}

#[test]
fn the_streams_of_streams_all_differ() {
    let outer = [0, 1, 2].map(|number| Random::new(7).stream(number));
    let inner = outer.iter().flat_map(|stream| [0, 1, 2].map(|number| stream.stream(number)));
    let words = outer.iter().cloned().chain(inner).flat_map(|random| random.bits([4]).to_vec().unwrap());
    assert_eq!(words.collect::<std::collections::HashSet<_>>().len(), 12 * 4);
    let nested = outer[1].stream(2).bits([5]);
    assert_everywhere(&nested, &nested.to_vec().unwrap());
}

#[test]
fn a_stream_number_counts_with_all_its_bits_and_its_sign() {
    let random = Random::new(7);
    let numbers = [5, (1 << 32) + 5, (1 << 56) + 5, i64::MIN + 5, -1, u32::MAX.into()];
    let draws = |stream: Random| concatenate([stream.bits([2]), stream.stream(0).bits([2])], 0);
    let mut words = draws(random.stream(u64::MAX)).to_vec().unwrap();
    assert_everywhere(&draws(random.stream(Array::from(vec![u64::MAX]))), &words);
    for number in numbers {
        let plain = draws(random.stream(number)).to_vec().unwrap();
        assert_eq!(draws(random.stream(Array::from(vec![number]))).to_vec().unwrap(), plain);
        words.extend(plain);
    }
    assert_eq!(words.iter().collect::<std::collections::HashSet<_>>().len(), 7 * 4);
    assert_everywhere(&draws(random.stream(Array::from(vec![-1i8]))), &words[5 * 4..6 * 4]);
    // A small stream is the third word of the counter, and nothing else.
    let [first, ..] = philox([0, 0, 5, 0].map(Array::constant), [7, 0].map(Array::constant));
    assert_eq!(first.to_scalar().unwrap(), words[4]);
}

#[test]
fn a_seed_may_be_data() {
    let from_data = Random::from_seed(Array::from(vec![u64::MAX - 3]));
    assert_everywhere(&from_data.bits([3]), &Random::new(u64::MAX - 3).bits([3]).to_vec().unwrap());
    let error = Random::from_seed(Array::from(vec![-1])).bits([3]).to_vec().unwrap_err();
    assert_eq!(error.to_string(), "a seed cannot be negative");
}

#[test]
fn an_integer_has_no_negative_powers() {
    let (bases, exponents) = (Array::from(vec![2, 3]), Array::from(vec![1, -1]));
    let in_a_loop = for_each(3, &bases, |trip, x| x.wrapping_pow(1 - trip));
    for target in targets() {
        for power in [bases.wrapping_pow(&exponents), bases.wrapping_pow(-1), in_a_loop.clone()] {
            assert!(target.eval(power).unwrap_err().to_string().contains("no negative powers"));
        }
    }
    let digits = (Array::from(vec![4, 0, 7]), Array::full([3], 1));
    let ten = Array::constant(10);
    let (number, _) = reduce(digits, 0, (0, 0), |(a, m), (b, n)| (a * ten.wrapping_pow(n) + b, m + n));
    assert_everywhere(&number, &[407]);
}

fn halvings<R: Real>(x: R) -> R {
    let step = |[x, count]: [R; 2]| [x * R::literal(0.5), count + R::literal(1.0)];
    let [rest, count] = R::iterate(20, [x.abs(), R::literal(0.0)], |[x, _]| R::literal(1.0).less(x), step);
    R::cond(count.equals(&R::literal(0.0)), -rest, count)
}

fn triangle<N: Numeric>(n: N) -> N {
    n.clone() * (n + N::literal(1.0)) / N::literal(2.0)
}

#[test]
fn a_generic_function_gives_the_same_plainly_and_accelerated() {
    let inputs = [0.25f32, -3.0, 1000.0, 1e30];
    assert_eq!(inputs.map(halvings), [-0.25, 2.0, 10.0, 20.0]);
    assert_everywhere(&halvings(Array::from(inputs.to_vec())), &inputs.map(halvings));
    assert_everywhere(&triangle(Array::from(vec![3u16, 100])), &[triangle(3), 5050]);
}

#[test]
fn long_sums_and_scans_stay_accurate() {
    let count = 3_000_000;
    let (tenths, exact) = (Array::from(vec![0.1f32; count]), f64::from(0.1f32) * count as f64);
    for target in &targets()[1..] {
        let totals = target.eval([
            tenths.sum(..),
            tenths.reshape([count / 30, 30]).sum(0).sum(0),
            tenths.cumsum(0).index_axis(0, count - 1),
        ]);
        for total in totals.unwrap() {
            let total = f64::from(total.to_scalar().unwrap());
            assert!((total / exact - 1.0).abs() < 2e-5, "{total} on {target:?}");
        }
    }
}

#[test]
fn a_sum_has_the_same_bits_for_any_number_of_threads() {
    let a = ramp([1_000_003]).sin();
    let bits = [1, 2, 5].map(|threads| {
        MulticoreTarget::with_threads(threads)
            .unwrap()
            .eval(a.sum(..))
            .unwrap()
            .to_scalar()
            .unwrap()
            .to_bits()
    });
    assert_eq!(bits, [bits[0]; 3]);
}

#[test]
fn a_combiner_that_does_not_commute_keeps_its_order() {
    let digits: Vec<u32> = (0..70_001u32).map(|k| k.wrapping_mul(2_654_435_761) >> 20).collect();
    let hashes: Vec<u32> = digits
        .iter()
        .scan(0u32, |hash, &digit| {
            Some(std::mem::replace(hash, hash.wrapping_mul(31).wrapping_add(digit))).map(|_| *hash)
        })
        .collect();
    let (pairs, identity) = ((Array::from(digits), 31u32), (0u32, 1u32));
    let append = |(a, a_scale): &(Array<u32>, Array<u32>), (b, b_scale): &(Array<u32>, Array<u32>)| {
        (a * b_scale + b, a_scale * b_scale)
    };
    assert_everywhere(&reduce(&pairs, .., identity, append).0, &hashes[70_000..]);
    assert_everywhere(&scan(&pairs, 0, identity, append).0, &hashes);
}

#[test]
fn a_solver_stops_when_it_has_converged() {
    let squares = Array::from(vec![4.0f32, 81.0, 1e4]);
    let (roots, steps) = repeat_while(
        100,
        (&squares, 0i32),
        |(root, _)| ((root * root - &squares) / &squares).abs().max(..).gt(1e-3),
        |(root, steps)| ((root + &squares / root) * 0.5, steps + 1),
    );
    assert_everywhere(&roots.round(), &[2.0, 9.0, 100.0]);
    assert_everywhere(&steps, &[9]);
}

#[test]
fn a_filtered_array_takes_part_in_further_work() {
    let a = ramp([5000]);
    let odd = a.filter(&(&a % 2.0).eq(1.0));
    assert!(odd.shape().unwrap_err().to_string().contains("depends on the data"));
    let (small, none) = (odd.filter(&odd.lt(8.0)), odd.filter(&odd.lt(0.0)));
    assert_everywhere(&(&small * small.size(0).to_array::<i32>().cast::<f32>()), &[4.0, 12.0, 20.0, 28.0]);
    assert_everywhere(&ramp([2]).scatter(none.cast::<i32>(), &none), &[0.0, 1.0]);
    assert_eq!(odd.shape().unwrap(), [2500]);
}

#[test]
fn a_buffer_reuses_its_memory_and_leaves_arrays_alone() {
    for target in crate::fresh_targets() {
        let mut buffer = target.allocate::<bool>([2]).unwrap();
        let (first, mut seen) = (buffer.array(), [true; 2]);
        for round in 0..10 {
            buffer.upload(&[round % 2 == 0, true]).unwrap();
        }
        buffer.download(&mut seen).unwrap();
        assert_eq!(
            (seen, first.to_vec().unwrap(), target.stats().allocations),
            ([false, true], vec![false; 2], 2)
        );
        assert!(buffer.upload(&[true]).unwrap_err().to_string().contains("bool[2], and the slice has 1"));
    }
}

#[test]
fn arrays_move_between_targets() {
    let mut a = ramp([3]);
    for target in targets() {
        a = target.start(a.to(&target).unwrap() + 1.0).wait().unwrap();
    }
    assert_eq!(a.to_vec().unwrap()[0], targets().len() as f32);
}

#[test]
fn element_wise_work_has_the_same_bits_at_every_vector_width() {
    let spread = |k: u32| f32::from_bits(k.wrapping_mul(2_654_435_761));
    let wild = Array::from((0..4099).map(spread).collect::<Vec<_>>());
    let tame = ramp([4099]) / 97.0 - 20.0;
    let results = [&wild, &tame].map(|a| {
        let other = (&tame * 0.3).cos();
        let double = a.cast::<f64>();
        let plain = [a * &other + a / &other, a.sqrt(), a.clamp(-1.0, &other), a.cast::<u8>().cast()];
        let maths = [a.exp(), a.log(), a.sin(), a.tanh(), a.erf(), (double.exp() + double.sin()).cast()];
        plain.into_iter().chain(maths).collect::<Vec<_>>()
    });
    let bits_on = |target: Target| -> Vec<u32> {
        let values = target.eval(results.concat()).unwrap().into_iter().flat_map(|it| it.to_vec().unwrap());
        // Which NaN comes out is not specified.
        values.map(|value| if value.is_nan() { u32::MAX } else { value.to_bits() }).collect()
    };
    let wanted = bits_on(Target::named("multicore").unwrap());
    for name in ["x64:avx2", "x64:avx512"] {
        match Target::named(name) {
            Ok(target) => assert!(bits_on(target) == wanted, "{name}"),
            Err(error) => assert!(error.to_string().contains("needs an x86-64 processor"), "{error}"),
        }
    }
}
