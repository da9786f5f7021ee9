use std::num::NonZeroUsize;

use fusewire_ir::kernel::{AtomicOp, Source};
use fusewire_runtime::{Backend, ErrorKind, HostData};

use super::*;
use crate::{Multicore, X64};

#[test]
fn every_group_runs_once_however_many_threads_launch() {
    let mut b = Builder::new(DType::I32, 1);
    let (group, zero, amount) = (b.define(Source::GroupId), b.constant(0i32), b.argument(DType::U32));
    let counts = b.buffer(DType::U32, true);
    b.atomic(AtomicOp::Add, Address::new(counts, group), amount);
    b.atomic(AtomicOp::Add, Address { offset: 4095, ..Address::new(counts, zero) }, amount);
    let kernel = b.finish();
    for threads in [1, 2, 5] {
        let backend = Multicore::new(NonZeroUsize::new(threads)).unwrap();
        let code = backend.compile(&kernel).unwrap();
        let launch = |groups: u32| {
            let (mut counts, mut bytes) = (backend.allocate(4 * 4096).unwrap(), [0; 4 * 4096]);
            backend.write(&mut counts, &bytes).unwrap();
            // SAFETY: the buffer has an element for each group, and the last one for the total.
            unsafe { backend.launch(&code, groups.into(), &[&counts], &[3u32.into()]).unwrap() };
            backend.read(&counts, &mut bytes).unwrap();
            let wanted = (0..4095).map(|k| if k < groups { 3 } else { 0 }).chain([3 * groups]);
            assert!(wanted.flat_map(u32::to_ne_bytes).eq(bytes), "{groups} groups on {threads} threads");
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| [1, 2, 3, 100, 4001].repeat(10).into_iter().for_each(launch));
            }
        });
    }
}

#[test]
fn a_kernel_beyond_the_capabilities_is_refused() {
    let backend = Multicore::new(None).unwrap();
    let mut large = Builder::new(DType::I32, 1);
    large.shared(DType::F64, 1 << 20);
    for builder in [large, Builder::new(DType::I32, 2)] {
        assert_eq!(backend.compile(&builder.finish()).err().unwrap().kind(), ErrorKind::Unsupported);
    }
}

#[test]
fn buffers_are_aligned_shared_in_place_or_refused() {
    let backend = Multicore::new(None).unwrap();
    assert_eq!(backend.allocate(5 << 20).unwrap().address() % 64, 0);
    for bytes in [1 << 60, usize::MAX - 63] {
        assert_eq!(backend.allocate(bytes).err().unwrap().kind(), ErrorKind::OutOfMemory);
    }
    let data = HostData::new(vec![1u8, 2, 3]);
    assert_eq!(backend.share(&data).unwrap().address(), data.bytes().as_ptr() as u64);
}

/// A different kernel for each number.
#[cfg(target_os = "linux")]
fn numbered(number: i32) -> Kernel {
    let mut b = Builder::new(DType::I32, 1);
    let (zero, value) = (b.constant(0i32), b.constant(number));
    output(&mut b, zero, value);
    b.finish()
}

#[test]
#[cfg(target_os = "linux")]
fn code_takes_few_mappings_and_is_freed_when_dropped() {
    let executable = || {
        let regions = region::query_range(std::ptr::null::<u8>(), usize::MAX).unwrap().flatten();
        let regions = regions.filter(|region| region.is_executable());
        regions
            .fold((0, 0), |(count, pages), region| (count + 1, pages + region.len() / region::page::size()))
    };
    for (emitter, kernels) in [(&COMPILERS[0], 2000)]
        .into_iter()
        .chain(levels().next().map(|_| (COMPILERS.last().unwrap(), 10_000)))
    {
        let (mappings, pages) = executable();
        let codes: Vec<_> = (0..kernels).map(|k| emitter.compile(&numbered(k)).unwrap()).collect();
        assert!(kernels < 10_000 || executable().0 < mappings + 4000);
        drop(codes);
        assert!(executable().1 < pages + kernels as usize / 2);
    }
}

#[test]
fn a_wide_instruction_set_opens_or_is_refused_by_name() {
    for (set, name, present) in [
        (X64::Avx2, "AVX2", X64::widest().is_some()),
        (X64::Avx512, "AVX-512", X64::widest() == Some(X64::Avx512)),
    ] {
        match Multicore::x64(set, None) {
            Ok(backend) => assert!(present && backend.device().description.contains(name)),
            Err(error) => assert!(!present && error.to_string().contains(name)),
        }
    }
}

#[test]
fn the_wide_emitter_masks_gathers_and_streams() {
    let kernel = over_lanes(DType::I32, |b, i| {
        let from = input(b, DType::I32, i);
        let value = input(b, DType::F32, from);
        output(b, i, value);
        Vec::new()
    });
    for (level, wanted) in [(Level::Avx2, ["vpmaskmovd", "ymm"]), (Level::Avx512, ["}{z}", "zmm"])] {
        let listing = level.listing(&kernel);
        for text in wanted.into_iter().chain(["vpgatherdd", "vmovntps", "sfence"]) {
            assert!(listing.contains(text) && !listing.contains("(bad)"), "no {text} in\n{listing}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn loops_over_lanes_use_vector_instructions() {
    let count = |kernel: &Kernel, mnemonic| COMPILERS[0].listing(kernel).unwrap().matches(mnemonic).count();
    for (dtype, mnemonic, least) in
        [(DType::F32, "addps", 4), (DType::F64, "addpd", 4), (DType::U8, "paddb", 2)]
    {
        let kernel = over_lanes(DType::I32, |b, i| {
            let terms = [(); 2].map(|()| input(b, dtype, i));
            let sum = b.apply(Op::Add, &terms);
            output(b, i, sum);
            Vec::new()
        });
        assert!(count(&kernel, mnemonic) >= least, "{dtype}");
    }
    assert!(count(&control::mandelbrot(DType::F32), "mulps") >= 6);
}
