//! The conformance suite. With few bytes as the least that is split, its arrays have uneven shares and empty ones.

use fusewire::Target;
use fusewire_conformance::Suite;

use crate::threads::{across, on_ranks};

fn conforms(local: &str, ranks: usize, split_bytes: u64, cases: u64) {
    let local = Target::named(local).unwrap();
    let reports = on_ranks(ranks, split_bytes, |job| {
        let suite = Suite::new(ranks as u64).cases(0..cases).small(true);
        let in_order = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        (in_order.install(|| suite.run(&across(job, &local))), job.traffic())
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
