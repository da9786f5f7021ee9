use std::num::NonZeroUsize;

use fusewire_ir::kernel::{AtomicOp, Source};
use fusewire_runtime::{Backend, ErrorKind, HostData};

use super::*;
use crate::Multicore;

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

#[test]
#[cfg(target_os = "linux")]
fn dropped_code_is_freed() {
    let executable_bytes = || {
        let regions = region::query_range(std::ptr::null::<u8>(), usize::MAX).unwrap().flatten();
        regions.filter(|region| region.is_executable()).map(|region| region.len()).sum::<usize>()
    };
    let (before, kernels) = (executable_bytes(), 2000);
    for k in 0..kernels {
        let mut b = Builder::new(DType::I32, 1);
        let (zero, value) = (b.constant(0i32), b.constant(k));
        output(&mut b, zero, value);
        COMPILERS[0].compile(&b.finish()).unwrap();
    }
    assert!(executable_bytes() < before + kernels as usize * region::page::size() / 2);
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
