//! Work and memory, by count, as programs and loops grow.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fusewire::prelude::*;

use crate::{fresh_cpu_targets, fresh_targets, in_own_process, targets};

/// Counts the heap's bytes, and what each thread has asked for, which stands in for the time that it took.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
thread_local!(static REQUESTED_BYTES: Cell<usize> = const { Cell::new(0) });

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { System.alloc(layout) }, layout)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { System.alloc_zeroed(layout) }, layout)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

fn counted(start: *mut u8, layout: Layout) -> *mut u8 {
    if !start.is_null() {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        REQUESTED_BYTES.set(REQUESTED_BYTES.get() + layout.size());
    }
    start
}

/// Four times the steps may cost six times as much, in generated code and in the compiler's requests for memory.
fn assert_linear(steps: usize, program: impl Fn(usize) -> Array<u32>) {
    for target in fresh_targets() {
        let cost = |steps| {
            let (array, before) = (program(steps), REQUESTED_BYTES.get());
            let sections = target.explain(array).unwrap().sections;
            let kernels = sections.iter().filter(|(title, _)| title.starts_with("code for"));
            [kernels.map(|(_, code)| code.lines().count()).sum(), REQUESTED_BYTES.get() - before]
        };
        let (quarter, whole) = (cost(steps / 4), cost(steps));
        let is_linear =
            quarter.iter().zip(whole).all(|(&quarter, whole)| 0 < quarter && whole <= 6 * quarter);
        assert!(is_linear, "{quarter:?} grows to {whole:?} on {target:?}");
    }
    let wanted = targets()[0].eval(program(steps)).unwrap().to_vec();
    for target in fresh_cpu_targets() {
        assert_eq!(target.eval(program(steps)).unwrap().to_vec(), wanted, "{target:?}");
    }
}

fn noise<const N: usize>(seed: usize, shape: [usize; N]) -> Array<u32> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    Array::from_vec((0..shape.iter().product()).map(|_: usize| random.u32(..)).collect(), shape).unwrap()
}

#[test]
fn repeated_squarings_compile_in_linear_work() {
    assert_linear(100, |steps| (0..steps).fold(noise(0, [99]), |x, _| &x * &x + 1));
}

#[test]
fn chained_stencils_compile_in_linear_work() {
    let stencil = |x: Array<u32>, _| x.shift([-1, 0], Edge::Clamp) + x.shift([0, 1], Edge::Mirror) + x;
    assert_linear(200, |steps| (0..steps).fold(noise(0, [20, 30]), stencil));
}

#[test]
fn many_inputs_to_one_sum_compile_in_linear_work() {
    assert_linear(500, |inputs| (0..inputs).map(|seed| noise(seed, [99])).reduce(|a, b| a + b).unwrap());
}

#[test]
fn chained_reductions_and_many_outputs_compile_in_linear_work() {
    assert_linear(200, |steps| (0..steps).fold(noise(0, [99]), |x, _| &x * 3 + x.sum(0)));
    assert_linear(200, |parts| stack((0..parts).map(|seed| noise(seed, [9]).max(0)), 0));
}

/// Memory that is mapped to be run, which the heap's count leaves out.
fn code_bytes() -> usize {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let sizes = maps.lines().filter_map(|line| {
        let (range, access) = line.split_once(' ')?;
        let (start, end) = range.split_once('-').filter(|_| &access[2..3] == "x")?;
        Some(usize::from_str_radix(end, 16).ok()? - usize::from_str_radix(start, 16).ok()?)
    });
    sizes.sum()
}

/// Runs the steps, and gives how much more memory there is at the end than halfway.
fn growth_in_second_half(target: &Target, steps: u32, mut step: impl FnMut(u32)) -> usize {
    let [halfway, end] = [0..steps / 2, steps / 2..steps].map(|half| {
        half.for_each(&mut step);
        target.finish().unwrap();
        HEAP_BYTES.load(Relaxed) + code_bytes() + target.stats().bytes_live as usize
    });
    end.saturating_sub(halfway)
}

