//! The kernel interpreter finds what it says that it finds, and the schedules give it nothing to find.

use fusewire::DType;
use fusewire::ir::kernel::{Address, AtomicOp, Builder, Kernel, Memory, Source, Value};
use fusewire::ir::{Capabilities, Family, Op};
use fusewire::prelude::*;
use fusewire::runtime::Backend;
use fusewire_conformance::Checked;

use super::{open, passes};

/// What a test's kernel has to work with.
struct Parts {
    /// Eight `i32`, which start unset.
    output: Memory,
    group: Value,
    local: Value,
}

fn kernel(group_size: u32, write: impl FnOnce(&mut Builder, Parts)) -> Kernel {
    let mut b = Builder::new(DType::I32, group_size);
    let output = b.buffer(DType::I32, true);
    let [group, local] = [Source::GroupId, Source::LocalId].map(|id| b.define(id));
    write(&mut b, Parts { output, group, local });
    b.finish()
}

fn run(groups: u64, kernel: &Kernel) -> fusewire::Result<Vec<u8>> {
    let device = Checked::named("checked:gpu").unwrap();
    let (code, mut buffer, mut bytes) = (device.compile(kernel)?, device.allocate(64)?, vec![0; 32]);
    device.assign(&mut buffer, bytes.len());
    // SAFETY: this back end checks every access.
    unsafe { device.launch(&code, groups, &[&buffer], &[])? };
    device.read(&buffer, &mut bytes).map(|()| bytes)
}

