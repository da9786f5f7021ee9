//! What is sent is only what the mathematics needs.

use fusewire::Kind;
use fusewire::prelude::*;
use fusewire_filter::{Filter, Options, SHIPPED};

use crate::threads::{across_cpus, on_ranks};
use crate::{diffuse, life, numbers};

const RANKS: usize = 4;
const SIDE: usize = 64;
const ROW: u64 = 4 * SIDE as u64;

/// The bytes that each rank sends to evaluate an array, and the first rank's explanation.
fn sent<T: Kind>(program: impl Fn() -> Array<T> + Sync) -> (Vec<u64>, String) {
    let all = on_ranks(RANKS, 1024, |job| {
        let target = across_cpus(job);
        drop(target.eval(program()).unwrap());
        (job.traffic().bytes, target.explain(program()).unwrap().sections[1].1.clone())
    });
    (all.iter().map(|(bytes, _)| *bytes).collect(), all[0].1.clone())
}

#[track_caller]
fn sends<T: Kind>(bytes: [u64; RANKS], program: impl Fn() -> Array<T> + Sync) {
    let (sent, explanation) = sent(program);
    assert_eq!(sent, bytes, "{explanation}");
}

/// For halos of this size between neighbours, with none round the ends.
fn halos(bytes: u64) -> [u64; RANKS] {
    [bytes, 2 * bytes, 2 * bytes, bytes]
}

fn grid() -> Array<f32> {
    numbers(&[SIDE, SIDE]).cast::<f32>().to(&Target::named("cpu").unwrap()).unwrap()
}

#[test]
fn a_loop_sends_only_halos() {
    for edge in [Edge::Clamp, Edge::Mirror, Edge::Constant(0.0)] {
        sends(halos(10 * ROW), || repeat(10, grid(), |_, t| diffuse(t, edge)));
    }
    sends([20 * ROW; RANKS], || repeat(10, grid(), |_, t| diffuse(t, Edge::Wrap)));
    sends([20 * SIDE as u64; RANKS], || repeat(10, grid().lt(30.0).cast::<u8>(), |_, cells| life(cells)));
}

#[test]
fn a_loop_without_a_condition_seldom_waits_for_all_ranks() {
    let agreements = |trips: i32| {
        on_ranks(RANKS, 1024, |job| {
            drop(across_cpus(job).eval(repeat(trips, grid(), |_, t| diffuse(t, Edge::Clamp))).unwrap());
            job.traffic().agreements
        })[0]
    };
    assert_eq!(agreements(130), agreements(1) + 2);
}

#[test]
fn a_chain_of_stencils_takes_one_wider_halo() {
    let traffic = on_ranks(RANKS, 1024, |job| {
        drop(across_cpus(job).eval((0..3).fold(grid(), |t, _| diffuse(&t, Edge::Wrap))).unwrap());
        (job.traffic().messages, job.traffic().bytes)
    });
    assert_eq!(traffic, [(2, 6 * ROW); RANKS]);
}

#[test]
fn slices_windows_and_bounded_gathers_send_only_halos() {
    sends([ROW, ROW, ROW, 0], || {
        let t = grid();
        concatenate([t.slice(0, ..1), t.slice(0, 1..) - t.slice(0, ..-1)], 0)
    });
    sends(halos(2 * ROW), || grid().convolve(&numbers(&[5, 5]).cast(), Edge::Mirror));
    sends(halos(3 * ROW), || {
        let (t, at) = (grid(), |axis| Array::<i32>::positions([SIDE, SIDE], axis));
        t.gather((at(0) + (t.cast::<i32>() - 50).clamp(-3, 3), at(1)), Edge::Clamp)
    });
}

#[test]
fn a_filter_sends_only_halos() {
    let (_, blur) = SHIPPED.iter().find(|(name, _)| *name == "blur").unwrap();
    let image = numbers(&[SIDE, SIDE, 3]).cast::<u8>().to_dyn().to(&Target::named("cpu").unwrap()).unwrap();
    // A radius that is set makes loops, and the default is written out.
    for (radius, options) in [(2, Options::new()), (9, Options::new().set("radius", 9))] {
        sends(halos(radius * 3 * SIDE as u64), || {
            Filter::parse(blur).unwrap().apply(Some(&image), &options).unwrap()
        });
    }
}

#[test]
fn work_along_rows_sends_nothing() {
    sends([0; RANKS], || {
        let t = grid();
        let powers = (&t - t.max(1).insert_axis(1)).exp();
        (&powers / powers.sum(1).insert_axis(1)).cumsum(1).sort(1)
    });
    sends([0; RANKS], || grid().reshape([SIDE * SIDE]).reshape([SIDE / 2, 2 * SIDE]));
}

#[test]
fn reductions_scans_and_histograms_send_partial_results() {
    sends([3 * 4; RANKS], || grid().sum(..));
    sends([3 * 4; RANKS], || Random::new(1).uniform::<f32>([100_000]).sum(..));
    sends([3 * ROW; RANKS], || grid().cumsum(0));
    sends([3 * 4 * 50; RANKS], || grid().cast::<i32>().bincount(50));
    // Each rank has a quarter of the sums, and all want all.
    sends([3 * ROW / 4; RANKS], || grid().sum(1));
}

#[test]
fn a_product_splits_its_left_operand_and_gathers_its_right_once() {
    let share = SIDE as u64 * ROW / 4;
    sends([3 * share; RANKS], || grid().matmul(&grid()));
    sends([3 * share; RANKS], || {
        let right = grid();
        repeat(5, grid(), |_, left| left.matmul(&right))
    });
    sends([3 * share / 4; RANKS], || grid().transpose());
}

#[test]
fn explain_tells_what_is_gathered() {
    let (_, gathered) = sent(|| grid().take(0, &numbers(&[SIDE]), Edge::Wrap));
    assert!(gathered.contains("gather.wrap gathers all of %0: f32[64, 64] on every rank"), "{gathered}");
    let (bytes, sorted) = sent(|| grid().reshape([SIDE * SIDE]).sort(0));
    assert!(sorted.contains("sort gathers all of %1: f32[4096] on rank 0"), "{sorted}");
    assert_eq!(bytes, [3 * 4096, 4096, 4096, 4096]);
    let (_, stencil) = sent(|| diffuse(&grid(), Edge::Clamp));
    assert!(
        !stencil.contains("gathers") && stencil.contains("fetch %0: f32[64, 64], 16..17 of axis 0"),
        "{stencil}"
    );
}

#[test]
fn indices_that_a_loop_does_not_change_keep_their_bounds_in_it() {
    sends(halos(5 * 3 * ROW), || {
        let at = |axis| Array::<i32>::positions([SIDE, SIDE], axis);
        let rows = at(0) + (numbers(&[SIDE, SIDE]) - 50).clamp(-3, 3);
        repeat(5, grid(), |_, t| t.gather((&rows, at(1)), Edge::Clamp))
    });
}

#[test]
fn explain_tells_of_a_bounded_index_that_reaches_every_row() {
    let (_, flattened) = sent(|| grid().transpose().reshape([SIDE * SIDE]));
    assert!(flattened.contains("gathers all of %0: f32[64, 64]"), "{flattened}");
}
