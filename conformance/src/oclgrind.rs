//! The target `oclgrind`: the OpenCL back end, with its buffers as Oclgrind's checks need them.
//!
//! Oclgrind sizes its record of a buffer's set bytes by the host's last write, and keeps that record for the
//! next buffer with the same address. So each array gets a new buffer of its very size, which is never freed.

use std::sync::Arc;

use fusewire::ir::kernel::Kernel;
use fusewire::runtime::{Backend, Pipeline};
use fusewire::{Device, Error, ErrorKind, Result, Scalar, Target};
use fusewire_opencl::OpenCl;
use itertools::Itertools;
use parking_lot::{Mutex, RwLock};

type Exact = Arc<RwLock<<OpenCl as Backend>::Buffer>>;

struct Oclgrind {
    inner: OpenCl,
    device: Device,
    kept: Mutex<Vec<Exact>>,
}

pub fn open() -> Result<Target> {
    let inner = OpenCl::open(None)?;
    let mut device = inner.device().clone();
    if !device.description.contains("Oclgrind") {
        let advice = "`oclgrind` needs this program to run under Oclgrind, as docs/conformance.md shows";
        return Err(Error::new(ErrorKind::Unavailable, advice));
    }
    device.name = "oclgrind".into();
    Ok(Target::new(Pipeline::new(Oclgrind { inner, device, kept: Mutex::default() })))
}

impl Backend for Oclgrind {
    type Buffer = Result<Exact>;
    type Code = <OpenCl as Backend>::Code;

    fn device(&self) -> &Device {
        &self.device
    }

    fn compile(&self, kernel: &Kernel) -> Result<Self::Code> {
        self.inner.compile(kernel)
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        self.inner.listing(kernel)
    }

    fn allocate(&self, _: usize) -> Result<Result<Exact>> {
        Ok(Err(Error::new(ErrorKind::Internal, "the buffer stands for no array")))
    }

    fn assign(&self, buffer: &mut Result<Exact>, bytes: usize) {
        *buffer = self.inner.allocate(bytes).map(|exact| Arc::new(RwLock::new(exact)));
        self.kept.lock().extend(buffer.clone());
    }

    fn write(&self, buffer: &mut Result<Exact>, bytes: &[u8]) -> Result<()> {
        self.inner.write(&mut buffer.clone()?.write(), bytes)
    }

    fn read(&self, buffer: &Result<Exact>, bytes: &mut [u8]) -> Result<()> {
        self.inner.read(&buffer.clone()?.read(), bytes)
    }

    unsafe fn launch(
        &self,
        code: &Self::Code,
        groups: u64,
        buffers: &[&Result<Exact>],
        scalars: &[Scalar],
    ) -> Result<()> {
        let exact: Vec<Exact> = buffers.iter().map(|&buffer| buffer.clone()).try_collect()?;
        let guards = exact.iter().map(|buffer| buffer.read()).collect_vec();
        // SAFETY: the caller's promise holds for the arrays, which these buffers hold whole.
        unsafe {
            self.inner.launch(code, groups, &guards.iter().map(|guard| &**guard).collect_vec(), scalars)
        }
    }

    fn finish(&self) -> Result<()> {
        self.inner.finish()
    }
}
