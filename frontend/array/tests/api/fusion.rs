//! Tests that count kernels and compiles.

use fusewire::prelude::*;
use fusewire::{Arrays, Passes};

use crate::{fresh_targets, ramp};

fn launches(target: &Target, arrays: impl Arrays) -> u64 {
    let before = target.stats().launches;
    target.eval(arrays).unwrap();
    target.stats().launches - before
}

fn life(cells: &Array<u8>) -> Array<u8> {
    let around =
        (-1..=1).flat_map(|row| (-1..=1).map(move |column| [row, column])).filter(|&offset| offset != [0, 0]);
    let neighbours = around.map(|offset| cells.shift(offset, Edge::Wrap)).reduce(|a, b| a + b).unwrap();
    (neighbours.eq(3) | (neighbours.eq(2) & cells.eq(1))).cast()
}

#[test]
fn a_life_step_is_one_kernel_and_moves_a_glider() {
    let board = |corner: usize| {
        let mut cells = vec![0u8; 40 * 100];
        for (row, column) in [(0, 1), (1, 2), (2, 0), (2, 1), (2, 2)] {
            cells[(corner + row) % 40 * 100 + (corner + 60 + column) % 100] = 1;
        }
        cells
    };
    for target in fresh_targets() {
        let mut cells = Array::from_vec(board(36), [40, 100]).unwrap();
        for _ in 0..20 {
            cells = target.eval(life(&cells)).unwrap();
        }
        assert_eq!(cells.to_vec().unwrap(), board(41), "on {target:?}");
        assert_eq!((target.stats().plans, target.stats().launches), (1, 20), "on {target:?}");
        assert!(target.stats().allocations <= 3, "on {target:?}: {:?}", target.stats());
    }
}

#[test]
fn related_work_shares_a_kernel() {
    let a = ramp([30, 50]);
    let heavy = (&a * 0.01).exp().sin();
    for target in fresh_targets() {
        assert_eq!(launches(&target, (&heavy + 1.0, &heavy * 2.0)), 1, "two outputs");
        assert_eq!(launches(&target, (heavy.sum(1), heavy.max(1))), 1, "two reductions");
        assert_eq!(launches(&target, (&a * &a).sum(1).sqrt()), 1, "a producer and an epilogue");
        assert_eq!(
            launches(&target, a.transpose().reverse(0).slice(1, 2..).reshape([28, 50]) + 1.0),
            1,
            "views"
        );
        assert_eq!(launches(&target, a.reshape([1500])), 0, "a reshape moves nothing");
        assert_eq!(launches(&target, &a * Array::scalar(0.5).cos()), 1, "the host computes the cosine");
    }
}

#[test]
fn explain_says_why_a_fusion_was_refused() {
    let a = ramp([30, 50]);
    let heavy = a.exp().sin().cos();
    let looped = for_each(3, &a, |_, x| x * x);
    let target = Target::named("multicore").unwrap();
    let cases = [
        (&heavy + heavy.shift([1, 0], Edge::Clamp), "recomputing it would cost more than storing it"),
        (&looped + looped.shift([1, 0], Edge::Clamp), "its loop would run more than once"),
        (&a - a.sum(0), "computed elsewhere, or later"),
    ];
    for (array, reason) in cases {
        let explanation = target.explain(&array).unwrap().to_string();
        assert!(explanation.contains(reason), "no `{reason}` in {explanation}");
    }
}

#[test]
fn without_fusion_each_operation_is_a_kernel() {
    let a = ramp([100]);
    let target = Target::open("multicore").unwrap().with_passes(Passes::default().without("fuse").unwrap());
    assert_eq!(launches(&target, (&a * 2.0 + &a).sqrt()), 3);
}

#[test]
fn new_scalars_and_lengths_compile_nothing() {
    for target in fresh_targets() {
        for length in 20..120 {
            let result =
                target.eval(ramp([length]).shift([length - 10], Edge::Clamp) * length as f32).unwrap();
            assert_eq!(result.to_vec().unwrap()[1], ((length - 9) * length) as f32);
        }
        assert!(target.stats().compiles <= 3, "on {target:?}: {:?}", target.stats());
    }
}

