//! Whole programs give what one process gives.

use std::fmt::Debug;
use std::num::NonZeroU32;

use fusewire::Element;
use fusewire::prelude::*;
use fusewire_filter::{Filter, Options, SHIPPED};
use itertools::iproduct;

use crate::threads::{across, across_cpus, on_ranks};
use crate::{diffuse, life, numbers};

pub fn is_exact<T: Element + PartialEq + Debug>(
    local: &str,
    counts: &[usize],
    program: impl Fn() -> Vec<Array<T>> + Sync,
) {
    let local = Target::named(local).unwrap();
    let run = |target: &Target| -> Vec<Vec<T>> {
        target.eval(program()).unwrap().iter().map(|result| result.to_vec().unwrap()).collect()
    };
    let alone = run(&local);
    for &ranks in counts {
        for results in on_ranks(ranks, 1, |job| run(&across(job, &local))) {
            for (number, (result, alone)) in results.iter().zip(&alone).enumerate() {
                assert_eq!(result, alone, "result {number} on {ranks} ranks");
            }
        }
    }
}

#[test]
fn halos_of_any_width_follow_every_edge_rule() {
    let edges = [Edge::Clamp, Edge::Wrap, Edge::Mirror, Edge::Constant(-7)];
    for shape in [&[11][..], &[3, 2], &[7, 3], &[1, 9]] {
        is_exact("reference", &[2, 3, 4, 8], || {
            let a = numbers(shape);
            let shift = |a: &Array<i32>, by: isize, edge| a.shift(vec![by; shape.len()], edge);
            let pairs = iproduct!(edges, edges, [-23, -8, -2, 1, 5], [-4, 1, 12]);
            pairs
                .map(|(inner, outer, first, second)| {
                    shift(&(shift(&a, first, inner) * 3 + &a), second, outer)
                })
                .collect()
        });
    }
}

#[test]
fn each_halo_is_right_by_itself() {
    // Together, the shifts above need nearly all the rows between them.
    let (a, reference) = (numbers(&[13, 2]), Target::named("reference").unwrap());
    let edges = [Edge::Clamp, Edge::Wrap, Edge::Mirror, Edge::Constant(-7)];
    on_ranks(4, 1, |job| {
        let target = across(job, &reference);
        for (edge, by) in iproduct!(edges, -15..=15) {
            let at = |axis| Array::<i32>::positions([13, 2], axis);
            let shifted = a.shift([by, 0], edge);
            let looped = for_each(2, Array::full([13, 2], 0), |trip, sum| {
                sum + a.gather((at(0) + trip + by, at(1)), edge)
            });
            for program in [shifted.rotate([1, 0]) - &shifted, a.gather((at(0) + by, at(1)), edge), looped] {
                let [split, alone] =
                    [&target, &reference].map(|on| on.eval(&program).unwrap().to_vec().unwrap());
                assert_eq!(split, alone, "{edge:?} by {by}");
            }
        }
    });
}

#[test]
fn life_is_exact() {
    is_exact("cpu", &[1, 2, 3, 4], || {
        vec![repeat(70, numbers(&[37, 50]).lt(35).cast::<u8>(), |_, cells| life(cells))]
    });
}

#[test]
fn a_heat_solver_stops_at_the_same_step() {
    is_exact("cpu", &[2, 3, 4], || {
        let start = (numbers(&[22, 17]).cast::<f32>(), Array::scalar(f32::INFINITY), Array::scalar(0.0f32));
        let step = |(t, _, steps): &(Array<f32>, Array<f32>, Array<f32>)| {
            let next = diffuse(t, Edge::Constant(0.0));
            (next.clone(), (next - t).abs().max(..), steps + 1.0)
        };
        let (t, change, steps) = repeat_while(10_000, start, |(_, change, _)| change.gt(0.05), step);
        vec![t, change, steps]
    });
}

#[test]
fn random_numbers_do_not_depend_on_the_ranks() {
    is_exact("cpu", &[2, 3, 4], || {
        let [x, y] = [0u32, 1].map(|stream| Random::new(42).stream(stream).uniform::<f32>([101, 99]));
        let hits = (&x * &x + &y * &y).le(1.0).cast::<i32>().sum(..);
        vec![hits.cast::<f32>() * 4.0 / 9999.0, x]
    });
}