#[track_caller]
fn is_refused(groups: u64, kernel: &Kernel, words: &[&str]) {
    let message = run(groups, kernel).expect_err("the fault went unnoticed").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// Each of eight work-items passes its number to the one opposite.
fn exchange(memory: fn(&mut Builder, &Parts) -> Memory, between: fn(&mut Builder, &Parts)) -> Kernel {
    kernel(8, |b, parts| {
        let memory = memory(b, &parts);
        b.store(Address::new(memory, parts.local), &[parts.local]);
        between(b, &parts);
        let opposite = b.apply_int(Op::Xor, parts.local, 7);
        let theirs = b.load(Address::new(memory, opposite));
        b.store(Address::new(parts.output, parts.local), &[theirs]);
    })
}

fn shared(b: &mut Builder, _: &Parts) -> Memory {
    b.shared(DType::I32, 8)
}

#[test]
fn a_barrier_orders_shared_memory_only() {
    let passed = run(1, &exchange(shared, |b, _| b.barrier())).unwrap();
    assert_eq!(passed, (0..8i32).rev().flat_map(i32::to_ne_bytes).collect::<Vec<_>>());
    is_refused(1, &exchange(shared, |_, _| {}), &["= load shared0[", "element 7 of shared0, which is unset"]);
    is_refused(1, &exchange(|_, parts| parts.output, |b, _| b.barrier()), &["races with `store buffer0["]);
}

#[test]
fn a_write_races_with_any_earlier_read() {
    let overwrites = |writer| {
        kernel(8, |b, parts| {
            let (memory, zero) = (shared(b, &parts), b.constant(0i32));
            b.store(Address::new(memory, parts.local), &[parts.local]);
            b.barrier();
            let first = b.load(Address::new(memory, zero));
            b.store(Address::new(parts.output, parts.local), &[first]);
            let writes = b.apply_int(Op::Eq, parts.local, writer);
            b.when(writes, |b| b.store(Address::new(memory, zero), &[zero]));
        })
    };
    (0..8).for_each(|writer| is_refused(1, &overwrites(writer), &["races with", "element 0 of shared0"]));
}

#[test]
fn groups_race_unless_all_use_atomics() {
    is_refused(2, &exchange(shared, |b, _| b.barrier()), &["(group 1, work-item 0) races", "(group 0, "]);
    let counts = kernel(8, |b, Parts { output, group, local }| {
        let first = b.apply_int(Op::Eq, group, 0);
        b.when(first, |b| b.store(Address::new(output, local), &[group]));
        b.atomic(AtomicOp::Add, Address::new(output, local), local);
    });
    run(1, &counts).unwrap();
    is_refused(2, &counts, &["atomic.add buffer0[", "races with `store"]);
}

#[test]
fn lanes_race_but_their_loops_do_not() {
    let fills = |mask| {
        kernel(1, |b, Parts { output, .. }| {
            let all = (b.constant(0i32), b.constant(8i32));
            for flip in [0, 7] {
                b.for_each_lane(all, |b, lane| {
                    let place = b.apply_int(Op::Xor, lane, flip);
                    let place = b.apply_int(Op::And, place, mask);
                    b.store(Address::new(output, place), &[lane]);
                });
            }
        })
    };
    run(1, &fills(7)).unwrap();
    is_refused(1, &fills(3), &["(group 0, lane 4) races with", "(group 0, lane 0)"]);
}

#[test]
fn a_barrier_under_divergent_control() {
    let branch = exchange(shared, |b, parts| {
        let some = b.apply_int(Op::Lt, parts.local, 5);
        b.when(some, Builder::barrier);
    });
    is_refused(1, &branch, &["divergent control: work-items 0 and 5", "`if v"]);
    let repeat = exchange(shared, |b, parts| {
        let range = (parts.local, b.constant(8i32), 1);
        b.for_each(range, |b, _| b.barrier());
    });
    is_refused(1, &repeat, &["divergent control: work-items 0 and 7", "`for v"]);
}

#[test]
fn bad_addresses_and_unwritten_results() {
    let stores = |group_size, offset, multiple| {
        kernel(group_size, |b, Parts { output, local, .. }| {
            b.store(Address { offset, multiple, ..Address::new(output, local) }, &[local]);
        })
    };
    is_refused(1, &stores(8, 1, 1), &["work-item 7) is out of range", "element 8 of buffer0, which has 8"]);
    is_refused(1, &stores(8, -1, 1), &["work-item 0) is out of range", "element -1"]);
    is_refused(1, &stores(8, 0, 4), &["work-item 1) is misaligned"]);
    is_refused(1, &stores(7, 0, 1), &["no kernel has written byte 28"]);
}

#[test]
fn kernels_past_the_capabilities() {
    is_refused(1, &kernel(512, |_, _| {}), &["512 work-items in a group, and the limit is 256"]);
    let mut capabilities = Capabilities::new(Family::Gpu);
    capabilities.types.retain(|&dtype| dtype != DType::F64);
    let halves = kernel(8, |b, Parts { output, local, .. }| {
        let wide = b.cast(local, DType::F64);
        let root = b.apply(Op::Sqrt, &[wide]);
        let narrow = b.cast(root, DType::I32);
        b.store(Address::new(output, local), &[narrow]);
    });
    let error = Checked::new("narrow", capabilities).compile(&halves).unwrap_err().to_string();
    assert!(error.contains("needs f64, which the device lacks"), "{error}");
}

#[test]
fn a_race_in_a_users_kernel_names_the_kernel() {
    let racy = parallel_for_each(Extent::new([64]).tiled([16]), |item| {
        let output = item.output::<i32>([1]);
        output.store(Array::constant(0), &item.global()[0]);
        output
    });
    for name in Checked::NAMES {
        let error = open(name).unwrap().eval(&racy).map(drop).unwrap_err().to_string();
        assert!(error.starts_with("kernel 0: `store buffer0[") && error.contains("races"), "{name}: {error}");
    }
}

#[test]
fn every_made_up_device_passes() {
    Checked::NAMES.iter().for_each(|name| drop(passes(name, 200)));
}

#[test]
fn a_shuffle_stays_in_its_subgroup() {
    let shuffles = |group_size, mask| {
        kernel(group_size, |b, Parts { output, local, .. }| {
            let from = b.apply_int(Op::And, local, mask);
            let (theirs, place) = (b.shuffle(local, from), b.apply_int(Op::Sub, local, 56));
            let last = b.apply_int(Op::Lt, place, 0);
            let last = b.apply(Op::Not, &[last]);
            b.when(last, |b| b.store(Address::new(output, place), &[theirs]));
        })
    };
    assert_eq!(
        run(1, &shuffles(64, 1)).unwrap(),
        [32i32, 33].repeat(4).iter().flat_map(|x| x.to_ne_bytes()).collect::<Vec<_>>()
    );
    is_refused(1, &shuffles(64, 63), &["work-item 32) asks for member 32 of 32"]);
    is_refused(1, &shuffles(48, 1), &["not made of subgroups"]);
}

/// The launches of an evaluation, which must give the reference's result.
fn launches(name: &str, array: &Array<i32>) -> u64 {
    Checked::register();
    let (target, reference) = (Target::open(name).unwrap(), open("reference").unwrap());
    let [found, wanted] = [&target, &reference].map(|target| target.eval(array).unwrap().to_vec().unwrap());
    assert_eq!(found, wanted, "{name}");
    target.stats().launches
}

#[test]
fn tiny_devices_take_small_inputs_through_more_passes() {
    let line = Array::from((0..20_000).map(|k| k * 7919 % 1009).collect::<Vec<i32>>());
    let table = line.reshape([2000, 10]);
    let both = [
        ("a sum", line.sum(..)),
        ("column sums", table.sum(0)),
        ("a scan", line.cumsum(0)),
        ("column scans", table.cumsum(0)),
        ("a sort", line.sort(0)),
    ];
    let on_cpu = [("a histogram", (&line % 7).bincount(7).cast())];
    for (usual, tiny, own) in
        [("checked:cpu", "checked:tiny-cpu", &on_cpu[..]), ("checked:gpu", "checked:tiny-gpu", &[])]
    {
        for (what, array) in both.iter().chain(own) {
            let [few, many] = [usual, tiny].map(|name| launches(name, array));
            assert!(many > few, "{what} takes {many} launches on {tiny}, and {few} on {usual}");
        }
    }
}
