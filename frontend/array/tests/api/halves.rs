//! `f16` and `bf16`, against the crate `half`.

use fusewire::ir::graph::Graph;
use fusewire::prelude::*;
use fusewire::{Element, Scalar, bf16, f16};
use itertools::Itertools;

use super::{assert_everywhere, targets};

/// The bits of each element, with one pattern for all NaNs.
fn bits<T: Element>(elements: impl IntoIterator<Item = T>) -> Vec<Option<u64>> {
    let scalars = elements.into_iter().map(Into::<Scalar>::into);
    scalars.map(|scalar| (!scalar.to_float().is_nan()).then(|| scalar.bits())).collect()
}

#[track_caller]
fn assert_bits<T: Element>(array: &Array<T>, expected: impl IntoIterator<Item = T>) {
    let expected = bits(expected);
    for target in targets() {
        let found = bits(target.eval(array).unwrap().to_vec().unwrap());
        let wrong = found.iter().zip_eq(&expected).position(|(found, expected)| found != expected);
        assert_eq!(wrong.map(|at| (at, found[at], expected[at])), None, "on {target:?}");
    }
}

macro_rules! tests {
    ($module:ident $half:ident) => {
        mod $module {
            use super::*;

            fn all() -> Vec<$half> {
                (0..=u16::MAX).map($half::from_bits).collect()
            }

            #[test]
            fn every_value_widens_exactly() {
                assert_bits(&Array::from(all()).cast::<f32>(), all().into_iter().map(f32::from));
            }

            #[test]
            fn ties_and_their_neighbours_round_correctly() {
                let finite = (0..$half::INFINITY.to_bits()).step_by(7).chain([$half::MAX.to_bits()]);
                let (mut singles, mut doubles, mut expected) = (Vec::new(), Vec::new(), Vec::new());
                for below in finite {
                    let step =
                        |from: u16| $half::from_bits(from + 1).to_f64() - $half::from_bits(from).to_f64();
                    let tie =
                        $half::from_bits(below).to_f64() + step(below.min($half::MAX.to_bits() - 1)) / 2.0;
                    singles.extend([(tie as f32).next_down(), -tie as f32, (tie as f32).next_up()]);
                    doubles.extend([tie.next_down(), -tie, tie.next_up()]);
                    expected.extend([below, 0x8000 | (below + (below & 1)), below + 1].map($half::from_bits));
                }
                let on_host = doubles.iter().map(|&x| Some(Scalar::from_float($half::DTYPE, x).bits()));
                assert_eq!(on_host.collect_vec(), bits(expected.clone()));
                assert_bits(&Array::from(singles).cast::<$half>(), expected.clone());
                // A device may flush the `f32` on the way.
                let normal = doubles.into_iter().zip(expected).filter(|(x, _)| x.abs() > 1e-37);
                let (doubles, expected): (Vec<_>, Vec<_>) = normal.unzip();
                assert_bits(&Array::from(doubles).cast::<$half>(), expected);
            }

            #[test]
            fn each_operation_is_rounded() {
                let mut random = fastrand::Rng::with_seed(5);
                let [a, b] = [(); 2]
                    .map(|()| (0..999).map(|_| $half::from_f32(random.f32() * 90.0 - 45.0)).collect_vec());
                let (x, y, third) = (Array::from(a.clone()), Array::from(b.clone()), $half::from_f32(0.333));
                let expected = a.iter().zip(&b).map(|(&a, &b)| (a * b + a).max(-b) - third);
                assert_bits(&((&x * &y + &x).maximum(-&y) - third), expected);
            }

            #[test]
            fn totals_are_kept_in_f32() {
                let ones = Array::from(vec![$half::ONE; 4096]);
                assert_everywhere(&ones.sum(..), &[$half::from_f32(4096.0)]);
                assert_everywhere(&ones.dot(&ones), &[$half::from_f32(4096.0)]);
                assert_everywhere(&ones.cumsum(0).max(..), &[$half::from_f32(4096.0)]);
                let large = &ones * $half::from_f32(1024.0);
                assert_everywhere(&large.mean(..), &[$half::from_f32(1024.0)]);
                assert_everywhere(&large.hypot($half::ZERO).min(..), &[$half::from_f32(1024.0)]);
            }

            #[test]
            fn they_sort_loop_and_are_updated() {
                let halves = |values: &[f32]| values.iter().map(|&x| $half::from_f32(x)).collect_vec();
                let a = Array::from(halves(&[2.0, -1.0, 0.5, -3.0]));
                assert_everywhere(&a.sort(0), &halves(&[-3.0, -1.0, 0.5, 2.0]));
                assert_everywhere(&a.argmin(..), &[3]);
                assert_everywhere(&for_each(2, &a, |_, a| a + a), &halves(&[8.0, -4.0, 2.0, -12.0]));
                let cleared = repeat(2, &a, |trip, a| a.scatter(trip, $half::ZERO));
                assert_everywhere(&cleared, &halves(&[0.0, 0.0, 0.5, -3.0]));
            }
        }
    };
}
tests!(ieee f16);
tests!(brain bf16);

#[test]
fn a_large_integer_is_rounded_once() {
    let tie = (1i64 << 40) + (1 << 32);
    let expected = [0, 0, 1].map(|up| bf16::from_bits(bf16::from_f32(2f32.powi(40)).to_bits() + up));
    assert_bits(&Array::from(vec![tie - 1, tie, tie + 1]).cast::<bf16>(), expected);
    assert_eq!(Scalar::from(tie + 1).cast(bf16::DTYPE), expected[2].into());
    assert_bits(
        &Array::from(vec![i32::MIN, 65_519, 65_520]).cast::<f16>(),
        [f16::NEG_INFINITY, f16::MAX, f16::INFINITY],
    );
}

#[test]
fn they_are_in_ir_text() {
    let text =
        "%0: f16[3] = const 0.333\n%1: bf16[3] = cast.bf16 %0\n%2: u16[3] = bitcast.u16 %1\nreturn %2\n";
    let graph: Graph = text.parse().unwrap();
    assert_eq!(graph.to_string().parse::<Graph>().unwrap(), graph);
}