#[test]
fn positions_go_past_32_bits() {
    is_exact("cpu", &[3], || {
        let (length, tail) = (1usize << 40, -1000..);
        let late = Random::new(3).bits([length]).slice(0, tail.clone()).cast::<i64>();
        vec![late, Array::<i64>::positions([length], 0).rotate([500]).slice(0, tail)]
    });
}

#[test]
fn combiners_see_the_ranks_in_order() {
    // Composing maps `x -> a x + b` is associative, and does not commute.
    type Map = (Array<i32>, Array<i32>);
    let then = |(a, b): &Map, (c, d): &Map| (a * c, b * c + d);
    is_exact("cpu", &[2, 3, 7], || {
        let maps = (numbers(&[5, 6]) * 2 + 1, numbers(&[6, 5]).transpose());
        let turned = (maps.0.transpose(), maps.1.transpose());
        let all = [
            reduce(&maps, .., (1, 0), then),
            reduce(&turned, .., (1, 0), then),
            scan(&maps, 0, (1, 0), then),
        ];
        all.into_iter().chain([scan(&turned, 1, (1, 0), then)]).map(|(_, offsets)| offsets).collect()
    });
}

#[test]
fn the_shipped_filters_are_exact_when_repeated() {
    let (image, cpu) = (numbers(&[19, 12, 3]).cast::<u8>().to_dyn(), Target::named("cpu").unwrap());
    for (name, source) in SHIPPED {
        let (filter, options) =
            (Filter::parse(source).unwrap(), Options::new().repeat(NonZeroU32::new(3).unwrap()));
        let run = |target: &Target| {
            filter.run(target, Some(&image), &options).unwrap().typed::<u8>().to_vec().unwrap()
        };
        assert_eq!(on_ranks(3, 200, |job| run(&across_cpus(job))), vec![run(&cpu); 3], "{name}");
    }
}

#[test]
fn float_totals_do_not_show_where_the_shares_meet() {
    let mut random = fastrand::Rng::with_seed(3);
    let terms: Vec<f32> = (0..3000).map(|_| (random.f32() - 0.9).max(0.0)).collect();
    let there_and_back = [[2f32.powi(100); 20], [0.5f32.powi(100); 20]].concat();
    for ranks in 2..=5 {
        on_ranks(ranks, 1, |job| {
            let (target, array) = (across(job, &Target::named("cpu").unwrap()), Array::from(terms.clone()));
            for totals in [array.cumsum(0), (&array + 1.0).cumprod(0)] {
                let totals = target.eval(totals).unwrap().to_vec().unwrap();
                let steps = totals.windows(2).map(|pair| pair[1] - pair[0]).zip(&terms[1..]);
                assert_eq!(
                    steps.filter(|&(step, &term)| step < 0.0 || (term == 0.0 && step > 0.0)).count(),
                    0
                );
            }
            let factors = Array::from(there_and_back.clone());
            let (whole, running) = target.eval((factors.product(0), factors.cumprod(0))).unwrap();
            assert_eq!((whole.to_scalar().unwrap(), running.to_vec().unwrap()[39]), (1.0, 1.0));
        });
    }
}

#[test]
fn selections_agree() {
    is_exact("cpu", &[2, 3], || {
        let (a, rank) = (numbers(&[5, 130]).cast::<f32>(), Array::from(vec![40]));
        vec![a.median(..), a.median(1), a.partition(&rank, 1), a.argpartition(&rank, 1).cast()]
    });
}

#[test]
fn transforms_and_contractions_agree() {
    is_exact("reference", &[2, 3], || {
        let (a, b) = (numbers(&[6, 10]).cast::<f32>(), numbers(&[10, 37]).cast::<f32>());
        let spectrum = fusewire::fft::rfftn(&einsum("ij,jk->ki", [&a, &b]), ..);
        let smoothed = convolve(&a.reshape([60]), &b.index_axis(1, 0), Overlap::Full);
        vec![spectrum.im(), fusewire::fft::irfft(&spectrum, 1), smoothed]
    });
}