/// On a CPU, a loop over fewer elements may make many trips in one launch.
const SEVERAL_TASKS: usize = 1 << 20;

/// How many trips of a light loop over a middling array go into one launch.
fn joined_trips(target: &Target) -> u64 {
    if target.device().capabilities.family == fusewire::ir::Family::Gpu { 2 } else { 1 }
}

#[test]
fn a_whole_array_loop_is_not_unrolled() {
    for target in fresh_targets() {
        let result = repeat(30, Array::from(vec![0; SEVERAL_TASKS]), |trip, total| total + trip);
        assert!(target.eval(&result).unwrap().to_vec().unwrap().iter().all(|&total| total == 29 * 15));
        let (stats, joined) = (target.stats(), joined_trips(&target));
        assert!(stats.compiles <= joined && stats.allocations <= 3, "{stats:?}");
        let timings = target.profile(&result).unwrap();
        assert_eq!(
            timings.iter().map(|timing| (&*timing.kernel, timing.launches)).collect::<Vec<_>>(),
            [("kernel 0 of loop 0", 30 / joined)]
        );
    }
}

#[test]
fn force_replaces_a_history_and_eval_does_not() {
    let target = Target::open("multicore").unwrap();
    let total = ramp([1000]).sum(..);
    let scaled = ramp([7]) * &total;
    target.eval(&total).unwrap().to_scalar().unwrap();
    assert_eq!(launches(&target, &scaled), 2);
    target.force(&total).unwrap();
    assert_eq!(launches(&target, &scaled), 1);
    assert_eq!(scaled.to_vec().unwrap()[2], 999_000.0);
}

#[test]
fn cleared_caches_compile_again() {
    let target = Target::open("cpu").unwrap();
    for compiles in 1..3 {
        assert_eq!(target.eval(ramp([100]) * 2.0).unwrap().to_vec().unwrap()[3], 6.0);
        assert_eq!((target.stats().plans, target.stats().compiles), (compiles, compiles));
        target.clear_caches();
    }
}

#[test]
fn a_loop_stores_what_it_does_not_change_only_if_that_is_dear() {
    let state = Array::from(vec![1.0f32; SEVERAL_TASKS]);
    let index = || Array::<i32>::positions([SEVERAL_TASKS], 0);
    for target in fresh_targets() {
        let passes = 3u64.div_ceil(joined_trips(&target));
        let bordered = repeat(3, &state, |_, x| x.shift([-1], Edge::Constant(0.0)));
        assert_eq!(launches(&target, &bordered), passes, "an edge's mask, on {target:?}");
        assert_eq!(target.eval(&bordered).unwrap().to_vec().unwrap()[..5], [0.0, 0.0, 0.0, 1.0, 1.0]);

        let held = repeat(3, &state, |_, x| cond(index().eq(0), 9.0, x * 2.0));
        assert_eq!(launches(&target, &held), passes, "a boundary condition, on {target:?}");
        assert_eq!(target.eval(&held).unwrap().to_vec().unwrap()[..2], [9.0, 8.0]);

        let forced = repeat(3, &state, |_, x| x + index().cast::<f32>().sin());
        assert_eq!(launches(&target, &forced), passes + 1, "a sine, on {target:?}");
    }
}

#[test]
fn the_summary_names_each_kernels_lines() {
    let (a, first_line) = (Array::from(vec![1.0f32; 100]), line!() + 1);
    let doubled = &a * 2.0;
    let totals = doubled.cumsum(0);
    let roots = totals.sqrt();
    let explanation = Target::named("cpu").unwrap().explain(&roots).unwrap();
    let [doubled, totals, roots] = [0, 1, 2].map(|line| format!("{}:{}", file!(), first_line + line));
    let kernels: Vec<&str> = explanation.sections[0].1.lines().collect();
    assert!(kernels[0].ends_with(&format!("; from {doubled}, {totals}")), "{kernels:?}");
    assert!(kernels[kernels.len() - 1].ends_with(&format!("; from {roots}")), "{kernels:?}");
}