/// A driver keeps memory for the most work that it ever had queued, which only waiting makes repeatable.
fn check_changing_scalar(steps: u32, steps_between_waits: u32, allowed_bytes: usize) {
    for target in fresh_targets() {
        let mut state = target.eval(Array::from(vec![0u32; 100])).unwrap();
        let growth = growth_in_second_half(&target, steps, |k| {
            state = target.eval(&state + k).unwrap();
            if k % steps_between_waits == 0 {
                target.finish().unwrap();
            }
        });
        assert_eq!(state.to_vec().unwrap(), [(0..steps).fold(0, u32::wrapping_add); 100]);
        let stats = target.stats();
        assert!(stats.compiles + stats.loads <= 2 && stats.allocations <= 4, "{stats:?} on {target:?}");
        assert!(growth < allowed_bytes, "{growth} bytes on {target:?}");
    }
}

#[test]
fn a_changing_scalar_takes_no_compiles_and_no_memory() {
    if in_own_process() {
        check_changing_scalar(4_000, 50, 16 << 10);
    }
}

#[test]
#[ignore = "slow: cargo xtask faults"]
fn a_hundred_thousand_steps_take_no_compiles_and_no_memory() {
    if in_own_process() {
        check_changing_scalar(100_000, u32::MAX, 256 << 10);
    }
}

#[test]
fn a_thousand_lengths_take_a_handful_of_compiles() {
    if !in_own_process() {
        return;
    }
    for target in fresh_targets() {
        let growth = growth_in_second_half(&target, 1000, |step| {
            let len = 5 + step * 617 % 1000;
            let total = target.eval((Array::from(vec![3u32; len as usize]) * len).sum(0)).unwrap();
            assert_eq!(total.to_scalar(), Ok(3 * len * len));
        });
        let stats = target.stats();
        assert!(stats.compiles + stats.loads <= 8 && stats.allocations <= 64, "{stats:?} on {target:?}");
        assert!(growth < 64 << 10, "{growth} bytes on {target:?}");
    }
}

/// The caches are full well before halfway. Each kernel takes a page at least, so keeping them all would show.
fn check_distinct_kernels(kernels: u32) {
    for target in fresh_cpu_targets() {
        let input = Array::from(vec![1.5f32; 9]);
        let growth = growth_in_second_half(&target, kernels, |k| {
            let result = target.eval((&input + Array::constant(k as f32)).floor()).unwrap();
            assert_eq!(result.to_vec().unwrap(), [k as f32 + 1.0; 9]);
        });
        assert_eq!(target.stats().compiles, u64::from(kernels));
        assert!(growth < 256 << 10, "{growth} bytes on {target:?}");
    }
}

#[test]
fn distinct_kernels_run_in_bounded_memory() {
    if in_own_process() {
        check_distinct_kernels(2_600);
    }
}

#[test]
#[ignore = "slow: cargo xtask faults"]
fn fifty_thousand_kernels_run_in_bounded_memory() {
    if in_own_process() {
        check_distinct_kernels(50_000);
    }
}

#[test]
fn clearing_the_caches_frees_the_memory_that_was_kept() {
    for target in fresh_targets() {
        let array = crate::ramp([1000]).to(&target).unwrap() + 1.0;
        let allocations = || {
            drop(target.eval(&array).unwrap());
            target.stats().allocations
        };
        let first = allocations();
        assert_eq!(allocations(), first, "{target:?}");
        target.clear_caches();
        assert_eq!(allocations(), first + 1, "{target:?}");
    }
}

#[test]
fn a_sum_of_each_link_of_a_chain_takes_linear_work() {
    assert_linear(96, |steps| {
        let links = (0..steps).scan(Array::from(vec![1u32; 100]), |x, _| {
            *x = &*x * 3;
            Some(x.sum(0))
        });
        links.reduce(|total, link| total + link).unwrap()
    });
}
