//! Tests of hand-built kernels, which each GPU back end includes in its own test binary.
//!
//! That binary's root supplies `open`, which opens its back end, and `LOOSE_FLOATS`, which is true if WGSL's
//! tolerance applies.

mod control;
mod memory;
mod operations;
mod queueing;

use std::sync::LazyLock;

use fusewire_ir::kernel::{Address, Builder, Kernel, Memory, Source, Value};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::{Backend, Result};

use crate::{Tested, open};

pub type Buffer = <Tested as Backend>::Buffer;

/// The back end that all tests share, so they also test its use from several threads.
pub fn backend() -> Option<&'static Tested> {
    static BACKEND: LazyLock<Option<Tested>> = LazyLock::new(|| fusewire_skip::unless_absent(open()));
    BACKEND.as_ref()
}

pub fn types(backend: &Tested) -> Vec<DType> {
    backend.device().capabilities.types.clone()
}

pub fn ints(dtype: DType, values: impl IntoIterator<Item = i64>) -> Vec<Scalar> {
    values.into_iter().map(|value| Scalar::from_int(dtype, value.into())).collect()
}

/// Values whose bits look random. None is NaN.
pub fn noise(dtype: DType, len: usize) -> Vec<Scalar> {
    let bits = (1..=len as u64).map(|k| k.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23));
    let value = |bits| {
        if dtype.is_float() { Scalar::from_int(dtype, bits as i128) } else { Scalar::from_bits(dtype, bits) }
    };
    bits.map(value).collect()
}

pub fn global_id(b: &mut Builder, group_size: u32) -> Value {
    let [group, local] = [Source::GroupId, Source::LocalId].map(|id| b.define(id));
    let first = b.apply_int(Op::Mul, group, group_size.into());
    b.apply(Op::Add, &[first, local])
}

/// The element `index * stride + offset`.
pub fn strided(b: &mut Builder, memory: Memory, index: Value, stride: usize, offset: usize) -> Address {
    let index = b.apply_int(Op::Mul, index, stride as i64);
    Address { memory, index, offset: offset as i32, multiple: stride as u32 }
}

fn bytes_of(elements: &[Scalar]) -> Vec<u8> {
    elements.iter().flat_map(|x| x.bits().to_le_bytes().into_iter().take(x.dtype().bytes())).collect()
}

pub fn upload(backend: &Tested, elements: &[Scalar]) -> Buffer {
    let bytes = bytes_of(elements);
    let mut buffer = backend.allocate(bytes.len().next_multiple_of(64)).unwrap();
    backend.write(&mut buffer, &bytes).unwrap();
    buffer
}

pub fn download(backend: &Tested, buffer: &Buffer, dtype: DType, len: usize) -> Result<Vec<Scalar>> {
    let mut bytes = vec![0; len * dtype.bytes()];
    backend.read(buffer, &mut bytes)?;
    let elements = bytes.chunks(dtype.bytes()).map(|element| {
        let bits = element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        assert!(dtype != DType::Bool || bits < 2, "a bool is stored as {bits}");
        Scalar::from_bits(dtype, bits)
    });
    Ok(elements.collect())
}

/// Runs a kernel on buffers with these contents, and gives what the last of them then holds.
pub fn run(
    backend: &Tested,
    kernel: &Kernel,
    groups: usize,
    buffers: &[&[Scalar]],
    scalars: &[Scalar],
) -> Result<Vec<Scalar>> {
    kernel.verify().unwrap();
    let code = backend.compile(kernel)?;
    let resident: Vec<Buffer> = buffers.iter().map(|elements| upload(backend, elements)).collect();
    // SAFETY: each test sizes its buffers for its kernel.
    unsafe { backend.launch(&code, groups as u64, &resident.iter().collect::<Vec<_>>(), scalars)? };
    let last = buffers.len() - 1;
    download(backend, &resident[last], buffers[last][0].dtype(), buffers[last].len())
}

/// Collects failures, so that one run on a device shows them all.
#[derive(Default)]
#[must_use]
pub struct Mismatches(pub Vec<String>);

impl Mismatches {
    pub fn compare(&mut self, case: impl std::fmt::Display, found: Result<Vec<Scalar>>, wanted: &[Scalar]) {
        match found {
            Err(error) => self.0.push(format!("{case}: {error}")),
            Ok(found) => {
                if let Some(k) = (0..wanted.len()).find(|&k| found[k] != wanted[k]) {
                    self.0.push(format!("{case}: element {k} is {}, not {}", found[k], wanted[k]));
                }
            }
        }
    }

    #[track_caller]
    pub fn assert_none(self) {
        assert!(self.0.is_empty(), "{} mismatches:\n{}", self.0.len(), self.0.join("\n"));
    }
}

#[track_caller]
pub fn assert_same(found: Result<Vec<Scalar>>, wanted: &[Scalar]) {
    let mut mismatches = Mismatches::default();
    mismatches.compare("result", found, wanted);
    mismatches.assert_none();
}
