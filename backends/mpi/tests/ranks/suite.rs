//! The conformance suite. With few bytes as the least that is split, its arrays have uneven shares and empty ones.

use fusewire::{Random, Target};
use fusewire_conformance::Suite;

use crate::threads::{across, on_ranks};

fn conforms(local: &str, ranks: usize, split_bytes: u64, cases: u64) {
    conforms_as(|target| target, local, (ranks, split_bytes), cases);
}

fn conforms_as(in_mode: fn(Target) -> Target, local: &str, (ranks, split_bytes): (usize, u64), cases: u64) {
    let local = Target::named(local).unwrap();
    let reports = on_ranks(ranks, split_bytes, |job| {
        let suite = Suite::new(ranks as u64).cases(0..cases).small(true);
        let in_order = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        (in_order.install(|| suite.run(&in_mode(across(job, &local)))), job.traffic())
    });
    for (report, traffic) in reports {
        assert!(report.failures.is_empty(), "{report}");
        assert!(traffic.messages > cases / 2, "{traffic:?}");
    }
}

#[test]
fn two_ranks_conform_with_everything_split() {
    conforms("reference", 2, 1, 300);
}

#[test]
fn three_ranks_conform_with_some_arrays_whole() {
    conforms("reference", 3, 100, 200);
}

#[test]
fn five_ranks_conform_on_compiled_code() {
    conforms("cpu", 5, 1, 60);
}

#[test]
fn three_ranks_keep_the_reproducible_orders() {
    conforms_as(|target| target.reproducible().unwrap(), "reference", (3, 1), 200);
}

#[test]
fn reproducible_totals_send_their_blocks_totals_and_not_their_terms() {
    const TERMS: usize = 100_003;
    let local = Target::named("cpu").unwrap();
    let x = local.eval(Random::new(1).normal::<f32>([TERMS])).unwrap();
    let columns = x.section(0, 0, TERMS - 1, 1).reshape([TERMS / 2, 2]);
    let totals = [x.sum(0), x.cumsum(0).sum(0), columns.transpose().matmul(&columns)];
    for total in totals {
        let wanted = local.reproducible().unwrap().eval(&total).unwrap().to_vec().unwrap();
        let found = on_ranks(3, 1000, |job| {
            let target = across(job, &local).reproducible().unwrap();
            let explained = target.explain(&total).unwrap().to_string();
            (target.eval(&total).unwrap().to_vec().unwrap(), job.traffic(), explained)
        });
        for (elements, traffic, explained) in found {
            assert_eq!(elements, wanted);
            assert!(traffic.bytes < TERMS as u64, "{traffic:?}\n{explained}");
        }
    }
}
