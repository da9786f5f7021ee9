//! What the operating system can do to a program: fork it, and limit its memory.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fusewire::ErrorKind;
use fusewire::ir::Family;
use fusewire::prelude::*;
use itertools::Itertools;

use crate::{assert_everywhere, fresh_cpu_targets, fresh_targets, in_own_process};

/// Runs `work` on the child's copy of `state`. A child that hangs is ended by an alarm.
fn fork<T>(state: T, work: impl FnOnce(T)) -> T {
    // SAFETY: no other test runs in this process, and the child never returns from here.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| work(state))).is_err().into());
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0), "the child failed or hung");
    }
    state
}

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn after_a_fork_the_processor_works_and_a_driver_is_refused() {
    if !in_own_process() {
        return;
    }
    const LEN: u32 = 1 << 22;
    let mut targets = fresh_targets();
    targets.push(MulticoreTarget::with_threads(3).unwrap().into());
    let ones = |target: Target| (target.eval(Array::<u32>::full([LEN], 1)).unwrap(), target);
    let held = targets.into_iter().map(ones).collect_vec();
    let held = fork(held, |held| {
        let mut workers = 0;
        for (ones, target) in held {
            let total = target.eval((&ones * 2).sum(0)).and_then(|total| total.to_scalar());
            if target.device().capabilities.family == Family::Cpu {
                assert_eq!(total, Ok(2 * LEN));
                workers = threads() - 1;
                continue;
            }
            let reopened = Target::open(&target.device().name).map(drop);
            let uploaded = Array::from(vec![1u32]).to(&target).map(drop);
            for outcome in [total.map(drop), ones.to_vec().map(drop), uploaded, target.finish(), reopened] {
                let error = outcome.unwrap_err();
                assert!(
                    error.kind() == ErrorKind::Unavailable && error.to_string().contains("`fork`"),
                    "{error}"
                );
            }
        }
        assert!(workers >= 2, "the child started no workers of its own");
        assert!(Target::open("auto").is_ok());
    });
    for (ones, target) in held {
        assert_eq!(target.eval(ones.sum(0)).unwrap().to_scalar(), Ok(LEN), "{target:?}");
    }
}

#[test]
fn a_child_is_refused_even_a_driver_that_its_parent_did_not_load() {
    if !in_own_process() {
        return;
    }
    for (first, second) in [("wgpu", "opencl"), ("opencl", "wgpu")] {
        fork((), |()| {
            drop(Target::open(first));
            fork((), |()| assert!(Target::open(second).unwrap_err().to_string().contains("`fork`")));
        });
    }
}

/// One of the process's amounts of memory, in bytes.
fn memory(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let used = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    used.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

#[test]
fn memory_that_lies_unused_goes_back_to_the_system() {
    if !in_own_process() {
        return;
    }
    const BYTES: u64 = 120 << 20;
    let is_held = |before| memory("VmRSS:") > before + BYTES / 2;
    for target in fresh_targets() {
        let large = |bytes: u64| {
            let array = target.eval(Array::<i32>::positions([bytes / 4], 0)).unwrap();
            target.finish().map(|()| array).unwrap()
        };
        drop(large(1 << 20));
        let before = memory("VmRSS:");
        drop(large(BYTES));
        assert!(!is_held(before), "{target:?} kept an array that was made once");

        drop(large(BYTES));
        let allocations = target.stats().allocations;
        (0..3).for_each(|_| drop(large(BYTES)));
        assert_eq!(target.stats().allocations, allocations, "{target:?}");
        let mut waits = (0..600).map(|_| std::thread::sleep(std::time::Duration::from_millis(100)));
        assert!(waits.any(|()| !is_held(before)), "{target:?} kept a loop's memory for good");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn doubles_round_on_a_driver_that_lacks_wide_vectors() {
    if !in_own_process() {
        return;
    }
    // SAFETY: no other test runs in this process, and no driver has started its threads.
    unsafe { std::env::set_var("GALLIUM_OVERRIDE_CPU_CAPS", "avx") };
    let numbers =
        [1.5, 2.5, -3.5, 0.49999999999999994, 20000000.7, -20000000.5, 2f64.powi(52) + 1.0, f64::INFINITY];
    let array = Array::from(numbers.to_vec());
    assert_everywhere(&array.round(), &numbers.map(f64::round_ties_even));
    assert_everywhere(&array.trunc(), &numbers.map(f64::trunc));
    assert_everywhere(&array.ceil(), &numbers.map(f64::ceil));
    assert_everywhere(&Array::from(vec![5000000.37]).floor_div(0.1), &[50000003.0]);
}

fn limit_address_space(spare_bytes: u64) {
    let used = memory("VmSize:");
    let limit = libc::rlimit { rlim_cur: used.saturating_add(spare_bytes), rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a whole `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

#[test]
fn under_a_memory_limit_every_large_request_is_an_error_and_the_target_works_afterwards() {
    if !in_own_process() {
        return;
    }
    const LARGE: usize = 1 << 28;
    for target in fresh_cpu_targets().into_iter().chain(Target::open("reference")) {
        let small = Array::from(vec![3, 1, 2]);
        let resident = target.eval(Array::from(vec![0i32; LARGE]));
        let wide = small.index_axis(0, 0).broadcast_to([LARGE]);
        limit_address_space(256 << 20);
        let requests = [
            target.eval(&wide + 1).map(drop),
            target.eval(wide.cumsum(0).max(0)).map(drop),
            target.eval(wide.argsort(0).max(0)).map(drop),
            target.eval(small.bincount(LARGE)).map(drop),
            target.eval(wide.scatter(&small, &small)).map(drop),
            target.eval(repeat(2, &wide, |_, x| x.reverse(0) + 1).sum(0)).map(drop),
            target.allocate::<i32>([LARGE]).map(drop),
            resident.and_then(|resident| resident.to_vec()).map(drop),
        ];
        assert_eq!(
            requests.map(|outcome| outcome.map_err(|error| error.kind())),
            [Err(ErrorKind::OutOfMemory); 8]
        );
        assert_eq!(target.eval(small.sort(0)).unwrap().to_vec().unwrap(), [1, 2, 3]);
        limit_address_space(u64::MAX);
    }
}

/// A software device's memory is the process's, so its driver really runs out.
#[test]
#[ignore = "slow: cargo xtask faults"]
fn a_device_that_fills_up_gives_an_error_and_keeps_what_it_holds() {
    if !in_own_process() {
        return;
    }
    const LEN: u32 = 1 << 24;
    for target in fresh_targets() {
        if target.device().hardware && target.device().capabilities.family == Family::Gpu {
            continue;
        }
        let filled = |value: u32, len: u32| {
            let array = target.eval(Array::<u32>::scalar(value).broadcast_to([len]))?;
            target.finish().map(|()| array)
        };
        let is_whole = |array: &Array<u32>, value: u32| {
            let ends = target.eval([array.min(0), array.max(0)]).unwrap();
            ends.map(|end| end.to_scalar().unwrap()) == [value; 2]
        };
        assert!(is_whole(&filled(7, LEN).unwrap(), 7));
        limit_address_space(600 << 20);
        let mut kept = Vec::new();
        let error =
            (1..100).find_map(|value| filled(value, LEN).map(|array| kept.push((array, value))).err());
        let error = error.expect("the memory ran out");
        println!("{target:?} holds {} arrays, and then: {error}", kept.len());
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        kept.truncate(kept.len() / 2);
        kept.push((filled(999, LEN / 2).unwrap(), 999));
        limit_address_space(u64::MAX);
        assert!(kept.iter().all(|(array, value)| is_whole(array, *value)), "{target:?}");
    }
}
