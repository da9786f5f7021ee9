//! Hand-built kernels, compiled for several generations of processor and compared with an interpreter.

mod access;
mod control;
mod interpreter;
mod operations;
mod random;
mod registers;
mod system;

use std::sync::LazyLock;

use cranelift_codegen::settings::{self, Configurable, Flags};
use fusewire_ir::kernel::{Address, Builder, Kernel, Memory, Value};
use fusewire_ir::{DType, Op, Scalar};
use region::Protection;

use crate::Emitter;
use crate::code::{CACHE, STREAM};
use crate::cranelift::Compiler;
use crate::x64::Level;

/// Lengths on both sides of every vector size.
const LENGTHS: [usize; 24] =
    [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 67, 100, 128, 211, 901];

/// Cranelift for this processor, and on x86 for the older ones that take other paths: SSE4.1, SSE2 and AVX2.
/// Then the wide emitter, at each level that runs here.
static COMPILERS: LazyLock<Vec<Emitter>> = LazyLock::new(|| {
    let native = Compiler::native().unwrap();
    let portable = std::iter::once(native).chain(older_processors().into_iter().map(older));
    portable.map(Emitter::Cranelift).chain(levels().map(Emitter::X64)).collect()
});

fn levels() -> impl Iterator<Item = Level> {
    [Level::Avx2, Level::Avx512, Level::Avx512WithBytes]
        .into_iter()
        .filter(|&level| Some(level) <= Level::native())
}

fn older_processors() -> Vec<Vec<&'static str>> {
    if !cfg!(target_arch = "x86_64") {
        return Vec::new();
    }
    let sse41 = vec!["has_sse3", "has_ssse3", "has_sse41"];
    let avx2 = [&sse41[..], &["has_sse42", "has_avx", "has_avx2", "has_fma"]].concat();
    let native =
        cranelift_native::builder().unwrap().finish(Flags::new(settings::builder())).unwrap().isa_flags();
    let has = |name: &&str| native.iter().any(|flag| flag.name == *name && flag.as_bool() == Some(true));
    [sse41, Vec::new(), avx2].into_iter().filter(|features| features.iter().all(has)).collect()
}

fn older(features: Vec<&str>) -> Compiler {
    let mut target = cranelift_native::builder_with_options(false).unwrap();
    features.iter().for_each(|feature| target.enable(feature).unwrap());
    Compiler::new(target).unwrap()
}

type Array = Vec<Scalar>;

/// A kernel that is one loop over as many lanes as its only scalar says. Its totals go to buffers of their own.
fn over_lanes(index_type: DType, body: impl FnOnce(&mut Builder, Value) -> Vec<(Op, Value)>) -> Kernel {
    let mut b = Builder::new(index_type, 1);
    let (zero, count) = (b.int(index_type, 0), b.argument(index_type));
    for total in b.lanes((zero, count), false, body) {
        output(&mut b, zero, total);
    }
    b.finish()
}

/// Reads an element of a new buffer.
fn input(b: &mut Builder, dtype: DType, index: Value) -> Value {
    let memory = b.buffer(dtype, false);
    b.load(Address::new(memory, index))
}

/// Writes an element of a new buffer.
fn output(b: &mut Builder, index: Value, value: Value) {
    let memory = b.buffer(b.type_of(value), true);
    b.store(Address::new(memory, index), &[value]);
}

/// The group of `width` elements with this number.
fn group(b: &mut Builder, memory: Memory, number: Value, width: usize) -> Address {
    Address { multiple: width as u32, ..Address::new(memory, b.apply_int(Op::Mul, number, width as i64)) }
}

/// Small whole numbers in no order, which floats add exactly.
fn noise(dtype: DType, len: usize, seed: usize) -> Array {
    let number =
        |k: usize| ((k + 1000 * seed + 1) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(9) % 101;
    (0..len)
        .map(|k| Scalar::from_int(dtype, (number(k) % if dtype == DType::Bool { 2 } else { 101 }).into()))
        .collect()
}

/// Elements right beside a page that faults when touched.
struct Fenced {
    _pages: region::Allocation,
    start: *mut u8,
}

impl Fenced {
    fn new(elements: &[Scalar], fence_first: bool) -> Fenced {
        let bytes: Vec<u8> = elements
            .iter()
            .flat_map(|x| x.bits().to_le_bytes().into_iter().take(x.dtype().bytes()))
            .collect();
        let page = region::page::size();
        let room = bytes.len().max(1).next_multiple_of(page);
        let mut pages = region::alloc(room + 2 * page, Protection::NONE).unwrap();
        // SAFETY: everything touched lies between the first page and the last.
        unsafe {
            let open = pages.as_mut_ptr::<u8>().add(page);
            region::protect(open, room, Protection::READ_WRITE).unwrap();
            let start = open.add(if fence_first { 0 } else { room - bytes.len() });
            start.copy_from(bytes.as_ptr(), bytes.len());
            Fenced { _pages: pages, start }
        }
    }

    /// # Safety
    /// The element must exist.
    unsafe fn bits(&self, index: usize, dtype: DType) -> u64 {
        let mut bytes = [0; 8];
        // SAFETY: the caller's promise.
        unsafe { self.start.add(index * dtype.bytes()).copy_to(bytes.as_mut_ptr(), dtype.bytes()) };
        u64::from_le_bytes(bytes)
    }
}

/// Checks a kernel from [`over_lanes`] at each length. `fill` gives a buffer's contents from its slot and the length.
fn check(kernel: &Kernel, lengths: &[usize], fill: impl Fn(usize, usize) -> Array) {
    kernel.verify().unwrap();
    let codes: Vec<_> =
        COMPILERS.iter().map(|compiler| compiler.compile(kernel).expect("it compiles")).collect();
    for &length in lengths {
        let before: Vec<Array> = (0..kernel.buffers.len()).map(|slot| fill(slot, length)).collect();
        let wanted =
            interpreter::run(kernel, before.clone(), Scalar::from_int(kernel.index_type, length as i128));
        for (generation, code) in codes.iter().enumerate() {
            let fence_first = (length + generation) % 3 == 1;
            let buffers: Vec<_> = before.iter().map(|elements| Fenced::new(elements, fence_first)).collect();
            let arguments: Vec<_> = buffers
                .iter()
                .map(|buffer| buffer.start as u64)
                .chain([length as u64, if length % 4 == 3 { CACHE } else { STREAM }])
                .collect();
            // SAFETY: the interpreter has made the same accesses, with bounds checks.
            unsafe { code.entry.call(arguments.as_ptr(), 0) };
            for (slot, wanted) in wanted.iter().enumerate() {
                for (index, &wanted) in wanted.iter().enumerate() {
                    // SAFETY: the buffer has the length of `wanted`.
                    let bits = unsafe { buffers[slot].bits(index, wanted.dtype()) };
                    let got = Scalar::from_bits(wanted.dtype(), bits);
                    assert!(
                        bits == wanted.bits() || (got.to_float().is_nan() && wanted.to_float().is_nan()),
                        "compiler {generation}, length {length}: buffer {slot} has {got} at {index}, not {wanted}\n{kernel}"
                    );
                }
            }
        }
    }
}

/// Checks a kernel at every length, with noise in every buffer. `len` is as `fill` is for [`check`].
fn check_noise(kernel: &Kernel, len: impl Fn(usize, usize) -> usize) {
    check(kernel, &LENGTHS, |slot, length| noise(kernel.buffers[slot].dtype, len(slot, length), slot));
}
