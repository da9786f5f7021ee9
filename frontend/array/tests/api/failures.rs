//! A device that fails at any moment gives an error, and never a wrong result.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use fusewire::ir::kernel::Kernel;
use fusewire::prelude::*;
use fusewire::runtime::{Backend, Pipeline};
use fusewire::{Device, Error, ErrorKind, Result, Scalar};
use fusewire_cpu::Multicore;

/// A back end whose calls fail from a chosen one onwards, until the count is set again.
struct Failing {
    inner: Multicore,
    kind: ErrorKind,
    calls_left: Arc<AtomicI64>,
}

impl Failing {
    fn call(&self) -> Result<&Multicore> {
        let works = self.calls_left.fetch_sub(1, Relaxed) > 0;
        works.then_some(&self.inner).ok_or_else(|| Error::new(self.kind, "the planted failure"))
    }
}

impl Backend for Failing {
    type Buffer = <Multicore as Backend>::Buffer;
    type Code = <Multicore as Backend>::Code;

    fn device(&self) -> &Device {
        self.inner.device()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Self::Code> {
        self.call()?.compile(kernel)
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        self.inner.listing(kernel)
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Buffer> {
        self.call()?.allocate(bytes)
    }

    fn write(&self, buffer: &mut Self::Buffer, bytes: &[u8]) -> Result<()> {
        self.call()?.write(buffer, bytes)
    }

    fn read(&self, buffer: &Self::Buffer, bytes: &mut [u8]) -> Result<()> {
        self.call()?.read(buffer, bytes)
    }

    unsafe fn launch(
        &self,
        code: &Self::Code,
        groups: u64,
        buffers: &[&Self::Buffer],
        scalars: &[Scalar],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.call()?.launch(code, groups, buffers, scalars) }
    }

    fn finish(&self) -> Result<()> {
        self.call()?.finish()
    }
}

/// It uploads, counts, checks and loops on a condition, so the host reads the device several times on the way.
fn work(target: &Target) -> Result<Vec<i32>> {
    let values = Array::from(vec![5, 1, 4, 2, 3]);
    let picked = values.filter(&values.gt(1)).gather(Array::from(vec![3, 0]), Edge::Error);
    target.eval(repeat_while(9, picked, |x| x.sum(0).lt(30), |x| x * 2))?.to_vec()
}

#[test]
fn a_failure_at_any_call_is_reported_leaks_nothing_and_is_not_remembered() {
    for kind in [ErrorKind::OutOfMemory, ErrorKind::Device] {
        let calls_needed = (0..).find(|&calls| {
            let calls_left = Arc::new(AtomicI64::new(calls));
            let backend =
                Failing { inner: Multicore::new(None).unwrap(), kind, calls_left: calls_left.clone() };
            let target = Target::new(Pipeline::new(backend));
            let outcome = work(&target).map_err(|error| error.kind());
            let was_spared = calls_left.swap(i64::MAX, Relaxed) >= 0;
            assert_eq!(outcome, if was_spared { Ok(vec![12, 20]) } else { Err(kind) }, "at call {calls}");
            assert_eq!(target.stats().bytes_live, 0, "at call {calls}");
            assert_eq!(work(&target), Ok(vec![12, 20]), "after call {calls}");
            was_spared
        });
        assert!(calls_needed > Some(20));
    }
}
